"""The variants of MNN's operators that the converted models in tests/data do not hold."""

import itertools
import math

import numpy as np
import pytest
from building import assert_close
from mnn_building import const, op, write_net

from netloupe.io import load

random = np.random.default_rng(0)
X = random.normal(size=(2, 3, 5, 6)).astype(np.float32)
W = random.normal(size=(3, 3, 2, 3)).astype(np.float32)
KERNEL = {"kernelY": 2, "kernelX": 3, "outputCount": 3, "inputCount": 3}
BIAS = [0, 0, 0]


@pytest.fixture
def check(tmp_path, run):
    def compare(ops, want, x=X, layout="NC4HW4"):
        model = load(write_net(tmp_path / "net.mnn", x.shape, ops, layout, x.dtype.name))
        assert [node.problem for node in model.graph.nodes if node.problem] == []
        got = run(model, {"x": x})["y"]
        assert got.shape == want.shape
        assert_close(got, want, 1e-5)

    return compare


def patches(x, kernel, strides, pads, dilations=(1, 1), fill=0):
    """[N, C, y, x, ky, kx]"""
    x = np.pad(x, [(0, 0), (0, 0), pads[0::2], pads[1::2]], constant_values=fill)
    extents = [(size - 1) * dilation + 1 for size, dilation in zip(kernel, dilations, strict=True)]
    windows = np.lib.stride_tricks.sliding_window_view(x, extents, (2, 3))
    return windows[:, :, :: strides[0], :: strides[1], :: dilations[0], :: dilations[1]]


def folded(cells, strides):
    *_, height, width, rows, columns = cells.shape
    y = np.zeros((*cells.shape[:2], (height - 1) * strides[0] + rows, (width - 1) * strides[1] + columns))
    for i, j in itertools.product(range(rows), range(columns)):
        y[:, :, i :: strides[0], j :: strides[1]][:, :, :height, :width] += cells[..., i, j]
    return y


@pytest.mark.parametrize(
    ("common", "pads"),
    [
        ({"padY": 1, "padX": 2}, (1, 2, 1, 2)),
        ({"pads": [1, 0, 0, 2], "padX": 1}, (1, 0, 0, 2)),
        ({"padMode": "VALID"}, (0, 0, 0, 0)),
        ({"padMode": "SAME"}, (0, 1, 1, 1)),
        ({"padMode": "SAME", "strideY": 2, "strideX": 2}, (0, 0, 1, 1)),
        ({"padMode": "SAME", "strideY": 3, "strideX": 2, "dilateX": 2}, (0, 1, 0, 2)),
    ],
)
def test_convolution_padding(check, common, pads):
    strides, dilations = ([common.get(key + axis, 1) for axis in "YX"] for key in ("stride", "dilate"))
    want = np.einsum("ncyxij,ocij->noyx", patches(X, (2, 3), strides, pads, dilations), W)
    common = KERNEL | common | {"relu6": True}
    check([op("Convolution", "Convolution2D", common=common, weight=W, bias=BIAS)], want.clip(0, 6))


@pytest.mark.parametrize(
    ("common", "kept"),
    [({"padMode": "SAME"}, np.s_[..., :12]), ({"padX": 1, "outPads": [0, 1]}, np.s_[..., 1:])],
)
def test_deconvolution(check, common, kept):
    want = folded(np.einsum("ncyx,coij->noyxij", X, W), (2, 2))[kept]
    common = KERNEL | common | {"strideY": 2, "strideX": 2}
    check([op("Deconvolution", "Convolution2D", common=common, weight=W, bias=BIAS)], want)


def test_depthwise_deconvolution(check):
    want = folded(np.einsum("ncyx,cij->ncyxij", X, W[0]), (1, 1))
    check([op("DeconvolutionDepthwise", "Convolution2D", common=KERNEL | {"group": 3}, weight=W[0], bias=BIAS)], want)


@pytest.mark.parametrize(
    ("given", "counted"),
    [
        ({}, True),
        ({"pads": [1, 1, 1, 1]}, False),
        ({"countType": "EXCLUDE_PADDING"}, False),
        ({"pads": [1, 1, 1, 1], "countType": "INCLUDE_PADDING"}, True),
    ],
)
def test_average_pooling_rounds_up_and_counts_padding(check, given, counted):
    padded = np.pad(X, [(0, 0), (0, 0), (1, 1), (1, 1)], constant_values=0 if counted else np.nan)
    want = np.nanmean(patches(padded, (3, 3), (2, 2), (0, 0, 0, 1), fill=np.nan), (4, 5))
    window = {"kernelY": 3, "kernelX": 3, "strideY": 2, "strideX": 2, "padY": 1, "padX": 1}
    check([op("Pooling", "Pool", type="AVEPOOL", **window, **given)], want)


def test_an_average_counts_the_leading_padding_on_both_sides(check):
    window = {"kernelY": 2, "kernelX": 2, "strideY": 1, "strideX": 1, "pads": [0, 1, 1, 0]}
    counts = np.outer([2, 2, 2, 2, 1], [2] * 6)
    want = patches(X, (2, 2), (1, 1), (0, 1, 1, 0)).sum((4, 5)) / counts
    check([op("Pooling", "Pool", type="AVEPOOL", countType="INCLUDE_PADDING", **window)], want)


@pytest.mark.parametrize(("kind", "beyond"), [("MAXPOOL", X[:, :, ::2, -1:]), ("AVEPOOL", np.zeros((2, 3, 3, 1)))])
def test_a_window_beyond_the_input(check, kind, beyond):
    want = np.concatenate([X[:, :, ::2, ::2], beyond], 3)
    check([op("Pooling", "Pool", type=kind, kernelY=1, kernelX=1, strideY=2, strideX=2)], want)


def test_pooling_along_one_axis(check):
    pool = op("Pooling", "Pool", kernelY=3, kernelX=1, strideY=2, strideX=1, padY=1, pads=[1, 1], ceilModel=False)
    check([pool], patches(X[..., :1], (3, 1), (2, 1), (1, 0, 1, 0), fill=-np.inf).max((3, 4, 5)), X[..., 0].copy())


def test_same_transposed_in_3d_starts_at_the_stored_pads(check):
    common = {"kernels": [1, 2, 3], "strides": [1, 1, 1], "pads": [0, 1, 0], "padMode": "SAME", "outputCount": 3}
    want = folded(np.einsum("ncyx,coij->noyxij", X, W), (1, 1))[:, :, None, 1:, :6]
    check([op("ConvTranspose3D", "Convolution3D", common=common, weight=W, bias=BIAS)], want, X[:, :, None])


def test_average_pooling_in_3d_counts_no_padding_in_depth(check):
    pool = op("Pooling3D", "Pool3D", type="AVEPOOL", kernels=[3] * 3, strides=[1] * 3, pads=[1] * 3)
    want = np.broadcast_to(np.outer([2, 3, 2], [2, 3, 2]) / 9, (1, 1, 3, 3, 3))
    check([pool], want, np.ones((1, 1, 3, 3, 3), np.float32))


def test_im2col(check):
    common = KERNEL | {"strideY": 2, "dilateX": 2, "pads": [1, 0, 0, 2]}
    want = patches(X, (2, 3), (2, 1), (1, 0, 0, 2), (1, 2)).transpose(1, 4, 5, 0, 2, 3).reshape(18, -1)
    check([op("Im2Col", "Convolution2D", common=common)], want, layout="NCHW")


def test_col2im(check):
    cells = random.normal(size=(2, 3, 2, 3, 3, 4)).astype(np.float32)
    want = np.pad(folded(cells.transpose(0, 1, 4, 5, 2, 3), (2, 1))[:, :, 1:], [(0, 0), (0, 0), (0, 1), (0, 0)])
    col2im = op("Col2Im", "Convolution2D", [0, 1], common=KERNEL | {"strideY": 2, "pads": [1, 0, 0, 0]})
    check([const([6, 6]), col2im], want, cells.reshape(2, 18, 12), "NCHW")


BINARY = {
    **{"ADD": np.add, "SUB": np.subtract, "MUL": np.multiply, "MINIMUM": np.minimum, "MAXIMUM": np.maximum},
    **{"GREATER": np.greater, "GREATER_EQUAL": np.greater_equal, "LESS": np.less, "LESS_EQUAL": np.less_equal},
    **{"EQUAL": np.equal, "NOTEQUAL": np.not_equal, "FLOORDIV": np.floor_divide, "FLOORMOD": np.mod},
    "SquaredDifference": lambda a, b: (a - b) ** 2,
    "REALDIV": lambda a, b: (a / b).astype(a.dtype),
    "MOD": lambda a, b: np.mod(a, b) if a.dtype == np.int32 else np.fmod(a, b),
}


@pytest.mark.parametrize("dtype", ["float32", "int32"])
@pytest.mark.parametrize("name", BINARY)
def test_binary(check, name, dtype):
    a, b = np.array([[7, -7], [3, -2], [-4, 5]], dtype), np.array([3, -2], dtype)
    want = BINARY[name](a, b).astype(np.float32)
    check([const(b, dtype), op("BinaryOp", "BinaryOp", [0, 1], opType=name)], want, a, "NCHW")


UNARY = {
    **{name.upper(): getattr(np, name) for name in ("abs", "floor", "ceil", "square", "sqrt", "exp", "log", "tanh")},
    "RSQRT": lambda x: x**-0.5,
    "HARDSWISH": lambda x: x * (x + 3).clip(0, 6) / 6,
    "GELU": lambda x: x / 2 * (1 + np.tanh(math.sqrt(2 / math.pi) * (x + 0.044715 * x**3))),
    "GELU_STANDARD": lambda x: x / 2 * (1 + np.vectorize(math.erf)(x / math.sqrt(2))),
    "SILU": lambda x: x / (1 + np.exp(-x)),
}


@pytest.mark.parametrize("name", UNARY)
def test_unary(check, name):
    x = np.abs(X) if name in ("SQRT", "RSQRT", "LOG") else X
    check([op("UnaryOp", "UnaryOp", opType=name)], UNARY[name](x), x)


TO_NHWC = op("ConvertTensor", "TensorConvertInfo", source="NHWC", dest="NHWC")
NHWC = X.transpose(0, 2, 3, 1)
NORMAL = (X - X.mean((2, 3), keepdims=True)) / np.sqrt(X.var((2, 3), keepdims=True) + 0.5)
OTHERS = {
    "to NHWC": ([TO_NHWC], NHWC),
    "and back": ([TO_NHWC, op("ConvertTensor", "TensorConvertInfo", dest="NCHW")], X),
    "NHWC shape": ([op("Shape")], np.array(NHWC.shape)),
    "NHWC reshape": (
        [const([0, 3, 5, -1]), op("Reshape", "Reshape", [0, 1], dimType="NHWC")],
        NHWC.reshape(2, 3, 5, 6).transpose(0, 3, 1, 2),
    ),
    "dims in NHWC reshape": (
        [op("Reshape", "Reshape", dims=[0, -1, 3, 5], dimType="NHWC")],
        NHWC.reshape(2, 3, 5, 6).transpose(0, 3, 1, 2),
    ),
    "flatten": ([op("Flatten", "Flatten", axis=1, endAxis=2)], X.reshape(2, 15, 6)),
    "squeeze": (
        [op("Pooling", "Pool", isGlobal=True), op("Squeeze", "SqueezeParam", squeezeDims=[2, -1])],
        X.max((2, 3)),
    ),
    "slice": ([const([0, 1, -2, 2]), const([-1, 1, 2, 3]), op("SliceTf", None, [0, 1, 2])], X[:, 1:2, -2:, 2:5]),
    "unpack and pack": (
        [op("Unpack", "Axis", [0], 3, axis=1), op("Pack", "PackParam", [3, 1], axis=-1)],
        np.stack([X[:, 2], X[:, 0]], -1),
    ),
    "fold": ([op("ReLU", "Relu", slope=0.5), op("Eltwise", "Eltwise", [0, 1, 0], type="SUB")], -np.maximum(X, X / 2)),
    "fused ReLU": ([op("BinaryOp", "BinaryOp", [0, 0], activationType=1)], np.maximum(2 * X, 0)),
    "clip": ([op("ReLU6", "Relu6", minValue=-0.5, maxValue=1)], X.clip(-0.5, 1)),
    "scale": (
        [op("Scale", "Scale", channels=3, scaleData=[1, 2, 3], biasData=[1] * 3)],
        X * np.reshape([1, 2, 3], (3, 1, 1)) + 1,
    ),
    "layer norm": (
        [
            op("ConvertTensor", "TensorConvertInfo", dest="NCHW"),
            op("LayerNorm", "LayerNorm", axis=[2, 3], epsilon=0.5, gamma=X[0, 0], beta=X[0, 1]),
        ],
        NORMAL * X[0, 0] + X[0, 1],
    ),
}


@pytest.mark.parametrize("name", OTHERS)
def test_others(check, name):
    check(*OTHERS[name])


def with_constants(kind, table, *constants, writes=1, **parameters):
    """An op that reads the input, and then these int32 constants."""
    return [*map(const, constants), op(kind, table, range(len(constants) + 1), writes, **parameters)]


AXIS_BY_RANK = [
    *(const(-2), op("Rank", None, [0]), op("BinaryOp", "BinaryOp", [1, 2])),
    *(op("BinaryOp", "BinaryOp", [3, 2], opType="MOD"), const([4, 0])),
]
POSITIVE = [const(0, "float32"), op("BinaryOp", "BinaryOp", [0, 1], opType="GREATER")]
SPLIT = {"kind": "Slice", "table": "Slice", "writes": 2, "axis": 3}
CONVERTED = {
    "permute": ([op("Permute", "Permute", dims=[0, 2, 3, 1])], NHWC),
    "split at points": (with_constants(**SPLIT, slicePoints=[2]), X[..., 2:]),
    "split evenly": (with_constants(**SPLIT, sourceType="TENSORFLOW"), X[..., 3:]),
    "split by size": (with_constants(**SPLIT, slicePoints=[4], sourceType="TORCH"), X[..., 4:]),
    "split by sizes": (with_constants("Slice", "Slice", [-1, 1], writes=2, axis=2, sourceType="TORCH"), X[:, :, 4:]),
    "slice": (with_constants("StridedSlice", "StridedSliceParam", [1], [99], [3], [2], fromType=1), X[..., 1::2]),
    "masked slice": (
        with_constants("StridedSlice", "StridedSliceParam", [-1, 1], [0, 1], [1, -1], endMask=2, shrinkAxisMask=1),
        X[-1, 1::-1],
    ),
    "gather": ([*AXIS_BY_RANK, op("GatherV2", "GatherV2", [0, 5, 4])], X[:, :, [4, 0]]),
    "mean": ([op("Reduction", "ReductionParam", operation="MEAN", dim=[2, 3])], X.mean((2, 3))),
    "maximum": (with_constants("Reduction", "ReductionParam", [1], operation="MAXIMUM"), X.max(1)),
    "arg max": ([op("ArgMax", "ArgMax", axis=1)], X.argmax(1)),
    "top k": (with_constants("TopKV2", "TopKV2", 2, writes=2), np.argsort(-X)[..., :2]),
    "pad": (
        with_constants("Padding", "PadParam", [0, 0, 0, 0, 1, 2, 0, 3], mode="REFLECT"),
        np.pad(X, [(0, 0), (0, 0), (1, 2), (0, 3)], "reflect"),
    ),
    "tile": (with_constants("Tile", None, [1, 2, 1, 2]), np.tile(X, (1, 2, 1, 2))),
    "broadcast": (with_constants("BroadcastTo", None, [2, 1, 1, 1, 1]), np.stack([X, X])),
    "select": ([*POSITIVE, op("Select", None, [2, 0, 1])], np.maximum(X, 0)),
    "cast": ([op("Cast", "CastParam", dstT="int32")], np.trunc(X)),
    "product": ([op("MatMul", "MatMul", [0, 0], transposeB=True)], X @ X.swapaxes(2, 3)),
    "prelu": ([op("PReLU", "PRelu", slope=[1, 2, 3])], np.where(X > 0, X, X * np.reshape([1, 2, 3], (3, 1, 1)))),
    "shared weight": (
        [const(W, "float32"), op("Convolution", "Convolution2D", [0, 1], common=KERNEL)],
        np.einsum("ncyxij,ocij->noyx", patches(X, (2, 3), (1, 1), (0,) * 4), W),
    ),
    "nearest": (
        [const([1, 1, 2, 1.5], "float32"), op("Interp", "Interp", [0, 1], resizeType=1, ctm="Asymmetric")],
        X.repeat(2, 2)[..., [0, 0, 1, 2, 2, 3, 4, 4, 5]],
    ),
    "bilinear": (
        with_constants("Interp", "Interp", [2, 3, 5, 3], resizeType=2, ctm="HalfPixels"),
        X.reshape(2, 3, 5, 3, 2).mean(4),
    ),
}


@pytest.mark.parametrize("name", CONVERTED)
def test_what_the_converter_writes_for_vision_networks(check, name):
    check(*CONVERTED[name], layout="NCHW")


def convolution(**more):
    return op("Convolution", "Convolution2D", common=KERNEL, bias=BIAS, **more)


@pytest.mark.parametrize(
    ("refused", "reason"),
    [
        (op("LSTM"), "'LSTM'"),
        (op(9999), "'OpType9999'"),
        (op("Im2Col", "Convolution2D", common={"padMode": "VALID", "padX": 1}), "VALID"),
        (op("Col2Im", "Convolution2D", [0, 0], common=KERNEL), "NC4HW4"),
        (op("Softmax"), "not Axis"),
        (op("UnaryOp", "UnaryOp", opType=99), "'opType' is 99"),
        (op("Eltwise", "Eltwise", [0, 0], type="SUM", coeff=[1, 2]), "coeff"),
        (op("LayerNorm", "LayerNorm", axis=[3], useRMSNorm=True), "useRMSNorm"),
        (op("Interp", "Interp", resizeType=3, ctm="HalfPixels", outputHeight=2, outputWidth=2), "cubic"),
        (op("Permute", "Permute", dims=[0, 0, 1, 2]), "'dims'"),
        (op("Padding", "PadParam", [0, 0], mode="SYMMETRIC"), "SYMMETRIC"),
        (convolution(quanParameter={"type": 2}), "type 2"),
        (convolution(quanParameter={"type": 1, "has_scaleInt": True}), "has_scaleInt"),
        (convolution(quanParameter={"type": 1, "buffer": [2, 0]}), "damaged"),
        (convolution(external=[0, 216, 12]), "external"),
        (convolution(weight=W.ravel()[1:]), "size of its weight"),
    ],
)
def test_what_is_not_implemented_is_refused_by_name(tmp_path, refused, reason):
    first, second = load(write_net(tmp_path / "net.mnn", X.shape, [refused, op("ReLU")])).graph.nodes
    assert reason in first.problem
    assert second.lowering


def test_integer_inference_is_refused(tmp_path):
    described = [{"index": 1, "quantInfo": {"scale": 0.1}}]
    model = load(write_net(tmp_path / "net.mnn", X.shape, [convolution(weight=W)], extraTensorDescribe=described))
    assert "quantInfo" in model.graph.nodes[0].problem
