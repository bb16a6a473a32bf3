"""The cells in which one tensor differs from another, bit for bit."""

import math
from dataclasses import dataclass

import numpy as np

from netloupe.engine.arrays import Array, Index, bits_differ
from netloupe.engine.cancellation import Control
from netloupe.engine.model.boxes import Box, indexed_shape, pieces, sides, slices, whole
from netloupe.engine.model.tensors import PatchedTensor, Tensor

BLOCK = 1 << 22
POSITION_BYTES = 8
FEW_PATCHES = 64


@dataclass(frozen=True)
class Delta:
    """Flat positions, ascending, and the two tensors' values there."""

    positions: Array
    new: Array
    old: Array

    def after(self, earlier: "Delta") -> "Delta":
        """From where `earlier` starts to where this one ends."""
        places = np.searchsorted(earlier.positions, self.positions)
        fresh = np.append(earlier.positions, -1)[places] != self.positions
        new = earlier.new.copy()
        new[places[~fresh]] = self.new[~fresh]
        pairs = (earlier.positions, self.positions), (new, self.new), (earlier.old, self.old)
        positions, new, old = (np.insert(known, places[fresh], added[fresh]) for known, added in pairs)
        differs = bits_differ(new, old)
        return Delta(positions[differs], new[differs], old[differs])


def delta(new: Tensor, old: Tensor, control: Control | None = None) -> Delta | None:
    """None if shape or type differ, or if so much does that the whole is smaller."""
    if (new.shape, new.dtype) != (old.shape, old.dtype):
        return None
    control, room = control or Control(), most_cells(new)
    found = [(np.empty(0, np.int64), np.empty(0, new.dtype), np.empty(0, new.dtype))]
    if boxes := _boxes_that_may_differ(new, old):
        new, old = new.sliceable(), old.sliceable()
    with new.held_open(), old.held_open():
        for box in boxes:
            control.check()
            ours, theirs = (np.ascontiguousarray(each.read(slices(box))).reshape(-1) for each in (new, old))
            places = np.flatnonzero(bits_differ(ours, theirs))
            if (room := room - places.size) < 0:
                return None
            if places.size:
                cells = (
                    span.start + span.step * at
                    for span, at in zip(box, np.unravel_index(places, sides(box)), strict=True)
                )
                found.append((np.ravel_multi_index(tuple(cells), new.shape), ours[places], theirs[places]))
    positions, ours, theirs = map(np.concatenate, zip(*found, strict=True))
    positions, first = np.unique(positions, return_index=True)  # Boxes may overlap.
    return Delta(positions, ours[first], theirs[first])


def most_cells(tensor: Tensor) -> int:
    """Up to so many, a list of positions and values is smaller than the tensor."""
    return tensor.size * tensor.dtype.itemsize // (tensor.dtype.itemsize + POSITION_BYTES)


def patched(old: Tensor, positions: Array, values: Array) -> Tensor:
    """The inverse of `delta`: a `PatchedTensor` over `old`, or `old` itself if nothing differs."""
    if not positions.size:
        return old
    return PatchedTensor(old.shape, old.dtype, old, np.unravel_index(positions, old.shape), values)


def _boxes_that_may_differ(new: Tensor, old: Tensor) -> list[Box]:
    """Two forms of one tensor can differ only where just one of them is patched."""
    shape, between = new.shape, list[PatchedTensor]()
    blocks = pieces(whole(shape), BLOCK)
    if new.root is not old.root or not blocks:
        return blocks
    while new is not old:
        new, old = (new, old) if new.depth >= old.depth else (old, new)
        assert isinstance(new, PatchedTensor)
        between.append(new)
        new = new.base
    if len(between) <= FEW_PATCHES and sum(math.prod(sides(each.bounds)) for each in between) < min(new.size, BLOCK):
        return list({each.bounds for each in between if all(each.bounds)})
    if len(blocks) < 2 or any(math.prod(indexed_shape(shape, each.index)) > BLOCK for each in between):
        return blocks
    starts = [np.ravel_multi_index([span.start for span in box], shape) for box in blocks]
    touched = np.zeros(len(blocks), bool)
    for each in between:
        touched[np.searchsorted(starts, _positions(shape, each.index), "right") - 1] = True
    return [blocks[number] for number in np.flatnonzero(touched)]


def _positions(shape: tuple[int, ...], index: Index) -> Array:
    """The flat positions that an index selects."""
    flat = np.zeros((), np.int64)
    for axis, size in enumerate(shape):
        along = np.arange(size, dtype=np.min_scalar_type(size)).reshape(-1, *[1] * (len(shape) - axis - 1))
        flat = flat * size + np.asarray(np.broadcast_to(along, shape)[index], np.int64)
    return np.ravel(flat)
