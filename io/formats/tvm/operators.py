"""The translation table: what each kernel name means in ONNX's vocabulary."""

import math
import re
from collections.abc import Callable, Sequence
from functools import partial

from netloupe.engine.arrays import limits
from netloupe.io.formats.tvm import linear, normalization, shaping, spatial
from netloupe.io.formats.tvm.document import output_names
from netloupe.io.lowering.builder import CannotLower
from netloupe.io.lowering.composites import silu
from netloupe.io.lowering.context import NodeContext
from netloupe.io.lowering.nodes import Rule, results_of

# They steer a compiler or a backend, and do not change what is computed.
HINTS = (
    *("tensorrt_version", "use_implicit_batch", "max_workspace_size", "use_fp16", "use_uint8"),
    *("PartitionedFromPattern", "Composite", "auto_scheduler_rewritten_layout", "meta_schedule_original_shape"),
)
FUSED = re.compile(r"(?:dnnl|bnns)\.(conv[123]d|deconv[23]d|dense)(_bias)?(_sum)?(?:_([a-z]+))?")


def _clip(node: NodeContext, x: str) -> str:
    low = node.real(node.spelling("a_min", "arg_min"), -math.inf)
    high = node.real(node.spelling("a_max", "arg_max"), math.inf)
    # A bound that an integer type cannot hold would wrap round.
    lowest, highest = limits(node.dtype) if node.dtype.kind in "iu" else (-math.inf, math.inf)
    floor = "" if low <= lowest else node.scalar(min(low, highest))
    ceiling = "" if high >= highest else node.scalar(max(high, lowest))
    return node.emit("Clip", x, floor, ceiling)


ACTIVATIONS: dict[str, Callable[[NodeContext, str], str]] = {
    "relu": lambda node, x: node.emit("Relu", x),
    "tanh": lambda node, x: node.emit("Tanh", x),
    "sigmoid": lambda node, x: node.emit("Sigmoid", x),
    "swish": silu,
    "gelu": lambda node, x: node.emit("Gelu", x),
    "mish": lambda node, x: node.emit("Mish", x),
    "clip": _clip,
}


def _activate(node: NodeContext, name: str | None, x: str) -> str:
    if name and name not in ACTIVATIONS:
        raise CannotLower(f"the fused activation '{name}' is not implemented")
    return ACTIVATIONS[name](node, x) if name else x


def _binary(op: str, node: NodeContext) -> str:
    a, b = node.operands(2)
    node.broadcasts(a, b)
    return node.emit(op, a, b)


def _bias_add(node: NodeContext) -> str:
    x, bias = node.operands(2)
    return node.emit("Add", x, node.emit.along(bias, node.axis("axis", 1), x, node.rank))


LAYERS: dict[str, Callable[[NodeContext, str, str, str], str]] = {
    "dense": linear.dense,
    **{f"conv{n}d": partial(linear.convolution, n) for n in (1, 2, 3)},
    **{f"deconv{n}d": partial(linear.transposed_convolution, n) for n in (1, 2, 3)},
}


def _layer(name: str, node: NodeContext) -> str:
    """Some backends fuse under the plain name: a bias as the third input, and an `activation_type`."""
    result = LAYERS[name](node, *node.operands(2, 3))
    return _activate(node, node.text("activation_type", ""), result)


def _fused(node: NodeContext, layer: str, has_bias: str | None, has_sum: str | None, activation: str | None) -> str:
    count = 2 + bool(has_bias) + bool(has_sum)
    if len(node.inputs) < count:
        raise CannotLower("the program that wrote the graph left this node's weights out of it")
    # These two list the scalars of their formulas as further inputs.
    inputs = node.inputs if activation in ("gelu", "mish") else node.operands(count)
    node.fixed += inputs[count:]
    result = LAYERS[layer](node, inputs[0], inputs[1], inputs[2] if has_bias else "")
    return _activate(node, activation, node.emit("Add", result, inputs[count - 1]) if has_sum else result)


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
    **{f"nn.max_pool{n}d": partial(spatial.pooling, "MaxPool", n) for n in (1, 2, 3)},
    **{f"nn.avg_pool{n}d": partial(spatial.pooling, "AveragePool", n) for n in (1, 2, 3)},
    **{f"nn.global_avg_pool{n}d": partial(spatial.global_average, n) for n in (1, 2, 3)},
    **{f"nn.adaptive_avg_pool{n}d": partial(spatial.adaptive_average, n) for n in (1, 2, 3)},
    **{f"image.resize{n}d": partial(spatial.image_resize, n) for n in (1, 2, 3)},
    "nn.upsampling3d": spatial.upsampling3d,
    "nn.relu": lambda node: node.emit("Relu", node.x),
    "sigmoid": lambda node: node.emit("Sigmoid", node.x),
    "tanh": lambda node: node.emit("Tanh", node.x),
    "clip": lambda node: _clip(node, node.x),
    "nn.leaky_relu": lambda node: node.emit("LeakyRelu", node.x, alpha=node.real("alpha", 0.01)),
    "nn.leakyrelu": lambda node: RULES["nn.leaky_relu"](node),
    "nn.softmax": lambda node: node.emit("Softmax", node.x, axis=node.axis("axis", -1)),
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


def is_kernel(name: str) -> bool:
    return name.removeprefix("tensorrt.") in RULES or FUSED.fullmatch(name) is not None


def lower_node(node: NodeContext) -> Sequence[str]:
    if node.record.kind == "tvm_op":
        raise CannotLower(
            "it is a compiled function whose code is not in this file, so the graph can be viewed but not run"
        )
    op = node.op.removeprefix("tensorrt.")
    if op in RULES:
        found = RULES[op](node)
    elif fused := FUSED.fullmatch(op):
        found = _fused(node, *fused.groups())
    else:
        raise CannotLower("Netloupe does not know this operator")
    node.ignore(*HINTS)
    node.refuse_unasked()
    results = results_of(found)
    if not node.record.types:
        node.outputs = output_names(node.name, len(results))
    return results[: len(node.outputs)]
