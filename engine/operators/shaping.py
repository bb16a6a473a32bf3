"""Operators that make, measure, reshape, join and split arrays."""

import math
from collections.abc import Sequence
from itertools import accumulate, pairwise
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index

from netloupe.engine.arrays import Array, memory_order, shape_text
from netloupe.engine.kernels import buffers, layout
from netloupe.engine.kernels.layout import reshaped
from netloupe.engine.operators.attributes import Ints, ints, one_of
from netloupe.engine.operators.registry import Unsupported, operator

PLAIN_CONSTANTS = {"value_float": np.float32, "value_int": np.int64, "value_string": object}


@operator("Constant", computes=False, shape_arithmetic=True)
def constant(**attributes: Any) -> Array:
    ((kind, value),) = attributes.items()
    if isinstance(value, np.ndarray):
        return value
    if kind.removesuffix("s") not in PLAIN_CONSTANTS:
        raise Unsupported
    return np.array(value, PLAIN_CONSTANTS[kind.removesuffix("s")])


@operator("ConstantOfShape", computes=False, grows=True, shape_arithmetic=True)
def constant_of_shape(shape: Array, *, value: Array | None = None) -> Array:
    return np.zeros(ints(shape), np.float32) if value is None else np.full(ints(shape), value.flat[0], value.dtype)


@operator("Shape", computes=False, shape_arithmetic=True)
def shape_of(x: Array, *, start: int = 0, end: int | None = None) -> Array:
    return np.array(x.shape[start:end], np.int64)


@operator("Size", computes=False, shape_arithmetic=True)
def size_of(x: Array) -> Array:
    return np.array(x.size, np.int64)


@operator(
    "Identity",
    containers=True,
    computes=False,
    view=True,
    passthrough=True,
    shape_arithmetic=True,
    reshapes=True,
    keeps_rank=True,
)
def identity(x: Array) -> Array:
    return x


identity.gradient("x")(lambda upstream: upstream)


@operator(
    "Reshape",
    computes=False,
    view=True,
    passthrough=True,
    shape_arithmetic=True,
    reshapes=True,
    rearranges=True,
    shaped_by=1,
)
def reshape(x: Array, shape: Ints, *, allowzero: int = 0) -> Array:
    return reshaped(
        x, [x.shape[axis] if size == 0 and not allowzero else size for axis, size in enumerate(ints(shape))]
    )


@operator("Flatten", computes=False, view=True, passthrough=True, reshapes=True, rearranges=True)
def flatten(x: Array, *, axis: int = 1) -> Array:
    axis = axis if axis == x.ndim else normalize_axis_index(axis, x.ndim)
    return reshaped(x, (math.prod(x.shape[:axis]), math.prod(x.shape[axis:])))


@operator("Squeeze", computes=False, view=True, passthrough=True, shape_arithmetic=True, reshapes=True, rearranges=True)
def squeeze(x: Array, axes: Ints | None = None) -> Array:
    return x.squeeze(ints(axes) or None)


@operator(
    "Unsqueeze", computes=False, view=True, passthrough=True, shape_arithmetic=True, reshapes=True, rearranges=True
)
def unsqueeze(x: Array, axes: Ints) -> Array:
    return np.expand_dims(x, ints(axes))


for _entry in (reshape, flatten, squeeze, unsqueeze):
    _entry.gradient("x")(lambda upstream, x: reshaped(upstream, x.shape))


@operator("Transpose", computes=False, view=True, passthrough=True, shape_arithmetic=True, keeps_rank=True)
def transpose(x: Array, *, perm: tuple[int, ...] | None = None) -> Array:
    return x.transpose(perm)


transpose.gradient("x")(
    lambda upstream, perm: upstream.transpose(np.argsort(np.mod(perm, len(perm))) if perm else None)
)


@operator("Expand", computes=False, grows=True, shape_arithmetic=True, picks=True, shaped_by=1)
def expand(x: Array, shape: Array) -> Array:
    return np.broadcast_to(x, np.broadcast_shapes(x.shape, ints(shape)))


expand.gradient("x")(lambda upstream: upstream)


@operator("Tile", since=6, computes=False, grows=True, picks=True)
def tile(x: Array, repeats: Array) -> Array:
    if repeats.size != x.ndim:
        raise ValueError(f"it needs a number of repeats for each of {x.ndim} axes, but has {repeats.size}")
    return np.tile(x, ints(repeats))


@tile.gradient("x")
def _(upstream: Array, x: Array, repeats: Array) -> Array:
    paired = [size for pair in zip(ints(repeats), x.shape, strict=True) for size in pair]
    return np.asarray(upstream.reshape(paired).sum(tuple(range(0, len(paired), 2))))


def _pieces(x: Array, sizes: Sequence[int], axis: int) -> list[Array]:
    before = (slice(None),) * normalize_axis_index(axis, x.ndim)
    return [x[*before, start:end] for start, end in pairwise(accumulate(sizes, initial=0))]


@operator("Concat", replayable=True, computes=False, shape_arithmetic=True, joins=True)
def concat(*xs: Array, axis: int) -> Array:
    axis, first = normalize_axis_index(axis, xs[0].ndim), xs[0]
    for x in xs:
        if (x.ndim, x.shape[:axis], x.shape[axis + 1 :]) != (first.ndim, first.shape[:axis], first.shape[axis + 1 :]):
            raise ValueError(f"{shape_text(first.shape)} and {shape_text(x.shape)} cannot be joined along axis {axis}")
    sizes = [x.shape[axis] for x in xs]
    shape, largest = (*first.shape[:axis], sum(sizes), *first.shape[axis + 1 :]), max(xs, key=np.size)
    if largest.size < 1024:
        return np.concatenate(xs, axis)
    last = largest.ndim > 2 and largest.itemsize in (largest.strides[1], largest.shape[1] * largest.itemsize)
    order = layout.channels_last_order(largest.ndim) if last else memory_order(largest)
    result = buffers.empty(shape, np.result_type(*xs), order)
    layout.join(result, xs, axis)
    return result


concat.gradient("xs")(lambda upstream, *xs, axis: _pieces(upstream, [x.shape[axis] for x in xs], axis))


def _split_sizes(length: int, split: Ints | None, count: int) -> Sequence[int]:
    each = -(-length // count)
    sizes = ints(split) or (*[each] * (count - 1), length - each * (count - 1))
    if sum(sizes) != length or min(sizes) < 0 or len(sizes) != count:
        raise ValueError(f"an axis of {length} cannot be split into {count} pieces of {list(sizes)}")
    return sizes


@operator("Split", computes=False, view=True, shape_arithmetic=True, picks=True)
def split(x: Array, split: Ints | None = None, *, axis: int = 0, num_outputs: int = 0, outputs: int) -> list[Array]:
    return _pieces(x, _split_sizes(x.shape[axis], split, outputs), axis)


@split.gradient("x")
def _(upstreams: Sequence[Array | None], x: Array, split: Ints | None, axis: int) -> Array:
    # Quantised integers have gradients of float32.
    gradient = buffers.empty_like(x) if x.dtype.kind == "f" else np.empty_like(x, np.float32)
    pieces = _pieces(gradient, _split_sizes(x.shape[axis], split, len(upstreams)), axis)
    for piece, upstream in zip(pieces, upstreams, strict=True):
        layout.copy(piece, np.zeros((), gradient.dtype) if upstream is None else upstream)
    return gradient


def _depth_first(mode: str) -> bool:
    return one_of("mode", mode, ("DCR", "CRD")) == "DCR"


@operator("DepthToSpace", computes=False)
def depth_to_space(x: Array, *, blocksize: int, mode: str = "DCR") -> Array:
    (n, c, h, w), b = x.shape, blocksize
    if _depth_first(mode):
        blocks = x.reshape(n, b, b, c // (b * b), h, w).transpose(0, 3, 4, 1, 5, 2)
    else:
        blocks = x.reshape(n, c // (b * b), b, b, h, w).transpose(0, 1, 4, 2, 5, 3)
    return blocks.reshape(n, c // (b * b), h * b, w * b)


@operator("SpaceToDepth", computes=False)
def space_to_depth(x: Array, *, blocksize: int, mode: str = "DCR") -> Array:
    (n, c, h, w), b = x.shape, blocksize
    blocks = x.reshape(n, c, h // b, b, w // b, b).transpose(
        (0, 3, 5, 1, 2, 4) if _depth_first(mode) else (0, 1, 3, 5, 2, 4)
    )
    return blocks.reshape(n, c * b * b, h // b, w // b)


depth_to_space.gradient("x")(lambda upstream, **attributes: space_to_depth(upstream, **attributes))
space_to_depth.gradient("x")(lambda upstream, **attributes: depth_to_space(upstream, **attributes))
