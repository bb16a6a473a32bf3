"""MXNet's operators at inference, in ONNX's terms. No shape is known here: a symbol stores none."""

import inspect
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from netloupe.engine.arrays import DType, limits
from netloupe.engine.model.graph import MAX_RANK
from netloupe.io.formats.mxnet.layers import MxnetLayer
from netloupe.io.formats.tvm.document import MAX_OUTPUTS
from netloupe.io.lowering.builder import CannotLower, Lowering
from netloupe.io.lowering.idioms import coded_shape

Translation = Callable[..., str | Sequence[str]]


@dataclass(frozen=True)
class _Context:
    layer: MxnetLayer
    emit: Lowering
    dtype: DType

    def number(self, value: float) -> str:
        return self.emit.constant(value, self.dtype)

    def choice(self, key: str, default: str, options: dict[str, Any]) -> Any:
        if (value := self.layer.get(key, default)) not in options:
            raise CannotLower(f"Netloupe does not implement {key} '{value}'")
        return options[value]

    def window(self) -> tuple[tuple[int, ...], tuple[int, ...], tuple[int, ...]]:
        """The kernel, the strides, and the padding of each side."""
        kernel = self.layer.need("kernel", tuple)
        self.choice("layout", "NCHW", dict.fromkeys(("NCW", "NCHW", "NCDHW")))
        strides, pads = self.layer.get("stride", (1,) * len(kernel)), self.layer.get("pad", (0,) * len(kernel))
        if not len(kernel) == len(strides) == len(pads) <= 3:
            raise CannotLower("its kernel, stride and pad must have one length, of at most 3")
        return kernel, strides, pads

    def biased(self, w: str, b: str | None, *, default: bool) -> tuple[str, ...]:
        if self.layer.get("no_bias", not default) != (b is None):
            raise CannotLower("its inputs do not agree with its attribute 'no_bias'")
        return (w,) if b is None else (w, b)


def lower(layer: MxnetLayer, emit: Lowering, inputs: Sequence[str], dtype: DType) -> Sequence[str]:
    if (translate := TRANSLATIONS.get(layer.op)) is None:
        raise CannotLower("Netloupe does not know this operator")
    arguments = (_Context(layer, emit, dtype), *inputs)
    try:
        inspect.signature(translate).bind(*arguments)
    except TypeError:
        raise CannotLower(f"it cannot take {len(inputs)} inputs") from None
    results = translate(*arguments)
    layer.check_nothing_is_left()
    return (results,) if isinstance(results, str) else results


def _filtering(c: _Context) -> dict[str, Any]:
    kernel, strides, pads = c.window()
    c.layer.ignore("num_filter")
    dilations, group = c.layer.get("dilate", (1,) * len(kernel)), c.layer.get("num_group", 1)
    return {"kernel_shape": kernel, "strides": strides, "pads": pads * 2, "dilations": dilations, "group": group}


def _convolution(c: _Context, x: str, w: str, b: str | None = None) -> str:
    return c.emit("Conv", x, *c.biased(w, b, default=True), **_filtering(c))


def _deconvolution(c: _Context, x: str, w: str, b: str | None = None) -> str:
    attributes = _filtering(c)
    extra = c.layer.get("adj", (0,) * len(attributes["strides"]))
    if any(target := c.layer.get("target_shape", ())):
        del attributes["pads"]
    attributes |= {"output_shape": target} if any(target) else {"output_padding": extra}
    return c.emit("ConvTranspose", x, *c.biased(w, b, default=False), **attributes)


def _fully_connected(c: _Context, x: str, w: str, b: str | None = None) -> str:
    c.layer.ignore("num_hidden")
    weights = c.biased(w, b, default=True)
    if c.layer.get("flatten", True):
        return c.emit("Gemm", c.emit("Flatten", x), *weights, transB=1)
    product = c.emit("MatMul", x, c.emit("Transpose", w))
    return product if b is None else c.emit("Add", product, b)


def _batch_norm(c: _Context, x: str, gamma: str, beta: str, mean: str, variance: str) -> str:
    emit, axis, epsilon = c.emit, c.layer.get("axis", 1), c.layer.get("eps", 1e-3)
    c.layer.ignore("momentum", "use_global_stats", "output_mean_var")
    if abs(axis) > MAX_RANK:
        raise CannotLower(f"its axis cannot be {axis}")
    if c.layer.get("fix_gamma", True):
        gamma = emit("Expand", c.number(1), emit("Shape", beta))
    if axis == 1:
        return emit("BatchNormalization", x, gamma, beta, mean, variance, epsilon=epsilon)
    scale = emit("Div", gamma, emit("Sqrt", emit("Add", variance, c.number(epsilon))))
    mean, scale, beta = (emit.along(each, axis, x, None) for each in (mean, scale, beta))
    return emit("Add", emit("Mul", emit("Sub", x, mean), scale), beta)


def _pooling(c: _Context, x: str) -> str:
    emit, kind = c.emit, c.choice("pool_type", "max", {"max": "Max", "avg": "Average", "sum": "Sum"})
    full = c.choice("pooling_convention", "valid", {"valid": False, "full": True})
    counting = {"count_include_pad": int(c.layer.get("count_include_pad", True))}
    if c.layer.get("global_pool", False):
        c.layer.ignore("kernel", "stride", "pad")
        c.choice("layout", "NCHW", dict.fromkeys(("NCW", "NCHW", "NCDHW")))
        if kind != "Sum":
            return emit(f"Global{kind}Pool", x)
        cells = emit("CastLike", emit("ReduceProd", emit("Shape", x, start=2), keepdims=0), x)
        return emit("Mul", emit("GlobalAveragePool", x), cells)
    kernel, strides, pads = c.window()
    ends = tuple(pad + full * (stride - 1) for pad, stride in zip(pads, strides, strict=True))
    window: dict[str, Any] = {"kernel_shape": kernel, "strides": strides}
    # ONNX drops a window that starts in the padding, where MXNet keeps it. Only then is the padding written out.
    if kind != "Sum" and all(end < size for end, size in zip(ends, kernel, strict=True)):
        return emit(
            f"{kind}Pool", x, pads=pads * 2, ceil_mode=int(full), **window, **(counting if kind != "Max" else {})
        )
    if kind == "Average":
        raise CannotLower("a window of this average could lie wholly outside the input")
    filler = c.number(limits(c.dtype)[0] if kind == "Max" else 0)
    padded = emit("Pad", x, emit.integers([0, 0, *pads, 0, 0, *ends]), filler)
    if kind == "Max":
        return emit("MaxPool", padded, **window)
    return emit("Mul", emit("AveragePool", padded, **window), c.number(math.prod(kernel)))


def _activation(c: _Context, x: str) -> str:
    names = {"relu": "Relu", "sigmoid": "Sigmoid", "tanh": "Tanh", "softrelu": "Softplus", "softsign": "Softsign"}
    return c.emit(c.choice("act_type", "", names), x)


def _leaky_relu(c: _Context, x: str, gamma: str | None = None) -> str:
    slope, random_slope = (
        c.layer.get("slope", 0.25),
        (c.layer.get("lower_bound", 0.125) + c.layer.get("upper_bound", 0.334)) / 2,
    )
    if gamma:
        c.choice("act_type", "leaky", {"prelu": None})
        return c.emit("PRelu", x, c.emit.along(gamma, 1, x, None))
    with_slope = {"leaky": ("LeakyRelu", slope), "rrelu": ("LeakyRelu", random_slope), "elu": ("Elu", slope)}
    op, alpha = c.choice("act_type", "leaky", {**with_slope, "selu": ("Selu", None), "gelu": ("Gelu", None)})
    return c.emit(op, x) if alpha is None else c.emit(op, x, alpha=alpha)


def _dropout(c: _Context, x: str) -> str:
    c.layer.ignore("p", "axes")
    c.choice("mode", "training", {"training": None})
    return x


def _reshape(c: _Context, x: str) -> str:
    if c.layer.get("reverse", False) or c.layer.get("keep_highest", False):
        raise CannotLower("Netloupe does not implement 'reverse' or 'keep_highest'")
    return c.emit("Reshape", x, coded_shape(c.emit, x, c.layer.need("shape", tuple)))


def _slice_channel(c: _Context, x: str) -> Sequence[str]:
    count, axis = c.layer.need("num_outputs", int), c.layer.get("axis", 1)
    if not 0 < count <= MAX_OUTPUTS:
        raise CannotLower(f"it cannot have {count} outputs")
    # Stated sizes must add up, so an axis that does not divide evenly is an error, as it is in MXNet.
    sizes = c.emit("Div", c.emit.size(x, axis), c.emit.integers([count] * count))
    pieces = c.emit.several(count, "Split", x, sizes, axis=axis)
    if c.layer.get("squeeze_axis", False):
        return [c.emit("Squeeze", piece, c.emit.integers([axis])) for piece in pieces]
    return pieces


def _up_sampling(c: _Context, x: str) -> str:
    c.choice("sample_type", "", {"nearest": None})
    c.layer.ignore("num_filter", "multi_input_mode")
    scales = c.emit.constant([1, 1, *[c.layer.need("scale", int)] * 2], np.float32)
    return c.emit("Resize", x, "", scales, coordinate_transformation_mode="asymmetric", nearest_mode="floor")


def _softmax(c: _Context, x: str) -> str:
    temperature = c.layer.get("temperature", 1.0)
    return c.emit(
        "Softmax", x if temperature == 1 else c.emit("Div", x, c.number(temperature)), axis=c.layer.get("axis", -1)
    )


def _softmax_of_each_sample(c: _Context, x: str) -> str:
    return c.emit("Reshape", c.emit("Softmax", c.emit("Flatten", x)), c.emit("Shape", x))


def _softmax_activation(c: _Context, x: str) -> str:
    by_channel = c.choice("mode", "instance", {"instance": False, "channel": True})
    return c.emit("Softmax", x, axis=1) if by_channel else _softmax_of_each_sample(c, x)


def _softmax_output(c: _Context, x: str) -> str:
    c.layer.ignore("grad_scale", "ignore_label", "use_ignore", "normalization", "out_grad", "smooth_alpha")
    by_channel, by_last_axis = c.layer.get("multi_output", False), c.layer.get("preserve_shape", False)
    return (
        c.emit("Softmax", x, axis=1 if by_channel else -1)
        if by_channel or by_last_axis
        else _softmax_of_each_sample(c, x)
    )


def _transpose(c: _Context, x: str) -> str:
    axes = c.layer.get("axes", ())
    return c.emit("Transpose", x, perm=tuple(axis % len(axes) for axis in axes)) if axes else c.emit("Transpose", x)


def _unary(op: str) -> Translation:
    return lambda c, x: c.emit(op, x)


def _binary(op: str) -> Translation:
    return lambda c, a, b: c.emit(op, a, b)


def _with_scalar(op: str) -> Translation:
    def translate(c: _Context, x: str) -> str:
        c.layer.ignore("is_int")
        return c.emit(op, x, c.number(c.layer.need("scalar", float)))

    return translate


TRANSLATIONS: dict[str, Translation] = {
    "Activation": _activation,
    "BatchNorm": _batch_norm,
    "Concat": lambda c, x, *more: c.emit("Concat", x, *more, axis=c.layer.get("dim", 1)),
    "Convolution": _convolution,
    "Deconvolution": _deconvolution,
    "Dropout": _dropout,
    "Flatten": _unary("Flatten"),
    "FullyConnected": _fully_connected,
    "LeakyReLU": _leaky_relu,
    "Pooling": _pooling,
    "Reshape": _reshape,
    "SliceChannel": _slice_channel,
    "Softmax": _softmax_output,
    "SoftmaxActivation": _softmax_activation,
    "SoftmaxOutput": _softmax_output,
    "UpSampling": _up_sampling,
    "clip": lambda c, x: c.emit("Clip", x, *(c.number(c.layer.need(key, float)) for key in ("a_min", "a_max"))),
    "softmax": _softmax,
    "transpose": _transpose,
    **{name: _unary(name.title()) for name in ("relu", "sigmoid", "tanh")},
    **{
        f"{form}_{op.lower()}": _binary(op) for form in ("elemwise", "broadcast") for op in ("Add", "Sub", "Mul", "Div")
    },
    **{f"_{old}": _binary(op) for old, op in {"Plus": "Add", "Minus": "Sub", "Mul": "Mul", "Div": "Div"}.items()},
    **{
        f"_{old}_scalar": _with_scalar(op)
        for old, op in {"plus": "Add", "minus": "Sub", "mul": "Mul", "div": "Div"}.items()
    },
}
