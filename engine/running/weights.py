"""Reading a weight for a run."""

import math

import numpy as np

from netloupe.engine.arrays import Array
from netloupe.engine.errors import InputError
from netloupe.engine.kernels import buffers
from netloupe.engine.kernels.frozen import Unread, freeze
from netloupe.engine.memory import available_memory, free_text, size_text
from netloupe.engine.model.model import Revision
from netloupe.engine.model.tensors import ArrayTensor, Tensor

SMALLEST_UNREAD = 1 << 15
"""Smaller filters may be left to NumPy, which cannot take them packed."""


def may_stay_unread(shape: tuple[int, ...]) -> bool:
    return len(shape) <= 5 and math.prod(shape) >= SMALLEST_UNREAD


def read_weight(name: str, revision: Revision, *, only_packed: bool = False) -> Array | Unread:
    """`only_packed` is for filters that nothing but convolutions and products will read."""
    if (tensor := revision.tensors.get(name)) is None:
        raise InputError(f"The weight '{name}' is missing. Open the graph with a file of weights that has it.")
    if isinstance(tensor, ArrayTensor):
        return freeze(np.require(tensor.read(), requirements="A"))
    if only_packed and may_stay_unread(tensor.shape):
        return Unread(tensor.shape, tensor.dtype, lambda: np.require(tensor.read(), requirements="A"))
    return freeze(_copied(name, tensor))


def _copied(name: str, tensor: Tensor) -> Array:
    """A copy, as another program may overwrite a mapped file."""
    array = tensor.read()
    if array.nbytes > buffers.SMALLEST_CHECKED and array.nbytes > (free := available_memory()):
        raise InputError(f"The weight '{name}' needs {size_text(array.nbytes)} of memory, and {free_text(free)}.")
    return np.array(array)
