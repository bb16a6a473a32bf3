"""The dialog that cuts a part out of the model, and the work that it starts."""

from collections.abc import Callable
from functools import partial
from pathlib import Path

from PySide6.QtCore import QPoint
from PySide6.QtWidgets import QLineEdit, QMessageBox, QWidget

from netloupe.engine import Control, Graph, InputError, Model, Run
from netloupe.engine.surgery.parts import part_between, part_with
from netloupe.gui.dialogs import FormDialog, ask, export_dialog, file_filter, message
from netloupe.gui.editing.names import name_field, values_of
from netloupe.gui.state.workspace import Workspace
from netloupe.gui.widgets.controls import Paragraph, button, checkbox, choice, column, field, form, row
from netloupe.io import DataLoss
from netloupe.io.cutting import Part, save_part, smallest_part
from netloupe.io.cutting.wording import after_replacing, faults, summary
from netloupe.io.cutting.writing import check_destination
from netloupe.io.inputs.feeds import MissingInput

HINTS = {
    "nodes": "Ctrl+click adds a node to the selection, and Shift+click all the way up to it.",
    "values": "Type any piece of a value's name, with commas between several. Or cancel, and click nodes in the graph.",
    "divergence": "Ever larger parts are tried, until one differs by itself. Its outputs will be the reference's.",
}
BESIDE = "The values that enter and leave the part are saved beside it."
Cutter = Callable[[Model, Run | None, Control], Part]


def has_divergence(workspace: Workspace) -> bool:
    found, reference = workspace.comparing.result, workspace.comparing.reference
    if not (found and reference and found.a.run):
        return False
    return bool(
        found.first_divergence
        or any(each.differs for each in found.outputs)
        or (found.b.failure and reference.runs_parts)
    )


class CutDialog(FormDialog):
    def __init__(
        self,
        parent: QWidget,
        workspace: Workspace,
        graph: Graph,
        folder: Path,
        open_file: Callable[[Path], object],
        way: str = "",
    ) -> None:
        super().__init__(parent, "Cut out a part", "Cut out")
        self._window, self._workspace, self._graph, self._open_file = parent, workspace, graph, open_file
        self._nodes = list(workspace.selection.nodes) if workspace.model_node else []
        chosen = self._nodes[0].name if len(self._nodes) == 1 else f"the {len(self._nodes):,} selected nodes"
        ways = {"nodes": chosen} if self._nodes else {}
        ways["values"] = "between two values"
        if has_divergence(workspace):
            ways["divergence"] = f"the smallest that differs from {workspace.comparing.title}"
            first = found.first_divergence if (found := workspace.comparing.result) else None
            if {each.name for each in self._nodes} <= {first and first.node}:  # The user has chosen no other.
                way = "divergence"
        self.way, values = choice("Part", ways, way), values_of(graph)
        self.starts, self.ends = (
            name_field("From", values, "", "the model's inputs"),
            name_field("To", values, "", "the model's outputs"),
        )
        if self._nodes:
            self.ends.setText(next(filter(None, self._nodes[-1].outputs), ""))
        stem = path.stem if (path := workspace.document.path) else "model"
        self.file = field("File", text=str(folder / f"{stem}-part.onnx"))
        self.anonymous = checkbox("Replace the weights, names and inputs, so that it can be shared", False)
        self.hint = Paragraph(role="muted")
        file = row(self.file, button("Choose…", self._choose_file), grow=0)
        self._form = form({"Part": self.way, "From": self.starts, "To": self.ends, "File": file, "": self.anonymous})
        parts = self._form, self.hint, self.problem, None, row(None, *self.buttons)
        self.setLayout(column(*parts, margins=(20, 16, 20, 14), spacing=10))
        self.setMinimumWidth(600)
        self.way.currentIndexChanged.connect(self._show_way)
        self._show_way()
        self.adjustSize()
        # Over the inspector, so that the nodes stay in view.
        self.move(
            parent.mapToGlobal(QPoint(parent.width() - self.width() - 16, (parent.height() - self.height()) // 2))
        )

    def _show_way(self) -> None:
        for each in (self.starts, self.ends):
            self._form.setRowVisible(each, self.way.currentData() == "values")
        self.hint.setText(f"{HINTS[self.way.currentData()]} {BESIDE}")

    def _choose_file(self) -> None:
        kinds = {file_filter("ONNX model", [".onnx"]): ".onnx"}
        export_dialog(
            self, "Save the part", self._path.with_suffix(".onnx"), kinds, lambda path: self.file.setText(str(path))
        )

    @property
    def _path(self) -> Path:
        return Path(self.file.text().strip() or "part.onnx").expanduser().absolute()

    def _names(self, entry: QLineEdit) -> list[str]:
        is_one = (text := entry.text()) in self._graph.values
        return [text] if is_one else [each.strip() for each in text.split(",") if each.strip()]

    def _cutter(self) -> Cutter:
        """What can be refused at once is, while the dialog is still open."""
        comparing = self._workspace.comparing
        if self.way.currentData() == "nodes":
            part_with(self._graph, nodes := self._nodes)
            return lambda model, run, control: Part.of_nodes(model, [each.name for each in nodes], run, control)
        if self.way.currentData() == "values":
            starts, ends = self._names(self.starts), self._names(self.ends) or list(self._graph.outputs)
            part_between(self._graph, starts, ends)
            return lambda model, run, control: Part.between(model, starts, ends, run, control)
        if not ((found := comparing.result) and (reference := comparing.reference)):
            raise InputError("The comparison has ended.")
        return lambda _, __, control: smallest_part(found, reference, control)

    def _apply(self) -> None:
        start = partial(self._start, self._cutter(), self._path)
        try:
            check_destination(self._path, self._workspace.files_read, overwrite=False)
        except DataLoss as error:
            ask(self, str(error), {"Overwrite": partial(start, True)}).open()
        else:
            start(False)

    def _start(self, cutter: Cutter, path: Path, overwrite: bool) -> None:
        workspace, anonymous, read = self._workspace, self.anonymous.isChecked(), self._workspace.files_read
        model, session, inputs = workspace.document.model, workspace.debugger.session, workspace.feeder.inputs
        comparing, searches = workspace.comparing, self.way.currentData() == "divergence"
        found, reference = comparing.result, comparing.reference

        def work(control: Control) -> str:
            assert model and session and inputs
            with workspace.debugger.kernels.turn(control):
                try:
                    run = None if model.missing_weights else inputs.start(session).twin()
                except MissingInput:
                    run = None
                part = cutter(run.model if run else model, run, control)
                saved = save_part(part, path, anonymous=anonymous, overwrite=overwrite, inputs=read, control=control)
                notes = [*saved.part.notes, *[f"{inputs.caveat}."] * bool(run and inputs.caveat and not anonymous)]
                if anonymous and searches and found and reference:
                    notes.append(after_replacing(saved, found, reference, control))
            files = "\n".join([f"Saved in {path.parent}:", *(each.name for each in saved.files)])
            return "\n\n".join([summary(saved), *faults(part, saved), *notes, files])

        told = partial(_tell, self._window, workspace, path, self._open_file)
        workspace.cuts.submit(work, told, activity="Cutting out a part")
        self.accept()


def _tell(window: QWidget, workspace: Workspace, path: Path, open_file: Callable[[Path], object], text: str) -> None:
    workspace.news.emit(f"Saved {path.name}")
    box = message(window, text, "content-cut")
    box.setStandardButtons(QMessageBox.StandardButton.Ok)
    box.addButton("Open the part", QMessageBox.ButtonRole.AcceptRole).clicked.connect(lambda: open_file(path))
    box.setDefaultButton(QMessageBox.StandardButton.Ok)
    box.setEscapeButton(QMessageBox.StandardButton.Ok)
    box.open()
