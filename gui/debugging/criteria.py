"""The dialog that says when two models agree."""

from PySide6.QtWidgets import QWidget

from netloupe.engine import Criteria
from netloupe.gui.dialogs import FormDialog
from netloupe.gui.state.comparing import Comparing
from netloupe.gui.widgets.controls import checkbox, column, field, form, row
from netloupe.gui.widgets.wording import parse_number

FIELDS = {
    "tolerance": ("by the coarser precision", "The share of a value's magnitude that counts as rounding noise"),
    "atol": ("not used", "Judges the outputs as numpy.allclose does, with this absolute tolerance"),
    "rtol": ("not used", "Judges the outputs as numpy.allclose does, with this relative tolerance"),
    "cosine": ("not used", "The cosine that each output must reach, such as 0.999"),
}


class CriteriaDialog(FormDialog):
    def __init__(self, parent: QWidget, comparing: Comparing) -> None:
        super().__init__(parent, "When do they agree?")
        self._comparing, present = comparing, comparing.criteria
        self.outputs_only = checkbox("Judge the outputs alone", present.outputs_only)
        self.fields = {name: field(name, *texts) for name, texts in FIELDS.items()}
        for name, editor in self.fields.items():
            editor.setText("" if (number := getattr(present, name)) is None else f"{number:.15g}")
        entries = form(self.fields, 14, 6)
        entries.insertRow(1, self.outputs_only)
        self.setLayout(column(entries, self.problem, row(None, *self.buttons), margins=(18, 16, 18, 14), spacing=8))
        self.setTabOrder(self.fields["tolerance"], self.outputs_only)
        self.setMinimumWidth(360)
        self.outputs_only.toggled.connect(self._offer)
        self._offer()

    def _offer(self) -> None:
        for name in ("atol", "rtol", "cosine"):
            self.fields[name].setEnabled(self.outputs_only.isChecked())

    def _apply(self) -> None:
        texts = {name: each.text().strip() for name, each in self.fields.items() if each.isEnabled()}
        numbers = {name: parse_number(text, f"The {name}") for name, text in texts.items() if text}
        self._comparing.set_criteria(Criteria(outputs_only=self.outputs_only.isChecked(), **numbers))
        self.accept()
