"""What the window shows while nothing is open."""

from collections.abc import Callable, Mapping

from PySide6.QtCore import Qt
from PySide6.QtGui import QAction
from PySide6.QtWidgets import QFrame, QPushButton, QWidget

from netloupe.gui.files.recent import Opening, Recent
from netloupe.gui.widgets import theme
from netloupe.gui.widgets.controls import CENTRE, RIGHT, Hint, Label, Line, button, column, frame, refill, row
from netloupe.gui.widgets.wording import tooltip

WIDTH, MOST_SHOWN = 560, 6
OPENS = (
    "Or drop a file here.\n"
    "Models: ONNX, PyTorch (.pt2, TorchScript), Keras, TVM JSON, MXNet, MNN, Paddle Lite\n"
    "Checkpoints: ccv and Draw Things, PyTorch, safetensors, NumPy"
)


class Welcome(QFrame):
    def __init__(self, actions: Mapping[str, QAction], recent: Recent, reopen: Callable[[Opening], object]) -> None:
        super().__init__()
        self.setProperty("role", "page")
        self._recent, self._reopen = recent, reopen
        self.files: list[QPushButton] = []
        logo, name = Label(), Label("Netloupe", "hero")
        logo.setPixmap(theme.logo().pixmap(72))
        for label in (logo, name):
            label.setAlignment(CENTRE)
        self.open = button("Open a model…", actions["open"].trigger, "primary")
        self.example = button("Try the example: a 3D U-Net", actions["example"].trigger)
        self.scans = button("Try it on whole scans", actions["example-scans"].trigger)
        purpose = Hint("Step through a neural network, look at every tensor, and edit its weights.")
        self._rows = column(spacing=0)
        heading = row(Label("RECENT", "caption"), margins=(10, 2, 0, 2))
        self._card = frame("card", column(heading, self._rows, margins=(6, 8, 6, 6), spacing=2))
        self._card.setFixedWidth(WIDTH)
        choices, card = row(None, self.open, self.example, self.scans, None, spacing=10), row(None, self._card, None)
        self.setLayout(column(None, logo, name, purpose, choices, Hint(OPENS), card, None))
        recent.changed.connect(self._list)
        self._list()

    def _list(self) -> None:
        self.files = [self._file(opening) for opening in self._recent.openings[:MOST_SHOWN]]
        refill(self._rows, self.files)
        self._card.setVisible(bool(self.files))

    def _file(self, opening: Opening) -> QPushButton:
        result, folder = button("", lambda: self._reopen(opening), "row"), Line(str(opening.path.parent), "caption")
        result.setFixedSize(WIDTH - 14, 30)
        result.setAccessibleName(f"Open {opening.title}")
        result.setToolTip(tooltip(str(opening.path)))
        folder.setAlignment(RIGHT)
        result.setLayout(row(Line(opening.title), folder, margins=(10, 0, 10, 0), spacing=16, grow=1))
        for label in result.findChildren(QWidget):
            label.setAttribute(Qt.WidgetAttribute.WA_TransparentForMouseEvents)
        return result
