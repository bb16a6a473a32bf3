"""The arrays of a stepped run. Whatever is missing, spoiled by an edit or evicted, is computed again when asked for."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from netloupe.engine.arrays import Array
from netloupe.engine.cancellation import Control
from netloupe.engine.model.graph import Node
from netloupe.engine.model.keys import STEP_NUMBER, Key
from netloupe.engine.model.model import Revision
from netloupe.engine.objectives.minimizers import Minimizer
from netloupe.engine.running.cache import Cache
from netloupe.engine.running.executor import Executor, scheduled
from netloupe.engine.running.program import Program
from netloupe.engine.running.room import Room
from netloupe.engine.running.steps import Call, Step
from netloupe.engine.running.updates import stored
from netloupe.engine.running.weights import left_packed, left_unread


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
    afforded: bool = False
    """Whether there has been memory for inputs of these shapes."""
    is_short_of_memory: bool = False
    """Whether the weights have been found not to fit in memory all at once."""
    budget: int | None = None
    """That of the whole run, if `computed` has only a part of it."""

    @property
    def room(self) -> Room:
        return Room(self.computed.budget if self.budget is None else self.budget, self.computed)

    @contextmanager
    def working(self, control: Control) -> Iterator[None]:
        with self.executor.working(control), self.room.applied():
            yield

    def calls_of(self, step: Step) -> Sequence[Call]:
        """What is left to do of a step."""
        if self.given.keys().isdisjoint(step.writes):
            return step.calls if step.results else ()
        if all(key in self.given for key in step.results):
            return ()
        return tuple(call for call in step.calls if any(key not in self.given for key in call.writes))

    def gather(
        self, keys: Collection[Key], control: Control, *, hold: bool = True, step: Step | None = None
    ) -> dict[Key, Any]:
        """On the way it holds, whatever the budget, what a plain run of the missing part would.

        Without `hold` it gives none of them, and leaves it to the budget how many are kept. If they are for a `step`,
        a weight may be given packed.
        """
        values: dict[Key, Any] = {}
        calls, starts = self._way_to(keys)
        readers, wanted = ([*calls, *step.calls], step.results) if step else (calls, keys)
        packed = left_packed(readers, self.revision, wanted) if self.revision.has_packed else set()
        packed |= left_unread(readers, self.revision, wanted)
        for key in starts:
            if key in self.given:
                values[key] = self.given[key]
            elif key in self.program.producers:
                values[key] = self.computed.use(key)
            elif key in packed:
                values[key] = self.executor.weight(key.name, self.revision, packed=True)
            else:
                values[key] = stored(key, self.executor, self.revision, self.minimizer)
        if calls:
            self.executor.wanted.update(keys)
            with self.working(control):
                self.executor.execute(
                    scheduled(calls, keys if hold else ()), values, self.given, control, self.computed
                )
        return values

    def recomputed(self, name: str, instead: Mapping[str, Array], control: Control) -> Any:
        graph, given = self.executor.graph, self.given | {Key(each): array for each, array in instead.items()}
        # Sizes stay as they are, and to work them out anew would be to run all that lies before them.
        pending, seen = [name], {name}
        while pending:
            if Key(value := pending.pop()) not in given and value in graph.data and value in graph.producers:
                pending += [each for each in graph.producers[value].reads if each not in seen]
                seen.update(graph.producers[value].reads)
        given |= self.gather([Key(each) for each in seen - graph.data if Key(each) not in given], control)
        aside = replace(self, given=given, computed=Cache(0), budget=self.room.budget)
        return aside.gather([Key(name)], control)[Key(name)]

    def take_over(self, old: "Values", steps: Sequence[Step], nodes: Collection[Node]) -> list[tuple[int, Node]]:
        """Keep what these nodes computed before an edit of the graph, where it holds. Gives those, by step number."""
        spoiled = old.changed_in(self.revision) | (old.given.keys() - self.given.keys())
        spoiled.update(key for key, each in self.given.items() if not np.array_equal(each, old.given.get(key, ())))
        holding, kept = [], set[Key]()
        for number, step in enumerate(steps):
            written = [key for call in step.calls for key in call.writes]
            if step.node and step.node in nodes and all(spoiled.isdisjoint(call.reads) for call in step.calls):
                holding.append((number, step.node))
                kept.update(written)
            else:
                spoiled.update(written)
        self.computed = old.computed.copy()
        self.computed.drop(old.program.producers.keys() - kept)
        return holding

    def changed_in(self, new: Revision) -> set[Key]:
        """Those of the keys that come from the model which hold something else in another revision."""
        old = self.revision
        names = (name for name in {*old.tensors, *new.tensors} if old.tensors.get(name) is not new.tensors.get(name))
        return {*map(Key, names), *([STEP_NUMBER] if old.training is not new.training else [])}

    def downstream_of(self, keys: Collection[Key]) -> set[Key]:
        """These keys, and all that are computed from them."""
        reached = set(keys)
        for call in self.program.calls:
            if not reached.isdisjoint(call.reads):
                reached.update(key for key in call.writes if key not in self.given)
        return reached

    def _way_to(self, keys: Collection[Key]) -> tuple[list[Call], Collection[Key]]:
        """The calls to make, in order, and what they start from."""
        for key in keys:
            if key in self.program.producers and key not in self.computed:
                break
        else:
            return [], keys
        at_hand, pending, seen = [], list(keys), set(keys)
        places: dict[tuple[int, int], Call] = {}
        while pending:
            key = pending.pop()
            if key in self.computed or key in self.given or key not in self.program.producers:
                at_hand.append(key)
                continue
            number, call = self.program.producers[key]
            if (place := (number, self.program.steps[number].calls.index(call))) not in places:
                places[place] = call
                pending += [each for each in dict.fromkeys(call.reads) if each not in seen]
                seen.update(call.reads)
        return [places[place] for place in sorted(places)], at_hand
