"""The commands that edit the graph, and cut parts out of it."""

from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

from netloupe.engine import Graph, Node
from netloupe.engine.editing import AddOutput, DropOutput, DropUnused, RemoveNode
from netloupe.engine.surgery.applying import Surgery
from netloupe.gui.commands.command import Command, Menu
from netloupe.gui.commands.context import Context
from netloupe.gui.editing import surgery
from netloupe.gui.editing.cutting import CutDialog, has_divergence
from netloupe.gui.state.requests import operate
from netloupe.gui.state.workspace import Workspace
from netloupe.io.cutting.writing import value_files


def _whole_graph(workspace: Workspace) -> Graph | None:
    """Unless a body is on show."""
    return None if workspace.diagram.trail else workspace.document.graph


def menu(context: Context) -> Menu:
    workspace, selection = context.workspace, context.workspace.selection
    graph = partial(_whole_graph, workspace)

    def node() -> Node | None:
        return workspace.model_node if len(selection.nodes) == 1 else None

    def value() -> str:
        whole, key = graph(), selection.key
        return key.name if whole and key and key.name in whole.values and len(selection.nodes) < 2 else ""

    def output() -> str:
        """The selected value's name as an output."""
        whole, chosen = graph(), value()
        return next((name for name, each in whole.outputs.items() if each == chosen), "") if whole else ""

    def asking(dialog: Callable[..., surgery.SurgeryDialog], *parts: Callable[[], Any]) -> Callable[[], None]:
        return lambda: dialog(context.window(), workspace, *(each() for each in parts)).open()

    def doing(make: Callable[[], list[Surgery]]) -> Callable[[], None]:
        return lambda: operate(workspace, make())

    edits: list[Command | Menu | None] = [
        Command(
            "remove-node",
            "Remove the node",
            doing(lambda: [RemoveNode(each.name) for each in reversed(selection.nodes)]),
            enabled=lambda: workspace.model_node and not selection.group,
            tip="What read its result gets its first input (Delete in the graph)",
        ),
        Command("insert-node", "Insert a node…", asking(surgery.InsertDialog, graph, value, node), enabled=value),
        Command("replace-operator", "Replace the operator…", asking(surgery.ReplaceDialog, graph, node), enabled=node),
        Command(
            "set-attributes", "Change the attributes…", asking(surgery.AttributesDialog, graph, node), enabled=node
        ),
        Command(
            "reconnect",
            "Reconnect the inputs…",
            asking(surgery.ReconnectDialog, graph, node),
            enabled=lambda: (chosen := node()) and chosen.inputs,
        ),
        None,
        Command(
            "rename-value",
            "Rename the value…",
            asking(surgery.RenameDialog, lambda: output() or value()),
            enabled=value,
        ),
        Command(
            "add-output",
            "Make the value an output",
            doing(lambda: [AddOutput(value())]),
            enabled=lambda: value() and not output(),
        ),
        Command("drop-output", "Drop the output", doing(lambda: [DropOutput(output())]), enabled=output),
        None,
        Command("set-sizes", "Free or fix the sizes…", asking(surgery.SizesDialog, graph), enabled=graph),
        Command("drop-unused", "Drop what is unused", doing(lambda: [DropUnused()]), enabled=graph),
    ]
    return Menu("Edit the graph", edits, shown=lambda: workspace.document.graph)


def cuts(context: Context) -> list[Command]:
    workspace = context.workspace
    graph = partial(_whole_graph, workspace)

    def open_part(path: Path) -> None:
        inputs = value_files(path)[0]
        context.files.unless_unsaved(lambda: workspace.open(path, inputs={"": inputs} if inputs.exists() else None))

    def cut(way: str) -> None:
        if whole := workspace.document.graph:
            folder = context.files.folder
            CutDialog(context.window(), workspace, whole, folder, open_part, way).open()

    return [
        Command("cut-part", "Cut out a part…", lambda: cut(""), icon="content-cut", enabled=graph),
        Command(
            "cut-divergence",
            "Cut out the smallest part that differs…",
            lambda: cut("divergence"),
            enabled=lambda: has_divergence(workspace),
        ),
    ]
