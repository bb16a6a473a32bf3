"""The scan cut into tiles, each of which the same windows reach. A tile needs memory only until the last of them."""

from bisect import bisect_left, bisect_right
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import product

import numpy as np

from netloupe.engine.kernels.blending import Pairs
from netloupe.engine.pipeline.geometry import Axis, Geometry
from netloupe.engine.pipeline.windows import Corner, Windows

MOST_PER_WINDOW = 8
"""Along an axis. Much overlap would otherwise make a tile of nearly every voxel."""


@dataclass(frozen=True, eq=False)
class Span:
    """A tile's extent along one axis."""

    voxels: slice
    """Of the scan."""
    cells: range
    """Those of the prepared scan that they read. Neighbours share one where they interpolate."""
    pairs: Pairs
    """Counted from the first of those."""
    windows: range
    """The numbers of those that reach it."""


Tile = tuple[Span, ...]


class Tiles:
    def __init__(self, geometry: Geometry, windows: Windows) -> None:
        self._nesting = windows.nesting
        self._reached: list[list[list[Span]]] = []
        for axis, starts, patch in zip(geometry.axes, windows.starts, windows.patch, strict=True):
            self._reached.append(by_window := [list[Span]() for _ in starts])
            for span in _spans(axis, starts, patch):
                for number in span.windows:
                    by_window[number].append(span)

    def under(self, window: Corner) -> Iterator[Tile]:
        return product(*(spans[number] for spans, number in zip(self._reached, window, strict=True)))

    def next_use(self, tile: Tile, now: Corner) -> Corner | None:
        """The first window from `now` on that reaches it, with its numbers in the order of the loops."""
        here, spans = [now[axis] for axis in self._nesting], [tile[axis].windows for axis in self._nesting]
        if all(number in span for number, span in zip(here, spans, strict=True)):
            return tuple(here)
        for depth in reversed(range(3)):
            later = max(here[depth] + 1, spans[depth].start)
            if later in spans[depth] and all(here[outer] in spans[outer] for outer in range(depth)):
                return (*here[:depth], later, *(span.start for span in spans[depth + 1 :]))
        return None


def is_last(window: Corner, tile: Tile) -> bool:
    return all(number == span.windows[-1] for number, span in zip(window, tile, strict=True))


def _spans(axis: Axis, starts: tuple[int, ...], patch: int) -> Iterator[Span]:
    # A tap without weight reads its partner's cell, so that it widens no tile.
    cells = np.where(axis.weights > 0, axis.cells, axis.cells[:, ::-1])
    low, high = cells.min(1).tolist(), cells.max(1).tolist()

    def reaching(first: int, last: int) -> range:
        return range(bisect_right(starts, first - patch), bisect_left(starts, last + 1))

    def span(first: int, end: int) -> Span:
        least, most = min(low[first:end]), max(high[first:end])
        pairs = Pairs(cells[first:end] - least, np.ascontiguousarray(axis.weights[first:end]))
        return Span(slice(first, end), range(least, most + 1), pairs, reaching(least, most))

    if not (kept := np.flatnonzero(axis.weights.any(1)).tolist()):
        return
    first = kept[0]
    for index in kept[1:]:
        differs = reaching(low[index], high[index]) != reaching(low[index - 1], high[index - 1])
        if differs and abs(low[index] - low[first]) >= patch // MOST_PER_WINDOW:
            yield span(first, index)
            first = index
    yield span(first, kept[-1] + 1)
