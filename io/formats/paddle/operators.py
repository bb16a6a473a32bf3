"""The table of operators, and the checks that hold for all of them."""

from collections.abc import Callable
from functools import partial

from netloupe.io.errors import listed
from netloupe.io.formats.paddle import casts, elementwise, linear, shaping, spatial
from netloupe.io.formats.paddle.elementwise import BINARY, PLAIN
from netloupe.io.formats.paddle.kernel import Kernel
from netloupe.io.formats.paddle.quantization import INT8_WEIGHTS
from netloupe.io.lowering.builder import CannotLower

# Host, x86, ARM and any. Kernels for other hardware may keep their weights in layouts of their own.
CPU_TARGETS = ("", "1", "2", "4", "6")

RULES: dict[str, Callable[[Kernel], str | tuple[str, ...]]] = {
    "conv2d": linear.conv,
    "depthwise_conv2d": linear.conv,
    "conv2d_transpose": linear.conv_transpose,
    "fc": linear.fc,
    "mul": linear.mul,
    "matmul_v2": linear.matmul,
    "batch_norm": linear.batch_norm,
    "layer_norm": linear.layer_norm,
    "pool2d": spatial.pool,
    "bilinear_interp_v2": spatial.bilinear,
    "nearest_interp_v2": spatial.nearest,
    **{name: partial(elementwise.plain, op) for name, op in PLAIN.items()},
    **{f"elementwise_{name}": partial(elementwise.binary, op) for name, op in BINARY.items()},
    **{f"fusion_elementwise_{name}_activation": partial(elementwise.activated_binary, BINARY[name]) for name in BINARY},
    "relu6": lambda kernel: elementwise.clipped(kernel, kernel.data(), kernel.real("threshold", 6)),
    "leaky_relu": lambda kernel: kernel.emit("LeakyRelu", kernel.data(), alpha=kernel.real("alpha")),
    "hard_swish": lambda kernel: elementwise.hard_swish(kernel, kernel.data()),
    "softmax": lambda kernel: kernel.emit("Softmax", kernel.data(), axis=kernel.axis("axis", -1)),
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


def lower_kernel(kernel: Kernel) -> tuple[str, ...]:
    type = kernel.op.type
    if type not in RULES:
        raise CannotLower(f"the Paddle Lite operator '{type}' is not implemented")
    if (target := kernel.tag(2)) not in CPU_TARGETS:
        raise CannotLower(f"it was converted for target {target}, and only x86 and ARM are implemented")
    if type in CHANNELS_FIRST or type.endswith("_interp_v2"):
        for name in ("data_format", "data_layout"):
            if kernel.text(name) not in ("", "NCHW", "AnyLayout"):
                kernel.refuse(name)
    found = RULES[type](kernel)
    results = (found,) if isinstance(found, str) else found
    if type not in INT8_WEIGHTS and type != "calib" and kernel.tag(3) == "2":
        raise CannotLower("its int8 kernel is not implemented")
    if kernel.unread:
        raise CannotLower(f"its input {listed(sorted(kernel.unread))} is not implemented")
    if len(results) != kernel.outputs:
        raise CannotLower(f"the file gives it {kernel.outputs} outputs, but the operator has {len(results)}")
    return results
