"""Free sizes with which a graph can run."""

import math
from collections.abc import Collection, Mapping

from netloupe.engine import Model, ValueType
from netloupe.io.inputs.constraints import ShapeTrial, with_sizes
from netloupe.io.inputs.generators import FREE_SIZE
from netloupe.io.inputs.preparation import MAX_ELEMENTS

USUAL_SIZES = (FREE_SIZE, 64, 128, 224, 256, 96, 512, 1024, 4096, 16384, 16, 8, 4, 2, 1)
"""In the order in which they are tried."""


def fitted_sizes(model: Model, inputs: Mapping[str, ValueType]) -> ShapeTrial:
    """A size for each symbol of `inputs`. If none will do, those with which a run gets furthest."""
    shapes = [each.shape for each in inputs.values() if each.shape]
    free = {size for shape in shapes for size in shape if isinstance(size, str)}
    batches = {shape[0]: 1 for shape in shapes if isinstance(shape[0], str)}
    best = ShapeTrial(model, inputs, dict.fromkeys(free, FREE_SIZE) | batches)
    if not (best.unmet and free):
        return best
    settled = batches | _fixed(ShapeTrial(model, inputs, {}), free)
    low, high, untried = 0, math.inf, list(USUAL_SIZES)
    while best.unmet and (size := _next_size(untried, low, high)):
        sizes = dict.fromkeys(free, size) | settled
        if any(math.prod(with_sizes(each, sizes).static_shape or ()) > MAX_ELEMENTS for each in inputs.values()):
            high = size
            continue
        trial = best if sizes == best.sizes else ShapeTrial(model, inputs, sizes)
        best = max(best, trial, key=lambda each: each.reach)
        if free <= settled.keys():
            break
        if (unmet := trial.unmet) and unmet.directed and isinstance(unmet.size, int):
            low, high = (size, high) if unmet.size < unmet.least else (low, size)
        elif size not in USUAL_SIZES:
            break
    return best


def _next_size(untried: list[int], low: int, high: float) -> int | None:
    """A usual size between one that was too small and one that was too large, or else the middle."""
    while untried:
        if low < (size := untried.pop(0)) < high:
            return size
    middle = int(low + high) // 2 if low + 1 < high < math.inf else None
    return None if middle in USUAL_SIZES else middle


def _fixed(symbolic: ShapeTrial, free: Collection[str]) -> dict[str, int]:
    """The sizes that an operator leaves no choice about, such as a convolution's channels. The first one decides."""
    constraints = (each for _, each in reversed(symbolic.constraints) if each.least == each.most)
    return {each.size: int(each.least) for each in constraints if isinstance(each.size, str) and each.size in free}
