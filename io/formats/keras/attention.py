"""The attention layers."""

import math
from collections.abc import Sequence

from netloupe.io.binary.dtypes import DTYPES
from netloupe.io.formats.keras.context import LayerContext
from netloupe.io.lowering.builder import CannotLower
from netloupe.io.lowering.composites import matrix_transpose
from netloupe.io.lowering.spatial import positions

HEADS_FIRST = 0, 2, 1, 3


def multi_head(node: LayerContext) -> Sequence[str]:
    """Grouped-query attention too. All axes between the first and the last are taken as one sequence."""
    emit, query, value = node.emit, node.floats, node.autocast(node.operand("value", None))
    key, rank = node.argument("key") or value, node.rank or 3
    node.ignore("num_heads", "key_dim", "value_dim", "output_shape", "use_gate", "flash_attention")
    node.ignore("head_dim", "num_query_heads", "num_key_value_heads", "query_shape", "key_shape", "value_shape")
    if sorted(each % rank for each in node.integers("attention_axes")) not in ([], list(range(1, rank - 1))):
        raise CannotLower("attention over only some of the axes is not implemented")
    if rank != 3 and (node.flag("use_causal_mask") or node.get("sliding_window") or "attention_mask" in node.roles):
        raise CannotLower("a mask is implemented only for attention over one axis")
    node.weight("query_dense/kernel", 3)
    _, heads, size = node.shape_of("query_dense/kernel")

    def projected(part: str, x: str) -> str:
        kernel = node.weight(f"{part}_dense/kernel", 3)
        width, own_heads, own_size = node.shape_of(f"{part}_dense/kernel")
        y = emit("MatMul", x, node.reshaped(kernel, width, -1))
        if bias := node.weight(f"{part}_dense/bias"):
            y = emit("Add", y, node.reshaped(bias, -1))
        y = emit.named(part, node.reshaped(y, 0, -1, own_heads, own_size))
        if own_heads != heads:
            y = emit(
                "Gather",
                y,
                emit("Div", _indices(node, emit.integers([heads])), emit.integers([heads // own_heads])),
                axis=2,
            )
        return y

    queries, values = (
        emit("Transpose", projected(*each), perm=HEADS_FIRST) for each in (("query", query), ("value", value))
    )
    keys = emit("Transpose", projected("key", key), perm=(0, 2, 3, 1))
    scores = emit.named("scores", node.times(emit("MatMul", queries, keys), 1 / math.sqrt(size)))
    if given := node.optional("attention_mask", None):
        mask = node.converted(given, DTYPES["bool"])
        given = node.unsqueezed(mask, -3) if node.needed_rank(given) < 4 else mask
    has_scores, has_dropout = node.flag("return_attention_scores"), node.real("dropout", 0) > 0
    # A query that may see nothing gets equal weights from Keras 2 and from Keras 3's fused kernel, and else zeros.
    weights = _weights(node, scores, given, zeroes=node.layer.version >= 3 and (has_scores or has_dropout))
    y = emit("Transpose", emit("MatMul", weights, values), perm=HEADS_FIRST)
    if "gate_dense/kernel" in node.roles:
        y = emit("Mul", y, emit("Sigmoid", projected("gate", query)))
    kernel, out = node.weight("output_dense/kernel"), node.shape_of("output_dense/kernel")[2:]
    y = emit("MatMul", node.reshaped(y, 0, 0, -1), node.reshaped(kernel, -1, math.prod(out)))
    if rank != 3 or len(out) != 1:
        y = emit("Reshape", y, emit("Concat", emit("Shape", query, end=-1), emit.integers(out), axis=0))
    if rank != 3 and has_scores:
        sizes = emit("Shape", weights, end=2), *(emit("Shape", each, start=1, end=-1) for each in (query, key))
        weights = emit("Reshape", weights, emit("Concat", *sizes, axis=0))
    node.gives(rank=2 * rank - 2)
    node.side_result = node.result
    node.gives(rank=rank - 1 + len(out))
    return [node.biased(y, "output_dense/bias"), weights][: 1 + has_scores]


def single_head(node: LayerContext) -> Sequence[str]:
    """Attention and AdditiveAttention, whose argument is the list of query, value and perhaps key."""
    emit = node.emit
    node.ignore("use_scale", "dropout")
    query, value, key = map(node.autocast, node.operands(2, 3))
    key, scale = key or value, node.weight("scale")

    def scaled(x: str) -> str:
        return emit("Mul", x, scale) if scale else x

    if node.op == "Attention" and node.choice("score_mode", {"dot": True, "concat": False}, "dot"):
        scores = scaled(emit("MatMul", query, matrix_transpose(node, key, node.rank or 3)))
    else:
        sums = emit("Add", node.unsqueezed(query, -2), node.unsqueezed(key, -3))
        if node.op == "Attention":
            terms = emit("Mul", emit("Tanh", scaled(sums)), node.weight("score_weight"))
        else:
            terms = scaled(emit("Tanh", sums))
        scores = emit("ReduceSum", terms, emit.integers([-1]), keepdims=0)
    weights = _weights(node, emit.named("scores", scores), "", zeroes=False)
    return [emit("MatMul", weights, value), weights][: 1 + node.flag("return_attention_scores")]


def _indices(node: LayerContext, count: str) -> str:
    return node.emit.cast(positions(node.emit, count), "int64")


def _weights(node: LayerContext, scores: str, given: str, *, zeroes: bool) -> str:
    """The softmax over the keys that the `given` mask and the layer's own let each query see."""
    emit, mask = node.emit, given
    rows, columns = (_indices(node, emit.size(scores, axis)) for axis in (-2, -1))
    back = emit("Sub", node.reshaped(rows, -1, 1), columns)
    limits = [emit("GreaterOrEqual", back, emit.integers([0]))] * node.flag(node.spelling("use_causal_mask", "causal"))
    if window := node.integer("sliding_window", 0, 0):
        limits.append(emit("Less", emit("Abs", back), emit.integers([window])))
    for limit in limits:
        mask = emit("And", mask, limit) if mask else limit
    if mask:
        lowest = node.scalar(-3e4 if node.dtype.name == "float16" else -1e9)
        scores = (
            emit("Where", mask, scores, lowest)
            if given
            else emit("Add", scores, emit("Where", mask, node.scalar(0), lowest))
        )
    weights = emit("Softmax", scores, axis=-1)
    return emit.named("weights", emit("Where", mask, weights, node.scalar(0)) if given and zeroes else weights)
