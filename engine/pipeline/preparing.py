"""Taking a scan through a pipeline's steps."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import cache, cached_property, partial

import numpy as np

from netloupe.engine.arrays import Array, shape_text
from netloupe.engine.cancellation import Control
from netloupe.engine.errors import InputError
from netloupe.engine.memory import available_memory, free_text, size_text
from netloupe.engine.pipeline.description import Pipeline
from netloupe.engine.pipeline.geometry import Geometry
from netloupe.engine.pipeline.intensity import adjust
from netloupe.engine.pipeline.pool import on_pool
from netloupe.engine.pipeline.scan import Scan
from netloupe.engine.pipeline.steps import Crop, IntensityStep, Orient, Resample, Step, Transpose

MAX_VOXELS = 1 << 31
Move = Callable[[Array], Array]


@dataclass(frozen=True, eq=False)
class Prepared:
    """A scan as the network sees it, before it is padded and cut into windows."""

    array: Array = field(repr=False)
    """Channels, then three axes, in float32."""
    geometry: Geometry
    moves: tuple[Move, ...] = ()
    """What the steps do to a label map."""
    previous: Array | None = field(default=None, repr=False)
    """In a cascade, the earlier stage's labels on this grid."""

    @property
    def affine(self) -> Array:
        return self.geometry.affine

    def labels(self, labels: Array) -> Array:
        """A label map of the scan's grid, on this one."""
        for move in self.moves:
            labels = move(labels)
        return labels


def prepare(
    scan: Scan,
    pipeline: Pipeline,
    previous: Array | None = None,
    control: Control | None = None,
    threads: int | None = None,
) -> Prepared:
    """`previous` is the label map that the earlier stage of a cascade has made of this scan."""
    _check(scan, pipeline)
    if previous is not None and previous.shape != scan.shape:
        raise InputError(f"The earlier stage's labels are {shape_text(previous.shape)}, unlike the scan.")
    with on_pool(control := control or Control(), threads):
        work = _Work(scan, pipeline, previous)
        for done, step in enumerate(pipeline.steps):
            control.report(done, len(pipeline.steps), "Preparing the scan")
            work.take(step)
        prepared = Prepared(work.floats(), work.geometry, tuple(work.moves))
        if previous is None:
            return prepared
        # nnU-Net gives what lies outside the mask a label of its own, which splits the background's vote.
        shifted = np.where(work.stored_mask, previous.astype(np.uint16) + 1, 0)
        return replace(prepared, previous=np.maximum(prepared.labels(shifted), 1) - 1)


def check_understood(pipeline: Pipeline) -> None:
    if pipeline.unsupported:
        steps = "; ".join(pipeline.unsupported)
        raise InputError(f"The model's own pipeline has steps that Netloupe does not understand: {steps}.")


def _check(scan: Scan, pipeline: Pipeline) -> None:
    check_understood(pipeline)
    count, names = len(scan.array), pipeline.channels
    if names and count != len(names):
        raise InputError(f"The scan has {count} channels, but the model takes {len(names)}: {', '.join(names)}.")
    for step in pipeline.steps:
        if isinstance(step, IntensityStep) and not all(0 <= each < count for each in step.channels):
            raise InputError(f"The pipeline has a step for the channels {step.channels}, but the scan has {count}.")
    if scan.array.dtype.kind not in "biuf" or not scan.array.size:
        raise InputError(f"A scan must hold real numbers, not {shape_text(scan.shape)} of {scan.array.dtype}.")
    if not all(0 < size < math.inf for size in scan.spacing):
        raise InputError(f"The scan's spacing is {scan.spacing}. Every size must be above 0.")
    if scan.array.dtype.kind == "f" and not (np.isfinite(scan.array.min()) and np.isfinite(scan.array.max())):
        faults = scan.array.size - np.count_nonzero(np.isfinite(scan.array))
        raise InputError(f"{faults:,} of the scan's voxels are NaN or infinite. Replace them, such as with 0.")
    _afford(count, scan.shape)


def _afford(channels: int, shape: Sequence[int]) -> None:
    what = f"The prepared scan would have {' × '.join(f'{size:,}' for size in shape)} voxels"
    if math.prod(shape) > MAX_VOXELS:
        raise InputError(f"{what}, and the limit is {MAX_VOXELS:,}. Check its spacing, and the pipeline's.")
    if (needed := 4 * (channels + 1) * math.prod(shape)) > (free := available_memory()):
        raise InputError(f"{what}. That takes {size_text(needed)} of memory, and {free_text(free)}.")


class _Work:
    """The array stays a view of the scan's, in its type, until a step needs floats."""

    def __init__(self, scan: Scan, pipeline: Pipeline, previous: Array | None) -> None:
        self.array, self.geometry, self.moves = scan.array, Geometry.of(scan), list[Move]()
        self._scan, self._pipeline, self._previous = scan, pipeline, previous
        self._mask = cache(self._filled_mask)

    def take(self, step: Step) -> None:
        match step:
            case Orient(codes):
                self._turn(*self.geometry.turn_to(codes))
            case Transpose(order):
                self._turn(order, ())
            case Crop():
                box = _box_around(self.array, step)
                _afford(len(self.array), [*map(len, box)])
                self._move(partial(cut, box=box), self.geometry.cropped(box))
            case Resample():
                self._resample(step)
            case _:
                adjust(self.floats(), step, self._mask)

    def floats(self) -> Array:
        """Its own, to change."""
        is_own = self.array.flags.c_contiguous and not np.may_share_memory(self.array, self._scan.array)
        self.array = self.array.astype(np.float32, order="C", copy=not is_own)
        return self.array

    def _turn(self, order: Sequence[int], flips: Sequence[int]) -> None:
        def turned(array: Array) -> Array:
            moved = np.moveaxis(array, [axis - 3 for axis in order], (-3, -2, -1))
            return np.flip(moved, tuple(axis - 3 for axis in flips))

        self._move(turned, self.geometry.turned(order, flips))

    def _move(self, move: Move, geometry: Geometry) -> None:
        self.array, self.geometry = move(self.array), geometry
        self.moves.append(move)
        self._mask.cache_clear()

    def _resample(self, step: Resample) -> None:
        from netloupe.engine.pipeline.resampling import resampled, resampled_labels

        zooms = self.geometry.zooms(step)
        _afford(len(self.array), [zoom.size for zoom in zooms])
        self.array = resampled(self.floats(), zooms, self.geometry.thick_axis(step))
        self.geometry = self.geometry.resampled(step, self._pipeline.order_back)
        self.moves.append(partial(resampled_labels, zooms=zooms))
        self._mask.cache_clear()

    @cached_property
    def stored_mask(self) -> Array:
        """Of the scan as it was stored, since a step may have changed one channel's zeros before another's turn."""
        from netloupe.engine.kernels.label_maps import filled

        mask = filled(np.asarray(self._scan.array.any(0)))
        return mask if self._previous is None else mask | (self._previous != 0)

    def _filled_mask(self) -> Array:
        mask = self.stored_mask
        for move in self.moves:
            mask = move(mask)
        return np.ascontiguousarray(mask, bool)


def _box_around(array: Array, step: Crop) -> list[range]:
    """All of it, if there is no foreground."""
    foreground: Array = np.logical_or.reduce(array != 0 if step.foreground == "nonzero" else array > 0)
    box = []
    for axis, (size, margin) in enumerate(zip(foreground.shape, step.margin, strict=True)):
        found = np.flatnonzero(foreground.any(tuple({0, 1, 2} - {axis}))).tolist()
        start, stop = (found[0] - margin, found[-1] + 1 + margin) if found else (0, size)
        box.append(range(start, stop) if step.pads else range(max(start, 0), min(stop, size)))
    return box


def cut(array: Array, box: Sequence[range]) -> Array:
    """A box of its last three axes. Beyond the edges there are zeros; otherwise it is a view."""
    planes, rows, columns = (slice(max(span.start, 0), max(span.stop, 0)) for span in box)
    inside = array[..., planes, rows, columns]
    before = [min(max(-span.start, 0), len(span)) for span in box]
    widths = [(lead, len(span) - lead - size) for lead, span, size in zip(before, box, inside.shape[-3:], strict=True)]
    return np.pad(inside, [(0, 0)] * (array.ndim - 3) + widths) if np.any(widths) else inside
