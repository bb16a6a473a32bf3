"""A pipeline from the texts that a user gives as flags or in a dialog. They change a model's own, if it has one."""

import math
import re
from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any, NamedTuple

from netloupe.engine.errors import InputError
from netloupe.engine.model.graph import UNKNOWN
from netloupe.engine.model.model import Model
from netloupe.engine.objectives.activations import final_activation, remembered
from netloupe.engine.pipeline.description import OutputClass, Pipeline
from netloupe.engine.pipeline.steps import (
    Clip,
    Crop,
    MinMax,
    Normalize,
    Orient,
    Resample,
    Step,
    Transpose,
    ZScore,
)
from netloupe.engine.probabilities import ACTIVATIONS, sigmoid_threshold
from netloupe.engine.running.program import graph_of, known_value

NONE = "none"
STAGES = (Orient,), (Transpose,), (Crop,), (Resample,), (Clip,), (Normalize, ZScore, MinMax)
"""The order in which steps are added: that of a typical chain of MONAI's transforms."""
NORMALISATIONS: dict[str, Step] = {"zscore": ZScore(), "nonzero": ZScore("nonzero"), "range": MinMax()}


class Option(NamedTuple):
    example: str
    change: Callable[[Pipeline, str], Pipeline] | None
    """None for the activation, which depends on the graph."""


class BadOption(InputError):
    def __init__(self, option: str, reason: str) -> None:
        super().__init__(option, reason)
        self.option, self.reason = option, reason

    def __str__(self) -> str:
        return f"{self.option}: {self.reason}"


def pipeline_for(model: Model, texts: Mapping[str, str], *, afresh: bool = False) -> Pipeline:
    """`texts` go by the names in `OPTIONS`; an empty one changes nothing.

    `afresh` disregards the model's own pipeline.
    """
    texts = {name: text.strip() for name, text in texts.items() if text.strip()}
    pipeline = (None if afresh else Pipeline.of(model)) or _plain(model, texts)
    for name, option in OPTIONS.items():
        try:
            if name in texts:
                pipeline = (
                    option.change(pipeline, texts[name]) if option.change else _activated(pipeline, model, texts[name])
                )
        except (ValueError, KeyError) as error:
            raise BadOption(name, f"'{texts[name]:.80}' is not understood. Write it like {option.example}.") from error
        except InputError as error:
            raise BadOption(name, str(error)) from error
    return pipeline


def _plain(model: Model, texts: Mapping[str, str]) -> Pipeline:
    """With what the graph tells."""
    graph = graph_of(model)
    shape = graph.types.get(next(iter(graph.inputs), ""), UNKNOWN).shape or ()
    sizes = () if graph.for_inputs else shape[2:]
    if "patch" in texts:
        patch: tuple[int, ...] = (1,) * min(3, max(2, len(_parts(texts["patch"]))))
    elif len(sizes) in (2, 3) and all(isinstance(size, int) for size in sizes):
        patch = tuple(map(int, sizes))  # type: ignore[arg-type]
    else:
        raise BadOption("patch", "the model does not say how large its patches are. Give their size, like 96x96x96.")
    count = shape[1] if len(shape) > 2 and isinstance(shape[1], int) and not graph.for_inputs else 0
    channels = tuple(f"channel {number}" for number in range(count if count <= 1024 else 0))
    # A 2D network gets the slices across the file's last axis, with rows before columns as in a picture.
    steps = (Transpose((2, 1, 0)),) if len(patch) == 2 else ()
    pipeline = Pipeline(patch, steps, windows="monai", channels=channels, output=texts.get("output", ""))
    output = known_value(graph, name := pipeline.output or next(iter(graph.outputs), ""))
    return _activated(pipeline, model, remembered(model).get(name) or final_activation(graph, output) or "softmax")


def _activated(pipeline: Pipeline, model: Model, activation: str) -> Pipeline:
    if activation not in ACTIVATIONS:
        raise ValueError(activation)
    graph = graph_of(model)
    are_probabilities = final_activation(graph, pipeline.output or next(iter(graph.outputs)))
    threshold = None if activation == "softmax" else sigmoid_threshold(bool(are_probabilities))
    return replace(pipeline, activation="none", threshold=threshold)


def _parts(text: str, separators: str = "[,x×]") -> list[str]:
    return [part.strip() for part in re.split(separators, text)]


def _number(text: str) -> float:
    if not math.isfinite(number := float(text)):
        raise ValueError(text)
    return number


def _staged(kind: type, make: Callable[[Pipeline, str], list[Any]]) -> Callable[[Pipeline, str], Pipeline]:
    """For an option whose steps take the place of those of their stage."""

    def stage_of(kind: type) -> int:
        return next(number for number, kinds in enumerate(STAGES) if kind in kinds)

    def change(pipeline: Pipeline, text: str) -> Pipeline:
        stages, own = [stage_of(type(step)) for step in pipeline.steps], stage_of(kind)
        is_kept_in_place = own in stages and kind is not Clip  # Bounds are in the scan's own units.
        later = (place for place, stage in enumerate(stages) if (stage == own if is_kept_in_place else stage >= own))
        place = next(later, len(stages))
        rest = [step for step, stage in zip(pipeline.steps[place:], stages[place:], strict=True) if stage != own]
        new = [] if text.lower() == NONE else make(pipeline, text)
        return replace(pipeline, steps=(*pipeline.steps[:place], *new, *rest))

    return change


def _patch(pipeline: Pipeline, text: str) -> Pipeline:
    patch = tuple(map(int, _parts(text)))
    if len(patch) in (2, 3) and len(patch) != len(pipeline.patch):
        raise InputError(f"the network is {len(pipeline.patch)}D, so it needs {len(pipeline.patch)} sizes.")
    return replace(pipeline, patch=patch)


def _spacing(pipeline: Pipeline, text: str) -> list[Step]:
    sizes = tuple(map(_number, _parts(text)))
    sizes = sizes * len(pipeline.patch) if len(sizes) == 1 else sizes
    spacing = (0.0, *sizes) if len(sizes) == len(pipeline.patch) == 2 else sizes
    own = next((step for step in pipeline.steps if isinstance(step, Resample)), Resample(spacing, 1, "first"))
    return [replace(own, spacing=spacing)]


def _clip(_: Pipeline, text: str) -> list[Step]:
    low, high = bounds = _parts(text, ":")
    [percentiles] = {bound.endswith("%") for bound in bounds if bound}
    first, second = (_number(bound.removesuffix("%")) if bound else None for bound in (low, high))
    return [Clip(first, second, percentiles)]


def _normalise(_: Pipeline, text: str) -> list[Step]:
    if ":" not in text:
        return [NORMALISATIONS[text.lower()]]
    pairs = [[*map(_number, _parts(pair, ":"))] for pair in _parts(text, ",")]
    return [Normalize(mean, std, channels=(at,) if len(pairs) > 1 else ()) for at, (mean, std) in enumerate(pairs)]


def _mirror(pipeline: Pipeline, text: str) -> Pipeline:
    named = {NONE: (), "all": tuple(range(len(pipeline.patch)))}
    return replace(pipeline, mirror=named[text] if text in named else tuple(map(int, _parts(text))))


def _folds(pipeline: Pipeline, text: str) -> Pipeline:
    known = {fold.name.removeprefix("fold_"): fold for fold in pipeline.folds}
    names = dict.fromkeys(name.removeprefix("fold_") for name in _parts(text, ","))
    if missing := [name for name in names if name not in known]:
        raise InputError(
            f"the model has no fold '{missing[0]:.80}'. It has {', '.join(known) or 'none to choose from'}."
        )
    return replace(pipeline, folds=tuple(known[name] for name in names))


def _classes(pipeline: Pipeline, text: str) -> Pipeline:
    parts = [part.partition("=") for part in _parts(text, ",")]
    usual = (pipeline if len(pipeline.classes) == len(parts) else replace(pipeline, classes=())).classes_for(len(parts))
    named = (
        OutputClass(name.strip() or each.name, int(label)) if label else replace(each, name=name or each.name)
        for (name, _, label), each in zip(parts, usual, strict=True)
    )
    return replace(pipeline, classes=tuple(named))


def _blend(pipeline: Pipeline, text: str) -> Pipeline:
    if text not in ("gaussian", "constant"):
        raise ValueError(text)
    return replace(pipeline, blend="gaussian" if text == "gaussian" else "constant")


OPTIONS = {
    "output": Option("logits", lambda pipeline, text: replace(pipeline, output=text)),
    "patch": Option("96x96x96", _patch),
    "orientation": Option("RAS", _staged(Orient, lambda _, text: [Orient(text.upper())])),
    "axes": Option("2,1,0", _staged(Transpose, lambda _, text: [Transpose(tuple(map(int, _parts(text))))])),
    "foreground": Option(
        "nonzero", _staged(Crop, lambda _, text: [{"nonzero": Crop(), "positive": Crop("positive")}[text]])
    ),
    "spacing": Option("1.5,1.5,2", _staged(Resample, _spacing)),
    "clip": Option("-1000:400 or 0.5%:99.5%", _staged(Clip, _clip)),
    "normalise": Option("zscore, nonzero, range or 40:350", _staged(Normalize, _normalise)),
    "overlap": Option("0.25", lambda pipeline, text: replace(pipeline, overlap=tuple(map(_number, _parts(text))))),
    "blend": Option("gaussian or constant", _blend),
    "mirror": Option("all, none or 0,1", _mirror),
    "folds": Option("0,1", _folds),
    "activation": Option("softmax or sigmoid", None),
    "classes": Option("background,liver,tumour=4", _classes),
}
