"""The top of the inspector: what is on show, and the switch between its value, gradient and difference."""

from functools import partial

from PySide6.QtWidgets import QWidget

from netloupe.engine import Key, Node
from netloupe.engine.arrays import is_float, shape_text
from netloupe.engine.memory import size_text
from netloupe.engine.model.graph import UNKNOWN
from netloupe.engine.objectives.state import resumable
from netloupe.engine.viewing.axes import Axes
from netloupe.gui.inspector.node_values import NodeValues
from netloupe.gui.inspector.reading import Reading
from netloupe.gui.state.workspace import Workspace
from netloupe.gui.widgets.controls import Line, NameLine, button, column, row
from netloupe.gui.widgets.shortening import around
from netloupe.gui.widgets.wording import joined, tooltip

SAVED = {"m": "Momentum", "v": "Variance", "vmax": "Largest variance"}


class Heading(QWidget):
    def __init__(self, workspace: Workspace) -> None:
        super().__init__()
        self._workspace, selection = workspace, workspace.selection
        self.title, self.subtitle = NameLine(partial(rival_titles, workspace), "title"), Line(role="muted")
        self.value = button("Value", self.show_value, "segment")
        self.diff = button("Diff", partial(selection.show_difference, True), "segment")
        self.gradient = button("Gradient", partial(selection.show_gradient, True), "segment")
        self.saved = {part: button(part, partial(selection.show_saved, part), "segment") for part in SAVED}
        for part, segment in self.saved.items():
            segment.setAccessibleName(SAVED[part])
            segment.setToolTip(f"{SAVED[part]}, as the minimizer keeps it for this weight")
        for segment in (self.value, self.gradient, self.diff, *self.saved.values()):
            segment.clicked.connect(self._offer_forms)
        self.node_values = NodeValues(workspace)
        top = row(self.title, self.value, self.gradient, self.diff, spacing=3, grow=0)
        below = row(self.subtitle, self.node_values, *self.saved.values(), spacing=3, grow=0)
        self.setLayout(column(top, below, margins=(14, 8, 14, 0), spacing=3))

    def show_value(self) -> None:
        self._workspace.selection.show_difference(False)
        self._workspace.selection.show_gradient(False)

    def refresh(self, reading: Reading | None) -> None:
        key = reading.key if reading else self._workspace.selection.key
        self.title.setText(reading.title if reading and reading.is_case else self._title(key))
        if reading:
            self.subtitle.setText(self._subtitle(reading))
        else:
            self.subtitle.setText(str(self._workspace.diagram.types.get(key.name, "")) if key else "")
        self._offer_forms()

    def _title(self, key: Key | None) -> str:
        selection, model = self._workspace.selection, self._workspace.document.model
        node = selection.node
        if not key:
            return node.name if node else "Inspector"
        if key in self._workspace.exhibits and self._workspace.explained:
            return str(key.part)
        if model and key.name in model.tensors:
            return str(key)
        outputs = model.graph.outputs.items() if model and model.graph else ()
        if output := next((name for name, value in outputs if value == key.name), None):
            return str(key._replace(name=output))
        if node and list(node.outputs) == [key.name]:
            return str(key._replace(name=selection.group.name if selection.group else node_title(node)))
        return str(key)

    def _subtitle(self, reading: Reading) -> str:
        array, key, model = reading.tensor, reading.key, self._workspace.document.model
        shape = f"{shape_text(array.shape)} {_layout_text(reading.axes)}".strip()
        if reading.explains:
            return joined(shape, f"at {key.name}")
        if reading.note:
            return joined(shape, reading.note)
        stored, encoding = model.tensors.get(key.name) if model else None, None
        if stored and stored.encoding != "plain" and key.kind == "value":
            encoding = f"stored as {stored.encoding} in {size_text(stored.stored_bytes)}"
        note = "drawn as magnitudes" if array.dtype.kind == "c" else None
        return joined(str(array.dtype), shape, size_text(array.size * array.dtype.itemsize), encoding, note)

    def _offer_forms(self) -> None:
        workspace, selection = self._workspace, self._workspace.selection
        key = selection.key or Key("")
        parts, dtype = self._saved_parts(key.name), workspace.diagram.types.get(key.name, UNKNOWN).dtype
        self.value.setChecked(key == Key(key.name) and not selection.shows_difference)
        self.diff.setChecked(selection.shows_difference)
        self.diff.setToolTip(tooltip(f"A, B and A − B (Ctrl+D), where B is {workspace.comparing.title}"))
        self.gradient.setChecked(selection.shows_gradient)
        for part, segment in self.saved.items():
            segment.setChecked(key.kind == "saved" and key.part == part)
            segment.setVisible(part in parts)
        for segment in (self.value, self.diff):
            segment.setVisible(bool(key.name))
        has_gradient = workspace.document.graph and (dtype is None or is_float(dtype))
        self.gradient.setVisible(bool(key.name and (has_gradient or selection.shows_gradient)))

    def _saved_parts(self, name: str) -> tuple[str, ...]:
        model, minimizer = self._workspace.document.model, self._workspace.debugger.update_settings.minimizer
        state, run = resumable(model.revision, minimizer) if model else None, self._workspace.debugger.run
        updated = self._workspace.diagram.extended and run and run.step_of(Key(name, "updated")) is not None
        return minimizer.auxiliary if updated or (state and name in state.auxiliary) else ()


def _layout_text(axes: Axes) -> str:
    """Such as NCHW, or the words that an operator has for them."""
    if all(axes.letters):
        return "".join(axes.letters)
    return "" if any(name.startswith("axis ") for name in axes.names) else f"({', '.join(axes.names)})"


def node_title(node: Node) -> str:
    return node.name if node.name.endswith(node.op) else f"{node.name} / {node.op}"


def rival_titles(workspace: Workspace) -> list[str]:
    """Those that the title must be told from, when it is too long to show whole."""
    selection, model, graph = workspace.selection, workspace.document.model, workspace.diagram.graph
    key, node = selection.key, workspace.selected_node
    if model and key and key.name in model.tensors:
        tensors = list(model.tensors)
        names = list(around(tensors, tensors.index(key.name)))
    elif graph and node:
        nodes = around(graph.nodes, graph.nodes.index(node))
        if selection.group:
            names = sorted({group.name for each in nodes for group in workspace.diagram.groups_around(each.name)})
        elif len(node.outputs) == 1 and key and key.name in node.outputs:
            names = [node_title(each) for each in nodes]
        else:
            names = [name for each in nodes for name in (*each.outputs, *each.inner_values)]
    else:
        return []
    return [str(key._replace(name=name)) if key else name for name in names]
