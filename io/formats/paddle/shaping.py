"""Operators that move elements of any type."""

from netloupe.io.binary.dtypes import DTYPES
from netloupe.io.lowering.builder import CannotLower
from netloupe.io.lowering.context import NodeContext


def concat(node: NodeContext) -> str:
    parts = node.alike(node.role("X"))
    node.gives(dtype=next((dtype for part in parts if (dtype := node.type_of(part).dtype) is not None), None))
    node.gives(rank=next(filter(None, map(node.rank_of, parts)), None))
    return node.emit("Concat", *parts, axis=node.axis("axis", 0))


def split(node: NodeContext) -> tuple[str, ...]:
    emit, x, axis = node.emit, node.data(dtype=None), node.axis("axis", 0)
    sections, equal_parts = node.integers("sections", lowest=-1), node.integer("num", 0)
    count = equal_parts if equal_parts > 0 else len(sections)
    if count != len(node.outputs) or not count:
        raise CannotLower(f"it makes {count} parts, but has {len(node.outputs)} outputs")
    if equal_parts > 0:
        sizes = emit("Div", emit.size(x, axis), emit.integers([count] * count))
    elif -1 in sections:
        raise CannotLower("a size of -1 in 'sections' is not implemented")
    else:
        sizes = emit.integers(sections)
    return emit.several(count, "Split", x, sizes, axis=axis)


def reshape(node: NodeContext) -> str:
    emit, x, whole = node.emit, node.data(dtype=None), node.role("Shape")
    if sizes := node.role("ShapeTensor"):
        node.gives(rank=len(sizes))
        shape = emit("Concat", *(emit.cast(node.flat(size), "int64") for size in sizes), axis=0)
    elif whole:
        node.gives(rank=node.type_of(whole[0]).size(0))
        shape = emit.cast(node.operand("Shape", None), "int64")
    else:
        fixed = node.integers("shape", lowest=-1)
        node.gives(rank=len(fixed))
        shape = emit.integers(fixed)
    return emit("Reshape", x, shape)


def flatten(node: NodeContext) -> str:
    emit, x = node.emit, node.data(dtype=None)
    rank, start, stop = node.needed_rank(x), node.axis("start_axis"), node.axis("stop_axis")
    if not 0 <= start <= stop < rank:
        raise CannotLower(f"axes {start} to {stop} of {rank} cannot be merged")
    node.gives(rank=rank - (stop - start))
    shape = emit.integers([0] * start + [-1])
    return emit(
        "Reshape", x, shape if stop == rank - 1 else emit("Concat", shape, emit("Shape", x, start=stop + 1), axis=0)
    )


def transpose(node: NodeContext) -> str:
    x, order = node.data(dtype=None), node.integers("axis")
    if not order or sorted(order) != list(range(node.rank or len(order))):
        raise CannotLower(f"its attribute 'axis' is {list(order)!r:.60}, which is not an order of its input's axes")
    node.gives(rank=len(order))
    return node.emit("Transpose", x, perm=order)


def shape(node: NodeContext) -> str:
    x = node.operand("Input", None)
    node.gives(dtype=DTYPES["int32"], rank=1)
    return node.emit.cast(node.emit("Shape", x), "int32")


def slice(node: NodeContext) -> str:
    emit, x = node.emit, node.data("Input", None)
    bounds = [node.integers(name, -(1 << 63), (1 << 63) - 1) for name in ("starts", "ends", "axes")]
    if len(set(map(len, bounds))) > 1 or not bounds[0]:
        raise CannotLower("it needs a start and an end for each of its 'axes'")
    y = emit("Slice", x, *map(emit.integers, bounds))
    if not (dropped := node.integers("decrease_axis")):
        return y
    left = node.needed_rank(x) - len(dropped)
    node.gives(rank=max(left, 1))
    return emit("Squeeze", y, emit.integers(dropped)) if left else emit("Reshape", y, emit.integers([1]))
