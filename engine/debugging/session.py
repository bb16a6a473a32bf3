"""The debugger: one run of a model, with its breakpoints, what-ifs and loss."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import partial

from netloupe.engine.arrays import Array
from netloupe.engine.cancellation import Control
from netloupe.engine.debugging.breakpoints import Breakpoint, Element
from netloupe.engine.debugging.carrying import carried_alterations, same_place
from netloupe.engine.debugging.frames import Frame
from netloupe.engine.debugging.outcomes import FirstFault, MoveOutcome, NewLoss, OutputChange, RunChanges, WeightUpdate
from netloupe.engine.debugging.scores import ranked
from netloupe.engine.debugging.watching import Break, Watch
from netloupe.engine.editing import parse_index
from netloupe.engine.errors import InputError, NetloupeError, NodeError
from netloupe.engine.model.graph import Graph
from netloupe.engine.model.keys import LOSS, Key, Phase
from netloupe.engine.objectives.losses import Objective
from netloupe.engine.objectives.minimizers import SGD, Minimizer
from netloupe.engine.running.alterations import Alterations
from netloupe.engine.running.program import graph_of
from netloupe.engine.running.run import Run
from netloupe.engine.running.session import Session

PLAIN_SGD = SGD(rate=0.01)

Destination = Callable[[Run], int]
"""Where a command takes the cursor. It is worked out when its turn comes, so that quick key presses add up."""


@dataclass(frozen=True)
class GradientProbe:
    """An element or region of a value, whose sum stands in for the loss."""

    value: str
    index: str
    """As between NumPy's brackets."""

    def __str__(self) -> str:
        return f"{'the sum of ' * (':' in self.index)}{self.value}[{self.index}]"


@dataclass(frozen=True)
class UpdateSettings:
    """How an update is made, by Minimize and by training alike."""

    minimizer: Minimizer = field(default=PLAIN_SGD)
    frozen: frozenset[str] = frozenset()
    batch_statistics: bool = False


class DebugSession:
    """Call `start` first, and then one command at a time. It serves the graph that the model has when it is made."""

    def __init__(self, session: Session, budget: int | None = None) -> None:
        self.model, self.graph, self.threads = session.model, graph_of(session.model), session.threads
        self.budget = budget
        self.alterations = Alterations()
        self.supplied: dict[str, Array] = {}
        """What stands in for the outputs of nodes. This and `alterations` can be set before the start."""
        self.probe: GradientProbe | None = None
        self.loss: float | None = None
        self.winners: dict[Key, Element] = {}
        """Where the highest score is, in each output that is a row of them."""
        self.session, self._seen = session, session.model.revision
        self._watch: Watch | None = None
        self._objectives: Callable[[], Sequence[Objective]] = tuple
        self._planned: tuple[UpdateSettings, GradientProbe | None] | None = None
        self._outputs: dict[str, Array] = {}

    @property
    def run(self) -> Run | None:
        return self._watch.run if self._watch else None

    @property
    def main_map(self) -> Key | None:
        """The first output, once it is computed, if it is a picture or a volume."""
        name = next(iter(self.graph.outputs), "")
        return Key(self.graph.outputs[name]) if getattr(self._outputs.get(name), "ndim", 0) > 3 else None

    @property
    def what_ifs(self) -> object:
        """Equal for as long as they are the same."""
        return self.alterations, {name: id(array) for name, array in self.supplied.items()}

    @property
    def paused(self) -> Break | None:
        return self._watch.paused if self._watch else None

    @property
    def stack(self) -> Sequence[Frame]:
        """The model's run, and then a frame for each body that it has stepped into."""
        return self._watch.stack if self._watch else ()

    def frame_of(self, body: Graph, control: Control) -> Frame | None:
        """The turn that the run is in, or else the last that it has taken. None if it has taken none."""
        frame: Frame | None = self._watch
        for node, name in self.graph.bodies.get(body, ()):
            if frame and frame.inner and frame.inner.graph is node.subgraphs[name]:
                frame = frame.inner
            elif frame:
                frame = frame.finished(node, node.subgraphs[name], control)
        return frame

    def start(self, inputs: Mapping[str, Array], objectives: Callable[[], Sequence[Objective]] = tuple) -> Run:
        """This needs no kernel. The `objectives` are asked for later, as a run can go forward without them."""
        run = self.session.start({**inputs, **self.supplied}, budget=self.budget)
        if self.alterations != Alterations():
            run.alter(self.alterations.precision, self.alterations.overrides)
        run.seed_bodies()
        self.alterations, self._objectives, self._watch = run.alterations, objectives, Watch(run)
        return run

    def alter(self, wanted: Alterations, control: Control) -> RunChanges:
        run = self._started.run
        for each in wanted.overrides:
            if each not in self.alterations.overrides:  # It is refused now if it does not fit, not in mid-run.
                home = self.graph.home_of(name := self.graph.resolve(each.value)) or self.graph
                if frame := self.frame_of(home, control):
                    each.applied(frame.run.read(Key(name), control, ahead=True))
        run.alter(wanted.precision, wanted.overrides)
        self.alterations = run.alterations
        return self._catch_up(control)

    def supply(self, name: str, array: Array, control: Control) -> RunChanges:
        self._started.run.supply(name, array)
        self.supplied = self.supplied | {name: array}
        return self._catch_up(control)

    def withdraw(self, name: str, control: Control) -> RunChanges:
        self._started.run.withdraw(name)
        self.supplied = {each: array for each, array in self.supplied.items() if each != name}
        return self._catch_up(control)

    def plan(self, settings: UpdateSettings) -> None:
        """Work out the backward and update steps, without taking any."""
        run = self._started.run
        if not (objectives := self._present_objectives(run)):
            raise InputError("There is no loss to differentiate: none of the model's outputs holds floats.")
        if self._planned != (settings, self.probe):
            # An update from a probe would train the weights to make that one element small.
            minimizer = None if self.probe else settings.minimizer
            run.plan(objectives, minimizer, frozen=settings.frozen, batch_statistics=settings.batch_statistics)
            self._planned = settings, self.probe
            self.loss = self.loss if run.reached(LOSS) else None

    def move(
        self,
        destination: Destination,
        breakpoints: Sequence[Breakpoint],
        control: Control,
        settings: UpdateSettings | None = None,
        *,
        needs_loss: bool = False,
    ) -> MoveOutcome:
        """Go forward or back among the model's own steps, or as far as a breakpoint lets it."""
        return self._move(partial(_go_to, destination), breakpoints, control, settings, needs_loss)

    def step_over(
        self,
        breakpoints: Sequence[Breakpoint],
        control: Control,
        settings: UpdateSettings | None = None,
        destination: Destination = lambda run: run.cursor + 1,
    ) -> MoveOutcome:
        """Take the next step of the innermost frame, or go to another place in it."""
        return self._move(lambda watch, control: watch.step(destination, control), breakpoints, control, settings)

    def step_back(
        self, breakpoints: Sequence[Breakpoint], control: Control, settings: UpdateSettings | None = None
    ) -> MoveOutcome:
        return self.step_over(breakpoints, control, settings, lambda run: run.cursor - 1)

    def step_into(
        self, breakpoints: Sequence[Breakpoint], control: Control, settings: UpdateSettings | None = None
    ) -> MoveOutcome:
        return self._move(Watch.step_into, breakpoints, control, settings)

    def step_out(
        self, breakpoints: Sequence[Breakpoint], control: Control, settings: UpdateSettings | None = None
    ) -> MoveOutcome:
        return self._move(Watch.step_out, breakpoints, control, settings)

    def run_to(
        self, node: str, breakpoints: Sequence[Breakpoint], control: Control, settings: UpdateSettings | None = None
    ) -> MoveOutcome:
        """To just before a node. For one in a body that is not run, to just after that body's node."""
        trails = (trail for body, trail in self.graph.bodies.items() if node in body.by_name)
        if node in self.graph.by_name or not (trail := next(trails, None)):
            return self.move(lambda run: run.before(node), breakpoints, control, settings)
        return self._move(partial(_go_inside, trail[0][0].name, node), breakpoints, control, settings)

    def _move(
        self,
        go: Callable[[Watch, Control], Break | None],
        breakpoints: Sequence[Breakpoint],
        control: Control,
        settings: UpdateSettings | None,
        needs_loss: bool = False,
    ) -> MoveOutcome:
        watch, run, settings = self._started, self._started.run, settings or UpdateSettings()
        try:
            self.plan(settings)
        except NetloupeError:
            if needs_loss:  # A model that has no loss can still run forward.
                raise
        had_loss, watch.breakpoints = run.reached(LOSS), tuple(breakpoints)
        try:
            if found := go(watch, control):
                return found
            if run.steps and run.next_step is None and run.steps[-1].phase is Phase.UPDATE:
                # The pass is taken again with the new weights: that gives the new loss, and the next gradients.
                before = run.loss
                run.seek(run.end_of(Phase.BACKWARD))
                run.refresh(control)
                return WeightUpdate(settings.minimizer, (before, run.loss))
        finally:
            self._remember(run)
        inner = watch.stack[-1].run
        if (latest := inner.records.get(inner.cursor - 1)) and latest.has_faults:
            return FirstFault(inner.steps[min(number for number, each in inner.records.items() if each.has_faults)])
        return NewLoss(run.loss) if run.reached(LOSS) and (needs_loss or not had_loss) else None

    def look_back(self, breakpoints: Sequence[Breakpoint], control: Control, *, afresh: bool = False) -> Break | None:
        """Go back to a fault that no breakpoint has seen; with `afresh`, also to one that has paused the run before."""
        if not (watch := self._watch):
            return None
        if afresh:
            watch.forget()
        watch.breakpoints = tuple(breakpoints)
        if found := watch.look_back(control):
            self._remember(watch.run)
        return found

    def refresh(self, control: Control) -> RunChanges:
        """Bring the run up to date after an edit of the weights."""
        history, now, seen = self.model.history, self.model.revision, self._seen
        if not self._watch or now is seen:
            return RunChanges()
        is_undone = now in history and seen in history[history.index(now) :]
        return replace(self._catch_up(control), undone=seen if is_undone else None)

    def inherit(self, old: "DebugSession") -> None:
        """Before the start, take the what-ifs of the session from before an edit of the graph."""
        graph, names = self.graph, self.graph.names_from(old.graph)
        self.alterations = carried_alterations(old.alterations, old.graph, graph)
        self.supplied = {
            new: each for name, each in old.supplied.items() if (new := names.get(name, name)) in graph.values
        }
        if old.probe and (value := names.get(old.probe.value, old.probe.value)) in graph.values:
            self.probe = replace(old.probe, value=value)

    def take_over(self, old: "DebugSession", settings: UpdateSettings, control: Control) -> RunChanges:
        """After the start, go to where that session stood. Only the steps that the edit has spoiled are taken again."""
        run, names = self._started.run, self.graph.names_from(old.graph)
        if not (old.run and old.run.cursor):
            return RunChanges()
        if old.run.cursor > old.run.end_of(Phase.FORWARD):  # Planning takes longer than most edits' steps do.
            with suppress(NetloupeError):  # The outputs may no longer fit their targets.
                self.plan(settings)
        run.take_over(old.run, same_place(old.run, run))
        self._outputs, self.loss = {names.get(name, name): each for name, each in old._outputs.items()}, old.loss
        try:
            return self._catch_up(control)
        except NodeError:
            run.seek(next(number for number in range(run.cursor + 1) if number not in run.records))
            raise

    @property
    def _started(self) -> Watch:
        assert self._watch, "The session has not been started."
        return self._watch

    def _catch_up(self, control: Control) -> RunChanges:
        watch, outputs, loss, paused = self._started, self._outputs, self.loss, self.paused
        watch.run.refresh(control)
        watch.catch_up(control)
        self._remember(watch.run)
        both = [name for name in outputs if name in self._outputs]
        return RunChanges(
            [OutputChange.of(self.model, name, outputs[name], self._outputs[name]) for name in both],
            None if loss is None or self.loss is None else (loss, self.loss),
            paused if paused and not watch.check_again(control) else None,
        )

    def _present_objectives(self, run: Run) -> Sequence[Objective]:
        if not self.probe:
            return self._objectives()
        if self._planned and self._planned[1] == self.probe:
            return list(run.objectives)
        return [Objective(self.probe.value, "sum", index=parse_index(self.probe.index))]

    def _remember(self, run: Run) -> None:
        def up_to_date(key: Key) -> bool:
            return run.record_of(key) is not None

        self._outputs = {name: run.value(value) for name, value in self.graph.outputs.items() if up_to_date(Key(value))}
        rows = ((Key(self.graph.outputs[name]), ranked(self.model, name, each)) for name, each in self._outputs.items())
        self.winners = {key: next(iter(best)) for key, best in rows if best}
        self.loss, self._seen = run.loss if up_to_date(LOSS) and not self.probe else None, self.model.revision


def _go_to(destination: Destination, watch: Watch, control: Control) -> Break | None:
    if (cursor := destination(run := watch.run)) <= run.cursor:
        watch.paused = None
        watch.leave()
    run.seek(cursor)
    run.refresh(control)
    return watch.run_to(cursor, control)


def _go_inside(owner: str, node: str, watch: Watch, control: Control) -> Break | None:
    """By a breakpoint of its own."""
    run, goal, others = watch.run, Breakpoint(node=node), watch.breakpoints
    is_at_owner = run.next_step is not None and run.next_step.name == owner
    if not is_at_owner and (found := _go_to(lambda run: run.before(owner), watch, control)):
        return found
    watch.breakpoints = (*others, goal)
    if (found := _go_to(lambda run: run.cursor + 1, watch, control)) and found.breakpoint is goal:
        watch.paused = None
    return watch.paused
