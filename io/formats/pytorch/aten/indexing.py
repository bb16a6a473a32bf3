"""Reading and writing by indices."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial, reduce

from netloupe.io.binary.dtypes import DTYPES
from netloupe.io.formats.pytorch.aten.arithmetic import choose
from netloupe.io.formats.pytorch.aten.emitter import Emitter
from netloupe.io.formats.pytorch.aten.movement import cat
from netloupe.io.formats.pytorch.aten.operands import BOOL, INT64, Operand, Scalar, Size
from netloupe.io.formats.pytorch.aten.table import aten
from netloupe.io.formats.pytorch.aten.views import sliced

Indices = Sequence[Operand | None]
MASKS = (BOOL, DTYPES["uint8"])


def _places(emit: Emitter, mask: Operand) -> Operand:
    return replace(emit("NonZero", emit.cast(mask, BOOL)), known_shape=(mask.rank, None))


aten("nonzero")(lambda emit, x: emit.swap(_places(emit, x)))


@aten("nonzero_numpy")
def _coordinates(emit: Emitter, mask: Operand) -> list[Operand]:
    places = _places(emit, mask)
    return [emit("Gather", places, emit.constant(axis), axis=0) for axis in range(mask.rank)]


@aten("index", "_unsafe_index")
def _index(emit: Emitter, x: Operand, indices: Indices) -> Operand:
    """As in NumPy, the indices' axes stand where those that they index stood, or first if those lie apart."""
    by_axis: list[Operand | None] = []
    for each in indices:
        by_axis += _coordinates(emit, each) if each is not None and each.dtype in MASKS else [each]
    given = {x.axis(axis): emit.cast(each, INT64) for axis, each in enumerate(by_axis) if each is not None}
    axes = list(given)
    if len(axes) == 1:
        return emit("Gather", x, given[axes[0]], axis=axes[0])
    whole = reduce(partial(emit, "Add"), given.values())
    joined = emit("Concat", *(emit.unsqueeze(emit.expand_like(each, whole), -1) for each in given.values()), axis=-1)
    others = [axis for axis in range(x.rank) if axis not in given]
    y = emit("GatherND", emit.permute(x, (*axes, *others)), joined)
    y = replace(y, known_shape=(*whole.shape, *(x.shape[axis] for axis in others)))
    before, n = axes[0] if axes[-1] - axes[0] < len(axes) else 0, whole.rank
    return emit.permute(y, (*range(n, n + before), *range(n), *range(n + before, y.rank)))


@aten("index_put", "_unsafe_index_put", "_index_put_impl")
def _index_put(
    emit: Emitter, x: Operand, indices: Indices, values: Operand, accumulate: bool = False, unsafe: bool = False
) -> Operand:
    values, mask = emit.cast(values, x.dtype), indices[0]
    if len(indices) == 1 and mask is not None and mask.dtype in MASKS and set(values.shape) <= {1} and not accumulate:
        return choose(emit, emit.unsqueeze(mask, *range(mask.rank, x.rank)), emit.reshape(values, []), x)
    positions = _index(emit, emit.positions(x), indices)
    values = emit.squeeze(values, *range(values.rank - positions.rank))
    return emit.scattered(x, positions, values, **({"reduction": "add"} if accumulate else {}))


@aten("index_select")
def _index_select(emit: Emitter, x: Operand, dim: int, index: Operand) -> Operand:
    if not x.rank:
        return x
    return emit("Gather", x, index if index.rank else emit.unsqueeze(index, 0), axis=x.axis(dim))


def _along(x: Operand, dim: int, index: Operand) -> Indices:
    return [*[None] * x.axis(dim), index]


aten("index_copy")(lambda emit, x, dim, index, source: _index_put(emit, x, _along(x, dim, index), source))
aten("index_fill")(lambda emit, x, dim, index, value: _index_put(emit, x, _along(x, dim, index), value))


@aten("index_add")
def _index_add(emit: Emitter, x: Operand, dim: int, index: Operand, source: Operand, alpha: Scalar = 1) -> Operand:
    return _index_put(emit, x, _along(x, dim, index), emit.times(source, alpha), accumulate=True)


@aten("masked_select")
def _masked_select(emit: Emitter, x: Operand, mask: Operand) -> Operand:
    whole = emit("Or", emit.cast(x, BOOL), mask)
    return _index(emit, emit.expand_like(x, whole), [emit.expand_like(mask, whole)])


@aten("masked_scatter")
def _masked_scatter(emit: Emitter, x: Operand, mask: Operand, source: Operand) -> Operand:
    x = emit.expand_like(x, emit("Or", emit.cast(x, BOOL), mask))
    positions = _masked_select(emit, emit.positions(x), mask)
    return emit.scattered(x, positions, emit.slice(emit.reshape(source, [-1]), 0, 0, emit.size(positions, 0)))


@aten("gather")
def _gather(emit: Emitter, x: Operand, dim: int, index: Operand, sparse_grad: bool = False) -> Operand:
    return replace(emit("GatherElements", x, index, axis=x.axis(dim)), known_shape=index.shape)


aten("take")(lambda emit, x, index: emit("Gather", emit.reshape(x, [-1]), index, axis=0))


@aten("scatter")
def _scatter(
    emit: Emitter,
    x: Operand,
    dim: int,
    index: Operand,
    src: Scalar = 0,
    reduce: str | None = None,
    value: Scalar | None = None,
) -> Operand:
    updates = emit.cast(src if value is None else value, x.dtype)
    if not updates.rank:
        updates = emit.expand_like(updates, index)
    elif None in index.shape or updates.shape != index.shape:
        updates = emit("Slice", updates, emit.vector([0] * index.rank), emit("Shape", index))
    reduction = {
        None: "none",
        "add": "add",
        "multiply": "mul",
        "sum": "add",
        "prod": "mul",
        "amax": "max",
        "amin": "min",
    }
    return emit("ScatterElements", x, index, updates, axis=x.axis(dim), reduction=reduction[reduce])


aten("scatter_add")(lambda emit, x, dim, index, src: _scatter(emit, x, dim, index, src, "add"))


@aten("scatter_reduce")
def _scatter_reduce(
    emit: Emitter, x: Operand, dim: int, index: Operand, src: Operand, reduce: str, include_self: bool = True
) -> Operand:
    if not include_self:
        x = _scatter(emit, x, dim, index, src if reduce in ("amax", "amin") else int(reduce == "prod"))
    return _scatter(emit, x, dim, index, src, reduce)


@aten("slice_scatter")
def _slice_scatter(
    emit: Emitter,
    x: Operand,
    src: Operand,
    dim: int = 0,
    start: Size | None = None,
    end: Size | None = None,
    step: Size = 1,
) -> Operand:
    axis, src = x.axis(dim), emit.cast(src, x.dtype)
    if (
        step == 1
        and isinstance(start, int | None)
        and isinstance(end, int | None)
        and (size := x.shape[axis]) is not None
    ):
        first, last, _ = slice(start, end).indices(size)
        parts = [emit.slice(x, axis, 0, first), src, emit.slice(x, axis, max(first, last), size)]
        return cat(emit, [each for each in parts if each.shape[axis] != 0] or [x], axis)
    places = sliced(emit, emit.arange(emit.size(x, axis)), 0, start, end, step)
    places = emit.expand_like(emit.unsqueeze(places, *range(1, x.rank - axis)), src)
    return emit("ScatterElements", x, places, src, axis=axis)


@aten("select_scatter")
def _select_scatter(emit: Emitter, x: Operand, src: Operand, dim: int, index: Size) -> Operand:
    start = emit.count("Mod", index, emit.size(x, dim))
    return _slice_scatter(emit, x, emit.unsqueeze(src, x.axis(dim)), dim, start, emit.count("Add", start, 1))


@aten("one_hot")
def _one_hot(emit: Emitter, x: Operand, num_classes: Size = -1) -> Operand:
    count = emit.apply("Add", emit("ReduceMax", x, keepdims=0), 1) if num_classes == -1 else num_classes
    return emit.cast(emit("Equal", emit.unsqueeze(x, -1), emit.arange(count)), INT64)
