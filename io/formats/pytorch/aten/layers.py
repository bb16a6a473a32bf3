"""Products, convolutions and embeddings."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from netloupe.io.formats.pytorch.aten.arithmetic import add, alike
from netloupe.io.formats.pytorch.aten.emitter import Emitter
from netloupe.io.formats.pytorch.aten.operands import Operand, Scalar
from netloupe.io.formats.pytorch.aten.table import aten
from netloupe.io.lowering.builder import CannotLower
from netloupe.io.lowering.spatial import SlidingWindow, halves

Numbers = int | Sequence[int]


def per_axis(given: Numbers, count: int, lowest: int = 1) -> tuple[int, ...]:
    """One number may stand for all."""
    items = tuple(map(int, given)) if isinstance(given, Sequence) else (int(given),)
    if len(items) not in (1, count) or not all(lowest <= each < 1 << 31 for each in items):
        raise CannotLower(f"{items} should be {count} numbers of at least {lowest}")
    return items * (count // len(items))


@aten("linear")
def linear(emit: Emitter, x: Operand, weight: Operand, bias: Operand | None = None) -> Operand:
    x = emit.cast(x, weight.dtype)
    if x.known_shape is not None and x.rank == weight.rank == 2:
        return emit("Gemm", x, weight, bias, transB=1)
    y = emit("MatMul", x, emit.swap(weight) if weight.rank == 2 else weight)
    return y if bias is None else emit("Add", y, bias)


aten("matmul")(lambda emit, x, other: emit("MatMul", *alike(emit, x, other)))
aten("mm", "bmm")(lambda emit, x, mat2: emit("MatMul", *alike(emit, x, mat2)))
aten("mv")(lambda emit, x, vec: emit("MatMul", x, vec))
aten("dot")(lambda emit, x, tensor: emit("MatMul", x, tensor))
aten("outer")(lambda emit, x, vec2: emit("Mul", *alike(emit, emit.unsqueeze(x, 1), vec2)))


@aten("addmm")
def _addmm(emit: Emitter, x: Operand, mat1: Operand, mat2: Operand, beta: Scalar = 1, alpha: Scalar = 1) -> Operand:
    product = emit.times(emit("MatMul", mat1, mat2), alpha)
    return product if beta == 0 else add(emit, product, x, beta)


aten("baddbmm")(lambda emit, x, batch1, batch2, beta=1, alpha=1: _addmm(emit, x, batch1, batch2, beta, alpha))


@aten("einsum")
def _einsum(emit: Emitter, equation: str, tensors: Sequence[Operand], path: Any = None) -> Operand:
    equation = equation.replace(" ", "")
    y = emit("Einsum", *alike(emit, *tensors), equation=equation)
    terms, arrow, result = equation.partition("->")
    if not arrow or "." in equation:
        return y
    pairs = [
        pair for term, x in zip(terms.split(","), tensors, strict=True) for pair in zip(term, x.shape, strict=True)
    ]
    sizes = [{size for each, size in pairs if each == letter} for letter in result]
    return replace(y, known_shape=tuple(max(each - {1, None}, default=None if None in each else 1) for each in sizes))  # type: ignore[type-var]


@aten("convolution", "_convolution", keeps_layout=True)
def _convolution(
    emit: Emitter,
    x: Operand,
    weight: Operand,
    bias: Operand | None,
    stride: Numbers,
    padding: Numbers | str,
    dilation: Numbers,
    transposed: bool,
    output_padding: Numbers,
    groups: int,
    *hints: bool,
    **named_hints: bool,
) -> Operand:
    n = weight.rank - 2
    if x.known_shape is not None and x.rank == n + 1:
        settings = stride, padding, dilation, transposed, output_padding, groups
        return emit.squeeze(_convolution(emit, emit.unsqueeze(x, 0), weight, bias, *settings), 0)
    if x.known_shape is not None and x.rank != n + 2:
        raise CannotLower(f"its input has {x.rank} axes, and its weight has {weight.rank}")
    kernel = () if None in weight.shape[2:] else tuple(size or 0 for size in weight.shape[2:])
    window = SlidingWindow(kernel, per_axis(stride, n), None, per_axis(dilation, n))
    if isinstance(padding, str):
        pads = halves([(extent - 1) * {"same": 1, "valid": 0}[padding] for extent in window.extents])
    else:
        pads = per_axis(padding, n, 0) * 2
    attributes = replace(window, pads=pads).attributes() | {"group": per_axis(groups, 1)[0]}
    if transposed and any(extra := per_axis(output_padding, n, 0)):
        attributes["output_padding"] = extra
    return emit("ConvTranspose" if transposed else "Conv", emit.cast(x, weight.dtype), weight, bias, **attributes)


@aten("conv1d", "conv2d", "conv3d", "_convolution_mode", keeps_layout=True)
def _conv(
    emit: Emitter,
    x: Operand,
    weight: Operand,
    bias: Operand | None = None,
    stride: Numbers = 1,
    padding: Numbers | str = 0,
    dilation: Numbers = 1,
    groups: int = 1,
) -> Operand:
    return _convolution(emit, x, weight, bias, stride, padding, dilation, False, 0, groups)


@aten("conv_transpose1d", "conv_transpose2d", "conv_transpose3d", keeps_layout=True)
def _conv_transpose(
    emit: Emitter,
    x: Operand,
    weight: Operand,
    bias: Operand | None = None,
    stride: Numbers = 1,
    padding: Numbers = 0,
    output_padding: Numbers = 0,
    groups: int = 1,
    dilation: Numbers = 1,
) -> Operand:
    return _convolution(emit, x, weight, bias, stride, padding, dilation, True, output_padding, groups)


@aten("embedding")
def _embedding(
    emit: Emitter,
    weight: Operand,
    indices: Operand,
    padding_idx: int = -1,
    scale_grad_by_freq: bool = False,
    sparse: bool = False,
) -> Operand:
    if scale_grad_by_freq:
        raise CannotLower("scale_grad_by_freq is not implemented")
    rows = emit("Gather", weight, indices, axis=0)
    if padding_idx < 0:
        return rows
    is_padding = emit.unsqueeze(emit.apply("Equal", indices, padding_idx), -1)
    return emit("Where", is_padding, emit.stop_gradient(rows), rows)
