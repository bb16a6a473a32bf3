"""Activations, softmax and dropout. At a kink the gradient is PyTorch's."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from netloupe.engine import probabilities
from netloupe.engine.arrays import Array, as_array
from netloupe.engine.kernels import layout, rows
from netloupe.engine.kernels.elementwise import functions
from netloupe.engine.kernels.epilogue import Epilogue
from netloupe.engine.kernels.simd.functions import GELU_CUBE, GELU_SLOPE
from netloupe.engine.operators.arithmetic import unary
from netloupe.engine.operators.attributes import one_of
from netloupe.engine.operators.elementwise import blockwise, times_slope
from netloupe.engine.operators.registry import Unsupported, operator
from netloupe.engine.operators.shaping import flatten


def _softplus(x: Array) -> Any:
    return np.maximum(x, 0) + np.log1p(np.exp(-np.abs(x)))


def _mish_slope(x: Array) -> Any:
    gate = np.tanh(_softplus(x))
    return gate + x * (1 - gate * gate) * functions.sigmoid(x)


unary("Tanh", np.tanh, lambda x: 4 * functions.sigmoid(2 * x) * functions.sigmoid(-2 * x), normalises=True)
unary("Softplus", _softplus, functions.sigmoid)
unary("Softsign", lambda x: x / (1 + np.abs(x)), lambda x: 1 / (1 + np.abs(x)) ** 2)
unary("Mish", lambda x: x * np.tanh(_softplus(x)), _mish_slope)
unary(
    "HardSwish",
    functions.hard_swish,
    lambda x: np.where(x <= -3, 0, np.where(x >= 3, 1, x / 3 + 0.5)),
    rectifies=True,
).epilogue(lambda: Epilogue(curve=functions.hard_swish))


@operator("Sigmoid", elementwise=True, activation="sigmoid")
def sigmoid(x: Array) -> Array:
    return blockwise(functions.sigmoid, x)


sigmoid.epilogue(lambda: Epilogue(curve=functions.sigmoid))
# From the rounded output, so that it cancels the 1 / (1 − p) of a cross-entropy however close p is to 1.
sigmoid.gradient("x")(lambda upstream, output: times_slope(upstream, lambda y: y * (1 - y), output))


@operator("Relu", elementwise=True, rectifies=True)
def relu(x: Array) -> Array:
    return blockwise(lambda x: np.maximum(x, 0), x)


def _leaked(upstream: Array, sign: Array, slope: float) -> Array:
    """A slope of 0 stops NaN too, as PyTorch's ReLU does."""
    return blockwise(lambda u, sign: np.where(sign <= 0, u * slope if slope else 0, u), upstream, sign)


relu.gradient("x")(lambda upstream, output: _leaked(upstream, output, 0))
relu.epilogue(lambda: Epilogue(low=0.0))


@operator("LeakyRelu", elementwise=True)
def leaky_relu(x: Array, *, alpha: float = 0.01) -> Array:
    return blockwise(lambda x: np.where(x < 0, x * alpha, x), x)


leaky_relu.gradient("x")(lambda upstream, x, alpha: _leaked(upstream, x, alpha))
leaky_relu.epilogue(lambda alpha: Epilogue(slope=alpha))


@operator("PRelu", since=7, elementwise=True)
def parametric_relu(x: Array, slope: Array) -> Array:
    return blockwise(lambda x, slope: np.where(x < 0, x * slope, x), x, slope)


@parametric_relu.gradient("x")
def _(upstream: Array, x: Array, slope: Array) -> Array:
    return blockwise(lambda u, x, slope: np.where(x <= 0, u * slope, u), upstream, x, slope)


parametric_relu.gradient("slope")(lambda upstream, x: times_slope(upstream, lambda x: np.minimum(x, 0), x))


@parametric_relu.epilogue
def _(x: Array | None, slope: Array) -> Epilogue:
    if x is not None or slope.size != 1:
        raise Unsupported
    return Epilogue(slope=slope.item())


def _bounds(low: Array | float | None, high: Array | float | None) -> tuple[float, float]:
    return -math.inf if low is None else as_array(low).item(), math.inf if high is None else as_array(high).item()


@operator("Clip", elementwise=True, compares=True, rectifies=True, picks=True)
def clip(x: Array, min: Array | float | None = None, max: Array | float | None = None) -> Array:
    low, high = _bounds(min, max)

    def clipped(x: Array) -> Array:
        x = x if low == -math.inf else np.maximum(x, low)
        return x if high == math.inf else np.minimum(x, high)

    return blockwise(clipped, x)


@clip.epilogue
def _(x: Array | None, min: Array | float | None, max: Array | float | None) -> Epilogue:
    if x is not None or any(
        bound is not None and (np.size(bound) != 1 or np.isnan(bound).any()) for bound in (min, max)
    ):
        raise Unsupported
    low, high = _bounds(min, max)
    return Epilogue(low=low, high=high)


@clip.gradient("x")
def _(upstream: Array, x: Array, min: Array | float | None, max: Array | float | None) -> Array:
    low, high = _bounds(min, max)
    return blockwise(lambda u, x: np.where((x < low) | (x > high) | (low > high), 0, u), upstream, x)


@clip.gradient("min", "max")
def _(upstream: Array, x: Array, min: Array | None, max: Array | None) -> tuple[Array, Array]:
    low, high = _bounds(min, max)
    return np.where((x < low) & (low <= high), upstream, 0), np.where((x > high) | (low > high), upstream, 0)


def _scaled_elu(x: Array, alpha: float, gamma: float = 1.0) -> Array:
    return blockwise(lambda x: gamma * np.where(x > 0, x, alpha * np.expm1(x)), x)


def _scaled_elu_gradient(upstream: Array, x: Array, alpha: float, gamma: float) -> Array:
    return times_slope(upstream, lambda x: gamma * np.where(x > 0, 1, alpha * np.exp(x)), x)


@operator("Elu", elementwise=True)
def elu(x: Array, *, alpha: float = 1.0) -> Array:
    return _scaled_elu(x, alpha)


@operator("Selu", elementwise=True)
def selu(x: Array, *, alpha: float = 1.6732632423543772, gamma: float = 1.0507009873554805) -> Array:
    return _scaled_elu(x, alpha, gamma)


elu.gradient("x")(lambda upstream, x, alpha: _scaled_elu_gradient(upstream, x, alpha, 1.0))
selu.gradient("x")(_scaled_elu_gradient)


@operator("Celu", elementwise=True)
def celu(x: Array, *, alpha: float = 1.0) -> Array:
    return blockwise(lambda x: np.where(x > 0, x, alpha * np.expm1(x / alpha)), x)


celu.gradient("x")(lambda upstream, x, alpha: times_slope(upstream, lambda x: np.where(x > 0, 1, np.exp(x / alpha)), x))


@operator("HardSigmoid", elementwise=True, rectifies=True)
def hard_sigmoid(x: Array, *, alpha: float = 0.2, beta: float = 0.5) -> Array:
    return blockwise(lambda x: np.clip(alpha * x + beta, 0, 1), x)


@hard_sigmoid.gradient("x")
def _(upstream: Array, output: Array, alpha: float) -> Array:
    return blockwise(lambda u, y: np.where((y == 0) | (y == 1), 0, alpha * u), upstream, output)


@operator("ThresholdedRelu", elementwise=True, rectifies=True)
def thresholded_relu(x: Array, *, alpha: float = 1.0) -> Array:
    return blockwise(lambda x: np.where(x <= alpha, 0, x), x)


thresholded_relu.gradient("x")(lambda upstream, x, alpha: np.where(x <= alpha, 0, upstream))


@operator("Swish", elementwise=True)
def swish(x: Array, *, alpha: float = 1.0) -> Array:
    return blockwise(functions.silu if alpha == 1 else lambda x: x * functions.sigmoid(alpha * x), x)


@swish.epilogue
def _(alpha: float) -> Epilogue:
    if alpha != 1:
        raise Unsupported
    return Epilogue(curve=functions.silu)


@swish.gradient("x")
def _(upstream: Array, x: Array, alpha: float) -> Array:
    return times_slope(
        upstream, lambda x: functions.sigmoid(alpha * x) * (1 + alpha * x * functions.sigmoid(-alpha * x)), x
    )


GELUS = {"none": functions.gelu, "tanh": functions.gelu_by_tanh}


@operator("Gelu", elementwise=True)
def gelu(x: Array, *, approximate: str = "none") -> Array:
    return blockwise(GELUS[one_of("approximate", approximate, GELUS)], x)


@gelu.gradient("x")
def _(upstream: Array, x: Array, approximate: str) -> Array:
    def slope(x: Array) -> Any:
        if approximate == "tanh":
            gate = functions.tanh_gate(x)
            return gate + x * gate * (1 - gate) * (2 * GELU_SLOPE + 6 * GELU_SLOPE * GELU_CUBE * x * x)
        return 0.5 + 0.5 * functions.erf(x * math.sqrt(0.5)) + x * np.exp(x * x * -0.5) * (2 * math.pi) ** -0.5

    return times_slope(upstream, slope, x)


gelu.epilogue(lambda approximate: Epilogue(curve=GELUS[one_of("approximate", approximate, GELUS)]))


def _by_rows(x: Array, axis: int) -> bool:
    """Whether the kernel will do. NumPy is faster across a few long planes than it is along rows that short."""
    return (
        x.dtype == np.float32 and x.size >= layout.SMALLEST_FOR_KERNELS and (x.shape[axis] > 3 or x.strides[axis] == 4)
    )


def softmax(x: Array, axis: int) -> Array:
    if _by_rows(x, axis):
        return rows.softmax(x, axis)
    powers = np.exp(x - x.max(axis, keepdims=True, initial=-np.inf))
    return np.asarray(powers / powers.sum(axis, keepdims=True))


def softmax_gradient(upstream: Array, output: Array, axis: int) -> Array:
    if _by_rows(output, axis):
        return rows.softmax_gradient(upstream, output, axis)
    return np.asarray(output * (upstream - (upstream * output).sum(axis, keepdims=True)))


def _log_softmax(x: Array, axis: int) -> Any:
    return rows.softmax(x, axis, logarithm=True) if _by_rows(x, axis) else probabilities.log_softmax(x, axis)


def _hardmax(x: Array, axis: int) -> Array:
    y = np.zeros_like(x)
    if x.size:
        np.put_along_axis(y, x.argmax(axis, keepdims=True), 1, axis)
    return y


def _along_an_axis(name: str, function: Callable[..., Any], gradient: Callable[..., Any], **traits: Any) -> None:
    """Before opset 13, these took `axis` and all the axes after it as one."""
    traits |= {"selects": True, "over_classes": True}
    operator(name, since=13, **traits)(lambda x, *, axis=-1: function(x, axis)).gradient("x")(gradient)
    operator(name, **traits)(lambda x, *, axis=1: function(flatten(x, axis=axis), 1).reshape(x.shape)).gradient("x")(
        lambda upstream, output, axis: gradient(flatten(upstream, axis=axis), flatten(output, axis=axis), 1).reshape(
            output.shape
        )
    )


_along_an_axis("Softmax", softmax, softmax_gradient, activation="softmax", replayable=True)
_along_an_axis(
    "LogSoftmax",
    _log_softmax,
    lambda upstream, output, axis: upstream - np.exp(output) * upstream.sum(axis, keepdims=True),
)
_along_an_axis("Hardmax", _hardmax, lambda upstream, output, axis: np.zeros_like(upstream))


# It draws only if it is told whether it is training.
@operator("Dropout", computes=False, random=lambda primitive: any(primitive.inputs[2:]), reshapes=True)
def dropout(
    x: Array, ratio: Array | float | None = None, training_mode: Array | None = None, *, seed: int = 0, outputs: int
) -> tuple[Array, ...]:
    _at_inference(ratio, training_mode)
    return (x, np.ones(x.shape, bool)) if outputs > 1 else (x,)


@dropout.gradient("x")
def _(upstream: Array, ratio: Array | float | None, training_mode: Array | None) -> Array:
    _at_inference(ratio, training_mode)
    return upstream


def _at_inference(ratio: Array | float | None, training_mode: Array | None) -> None:
    if training_mode is not None and training_mode and (ratio is None or ratio != 0):
        raise Unsupported("in training mode")
