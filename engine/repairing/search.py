"""Ranks the layers by the error that each causes at the outputs, and chooses those to restore.

Restoring one layer makes all the later ones round another way, which moves the error by as much as the layer itself
does. So the ranking has each layer narrow alone, with the wide version of every other: there, nothing else rounds.
"""

import math
from bisect import bisect_left
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass

from netloupe.engine.cancellation import Control
from netloupe.engine.errors import InputError
from netloupe.engine.repairing.accuracy import decibels
from netloupe.engine.repairing.layers import NarrowLayer
from netloupe.engine.repairing.measuring import Meter, Mixture, Restored
from netloupe.engine.wording import suggestion

USUAL_COUNT, USUAL_SNR = 12, 40.0
LONGEST_SEARCH, RETRIED = 12, 3
"""The most layers that are also chosen one by one, and how many candidates of each kind a choice measures."""
LUCK = 0.5
"""The decibels by which such a choice must beat the ranking's, which holds up better on other samples."""
NOTHING: Restored = frozenset()


@dataclass(frozen=True)
class Sensitivity:
    """What one layer does to the outputs when it alone is narrow."""

    layer: NarrowLayer
    snr: float
    """In decibels. Minus infinity if it makes NaN or Inf."""
    share: float
    """Of the errors of all layers together. It is 1 for each that makes NaN or Inf."""
    added_bytes: int
    """By restoring it."""


class Search:
    """For one thread at a time."""

    def __init__(self, layers: Mapping[str, NarrowLayer], meter: Meter, control: Control) -> None:
        self.layers, self.meter, everything = layers, meter, frozenset(layers)
        self.narrow = meter.one(NOTHING, control, "Running the narrow model")
        trials = [everything, *(everything - {name} for name in layers)]
        whole, *alone = meter.measure(everything, trials, control, "Measuring each layer")
        # What is left with every layer restored is no layer's doing.
        floor = whole.accuracy.error if math.isfinite(whole.accuracy.error) else 0.0
        errors = [max(each.accuracy.error - floor, 0.0) for each in alone]
        total = sum(filter(math.isfinite, errors)) or 1.0
        found = (
            Sensitivity(layer, decibels(error), min(error / total, 1.0), whole.size - each.size)
            for layer, error, each in zip(layers.values(), errors, alone, strict=True)
        )
        self.ranking = sorted(found, key=lambda each: each.snr)
        """The worst first."""
        self._order = [each.layer.name for each in self.ranking]
        self._path, self._promise = [self.narrow], dict[str, float]()

    def measure(self, restored: Iterable[str], control: Control | None = None) -> Mixture:
        """The accuracy and size of the mixture with these layers restored."""
        return self.meter.one(self.checked(restored), control or Control())

    def checked(self, restored: Iterable[str]) -> Restored:
        for name in (names := frozenset([restored] if isinstance(restored, str) else restored)):
            if name not in self.layers:
                raise InputError(f"There is no narrow layer '{name}'.{suggestion(name, self.layers)}")
        return names

    def gains(self, control: Control | None = None) -> dict[str, float]:
        """For each layer, the decibels that the outputs gain if it alone is restored, unless NaN or Inf stays."""
        trials = [frozenset([name]) for name in self.layers]
        found = self.meter.measure(NOTHING, trials, control or Control(), "Restoring each layer")
        return {
            name: each.accuracy.gain_over(self.narrow.accuracy)
            for name, each in zip(self.layers, found, strict=True)
            if min(each.accuracy.error, self.narrow.accuracy.error) < math.inf
        }

    def best(self, count: int, control: Control | None = None) -> Mixture:
        """With the `count` layers that together help most: the first of the ranking, unless their errors cancel."""
        if count < 0:
            raise InputError(f"The number of layers to restore must be 0 or more, not {count}.")
        ranked = self.measure(self._order[:count], control := control or Control())
        if not 0 < count <= min(LONGEST_SEARCH, len(self.layers) - 1):
            return ranked
        chosen, is_worse = self._one_by_one(count, control), ranked.accuracy.error > self.narrow.accuracy.error
        return chosen if chosen.accuracy.gain_over(ranked.accuracy) > (0 if is_worse else LUCK) else ranked

    def fewest(self, snr: float = USUAL_SNR, control: Control | None = None) -> Mixture:
        """A mixture that reaches `snr` decibels, and would not with any one layer less. Failing that, all restored."""
        if math.isnan(snr):
            raise InputError("The accuracy to reach must be a number of decibels, not NaN.")
        control, order = control or Control(), self._order

        def passes(restored: Iterable[str]) -> bool:
            return self.meter.one(frozenset(restored), control, "Leaving layers out").accuracy.snr >= snr

        if passes(NOTHING) or not passes(order):
            return self.measure(NOTHING if passes(NOTHING) else order, control)
        found = _needed(order[: bisect_left(range(len(order)), True, key=lambda count: passes(order[:count]))], passes)
        for count in range(1, min(len(found), LONGEST_SEARCH + 1)):
            if passes(chosen := self._one_by_one(count, control).restored):
                return self.measure(_needed([name for name in order if name in chosen], passes), control)
        return self.measure(found, control)

    def curve(self, control: Control | None = None, *, quickly: bool = False) -> list[Mixture]:
        """The best for 0, 1, 2 and more layers, in growing strides, up to all. `quickly` goes by the ranking alone."""
        control, counts = control or Control(), [0]
        while (count := counts[-1]) < len(self.layers):
            counts.append(min(count + (1 if count < USUAL_COUNT else count // 3), len(self.layers)))
        found = []
        for done, count in enumerate(counts):
            control.report(done, len(counts), "Choosing layers")
            with control.part(done, len(counts)):
                found.append(self.measure(self._order[:count], control) if quickly else self.best(count, control))
        return found

    def _one_by_one(self, count: int, control: Control) -> Mixture:
        """Greedy. Each choice measures the layers that last gained most, and the next of the ranking."""
        promise = self._promise = self._promise or dict.fromkeys(self.layers, 0.0) | self.gains(control)
        while len(self._path) <= count:
            now = self._path[-1]
            free = [name for name in self._order if name not in now.restored]
            names = list(dict.fromkeys([*sorted(free, key=lambda name: -promise[name])[:RETRIED], *free[:RETRIED]]))
            tried = self.meter.measure(
                now.restored, [now.restored | {name} for name in names], control, "Choosing layers"
            )
            promise |= {name: each.accuracy.gain_over(now.accuracy) for name, each in zip(names, tried, strict=True)}
            self._path.append(min(tried, key=lambda each: each.accuracy.error))
        return self._path[count]


def _needed(names: Sequence[str], passes: Callable[[Restored], bool]) -> Restored:
    """Of layers that pass together, some that still do and of which none can go. The last are the first to go."""
    kept, before = frozenset(names), None
    while kept != before:
        before, pending = kept, [[name for name in names if name in kept]]
        while pending:
            if passes(rest := kept.difference(part := pending.pop())):
                kept = rest
            elif len(part) > 1:
                pending += part[: len(part) // 2], part[len(part) // 2 :]
    return kept
