"""Telling what a reading means, on the inspector's queue. No Qt."""

from contextlib import suppress

import numpy as np

from netloupe.engine import Control, InputError, Key, Run
from netloupe.engine.arrays import Array, is_float, widened
from netloupe.engine.viewing.attention import attention_layers
from netloupe.engine.viewing.sound import waveform
from netloupe.gui.inspector.outputs.meanings import Attention, Meaning, Scores, Sound, Words
from netloupe.gui.inspector.outputs.tokens import label_of, tokens_of
from netloupe.gui.inspector.reading import Reading
from netloupe.gui.state.inputs import RunInputs
from netloupe.io.inputs.text import ids_input, role_of
from netloupe.io.processors.preprocessor import sampling_rate
from netloupe.io.processors.scores import activation_for, are_final, names_of


def meaning_of(reading: Reading, fed: RunInputs, run: Run, control: Control) -> Meaning | None:
    if reading.is_weight or not reading.drawable:
        return None
    if reading.key.name == ids_input(fed.graph) and (reading.is_input or reading.explains):
        return _words(reading, fed)
    if reading.key != Key(reading.key.name):
        return None
    scores = _scores(reading, fed, run, control) if reading.output else None
    return scores or _attention(reading, fed, run, control) or _sound(reading, fed)


def _words(reading: Reading, fed: RunInputs) -> Words | None:
    if not (tokens := tokens_of(fed)) or reading.axes.shape[-1:] != (len(tokens),):
        return None
    saliency = reading.array.reshape(-1, len(tokens)).max(0) if reading.explains else None
    return Words("Text", bool(fed.encoding or reading.explains), tokens, saliency, reading.explains)


def _scores(reading: Reading, fed: RunInputs, run: Run, control: Control) -> Scores | None:
    shape, size = reading.axes.shape, reading.tensor.size
    axis = shape.index(size) if size > 1 and size in shape else len(shape) - 1
    if not shape or (count := shape[axis]) < 2 or (len(shape) > 3 and count != size):
        return None
    array = _real(reading, run, control)
    names = None
    with suppress(InputError):  # Without the tokenizer's library there are only the ids.
        names = names_of(fed.model, fed.graph, reading.key.name, count)
    if not (is_float(array.dtype) and (names or reading.leaders)):
        return None
    rows, is_vocabulary = widened(array).reshape(-1, count), bool(names and names.is_vocabulary)
    activation = activation_for(fed.model, fed.graph, reading.key.name, rows, fed.activation(reading.output))
    name_of = (lambda id: label_of(names.of(id))) if names and is_vocabulary else names.of if names else None

    # The rows of an encoder's decoder are not those of the text.
    is_decoded = any(role_of(name) == "decoder ids" and name != ids_input(fed.graph) for name in fed.graph.inputs)
    tokens = tokens_of(fed) if name_of and not is_decoded else ()
    if len(shape) == 3 and shape[1] == len(tokens):
        rows = rows[: len(tokens)]
    elif len(rows) > 1:
        tokens = ()
    # A masked language model's tokenizer closes the text with a token of its own.
    is_closed = bool((found := fed.encoding) and found.offsets[-1] == (0, 0))
    return Scores(
        title="Tokens" if is_vocabulary else "Classes",
        is_certain=name_of is not None,
        rows=rows,
        axis=axis,
        activation=activation,
        has_probabilities=activation is not None or are_final(fed.graph, reading.key.name, rows),
        name_of=name_of,
        tokens=tokens,
        is_vocabulary=is_vocabulary,
        predicts_next=is_vocabulary and bool(tokens and fed.encoding) and not is_closed,
    )


def _real(reading: Reading, run: Run, control: Control) -> Array:
    """What quantised levels stand for. If their node holds the scale itself, that stands beside them already."""
    if reading.companions:
        return reading.companions[0].array
    if (maker := run.graph.primitive_of(reading.key.name)) and maker.op == "QuantizeLinear":
        scale, *zero = (widened(run.read(Key(name), control)) for name in maker.inputs[1:] if name)
        if scale.size == 1:
            return np.asarray((reading.array.astype(np.float64) - sum(zero)) * scale)
    return reading.array


def _attention(reading: Reading, fed: RunInputs, run: Run, control: Control) -> Attention | None:
    name = reading.key.name
    layers = attention_layers(run.graph) if len(reading.axes.shape) > 1 else ()
    if not (layer := next((each for each in layers if name in (each.value, *each.stages)), None)):
        return None
    heads = widened(layer.weights(run, control) if layer.is_whole else reading.array)
    heads = heads.reshape(len(heads) if heads.ndim > 3 else 1, -1, *heads.shape[-2:])
    # A model may also attend to the patches of a photo, and those may be as many as the tokens.
    is_of_text = run.graph is not fed.graph or ids_input(fed.graph) in fed.graph.upstream(layer.node.reads)
    tokens = tokens_of(fed) if is_of_text else ()
    queries, keys = (tokens if len(tokens) == size else () for size in heads.shape[-2:])
    return Attention("Attention", bool(keys), heads, layer, layers, name == layer.value, queries, keys)


def _sound(reading: Reading, fed: RunInputs) -> Sound | None:
    if (channels := waveform(reading.array)) is None:
        return None
    sample, is_end = fed.samples.get(reading.key.name), bool(reading.is_input or reading.output)
    rate = (sample and sample.rate) or sampling_rate(fed.model)
    is_number = np.isfinite(channels)
    peak = float(abs(channels).max(initial=0, where=is_number))
    return Sound("Sound", bool(rate and is_end), channels, rate, peak, int(channels.size - is_number.sum()))
