"""Which rule lowers each operator."""

from collections.abc import Callable

from netloupe.io.formats.mnn import arithmetic, shaping, spatial
from netloupe.io.formats.mnn.kernel import Kernel
from netloupe.io.lowering.builder import CannotLower

# The rule, and the parameter tables that it can read.
RULES: dict[str, tuple[Callable[[Kernel], str | list[str]], *tuple[str, ...]]] = {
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
    "Sigmoid": (lambda kernel: kernel.emit("Sigmoid", kernel.x), "NONE"),
    "SliceTf": (shaping.slice_tf, "NONE"),
    "Softmax": (arithmetic.softmax, "Axis"),
    "Squeeze": (shaping.squeeze, "SqueezeParam"),
    "TanH": (lambda kernel: kernel.emit("Tanh", kernel.x), "NONE"),
    "Transpose": (shaping.transpose, "Transpose", "NONE"),
    "UnaryOp": (arithmetic.unary, "UnaryOp"),
    "Unpack": (shaping.unpack, "Axis"),
    "Unsqueeze": (shaping.unsqueeze, "SqueezeParam"),
}


def lower_kernel(kernel: Kernel) -> list[str]:
    record = kernel.record
    if record["type"] not in RULES:
        raise CannotLower(f"the MNN operator '{record['type']}' is not implemented")
    if record["problem"]:
        raise CannotLower(record["problem"])
    rule, *tables = RULES[record["type"]]
    if record["main_type"] not in tables:
        raise CannotLower(f"its parameters are of type {record['main_type']}, not {tables[0]}")
    results = rule(kernel)
    results = [results] if isinstance(results, str) else results
    if len(results) != len(record["outputs"]):
        raise CannotLower(f"the file gives it {len(record['outputs'])} outputs, but the operator has {len(results)}")
    return results
