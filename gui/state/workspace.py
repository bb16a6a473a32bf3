"""Everything that one window shows, wired together."""

from pathlib import Path

from PySide6.QtCore import QObject, Signal

from netloupe.engine import InputError, NetloupeError
from netloupe.engine.running.program import graph_of
from netloupe.gui.state.debugger import Debugger
from netloupe.gui.state.diagram import Diagram
from netloupe.gui.state.document import Document
from netloupe.gui.state.feeds import Feeds, Paths
from netloupe.gui.state.selection import Selection
from netloupe.gui.state.workers import Workers


class Workspace(QObject):
    opened = Signal()
    """Another model is open, and every part of the workspace knows."""
    news = Signal(str)

    def __init__(self, parent: QObject | None = None) -> None:
        super().__init__(parent)
        self.workers = Workers(self)
        self.selection = Selection(self)
        self.document = Document(self.workers)
        self.debugger = Debugger(self.workers, self.document, self.selection)
        self.diagram = Diagram(self.workers, self.document, self.debugger)
        self.document.opened.connect(self._reset)
        self.document.news.connect(self.news)
        self.debugger.news.connect(self.news)

    def open(
        self, path: Path, weights: Path | None = None, inputs: Paths | None = None, targets: Paths | None = None
    ) -> None:
        def feed() -> None:
            if (inputs or targets) and (model := self.document.model):
                try:
                    self.debugger.feed(Feeds.of_files(graph_of(model), inputs or {}, targets or {}))
                except NetloupeError as error:
                    self.workers.failed.emit(error)

        self.document.open(path, weights, feed)

    def bind_weights(self, weights: Path) -> None:
        if path := self.document.path:
            feeds = self.debugger.feeds
            self.document.open(path, weights, lambda: self.debugger.feed(feeds) if feeds != Feeds() else None)

    def feed_file(self, path: Path) -> None:
        try:
            if not (graph := self.document.graph):
                raise InputError(f"{path.name} is an input. Open a model with a graph first, then drop it on that.")
            self.debugger.feed(self.debugger.feeds.with_file(graph, path))
        except NetloupeError as error:
            self.workers.failed.emit(error)

    def select_value(self, name: str) -> None:
        self.selection.select_value(name, self.document.graph)

    def _reset(self) -> None:
        model = self.document.model
        assert model
        self.selection.set(None, None)
        self.diagram.reset()
        self.debugger.reset()
        self.news.emit("")
        self.opened.emit()
        if first := next(iter((model.graph and model.graph.inputs) or model.tensors), None):
            self.select_value(first)
