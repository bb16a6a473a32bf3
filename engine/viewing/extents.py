"""Which part of an input each value covers, followed through crops, padding and unpadded windows."""

import math
from collections.abc import Callable, Mapping
from typing import Any

from netloupe.engine.arrays import Shape
from netloupe.engine.cancellation import cancellable
from netloupe.engine.model.graph import UNKNOWN, Primitive, ValueType
from netloupe.engine.model.model import Model
from netloupe.engine.operators.registry import traits_of
from netloupe.engine.running.program import graph_of
from netloupe.engine.running.shapes import Inference
from netloupe.engine.viewing.geometry import WHOLE, Interval

Parts = dict[int, tuple[float, float]]
"""By axis: where a result starts and stops, in the cells of the operand."""


class Extents:
    """Any other operator is taken to keep the field of view, as a resize does."""

    def __init__(self, model: Model, inputs: Mapping[str, ValueType]) -> None:
        self._known = Inference.of(model, inputs)
        self.types = self._known.types
        self.of: dict[str, tuple[Interval, ...]] = {
            name: (WHOLE,) * len(kind.shape or ()) for name, kind in inputs.items()
        }
        """For each axis of a value, as far as it could be followed."""
        for node in cancellable(graph_of(model).nodes):
            for primitive in node.lowering:
                self._follow(primitive)

    def _shape(self, name: str) -> Shape:
        return self.types.get(name, UNKNOWN).static_shape or ()

    def _follow(self, primitive: Primitive) -> None:
        for output in primitive.outputs:
            after = self._shape(output)
            alike = (name for name in primitive.inputs if len(self.of.get(name, ())) == len(after) > 0)
            if not all(after) or not (source := max(alike, key=lambda name: math.prod(self._shape(name)), default="")):
                continue
            extents, before = list(self.of[source]), self._shape(source)
            if primitive.op == "Transpose":
                extents = [extents[axis] for axis in primitive.attributes.get("perm") or reversed(range(len(after)))]
            elif (rule := RULES.get(traits_of(primitive).windows or primitive.op)) and source == primitive.inputs[0]:
                for axis, (start, stop) in rule(self._settings(primitive), before, after).items():
                    extents[axis] = extents[axis].part(start / before[axis], stop / before[axis])
            self.of[output] = tuple(extents)

    def _settings(self, primitive: Primitive) -> dict[str, Any]:
        """The attributes, and the operands that older opsets had as attributes. One that is unknown is None."""
        settings = dict(primitive.attributes)
        if weight := traits_of(primitive).weight:
            settings.setdefault("kernel_shape", self._shape(primitive.inputs[weight])[2:])
        for setting, name in zip(OPERANDS.get(primitive.op, ()), primitive.inputs[1:], strict=False):
            if setting and name:
                settings[setting] = None if (value := self._known.value(name)) is None else value.tolist()
        return settings


def _windows(settings: Mapping[str, Any], fine: Shape, coarse: Shape) -> Parts:
    """Each cell lies at the middle of its window. Windows that divide an axis evenly are taken to span it."""
    parts = {}
    ones = (1,) * len(fine)
    pads = settings.get("pads") or (0,) * len(fine)
    strides, dilations = settings.get("strides") or ones, settings.get("dilations") or ones
    windows = zip(settings.get("kernel_shape", ()), strides, dilations, strict=False)
    for axis, (kernel, stride, dilation) in enumerate(windows, 2):
        if coarse[axis] * stride != fine[axis]:
            span = (kernel - 1) * dilation + 1
            is_same = settings.get("auto_pad", "").startswith("SAME")
            pad = max(0, (coarse[axis] - 1) * stride + span - fine[axis]) / 2 if is_same else pads[axis - 2]
            start = (span - stride) / 2 - pad
            parts[axis] = start, start + coarse[axis] * stride
    return parts


def _transposed_windows(settings: Mapping[str, Any], coarse: Shape, fine: Shape) -> Parts:
    parts = {}
    for axis, (start, stop) in _windows(settings, fine, coarse).items():
        stride = (stop - start) / coarse[axis]
        parts[axis] = -start / stride, (fine[axis] - start) / stride
    return parts


def _slice(settings: Mapping[str, Any], before: Shape, after: Shape) -> Parts:
    if None in settings.values():
        return {}
    starts, parts = settings["starts"], {}
    axes, steps = settings.get("axes") or range(len(starts)), settings.get("steps") or [1] * len(starts)
    for axis, start, step in zip(axes, starts, steps, strict=True):
        if step < 0 or after[axis] * step != before[axis]:
            first = min(max(0, start + before[axis] * (start < 0)), before[axis] - 1) + (1 - step) / 2
            parts[axis] = first, first + after[axis] * step
    return parts


def _pad(settings: Mapping[str, Any], before: Shape, after: Shape) -> Parts:
    if None in settings.values():
        return {}
    pads = zip(settings.get("axes") or range(len(before)), settings.get("pads", ()), strict=False)
    return {axis: (-pad, after[axis] - pad) for axis, pad in pads}


OPERANDS = {"Slice": ("starts", "", "axes", "steps"), "Pad": ("pads", "", "axes")}
RULES: Mapping[str, Callable[[Mapping[str, Any], Shape, Shape], Parts]] = {
    "sliding": _windows,
    "transposed": _transposed_windows,
    "Slice": _slice,
    "Pad": _pad,
}
"""By an operator's kind of windows, or else by its name."""
