"""The translation table: what each kernel name means in ONNX's vocabulary."""

import math
import re
from collections.abc import Callable, Sequence
from functools import partial

from netloupe.engine.arrays import limits
from netloupe.io.formats.tvm import linear, normalization, shaping, spatial
from netloupe.io.formats.tvm.kernel import Kernel
from netloupe.io.lowering.builder import CannotLower

Rule = Callable[[Kernel], str | Sequence[str]]
"""Emits a kernel's primitives and gives its result, or its results."""

FUSED = re.compile(r"(?:dnnl|bnns)\.(conv[123]d|deconv[23]d|dense)(_bias)?(_sum)?(?:_([a-z]+))?")


def _leaky_relu(kernel: Kernel, x: str) -> str:
    return kernel.emit("LeakyRelu", x, alpha=kernel.real("alpha", default=0.01))


def _clip(kernel: Kernel, x: str) -> str:
    low, high = kernel.real("a_min", "arg_min", default=-math.inf), kernel.real("a_max", "arg_max", default=math.inf)
    # A bound that an integer type cannot hold would wrap round.
    lowest, highest = limits(kernel.dtype) if kernel.dtype.kind in "iu" else (-math.inf, math.inf)
    return kernel.emit(
        "Clip",
        x,
        "" if low <= lowest else kernel.scalar(min(low, highest)),
        "" if high >= highest else kernel.scalar(max(high, lowest)),
    )


ACTIVATIONS: dict[str, Callable[[Kernel, str], str]] = {
    "relu": lambda kernel, x: kernel.emit("Relu", x),
    "tanh": lambda kernel, x: kernel.emit("Tanh", x),
    "sigmoid": lambda kernel, x: kernel.emit("Sigmoid", x),
    "swish": lambda kernel, x: kernel.emit("Mul", x, kernel.emit("Sigmoid", x)),
    "gelu": lambda kernel, x: kernel.emit("Gelu", x),
    "mish": lambda kernel, x: kernel.emit("Mish", x),
    "clip": _clip,
}


def _activate(kernel: Kernel, name: str | None, x: str) -> str:
    if name and name not in ACTIVATIONS:
        raise CannotLower(f"the fused activation '{name}' is not implemented")
    return ACTIVATIONS[name](kernel, x) if name else x


def _unary(function: Callable[[Kernel, str], str], kernel: Kernel) -> str:
    (x,) = kernel.operands(1)
    kernel.rank = kernel.rank_of(x)
    return function(kernel, x)


def _softmax(kernel: Kernel, x: str) -> str:
    return kernel.emit("Softmax", x, axis=kernel.axis("axis", default=-1))


def _binary(op: str, kernel: Kernel) -> str:
    a, b = kernel.operands(2)
    first, second = kernel.rank_of(a), kernel.rank_of(b)
    kernel.rank = None if first is None or second is None else max(first, second)
    return kernel.emit(op, a, b)


def _bias_add(kernel: Kernel) -> str:
    x, bias = kernel.operands(2)
    kernel.rank = kernel.rank_of(x)
    return kernel.emit("Add", x, kernel.emit.along(bias, kernel.axis("axis", default=1), x, kernel.rank))


LAYERS: dict[str, Callable[[Kernel, str, str, str], str]] = {
    "dense": linear.dense,
    **{f"conv{n}d": partial(linear.convolution, n) for n in (1, 2, 3)},
    **{f"deconv{n}d": partial(linear.transposed_convolution, n) for n in (1, 2, 3)},
}


def _layer(name: str, kernel: Kernel) -> str:
    """Some backends fuse under the plain name: a bias as the third input, and an `activation_type`."""
    result = LAYERS[name](kernel, *kernel.operands(2, 3))
    return _activate(kernel, kernel.text("activation_type", ""), result)


def _fused(kernel: Kernel, layer: str, has_bias: str | None, has_sum: str | None, activation: str | None) -> str:
    count = 2 + bool(has_bias) + bool(has_sum)
    if len(kernel.inputs) < count:
        raise CannotLower("the program that wrote the graph left this node's weights out of it")
    # These two list the scalars of their formulas as further inputs.
    inputs = kernel.inputs if activation in ("gelu", "mish") else kernel.operands(count)
    kernel.fixed += inputs[count:]
    result = LAYERS[layer](kernel, inputs[0], inputs[1], inputs[2] if has_bias else "")
    return _activate(kernel, activation, kernel.emit("Add", result, inputs[count - 1]) if has_sum else result)


RULES: dict[str, Rule] = {
    **{f"nn.conv{n}d": partial(_layer, f"conv{n}d") for n in (1, 2, 3)},
    **{f"nn.conv{n}d_transpose": partial(_layer, f"deconv{n}d") for n in (1, 2, 3)},
    "nn.depthwise_conv2d": partial(_layer, "conv2d"),
    "nn.dense": partial(_layer, "dense"),
    "nn.batch_matmul": linear.matmul,
    "nn.bias_add": _bias_add,
    "nn.batch_norm": normalization.batch_norm,
    "ccv.batch_norm": normalization.ccv_batch_norm,
    "nn.instance_norm": normalization.instance_norm,
    **{f"nn.max_pool{n}d": partial(spatial.pool, "MaxPool", n) for n in (1, 2, 3)},
    **{f"nn.avg_pool{n}d": partial(spatial.pool, "AveragePool", n) for n in (1, 2, 3)},
    **{f"nn.global_avg_pool{n}d": partial(spatial.global_average, n) for n in (1, 2, 3)},
    **{f"nn.adaptive_avg_pool{n}d": partial(spatial.adaptive_average, n) for n in (1, 2, 3)},
    **{f"image.resize{n}d": partial(spatial.resize, n) for n in (1, 2, 3)},
    "nn.upsampling3d": spatial.upsampling3d,
    "nn.relu": partial(_unary, ACTIVATIONS["relu"]),
    "sigmoid": partial(_unary, ACTIVATIONS["sigmoid"]),
    "tanh": partial(_unary, ACTIVATIONS["tanh"]),
    "clip": partial(_unary, _clip),
    "nn.leaky_relu": partial(_unary, _leaky_relu),
    "nn.leakyrelu": partial(_unary, _leaky_relu),
    "nn.softmax": partial(_unary, _softmax),
    "add": partial(_binary, "Add"),
    "subtract": partial(_binary, "Sub"),
    "multiply": partial(_binary, "Mul"),
    "divide": partial(_binary, "Div"),
    "concatenate": shaping.concatenate,
    "split": shaping.split,
    "nn.batch_flatten": shaping.batch_flatten,
    "reshape": shaping.reshape,
    "transpose": shaping.transpose,
    "mean": shaping.mean,
}


def lower_kernel(kernel: Kernel) -> Sequence[str]:
    op = kernel.record.name.removeprefix("tensorrt.")
    if op in RULES:
        results = RULES[op](kernel)
    elif fused := FUSED.fullmatch(op):
        results = _fused(kernel, *fused.groups())
    else:
        raise CannotLower("Netloupe does not know this operator")
    kernel.refuse_leftovers()
    return [results] if isinstance(results, str) else results
