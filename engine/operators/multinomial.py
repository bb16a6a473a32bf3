"""Drawing classes at random from their logits."""

import numpy as np

from netloupe.engine.arrays import Array
from netloupe.engine.operators.registry import operator

INDEX_TYPES = {6: np.int32, 7: np.int64}
"""By ONNX's numbers."""


@operator("Multinomial", since=7, computes=False, random=True, selects=True)
def multinomial(logits: Array, *, dtype: int = 6, sample_size: int = 1, seed: float | None = None) -> Array:
    if logits.ndim != 2 or not logits.shape[1] or sample_size < 1 or dtype not in INDEX_TYPES:
        raise ValueError("it takes a row of classes for each item, and draws one or more as int32 or int64")
    logits = logits.astype(np.float64)
    if not np.isfinite(highest := logits.max(1, keepdims=True)).all():
        raise ValueError("a row of its input holds NaN or infinity, or gives no class a chance")
    generator = np.random.default_rng(None if seed is None else int(np.float64(seed).view(np.uint64)))
    drawn = np.empty((len(logits), sample_size), INDEX_TYPES[dtype])
    for row, bounds in zip(drawn, np.exp(logits - highest).cumsum(1), strict=True):
        row[:] = (bounds / bounds[-1]).searchsorted(generator.random(sample_size), "right")
    return drawn
