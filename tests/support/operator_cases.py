"""One table of cases for all of our own operators. Each is run against onnxruntime and against finite differences."""

from dataclasses import dataclass

import numpy as np
from building import model_of, node, normal


@dataclass
class Case:
    op: str
    inputs: tuple
    attributes: dict
    opset: int
    outputs: int
    fixed: tuple
    """The places of float inputs that have no gradient by nature."""

    def __str__(self):
        return f"{self.op}-{self.opset}"


def built(case, stored=False):
    """A model of that one node, and its inputs. `stored` makes weights of all operands but the first."""
    arrays = {f"x{place}": array for place, array in enumerate(case.inputs) if array is not None}
    inputs = " ".join("-" if array is None else f"x{place}" for place, array in enumerate(case.inputs))
    outputs = " ".join(f"y{place}" for place in range(case.outputs))
    feeds, weights = ({"x0": arrays.pop("x0")}, arrays) if stored else (arrays, {})
    only = node(case.op, inputs, outputs, case.opset, **case.attributes)
    return model_of([only], " ".join(feeds), outputs, **weights), feeds


CASES = []


def case(op, *inputs, opset=21, outputs=1, fixed=(), **attributes):
    """A tuple stands for random floats of that shape, a list for int64 values."""
    arrays = [
        normal(*each, seed=place) if isinstance(each, tuple) else np.array(each) if isinstance(each, list) else each
        for place, each in enumerate(inputs)
    ]
    CASES.append(
        Case(
            op, tuple(None if each is None else np.asarray(each) for each in arrays), attributes, opset, outputs, fixed
        )
    )


def floats(*values):
    return np.array(values, np.float32)


X, IMAGE, VOLUME = (2, 3, 4), (2, 4, 5, 6), (2, 3, 4, 5, 6)
POSITIVE, SMALL = np.abs(normal(*X)) + 0.5, np.tanh(normal(*X)) * 0.9
VARIANCE, MASK = floats(0.5, 1, 2), normal(3, 4) > 0
f32 = np.float32

for name in (
    "Abs",
    "Asinh",
    "Atan",
    "Ceil",
    "Cos",
    "Cosh",
    "Erf",
    "Exp",
    "Floor",
    "Neg",
    "Round",
    "Sign",
    "Sin",
    "Sinh",
):
    case(name, X)
for name in ("Sigmoid", "Tanh", "Softplus", "Softsign", "Mish", "Relu", "Identity", "Selu", "Elu", "Celu", "Gelu"):
    case(name, X)
for name in ("Acos", "Asin", "Atanh", "Tan"):
    case(name, SMALL)
for name in ("Log", "Reciprocal", "Sqrt"):
    case(name, POSITIVE)
case("Acosh", POSITIVE + 1)
case("HardSwish", 3 * normal(*X))
case("HardSigmoid", 3 * normal(*X), alpha=0.3, beta=0.4)
case("LeakyRelu", X, alpha=0.2)
case("LeakyRelu", X, alpha=-0.5)
case("PRelu", X, (3, 1))
case("PRelu", X, (1,))
case("Elu", X, alpha=0.7)
case("Celu", X, alpha=0.7)
case("Selu", X, alpha=0.7, gamma=2.0)
case("ThresholdedRelu", X, alpha=0.3)
case("Swish", X, alpha=1.5, opset=24)
case("Gelu", X, approximate="tanh")
case("Clip", X, f32(-0.4), f32(0.6))
case("Clip", X, None, f32(0.6))
case("Clip", X, f32(0.6), f32(-0.4))
case("Clip", X, min=-0.4, max=0.6, opset=7)
for name in ("Softmax", "LogSoftmax", "Hardmax"):
    case(name, X, axis=1)
    case(name, X, opset=11)
    case(name, X, axis=-1, opset=11)
case("Dropout", X, f32(0.5), fixed=(1,))
case("Dropout", X, ratio=0.5, opset=7)

for name in ("Add", "Sub", "Mul", "Max", "Min", "Sum", "Mean"):
    case(name, X, X)
    case(name, (2, 1, 4), (3, 1))
case("Max", X, (4,), ())
case("Div", (3, 1), POSITIVE)
case("Div", [7, -7, 7, -7], [2, 2, -2, -2])
case("Mod", 5 * normal(*X), POSITIVE, fmod=1)
case("Mod", [7, -7], [3, 3])
case("Pow", POSITIVE, (4,))
case("Pow", X, np.int64(3))
case("Where", MASK, X, (4,))
for name in ("Equal", "Greater", "GreaterOrEqual", "Less", "LessOrEqual"):
    case(name, X, (4,), fixed=(0, 1))
case("And", MASK, MASK[0])
case("Or", MASK, MASK[0])
case("Not", MASK)
case("IsNaN", np.float32([1, np.nan, -np.inf]), fixed=(0,))
case("Cast", X, to=11)
case("Cast", X, to=7, fixed=(0,))
case("CastLike", X, np.zeros(1), fixed=(1,))

case("Conv", (2, 4, 9), (6, 2, 3), (6,), group=2, strides=(2,), pads=(2, 1))
case("Conv", IMAGE, (3, 4, 2, 3), auto_pad="SAME_LOWER", strides=(2, 1))
case("Conv", IMAGE, (3, 4, 2, 3), auto_pad="SAME_UPPER", strides=(2, 4))
case("Conv", IMAGE, (4, 1, 3, 3), (4,), group=4, auto_pad="VALID", opset=7)
case("Conv", VOLUME, (2, 3, 3, 2, 3), (2,), dilations=(1, 2, 2), pads=(1, 0, 2, 0, 1, 1))
case("ConvTranspose", (2, 4, 5), (4, 3, 3), (6,), group=2, strides=(2,), pads=(2, 1), output_padding=(1,))
case("ConvTranspose", IMAGE, (4, 3, 3, 3), auto_pad="SAME_UPPER", strides=(2, 2))
case("ConvTranspose", IMAGE, (4, 3, 3, 3), auto_pad="SAME_LOWER", strides=(2, 1))
case("ConvTranspose", IMAGE, (4, 3, 3, 3), output_shape=(10, 12), strides=(2, 2))
case("ConvTranspose", VOLUME, (3, 2, 2, 3, 1), (2,), strides=(2, 1, 3), dilations=(2, 1, 1), pads=(0, 1, 0, 1, 0, 0))
case("MaxPool", (2, 3, 9), kernel_shape=(3,), strides=(2,), dilations=(2,), pads=(1, 2))
case("MaxPool", IMAGE, kernel_shape=(2, 3), strides=(2, 2), ceil_mode=1)
case("MaxPool", IMAGE, kernel_shape=(2, 2), outputs=2)
case("MaxPool", VOLUME, kernel_shape=(2, 3, 2), strides=(1, 2, 2), auto_pad="SAME_UPPER", opset=8)
case("AveragePool", IMAGE, kernel_shape=(3, 3), strides=(2, 2), pads=(1, 1, 1, 1), ceil_mode=1, count_include_pad=1)
case("AveragePool", VOLUME, kernel_shape=(2, 3, 2), strides=(2, 1, 2), pads=(1, 1, 0, 0, 2, 1), opset=7)
case("MaxPool", VOLUME, kernel_shape=(2, 3, 2), pads=(1, 1, 0, 0, 2, 1), storage_order=1, outputs=2)
case("LpPool", IMAGE, kernel_shape=(3, 2), strides=(2, 3), pads=(1, 0, 1, 0), ceil_mode=1, p=3)
case("GlobalAveragePool", VOLUME)
case("GlobalMaxPool", IMAGE)
for where in ("half_pixel", "asymmetric", "align_corners", "pytorch_half_pixel", "half_pixel_symmetric"):
    for mode in ("nearest", "linear", "cubic"):
        case(
            "Resize", IMAGE, None, floats(1, 1, 1.75, 0.6), mode=mode, coordinate_transformation_mode=where, fixed=(2,)
        )
case("Resize", VOLUME, None, None, [2, 3, 7, 3, 12], mode="linear")
case("Resize", VOLUME, None, None, [9, 8], axes=(2, 4), nearest_mode="ceil")
case("Resize", IMAGE, None, None, [2, 4, 3, 2], mode="linear", antialias=1)
case("Resize", IMAGE, floats(1, 1, 2.5, 0.5), opset=10, fixed=(1,))
case("Resize", IMAGE, floats(1, 1, 2, 1.5), mode="linear", opset=10, fixed=(1,))
case("Upsample", IMAGE, floats(1, 1, 2, 3), mode="linear", opset=9, fixed=(1,))
case("Upsample", IMAGE, scales=(1.0, 1.0, 2.0, 1.5), opset=7)

case("InstanceNormalization", VOLUME, (3,), (3,), epsilon=0.01)
case("InstanceNormalization", X, (3,), (3,))
case("GroupNormalization", IMAGE, (4,), (4,), num_groups=2)
case("GroupNormalization", IMAGE, (2,), (2,), num_groups=2, opset=18)
case("BatchNormalization", VOLUME, (3,), (3,), (3,), VARIANCE, epsilon=0.01)
case("BatchNormalization", (5, 3), (3,), (3,), (3,), VARIANCE, opset=7, spatial=1)
case("BatchNormalization", X, (3,), (3,), (3,), VARIANCE, training_mode=1, momentum=0.8, outputs=3)
case("LayerNormalization", X, (3, 4), (3, 4), axis=1, outputs=3)
case("LayerNormalization", X, (4,))
case("RMSNormalization", X, (4,), opset=23)
case("LpNormalization", X, axis=1)
case("LpNormalization", X, p=1)
case("LRN", IMAGE, size=3, alpha=0.5, beta=0.6, bias=2.0)

for name in ("Sum", "Mean", "Max", "Min", "Prod", "L1", "L2", "SumSquare", "LogSum", "LogSumExp"):
    case(f"Reduce{name}", POSITIVE if name == "LogSum" else X, [0, -1], keepdims=0)
    case(f"Reduce{name}", POSITIVE, axes=(1,), opset=11)
case("ReduceSum", X)
case("ReduceSum", X, noop_with_empty_axes=1)
case("ReduceMean", VOLUME, [2, 3, 4])
case("ReduceProd", floats([1, 0, 2], [0, 0, 3], [1, 2, 3]), [1])
case("CumSum", X, np.int64(1))
case("CumSum", X, np.int64(-1), exclusive=1, reverse=1)

for shapes in ((X, (4, 5)), ((2, 1, 3, 4), (5, 4, 2)), ((4,), (2, 4, 3)), (X, (4,)), ((4,), (4,)), ((3, 4), (2, 4, 5))):
    case("MatMul", *shapes)
case("MatMul", (3, 400, 200), (200, 390))
case("MatMul", (2, 100, 200), (2, 200, 600))
case("Gemm", (3, 4), (4, 5), (5,))
case("Gemm", (4, 3), (5, 4), (3, 1), alpha=0.5, beta=2.0, transA=1, transB=1, opset=7)
case("Einsum", (2, 3, 4), (2, 4, 5), equation="bij, bjk -> bik")
case("Einsum", (2, 3, 4), (4, 5), equation="...j,jk")
case("Einsum", (2, 3, 3), equation="bii->i")
case("Einsum", (3, 4), (4, 5), (5,), equation="ij,jk,k->")
case(
    "MatMulInteger", np.arange(12, dtype=np.uint8).reshape(3, 4), np.arange(8, dtype=np.int8).reshape(4, 2), np.uint8(5)
)

case("Constant", value=floats(1, 2))
case("Constant", value_ints=(1, 2))
case("ConstantOfShape", [2, 3], value=floats(7))
case("Shape", X, start=1, fixed=(0,))
case("Size", X, fixed=(0,))
case("Reshape", X, [0, -1, 2])
case("Flatten", X, axis=-1)
case("Squeeze", (2, 1, 3, 1), [-1])
case("Squeeze", (2, 1, 3, 1), opset=11)
case("Unsqueeze", X, [0, -1])
case("Unsqueeze", X, axes=(1,), opset=7)
case("Transpose", X, perm=(2, 0, 1))
case("Transpose", X)
case("Expand", (3, 1), [2, 1, 4])
case("Tile", X, [2, 1, 3])
case("Concat", X, (2, 1, 4), X, axis=-2)
case("Concat", (1, 9, 20, 30), (1, 1, 20, 30), axis=1)
case("Split", X, [1, 3], axis=2, outputs=2)
case("Split", (7, 2), num_outputs=3, outputs=3)
case("Split", X, split=(2, 1), axis=1, outputs=2, opset=7)
case("DepthToSpace", (1, 8, 2, 3), blocksize=2)
case("DepthToSpace", (1, 8, 2, 3), blocksize=2, mode="CRD")
case("SpaceToDepth", (1, 3, 4, 6), blocksize=2)
case("Slice", X, [-1, 1], [-100, 3], [2, 1], [-2, 1])
case("Slice", X, starts=(1,), ends=(1000,), axes=(2,), opset=9)
case("Pad", X, [0, 1, -1, 1, 0, 2], f32(1.5))
for mode in ("reflect", "edge", "wrap"):
    case("Pad", X, [2, 1, 1, 3], None, [1, -1], mode=mode)
case("Pad", X, pads=(0, 1, 0, 0, 0, 2), value=3.0, opset=7)
case("Gather", X, [[0, -1], [2, 2]], axis=1)
case("Gather", X, np.int64(1), axis=-1)
case("GatherElements", (3, 4), [[0, 2, 0], [-1, 2, 0]])
case("GatherND", X, [[[1], [1]], [[0], [2]]], batch_dims=1)
case("ScatterND", X, [[0, 1], [1, 2]], (2, 4))
case("ScatterND", X, [[0, 1], [0, 1]], (2, 4), reduction="add")
case("ScatterElements", (3, 4), [[0, 2], [3, 1]], (2, 2), axis=1)
case("Scatter", (3, 4), [[0, 2], [1, 1]], (2, 2), opset=9)
case("TopK", X, [2], axis=1, outputs=2)
case("TopK", X, k=3, outputs=2, opset=9)
case("TopK", [3, 1, 3, 1, 2], [3], outputs=2)
case("TopK", [3, 1, 3, 1, 2], [3], largest=0, outputs=2)
case("AffineGrid", (2, 2, 3), [2, 1, 4, 5])
case("AffineGrid", (2, 3, 4), [2, 1, 2, 3, 4], align_corners=1)
for opset in (10, 16):
    regions = floats([1, 1.2, 4.3, 4], [-2, -3, 9.1, 8], [2, 0, 3, 4])
    case("RoiAlign", IMAGE, regions, [0, 1, 1], output_height=2, output_width=3, opset=opset, fixed=(1,))
case("Trilu", X, np.int64(1), upper=0)
case("QuantizeLinear", X, floats(0.01, 0.1, 1), np.array([1, 0, -3], np.int8), fixed=(0, 1))
case("DequantizeLinear", np.arange(6, dtype=np.uint8).reshape(2, 3), f32(0.5), np.uint8(2), fixed=(1,))


def codes(dtype, *shape):
    """Signed ones keep to seven bits, since without VNNI ONNX Runtime's products of full bytes saturate."""
    low, high = (0, 256) if dtype == np.uint8 else (-64, 64)
    return np.random.default_rng(shape).integers(low, high, shape).astype(dtype)


u8, i8 = np.uint8, np.int8
case("DynamicQuantizeLinear", X, outputs=3, fixed=(0,))
case("DynamicQuantizeLinear", np.zeros(3, f32), outputs=3, fixed=(0,))
case("DynamicQuantizeLinear", POSITIVE, outputs=3, fixed=(0,))
case("MatMulInteger", codes(u8, 2, 9, 70), codes(i8, 70, 50), u8(131), codes(i8, 50))
case("ConvInteger", codes(u8, *IMAGE), codes(u8, 6, 2, 3, 3), u8(7), u8(99), group=2, pads=(1, 0, 2, 1), strides=(2, 1))
for left, right in (((2, 5, 8), (8, 3)), ((2, 5, 8), (2, 8, 3))):
    operands = codes(u8, *left), f32(0.02), u8(120), codes(i8, *right), f32(0.01), i8(0), f32(0.02), u8(100)
    case("QLinearMatMul", *operands, fixed=(1, 4, 6))
for signal, filters, options in (
    (IMAGE, (3, 4, 3, 3), {"pads": (1, 1, 1, 1)}),
    ((1, 3, 9), (3, 1, 3), {"group": 3, "dilations": (2,), "auto_pad": "VALID"}),
):
    operands = codes(u8, *signal), f32(0.02), u8(120), codes(i8, *filters), floats(0.01, 0.02, 0.005), np.zeros(3, i8)
    case("QLinearConv", *operands, f32(0.05), u8(30), np.int32([900, -70, 0]), fixed=(1, 4, 6), **options)

QKV, PAST = ((2, 4, 3, 8), (2, 2, 5, 8), (2, 2, 5, 6)), ((2, 2, 2, 8), (2, 2, 2, 6))
case("Attention", *QKV, opset=23)
case("Attention", *QKV, (3, 5), opset=23, scale=0.5, is_causal=1)
case("Attention", *QKV, (2, 4, 3, 7), *PAST, opset=23, outputs=3, is_causal=1)
case("Attention", *QKV, np.arange(15).reshape(3, 5) > 6, opset=24)
case("Attention", *QKV, None, None, None, [4, 2], opset=24, is_causal=1)
case("Attention", (2, 3, 32), (2, 5, 8), (2, 5, 6), (2, 1, 3, 5), opset=23, q_num_heads=4, kv_num_heads=1)
for mode in range(4):
    case("Attention", *QKV, (3, 7), *PAST, opset=24, outputs=4, softcap=1.5, qk_matmul_output_mode=mode)
case("RotaryEmbedding", (2, 4, 3, 8), (6, 4), (6, 4), [[0, 1, 2], [5, 1, 1]], opset=23)
case("RotaryEmbedding", (2, 3, 16), (2, 3, 2), (2, 3, 2), opset=23, num_heads=2, rotary_embedding_dim=4, interleaved=1)


def recurrent(op, gates, directions=1, lengths=None, **attributes):
    weights = [normal(directions, gates * 5, 4) / 2, normal(directions, gates * 5, 5) / 2, (directions, gates * 10)]
    states = [(directions, 3, 5), (directions, 3, 5), (directions, 15)] if op == "LSTM" else [(directions, 3, 5)]
    attributes |= {"direction": "bidirectional"} if directions == 2 else {}
    lengths = lengths and np.int32(lengths)
    case(op, (6, 3, 4), *weights, lengths, *states, outputs=2 + (op == "LSTM"), hidden_size=5, **attributes)


for name, gates in (("RNN", 1), ("GRU", 3), ("LSTM", 4)):
    case(name, (6, 3, 4), normal(1, gates * 5, 4) / 2, normal(1, gates * 5, 5) / 2, opset=7, hidden_size=5)
    recurrent(name, gates, 2, [5, 1, 3], clip=0.8)
    recurrent(name, gates, 1, [6, 0, 2], direction="reverse")
recurrent("RNN", 1, 2, activations=("Relu", "LeakyRelu"), activation_alpha=(0.3,))
recurrent("GRU", 3, 2, [2, 6, 4], linear_before_reset=1)
recurrent("GRU", 3, activations=("HardSigmoid", "Softsign"))
recurrent("LSTM", 4, input_forget=1)
recurrent(
    "LSTM",
    4,
    2,
    activations=("HardSigmoid", "Elu", "ScaledTanh", "Sigmoid", "ThresholdedRelu", "Affine"),
    activation_alpha=(0.3, 0.7, 1.2, 0.1, 0.4),
    activation_beta=(0.4, 0.6, 0.2),
)
recurrent("LSTM", 4, activations=("Sigmoid", "Softplus", "Tanh"))

for padding in ("zeros", "border", "reflection"):
    for corners in (0, 1):
        for mode in ("nearest", "linear", "cubic"):
            case("GridSample", IMAGE, (2, 3, 7, 2), mode=mode, padding_mode=padding, align_corners=corners)
    case("GridSample", VOLUME, (2, 2, 3, 4, 3), padding_mode=padding)
case("GridSample", IMAGE, (2, 3, 7, 2), opset=16, mode="bicubic")
REGIONS = np.float32([[0, 0, 0, 11, 9], [1, 3, 1, 7, 5], [1, -4, 6, 30, 20], [0, 40, 40, 50, 50]])
case("MaxRoiPool", IMAGE, REGIONS, pooled_shape=(2, 3), spatial_scale=0.5, fixed=(1,))
case("STFT", (2, 40, 1), np.int64(5), (16,))
case("STFT", (2, 40, 1), np.int64(3), None, np.int64(9))
case("STFT", (2, 30, 2), np.int64(11), None, np.int64(8), onesided=0)
case("STFT", (2, 30), np.int64(4), (10,), np.int64(10), onesided=0)
case("Multinomial", 200 * np.eye(3, dtype=f32), sample_size=4, dtype=7, seed=1.0, fixed=(0,))
