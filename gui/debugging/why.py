"""The dialog that lays the reasons for a logit, a voxel or a region over the input."""

from collections.abc import Callable
from dataclasses import dataclass, replace

from PySide6.QtCore import Qt
from PySide6.QtWidgets import QWidget

from netloupe.engine import ArrayTensor, Control, Key, ValueType, grad_cam, hires_cam, layer_cam
from netloupe.engine.arrays import Array, is_float, shape_text
from netloupe.engine.debugging.saliency import Layers, embedding_of, logits_of, saliency, token_saliency
from netloupe.engine.editing import parse_index
from netloupe.gui.dialogs import Dialog
from netloupe.gui.state.question import Question
from netloupe.gui.state.workspace import Workspace
from netloupe.gui.widgets.controls import (
    Line,
    Paragraph,
    button,
    choice,
    column,
    connect_all,
    form,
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
    "cam": Method("Grad-CAM", "the regions that a layer counts for it", "layers", grad_cam),
    "layer-cam": Method("LayerCAM", "the cells of a layer that count for it", "layers", layer_cam),
    "hires-cam": Method("HiResCAM", "the same, less what counts against it", "layers", hires_cam),
    "gradient": Method("Input gradient", "how much each cell moves it", "inputs", saliency),
    "tokens": Method("Token gradient", "how much each token moves it", "tokens", token_saliency),
}
LAID_OVER = "It is laid over the input in the inspector."
ALL_ZERO = "The map is all zero: nothing here counts for it. Try another layer."


class WhyDialog(Dialog):
    """It stays open, so that layers can be tried one after another."""

    def __init__(self, parent: QWidget, workspace: Workspace, question: Question, shown: Callable[[], object]) -> None:
        for earlier in parent.findChildren(WhyDialog):
            earlier.close()
        super().__init__(
            parent, "Why this prediction?", Qt.WindowType.Tool
        )  # Such a window leaves its parent's keys working.
        self._workspace, self._shown, graph = workspace, shown, workspace.document.graph
        assert graph
        probe = replace(question.probe, value=logits_of(graph, question.probe.value))
        self._question = replace(question, probe=probe)
        self._queue = workspace.explanations
        types, layers = workspace.diagram.types, Layers.before(graph, probe.value, workspace.diagram.types)
        self._embeddings = {name: found for name in graph.inputs if (found := embedding_of(graph, name, types))}
        dtypes = {name: types.get(name, ValueType()).dtype for name in graph.inputs}
        self._sources = {
            "layers": {
                name: f"{graph.producers[name].name}   {shape_text(types.get(name, ValueType()).shape)}"
                for name in layers.names
            },
            "inputs": {name: name for name, dtype in dtypes.items() if dtype is None or is_float(dtype)},
            "tokens": {name: name for name in self._embeddings},
        }
        ids = ids_input(graph) if workspace.feeder.feeds.text else None
        self._usual = ids if ids in self._embeddings else layers.usual
        methods = {key: f"{each.title}: {each.tells}" for key, each in METHODS.items() if self._sources[each.at]}
        cam = "layer-cam" if layers.is_dense else "cam"
        self.method = choice("Method", methods, "tokens" if ids in self._embeddings else cam)
        self.chosen = spin_box("Class to explain", 0, max(0, question.classes - 1), question.chosen)
        self.source, self.note = choice("Layer or input", {}), Paragraph(role="caption")
        self.subject = Line()
        name = f", “{question.name_of(question.predicted)}”," if question.name_of else ""
        classes = row(self.chosen, Line(f"{question.predicted}{name} is predicted here", "muted"), spacing=10, grow=1)
        entries = form({"explain": self.subject, "class": classes, "by": self.method, "at": self.source})
        entries.setRowVisible(classes, question.axis is not None)
        ways = row(self.note, button("Close", self.close), grow=0)
        self.setLayout(column(entries, ways, margins=(18, 16, 18, 14), spacing=10))
        self.resize(470, 150)
        self.method.currentIndexChanged.connect(self._list)
        self.source.activated.connect(self._explain)
        self.chosen.valueChanged.connect(self._explain)
        self._queue.lend_to(self)
        workspace.opened.connect(self.close)
        connect_all(self._explain, workspace.feeder.fed, workspace.debugger.altered, workspace.document.changed)
        self._list()

    def _list(self) -> None:
        """The layer stays, so that methods can be compared at it."""
        method, before = METHODS.get(self.method.currentData()), self.source.currentData()
        self.source.clear()
        for name, text in self._sources[method.at].items() if method else ():
            self.source.addItem(text, name)
        self.source.setCurrentIndex(next((at for at in map(self.source.findData, (before, self._usual)) if at >= 0), 0))
        self._explain()

    def _explain(self) -> None:
        debugger, question = self._workspace.debugger, self._question.about(self.chosen.value())
        probe, source, method = question.probe, self.source.currentData(), METHODS.get(self.method.currentData())
        self.subject.setText(question.subject)
        if not (source and method and (run := debugger.run)):
            self.note.setText("" if source else "No input of this model has a gradient, or an embedding that has one.")
            return
        at = self._embeddings[source] if method.at == "tokens" else source

        def work(control: Control) -> tuple[Array, bool]:
            with debugger.kernels.turn(control):
                heat = method.compute(run, probe.value, parse_index(probe.index), at, control)
            return heat, bool(heat.any())

        def show(found: tuple[Array, bool]) -> None:
            self._workspace.exhibit(Key(source, "value", method.title), ArrayTensor.of(found[0]), question)
            where = "The inspector shows it for each token." if method.at == "tokens" else LAID_OVER
            self.note.setText(where if found[1] else ALL_ZERO)
            self._shown()

        self._queue.replace(work, show, lambda error: self.note.setText(str(error)), "Explaining")
