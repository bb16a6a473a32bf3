"""Attention as one operator of our own. No file holds it: a pass puts it in place of its spelled-out forms."""

from collections.abc import Collection
from typing import Any

import numpy as np

from netloupe.engine.arrays import Array
from netloupe.engine.kernels.products.attention import NAN_ROWS, NO_ROWS, Term, attend
from netloupe.engine.kernels.products.attention_gradient import attention_gradients
from netloupe.engine.operators.activations import softmax, softmax_gradient
from netloupe.engine.operators.registry import OWN_DOMAIN, operator

Fills = tuple[float | None, ...]


def _terms(first: Array | None, second: Array | None, fills: Fills) -> list[Term]:
    return [Term(array, fill) for array, fill in zip((first, second), fills, strict=False) if array is not None]


@operator("Attend", replayable=True, domain=OWN_DOMAIN, contracts=True, selects=True)
def attention(
    q: Array,
    k: Array,
    v: Array,
    first: Array | None = None,
    second: Array | None = None,
    *,
    scale: float,
    fills: Fills = (),
    zeroed: int = NO_ROWS,
) -> Array:
    """softmax(scale · q·kᵀ, then the terms) · v, in float32. A term is added, or is a mask if it has a fill."""
    return attend(q, k, v, scale, _terms(first, second, fills), zeroed=zeroed)


@attention.gradient("q", "k", "v", "first", "second")
def _(
    upstream: Array,
    q: Array,
    k: Array,
    v: Array,
    first: Array | None,
    second: Array | None,
    scale: float,
    fills: Fills,
    zeroed: int,
    wanted: Collection[str],
) -> list[Any]:
    terms = _terms(first, second, fills)
    if "second" not in wanted and not ("first" in wanted and fills[0] is not None):
        return attention_gradients(upstream, q, k, v, scale, terms, zeroed=zeroed, for_term="first" in wanted)
    # The kernel sums for the first term alone, which is where a learnt position bias stands.
    scores = q @ k.mT * np.float32(scale)
    for term in terms:
        scores = scores + term.array if term.fill is None else np.where(term.array, np.float32(term.fill), scores)
    weights = softmax(scores, -1)
    slopes, for_terms = softmax_gradient(upstream @ v.mT, weights, -1), list[Array]()
    for term in reversed(terms):
        for_terms.insert(0, slopes if term.fill is None else np.zeros_like(slopes))
        slopes = slopes if term.fill is None else np.where(term.array, 0, slopes)
    if zeroed:
        weights = np.where(
            np.isnan(weights) if zeroed == NAN_ROWS else np.isneginf(scores).all(-1, keepdims=True), 0, weights
        )
    return [slopes @ k * scale, slopes.mT @ q * scale, weights.mT @ upstream, *for_terms]
