"""Small facts about arrays and element types that every layer needs."""

from collections.abc import Sequence
from functools import lru_cache
from typing import Any

import ml_dtypes
import numpy as np
from numpy.lib.mixins import NDArrayOperatorsMixin
from numpy.typing import NDArray

Array = NDArray[Any]
DType = np.dtype[Any]
Shape = tuple[int, ...]
Index = Any
"""Anything that NumPy takes between brackets."""


def dtype_named(name: str) -> DType:
    return np.dtype(getattr(ml_dtypes, name, name))


def is_float(dtype: DType) -> bool:
    """True for bfloat16 and the float8 family too, which NumPy does not count as floating."""
    return dtype.kind == "f" or dtype.name.startswith(("bfloat", "float"))


def is_number(dtype: DType) -> bool:
    """True for real numbers and booleans: whatever has a range and can be plotted."""
    return dtype.kind in "biu" or is_float(dtype) or dtype.name.startswith(("int", "uint"))


def limits(dtype: DType) -> tuple[float, float]:
    """The lowest and highest finite value of a numeric type. Exact for integers."""
    if dtype.kind == "b":
        return 0, 1
    if is_float(dtype):
        return float(ml_dtypes.finfo(dtype).min), float(ml_dtypes.finfo(dtype).max)
    return ml_dtypes.iinfo(dtype).min, ml_dtypes.iinfo(dtype).max


def widened(array: Array) -> Array:
    """Floats narrower than float32 as float32; anything else as it is."""
    return array.astype(np.float32) if array.itemsize < 4 and is_float(array.dtype) else array


def as_array(value: Any) -> Array:
    """NumPy gives scalars for arrays without axes. A stand-in that is being traced stays as it is."""
    stays = type(value) is np.ndarray or isinstance(value, NDArrayOperatorsMixin)
    return value if stays else np.asarray(value)


def read_only(array: Array) -> Array:
    view = array.view()
    view.setflags(write=False)
    return view


def bits_differ(one: Array, other: Array) -> Array:
    """For each element of two arrays of one type. Unlike with `!=`, NaN equals itself, and 0 and -0 differ."""
    if one.dtype.kind in "OU":
        return np.asarray(one != other)
    bits = f"{'u' if one.itemsize in (1, 2, 4, 8) else 'V'}{one.itemsize}"
    return np.asarray(one.view(bits) != other.view(bits))


def memory_order(array: Array) -> list[int]:
    """The axes from the slowest in memory to the fastest."""
    return sorted(range(array.ndim), key=lambda axis: -abs(array.strides[axis]))


def is_dense(array: Array) -> bool:
    """Whether it fills a stretch of memory, with its axes in any order."""
    return array.flags.c_contiguous or _is_dense(array.shape, array.strides, array.itemsize)


@lru_cache(maxsize=4096)
def _is_dense(shape: Shape, strides: tuple[int, ...], itemsize: int) -> bool:
    for stride, size in sorted(each for each in zip(strides, shape, strict=True) if each[1] > 1):
        if stride != itemsize:
            return False
        itemsize *= size
    return True


def shape_text(shape: Sequence[int | str | None] | None) -> str:
    if shape is None:
        return "?"
    return "×".join("?" if size is None else str(size) for size in shape) or "scalar"
