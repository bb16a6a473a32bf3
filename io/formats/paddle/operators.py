"""The table of operators, and the checks that hold for all of them."""

from collections.abc import Sequence
from functools import partial

from netloupe.io.errors import listed
from netloupe.io.formats.paddle import casts, elementwise, linear, shaping, spatial
from netloupe.io.formats.paddle.casts import tag
from netloupe.io.formats.paddle.elementwise import BINARY, PLAIN
from netloupe.io.formats.paddle.quantization import INT8_WEIGHTS
from netloupe.io.lowering.builder import CannotLower
from netloupe.io.lowering.context import NodeContext
from netloupe.io.lowering.nodes import Rule

# Host, x86, ARM and any. Kernels for other hardware may keep their weights in layouts of their own.
CPU_TARGETS = ("", "1", "2", "4", "6")

RULES: dict[str, Rule] = {
    "conv2d": linear.convolution,
    "depthwise_conv2d": linear.convolution,
    "conv2d_transpose": linear.transposed_convolution,
    "fc": linear.fc,
    "mul": linear.mul,
    "matmul_v2": linear.matmul,
    "batch_norm": linear.batch_norm,
    "layer_norm": linear.layer_norm,
    "pool2d": spatial.pooling,
    "bilinear_interp_v2": spatial.bilinear,
    "nearest_interp_v2": spatial.nearest,
    **{name: partial(elementwise.plain, op) for name, op in PLAIN.items()},
    **{f"elementwise_{name}": partial(elementwise.binary, op) for name, op in BINARY.items()},
    **{f"fusion_elementwise_{name}_activation": partial(elementwise.activated_binary, BINARY[name]) for name in BINARY},
    "relu6": lambda node: elementwise.clipped(node, node.data(), node.real("threshold", 6)),
    "leaky_relu": lambda node: node.emit("LeakyRelu", node.data(), alpha=node.real("alpha")),
    "hard_swish": lambda node: elementwise.hard_swish(node, node.data()),
    "softmax": lambda node: node.emit("Softmax", node.data(), axis=node.axis("axis", -1)),
    "hard_sigmoid": elementwise.hard_sigmoid,
    "prelu": elementwise.prelu,
    "swish": elementwise.swish,
    "gelu": elementwise.gelu,
    "scale": elementwise.scale,
    "dropout": elementwise.dropout,
    "concat": shaping.concat,
    "split": shaping.split,
    "reshape2": shaping.reshape,
    "flatten_contiguous_range": shaping.flatten,
    "transpose2": shaping.transpose,
    "shape": shaping.shape,
    "slice": shaping.slice,
    "calib": casts.calib,
}
CHANNELS_FIRST = ("conv2d", "depthwise_conv2d", "conv2d_transpose", "pool2d", "batch_norm", "prelu")


def lower_node(node: NodeContext) -> str | Sequence[str]:
    """Its `record` is the variables that it reads before anything writes them."""
    type = node.op
    if type not in RULES:
        raise CannotLower(f"the Paddle Lite operator '{type}' is not implemented")
    if node.record:
        raise CannotLower(f"it reads {listed(node.record)}, which nothing before it provides")
    if (target := tag(node, 2)) not in CPU_TARGETS:
        raise CannotLower(f"it was converted for target {target}, and only x86 and ARM are implemented")
    if type in CHANNELS_FIRST or type.endswith("_interp_v2"):
        for name in ("data_format", "data_layout"):
            if node.text(name) not in ("", "NCHW", "AnyLayout"):
                node.refuse(name)
    results = RULES[type](node)
    if type not in INT8_WEIGHTS and type != "calib" and tag(node, 3) == "2":
        raise CannotLower("its int8 kernel is not implemented")
    for name, value in node.attributes.items():
        if name in node.asked and isinstance(value, float) and not abs(value) <= 3.5e38:
            raise CannotLower(f"its attribute '{name}' is {value}, which is not a finite float32")
    if node.unread_roles:
        raise CannotLower(f"its input {listed(sorted(node.unread_roles))} is not implemented")
    return results
