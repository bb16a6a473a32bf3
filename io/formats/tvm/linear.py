"""Convolutions and matrix products."""

from typing import Any

from netloupe.engine import ValueType
from netloupe.engine.arrays import shape_text
from netloupe.io.binary.dtypes import DTYPES
from netloupe.io.errors import FormatError
from netloupe.io.formats.tvm.kernel import Kernel, Shape
from netloupe.io.formats.tvm.spatial import Layout, window
from netloupe.io.lowering.builder import CannotLower
from netloupe.io.lowering.idioms import cast

FLOATS = ("float32", "float16", "float64", "bfloat16")


def convolution(n: int, kernel: Kernel, x: str, weight: str, bias: str) -> str:
    layout = Layout(kernel, n, "data_layout")
    stored = _kernel_layout(kernel, "OI" + layout.axes)
    attributes = _attributes(kernel, layout, weight, stored)
    channels, groups = kernel.size_of(x, layout.given.index("C")), attributes["group"]
    _expect(kernel, weight, stored, O=_count(kernel, "channels"), I=channels and channels // groups)
    _expect_bias(kernel, bias, kernel.size_of(weight, stored.index("O")))
    x, weight, bias = _in_output_type(kernel, x, weight, _vector(kernel, bias))
    weight = kernel.emit.relaid(weight, stored, "OI" + layout.axes)
    return layout.leave(kernel.emit("Conv", *filter(None, (layout.enter(x), weight, bias)), **attributes))


def transposed_convolution(n: int, kernel: Kernel, x: str, weight: str, bias: str) -> str:
    layout = Layout(kernel, n, "data_layout")
    channels = kernel.size_of(x, layout.given.index("C"))
    stored = _true_layout(kernel, weight, _kernel_layout(kernel, "IO" + layout.axes), channels)
    attributes = _attributes(kernel, layout, weight, stored)
    attributes["output_padding"] = kernel.per_axis("output_padding", count=n, default=0, lowest=0)
    outputs, per_group = _count(kernel, "channels"), kernel.size_of(weight, stored.index("O"))
    _expect(kernel, weight, stored, I=channels, O=outputs and outputs // attributes["group"])
    _expect_bias(kernel, bias, per_group and per_group * attributes["group"])
    x, weight, bias = _in_output_type(kernel, x, weight, _vector(kernel, bias))
    weight = kernel.emit.relaid(weight, stored, "IO" + layout.axes)
    return layout.leave(kernel.emit("ConvTranspose", *filter(None, (layout.enter(x), weight, bias)), **attributes))


def dense(kernel: Kernel, x: str, weight: str, bias: str) -> str:
    kernel.rank = kernel.rank_of(x)
    _expect(kernel, weight, "OI", O=_count(kernel, "units"), I=kernel.size_of(x, -1))
    _expect_bias(kernel, bias, kernel.size_of(weight, 0))
    x, weight, bias = _in_output_type(kernel, x, weight, _vector(kernel, bias))
    if kernel.rank == 2:
        return kernel.emit("Gemm", *filter(None, (x, weight, bias)), transB=1)
    product = kernel.emit("MatMul", x, kernel.emit("Transpose", weight, perm=(1, 0)))
    return kernel.emit("Add", product, bias) if bias else product


def matmul(kernel: Kernel) -> str:
    operands = list(kernel.operands(2))
    first, second = map(kernel.rank_of, operands)
    if first and second and min(first, second) > 1:
        kernel.rank = max(first, second)
    for place, flag in enumerate(("transpose_a", "transpose_b")):
        if kernel.flag(flag):
            rank = kernel.rank_of(operands[place]) or 3  # Only Relay has these flags, and there the rank is 3.
            operands[place] = kernel.emit("Transpose", operands[place], perm=(*range(rank - 2), rank - 1, rank - 2))
    return kernel.emit("MatMul", *_in_output_type(kernel, *operands))


def _kernel_layout(kernel: Kernel, default: str) -> str:
    layout = kernel.text("kernel_layout", default)
    if sorted(layout) != sorted(default):
        raise CannotLower(f"the kernel layout '{layout}' is not implemented")
    return layout


def _true_layout(kernel: Kernel, weight: str, layout: str, channels: int | None) -> str:
    """Until 0.12, Relay called a transposed convolution's kernel OI… though its first axis was the input's."""
    if not layout.startswith("OI"):
        return layout
    first, second = kernel.size_of(weight, 0), kernel.size_of(weight, 1)
    if first != second and channels in (first, second):
        swapped = channels == first
    else:
        relay = kernel.record.spelled_as_text and "kernel_size" in kernel.record.attributes
        swapped = relay and not kernel.dated
    return "IO" + layout[2:] if swapped else layout


def _attributes(kernel: Kernel, layout: Layout, weight: str, stored: str) -> dict[str, Any]:
    if kernel.get("kernel_size") is not None:
        sizes = kernel.per_axis("kernel_size", count=len(layout.axes))
        _expect(kernel, weight, stored, **dict(zip(layout.axes, sizes, strict=True)))
    return {**window(kernel, len(layout.axes)), "group": kernel.integer("groups", default=1, lowest=1)}


def _count(kernel: Kernel, name: str) -> int | None:
    return kernel.integer(name, default=0, lowest=0) or None


def _expect(kernel: Kernel, weight: str, layout: str, **sizes: int | None) -> None:
    """Hold a weight against whatever the node says of its axes."""
    shape, wanted = kernel.known(weight).shape, tuple(map(sizes.get, layout))
    if (actual := ValueType(shape=shape).static_shape) is not None and not ValueType(shape=wanted).admits(actual):
        _misshapen(kernel, weight, actual, f"{shape_text(wanted)} ({layout})")


def _expect_bias(kernel: Kernel, bias: str, channels: int | None) -> None:
    shape = ValueType(shape=kernel.known(bias).shape).static_shape
    if shape is not None and channels and [size for size in shape if size != 1] != [channels] * (channels > 1):
        _misshapen(kernel, bias, shape, f"one value for each of its {channels} output channels")


def _misshapen(kernel: Kernel, name: str, shape: Shape, needs: str) -> None:
    if kernel.known(name).stored:
        raise FormatError(
            f"tensor '{name}' is {shape_text(shape)}, but node '{kernel.name}' needs {needs}. "
            "Check that the weights belong to this graph, and the node's attributes"
        )
    raise CannotLower(f"'{name}' is {shape_text(shape)}, but it needs {needs}")


def _vector(kernel: Kernel, bias: str) -> str:
    return kernel.emit("Reshape", bias, kernel.emit.integers([-1])) if bias and kernel.rank_of(bias) != 1 else bias


def _in_output_type(kernel: Kernel, *operands: str) -> tuple[str, ...]:
    name = kernel.text("out_dtype", "void")
    if name in ("void", kernel.dtype.name):
        return operands
    if name not in FLOATS:
        raise CannotLower(f"an 'out_dtype' of {name} for {kernel.dtype} operands is not implemented")
    kernel.dtype = DTYPES[name]
    return tuple(operand and cast(kernel.emit, operand, name) for operand in operands)
