"""One node for each form of ONNX Runtime's own operators, and the files that hold it."""

from itertools import product

import ml_dtypes
import numpy as np
import onnx
from onnx import helper, numpy_helper

rng = np.random.default_rng(0)


class Case:
    """`outputs` has a 1 for each that is asked for. The inputs at the `stored` places are weights."""

    def __init__(self, op, *inputs, outputs=(1,), stored=(), smooth=None, **attributes):
        self.op, self.attributes, self.stored = op, attributes, stored
        self.inputs = ["" if each is None else f"x{place}" for place, each in enumerate(inputs)]
        self.outputs = [f"y{place}" if wanted else "" for place, wanted in enumerate(outputs)]
        self.arrays = {name: np.asarray(each) for name, each in zip(self.inputs, inputs, strict=True) if name}
        self.feeds = {name: each for name, each in self.arrays.items() if int(name[1:]) not in stored}
        floats = [name for name, each in self.feeds.items() if each.dtype == np.float32]
        self.smooth = floats if smooth is None else [f"x{place}" for place in smooth]

    def __str__(self):
        return self.op

    def halved(self):
        arrays = [self.arrays.get(name) for name in self.inputs]
        halves = [each.astype(np.float16) if each is not None and each.dtype == np.float32 else each for each in arrays]
        return Case(self.op, *halves, outputs=self.outputs, stored=self.stored, **self.attributes)

    def proto(self, *, declared=True):
        """Unless `declared`, the node's operands come through other nodes, and the file says nothing of their types."""
        names = [name if declared or not name else f"{name} again" for name in self.inputs]
        nodes = [helper.make_node("Identity", [a], [b]) for a, b in zip(self.inputs, names, strict=True) if a != b]
        domain = "" if self.op == "SimplifiedLayerNormalization" else "com.microsoft"
        nodes.append(helper.make_node(self.op, names, self.outputs, "node", domain=domain, **self.attributes))
        inputs = [
            helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(each.dtype), each.shape)
            for name, each in self.feeds.items()
        ]
        outputs = [helper.make_empty_tensor_value_info(name) for name in self.outputs if name]
        weights = [numpy_helper.from_array(each, name) for name, each in self.arrays.items() if name not in self.feeds]
        opsets = [helper.make_opsetid("", 17), helper.make_opsetid("com.microsoft", 1)]
        graph = helper.make_graph(nodes, "graph", inputs, outputs, weights)
        return helper.make_model(graph, opset_imports=opsets, ir_version=9)

    def saved(self, folder, **how):
        onnx.save(self.proto(**how), path := folder / "model.onnx")
        return path


def f(*shape):
    return rng.standard_normal(shape, np.float32)


def positive(*shape):
    return np.asarray(rng.uniform(0.02, 0.06, shape), np.float32)


def u8(*shape, below=256):
    return np.asarray(rng.integers(0, below, shape), np.uint8)


def s8(*shape):
    """Small enough that no product of ONNX Runtime's saturates."""
    return np.asarray(rng.integers(-60, 60, shape), np.int8)


def i32(values):
    return np.array(values, np.int32)


def fused():
    yield Case("Gelu", f(2, 5))
    yield Case("BiasGelu", f(2, 3, 5), f(5))
    yield from (Case("FastGelu", f(2, 5), *bias) for bias in ([], [f(5)]))
    yield from (Case("QuickGelu", f(2, 5), **alpha) for alpha in ({}, {"alpha": 1.0}, {"alpha": -0.5}))
    for flags in product((0, 1), repeat=4):
        names = dict(zip(("transA", "transB", "transBatchA", "transBatchB"), flags, strict=True))
        shapes = [
            [2, 3, *(sizes[::-1] if turned else sizes)] for sizes, turned in zip(((4, 5), (5, 6)), flags, strict=False)
        ]
        shapes = [[s[2], *s[:2], s[3]] if moved else s for s, moved in zip(shapes, flags[2:], strict=True)]
        yield Case("FusedMatMul", f(*shapes[0]), f(*shapes[1]), alpha=0.5, **names)
    yield Case("FusedMatMul", f(5), f(2, 6, 5), transA=1, transB=1)
    yield Case("FusedMatMul", f(2, 4, 5), f(6, 5), transB=1)
    for op in ("Relu", "Tanh", "Sigmoid", "Softplus", "Softsign"):
        yield Case("FusedGemm", f(3, 4), f(4, 5), f(5), activation=op)
    for op in ("LeakyRelu", "Elu", "ThresholdedRelu"):
        yield Case("FusedGemm", f(4, 3), f(5, 4), activation=op, activation_alpha=0.3, transA=1, transB=1, alpha=0.7)
    yield Case(
        "FusedGemm",
        f(3, 4),
        f(4, 5),
        f(3, 1),
        beta=2.0,
        activation="HardSigmoid",
        activation_alpha=0.3,
        activation_beta=0.4,
    )
    yield Case("FusedGemm", f(3, 4), f(4, 5), activation="Selu", activation_alpha=1.2, activation_gamma=0.4)
    activations = {
        "Relu": [],
        "Tanh": [],
        "Sigmoid": [],
        "LeakyRelu": [0.2],
        "Clip": [-1.0, 2.0],
        "HardSigmoid": [0.3, 0.4],
    }
    for op, numbers in activations.items():
        how = {"activation": op} | ({"activation_params": numbers} if numbers else {})
        yield Case("FusedConv", f(1, 2, 5, 5), f(3, 2, 3, 3) / 3, f(3), f(1, 3, 5, 5), pads=[1] * 4, **how)
    yield Case(
        "FusedConv", f(2, 4, 9), f(2, 2, 3), group=2, strides=[2], dilations=[2], kernel_shape=[3], activation="Relu"
    )
    yield Case("FusedConv", f(1, 2, 5, 5), f(3, 2, 2, 2), None, f(1, 3, 5, 5), auto_pad="SAME_UPPER")


def norms():
    yield Case("SimplifiedLayerNormalization", f(2, 3, 8) / 300, f(8), smooth=[1])
    yield Case("SimplifiedLayerNormalization", f(2, 3, 8), f(3, 8), axis=1, epsilon=0.1, stash_type=1)
    yield Case("SimplifiedLayerNormalization", f(2, 3, 8), f(8), outputs=(1, 1))
    for op, most in (("SkipLayerNormalization", 3), ("SkipSimplifiedLayerNormalization", 2)):
        for count in range(1, most + 1):
            yield Case(op, f(2, 3, 8), f(2, 3, 8), *f(count, 8), outputs=(1, 0, 0, 1), epsilon=0.1)
        yield Case(op, f(2, 3, 8), f(3, 8), f(8))
        yield Case(op, f(2, 3, 8) / 1e4, f(1, 3, 8) / 1e4, f(8), smooth=[2])
        yield Case(op, f(2, 3, 8), f(2, 3, 8), f(8), outputs=(1, 1, 1, 1), smooth=[])
    yield Case("SkipLayerNormalization", f(3, 8), f(3, 8), f(8), None, f(8))
    ids, segments, mask = i32([[1, 5, 2], [0, 5, 6]]), i32([[0, 0, 1], [0, 1, 1]]), i32([[1, 1, 1], [1, 1, 0]])
    embed = "EmbedLayerNormalization"
    yield Case(embed, ids, segments, f(7, 8), f(5, 8), f(2, 8), f(8), f(8), mask, outputs=(1, 1, 1), epsilon=0.1)
    yield Case(embed, ids, None, f(7, 8), f(5, 8), None, f(8), f(8), outputs=(1, 1), mask_index_type=0)
    for positions in ([[4, 0, 2]], [[4, 0, 2], [1, 1, 3]]):
        yield Case(embed, ids, None, f(7, 8), f(5, 8), None, f(8), f(8), None, i32(positions), outputs=(1, 1))


def rotary():
    for interleaved, positions in product((0, 1), ([[3, 0, 1], [2, 2, 6]], [2])):
        for shape in ((2, 3, 16), (2, 2, 3, 8)):
            given = f(*shape), np.array(positions)
            yield Case("RotaryEmbedding", *given, f(7, 4), f(7, 4), interleaved=interleaved)
            how = {"interleaved": interleaved, "num_heads": 2, "rotary_embedding_dim": 4}
            yield Case("RotaryEmbedding", *given, f(7, 2), f(7, 2), **how)
    yield Case("RotaryEmbedding", f(2, 3, 16), np.array(1), f(7, 4), f(7, 4), num_heads=2, scale=2.0)


def masks(keys):
    """A mild `mask_filter_value` shows what is added, and a row without any key shows how masks combine."""
    kept = i32(rng.integers(0, 2, (2, 3, keys)))
    yield None, {}
    yield i32([keys - 1, 1]), {}
    yield i32([[0] + [1] * (keys - 1), [1] * (keys - 1) + [0]]), {"mask_filter_value": -2.0}
    yield kept, {"mask_filter_value": -2.0}


def attentions():
    for causal in (0, 1):
        how = {"num_heads": 2, "unidirectional": causal}
        for mask, more in masks(3):
            yield Case("Attention", f(2, 3, 6), f(6, 24) / 2, f(24), mask, **how, **more)
            yield Case("MultiHeadAttention", f(2, 3, 8), f(2, 3, 8), f(2, 3, 12), f(28), mask, **how, **more)
        for mask, more in masks(5):
            yield Case(
                "Attention", f(2, 3, 6), f(6, 24) / 2, f(24), mask, f(2, 2, 2, 2, 4), outputs=(1, 1), **how, **more
            )
            given = *f(3, 2, 3, 8), f(24), mask, f(2, 1, 3, 5), *f(2, 2, 2, 2, 4)
            yield Case("MultiHeadAttention", *given, outputs=(1, 1, 1), **how, **more)
        yield Case(
            "Attention", f(2, 3, 6), f(6, 28) / 2, f(28), None, None, f(1, 2, 3, 3), qkv_hidden_sizes=[8, 8, 12], **how
        )
        yield Case("MultiHeadAttention", f(2, 3, 8), *f(2, 2, 5, 8), scale=0.3, **how)
        yield Case("MultiHeadAttention", f(2, 3, 8), *f(2, 2, 2, 5, 4), f(24), scale=0.0, **how)
        yield Case("MultiHeadAttention", f(2, 1, 8), *f(2, 2, 5, 8), **how)
        yield Case("MultiHeadAttention", f(2, 1, 8), *f(2, 2, 2, 5, 4), **how)
        yield Case("MultiHeadAttention", *f(3, 2, 1, 8), None, None, None, *f(2, 2, 2, 3, 4), outputs=(1, 1, 1), **how)
    yield Case(
        "MultiHeadAttention", f(2, 2, 8), *f(2, 2, 3, 8), None, None, None, *f(2, 2, 2, 2, 4), outputs=(1, 1, 1), **how
    )
    yield Case("Attention", f(2, 3, 6), f(6, 24) / 2, f(24), num_heads=2, scale=0.2, outputs=(1, 1))
    yield Case("MultiHeadAttention", *f(3, 2, 3, 8), num_heads=2, outputs=(1, 1, 1))


def grouped(tokens, held, lengths, *, packed=False, half=0, kv_heads=2, width=16, **how):
    batch, total = len(lengths), max(lengths)
    q, k, v = f(batch, tokens, 4 * width), *f(2, batch, tokens, kv_heads * width)
    given = [np.concatenate([q, k, v], -1), None, None] if packed else [q, k, v]
    given += [None, None] if held is None else [*f(2, batch, kv_heads, held, width)]
    given += [i32(lengths) - 1, i32(total), *(f(2, 12, half) if half else ())]
    how |= {"do_rotary": 1} if half else {}
    return Case("GroupQueryAttention", *given, outputs=(1, 1, 1), num_heads=4, kv_num_heads=kv_heads, **how)


def group_query():
    stages = (3, None, [3, 3]), (3, 0, [3, 3]), (3, 8, [3, 3]), (1, 4, [5, 5]), (1, 8, [6, 3]), (3, 4, [7]), (2, 9, [5])
    for stage in (*stages, (5, 0, [5, 2])):
        yield grouped(*stage)
        yield grouped(*stage, packed=True, half=8, local_window_size=2)
    yield grouped(3, 4, [7], half=8, rotary_interleaved=1, softcap=1.5, scale=0.4)
    yield grouped(3, 4, [7], kv_heads=4, scale=0.0, softcap=0.0, local_window_size=-1, smooth_softmax=0)
    yield grouped(3, 4, [7], kv_heads=1, half=8, width=32)


def few_bits(bits, zeros, columns=40, rows=6, block=16, *, more=(), flat=False, **how):
    blocks = -(-columns // block)
    codes, scales = u8(rows, blocks, block * bits // 8), positive(rows, blocks) / bits
    zero = {None: None, "packed": u8(rows, -(-blocks * bits // 8)), "float": f(rows, blocks) + 2}[zeros]
    scales, zero = (each.ravel() if flat and each is not None else each for each in (scales, zero))
    sizes = {"K": columns, "N": rows, "bits": bits, "block_size": block}
    smooth = [0, 5] if len(more) > 1 else [0]
    return Case(
        "MatMulNBits", f(2, 3, columns), codes, scales, zero, *more, stored=(1, 2, 3), smooth=smooth, **sizes, **how
    )


def products():
    for bits, zeros in product((2, 4, 8), (None, "packed")):
        yield few_bits(bits, zeros, flat=bits == 4)
        yield few_bits(bits, zeros, 200, 170, 32, more=(None, f(170)), accuracy_level=1)
    yield few_bits(4, "float")
    yield few_bits(4, "float", 200, 170, 32)
    yield few_bits(4, "float", 48, more=[i32(rng.permutation(48) // 16)])
    yield few_bits(4, None, 256, 130, 32, more=[i32(rng.permutation(256) // 32)])
    for kind, (rows, columns) in product((0, 1), ((5, 13), (8, 32))):
        stored = u8(-(-rows * columns // 2)), positive(-(-rows * columns // 16))
        yield Case(
            "MatMulBnb4", f(2, 3, columns), *stored, stored=(1, 2), N=rows, K=columns, block_size=16, quant_type=kind
        )
    for b, per in product((lambda *shape: u8(*shape, below=120), s8), ((), (5,))):
        yield Case("MatMulIntegerToFloat", u8(2, 3, 8), b(8, 5), positive(), positive(*per), u8(), b(*per), f(5))
        yield Case("DynamicQuantizeMatMul", f(2, 3, 8), b(8, 5), positive(*per), b(*per), f(5), smooth=[4])
    yield Case("MatMulIntegerToFloat", s8(3, 8), s8(8, 5), positive(1), positive(5))
    yield Case("MatMulIntegerToFloat", u8(3, 8), s8(8, 5), positive(5), positive())
    yield Case("DynamicQuantizeMatMul", f(4, 200), s8(200, 170), positive(170), s8(170), stored=(1, 2, 3), smooth=[])
    yield Case("DynamicQuantizeMatMul", f(3, 8), s8(8, 5), positive(), smooth=[])
    for (turn_a, turn_b), per in zip(product((0, 1), repeat=2), ((), (5,), (5,), ()), strict=True):
        given = (
            u8(*(3, 8)[:: 1 - 2 * turn_a]),
            positive(),
            u8(),
            s8(*(8, 5)[:: 1 - 2 * turn_b]),
            positive(*per),
            s8(*per),
        )
        how = {"transA": turn_a, "transB": turn_b, "alpha": 0.7, "smooth": []}
        yield Case("QGemm", *given, i32(rng.integers(-5000, 5000, 5)), **how)
        yield Case("QGemm", *given, None, np.float32(0.2), np.uint8(120), **how)


def tables():
    rows, how = np.array([[4, 0, 2], [1, -1, 1]]), {"stored": (0, 2, 3), "block_size": 16}
    for bits in (2, 4, 8):
        for zeros in (None, u8(5, -(-3 * bits // 8))):
            yield Case("GatherBlockQuantized", u8(5, 6 * bits), rows, positive(5, 3), zeros, bits=bits, **how)
    for dtype in (ml_dtypes.int4, ml_dtypes.uint4):
        yield Case("GatherBlockQuantized", u8(5, 40).astype(dtype), rows, positive(5, 3), None, **how)
        given = u8(40, 5).astype(dtype), rows, positive(3, 5), u8(3, 5).astype(dtype)
        yield Case("GatherBlockQuantized", *given, gather_axis=1, quantize_axis=0, **how)
    for zero, axis in ((np.int16(300), {}), (u8(3), {"axis": 0})):
        yield Case("QuantizeLinear", f(3, 8), positive(*zero.shape), zero, smooth=[], **axis)
        yield Case("DequantizeLinear", u8(3, 8).astype(zero.dtype), positive(*zero.shape), zero, smooth=[], **axis)


def quantised():
    for codes in (u8, s8):

        def triple(*shape, codes=codes):
            return codes(*shape), positive(), codes()

        def case(op, *inputs, **attributes):
            return Case(op, *inputs, smooth=[], **attributes)

        for op in ("QLinearAdd", "QLinearMul"):
            yield case(op, *triple(2, 3, 8), *triple(3, 1), *triple()[1:])
            yield case(op, *triple(9), *triple(9), positive() * 4)
        narrow = np.float32(1 / 256), codes().dtype.type(np.iinfo(codes().dtype).min)
        yield case("QLinearSigmoid", *triple(3, 8), *narrow)
        yield case("QLinearSigmoid", codes(3, 8), positive(), None, positive(), None)
        yield from (case("QLinearLeakyRelu", *triple(3, 8), *triple()[1:], **how) for how in ({}, {"alpha": 0.3}))
        for opset, axis in product((11, 13), (1, -1)):
            yield case("QLinearSoftmax", *triple(2, 3, 4), *narrow, opset=opset, axis=axis)
        for scale in (1 / 255, 0.011):
            yield case("QLinearSoftmax", *triple(20, 3), np.float32(scale), narrow[1], opset=13, axis=-1)
        yield case("QLinearWhere", f(3, 8) > 0, *triple(3, 8), *triple(8), *triple()[1:])
        yield case("QLinearConcat", *triple()[1:], *triple(2, 3), *triple(2, 1), *triple(2, 4), axis=-1)
        for last in (0, 1):
            for shape in ((2, 5, 6), (2, 5, 6, 7)):
                yield case("QLinearGlobalAveragePool", *triple(*shape), *triple()[1:], channels_last=last)
            for how in (
                {"strides": [2, 2], "ceil_mode": 1},
                {"pads": [1, 0, 1, 1]},
                {"pads": [1, 0, 1, 1], "count_include_pad": 1},
                {"auto_pad": "SAME_LOWER"},
            ):
                given = *triple(2, 5, 6, 7), *triple()[1:]
                yield case("QLinearAveragePool", *given, kernel_shape=[3, 2], channels_last=last, **how)


def quantised_lstm(direction, codes=s8, per=(), lengths=None, **how):
    count = 1 + (direction == "bidirectional")
    zeros = np.zeros((count, *per), np.int8) if codes is s8 else np.full((count, *per), 60, np.uint8)
    given = f(5, 3, 6), codes(count, 6, 16), codes(count, 4, 16), f(count, 32), lengths, f(count, 3, 4), f(count, 3, 4)
    factors = positive(count, *per) / 3, zeros, positive(count, *per) / 3, zeros
    how |= {"outputs": (1, 1, 1), "stored": (1, 2, 8, 9, 10, 11), "smooth": [], "hidden_size": 4}
    return Case("DynamicQuantizeLSTM", *given, f(count, 12), *factors, direction=direction, **how)


def lstms():
    for direction, per in product(("forward", "reverse", "bidirectional"), ((), (16,))):
        yield quantised_lstm(direction, per=per)
        yield quantised_lstm(direction, lambda *shape: u8(*shape, below=120), per, i32([4, 1, 2]))
    yield quantised_lstm("forward", clip=1.5, input_forget=1, activations=["Sigmoid", "Softsign", "Tanh"])


CASES = [*fused(), *norms(), *rotary(), *attentions(), *group_query(), *products(), *tables(), *quantised(), *lstms()]
