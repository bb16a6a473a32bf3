"""`netloupe run --top`: the likeliest classes or tokens of each output. It loads the engine, so import it late."""

from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from netloupe.cli.terminal import say, table
from netloupe.engine import InputError, Model
from netloupe.engine.arrays import Array, is_float
from netloupe.engine.objectives.activations import activation_of
from netloupe.engine.running.program import graph_of
from netloupe.engine.viewing.quantized import in_real_values
from netloupe.engine.viewing.ranking import best, probabilities
from netloupe.io.inputs.feeds import Feeds
from netloupe.io.inputs.text import is_for_decoder
from netloupe.io.processors.classes import class_names
from netloupe.io.processors.scores import ScoreNames, activation_for, names_of
from netloupe.io.processors.tokenizer import Encoding

MASKS = "[MASK]", "<mask>"


def print_top(model: Model, results: Mapping[str, Any], feeds: Feeds, count: int) -> None:
    """Of the outputs that have names or, if none has, of all that are a row of scores for each sample."""
    graph = graph_of(model)
    scores = {name: in_real_values(graph, name, results[name]) for name in graph.outputs if name in results}
    outputs = {name: rows for name, each in scores.items() if (rows := _as_rows(each)) is not None}
    names = {name: names_of(model, graph, name, rows.shape[-1]) for name, rows in outputs.items()}
    chosen = [name for name in outputs if names[name]] or [name for name in outputs if outputs[name].ndim == 2]
    if (known := class_names(model)) and not any(names.values()):
        sizes = " or ".join(f"{outputs[name].shape[-1]:,}" for name in chosen) or "no"
        raise InputError(
            f"There are names for {len(known):,} classes, but the model gives {sizes} scores. See --labels."
        )
    if not chosen:
        raise InputError("--top ranks classes or tokens, but no output of this model is scores for them.")
    # The rows of an encoder's decoder are not those of the text.
    decoded = any(is_for_decoder(name) and not feeds.source(graph, name).text for name in graph.inputs)
    encoding = (
        None if decoded else next((each.encoding for each in feeds.of_text(model).values() if each.encoding), None)
    )
    for name in chosen:
        found, rows = names[name], outputs[name]
        is_vocabulary, told = bool(found and found.is_vocabulary), activation_of(model, name, None, lambda: None)
        activation = activation_for(model, graph, name, rows.reshape(-1, rows.shape[-1]), told)
        for place, row in _places(rows, encoding, is_vocabulary=is_vocabulary):
            shares = probabilities(row, activation)
            say()
            say(f"{name}{place}:")
            lines = (
                (_name(found, each), each, f"{shares[each]:.4f}", f"{float(row[each]):.4g}")
                for each in best(row, count)
            )
            table(("token" if is_vocabulary else "class", "index", "probability", "value"), lines)


def _name(names: ScoreNames | None, index: int) -> str:
    return "-" if not names else f'"{names.of(index)}"' if names.is_vocabulary else names.of(index)


def _as_rows(value: Any) -> Array | None:
    """Samples by scores, or samples by tokens by scores."""
    if not (isinstance(value, np.ndarray) and value.size and is_float(value.dtype)):
        return None
    if value.ndim > 3 and set(value.shape[2:]) == {1}:  # As a classifier that ends in a convolution gives them.
        return value.reshape(value.shape[:2])
    return np.atleast_2d(value) if value.ndim <= 3 else None


def _places(rows: Array, encoding: Encoding | None, *, is_vocabulary: bool) -> Iterator[tuple[str, Array]]:
    """Of a vocabulary, the rows of the masked tokens, or else the last; of classes, all."""
    for number, sample in enumerate(rows):
        of = f", sample {number}" if len(rows) > 1 else ""
        if sample.ndim == 1:
            yield of, sample
            continue
        tokens = encoding.tokens if encoding and len(encoding.tokens) <= len(sample) else ()
        places = list(range(len(tokens) or len(sample)))
        masked = [place for place, token in enumerate(tokens) if token.strip() in MASKS]
        for place in (masked or places[-1:]) if is_vocabulary else places:
            word = "after" if is_vocabulary and not masked else "at"
            yield f"{of}, {word} position {place}" + (f' ("{tokens[place]}")' if tokens else ""), sample[place]
