"""A glance at what an input or a target comes to: small pictures or a line, and a few figures."""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from functools import lru_cache
from itertools import takewhile

import numpy as np

from netloupe.engine import Model, NetloupeError, infer_types
from netloupe.engine.arrays import Array, is_number, shape_text
from netloupe.engine.model.declaring import types_of
from netloupe.engine.model.graph import UNKNOWN
from netloupe.engine.running.program import graph_of
from netloupe.io.inputs import read_data
from netloupe.io.inputs.axes import located
from netloupe.io.inputs.feeds import Feeds, Goal, sized, target_of
from netloupe.io.inputs.grid import Grid
from netloupe.io.inputs.preparation import Preparation
from netloupe.io.inputs.readers import Data, Reader
from netloupe.io.inputs.sample import InputShapeError, Sample

MOST_PIXELS = 1024
FILES_KEPT = 4


@dataclass(frozen=True, eq=False)
class Thumbnail:
    pixels: Array
    """Rows, columns and RGB, as bytes."""
    aspect: float
    """Its true width over its height."""
    caption: str


@dataclass(frozen=True, eq=False)
class InputPreview:
    pictures: list[Thumbnail] = field(default_factory=list)
    line: list[float] = field(default_factory=list)
    """From 0 to 1."""
    figures: Mapping[str, str] = field(default_factory=dict)
    problem: str = ""
    offers: Mapping[str, Preparation] = field(default_factory=dict)
    tokens: tuple[str, ...] = ()


class Previewer:
    """It keeps the last few files, so that another preparation does not read them again."""

    def __init__(self, model: Model) -> None:
        self._model, self._graph = model, graph_of(model)
        self._read: Reader = lru_cache(FILES_KEPT)(read_data)

    def of_input(self, feeds: Feeds, name: str) -> InputPreview:
        source, graph = feeds.source(self._graph, name), self._graph
        try:
            if source.text or feeds.follows_text(graph, name):
                return _preview(feeds.of_text(self._model)[name], None)
            data = self._read(source.path, name, sized(graph, name, feeds.sizes)) if source.path else None
            try:
                files = self._files(feeds, until=name if data else None) | ({} if data else feeds.of_text(self._model))
                sample = (
                    feeds.sample(self._model, name, self._read, files.values())
                    if data
                    else feeds.made_up(self._model, [name], files)[name]
                )
            except InputShapeError as error:
                assert data
                problem = str(error).replace(str(source.path), str(source), 1)
                figures = {"Shape": shape_text(data.shape), "Spacing": _spacings(data.grid, data.spacing)}
                return InputPreview(*_drawn(_with_channels_last(data), data.spacing), figures, problem, error.offers)
        except NetloupeError as error:
            return InputPreview(problem=str(error))
        return _preview(sample, data, bgr=source.preparation.channels == "bgr")

    def of_target(self, feeds: Feeds, name: str) -> InputPreview:
        if not (goal := feeds.goals.get(name, Goal())).path:
            return InputPreview()
        try:
            samples = feeds.samples(self._model, self._read)
            fed = types_of({each: sample.array for each, sample in samples.items()})
            output = infer_types(self._model, fed).get(self._graph.outputs[name], UNKNOWN)
            loss, target = target_of(name, goal, output, samples, self._read)
            assert target
            return _preview(target, self._read(goal.path, name, output), loss=loss)
        except NetloupeError as error:
            return InputPreview(problem=str(error))

    def _files(self, feeds: Feeds, until: str | None) -> dict[str, Sample]:
        """The other inputs, which settle an input's free sizes and orientation."""
        samples: dict[str, Sample] = {}
        for name in takewhile(lambda name: name != until, self._graph.inputs):
            if feeds.source(self._graph, name).path:
                with suppress(NetloupeError):  # That input's own preview tells of it.
                    samples[name] = feeds.sample(self._model, name, self._read, samples.values())
        return samples


def _preview(sample: Sample, data: Data | None, *, bgr: bool = False, loss: str = "") -> InputPreview:
    array, shown = sample.array, _with_channels_last(Data(sample.array))
    figures = {
        "Shape": " → ".join(map(shape_text, (data.shape, array.shape) if data else (array.shape,))),
        "Spacing": _spacings(sample.grid, data.spacing if data else None, sample.spacing),
        "Values": " → ".join(dict.fromkeys(map(_range, (data.array, array) if data else (array,)))),
        "Type": str(array.dtype),
        "Loss": loss,
        "Rate": " → ".join(
            dict.fromkeys(f"{each:,} Hz" for each in (data and data.rate, sample.preparation.rate) if each)
        ),
        "Steps": str(sample.preparation) if data and data.pixels else "",
    }
    if sample.encoding:
        return InputPreview(figures=figures, tokens=sample.encoding.tokens)
    pictures, line = _drawn(shown[..., 2::-1] if bgr else shown, sample.spacing)
    if data and data.rate:  # Time and frequency have no common scale, and low notes belong at the bottom.
        pictures = [Thumbnail(np.ascontiguousarray(each.pixels[::-1]), 2.5, each.caption) for each in pictures]
    return InputPreview(pictures, line, figures)


def _spacings(grid: Grid | None, *spacings: tuple[float, ...] | None) -> str:
    texts = dict.fromkeys(" × ".join(f"{each:.3g}" for each in spacing) for spacing in spacings if spacing)
    return f"{' → '.join(texts)} {grid.unit if grid else ''}".strip()


def _range(array: Array) -> str:
    if not (array.size and is_number(array.dtype)):
        return ""
    finite = np.isfinite(array)
    values, others = (array, "") if finite.all() else (array[finite], f" and {np.count_nonzero(~finite):,} NaN or Inf")
    if not values.size:
        return "all NaN or Inf"
    ends = (f"{end:.0f}" if 100 <= abs(end) < 1e9 else f"{end:.3g}" for end in map(float, (values.min(), values.max())))
    return " … ".join(ends) + others


def _with_channels_last(data: Data) -> Array:
    """Of a batch, the first sample."""
    if data.has_channels or not data.array.size:
        return data.array
    spatial, channel = located(data.array.shape, None)
    if channel is None or data.array.ndim < 3:
        array, rank = data.array[..., None], min(data.array.ndim, 2)
    else:
        array, rank = np.moveaxis(data.array, channel, -1), len(spatial)
    return np.asarray(array[(0,) * (array.ndim - 1 - min(rank, 3))])


def _drawn(array: Array, spacing: tuple[float, ...] | None) -> tuple[list[Thumbnail], list[float]]:
    if not (array.size and is_number(array.dtype)):
        return [], []
    if sum(size > 1 for size in array.shape[:-1]) < 2:
        values = array[..., 0].reshape(-1)
        return [], _scaled([values[:: -(-len(values) // MOST_PIXELS)]])[0].tolist()
    rank = array.ndim - 1
    extents = np.multiply(array.shape[:-1], spacing if spacing and len(spacing) == rank and min(spacing) > 0 else 1)
    colours = array if array.shape[-1] == 3 and rank == 2 else array[..., :1]
    planes = {"": (colours, extents)}
    if rank == 3:
        places = [(axis, _telling_slice(np.moveaxis(colours, axis, 0))) for axis in range(3)]
        planes = {
            f"axis {axis} = {place}": (colours[(slice(None),) * axis + (place,)], np.delete(extents, axis))
            for axis, place in places
        }
    small = [each[:: -(-len(each) // MOST_PIXELS), :: -(-each.shape[1] // MOST_PIXELS)] for each, _ in planes.values()]
    pictures = []
    for (caption, (_, (height, width))), plane in zip(planes.items(), _scaled(small), strict=True):
        pixels = np.broadcast_to((plane * 255).astype(np.uint8), (*plane.shape[:2], 3))
        pictures.append(Thumbnail(np.ascontiguousarray(pixels), float(width / height), caption))
    return pictures, []


def _telling_slice(slices: Array) -> int:
    """The middle one. If that is blank, as beside a small lesion, the one with the most in it."""
    middle = len(slices) // 2
    if (slices[middle] != (blank := slices[middle].flat[0])).any():
        return middle
    counts = np.count_nonzero(slices != blank, tuple(range(1, slices.ndim)))
    return int(counts.argmax()) if counts.any() else middle


def _scaled(arrays: list[Array]) -> list[Array]:
    """From 0 to 1, all by one range."""
    arrays = [each.astype(np.float64) for each in arrays]
    finite = np.concatenate([each[np.isfinite(each)] for each in arrays])
    low, high = (finite.min(), finite.max()) if finite.size else (0, 0)
    if low == high:
        low, high = low - 1, high + 1
    with np.errstate(all="ignore"):
        return [np.nan_to_num((each - low) / (high - low)).clip(0, 1) for each in arrays]
