"""Whether a value of A agrees with its partner."""

from netloupe.engine.arrays import Array, is_float
from netloupe.engine.cancellation import Control
from netloupe.engine.comparing.criteria import Criteria
from netloupe.engine.comparing.measures import Difference, difference, ordinary_magnitude
from netloupe.engine.comparing.pairs import Verdict
from netloupe.engine.comparing.sides import NOISE, Side
from netloupe.engine.model.statistics import statistics
from netloupe.engine.operators.registry import traits_of

CANCELLED = 1e-2
FLIPPED = 1e-3
"""The share of class indices or truths that noise may flip."""


def value_difference(a: Side, b: Side, x: Array, y: Array) -> Difference:
    """Masks may have been clamped if either side computes in a narrow type, whatever the tolerance."""
    return difference(x, y, is_clamped=max(a.noise, b.noise) > NOISE["float32"], quickly=bool(a.run))


class Judge:
    """Measures a value of A against its partner, and says whether the two agree."""

    def __init__(self, a: Side, b: Side, criteria: Criteria, tolerance: float, control: Control) -> None:
        self._a, self._b, self._criteria, self.tolerance, self._control = a, b, criteria, tolerance, control
        self.is_narrow = criteria.tolerance is None and tolerance > NOISE["float32"]

    def __call__(self, name: str, x: Array, y: Array) -> tuple[Difference, Verdict]:
        found = value_difference(self._a, self._b, x, y)
        if not self._criteria.is_explicit:
            return found, self._verdict(name, x, found)
        return found, "differs" if not self._criteria.admit(x, y, found) else "rounding" if found.unequal else "same"

    def _verdict(self, name: str, x: Array, found: Difference) -> Verdict:
        a, tolerance = self._a, self.tolerance
        if found.faults or not found.unequal:
            return "differs" if found.faults else "same"
        if not (is_float(x.dtype) or (a.quantises and x.dtype in ("int8", "uint8"))):
            flipped = 0 if a.graph and name in a.graph.inputs else max(tolerance, FLIPPED)
            return "differs" if found.unequal > flipped * found.count else "rounding"
        if found.relative <= tolerance:
            return "rounding"
        node = a.graph.producers.get(name) if a.run and a.graph else None
        if not (a.graph and node and any(traits_of(each).cancels for each in node.lowering)):
            return "differs"
        operands = [a.value(each, self._control) for each in node.reads if each in a.graph.data]
        sizes = (min(ordinary_magnitude(each.reshape(-1)), statistics(each).magnitude) for each in operands)
        noise = tolerance * CANCELLED * max(sizes, default=0)
        return "differs" if found.largest > noise else "rounding"
