"""Convolutions and matrix products."""

from netloupe.engine import ValueType
from netloupe.engine.arrays import shape_text
from netloupe.io.binary.dtypes import DTYPES
from netloupe.io.errors import FormatError
from netloupe.io.formats.tvm.spatial import DataLayout, window
from netloupe.io.lowering.builder import CannotLower
from netloupe.io.lowering.composites import matrix_transpose
from netloupe.io.lowering.context import NodeContext
from netloupe.io.lowering.spatial import SlidingWindow, conv, conv_transpose

FLOATS = ("float32", "float16", "float64", "bfloat16")


def convolution(n: int, node: NodeContext, x: str, weight: str, bias: str) -> str:
    layout = DataLayout(node, n, "data_layout")
    stored = _kernel_layout(node, "OI" + layout.axes)
    sliding, groups = _window_and_groups(node, layout, weight, stored)
    channels = node.type_of(x).size(layout.given.index("C"))
    _expect(node, weight, stored, O=_count(node, "channels"), I=channels and channels // groups)
    _expect_bias(node, bias, node.type_of(weight).size(stored.index("O")))
    x, weight, bias = _in_output_type(node, x, weight, node.flat(bias))
    weight = node.emit.relaid(weight, stored, "OI" + layout.axes)
    return layout.leave(conv(node, layout.enter(x), weight, bias, sliding, groups))


def transposed_convolution(n: int, node: NodeContext, x: str, weight: str, bias: str) -> str:
    layout = DataLayout(node, n, "data_layout")
    channels = node.type_of(x).size(layout.given.index("C"))
    stored = _true_layout(node, weight, _kernel_layout(node, "IO" + layout.axes), channels)
    sliding, groups = _window_and_groups(node, layout, weight, stored)
    extra = node.per_axis("output_padding", n, default=0, lowest=0, or_one=True)
    outputs, per_group = _count(node, "channels"), node.type_of(weight).size(stored.index("O"))
    _expect(node, weight, stored, I=channels, O=outputs and outputs // groups)
    _expect_bias(node, bias, per_group and per_group * groups)
    x, weight, bias = _in_output_type(node, x, weight, node.flat(bias))
    weight = node.emit.relaid(weight, stored, "IO" + layout.axes)
    return layout.leave(conv_transpose(node, layout.enter(x), weight, bias, sliding, groups, output_padding=extra))


def dense(node: NodeContext, x: str, weight: str, bias: str) -> str:
    _expect(node, weight, "OI", O=_count(node, "units"), I=node.type_of(x).size(-1))
    _expect_bias(node, bias, node.type_of(weight).size(0))
    x, weight, bias = _in_output_type(node, x, weight, node.flat(bias))
    if node.rank == 2:
        return node.emit("Gemm", *filter(None, (x, weight, bias)), transB=1)
    return node.plus(node.emit("MatMul", x, matrix_transpose(node, weight, 2)), bias)


def matmul(node: NodeContext) -> str:
    operands = list(node.operands(2))
    first, second = map(node.rank_of, operands)
    node.gives(rank=max(first, second) if first and second and min(first, second) > 1 else None)
    for place, flag in enumerate(("transpose_a", "transpose_b")):
        if node.flag(flag):
            rank = node.rank_of(operands[place]) or 3  # Only Relay has these flags, and there the rank is 3.
            operands[place] = matrix_transpose(node, operands[place], rank)
    return node.emit("MatMul", *_in_output_type(node, *operands))


def _kernel_layout(node: NodeContext, default: str) -> str:
    layout = node.text("kernel_layout", default)
    if sorted(layout) != sorted(default):
        raise CannotLower(f"the kernel layout '{layout}' is not implemented")
    return layout


def _true_layout(node: NodeContext, weight: str, layout: str, channels: int | None) -> str:
    """Until 0.12, Relay called a transposed convolution's kernel OI… though its first axis was the input's."""
    if not layout.startswith("OI"):
        return layout
    first, second = node.type_of(weight).size(0), node.type_of(weight).size(1)
    if first != second and channels in (first, second):
        swapped = channels == first
    else:
        relay = node.record.spelled_as_text and "kernel_size" in node.record.attributes
        swapped = relay and not node.record.dated
    return "IO" + layout[2:] if swapped else layout


def _window_and_groups(node: NodeContext, layout: DataLayout, weight: str, stored: str) -> tuple[SlidingWindow, int]:
    if node.get("kernel_size") is not None:
        sizes = node.per_axis("kernel_size", len(layout.axes), or_one=True)
        _expect(node, weight, stored, **dict(zip(layout.axes, sizes, strict=True)))
    return window(node, len(layout.axes)), node.integer("groups", 1, lowest=1)


def _count(node: NodeContext, name: str) -> int | None:
    return node.integer(name, 0, lowest=0) or None


def _expect(node: NodeContext, weight: str, layout: str, **sizes: int | None) -> None:
    """Hold a weight against whatever the node says of its axes."""
    actual, wanted = node.type_of(weight).static_shape, tuple(map(sizes.get, layout))
    if actual is not None and not ValueType(shape=wanted).admits(actual):
        _misshapen(node, weight, actual, f"{shape_text(wanted)} ({layout})")


def _expect_bias(node: NodeContext, bias: str, channels: int | None) -> None:
    shape = node.type_of(bias).static_shape
    if shape is not None and channels and [size for size in shape if size != 1] != [channels] * (channels > 1):
        _misshapen(node, bias, shape, f"one value for each of its {channels} output channels")


def _misshapen(node: NodeContext, name: str, shape: tuple[int, ...], needs: str) -> None:
    if node.type_of(name).stored:
        raise FormatError(
            f"tensor '{name}' is {shape_text(shape)}, but node '{node.name}' needs {needs}. "
            "Check that the weights belong to this graph, and the node's attributes"
        )
    raise CannotLower(f"'{name}' is {shape_text(shape)}, but it needs {needs}")


def _in_output_type(node: NodeContext, *operands: str) -> tuple[str, ...]:
    name = node.text("out_dtype", "void")
    if name in ("void", node.dtype.name):
        return operands
    if name not in FLOATS:
        raise CannotLower(f"an 'out_dtype' of {name} for {node.dtype} operands is not implemented")
    node.gives(dtype=DTYPES[name])
    return tuple(operand and node.emit.cast(operand, name) for operand in operands)
