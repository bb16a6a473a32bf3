"""Activations and arithmetic."""

from netloupe.io.formats.paddle.kernel import FLOAT, Kernel
from netloupe.io.lowering.builder import CannotLower

PLAIN = {"relu": "Relu", "sigmoid": "Sigmoid", "tanh": "Tanh", "exp": "Exp"}
BINARY = {"add": "Add", "sub": "Sub", "mul": "Mul", "div": "Div"}


def plain(op: str, kernel: Kernel) -> str:
    return kernel.emit(op, kernel.data())


def clipped(kernel: Kernel, x: str, limit: float) -> str:
    return kernel.emit("Clip", x, kernel.scalar(0), kernel.scalar(limit))


def hard_swish(kernel: Kernel, x: str, prefix: str = "") -> str:
    emit = kernel.emit
    offset, threshold, scale = (kernel.real(prefix + name) for name in ("offset", "threshold", "scale"))
    if (offset, threshold, scale) == (3, 6, 6):
        return emit("HardSwish", x)
    gate = clipped(kernel, emit("Add", x, kernel.scalar(offset)), threshold)
    return emit("Div", emit("Mul", x, gate), kernel.scalar(scale))


def hard_sigmoid(kernel: Kernel) -> str:
    return kernel.emit("HardSigmoid", kernel.data(), alpha=kernel.real("slope"), beta=kernel.real("offset"))


def swish(kernel: Kernel) -> str:
    emit, x = kernel.emit, kernel.data()
    return emit("Mul", x, emit("Sigmoid", _times(kernel, x, kernel.real("beta", 1))))


def gelu(kernel: Kernel) -> str:
    return kernel.emit("Gelu", kernel.data(), approximate="tanh" if kernel.flag("approximate") else "none")


def prelu(kernel: Kernel) -> str:
    emit, x, slopes = kernel.emit, kernel.data(), kernel.operand("Alpha")
    match mode := kernel.text("mode"):
        case "channel":
            return emit("PRelu", x, emit.along(slopes, 1, x, kernel.rank))
        case "all":
            return emit("PRelu", x, emit("Reshape", slopes, emit.integers([1])))
        case "element":
            shape = emit("Concat", emit.integers([-1]), emit("Shape", x, start=1), axis=0)
            return emit("PRelu", x, emit("Reshape", slopes, shape))
    raise CannotLower(f"a 'mode' of '{mode}' is not implemented")


def scale(kernel: Kernel) -> str:
    kernel.refuse("activation_type", "fuse_scaleact")
    emit, x = kernel.emit, kernel.data(dtype=None)
    dtype, numbers = FLOAT if kernel.dtype is None else kernel.dtype, (kernel.real("scale"), kernel.real("bias", 0))
    whole = all(number.is_integer() and abs(number) < 1 << 31 for number in numbers)
    if dtype != FLOAT and not (dtype.name in ("int32", "int64") and whole):
        raise CannotLower(f"scaling {dtype} by {numbers[0]} with a bias of {numbers[1]} is not implemented")
    factor, bias = (emit.constant(number, dtype) for number in numbers)
    if kernel.flag("bias_after_scale", True):
        return emit("Add", emit("Mul", x, factor), bias)
    return emit("Mul", emit("Add", x, bias), factor)


def dropout(kernel: Kernel) -> str:
    match implementation := kernel.text("dropout_implementation", "downgrade_in_infer"):
        case "downgrade_in_infer":
            return _times(kernel, kernel.data(), 1 - kernel.real("dropout_prob"))
        case "upscale_in_train":
            return kernel.data()
    raise CannotLower(f"a 'dropout_implementation' of '{implementation}' is not implemented")


def _times(kernel: Kernel, x: str, factor: float) -> str:
    return x if factor == 1 else kernel.emit("Mul", x, kernel.scalar(factor))


def binary(op: str, kernel: Kernel) -> str:
    kernel.refuse("fuse_scale")
    x = kernel.data(dtype=None)
    if kernel.dtype is not None and kernel.dtype.name not in ("float32", "int32", "int64"):
        raise CannotLower(f"arithmetic in {kernel.dtype} is not implemented")
    operands = [x, kernel.operand("Y", kernel.dtype)]
    ranks = [rank for value in operands if (rank := kernel.rank_of(value)) is not None]
    kernel.rank = max(ranks) if len(ranks) == 2 else None
    if (axis := kernel.integer("axis", -1)) != -1 and len(set(ranks := list(map(kernel.needed_rank, operands)))) > 1:
        low, high = sorted(ranks)
        if not 0 <= axis <= high - low:
            raise CannotLower(f"an operand of rank {low} does not fit one of rank {high} from axis {axis} on")
        if trailing := range(low, high - axis):
            smaller = ranks.index(low)
            operands[smaller] = kernel.emit("Unsqueeze", operands[smaller], kernel.emit.integers(trailing))
    return kernel.emit(op, *operands)


def activated_binary(op: str, kernel: Kernel) -> str:
    if (activation := kernel.text("act_type")) not in ("relu", "tanh"):
        raise CannotLower(f"an 'act_type' of '{activation}' is not implemented")
    kernel.operand("X")
    return kernel.emit(PLAIN[activation], binary(op, kernel))
