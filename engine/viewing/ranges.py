"""Mapping values to fractions of a range and back, safely for huge and tiny ranges."""

import math
from decimal import Decimal

import numpy as np
from numpy.typing import ArrayLike

from netloupe.engine.arrays import Array

Levels = tuple[float, float]


def fractions(values: ArrayLike, levels: Levels) -> Array:
    """0 at the low level and 1 at the high one. What lies far outside is cut off."""
    # A power of two scales exactly, and keeps the difference from overflowing or vanishing.
    exponent = -math.frexp(max(map(abs, levels)))[1]
    low, high = (math.ldexp(each, exponent) for each in levels)
    with np.errstate(all="ignore"):
        return np.asarray(np.clip((np.ldexp(np.asarray(values, float), exponent) - low) / ((high - low) or 1), -1, 2))


def value_at(fraction: float, levels: Levels) -> float:
    """Each level is weighted by itself, so that two which should cancel give exactly zero."""
    low, high, share = map(Decimal, (*levels, fraction))
    return finite(float(low * (1 - share) + high * share))


def finite(value: float) -> float:
    """The largest float in place of an overflow."""
    return math.nextafter(value, 0) if math.isinf(value) else value


def round_values(levels: Levels, most: int) -> list[float]:
    """For an axis: the multiples of 1, 2 or 5 times a power of ten that lie in the range."""
    low, high = map(Decimal, levels)
    if (least := (high - low) / max(1, most)) <= 0:
        return [levels[0]]
    step = next(each for factor in (1, 2, 5, 10) if (each := Decimal(factor).scaleb(least.adjusted())) >= least)
    return sorted({float(count * step) + 0.0 for count in range(math.ceil(low / step), math.floor(high / step) + 1)})
