"""The bar of the inspector that lays the reasons for a logit, a voxel or a region over the input."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace

from PySide6.QtCore import Qt, Signal
from PySide6.QtGui import QKeyEvent
from PySide6.QtWidgets import QComboBox, QWidget

from netloupe.engine import ArrayTensor, Control, Key, grad_cam, hires_cam, layer_cam
from netloupe.engine.arrays import Array, is_float, shape_text
from netloupe.engine.debugging.saliency import Layers, embedding_of, logits_of, saliency, token_saliency
from netloupe.engine.editing import parse_index
from netloupe.engine.model.graph import UNKNOWN
from netloupe.gui.state.question import Question
from netloupe.gui.state.workspace import Workspace
from netloupe.gui.widgets.controls import (
    IconButton,
    Line,
    Paragraph,
    choice,
    column,
    connect_all,
    frame,
    row,
    spin_box,
)
from netloupe.io.inputs.text import ids_input


@dataclass(frozen=True)
class Method:
    title: str
    tells: str
    at: str
    """What it is taken at: "layers", "inputs" or "tokens"."""
    compute: Callable[..., Array]


METHODS = {
    "cam": Method("Grad-CAM", "The regions that a layer counts for it", "layers", grad_cam),
    "layer-cam": Method("LayerCAM", "The cells of a layer that count for it", "layers", layer_cam),
    "hires-cam": Method(
        "HiResCAM", "The cells of a layer that count for it, less what counts against it", "layers", hires_cam
    ),
    "gradient": Method("Input gradient", "How much each cell moves it", "inputs", saliency),
    "tokens": Method("Token gradient", "How much each token moves it", "tokens", token_saliency),
}
ALL_ZERO = "The map is all zero: nothing here counts for it. Try another layer."
NO_SOURCE = "No input of this model has a gradient, or an embedding that has one."


class WhyBar(QWidget):
    """It stays until it is closed, so that layers can be tried in turn, and the map follows edits and inputs."""

    explained = Signal()
    toggled = Signal()

    def __init__(self, workspace: Workspace) -> None:
        super().__init__()
        self._workspace, self._queue = workspace, workspace.explanations
        self._question: Question | None = None
        self.last: Question | None = None
        """It can be asked again from anywhere, until the graph or the input changes."""
        self._embeddings: dict[str, str] = {}
        self._sources: dict[str, dict[str, str]] = {}
        """By what a method is taken at: the values to choose from, and their titles."""
        self._usual: str | None = None
        self.subject, self.note = Line(), Paragraph(role="caption")
        self.method, self.source = choice("Method", {}), choice("Layer or input", {})
        self.method.setSizeAdjustPolicy(QComboBox.SizeAdjustPolicy.AdjustToContents)
        self.chosen = spin_box("Class to explain", 0, 0, 0, "The class to explain")
        self.chosen.setPrefix("class ")
        self.done = IconButton("close", "Stop explaining (Esc)", self.finish)
        top = row(Line("Why", "muted"), self.subject, self.chosen, self.done, grow=1)
        body = column(top, row(self.method, self.source, grow=1), self.note, margins=(14, 0, 14, 6), spacing=4)
        self.setLayout(column(frame("rule"), body, spacing=5))
        self.hide()
        self.method.activated.connect(self._list)
        self.source.activated.connect(self._explain)
        self.chosen.valueChanged.connect(self._explain)
        connect_all(self.finish, workspace.opened, workspace.document.graph_replaced)
        connect_all(self._forget, workspace.opened, workspace.document.graph_replaced, workspace.feeder.fed)
        workspace.selection.changed.connect(lambda: self.finish() if workspace.selection.shows_scan else None)
        connect_all(self._explain, workspace.feeder.fed, workspace.debugger.altered, workspace.document.changed)

    def ask(self, question: Question) -> None:
        workspace, graph, types = self._workspace, self._workspace.document.graph, self._workspace.diagram.types
        assert graph
        probe = replace(question.probe, value=logits_of(graph, question.probe.value))
        layers = Layers.before(graph, probe.value, types)
        self._embeddings = {name: found for name in graph.inputs if (found := embedding_of(graph, name, types))}
        dtypes = {name: types.get(name, UNKNOWN).dtype for name in graph.inputs}
        self._sources = {
            "layers": {
                name: f"{graph.producers[name].name}   {shape_text(types.get(name, UNKNOWN).shape)}"
                for name in layers.names
            },
            "inputs": {name: name for name, dtype in dtypes.items() if dtype is None or is_float(dtype)},
            "tokens": {name: name for name in self._embeddings},
        }
        ids = ids_input(graph) if workspace.feeder.feeds.text else None
        self._usual = ids if ids in self._embeddings else layers.usual
        usual = "tokens" if ids in self._embeddings else "layer-cam" if layers.is_dense else "cam"
        _fill(self.method, {key: each.title for key, each in METHODS.items() if self._sources[each.at]}, usual)
        self._question = None  # Nothing is explained while the class is set.
        self.chosen.setMaximum(max(0, question.classes - 1))
        self.chosen.setValue(question.chosen)
        self.chosen.setVisible(question.axis is not None)
        self._question = replace(question, probe=probe)
        self.source.clear()
        self.show()
        self.toggled.emit()
        self.method.setFocus()
        self._list()

    def finish(self) -> None:
        """The last map stays on show."""
        if self._question:
            self._question = None
            self._queue.stop()
            self.hide()
            self.toggled.emit()

    def keyPressEvent(self, event: QKeyEvent) -> None:
        if event.key() == Qt.Key.Key_Escape:
            self.finish()
        else:
            super().keyPressEvent(event)

    def _forget(self) -> None:
        self.last = None

    def _list(self) -> None:
        """The layer stays, so that methods can be compared at it."""
        method = METHODS.get(self.method.currentData())
        _fill(self.source, self._sources[method.at] if method else {}, self.source.currentData(), self._usual)
        self._explain()

    def _explain(self) -> None:
        if not self._question:
            return
        debugger, question = self._workspace.debugger, self._question.about(self.chosen.value())
        probe, source, method = question.probe, self.source.currentData(), METHODS.get(self.method.currentData())
        self.last = question
        self.subject.setText(question.subject)
        if not (source and method and (run := debugger.run)):
            self.note.setText("" if source else NO_SOURCE)
            return
        at = self._embeddings[source] if method.at == "tokens" else source

        def work(control: Control) -> tuple[Array, bool]:
            with debugger.kernels.turn(control):
                heat = method.compute(run, probe.value, parse_index(probe.index), at, control)
            return heat, bool(heat.any())

        def show(found: tuple[Array, bool]) -> None:
            self._workspace.exhibit(Key(source, "value", method.title), ArrayTensor.of(found[0]), question)
            self.note.setText(f"{method.tells}.{_prediction_text(question)}" if found[1] else ALL_ZERO)
            self.explained.emit()

        self._queue.replace(work, show, lambda error: self.note.setText(str(error)), "Explaining")


def _fill(box: QComboBox, options: Mapping[str, str], *wanted: str | None) -> None:
    """The first of the `wanted` that is among them is chosen."""
    box.clear()
    for key, text in options.items():
        box.addItem(text, key)
    box.setCurrentIndex(next((at for at in map(box.findData, wanted) if at >= 0), 0))


def _prediction_text(question: Question) -> str:
    if question.axis is None or question.chosen == question.predicted:
        return ""
    name = f", “{question.name_of(question.predicted)}”," if question.name_of else ""
    return f" Class {question.predicted}{name} was predicted here."
