"""What the rules ask of their operands, and the activation that many end with."""

from collections.abc import Callable

from netloupe.io.lowering.builder import CannotLower
from netloupe.io.lowering.context import NodeContext

ACTIVATIONS: dict[str, Callable[[NodeContext, str], str]] = {
    "NONE": lambda _, x: x,
    "RELU": lambda node, x: node.emit("Relu", x),
    "RELU_N1_TO_1": lambda node, x: node.clipped(x, -1, 1),
    "RELU6": lambda node, x: node.clipped(x, 0, 6),
    "TANH": lambda node, x: node.emit("Tanh", x),
}


def activated(node: NodeContext, x: str) -> str:
    return node.choice("fused_activation_function", ACTIVATIONS, "NONE")(node, x)


def known(node: NodeContext, value: str, count: int | None = None) -> tuple[int, ...]:
    """The numbers of an operand that has to be a constant."""
    if (values := node.type_of(value).values) is None:
        raise CannotLower(f"it is implemented only if '{value}' is a short constant")
    if count is not None and len(values) != count:
        raise CannotLower(f"one of its operands holds {len(values)} numbers, where {count} are needed")
    return values


def sizes_of(node: NodeContext, value: str, rank: int) -> tuple[int, ...]:
    """The shape of a weight."""
    shape = node.type_of(value).static_shape
    if shape is None or len(shape) != rank or not all(shape):
        raise CannotLower(f"its operand '{value}' should have {rank} axes of fixed sizes")
    return shape


def as_declared(node: NodeContext, x: str) -> str:
    """Sizes or indices, in the type of the node's output."""
    return x if node.dtype == "int64" else node.emit.cast(x, "int32")
