"""How well a label map agrees with its target: Dice, the 95th percentile Hausdorff distance, and volumes."""

import math
from collections import Counter
from collections.abc import Collection, Mapping, Sequence

import numpy as np

from netloupe.engine.arrays import Array, memory_order, shape_text
from netloupe.engine.cancellation import Control, cancellable
from netloupe.engine.errors import InputError
from netloupe.engine.model.evaluation import Score
from netloupe.engine.pipeline.description import MAX_LABEL, OutputClass, numbered_class
from netloupe.engine.pipeline.pool import on_pool
from netloupe.engine.pipeline.scan import FLAT

Confusion = Mapping[tuple[int, int], int]
"""The voxels of each pair of a predicted label and a true one."""


def score(
    predicted: Array,
    target: Array,
    spacing: Sequence[float],
    classes: Sequence[OutputClass] = (),
    *,
    ignore: int | None = None,
    distances: bool = True,
    control: Control | None = None,
    threads: int | None = None,
) -> list[Score]:
    """For each class but the background, and for any other label of either map. Without `distances` it is quicker."""
    predicted, target, order = _comparable(predicted, target, ignore)
    with on_pool(control := control or Control(), threads):
        confusion, millilitres = _confusion(predicted, target), _millilitres(spacing)
        known = {0, *(label for each in classes for label in (each.label, *each.members))}
        others = sorted({label for pair in confusion for label in pair} - known)
        scored = [*(each for each in classes if each.members != (0,)), *map(numbered_class, others)]
        surfaces = [_Surfaces(each) for each in (predicted, target)] if distances else []
        scores = []
        for done, each in enumerate(scored):
            control.report(done, len(scored), f"Scoring {each.name}")
            found, wanted, both = _counts(confusion, each.members)
            outlines = [surface.of(each.members) for surface in surfaces if found and wanted]
            hd95 = _hd95(outlines[0], outlines[1], [spacing[axis] for axis in order]) if outlines else None
            dice = 2 * both / (found + wanted) if found + wanted else None
            scores.append(Score(each.name, each.label, dice, hd95, found * millilitres, wanted * millilitres))
    return scores


def mean_dice(scores: Sequence[Score]) -> float | None:
    """Over the classes that are in either map."""
    return mean([each.dice for each in scores])


def mean(figures: Sequence[float | None]) -> float | None:
    known = [each for each in figures if each is not None]
    return math.fsum(known) / len(known) if known else None


def largest_error(
    predicted: Array, target: Array, members: Collection[int] | None = None, ignore: int | None = None
) -> tuple[int, ...] | None:
    """The voxel nearest the middle of the largest connected error: of any class, or of the one with these labels.

    An error is one label taken for one other. Or else the thin rims around every class would join all errors into one.
    """
    from netloupe.engine.kernels.label_maps import largest_component

    predicted, target, order = _comparable(predicted, target, ignore)
    wrong = predicted != target if members is None else _among(predicted, members) != _among(target, members)
    places, kinds = np.argwhere(wrong), predicted[wrong].astype(np.uint32) << 16 | target[wrong]
    voxels = places[:0]
    for kind, count in sorted(zip(*np.unique(kinds, return_counts=True), strict=True), key=lambda each: -each[1]):
        if count <= len(voxels):
            break
        corner = (own := places[kinds == kind]).min(0)
        mask = np.zeros(own.max(0) - corner + 1, bool)
        mask[tuple((own - corner).T)] = True
        voxels = max(voxels, largest_component(mask) + corner, key=len)
    if not len(voxels):
        return None
    return tuple(voxels[np.square(voxels - voxels.mean(0)).sum(1).argmin()][np.argsort(order)].tolist())


def _millilitres(spacing: Sequence[float]) -> float:
    """Of a voxel. A picture's thickness is only a convention, so it counts as 1 mm."""
    *plane, thickness = sorted(spacing)
    return math.prod(plane) * (1 if math.isclose(thickness, FLAT * max(plane), rel_tol=1e-3) else thickness) / 1000


def _comparable(predicted: Array, target: Array, ignore: int | None) -> tuple[Array, Array, list[int]]:
    """With the axes in the order of memory, and that order."""
    if predicted.shape != target.shape:
        raise InputError(f"The labels are {shape_text(target.shape)}, but the scan is {shape_text(predicted.shape)}.")
    order = memory_order(predicted)
    predicted, target = (_whole(each.transpose(order)) for each in (predicted, target))
    if ignore is not None and (unlabelled := target == ignore).any():
        predicted, target = predicted * ~unlabelled, target * ~unlabelled
    return predicted, target, order


def _whole(labels: Array) -> Array:
    if labels.dtype in (np.uint8, np.uint16):
        return np.ascontiguousarray(labels)
    with np.errstate(invalid="ignore"):
        if not np.array_equal(whole := labels.astype(np.uint16, order="C"), labels):
            raise InputError(f"Labels must be whole numbers from 0 to {MAX_LABEL:,}.")
    return whole


def _among(labels: Array, members: Collection[int]) -> Array:
    return np.logical_or.reduce([labels == label for label in members])  # type: ignore[no-any-return]


def _confusion(predicted: Array, target: Array) -> Confusion:
    counts = Counter[int]()
    for ours, theirs in cancellable(zip(predicted, target, strict=True)):
        either = (ours | theirs) != 0
        pairs, sizes = np.unique(ours[either].astype(np.uint32) << 16 | theirs[either], return_counts=True)
        counts.update(dict(zip(pairs.tolist(), sizes.tolist(), strict=True)))
    return {(pair >> 16, pair & 0xFFFF): size for pair, size in counts.items()}


def _counts(confusion: Confusion, members: Collection[int]) -> tuple[int, int, int]:
    """The voxels that are predicted, true, and both."""
    kinds = Counter[tuple[bool, bool]]()
    for (ours, theirs), size in confusion.items():
        kinds[ours in members, theirs in members] += size
    return kinds[True, False] + (both := kinds[True, True]), kinds[False, True] + both, both


class _Surfaces:
    """The voxels of a map that have a face towards another label, or towards the outside."""

    def __init__(self, labels: Array) -> None:
        self._labels, self._voxels = labels, _border(labels)
        self._owners = labels.reshape(-1)[self._voxels]

    def of(self, members: Collection[int]) -> Array:
        """As rows of indices. Where two labels of a region meet, it has no surface."""
        voxels = (
            self._voxels[_among(self._owners, members)] if len(members) == 1 else _border(_among(self._labels, members))
        )
        return np.stack(np.unravel_index(voxels, self._labels.shape), 1)


def _border(labels: Array) -> Array:
    border = np.zeros(labels.shape, bool)
    for axis in (axis for axis in cancellable(range(3)) if labels.shape[axis] > 1):  # A picture has no top or bottom.
        along, marks = np.moveaxis(labels, axis, 0), np.moveaxis(border, axis, 0)
        differs = along[1:] != along[:-1]
        marks[1:] |= differs
        marks[:-1] |= differs
        marks[0] = marks[-1] = True
    return np.flatnonzero((border | (labels.size == 1)) & (labels != 0))


def _hd95(one: Array, other: Array, spacing: Sequence[float]) -> float:
    from netloupe.engine.kernels.label_maps import nearest_distances

    return max(float(np.percentile(nearest_distances(a, b, spacing), 95)) for a, b in ((one, other), (other, one)))
