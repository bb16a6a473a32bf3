"""Element types by name. NumPy's own parser is not used: it takes far more than a file should be able to ask for."""

import ml_dtypes
import numpy as np

from netloupe.engine.arrays import Array, DType, is_float

_WIDE = "bool int8 int16 int32 int64 uint8 uint16 uint32 uint64 float16 float32 float64 complex64 complex128"
_NARROW = [name for name in ml_dtypes.__all__ if name.startswith(("bfloat", "float", "int", "uint"))]

DTYPES: dict[str, DType] = {
    **{name: np.dtype(name) for name in _WIDE.split()},
    **{name: np.dtype(getattr(ml_dtypes, name)) for name in _NARROW},
}


def nearest_in_numpy(array: Array) -> Array:
    """The same values in a type that NumPy's own files can hold without a pickle."""
    if array.dtype.kind == "O":
        return array.astype(str)
    if array.dtype.type.__module__ != "numpy":
        return array.astype(np.float32 if is_float(array.dtype) else np.int8)
    return array
