"""Integer inference with the scales inside the ops. A scale is one number, or one for each channel."""

from netloupe.io.formats.mnn.shaping import INT32, image
from netloupe.io.formats.mnn.spatial import group_of, window_of
from netloupe.io.lowering.builder import CannotLower
from netloupe.io.lowering.context import NodeContext
from netloupe.io.lowering.int8 import INT8, from_int8, to_int8
from netloupe.io.lowering.spatial import conv


def _levels(node: NodeContext, x: str) -> str:
    if (dtype := node.type_of(x).dtype) is not None and dtype != INT8:
        raise CannotLower(f"its input is {dtype}, not int8")
    return from_int8(node, x)


def _scaled(node: NodeContext, x: str, role: str = "scale") -> str:
    return node.emit("Mul", x, node.emit.along(node.operand(role), 1, x, node.first.rank))


def _zero(node: NodeContext) -> str:
    if len(zeros := node.get("floatzeros") or (node["zeroPoint"],)) > 1:
        raise CannotLower("a zero point for each channel, in 'floatzeros', is not implemented")
    return node.scalar(zeros[0])


def quantize(node: NodeContext) -> str:
    levels = node.emit("Add", _scaled(node, image(node)), _zero(node))
    return to_int8(node, levels, node["clampMin"], node["clampMax"])


def dequantize(node: NodeContext) -> str:
    return _scaled(node, node.emit("Sub", _levels(node, image(node)), _zero(node)))


def convolution(node: NodeContext) -> str:
    node.require(zeroPoint=0, outputZeroPoint=0, outputDataType="int8", nbits=8)
    node.refuse("winogradAttr")
    x, weight = _levels(node, image(node)), from_int8(node, node.operand("weight", INT8))
    bias = node.emit.cast(node.operand("bias", INT32), "float32")
    sums = conv(node, x, weight, bias, window_of(node), group_of(node))
    # The output's scale stands in for the upper limit of `relu6`.
    low = 0 if node["relu"] or node["relu6"] else node["clampMin"]
    return to_int8(node, _scaled(node, sums), low, node["clampMax"])


def eltwise(node: NodeContext) -> str:
    """A sum whatever its `type`, which the quantiser leaves unset and the runtime does not read."""
    terms = [_scaled(node, _levels(node, x), f"input{place}_scale") for place, x in enumerate(node.operands(2))]
    return to_int8(node, _scaled(node, node.emit("Add", *terms), "output_scale"), truncates=True)
