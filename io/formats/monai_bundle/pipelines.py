"""What a bundle's inference does before and after the network, as a pipeline."""

import math
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from functools import partial
from typing import Any

from netloupe.engine.pipeline.description import MAX_LABEL, OutputClass, Pipeline, numbered_class
from netloupe.engine.pipeline.steps import Resample, Step, Transpose
from netloupe.io.errors import FormatError
from netloupe.io.formats.monai_bundle.config import Config
from netloupe.io.formats.monai_bundle.items import Items
from netloupe.io.formats.monai_bundle.transforms import (
    UnsupportedTransform,
    flattened,
    kind_of,
    per_axis,
    require,
    steps_of,
    translated,
)

MAX_TRANSFORMS = 256
UNKNOWN_PATCH = (96, 96, 96)
"""Stands in where the inferer is refused."""
ONLY_WRITING = "SaveImage", "EnsureType", "ToTensor", "ToDevice", "ToNumpy", "CastToType", "SqueezeDim", "Identity"


def pipeline_of(config: Config, metadata: Any, file: str) -> Pipeline:
    """All that is not understood is named in its `unsupported`. `file` is the configuration's name."""
    unsupported: list[str] = []

    @contextmanager
    def noting() -> Iterator[None]:
        try:
            yield
        except UnsupportedTransform as error:
            unsupported.append(str(error))

    given, made = _described(metadata, "inputs", "image"), _described(metadata, "outputs", "pred")
    network = found if isinstance(found := config.get("network_def"), dict) else {}
    steps: list[Step] = []
    if (before := config.get("preprocessing", "pre_transforms", "preprocessing_transforms")) is None:
        unsupported.append("a configuration without 'preprocessing'")
    items = Items(file, unsupported)
    for entry, key in items.on_image(_chain(before)):
        with noting():
            steps += steps_of(entry, key, steps, _count(network.get("in_channels"), given.get("num_channels")))
    pipeline = Pipeline(UNKNOWN_PATCH, tuple(steps), windows="monai")
    with noting():
        rules = dict.fromkeys(("SlidingWindowInferer", "SlidingWindowInfererAdapt"), partial(_windows, pipeline))
        if (inferer := config.get("inferer")) is None:
            raise UnsupportedTransform("a configuration without 'inferer'")
        pipeline = translated(inferer, {**rules, "SliceInferer": partial(_windows, pipeline, is_sliced=True)})
    after = _Postprocessing(pipeline)
    for entry, key in items.on_prediction(_chain(config.get("postprocessing", "post_transforms"))):
        with noting():
            if kind_of(entry) not in ONLY_WRITING:
                translated(entry, after.rules, key)
    classes = _classes(made, _count(network.get("out_channels"), made.get("num_channels")), after.pipeline)
    return replace(after.pipeline, classes=classes, unsupported=tuple(dict.fromkeys(unsupported)))


def _chain(transforms: Any) -> list[Any]:
    if len(entries := list(flattened(transforms))) > MAX_TRANSFORMS:
        raise FormatError(f"its configuration chains more than {MAX_TRANSFORMS} transforms, which is the limit")
    return entries


def _windows(
    pipeline: Pipeline,
    roi_size: list[int],
    overlap: Any = 0.25,
    mode: Any = "constant",
    sigma_scale: float = 0.125,
    padding_mode: str = "constant",
    cval: float = 0.0,
    spatial_dim: int = 0,
    is_sliced: bool = False,
) -> Pipeline:
    require(mode in ("constant", "gaussian") and (padding_mode, cval) == ("constant", 0) and spatial_dim in (0, 1, 2))
    steps, across = pipeline.steps, spatial_dim if is_sliced else 2
    if len(roi_size) == 2:
        steps += (Transpose((across, *(axis for axis in range(3) if axis != across))),)
    overlaps, patch = tuple(map(float, per_axis(overlap, 1))), tuple(map(int, roi_size))
    return replace(pipeline, patch=patch, steps=steps, overlap=overlaps, blend=mode, sigma=float(sigma_scale))


class _Postprocessing:
    """The order matters: scores may be resampled before or after the activation, and labels only by the nearest."""

    def __init__(self, pipeline: Pipeline) -> None:
        self.pipeline = replace(pipeline, order_back=0)
        self.rules: dict[str, Callable[..., None]] = {
            "Activations": self._activate,
            "Invert": self._invert,
            "AsDiscrete": self._decide,
        }
        self._resamples = any(isinstance(step, Resample) and step.order for step in pipeline.steps)
        self._activation: Any = "none"
        self._is_back = self._is_decided = False

    def _activate(self, softmax: bool = False, sigmoid: bool = False) -> None:
        require(self._activation == "none" and not self._is_decided and not (softmax and sigmoid))
        self._activation = "softmax" if softmax else "sigmoid" if sigmoid else "none"
        if not self._is_back:
            self.pipeline = replace(self.pipeline, activation=self._activation)

    def _invert(self, transform: Any, nearest_interp: bool = True) -> None:
        is_linear = self._resamples and not nearest_interp
        require(not (self._is_decided and is_linear))
        self.pipeline, self._is_back = replace(self.pipeline, order_back=1 if is_linear else 0), True

    def _decide(self, argmax: bool = False, threshold: float | None = None) -> None:
        if threshold is not None and not (argmax or self._is_decided):
            if self._activation != self.pipeline.activation:
                require(self._activation == "sigmoid")
                threshold = math.log(threshold / (1 - threshold))
            self.pipeline = replace(self.pipeline, threshold=float(threshold))
        self._is_decided |= argmax or threshold is not None


def _described(metadata: Any, side: str, usual: str) -> dict[str, Any]:
    with suppress(LookupError, TypeError, AttributeError, ValueError, StopIteration):
        items = metadata["network_data_format"][side]
        return dict(items.get(usual) or next(iter(items.values())))
    return {}


def _count(*claims: Any) -> int:
    return next((each for each in claims if type(each) is int and 0 < each < MAX_LABEL), 0)


def _classes(output: dict[str, Any], count: int, pipeline: Pipeline) -> tuple[OutputClass, ...]:
    """Under a threshold, the names may start with a background that has no channel."""
    defined = found if isinstance(found := output.get("channel_def"), dict) else {}
    names = [str(defined.get(str(number), "")) for number in range(len(defined))]
    count, is_apart = count or len(names), pipeline.threshold is not None or count == 1
    if is_apart and len(names) == count + 1:
        names = names[1:]
    first = int(is_apart and "".join(names[:1]).lower() != "background")
    return tuple(
        OutputClass("".join(names[head : head + 1]) or numbered_class(first + head).name, first + head)
        for head in range(count)
    )
