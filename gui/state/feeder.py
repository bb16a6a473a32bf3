"""Feeding the open model: reading other inputs on the run's queue, and starting a session on them."""

from collections.abc import Callable

from PySide6.QtCore import QObject, Signal

from netloupe.engine import Control, Model, Precision, SavedRun
from netloupe.engine.debugging.session import DebugSession
from netloupe.engine.running.alterations import Alterations
from netloupe.gui.state.inputs import RunInputs
from netloupe.gui.state.scan_window import ScanWindow
from netloupe.gui.state.workers import Job, TaskQueue, Workers
from netloupe.io.inputs.feeds import Feeds, Goal, MissingInput, free_sizes
from netloupe.io.inputs.remembering import remember


class Feeder(QObject):
    fed = Signal()
    switched = Signal(int)
    """Another session has taken the old one's place. With the step to come back to."""
    news = Signal(str)

    def __init__(self, workers: Workers, queue: TaskQueue, new_session: Callable[[Model], DebugSession]) -> None:
        super().__init__(workers)
        self.session: DebugSession | None = None
        self.inputs: RunInputs | None = None
        """What the session is fed. There are both or neither."""
        self._workers, self._queue, self._new_session = workers, queue, new_session
        self._feeding: Job | None = None
        self._deferred: list[Callable[[], None]] = []
        self._chosen = Feeds()
        """With those of inputs and outputs that an edit has dropped, for when it is undone."""

    @property
    def feeds(self) -> Feeds:
        return self.inputs.feeds if self.inputs else Feeds()

    @property
    def reading(self) -> bool:
        return self._queue.holds(self._feeding)

    def reset(self, model: Model | None) -> None:
        self.session, self.inputs, self._feeding, self._chosen = None, None, None, Feeds()
        if model and model.graph:
            self.session, self.inputs = self._new_session(model), RunInputs(model, Feeds())

    def follow_graph(self) -> None:
        """Another session, not yet started, with the same feeds and what-ifs."""
        if not ((old := self.session) and (fed := self.inputs)):
            return
        (session := self._new_session(old.model)).inherit(old)
        graph, names = session.graph, session.graph.names_from(old.graph)
        sources = {names.get(name, name): each for name, each in {**self._chosen.sources, **fed.feeds.sources}.items()}
        goals = {names.get(name, name): each for name, each in {**self._chosen.goals, **fed.feeds.goals}.items()}
        self._chosen = Feeds(sources, goals, sizes := {**self._chosen.sizes, **fed.feeds.sizes})
        feeds = Feeds(
            {name: each for name, each in sources.items() if name in graph.inputs},
            {name: each for name, each in goals.items() if name in graph.outputs},
            {name: each for name, each in sizes.items() if name in free_sizes(graph)},
        )
        if any(len(a) != len(b) for a, b in zip(vars(feeds).values(), vars(fed.feeds).values(), strict=True)):
            remember(session.model, feeds)
        self.session, self.inputs, self._feeding = session, fed.for_graph(feeds), None

    def start(self) -> None:
        """Reading the feeds needs no kernel, so it does not wait for the compiler."""
        if (session := self.session) and (inputs := self.inputs):
            self._queue.submit(lambda _: inputs.start(session), lambda _: self.fed.emit(), lambda _: self.fed.emit())

    def feed(
        self,
        feeds: Feeds,
        *,
        recalled: bool = False,
        replayed: SavedRun | None = None,
        window: ScanWindow | None = None,
        then: Callable[[], object] = lambda: None,
        otherwise: Callable[[], object] = lambda: None,
    ) -> None:
        """Use other inputs or targets, and come back to the same step. If they do not fit, nothing changes.

        The model remembers them, unless they were `recalled` from it: it then keeps the files that are missing today.
        """
        if not ((old := self.session) and (fed := self.inputs)):
            return
        session, inputs = self._new_session(old.model), RunInputs(old.model, feeds, replayed, window)
        session.alterations = Alterations(Precision.of_saved_run(replayed)) if replayed else old.alterations
        if (feeds.sources, feeds.sizes, replayed, window) == (
            fed.feeds.sources,
            fed.feeds.sizes,
            fed.replayed,
            fed.window,
        ):
            session.supplied = old.supplied

        def start(_: Control) -> str:
            try:
                inputs.start(session)
            except MissingInput as missing:  # The files that there are stay chosen, while the others are found.
                return missing.reason
            return ""

        def adopt(lack: str) -> None:
            dropped = [
                f"{goal.path.name} is no longer the target"
                for name, goal in self.feeds.goals.items()
                if goal.path and not feeds.goals.get(name, Goal()).path
            ]
            cursor = old.run.cursor if old.run and not (lack or window) else 0
            self.session, self.inputs, self._feeding = session, inputs, None
            self._queue.stop()
            if not recalled:
                remember(session.model, feeds)
            steps = [
                f"'{name}' is prepared: {each}" for name, each in feeds.preparations.items() if feeds.sources[name].path
            ]
            self.news.emit("; ".join(filter(None, [] if window else [lack, *steps, *dropped])))
            self.fed.emit()
            self.switched.emit(cursor)
            for command in deferred:
                command()
            then()

        def refused(error: BaseException) -> None:
            otherwise()
            if not old.run:  # It was stopped for these before it had started.
                self.start()
            self._workers.failed.emit(error)

        self._queue.stop()
        self._deferred = deferred = list[Callable[[], None]]()
        self._feeding = self._queue.submit(start, adopt, refused, "Reading the inputs")

    def defers(self, command: Callable[[], None]) -> bool:
        """A command that is given while other inputs are being read is meant for those, and waits for them."""
        waits = bool(self._feeding and self.reading and not self._feeding.control.stopped)
        if waits:
            self._deferred.append(command)
        return waits
