"""The Edit menu."""

from collections.abc import Callable
from functools import partial

from netloupe.engine.editing import Formula, Operation
from netloupe.engine.editing.whole_tensors import WholeTensorOperation
from netloupe.gui.commands import surgery
from netloupe.gui.commands.command import Command, Menu
from netloupe.gui.commands.context import Context
from netloupe.gui.state import requests
from netloupe.io.replaying import Replay


def menu(context: Context) -> Menu:
    workspace, document = context.workspace, context.workspace.document

    def has_edits() -> object:
        return document.model and document.model.can_undo

    def operation(kind: type[Operation]) -> Command:
        return Command(
            requests.command_of(kind),
            f"{'Edit by expression' if kind is Formula else kind.title}…",
            lambda: context.workbench.operate(kind),
            "Ctrl+E" if kind is Formula else "",
            enabled=lambda: document.model and requests.is_offered(kind, document.graph),
            tip=kind.__doc__ or "",
        )

    def copying(id: str, what: str, as_text: Callable[[Replay], str]) -> Command:
        copy = partial(requests.copy_history, workspace, as_text)
        return Command(f"copy-history-{id}", f"Copy the history as {what}", copy, enabled=has_edits)

    def take_snapshot() -> None:
        context.workbench.show_panel("History")
        context.workbench.history.take_snapshot()

    entries = [
        Command("undo", "Undo", document.undo, "Ctrl+Z", "undo", has_edits),
        Command(
            "redo",
            "Redo",
            document.redo,
            "Ctrl+Shift+Z; Ctrl+Y",
            "redo",
            lambda: document.model and document.model.can_redo,
        ),
        None,
        Command(
            "paste",
            "Paste into the weight",
            lambda: context.workbench.inspector.paste(),
            icon="content-paste",
            enabled=lambda: document.model and context.workbench.inspector.edited_weight,
            tip="A block from a spreadsheet, from the selected cell on (Ctrl+V in the inspector)",
        ),
        Menu(
            "Change the values",
            [operation(kind) for kind in requests.ON_OFFER if not issubclass(kind, WholeTensorOperation)],
        ),
        *(operation(kind) for kind in requests.ON_OFFER if issubclass(kind, WholeTensorOperation)),
        surgery.menu(context),
        None,
        Command(
            "take-snapshot", "Take a snapshot…", take_snapshot, icon="camera-outline", enabled=lambda: document.model
        ),
        copying("command", "a shell command", Replay.command),
        copying("script", "a Python script", Replay.script),
        None,
        Command(
            "go-to",
            "Go to a node or tensor…",
            partial(context.show_palette, with_commands=False),
            "Ctrl+P",
            enabled=lambda: document.model,
        ),
        Command("palette", "Find node, tensor or command…", context.show_palette, "Ctrl+K", "magnify"),
    ]
    return Menu("&Edit", entries)
