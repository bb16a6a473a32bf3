"""The dialog of the ready operations. It previews each on a queue, and changes nothing until Apply."""

from collections.abc import Mapping, Sequence
from pathlib import Path

from PySide6.QtCore import QSize, QTimer
from PySide6.QtWidgets import QLineEdit, QListWidget, QStackedWidget, QWidget

from netloupe.engine import Control, Edit, NetloupeError, Tensor
from netloupe.engine.comparing.measures import Difference
from netloupe.engine.editing import Create, Operation, Rename, matching
from netloupe.engine.editing.preview import Preview, output_changes
from netloupe.engine.editing.selections import no_match, sharing
from netloupe.engine.editing.whole_tensors import WholeTensorOperation
from netloupe.engine.wording import counted
from netloupe.gui.dialogs import FormDialog
from netloupe.gui.editing.options import Options
from netloupe.gui.editing.outcome import Outcome, outputs_text
from netloupe.gui.state import requests
from netloupe.gui.state.workers import TaskQueue
from netloupe.gui.state.workspace import Workspace
from netloupe.gui.widgets.controls import Label, Line, Paragraph, add_row, column, field, form, frame, row
from netloupe.gui.widgets.wording import joined

TYPING_PAUSE = 120
TENSORS_TIP = "A name, or a pattern in which * is any text and ? any character: *conv*.weight"
CELLS_TIP = "As between NumPy's brackets, such as 0:4 or :, 1; or a mask, such as abs(x) > 3"


class OperationDialog(FormDialog):
    def __init__(
        self, parent: QWidget, workspace: Workspace, queue: TaskQueue, names: Sequence[str], index: str, folder: Path
    ) -> None:
        super().__init__(parent, "Edit weights", "Apply")
        self._workspace, self._queue, self._names = workspace, queue, tuple(names)
        self._pause = QTimer(self, singleShot=True, interval=TYPING_PAUSE)
        self._kinds = [each for each in requests.ON_OFFER if requests.is_offered(each, workspace.document.graph)]
        self.kinds, self._pages = QListWidget(), QStackedWidget()
        self.kinds.setAccessibleName("Operation")
        self.kinds.setFixedWidth(176)
        for place, each in enumerate(self._kinds):
            self.kinds.addItem(each.title)
            self.kinds.item(place).setSizeHint(QSize(0, 27))
            self._pages.addWidget(options := Options(each, folder))
            options.changed.connect(self._pause.start)

        self.title, self.about = Label(role="title"), Paragraph(role="muted")
        self._as_selected = names[0] if len(names) == 1 else f"{len(names):,} selected" if names else ""
        self.tensors = field("Tensors", "", TENSORS_TIP, text=self._as_selected, mono=True)
        self.index = field("Cells", "all cells", CELLS_TIP, text=index, mono=True)
        self.outcome, self.verdict, self.outputs = Outcome(), Paragraph(), Paragraph()
        self.users, self.statement = Line(role="attention"), Line(role="caption")
        target = form({})
        add_row(target, "tensors", self.tensors)
        add_row(target, "cells", self.index)
        heading = column(self.title, self.about, spacing=2)
        ways = row(self.statement, *self.buttons, grow=0)
        told = column(self.users, self.verdict, self.outputs, spacing=3)
        right = column(heading, target, self._pages, frame("rule"), self.outcome, told, ways, spacing=8, grow=4)
        self.setLayout(row(self.kinds, right, margins=(10, 14, 18, 14), spacing=16, grow=1))
        self.resize(820, 620)

        self.kinds.currentRowChanged.connect(self._turn)
        for line in (self.tensors, self.index):
            line.textChanged.connect(self._pause.start)
        self._pause.timeout.connect(self._preview)
        self.finished.connect(self._end)
        queue.lend_to(self)

    @property
    def options(self) -> Options:
        page = self._pages.currentWidget()
        assert isinstance(page, Options)
        return page

    def offer(self, kind: type[Operation]) -> None:
        self.kinds.setCurrentRow(self._kinds.index(kind))
        first = self.tensors if kind is Create else next(iter(self.options.controls.values()), self.kinds)
        if isinstance(first, QLineEdit):
            first.setText(self._names[0] if kind is Rename and len(self._names) == 1 else first.text())
            first.selectAll()
        self.open()
        first.setFocus()

    def _turn(self, place: int) -> None:
        self._pages.setCurrentIndex(place)
        self._pages.setFixedHeight(self.options.sizeHint().height())
        kind = self.options.kind
        self.title.setText(kind.title)
        self.about.setText(kind.__doc__ or "")
        self.index.setEnabled(not issubclass(kind, WholeTensorOperation))
        hint = "a name, or a pattern such as *.weight"
        self.tensors.setPlaceholderText("the new tensor's name" if kind is Create else hint)
        self._preview()

    def _edit(self) -> Edit:
        model, typed, operation = self._workspace.document.model, self.tensors.text(), self.options.operation
        assert model
        if typed == self._as_selected and not isinstance(operation, Create):
            names = self._names
        elif (typed := typed.strip()) in model.tensors or isinstance(operation, Create):
            names = (typed,)
        elif not (names := matching(typed, model.tensors)):
            raise no_match(typed)
        return Edit(names, operation, self.index.text() if self.index.isEnabled() else "")

    def _preview(self) -> None:
        self._end()
        model = self._workspace.document.model
        assert model
        try:
            edit = self._edit()
        except NetloupeError as error:
            self._refuse(error)
            return
        shared = ((name, users) for name in edit.names if (users := sharing(model.graph, name)))
        self.users.setText(next((joined(name, users) for name, users in shared), ""))
        self.users.setVisible(bool(self.users.text()))
        self.statement.setText(edit.label)
        self._say("Working it out…", "muted")
        self._queue.submit(
            lambda control: Preview.of(edit, model, control), lambda it: self._show(edit, it), self._refuse
        )

    def _show(self, edit: Edit, preview: Preview) -> None:
        self.outcome.show_preview(preview)
        cells, where = max(each.count for each in preview.statistics), counted(len(edit.names), "tensor")
        self._say(f"{preview.changed:,} of {counted(cells, 'value')} would change, in {where}.")
        if self._workspace.document.graph:
            self._preview_outputs(preview.tensors)

    def _preview_outputs(self, tensors: Mapping[str, Tensor]) -> None:
        run, kernels = self._workspace.debugger.run, self._workspace.debugger.kernels

        def work(control: Control) -> dict[str, Difference | None]:
            assert run
            with kernels.turn(control):
                return output_changes(run, tensors, control)

        self.outputs.setText("Running the model…" if run else "Feed the model to see what this does to its output.")
        if run:
            self._queue.submit(
                work,
                lambda changes: self.outputs.setText(outputs_text(changes)),
                lambda error: self.outputs.setText(f"The output cannot be previewed. {error}"),
            )

    def _refuse(self, error: BaseException) -> None:
        self.outcome.show_preview(None)
        self._say(str(error).replace(" was not changed", " cannot be changed"), "error")
        if not isinstance(error, NetloupeError):
            self._workspace.workers.failed.emit(error)

    def _say(self, text: str, role: str = "") -> None:
        self.verdict.setText(text)
        self.verdict.set_role(role)
        self.outputs.setText("")
        self.use.setEnabled(role != "error")

    def _apply(self) -> None:
        workspace, edit = self._workspace, self._edit()

        def follow() -> None:
            name, model = edit.new_names.get(edit.names[0], edit.names[0]), workspace.document.model
            if model and name in model.tensors:
                workspace.select_value(name)

        self.accept()
        requests.apply(workspace, lambda: edit)
        if isinstance(edit.operation, Create | Rename):
            workspace.document.when_settled(follow)

    def _end(self) -> None:
        self._pause.stop()
        self._queue.stop()
