"""The expression box, which edits the selected cells of a weight."""

from PySide6.QtWidgets import QWidget

from netloupe.gui.inspector.focus import Focus
from netloupe.gui.look.widgets import Label, button, column, field, frame, row
from netloupe.gui.state.document import Document


class Editor(QWidget):
    def __init__(self, focus: Focus, document: Document) -> None:
        super().__init__()
        self._focus, self._document, self._name = focus, document, ""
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
        content = column(Label("Edit the selection", "caption"), line, margins=(14, 2, 14, 10), spacing=4)
        self.setLayout(column(frame("rule"), content))
        self.expression.textChanged.connect(lambda text: self.apply.setEnabled(bool(text.strip())))
        self.expression.returnPressed.connect(self.apply.click)
        self.index.returnPressed.connect(self.apply.click)
        focus.changed.connect(self._retarget)
        focus.moved.connect(self._retarget)

    def _retarget(self) -> None:
        name = self._focus.reading.key.name if self._focus.reading else ""
        if (name, self._focus.selected_index) != (self._name, self._selected):
            self._name, self._selected = name, self._focus.selected_index
            self.index.setText(self._selected)
            self.index.setCursorPosition(0)

    def _apply(self) -> None:
        self._document.edit(self._name, self.index.text(), self.expression.text())
        # While the box has the focus, Ctrl+Z would undo the typing and not the edit.
        self.setFocus()
