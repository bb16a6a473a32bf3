"""The arrays of a stepped run. Whatever is missing is computed again when it is asked for."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from netloupe.engine.arrays import Array, read_only
from netloupe.engine.control import Control
from netloupe.engine.model.model import Revision
from netloupe.engine.running.executor import Executor
from netloupe.engine.running.program import Program
from netloupe.engine.running.steps import STEP_NUMBER, Call, Key
from netloupe.engine.training.minimizers import Minimizer
from netloupe.engine.training.state import saved_tensor, steps_taken


@dataclass
class Values:
    executor: Executor
    program: Program
    revision: Revision
    """Of the model, from which the weights and the minimizer's saved tensors are taken."""
    minimizer: Minimizer | None = None
    given: dict[Key, Array] = field(default_factory=dict)
    """Inputs, targets, and what the user has put in place of a node's output."""
    computed: dict[Key, Any] = field(default_factory=dict)

    @property
    def nbytes(self) -> int:
        arrays = [each for each in list(self.computed.values()) if isinstance(each, np.ndarray)]
        return sum({id(each if each.base is None else each.base): each.nbytes for each in arrays}.values())

    def give(self, arrays: Mapping[Key, Array]) -> None:
        """They are copied, since their owner may change them before they are next read."""
        self.given = self.given | {key: read_only(np.array(array)) for key, array in arrays.items()}

    def make(self, call: Call, values: Mapping[Key, Any]) -> dict[Key, Any]:
        made = {key: self.given.get(key, value) for key, value in self.executor.make(call, values).items()}
        self.computed |= {key: value for key, value in made.items() if key not in self.given}
        return made

    def gather(self, keys: Collection[Key], control: Control) -> dict[Key, Any]:
        """It keeps a stack of its own, as a chain of nodes may be far longer than Python's."""
        pending = list(keys)
        while pending:
            if not self._is_missing(pending[-1]):
                pending.pop()
                continue
            call = self.program.producers[pending[-1]][1]
            if missing := [key for key in call.reads if self._is_missing(key)]:
                pending += missing
                continue
            control.check()
            with self.executor.working(control):
                self.make(call, {key: self._at_hand(key) for key in call.reads})
        return {key: self._at_hand(key) for key in keys}

    def downstream_of(self, keys: Collection[Key]) -> set[Key]:
        """These keys, and all that are computed from them."""
        reached = set(keys)
        for call in self.program.calls:
            if not reached.isdisjoint(call.reads):
                reached.update(key for key in call.writes if key not in self.given)
        return reached

    def drop(self, keys: Collection[Key]) -> None:
        self.computed = {key: value for key, value in self.computed.items() if key not in keys}

    def _is_missing(self, key: Key) -> bool:
        return key not in self.computed and key not in self.given and key in self.program.producers

    def _at_hand(self, key: Key) -> Any:
        if key in self.given:
            return self.given[key]
        if key in self.computed:
            return self.computed[key]
        if key.kind == "value":
            return self.executor.weight(key.name, self.revision)
        if key == STEP_NUMBER:
            return np.asarray(steps_taken(self.revision, self.minimizer) + 1)
        return saved_tensor(self.revision, self.minimizer, key.name, str(key.part))
