"""Every channel of a value, or every filter of a convolution, as a tile. Only the tiles in view are read."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from netloupe.engine.arrays import Array
from netloupe.engine.cancellation import Control
from netloupe.engine.model.boxes import slices
from netloupe.engine.viewing.axes import Axes, Position, box_at, moved
from netloupe.engine.viewing.pictures import Layer
from netloupe.engine.viewing.planes import read_plane, real

LARGEST_FILTER = 4096
Tile = tuple[int, ...]
"""Indices along a mosaic's `tiled` axes."""


@dataclass(frozen=True)
class Mosaic:
    axes: Axes
    tiled: tuple[int, ...]
    """One axis, whose tiles wrap like text; or two, which run down and across."""
    is_filters: bool
    """A filter is shown whole: the slices of a 3D one lie side by side."""

    @classmethod
    def of(cls, axes: Axes, rgb: bool) -> "Mosaic | None":
        channel = axes.channel
        if channel is None or channel in axes.shown:
            channel = next((axis for axis in reversed(axes.sliders) if axis not in axes.shown), None)
        if channel is None or len(axes.shown) < 2:
            return None
        small = axes.is_image and math.prod(axes.shape[axis] for axis in axes.shown) <= LARGEST_FILTER
        is_filters = axes.names[channel] == "O" and small
        if is_filters and not rgb and "I" in axes.names and axes.shape[axes.names.index("I")] > 1:
            return cls(axes, (channel, axes.names.index("I")), True)
        return cls(axes, (channel,), is_filters)

    @property
    def depth(self) -> int:
        """How many slices a tile has."""
        return self.axes.shape[self.axes.shown[0]] if self.is_filters and len(self.axes.shown) == 3 else 1

    def indices_at(self, tile: Tile, down: float, across: float) -> dict[int, int]:
        """The element at a place in a tile, given as fractions of its sides."""
        (height, width), shape = self.axes.planes[0], self.axes.shape
        depth, column = divmod(int(across * self.depth * shape[width]), shape[width])
        indices = dict(zip(self.tiled, tile, strict=True))
        for axis, index in ((height, int(down * shape[height])), (width, column)):
            indices[axis] = shape[axis] - 1 - index if self.axes.is_flipped(axis) else index
        return indices | {self.axes.shown[0]: depth} if self.depth > 1 else indices

    def styled(self, layer: Layer) -> Layer:
        """The channels of an RGB picture each have a tile, so only filters keep their colours."""
        return layer if self.is_filters else replace(layer, style="values")

    def draw(
        self, layer: Layer, position: Position, spans: Sequence[range], side: int, control: Control
    ) -> dict[Tile, Array]:
        """The pixels of the tiles within these spans of the tiled axes, at most `side` long."""
        with layer.tensor.held_open():
            if self.is_filters:
                return self._filters(layer, position, spans)
            return self._channels(layer, position, spans[0], side, control)

    def _channels(
        self, layer: Layer, position: Position, span: range, side: int, control: Control
    ) -> dict[Tile, Array]:
        plane, tiles = self.axes.planes[0], {}
        for index in span:
            control.check()
            box = box_at(
                moved(position, {self.tiled[0]: index}), {axis: range(self.axes.shape[axis]) for axis in plane}
            )
            values = read_plane(layer.tensor, box, plane, control, (side, side)).values
            tiles[index] = np.flip(values, self.axes.flipped_sides(plane))
        scale = layer.scale(list(tiles.values()))
        return {(index,): layer.pixels([values], scale) for index, values in tiles.items()}

    def _filters(self, layer: Layer, position: Position, spans: Sequence[range]) -> dict[Tile, Array]:
        axes, (height, width) = self.axes, self.axes.planes[0]
        wanted = {axis: range(axes.shape[axis]) for axis in axes.shown} | dict(zip(self.tiled, spans, strict=True))
        order = [*self.tiled, height, *axes.shown[:-2], width]
        order += [axis for axis in range(len(axes.shape)) if axis not in order]
        shape = *map(len, spans), axes.shape[height], -1
        parts = (real(layer.tensor.read(slices(box))) for box in layer.boxes(box_at(position, wanted)))
        planes = [part.transpose(order).reshape(shape).astype(float) for part in parts]
        pixels = layer.pixels(planes, layer.scale(planes))
        return {
            tuple(span[index] for span, index in zip(spans, place, strict=True)): pixels[place]
            for place in np.ndindex(pixels.shape[:-2])
        }
