"""The dialog that lays the reasons for a logit, a voxel or a region over the input."""

from collections.abc import Callable
from dataclasses import replace

from PySide6.QtCore import Qt
from PySide6.QtWidgets import QDialog, QFormLayout, QWidget

from netloupe.engine import ArrayTensor, Control, Key, ValueType, grad_cam
from netloupe.engine.arrays import Array, is_float, shape_text
from netloupe.engine.debugging.saliency import Layers, embedding_of, logits_of, saliency, token_saliency
from netloupe.engine.editing import parse_index
from netloupe.gui.look.widgets import Label, Line, button, choice, column, row
from netloupe.gui.state.driver import Probe
from netloupe.gui.state.workspace import Workspace

METHODS = {
    "cam": "Grad-CAM: the regions that a layer counts for it",
    "gradient": "Input gradient: how much each cell moves it",
    "tokens": "Token gradient: how much each token moves it",
}
MAPS: dict[str, Callable[..., Array]] = {"cam": grad_cam, "gradient": saliency, "tokens": token_saliency}
LAID_OVER = "It is laid over the input in the inspector."
ALL_ZERO = "The map is all zero: nothing here counts for it. Try another layer."


class WhyDialog(QDialog):
    """It stays open, so that layers can be tried one after another."""

    def __init__(self, parent: QWidget, workspace: Workspace, probe: Probe, shown: Callable[[], object]) -> None:
        for earlier in parent.findChildren(WhyDialog):
            earlier.close()
        super().__init__(parent, Qt.WindowType.Tool)  # Such a window leaves its parent's keys working.
        self.setWindowTitle("Why this prediction?")
        self.setAttribute(Qt.WidgetAttribute.WA_DeleteOnClose)
        self._workspace, self._shown, graph = workspace, shown, workspace.document.graph
        assert graph
        self._probe = probe = replace(probe, value=logits_of(graph, probe.value))
        self._lane = workspace.explanations
        types, layers = workspace.diagram.types, Layers.before(graph, probe.value, workspace.diagram.types)
        self._embeddings = {name: found for name in graph.inputs if (found := embedding_of(graph, name, types))}
        dtypes = {name: types.get(name, ValueType()).dtype for name in graph.inputs}
        self._sources = {
            "cam": {
                name: f"{graph.producers[name].name}   {shape_text(types.get(name, ValueType()).shape)}"
                for name in layers.names
            },
            "gradient": {name: name for name, dtype in dtypes.items() if dtype is None or is_float(dtype)},
            "tokens": {name: name for name in self._embeddings},
        }
        self._usual = layers.usual
        self.method = choice("Method", {key: text for key, text in METHODS.items() if self._sources[key]})
        self.source, self.note = choice("Layer or input", {}), Label(role="caption")
        self.note.setWordWrap(True)
        form = QFormLayout()
        form.setSpacing(8)
        subject = Line(str(probe))
        for title, part in (("explain", subject), ("by", self.method), ("at", self.source)):
            form.addRow(Label(title, "muted"), part)
        self.setLayout(
            column(form, row(self.note, button("Close", self.close), grow=0), margins=(18, 16, 18, 14), spacing=10)
        )
        self.resize(470, 150)
        self.method.currentIndexChanged.connect(self._list)
        self.source.activated.connect(self._explain)
        self._lane.lend_to(self)
        workspace.opened.connect(self.close)
        for signal in (workspace.debugger.fed, workspace.debugger.altered, workspace.document.changed):
            signal.connect(self._explain)
        self._list()

    def _list(self) -> None:
        method = self.method.currentData()
        self.source.clear()
        for name, text in self._sources.get(method, {}).items():
            self.source.addItem(text, name)
        self.source.setCurrentIndex(max(0, self.source.findData(self._usual)))
        self._explain()

    def _explain(self) -> None:
        debugger, probe = self._workspace.debugger, self._probe
        source, method = self.source.currentData(), self.method.currentData()
        if not (source and (run := debugger.run)):
            self.note.setText("" if source else "No input of this model has a gradient, or an embedding that has one.")
            return
        at = self._embeddings[source] if method == "tokens" else source

        def work(control: Control) -> tuple[Array, bool]:
            with debugger.kernels.turn(control):
                heat = MAPS[method](run, probe.value, parse_index(probe.index), at, control)
            return heat, bool(heat.any())

        def show(found: tuple[Array, bool]) -> None:
            title = "Grad-CAM" if method == "cam" else "Saliency"
            self._workspace.exhibit(Key(source, "value", title), ArrayTensor.of(found[0]), probe)
            where = "The inspector plots it for each token." if method == "tokens" else LAID_OVER
            self.note.setText(where if found[1] else ALL_ZERO)
            self._shown()

        self._lane.replace(work, show, lambda error: self.note.setText(str(error)), "Explaining")
