"""Operators that several formats have and ONNX lacks, each spelled in a few primitives."""

from collections.abc import Callable, Iterable, Sequence
from itertools import pairwise
from typing import Any

from netloupe.engine.arrays import is_float
from netloupe.io.lowering.context import END, NodeContext


def primitive(op: str, **attributes: Any) -> Callable[..., str]:
    """The rule for an operator that is one of ONNX's."""
    return lambda node, *inputs: node.emit(op, *inputs, **attributes)


def silu(node: NodeContext, x: str) -> str:
    return node.emit("Mul", x, node.emit("Sigmoid", x))


def floor_div(node: NodeContext, x: str, y: str) -> str:
    emit = node.emit
    if is_float(node.dtype):
        return emit("Floor", emit("Div", x, y))
    return emit("Div", emit("Sub", x, emit("Mod", x, y)), y)


def matrix_transpose(node: NodeContext, x: str, rank: int) -> str:
    """Swaps the last two axes. A vector stays as it is."""
    return node.emit("Transpose", x, perm=(*range(rank - 2), rank - 1, rank - 2)) if rank > 1 else x


def transposed_if(node: NodeContext, x: str, *flag: str) -> str:
    """A factor of a product, by a flag that may have several spellings."""
    return matrix_transpose(node, x, node.needed_rank(x)) if node.flag(node.spelling(*flag)) else x


def stack(node: NodeContext, parts: Iterable[str], axis: int) -> str:
    return node.emit("Concat", *(node.unsqueezed(part, axis) for part in parts), axis=axis)


def unstack(node: NodeContext, x: str, axis: int) -> list[str]:
    """One slice for each of the node's outputs."""
    return [node.squeezed(part, axis) for part in split(node, x, [1] * len(node.outputs), axis)]


def split(node: NodeContext, x: str, sizes: Sequence[int], axis: int) -> tuple[str, ...]:
    """A size of -1 stands for the rest of the axis."""
    emit = node.emit
    stated = emit.integers(sizes)
    if -1 in sizes:
        rest = emit("Sub", emit.size(x, axis), emit.integers([sum(sizes) + 1]))
        stated = emit("Where", emit.constant([size == -1 for size in sizes], bool), rest, stated)
    return emit.several(len(sizes), "Split", x, stated, axis=axis)


def split_at(node: NodeContext, x: str, cuts: Sequence[int], axis: int) -> list[str]:
    return [node.sliced(x, axis, *bounds) for bounds in pairwise((0, *cuts, END))]


def split_evenly(node: NodeContext, x: str, count: int, axis: int) -> tuple[str, ...]:
    """Unlike with ONNX's `num_outputs`, an axis that does not divide is an error."""
    sizes = node.emit("Div", node.emit.size(x, axis), node.emit.integers([count] * count))
    return node.emit.several(count, "Split", x, sizes, axis=axis)


def flip(node: NodeContext, x: str, axes: Sequence[int]) -> str:
    last, beyond = (node.emit.integers([bound] * len(axes)) for bound in (-1, -END))
    return node.emit("Slice", x, last, beyond, node.emit.integers(axes), last)


def pads_of_pairs(node: NodeContext, pairs: str) -> str:
    """From a before and an after for each axis to ONNX's `pads`: all befores, then all afters."""
    if (values := node.type_of(pairs).values) is not None:
        return node.emit.integers((*values[::2], *values[1::2]))
    return node.int64_vector(node.emit("Transpose", node.reshaped(pairs, -1, 2), perm=(1, 0)))
