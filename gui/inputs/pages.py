"""The choices for one input, and for one output."""

from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path

from PySide6.QtCore import Signal
from PySide6.QtWidgets import QComboBox, QLayout, QLineEdit, QPlainTextEdit, QWidget

from netloupe.engine import InputError, ValueType
from netloupe.engine.objectives.losses import LOSSES
from netloupe.engine.probabilities import ACTIVATIONS
from netloupe.gui.dialogs import file_dialog
from netloupe.gui.files.opening import INPUT_FILTERS
from netloupe.gui.widgets.controls import (
    Label,
    Line,
    Paragraph,
    add_row,
    button,
    choice,
    column,
    field,
    form,
    row,
    spin_box,
)
from netloupe.io.inputs.feeds import Goal, Source
from netloupe.io.inputs.generators import GENERATORS, MOST_BOUND, SEEDED, canonical, parse_generator, typed_values
from netloupe.io.inputs.preparation import FILTERS, FITS, NORMALISATIONS, Preparation
from netloupe.io.inputs.sound import SUFFIXES as SOUNDS
from netloupe.io.inputs.text import MAX_CHARACTERS, Text

FILE_TIP = "An array, a picture, a recording, a NIfTI, NRRD or MHA volume, or a DICOM series or one of its files"
UNCHOSEN = "Not chosen: random, if no input has a file"
CHOICES = {
    "fit": ({"": "None"} | FITS, "How to reach the size that the model takes"),
    "filter": ({"": "Usual filter"} | FILTERS, "How Pillow resizes a picture"),
    "normalise": ({"": "None"} | NORMALISATIONS, "With a clip window, a range is that window"),
    "channels": ({"": "RGB, as in the file", "bgr": "BGR"}, "The order of a picture's colours"),
}
FIELDS = {
    "axes": ("as stored", "A new order, such as 2,1,0: of the spatial axes of a volume or picture, or all of an array"),
    "flip": ("none", "Spatial axes to reverse, counted from 0 in the new order, such as 0,2"),
    "crop": ("all, or such as 10:74,:,0:64", "START:STOP for each spatial axis. It comes before the fit"),
    "resize": ("none", "Sizes to resize to before the fit, such as 256x256"),
    "edge": ("any", "Resize in proportion, so that the shortest side is this: 256, or 800,1333 to limit the longest"),
    "rate": ("the model's", "What a recording is resampled to, in hertz"),
    "size": ("the model's", "What to fit to where the model leaves sizes free, such as 96x96x64"),
    "multiple": ("1", "Free sizes become multiples of this, such as a U-Net's 16"),
    "fill": ("0", "The value of padding, which is added after normalising"),
    "repeat": ("1", "Fills a batch with this many copies of the file"),
    "clip": ("none, or such as -1000:400", "LOW:HIGH, such as a CT window"),
    "mean": ("0", "Subtracted after normalising: one number, or one for each channel"),
    "std": ("1", "Divides after that: one number, or one for each channel"),
}
GENERATED = "None: generated"


class Page(QWidget):
    changed = Signal()
    file_chosen = Signal()

    def __init__(self, name: str, known: ValueType, path: Path | None, without: str, folder: Path) -> None:
        super().__init__()
        self.name, self._folder = name, folder
        self.file = field(f"File for {name}", without, FILE_TIP, text=str(path or ""))
        self.file.setClearButtonEnabled(True)
        self.file.textChanged.connect(self.file_chosen)
        self.file.textChanged.connect(self.changed)
        self._file_row = row(self.file, button("Browse…", self._browse))
        self._form = form({}, 10, 6)
        heading = column(Line(name, "title"), Line(str(known), "muted"), spacing=2)
        self.setLayout(column(heading, self._form, None, spacing=12))

    @property
    def path(self) -> Path | None:
        text = self.file.text().strip()
        return Path(Path.home() / text[2:] if text.startswith("~/") else text) if text else None

    def _combo(self, name: str, titles: Mapping[str, str], tip: str, chosen: str | None = None) -> QComboBox:
        box = choice(f"{name} for {self.name}", titles, chosen, tip)
        box.currentIndexChanged.connect(self.changed)
        return box

    def _browse(self) -> None:
        folder = self.path.parent if self.path else self._folder
        file_dialog(self, "Choose a file", folder, INPUT_FILTERS, lambda path: self.file.setText(str(path))).open()


class InputPage(Page):
    def __init__(self, name: str, declared: ValueType, source: Source, folder: Path, takes_text: bool) -> None:
        super().__init__(name, declared, source.path, GENERATED, folder)
        self._text = text = source.text or Text("")
        self.text, self.pair = (
            QPlainTextEdit(text.text),
            self._field("second text", "none", "Such as a question's passage"),
        )
        self.text.setAccessibleName(f"Text for {name}")
        self.text.setPlaceholderText("It also fills the mask, the types and the positions")
        self.text.setTabChangesFocus(True)
        self.text.setFixedHeight(120)
        self.text.textChanged.connect(self.changed)
        self.pair.setMaxLength(MAX_CHARACTERS + 1)
        self.pair.setText(text.pair or "")
        self._takes_text = takes_text or bool(source.text)
        kind, bound = parse_generator(source.kind)
        tip = "What the input holds while it has no file"
        self.generator = self._combo("Generator", {"": UNCHOSEN} | GENERATORS, tip, kind if source.generator else "")
        self.seed = spin_box("Seed", 0, MOST_BOUND, source.seed, "The same seed gives the same values")
        tip = "Values run from 0 to one below this, such as a vocabulary's size"
        self.bound = spin_box("Bound", 1, MOST_BOUND, bound, tip)
        self.values = self._field("values", "such as 0.667, 1, 0.8", "Every value in order, or one for all")
        self.values.setText(", ".join(map(str, typed_values(source.kind))))
        self.fields = {step: self._field(step, *texts) for step, texts in FIELDS.items()}
        self.choices = {step: self._combo(step.title(), *texts) for step, texts in CHOICES.items()}
        add_row(self._form, "Text", self.text)
        add_row(self._form, "Second text", self.pair)
        add_row(self._form, "File", self._file_row)
        for title, control in (("Generator", self.generator), ("Seed", self.seed), ("Below", self.bound)):
            add_row(self._form, title, control)
        add_row(self._form, "Values", self.values)
        self._first_step = self._form.rowCount()
        self._form.addRow(Label("GEOMETRY", "section"))
        add_row(self._form, "Axis order", self._beside("axes", "Flip", "flip"))
        add_row(self._form, "Crop", self.fields["crop"])
        add_row(self._form, "Resize to", self._beside("resize", "Short side", "edge"))
        add_row(self._form, "Fit", row(self.choices["fit"], self.choices["filter"], spacing=10, grow=0))
        add_row(self._form, "To size", self._beside("size", "Multiple", "multiple"))
        add_row(self._form, "Pad with", self._beside("fill", "Copies", "repeat"))
        self._form.addRow(Label("VALUES", "section"))
        add_row(self._form, "Clip", self.fields["clip"])
        add_row(self._form, "Normalise", self.choices["normalise"])
        add_row(self._form, "Subtract", self._beside("mean", "Divide by", "std"))
        add_row(self._form, "Channels", self.choices["channels"])
        add_row(self._form, "Rate", self.fields["rate"])
        self.prepare(source.preparation)
        self.seed.valueChanged.connect(self.changed)
        self.bound.valueChanged.connect(self.changed)
        self.changed.connect(self._show_what_applies)
        self._show_what_applies()

    @property
    def source(self) -> Source:
        """Raises an `InputError` while a field holds nonsense."""
        if self.path:
            texts = {step: each.text() for step, each in self.fields.items()}
            texts |= {step: each.currentData() for step, each in self.choices.items()}
            return Source(self.path, preparation=Preparation.parse(texts))
        if typed := self.text.toPlainText():
            text = Text(typed, self.pair.text() or None)
            return Source(text=self._text if text == replace(self._text, appended=()) else text)
        kind = self.generator.currentData()
        if kind == "values":
            if not typed_values(self.values.text()):
                raise InputError("Type its values as numbers, such as 0.667, 1, 0.8.")
            kind = canonical(self.values.text())
        return Source(None, self.seed.value(), f"{kind}:{self.bound.value()}" if kind == "integers" else kind or None)

    def prepare(self, preparation: Preparation) -> None:
        texts = preparation.texts()
        for step, each in self.fields.items():
            each.setText(texts.get(step, ""))
        for step, box in self.choices.items():
            box.setCurrentIndex(box.findData(texts.get(step, "")))

    def _field(self, step: str, placeholder: str, tip: str) -> QLineEdit:
        result = field(f"{step.title()} for {self.name}", placeholder, tip)
        result.textChanged.connect(self.changed)
        return result

    def _beside(self, first: str, title: str, second: str) -> QLayout:
        label = Label(title, "muted")
        label.setFixedWidth(66)
        return row(self.fields[first], label, self.fields[second], spacing=10)

    def _show_what_applies(self) -> None:
        kind = None if self.path or self.text.toPlainText() else self.generator.currentData()
        self.file.setPlaceholderText("None: the text is used" if self.text.toPlainText() else GENERATED)
        for part in (self.text, self.pair):
            self._form.setRowVisible(part, self._takes_text and not self.path)
        self._form.setRowVisible(self.generator, kind is not None)
        self._form.setRowVisible(self.seed, kind in ("", *SEEDED))
        self._form.setRowVisible(self.bound, kind == "integers")
        self._form.setRowVisible(self.values, kind == "values")
        for line in range(self._first_step, self._form.rowCount()):
            self._form.setRowVisible(line, bool(self.path))
        if self.path:  # What is set stays in view, so that it can be taken back.
            is_sound, rate, channels = self.path.suffix.lower() in SOUNDS, self.fields["rate"], self.choices["channels"]
            self._form.setRowVisible(rate, is_sound or bool(rate.text()))
            self._form.setRowVisible(channels, not is_sound or bool(channels.currentData()))


class OutputPage(Page):
    def __init__(self, name: str, known: ValueType, goal: Goal, activation: str | None, folder: Path) -> None:
        super().__init__(name, known, goal.path, "No target: zero", folder)
        tip = "Automatic is mse, or cross_entropy if the target holds class indices"
        self.loss = self._combo("Loss", {"": "automatic"} | {loss: loss for loss in LOSSES}, tip, goal.loss)
        tip = "Under softmax the classes compete, and under sigmoid they may overlap. Automatic goes by the target"
        titles = {"": "automatic"} | {each: each for each in ACTIVATIONS}
        self.activation = self._combo("Activation", titles, tip, activation)
        note = "A target is cropped, resized and flipped along with its input, but never normalised."
        add_row(self._form, "Target", self._file_row)
        add_row(self._form, "Loss", self.loss)
        add_row(self._form, "Activation", self.activation)
        add_row(self._form, "", Paragraph(note, "caption"))

    @property
    def goal(self) -> Goal:
        return Goal(self.path, self.loss.currentData() or None)
