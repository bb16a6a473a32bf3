"""Attention, spelled out so that its scores can be looked at. A pass makes it one call."""

import math

from netloupe.engine.arrays import DType
from netloupe.io.formats.pytorch.aten.emitter import Emitter
from netloupe.io.formats.pytorch.aten.movement import repeat_interleave
from netloupe.io.formats.pytorch.aten.operands import BOOL, FLOAT, Operand, element_type
from netloupe.io.formats.pytorch.aten.table import aten
from netloupe.io.formats.pytorch.aten.views import dropout


@aten("_safe_softmax")
def _safe_softmax(emit: Emitter, x: Operand, dim: int, dtype: DType | int | None = None) -> Operand:
    """Zeros for a row that is masked whole."""
    weights = emit("Softmax", emit.cast(x, element_type(dtype, x.dtype)), axis=dim)
    return emit("Where", emit("IsNaN", weights), emit.cast(0, weights.dtype), weights)


@aten("scaled_dot_product_attention")
def _attention(
    emit: Emitter,
    query: Operand,
    key: Operand,
    value: Operand,
    attn_mask: Operand | None = None,
    dropout_p: float = 0,
    is_causal: bool = False,
    scale: float | None = None,
    enable_gqa: bool = False,
) -> Operand:
    dropout(emit, query, dropout_p, True)
    if enable_gqa:
        key, value = (
            repeat_interleave(emit, each, emit.count("Div", emit.size(query, -3), emit.size(each, -3)), -3)
            for each in (key, value)
        )
    width, scores = emit.size(query, -1), emit("MatMul", query, emit.swap(key))
    if scale is None and isinstance(width, Operand):
        scores = emit.apply("Div", scores, emit("Sqrt", emit.cast(width, FLOAT)))
    else:
        scores = emit.times(scores, 1 / math.sqrt(width) if scale is None else scale)
    hidden = emit.cast(-math.inf, scores.dtype)
    if is_causal:
        rows, columns = (emit.arange(emit.size(each, -2)) for each in (query, key))
        scores = emit("Where", emit("GreaterOrEqual", emit.unsqueeze(rows, 1), columns), scores, hidden)
    if attn_mask is not None:
        scores = (
            emit("Where", attn_mask, scores, hidden)
            if attn_mask.dtype == BOOL
            else emit.apply("Add", scores, attn_mask)
        )
    emit.named("scores", scores)
    weights = emit("Softmax", scores, axis=-1) if attn_mask is None else _safe_softmax(emit, scores, -1)
    return emit("MatMul", emit.named("weights", weights), value)
