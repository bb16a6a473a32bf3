"""The table of operators, and the checks that hold for all of them."""

from collections.abc import Sequence
from functools import partial

from netloupe.io.errors import listed
from netloupe.io.formats.paddle import casts, detection, elementwise, filling, linear, reductions, shaping, spatial
from netloupe.io.formats.paddle.casts import tag
from netloupe.io.formats.paddle.elementwise import BINARY, COMPARISONS, PLAIN
from netloupe.io.formats.paddle.quantization import INT8_WEIGHTS
from netloupe.io.formats.paddle.reductions import REDUCTIONS
from netloupe.io.lowering.builder import CannotLower
from netloupe.io.lowering.context import NodeContext
from netloupe.io.lowering.nodes import Rule

# Host, x86, ARM and any. Kernels for other hardware may keep their weights in layouts of their own.
CPU_TARGETS = ("", "1", "2", "4", "6")

RULES: dict[str, Rule] = {
    "conv2d": linear.convolution,
    "depthwise_conv2d": linear.convolution,
    "conv2d_transpose": linear.transposed_convolution,
    "depthwise_conv2d_transpose": linear.transposed_convolution,
    "fc": linear.fc,
    "mul": linear.mul,
    "matmul_v2": linear.matmul,
    "matmul": linear.matmul,
    "bmm": linear.matmul,
    "batch_norm": linear.batch_norm,
    "sync_batch_norm": linear.batch_norm,
    "group_norm": linear.group_norm,
    "instance_norm": linear.group_norm,
    "layer_norm": linear.layer_norm,
    "pool2d": spatial.pooling,
    "max_pool2d_with_index": spatial.pooling,
    "bilinear_interp": spatial.bilinear,
    "nearest_interp": spatial.nearest,
    "bilinear_interp_v2": spatial.bilinear,
    "nearest_interp_v2": spatial.nearest,
    **{name: partial(elementwise.plain, op) for name, op in PLAIN.items()},
    **{f"elementwise_{name}": partial(elementwise.binary, op) for name, op in BINARY.items()},
    **{f"fusion_elementwise_{name}_activation": partial(elementwise.activated_binary, BINARY[name]) for name in BINARY},
    **{name: partial(elementwise.comparison, op) for name, op in COMPARISONS.items()},
    **{f"logical_{op.lower()}": partial(elementwise.logical, op) for op in ("And", "Or")},
    **{f"reduce_{op.lower()}": partial(reductions.reduce, op) for op in REDUCTIONS},
    "p_norm": reductions.norm,
    "arg_max": reductions.arg_max,
    "top_k_v2": reductions.top_k,
    "where": elementwise.where,
    "square": lambda node: node.emit("Mul", *[node.data()] * 2),
    "rsqrt": lambda node: node.emit("Reciprocal", node.emit("Sqrt", node.data())),
    "pow": lambda node: node.emit("Pow", node.data(), node.scalar(node.real("factor"))),
    "elu": lambda node: node.emit("Elu", node.data(), alpha=node.real("alpha")),
    "log_softmax": lambda node: node.emit("LogSoftmax", node.data(), axis=node.axis("axis", -1)),
    "softplus": elementwise.softplus,
    "clip": elementwise.clip,
    "silu": elementwise.swish,
    "relu6": lambda node: node.clipped(node.data(), 0, node.real("threshold", 6)),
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
    "strided_slice": shaping.slice,
    "squeeze2": shaping.squeeze,
    "unsqueeze2": shaping.unsqueeze,
    "stack": shaping.stack,
    "unstack": shaping.unstack,
    "unbind": shaping.unstack,
    "gather": shaping.gather,
    "flip": shaping.flip,
    "roll": shaping.roll,
    "shuffle_channel": shaping.shuffle_channels,
    "pixel_shuffle": shaping.shuffle_pixels,
    "assign": lambda node: node.data(dtype=None),
    "fill_constant": filling.constant,
    "fill_any_like": filling.like,
    "assign_value": filling.listed,
    "range": filling.arange,
    "meshgrid": filling.meshgrid,
    "expand_v2": filling.expand,
    "tile": filling.tile,
    **dict.fromkeys(("pad", "pad2d", "pad3d"), filling.pad),
    "prior_box": detection.prior_box,
    "box_coder": detection.box_coder,
    "yolo_box": detection.yolo_box,
    "cast": casts.cast,
    "calib": casts.calib,
}
# Any other has no layout, or checks it itself.
CHANNELS_FIRST = ("conv2d", "pool2d", "_norm", "_interp", "prelu", "pixel_shuffle")


def lower_node(node: NodeContext) -> str | Sequence[str]:
    """Its `record` is the variables that it reads before anything writes them."""
    type = node.op
    if type not in RULES:
        raise CannotLower(f"the Paddle Lite operator '{type}' is not implemented")
    if node.record:
        raise CannotLower(f"it reads {listed(node.record)}, which nothing before it provides")
    if (target := tag(node, 2)) not in CPU_TARGETS:
        raise CannotLower(f"it was converted for target {target}, and only x86 and ARM are implemented")
    if any(word in type for word in CHANNELS_FIRST):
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
