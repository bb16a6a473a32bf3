"""The list of saved runs, and the dialog that saves one."""

from collections.abc import Callable, Mapping

from PySide6.QtGui import QAction
from PySide6.QtWidgets import QWidget

from netloupe.engine import Control, Key, Phase, SavedRun
from netloupe.engine.memory import size_text
from netloupe.engine.model.keys import Kind
from netloupe.gui.debugging.saved_run import SavedRunWindow
from netloupe.gui.dialogs import FormDialog
from netloupe.gui.state.workspace import Workspace
from netloupe.gui.widgets.controls import Label, button, choice, column, connect_all, field, form, row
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
        self.sheet.show_while_chosen(self.open, self.compare, self.delete)
        connect_all(self._refresh, workspace.opened, workspace.document.changed)

    def _refresh(self) -> None:
        model = self._workspace.document.model
        self.sheet.fill(list(model.runs.values()) if model else [], NONE_YET)
        if self.sheet.rows and self.sheet.current is None:
            self.sheet.selectRow(len(self.sheet.rows) - 1)
        self.compare.setEnabled(self._workspace.document.graph is not None)

    def open_run(self, run: SavedRun) -> None:
        SavedRunWindow(self, self._workspace, run).show()


class SaveRunDialog(FormDialog):
    def __init__(self, parent: QWidget, workspace: Workspace, then: Callable[[], object]) -> None:
        super().__init__(parent, "Save this run", "Save")
        self._workspace, self._then, model, run = workspace, then, workspace.document.model, workspace.debugger.run
        assert model and run
        self._taken, nodes = model.runs, workspace.selection.nodes
        self._selected = [name for node in nodes for name in node.outputs if name]

        def options(phases: tuple[Phase, ...], least: str) -> dict[object, str]:
            size = sum(record.nbytes for number, record in run.records.items() if run.steps[number].phase in phases)
            offers: dict[object, str] = {"least": least}
            if self._selected and size:
                offers["selected"] = f"{'also ' * (phases[0] is Phase.FORWARD)}those of the selection"
            return offers | ({"all": f"all ({size_text(size)})"} if size else {})

        self.name, self.note = field("Name of the run"), Label(role="attention")
        self.values = choice("Values", options((Phase.FORWARD,), "the inputs and outputs"), "least")
        self.gradients = choice("Gradients", options((Phase.LOSS, Phase.BACKWARD), "none"), "least")
        entries = form({"Name": self.name, "Values": self.values, "Gradients": self.gradients})
        always = Label("Each step's statistics and time, and the training's losses, are always kept.", "caption")
        ways = row(self.note, None, *self.buttons)
        self.setLayout(column(entries, always, ways, margins=(18, 16, 18, 14), spacing=10))
        self.name.textChanged.connect(self._check)
        self.name.setText(model.unused_run_name())
        self.name.selectAll()

    def _check(self, text: str) -> None:
        self.note.setText("This replaces the run of that name." if text.strip() in self._taken else "")
        self.use.setText("Replace" if text.strip() in self._taken else "Save")
        self.use.setEnabled(bool(text.strip()))

    def _apply(self) -> None:
        workspace, name = self._workspace, self.name.text()
        run, inputs = workspace.debugger.run, workspace.feeder.inputs
        assert run and inputs
        losses, about = workspace.training.losses, {"inputs": inputs.summary}

        def wanted(how: str, kind: Kind) -> list[str] | None:
            chosen = self._selected if how == "selected" else []
            return None if how == "all" else [each for each in chosen if run.reached(Key(each, kind))]

        values, gradients = wanted(self.values.currentData(), "value"), wanted(self.gradients.currentData(), "gradient")

        def make(control: Control) -> SavedRun:
            return SavedRun.of(run, name, values, gradients, losses=losses, settings=about, control=control)

        workspace.document.keep_run(make, self._then)
        self.accept()
