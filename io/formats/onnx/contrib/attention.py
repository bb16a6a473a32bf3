"""ONNX Runtime's three attentions, spelled out in the form that the passes turn into one kernel."""

from collections.abc import Sequence

import numpy as np

from netloupe.io.formats.onnx.contrib.context import ContribNode, Rule, check_both
from netloupe.io.formats.onnx.contrib.rotary import angles, rotated
from netloupe.io.lowering.builder import CannotLower
from netloupe.io.lowering.context import FLOAT

LOWEST = float(np.finfo(np.float32).min)
"""The score of a key that a query may not see. It stays hidden even when a padding mask hides all the others."""


def _heads(node: ContribNode, x: str, count: int, bias: str = "") -> str:
    return node.emit.own("SplitHeads", *filter(None, (x, bias)), heads=count)


def _scores(node: ContribNode, q: str, k: str) -> str:
    emit = node.emit
    if given := node.real("scale", 0):
        scale = emit.constant(given, FLOAT)
    else:
        root = emit("Sqrt", emit.cast(node.reshaped(emit.size(q, -1)), "float32"))
        scale = emit("Div", emit.constant(1, FLOAT), root)
    return emit.named("scores", emit("Mul", emit("MatMul", q, emit.relaid(k, "BHLD", "BHDL")), scale))


def _attended(node: ContribNode, scores: str, v: str) -> str:
    emit = node.emit
    heads = emit.named("heads", emit("MatMul", emit.named("weights", emit("Softmax", scores, axis=-1)), v))
    joined = node.reshaped(emit.relaid(heads, "BHSD", "BSHD"), 0, 0, emit("Mul", emit.size(v, 1), emit.size(v, 3)))
    return node.narrow(joined, node.inputs[0])


def _masked_attention(node: ContribNode, q: str, k: str, v: str, mask: str, bias: str, past: str) -> str:
    """`k` and `v` include the `past`, which is given for its length."""
    emit, filtered, added = node.emit, node.real("mask_filter_value", -10000), ""
    q, k, v = (node.wide(emit.named(name, x)) for name, x in (("queries", q), ("keys", k), ("values", v)))
    if mask:
        if (rank := node.rank_of(mask)) not in (None, 1, 2, 3):
            raise CannotLower(f"its mask '{mask}' has {rank} axes, which is not implemented")
        added = emit.own("PaddingMask", mask, _stand_in(node, q, k), fill=filtered)
    if node.flag("unidirectional"):
        is_later = _later(node, emit.size(q, 2), emit.size(k, 2), past)
        added = emit("Where", is_later, emit.constant(LOWEST, FLOAT), added or emit.constant(0, FLOAT))
    scores = node.plus(_scores(node, q, k), node.wide(bias))
    if added:
        scores = emit("Add", scores, emit.named("mask", added))
    return _attended(node, emit.named("masked scores" if added else "biased scores" if bias else "scores", scores), v)


def _later(node: ContribNode, queries: str, keys: str, past: str) -> str:
    """Whether a key comes after a query. The last query sees all, even if there are more new keys than queries."""
    emit, rows = node.emit, node.unsqueezed(node.count_to(queries), 1)
    is_last = emit("Equal", rows, emit("Sub", queries, node.index(1)))
    return emit(
        "Greater", node.count_to(keys), emit("Where", is_last, keys, node.plus(rows, past and emit.size(past, -2)))
    )


def _stand_in(node: ContribNode, q: str, k: str) -> str:
    """An array of batch, queries, keys that takes no memory, and whose type tells a shape rule those sizes."""
    emit = node.emit
    sizes = emit("Concat", emit.size(q, 0), emit.size(q, 2), emit.size(k, 2), axis=0)
    return emit("Expand", emit.constant(False, bool), sizes)


def attention(node: ContribNode) -> Sequence[str]:
    x, weights, bias, mask, past, attention_bias = node.take(
        "input weights bias? mask_index? past? attention_bias?", "past_sequence_length"
    )
    node.require(do_rotary=0, past_present_share_buffer=0)
    node.ignore("rotary_embedding_dim")
    emit, heads = node.emit, node.integer("num_heads", lowest=1)
    projected = emit.named("projections", node.plus(emit("MatMul", x, weights), bias))
    if node.get("qkv_hidden_sizes"):
        parts = emit.several(3, "Split", projected, emit.integers(node.per_axis("qkv_hidden_sizes", 3)), axis=-1)
    else:
        parts = emit.several(3, "Split", projected, axis=-1, num_outputs=3)
    q, k, v = (_heads(node, each, heads) for each in parts)
    if past:
        k, v = (
            emit("Concat", emit("Gather", past, node.index(place)), new, axis=2) for place, new in enumerate((k, v))
        )
    present = emit("Concat", node.unsqueezed(k, 0), node.unsqueezed(v, 0), axis=0)
    return _masked_attention(node, q, k, v, mask, attention_bias, past), present


def multi_head_attention(node: ContribNode) -> Sequence[str]:
    q, k, v, bias, mask, attention_bias, past_key, past_value = node.take(
        "query key value bias? key_padding_mask? attention_bias? past_key? past_value?",
        "past_sequence_length cache_indirection",
    )
    check_both(past_key, past_value, "'past_key' and 'past_value'")
    emit, heads, biases = node.emit, node.integer("num_heads", lowest=1), ["", "", ""]
    if bias:
        one = emit.size(q, -1)
        two = emit("Add", one, one)
        biases = [node.sliced(bias, 0, 0, one), node.sliced(bias, 0, one, two), node.sliced(bias, 0, two)]
    q, k, v = (_heads(node, x, heads, its) for x, its in zip((q, k, v), biases, strict=True))
    if past_key:
        k, v = emit("Concat", past_key, k, axis=2), emit("Concat", past_value, v, axis=2)
    return _masked_attention(node, q, k, v, mask, attention_bias, past_key), k, v


def _shared(node: ContribNode, x: str, heads: int, sharing: int) -> str:
    """Each head, once for each of the query heads that share it."""
    if sharing == 1:
        return x
    spread = node.emit("Expand", node.unsqueezed(x, 2), node.emit.integers([sharing, 1, 1]))
    return node.reshaped(spread, 0, heads * sharing, node.emit("Shape", x, start=2))


def group_query_attention(node: ContribNode) -> Sequence[str]:
    q, k, v, past_key, past_value, last, total, cos, sin = node.take(
        "query key? value? past_key? past_value? seqlens_k total_sequence_length cos_cache? sin_cache?",
        "position_ids attention_bias head_sink k_scale v_scale q_norm_weight k_norm_weight query_seqlens",
    )
    check_both(k, v, "'key' and 'value'")
    check_both(past_key, past_value, "'past_key' and 'past_value'")
    node.require(sliding_window_cache=0, causal=1, qk_output=0, k_quant_type="NONE", v_quant_type="NONE")
    node.choice("smooth_softmax", {-1: None, 0: None}, 0)
    node.ignore("kv_cache_bit_width", "q_norm_epsilon", "k_norm_epsilon", "qk_norm_epsilon")  # For refused inputs.
    emit, heads, kv_heads = node.emit, node.integer("num_heads", lowest=1), node.integer("kv_num_heads", lowest=1)
    if heads % kv_heads:
        raise CannotLower(f"its {heads} query heads cannot share {kv_heads} key heads evenly")
    if k:
        q, k, v = _heads(node, q, heads), _heads(node, k, kv_heads), _heads(node, v, kv_heads)
    else:
        packed = _heads(node, q, heads + 2 * kv_heads)
        q, k, v = emit.several(3, "Split", packed, emit.integers([heads, kv_heads, kv_heads]), axis=1)

    tokens, total = emit.size(q, 2), node.reshaped(emit.cast(total, "int64"), 1)
    lengths = emit("Add", node.reshaped(emit.cast(last, "int64"), -1, 1), node.index(1))
    starts = emit("Where", emit("Equal", tokens, total), node.index(0), emit("Sub", lengths, tokens))
    positions = emit.named("positions", emit("Add", starts, node.count_to(tokens)))
    interleaved = node.flag("rotary_interleaved")
    if node.flag("do_rotary"):
        if not (cos and sin):
            raise CannotLower("its attribute 'do_rotary' needs the inputs 'cos_cache' and 'sin_cache'")
        cos, sin = angles(node, positions, cos, sin)
        q, k = (rotated(node, x, cos, sin, interleaved=interleaved) for x in (q, k))
    q, k, v = (emit.named(name, x) for name, x in (("queries", q), ("new keys", k), ("new values", v)))
    room = emit("Max", emit.size(past_key, 2), total) if past_key else total
    slots = node.count_to(room)
    k, v = (
        emit.named(name, emit.own("WriteCache", new, starts, slots, *filter(None, [past])))
        for name, new, past in (("keys", k, past_key), ("values", v, past_value))
    )

    # What follows the longest sequence in the caches is never seen.
    keys, values = (_shared(node, node.wide(node.sliced(x, 2, 0, total)), kv_heads, heads // kv_heads) for x in (k, v))
    scores = _scores(node, node.wide(q), keys)
    if (cap := node.real("softcap", 0)) > 0:
        bound = emit.constant(cap, FLOAT)
        scores = emit.named("capped scores", emit("Mul", emit("Tanh", emit("Div", scores, bound)), bound))
    if (window := node.integer("local_window_size", -1, -1)) == 0:
        raise CannotLower("its attribute 'local_window_size' is 0, which leaves a query no key")
    first = emit("Sub", positions, node.index(window - 1)) if window > 0 else ""
    last = emit("Min", positions, emit("Sub", lengths, node.index(1)))
    hidden = emit("Greater", places := node.count_to(total), node.unsqueezed(last, 1, 3))
    hidden = emit("Or", hidden, emit("Less", places, node.unsqueezed(first, 1, 3))) if first else hidden
    scores = emit("Where", emit.named("hidden keys", hidden), emit.constant(LOWEST, FLOAT), scores)
    y = _attended(node, emit.named("masked scores", scores), values)
    if first:  # The window of a padding token may lie wholly beyond its sequence.
        y = emit("Where", node.unsqueezed(emit("Greater", first, last), 2), node.number(0, y), y)
    return y, k, v


RULES: dict[str, Rule] = {
    "Attention": attention,
    "MultiHeadAttention": multi_head_attention,
    "GroupQueryAttention": group_query_attention,
}
