"""The commands that move the run, and the what-ifs that alter it."""

from collections.abc import Callable, Collection, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

from netloupe.engine import Breakpoint, Control, Override, Phase, Precision, Run, SavedRun, ValueType
from netloupe.engine.debugging.carrying import same_place
from netloupe.engine.debugging.outcomes import MoveOutcome
from netloupe.engine.debugging.session import DebugSession, Destination, GradientProbe, UpdateSettings
from netloupe.engine.running.alterations import Alterations
from netloupe.engine.running.program import graph_of
from netloupe.gui.state.breakpoints import ON_NAN
from netloupe.gui.state.document import Document
from netloupe.gui.state.news import changes_text, move_text, taken_back_text
from netloupe.gui.state.run_state import RunState
from netloupe.gui.state.selection import Selection, node_of
from netloupe.gui.state.showing import Show, show_outcome
from netloupe.gui.state.workers import Workers
from netloupe.io import load_input

Move = Callable[[DebugSession, Sequence[Breakpoint], Control, UpdateSettings], MoveOutcome]
ALL_FINITE = "No NaN or Inf in the forward pass"


class Debugger(RunState):
    def __init__(self, workers: Workers, document: Document, selection: Selection) -> None:
        super().__init__(workers, document, selection)
        self.feeder.switched.connect(self._come_back)

    @property
    def can_step(self) -> bool:
        return self.session is not None and (self.run is None or self.run.next_step is not None)

    @property
    def can_continue(self) -> bool:
        return self.can_step and (self.run is None or _end_of_pass(self.run) > self.cursor)

    def replay(self, saved: SavedRun) -> None:
        """Run forward on the inputs of a saved run, and in its precision."""
        self.feeder.feed(self.feeder.feeds, recalled=True, replayed=saved)
        self._move(_past_forward)

    def supply(self, name: str, path: Path, known: ValueType) -> None:
        """Take a node's output from a file, and go on to the end of the forward pass."""

        def work(session: DebugSession, control: Control) -> str:
            changes = session.supply(name, load_input(path, name, known).array, control)
            return "; ".join(filter(None, (f"'{name}' is taken from {path.name}", changes_text(changes))))

        def go_on(news: str) -> None:
            self._move(_past_forward, told=news)

        if not self.feeder.defers(partial(self.supply, name, path, known)):
            self._submit(work, go_on)

    def withdraw(self, name: str) -> None:
        def work(session: DebugSession, control: Control) -> str:
            return changes_text(session.withdraw(name, control), f"'{name}' is computed again, not taken from a file")

        if not self.feeder.defers(partial(self.withdraw, name)):
            self._submit(work, self.news.emit)
            self._look_back()

    def override(self, override: Override) -> None:
        self._alter(lambda old: replace(old, overrides=(*old.overrides, override)))

    def drop_override(self, override: Override) -> None:
        self._alter(lambda old: replace(old, overrides=tuple(each for each in old.overrides if each != override)))

    def set_precision(self, name: str) -> None:
        self._alter(lambda old: replace(old, precision=Precision(name)))

    def set_precision_of(self, nodes: Collection[str], name: str) -> None:
        def changed(old: Alterations) -> Alterations:
            default, chosen = old.precision.default, {**old.precision.nodes, **dict.fromkeys(nodes, name)}
            exceptions = {node: each for node, each in chosen.items() if each != default}
            return replace(old, precision=Precision(default, exceptions))

        self._alter(changed)

    def resume(self) -> None:
        self._move(_end_of_pass, Show.OUTCOME)

    def find_nan(self) -> None:
        """Pause at the first NaN or Inf of the forward pass, even if the run has gone past it."""

        def move(
            session: DebugSession, breakpoints: Sequence[Breakpoint], control: Control, settings: UpdateSettings
        ) -> MoveOutcome:
            behind = session.look_back([ON_NAN], control, afresh=True)
            return behind or session.move(_past_forward, breakpoints, control, settings)

        self.breakpoints.put(ON_NAN, replace(ON_NAN, enabled=False))
        self._command(move, Show.OUTCOME, unless_paused=ALL_FINITE)

    def complete_forward(self) -> None:
        """The selection stays, unless a breakpoint pauses the run."""
        if not self.run or self.cursor < self.run.end_of(Phase.FORWARD):
            self._move(_past_forward, Show.SAME)

    def step(self) -> None:
        self._command(DebugSession.step_over)

    def step_into(self) -> None:
        self._command(DebugSession.step_into)

    def step_out(self) -> None:
        self._command(DebugSession.step_out)

    def step_over(self, group_of: Callable[[str], Collection[str]]) -> None:
        """`group_of` gives the nodes that are folded together with one. It is called on the queue."""

        def beyond(run: Run) -> int:
            node = node_of(run.next_step, graph_of(run.model)) if run.next_step else None
            return run.after(group_of(node.name)) if node else run.cursor + 1

        self._command(partial(DebugSession.step_over, destination=beyond))

    def step_back(self) -> None:
        self._command(DebugSession.step_back)

    def run_to(self, node: str) -> None:
        self._command(lambda session, *how: session.run_to(node, *how))

    def go_to(self, cursor: int) -> None:
        """In the innermost frame."""

        def destination(run: Run) -> int:
            return max(cursor, self.stack[-1].first)

        self._command(partial(DebugSession.step_over, destination=destination), watched=False)

    def backward(self, probe: GradientProbe | None = None) -> None:
        """From the loss, or from a part of any value."""
        show = Show.INPUT_GRADIENT if probe else Show.GRADIENT
        self._move(lambda run: run.end_of(Phase.BACKWARD), show, needs_loss=True, probe=probe)

    def minimize(self) -> None:
        self._move(lambda run: len(run.steps), Show.SAME, needs_loss=True)

    def restart(self) -> None:
        self._queue.stop()
        if session := self.session:
            self._queue.submit(lambda _: setattr(session, "probe", None))
        self._move(lambda _: 0, watched=False)

    def _move(
        self,
        destination: Destination,
        show: Show = Show.LAST_STEP,
        *,
        needs_loss: bool = False,
        probe: GradientProbe | None = None,
        watched: bool = True,
        told: str = "",
    ) -> None:
        """With `needs_loss`, the backward pass starts from `probe` or else the loss; without, from where it did."""

        def move(
            session: DebugSession, breakpoints: Sequence[Breakpoint], control: Control, settings: UpdateSettings
        ) -> MoveOutcome:
            if needs_loss:
                session.probe = probe
            return session.move(destination, breakpoints, control, settings, needs_loss=needs_loss)

        self._command(move, show, watched=watched, told=told)

    def _command(
        self, move: Move, show: Show = Show.LAST_STEP, *, watched: bool = True, told: str = "", unless_paused: str = ""
    ) -> None:
        """`told` takes the place of the news. `unless_paused` goes before it, if no breakpoint has held."""
        if not ((session := self.session) and (inputs := self.feeder.inputs)):
            return
        if self.feeder.defers(
            partial(self._command, move, show, watched=watched, told=told, unless_paused=unless_paused)
        ):
            return
        settings, breakpoints, self.interruption = self.update_settings, self.breakpoints.all if watched else (), ""
        self._document.interrupt()
        self._behind = None

        def work(session: DebugSession, control: Control) -> str:
            outcome = move(session, breakpoints, control, settings)
            news = move_text(outcome, session, inputs, any(each.condition == "nan" for each in breakpoints))
            return ". ".join(filter(None, ("" if session.paused else unless_paused, news)))

        def arrived(news: str) -> None:
            if news or show is not Show.SAME:
                self.news.emit(told or news)
            show_outcome(self._selection, session, show)

        self._submit(work, arrived)

    def _come_back(self, old: Run | None) -> None:
        self.interruption, self._behind = "", None
        if old and old.cursor:
            self._move(partial(same_place, old), Show.SAME, watched=False)
            self._look_back()

    def _alter(self, change: Callable[[Alterations], Alterations]) -> None:
        def work(session: DebugSession, control: Control) -> str:
            wanted = change(before := session.alterations)
            return changes_text(session.alter(wanted, control), taken_back_text(before, wanted))

        if self.session and not self.feeder.defers(partial(self._alter, change)):
            self._document.interrupt()
            self._submit(work, self.news.emit)
            self._look_back()


def _end_of_pass(run: Run) -> int:
    """Continue never starts on the updates by itself, since they change the weights."""
    ends = (run.end_of(Phase.FORWARD), run.end_of(Phase.BACKWARD))
    return next((end for end in ends if end > run.cursor), run.cursor if run.cursor == ends[1] else len(run.steps))


def _past_forward(run: Run) -> int:
    return max(run.cursor, run.end_of(Phase.FORWARD))
