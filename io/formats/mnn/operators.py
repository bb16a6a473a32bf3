"""Which rule lowers each operator."""

from collections.abc import Sequence

from netloupe.io.formats.mnn import arithmetic, shaping, spatial
from netloupe.io.lowering.builder import CannotLower
from netloupe.io.lowering.context import NodeContext
from netloupe.io.lowering.nodes import Rule

# The rule, and the parameter tables that it can read.
RULES: dict[str, tuple[Rule, *tuple[str, ...]]] = {
    "BinaryOp": (arithmetic.binary, "BinaryOp"),
    "Col2Im": (spatial.col2im, "Convolution2D"),
    "Concat": (shaping.concat, "Axis"),
    "Const": (shaping.constant, "Blob"),
    "ConvTranspose3D": (spatial.deconvolution, "Convolution3D"),
    "ConvertTensor": (shaping.convert, "TensorConvertInfo"),
    "Convolution": (spatial.convolution, "Convolution2D"),
    "Convolution3D": (spatial.convolution, "Convolution3D"),
    "ConvolutionDepthwise": (spatial.convolution, "Convolution2D"),
    "Deconvolution": (spatial.deconvolution, "Convolution2D"),
    "DeconvolutionDepthwise": (spatial.deconvolution, "Convolution2D"),
    "Eltwise": (arithmetic.eltwise, "Eltwise"),
    "Flatten": (shaping.flatten, "Flatten"),
    "Im2Col": (spatial.im2col, "Convolution2D"),
    "LayerNorm": (arithmetic.layer_norm, "LayerNorm"),
    "Pack": (shaping.pack, "PackParam"),
    "Pooling": (spatial.pooling, "Pool"),
    "Pooling3D": (spatial.pooling, "Pool3D"),
    "Rank": (shaping.rank, "NONE"),
    "ReLU": (arithmetic.relu, "Relu", "NONE"),
    "ReLU6": (arithmetic.relu6, "Relu6", "NONE"),
    "Reshape": (shaping.reshape, "Reshape"),
    "Scale": (arithmetic.scale, "Scale"),
    "Shape": (shaping.shape, "NONE"),
    "Sigmoid": (lambda node: node.emit("Sigmoid", node.x), "NONE"),
    "SliceTf": (shaping.slice_tf, "NONE"),
    "Softmax": (arithmetic.softmax, "Axis"),
    "Squeeze": (shaping.squeeze, "SqueezeParam"),
    "TanH": (lambda node: node.emit("Tanh", node.x), "NONE"),
    "Transpose": (shaping.transpose, "Transpose", "NONE"),
    "UnaryOp": (arithmetic.unary, "UnaryOp"),
    "Unpack": (shaping.unpack, "Axis"),
    "Unsqueeze": (shaping.unsqueeze, "SqueezeParam"),
}


def lower_node(node: NodeContext) -> str | Sequence[str]:
    record = node.record
    if node.op not in RULES:
        raise CannotLower(f"the MNN operator '{node.op}' is not implemented")
    if record["problem"]:
        raise CannotLower(record["problem"])
    rule, *tables = RULES[node.op]
    if record["main_type"] not in tables:
        raise CannotLower(f"its parameters are of type {record['main_type']}, not {tables[0]}")
    return rule(node)
