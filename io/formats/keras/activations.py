"""Activation functions, by name and as layers."""

from collections.abc import Callable, Sequence

from netloupe.io.formats.keras.context import LayerContext
from netloupe.io.lowering.composites import primitive, silu

Function = Callable[[LayerContext, str], str]


def hard_sigmoid_slope(node: LayerContext) -> float:
    return 1 / 6 if node.layer.version >= 3 else 0.2


def _above(node: LayerContext, x: str, threshold: float, size: str = "") -> str:
    return node.emit("Where", node.emit("Greater", size or x, node.scalar(threshold)), x, node.scalar(0))


def _glu(node: LayerContext, x: str) -> str:
    values, gates = node.emit.several(2, "Split", x, axis=-1, num_outputs=2)
    return node.emit("Mul", values, node.emit("Sigmoid", gates))


def _squareplus(node: LayerContext, x: str) -> str:
    emit = node.emit
    return node.times(emit("Add", x, emit("Sqrt", emit("Add", emit("Mul", x, x), node.scalar(4)))), 0.5)


FUNCTIONS: dict[str, Function] = {
    "linear": lambda node, x: x,
    "celu": primitive("Celu"),
    "elu": primitive("Elu"),
    "exponential": primitive("Exp"),
    "gelu": primitive("Gelu"),
    "glu": _glu,
    "hard_shrink": lambda node, x: _above(node, x, 0.5, node.emit("Abs", x)),
    "hard_sigmoid": lambda node, x: node.emit("HardSigmoid", x, alpha=hard_sigmoid_slope(node), beta=0.5),
    "hard_silu": primitive("HardSwish"),
    "hard_swish": primitive("HardSwish"),
    "hard_tanh": lambda node, x: node.clipped(x, -1, 1),
    "leaky_relu": primitive("LeakyRelu", alpha=0.2),
    "log_sigmoid": lambda node, x: node.emit("Neg", node.emit("Softplus", node.emit("Neg", x))),
    "log_softmax": primitive("LogSoftmax", axis=-1),
    "mish": primitive("Mish"),
    "relu": primitive("Relu"),
    "relu6": lambda node, x: node.clipped(x, 0, 6),
    "selu": primitive("Selu"),
    "sigmoid": primitive("Sigmoid"),
    "silu": silu,
    "soft_shrink": lambda node, x: node.emit("Sub", x, node.clipped(x, -0.5, 0.5)),
    "softmax": primitive("Softmax", axis=-1),
    "softplus": primitive("Softplus"),
    "softsign": primitive("Softsign"),
    "squareplus": _squareplus,
    "swish": silu,
    "tanh": primitive("Tanh"),
    "tanh_shrink": lambda node, x: node.emit("Sub", x, node.emit("Tanh", x)),
}


def _relu(node: LayerContext, x: str, prefix: str = "") -> str:
    emit = node.emit
    slope, threshold = (node.real(prefix + key, 0) for key in ("negative_slope", "threshold"))
    top = None if node.get(f"{prefix}max_value") is None else node.real(f"{prefix}max_value")
    if top is None and not threshold:
        return emit("LeakyRelu", x, alpha=slope) if slope else emit("Relu", x)
    y = _above(node, x, threshold) if threshold else x
    y = y if top is None else node.clipped(y, 0, top)
    return emit("Sub", y, node.times(emit("Relu", emit("Sub", node.scalar(threshold), x)), slope)) if slope else y


def _leaky_relu(node: LayerContext, x: str, prefix: str = "") -> str:
    return node.emit("LeakyRelu", x, alpha=node.real(node.spelling(f"{prefix}negative_slope", f"{prefix}alpha"), 0.3))


def softmax(node: LayerContext, op: str, x: str, axes: Sequence[int]) -> str:
    """Or its logarithm, over several axes as one. Without any, over the last."""
    emit, axes = node.emit, [*map(node.checked_axis, axes or (-1,))]
    if len(axes) == 1:
        return emit(op, x, axis=axes[0])
    logarithm = emit("Sub", x, emit("ReduceLogSumExp", x, emit.integers(axes)))
    return emit("Exp", logarithm) if op == "Softmax" else logarithm


LAYERS: dict[str, Callable[[LayerContext, str, str], str]] = {
    "ELU": lambda node, x, prefix: node.emit("Elu", x, alpha=node.real(f"{prefix}alpha", 1)),
    "LeakyReLU": _leaky_relu,
    "ReLU": _relu,
    "Softmax": lambda node, x, prefix: softmax(node, "Softmax", x, node.integers(f"{prefix}axis")),
    "ThresholdedReLU": lambda node, x, prefix: _above(node, x, node.real(f"{prefix}theta", 1)),
}
"""Each may also be another layer's `activation`. Its settings then have a prefix."""


def activated(node: LayerContext, x: str, key: str = "activation") -> str:
    if (name := node.text(key, "linear")) in LAYERS:
        return LAYERS[name](node, x, f"{key}.")
    return node.choice(key, FUNCTIONS, "linear")(node, x)


def finished(node: LayerContext, y: str) -> str:
    """The activation that ends a layer with weights. What goes into it can be looked at."""
    return y if node.text("activation", "linear") == "linear" else activated(node, node.emit.named("preactivation", y))


def as_layer(node: LayerContext) -> str:
    return LAYERS[node.op](node, node.floats, "")


def prelu(node: LayerContext) -> str:
    node.ignore("shared_axes")
    return node.emit("PRelu", node.floats, node.weight("alpha"))
