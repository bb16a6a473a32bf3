"""The dialog that tells how to run a file that has no graph."""

from PySide6.QtCore import Qt
from PySide6.QtGui import QAction, QGuiApplication
from PySide6.QtWidgets import QWidget

from netloupe.gui.dialogs import Dialog
from netloupe.gui.widgets import theme
from netloupe.gui.widgets.controls import Label, Paragraph, button, column, frame, row
from netloupe.io.loading.state_dicts import EXPORT_LINES

BEFORE = (
    "This file holds tensors but no graph, so it cannot run alone. For a PyTorch model, run these three lines where "
    "the model is defined:"
)
AFTER = (
    "Then open model.pt2 as the graph. This checkpoint, and any other of the same model, is bound to it by name. "
    "A TorchScript or ONNX file serves too, if it keeps the names."
)


class HowToRun(Dialog):
    def __init__(self, parent: QWidget, bind: QAction) -> None:
        super().__init__(parent, "How to run it")
        self.lines = Label(EXPORT_LINES)
        self.lines.setFont(theme.font(12, mono=True))
        self.lines.setTextInteractionFlags(Qt.TextInteractionFlag.TextSelectableByMouse)
        self.copy = button("Copy the lines", self._copy)
        self.bind = button("Open the graph…", self.accept, "primary")
        self.accepted.connect(bind.trigger)
        code = frame("sheet", column(self.lines, margins=(12, 10, 12, 10)))
        ways = row(self.copy, None, button("Close", self.reject), self.bind)
        self.setLayout(column(Paragraph(BEFORE), code, Paragraph(AFTER), ways, margins=(18, 16, 18, 14), spacing=12))

    def _copy(self) -> None:
        QGuiApplication.clipboard().setText(f"{EXPORT_LINES}\n")
        self.copy.setText("Copied")
