"""Converting and broadcasting the user's values for a tensor, with an error that says why they do not fit."""

import copy

import numpy as np
from numpy.typing import ArrayLike

from netloupe.engine.arrays import Array, DType, Index, bits_differ, is_float, is_number, limits, read_only, shape_text
from netloupe.engine.errors import EditError
from netloupe.engine.model.boxes import box_of, indexed_shape, sides
from netloupe.engine.model.tensors import ArrayTensor, PatchedTensor, Tensor

FEW = 16
"""When at most one cell in so many changes, a list of them is smaller than a copy."""


def converted(array: Array, dtype: DType) -> Array:
    """`array` in another type. Floats may be rounded; any other loss raises a ValueError that names a value."""
    if array.dtype == dtype:
        return array
    if array.dtype.kind in "OSU" and dtype.kind in "OSU":
        text = array.astype(dtype)
        if dtype.kind != "O" and (cut := text.astype(str) != array.astype(str)).any():
            raise ValueError(f"'{array[cut].flat[0]}' is too long for {dtype}")
        return text
    if not (is_number(array.dtype) and is_number(dtype)):
        raise ValueError(f"{array.dtype} values cannot be taken as {dtype}")
    wide = array.astype(np.float64) if array.dtype.kind == "V" else array
    with np.errstate(all="ignore"):
        result = wide.astype(dtype)
        if not is_float(dtype):
            lost = result.astype(np.int64 if dtype.kind == "V" else dtype) != wide
        elif np.isfinite(np.array(np.inf).astype(dtype)):
            # Such a type has no infinity and saturates instead.
            lost = ~(np.abs(wide) <= limits(dtype)[1])
        else:
            lost = ~np.isfinite(result) & ~np.isnan(wide) & (result != wide)
    if lost.any():
        low, high = limits(dtype)
        holds = f"{low:g} to {high:g}" if is_float(dtype) else f"whole numbers from {low} to {high}"
        raise ValueError(f"{wide[lost].flat[0]:g} does not fit {dtype}, which holds {holds}")
    return result


def fitted(name: str, values: ArrayLike, shape: tuple[int, ...], dtype: DType, *, broadcast: bool = False) -> Array:
    """A private copy of `values` that can be written to a selection of this shape and type."""
    try:
        array = np.array(values)
        spreads = (
            broadcast
            and array.ndim <= len(shape)
            and all(n in (1, m) for n, m in zip(array.shape[::-1], shape[::-1], strict=False))
        )
        if array.ndim and array.shape != shape and not spreads:
            raise ValueError(f"the new values are {shape_text(array.shape)}, but the selection is {shape_text(shape)}")
        return converted(array, dtype)
    except ValueError as error:
        raise EditError(f"Tensor '{name}' was not changed: {error}.") from error


def rewritten(name: str, tensor: Tensor, values: ArrayLike, index: Index = ..., old: Array | None = None) -> Tensor:
    """The tensor with `values` at `index`. Given the `old` values there, it keeps only the cells that differ."""
    try:
        shape = indexed_shape(tensor.shape, index)
    except (IndexError, TypeError, ValueError) as error:
        raise EditError(f"Tensor '{name}': {error}.") from error
    array = fitted(name, values, shape, tensor.dtype)
    if old is not None and is_number(tensor.dtype):
        differs = bits_differ(new := np.broadcast_to(array, shape), old)
        if not (count := np.count_nonzero(differs)):
            return tensor
        if count * FEW <= differs.size and (box := box_of(index, tensor.shape)):
            cells = np.nonzero(differs)
            within = np.unravel_index(np.ravel_multi_index(cells, shape), sides(box))
            places = tuple(span.start + span.step * at for span, at in zip(box, within, strict=True))
            return PatchedTensor(tensor.shape, tensor.dtype, tensor, places, new[cells])
    if index is ...:
        return ArrayTensor.of(read_only(np.array(np.broadcast_to(array, shape), order="C", copy=None)))
    return PatchedTensor(tensor.shape, tensor.dtype, tensor, copy.deepcopy(index), array)
