"""The expression box, which edits the selected cells of a weight, or overrides those of a value."""

from PySide6.QtWidgets import QWidget

from netloupe.gui.inspector.focus import Focus
from netloupe.gui.look.widgets import Label, button, column, field, frame, row
from netloupe.gui.state.workspace import Workspace


class Editor(QWidget):
    def __init__(self, focus: Focus, workspace: Workspace) -> None:
        super().__init__()
        self._focus, self._workspace, self._name = focus, workspace, ""
        self._selected = ""
        self.index = field("Cells to edit", "all cells", mono=True)
        self.index.setToolTip("As between NumPy's brackets, such as 0:4 or 2, :, 1. A selection fills it in.")
        self.expression = field("Expression", "clip(x, -1, 1)", mono=True)
        self.expression.setToolTip('A number, or an expression in x, the selected cells. t("name") is another tensor.')
        self.apply = button("Apply", self._apply)
        self.apply.setEnabled(False)
        line = row(self.index, Label("=", "muted"), self.expression, self.apply)
        line.setStretch(0, 1)
        line.setStretch(2, 1)
        line.setContentsMargins(14, 2, 14, 8)
        self.setLayout(column(frame("rule"), line))
        self.expression.textChanged.connect(lambda text: self.apply.setEnabled(bool(text.strip())))
        self.expression.returnPressed.connect(self.apply.click)
        self.index.returnPressed.connect(self.apply.click)
        focus.changed.connect(self._retarget)
        focus.moved.connect(self._retarget)

    def _retarget(self) -> None:
        is_weight = bool(self._focus.reading and self._focus.reading.is_weight)
        self.apply.setText("Edit" if is_weight else "Override")
        self.apply.setToolTip(
            "Change the weight" if is_weight else "What if this value were so? Only what follows it is run again"
        )
        name = self._focus.reading.key.name if self._focus.reading else ""
        if (name, self._focus.selected_index) != (self._name, self._selected):
            self._name, self._selected = name, self._focus.selected_index
            self.index.setText(self._selected)
            self.index.setCursorPosition(0)

    def _apply(self) -> None:
        self._workspace.set_cells(self._name, self.index.text(), self.expression.text())
        # While the box has the focus, Ctrl+Z would undo the typing and not the edit.
        self.setFocus()
