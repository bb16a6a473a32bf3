"""The dialog for what is seldom changed: hyperparameters, batches, and the tensors to freeze."""

from dataclasses import asdict, replace

from PySide6.QtWidgets import QCheckBox, QFormLayout, QLineEdit, QSpacerItem, QWidget

from netloupe.engine import Model
from netloupe.engine.debugging.session import UpdateSettings
from netloupe.gui.dialogs import FormDialog
from netloupe.gui.state.workspace import Workspace
from netloupe.gui.training.frozen import FrozenList
from netloupe.gui.training.scans import ScanSettings
from netloupe.gui.widgets.controls import Label, checkbox, column, field, row, spin_box
from netloupe.gui.widgets.wording import parse_number


class SettingsDialog(FormDialog):
    def __init__(self, parent: QWidget, workspace: Workspace, model: Model) -> None:
        super().__init__(parent, "Training settings")
        self._workspace = workspace
        settings, data = workspace.debugger.update_settings, workspace.training.data
        self._minimizer = settings.minimizer
        self.hyperparameters = {name: _editor(name, value) for name, value in asdict(settings.minimizer).items()}
        self.batch = spin_box("Batch size", 0, 1_000_000, data.batch or 0)
        self.batch.setSpecialValueText("all")
        self.shuffle = checkbox("Shuffle each round", data.shuffle is not None)
        self._seed = data.shuffle or 0
        for widget in (self.batch, self.shuffle):
            widget.setEnabled(data.path is not None)
            widget.setToolTip("For data from a file or folder. The present input is one batch")
        self.statistics = checkbox("Batch norm uses the batch's statistics", settings.batch_statistics)
        self.statistics.setToolTip(
            "It then also moves the running statistics towards them. One whose statistics are frozen keeps to those"
        )
        self.frozen = FrozenList(model, settings.frozen)

        form = QFormLayout(horizontalSpacing=14, verticalSpacing=6)
        form.addRow(Label(settings.minimizer.title, "title"))
        for name, editor in self.hyperparameters.items():
            form.addRow(Label(name, "muted"), editor)
        form.addItem(QSpacerItem(0, 10))
        form.addRow(Label("Batches", "title"))
        form.addRow(Label("size", "muted"), self.batch)
        form.addRow(self.shuffle)
        form.addRow(self.statistics)
        self.scans = ScanSettings(data.scans)
        self.scans.setEnabled(workspace.training.can_take_patches)
        right = column(self.scans, Label("Frozen tensors", "title"), self.frozen, grow=2)
        sides = row(form, right, spacing=28, grow=1)
        buttons = row(self.problem, *self.buttons, grow=0)
        self.setLayout(column(sides, buttons, margins=(18, 16, 18, 14), spacing=14, grow=0))
        self.scans.setVisible(data.path is not None and data.path.is_dir())
        self.resize(720, 600 if self.scans.isVisibleTo(self) else 480)

    def _apply(self) -> None:
        values = {name: _value(name, each) for name, each in self.hyperparameters.items()}
        minimizer, scans = replace(self._minimizer, **values), self.scans.setup
        self._workspace.debugger.set_update_settings(
            UpdateSettings(minimizer, self.frozen.frozen, self.statistics.isChecked())
        )
        self._workspace.training.choose(
            batch=self.batch.value() or None, shuffle=self._seed if self.shuffle.isChecked() else None, scans=scans
        )
        self.accept()


def _editor(name: str, value: float) -> QCheckBox | QLineEdit:
    editor = checkbox("", value) if isinstance(value, bool) else field(name, text=f"{value:.15g}")
    editor.setAccessibleName(name)
    return editor


def _value(name: str, editor: QCheckBox | QLineEdit) -> float:
    if isinstance(editor, QCheckBox):
        return editor.isChecked()
    return parse_number(editor.text(), f"The {name}")
