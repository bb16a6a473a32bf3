"""The cells in which one tensor differs from another, bit for bit."""

import math

import numpy as np

from netloupe.engine.arrays import Array, Index
from netloupe.engine.control import Control
from netloupe.engine.model.boxes import indexed_shape, pieces, slices, whole
from netloupe.engine.model.tensors import PatchedTensor, Tensor

BLOCK = 1 << 22
POSITION_BYTES = 8


def delta(new: Tensor, old: Tensor, control: Control | None = None) -> tuple[Array, Array] | None:
    """The flat positions, ascending, at which `new` differs from `old`, and its values there.

    None if shape or type differ, or if so much does that the whole is smaller.
    """
    if (new.shape, new.dtype) != (old.shape, old.dtype):
        return None
    control = control or Control()
    room = new.size * new.dtype.itemsize // (new.dtype.itemsize + POSITION_BYTES)
    positions, values = [np.empty(0, np.int64)], [np.empty(0, new.dtype)]
    if blocks := _suspect_blocks(new, old):
        new, old = new.sliceable(), old.sliceable()
    with new.held_open(), old.held_open():
        for start, index in blocks:
            control.check()
            ours, theirs = (np.ascontiguousarray(each.read(index)).reshape(-1) for each in (new, old))
            places = np.flatnonzero(_bits(ours) != _bits(theirs))
            if (room := room - places.size) < 0:
                return None
            positions.append(start + places)
            values.append(ours[places])
    return np.concatenate(positions), np.concatenate(values)


def patched(old: Tensor, positions: Array, values: Array) -> Tensor:
    """The inverse of `delta`: a `PatchedTensor` over `old`, or `old` itself if nothing differs."""
    if not positions.size:
        return old
    return PatchedTensor(old.shape, old.dtype, old, np.unravel_index(positions, old.shape), values)


def lineage(tensor: Tensor) -> list[Tensor]:
    """The tensor, the one that it patches, and so on down to one that is no patch."""
    chain = [tensor]
    while isinstance(last := chain[-1], PatchedTensor):
        chain.append(last.base)
    return chain


def _bits(flat: Array) -> Array:
    if flat.dtype.kind in "OU":
        return flat
    return flat.view(f"u{flat.itemsize}" if flat.itemsize in (1, 2, 4, 8) else f"V{flat.itemsize}")


def _suspect_blocks(new: Tensor, old: Tensor) -> list[tuple[int, Index]]:
    """Each as its first flat position and its index. Of two forms of one tensor, only patched blocks can differ."""
    corners = ((box, [span.start for span in box]) for box in pieces(whole(new.shape), BLOCK))
    blocks = [(int(np.ravel_multi_index(corner, new.shape)) if box else 0, slices(box)) for box, corner in corners]
    ours, theirs = lineage(new), lineage(old)
    if ours[-1] is not theirs[-1] or not blocks:
        return blocks
    starts, touched = np.array([start for start, _ in blocks]), np.zeros(len(blocks), bool)
    for each in {*ours} ^ {*theirs}:
        assert isinstance(each, PatchedTensor)
        if len(blocks) < 2 or math.prod(indexed_shape(new.shape, each.index)) > BLOCK:
            return blocks
        touched[np.searchsorted(starts, _positions(new.shape, each.index), "right") - 1] = True
    return [blocks[number] for number in np.flatnonzero(touched)]


def _positions(shape: tuple[int, ...], index: Index) -> Array:
    """The flat positions that an index selects."""
    flat = np.zeros((), np.int64)
    for axis, size in enumerate(shape):
        along = np.arange(size, dtype=np.min_scalar_type(size)).reshape(-1, *[1] * (len(shape) - axis - 1))
        flat = flat * size + np.asarray(np.broadcast_to(along, shape)[index], np.int64)
    return np.ravel(flat)
