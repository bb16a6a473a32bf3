"""Which rule lowers each operator."""

from collections.abc import Sequence

from netloupe.io.formats.mnn import arithmetic, indexing, integers, resizing, shaping, spatial
from netloupe.io.lowering.builder import CannotLower
from netloupe.io.lowering.context import NodeContext
from netloupe.io.lowering.int8 import INT8
from netloupe.io.lowering.nodes import Rule

# The rule, and the parameter tables that it can read.
RULES: dict[str, tuple[Rule, *tuple[str, ...]]] = {
    "ArgMax": (indexing.arg_extreme, "ArgMax"),
    "ArgMin": (indexing.arg_extreme, "ArgMax"),
    "BatchMatMul": (arithmetic.matmul, "BatchMatMulParam"),
    "BinaryOp": (arithmetic.binary, "BinaryOp"),
    "BroadcastTo": (indexing.broadcast, "NONE"),
    "Cast": (arithmetic.cast, "CastParam"),
    "Col2Im": (spatial.col2im, "Convolution2D"),
    "Concat": (shaping.concat, "Axis"),
    "Const": (shaping.constant, "Blob"),
    "ConvInt8": (integers.convolution, "Convolution2D"),
    "ConvTranspose3D": (spatial.deconvolution, "Convolution3D"),
    "ConvertTensor": (shaping.convert, "TensorConvertInfo"),
    "Convolution": (spatial.convolution, "Convolution2D"),
    "Convolution3D": (spatial.convolution, "Convolution3D"),
    "ConvolutionDepthwise": (spatial.convolution, "Convolution2D"),
    "CumSum": (indexing.cumulative_sum, "CumSum"),
    "Deconvolution": (spatial.deconvolution, "Convolution2D"),
    "DeconvolutionDepthwise": (spatial.deconvolution, "Convolution2D"),
    "DepthToSpace": (indexing.depth_to_space, "DepthSpaceParam"),
    "DepthwiseConvInt8": (integers.convolution, "Convolution2D"),
    "ELU": (arithmetic.elu, "ELU"),
    "Eltwise": (arithmetic.eltwise, "Eltwise"),
    "EltwiseInt8": (integers.eltwise, "EltwiseInt8"),
    "ExpandDims": (indexing.expand_dims, "ExpandDims"),
    "Fill": (indexing.fill, "NONE", "Fill"),
    "Flatten": (shaping.flatten, "Flatten"),
    "FloatToInt8": (integers.quantize, "QuantizedFloatParam"),
    "Gather": (indexing.gather, "Gather", "Axis", "NONE"),
    "GatherElements": (indexing.gather_elements, "NONE"),
    "GatherV2": (indexing.gather, "GatherV2", "Axis", "NONE"),
    "Im2Col": (spatial.im2col, "Convolution2D"),
    "Int8ToFloat": (integers.dequantize, "QuantizedFloatParam"),
    "Interp": (resizing.interpolate, "Interp"),
    "LayerNorm": (arithmetic.layer_norm, "LayerNorm"),
    "MatMul": (arithmetic.matmul, "MatMul"),
    "PReLU": (arithmetic.prelu, "PRelu"),
    "Pack": (shaping.pack, "PackParam"),
    "Padding": (indexing.padding, "PadParam", "NONE"),
    "Permute": (shaping.permute, "Permute"),
    "Pooling": (spatial.pooling, "Pool"),
    "Pooling3D": (spatial.pooling, "Pool3D"),
    "Range": (indexing.arange, "NONE", "Range"),
    "Rank": (shaping.rank, "NONE", "Rank"),
    "ReLU": (arithmetic.relu, "Relu", "NONE"),
    "ReLU6": (arithmetic.relu6, "Relu6", "NONE"),
    "Reduction": (arithmetic.reduction, "ReductionParam"),
    "Reshape": (shaping.reshape, "Reshape"),
    "Scale": (arithmetic.scale, "Scale"),
    "ScatterNd": (indexing.scatter, "NONE", "BinaryOp"),
    "Select": (indexing.select, "NONE"),
    "Selu": (arithmetic.selu, "Selu"),
    "Shape": (shaping.shape, "NONE", "ShapeParam"),
    "Sigmoid": (lambda node: node.emit("Sigmoid", node.x), "NONE"),
    "Size": (shaping.size, "NONE", "Size"),
    "Slice": (indexing.split, "Slice"),
    "SliceTf": (shaping.slice_tf, "NONE", "SliceTf"),
    "Softmax": (arithmetic.softmax, "Axis"),
    "Squeeze": (shaping.squeeze, "SqueezeParam"),
    "StridedSlice": (indexing.strided_slice, "StridedSliceParam"),
    "TanH": (lambda node: node.emit("Tanh", node.x), "NONE"),
    "Tile": (indexing.tile, "NONE"),
    "TopKV2": (indexing.top_k, "TopKV2", "NONE"),
    "Transpose": (shaping.transpose, "Transpose", "NONE"),
    "UnaryOp": (arithmetic.unary, "UnaryOp"),
    "Unpack": (shaping.unpack, "Axis"),
    "Unsqueeze": (shaping.unsqueeze, "SqueezeParam"),
}
MOVES = (shaping.convert, shaping.reshape, shaping.permute, shaping.transpose, shaping.shape, arithmetic.cast)
"""The rules that mean the same for int8. The runtime's other int8 kernels round in ways of their own."""


def lower_node(node: NodeContext) -> str | Sequence[str]:
    record = node.record
    if node.op not in RULES:
        raise CannotLower(f"the MNN operator '{node.op}' is not implemented")
    if record["problem"]:
        raise CannotLower(record["problem"])
    rule, *tables = RULES[node.op]
    if record["main_type"] not in tables:
        raise CannotLower(f"its parameters are of type {record['main_type']}, not {tables[0]}")
    if node.first.dtype is not None and node.first.dtype == INT8 and "Int8" not in node.op and rule not in MOVES:
        raise CannotLower("it is not implemented for an int8 input")
    return rule(node)
