"""The open graph as it is drawn, and the types of its values. Both are worked out on lanes."""

from collections.abc import Mapping

from PySide6.QtCore import QObject, Signal

from netloupe.engine import ValueType, infer_types
from netloupe.gui.graph.scene import Scene, known_types
from netloupe.gui.state.debugger import Debugger
from netloupe.gui.state.document import Document
from netloupe.gui.state.workers import Workers


class Diagram(QObject):
    laid_out = Signal()
    typed = Signal()

    def __init__(self, workers: Workers, document: Document, debugger: Debugger) -> None:
        super().__init__(workers)
        self.scene: Scene | None = None
        self.types: Mapping[str, ValueType] = {}
        self.expanded = False
        self._document, self._debugger = document, debugger
        self._layouts, self._inference = workers.lane("layout"), workers.lane("types")
        debugger.fed.connect(self._infer)

    def reset(self) -> None:
        model = self._document.model
        self.types = known_types(model, {}) if model else {}
        self._inference.stop()
        self._show(None)
        self._lay_out()

    def toggle_constants(self) -> None:
        self.expanded = not self.expanded
        self._lay_out()

    def _lay_out(self) -> None:
        self._layouts.stop()
        if graph := self._document.graph:
            expand = self.expanded
            self._layouts.submit(
                lambda control: Scene.of(graph, expand=expand, control=control), self._show, activity="Laying out"
            )

    def _infer(self) -> None:
        if driver := self._debugger.driver:
            model, inputs = driver.model, driver.input_types
            self._inference.replace(lambda _: known_types(model, infer_types(model, inputs)), self._label)

    def _show(self, scene: Scene | None) -> None:
        self.scene = scene
        self.laid_out.emit()

    def _label(self, types: Mapping[str, ValueType]) -> None:
        self.types = types
        self.typed.emit()
