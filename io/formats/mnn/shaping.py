"""Operators that move elements about, and those that compute shapes."""

import numpy as np

from netloupe.engine.model.graph import MAX_RANK
from netloupe.io.binary.dtypes import DTYPES
from netloupe.io.lowering.builder import CannotLower
from netloupe.io.lowering.composites import stack, unstack
from netloupe.io.lowering.context import END, NodeContext
from netloupe.io.lowering.spatial import channels_first, channels_last

INT32 = DTYPES["int32"]
# NC4HW4 is a packing in the runtime's memory, whose logical order is that of NCHW.
CHANNELS_LAST = {"NCHW": False, "NC4HW4": False, "NHWC": True}


def image(node: NodeContext, inputs: int = 1) -> str:
    """The first of at most so many inputs, which must have its channels first."""
    if CHANNELS_LAST.get(node.first.layout, True):
        raise CannotLower(f"it is not implemented for an input in the format {node.first.layout}")
    return node.operands(1, inputs)[0]


def moved(node: NodeContext, x: str, rank: int | None, to_last: bool) -> str:
    """`x` with its channels moved from the second axis to the last, or back."""
    if rank is None:
        raise CannotLower("it moves the channels of a tensor whose rank is not known before a run")
    return x if rank <= 2 else (channels_last if to_last else channels_first)(node.emit, x, rank - 2)


def constant(node: NodeContext) -> str:
    node.operands(0)
    shape, type = node.attributes.get("dims", ()), node["dataType"]
    dtype = DTYPES["float32" if type == "float16" else type]
    node.gives(dtype=dtype, layout=node["dataFormat"], rank=len(shape), length=shape[0] if shape else 1)
    if stored := node.optional("value", None):
        return stored
    node.gives(values=(values := tuple(node.attributes.get("int32s", ())) if dtype == INT32 else ()))
    return node.emit.constant(np.reshape(values, shape), dtype)


def convert(node: NodeContext) -> str:
    last, source = node.choice("dest", CHANNELS_LAST), node.first.layout
    if source not in CHANNELS_LAST:
        raise CannotLower(f"it is not implemented for an input in the format {source}")
    node.gives(layout=node["dest"], length=node.first.length)
    node.gives(values=node.first.values if node.first.rank in (0, 1) else None)
    return node.x if last == CHANNELS_LAST[source] else moved(node, node.x, node.first.rank, last)


def reshape(node: NodeContext) -> str:
    is_nhwc = node["dimType"] == "NHWC" and node.first.layout == "NC4HW4"
    rank: int | None
    if len(node.inputs) == 1:
        x, dims = node.x, node.attributes.get("dims", [])
        if is_nhwc:
            # Unlike a second input, `dims` is channels first even so: only the order of the elements is NHWC.
            if 0 in dims[1:] and len(dims) != node.first.rank:
                raise CannotLower("a 0 in 'dims' is not implemented for an NHWC reshape to another rank")
            dims = [*dims[:1], *dims[2:], *dims[1:2]]
        shape, rank = node.emit.integers(dims), len(dims)
    else:
        x, sizes = node.operands(2)
        shape, rank = node.int64_vector(sizes), node.type_of(sizes).length
    if rank is not None and rank > MAX_RANK:
        raise CannotLower(f"its result would have {rank} axes")
    node.gives(rank=rank, length=node.first.length if rank == 1 and node.first.rank in (0, 1) else None)
    if is_nhwc:
        return moved(node, node.emit("Reshape", moved(node, x, node.first.rank, True), shape), rank, False)
    return node.emit("Reshape", x, shape)


def flatten(node: NodeContext) -> str:
    x, emit, rank, first, last = node.x, node.emit, node.first.rank, node["axis"], node["endAxis"]
    if last == 0:
        node.gives(rank=2)
        return emit("Flatten", x, axis=first)
    node.gives(rank=rank and rank - last % rank + first % rank)
    after = [] if last == -1 else [emit("Shape", x, start=last + 1)]
    return emit("Reshape", x, emit("Concat", emit("Shape", x, end=first), emit.integers([-1]), *after, axis=0))


def _axes(node: NodeContext) -> tuple[int, ...]:
    if len(node.inputs) != 2:
        node.operands(1)
        return tuple(node.attributes.get("squeezeDims", ()))
    if (axes := node.type_of(node.inputs[1]).values) is None or node.attributes.get("squeezeDims"):
        raise CannotLower("its axes must be either 'squeezeDims' or a constant")
    return axes


def squeeze(node: NodeContext) -> str:
    axes, rank = _axes(node), node.first.rank
    node.gives(rank=rank - len(axes) if rank and axes else None, values=node.first.values)
    if rank == node.first.length == 1:
        node.gives(rank=0, length=1)
    return node.squeezed(node.inputs[0], *axes)


def unsqueeze(node: NodeContext) -> str:
    axes, rank = _axes(node), node.first.rank
    node.gives(rank=None if rank is None else rank + len(axes), length=1 if rank == 0 else None)
    node.gives(values=node.first.values)
    return node.emit("Unsqueeze", node.inputs[0], node.emit.integers(axes))


def transpose(node: NodeContext) -> str:
    x, permutation = node.operands(2)
    order = node.type_of(permutation).values
    if not order or sorted(order) != list(range(len(order))):
        raise CannotLower("its second input must be a constant permutation")
    node.gives(rank=len(order))
    return node.emit("Transpose", x, perm=order)


def permute(node: NodeContext) -> str:
    if sorted(order := node.integers("dims")) != list(range(node.first.rank or len(order) or 1)):
        raise CannotLower("its 'dims' are not an order of its input's axes")
    node.gives(rank=len(order))
    return node.emit("Transpose", node.x, perm=order)


def concat(node: NodeContext) -> str:
    lengths = [node.type_of(name).length for name in node.alike(node.inputs, 1)]
    node.gives(length=None if None in lengths or node.first.rank != 1 else sum(filter(None, lengths)))
    return node.emit("Concat", *node.inputs, axis=node["axis"])


def pack(node: NodeContext) -> str:
    rank, axis = node.first.rank, node["axis"]
    node.gives(rank=None if rank is None else rank + 1, length=len(node.inputs) if rank == 0 else None)
    return stack(node, node.alike(node.inputs), axis)


def unpack(node: NodeContext) -> list[str]:
    node.gives(rank=node.first.rank and node.first.rank - 1)
    return unstack(node, node.x, node["axis"])


def shape(node: NodeContext) -> str:
    emit, layout = node.emit, node.record["defaultDimentionFormat"]
    sizes = emit("Shape", node.x)
    if node.first.layout == "NC4HW4" and layout == "NHWC":
        if node.first.rank != 4:
            raise CannotLower("the NHWC shape of an NC4HW4 tensor is implemented for four axes only")
        sizes = emit("Gather", sizes, emit.integers([0, 2, 3, 1]))
    start, end = node["start"] if node.flag("hasStart") else 0, node["end"] if node.flag("hasEnd") else END
    if (start, end) != (0, END):
        sizes = emit("Slice", sizes, emit.integers([start]), emit.integers([end]))
    node.gives(dtype=INT32, rank=1, length=node.first.rank and len(range(node.first.rank)[start:end]))
    return emit.cast(sizes, "int32")


def size(node: NodeContext) -> str:
    node.gives(dtype=INT32, rank=0, length=1)
    return node.emit.cast(node.emit("Size", node.x), "int32")


def rank(node: NodeContext) -> str:
    node.gives(dtype=INT32, rank=0, length=1, values=None if node.first.rank is None else (node.first.rank,))
    return node.emit.cast(node.emit("Size", node.emit("Shape", node.x)), "int32")


def slice_tf(node: NodeContext) -> str:
    (x, begin, size), emit = node.operands(3), node.emit
    starts, sizes = node.type_of(begin).values, node.type_of(size).values
    if sizes and sizes[0] >= 0:
        node.gives(length=sizes[0])
    if starts and sizes and len(starts) == len(sizes) and min(starts) >= 0:
        ends = [END if count < 0 else start + count for start, count in zip(starts, sizes, strict=True)]
        return emit("Slice", x, emit.integers(starts), emit.integers(ends))
    begin, size, whole, zero = node.int64_vector(begin), node.int64_vector(size), emit("Shape", x), emit.integers([0])
    begin = emit("Where", emit("Less", begin, zero), emit("Add", begin, whole), begin)
    return emit("Slice", x, begin, emit("Where", emit("Less", size, zero), whole, emit("Add", begin, size)))
