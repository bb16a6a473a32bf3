"""The dialog for what is seldom changed: hyperparameters, batches, and the tensors to freeze."""

from dataclasses import asdict, replace

from PySide6.QtCore import Qt
from PySide6.QtWidgets import QCheckBox, QDialog, QFormLayout, QLineEdit, QSpacerItem, QSpinBox, QWidget

from netloupe.engine import InputError, Minimizer, Model
from netloupe.engine.debugging.session import UpdateSettings
from netloupe.gui.state.workspace import Workspace
from netloupe.gui.training.frozen import FrozenList
from netloupe.gui.widgets.controls import Label, button, column, field, row
from netloupe.gui.widgets.wording import parse_number


class SettingsDialog(QDialog):
    def __init__(self, parent: QWidget, workspace: Workspace, model: Model) -> None:
        super().__init__(parent)
        self.setWindowTitle("Training settings")
        self.setAttribute(Qt.WidgetAttribute.WA_DeleteOnClose)
        self._workspace = workspace
        settings, data = workspace.debugger.update_settings, workspace.training.data
        self._minimizer = settings.minimizer
        self.hyperparameters = {name: _editor(name, value) for name, value in asdict(settings.minimizer).items()}
        self.batch = QSpinBox(minimum=0, maximum=1_000_000, value=min(data.batch or 0, 1_000_000))
        self.batch.setSpecialValueText("all")
        self.batch.setAccessibleName("Batch size")
        self.shuffle = _switch("Shuffle each round", data.shuffle is not None)
        self._seed = data.shuffle or 0
        for widget in (self.batch, self.shuffle):
            widget.setEnabled(data.path is not None)
            widget.setToolTip("For data from a file or folder. The present input is one batch")
        self.statistics = _switch("Batch norm uses the batch's statistics", settings.batch_statistics)
        self.statistics.setToolTip(
            "It then also moves the running statistics towards them. One whose statistics are frozen keeps to those"
        )
        self.frozen, self.problem = FrozenList(model, settings.frozen), Label(role="error")
        self.problem.setWordWrap(True)

        form = QFormLayout(horizontalSpacing=14, verticalSpacing=6)
        form.addRow(Label(settings.minimizer.title, "title"))
        for name, editor in self.hyperparameters.items():
            form.addRow(Label(name, "muted"), editor)
        form.addItem(QSpacerItem(0, 10))
        form.addRow(Label("Batches", "title"))
        form.addRow(Label("size", "muted"), self.batch)
        form.addRow(self.shuffle)
        form.addRow(self.statistics)
        self.use = button("Use these", self._apply, "primary")
        self.use.setDefault(True)
        sides = row(form, column(Label("Frozen tensors", "title"), self.frozen, grow=1), spacing=28, grow=1)
        buttons = row(self.problem, button("Cancel", self.reject), self.use, grow=0)
        self.setLayout(column(sides, buttons, margins=(18, 16, 18, 14), spacing=14, grow=0))
        self.resize(720, 480)

    def _apply(self) -> None:
        try:
            minimizer = self._chosen_minimizer()
        except InputError as error:
            self.problem.setText(str(error))
            return
        self._workspace.debugger.set_update_settings(
            UpdateSettings(minimizer, self.frozen.frozen, self.statistics.isChecked())
        )
        self._workspace.training.choose(
            batch=self.batch.value() or None, shuffle=self._seed if self.shuffle.isChecked() else None
        )
        self.accept()

    def _chosen_minimizer(self) -> Minimizer:
        return replace(self._minimizer, **{name: _value(name, each) for name, each in self.hyperparameters.items()})


def _switch(text: str, checked: bool) -> QCheckBox:
    box = QCheckBox(text)
    box.setChecked(checked)
    return box


def _editor(name: str, value: float) -> QCheckBox | QLineEdit:
    editor = _switch("", value) if isinstance(value, bool) else field(name)
    editor.setAccessibleName(name)
    if isinstance(editor, QLineEdit):
        editor.setText(f"{value:.15g}")
    return editor


def _value(name: str, editor: QCheckBox | QLineEdit) -> float:
    if isinstance(editor, QCheckBox):
        return editor.isChecked()
    return parse_number(editor.text(), f"The {name}")
