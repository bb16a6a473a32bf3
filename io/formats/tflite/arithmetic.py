"""Elementwise operators, products and reductions."""

from netloupe.io.formats.tflite.operands import activated, as_declared, known, sizes_of
from netloupe.io.lowering.builder import CannotLower
from netloupe.io.lowering.composites import transposed_if
from netloupe.io.lowering.context import NodeContext


def unary(op: str, node: NodeContext, x: str) -> str:
    return node.emit(op, x)


def binary(op: str, node: NodeContext, x: str, y: str) -> str:
    return activated(node, node.emit(op, *node.alike((x, y))))


def add_n(node: NodeContext, *terms: str) -> str:
    total, *others = node.alike(terms)
    for term in others:
        total = node.emit("Add", total, term)
    return total


def square(node: NodeContext, x: str) -> str:
    return node.emit("Mul", x, x)


def floor_mod(node: NodeContext, x: str, y: str) -> str:
    emit = node.emit
    if node.dtype.kind != "f":
        return emit("Mod", x, y)
    rest, zero = emit("Mod", x, y, fmod=1), node.scalar(0)
    is_opposite = emit("Less", emit("Mul", emit("Sign", rest), y), zero)
    return emit("Where", is_opposite, emit("Add", rest, y), rest)


def gelu(node: NodeContext, x: str) -> str:
    return node.emit("Gelu", x, approximate="tanh" if node.flag("approximate") else "none")


def cast(node: NodeContext, x: str) -> str:
    return node.emit("CastLike", x, node.scalar(0))


def dequantize(node: NodeContext, x: str) -> str:
    """Integers have their real values by now. Float16 is widened."""
    return x if node.type_of(x).dtype == node.dtype else node.emit.cast(x, "float32")


def select(node: NodeContext, condition: str, x: str, y: str) -> str:
    """A vector picks whole rows."""
    if node.op == "SELECT" and node.rank_of(condition) == 1:
        condition = node.emit.along(condition, 0, x, node.needed_rank(x))
    return node.emit("Where", condition, x, y)


def l2_normalization(node: NodeContext, x: str) -> str:
    length = node.emit("Sqrt", node.emit("ReduceSum", square(node, x), node.emit.integers([-1])))
    return node.emit("Div", x, node.emit("Max", length, node.scalar(1e-6)))


def fully_connected(node: NodeContext, x: str, weights: str, bias: str = "") -> str:
    node.require(weights_format=0)
    emit, (_, width) = node.emit, sizes_of(node, weights, 2)
    if node.flag("keep_num_dims") and node.rank_of(x) != 2:
        y = emit("MatMul", x, emit("Transpose", weights, perm=(1, 0)))
        return activated(node, node.plus(y, bias))
    if (node.rank_of(x), node.type_of(x).size(1)) != (2, width):
        x = node.reshaped(x, -1, width)
    return activated(node, emit("Gemm", *filter(None, (x, weights, bias)), transB=1))


def batch_matmul(node: NodeContext, x: str, y: str) -> str:
    return node.emit("MatMul", transposed_if(node, x, "adj_x"), transposed_if(node, y, "adj_y"))


def reduce(op: str, node: NodeContext, x: str, axes: str) -> str:
    values, rank = node.type_of(axes).values, node.rank_of(x)
    if values and rank:
        if not all(-rank <= axis < rank for axis in values):
            raise CannotLower(f"its axes cannot be {list(values)}")
        axes = node.emit.integers(sorted({axis % rank for axis in values}))  # They may repeat.
    else:
        axes = node.int64_vector(axes)
    return node.emit(op, x, axes, keepdims=int(node.flag("keep_dims")), noop_with_empty_axes=int(not values))


def arg_extreme(op: str, node: NodeContext, x: str, axis: str) -> str:
    return as_declared(node, node.emit(op, x, axis=known(node, axis, 1)[0], keepdims=0))


def top_k(node: NodeContext, x: str, k: str) -> tuple[str, str]:
    values, indices = node.emit.several(2, "TopK", x, node.int64_vector(k))
    return values, node.emit("CastLike", indices, node.emit.constant(0, node.declared(1).dtype or "int32"))


def cumulative_sum(node: NodeContext, x: str, axis: str) -> str:
    return node.emit("CumSum", x, axis, exclusive=int(node.flag("exclusive")), reverse=int(node.flag("reverse")))
