"""What rules compute with, and PyTorch's type promotion."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import reduce
from typing import Any, Literal, NoReturn

import numpy as np

from netloupe.engine.arrays import DType, is_float
from netloupe.io.binary.dtypes import DTYPES
from netloupe.io.lowering.builder import CannotLower

BOOL, INT64, FLOAT, DOUBLE = (DTYPES[name] for name in ("bool", "int64", "float32", "float64"))
_CODES = ["uint8", "int8", "int16", "int32", "int64", "float16", "float32", "float64"]
SCALAR_TYPES = {code: DTYPES[name] for code, name in (*enumerate(_CODES), (11, "bool"), (15, "bfloat16"))}

Shape = tuple[int | None, ...]
View = Literal["same", "reshaped", "rearranged", "perhaps"]
"""The last is for one that shares memory or not, depending on free sizes."""


@dataclass(frozen=True, eq=False)
class Operand:
    """A value of the graph. It never changes."""

    name: str
    dtype: DType
    known_shape: Shape | None
    is_number: bool = False
    """A Python number that only a run knows. It is held in an array without axes."""
    strides: tuple[int, ...] | None = None
    """As `strides.py` counts them. None if it is contiguous."""
    view: View | None = None
    """Of a rule's result: how it shares the memory of the first argument, if it does."""

    @property
    def shape(self) -> Shape:
        if self.known_shape is None:
            raise CannotLower(f"it needs the rank of '{self.name}', which cannot be told before a run")
        return self.known_shape

    @property
    def rank(self) -> int:
        return len(self.shape)

    def axis(self, dim: int, added: int = 0) -> int:
        """From the front. A tensor without axes counts as having one."""
        if not -(rank := max(self.rank + added, 1)) <= dim < rank:
            raise CannotLower(f"'{self.name}' has {self.rank} axes, so its axis cannot be {dim}")
        return dim % rank

    def _not_known(self, *_: object) -> NoReturn:
        raise CannotLower(f"it needs the value of '{self.name}', which only a run can tell")

    __bool__ = __index__ = __float__ = __lt__ = __gt__ = __le__ = __ge__ = _not_known


Size = int | Operand
Scalar = float | Operand
Maybe = Operand | None
Type = DType | int | None
"""An element type as an argument gives it: see `element_type`."""


def leaves(nested: Any) -> Iterator[Any]:
    """Depth first."""
    if isinstance(nested, list | tuple | dict):
        for each in nested.values() if isinstance(nested, dict) else nested:
            yield from leaves(each)
    else:
        yield nested


def is_tensor(value: Any) -> bool:
    return isinstance(value, Operand) and not value.is_number


def element_type(given: Type, default: DType) -> DType:
    if given is None or isinstance(given, np.dtype):
        return default if given is None else given
    if given not in SCALAR_TYPES:
        raise CannotLower(f"the element type {given} is not implemented")
    return SCALAR_TYPES[given]


def kind(dtype: DType) -> int:
    """0 for truths, 1 for integers and 2 for floats."""
    return 2 if is_float(dtype) else int(dtype != BOOL)


def is_half(dtype: DType) -> bool:
    return is_float(dtype) and dtype.itemsize < FLOAT.itemsize


def dtype_of(value: Scalar) -> DType:
    if isinstance(value, Operand):
        return value.dtype
    return {bool: BOOL, int: INT64, float: DOUBLE}[type(value)]


def _wider(a: DType, b: DType) -> DType:
    if kind(a) != kind(b) or a == b:
        return max(a, b, key=kind)
    if kind(a) == 2:
        return FLOAT if a.itemsize == b.itemsize else max(a, b, key=lambda each: each.itemsize)
    return np.promote_types(a, b)


def promoted(*values: Scalar, floating: bool = False) -> DType:
    """A tensor without axes, and after it a number, widens the others only to a higher kind."""
    tensors = [each for each in values if isinstance(each, Operand) and not each.is_number]
    default = FLOAT if tensors else DOUBLE
    ranks = (
        [each.dtype for each in tensors if each.known_shape != ()],
        [each.dtype for each in tensors if each.known_shape == ()],
        [default if is_float(dtype_of(each)) else dtype_of(each) for each in values if not is_tensor(each)],
    )
    found = max((reduce(_wider, each) for each in ranks if each), key=kind)
    return default if floating and not is_float(found) else found
