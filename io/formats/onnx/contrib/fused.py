"""Activations, products and normalisations that ONNX Runtime's optimisers fuse."""

from collections.abc import Sequence

import numpy as np

from netloupe.io.formats.onnx.contrib.context import ContribNode, Rule, check_both
from netloupe.io.lowering.builder import CannotLower

PLAIN = ("Relu", "Tanh", "Sigmoid")
CONV_ACTIVATIONS = dict.fromkeys(PLAIN, 0) | {"LeakyRelu": 1, "Clip": 2, "HardSigmoid": 2}
"""With the number of their parameters."""
GEMM_ACTIVATIONS: dict[str, tuple[str, ...]] = {
    **dict.fromkeys((*PLAIN, "Softplus", "Softsign"), ()),
    **dict.fromkeys(("LeakyRelu", "Elu", "ThresholdedRelu"), ("alpha",)),
    "HardSigmoid": ("alpha", "beta"),
    "Selu": ("alpha", "gamma"),
}


def _gelu(approximate: str, node: ContribNode, x: str, bias: str = "") -> str:
    x = node.emit.named("biased", node.plus(x, bias))
    return node.emit("Gelu", x, approximate=approximate)


def quick_gelu(node: ContribNode) -> str:
    (x,), alpha = node.take("X"), node.real("alpha", 1.702)
    gate = node.emit("Sigmoid", x if alpha == 1 else node.emit("Mul", x, node.number(alpha, x)))
    return node.emit("Mul", x, node.emit.named("gate", gate))


def matmul(node: ContribNode) -> str:
    factors = []
    for letter, x in zip("AB", node.take("A B"), strict=True):
        x = node.moved(x, 0, -2) if node.flag(f"transBatch{letter}") else x
        x = node.moved(x, -1, -2) if node.flag(f"trans{letter}") else x
        factors.append(node.emit.named(f"transposed {letter}", x))
    y, alpha = node.emit.named("product", node.emit("MatMul", *factors)), node.real("alpha", 1)
    return y if alpha == 1 else node.emit("Mul", y, node.number(alpha, factors[0]))


def gemm(node: ContribNode) -> str:
    y = node.emit("Gemm", *node.take("A B C?"), **node.passed("alpha", "beta", "transA", "transB"))
    names = node.choice("activation", GEMM_ACTIVATIONS)
    node.ignore("activation_alpha", "activation_beta", "activation_gamma")
    given = {name: node.real(f"activation_{name}") for name in names if node.get(f"activation_{name}") is not None}
    return node.emit(node["activation"], node.emit.named("before activation", y), **given)


def conv(node: ContribNode) -> str:
    x, w, bias, z = node.take("X W B? Z?")
    geometry = node.passed("auto_pad", "dilations", "group", "kernel_shape", "pads", "strides")
    y = node.emit("Conv", *filter(None, (x, w, bias)), **geometry)
    y = node.emit("Add", node.emit.named("convolved", y), z) if z else y
    parameters = node.get("activation_params") or ()
    if not (op := node.text("activation")):
        return y
    count, y = node.choice("activation", CONV_ACTIVATIONS), node.emit.named("before activation", y)
    if count and not (
        isinstance(parameters, tuple) and len(parameters) == count and all(isinstance(p, float) for p in parameters)
    ):
        raise CannotLower(f"its attribute 'activation_params' should hold {count} numbers for {op}")
    if op == "Clip":
        return node.emit(op, y, *(node.number(bound, w) for bound in parameters))
    return node.emit(op, y, **dict(zip(("alpha", "beta")[:count], parameters, strict=False)))


def _inverse_rms(node: ContribNode, x: str, axis: int, epsilon: float) -> str:
    """What an RMS norm multiplies by. Without it asked for, none of this is kept."""
    emit, x = node.emit, node.wide(x)
    axes = node.sliced(node.count_to(emit("Shape", emit("Shape", x))), 0, axis)
    mean = emit("ReduceMean", emit("Mul", x, x), axes)
    return emit("Reciprocal", emit("Sqrt", emit("Add", mean, emit.constant(epsilon, np.float32))))


def rms_norm(node: ContribNode) -> Sequence[str]:
    (x, scale), axis, epsilon = node.take("X scale"), node.integer("axis", -1), node.real("epsilon", 1e-5)
    node.ignore("stash_type")
    y = node.emit("RMSNormalization", x, scale, axis=axis, epsilon=epsilon)
    return node.emit("CastLike", y, scale) if node.float_type is None else y, _inverse_rms(node, x, axis, epsilon)


def _layer_norm(node: ContribNode, x: str, gamma: str, beta: str) -> Sequence[str]:
    """With the mean and the inverse deviation if the file names them."""
    count = 3 if node.op.startswith("Skip") and any(node.outputs[1:3]) else 1
    inputs = filter(None, (x, gamma, beta))
    return (*node.emit.several(count, "LayerNormalization", *inputs, epsilon=node.real("epsilon", 1e-12)), "", "")[:3]


def skip_layer_norm(node: ContribNode) -> Sequence[str]:
    x, skip, gamma, beta, bias = node.take("input skip gamma beta? bias?")
    total = node.emit.named("sum", node.plus(node.plus(x, bias), skip))
    return *_layer_norm(node, total, gamma, beta), total


def skip_rms_norm(node: ContribNode) -> Sequence[str]:
    (x, skip, gamma, bias), epsilon = node.take("input skip gamma bias?"), node.real("epsilon", 1e-12)
    total = node.emit.named("sum", node.plus(node.plus(x, bias), skip))
    inverse = _inverse_rms(node, total, -1, epsilon)
    mean = node.emit("ConstantOfShape", node.emit("Shape", inverse))
    return node.emit("RMSNormalization", total, gamma, epsilon=epsilon), mean, inverse, total


def embed_layer_norm(node: ContribNode) -> Sequence[str]:
    ids, segment_ids, words, places, segments, gamma, beta, mask, positions = node.take(
        "input_ids segment_ids? word_embedding position_embedding segment_embedding? gamma beta mask? position_ids?"
    )
    check_both(segment_ids, segments, "'segment_ids' and 'segment_embedding'")
    node.ignore("mask_index_type")
    emit, total = node.emit, ""
    positions = positions or node.count_to(emit.size(ids, 1))
    for name, table, rows in (
        ("words", words, ids),
        ("positions", places, positions),
        ("segments", segments, segment_ids),
    ):
        if table:
            found = emit.named(name, emit("Gather", table, rows))
            total = emit("Add", total, found) if total else found
    if mask:
        kept = emit.cast(emit("Equal", mask, emit.constant(1, np.int32)), "int32")
        lengths = emit("ReduceSum", kept, emit.integers([1]), keepdims=0)
    else:
        lengths = emit("ConstantOfShape", emit.size(ids, 0), value=np.zeros(1, np.int32))
    return _layer_norm(node, emit.named("sum", total), gamma, beta)[0], lengths, total


RULES: dict[str, Rule] = {
    "Gelu": lambda node: _gelu("none", node, *node.take("X")),
    "BiasGelu": lambda node: _gelu("none", node, *node.take("A B")),
    "FastGelu": lambda node: _gelu("tanh", node, *node.take("X bias?")),
    "QuickGelu": quick_gelu,
    "FusedMatMul": matmul,
    "FusedGemm": gemm,
    "FusedConv": conv,
    "SkipLayerNormalization": skip_layer_norm,
    "SkipSimplifiedLayerNormalization": skip_rms_norm,
    "EmbedLayerNormalization": embed_layer_norm,
}
