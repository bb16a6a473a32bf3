"""Dense layers and embeddings, and the layers that reshape or merge."""

import re
from functools import reduce

from netloupe.engine.arrays import is_float
from netloupe.io.binary.dtypes import DTYPES
from netloupe.io.formats.keras.activations import finished
from netloupe.io.formats.keras.context import LayerContext
from netloupe.io.formats.keras.normalization import to_unit_length
from netloupe.io.lowering.builder import CannotLower

MERGES = {"Add": "Add", "Average": "Add", "Maximum": "Max", "Minimum": "Min", "Multiply": "Mul", "Subtract": "Sub"}


def dense(node: LayerContext) -> str:
    node.ignore("units")
    return finished(node, node.biased(node.emit("MatMul", node.floats, node.weight("kernel", 2))))


def einsum_dense(node: LayerContext) -> str:
    node.ignore("output_shape", "bias_axes")
    equation = node.text("equation")
    if not (terms := re.fullmatch(r"((?:\.{3})?[a-zA-Z]+),([a-zA-Z]+)->((?:\.{3})?[a-zA-Z]+)", equation)):
        raise CannotLower(f"its equation '{equation:.60}' is not implemented")
    y, letters = node.emit("Einsum", node.floats, node.weight("kernel", len(terms[2])), equation=equation), terms[3]
    if "." not in letters:
        node.gives(rank=len(letters))
    elif node.rank is not None:
        node.gives(rank=node.rank + len(letters) - len(terms[1]))
    return finished(node, node.biased(y))


def embedding(node: LayerContext) -> str:
    if node.flag("mask_zero"):
        raise CannotLower("mask_zero hides steps from later layers, and masks are not implemented")
    node.ignore("input_dim", "output_dim", "input_length")
    [indices] = node.operands(1)
    if node.first.dtype is None or node.first.dtype.name not in ("int32", "int64"):
        indices = node.emit.cast(indices, "int64")
    node.gives(dtype=node.computes_in, rank=None if node.rank is None else node.rank + 1)
    return node.emit("Gather", node.weight("embeddings", 2), indices)


def unchanged(node: LayerContext) -> str:
    """A layer that acts only in training."""
    node.ignore(*(key for key in node.attributes if key != "training"))
    return node.x


def augmentation(node: LayerContext) -> str:
    unchanged(node)
    return node.floats


def flatten(node: LayerContext) -> str:
    x = node.x
    if not node.is_channels_last and (rank := node.needed_rank(node.inputs[0])) > 2:
        x = node.emit("Transpose", x, perm=(0, *range(2, rank), 1))
    node.gives(rank=2)
    return node.emit("Flatten", x, axis=1)


def reshape(node: LayerContext) -> str:
    sizes = node.integers("target_shape", -1)
    node.gives(rank=len(sizes) + 1)
    return node.reshaped(node.x, 0, *sizes)


def permute(node: LayerContext) -> str:
    if sorted(order := (0, *node.integers("dims"))) != list(range(len(order))):
        raise CannotLower("its dims are not a permutation")
    node.gives(rank=len(order))
    return node.emit("Transpose", node.x, perm=order)


def repeat_vector(node: LayerContext) -> str:
    emit = node.emit
    node.gives(rank=3)
    return emit("Expand", node.unsqueezed(node.x, 1), emit.integers([1, node.integer("n", lowest=1), 1]))


def _merged(node: LayerContext) -> list[str]:
    values = [node.autocast(each) for each in node.inputs]
    dtypes = [dtype for each in values if (dtype := node.type_of(each).dtype) is not None]
    node.gives(dtype=next(filter(is_float, dtypes), dtypes[0] if dtypes else DTYPES["float32"]))
    return list(node.alike([node.converted(each, node.dtype) for each in values]))


def merge(node: LayerContext) -> str:
    """An input with fewer axes gains them after the batch, and not in front as in NumPy."""
    emit, values = node.emit, _merged(node)
    ranks = [node.rank_of(each) for each in values]
    most = max(filter(None, ranks), default=None)
    for place, rank in enumerate(ranks):
        if rank and most and rank < most:
            values[place] = emit("Unsqueeze", values[place], emit.integers(range(1, 1 + most - rank)))
    node.gives(rank=most)
    y = reduce(lambda a, b: emit(MERGES[node.op], a, b), values)
    return emit("Div", y, node.scalar(len(values))) if node.op == "Average" else y


def concatenate(node: LayerContext) -> str:
    values = _merged(node)
    node.gives(rank=next(filter(None, map(node.rank_of, values)), None))
    return node.emit("Concat", *values, axis=node.axis("axis", -1))


def dot(node: LayerContext) -> str:
    node.operands(2)
    values, ranks = _merged(node), [node.needed_rank(each) for each in node.inputs]
    axes = node.per_axis("axes", 2, lowest=-32, or_one=True)
    if max(ranks) > 12 or not all(-rank < axis < rank and axis for axis, rank in zip(axes, ranks, strict=True)):
        raise CannotLower(f"its axes cannot be {axes}")
    if node.flag("normalize"):
        values = [to_unit_length(node, each, [axis]) for each, axis in zip(values, axes, strict=True)]
    first, second = list("abcdefghijkl"[: ranks[0]]), list("amnopqrstuvw"[: ranks[1]])
    first[axes[0]] = second[axes[1]] = "z"
    kept = "".join(first + second[1:]).replace("z", "")
    y = node.emit("Einsum", *values, equation=f"{''.join(first)},{''.join(second)}->{kept}")
    node.gives(rank=max(len(kept), 2))
    return y if len(kept) > 1 else node.reshaped(y, -1, 1)


def merge_steps(node: LayerContext, x: str) -> str:
    """The first two axes as one batch."""
    emit = node.emit
    node.gives(rank=(rank := node.rank_of(x)) and rank - 1)
    return node.reshaped(x, -1, emit("Shape", x, start=2))


def part_steps(node: LayerContext, y: str, x: str) -> str:
    """That batch as the first two axes of `x` again."""
    emit = node.emit
    node.gives(dtype=node.type_of(y).dtype, rank=(rank := node.rank_of(y)) and rank + 1)
    return node.reshaped(y, emit("Shape", x, end=2), emit("Shape", y, start=1))
