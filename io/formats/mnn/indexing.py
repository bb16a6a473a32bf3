"""Operators that pick, repeat or place elements by numbers that other tensors hold."""

from dataclasses import replace
from itertools import pairwise

import numpy as np

from netloupe.engine.model.graph import MAX_RANK
from netloupe.io.formats.mnn.shaping import INT32, image
from netloupe.io.lowering import composites
from netloupe.io.lowering.builder import CannotLower
from netloupe.io.lowering.context import END, NodeContext


def _axis(node: NodeContext, name: str, default: int) -> int:
    """From an optional input."""
    if not name:
        return default
    if len(values := node.type_of(name).values or ()) != 1:
        raise CannotLower("its axis must be a constant")
    return values[0]


def split(node: NodeContext) -> tuple[str, ...]:
    (x, given), emit, axis, count = node.operands(1, 2), node.emit, node["axis"], len(node.outputs)
    points = node.integers("slicePoints")
    if node["sourceType"] == "CAFFE":
        points = (*(end - start for start, end in pairwise((0, *points[: count - 1]))), -1)
    elif given:
        if not (points := node.type_of(given).values or ()):
            return emit.several(count, "Split", x, node.int64_vector(given), axis=axis)
    elif len(points) == 1 and node["sourceType"] == "TORCH":
        points = (*points * (count - 1), -1)
    elif len(points) <= 1:
        return composites.split_evenly(node, x, count, axis)
    if len(points) != count or points.count(-1) > 1 or min(points) < -1:
        raise CannotLower(f"its sizes do not describe its {count} outputs")
    return composites.split(node, x, points, axis)


def strided_slice(node: NodeContext) -> str:
    emit, (x, *bounds) = node.emit, node.operands(3, 5)
    if not node.choice("fromType", {0: False, 1: True}):
        return _masked_slice(node)
    known = [node.type_of(name).values for name in bounds]
    if node.first.rank == 1 and node.first.length and known[0] and known[1] and (not bounds[3] or known[3] == (1,)):
        node.gives(length=len(range(node.first.length)[known[0][0] : known[1][0]]))
    return emit("Slice", x, *(node.int64_vector(name) for name in bounds if name))


def _masked_slice(node: NodeContext) -> str:
    """TensorFlow's, in which a bit for each axis overrides its bounds."""
    node.require(ellipsisMask=0, newAxisMask=0)
    emit, (x, begin, end, stride) = node.emit, node.operands(4)
    if not (steps := node.type_of(stride).values) or 0 in steps:
        raise CannotLower("its strides must be a constant without zeros")
    no_begin, no_end, dropped = (
        np.array([node[name] >> axis & 1 for axis in range(len(steps))], bool)
        for name in ("beginMask", "endMask", "shrinkAxisMask")
    )
    steps = tuple(np.where(dropped, 1, steps).tolist())
    first, last = emit.integers(-(step < 0) for step in steps), emit.integers(np.sign(steps) * END)
    begin = emit("Where", emit.constant(no_begin, bool), first, node.int64_vector(begin))
    end = emit("Where", emit.constant(no_end | dropped, bool), last, node.int64_vector(end))
    y = emit("Slice", x, begin, end, emit.integers(range(len(steps))), emit.integers(steps))
    known = [node.type_of(name).values for name in node.inputs[1:3]]
    if node.first.rank == 1 and node.first.length and known[0] and known[1]:
        kept = slice(None if no_begin[0] else known[0][0], None if no_end[0] else known[1][0], steps[0])
        node.gives(length=1 if dropped[0] else len(range(node.first.length)[kept]))
    if not dropped.any():
        return y
    axes = np.flatnonzero(dropped).tolist()
    node.gives(rank=node.first.rank and node.first.rank - len(axes))
    y = emit("Slice", y, emit.integers([0] * len(axes)), emit.integers([1] * len(axes)), emit.integers(axes))
    return emit("Squeeze", y, emit.integers(axes))


def gather(node: NodeContext) -> str:
    x, places, axis = node.operands(2, 3)
    picks = node.type_of(places)
    rank = None if picks.rank is None or node.first.rank is None else node.first.rank + picks.rank - 1
    node.gives(rank=rank, length=picks.length if node.first.rank == 1 else None)
    axis_of_table = node.integer("axis", 0) if node.record["main_type"] == "Axis" else 0
    return node.emit("Gather", x, places, axis=_axis(node, axis, axis_of_table))


def gather_elements(node: NodeContext) -> str:
    x, places, axis = node.operands(2, 3)
    return node.emit("GatherElements", x, places, axis=_axis(node, axis, 0))


def scatter(node: NodeContext) -> str:
    emit, (places, updates, _, x) = node.emit, node.operands(4)
    reduction = node.choice("opType", {-1: "none", "ADD": "add", "MUL": "mul"}, -1)
    target = node.type_of(x)
    node.gives(dtype=target.dtype, rank=target.rank, layout=target.layout)
    return emit("ScatterND", x, emit.cast(places, "int64"), updates, reduction=reduction)


def select(node: NodeContext) -> str:
    emit, (condition, a, b) = node.emit, node.operands(3)
    node.gives(dtype=node.type_of(node.alike((a, b))[0]).dtype)
    node.broadcasts(*node.inputs)
    node.gives(length=node.first.length if node.first.length != 1 else None)
    return emit("Where", emit.cast(condition, "bool"), a, b)


def top_k(node: NodeContext) -> tuple[str, str]:
    emit, (x, count, axis) = node.emit, node.operands(2, 3)
    settings = {"axis": _axis(node, axis, -1), "largest": int(node.flag("largest", True))}
    values, places = emit.several(2, "TopK", x, node.int64_vector(count), **settings)
    node.side_result = replace(node.result, dtype=INT32)
    return values, emit.cast(places, "int32")


def arg_extreme(node: NodeContext) -> str:
    if node.first.layout == "NC4HW4":
        raise CannotLower("Caffe's form, on an input in the format NC4HW4, is not implemented")
    node.gives(dtype=INT32, rank=node.first.rank and node.first.rank - 1)
    return node.emit.cast(node.emit(node.op, node.x, axis=node["axis"], keepdims=0), "int32")


def cumulative_sum(node: NodeContext) -> str:
    settings = {name: int(node.flag(name)) for name in ("exclusive", "reverse")}
    return node.emit("CumSum", *node.operands(2), **settings)


def padding(node: NodeContext) -> str:
    emit, (x, amounts, value) = node.emit, node.operands(2, 3)
    mode = node.choice("mode", {"CONSTANT": "constant", "REFLECT": "reflect", "EDGE": "edge"}, "CONSTANT")
    return emit(
        "Pad", x, composites.pads_of_pairs(node, amounts), *([node.reshaped(value)] if value else []), mode=mode
    )


def tile(node: NodeContext) -> str:
    x, repeats = node.operands(2)
    return node.emit("Tile", x, node.int64_vector(repeats))


def broadcast(node: NodeContext) -> str:
    x, shape = node.operands(2)
    rank, length = node.first.rank, node.type_of(shape).length
    node.gives(rank=None if rank is None or length is None else max(rank, length))
    return node.emit("Expand", x, node.int64_vector(shape))


def fill(node: NodeContext) -> str:
    shape, value = node.operands(2)
    sizes = node.first.values
    node.gives(dtype=node.type_of(value).dtype, rank=node.first.length, length=sizes[0] if sizes else None)
    return node.emit("Expand", node.reshaped(value), node.int64_vector(shape))


def arange(node: NodeContext) -> str:
    node.gives(rank=1)
    return node.emit("Range", *(node.reshaped(name) for name in node.operands(3)))


def expand_dims(node: NodeContext) -> str:
    (x, axis), rank = node.operands(1, 2), node.first.rank
    node.gives(rank=None if rank is None else rank + 1, length=1 if rank == 0 else None)
    place = _axis(node, axis, node.integer("axis", 0, -MAX_RANK, MAX_RANK))
    return node.unsqueezed(x, place)


def depth_to_space(node: NodeContext) -> str:
    mode = node.choice("mode", {"DCR": "DCR", "CRD": "CRD"})
    return node.emit("DepthToSpace", image(node), blocksize=node.integer("blockSize", lowest=1), mode=mode)
