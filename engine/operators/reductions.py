"""The Reduce family, and CumSum."""

from collections.abc import Callable
from typing import Any

import numpy as np

from netloupe.engine.arrays import Array, limits
from netloupe.engine.operators.attributes import Ints, axes_of, ints
from netloupe.engine.operators.pooling import global_average_pool
from netloupe.engine.operators.registry import operator

Axes = tuple[int, ...]


def _reduction(
    name: str, reduce: Callable[[Array, Axes], Any], slope: Callable[[Array, Array, Axes], Any], **traits: Any
) -> None:
    """`reduce(x, axes)` keeps the axes; `slope(x, result, axes)` is the result's derivative for each element."""

    def chosen(x: Array, axes: Ints | None, noop_with_empty_axes: int) -> Axes:
        return () if noop_with_empty_axes and not ints(axes) else axes_of(axes, x.ndim)

    @operator(name, cancels=True, **traits)
    def forward(x: Array, axes: Ints | None = None, *, keepdims: int = 1, noop_with_empty_axes: int = 0) -> Array:
        over = chosen(x, axes, noop_with_empty_axes)
        result = np.asarray(reduce(x, over)).astype(x.dtype, copy=False)
        return result if keepdims else result.squeeze(over)

    @forward.gradient("x")
    def _(upstream: Array, x: Array, output: Array, axes: Ints | None, noop_with_empty_axes: int) -> Array:
        over = chosen(x, axes, noop_with_empty_axes)
        kept = [1 if axis in over else size for axis, size in enumerate(x.shape)]
        return np.broadcast_to(upstream.reshape(kept) * slope(x, output.reshape(kept), over), x.shape)


def _sum(x: Array, axes: Axes) -> Any:
    # Along any axis but the innermost, NumPy adds one term after another, which float32 does not survive.
    return x.sum(axes, np.float64 if x.dtype.kind == "f" else None, keepdims=True)


def _count(x: Array, axes: Axes) -> int:
    return int(np.prod([x.shape[axis] for axis in axes]))


def _mean(x: Array, axes: Axes) -> Any:
    if x.ndim > 3 and x.dtype == np.float32 and sorted(axes) == list(range(2, x.ndim)):
        return global_average_pool(x)
    return _sum(x, axes) / _count(x, axes)


def _ends(x: Array) -> tuple[float, float]:
    return (-np.inf, np.inf) if x.dtype.kind == "f" else limits(x.dtype)


def _shared_by_ties(x: Array, extreme: Array, axes: Axes) -> Any:
    won = (x == extreme) | np.isnan(x)
    return won / won.sum(axes, np.result_type(x, np.float32), keepdims=True)


def _product_of_the_others(x: Array, _: Array, axes: Axes) -> Any:
    zero = x == 0
    zeros, rest = zero.sum(axes, keepdims=True), np.where(zero, 1, x).prod(axes, keepdims=True)
    return np.where(zeros == 0, rest / x, np.where(zero & (zeros == 1), rest, 0))


def _log_sum_exp(x: Array, axes: Axes) -> Any:
    top = np.nan_to_num(x.max(axes, keepdims=True, initial=_ends(x)[0]), posinf=0, neginf=0)
    return np.log(_sum(np.exp(x - top), axes)) + top


_reduction("ReduceSum", _sum, lambda x, y, axes: 1)
_reduction("ReduceMean", _mean, lambda x, y, axes: 1 / max(_count(x, axes), 1))
_reduction(
    "ReduceMax",
    lambda x, axes: x.max(axes, keepdims=True, initial=_ends(x)[0]),
    _shared_by_ties,
    selects=True,
    picks=True,
)
_reduction("ReduceMin", lambda x, axes: x.min(axes, keepdims=True, initial=_ends(x)[1]), _shared_by_ties)
_reduction("ReduceProd", lambda x, axes: x.prod(axes, keepdims=True), _product_of_the_others, shape_arithmetic=True)
_reduction("ReduceL1", lambda x, axes: _sum(np.abs(x), axes), lambda x, y, axes: np.sign(x))
_reduction(
    "ReduceL2",
    lambda x, axes: np.sqrt(_sum(x * x, axes)),
    lambda x, y, axes: np.where(y == 0, 0, x / y),
    normalises=True,
)
_reduction("ReduceSumSquare", lambda x, axes: _sum(x * x, axes), lambda x, y, axes: 2 * x)
_reduction("ReduceLogSum", lambda x, axes: np.log(_sum(x, axes)), lambda x, y, axes: np.exp(-y))
_reduction("ReduceLogSumExp", _log_sum_exp, lambda x, y, axes: np.exp(x - y))


@operator("CumSum", mask=0)
def cumulative_sum(x: Array, axis: Array, *, exclusive: int = 0, reverse: int = 0) -> Array:
    along = np.moveaxis(x, axis.item(), 0)[:: -1 if reverse else 1]
    sums = along.cumsum(0, x.dtype)
    if exclusive:
        sums = np.concatenate([np.zeros_like(sums[:1]), sums[:-1]])
    return np.moveaxis(sums[:: -1 if reverse else 1], 0, axis.item())


cumulative_sum.gradient("x")(
    lambda upstream, axis, exclusive, reverse: cumulative_sum(upstream, axis, exclusive=exclusive, reverse=not reverse)
)
