"""The Graph menu."""

from functools import partial
from typing import TYPE_CHECKING

from PySide6.QtGui import QGuiApplication

from netloupe.gui.commands import surgery
from netloupe.gui.commands.command import Command, Menu
from netloupe.gui.commands.context import Context
from netloupe.gui.dialogs import export_dialog, file_filter
from netloupe.gui.graph_layout.colourings import COLOURINGS, NodeColouring
from netloupe.gui.state.diagram import Diagram, Tracing

if TYPE_CHECKING:
    from netloupe.gui.graph_view.panel import GraphPanel

WALKS = {
    "producer": ("Go to a producer", 0, -1, "Up"),
    "consumer": ("Go to a consumer", 0, 1, "Down"),
    "left": ("Go to the sibling on the left", -1, 0, "Left"),
    "right": ("Go to the sibling on the right", 1, 0, "Right"),
}
PICTURES = {file_filter("PNG picture", [".png"]): ".png", file_filter("SVG drawing", [".svg"]): ".svg"}


def menu(context: Context) -> Menu:
    workspace, diagram = context.workspace, context.workspace.diagram

    def drawn() -> bool:
        return diagram.scene is not None and not context.workbench.shows_overview

    def grouped() -> bool:
        return any(outline.groups for outline in diagram.outlines)

    def panel() -> "GraphPanel":
        return context.workbench.graph

    def zoom(factor: float) -> None:
        panel().canvas.zoom_by(factor)

    def walk(name: str, title: str, across: int, down: int, key: str) -> Command:
        tip = f"{title} ({key} in the graph)"
        return Command(f"walk-{name}", title, lambda: panel().walk(across, down), enabled=drawn, tip=tip)

    def open_node() -> None:
        context.workbench.show_panel("Inspector")
        context.workbench.inspector.open_node()

    def copy_name() -> None:
        if part := workspace.selection.group or workspace.selection.node:
            QGuiApplication.clipboard().setText(part.name)

    zooms = [
        Command("zoom-in", "Zoom in", lambda: zoom(1.25), "Ctrl++; Ctrl+=", "plus", drawn),
        Command("zoom-out", "Zoom out", lambda: zoom(0.8), "Ctrl+-", "minus", drawn),
        Command("actual-size", "Zoom to actual size", lambda: zoom(1 / panel().canvas.zoom), enabled=drawn),
        Command("fit", "Fit the graph", lambda: panel().canvas.fit(), "Ctrl+0", "fit-to-screen-outline", drawn),
    ]
    entries: list[Command | Menu | None] = [
        Command("find", "Find in the graph", lambda: panel().finder.start(), "Ctrl+F", "magnify", drawn),
        Command("find-next", "Find next", lambda: panel().finder.go(1), "F3", "chevron-down", drawn),
        Command("find-previous", "Find previous", lambda: panel().finder.go(-1), "Shift+F3", "chevron-up", drawn),
        Menu("Walk", [walk(name, *each) for name, each in WALKS.items()]),
        Menu("Zoom", zooms),
        None,
        Command(
            "fold",
            "Fold or unfold the group",
            lambda: panel().fold(),
            "Ctrl+.",
            enabled=lambda: drawn() and panel().group_at_hand,
        ),
        Command("fold-all", "Fold all groups", diagram.fold_all, "Ctrl+[", "unfold-less-horizontal", grouped),
        Command("unfold-all", "Unfold all groups", diagram.unfold_all, "Ctrl+]", "unfold-more-horizontal", grouped),
        Command(
            "stack",
            "Stack identical blocks",
            diagram.toggle_stacking,
            "Ctrl+\\",
            enabled=lambda: any(repeats.runs for repeats in diagram.repeats),
            checked=lambda: diagram.detail.stacked,
        ),
        None,
        Menu("Colour by", [_colour_by(diagram, each) for each in (None, *COLOURINGS)]),
        _trace(diagram, "upstream", "Highlight what it depends on", "Ctrl+Shift+Up"),
        _trace(diagram, "downstream", "Highlight what it feeds", "Ctrl+Shift+Down"),
        _detail(diagram, "constants", "Show constant nodes"),
        _detail(diagram, "shape_arithmetic", "Show shape arithmetic"),
        Command(
            "backward-graph",
            "Show the backward and update graph",
            diagram.toggle_backward,
            "Ctrl+B",
            enabled=lambda: drawn() and not diagram.trail,
            checked=lambda: diagram.shows_backward,
        ),
        None,
        Command(
            "inner-values",
            "Show the node's inner values",
            open_node,
            enabled=lambda: workspace.selected_node and workspace.selected_node.inner_values,
        ),
        Command(
            "enter",
            "Open the node's subgraph",
            workspace.open_subgraph,
            "Alt+Down",
            enabled=lambda: workspace.selected_node and workspace.selected_node.subgraphs,
        ),
        Command("leave", "Back out of the subgraph", workspace.leave_subgraph, "Alt+Up", enabled=lambda: diagram.trail),
        None,
        *surgery.cuts(context),
        None,
        Command("lay-out", "Lay the graph out again", diagram.lay_out, enabled=lambda: diagram.graph),
        Command("copy-name", "Copy the name", copy_name, enabled=lambda: workspace.selection.node),
        Command("export-graph", "Export the graph as PNG or SVG…", partial(_choose_picture, context), enabled=drawn),
    ]
    return Menu("&Graph", entries)


def _colour_by(diagram: Diagram, colouring: NodeColouring | None) -> Command:
    name, title = (colouring.id, colouring.title) if colouring else ("kind", "Kind")
    return Command(
        f"colour-{name}",
        f"Colour by {title if title[1].isupper() else title.lower()}",
        partial(diagram.colour_by, colouring),
        enabled=lambda: diagram.scene,
        checked=lambda: diagram.colouring is colouring,
    )


def _detail(diagram: Diagram, name: str, title: str) -> Command:
    toggle, shown = partial(diagram.toggle_detail, name), lambda: getattr(diagram.detail, name)
    return Command(name.replace("_", "-"), title, toggle, enabled=lambda: diagram.scene, checked=shown)


def _trace(diagram: Diagram, way: Tracing, title: str, shortcut: str) -> Command:
    toggle = partial(diagram.toggle_tracing, way)
    return Command(f"trace-{way}", title, toggle, shortcut, "", lambda: diagram.scene, lambda: diagram.tracing == way)


def _choose_picture(context: Context) -> None:
    suggested = context.files.folder / f"{path.stem if (path := context.workspace.document.path) else 'graph'}.png"
    export_dialog(context.window(), "Export the graph", suggested, PICTURES, context.workbench.graph.export)
