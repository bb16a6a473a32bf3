"""What the debugger's commands do to a run. No Qt: these methods are called on the run's queue, one at a time."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

import numpy as np

from netloupe.engine import (
    Break,
    Breakpoint,
    Control,
    InputError,
    Key,
    Minimizer,
    Model,
    NetloupeError,
    Objective,
    Phase,
    Run,
    SavedRun,
    Session,
    ValueType,
    Watch,
    infer_types,
)
from netloupe.engine.arrays import Array, is_float, is_number
from netloupe.engine.comparing.measures import difference
from netloupe.engine.debugging.breakpoints import Element
from netloupe.engine.debugging.scores import class_of, ranked
from netloupe.engine.editing import parse_index
from netloupe.engine.model.keys import LOSS
from netloupe.engine.objectives.activations import activation_of
from netloupe.engine.running.alterations import FULL, Alterations
from netloupe.engine.running.program import graph_of
from netloupe.gui.state.recipe import UpdateSettings
from netloupe.gui.widgets.wording import change_text, number_text
from netloupe.io import Sample, load_input
from netloupe.io.samples.feeds import Feeds
from netloupe.io.samples.targets import activation_shown

PICTURES, INTENSITY_STEPS = (".png", ".jpg", ".jpeg"), {"normalise", "mean", "std"}

Destination = Callable[[Run], int]
"""Where a command takes the cursor. It is worked out when its turn comes, so that quick key presses add up."""


@dataclass(frozen=True)
class Probe:
    """An element or region of a value, whose sum stands in for the loss."""

    value: str
    index: str
    """As between NumPy's brackets."""

    def __str__(self) -> str:
        return f"{'the sum of ' * (':' in self.index)}{self.value}[{self.index}]"


class Driver:
    """One model with one set of feeds. Methods that return text return news for the user, or nothing."""

    def __init__(self, model: Model, feeds: Feeds, replayed: SavedRun | None = None) -> None:
        """The inputs of `replayed` take the place of those of the feeds."""
        self.model, self.feeds, self.graph, self.replayed = model, feeds, graph_of(model), replayed
        self.session = Session(model)
        self.run: Run | None = None
        self.alterations = Alterations()
        self.budget: int | None = None
        self._watch: Watch | None = None
        self.samples: dict[str, Sample] = {}
        """The inputs as they are fed, and where in the world each lies."""
        self.targets: dict[str, Sample] = {}
        """The target files as prepared, by the name of their output."""
        self.inferred: dict[str, str | None] = {}
        """The activation that each of them calls for."""
        self.input_types: dict[str, ValueType] = {}
        self.loss: float | None = None
        self.supplied: dict[str, Array] = {}
        """What stands in for the outputs of nodes."""
        self.probe: Probe | None = None
        self.winners: dict[Key, Element] = {}
        """Where the highest score is, in each output that is a row of them."""
        self._planned: tuple[UpdateSettings, Probe | None] | None = None
        self._objectives: list[Objective] | None = None
        self._outputs: dict[str, Array] = {}
        self._seen = model.revision

    @property
    def chosen_loss(self) -> str | None:
        if self.feeds.goals and self._objectives:
            return self._objectives[0].loss
        return next((goal.loss for goal in self.feeds.losses.values()), None)

    @property
    def main_map(self) -> Key | None:
        """The first output, once it is computed, if it is a picture or a volume."""
        name = next(iter(self.graph.outputs), "")
        return Key(self.graph.outputs[name]) if getattr(self._outputs.get(name), "ndim", 0) > 3 else None

    def activation(self, output: str) -> str | None:
        loss = self.feeds.goals[output].loss if output in self.feeds.goals else None
        return activation_of(self.model, output, loss, partial(self.inferred.get, output))

    @property
    def summary(self) -> str:
        """Of what it is fed."""
        return self.replayed.name if self.replayed else self.feeds.summary(self.graph)

    @property
    def what_ifs(self) -> object:
        """Equal for as long as they are the same."""
        return self.alterations, {name: id(array) for name, array in self.supplied.items()}

    @property
    def paused(self) -> Break | None:
        return self._watch.paused if self._watch else None

    @property
    def caveat(self) -> str:
        """What about the inputs may make the outputs meaningless."""
        for name in () if self.replayed else self.graph.inputs:
            source = self.feeds.source(self.graph, name)
            if source.path is None and source.kind == "random":
                return f"No file is chosen for '{name}', so it is seeded random"
            is_picture = source.path and source.path.suffix.lower() in PICTURES
            is_raw = INTENSITY_STEPS.isdisjoint(source.preparation.texts())
            if is_picture and is_raw and name in self.samples and is_float(self.samples[name].array.dtype):
                return (
                    f"'{name}' runs from 0 to 1. If the model expects ImageNet's range or another, see Inputs (Ctrl+I)"
                )
        return ""

    def start(self) -> Run:
        """Read the feeds. This needs no kernel, so it does not wait for the compiler."""
        if self.run is None:
            self.samples = self._replayed_samples(self.replayed) if self.replayed else self.feeds.samples(self.model)
            arrays = {name: sample.array for name, sample in self.samples.items()}
            self.input_types = {name: ValueType(array.dtype, array.shape) for name, array in arrays.items()}
            if self.feeds.goals and all(goal.is_complete for goal in self.feeds.goals.values()):
                self._goals()
            run = self.session.start(arrays | self.supplied, budget=self.budget)
            if self.alterations != Alterations():
                run.alter(self.alterations.precision, self.alterations.overrides)
            self.run, self._watch = run, Watch(run)
        return self.run

    def alter(self, change: Callable[[Alterations], Alterations], control: Control) -> str:
        run, wanted = self.start(), change(self.alterations)
        for each in wanted.overrides:
            if each not in self.alterations.overrides:  # It is refused now if it does not fit, not in mid-run.
                each.applied(run.read(Key(self.graph.resolve(each.value)), control, ahead=True))
        run.alter(wanted.precision, wanted.overrides)
        before, self.alterations = self.alterations, run.alterations
        return self._catch_up(run, control, _taken_back(before, wanted))

    def withdraw(self, name: str, control: Control) -> str:
        (run := self.start()).withdraw(name)
        self.supplied = {each: array for each, array in self.supplied.items() if each != name}
        return self._catch_up(run, control, f"'{name}' is computed again, not taken from a file")

    def supply(self, name: str, path: Path, known: ValueType, control: Control) -> str:
        array = load_input(path, name, known).array
        self.start().supply(name, array)
        self.supplied = self.supplied | {name: array}
        return "; ".join(filter(None, (f"'{name}' is taken from {path.name}", self._catch_up(self.start(), control))))

    def plan(self, recipe: UpdateSettings) -> None:
        self.start()
        goals = self._goals_now()
        if not goals:
            raise InputError("There is no loss to differentiate: none of the model's outputs holds floats.")
        if self._planned != (recipe, self.probe):
            # An update from a probe would train the weights to make that one element small.
            self.start().plan(
                goals,
                None if self.probe else recipe.minimizer,
                frozen=recipe.frozen,
                batch_statistics=recipe.batch_statistics,
            )
            self._planned = recipe, self.probe
            self.loss = self.loss if self.start().reached(LOSS) else None

    def move(
        self,
        destination: Destination,
        recipe: UpdateSettings,
        needs_loss: bool,
        breakpoints: Sequence[Breakpoint],
        control: Control,
    ) -> str:
        run, watch = self.start(), self._watch
        assert watch
        if needs_loss:
            self.plan(recipe)
        else:
            with suppress(NetloupeError):  # A model that has no loss can still run forward.
                self.plan(recipe)
        cursor, had_loss = destination(run), run.reached(LOSS)
        try:
            if cursor <= run.cursor:
                watch.paused = None
            run.seek(cursor)
            run.refresh(control)
            watch.breakpoints = tuple(breakpoints)
            if watch.run_to(cursor, control):
                return ""
            if run.steps and run.next_step is None and run.steps[-1].phase is Phase.UPDATE:
                return self._measure_update(run, recipe.minimizer, control)
        finally:
            self._remember(run)
        faulty = next((number for number, record in sorted(run.records.items()) if record.has_faults), None)
        if faulty is not None and run.records[run.cursor - 1].has_faults:
            way = "" if any(each.condition == "nan" for each in breakpoints) else ". Break on NaN goes there"
            return f"NaN or Inf first shows at '{run.steps[faulty].name}'{way}"
        if run.reached(LOSS) and (needs_loss or not had_loss):
            if self.probe:
                return f"Backward from {self._goal_text()} = {run.loss:.5g}"
            return f"Loss {run.loss:.5g}: {self._goal_text()}"
        return self.caveat if run.cursor else ""

    def look_back(self, breakpoints: Sequence[Breakpoint], afresh: bool, control: Control) -> str:
        """`afresh` also goes back to a fault that has paused the run before."""
        if not (self.run and self._watch):
            return ""
        if afresh:
            self._watch.forget()
        self._watch.breakpoints = tuple(breakpoints)
        if not (found := self._watch.look_back(control)):
            return ""
        self._remember(self.run)
        return f"Went back to '{found.step.name}', where NaN or Inf first shows"

    def refresh(self, control: Control) -> str:
        """Bring the run up to date after an edit, and say what that did to the outputs."""
        if self.run is None or self.model.revision is self._seen:
            return ""
        history, now = self.model.history, self.model.revision
        is_undone = now in history and self._seen in history[history.index(now) :]
        return self._catch_up(self.run, control, f"Undone: {self._seen.label}" if is_undone else "")

    def _catch_up(self, run: Run, control: Control, taken_back: str = "") -> str:
        """What is taken back moves the outputs too, but to say by how much would read as if it still applied."""
        outputs, loss, paused = self._outputs, self.loss, self.paused
        run.refresh(control)
        self._remember(run)
        news = [taken_back]
        for name, old in outputs.items():
            news += (
                [_change(self.model, name, old, self._outputs[name], not taken_back)] if name in self._outputs else []
            )
        if loss is not None and self.loss is not None:
            news.append(f"loss {change_text(loss, self.loss)}")
        if paused and self._watch and not self._watch.check_again(control):
            news.append(f"No more {paused.breakpoint.wording} at '{paused.step.name}'")
        return "; ".join(filter(None, news))

    def _replayed_samples(self, saved: SavedRun) -> dict[str, Sample]:
        if missing := [name for name in self.graph.inputs if Key(name) not in saved.arrays]:
            raise InputError(f"The run '{saved.name}' holds no input '{missing[0]}': it was made with another model.")
        return {name: Sample(saved.arrays[Key(name)].read()) for name in self.graph.inputs}

    def _goals(self) -> list[Objective]:
        if self._objectives is None:
            types = infer_types(self.model, self.input_types)
            self._objectives, self.targets = self.feeds.objectives(self.graph, types, self.samples)
            self.inferred = {
                each.value: activation_shown(
                    target.array, types.get(self.graph.resolve(each.value), ValueType()), each.loss
                )
                for each in self._objectives
                if (target := self.targets.get(each.value))
            }
        return [replace(each, activation=self.activation(each.value)) for each in self._objectives]

    def _goals_now(self) -> list[Objective]:
        if not self.probe:
            return self._goals()
        if self._planned and self._planned[1] == self.probe and self.run:
            return list(self.run.objectives)
        return [Objective(self.probe.value, "sum", index=parse_index(self.probe.index))]

    def _goal_text(self) -> str:
        if self.probe:
            return str(self.probe)
        files = {name: goal.path.name for name, goal in self.feeds.goals.items() if goal.path}
        terms = dict.fromkeys(
            f"{each.loss} of {each.value}"
            if each.loss in ("sum", "mean")
            else f"{each.loss} against {files.get(each.value, 'zero')}"
            for each in self._goals()
        )
        return " + ".join(terms) + ("" if self.feeds.goals else ", as no target is chosen")

    def _measure_update(self, run: Run, minimizer: Minimizer, control: Control) -> str:
        """Take the pass again with the new weights: that gives the new loss, and the next update's gradients."""
        before = run.loss
        run.seek(run.end_of(Phase.BACKWARD))
        run.refresh(control)
        change = change_text(before, run.loss)
        return f"{minimizer.title} step at rate {minimizer.rate:g}: loss {change} ({self._goal_text()})"

    def _remember(self, run: Run) -> None:
        def up_to_date(key: Key) -> bool:
            return run.record_of(key) is not None

        self._outputs = {name: run.value(value) for name, value in self.graph.outputs.items() if up_to_date(Key(value))}
        rows = ((Key(self.graph.outputs[name]), ranked(self.model, name, each)) for name, each in self._outputs.items())
        self.winners = {key: next(iter(best)) for key, best in rows if best}
        self.loss, self._seen = run.loss if up_to_date(LOSS) and not self.probe else None, self.model.revision


def _taken_back(old: Alterations, new: Alterations) -> str:
    if gone := [each for each in old.overrides if each not in new.overrides]:
        return f"Took back the override of '{gone[0].value}'"
    was, now = old.precision, new.precision
    if was.default != now.default:
        return f"All nodes are in {FULL} again" if now.default == FULL and not now.nodes else ""
    return f"Back in {now.default}" if now.nodes.items() < was.nodes.items() else ""


def _change(model: Model, name: str, old: Array, new: Array, measured: bool) -> str:
    if not (isinstance(new, np.ndarray) and is_number(new.dtype) and old.shape == new.shape):
        return f"Output '{name}' was computed again" if measured else ""
    found = difference(new, old)
    if found.faults:
        return f"Output '{name}' {'is finite again' if np.isfinite(new).all() else 'holds NaN or Inf'}"
    if not measured:
        return ""
    if not found.unequal:
        return f"Output '{name}' did not change"
    was, now = (next(map(class_of, ranked(model, name, each)), None) for each in (old, new))
    overtaken = f", and is now highest at {now}, not {was}" if was != now else ""
    return f"Output '{name}' changed by up to {number_text(found.largest)}{overtaken}"
