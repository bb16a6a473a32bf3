"""Operators that only TorchScript has: questions about a tensor, and the fused layers that a trace may record."""

from dataclasses import replace
from typing import Any

from netloupe.io.formats.pytorch.aten import strides
from netloupe.io.formats.pytorch.aten.emitter import Emitter
from netloupe.io.formats.pytorch.aten.operands import Maybe, Operand
from netloupe.io.formats.pytorch.aten.table import RULES, aten
from netloupe.io.lowering.builder import CannotLower

KEY_PADDING = 1
"""Of the kinds of mask, the one with a row for each sample."""


def _call(op: str, emit: Emitter, *arguments: Any) -> Any:
    return RULES[op].function(emit, *arguments)


@aten("is_contiguous")
def _is_contiguous(emit: Emitter, x: Operand) -> bool:
    return strides.is_contiguous(x)


@aten("equal")
def _equal(emit: Emitter, x: Operand, other: Operand) -> Operand | bool:
    if x.rank != other.rank:
        return False
    flat = [emit.reshape(each, [-1]) for each in (x, other)]
    count = emit.count("Min", *(emit.size(each, 0) for each in flat))
    pairs = [[emit.slice(each, 0, 0, count) for each in flat], [emit("Shape", each) for each in (x, other)]]
    return replace(emit("And", *(_call("all", emit, _call("eq", emit, *each)) for each in pairs)), is_number=True)


@aten("_native_multi_head_attention")
def _attention(
    emit: Emitter,
    query: Operand,
    key: Operand,
    value: Operand,
    embed_dim: int,
    num_head: int,
    qkv_weight: Operand,
    qkv_bias: Operand,
    proj_weight: Operand,
    proj_bias: Operand,
    mask: Maybe = None,
    need_weights: bool = True,
    average_attn_weights: bool = True,
    mask_type: int | None = None,
) -> tuple[Operand, Maybe]:
    """Wherever the mask is not zero, it hides."""

    def heads(place: int, x: Operand) -> Operand:
        parts = (emit.slice(each, 0, place * embed_dim, (place + 1) * embed_dim) for each in (qkv_weight, qkv_bias))
        sizes = [*emit.sizes(x)[:2], num_head, embed_dim // num_head]
        return emit.swap(emit.reshape(_call("linear", emit, x, *parts), sizes), 1, 2)

    q, k, v = (heads(*each) for each in enumerate((query, key, value)))
    scores = emit.times(emit("MatMul", q, emit.swap(k)), (embed_dim // num_head) ** -0.5)
    if mask is not None:
        if mask.rank not in (2, 4):
            raise CannotLower(f"its mask has {mask.rank} axes, and not 2 or 4")
        mask = emit.unsqueeze(mask, 1, 2) if mask.rank == 2 and mask_type == KEY_PADDING else mask
        scores = emit("Where", _call("ne", emit, mask, 0), emit.cast(float("-inf"), scores.dtype), scores)
    weights = emit.named("weights", emit("Softmax", emit.named("scores", scores), axis=-1))
    mixed = emit.reshape(emit.swap(emit("MatMul", weights, v), 1, 2), [*emit.sizes(query)[:2], embed_dim])
    shown = _call("mean", emit, weights, [1]) if average_attn_weights else weights
    return _call("linear", emit, mixed, proj_weight, proj_bias), shown if need_weights else None


@aten("_transformer_encoder_layer_fwd")
def _encoder_layer(
    emit: Emitter,
    src: Operand,
    embed_dim: int,
    num_heads: int,
    qkv_weight: Operand,
    qkv_bias: Operand,
    proj_weight: Operand,
    proj_bias: Operand,
    use_gelu: bool,
    norm_first: bool,
    eps: float,
    norm_weight_1: Operand,
    norm_bias_1: Operand,
    norm_weight_2: Operand,
    norm_bias_2: Operand,
    ffn_weight_1: Operand,
    ffn_bias_1: Operand,
    ffn_weight_2: Operand,
    ffn_bias_2: Operand,
    mask: Maybe = None,
    mask_type: int | None = None,
) -> Operand:
    def attend(x: Operand) -> Any:
        weights = qkv_weight, qkv_bias, proj_weight, proj_bias
        return _attention(emit, x, x, x, embed_dim, num_heads, *weights, mask, False, False, mask_type)[0]

    def feed_forward(x: Operand) -> Any:
        hidden = emit("Gelu" if use_gelu else "Relu", _call("linear", emit, x, ffn_weight_1, ffn_bias_1))
        return _call("linear", emit, hidden, ffn_weight_2, ffn_bias_2)

    x = src
    for layer, *affine in ((attend, norm_weight_1, norm_bias_1), (feed_forward, norm_weight_2, norm_bias_2)):
        x = emit("Add", x, layer(_call("layer_norm", emit, x, [embed_dim], *affine, eps) if norm_first else x))
        x = x if norm_first else _call("layer_norm", emit, x, [embed_dim], *affine, eps)
    return x
