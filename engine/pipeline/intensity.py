"""The steps that change a scan's values. They work in place, and a slice at a time where NumPy would make a copy."""

import math
from collections.abc import Callable, Iterator

import numpy as np

from netloupe.engine.arrays import Array
from netloupe.engine.cancellation import cancellable
from netloupe.engine.pipeline.steps import Clip, IntensityStep, MinMax, Normalize, ZScore

SMALLEST_DIVISOR = 1e-8


def adjust(array: Array, step: IntensityStep, mask: Callable[[], Array]) -> None:
    """`array` is float32, with the channels first."""
    channels = [array[number] for number in step.channels or range(len(array))]
    together = isinstance(step, ZScore | MinMax) and not step.channel_wise
    for group in [channels] if together else [[each] for each in channels]:
        match step:
            case Clip(low, high, percentiles):
                bounds = [
                    each if each is None or not percentiles else np.percentile(group[0], each) for each in (low, high)
                ]
                np.clip(group[0], *bounds, out=group[0])
            case Normalize(subtract, divide):
                _normalize(group, subtract, divide)
            case MinMax(low, high):
                least, most = min(each.min() for each in group), max(each.max() for each in group)
                _normalize(group, least, max(most - least, SMALLEST_DIVISOR))
                for each in group if (low, high) != (0, 1) else ():
                    each *= high - low
                    each += low
            case ZScore(within):
                _standardize(group, within, mask() if within == "mask" else None)


def _normalize(group: list[Array], subtract: float, divide: float) -> None:
    for each in group:
        each -= subtract
        each /= divide


def _standardize(group: list[Array], within: str, mask: Array | None) -> None:
    def parts() -> Iterator[tuple[Array, Array | slice]]:
        for channel in group:
            for number, plane in enumerate(cancellable(channel)):
                yield plane, mask[number] if mask is not None else plane != 0 if within == "nonzero" else slice(None)

    count, total = np.sum([(len(values := plane[at].ravel()), values.sum(dtype=float)) for plane, at in parts()], 0)
    if count:
        mean = float(total / count)
        deviation = math.sqrt(sum(np.square(plane[at] - mean).sum(dtype=float) for plane, at in parts()) / count)
        for plane, at in parts():
            plane[at] = (plane[at] - mean) / max(deviation, SMALLEST_DIVISOR)
