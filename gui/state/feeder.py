"""Feeding the open model: reading other inputs on the run's queue, and starting a session on them."""

from collections.abc import Callable, Mapping

from PySide6.QtCore import QObject, Signal

from netloupe.engine import Control, Graph, Model, Precision, Run, SavedRun, Session
from netloupe.engine.debugging.session import DebugSession
from netloupe.engine.running.alterations import Alterations
from netloupe.engine.running.program import graph_of
from netloupe.gui.state.inputs import RunInputs
from netloupe.gui.state.scan_window import ScanWindow
from netloupe.gui.state.workers import Job, TaskQueue, Workers
from netloupe.io.inputs.feeds import Feeds, Goal, MissingInput, free_sizes
from netloupe.io.inputs.remembering import remember


class Feeder(QObject):
    fed = Signal()
    switched = Signal(object)
    """Another session has taken the old one's place. With the run whose step to come back to, or None."""
    news = Signal(str)

    def __init__(self, workers: Workers, queue: TaskQueue, new_session: Callable[[Session], DebugSession]) -> None:
        super().__init__(workers)
        self.session: DebugSession | None = None
        self.inputs: RunInputs | None = None
        """What the session is fed. There are both or neither."""
        self._workers, self._queue, self._new_session = workers, queue, new_session
        self._feeding: Job | None = None
        self._deferred: list[Callable[[], None]] = []
        self._again: Callable[[], None] | None = None
        self._chosen = Feeds()
        """With those of inputs and outputs that an edit has dropped, for when it is undone."""

    @property
    def feeds(self) -> Feeds:
        return self.inputs.feeds if self.inputs else Feeds()

    @property
    def reading(self) -> bool:
        return self._queue.holds(self._feeding)

    @property
    def pending(self) -> Callable[[], None] | None:
        """If other inputs are on their way, what asks for them again after an edit of the graph."""
        return self._again if self._feeding and self.reading and not self._feeding.control.stopped else None

    def reset(self, model: Model | None) -> None:
        self._again = None
        self.session, self.inputs, self._feeding, self._chosen = None, None, None, Feeds()
        if model and model.graph:
            self.session, self.inputs = self._new_session(Session(model)), RunInputs(model, Feeds())

    def follow_graph(self) -> None:
        """Another session, not yet started, with the same feeds and what-ifs."""
        if not ((old := self.session) and (fed := self.inputs)):
            return
        (session := self._new_session(old.session)).inherit(old)
        merged = {part: {**vars(self._chosen)[part], **each} for part, each in vars(fed.feeds).items()}
        self._chosen = _renamed(Feeds(**merged), session.graph.names_from(old.graph))
        feeds = _fitting(self._chosen, session.graph)
        if any(len(a) != len(b) for a, b in zip(vars(feeds).values(), vars(fed.feeds).values(), strict=True)):
            remember(session.model, feeds)
        self.session, self.inputs, self._feeding, self._again = session, fed.for_graph(feeds), None, None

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
        behind: Run | None = None,
    ) -> None:
        """Use other inputs or targets, and come back to the same step. If they do not fit, nothing changes.

        The model remembers them, unless they were `recalled` from it: it then keeps the files that are missing today.
        `behind` is the run from before an edit of the graph, if that has the step.
        """
        if not ((old := self.session) and (fed := self.inputs)):
            return
        session, inputs = self._new_session(old.session), RunInputs(old.model, feeds, replayed, window)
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
            self.session, self.inputs, self._feeding, self._again = session, inputs, None, None
            self._queue.stop()
            if not recalled:
                remember(session.model, feeds)
            steps = [
                f"'{name}' is prepared: {each}" for name, each in feeds.preparations.items() if feeds.sources[name].path
            ]
            self.news.emit("; ".join(filter(None, [] if window else [lack, *steps, *dropped])))
            self.fed.emit()
            self.switched.emit(None if lack or window else behind or old.run)
            for command in deferred:
                command()
            then()

        def refused(error: BaseException) -> None:
            otherwise()
            if not old.run:  # It was stopped for these before it had started.
                self.start()
            self._workers.failed.emit(error)

        def again() -> None:
            names = (graph := graph_of(old.model)).names_from(inputs.graph)
            self.feed(
                _fitting(_renamed(feeds, names), graph),
                recalled=recalled,
                replayed=replayed,
                window=window and window.in_graph(graph, names),
                then=then,
                otherwise=otherwise,
                behind=behind or old.run,
            )
            self._deferred += deferred

        self._queue.stop()
        self._deferred = deferred = list[Callable[[], None]]()
        self._again = again
        self._feeding = self._queue.submit(start, adopt, refused, "Reading the inputs")

    def defers(self, command: Callable[[], None]) -> bool:
        """A command that is given while other inputs are being read is meant for those, and waits for them."""
        if waits := self.pending is not None:
            self._deferred.append(command)
        return waits


def _renamed(feeds: Feeds, names: Mapping[str, str]) -> Feeds:
    sources = {names.get(name, name): each for name, each in feeds.sources.items()}
    return Feeds(sources, {names.get(name, name): each for name, each in feeds.goals.items()}, feeds.sizes)


def _fitting(feeds: Feeds, graph: Graph) -> Feeds:
    """Without what is meant for inputs, outputs and sizes that the graph lacks."""
    return Feeds(
        {name: each for name, each in feeds.sources.items() if name in graph.inputs},
        {name: each for name, each in feeds.goals.items() if name in graph.outputs},
        {name: each for name, each in feeds.sizes.items() if name in free_sizes(graph)},
    )
