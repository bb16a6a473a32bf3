"""The call stack. Stepping into a node pushes a frame: a run of one turn of its body.

A frame is only for looking at. Since calls are pure, the next turn and the node's own step do not depend on it.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Self

from netloupe.engine.cancellation import Control
from netloupe.engine.model.graph import Graph, Node
from netloupe.engine.model.keys import Phase
from netloupe.engine.model.records import Record
from netloupe.engine.running.program import graph_of
from netloupe.engine.running.run import Run
from netloupe.engine.running.turns import TurnId, Turns


@dataclass(frozen=True)
class _Position:
    """Of a turn: by its step, the control-flow call among that step's, and its index among that call's turns."""

    step: int
    call: int
    index: int
    turns: Turns
    basis: tuple[object, ...]


class Frame:
    def __init__(self, run: Run, *, places: tuple[TurnId, ...] = ()) -> None:
        self.run, self.graph = run, graph_of(run.model)
        self.places = places
        """The turns that it lies in, outermost first."""
        self.first = run.cursor if places else 0
        """A backward turn starts with its forward steps taken."""
        self.inner: Self | None = None
        """While there is one, the run's cursor stands before the node."""
        self._position: _Position | None = None
        self._finished: tuple[Record | None, Graph, Self | None] | None = None

    @property
    def stack(self) -> list[Self]:
        """Outermost first."""
        return [self, *inner.stack] if (inner := self.inner) else [self]

    @property
    def can_enter(self) -> bool:
        step = self.run.next_step
        return bool(step and any(call.traits.control_flow for call in step.calls))

    def next_turn(self, control: Control, is_wanted: Callable[[TurnId], bool] = lambda _: True) -> bool:
        """Go to the start of the node's next wanted turn, or of its first. Without one, leave the node."""
        at, number = self._position, self.run.cursor
        call, index, turns = (at.call, at.index + 1, at.turns) if at else (0, 0, self.run.turns(number, 0, control))
        while turns:
            with self.run.working(control):
                while (place := turns.place(index)) and not is_wanted(place):
                    control.check()
                    index += 1
            if place:
                self._enter(_Position(number, call, index, turns, self.run.basis), control)
                return True
            call, index, turns = call + 1, 0, self.run.turns(number, call + 1, control)
        self.leave()
        return False

    def previous_turn(self, control: Control) -> None:
        """Go to the end of the turn before. From the first, leave the node."""
        at = self._position
        while at and not at.index and at.call and (turns := self.run.turns(at.step, at.call - 1, control)):
            with self.run.working(control):
                at = replace(at, call=at.call - 1, index=turns.count(), turns=turns)
        if at and at.index:
            self._enter(replace(at, index=at.index - 1), control).run.finish(control=control)
        else:
            self.leave()

    def leave(self) -> None:
        self.inner = self._position = None

    def catch_up(self, control: Control) -> None:
        """After an edit, go to the same place again, as far as the run still passes it."""
        at = self._position
        if at and (
            at.step != self.run.cursor or not all(a is b for a, b in zip(at.basis, self.run.basis, strict=True))
        ):
            self._follow(self, control)

    def finished(self, node: Node, body: Graph, control: Control) -> Self | None:
        """The last turn of a node whose step has been taken, with gradients if it has them. Nothing moves."""
        numbers = [number for number, step in enumerate(self.run.steps[: self.run.cursor]) if step.node is node]
        if not numbers:
            return None
        record, call, found = self.run.records.get(number := numbers[-1]), 0, None
        if (known := self._finished) and record and known[0] is record and known[1] is body:
            return known[2]
        while not found and (turns := self.run.turns(number, call, control)):
            with self.run.working(control):
                index = turns.count() - 1 if self.run.steps[number].phase is Phase.FORWARD else 0
                turn = turns.turn(index) if index >= 0 and turns.place(index) else None
            if turn and turn.graph is body:
                found = type(self)(self.run.child(turn, control), places=(*self.places, turn.place))
                found.run.finish(control=control)
            call += 1
        self._finished = record, body, found
        return found

    def _enter(self, at: _Position, control: Control) -> Self:
        with self.run.working(control):
            turn = at.turns.turn(at.index)
        inner = type(self)(self.run.child(turn, control), places=(*self.places, turn.place))
        self._adopt(inner)
        self.inner, self._position = inner, at
        return inner

    def _adopt(self, inner: Self) -> None:
        """Before a new frame is pushed."""

    def _follow(self, old: Self, control: Control) -> None:
        """Go where another frame of the same steps is."""
        at, was = old._position, old.inner
        self.leave()
        if not (at and was and at.step == self.run.cursor and (turns := self.run.turns(at.step, at.call, control))):
            return
        with self.run.working(control):
            place = turns.place(at.index)
        if place and place.body == was.places[-1].body:
            inner = self._enter(replace(at, turns=turns, basis=self.run.basis), control)
            inner.run.run_to(was.run.cursor, control)
            inner._follow(was, control)


def run_in(run: Run, places: Sequence[TurnId], control: Control) -> Run | None:
    """Of the same forward turn in any run of the graph, wherever its cursor is. None if that takes no such turn."""
    if not places:
        return run
    number, call = next((n for n, step in enumerate(run.steps) if step.name == places[0].node), None), 0
    while number is not None and (turns := run.turns(number, call, control)):
        with run.working(control):
            index = places[0].turn or 0
            turn = turns.turn(index) if turns.place(index) == places[0] else None
        if turn:
            return run_in(run.child(turn, control), places[1:], control)
        call += 1
    return None
