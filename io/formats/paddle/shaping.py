"""Operators that move elements of any type."""

from netloupe.io.binary.dtypes import DTYPES
from netloupe.io.lowering import composites
from netloupe.io.lowering.builder import CannotLower
from netloupe.io.lowering.context import END, NodeContext


def sizes_of(node: NodeContext, attribute: str, whole: str, parts: str) -> tuple[str, int | None]:
    """A vector and its length: from the input with a variable for each number, or that with one, or the attribute."""
    emit, vector = node.emit, node.optional(whole, None)
    if numbers := node.role(parts):
        return emit("Concat", *(emit.cast(node.flat(number), "int64") for number in numbers), axis=0), len(numbers)
    if vector:
        return emit.cast(vector, "int64"), node.type_of(vector).size(0)
    fixed = node.integers(attribute, -END - 1, END)
    return emit.integers(fixed), len(fixed)


def concat(node: NodeContext) -> str:
    parts = node.alike(node.role("X"))
    node.gives(dtype=next((dtype for part in parts if (dtype := node.type_of(part).dtype) is not None), None))
    node.gives(rank=next(filter(None, map(node.rank_of, parts)), None))
    return node.emit("Concat", *parts, axis=node.axis("axis", 0))


def split(node: NodeContext) -> tuple[str, ...]:
    x, axis = node.data(dtype=None), node.axis("axis", 0)
    sections, equal_parts = node.integers("sections", lowest=-1), node.integer("num", 0)
    count = equal_parts if equal_parts > 0 else len(sections)
    if count != len(node.outputs) or not count:
        raise CannotLower(f"it makes {count} parts, but has {len(node.outputs)} outputs")
    return (
        composites.split_evenly(node, x, count, axis) if equal_parts > 0 else composites.split(node, x, sections, axis)
    )


def reshape(node: NodeContext) -> str:
    x = node.data(dtype=None)
    node.integers("shape", lowest=-1)
    shape, rank = sizes_of(node, "shape", "Shape", "ShapeTensor")
    node.gives(rank=rank)
    return node.emit("Reshape", x, shape)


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
    node.gives(dtype=DTYPES["int32"], shape=(node.rank_of(x),))
    return node.emit.cast(node.emit("Shape", x), "int32")


def slice(node: NodeContext) -> str:
    emit, x, axes = node.emit, node.data("Input", None), node.integers("axes")
    names = ("starts", "ends", "strides") if node.op == "strided_slice" else ("starts", "ends")
    bounds = [sizes_of(node, name, f"{name.title()}Tensor", f"{name.title()}TensorList") for name in names]
    if not axes or any(count not in (None, len(axes)) for _, count in bounds):
        raise CannotLower("it needs a start and an end for each of its 'axes'")
    starts, ends, *steps = (vector for vector, _ in bounds)
    y = emit("Slice", x, starts, ends, emit.integers(axes), *steps)
    if not (dropped := node.integers("decrease_axis")):
        return y
    left = node.needed_rank(x) - len(dropped)
    node.gives(rank=max(left, 1))
    return emit("Squeeze", y, emit.integers(dropped)) if left else node.reshaped(y, 1)


def squeeze(node: NodeContext) -> str:
    x, axes = node.data(dtype=None), node.integers("axes")
    node.gives(rank=node.rank - len(axes) if node.rank and axes else None)
    return node.squeezed(x, *axes)


def unsqueeze(node: NodeContext) -> str:
    """Each axis counts in the result of those before it."""
    x, axes = node.data(dtype=None), node.integers("axes")
    node.gives(rank=None if node.rank is None else node.rank + len(axes))
    for axis in axes:
        x = node.unsqueezed(x, axis)
    return x


def stack(node: NodeContext) -> str:
    parts, axis = node.alike(node.role("X")), node.integer("axis", 0)
    first = node.type_of(parts[0])
    node.gives(dtype=first.dtype, rank=None if first.rank is None else first.rank + 1)
    return composites.stack(node, parts, axis)


def unstack(node: NodeContext) -> list[str]:
    x, axis = node.data(dtype=None), node.axis("axis", 0)
    node.gives(rank=node.rank and node.rank - 1)
    return composites.unstack(node, x, axis)


def gather(node: NodeContext) -> str:
    return node.emit("Gather", node.data(dtype=None), node.flat(node.operand("Index", None)), axis=node.axis("axis", 0))


def flip(node: NodeContext) -> str:
    return composites.flip(node, node.data(dtype=None), node.integers("axis"))


def roll(node: NodeContext) -> str:
    emit, x, axes, shifts = node.emit, node.data(dtype=None), node.integers("axis"), node.integers("shifts")
    if not axes or len(axes) != len(shifts):
        raise CannotLower("it needs an 'axis' for each of its 'shifts'")
    for axis, shift in zip(axes, shifts, strict=True):
        cut = emit("Mod", emit.integers([-shift]), emit.size(x, axis))
        x = emit("Concat", node.sliced(x, axis, cut), node.sliced(x, axis, 0, cut), axis=axis)
    return x


def shuffle_channels(node: NodeContext) -> str:
    emit, x = node.emit, node.data()
    groups = emit("Concat", emit.integers([0, node.integer("group", lowest=1), -1]), emit("Shape", x, start=2), axis=0)
    return emit("Reshape", emit("Transpose", emit("Reshape", x, groups), perm=(0, 2, 1, 3, 4)), emit("Shape", x))


def shuffle_pixels(node: NodeContext) -> str:
    return node.emit("DepthToSpace", node.data(), blocksize=node.integer("upscale_factor", lowest=1), mode="CRD")
