"""Which part of an array is on show, and how it becomes a picture. No Qt."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from netloupe.engine.arrays import Array

SPATIAL = "DHW"
LONGEST_SIDE = 1024
Position = tuple[int, ...]
Plane = tuple[int, ...]
"""The axes that run down and across. A line has only one, and a scalar none."""


@dataclass(frozen=True)
class Axes:
    shape: tuple[int, ...]
    names: tuple[str, ...]
    shown: tuple[int, ...]
    """The axes that are drawn: up to three."""

    @classmethod
    def of(cls, shape: tuple[int, ...], layout: str | None = None, is_weight: bool = False) -> "Axes":
        rank = len(shape)
        names = [f"axis {axis}" for axis in range(rank)]
        if layout and len(layout) == len(set(layout)) == rank:
            names = list(layout)
        elif rank in (4, 5):
            names = [*("OI" if is_weight else "NC"), *SPATIAL[5 - rank :]]
        long = [axis for axis in range(rank) if shape[axis] > 1]
        spatial = [axis for axis in long if names[axis] in SPATIAL]
        return cls(shape, tuple(names), tuple(spatial if len(spatial) > 1 else long[-2:]))

    @property
    def planes(self) -> tuple[Plane, ...]:
        """The main one first. A volume has three, at right angles."""
        if len(self.shown) < 3:
            return (self.shown,)
        depth, height, width = self.shown
        return (height, width), (depth, width), (depth, height)

    @property
    def sliders(self) -> tuple[int, ...]:
        return tuple(axis for axis, size in enumerate(self.shape) if size > 1 and axis not in self.planes[0])

    def caption(self, plane: Plane, position: Position) -> str:
        return ", ".join(f"{self.names[axis]} = {position[axis]}" for axis in self.shown if axis not in plane)


class Place:
    """Where the user is looking. It outlives the array: a spatial axis keeps its fraction, any other its index."""

    def __init__(self) -> None:
        self._fractions: dict[str, float] = {}
        self._indices: dict[str, int] = {}

    def position(self, axes: Axes) -> Position:
        wishes = (
            int(self._fractions.get(name, 0.5) * size) if name in SPATIAL else self._indices.get(name, 0)
            for name, size in zip(axes.names, axes.shape, strict=True)
        )
        return tuple(max(0, min(wish, size - 1)) for wish, size in zip(wishes, axes.shape, strict=True))

    def move(self, axes: Axes, indices: Mapping[int, int]) -> None:
        for axis, index in indices.items():
            self._fractions[axes.names[axis]] = (index + 0.5) / axes.shape[axis]
            self._indices[axes.names[axis]] = index


def moved(position: Position, indices: Mapping[int, int]) -> Position:
    return tuple(indices.get(axis, index) for axis, index in enumerate(position))


def index_text(position: Position, ranges: Mapping[int, range] | None = None) -> str:
    """As between NumPy's brackets."""
    spans = [(ranges or {}).get(axis, range(index, index + 1)) for axis, index in enumerate(position)]
    return ", ".join(str(span.start) if len(span) == 1 else f"{span.start}:{span.stop}" for span in spans)


def cut(array: Array, plane: Plane, position: Position) -> Array:
    return np.asarray(array[tuple(slice(None) if axis in plane else index for axis, index in enumerate(position))])


def shrunk(values: Array) -> Array:
    """No longer than a screen on any side. Each block keeps its most extreme cell, so no outlier or NaN is lost."""
    with np.errstate(invalid="ignore"):
        for axis, size in enumerate(values.shape):
            if size > LONGEST_SIDE:
                starts = np.arange(LONGEST_SIDE) * size // LONGEST_SIDE
                low, high = (each.reduceat(values, starts, axis).astype(float) for each in (np.minimum, np.maximum))
                values = np.where(-low > high, low, high)
        return values.astype(float)


def curve(values: Array) -> tuple[Array, Array]:
    """The points of a vector's plot."""
    heights = shrunk(values)
    return np.arange(len(heights)) * len(values) // len(heights), heights


def coloured(values: Array, levels: tuple[float, float], palette: Sequence[int]) -> Array:
    """ARGB pixels. The palette runs from the low level to the high one, and ends with the colours of NaN and Inf."""
    values, steps = shrunk(values), len(palette) - 2
    low, high = levels[0] / 2, levels[1] / 2  # Halved, so that the widest range does not overflow.
    with np.errstate(all="ignore"):
        shades = np.nan_to_num((values / 2 - low) / ((high - low) or 1) * steps).clip(0, steps - 1).astype(int)
    shades[np.isnan(values)], shades[np.isinf(values)] = steps, steps + 1
    return np.ascontiguousarray(np.array(palette, np.uint32)[shades])
