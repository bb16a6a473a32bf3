"""Attention, spelled out so that its scores can be looked at. A pass makes it one call."""

import math

from netloupe.io.formats.pytorch.aten.arithmetic import widening
from netloupe.io.formats.pytorch.aten.emitter import Emitter
from netloupe.io.formats.pytorch.aten.movement import repeat_interleave
from netloupe.io.formats.pytorch.aten.operands import BOOL, FLOAT, Operand, Type, element_type
from netloupe.io.formats.pytorch.aten.randomness import dropped
from netloupe.io.formats.pytorch.aten.table import aten


def _hidden_rows(emit: Emitter, mask: Operand, axis: int = -1) -> tuple[Operand, Operand]:
    """Those that are masked whole, which give zeros, and a mask that lets them through so that they make no NaN."""
    shown = mask if mask.dtype == BOOL else emit("Not", emit.apply("Equal", mask, -math.inf))
    rows = emit.apply("Equal", emit("ReduceMax", emit.cast(shown, FLOAT), emit.vector([axis])), 0)
    return rows, emit("Or", mask, rows) if mask.dtype == BOOL else _zeroed(emit, rows, mask)


def _zeroed(emit: Emitter, rows: Operand, x: Operand) -> Operand:
    return emit("Where", rows, emit.cast(0, x.dtype), x)


@aten("_safe_softmax")
def _safe_softmax(emit: Emitter, x: Operand, dim: int, dtype: Type = None) -> Operand:
    rows, scores = _hidden_rows(emit, emit.cast(x, element_type(dtype, x.dtype)), dim)
    return _zeroed(emit, rows, emit("Softmax", scores, axis=dim))


@aten("scaled_dot_product_attention")
@widening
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
    unseen = None
    if attn_mask is not None:
        unseen, mask = _hidden_rows(emit, attn_mask)
        scores = emit("Where", mask, scores, hidden) if mask.dtype == BOOL else emit.apply("Add", scores, mask)
    weights = emit.named("weights", emit("Softmax", emit.named("scores", scores), axis=-1))
    y = emit("MatMul", dropped(emit, weights, dropout_p, True), value)
    return y if unseen is None else _zeroed(emit, unseen, y)
