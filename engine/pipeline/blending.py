"""Blending the windows' outputs, and labelling each tile as soon as its last window is in."""

from collections.abc import Collection
from functools import partial

import numpy as np

from netloupe.engine.arrays import Array
from netloupe.engine.errors import InputError
from netloupe.engine.kernels import blending, rows
from netloupe.engine.pipeline.description import Pipeline
from netloupe.engine.pipeline.geometry import Geometry
from netloupe.engine.pipeline.sums import Sums
from netloupe.engine.pipeline.tiles import Tile, Tiles, is_last
from netloupe.engine.pipeline.windows import Corner, Windows
from netloupe.engine.probabilities import sigmoid

Slices = tuple[slice, ...]


class NotFinite(InputError):
    """The network has given NaN or an infinity, so no label would mean anything."""

    def __init__(self, voxel: tuple[int, ...]) -> None:
        super().__init__(voxel)
        self.voxel = voxel

    def __str__(self) -> str:
        return f"The model gives NaN or an infinity at the voxel {self.voxel}. Debug that voxel to see where it starts."


class Blender:
    def __init__(self, pipeline: Pipeline, geometry: Geometry, windows: Windows, classes: int, budget: int) -> None:
        self._pipeline, self._windows = pipeline, windows
        self._tiles, self._sums = Tiles(geometry, windows), Sums(classes, budget)
        self._table = [each.label for each in pipeline.classes_for(classes)]
        self._back = np.argsort([axis.source for axis in geometry.axes]).tolist()
        shape = [len(geometry.axes[axis].cells) for axis in self._back]
        self.labels = np.zeros(shape, np.uint8 if max(self._table) < 256 else np.uint16, order="F")
        """On the scan's grid, and in the order in which files store it."""

    def add(self, window: Corner, output: Array, flipped: Collection[int], *, is_final: bool) -> Slices | None:
        """`output` is dense with the classes last. After a window's final one, gives the box that it finished."""
        box, finished = self._windows.box(window), []
        next_use = partial(self._tiles.next_use, now=window)
        for tile in self._tiles.under(window):
            sums, totals = self._sums.of(tile, next_use)
            shared = [
                range(max(span.cells.start, side.start), min(span.cells.stop, side.stop))
                for span, side in zip(tile, box, strict=True)
            ]
            to = tuple(each.start - span.cells.start for each, span in zip(shared, tile, strict=True))
            at = tuple(each.start - side.start for each, side in zip(shared, box, strict=True))
            blending.accumulate(sums, totals, to, output, self._windows.weights, at, (*map(len, shared),), flipped)
            if is_final and is_last(window, tile):
                finished.append(self._label(tile, sums, totals))
                self._sums.drop(tile)
            del sums, totals
        sides = zip(*finished, strict=True)
        return tuple(slice(min(each.start for each in side), max(each.stop for each in side)) for side in sides) or None

    def close(self) -> None:
        self._sums.close()

    def _label(self, tile: Tile, scores: Array, totals: Array) -> Slices:
        if not blending.divide(scores, totals):
            cell = np.unravel_index((~np.isfinite(scores)).argmax(), scores.shape)
            nearest = [np.abs(span.pairs.cells[:, 0] - at).argmin() for span, at in zip(tile, cell, strict=False)]
            raise NotFinite(tuple(tile[axis].voxels.start + int(nearest[axis]) for axis in self._back))
        if self._pipeline.activation == "softmax":
            scores = rows.softmax(scores.reshape(-1, scores.shape[3]), 1).reshape(scores.shape)
        elif self._pipeline.activation == "sigmoid":
            scores = np.ascontiguousarray(sigmoid(scores), np.float32)
        labels = blending.labelled(scores, [span.pairs for span in tile], self._table, self._pipeline.threshold)
        self.labels[box := tuple(tile[axis].voxels for axis in self._back)] = labels.transpose(self._back)
        return box
