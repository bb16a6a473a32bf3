"""NonMaxSuppression and RoiAlign."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from netloupe.engine.arrays import Array
from netloupe.engine.cancellation import cancellable
from netloupe.engine.operators.attributes import one_of
from netloupe.engine.operators.registry import Unsupported, operator

Taps = tuple[Array, Array]
"""Along one axis, bins × taps: the cells that are read, and their weights."""


@operator("NonMaxSuppression", selects=True, sized_by_floats=True)
def suppress(
    boxes: Array,
    scores: Array,
    most: Array | None = None,
    iou_threshold: Array | None = None,
    score_threshold: Array | None = None,
    *,
    center_point_box: int = 0,
) -> Array:
    if boxes.ndim != 3 or scores.ndim != 3 or boxes.shape != (*scores.shape[::2], 4):
        raise ValueError("it takes boxes of batch × boxes × 4 and scores of batch × classes × boxes")
    limit, overlap, least = (
        each.flat[0] if each is not None and each.size else None for each in (most, iou_threshold, score_threshold)
    )
    first, second = boxes[..., :2], boxes[..., 2:]
    low, high = (first - second / 2, first + second / 2) if center_point_box else np.sort([first, second], 0)
    areas, kept = (high - low).prod(-1), []
    for sample, label in np.ndindex(scores.shape[:2]):
        score, start, end, area = scores[sample, label], low[sample], high[sample], areas[sample]
        left = np.arange(len(score)) if least is None else np.flatnonzero(score > least)
        left = left[np.argsort(-score[left], kind="stable")]
        for _ in cancellable(range(min(limit or 0, len(left)))):
            best, left = left[0], left[1:]
            kept.append((sample, label, best))
            shared = (np.minimum(end[left], end[best]) - np.maximum(start[left], start[best])).clip(0).prod(-1)
            union = np.where(shared > 0, area[left] + area[best] - shared, 1)
            if not len(left := left[~(shared / union > (overlap or 0))]):
                break
    return np.array(kept, np.int64).reshape(-1, 3)


@dataclass(frozen=True)
class _Bins:
    coordinate_transformation_mode: str
    mode: str = "avg"
    output_height: int = 1
    output_width: int = 1
    sampling_ratio: int = 0
    spatial_scale: float = 1.0

    def align(self, x: Array, rois: Array, samples: Array) -> Array:
        averages = one_of("mode", self.mode, ("avg", "max")) == "avg"
        y = np.zeros((len(rois), x.shape[1], self.output_height, self.output_width), x.dtype)
        for place, sample, down, across in self._regions(x, rois, samples):
            if averages:
                (rows, left), (columns, right) = _averaging(down, x), _averaging(across, x)
                y[place] = left @ np.ascontiguousarray(x[sample, :, rows, columns]) @ right.T
            else:
                # As ONNX Runtime has it: the greatest weighted corner, not the greatest interpolated value.
                corners = x[sample][:, down[0][..., None, None], across[0]]
                y[place] = (corners * np.multiply.outer(down[1], across[1])).max((2, 4))
        return y

    def gradient(self, upstream: Array, x: Array, rois: Array, samples: Array) -> Array:
        if self.mode != "avg":
            raise Unsupported("with the mode 'max'")
        gradient = np.zeros(x.shape, upstream.dtype)
        for place, sample, down, across in self._regions(x, rois, samples):
            (rows, left), (columns, right) = _averaging(down, upstream), _averaging(across, upstream)
            gradient[sample, :, rows, columns] += left.T @ upstream[place] @ right
        return gradient

    def _regions(self, x: Array, rois: Array, samples: Array) -> Iterator[tuple[int, int, Taps, Taps]]:
        """Each region's place and sample, and its taps down and across. One without any is left out."""
        if x.ndim != 4 or samples.ndim != 1 or rois.shape != (len(samples), 4):
            raise ValueError("it takes images, and four coordinates and a batch index for each region")
        if not (((samples >= 0) & (samples < len(x))).all() and np.isfinite(rois).all()):
            raise ValueError("a region's batch index is out of range, or its coordinates are not finite")
        choices = ("half_pixel", "output_half_pixel")
        shifted = one_of("coordinate_transformation_mode", self.coordinate_transformation_mode, choices) == choices[0]
        for place, (left, top, right, bottom) in enumerate(cancellable(rois * self.spatial_scale - shifted / 2)):
            height, width = (size if shifted else max(size, 1) for size in (bottom - top, right - left))
            down = self._taps(top, height / self.output_height, self.output_height, x.shape[2])
            across = self._taps(left, width / self.output_width, self.output_width, x.shape[3])
            if down[0].size and across[0].size:
                yield place, samples[place], down, across

    def _taps(self, start: float, step: float, bins: int, length: int) -> Taps:
        count = self.sampling_ratio if self.sampling_ratio > 0 else max(int(np.ceil(step)), 0)
        at = start + step * np.add.outer(np.arange(bins), (np.arange(count) + 0.5) / max(count, 1))
        inside, at = (at >= -1) & (at <= length), at.clip(0, length - 1)
        cells = at.astype(np.int64)
        weights = np.hstack([(cells + 1 - at) * inside, (at - cells) * inside])
        return np.hstack([cells, np.minimum(cells + 1, length - 1)]), weights


def _averaging(taps: Taps, x: Array) -> tuple[slice, Array]:
    """The stretch of an axis that is read, and the matrix that takes it to the bins."""
    cells, weights = taps
    first, end = cells.min(), cells.max() + 1
    matrix = np.zeros((len(cells), end - first), x.dtype)
    np.add.at(matrix, (np.arange(len(cells))[:, None], cells - first), weights / (cells.shape[1] // 2))
    return slice(first, end), matrix


def _register(since: int, transformation: str) -> None:
    """Opset 16 changed the default."""
    defaults: dict[str, Any] = {"coordinate_transformation_mode": transformation}

    @operator("RoiAlign", since=since, grows=True)
    def align(x: Array, rois: Array, samples: Array, **attributes: Any) -> Array:
        return _Bins(**defaults | attributes).align(x, rois, samples)

    @align.gradient("x")
    def _(upstream: Array, x: Array, rois: Array, samples: Array, **attributes: Any) -> Array:
        return _Bins(**defaults | attributes).gradient(upstream, x, rois, samples)


_register(10, "output_half_pixel")
_register(16, "half_pixel")
