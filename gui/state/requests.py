"""Edits as the window asks for them. Each is parsed and made on the document's editing queue."""

from collections.abc import Callable, Sequence

from PySide6.QtCore import Qt
from PySide6.QtGui import QGuiApplication

from netloupe.engine import Control, Edit, Graph, Model, NetloupeError, Override, Restore
from netloupe.engine.editing import Cast, Formula, Operation
from netloupe.engine.editing.operations import Block
from netloupe.engine.editing.pasting import pasted
from netloupe.engine.editing.statements import parse_operation
from netloupe.engine.editing.whole_tensors import WholeTensorOperation
from netloupe.engine.model.boxes import Box
from netloupe.engine.surgery.applying import Surgery, apply_together, held_size
from netloupe.engine.viewing.axes import Axes
from netloupe.gui.state.garbage import collection_paused
from netloupe.gui.state.workspace import Workspace
from netloupe.io.editing import OPERATIONS
from netloupe.io.replaying import Replay
from netloupe.io.tables import pasted_table

ON_OFFER: list[type[Operation]] = sorted(
    (Formula, *(kind for kind in OPERATIONS if kind is not Block)),
    key=lambda kind: issubclass(kind, WholeTensorOperation),
)
SURGERY = (
    *("remove-node", "insert-node", "replace-operator", "set-attributes", "reconnect", None),
    *("rename-value", "add-output", "drop-output", None),
    *("set-sizes", "drop-unused"),
)
"""The ids of the commands that edit the graph. None is a separator."""


def command_of(kind: type[Operation]) -> str:
    return f"edit-{kind.word.replace('_', '-')}"


def is_offered(kind: type[Operation], graph: Graph | None) -> bool:
    """Beside a graph, Cast stays on offer in order to say what to do instead."""
    return graph is None or kind is Cast or not issubclass(kind, WholeTensorOperation)


def apply(workspace: Workspace, make: Callable[[], Edit | Restore]) -> None:
    def work(model: Model, control: Control) -> None:
        changed = make().apply(model, control)
        workspace.news.emit(model.revision.label if changed else "Nothing changed: the values already are so")

    workspace.document.change(work, "Editing")


def operate(
    workspace: Workspace,
    edits: Sequence[Surgery],
    then: Callable[[], object] = lambda: None,
    failed: Callable[[BaseException], object] | None = None,
) -> None:
    """Edit the graph, as one entry of the history."""

    def tell(held: str | None) -> None:
        if held:
            workspace.document.warned.emit(held, lambda: None)

    def look_for_held_size() -> None:
        if model := workspace.document.model:
            workspace.cuts.submit(lambda _: held_size(model), tell)

    def done(_: object) -> None:
        then()
        if any(each.frees for each in edits):
            # By then the edit is on show.
            workspace.feeder.fed.connect(look_for_held_size, Qt.ConnectionType.SingleShotConnection)

    @collection_paused()
    def work(model: Model, _: Control) -> None:
        apply_together(model, edits)

    workspace.document.change(work, "Editing the graph", done, failed)


def set_cells(workspace: Workspace, name: str, index: str, text: str) -> None:
    """Edit a weight, by an expression or an operation; or else override a value."""
    if (model := workspace.document.model) and name in model.tensors:
        apply(workspace, lambda: Edit((name,), parse_operation(text, OPERATIONS), index))
    else:
        workspace.debugger.override(Override(name, text.strip(), index.strip().removeprefix("[").removesuffix("]")))


def paste(workspace: Workspace, name: str, axes: Axes, selection: Box) -> None:
    text = QGuiApplication.clipboard().text()
    apply(workspace, lambda: pasted(name, axes, selection, pasted_table(text)))


def copy_history(workspace: Workspace, as_text: Callable[[Replay], str]) -> None:
    if model := workspace.document.model:
        try:
            replay = Replay.of(model, workspace.document.key)
            text = as_text(replay)
        except NetloupeError as error:
            workspace.workers.failed.emit(error)
            return
        QGuiApplication.clipboard().setText(text)
        workspace.news.emit(" ".join(["Copied the history.", *replay.warnings[:1]]))
