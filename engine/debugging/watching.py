"""Running under breakpoints, and saying at a break where the fault comes from."""

from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import chain
from typing import Literal

import numpy as np

from netloupe.engine.arrays import Array, is_float, is_number, limits
from netloupe.engine.cancellation import Control
from netloupe.engine.debugging.breakpoints import Breakpoint, Element, first_fault
from netloupe.engine.expressions.evaluator import ExpressionError
from netloupe.engine.model.keys import Key, Phase
from netloupe.engine.model.records import Record
from netloupe.engine.model.statistics import Statistics, statistics
from netloupe.engine.running.alterations import FULL, PRECISIONS, rounded, unoverridden, unrounded
from netloupe.engine.running.program import graph_of
from netloupe.engine.running.run import Run
from netloupe.engine.running.steps import Step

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

    @property
    def title(self) -> str:
        where = f"{'the update of ' * (self.step.phase is Phase.UPDATE)}'{self.step.name}' ({self.step.op})"
        where += ", backward" * (self.step.phase is Phase.BACKWARD)
        if self.breakpoint.condition == "reached":
            return f"Breakpoint before {where}"
        return f"{self.breakpoint.wording} at {where}"

    def __str__(self) -> str:
        return " ".join(filter(None, (f"{self.title}{f': {self.spot}' if self.spot else ''}.", self.reason)))


class Watch:
    """Drives a run until a breakpoint holds. A fault pauses it once, not again at every node that hands it on."""

    def __init__(self, run: Run, breakpoints: Iterable[Breakpoint] = ()) -> None:
        self.run, self.breakpoints = run, tuple(breakpoints)
        self.paused: Break | None = None
        self._told: dict[tuple[Breakpoint, Key], Record | None] = {}
        """The results that a breakpoint has held for. An entry lapses once its step is taken again."""

    def run_to(self, cursor: int, control: Control | None = None) -> Break | None:
        """Like `Run.run_to`. A breakpoint that the run stands at already does not hold it there."""
        run, control = self.run, control or Control()
        first, last = run.cursor, min(cursor, len(run.steps))
        passing = first if first or last == 1 or (self.paused and self.paused.number == 0) else None
        self.paused = None
        for number in range(first, last):
            step = run.steps[number]
            covering = [each for each in self.breakpoints if each.covers(step)]
            if number != passing and (held := next((b for b in covering if b.condition == "reached"), None)):
                self.paused = Break(held, number, step)
                break
            control.report(number - first, last - first, step.name)
            with control.part(number - first, last - first):
                run.run_to(number + 1, control)
            if found := [found for each in covering for found in self._test(each, number, step, control)]:
                self.paused = found[0]
                break
        return self.paused

    def finish(self, phase: Phase = Phase.UPDATE, control: Control | None = None) -> Break | None:
        return self.run_to(self.run.end_of(phase), control)

    def check_again(self, control: Control | None = None) -> Break | None:
        """After an edit: whether the condition that paused the run still holds there."""
        if (old := self.paused) and old.breakpoint.condition != "reached":
            self.run.refresh(control)
            taken = self.run.steps[old.number : self.run.cursor][:1]  # A new plan may have taken the step away.
            again = (self._test(old.breakpoint, old.number, step, control or Control()) for step in taken)
            self.paused = next(chain.from_iterable(again), None)
        return self.paused

    def look_back(self, control: Control | None = None) -> Break | None:
        """Go back to the first NaN or Inf that a breakpoint holds for, among the results that it has yet to see.

        Those were computed before it was set, or anew after a change. The run must be up to date.
        """
        run, watching = self.run, [each for each in self.breakpoints if each.condition == "nan"]
        for number, record in sorted(run.records.items()) if watching else ():
            step = run.steps[number]
            for each in watching if record.has_faults else ():
                is_new = all(self._told.get((each, key)) is not record for key in step.results)
                if is_new and each.covers(step) and (found := [*self._test(each, number, step, control or Control())]):
                    run.seek(number + 1)
                    self.paused = found[0]
                    return self.paused
        return None

    def forget(self) -> None:
        """Let the faults that have paused the run do so again."""
        self._told.clear()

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
                yield Break(breakpoint, number, step, reason=f"It could not be tested on '{key}'. {error}")
                continue
            if spot:
                self._told[breakpoint, key] = record
                found = explained(self.run, Break(breakpoint, number, step, spot), control)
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
        reason = f"It was born here. The largest of what it was given is {largest}."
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
    """Sizes and indices are only tested by a breakpoint that names their node."""
    array = run.read(key, control)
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
        if is_float(array.dtype) and not np.isfinite(narrow := rounded(array, precision)).all():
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
