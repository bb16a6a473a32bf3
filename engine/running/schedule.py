"""The least work and memory that gives some wanted keys: prune, optimise, and drop each value after its last use."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from netloupe.engine.cancellation import Control
from netloupe.engine.model.keys import Key
from netloupe.engine.model.model import Revision
from netloupe.engine.running.executor import Executor, Scheduled, is_constant, scheduled
from netloupe.engine.running.passes import optimized
from netloupe.engine.running.steps import Call


@dataclass(frozen=True, eq=False)
class Schedule:
    weights: Mapping[Key, bool]
    """And for each, whether it serves only as the filters of convolutions."""
    calls: Sequence[Scheduled]

    @classmethod
    def of(cls, calls: Sequence[Call], given: Collection[Key], wanted: Collection[Key]) -> "Schedule":
        needed, kept = set(wanted).difference(given), []
        for call in reversed(calls):
            if not needed.isdisjoint(call.writes):
                kept.append(call)
                needed.update(key for key in call.reads if key not in given)
        plainly_read = {*wanted, *(key for call in kept for key in _besides_filters(call))}
        stored = needed.difference(key for call in kept for key in call.writes)
        weights = {key: key not in plainly_read for key in sorted(stored)}
        return cls(weights, scheduled(optimized(kept[::-1], keep={*wanted, *given}), wanted))

    def folded(
        self, executor: Executor, revision: Revision, given: Collection[Key], control: Control
    ) -> tuple[dict[Key, Any], list[Scheduled]]:
        """The weights and what depends on them alone, and the calls that are left for each run."""
        constants = {key: executor.weight(key.name, revision, only_packed=only) for key, only in self.weights.items()}
        left = []
        for call, dead in self.calls:
            if is_constant(call, (constants.get(key, key) for key in call.reads)):
                control.check()
                constants |= {key: each for key, each in executor.make(call, constants).items() if key not in given}
            else:
                left.append((call, dead))
        return constants, left


def _besides_filters(call: Call) -> list[Key]:
    filters = call.traits.filters if call.operator else None
    return [key for place, key in enumerate(call.inputs) if key and place != filters]
