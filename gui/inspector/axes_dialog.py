"""The dialog that says what each axis of a tensor is."""

from functools import partial

from PySide6.QtWidgets import QDialogButtonBox, QWidget

from netloupe.engine.viewing.axes import Axes
from netloupe.gui.dialogs import Dialog
from netloupe.gui.inspector.focus import Focus
from netloupe.gui.widgets.controls import Label, choice, column, form

Button = QDialogButtonBox.StandardButton
ROLES = {
    "": "Unnamed",
    "N": "N: batch",
    "C": "C: channels",
    "O": "O: output channels",
    "I": "I: input channels",
    "D": "D: depth",
    "H": "H: height, drawn down",
    "W": "W: width, drawn across",
}


class AxesDialog(Dialog):
    def __init__(self, parent: QWidget, focus: Focus, axes: Axes, is_weight: bool) -> None:
        super().__init__(parent, "Assign axes")
        self._letters = [letter if letter in ROLES else "" for letter in axes.letters]
        self.boxes = [choice(f"Axis {axis}", ROLES) for axis in range(len(axes.shape))]
        for axis, box in enumerate(self.boxes):
            box.activated.connect(partial(self._assign, axis))
        roles = form({f"Axis {axis}, of {axes.shape[axis]:,}": box for axis, box in enumerate(self.boxes)})
        self.buttons = QDialogButtonBox(Button.Ok | Button.Cancel | Button.Reset)
        self.buttons.accepted.connect(self.accept)
        self.buttons.rejected.connect(self.reject)
        self.buttons.button(Button.Reset).clicked.connect(lambda: focus.assign_axes(None))
        self.buttons.button(Button.Reset).clicked.connect(self.reject)
        self.accepted.connect(lambda: focus.assign_axes(tuple(self._letters)))
        scope = "this weight" if is_weight else f"every value with {len(axes.shape)} axes"
        note = Label(f"This changes how {scope} is shown, not its data.", "muted")
        self.setLayout(column(note, roles, self.buttons, margins=(16, 14, 16, 14), spacing=12))
        self._refresh()

    def _assign(self, axis: int, choice: int) -> None:
        """An axis that had the role gets this one's in exchange."""
        letter = list(ROLES)[choice]
        if letter and letter in self._letters:
            self._letters[self._letters.index(letter)] = self._letters[axis]
        self._letters[axis] = letter
        self._refresh()

    def _refresh(self) -> None:
        for box, letter in zip(self.boxes, self._letters, strict=True):
            box.setCurrentText(ROLES[letter])
