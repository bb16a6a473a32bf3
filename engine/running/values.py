"""The arrays of a stepped run. Whatever is missing, spoiled by an edit or evicted, is computed again when asked for."""

from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from contextlib import nullcontext
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from netloupe.engine.arrays import Array
from netloupe.engine.control import Control
from netloupe.engine.model.keys import STEP_NUMBER, Key
from netloupe.engine.model.model import Revision
from netloupe.engine.objectives.minimizers import Minimizer
from netloupe.engine.objectives.state import saved_tensor, steps_taken
from netloupe.engine.running.cache import Cache
from netloupe.engine.running.executor import Executor, is_repeatable
from netloupe.engine.running.fusion import fused
from netloupe.engine.running.program import Program
from netloupe.engine.running.steps import Call, Step


@dataclass
class Values:
    executor: Executor
    program: Program
    revision: Revision
    """Of the model, from which the weights and the minimizer's saved tensors are taken."""
    computed: Cache
    minimizer: Minimizer | None = None
    given: dict[Key, Array] = field(default_factory=dict)
    """Inputs, targets, and what the user has put in place of a node's output."""

    def calls_of(self, step: Step) -> Sequence[Call]:
        """What is left to do of a step. Computing a value again takes the same calls, and so gives the same bits."""
        if all(key in self.given for key in step.results):
            return []
        calls = [call for call in step.calls if any(key not in self.given for key in call.writes)]
        return fused(calls, keep={*step.results, *self.given}) if len(calls) > 1 else calls

    def make(self, call: Call, values: Mapping[Key, Any]) -> dict[Key, Any]:
        made = {key: self.given.get(key, value) for key, value in self.executor.make(call, values).items()}
        for key, value in made.items():
            if key not in self.given:
                self.computed.put(key, value, repeatable=is_repeatable(call))
        return made

    def gather(self, keys: Collection[Key], control: Control, *, hold: bool = True) -> dict[Key, Any]:
        """On the way it holds, whatever the budget, what a plain run of the missing part would.

        Without `hold` it gives none of them, and leaves it to the budget how many are kept.
        """
        calls, values = self._way_to(keys)
        uses = Counter([*(keys if hold else ()), *(key for call in calls for key in call.reads)])
        with self.executor.working(control) if calls else nullcontext():
            for call in calls:
                control.check()
                values |= {key: value for key, value in self.make(call, values).items() if key in uses}
                for key in call.reads:
                    uses[key] -= 1
                    if not uses[key]:
                        del values[key], uses[key]
        return values

    def downstream_of(self, keys: Collection[Key]) -> set[Key]:
        """These keys, and all that are computed from them."""
        reached = set(keys)
        for call in self.program.calls:
            if not reached.isdisjoint(call.reads):
                reached.update(key for key in call.writes if key not in self.given)
        return reached

    def _way_to(self, keys: Collection[Key]) -> tuple[list[Call], dict[Key, Any]]:
        """The calls to make, in order, and the arrays that they start from."""
        at_hand, pending, seen = {}, list(keys), set(keys)
        places: dict[tuple[int, int], Call] = {}
        makers: dict[int, dict[Key, tuple[int, Call]]] = {}
        while pending:
            key = pending.pop()
            if key in self.computed or key in self.given or key not in self.program.producers:
                at_hand[key] = self._at_hand(key)
                continue
            if (number := self.program.producers[key][0]) not in makers:
                makers[number] = self._makers(self.program.steps[number])
            place, call = makers[number][key]
            if (number, place) not in places:
                places[number, place] = call
                pending += [each for each in dict.fromkeys(call.reads) if each not in seen]
                seen.update(call.reads)
        return [places[place] for place in sorted(places)], at_hand

    def _makers(self, step: Step) -> dict[Key, tuple[int, Call]]:
        """For each key of a step, its place there and the call that makes it: a fused one, unless that skips it."""
        fusing = {key: call for call in self.calls_of(step) for key in call.writes}
        return {key: (place, fusing.get(key, call)) for place, call in enumerate(step.calls) for key in call.writes}

    def _at_hand(self, key: Key) -> Any:
        if key in self.given:
            return self.given[key]
        if key in self.computed:
            return self.computed.use(key)
        if key.kind == "value":
            return self.executor.weight(key.name, self.revision)
        if key == STEP_NUMBER:
            return np.asarray(steps_taken(self.revision, self.minimizer) + 1)
        return saved_tensor(self.revision, self.minimizer, key.name, str(key.part))
