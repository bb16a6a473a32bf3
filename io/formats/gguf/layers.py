"""The layers of a llama, as primitives. Values are [batch, token, feature]."""

import numpy as np

from netloupe.io.lowering.context import NodeContext
from netloupe.io.lowering.nodes import Rule


def _embedding(node: NodeContext) -> str:
    tokens, table = node.inputs
    return node.emit("Gather", table, tokens)


def _rms_norm(node: NodeContext) -> str:
    emit, (x, weight) = node.emit, node.inputs
    mean = emit("ReduceMean", emit("Mul", x, x), emit.integers([-1]))
    root = emit("Sqrt", emit("Add", mean, node.scalar(node.attributes["epsilon"])))
    return emit("Mul", emit("Div", x, emit.named("root mean square", root)), weight)


def _linear(node: NodeContext) -> str:
    """Gemm takes the weight as it is stored, so that it can stay packed."""
    emit, (x, *parameters) = node.emit, node.inputs
    rows = node.reshaped(x, -1, node.attributes["in_features"])
    y = emit("Gemm", rows, *parameters, transB=1)
    return node.reshaped(y, emit("Shape", x, end=-1), node.attributes["out_features"])


def _positions(node: NodeContext, x: str) -> str:
    emit = node.emit
    count = node.squeezed(emit.size(x, 1), 0)
    return emit("Range", emit.constant(0, np.int64), count, emit.constant(1, np.int64))


def _rope(node: NodeContext) -> str:
    """Neighbours (u, v) become (u·cos − v·sin, v·cos + u·sin). Features past `dimension_count` stay as they are."""
    emit, (x, *divisors), given = node.emit, node.inputs, node.attributes
    turned, features = given["dimension_count"], np.arange(size := given["head_size"])
    is_turned, pairs = features < turned, np.minimum(features, turned - 1) // 2
    with np.errstate(all="ignore"):
        speeds = emit.constant(is_turned * given["freq_base"] ** (-2 * pairs / turned) / given["factor"], np.float32)
    for divisor in divisors:
        speeds = emit("Div", speeds, emit("Gather", divisor, emit.integers(pairs)))
        node.fixed.append(divisor)
    positions = node.reshaped(emit.cast(_positions(node, x), "float32"), -1, 1, 1)
    angles, gain = emit("Mul", positions, speeds), np.where(is_turned, given.get("attn_factor", 1), 1)
    cos = emit("Mul", emit("Cos", angles), emit.constant(gain, np.float32))
    sin = emit("Mul", emit("Sin", angles), emit.constant(np.where(features % 2, gain, -gain), np.float32))
    heads = emit.named("heads", node.reshaped(x, 0, 0, given["heads"], size))
    partners = emit("Gather", heads, emit.integers(np.where(is_turned, features ^ 1, features)), axis=3)
    rotated = emit("Add", emit("Mul", heads, cos), emit("Mul", partners, sin))
    return node.reshaped(rotated, 0, 0, given["heads"] * size)


def _attention(node: NodeContext) -> str:
    emit, (q, k, v), given = node.emit, node.inputs, node.attributes
    heads, shared, key_length, value_length = map(
        given.__getitem__, ("heads", "kv_heads", "key_length", "value_length")
    )

    def by_head(x: str, count: int, size: int) -> str:
        x = emit("Transpose", node.reshaped(x, 0, 0, count, size), perm=(0, 2, 1, 3))
        return x if count == heads else emit("Gather", x, emit.integers(np.arange(heads) // (heads // count)), axis=1)

    keys = emit("Transpose", by_head(k, shared, key_length), perm=(0, 1, 3, 2))
    scores = emit.named("scores", node.times(emit("MatMul", by_head(q, heads, key_length), keys), key_length**-0.5))
    if given["causal"]:
        positions = _positions(node, q)
        is_seen = emit("LessOrEqual", positions, node.unsqueezed(positions, 1))
        scores = emit("Where", is_seen, scores, node.scalar(-np.inf))
    weights = emit.named("weights", emit("Softmax", scores, axis=-1))
    mixed = emit("Transpose", emit("MatMul", weights, by_head(v, shared, value_length)), perm=(0, 2, 1, 3))
    return node.reshaped(mixed, 0, 0, heads * value_length)


RULES: dict[str, Rule] = {
    "Embedding": _embedding,
    "RMSNorm": _rms_norm,
    "Linear": _linear,
    "RoPE": _rope,
    "Attention": _attention,
    "SiLU": lambda node: node.emit("Mul", node.x, node.emit.named("sigmoid", node.emit("Sigmoid", node.x))),
    "Add": lambda node: node.emit("Add", *node.inputs),
    "Mul": lambda node: node.emit("Mul", *node.inputs),
}
