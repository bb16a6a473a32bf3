"""MXNet's operators at inference, in ONNX's terms. No shape is known here: a symbol stores none."""

import inspect
import math
from collections.abc import Callable, Sequence
from dataclasses import replace

from netloupe.engine.arrays import limits
from netloupe.io.formats.tvm.document import MAX_OUTPUTS, output_names
from netloupe.io.lowering.builder import CannotLower
from netloupe.io.lowering.composites import split_evenly
from netloupe.io.lowering.context import NodeContext
from netloupe.io.lowering.nodes import results_of
from netloupe.io.lowering.shape_codes import coded_shape
from netloupe.io.lowering.spatial import SlidingWindow, conv, conv_transpose, pool, resize

Translation = Callable[..., str | Sequence[str]]
"""Takes the node, and then its inputs."""
WITHOUT_EFFECT = ("workspace", "cudnn_off", "cudnn_tune", "num_args", "lr_mult", "wd_mult", "ctx_group", "mirror_stage")
ARITHMETIC = {"plus": "Add", "minus": "Sub", "mul": "Mul", "div": "Div"}
LAYOUTS = dict.fromkeys(("NCW", "NCHW", "NCDHW"))


def lower_node(node: NodeContext) -> Sequence[str]:
    if (translate := TRANSLATIONS.get(node.op)) is None:
        raise CannotLower("Netloupe does not know this operator")
    try:
        inspect.signature(translate).bind(node, *node.inputs)
    except TypeError:
        raise CannotLower(f"it cannot take {len(node.inputs)} inputs") from None
    results = results_of(translate(node, *node.inputs))
    node.ignore(*WITHOUT_EFFECT, *(key for key in node.attributes if key.startswith("__")))
    node.refuse_unasked()
    if len(results) < len(node.outputs):
        raise CannotLower(f"the graph reads its output {len(node.outputs) - 1}, which Netloupe does not compute")
    node.outputs = output_names(node.name, len(results))
    return results


def _needed(node: NodeContext, name: str) -> tuple[int, ...]:
    return node.integers(name) or (node.integer(name),)


def _window(node: NodeContext) -> SlidingWindow:
    node.choice("layout", LAYOUTS, "NCHW")
    if (n := len(_needed(node, "kernel"))) > 3:
        raise CannotLower("its kernel must have at most 3 axes")
    sizes, pads = node.per_axis("kernel", n), node.per_axis("pad", n, 0, lowest=0)
    dilations = () if node.op == "Pooling" else node.per_axis("dilate", n, 1)
    return SlidingWindow(sizes, node.per_axis("stride", n, 1), pads * 2, dilations)


def _bias(node: NodeContext, b: str, *, default: bool) -> str:
    if node.flag("no_bias", not default) == bool(b):
        raise CannotLower("its inputs do not agree with its attribute 'no_bias'")
    return b


def _convolution(node: NodeContext, x: str, w: str, b: str = "") -> str:
    node.ignore("num_filter")
    return conv(node, x, w, _bias(node, b, default=True), _window(node), node.integer("num_group", 1))


def _deconvolution(node: NodeContext, x: str, w: str, b: str = "") -> str:
    node.ignore("num_filter")
    window, target = _window(node), node.integers("target_shape")
    extra = node.per_axis("adj", len(window.sizes), 0, lowest=0)
    output = {"output_shape": target} if any(target) else {"output_padding": extra}
    return conv_transpose(node, x, w, _bias(node, b, default=False), window, node.integer("num_group", 1), **output)


def _fully_connected(node: NodeContext, x: str, w: str, b: str = "") -> str:
    node.ignore("num_hidden")
    weights = filter(None, (w, _bias(node, b, default=True)))
    if node.flag("flatten", True):
        return node.emit("Gemm", node.emit("Flatten", x), *weights, transB=1)
    return node.plus(node.emit("MatMul", x, node.emit("Transpose", w)), b)


def _batch_norm(node: NodeContext, x: str, gamma: str, beta: str, mean: str, variance: str) -> str:
    emit, axis, epsilon = node.emit, node.axis("axis", 1), node.real("eps", 1e-3)
    node.ignore("momentum", "use_global_stats", "output_mean_var")
    if node.flag("fix_gamma", True):
        gamma = emit("Expand", node.scalar(1), emit("Shape", beta))
    if axis == 1:
        return emit("BatchNormalization", x, gamma, beta, mean, variance, epsilon=epsilon)
    scale = emit("Div", gamma, emit("Sqrt", emit("Add", variance, node.scalar(epsilon))))
    mean, scale, beta = (emit.along(each, axis, x, None) for each in (mean, scale, beta))
    return emit("Add", emit("Mul", emit("Sub", x, mean), scale), beta)


def _pooling(node: NodeContext, x: str) -> str:
    emit, kind = node.emit, node.choice("pool_type", {"max": "Max", "avg": "Average", "sum": "Sum"}, "max")
    full = node.choice("pooling_convention", {"valid": False, "full": True}, "valid")
    counts = node.flag("count_include_pad", True)
    if node.flag("global_pool"):
        node.ignore("kernel", "stride", "pad")
        node.choice("layout", LAYOUTS, "NCHW")
        if kind != "Sum":
            return emit(f"Global{kind}Pool", x)
        cells = emit("CastLike", emit("ReduceProd", emit("Shape", x, start=2), keepdims=0), x)
        return emit("Mul", emit("GlobalAveragePool", x), cells)
    window = _window(node)
    if kind == "Max":
        return pool(node, "MaxPool", x, window, ceil_mode=full, empty=limits(node.dtype)[0])
    if kind == "Average":
        if window.can_miss(full):
            raise CannotLower("a window of this average could lie wholly outside the input")
        return pool(node, "AveragePool", x, window, ceil_mode=full, counts_padding=counts)
    pads = node.per_axis("pad", len(window.sizes), 0, lowest=0)
    ends = (pad + full * (stride - 1) for pad, stride in zip(pads, window.strides, strict=True))
    x, window = replace(window, pads=(*pads, *ends)).padded(emit, x), replace(window, pads=(0, 0) * len(pads))
    return emit("Mul", pool(node, "AveragePool", x, window), node.scalar(math.prod(window.sizes)))


def _activation(node: NodeContext, x: str) -> str:
    names = {"relu": "Relu", "sigmoid": "Sigmoid", "tanh": "Tanh", "softrelu": "Softplus", "softsign": "Softsign"}
    return node.emit(node.choice("act_type", names), x)


def _leaky_relu(node: NodeContext, x: str, gamma: str | None = None) -> str:
    slope = node.real("slope", 0.25)
    random_slope = (node.real("lower_bound", 0.125) + node.real("upper_bound", 0.334)) / 2
    if gamma:
        node.choice("act_type", {"prelu": None}, "leaky")
        return node.emit("PRelu", x, node.emit.along(gamma, 1, x, None))
    with_slope = {"leaky": ("LeakyRelu", slope), "rrelu": ("LeakyRelu", random_slope), "elu": ("Elu", slope)}
    op, alpha = node.choice("act_type", {**with_slope, "selu": ("Selu", None), "gelu": ("Gelu", None)}, "leaky")
    return node.emit(op, x) if alpha is None else node.emit(op, x, alpha=alpha)


def _dropout(node: NodeContext, x: str) -> str:
    node.ignore("p", "axes")
    node.require(mode="training")
    return x


def _reshape(node: NodeContext, x: str) -> str:
    node.refuse("reverse", "keep_highest")
    return node.emit("Reshape", x, coded_shape(node.emit, x, _needed(node, "shape")))


def _slice_channel(node: NodeContext, x: str) -> Sequence[str]:
    count, axis = node.integer("num_outputs"), node.integer("axis", 1)
    if not 0 < count <= MAX_OUTPUTS:
        raise CannotLower(f"it cannot have {count} outputs")
    pieces = split_evenly(node, x, count, axis)
    return [node.squeezed(piece, axis) for piece in pieces] if node.flag("squeeze_axis") else pieces


def _up_sampling(node: NodeContext, x: str) -> str:
    node.choice("sample_type", {"nearest": None})
    node.ignore("num_filter", "multi_input_mode")
    return resize(node.emit, x, 2, [node.integer("scale")] * 2, "nearest", "asymmetric")


def _softmax(node: NodeContext, x: str) -> str:
    if (temperature := node.real("temperature", 1.0)) != 1:
        x = node.emit("Div", x, node.scalar(temperature))
    return node.emit("Softmax", x, axis=node.integer("axis", -1))


def _softmax_of_each_sample(node: NodeContext, x: str) -> str:
    return node.emit("Reshape", node.emit("Softmax", node.emit("Flatten", x)), node.emit("Shape", x))


def _softmax_activation(node: NodeContext, x: str) -> str:
    by_channel = node.choice("mode", {"instance": False, "channel": True}, "instance")
    return node.emit("Softmax", x, axis=1) if by_channel else _softmax_of_each_sample(node, x)


def _softmax_output(node: NodeContext, x: str) -> str:
    node.ignore("grad_scale", "ignore_label", "use_ignore", "normalization", "out_grad", "smooth_alpha")
    by_channel, by_last_axis = node.flag("multi_output"), node.flag("preserve_shape")
    if by_channel or by_last_axis:
        return node.emit("Softmax", x, axis=1 if by_channel else -1)
    return _softmax_of_each_sample(node, x)


def _transpose(node: NodeContext, x: str) -> str:
    if not (axes := node.integers("axes")):
        return node.emit("Transpose", x)
    return node.emit("Transpose", x, perm=tuple(axis % len(axes) for axis in axes))


def _unary(op: str) -> Translation:
    return lambda node, x: node.emit(op, x)


def _binary(op: str) -> Translation:
    return lambda node, a, b: node.emit(op, a, b)


def _with_scalar(op: str) -> Translation:
    def translate(node: NodeContext, x: str) -> str:
        node.ignore("is_int")
        return node.emit(op, x, node.scalar(node.real("scalar")))

    return translate


TRANSLATIONS: dict[str, Translation] = {
    "Activation": _activation,
    "BatchNorm": _batch_norm,
    "Concat": lambda node, x, *more: node.emit("Concat", x, *more, axis=node.integer("dim", 1)),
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
    "clip": lambda node, x: node.clipped(x, node.real("a_min"), node.real("a_max")),
    "softmax": _softmax,
    "transpose": _transpose,
    **{name: _unary(name.title()) for name in ("relu", "sigmoid", "tanh")},
    **{f"{form}_{op.lower()}": _binary(op) for form in ("elemwise", "broadcast") for op in ARITHMETIC.values()},
    **{f"_{old.title()}": _binary(op) for old, op in ARITHMETIC.items()},
    **{f"_{old}_scalar": _with_scalar(op) for old, op in ARITHMETIC.items()},
}
