"""The list of saved runs, and the dialog that saves one."""

from collections.abc import Callable, Mapping

from PySide6.QtCore import Qt
from PySide6.QtGui import QAction
from PySide6.QtWidgets import QDialog, QFormLayout, QWidget

from netloupe.engine import Control, Key, Phase, SavedRun
from netloupe.engine.memory import size_text
from netloupe.engine.model.keys import Kind
from netloupe.gui.debugging.saved_run import SavedRunWindow
from netloupe.gui.state.workspace import Workspace
from netloupe.gui.widgets.controls import Label, button, choice, column, field, row
from netloupe.gui.widgets.sheet import Column, Sheet
from netloupe.gui.widgets.wording import number_text
from netloupe.io.comparing.references import Reference

NONE_YET = (
    "Save a run to keep its inputs, outputs, statistics and timings in the project, and to compare with it later."
)
COLUMNS: list[Column[SavedRun]] = [
    Column("RUN", lambda run: run.name),
    Column("LOSS", lambda run: "" if run.loss is None else number_text(run.loss), 58, lambda run: run.loss),
    Column("SIZE", lambda run: size_text(run.nbytes), 54, lambda run: run.nbytes),
]


class RunList(QWidget):
    def __init__(
        self, workspace: Workspace, actions: Mapping[str, QAction], delete: Callable[[SavedRun], object]
    ) -> None:
        super().__init__()
        self._workspace, self.sheet = workspace, Sheet("Saved runs", COLUMNS)
        self.save = button("Save this run…", actions["save-run"].trigger, "small")
        self.save.setEnabled(False)
        actions["save-run"].enabledChanged.connect(self.save.setEnabled)
        self.open = button("Open", lambda: self.open_run(self.sheet.current), "link")
        self.compare = button(
            "Compare", lambda: workspace.comparing.start(Reference.of_saved_run(self.sheet.current)), "link"
        )
        self.delete = button("Delete", lambda: delete(self.sheet.current), "link")
        ways = row(self.save, None, self.open, self.compare, self.delete, spacing=2)
        self.setLayout(column(ways, self.sheet, margins=(10, 8, 6, 0)))
        self.sheet.opened.connect(self.open_run)
        self.sheet.deleted.connect(delete)
        self.sheet.selectionModel().selectionChanged.connect(self._offer)
        for signal in (workspace.opened, workspace.document.changed):
            signal.connect(self._refresh)

    def _refresh(self) -> None:
        model = self._workspace.document.model
        self.sheet.fill(list(model.runs.values()) if model else [], NONE_YET)
        if self.sheet.rows and self.sheet.current is None:
            self.sheet.selectRow(len(self.sheet.rows) - 1)
        self._offer()

    def _offer(self) -> None:
        for each in (self.open, self.compare, self.delete):
            each.setVisible(self.sheet.current is not None)
        self.compare.setEnabled(self._workspace.document.graph is not None)

    def open_run(self, run: SavedRun) -> None:
        SavedRunWindow(self, self._workspace, run).show()


class SaveRunDialog(QDialog):
    def __init__(self, parent: QWidget, workspace: Workspace, then: Callable[[], object]) -> None:
        super().__init__(parent)
        self.setWindowTitle("Save this run")
        self.setAttribute(Qt.WidgetAttribute.WA_DeleteOnClose)
        self._workspace, self._then, model, run = workspace, then, workspace.document.model, workspace.debugger.run
        assert model and run
        self._taken, selection = model.runs, workspace.selection
        nodes = selection.group.nodes if selection.group else [selection.node] if selection.node else []
        self._selected = [name for node in nodes for name in node.outputs if name]

        def options(phases: tuple[Phase, ...], least: str) -> dict[object, str]:
            size = sum(record.nbytes for number, record in run.records.items() if run.steps[number].phase in phases)
            selected = {
                "selected": "also those of the selection" if phases[0] is Phase.FORWARD else "those of the selection"
            }
            return (
                {"least": least}
                | (selected if self._selected and size else {})
                | ({"all": f"all ({size_text(size)})"} if size else {})
            )

        self.name, self.note = field("Name of the run"), Label(role="attention")
        self.values = choice("Values", options((Phase.FORWARD,), "the inputs and outputs"), "least")
        self.gradients = choice("Gradients", options((Phase.LOSS, Phase.BACKWARD), "none"), "least")
        self.use = button("Save", self._save, "primary")
        self.use.setDefault(True)
        form = QFormLayout()
        form.setSpacing(8)
        for title, part in (("name", self.name), ("values", self.values), ("gradients", self.gradients)):
            form.addRow(Label(title, "muted"), part)
        always = Label("Each step's statistics and time, and the training's losses, are always kept.", "caption")
        self.setLayout(
            column(
                form,
                always,
                row(self.note, None, button("Cancel", self.reject), self.use),
                margins=(18, 16, 18, 14),
                spacing=10,
            )
        )
        self.name.textChanged.connect(self._check)
        self.name.setText(model.unused_run_name())
        self.name.selectAll()

    def _check(self, text: str) -> None:
        self.note.setText("This replaces the run of that name." if text.strip() in self._taken else "")
        self.use.setText("Replace" if text.strip() in self._taken else "Save")
        self.use.setEnabled(bool(text.strip()))

    def _save(self) -> None:
        workspace, name = self._workspace, self.name.text()
        run, inputs = workspace.debugger.run, workspace.feeder.inputs
        assert run and inputs
        losses, about = workspace.training.losses, {"inputs": inputs.summary}

        def wanted(how: str, kind: Kind) -> list[str] | None:
            return (
                None
                if how == "all"
                else [each for each in self._selected if how == "selected" and run.reached(Key(each, kind))]
            )

        values, gradients = wanted(self.values.currentData(), "value"), wanted(self.gradients.currentData(), "gradient")

        def make(control: Control) -> SavedRun:
            return SavedRun.of(run, name, values, gradients, losses=losses, settings=about, control=control)

        workspace.document.keep_run(make, self._then)
        self.accept()
