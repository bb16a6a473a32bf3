"""The least work and memory that gives some wanted keys: prune, fuse, and drop each value after its last use."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from netloupe.engine.control import Control
from netloupe.engine.model.keys import Key
from netloupe.engine.model.model import Revision
from netloupe.engine.operators import registry
from netloupe.engine.running.executor import Executor
from netloupe.engine.running.fusion import fused
from netloupe.engine.running.memory_check import check_memory
from netloupe.engine.running.steps import Call


@dataclass(frozen=True)
class Schedule:
    wanted: tuple[Key, ...]
    weights: Mapping[Key, bool]
    """And for each, whether it serves only as the filters of convolutions."""
    calls: tuple[tuple[Call, tuple[Key, ...]], ...]
    """Each with the keys that nothing needs after it."""
    _afforded: set[object] = field(default_factory=set)
    """The shapes of the inputs that there has been memory for."""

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
        live, scheduled = set(wanted), []
        for call in reversed(fused(kept[::-1], keep={*wanted, *given})):
            scheduled.append((call, tuple({*call.reads, *call.writes} - live)))
            live.update(call.reads)
        return cls(tuple(wanted), weights, tuple(reversed(scheduled)))

    def check_memory(self, executor: Executor, revision: Revision, given: Mapping[Key, Any]) -> None:
        if (shapes := tuple(map(np.shape, given.values()))) not in self._afforded:
            check_memory(executor.graph, revision, given, self.calls)
            self._afforded.add(shapes)

    def run(self, executor: Executor, revision: Revision, given: dict[Key, Any], control: Control) -> dict[Key, Any]:
        self.check_memory(executor, revision, given)
        values = {key: executor.weight(key.name, revision, only_packed=only) for key, only in self.weights.items()}
        values |= given
        with executor.working(control):
            for number, (call, dead) in enumerate(self.calls):
                control.report(number, len(self.calls), call.name)
                values |= {key: value for key, value in executor.make(call, values).items() if key not in given}
                for key in dead:
                    del values[key]
        return {key: values[key] for key in self.wanted}


def _besides_filters(call: Call) -> tuple[Key | None, ...]:
    convolves = call.primitive and call.primitive.op in ("Conv", "ConvTranspose") and registry.find(call.primitive)
    return call.inputs[::2] if convolves else call.inputs
