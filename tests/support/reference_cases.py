"""One table of trials for all that is left to onnx.reference.

A row is tried with every combination of its `Each` values, at every version of the operator that has what it uses.
ONNX Runtime gives the answer. Where it has no kernel for an operator or a type, the row names a `twin`.
"""

import io
import itertools
import math
from collections import defaultdict
from dataclasses import dataclass

import ml_dtypes
import numpy as np
import onnx
from building import normal
from onnx import TensorProto, helper
from PIL import Image

from netloupe.engine.model.graph import Primitive

ML, PREVIEW, TRAINING = "ai.onnx.ml", "ai.onnx.preview", "ai.onnx.preview.training"


class Each:
    """Values to try in turn. None leaves the input or the attribute out."""

    def __init__(self, *values):
        self.values = values


class Sequence(list):
    """ONNX's sequence of tensors."""


@dataclass
class Trial:
    primitive: Primitive
    inputs: list
    twin: object
    tolerance: float

    def __str__(self):
        shown = [f"{each.dtype}{list(each.shape)}" if isinstance(each, np.ndarray) else each for each in self.inputs]
        return f"{self.primitive.op}-{self.primitive.opset} {shown} {self.primitive.attributes}"


TRIALS = defaultdict(list)
SCHEMAS = defaultdict(dict)
for schema in onnx.defs.get_all_schemas_with_history():
    SCHEMAS[schema.domain, schema.name][schema.since_version] = schema


def operand(value, place):
    """A tuple stands for random floats of that shape."""
    if isinstance(value, Sequence):
        return [operand(each, place + number) for number, each in enumerate(value)]
    if isinstance(value, tuple):
        return normal(*value, seed=place)
    return None if value is None else np.asarray(value)


def row(op, *inputs, domain="", since=1, until=29, outputs=1, twin=None, tolerance=2e-5, **attributes):
    versions = SCHEMAS[domain, op]
    opsets = {max(each, 1 if domain else 7, since) for each in versions if each <= until}
    choices = [each.values if isinstance(each, Each) else (each,) for each in (*inputs, outputs, *attributes.values())]
    for opset, values in itertools.product(sorted(opsets), itertools.product(*choices)):
        schema = versions[max(each for each in versions if each <= opset)] if opset >= min(versions) else None
        given = [operand(each, place) for place, each in enumerate(values[: len(inputs)])]
        while given and given[-1] is None:
            given.pop()
        count, *settings = values[len(inputs) :]
        chosen = {name: value for name, value in zip(attributes, settings, strict=True) if value is not None}
        if (
            schema
            and not schema.deprecated
            and chosen.keys() <= {*schema.attributes}
            and len(given) <= schema.max_input
        ):
            names = tuple("" if each is None else f"x{place}" for place, each in enumerate(given))
            primitive = Primitive(op, names, tuple(f"y{place}" for place in range(count)), chosen, opset, domain)
            TRIALS[op].append(Trial(primitive, given, twin, tolerance))


def text(*words):
    return np.array(words, object)


f16, f32, f64, i8, i32, i64, u8 = np.float16, np.float32, np.float64, np.int8, np.int32, np.int64, np.uint8
X, IMAGE, FLAG = (2, 3, 4), (2, 4, 5, 6), Each(None, 1)
TIES = np.round(normal(*X))
WHOLE, TRUTHS = i32(normal(*X) * 50), normal(3, 4) > 0
EXTREMES = f32([np.nan, np.inf, -np.inf, 0, -0.0, 1e-9, 0.3, -2.6, 2.5, 500, -7e4])
FLOAT8 = (ml_dtypes.float8_e4m3fn, ml_dtypes.float8_e4m3fnuz, ml_dtypes.float8_e5m2, ml_dtypes.float8_e5m2fnuz)


def code(dtype):
    return helper.np_dtype_to_tensor_dtype(np.dtype(dtype))


# Elementwise
row("IsInf", EXTREMES, detect_negative=Each(None, 0), detect_positive=Each(None, 0))
row("Shrink", Each(X, WHOLE), bias=Each(None, 1.5), lambd=Each(None, 1.0))
row("Xor", TRUTHS, Each(TRUTHS[::-1], TRUTHS[0]))
for name in ("BitwiseAnd", "BitwiseOr", "BitwiseXor"):
    row(name, WHOLE, Each(WHOLE[::-1], WHOLE[0, 0]))
row("BitwiseNot", Each(WHOLE, u8(WHOLE)))
row("BitShift", u8([1, 200, 255, 7]), Each(u8([0, 1, 7, 3]), u8(2)), direction=Each("LEFT", "RIGHT"))
row("BitShift", i32([1, -200, 255, -7]), i32([31, 1, 32, 40]), direction=Each("LEFT", "RIGHT"), since=28)
row("BitCast", X, to=TensorProto.INT32)
row("Expm1", Each(X, f32([1e-9])), twin=lambda x: (np.exp(x.astype(f64)) - 1).astype(f32))
row("Log1p", Each(abs(normal(*X)), f32([1e-9])), twin=lambda x: np.log(1 + x.astype(f64)).astype(f32))
row("SwiGLU", X, X, alpha=Each(None, 0.5), twin=lambda a, b, alpha=1: a / (1 + np.exp(-alpha * a)) * b)
row("GeGLU", X, X, approximate=Each(None, "none", "tanh"))

# Reducing, searching and counting
for name in ("ArgMax", "ArgMin"):
    row(name, TIES, axis=Each(None, 2), keepdims=Each(None, 0), select_last_index=FLAG)
    row(name, Each(X, WHOLE), axis=-2, since=11)
row("NonZero", Each(TIES, TRUTHS, f32([0, 0]), EXTREMES))
row("Compress", X, Each([True, False], [False, False]), axis=Each(None, 0, 2))
row("Compress", X, [False, True, True], axis=-2, since=11)
row(
    "Unique",
    Each(TIES, i64([[3, 1, 3], [0, 2, 0], [3, 1, 3]])),
    axis=Each(None, 0, -1),
    sorted=Each(None, 0),
    outputs=4,
)
row("Unique", Each(i64([3, 1, 3, 2]), text("b", "a", "b")), sorted=Each(None, 0), outputs=Each(1, 2, 3))
row("CumProd", X, Each(1, -1), exclusive=FLAG, reverse=FLAG)
row(
    "LogCumSumExp",
    Each(X, normal(*X) * 100),
    axis=Each(None, -1),
    twin=lambda x, axis=0: f32(np.log(np.exp(f64(x)).cumsum(axis))),
)
row("GlobalLpPool", Each(IMAGE, X), p=Each(None, 1, 3), until=21)
row("GlobalLpPool", IMAGE, p=3, since=22, twin=lambda x, p: (abs(x) ** p).sum((2, 3), keepdims=True) ** (1 / p))
row("MeanVarianceNormalization", IMAGE, axes=Each(None, (1, 2, 3), (2, 3)), epsilon=Each(None, 0.5), tolerance=1e-4)
row("Det", Each((3, 3), (2, 4, 4)))
LABELS, CLASS_WEIGHTS = i64([[0, 2, 1, 1], [2, 2, 0, 1]]), Each(None, f32([0.2, 1, 3]))
LOSS = {"ignore_index": Each(None, 1), "reduction": Each(None, "none", "sum", "mean")}
row("NegativeLogLikelihoodLoss", X, LABELS, CLASS_WEIGHTS, **LOSS)
row("SoftmaxCrossEntropyLoss", X, LABELS, CLASS_WEIGHTS, outputs=2, **LOSS)
row("SoftmaxCrossEntropyLoss", f32([[200, 0], [0, 1], [1, 2]]), [1, 0, -100], ignore_index=-100)

# Making and moving
row("Range", f32(0.1), f32(1), f32(0.3), stash_type=FLAG)
row("Range", 7, Each(-2, 9), -3)
row("EyeLike", Each((3, 4), WHOLE[0]), dtype=Each(None, TensorProto.DOUBLE), k=Each(None, 1, -2))
row("ReverseSequence", (3, 3, 2), [3, 1, 2], batch_axis=1, time_axis=0)
row("ReverseSequence", (2, 4, 2), Each([4, 2], [0, 1]), batch_axis=0, time_axis=1)
row("CenterCropPad", (5, 4, 3), Each([2, 7, 3], [8, 1, 4]))
row("CenterCropPad", (5, 4, 3), [2, 7], axes=Each((0, 1), (-1, 0)))
row("TensorScatter", (2, 3, 5, 4), (2, 3, 2, 4), Each(None, [1, 3]), axis=Each(None, 2), mode=Each(None, "linear"))
row("TensorScatter", (2, 5, 4), (2, 2, 4), Each(None, [4, 7]), axis=Each(None, 1), mode="circular")
row("TensorScatter", (6, 2, 3), (6, 1, 3), [0, 1, 2, 3, 4, 5], mode="circular")
PLACES = i64([[[[0, 2], [7, 5]], [[9, 11], [16, 13]]]])
row("MaxUnpool", (1, 2, 2, 2), PLACES, Each(None, [1, 2, 5, 5]), kernel_shape=(2, 2), strides=(2, 2))
row("MaxUnpool", (1, 2, 2, 2), PLACES, kernel_shape=(3, 4), strides=Each(None, (2, 3)), pads=Each(None, (1, 0, 0, 1)))
row("Col2Im", (2, 8, 12), [4, 5], [2, 2])
row("Col2Im", (1, 6, 15), [5, 6], [2, 3], dilations=(2, 1), pads=(1, 0, 2, 1), strides=(2, 1))
row("Col2Im", (1, 8, 12), [3, 3, 4], [2, 2, 2])

# Convolutions, products and attention
row("DeformConv", (1, 2, 4, 4), (3, 2, 2, 2), (1, 8, 3, 3), Each(None, (3,)), Each(None, (1, 4, 3, 3)))
row(
    "DeformConv",
    *((2, 4, 5, 4), (2, 2, 2, 3), (2, 24, 3, 3), (2,), (2, 12, 3, 3)),
    dilations=(2, 1),
    group=2,
    kernel_shape=(2, 3),
    offset_group=2,
    pads=(1, 0, 2, 1),
    strides=(2, 1),
)
row(
    "CausalConvWithState",
    *((2, 3, 5), (3, 1, 3), Each(None, (3,)), Each(None, (2, 3, 2))),
    activation=Each(None, "none", "silu", "swish"),
    outputs=2,
)
row("CausalConvWithState", (2, 3, 2), (3, 1, 3), None, Each(None, (2, 3, 4)), dilation=2, outputs=2)
row("GroupedMatMul", (3, 4), (2, 4, 4), [[0, 1], [1, 1], [1, 0]], Each(None, (2, 4)), transB=FLAG)
DECAY, RATE = Each(-abs(normal(2, 3, 2)), -abs(normal(2, 3, 4))), Each((2, 3, 2), (2, 3, 1))
for rule, decay, rate in (
    ("linear", None, None),
    ("gated", DECAY, None),
    ("delta", None, RATE),
    (Each(None, "gated_delta"), DECAY, RATE),
):
    heads = {"q_num_heads": 4, "kv_num_heads": 2, "update_rule": rule, "outputs": 2}
    row("LinearAttention", (2, 3, 8), (2, 3, 4), (2, 3, 6), Each(None, (2, 2, 2, 3)), decay, rate, **heads)
heads = {"q_num_heads": 2, "kv_num_heads": 2, "update_rule": "linear", "outputs": 2}
row("LinearAttention", (2, 3, 4), (2, 3, 4), (2, 3, 8), scale=0.3, chunk_size=2, v_num_heads=Each(None, 4), **heads)
row(
    "FlexAttention",
    *((2, 4, 3, 4), (2, 2, 5, 4), (2, 2, 5, 3)),
    domain=PREVIEW,
    scale=Each(None, 0.3),
    softmax_precision=Each(None, TensorProto.DOUBLE),
)

# Signals
for name in ("BlackmanWindow", "HammingWindow", "HannWindow"):
    row(name, Each(8, 5), output_datatype=Each(None, TensorProto.DOUBLE), periodic=Each(None, 0))
row("HammingWindow", 8, alpha=0.6, beta=0.4)
row("MelWeightMatrix", Each(8, 20), Each(16, 400), 16000, f32(20), f32(7600), output_datatype=Each(None, 11))
for signal, onesided in (((2, 6, 5, 1), FLAG), ((2, 6, 5, 2), None)):
    fourier = {"onesided": onesided, "tolerance": 1e-4}
    row("DFT", signal, Each(None, 4, 9), axis=Each(None, 2, -2), until=19, **fourier)
    row("DFT", signal, Each(None, 4, 9), Each(None, 1, -3), since=20, **fourier)
row("DFT", (2, 5, 5, 2), Each(None, 8, 9), inverse=1, onesided=FLAG, tolerance=1e-4)
row("DFT", (2, 6, 1), inverse=1, tolerance=1e-4)

# Text and pictures
WORDS = text("The", "cat", "the", "Mat", "a b")
row("StringConcat", WORDS, Each(WORDS[::-1], text("é")))
row("StringSplit", text("a b  c ", "a\tb", "", " x,y,,z"), delimiter=Each(None, "", ","), maxsplit=FLAG, outputs=2)
row(
    "RegexFullMatch", text("cat", "cats", "Mat", "a1", "é", "٣"), pattern=Each("[cM]at", r"\w\d", "c.*|é", r"\w", r"\d")
)
row(
    "StringNormalizer",
    Each(WORDS, WORDS[None], text("the")),
    case_change_action=Each(None, "NONE", "LOWER", "UPPER"),
    is_case_sensitive=FLAG,
    stopwords=Each(None, ("the", "a")),
    locale="C",
)
TOKENS = i64([[1, 2, 3, 1, 2, 4], [3, 3, 1, 4, 2, 2]])
for tokens, pool in (
    (TOKENS, {"pool_int64s": (1, 2, 3, 1, 2, 3, 2)}),
    (TOKENS.astype(str).astype(object), {"pool_strings": tuple("1231232")}),
):
    row(
        "TfIdfVectorizer",
        Each(tokens, tokens[0]),
        min_gram_length=Each(1, 2),
        max_gram_length=2,
        max_skip_count=Each(0, 2),
        mode=Each("TF", "IDF", "TFIDF"),
        ngram_counts=(0, 3),
        ngram_indexes=(1, 0, 2, 4, 3),
        weights=Each(None, (0.5, 1.0, 2.0, 3.0, 4.0)),
        **pool,
    )
PICTURE, PNG = u8(abs(normal(4, 5, 3)) * 80), io.BytesIO()
Image.fromarray(PICTURE).save(PNG, "png")
COLOURS = {"RGB": PICTURE, "BGR": PICTURE[..., ::-1], "Grayscale": u8(np.rint(PICTURE @ [[0.299], [0.587], [0.114]]))}
row(
    "ImageDecoder",
    np.frombuffer(PNG.getvalue(), u8),
    pixel_format=Each(None, *COLOURS),
    twin=lambda _, pixel_format="RGB": COLOURS[pixel_format],
)


# Packed codes
def packed(x, axis=-1, bits=None, radix=None, group_size=1, output_type=TensorProto.UINT8):
    """Each row as one long number."""
    radix, word = radix or 2**bits, helper.tensor_dtype_to_np_dtype(output_type)
    width = (radix**group_size - 1).bit_length()

    def pack(codes):
        number = sum(
            int(each) * radix ** (at % group_size) << at // group_size * width for at, each in enumerate(codes)
        )
        words = math.ceil(math.ceil(len(codes) / group_size) * width / 8 / word.itemsize)
        return np.frombuffer(number.to_bytes(words * word.itemsize, "little"), word)

    return np.apply_along_axis(pack, axis, x)


CODES = u8(abs(WHOLE[0]) % 3)
row("Pack", CODES, axis=Each(None, 0), bits=Each(2, 5), output_type=Each(None, TensorProto.UINT32), twin=packed)
row("Pack", CODES, radix=3, group_size=Each(2, 5), twin=packed)
row("Unpack", u8(WHOLE[0, :, :3]), 7, axis=Each(None, 0), bits=3)
row("Unpack", u8([[200, 17]]), 7, radix=3, group_size=5)


def half(block, at=0):
    return f32(block[at : at + 2].view(f16))


def nibbles(block):
    return i32(np.concatenate([block[-16:] & 15, block[-16:] >> 4]))


def five_bits(block):
    return nibbles(block) + 16 * np.unpackbits(block[-20:-16], bitorder="little")


def two_bits(block):
    codes, scales = (block[16:80].reshape(2, 1, 32) >> u8([[0], [2], [4], [6]]) & 3).ravel(), block[:16].repeat(16)
    return half(block, 80) * (scales & 15) * codes - half(block, 82) * (scales >> 4)


CURVE = f32([-127, -104, -83, -65, -49, -35, -22, -10, 1, 13, 25, 38, 53, 69, 89, 113])
GGUF = {
    "gguf:q2_k": (84, two_bits),
    "gguf:q4_0": (18, lambda block: half(block) * (nibbles(block) - 8)),
    "gguf:q4_1": (20, lambda block: half(block) * nibbles(block) + half(block, 2)),
    "gguf:q5_0": (22, lambda block: half(block) * (five_bits(block) - 16)),
    "gguf:q5_1": (24, lambda block: half(block) * five_bits(block) + half(block, 2)),
    "gguf:q8_0": (34, lambda block: half(block) * block[2:].view(i8)),
    "gguf:iq4_nl": (18, lambda block: half(block) * CURVE[nibbles(block)]),
    "gguf:mxfp4": (
        17,
        lambda block: 2.0 ** (int(block[0]) - 127) * f64(u8(nibbles(block)).view(ml_dtypes.float4_e2m1fn)),
    ),
}


def decoded(x, format, shape, output_dtype=TensorProto.FLOAT):
    blocks = [GGUF[format][1](block) for block in x.reshape(2, -1)]
    return np.array(blocks, helper.tensor_dtype_to_np_dtype(output_dtype))


for name, (size, decode) in GGUF.items():
    # Pairs of bytes that are modest numbers when read as float16.
    payload = f16(normal(size)).view(u8) & u8([255, 0xBF] * size) | u8([0, 0x30] * size)
    shape = (2, decode(payload[:size].copy()).size)
    row(
        "DequantizePacked", payload, format=name, shape=shape, output_dtype=Each(None, TensorProto.DOUBLE), twin=decoded
    )

# Sequences and optional values, which are our own
THREE = Sequence([(2, 3), (2, 3), (2, 3)])
row("SequenceEmpty", dtype=Each(None, TensorProto.INT64))
row("SequenceConstruct", X, (2,))
row("SequenceLength", THREE)
row("SequenceAt", THREE, Each(0, -1))
row("SequenceErase", THREE, Each(None, 0, -2))
row("SequenceInsert", THREE, (4,), Each(None, 0, -1, 3))
row("ConcatFromSequence", THREE, axis=Each(0, -1), new_axis=FLAG)
row("SplitToSequence", X, Each(None, [1, 3]), axis=Each(2, -1), keepdims=Each(None, 0))
row("SplitToSequence", X, Each(2, 3), axis=2)
row("SplitToSequence", X)
row("Identity", THREE, since=14, until=14)
row("Optional", Each(X, THREE))
row("OptionalHasElement", since=18)
row("OptionalHasElement", Each(X, THREE))
row("OptionalGetElement", Each(X, THREE))

# The variants that our own operators hand over
for source in (EXTREMES, f16(EXTREMES[:-1])):
    row("Cast", source, to=Each(*map(code, FLOAT8)), saturate=Each(None, 0), since=19)
row("Cast", Each(*(EXTREMES[3:-2].astype(each) for each in FLOAT8)), to=TensorProto.FLOAT, since=23, until=23)
row("Cast", EXTREMES, to=TensorProto.BFLOAT16, since=13, until=13)
row("Cast", EXTREMES[3:].astype(ml_dtypes.bfloat16), to=Each(1, 6, 9, 10), since=13, until=13)
row("Cast", Each(f32([0, 2, 7]), i32([3, 9, -9])), to=Each(TensorProto.INT4, TensorProto.UINT4), since=21, until=21)
row(
    "Cast",
    f32([0.3, 1, 1.5, 3, 700]),
    to=TensorProto.FLOAT8E8M0,
    round_mode=Each(None, "up", "down", "nearest"),
    since=24,
)
row("Cast", text("1.5", "-2e3", "NaN", "-INF"), to=Each(1, 11), since=9, until=13)
row("Cast", text("15", "-2"), to=TensorProto.INT64, since=9, until=13)
row(
    "Cast",
    Each(i64([15, -2]), [True, False], f32([1.5, 2, np.nan, -np.inf, 0.1])),
    to=TensorProto.STRING,
    since=9,
    until=13,
)
row("CastLike", EXTREMES, Each(*(np.zeros(1, each) for each in FLOAT8)), saturate=Each(None, 0), since=25, until=25)
POWERS = {"up": [0.5, 2], "down": [0.25, 1], "nearest": [0.25, 2]}
row(
    "CastLike",
    f32([0.3, 1.5]),
    np.ones(1, ml_dtypes.float8_e8m0fnu),
    round_mode=Each(*POWERS),
    twin=lambda x, like, round_mode: f32(POWERS[round_mode]).astype(like.dtype),
)
LARGE = f32([[700, -700, 1, 0.126], [6e4, -6e4, 0.05, -0.3]])
for dtype in FLOAT8[::2]:
    row("QuantizeLinear", LARGE, f32(0.5), np.zeros((), dtype), saturate=Each(None, 0), since=19)
    row("QuantizeLinear", LARGE, f32([0.5, 2]), np.zeros(2, dtype), axis=0, since=19)
    row("QuantizeLinear", LARGE, f32(0.5), output_dtype=code(dtype), precision=Each(None, 1), since=21)
    row("QuantizeLinear", LARGE, f32([[0.5, 2], [1, 3]]), np.zeros((2, 2), dtype), block_size=2, since=21)
    row(
        "DequantizeLinear",
        normal(2, 4).astype(dtype),
        Each(f32(0.5), f16(0.3)),
        Each(None, np.zeros((), dtype)),
        since=19,
    )
row("DequantizeLinear", i8(WHOLE[0]), f16([0.1, 2, 3]), Each(None, i8([1, -9, 100])), axis=0, since=19, tolerance=1e-3)
row("DequantizeLinear", i8(WHOLE[0]), f16(abs(normal(3, 2))), block_size=2, since=21, tolerance=1e-3)
row("DequantizeLinear", i8(WHOLE[0]), f32(0.3), output_dtype=TensorProto.FLOAT, since=23)
for dtype, zero in ((f16, i8(3)), (f16, np.uint16(9)), (f32, np.array(1, ml_dtypes.int4))):
    row("QuantizeLinear", dtype(LARGE), dtype(0.01), zero, precision=Each(None, 1), since=21)
row("QuantizeLinear", LARGE * 1e6, f32(0.01), np.array(1, ml_dtypes.int4), since=21)
CROP, SIZES = f32([0, 0, 0.2, -0.3, 1, 1, 0.9, 1.2]), [1, 2, 4, 7]
crop = {"coordinate_transformation_mode": "tf_crop_and_resize", "since": 13, "tolerance": 1e-4}
row(
    "Resize",
    (1, 2, 5, 6),
    CROP,
    None,
    SIZES,
    mode=Each(None, "nearest", "linear", "cubic"),
    extrapolation_value=Each(None, 9.0),
    **crop,
)
row("Resize", (1, 2, 5, 6), CROP, f32([1, 1, 0.8, 1.5]), mode="linear", **crop | {"since": 11})
row("Resize", (1, 2, 5, 6), CROP, None, SIZES, nearest_mode=Each("floor", "ceil", "round_prefer_ceil"), **crop)
row("Resize", (1, 2, 5, 6), CROP, None, SIZES, mode="cubic", cubic_coeff_a=-0.5, exclude_outside=FLAG, **crop)
row("Resize", (1, 2, 5, 6), CROP, None, [1, 2, 3, 3], mode="linear", antialias=1, **crop)
row(
    "Resize",
    (1, 2, 5, 6),
    f32([0.1, 0.2, 0.8, 0.9]),
    None,
    [7, 4],
    axes=(3, 2),
    mode="linear",
    keep_aspect_ratio_policy=Each(None, "not_larger", "not_smaller"),
    **crop,
)


def averaged(x, indices, updates, reduction, axis=0):
    """Every update goes to the first of two rows or columns."""
    y = np.moveaxis(x, axis, 0).copy()
    mean = (y[0] + updates.sum(axis)) / 3
    y[0] = np.floor(mean) if x.dtype == i32 else mean
    return np.moveaxis(y, 0, axis)


for pair in (normal(2, 2), WHOLE[0, :2, :2]):
    mean = {"reduction": "mean", "since": 29, "twin": averaged}
    row("ScatterND", pair, [[0], [0]], pair.T * 2, **mean)
    row("ScatterElements", pair, [[0, 0], [0, 0]], pair.T * 2, axis=Each(None, 1), **mean)

# Classical machine learning
TABLE = f32([[0.5, -1, 2], [0, 3, -0.2], [1.5, 0.1, 0.1], [-2, -1, -4]])
TRANSFORMS = Each(None, "NONE", "SOFTMAX", "LOGISTIC", "SOFTMAX_ZERO")


def floats(count, seed=0):
    return tuple(normal(count, seed=seed).tolist())


row("ArrayFeatureExtractor", Each(TABLE, TABLE[0], X), Each([2, 0], [[1], [0]]), domain=ML)
row("Binarizer", TABLE, threshold=Each(None, 0.5), domain=ML)
row("FeatureVectorizer", TABLE, TABLE[:, :2], inputdimensions=Each((3, 2), (2, 4)), domain=ML)
row(
    "Imputer",
    np.where(TABLE == -1, np.nan, TABLE),
    imputed_value_floats=Each((7.0,), floats(3)),
    replaced_value_float=Each(None, np.nan, 2.0),
    domain=ML,
)
row("Imputer", i64(TABLE), imputed_value_int64s=Each((7,), (7, 8, 9)), replaced_value_int64=Each(None, -1), domain=ML)
row("Normalizer", Each(TABLE, TABLE * 0, i64(TABLE)), norm=Each("L1", "L2"), domain=ML)
row("Scaler", Each(TABLE, i64(TABLE), f64(TABLE)), offset=floats(3), scale=floats(3, 1), domain=ML)
row("OneHotEncoder", Each([1, 5, 3], [[1, 5], [3, 3]], f32([1, 3])), cats_int64s=(3, 1), zeros=FLAG, domain=ML)
row("OneHotEncoder", WORDS, cats_strings=("cat", "the"), domain=ML)
KINDS = {"float": f32([1.5, 2, 7]), "int64": i64([4, 5, 6]), "string": text("a", "b", "c")}
for (key, keys), (value, values) in itertools.product(KINDS.items(), repeat=2):
    pairs = {f"keys_{key}s": tuple(keys[:2].tolist()), f"values_{value}s": tuple(values[:2].tolist())}
    row("LabelEncoder", keys[::-1], domain=ML, since=2, **pairs, **{f"default_{value}": Each(None, values.tolist()[2])})
row("LabelEncoder", [4, 9], keys_tensor=i64([4, 5]), values_tensor=f64([1, 2]), default_tensor=f64([7]), domain=ML)
row(
    "LinearRegressor",
    TABLE,
    coefficients=floats(6),
    intercepts=Each(None, floats(2)),
    targets=2,
    post_transform=Each(None, "NONE"),
    domain=ML,
)
for count, labels in ((3, (4, 5, 6)), (2, (4, 5))):
    linear = {"coefficients": floats(3 * count), "intercepts": floats(count), "domain": ML, "outputs": 2}
    row("LinearClassifier", TABLE, classlabels_ints=labels, multi_class=FLAG, post_transform=TRANSFORMS, **linear)
    row("LinearClassifier", TABLE, classlabels_strings=tuple(map(str, labels)), **linear)
KERNELS = {"kernel_type": Each("LINEAR", "POLY", "RBF", "SIGMOID"), "kernel_params": (0.3, 0.5, 2.0), "domain": ML}
row(
    "SVMRegressor",
    TABLE,
    coefficients=floats(2),
    support_vectors=floats(6),
    n_supports=2,
    rho=(0.2,),
    one_class=FLAG,
    post_transform=Each(None, "NONE"),
    **KERNELS,
)
for count, labels in ((3, (4, 5, 6)), (2, (4, 5))):
    pairs = count * (count - 1) // 2
    vectors = {
        "coefficients": floats(count * (count - 1)),
        "support_vectors": floats(3 * count),
        "rho": floats(pairs),
        "vectors_per_class": (1,) * count,
        "outputs": 2,
    }
    row("SVMClassifier", TABLE, classlabels_ints=labels, post_transform=Each(None, "NONE"), **vectors, **KERNELS)
    if count > 2:
        row("SVMClassifier", TABLE, classlabels_strings=tuple(map(str, labels)), **vectors, **KERNELS)
GAPS = np.where(TABLE == 3, np.nan, TABLE)
BRANCHES = ("LEQ", "LT", "GTE", "GT", "EQ", "NEQ")
STUMPS = {
    "nodes_treeids": (0, 0, 0, 1, 1, 1),
    "nodes_nodeids": (0, 1, 2) * 2,
    "nodes_featureids": (0, 0, 0, 1, 0, 0),
    "nodes_values": (0.5, 0.0, 0.0, -1.0, 0.0, 0.0),
    "nodes_modes": ("BRANCH_LEQ", "LEAF", "LEAF") * 2,
    "nodes_truenodeids": (1, 0, 0) * 2,
    "nodes_falsenodeids": (2, 0, 0) * 2,
    "domain": ML,
}
SPLITS = {
    "nodes_modes": Each(*((f"BRANCH_{each}", "LEAF", "LEAF") * 2 for each in BRANCHES)),
    "nodes_missing_value_tracks_true": Each(None, (1, 0, 0) * 2),
    "nodes_hitrates": (1.0,) * 6,
}


def leaves(kind, count):
    places = list(itertools.product((0, 1), (1, 2), range(count)))
    found = dict(zip(("treeids", "nodeids", "ids"), zip(*places, strict=True), strict=True))
    return {f"{kind}_{name}": each for name, each in (found | {"weights": floats(len(places))}).items()}


trees = STUMPS | leaves("target", 2) | {"n_targets": 2}
row("TreeEnsembleRegressor", GAPS, **trees | SPLITS)
row(
    "TreeEnsembleRegressor",
    Each(TABLE, f64(TABLE)),
    aggregate_function=Each("SUM", "AVERAGE", "MIN", "MAX"),
    base_values=Each(None, floats(2)),
    post_transform="NONE",
    **trees,
)
row("TreeEnsembleClassifier", GAPS, classlabels_int64s=(4, 5, 6), outputs=2, **STUMPS | leaves("class", 3) | SPLITS)
trees = STUMPS | leaves("class", 3) | {"outputs": 2}
row(
    "TreeEnsembleClassifier",
    TABLE,
    classlabels_int64s=(4, 5, 6),
    base_values=Each(None, floats(3)),
    post_transform=TRANSFORMS,
    **trees,
)
row("TreeEnsembleClassifier", TABLE, classlabels_strings=("a", "b", "c"), **trees)
for votes in ((0.1, 0.3, 0.2, 0.45), (0.25,) * 4, (-0.3, 0.4, 0.1, -0.2)):
    trees = STUMPS | leaves("class", 1) | {"outputs": 2, "class_weights": votes}
    for labels in ({"classlabels_int64s": (7, 4)}, {"classlabels_strings": ("no", "yes")}):
        for transform in (None, "LOGISTIC") if min(votes) < 0 else (None,):
            bases = Each(None, (-0.125,))
            row("TreeEnsembleClassifier", TABLE, base_values=bases, post_transform=transform, **labels, **trees)
FOREST = {
    "leaf_targetids": (0, 1, 0, 1),
    "leaf_weights": normal(4),
    "n_targets": 2,
    "nodes_falseleafs": (1, 1),
    "nodes_falsenodeids": (1, 3),
    "nodes_featureids": (0, 1),
    "nodes_splits": f32([0.5, -1]),
    "nodes_trueleafs": (1, 1),
    "nodes_truenodeids": (0, 2),
    "tree_roots": (0, 1),
    "domain": ML,
}
row(
    "TreeEnsemble",
    GAPS,
    nodes_modes=Each(*(u8([each] * 2) for each in range(6))),
    nodes_missing_value_tracks_true=Each(None, (1, 1)),
    nodes_hitrates=f32([1, 1]),
    **FOREST,
)
row("TreeEnsemble", TABLE, nodes_modes=u8([6, 0]), membership_values=f32([7, -2, np.nan]), **FOREST)
row("TreeEnsemble", TABLE, nodes_modes=u8([0, 0]), aggregate_function=Each(0, 1), post_transform=0, **FOREST)


# Minimizers
def momentum(rate, step, x, gradient, velocity, *, alpha, beta, mode, norm_coefficient):
    gradient = gradient + norm_coefficient * x
    velocity = alpha * velocity + (beta if step else 1) * gradient
    return x - rate * (gradient + alpha * velocity if mode == "nesterov" else velocity), velocity


def adagrad(rate, step, x, gradient, squares, *, decay_factor, epsilon, norm_coefficient):
    gradient = gradient + norm_coefficient * x
    squares = squares + gradient**2
    return x - rate / (1 + int(step) * decay_factor) * gradient / (np.sqrt(squares) + epsilon), squares


def adam(rate, step, x, gradient, mean, squares, *, alpha, beta, epsilon, norm_coefficient, norm_coefficient_post):
    gradient = gradient + norm_coefficient * x
    mean, squares = alpha * mean + (1 - alpha) * gradient, beta * squares + (1 - beta) * gradient**2
    rate = rate * ((1 - beta ** int(step)) ** 0.5 / (1 - alpha ** int(step)) if step else 1)
    return (1 - norm_coefficient_post) * (x - rate * mean / (np.sqrt(squares) + epsilon)), mean, squares


STEP, SQUARES, shared = (f32(0.1), Each(0, 3), X, X), normal(*X) ** 2, {"domain": TRAINING, "norm_coefficient": 0.2}
row("Momentum", *STEP, X, alpha=0.9, beta=0.3, mode=Each("standard", "nesterov"), outputs=2, twin=momentum, **shared)
row("Adagrad", *STEP, SQUARES, decay_factor=0.3, epsilon=0.1, outputs=2, twin=adagrad, **shared)
row(
    "Adam",
    *STEP,
    X,
    SQUARES,
    alpha=0.8,
    beta=0.9,
    epsilon=0.1,
    norm_coefficient_post=0.1,
    outputs=3,
    twin=adam,
    **shared,
)

# Random draws, of which the quantiles are compared
MANY, DRAW = np.zeros((300, 300), f32), {"dtype": Each(None, TensorProto.DOUBLE), "seed": 3.0, "tolerance": 0.04}
for name, law in (("RandomNormal", {"mean": 5.0, "scale": 3.0}), ("RandomUniform", {"low": -2.0, "high": 7.0})):
    for settings in ({}, law):
        row(name, shape=MANY.shape, **settings, **DRAW)
        row(f"{name}Like", MANY, **settings, **DRAW)
row(
    "Bernoulli",
    MANY + 0.25,
    twin=lambda p, seed, dtype=1: (np.arange(p.size).reshape(p.shape) % 4 == 0).astype(
        helper.tensor_dtype_to_np_dtype(dtype)
    ),
    **DRAW,
)
row("Dropout", MANY + 2, f32(0.25), True, seed=3, outputs=2, since=12)

# Operators of our own, since onnx.reference has them wrong or runs them cell by cell
row("OneHot", [[0, 2], [-1, 7]], Each(3, [3]), Each(f32([0.5, 2]), [0, 1]), axis=Each(None, 0, -2))
row("OneHot", f32([1.7, 0]), f32(3.5), f32([0, 1]))
row("AffineGrid", (2, 2, 3), [2, 1, 4, 5], align_corners=FLAG)
row("AffineGrid", (2, 2, 3), [2, 1, 1, 3])
row("AffineGrid", (2, 3, 4), [2, 1, 3, 4, 5], align_corners=FLAG)
BOXES, SCORES = np.round(normal(2, 30, 4) * 3), np.round(normal(2, 3, 30), 1)
row(
    "NonMaxSuppression",
    BOXES,
    SCORES,
    Each(None, [4], 2**62),
    Each(None, f32([0.2])),
    Each(None, f32(0.5)),
    center_point_box=FLAG,
)
row(
    "RoiAlign",
    *((2, 3, 8, 9), f32([[1, 1.2, 6.3, 5], [-4, -3, 12.1, 20], [2, 2, 2.1, 2]]), [0, 1, 1]),
    coordinate_transformation_mode=Each(None, "half_pixel", "output_half_pixel"),
    mode=Each(None, "max"),
    output_height=2,
    output_width=3,
    sampling_ratio=Each(None, 2),
    spatial_scale=0.8,
)
LEVELS = Each(u8(abs(normal(1, 2, 5, 6)) * 80), i32(normal(1, 2, 5, 6) * 80))
row("Resize", LEVELS, None, None, [1, 2, 10, 12], mode="linear", since=13)
row("Resize", LEVELS, f32([1, 1, 2, 2]), mode="linear", until=10)
