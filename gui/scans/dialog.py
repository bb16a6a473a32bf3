"""The dialog that says which scans to segment, and how they are prepared."""

import os
from contextlib import suppress
from functools import partial
from pathlib import Path

from PySide6.QtWidgets import QGridLayout, QLineEdit, QWidget

from netloupe.engine import InputError, Model
from netloupe.engine.pipeline.description import Pipeline
from netloupe.engine.pipeline.options import OPTIONS, BadOption
from netloupe.gui.dialogs import ALL_FILES, FormDialog, file_dialog, file_filter
from netloupe.gui.scans.wording import FIELDS, pipeline_text
from netloupe.gui.state.cohort import Cohort
from netloupe.gui.state.workspace import Workspace
from netloupe.gui.widgets.controls import Label, Paragraph, button, checkbox, column, field, form, frame, row
from netloupe.io.inputs.scans import SCAN_ENDINGS
from netloupe.io.segmenting.cases import labels_beside

PLACES = {
    "Scans": "A scan, a DICOM series' folder, or a folder of cases",
    "Labels": "Optional: the true labels to score against, or a folder of them",
    "Save in": "Optional: a folder for the label maps",
}
FILTERS = file_filter("Scans", (*SCAN_ENDINGS, ".dcm")), ALL_FILES
NO_PIPELINE = (
    "The model does not say how its scans are prepared. Give what it was trained with; an empty field does nothing."
)


class SegmentDialog(FormDialog):
    def __init__(self, parent: QWidget, workspace: Workspace, model: Model, scans: Path | None, folder: Path) -> None:
        super().__init__(parent, "Segment scans", "Segment")
        self._workspace, self._model, self._folder, self._queue = workspace, model, folder, workspace.previews
        self._queue.lend_to(self)
        self.paths = {title: field(title, hint) for title, hint in PLACES.items()}
        self._offered = ""
        self.paths["Scans"].textChanged.connect(self._offer_labels)
        before = (scans,) if scans else workspace.segmenting.places
        for box, path in zip(self.paths.values(), before, strict=False):
            box.setText(str(path or ""))
        places = form({title: self._place(title, box) for title, box in self.paths.items()}, down=6)

        own, stored = None, workspace.segmenting.own_pipeline
        with suppress(InputError):  # It is said on Segment, and can be left out.
            own = Pipeline.from_json(stored) if stored else None
        self.options = {
            name: field(title, f"e.g. {OPTIONS[name].example}", tip) for name, (title, tip) in FIELDS.items()
        }
        for name, text in workspace.segmenting.options.items():
            self.options[name].setText(text)
        self.afresh = checkbox("Leave the model's pipeline out, and use only these fields", False)
        self.afresh.setVisible(bool(stored))
        grid, half = QGridLayout(), -(-len(FIELDS) // 2)
        grid.setVerticalSpacing(5)
        grid.setContentsMargins(0, 0, 0, 0)
        for number, (name, box) in enumerate(self.options.items()):
            grid.addWidget(Label(FIELDS[name][0], "muted"), number % half, number // half * 2)
            grid.addWidget(box, number % half, number // half * 2 + 1)
        about = f"The model's pipeline: {pipeline_text(own)}." if own else NO_PIPELINE
        self.about, fields = Paragraph(about, least_width=720), frame("", column(grid, self.afresh, spacing=10))
        # A model that brings its pipeline asks for nothing but the scans.
        is_settled = bool(own) and not any(box.text() for box in self.options.values())
        self.change = button(
            "Change the pipeline", fields.show, tip="A field changes that part, and an empty one nothing"
        )
        self.change.clicked.connect(self.options["patch"].setFocus)
        self.change.clicked.connect(self.change.hide)
        parts = places, frame("rule"), self.about, fields, self.problem, row(self.change, None, *self.buttons)
        self.setLayout(column(*parts, margins=(18, 16, 18, 14), spacing=10))
        fields.setVisible(not is_settled)
        self.change.setVisible(is_settled)

    def _place(self, title: str, box: QLineEdit) -> QWidget:
        kinds = {"Folder…": ()} if title == "Save in" else {"File…": FILTERS, "Folder…": ()}
        buttons = [button(text, partial(self._browse, title, filters), "small") for text, filters in kinds.items()]
        for each in buttons:
            each.setAccessibleName(f"{title}: choose a {each.text().lower().rstrip('…')}")
        return frame("", row(box, *buttons, grow=0))

    def _offer_labels(self) -> None:
        """Unless the user has given some."""
        if (box := self.paths["Labels"]).text() in ("", self._offered):
            self._offered = str(((scans := self._path("Scans")) and labels_beside(scans)) or "")
            box.setText(self._offered)

    def _browse(self, title: str, filters: tuple[str, ...]) -> None:
        scans, box = self._path("Scans"), self.paths[title]
        file_dialog(
            self, title, scans.parent if scans else self._folder, filters, lambda path: box.setText(str(path))
        ).open()

    def _path(self, title: str) -> Path | None:
        text = self.paths[title].text().strip()
        return Path(os.path.expanduser(text)).absolute() if text else None  # noqa: PTH111  It leaves an unknown user alone.

    def _apply(self) -> None:
        scans, labels, out = map(self._path, PLACES)
        if not scans:
            self.paths["Scans"].setFocus()
            raise InputError("Choose a scan, or a folder of them.")
        model, own = self._model, None if self.afresh.isChecked() else self._workspace.segmenting.own_pipeline
        options = {name: box.text() for name, box in self.options.items()}

        def start(cohort: Cohort) -> None:
            self.accept()
            self._workspace.segmenting.start(cohort)

        self.problem.setText("")
        self._queue.replace(
            lambda _: Cohort.of(model, scans, labels, out, options, own),
            start,
            self._refuse,
            "Finding the cases",
        )

    def _refuse(self, error: BaseException) -> None:
        if isinstance(error, BadOption):
            self.options[error.option].setFocus()
            error = InputError(f"{FIELDS[error.option][0]}: {error.reason}")
        super()._refuse(error)
