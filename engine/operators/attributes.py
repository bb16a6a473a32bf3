"""Reading attributes. Many became inputs in some opset, and may come as either."""

from collections.abc import Collection, Sequence

import numpy as np
from numpy.lib.array_utils import normalize_axis_tuple

from netloupe.engine.arrays import Array

Ints = Sequence[int] | Array
Sizes = tuple[int, ...]


def ints(values: Ints | None) -> tuple[int, ...]:
    if type(values) is np.ndarray and values.ndim == 1 and values.dtype.kind == "i":
        return tuple(values.tolist())
    return () if values is None else tuple(np.ravel(values).astype(np.int64).tolist())


def axes_of(axes: Ints | None, rank: int) -> tuple[int, ...]:
    """Counted from the front. None and an empty list mean all of them."""
    return normalize_axis_tuple(ints(axes) or tuple(range(rank)), rank)


def one_of(name: str, value: str, choices: Collection[str]) -> str:
    """A misspelt choice must not pass for another."""
    if value not in choices:
        raise ValueError(f"{name} cannot be '{value}'")
    return value
