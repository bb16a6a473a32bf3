"""ONNX Runtime's quantised operators: they dequantise, compute in floats, and may quantise again."""

import math
from collections.abc import Callable
from functools import partial

import numpy as np

from netloupe.io.formats.onnx.contrib.context import ContribNode, Rule, check_both
from netloupe.io.lowering.builder import CannotLower
from netloupe.io.lowering.context import FLOAT

UNARY = "X x_scale x_zero_point? y_scale y_zero_point?"
FP4 = tuple(sign * each / 12 for sign in (1, -1) for each in (0, 0.0625, 8, 12, 4, 6, 2, 3))
NF4 = (
    *(-1.0, -0.6961928, -0.52507305, -0.39491749, -0.28444138, -0.18477343, -0.091050036, 0.0),
    *(0.0795803, 0.1609302, 0.2461123, 0.33791524, 0.44070983, 0.562617, 0.72295684, 1.0),
)
"""What the codes of bitsandbytes stand for, as shares of the largest magnitude in their block."""


def _shape(node: ContribNode, packed: str) -> tuple[int, int]:
    rows, columns = node.integer("N", lowest=1), node.integer("K", lowest=1)
    node.packed[packed] = rows * columns
    return rows, columns


def matmul_bits(node: ContribNode) -> str:
    a, b, scales, zeros, groups, bias = node.take("A B scales zero_points? g_idx? bias?")
    node.require(weight_prepacked=0)
    node.ignore("accuracy_level")  # It allows ONNX Runtime to round A, and does not oblige it to.
    weights = node.emit.own(
        "DequantizeBits",
        *(b, scales, zeros, groups),
        bits=node.choice("bits", {2: 2, 4: 4, 8: 8}, 4),
        block_size=node.integer("block_size", lowest=1),
        shape=_shape(node, b),
    )
    turned = node.emit.relaid(node.emit.named("weights", weights), "NK", "KN")
    product = node.emit.named("product", node.emit("MatMul", node.wide(a), turned))
    return node.narrow(node.plus(product, node.wide(bias)), a)


def matmul_levels(node: ContribNode) -> str:
    a, b, scales = node.take("A B absmax")
    node.require(transB=1)
    node.ignore("training_mode")
    weights = node.emit.own(
        "DequantizeLevels",
        *(b, node.wide(scales)),
        levels=node.choice("quant_type", {0: FP4, 1: NF4}),
        block_size=node.integer("block_size", lowest=1),
        shape=_shape(node, b),
    )
    turned = node.emit.relaid(node.emit.named("weights", weights), "NK", "KN")
    return node.narrow(node.emit("MatMul", node.wide(a), turned), a)


def _unpacked(node: ContribNode, x: str, bits: int) -> str:
    """The codes in the bytes along the last axis, low bits first."""
    emit = node.emit
    shifted = emit("Div", node.unsqueezed(x, -1), emit.constant([1 << at for at in range(0, 8, bits)], np.int32))
    codes = emit("Mod", shifted, emit.constant(1 << bits, np.int32))
    return node.reshaped(codes, emit("Shape", x, end=-1), emit("Mul", emit.size(x, -1), node.index(8 // bits)))


def gather_blocks(node: ContribNode) -> str:
    """A 4-bit model's table of embeddings. Only the rows that are looked up become floats."""
    table, indices, scales, zeros = node.take("data indices scales zero_points?")
    emit, rank, bits = node.emit, node.needed_rank(table), node.choice("bits", {2: 2, 4: 4, 8: 8}, 4)
    along, blocked = node.axis("gather_axis", 0), node.axis("quantize_axis", 1)
    is_packed = node.type_of(table).dtype == np.uint8
    if along == blocked or (is_packed and blocked != rank - 1):
        raise CannotLower(f"its attribute 'quantize_axis' is {blocked}, which is not implemented for this table")
    codes, factors, zero = (each and emit("Gather", each, indices, axis=along) for each in (table, scales, zeros))
    codes, zero = (each and emit.cast(each, "int32") for each in (codes, zero))
    if is_packed:
        if shape := node.type_of(table).static_shape:
            node.packed[table] = math.prod(shape) * 8 // bits
        codes = _unpacked(node, codes, bits)
        if zero:
            zero = node.sliced(_unpacked(node, zero, bits), -1, 0, emit.size(factors, -1))
        else:
            zero = emit.constant(1 << bits - 1, np.int32)
    operands = filter(None, (emit.named("codes", codes), node.wide(emit.named("scales", factors)), zero))
    axis, block_size = blocked - rank if blocked > along else blocked, node.integer("block_size", 128, 1)
    return node.narrow(emit("DequantizeLinear", *operands, axis=axis, block_size=block_size), scales)


def _standard(node: ContribNode) -> str:
    """ONNX Runtime had these for 16 and 4 bits before the standard did."""
    return node.emit(node.op, *filter(None, node.take("x scale zero_point?")), **node.passed("axis"))


def _levels(node: ContribNode, name: str, x: str, zero: str, axis: int = -1) -> str:
    """`x - zero` as floats. Their products are whole numbers, so they sum as ONNX Runtime's integers do, up to 2²⁴."""
    emit, one = node.emit, node.emit.constant(1, FLOAT)
    if (node.rank_of(zero) or 0) > 1:
        levels = emit("Sub", emit("DequantizeLinear", x, one), emit("DequantizeLinear", zero, one))
    else:
        levels = emit("DequantizeLinear", *filter(None, (x, one, zero)), axis=axis)
    return emit.named(f"{name} less its zero point", levels)


def _integer_product(
    node: ContribNode, a: str, b: str, a_scale: str, b_scale: str, a_zero: str, b_zero: str, bias: str
) -> str:
    emit = node.emit
    sums = emit.named("sums", emit("MatMul", _levels(node, "A", a, a_zero), _levels(node, "B", b, b_zero)))
    product = emit.named("product", emit("Mul", sums, emit("Mul", node.wide(a_scale), node.wide(b_scale))))
    return node.narrow(node.plus(product, node.wide(bias)), b_scale)


def matmul_integer_to_float(node: ContribNode) -> str:
    return _integer_product(node, *node.take("A B a_scale b_scale a_zero_point? b_zero_point? bias?"))


def dynamic_quantize_matmul(node: ContribNode) -> str:
    a, b, b_scale, b_zero, bias = node.take("A B b_scale b_zero_point? bias?")
    found = zip(
        ("quantised A", "scale of A", "zero point of A"), node.emit.several(3, "DynamicQuantizeLinear", a), strict=True
    )
    a, a_scale, a_zero = (node.emit.named(name, value) for name, value in found)
    return _integer_product(node, a, b, a_scale, b_scale, a_zero, b_zero, bias)


def _lstm_weights(node: ContribNode, name: str, codes: str, scale: str, zero: str) -> str:
    """They are stored turned, with a scale for each direction or for each of its columns."""
    emit = node.emit
    scale, zero = (node.reshaped(each, 0, 1, -1) for each in (scale, zero))
    real = emit("Mul", emit("Sub", emit.cast(codes, "float32"), emit.cast(zero, "float32")), scale)
    return emit.named(f"real {name}", emit.relaid(real, "DKN", "DNK"))


def dynamic_quantize_lstm(node: ContribNode) -> tuple[str, ...]:
    x, w, r, *rest, w_scale, w_zero, r_scale, r_zero = node.take(
        "X W R B? sequence_lens? initial_h? initial_c? P? W_scale W_zero_point R_scale R_zero_point"
    )
    weights = _lstm_weights(node, "W", w, w_scale, w_zero), _lstm_weights(node, "R", r, r_scale, r_zero)
    attributes = node.passed(
        "activation_alpha", "activation_beta", "activations", "clip", "direction", "hidden_size", "input_forget"
    )
    return node.emit.several_own(3, "QuantizingLSTM", x, *weights, *rest, **attributes)


def _real(node: ContribNode, name: str, *triple: str) -> str:
    return node.emit.named(f"real {name}", node.emit("DequantizeLinear", *filter(None, triple)))


def _quantised(node: ContribNode, y: str, scale: str, zero: str, like: str) -> str:
    return node.emit("QuantizeLinear", node.emit.named("real result", y), scale, zero or node.number(0, like))


def gemm(node: ContribNode) -> str:
    a, a_scale, a_zero, b, b_scale, b_zero, bias, scale, zero = node.take(
        "A a_scale a_zero_point B b_scale b_zero_point C? y_scale? y_zero_point?"
    )
    check_both(scale, zero, "'y_scale' and 'y_zero_point'")
    emit = node.emit
    factors = [_levels(node, "A", a, a_zero), _levels(node, "B", b, b_zero, int(not node.flag("transB")))]
    sums = emit("Gemm", *factors, *([emit.cast(bias, "float32")] if bias else []), **node.passed("transA", "transB"))
    factor = emit("Mul", emit("Mul", emit.constant(node.real("alpha", 1), FLOAT), a_scale), b_scale)
    y = emit("Mul", emit.named("sums", sums), factor)
    return _quantised(node, y, scale, zero, a) if scale else y


def _binary(op: str, node: ContribNode) -> str:
    given = node.take("A A_scale A_zero_point? B B_scale B_zero_point? C_scale C_zero_point?")
    y = node.emit(op, _real(node, "A", *given[:3]), _real(node, "B", *given[3:6]))
    return _quantised(node, y, given[6], given[7], given[0])


def _unary(compute: Callable[[ContribNode, str], str], node: ContribNode) -> str:
    *triple, scale, zero = node.take(UNARY)
    return _quantised(node, compute(node, _real(node, "input", *triple)), scale, zero, triple[0])


def _softmax(node: ContribNode, x: str) -> str:
    emit, axis = node.emit, node.integer("axis", -1)
    if node.integer("opset") >= 13:
        return emit("Softmax", x, axis=axis)
    return node.reshaped(emit("Softmax", emit("Flatten", x, axis=axis), axis=-1), emit("Shape", x))


def softmax(node: ContribNode) -> str:
    """ONNX Runtime multiplies by a whole number of levels. That is 254 for the usual scale, just above 1/255."""
    *triple, scale, zero = node.take(UNARY)
    step = node.emit("Reciprocal", node.emit("Floor", node.emit("Reciprocal", scale)))
    return _quantised(node, _softmax(node, _real(node, "input", *triple)), step, zero, triple[0])


def _pool(op: str, attributes: tuple[str, ...], node: ContribNode, x: str) -> str:
    if not node.flag("channels_last"):
        return node.emit(op, x, **node.passed(*attributes))
    return node.moved(node.emit(op, node.moved(x, -1, 1), **node.passed(*attributes)), 1, -1)


def where(node: ContribNode) -> str:
    condition, *given = node.take("condition X x_scale x_zero_point Y y_scale y_zero_point z_scale z_zero_point")
    y = node.emit("Where", condition, _real(node, "X", *given[:3]), _real(node, "Y", *given[3:6]))
    return _quantised(node, y, given[6], given[7], given[0])


def concat(node: ContribNode) -> str:
    count = max(1, len(node.inputs) // 3)
    scale, zero, *given = node.take("Y_scale Y_zero_point" + " X x_scale x_zero_point" * count)
    parts = (_real(node, f"input {place}", *given[3 * place : 3 * place + 3]) for place in range(count))
    return _quantised(node, node.emit("Concat", *parts, axis=node.integer("axis")), scale, zero, given[0])


WINDOWS = ("auto_pad", "ceil_mode", "count_include_pad", "kernel_shape", "pads", "strides")
RULES: dict[str, Rule] = {
    "MatMulNBits": matmul_bits,
    "MatMulBnb4": matmul_levels,
    "GatherBlockQuantized": gather_blocks,
    "QuantizeLinear": _standard,
    "DequantizeLinear": _standard,
    "MatMulIntegerToFloat": matmul_integer_to_float,
    "DynamicQuantizeMatMul": dynamic_quantize_matmul,
    "DynamicQuantizeLSTM": dynamic_quantize_lstm,
    "QGemm": gemm,
    "QLinearAdd": partial(_binary, "Add"),
    "QLinearMul": partial(_binary, "Mul"),
    "QLinearWhere": where,
    "QLinearConcat": concat,
    "QLinearSigmoid": partial(_unary, lambda node, x: node.emit("Sigmoid", x)),
    "QLinearLeakyRelu": partial(_unary, lambda node, x: node.emit("LeakyRelu", x, alpha=node.real("alpha", 0.01))),
    "QLinearSoftmax": softmax,
    "QLinearAveragePool": partial(_unary, partial(_pool, "AveragePool", WINDOWS)),
    "QLinearGlobalAveragePool": partial(_unary, partial(_pool, "GlobalAveragePool", ())),
}
