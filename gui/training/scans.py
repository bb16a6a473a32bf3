"""The settings of a fine-tuning on whole scans, as a part of the settings dialog."""

from PySide6.QtWidgets import QWidget

from netloupe.engine.training.scan_setup import ScanSetup, labels_text, parse_held_out, parse_labels
from netloupe.gui.widgets.controls import Label, checkbox, column, field, form, frame, spin_box


class ScanSettings(QWidget):
    def __init__(self, chosen: ScanSetup | None) -> None:
        super().__init__()
        self._setup = setup = chosen or ScanSetup()
        self.is_on = checkbox("Take random patches, by the pipeline", chosen is not None)
        self.is_on.setToolTip("The model needs a pipeline for this. Otherwise each file is one sample")
        tip = "The share of the patches that are centred on a labelled voxel"
        self.foreground = spin_box("Patches on the foreground", 0, 100, round(setup.foreground * 100), tip)
        self.foreground.setSuffix(" %")
        tip = "The label in the files for each output channel. 1+2 merges two"
        self.labels = field("Labels of the channels", "the model's, or 0,1,4", tip, text=labels_text(setup.labels))
        held_out = ", ".join(setup.held_out) or f"{setup.held_out_share * 100:g}%"
        tip = "Cases that are scored and not trained on: their names, or a share"
        self.held_out = field("Held-out cases", "none", tip, text=held_out)
        self.every = spin_box("Steps between scores", 1, 9_999_999, setup.score_every)
        self.every.setSuffix(" steps")
        self.background = checkbox("The Dice loss counts the background", setup.dice_background)
        rows = {
            "foreground": self.foreground,
            "labels": self.labels,
            "hold out": self.held_out,
            "score every": self.every,
        }
        entries = form(rows, 14, 6)
        entries.addRow(self.background)
        (rest := frame("", entries)).setEnabled(chosen is not None)
        self.is_on.toggled.connect(rest.setEnabled)
        self.setLayout(column(Label("Whole scans", "title"), self.is_on, rest, None, spacing=6))

    @property
    def setup(self) -> ScanSetup | None:
        """Raises an `InputError` while a field holds nonsense."""
        if not self.is_on.isChecked():
            return None
        is_kept = self.foreground.value() == round(self._setup.foreground * 100)
        foreground = self._setup.foreground if is_kept else self.foreground.value() / 100
        labels, held_out = parse_labels(self.labels.text()), parse_held_out(self.held_out.text())
        return ScanSetup(foreground, labels, self.background.isChecked(), *held_out, self.every.value())
