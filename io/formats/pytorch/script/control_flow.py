"""Branches and loops that only a run can decide become If and Loop nodes."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

from netloupe.io.formats.pytorch.aten.memory import Value
from netloupe.io.formats.pytorch.script.heap import Container, Heap, HeapChanges
from netloupe.io.formats.pytorch.script.limits import CALL_STEPS, Budget
from netloupe.io.formats.pytorch.script.merging import UNCHANGED, Merger
from netloupe.io.formats.pytorch.script.tensors import Tensors
from netloupe.io.formats.pytorch.script.values import Raised, Stop

Variables = dict[str, Any]


@dataclass
class BranchSide:
    """One side of a branch, followed but not yet in the graph."""

    variables: Variables
    changes: HeapChanges
    place: Callable[[], None]


@dataclass
class State:
    """The patterns of what a branch or a loop changes: variables, and containers by their `id`."""

    variables: Variables
    containers: dict[int, tuple[Container, Any]]


class _Wider(Exception):
    """A turn changes more than the loop's state has room for."""


class ControlFlowBuilder:
    def __init__(self, tensors: Tensors, heap: Heap, budget: Budget) -> None:
        self._tensors, self._heap, self._budget = tensors, heap, budget
        self._builder, self._merger = tensors.builder, Merger(tensors, heap, budget)

    def branch(self, condition: Value, variables: Variables, blocks: Iterable[Callable[[Variables], object]]) -> None:
        """A side that raises an exception is a check of the arguments, which are taken to pass it."""
        sides, raised, has_gradients = list[BranchSide](), None, self._tensors.has_gradients
        for block in blocks:
            self._budget.spend(len(variables) // 10)
            own, problems = dict(variables), len(self._builder.problems)
            try:
                with self._heap.body() as changes:
                    sides.append(BranchSide(own, changes, self._builder.aside(partial(block, own))))
            except Raised as error:
                raised, self._tensors.has_gradients = error, has_gradients
                del self._builder.problems[problems:]
        if raised and not sides:
            raise raised
        if raised:
            sides[0].place()
            self._heap.redo(sides[0].changes)
            variables.update(sides[0].variables)
            return
        a, b = sides
        both = a.changes, b.changes
        names = [name for name in a.variables if name in b.variables and a.variables[name] is not b.variables[name]]
        state = State(
            {name: self._merger.pattern(a.variables[name], b.variables[name], *both) for name in names},
            {
                key: (each, self._merger.contents_pattern(each, each, *both))
                for key, (each, _) in (a.changes.changed | b.changes.changed).items()
            },
        )
        variables.update({name: each for name, each in a.variables.items() if name in b.variables})

        def results(side: BranchSide) -> list[Any]:
            side.place()
            return self._leaves(state, side.variables, side.changes)

        self._budget.spend(CALL_STEPS)
        made = self._builder.branch(condition, partial(results, a), partial(results, b), self._tensors.scope)
        self._fill(state, variables, iter(made))

    def loop(self, trips: Any, condition: Any, variables: Variables, turn: Callable[[Value, Variables], Any]) -> None:
        """`turn` gives whether to go on. It is followed again until the state has room for all that it changes."""
        state = State({}, {})

        def body(number: Value, parameters: list[Value]) -> tuple[Any, Sequence[Any]]:
            self._budget.spend(CALL_STEPS + len(variables))
            own, packed = dict(variables), len(self._builder.packed)
            with self._heap.body() as changes:
                self._fill(state, own, iter(parameters))
                goes_on = turn(number, own)
            if self._widen(state, variables, own, changes):
                raise _Wider
            following = self._leaves(state, own, changes)
            self._check_gathered(parameters, following, packed)
            return goes_on, following

        while True:
            self._budget.spend(CALL_STEPS + len(self._builder.types) // 50)
            try:
                with self._builder.attempt():
                    made = []
                    first = partial(self._leaves, state, variables, UNCHANGED)
                    place = self._builder.aside(
                        lambda: made.extend(self._builder.loop(trips, condition, first(), body, self._tensors.scope))  # noqa: B023
                    )
            except _Wider:
                continue
            place()
            self._fill(state, variables, iter(made))
            return

    def _widen(self, state: State, before: Variables, after: Variables, changes: HeapChanges) -> bool:
        is_wider = False
        for name in before:
            old = state.variables.get(name, before[name])
            if (new := self._merger.pattern(old, after[name], UNCHANGED, changes)) is not old:
                state.variables[name], is_wider = new, True
        for key, (each, _) in changes.changed.items():
            old = state.containers.get(key, (each, each))[1]
            if (new := self._merger.contents_pattern(old, each, UNCHANGED, changes)) is not old:
                state.containers[key], is_wider = (each, new), True
        return is_wider

    def _check_gathered(self, parameters: Sequence[Value], following: Sequence[Any], since: int) -> None:
        """A sequence keeps what a tensor held when it was appended, whereas a list would show a later turn's write."""
        packed, builder = set(self._builder.packed[since:]), self._builder
        for old, new in zip(parameters, following, strict=True):
            if builder.is_changed(old) and not packed.isdisjoint({old.storage, getattr(new, "storage", None)}):
                raise Stop("Loop", "a turn writes to a tensor that an earlier one has put into a list")
        if packed & builder.written_outside():
            raise Stop("Loop", "a turn writes to a tensor that an earlier one has put into a list")

    def _leaves(self, state: State, variables: Variables, changes: HeapChanges) -> list[Any]:
        pairs = [*((variables[name], each) for name, each in state.variables.items()), *state.containers.values()]
        return [leaf for value, pattern in pairs for leaf in self._merger.leaves(pattern, value, changes)]

    def _fill(self, state: State, variables: Variables, values: Iterator[Value]) -> None:
        for name, pattern in state.variables.items():
            variables[name] = self._merger.filled(pattern, values)
        for container, pattern in state.containers.values():
            self._heap.fill(container, self._merger.filled(pattern, values))
