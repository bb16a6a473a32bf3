"""Activations and arithmetic."""

from collections.abc import Callable

from netloupe.io.binary.dtypes import DTYPES
from netloupe.io.lowering.builder import CannotLower
from netloupe.io.lowering.context import FLOAT, NodeContext

PLAIN = {
    **{op.lower(): op for op in ("Relu", "Sigmoid", "Tanh", "Softsign", "Mish", "Exp", "Log", "Sqrt", "Reciprocal")},
    **{op.lower(): op for op in ("Abs", "Sign", "Floor", "Ceil", "Erf", "Sin", "Cos")},
}
BINARY = {op.lower(): op for op in ("Add", "Sub", "Mul", "Div", "Max", "Min", "Pow")}
COMPARISONS = {
    "equal": "Equal",
    "less_than": "Less",
    "less_equal": "LessOrEqual",
    "greater_than": "Greater",
    "greater_equal": "GreaterOrEqual",
}

# Those that are fused into a `scale`.
ACTIVATIONS: dict[str, Callable[[NodeContext, str], str]] = {
    "": lambda node, y: y,
    "relu": lambda node, y: node.emit("Relu", y),
    "relu6": lambda node, y: node.clipped(y, 0, node.real("alpha")),
    "leaky_relu": lambda node, y: node.emit("LeakyRelu", y, alpha=node.real("alpha")),
}


def plain(op: str, node: NodeContext) -> str:
    return node.emit(op, node.data())


def hard_swish(node: NodeContext, x: str, prefix: str = "") -> str:
    emit = node.emit
    offset, threshold, scale = (node.real(prefix + name) for name in ("offset", "threshold", "scale"))
    if (offset, threshold, scale) == (3, 6, 6):
        return emit("HardSwish", x)
    gate = node.clipped(emit("Add", x, node.scalar(offset)), 0, threshold)
    return emit("Div", emit("Mul", x, gate), node.scalar(scale))


def hard_sigmoid(node: NodeContext) -> str:
    return node.emit("HardSigmoid", node.data(), alpha=node.real("slope"), beta=node.real("offset"))


def swish(node: NodeContext) -> str:
    emit, x = node.emit, node.data()
    return emit("Mul", x, emit("Sigmoid", node.times(x, node.real("beta", 1))))


def softplus(node: NodeContext) -> str:
    node.require(beta=1.0, threshold=20.0)
    return node.emit("Softplus", node.data())


def clip(node: NodeContext) -> str:
    return node.clipped(node.data(), node.real("min"), node.real("max"))


def gelu(node: NodeContext) -> str:
    return node.emit("Gelu", node.data(), approximate="tanh" if node.flag("approximate") else "none")


def prelu(node: NodeContext) -> str:
    emit, x, slopes = node.emit, node.data(), node.operand("Alpha")
    match mode := node.text("mode"):
        case "channel":
            return emit("PRelu", x, emit.along(slopes, 1, x, node.rank))
        case "all":
            return emit("PRelu", x, node.reshaped(slopes, 1))
        case "element":
            shape = emit("Concat", emit.integers([-1]), emit("Shape", x, start=1), axis=0)
            return emit("PRelu", x, emit("Reshape", slopes, shape))
    raise CannotLower(f"a 'mode' of '{mode}' is not implemented")


def scale(node: NodeContext) -> str:
    node.refuse("fuse_scaleact")
    emit, x = node.emit, node.data(dtype=None)
    dtype, numbers = node.dtype, (node.real("scale"), node.real("bias", 0))
    whole = all(number.is_integer() and abs(number) < 1 << 31 for number in numbers)
    if dtype != FLOAT and not (dtype.name in ("int32", "int64") and whole):
        raise CannotLower(f"scaling {dtype} by {numbers[0]} with a bias of {numbers[1]} is not implemented")
    factor, bias = (node.scalar(number) for number in numbers)
    after = node.flag("bias_after_scale", True)
    y = emit("Add", emit("Mul", x, factor), bias) if after else emit("Mul", emit("Add", x, bias), factor)
    return node.choice("activation_type", ACTIVATIONS, "")(node, y)


def dropout(node: NodeContext) -> str:
    match implementation := node.text("dropout_implementation", "downgrade_in_infer"):
        case "downgrade_in_infer":
            return node.times(node.data(), 1 - node.real("dropout_prob"))
        case "upscale_in_train":
            return node.data()
    raise CannotLower(f"a 'dropout_implementation' of '{implementation}' is not implemented")


def binary(op: str, node: NodeContext) -> str:
    node.refuse("fuse_scale")
    x = node.data(dtype=None)
    if node.dtype.name not in ("float32", "int32", "int64"):
        raise CannotLower(f"arithmetic in {node.dtype} is not implemented")
    operands = [x, node.operand("Y", node.result.dtype)]
    node.broadcasts(*operands)
    if (axis := node.integer("axis", -1)) != -1 and len(set(ranks := list(map(node.needed_rank, operands)))) > 1:
        low, high = sorted(ranks)
        if not 0 <= axis <= high - low:
            raise CannotLower(f"an operand of rank {low} does not fit one of rank {high} from axis {axis} on")
        if trailing := range(low, high - axis):
            smaller = ranks.index(low)
            operands[smaller] = node.emit("Unsqueeze", operands[smaller], node.emit.integers(trailing))
    return node.emit(op, *operands)


def comparison(op: str, node: NodeContext) -> str:
    truth = binary(op, node)
    node.gives(dtype=DTYPES["bool"])
    return truth


def logical(op: str, node: NodeContext) -> str:
    operands = node.data("X", DTYPES["bool"]), node.operand("Y", DTYPES["bool"])
    node.broadcasts(*operands)
    return node.emit(op, *operands)


def where(node: NodeContext) -> str:
    x = node.data(dtype=None)
    return node.emit("Where", node.operand("Condition", DTYPES["bool"]), x, node.operand("Y", node.result.dtype))


def activated_binary(op: str, node: NodeContext) -> str:
    if (activation := node.text("act_type")) not in ("relu", "tanh"):
        raise CannotLower(f"an 'act_type' of '{activation}' is not implemented")
    node.operand("X")
    return node.emit(PLAIN[activation], binary(op, node))
