"""Operators that sum up an axis, or choose from it."""

from dataclasses import replace

from netloupe.io.binary.dtypes import DTYPES
from netloupe.io.formats.paddle.casts import named_type
from netloupe.io.lowering.context import NodeContext

REDUCTIONS = ("Mean", "Sum", "Max", "Min", "Prod")


def reduce(op: str, node: NodeContext) -> str:
    node.require(out_dtype=-1)
    x, axes = node.data(dtype=None), () if node.flag("reduce_all") else node.integers("dim")
    return _reduced(node, op, x, axes, node.flag("keep_dim"))


def norm(node: NodeContext) -> str:
    node.require(porder=2.0, asvector=False)
    squares = _reduced(node, "SumSquare", node.data(), (node.axis("axis", -1),), node.flag("keepdim"))
    return node.emit("Sqrt", squares)


def _reduced(node: NodeContext, op: str, x: str, axes: tuple[int, ...], keeps: bool) -> str:
    """Paddle Lite has no scalars: one number is a vector."""
    emit, rank = node.emit, node.rank
    y = emit(f"Reduce{op}", x, *([emit.integers(axes)] if axes else []), keepdims=int(keeps))
    if keeps:
        return y
    left = (rank and rank - len(axes)) if axes else 0
    node.gives(rank=1 if left == 0 else left)
    return node.reshaped(y, 1) if left == 0 else y


def arg_max(node: NodeContext) -> str:
    node.refuse("flatten")
    x, axis, keeps = node.data(), node.axis("axis"), node.flag("keepdims") or node.rank == 1
    dtype = named_type(node, "dtype", DTYPES["int64"])
    node.gives(dtype=dtype, rank=node.rank and node.rank - (not keeps))
    return node.emit.cast(node.emit("ArgMax", x, axis=axis, keepdims=int(keeps)), dtype.name)


def top_k(node: NodeContext) -> tuple[str, str]:
    """The file sorts outputs by their roles, so the indices come first."""
    node.require(largest=True)
    x, count = node.data(), node.emit.integers([node.integer("k", lowest=1)])
    values, places = node.emit.several(2, "TopK", x, count, axis=node.axis("axis", -1))
    node.side_result, node.result = node.result, replace(node.result, dtype=DTYPES["int64"])
    return places, values
