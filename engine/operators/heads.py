"""Splitting and joining attention heads, and the operators for a fused attention's padding mask and key-value cache."""

import numpy as np

from netloupe.engine.arrays import Array, shape_text
from netloupe.engine.model.graph import ValueType
from netloupe.engine.operators.registry import OWN_DOMAIN, operator


def as_heads(x: Array, heads: int, attribute: str = "num_heads") -> Array:
    """A view of batch, heads, tokens, features, unless it has four axes already."""
    if x.ndim == 4:
        return x
    if x.ndim != 3 or heads < 1 or x.shape[2] % heads:
        raise ValueError(f"an input of {shape_text(x.shape)} cannot be split into heads when {attribute} is {heads}")
    return x.reshape(*x.shape[:2], heads, x.shape[2] // heads).swapaxes(1, 2)


def join_heads(x: Array, rank: int) -> Array:
    return x if rank == 4 else x.swapaxes(1, 2).reshape(len(x), x.shape[2], x.shape[1] * x.shape[3])


@operator("SplitHeads", domain=OWN_DOMAIN, rearranges=True)
def split_heads(x: Array, bias: Array | None = None, *, heads: int) -> Array:
    """Keys or values that come as heads have been through this before, bias and all."""
    if x.ndim == 4 and x.shape[1] != heads:
        raise ValueError(f"an input of {shape_text(x.shape)} does not have {heads} heads")
    return as_heads(x if bias is None or x.ndim == 4 else x + bias, heads)


@split_heads.gradient("x", "bias")
def _(upstream: Array, x: Array, bias: Array | None) -> tuple[Array, Array]:
    if x.ndim == 4:
        return upstream, np.zeros_like(upstream if bias is None else bias)
    return (joined := join_heads(upstream, x.ndim)), joined


@split_heads.shape
def _(x: ValueType, heads: int) -> ValueType:
    if x.shape is None or len(x.shape) == 4:
        return ValueType(x.dtype, x.shape or (None, heads, None, None))
    batch, tokens, width = x.shape
    return ValueType(x.dtype, (batch, heads, tokens, width // heads if isinstance(width, int) else None))


@operator("PaddingMask", domain=OWN_DOMAIN, computes=False, mask=0)
def padding_mask(mask: Array, scores: Array, *, fill: float) -> Array:
    """What to add to the scores of all heads, given the keys' lengths or ones for those to keep.

    `scores` is read only for its shape: batch, queries, keys.
    """
    batch, queries, keys = scores.shape
    if mask.shape not in (allowed := [(batch,), (batch, keys), (batch, queries, keys)]):
        should = " or ".join(map(shape_text, allowed))
        raise ValueError(f"a mask of {shape_text(mask.shape)} is not implemented: it should be {should}")
    kept = np.arange(keys) < mask[:, None] if mask.ndim == 1 else mask > 0
    return np.where(kept, np.float32(0), np.float32(fill)).reshape(batch, 1, queries if mask.ndim == 3 else 1, keys)


@padding_mask.shape
def _(mask: ValueType, scores: ValueType) -> ValueType:
    batch, queries, keys = scores.shape or (None,) * 3
    rows = None if mask.shape is None else queries if len(mask.shape) == 3 else 1
    return ValueType(np.dtype(np.float32), (batch, 1, rows, keys))


@operator("WriteCache", domain=OWN_DOMAIN, computes=False)
def write_cache(new: Array, starts: Array, slots: Array, past: Array | None = None) -> Array:
    """A cache as long as `slots`: for each item the past before its start, then the new tokens, then zeros."""
    batch, heads, tokens, features = new.shape
    held = 0 if past is None else past.shape[2]
    if past is not None and past.shape != (batch, heads, held, features):
        raise ValueError(f"a cache of {shape_text(past.shape)} cannot take tokens of {shape_text(new.shape)}")
    if starts.size != batch:
        raise ValueError(f"it has {starts.size} sequence lengths for a batch of {batch}")
    cache = np.zeros((batch, heads, len(slots), features), new.dtype)
    for item, start in enumerate(starts.flat):
        if not 0 <= start <= min(held, len(slots) - tokens):
            raise ValueError(
                f"the sequence length of item {item} puts {tokens} new tokens after {start} past ones, "
                f"but the cache holds {held} and has room for {len(slots)}"
            )
        if past is not None:
            cache[item, :, :start] = past[item, :, :start]
        cache[item, :, start : start + tokens] = new[item]
    return cache


@write_cache.gradient("new")
def _(upstream: Array, new: Array, starts: Array) -> Array:
    return np.stack([upstream[item, :, start : start + new.shape[2]] for item, start in enumerate(starts.flat)])


@write_cache.gradient("past")
def _(upstream: Array, past: Array, starts: Array) -> Array:
    gradient = np.zeros(past.shape, upstream.dtype)
    for item, start in enumerate(starts.flat):
        gradient[item, :, :start] = upstream[item, :, :start]
    return gradient


@write_cache.shape
def _(new: ValueType, slots: ValueType) -> ValueType:
    batch, heads, _, features = new.shape or (None,) * 4
    return ValueType(new.dtype, (batch, heads, slots.shape[0] if slots.shape else None, features))
