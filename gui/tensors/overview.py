"""What takes the graph's place when the file is a bare checkpoint."""

from collections.abc import Mapping

from PySide6.QtGui import QAction
from PySide6.QtWidgets import QFrame

from netloupe.gui.look.widgets import CENTRE, Hint, Line, button, column, row
from netloupe.gui.look.wording import counted, joined, size_text
from netloupe.gui.state.workspace import Workspace

NO_GRAPH = (
    "This file holds tensors but no graph. You can inspect, edit and save them.\n"
    "To run them, open a graph whose weights have the same names."
)


class Overview(QFrame):
    def __init__(self, workspace: Workspace, actions: Mapping[str, QAction]) -> None:
        super().__init__()
        self.setProperty("role", "page")
        self._workspace, self._contents = workspace, Line(role="title")
        self._contents.setAlignment(CENTRE)
        offer = row(None, button("Open a graph for these weights…", actions["bind-graph"].trigger, "primary"), None)
        self.setLayout(column(None, self._contents, Hint(NO_GRAPH), offer, None, spacing=0))
        workspace.opened.connect(self._opened)

    def _opened(self) -> None:
        if model := self._workspace.document.model:
            size = size_text(sum(tensor.stored_bytes for tensor in model.tensors.values()))
            values = counted(sum(tensor.size for tensor in model.tensors.values()), "value")
            self._contents.setText(joined(counted(len(model.tensors), "tensor"), values, size))
