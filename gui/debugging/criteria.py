"""The dialog that says when two models agree."""

from PySide6.QtCore import Qt
from PySide6.QtWidgets import QCheckBox, QDialog, QFormLayout, QWidget

from netloupe.engine import Criteria, InputError
from netloupe.gui.state.comparing import Comparing
from netloupe.gui.widgets.controls import Label, button, column, field, row
from netloupe.gui.widgets.wording import parse_number

FIELDS = {
    "tolerance": ("by the coarser precision", "The share of a value's magnitude that counts as rounding noise"),
    "atol": ("not used", "Judges the outputs as numpy.allclose does, with this absolute tolerance"),
    "rtol": ("not used", "Judges the outputs as numpy.allclose does, with this relative tolerance"),
    "cosine": ("not used", "The cosine that each output must reach, such as 0.999"),
}


class CriteriaDialog(QDialog):
    def __init__(self, parent: QWidget, comparing: Comparing) -> None:
        super().__init__(parent)
        self.setWindowTitle("When do they agree?")
        self.setAttribute(Qt.WidgetAttribute.WA_DeleteOnClose)
        self._comparing, present = comparing, comparing.criteria
        self.outputs_only = QCheckBox("Judge the outputs alone")
        self.outputs_only.setChecked(present.outputs_only)
        self.fields = {name: field(name, placeholder) for name, (placeholder, _) in FIELDS.items()}
        form = QFormLayout(horizontalSpacing=14, verticalSpacing=6)
        for name, editor in self.fields.items():
            editor.setToolTip(FIELDS[name][1])
            editor.setText("" if (number := getattr(present, name)) is None else f"{number:.15g}")
            if name == "atol":
                form.addRow(self.outputs_only)
            form.addRow(Label(name, "muted"), editor)
        self.problem, self.use = Label(role="error"), button("Use these", self._apply, "primary")
        self.problem.setWordWrap(True)
        self.use.setDefault(True)
        buttons = row(None, button("Cancel", self.reject), self.use)
        self.setLayout(column(form, self.problem, buttons, margins=(18, 16, 18, 14), spacing=8))
        self.setMinimumWidth(360)
        self.outputs_only.toggled.connect(self._offer)
        self._offer()

    def _offer(self) -> None:
        for name in ("atol", "rtol", "cosine"):
            self.fields[name].setEnabled(self.outputs_only.isChecked())

    def _apply(self) -> None:
        texts = {name: each.text().strip() for name, each in self.fields.items() if each.isEnabled()}
        try:
            numbers = {name: parse_number(text, f"The {name}") for name, text in texts.items() if text}
            self._comparing.set_criteria(Criteria(outputs_only=self.outputs_only.isChecked(), **numbers))
        except InputError as error:
            self.problem.setText(str(error))
        else:
            self.accept()
