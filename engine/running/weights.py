"""Reading a weight for a run."""

import math
from collections.abc import Collection, Sequence
from functools import partial

import numpy as np

from netloupe.engine.arrays import Array
from netloupe.engine.errors import InputError
from netloupe.engine.kernels import buffers
from netloupe.engine.kernels.frozen import Unread, freeze
from netloupe.engine.memory import anonymous_map, available_memory, free_text, size_text
from netloupe.engine.model.boxes import pieces, slices, whole
from netloupe.engine.model.keys import Key
from netloupe.engine.model.model import Revision
from netloupe.engine.model.tensors import ArrayTensor, Tensor
from netloupe.engine.operators.packed import PackedMatrix
from netloupe.engine.running.steps import Call

SMALLEST_UNREAD = 1 << 15
"""Smaller filters may be left to NumPy, which cannot take them packed."""
LARGEST_PIECE = 1 << 20


def may_stay_unread(shape: tuple[int, ...]) -> bool:
    return len(shape) <= 5 and math.prod(shape) >= SMALLEST_UNREAD


def stays_packed(tensor: Tensor | None) -> bool:
    return tensor is not None and tensor.is_packed and len(tensor.shape) == 2 and may_stay_unread(tensor.shape)


def left_packed(calls: Sequence[Call], revision: Revision, wanted: Collection[Key]) -> set[Key]:
    """The weights that these calls can all take as a `PackedMatrix`."""
    reads = (key for call in calls for key in call.reads if key.kind == "value")
    packed = {key for key in reads if stays_packed(revision.tensors.get(key.name))}
    return packed and packed.difference(wanted, *(call.unpacked for call in calls))


def left_unread(calls: Sequence[Call], revision: Revision, wanted: Collection[Key]) -> set[Key]:
    """The weights that these calls all take as filters, which are so not held both plain and packed."""
    found = set()
    for call in calls:
        if (place := call.traits.filters) is not None and (key := call.inputs[place]) and key.kind == "value":
            tensor = revision.tensors.get(key.name)
            if tensor and not (tensor.is_packed or isinstance(tensor, ArrayTensor)) and may_stay_unread(tensor.shape):
                found.add(key)
    return found and found.difference(wanted, *(call.besides_filters for call in calls))


def read_weight(name: str, revision: Revision, *, only_packed: bool = False, frugal: bool = False) -> Array | Unread:
    """`only_packed` is for filters that only convolutions and products will read. A plain run is `frugal`."""
    if (tensor := revision.tensors.get(name)) is None:
        raise InputError(f"The weight '{name}' is missing. Open the graph with a file of weights that has it.")
    if isinstance(tensor, ArrayTensor):
        return freeze(np.require(tensor.read(), requirements="A"))
    if only_packed and stays_packed(tensor):
        return PackedMatrix(tensor)
    if only_packed and may_stay_unread(tensor.shape):
        read = partial(_read_frugally, tensor) if frugal else partial(_affordable, name, tensor)
        return Unread(tensor.shape, tensor.dtype, read)
    return freeze(np.array(_affordable(name, tensor)))  # A copy, as another program may overwrite a mapped file.


def _read_frugally(tensor: Tensor) -> Array:
    """Large filters would set the peak of memory, so the pool first gives up its idle pages."""
    if tensor.size <= LARGEST_PIECE or not tensor.reads_parts:
        return np.require(tensor.read(), requirements="A")
    buffers.release()
    # The heap would keep their room once they are packed.
    array: Array = np.ndarray(tensor.shape, tensor.dtype, anonymous_map(tensor.size * tensor.dtype.itemsize))
    with tensor.held_open():
        for box in pieces(whole(tensor.shape), LARGEST_PIECE):
            array[slices(box)] = tensor.read(slices(box))
    return array


def _affordable(name: str, tensor: Tensor) -> Array:
    """If there is memory for a copy of it."""
    array = tensor.read()
    if array.nbytes > buffers.SMALLEST_CHECKED and array.nbytes > (free := available_memory()):
        raise InputError(f"The weight '{name}' needs {size_text(array.nbytes)} of memory, and {free_text(free)}.")
    return np.require(array, requirements="A")
