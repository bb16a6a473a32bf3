"""The least work and memory that gives some wanted keys: prune, fuse, and drop each value after its last use."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import Any

from netloupe.engine.control import Control
from netloupe.engine.model.model import Revision
from netloupe.engine.running.executor import Executor
from netloupe.engine.running.fusion import fused
from netloupe.engine.running.steps import Call, Key


@dataclass(frozen=True)
class Schedule:
    wanted: tuple[Key, ...]
    weights: tuple[Key, ...]
    calls: tuple[tuple[Call, tuple[Key, ...]], ...]
    """Each with the keys that nothing needs after it."""

    @classmethod
    def of(cls, calls: Sequence[Call], given: Collection[Key], wanted: Collection[Key]) -> "Schedule":
        needed, kept = set(wanted).difference(given), []
        for call in reversed(calls):
            if not needed.isdisjoint(call.writes):
                kept.append(call)
                needed.update(key for key in call.reads if key not in given)
        weights = needed.difference(key for call in kept for key in call.writes)
        live, scheduled = set(wanted), []
        for call in reversed(fused(kept[::-1], keep={*wanted, *given})):
            scheduled.append((call, tuple({*call.reads, *call.writes} - live)))
            live.update(call.reads)
        return cls(tuple(wanted), tuple(sorted(weights)), tuple(reversed(scheduled)))

    def run(self, executor: Executor, revision: Revision, given: dict[Key, Any], control: Control) -> dict[Key, Any]:
        values = {key: executor.weight(key.name, revision) for key in self.weights} | given
        with executor.working(control):
            for number, (call, dead) in enumerate(self.calls):
                control.report(number, len(self.calls), call.name)
                values |= {key: value for key, value in executor.make(call, values).items() if key not in given}
                for key in dead:
                    del values[key]
        return {key: values[key] for key in self.wanted}
