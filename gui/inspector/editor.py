"""The expression box, which edits the selected cells of a weight, or overrides those of a value."""

from collections.abc import Mapping

from PySide6.QtGui import QAction
from PySide6.QtWidgets import QMenu, QWidget

from netloupe.engine.editing.selections import sharing
from netloupe.gui.inspector.focus import Focus
from netloupe.gui.state import requests
from netloupe.gui.state.workspace import Workspace
from netloupe.gui.widgets.controls import Label, Line, button, column, field, frame, row

INDEX_TIP = (
    "As between NumPy's brackets, such as 0:4 or 2, :, 1; or a mask, such as abs(x) > 3.\nA selection fills it in."
)
EXPRESSION_TIP = 'A number, or an expression in x, the selected cells. t("name") is another tensor.'


class Editor(QWidget):
    def __init__(self, focus: Focus, workspace: Workspace, actions: Mapping[str, QAction]) -> None:
        super().__init__()
        self._focus, self._workspace, self._name = focus, workspace, ""
        self._selected, self._typing = "", False
        self.index = field("Cells to edit", "all cells", INDEX_TIP, mono=True)
        self.expression = field("Expression", "clip(x, -1, 1)", EXPRESSION_TIP, mono=True)
        self.apply, self.users = button("Apply", self._apply), Line(role="attention")
        self.apply.setEnabled(False)
        self.more, menu = button("More", lambda: None, "more"), QMenu(self)
        self.more.setToolTip("Ready operations, each with a preview")
        self.more.setMenu(menu)
        operations = [actions[requests.command_of(kind)] for kind in requests.ON_OFFER]
        menu.aboutToShow.connect(menu.clear)
        menu.aboutToShow.connect(lambda: menu.addActions([each for each in operations if each.isEnabled()]))
        line = row(self.index, Label("=", "muted"), self.expression, self.apply, self.more)
        line.setStretch(0, 1)
        line.setStretch(2, 1)
        self.setLayout(column(frame("rule"), column(self.users, line, margins=(14, 2, 14, 8), spacing=4)))
        self.expression.textChanged.connect(lambda text: self.apply.setEnabled(bool(text.strip())))
        self.expression.returnPressed.connect(self.apply.click)
        self.index.returnPressed.connect(self.apply.click)
        self.index.textEdited.connect(self._select)
        focus.changed.connect(self._describe)
        focus.changed.connect(self._retarget)
        focus.moved.connect(self._retarget)

    def _describe(self) -> None:
        reading = self._focus.reading
        weight = reading.key.name if reading and reading.is_weight else None
        self.apply.setText("Edit" if weight else "Override")
        self.apply.setToolTip(
            "Change the weight" if weight else "What if this value were so? Only what follows it is run again"
        )
        self.more.setVisible(bool(weight))
        self.users.setText(sharing(self._workspace.document.graph, weight) if weight else "")
        self.users.setVisible(bool(self.users.text()))

    def _retarget(self) -> None:
        name = self._focus.reading.key.name if self._focus.reading else ""
        if (name, self._focus.selected_index) != (self._name, self._selected):
            self._name, self._selected = name, self._focus.selected_index
            if not self._typing:
                self.index.setText(self._selected)
                self.index.setCursorPosition(0)

    def _select(self, index: str) -> None:
        self._typing = True
        self._focus.select_index(index)
        self._typing = False

    def _apply(self) -> None:
        requests.set_cells(self._workspace, self._name, self.index.text(), self.expression.text())
        # While the box has the focus, Ctrl+Z would undo the typing and not the edit.
        self.setFocus()
