"""Pictures of planes. Any arrays can be layers of one picture: each covers the same field at its own resolution."""

import math
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import product

import numpy as np

from netloupe.engine.arrays import Array
from netloupe.engine.cancellation import Control
from netloupe.engine.model.boxes import Box
from netloupe.engine.model.statistics import Statistics, statistics
from netloupe.engine.model.tensors import Tensor
from netloupe.engine.viewing.axes import Axes, Position, box_at, moved
from netloupe.engine.viewing.colouring import Colouring, ColourScale, unpacked
from netloupe.engine.viewing.legends import Legend
from netloupe.engine.viewing.planes import Blocks, read_plane
from netloupe.engine.viewing.resampling import linear, nearest

LONGEST_STRETCH, LONGEST_SMOOTHED = 4096, 512
PIXELS_PER_LINE, LARGE_CELL = 340, 4
"""An outline gets a pixel thicker with every so many of the picture, and is bolder where cells are so large."""
Extent = tuple[tuple[float, float], ...]
"""From where to where along each axis of a plane, as fractions of it."""


@dataclass(frozen=True, eq=False)
class Layer:
    tensor: Tensor
    axes: Axes
    colouring: Colouring
    summary: Statistics | None
    """While it is unknown, the first plane that is read stands in for the whole."""
    style: str = "values"
    """Or "rgb", or "labels"."""
    opacity: float = 1.0
    fixed: Mapping[int, int] = field(default_factory=dict)
    """Indices that do not follow the crosshair."""
    legend: Legend = ()
    hidden: Collection[int] = ()
    """The numbers of the labels that are left out."""
    outlined: bool = False
    """Whether only the edges of its labels are drawn."""
    smooth: bool = False
    """Whether its cells are blended into each other, as those of a coarse heat map are."""

    def boxes(self, box: Box) -> list[Box]:
        """What makes up the picture of a box: itself, or its three colours."""
        if self.style != "rgb" or (axis := self.axes.colour) is None:
            return [box]
        return [(*box[:axis], range(index, index + 1), *box[axis + 1 :]) for index in range(3)]

    def scale(self, planes: Sequence[Array]) -> ColourScale:
        return self.colouring.scale(self.summary or Statistics.merged(map(statistics, planes)))

    def pixels(self, planes: Sequence[Array], scale: ColourScale) -> Array:
        if len(planes) == 3:
            return np.ascontiguousarray(scale.mixed(planes))
        if self.style == "labels":
            return np.ascontiguousarray(scale.labelled(planes[0], self.legend, self.hidden))
        return np.ascontiguousarray(scale.coloured(planes[0]))


@dataclass(frozen=True, eq=False)
class Picture:
    pixels: Array
    extent: Extent
    scale: ColourScale
    opacity: float
    cells: Blocks


@dataclass(frozen=True, eq=False)
class LayerStack:
    """Layers from the bottom up, seen at a position in an array with these axes."""

    layers: Sequence[Layer]
    axes: Axes
    position: Position
    extents: Sequence[Extent]
    """What is in view of each plane."""
    sizes: Sequence[Sequence[int]]
    """How many pixels there are for that. More cells than pixels would let an outlier fall between them."""

    def draw(self, control: Control, deadline: float | None = None) -> list[list[Picture]]:
        """For each plane, a picture of each layer."""
        layers = []
        for layer in self.layers:
            with layer.tensor.held_open():
                layers.append(self._draw(layer, control, deadline))
        return [list(pictures) for pictures in zip(*layers, strict=True)]

    def _draw(self, layer: Layer, control: Control, deadline: float | None) -> list[Picture]:
        axes, scale, pictures = layer.axes, None, []
        position = moved(self.axes.position_in(axes, self.position), layer.fixed)
        for plane, extent, size in zip(axes.planes, self.extents, self.sizes, strict=False):
            spans = {axis: _span(ends, axes.shape[axis]) for axis, ends in zip(plane, extent, strict=True)}
            boxes = layer.boxes(box_at(position, spans))
            parts = [read_plane(layer.tensor, box, plane, control, size, deadline) for box in boxes]
            values, cells = [part.values for part in parts], min(parts, key=lambda part: part.exact)
            scale = scale or layer.scale(values)
            if layer.smooth and cells.exact:
                values = [_interpolated(each, size) for each in values]
            pixels = layer.pixels(values, scale)
            for part in parts:
                if part.unread is not None:
                    pixels[part.unread] = 0
            if layer.outlined:
                pixels = _edges(pixels, size)
            covered = zip(plane, cells.covered, strict=True)
            extent = tuple((span.start / axes.shape[axis], span.stop / axes.shape[axis]) for axis, span in covered)
            pictures.append(Picture(pixels, extent, scale, layer.opacity, cells))
        return pictures


def _interpolated(values: Array, size: Sequence[int]) -> Array:
    """Linearly between the cells' centres, with about as many cells as there are pixels."""
    for axis, (count, pixels) in enumerate(zip(values.shape, size, strict=True)):
        if (factor := min(pixels, LONGEST_SMOOTHED) // count) > 1:
            values = linear(values, axis, count * factor)
    return values


def _edges(pixels: Array, size: Sequence[int]) -> Array:
    """A line just inside each patch of colour."""
    width = max(2 if size[0] >= LARGE_CELL * len(pixels) else 1, round(max(size) / PIXELS_PER_LINE))
    for axis, count in enumerate(size):
        pixels = nearest(pixels, axis, max(count, pixels.shape[axis]))
    padded, (rows, columns) = np.pad(pixels, width, "edge"), pixels.shape
    is_inside = np.ones(pixels.shape, bool)
    for top, left in product((0, width, 2 * width), repeat=2):
        is_inside &= padded[top : top + rows, left : left + columns] == pixels
    return np.ascontiguousarray(pixels * ~is_inside)


def _span(ends: tuple[float, float], size: int) -> range:
    start = max(0, min(size - 1, math.floor(ends[0] * size + 1e-6)))
    return range(start, max(start + 1, min(size, math.ceil(ends[1] * size - 1e-6))))


def flattened(pictures: Sequence[Picture], extent: Extent, ratio: float | None = None) -> Array:
    """The layers as one RGBA image at the finest one's resolution, stretched to a ratio of width to height."""
    shape = [max(_count(picture, side, extent) for picture in pictures) for side in range(2)]
    if ratio:
        stretched = round(shape[1] / ratio), round(shape[0] * ratio)
        shape = [max(count, min(wish, LONGEST_STRETCH)) for count, wish in zip(shape, stretched, strict=True)]
    image = np.zeros((*shape, 4), np.float32)
    image[..., 3] = 255
    for picture in pictures:
        cells = []
        for count, (low, high), size, (start, end) in zip(
            shape, extent, picture.pixels.shape, picture.extent, strict=True
        ):
            centres = low + (np.arange(count) + 0.5) / count * (high - low)
            cells.append(((centres - start) / (end - start) * size).astype(int).clip(0, size - 1))
        colours = unpacked(picture.pixels[np.ix_(*cells)])
        image[..., :3] += (colours - image)[..., :3] * (colours[..., 3:] * np.float32(picture.opacity / 255))
    return np.rint(image).astype(np.uint8)


def _count(picture: Picture, side: int, extent: Extent) -> int:
    """How many of its pixels lie along one side of an extent."""
    (start, end), (low, high) = picture.extent[side], extent[side]
    return max(1, round(int(picture.pixels.shape[side]) * (high - low) / (end - start)))


def entries_in(legend: Legend, pictures: Sequence[Picture]) -> Legend:
    """Those whose labels occur."""
    if not legend:
        return ()
    numbers = {number for picture in pictures for number in np.unique(picture.cells.high).tolist()}
    return [entry for entry in legend if entry.number in numbers]


def outline(picture: Picture) -> list[tuple[float, float, float]]:
    """Of a line's cells that have been read: the centre as a fraction of the axis, the least and the greatest value."""
    cells, [(start, end)] = picture.cells, picture.extent
    centres = start + (np.arange(len(cells.low)) + 0.5) / len(cells.low) * (end - start)
    points = np.stack([centres, cells.low, cells.high], 1)
    return list(map(tuple, (points if cells.unread is None else points[~cells.unread]).tolist()))
