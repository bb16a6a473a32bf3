"""Running under breakpoints, and saying at a break where the fault comes from."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import chain
from typing import Any, Literal, Self

import numpy as np

from netloupe.engine.arrays import Array, is_float, is_number, limits
from netloupe.engine.cancellation import Control
from netloupe.engine.debugging.breakpoints import Breakpoint, Element, first_fault
from netloupe.engine.debugging.frames import Frame
from netloupe.engine.expressions.evaluator import ExpressionError
from netloupe.engine.model.keys import Key, Phase
from netloupe.engine.model.records import Record
from netloupe.engine.model.statistics import Statistics, statistics
from netloupe.engine.running.alterations import FULL, PRECISIONS, rounded, unoverridden, unrounded
from netloupe.engine.running.program import graph_of
from netloupe.engine.running.run import Run
from netloupe.engine.running.steps import Step
from netloupe.engine.running.turns import TurnId

Cause = Literal["born", "input", "weight"]


@dataclass(frozen=True)
class Spot:
    """One element of an array of the run."""

    key: Key
    element: Element
    value: float

    @classmethod
    def of(cls, key: Key, array: Array, element: Element) -> "Spot":
        return cls(key, element, float(array[element]))

    def __str__(self) -> str:
        return f"{self.key}{list(self.element) or ''} = {self.value:.6g}"


@dataclass(frozen=True)
class Break:
    breakpoint: Breakpoint
    number: int
    step: Step
    spot: Spot | None = None
    """The offending element. None if the run has paused before the step."""
    cause: Cause | None = None
    source: Spot | None = None
    """The element of the operand that brought the fault in; or, if it was born here, the likeliest reason."""
    reason: str = ""
    places: tuple[TurnId, ...] = ()
    """The turns that the step lies in, outermost first. `number` counts in the innermost."""

    @property
    def title(self) -> str:
        where = f"{'the update of ' * (self.step.phase is Phase.UPDATE)}'{self.step.name}' ({self.step.op})"
        where += "".join(f"{', ' if number else ' '}in {each}" for number, each in enumerate(reversed(self.places)))
        where += ", backward" * (self.step.phase is Phase.BACKWARD)
        if self.breakpoint.condition == "reached":
            return f"Breakpoint before {where}"
        return f"{self.breakpoint.wording} at {where}"

    def __str__(self) -> str:
        return " ".join(filter(None, (f"{self.title}{f': {self.spot}' if self.spot else ''}.", self.reason)))


class Watch(Frame):
    """Drives a run until a breakpoint holds. A NaN pauses it once, at the node that made it.

    It steps through a body only if a breakpoint could hold there. A break leaves it inside: see `stack`.
    """

    def __init__(self, run: Run, breakpoints: Iterable[Breakpoint] = (), *, places: tuple[TurnId, ...] = ()) -> None:
        super().__init__(run, places=places)
        self.breakpoints = tuple(breakpoints)
        self.paused: Break | None = None
        self._told: dict[tuple[Breakpoint, Key], Record | None] = {}
        """The results that a breakpoint has held for. An entry lapses once its step is taken again."""
        self._held_inside: set[Breakpoint] = set()
        """Those that have held in a turn of the present step."""
        self._held_around: tuple[set[Breakpoint], ...] = ()

    def run_to(self, cursor: int, control: Control | None = None) -> Break | None:
        """Like `Run.run_to`. A breakpoint that the run stands at already does not hold it there."""
        control, last = control or Control(), min(cursor, len(self.run.steps))
        self._ready(control)
        passing = bool(self.run.cursor or self.inner or last == 1 or (self.paused and self.paused.number == 0))
        self.paused = None
        self.paused = self._run_to(last, control, passing)
        return self.paused

    def finish(self, phase: Phase = Phase.UPDATE, control: Control | None = None) -> Break | None:
        """Run to the end of `phase`. Gives the break, or None if no breakpoint held."""
        return self.run_to(self.run.end_of(phase), control)

    def step(self, destination: Callable[[Run], int], control: Control) -> Break | None:
        """Go forward or back in the innermost frame. Past either end of a turn lies the next, or the way out."""
        *outer, frame = self._ready(control)
        cursor, self.paused = destination(frame.run), None
        if outer and cursor < frame.first:
            outer[-1].previous_turn(control)
        elif cursor <= frame.run.cursor:
            frame.run.seek(cursor)
            self.run.refresh(control)
        elif frame.run.next_step:
            self.run.refresh(control)
            self.paused = frame._run_to(min(cursor, len(frame.run.steps)), control, passing=True)
        elif outer and not outer[-1].next_turn(control):
            self.paused = outer[-1]._take(control)
        return self.paused

    def step_into(self, control: Control) -> Break | None:
        """To the start of the next node's first turn. If it takes none, this is a plain step."""
        frame, self.paused = self._ready(control)[-1], None
        frame._held_inside = set()
        return None if frame.can_enter and frame.next_turn(control) else self.step(lambda run: run.cursor + 1, control)

    def step_out(self, control: Control) -> Break | None:
        """Through the remaining turns of the innermost node, to just after it."""
        *outer, _ = self._ready(control)
        self.paused = None
        self.paused = outer[-1]._run_to(outer[-1].run.cursor + 1, control, passing=True) if outer else None
        return self.paused

    def check_again(self, control: Control | None = None) -> Break | None:
        """After an edit: whether the condition that paused the run still holds there."""
        control = control or Control()
        frame, old = self._ready(control)[-1], self.paused
        if old and old.places != frame.places:
            self.paused = None
        elif old and old.breakpoint.condition != "reached":
            frame.run.refresh(control)
            taken = frame.run.steps[old.number : frame.run.cursor][:1]  # A new plan may have taken the step away.
            again = (frame._test(old.breakpoint, old.number, step, control) for step in taken)
            self.paused = next(chain.from_iterable(again), None)
        return self.paused

    def look_back(self, control: Control | None = None) -> Break | None:
        """Go back to the first NaN or Inf that a breakpoint holds for, among the results that it has yet to see.

        Those were computed before it was set, or anew after a change. The run must be up to date.
        """
        control = control or Control()
        self._ready(control)
        if found := self._look_back(control):
            self.paused = found
        return found

    def forget(self) -> None:
        """Let the faults that have paused the run do so again."""
        for frame in self.stack:
            frame._told.clear()
            frame._held_inside.clear()

    def _ready(self, control: Control) -> list[Self]:
        self.catch_up(control)
        for frame in (stack := self.stack):
            frame.breakpoints = self.breakpoints
        return stack

    def _run_to(self, last: int, control: Control, passing: bool) -> Break | None:
        ahead, stops = range(self.run.cursor, last), [each for each in self.breakpoints if each.condition == "reached"]
        steps = self.run.steps

        def halts(number: int, record: Record) -> bool:
            if not self._is_harmless(steps[number], record) or number + 1 == last:
                return True
            return not steps[number + 1].is_ours or bool(stops and next(self._covering(number + 1, stops), None))

        with self.run.working(control):
            while (number := self.run.cursor) < last:
                step, is_passed = steps[number], passing and number == ahead.start
                if stops and not is_passed and (held := next(self._covering(number, stops), None)):
                    return Break(held, number, step, places=self.places)
                if step.is_ours:  # Then it has no turns, and reports no progress of its own.
                    self.run.advance(last, control, ahead, halts)
                    found = self._tested(self.run.cursor - 1, set(), control)
                else:
                    control.report(number - ahead.start, len(ahead), step.name)
                    with control.part(number - ahead.start, len(ahead)):
                        found = self._through_turns(step, control) or self._take(control)
                if found:
                    return found
        return None

    def _covering(self, number: int, breakpoints: Iterable[Breakpoint]) -> Iterator[Breakpoint]:
        step = self.run.steps[number]
        return (each for each in breakpoints if each.covers(step, self.places, is_first=number == self.first))

    def _through_turns(self, step: Step, control: Control) -> Break | None:
        """Those that are left of the next step, and in which a breakpoint could hold."""
        if not self.inner:
            self._held_inside = set()
        watching = [each for each in self.breakpoints if self.can_enter and each.reaches_into(step, self.places)]

        def is_watched(place: TurnId) -> bool:
            return any(each.reaches_into(step, self.places, place) for each in watching)

        passing = self.inner is not None
        while watching and (passing or self.next_turn(control, is_watched)) and (inner := self.inner):
            if (turn := inner.places[-1].turn) is not None:
                control.activity = f"{step.name}, turn {turn:,}"
            if found := inner._run_to(len(inner.run.steps), control, passing):
                return found
            passing = False
        return None

    def _take(self, control: Control) -> Break | None:
        """The next step. If it is stopped or fails, an inner frame stays."""
        self.run.run_to((number := self.run.cursor) + 1, control)
        self.leave()
        held, self._held_inside = self._held_inside, set()
        return self._tested(number, held, control)

    def _tested(self, number: int, held: set[Breakpoint], control: Control) -> Break | None:
        """The step that has just been taken. `held` are those that have held in its turns."""
        step = self.run.steps[number]
        if self._is_harmless(step, self.run.record_of(step.results[0]) if step.results else None):
            return None
        self._hand_on(step, held)
        covering = self._covering(number, self.breakpoints)
        found = [found for each in covering for found in self._test(each, number, step, control)]
        return next((each for each in found if not (each.breakpoint.is_everywhere and each.breakpoint in held)), None)

    def _is_harmless(self, step: Step, record: Record | None) -> bool:
        """Whether its statistics rule out every breakpoint, as they nearly always do."""
        if not (record and len(record.statistics) == len(step.results)):
            return False
        for key, known in record.statistics.items():
            for each in self.breakpoints:
                if each.may_hold(key, known):
                    return False
        return True

    def _hand_on(self, step: Step, held_inside: set[Breakpoint]) -> None:
        """No breakpoint is tested on a sequence. It has been told of if what went into it has."""
        for key in step.results:
            if (record := self.run.record_of(key)) and key not in record.statistics:
                for each in self.breakpoints:
                    if each in held_inside or any(self._was_told(each, source) for source in step.reads):
                        self._told[each, key] = record

    def _look_back(self, control: Control) -> Break | None:
        run, watching = self.run, [each for each in self.breakpoints if each.condition == "nan"]
        for number, record in sorted(run.records.items())[self.first :] if watching else ():
            step = run.steps[number]
            for each in watching if record.has_faults else ():
                is_new = all(self._told.get((each, key)) is not record for key in step.results)
                if is_new and each.covers(step, self.places) and (found := [*self._test(each, number, step, control)]):
                    if each.reaches_into(step, self.places) and step.node and step.node.subgraphs:
                        return self._again(number, each, control)
                    self.leave()
                    run.seek(number + 1)
                    return found[0]
        inside = self.inner._look_back(control) if self.inner else None
        # What came in may have been born in an earlier turn.
        return self._again(run.cursor, inside.breakpoint, control) if inside and inside.cause == "input" else inside

    def _again(self, number: int, breakpoint: Breakpoint, control: Control) -> Break | None:
        """Take a step again from its first turn, until this breakpoint holds."""
        self.leave()
        self.run.seek(number)
        others, self.breakpoints = self.breakpoints, (breakpoint,)
        try:
            return self._run_to(number + 1, control, passing=True)
        finally:
            self.breakpoints = others

    def _adopt(self, inner: Self) -> None:
        """A fault that is handed into a turn has been told of already, if it held before."""
        inner.breakpoints, inner._held_around = self.breakpoints, (*self._held_around, self._held_inside)
        reads, run = self.run.steps[self.run.cursor].reads, inner.run
        for each in self.breakpoints:
            if each in self._held_inside or any(self._was_told(each, key) for key in reads):
                names = (*inner.graph.inputs, *(inner.graph.weights if each in self._held_inside else ()))
                keys = (*map(Key, names), *(key for step in run.steps[: run.cursor] for key in step.results))
                inner._told |= {(each, key): run.record_of(key) for key in keys}

    def _test(self, breakpoint: Breakpoint, number: int, step: Step, control: Control) -> Iterator[Break]:
        for key in step.results:
            record = self.run.record_of(key)
            known = record.statistics.get(key) if record else None
            if step.calls and not (known and breakpoint.may_hold(key, known)):
                continue
            if not step.calls and breakpoint.is_everywhere and key.name in graph_of(self.run.model).consumers:
                continue  # The node only holds a weight. Like any other, that is blamed where it is read.
            try:
                spot = _spot(self.run, breakpoint, key, control, known)
            except ExpressionError as error:
                yield Break(
                    breakpoint, number, step, reason=f"It could not be tested on '{key}'. {error}", places=self.places
                )
                continue
            if spot:
                self._told[breakpoint, key] = record
                for held in self._held_around:
                    held.add(breakpoint)
                found = explained(self.run, Break(breakpoint, number, step, spot, places=self.places), control)
                if not (found.cause != "born" and found.source and self._was_told(breakpoint, found.source.key)):
                    yield found

    def _was_told(self, breakpoint: Breakpoint, key: Key) -> bool:
        return breakpoint.is_everywhere and self._told.get((breakpoint, key), False) is self.run.record_of(key)


def explained(run: Run, found: Break, control: Control) -> Break:
    """With its cause. The same condition is tested on what the step was given."""
    graph, step = graph_of(run.model), found.step
    if step.phase is Phase.FORWARD and (placed := _placed(run, found, control)):
        return placed
    operands = [key for key in step.reads if key.name in graph.values]
    weights = [key for key in operands if key.kind == "value" and key.name not in graph.data]
    if found.breakpoint.condition in ("zeros", "vanishing") and step.phase is Phase.BACKWARD:
        operands = [key for key in operands if key.kind == "gradient"]
    # A bias of zeros is no reason for an output of zeros.
    suspects = [key for key in operands if found.breakpoint.condition != "zeros" or key not in weights[1:]]
    for key in sorted(suspects, key=lambda key: key not in weights):
        try:
            source = _spot(run, found.breakpoint, key, control)
        except ExpressionError:
            continue
        if source:
            cause: Cause = "weight" if key in weights else "input"
            return replace(found, cause=cause, source=source, reason=f"It came in by the {cause} {source}.")
    if found.breakpoint.condition == "nan" and (overflow := _overflow(run, found, operands, weights, control)):
        return overflow
    if found.breakpoint.condition in ("nan", "above") and (largest := _largest(run, operands, control)):
        is_half = found.spot and getattr(run.read(found.spot.key, control), "dtype", None) == np.float16
        within = f", in float16, which ends at {np.finfo(np.float16).max:.0f}" if is_half else ""
        reason = f"It was born here{within}. The largest of what it was given is {largest}."
        return replace(found, cause="born", source=largest, reason=reason)
    return replace(found, cause="born", reason="It was born here: it holds for nothing that the step was given.")


def _placed(run: Run, found: Break, control: Control) -> Break | None:
    """If the node's arithmetic is not to blame: its output is a weight, was supplied, or was overridden."""
    assert found.spot
    name = found.spot.key.name
    if run.reached(before := Key(unoverridden(name))) and name not in run.given:
        with suppress(ExpressionError):
            if not _spot(run, found.breakpoint, before, control):
                return replace(found, cause="born", reason="It was born here, by an override of that value.")
    if name in run.given:
        return replace(found, cause="born", reason="It was born here, in what was supplied for that value.")
    if not found.step.calls:
        return replace(found, cause="weight", source=found.spot, reason="That is a weight, which the node only holds.")
    return None


def _spot(run: Run, breakpoint: Breakpoint, key: Key, control: Control, known: Statistics | None = None) -> Spot | None:
    """In a sequence, the first index is that of the tensor."""
    value: Any = run.read(key, control)
    if not isinstance(value, list):
        return _spot_in(value, breakpoint, key, known)
    spots = enumerate(_spot_in(each, breakpoint, key) for each in value)
    return next((replace(spot, element=(place, *spot.element)) for place, spot in spots if spot), None)


def _spot_in(array: Any, breakpoint: Breakpoint, key: Key, known: Statistics | None = None) -> Spot | None:
    """Sizes and indices are only tested by a breakpoint that names their node."""
    if not (isinstance(array, np.ndarray) and (is_number if breakpoint.node else is_float)(array.dtype)):
        return None
    element = breakpoint.offender(array) if breakpoint.may_hold(key, known or statistics(array)) else None
    return None if element is None else Spot.of(key, array, element)


def _overflow(run: Run, found: Break, operands: list[Key], weights: list[Key], control: Control) -> Break | None:
    """If a simulated precision made it: by rounding a weight or an input, or else the result."""
    precision, graph = run.alterations.precision.of(found.step.name), graph_of(run.model)
    if precision == FULL or found.step.phase is not Phase.FORWARD or not found.spot:
        return None
    beyond = f"beyond {precision}, which ends at {limits(np.dtype(PRECISIONS[precision]))[1]:.6g}"
    for key in (key for key in operands if key in weights or key.name in graph.inputs):
        array = run.read(key, control)
        are_floats = isinstance(array, np.ndarray) and is_float(array.dtype)
        if are_floats and not np.isfinite(narrow := rounded(array, precision)).all():
            cause: Cause = "weight" if key in weights else "input"
            source = Spot.of(key, array, first_fault(narrow))
            return replace(found, cause=cause, source=source, reason=f"It came in by the {cause} {source}, {beyond}.")
    if not run.reached(exact := Key(unrounded(found.spot.key.name))):
        return None
    true = run.read(exact, control)[(*found.spot.element, None)]
    if np.isfinite(true) and not np.isfinite(rounded(true, precision)):
        reason = f"It was born here: in float32 that element is {float(true[0]):.6g}, {beyond}."
        return replace(found, cause="born", source=_largest(run, weights, control), reason=reason)
    return None


def _largest(run: Run, keys: Iterable[Key], control: Control) -> Spot | None:
    spots = (_spot(run, Breakpoint("above", limit=0), key, control) for key in keys)
    return max(filter(None, spots), key=lambda spot: abs(spot.value), default=None)
