"""Operators whose result shares the memory of their first argument, always or when it can."""

import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from netloupe.io.formats.pytorch.aten import strides
from netloupe.io.formats.pytorch.aten.emitter import Emitter, shaped, with_size
from netloupe.io.formats.pytorch.aten.operands import INT64, Operand, Shape, Size, Type, View, element_type
from netloupe.io.formats.pytorch.aten.table import aten
from netloupe.io.lowering.builder import CannotLower
from netloupe.io.lowering.context import END

MAX_PIECES = 10_000
CONTIGUOUS, PRESERVE, CHANNELS_LAST, CHANNELS_LAST_3D = range(4)
"""Memory formats, as TorchScript numbers them."""


def _view(y: Operand, steps: Sequence[int], kind: View = "rearranged") -> Operand:
    return replace(y, strides=tuple(steps), view=kind)


@aten("alias", "lift_fresh", "resolve_conj", "resolve_neg", "cpu", "positive")
def same(emit: Emitter, x: Operand) -> Operand:
    return replace(x, view="same")


@aten("detach", "data")
def _detach(emit: Emitter, x: Operand) -> Operand:
    return same(emit, emit.stop_gradient(x))


def _laid_out(x: Operand, memory_format: int | None) -> tuple[int, ...] | None:
    if memory_format in (CHANNELS_LAST, CHANNELS_LAST_3D):
        return strides.dense(x.shape, (0, *range(2, x.rank), 1))
    return None if memory_format == CONTIGUOUS else strides.like(x, x.known_shape)


@aten("clone", "lift_fresh_copy")
def _clone(emit: Emitter, x: Operand, memory_format: int | None = None) -> Operand:
    return replace(x, strides=_laid_out(x, memory_format))


@aten("contiguous")
def _contiguous(emit: Emitter, x: Operand, memory_format: int = CONTIGUOUS) -> Operand:
    y = _clone(emit, x, memory_format)
    return same(emit, x) if x.strides == y.strides or strides.agree(x.shape, strides.of(x), strides.of(y)) else y


@aten("_to_copy")
def _to_copy(emit: Emitter, x: Operand, dtype: Type = None, memory_format: int | None = None) -> Operand:
    return replace(emit.cast(x, element_type(dtype, x.dtype)), strides=_laid_out(x, memory_format))


@aten("to", "type_as")
def _to(emit: Emitter, x: Operand, *rest: Any, **named: Any) -> Operand:
    """Its overloads take a type, a device or a tensor, then `non_blocking`, `copy` and a memory format."""
    flags = [place for place, each in enumerate(rest) if isinstance(each, bool)]
    wanted = (*rest[: flags[0] if flags else None], named.get("dtype"), named.get("other"))
    told = (each.dtype if isinstance(each, Operand) else each for each in wanted)
    dtype = element_type(next((each for each in told if isinstance(each, int | np.dtype)), None), x.dtype)
    copies = named.get("copy", len(flags) > 1 and rest[flags[1]])
    memory_format = named.get("memory_format", rest[-1] if flags and flags[-1] < len(rest) - 1 else None)
    if copies or dtype != x.dtype:
        return _to_copy(emit, x, dtype, memory_format)
    return same(emit, x) if memory_format in (None, PRESERVE) else _contiguous(emit, x, memory_format)


def _reshaped(x: Operand, y: Operand, *, always: bool = True, counted: Shape = ()) -> Operand:
    if not (always or counted or x.strides is None or strides.is_contiguous(x)) and y.shape.count(None) > 1:
        # A view has an axis or more for each run.
        return y if len(strides.even_runs(x)) > y.rank else replace(y, view="perhaps")
    found = None if x.known_shape is None else strides.reshaped(x, y.shape, counted)
    return replace(y, strides=found, view="reshaped") if always or found is not None else y


@aten("view", "_unsafe_view")
def _view_as_size(emit: Emitter, x: Operand, size: Sequence[Size]) -> Operand:
    return _reshaped(x, emit.reshape(x, size))


@aten("reshape")
def _reshape(emit: Emitter, x: Operand, shape: Sequence[Size]) -> Operand:
    return _reshaped(x, emit.reshape(x, shape), always=False)


aten("view_as")(lambda emit, x, other: _reshaped(x, emit.reshape_like(x, other)))
aten("reshape_as")(lambda emit, x, other: _reshaped(x, emit.reshape_like(x, other), always=False))


@aten("flatten", "ravel")
def _flatten(emit: Emitter, x: Operand, start_dim: int = 0, end_dim: int = -1) -> Operand:
    first, last, sizes = x.axis(start_dim), x.axis(end_dim) + 1, emit.sizes(x)
    y, old = emit.reshape(x, [*sizes[:first], emit.product(sizes[first:last]), *sizes[last:]]), strides.sizes(x.shape)
    return _reshaped(x, y, always=False, counted=(*old[:first], math.prod(old[first:last]), *old[last:]))


@aten("unflatten")
def _unflatten(emit: Emitter, x: Operand, dim: int, sizes: Sequence[Size]) -> Operand:
    axis, old = x.axis(dim), emit.sizes(x)
    others = emit.product(each for each in sizes if each != -1)
    new = [emit.count("Div", old[axis], others) if each == -1 else each for each in sizes]
    return _view_as_size(emit, x, [*old[:axis], *new, *old[axis + 1 :]])


@aten("unsqueeze")
def _unsqueeze(emit: Emitter, x: Operand, dim: int) -> Operand:
    axis, steps = x.axis(dim, 1), strides.of(x)
    outer = steps[axis] * strides.sizes(x.shape)[axis] if axis < x.rank else 1
    return _view(emit.unsqueeze(x, axis), (*steps[:axis], outer, *steps[axis:]), "reshaped")


@aten("squeeze")
def _squeeze(emit: Emitter, x: Operand, dim: int | Sequence[int] | None = None) -> Operand:
    """The rank must be known. Unless the file tells it, a free size that is named is taken to be 1, or a run stops."""
    named = [*(range(x.rank) if dim is None else map(x.axis, [dim] if isinstance(dim, int) else dim))][: x.rank]
    axes, free = ([axis for axis in named if x.shape[axis] == size] for size in (1, None))
    if free and not any(shape is not None and len(shape) == x.rank - len(axes) for shape in emit.declared):
        if dim is None:
            raise CannotLower("its result's rank depends on sizes that only a run can tell")
        axes += free
    return _view(emit.squeeze(x, *axes), [s for axis, s in enumerate(strides.of(x)) if axis not in axes], "reshaped")


@aten("permute")
def _permute(emit: Emitter, x: Operand, dims: Sequence[int]) -> Operand:
    if sorted(order := [*map(x.axis, dims)]) != [*range(x.rank)]:
        raise CannotLower(f"{tuple(dims)} is no order of {x.rank} axes")
    return _view(emit.permute(x, order), [strides.of(x)[axis] for axis in order])


@aten("transpose", "swapaxes", "swapdims")
def _transpose(emit: Emitter, x: Operand, dim0: int, dim1: int) -> Operand:
    a, b = x.axis(dim0), x.axis(dim1)
    return _permute(emit, x, [{a: b, b: a}.get(axis, axis) for axis in range(x.rank)])


aten("t", "numpy_T")(lambda emit, x: _permute(emit, x, range(x.rank)[::-1]))
aten("mT")(lambda emit, x: _transpose(emit, x, -2, -1))


@aten("movedim", "moveaxis")
def _movedim(emit: Emitter, x: Operand, source: Any, destination: Any) -> Operand:
    numbered = np.broadcast_to(0, range(x.rank))
    return _permute(emit, x, np.moveaxis(numbered, source, destination).shape)


@aten("expand", "broadcast_to")
def _expand(emit: Emitter, x: Operand, size: Sequence[Size], implicit: bool = False) -> Operand:
    added = len(size) - x.rank
    old, steps = (1,) * added + x.shape, (0,) * added + strides.of(x)
    kept = [had if wanted == -1 or had not in (1, None) else wanted for had, wanted in zip(old, size, strict=True)]
    if not added and all(wanted == -1 or had == wanted for had, wanted in zip(old, size, strict=True)):
        return same(emit, x)
    ones = [
        1 if each == -1 else each if isinstance(each, int) else emit("Abs", emit.cast(each, INT64)) for each in size
    ]
    y = shaped(emit("Expand", x, emit.vector(ones)), kept)
    return _view(y, [step * (had != 1) for step, had in zip(steps, old, strict=True)])


aten("expand_as")(lambda emit, x, other: _expand(emit, x, emit.sizes(other)))


@aten("slice")
def sliced(
    emit: Emitter, x: Operand, dim: int = 0, start: Size | None = None, end: Size | None = None, step: Size = 1
) -> Operand:
    axis, start, end = x.axis(dim), 0 if start is None else start, END if end is None else end
    if start == 0 and step == 1 and isinstance(end, int) and end >= (x.shape[axis] or END):
        return same(emit, x)
    return _part(x, emit.slice(x, axis, start, end, step), axis, step if isinstance(step, int) else 2)


def _part(x: Operand, y: Operand, axis: int, step: int = 1) -> Operand:
    steps = strides.of(x)
    gap = 2 if y.shape[axis] is None else 1  # The stand-in for a free size would hide that some is left out.
    return _view(y, [each * (step if k == axis else gap if each > steps[axis] else 1) for k, each in enumerate(steps)])


@aten("narrow")
def _narrow(emit: Emitter, x: Operand, dim: int, start: Size, length: Size) -> Operand:
    if not isinstance(start, int):
        start = emit.cast(start, INT64)
        start = emit("Where", emit.apply("Less", start, 0), emit.apply("Add", start, emit.size(x, dim)), start)
    elif start < 0:
        start = emit.count("Add", start, emit.size(x, dim))
    y = emit.slice(x, axis := x.axis(dim), start, emit.count("Add", start, length))
    return _part(x, shaped(y, with_size(x.shape, axis, length if isinstance(length, int) else None)), axis)


@aten("select")
def select(emit: Emitter, x: Operand, dim: int, index: Size) -> Operand:
    axis, steps = x.axis(dim), strides.of(x)
    return _view(emit("Gather", x, emit.cast(index, INT64), axis=axis), steps[:axis] + steps[axis + 1 :])


def _known_size(x: Operand, dim: int) -> int:
    if (size := x.shape[x.axis(dim)]) is None:
        raise CannotLower("the number of its results depends on a size that only a run can tell")
    return size


def _few(count: int) -> range:
    if count > MAX_PIECES:
        raise CannotLower(f"it has {count:,} results, and the limit is {MAX_PIECES:,}")
    return range(count)


@aten("split_with_sizes", "unsafe_split_with_sizes")
def _split_with_sizes(emit: Emitter, x: Operand, split_sizes: Sequence[Size], dim: int = 0) -> list[Operand]:
    axis = x.axis(dim)
    parts = emit.several(len(_few(len(split_sizes))), "Split", x, emit.vector(split_sizes), axis=axis)
    sizes = (size if isinstance(size, int) else None for size in split_sizes)
    return [
        _part(x, replace(y, known_shape=with_size(x.shape, axis, n)), axis) for y, n in zip(parts, sizes, strict=True)
    ]


@aten("split", "unsafe_split")
def _split(emit: Emitter, x: Operand, split_size: Size | Sequence[Size], dim: int = 0) -> list[Operand]:
    if isinstance(split_size, Sequence):
        return _split_with_sizes(emit, x, split_size, dim)
    if (count := len(emit.declared)) and (x.shape[x.axis(dim)] is None or isinstance(split_size, Operand)):
        return _equal_parts(emit, x, split_size, count, dim)
    size, each = _known_size(x, dim), int(split_size)
    return _split_with_sizes(emit, x, [min(each, size - k * each) for k in _few(-(-size // each))] or [0], dim)


@aten("chunk", "unsafe_chunk")
def _chunk(emit: Emitter, x: Operand, chunks: int, dim: int = 0) -> list[Operand]:
    each = emit.count("Div", emit.count("Add", size := emit.size(x, dim), chunks - 1), chunks)
    if isinstance(size, int):
        return _split(emit, x, each, dim)
    return _equal_parts(emit, x, each, len(emit.declared) or chunks, dim)


def _equal_parts(emit: Emitter, x: Operand, each: Size, count: int, dim: int) -> list[Operand]:
    """The last may be shorter. If a run's size needs more parts, they do not add up to it, and the run stops."""
    rest = emit.count("Sub", emit.size(x, dim), emit.count("Mul", each, count - 1))
    return _split_with_sizes(emit, x, [*(each for _ in _few(count - 1)), emit.count("Min", rest, each)], dim)


@aten("tensor_split")
def _tensor_split(emit: Emitter, x: Operand, sections: int | Sequence[Size], dim: int = 0) -> list[Operand]:
    if isinstance(sections, int):
        each, more = (emit.count(op, emit.size(x, dim), sections) for op in ("Div", "Mod"))
        sections = [
            emit.count("Add", emit.count("Mul", each, k), emit.count("Min", more, k)) for k in _few(sections)[1:]
        ]
    return [sliced(emit, x, dim, a, b) for a, b in zip([0, *sections], [*sections, END], strict=True)]


@aten("unbind")
def _unbind(emit: Emitter, x: Operand, dim: int = 0) -> list[Operand]:
    return [select(emit, x, dim, index) for index in _few(_known_size(x, dim))]


@aten("unfold")
def unfold(emit: Emitter, x: Operand, dimension: int, size: Size, step: int, *, dilation: int = 1) -> Operand:
    axis, steps = x.axis(dimension), strides.of(x)
    reach = emit.count("Mul", emit.count("Sub", size, 1), dilation)
    count = emit.count("Div", emit.count("Add", emit.count("Sub", emit.size(x, axis), reach), step - 1), step)
    starts = emit.unsqueeze(emit.times(emit.arange(count), step), 1)
    y = emit("Gather", x, emit("Add", starts, emit.times(emit.arange(size), dilation)), axis=axis)
    y = emit.permute(y, (*range(axis + 1), *range(axis + 2, x.rank + 1), axis + 1))
    return _view(y, (*steps[:axis], steps[axis] * step, *steps[axis + 1 :], steps[axis]))


@aten("diagonal")
def _diagonal(emit: Emitter, x: Operand, offset: int = 0, dim1: int = 0, dim2: int = 1) -> Operand:
    a, b, steps = x.axis(dim1), x.axis(dim2), strides.of(x)
    others = [axis for axis in range(x.rank) if axis not in (a, b)]
    y = sliced(emit, sliced(emit, emit.permute(x, (*others, a, b)), -2, max(-offset, 0)), -1, max(offset, 0))
    *outer, rows, columns = emit.sizes(y)
    places = emit.times(emit.arange(emit.count("Min", rows, columns)), emit.count("Add", columns, 1))
    y = emit("Gather", emit.reshape(y, [*outer, emit.product([rows, columns])]), places, axis=len(outer))
    return _view(y, (*(steps[axis] for axis in others), steps[a] + steps[b]))


@aten("as_strided")
def _as_strided(
    emit: Emitter, x: Operand, size: Sequence[Size], stride: Sequence[Size], storage_offset: Size | None = None
) -> Operand:
    steps = strides.of(x)
    order = sorted(range(x.rank), key=lambda axis: -steps[axis])
    if storage_offset not in (None, 0) or not strides.agree(x.shape, steps, strides.dense(x.shape, order)):
        raise CannotLower("it is implemented only for a tensor without gaps, and without an offset")
    places = emit.constant(0)
    for length, step in zip(size, stride, strict=True):
        places = emit("Add", emit.unsqueeze(places, -1), emit.times(emit.arange(length), step))
    y = emit("Gather", emit.reshape(emit.permute(x, order), [-1]), places, axis=0)
    return _view(y, [each if isinstance(each, int) else strides.FREE for each in stride])


def _scatter(
    view: Callable[..., Operand], emit: Emitter, x: Operand, src: Operand, *rest: Any, **named: Any
) -> Operand:
    return emit.scattered(x, view(emit, replace(emit.positions(x), strides=x.strides), *rest, **named), src)


aten("diagonal_scatter")(partial(_scatter, _diagonal))
aten("as_strided_scatter")(partial(_scatter, _as_strided))
