"""The run of the open model: where it stands, and the queue on which it keeps up with edits."""

import threading
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial

from PySide6.QtCore import QObject, QTimer, Signal

from netloupe.engine import (
    Control,
    EditError,
    Node,
    NodeError,
    Phase,
    Run,
)
from netloupe.engine.debugging.frames import Frame
from netloupe.engine.debugging.outcomes import RunChanges
from netloupe.engine.debugging.session import DebugSession, UpdateSettings
from netloupe.engine.debugging.watching import Break
from netloupe.engine.memory import default_budget
from netloupe.engine.operators.obstacles import obstacle
from netloupe.engine.running.alterations import Alterations
from netloupe.gui.state.breakpoints import Breakpoints
from netloupe.gui.state.document import Document
from netloupe.gui.state.feeder import Feeder
from netloupe.gui.state.kernels import Kernels
from netloupe.gui.state.news import changes_text
from netloupe.gui.state.selection import Selection
from netloupe.gui.state.showing import Show, show_outcome
from netloupe.gui.state.workers import Workers
from netloupe.io.inputs.feeds import MissingInput


class RunState(QObject):
    changed = Signal()
    """The run is at rest, with other values than before."""
    progressed = Signal()
    """The cursor may have moved. Also sent while the run is under way."""
    altered = Signal()
    """The precision, the overrides or the supplied values are others."""
    settings_changed = Signal()
    settings_chosen = Signal()
    """By the user, as opposed to recalled."""
    news = Signal(str)

    def __init__(self, workers: Workers, document: Document, selection: Selection) -> None:
        super().__init__(workers)
        self.update_settings, self.kernels, self.breakpoints = UpdateSettings(), Kernels(), Breakpoints(self)
        self.budget: int | None = None
        """The bytes of values to keep. None is half of the memory."""
        self.interruption = ""
        """Why the last command did not get where it was going."""
        self._failed_node: str | None = None
        self._announced: object = None
        self._ticked: object = None
        self._behind: DebugSession | None = None
        self._shown: threading.Event | None = None
        self._workers, self._document, self._selection = workers, document, selection
        self._compiler, self._queue = workers.queue("compiler"), workers.queue("run")
        self.feeder = Feeder(workers, self._queue, lambda session: DebugSession(session, self.budget))
        self._ticker = QTimer(self)
        self._ticker.timeout.connect(self._tick)
        self._queue.changed.connect(self._queue_changed)
        document.changed.connect(self._refresh)
        self.breakpoints.nan_wanted.connect(partial(self._look_back, afresh=True))

    @property
    def run(self) -> Run | None:
        return self.session.run if self.session else None

    @property
    def session(self) -> DebugSession | None:
        return self.feeder.session

    @property
    def stack(self) -> Sequence[Frame]:
        return self.session.stack if self.session else ()

    @property
    def innermost(self) -> Run | None:
        """The run that a step is taken in."""
        return stack[-1].run if (stack := self.stack) else None

    @property
    def is_inside(self) -> bool:
        return len(self.stack) > 1

    @property
    def alterations(self) -> Alterations:
        return self.session.alterations if self.session else Alterations()

    @property
    def paused(self) -> Break | None:
        return self.session.paused if self.session and not self.busy else None

    @property
    def cursor(self) -> int:
        return self.run.cursor if self.run else 0

    @property
    def busy(self) -> bool:
        return self._queue.busy

    @property
    def is_catching_up(self) -> bool:
        """With an edit of the graph."""
        return self._behind is not None

    @property
    def stuck_at(self) -> Node | None:
        """The node whose forward step has just failed."""
        step = self.run.next_step if self.run and self.interruption == "Failed" else None
        return step.node if step and (step.phase, step.name) == (Phase.FORWARD, self._failed_node) else None

    def cannot_run(self, node: Node) -> bool:
        """Mostly that is known on opening. Operands that have no meaning only show when its turn comes."""
        return bool(obstacle(node)) or node is self.stuck_at

    def start_compiler(self) -> None:
        self._compiler.submit(self.kernels.compile, activity="Starting")

    def reset(self) -> None:
        """Begin afresh with the document's model. If no input can be made up, that is said once it is run."""
        self._queue.stop()
        model, self.interruption, self._failed_node = self._document.model, "", None
        self._behind = self._shown = None
        self.feeder.reset(model)
        if problem := self.breakpoints.reset(model):
            self.news.emit(problem)
        self.feeder.start()
        self.feeder.fed.emit()
        self.changed.emit()

    def follow_graph(self, label: str, shown: threading.Event) -> None:
        """After an edit of the graph, come back to the same step. That waits until the edit is `shown`."""
        feed_again = self.feeder.pending
        self._queue.stop()
        # If edits follow each other quickly, the last session that got there is the one to go by.
        self._behind = old = self._behind or self.session
        self._shown = shown
        self.feeder.follow_graph()
        self.interruption, self._failed_node, settings = "", None, self.update_settings
        if not (old and (session := self.session) and (inputs := self.feeder.inputs)):
            return
        if feed_again:
            self._behind = None
            feed_again()
            return

        def start(control: Control) -> None:
            while not shown.wait(0.01):
                control.check()
            with suppress(MissingInput):
                inputs.start(session)

        def work(session: DebugSession, control: Control) -> str:
            changes = session.take_over(old, settings, control) if session.run else RunChanges()
            return "; ".join(filter(None, (label, changes_text(changes))))

        def arrived(news: str) -> None:
            self.progressed.emit()
            self._behind = None
            self.news.emit(news)

        self._queue.submit(start, lambda _: self.feeder.fed.emit(), self._failed)
        if old.run and old.run.cursor:
            self._submit(work, arrived, starts=False)
            self._look_back()
            self.plan(failed=lambda _: None)  # A model that has no loss can still run forward.
        else:
            self._behind = None

    def set_update_settings(self, settings: UpdateSettings) -> None:
        if settings != self.update_settings:
            self.update_settings = settings
            self.settings_changed.emit()
            self.settings_chosen.emit()

    def set_rate(self, rate: float) -> None:
        self.set_update_settings(
            replace(self.update_settings, minimizer=replace(self.update_settings.minimizer, rate=rate))
        )

    def plan(self, failed: Callable[[BaseException], object]) -> None:
        """Work out the backward and update steps, without taking any."""
        if (session := self.session) and (inputs := self.feeder.inputs):
            settings = self.update_settings

            def work(_: Control) -> None:
                inputs.start(session)
                session.plan(settings)

            self._queue.submit(work, failed=failed)

    def set_budget(self, nbytes: int | None) -> None:
        self.budget = nbytes
        if run := self.run:
            self._queue.submit(lambda _: setattr(run, "budget", default_budget() if nbytes is None else nbytes))

    def stop(self) -> None:
        if self.busy:
            self.interruption = "Stopped"
        self._queue.stop()
        self._document.interrupt()

    def _refresh(self) -> None:
        def work(session: DebugSession, control: Control) -> str:
            return changes_text(session.refresh(control))

        if self.session and (self.cursor or self.is_inside or (self.busy and not self.feeder.reading)):
            self._submit(work, lambda news: self.news.emit(news) if news else None, starts=False)
            self._look_back()

    def _look_back(self, *, afresh: bool = False) -> None:
        """Once the work that is under way is done, pause at any NaN that lies behind the cursor unseen."""
        session, breakpoints = self.session, self.breakpoints.for_nan
        if not (session and breakpoints and (self.cursor or self.is_inside or self.busy)) or self._document.held:
            return

        def work(session: DebugSession, control: Control) -> str:
            found = session.look_back(breakpoints, control, afresh=afresh)
            return f"Went back to '{found.step.name}', where NaN or Inf first shows" if found else ""

        def arrived(news: str) -> None:
            if news:
                self.interruption = ""
                self.news.emit(news)
                show_outcome(self._selection, session, Show.LAST_STEP)

        if not self.feeder.defers(partial(self._look_back, afresh=afresh)):
            self._submit(work, arrived, starts=False)

    def _submit(
        self, work: Callable[[DebugSession, Control], str], done: Callable[[str], object], *, starts: bool = True
    ) -> None:
        """`work` gives the news. With `starts`, feeds that have not been read yet are read first."""
        if not ((session := self.session) and (inputs := self.feeder.inputs)):
            return

        def in_turn(control: Control) -> str:
            with self.kernels.turn(control):
                if starts:
                    inputs.start(session)
                return work(session, control)

        self._queue.submit(in_turn, done, self._failed, "Running")

    def _failed(self, error: BaseException) -> None:
        # The commands that are queued behind this one would only fail in the same way.
        self._queue.stop()
        self.interruption = "" if isinstance(error, EditError) else "Failed"
        if isinstance(error, NodeError) and self.session and (node := self.session.graph.all_nodes.get(error.node)):
            self._failed_node = node.name
            self._selection.select_node(node)
        self._workers.failed.emit(error)

    def _tick(self) -> None:
        """Nothing moves while an edit of the graph is being drawn, or steps are planned. Redrawing would delay that."""
        run, before = self.innermost, self._ticked
        self._ticked = run and run.records
        if self._ticked is not before and (not self._shown or self._shown.is_set()):
            self.progressed.emit()

    def _queue_changed(self) -> None:
        self.progressed.emit()
        if not self.busy:
            self._ticker.stop()
            # Told here, since a change holds even if the work that followed it was stopped.
            if (what_ifs := self.session and self.session.what_ifs) != self._announced:
                self._announced = what_ifs
                self.altered.emit()
            self.changed.emit()
        elif not self._ticker.isActive():
            self._ticker.start(self._tick_milliseconds)

    @property
    def _tick_milliseconds(self) -> int:
        """Showing progress takes longer the more steps there are, and the run must still get most of the time."""
        graph = model.graph if (model := self._document.model) else None
        return 100 + max(len(self.run.steps) if self.run else 0, len(graph.nodes) if graph else 0) // 20
