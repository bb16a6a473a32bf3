"""The inspector: a heading with the Value and Gradient switch, the pages, the figures and the expression box."""

from functools import partial

from PySide6.QtWidgets import QButtonGroup, QTabWidget, QWidget

from netloupe.engine.arrays import shape_text
from netloupe.gui.inspector.editor import Editor
from netloupe.gui.inspector.figures import Figures
from netloupe.gui.inspector.focus import Focus
from netloupe.gui.inspector.node_page import NodePage
from netloupe.gui.inspector.slices import SlicesPage
from netloupe.gui.inspector.sliders import Sliders
from netloupe.gui.inspector.table import TablePage
from netloupe.gui.look.widgets import Line, button, column, row
from netloupe.gui.look.wording import joined, size_text
from netloupe.gui.state.workspace import Workspace


class Inspector(QWidget):
    def __init__(self, workspace: Workspace) -> None:
        super().__init__()
        self._workspace = workspace
        self.focus = focus = Focus(workspace)
        self.title, self.subtitle = Line(role="title"), Line(role="muted")
        self.value = button("Value", partial(workspace.selection.show_gradient, False), "segment")
        self.gradient = button("Gradient", partial(workspace.selection.show_gradient, True), "segment")
        switch = QButtonGroup(self)
        for segment in (self.value, self.gradient):
            segment.setCheckable(True)
            switch.addButton(segment)

        self.slices = SlicesPage(focus, workspace.workers.lane("slices"))
        self.table, self.node = TablePage(focus), NodePage(workspace)
        self.tabs = QTabWidget()
        for page, name in ((self.slices, "Slices"), (self.table, "Table"), (self.node, "Node")):
            self.tabs.addTab(page, name)
        self.sliders, self.figures, self.editor = Sliders(focus), Figures(focus), Editor(focus, workspace.document)

        top = row(self.title, self.value, self.gradient, spacing=3, grow=0)
        heading = column(top, self.subtitle, margins=(14, 8, 14, 0), spacing=0)
        self.setLayout(layout := column(heading, self.tabs, self.sliders, self.figures, self.editor, spacing=0))
        layout.setStretch(1, 5)
        layout.setStretch(3, 2)
        self.setMinimumWidth(360)

        self.table.cells.typed.connect(workspace.document.edit)
        self.table.selected.connect(self.editor.index.setText)
        self.tabs.currentChanged.connect(self._refresh)
        focus.changed.connect(self._refresh)
        self._refresh()

    def _refresh(self) -> None:
        reading, selection, model = self.focus.reading, self._workspace.selection, self._workspace.document.model
        key, node = reading.key if reading else selection.key, selection.node
        tensor = model.tensors.get(key.name) if model and key else None
        if key and node and key.name in node.outputs and not tensor:
            name = node.name if node.name.endswith(node.op) else f"{node.name} / {node.op}"
            self.title.setText(str(key._replace(name=name if len(node.outputs) == 1 else key.name)))
        else:
            self.title.setText(str(key or (node.name if node else "Inspector")))
        if reading:
            array, encoding = reading.array, tensor.encoding if tensor and tensor.encoding != "plain" else None
            self.subtitle.setText(joined(str(array.dtype), shape_text(array.shape), size_text(array.nbytes), encoding))
        else:
            self.subtitle.setText(str(self._workspace.diagram.types.get(key.name, "")) if key else "")

        (self.gradient if selection.shows_gradient else self.value).setChecked(True)
        for segment in (self.value, self.gradient):
            segment.setVisible(bool(key and model and model.graph))
        shown = reading if self.tabs.currentWidget() is not self.node else None
        self.sliders.setVisible(shown is not None)
        self.figures.setVisible(bool(shown and shown.drawable))
        self.editor.setVisible(bool(shown and shown.editable))
