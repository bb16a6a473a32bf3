"""Keeps the graph on show in step with the call stack and the selection, and finds the run that holds its values."""

from PySide6.QtCore import QObject, Signal

from netloupe.engine import Graph, Key, Run
from netloupe.engine.debugging.frames import Frame
from netloupe.gui.state.debugger import Debugger
from netloupe.gui.state.diagram import Diagram
from netloupe.gui.state.document import Document
from netloupe.gui.state.selection import Selection
from netloupe.gui.state.workers import Workers


class Frames(QObject):
    changed = Signal()

    def __init__(
        self, workers: Workers, document: Document, debugger: Debugger, diagram: Diagram, selection: Selection
    ) -> None:
        super().__init__(workers)
        self.shown: Frame | None = None
        """Of the body on show: the turn that the run is in, or else the last that it has taken."""
        self._document, self._debugger, self._diagram, self._selection = document, debugger, diagram, selection
        self._queue = workers.queue("frames")
        self._position: list[tuple[object, int]] = []
        self._selected: object = None
        debugger.changed.connect(self._follow_cursor)
        diagram.went.connect(self._find)
        selection.changed.connect(self._follow_selection)

    def frame_for(self, key: Key) -> Frame | None:
        """A weight's gradient is the model's own, but for a turn's share while that turn is stepped through."""
        stack, model = self._debugger.stack, self._document.model
        shown = [self.shown] if self.shown else []
        if model and key.name in model.tensors:
            holders = [each for each in shown if each in stack and each.run.reached(key)]
        else:
            holders = [each for each in (*shown, *stack) if each.graph.home_of(key.name) is each.graph]
        return next(iter((*holders, *stack)), None)

    def run_for(self, key: Key) -> Run | None:
        return frame.run if (frame := self.frame_for(key)) else None

    def show(self, graph: Graph) -> None:
        if (whole := self._document.graph) and graph is not self._diagram.graph:
            self._diagram.go(whole.bodies.get(graph, ()))

    def _follow_cursor(self) -> None:
        stack = self._debugger.stack
        before, self._position = self._position, [(each.places, each.run.cursor) for each in stack]
        if stack and before != self._position and max(len(before), len(stack)) > 1:
            self.show(stack[-1].graph)
        self._find()

    def _follow_selection(self) -> None:
        selection, whole, shown = self._selection, self._document.graph, self._diagram.graph
        node, name = selection.node, selection.key.name if selection.key else ""
        before, self._selected = self._selected, (node, name)
        if not (whole and shown and whole.bodies) or before == self._selected or selection.in_passing:
            return
        if node:
            home = next((each for each in (shown, whole, *whole.bodies) if each.by_name.get(node.name) is node), None)
        else:
            home = shown.home_of(name) or whole.home_of(name)
        if home:
            self.show(home)

    def _find(self) -> None:
        session, graph = self._debugger.session, self._diagram.graph if self._diagram.trail else None
        self._queue.stop()
        found = next((each for each in self._debugger.stack if each.graph is graph), None)
        if found or not (session and graph and self.shown and self.shown.graph is graph):
            self._set(found)
        if session and graph and not found and not self._debugger.busy:
            # If it fails, the run has moved meanwhile, and will be looked at again.
            self._queue.submit(lambda control: session.frame_of(graph, control), self._set, lambda _: self._set(None))

    def _set(self, frame: Frame | None) -> None:
        if frame is not self.shown:
            self.shown = frame
            self._diagram.show_inner(frame.run if frame else None)
            self.changed.emit()
