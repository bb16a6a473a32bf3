"""What the window shows while nothing is open."""

from collections.abc import Mapping

from PySide6.QtGui import QAction
from PySide6.QtWidgets import QFrame

from netloupe.gui.look import theme
from netloupe.gui.look.widgets import CENTRE, Hint, Label, button, column, row
from netloupe.io import FORMATS


class Welcome(QFrame):
    def __init__(self, actions: Mapping[str, QAction]) -> None:
        super().__init__()
        self.setProperty("role", "page")
        logo, name = Label(), Label("Netloupe", "hero")
        logo.setPixmap(theme.logo().pixmap(72))
        for label in (logo, name):
            label.setAlignment(CENTRE)
        self.open = button("Open a model…", actions["open"].trigger, "primary")
        self.example = button("Try the example: a 3D U-Net", actions["example"].trigger)
        purpose = Hint("Step through a neural network, look at every tensor, and edit its weights.")
        formats = Hint(f"Or drop a file here.\n{' · '.join(format.title for format in FORMATS)}")
        choices = row(None, self.open, self.example, None, spacing=10)
        self.setLayout(column(None, logo, name, purpose, choices, formats, None))
