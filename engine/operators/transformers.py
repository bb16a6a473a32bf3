"""ONNX's own Attention and RotaryEmbedding."""

import math
from collections.abc import Collection, Sequence
from typing import Any, NamedTuple

import numpy as np

from netloupe.engine.arrays import Array, shape_text
from netloupe.engine.kernels.products.attention import Term, attend
from netloupe.engine.kernels.products.attention_gradient import attention_gradients
from netloupe.engine.operators.activations import softmax, softmax_gradient
from netloupe.engine.operators.elementwise import sum_to
from netloupe.engine.operators.heads import as_heads, join_heads
from netloupe.engine.operators.linear import product
from netloupe.engine.operators.registry import operator

DOUBLE = 11
"""ONNX's number for float64."""


def _grouped(x: Array, groups: int) -> Array:
    """As [batch, key heads, the query heads that share one, rows, columns]. An axis of one still broadcasts."""
    return x[:, None] if x.shape[1] == 1 else x.reshape(len(x), groups, x.shape[1] // groups, *x.shape[2:])


def _ungrouped(x: Array) -> Array:
    return x.reshape(len(x), x.shape[1] * x.shape[2], *x.shape[3:])


class _Heads(NamedTuple):
    """The operands of an attention, all grouped."""

    q: Array
    k: Array
    v: Array
    bias: Array | None
    blind: Array | None
    """The queries that may see no key, if there are any. They give zeros."""
    scale: float
    softcap: float

    @property
    def fits_kernel(self) -> bool:
        return not self.softcap and all(each.dtype == np.float32 and each.size for each in self[:3])

    @property
    def terms(self) -> list[Term]:
        return [] if self.bias is None else [Term(self.seeing(self.bias))]

    def seeing(self, rows: Array) -> Array:
        return rows if self.blind is None else np.where(self.blind, 0, rows)

    def stages(self) -> tuple[Array, Array, Array, Array]:
        """The scores as scaled, capped and masked, and then the weights."""
        scaled = product(self.q * self.scale, self.k, turned=True)
        capped = self.softcap * np.tanh(scaled / self.softcap) if self.softcap else scaled
        masked = capped if self.bias is None else capped + self.bias
        return scaled, capped, masked, self.seeing(softmax(masked, -1)) if masked.size else masked


def _bias(mask: Array | None, scores: tuple[int, ...], dtype: Any, allowed: Sequence[Array]) -> Array | None:
    """All that hides a key, as one term with four axes."""
    keys, bias = scores[-1], None
    if mask is not None:
        fits = zip(mask.shape[-2::-1], scores[-2::-1], strict=False)
        if not 0 < mask.ndim <= 4 or mask.shape[-1] > keys or any(size not in (1, full) for size, full in fits):
            raise ValueError(f"a mask of {shape_text(mask.shape)} does not fit scores of {shape_text(scores)}")
        bias = np.where(mask, dtype(0), dtype(-np.inf)) if mask.dtype == bool else mask.astype(dtype, copy=False)
        if missing := keys - mask.shape[-1]:
            bias = np.pad(bias, [*[(0, 0)] * (mask.ndim - 1), (0, missing)], constant_values=-np.inf)
    for each in allowed:
        bias = np.where(each, dtype(0) if bias is None else bias, dtype(-np.inf))
    return None if bias is None else bias[(None,) * (4 - bias.ndim)]


def _heads(
    q: Array,
    k: Array,
    v: Array,
    mask: Array | None,
    past_key: Array | None,
    past_value: Array | None,
    lengths: Array | None,
    *,
    is_causal: int,
    kv_num_heads: int,
    q_num_heads: int,
    scale: float | None,
    softcap: float,
    softmax_precision: int,
    left_window_size: int,
    right_window_size: int,
    **_: Any,
) -> _Heads:
    q = as_heads(q, q_num_heads, "q_num_heads")
    k, v = (as_heads(each, kv_num_heads, "kv_num_heads") for each in (k, v))
    if (past_key is None) != (past_value is None) or not (past_key is None or lengths is None):
        raise ValueError("past_key and past_value must come together, and without nonpad_kv_seqlen")
    if past_key is not None and past_value is not None:
        k, v = np.concatenate([past_key, k], 2), np.concatenate([past_value, v], 2)
    (batch, heads, queries, size), (groups, keys) = q.shape, k.shape[1:3]
    if k.shape != (batch, groups, keys, size) or v.shape[:3] != k.shape[:3] or not groups or heads % groups:
        raise ValueError("the heads of Q, K and V do not fit: " + ", ".join(shape_text(x.shape) for x in (q, k, v)))
    if min(left_window_size, right_window_size) < -1:
        raise ValueError("a window's size must be -1 or more")
    key, position, allowed = np.arange(keys), np.arange(queries)[:, None], []
    if lengths is not None:
        if lengths.shape != (batch,) or ((lengths < 0) | (lengths > keys)).any():
            raise ValueError(f"nonpad_kv_seqlen must be {batch} numbers from 0 to {keys}")
        allowed.append(key < (ends := lengths.reshape(-1, 1, 1, 1)))
        position = position + ends - queries
    elif past_key is not None:
        position = position + past_key.shape[2]
    if is_causal or right_window_size >= 0:
        allowed.append(key <= position + (0 if is_causal else min(right_window_size, keys + queries)))
    if left_window_size >= 0:
        allowed.append(key >= position - min(left_window_size, keys + queries))
    dtype = np.float64 if softmax_precision == DOUBLE else np.result_type(q, k, v).type
    bias, blind = _bias(mask, (batch, heads, queries, keys), dtype, allowed), None
    if bias is not None:
        bias = _grouped(bias, groups)
        blind = bias.max(-1, keepdims=True, initial=-np.inf) == -np.inf
    q, k, v = (_grouped(each.astype(dtype, copy=False), groups) for each in (q, k, v))
    scale = 1 / math.sqrt(size or 1) if scale is None else scale
    return _Heads(q, k, v, bias, blind if blind is not None and blind.any() else None, scale, max(softcap, 0))


@operator("Attention", since=23, selects=True, contracts=True, mask=3, uniform=True)
def attention(
    q: Array,
    k: Array,
    v: Array,
    mask: Array | None = None,
    past_key: Array | None = None,
    past_value: Array | None = None,
    lengths: Array | None = None,
    *,
    is_causal: int = 0,
    kv_num_heads: int = 0,
    q_num_heads: int = 0,
    qk_matmul_output_mode: int = 0,
    scale: float | None = None,
    softcap: float = 0.0,
    softmax_precision: int = 0,
    left_window_size: int = -1,
    right_window_size: int = -1,
    outputs: int = 1,
) -> list[Array]:
    if qk_matmul_output_mode not in range(4):
        raise ValueError(f"qk_matmul_output_mode cannot be {qk_matmul_output_mode}")
    heads = _heads(
        *(q, k, v, mask, past_key, past_value, lengths),
        is_causal=is_causal,
        kv_num_heads=kv_num_heads,
        q_num_heads=q_num_heads,
        scale=scale,
        softcap=softcap,
        softmax_precision=softmax_precision,
        left_window_size=left_window_size,
        right_window_size=right_window_size,
    )
    if heads.fits_kernel and outputs < 4:
        y, shown = heads.seeing(attend(heads.q, heads.k, heads.v, heads.scale, heads.terms)), []
    else:
        stages = heads.stages()
        y, shown = product(stages[-1], heads.v), [stages[qk_matmul_output_mode]]
    y, *others = (_ungrouped(each).astype(q.dtype, copy=False) for each in (y, heads.k, heads.v, *shown))
    return [join_heads(y, q.ndim), *others]


@attention.gradient("q", "k", "v", "mask", "past_key", "past_value")
def _(
    upstreams: Sequence[Array | None],
    q: Array,
    k: Array,
    v: Array,
    mask: Array | None,
    past_key: Array | None,
    past_value: Array | None,
    lengths: Array | None,
    wanted: Collection[str],
    **attributes: Any,
) -> list[Array | None]:
    heads = _heads(q, k, v, mask, past_key, past_value, lengths, **attributes)
    groups, count, dtype = heads.q.shape[1], math.prod(heads.q.shape[1:3]), heads.q.dtype
    for_y, for_keys, for_values, for_shown = (
        None if each is None else _grouped(as_heads(each, count), groups).astype(dtype, copy=False)
        for each in (*upstreams, None, None, None)[:4]
    )
    for_y = np.zeros((*heads.q.shape[:-1], heads.v.shape[-1]), dtype) if for_y is None else heads.seeing(for_y)
    if heads.fits_kernel and for_shown is None:
        found = attention_gradients(
            for_y, heads.q, heads.k, heads.v, heads.scale, heads.terms, for_term="mask" in wanted
        )
    else:
        found = _staged_gradients(heads, for_y, {attributes["qk_matmul_output_mode"]: for_shown})
    keys, values = (
        _ungrouped(sum_to(own, heads_of.shape) + (0 if cached is None else cached))
        for own, heads_of, cached in ((found[1], heads.k, for_keys), (found[2], heads.v, for_values))
    )
    past = 0 if past_key is None else past_key.shape[2]
    return [
        join_heads(_ungrouped(found[0]), q.ndim),
        join_heads(keys[:, :, past:], k.ndim),
        join_heads(values[:, :, past:], v.ndim),
        _ungrouped(found[3])[..., : mask.shape[-1]] if mask is not None and "mask" in wanted else None,
        keys[:, :, :past],
        values[:, :, :past],
    ]


def _staged_gradients(heads: _Heads, upstream: Array, direct: dict[int, Array | None]) -> list[Array]:
    """For Q, K, V and the bias. `direct` is what arrives at a stage that is an output itself."""

    def at(stage: int, slopes: Array) -> Array:
        return slopes if (more := direct.get(stage)) is None else slopes + more

    _, capped, _, weights = heads.stages()
    slopes = at(3, product(upstream, heads.v, turned=True))
    for_bias = at(2, softmax_gradient(slopes, weights, -1) if slopes.size else slopes)
    slopes = at(1, for_bias)
    slopes = at(0, slopes * (1 - (capped / heads.softcap) ** 2) if heads.softcap else slopes) * heads.scale
    return [product(slopes, heads.k), product(slopes.mT, heads.q), product(weights.mT, upstream), for_bias]


def _pairs(x: Array, *, interleaved: int, num_heads: int, rotary_embedding_dim: int) -> tuple[Array, Array]:
    """Views of the first and the second of each pair that is rotated, as [batch, heads, positions, pair]."""
    x = as_heads(x, num_heads)
    size = rotary_embedding_dim or x.shape[-1]
    if size % 2 or not 0 <= size <= x.shape[-1]:
        raise ValueError(f"{size} numbers of a head of {x.shape[-1]} cannot be rotated in pairs")
    return (x[..., :size:2], x[..., 1:size:2]) if interleaved else (x[..., : size // 2], x[..., size // 2 : size])


def _looked_up(table: Array, positions: Array | None, pairs: int) -> Array:
    if table.ndim != (3 if positions is None else 2) or table.shape[-1] != pairs:
        raise ValueError(f"a table of {shape_text(table.shape)} does not fit {pairs} pairs to rotate")
    if positions is not None and ((positions < 0) | (positions >= len(table))).any():
        raise ValueError(f"its positions must be from 0 to {len(table) - 1}")
    return np.expand_dims(table if positions is None else table[positions], -3)


def _rotated(x: Array, cos: Array, sin: Array, positions: Array | None, sense: int, **attributes: int) -> Array:
    (first, second), y = _pairs(x, **attributes), x.copy()
    cos, sin = (_looked_up(each, positions, first.shape[-1]) for each in (cos, sin))
    (new_first, new_second), sin = _pairs(y, **attributes), sense * sin
    new_first[...], new_second[...] = first * cos - second * sin, first * sin + second * cos
    return y


@operator("RotaryEmbedding", since=23, tables={3: 1})
def rotary_embedding(
    x: Array,
    cos: Array,
    sin: Array,
    positions: Array | None = None,
    *,
    interleaved: int = 0,
    num_heads: int = 0,
    rotary_embedding_dim: int = 0,
) -> Array:
    pairing = {"interleaved": interleaved, "num_heads": num_heads, "rotary_embedding_dim": rotary_embedding_dim}
    return _rotated(x, cos, sin, positions, 1, **pairing)


@rotary_embedding.gradient("x")
def _(upstream: Array, cos: Array, sin: Array, positions: Array | None, **attributes: int) -> Array:
    return _rotated(upstream, cos, sin, positions, -1, **attributes)


@rotary_embedding.gradient("cos", "sin")
def _(upstream: Array, x: Array, cos: Array, positions: Array | None, **attributes: int) -> list[Array]:
    (first, second), (for_first, for_second) = _pairs(x, **attributes), _pairs(upstream, **attributes)
    found = [(for_first * first + for_second * second).sum(1), (for_second * first - for_first * second).sum(1)]
    if positions is None:
        return found
    tables = [np.zeros(cos.shape, each.dtype) for each in found]
    for table, rows in zip(tables, found, strict=True):
        np.add.at(table, np.broadcast_to(positions, rows.shape[:-1]), rows)
    return tables
