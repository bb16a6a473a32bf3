"""Operators that pick cells out of an array, or put them into one."""

import numpy as np
from numpy.lib.array_utils import normalize_axis_index

from netloupe.engine.arrays import Array, Index, memory_order
from netloupe.engine.kernels import layout
from netloupe.engine.operators.attributes import Ints, axes_of, ints, one_of
from netloupe.engine.operators.registry import Unsupported, operator


def _scattered(upstream: Array, x: Array, index: Index) -> Array:
    """The gradient of `x[index]`."""
    gradient = np.zeros(x.shape, upstream.dtype)
    np.add.at(gradient, index, upstream)
    return gradient


def _slices(x: Array, starts: Ints, ends: Ints, axes: Ints | None, steps: Ints | None) -> tuple[slice, ...]:
    index, count = [slice(None)] * x.ndim, len(ints(starts))
    for axis, start, end, step in zip(
        ints(axes) or range(count), ints(starts), ints(ends), ints(steps) or [1] * count, strict=True
    ):
        # Going backwards, ONNX clamps a start before the first cell to that cell; Python would give nothing.
        index[axis] = slice(max(start, -x.shape[axis]), end, step)
    return tuple(index)


@operator("Slice", computes=False, view=True, shape_arithmetic=True, picks=True)
def slice_of(x: Array, starts: Ints, ends: Ints, axes: Ints | None = None, steps: Ints | None = None) -> Array:
    return x[_slices(x, starts, ends, axes, steps)]


@slice_of.gradient("x")
def _(upstream: Array, x: Array, starts: Ints, ends: Ints, axes: Ints | None, steps: Ints | None) -> Array:
    gradient = layout.filled(x.shape, upstream)
    layout.copy(gradient[_slices(x, starts, ends, axes, steps) or ...], upstream)
    return gradient


def _margins(x: Array, pads: Ints, axes: Ints | None) -> tuple[tuple[slice, ...], list[tuple[int, int]]]:
    """What negative pads leave of `x`, and how much is then added on each side."""
    chosen, amounts, margins = axes_of(axes, x.ndim), ints(pads), [(0, 0)] * x.ndim
    if len(amounts) != 2 * len(chosen):
        raise ValueError(f"it needs {2 * len(chosen)} pads, but has {len(amounts)}")
    for place, axis in enumerate(chosen):
        margins[axis] = amounts[place], amounts[len(chosen) + place]
    kept = tuple(slice(max(-a, 0), max(size + min(b, 0), 0)) for size, (a, b) in zip(x.shape, margins, strict=True))
    # What is cut beyond the end of the data comes off the padding on the other side.
    sized = zip(x.shape, margins, strict=True)
    return kept, [(max(a + min(size + b, 0), 0), max(b + min(size + a, 0), 0)) for size, (a, b) in sized]


def _middle(padded: Array, margins: list[tuple[int, int]]) -> Array:
    index: Index = (..., *(slice(a, size - b) for size, (a, b) in zip(padded.shape, margins, strict=True)))
    return np.asarray(padded[index])


@operator("Pad", replayable=True, since=2, computes=False, grows=True, picks=True, keeps_rank=True)
def pad(
    x: Array, pads: Ints, value: Array | float | None = None, axes: Ints | None = None, *, mode: str = "constant"
) -> Array:
    kept, margins = _margins(x, pads, axes)
    x, order = x[kept], memory_order(x)
    if one_of("mode", mode, ("constant", "edge", "reflect", "wrap")) != "constant":
        padded = np.pad(x.transpose(order), [margins[axis] for axis in order], mode)  # type: ignore[call-overload]
        return np.asarray(padded).transpose(np.argsort(order))
    filler = np.ravel(value)[0] if value is not None and np.size(value) else "" if x.dtype.kind == "O" else 0
    result = layout.filled([size + a + b for size, (a, b) in zip(x.shape, margins, strict=True)], x, filler)
    layout.copy(_middle(result, margins), x)
    return result


@pad.gradient("x")
def _(upstream: Array, x: Array, pads: Ints, axes: Ints | None, mode: str) -> Array:
    kept, margins = _margins(x, pads, axes)
    if mode == "constant" and (middle := _middle(upstream, margins)).shape == x.shape:
        return middle
    gradient = np.zeros_like(x, upstream.dtype)
    for axis, (before, after) in enumerate(margins):
        if before or after:
            size, along = gradient[kept].shape[axis], np.moveaxis(upstream, axis, 0)
            folded = np.array(along[before : before + size])
            if mode != "constant":
                sources = np.pad(np.arange(size), (before, after), mode)  # type: ignore[call-overload]
                for place in (*range(before), *range(before + size, len(along))):
                    folded[sources[place]] += along[place]
            upstream = np.moveaxis(folded, 0, axis)
    gradient[kept] = upstream
    return gradient


@pad.gradient("value")
def _(upstream: Array, x: Array, pads: Ints, axes: Ints | None, mode: str) -> Array:
    border = np.array(upstream) if mode == "constant" else np.zeros_like(upstream)
    _middle(border, _margins(x, pads, axes)[1])[...] = 0
    return border


def _taken(x: Array, indices: Array, axis: int) -> Index:
    """A single index gives a view."""
    return (*[slice(None)] * normalize_axis_index(axis, x.ndim), indices if indices.ndim else indices.item(), ...)


@operator(
    "Gather",
    computes=False,
    grows=True,
    shape_arithmetic=True,
    picks=True,
    tables={1: 0},
    rearranges=True,
    looks_up=True,
)
def gather(x: Array, indices: Array, *, axis: int = 0) -> Array:
    return np.asarray(x.take(indices, axis) if indices.ndim else x[_taken(x, indices, axis)], x.dtype)


@gather.gradient("x")
def _(upstream: Array, x: Array, indices: Array, axis: int) -> Array:
    if indices.ndim:
        return _scattered(upstream, x, _taken(x, indices, axis))
    gradient = layout.filled(x.shape, x)
    layout.copy(gradient[_taken(x, indices, axis)], upstream)
    return gradient


def _along(indices: Array, axis: int) -> Index:
    index: list[Array] = list(np.indices(indices.shape, sparse=True))
    index[axis] = indices
    return tuple(index)


@operator("GatherElements", computes=False, tables={1: 0})
def gather_elements(x: Array, indices: Array, *, axis: int = 0) -> Array:
    return np.asarray(x[_along(indices, axis)])


gather_elements.gradient("x")(lambda upstream, x, indices, axis: _scattered(upstream, x, _along(indices, axis)))


def _coordinates(indices: Array, batch_dims: int = 0) -> Index:
    return (*np.indices(indices.shape[:-1], sparse=True)[:batch_dims], *np.moveaxis(indices, -1, 0))


@operator("GatherND", computes=False, picks=True, rearranges=True)
def gather_nd(x: Array, indices: Array, *, batch_dims: int = 0) -> Array:
    return np.asarray(x[_coordinates(indices, batch_dims)], x.dtype)


@gather_nd.gradient("x")
def _(upstream: Array, x: Array, indices: Array, batch_dims: int) -> Array:
    return _scattered(upstream, x, _coordinates(indices, batch_dims))


REDUCTIONS = {"add": np.add, "mul": np.multiply, "max": np.maximum, "min": np.minimum}


def _scatter(x: Array, index: Index, updates: Array, reduction: str) -> Array:
    result = np.array(x)
    if reduction == "none":
        result[index] = updates
    elif reduction not in REDUCTIONS:
        raise Unsupported
    else:
        REDUCTIONS[reduction].at(result, index, updates)
    return result


def _scatter_gradients(upstream: Array, index: Index, reduction: str) -> tuple[Array, Array]:
    if reduction not in ("none", "add"):
        raise Unsupported(f"with the reduction '{reduction}'")
    return upstream if reduction == "add" else _scatter(upstream, index, np.zeros(()), "none"), upstream[index]


@operator("ScatterND", computes=False)
def scatter_nd(x: Array, indices: Array, updates: Array, *, reduction: str = "none") -> Array:
    return _scatter(x, _coordinates(indices), updates, reduction)


@scatter_nd.gradient("x", "updates")
def _(upstream: Array, indices: Array, reduction: str) -> tuple[Array, Array]:
    return _scatter_gradients(upstream, _coordinates(indices), reduction)


def _scatter_elements(x: Array, indices: Array, updates: Array, *, axis: int = 0, reduction: str = "none") -> Array:
    return _scatter(x, _along(indices, axis), updates, reduction)


for _name in ("ScatterElements", "Scatter"):
    operator(_name, computes=False)(_scatter_elements).gradient("x", "updates")(
        lambda upstream, indices, axis, reduction: _scatter_gradients(upstream, _along(indices, axis), reduction)
    )


@operator("Trilu", computes=False)
def triangle(x: Array, k: Array | None = None, *, upper: int = 1) -> Array:
    return (np.triu if upper else np.tril)(x, 0 if k is None else k.item())


triangle.gradient("x")(lambda upstream, k, upper: triangle(upstream, k, upper=upper))


def _ranked(x: Array, k: Array | int, axis: int, largest: int) -> Array:
    """Of equal values the earlier comes first, whichever way they are ranked."""
    length, count = x.shape[axis], ints(np.asarray(k))[0]
    if not 0 <= count <= length:
        raise ValueError(f"it cannot take {count} of {length} values")
    if largest:
        from_the_end = np.flip(np.flip(x, axis).argsort(axis, kind="stable"), axis)
        return np.asarray(length - 1 - from_the_end.take(range(count), axis))
    return x.argsort(axis, kind="stable").take(range(count), axis)


@operator("TopK", selects=True)
def top(x: Array, k: Array | int, *, axis: int = -1, largest: int = 1, sorted: int = 1) -> tuple[Array, Array]:
    indices = _ranked(x, k, axis, largest).astype(np.int64)
    return np.take_along_axis(x, indices, axis), indices


@top.gradient("x")
def _(upstream: Array, x: Array, k: Array | int, axis: int, largest: int) -> Array:
    return _scattered(upstream, x, _along(_ranked(x, k, axis, largest), axis))
