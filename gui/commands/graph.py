"""The Graph menu."""

from typing import TYPE_CHECKING

from netloupe.gui.commands.command import Command, Menu

if TYPE_CHECKING:
    from netloupe.gui.window.main_window import MainWindow


def menu(window: "MainWindow") -> Menu:
    workspace, diagram = window.workspace, window.workspace.diagram

    def drawn() -> bool:
        return diagram.scene is not None

    def zoom(factor: float) -> None:
        window.workbench.graph.canvas.zoom_by(factor)

    entries = [
        Command("zoom-in", "Zoom in", lambda: zoom(1.25), "Ctrl++; Ctrl+=", "plus", drawn),
        Command("zoom-out", "Zoom out", lambda: zoom(0.8), "Ctrl+-", "minus", drawn),
        Command(
            "fit",
            "Fit the graph",
            lambda: window.workbench.graph.canvas.fit(),
            "Ctrl+0",
            "fit-to-screen-outline",
            drawn,
        ),
        None,
        Command("constants", "Show constant nodes", diagram.toggle_constants, "", "", drawn, lambda: diagram.expanded),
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
            "enter",
            "Open the node's subgraph",
            workspace.open_subgraph,
            "Alt+Down",
            enabled=lambda: workspace.selected_node and workspace.selected_node.subgraphs,
        ),
        Command("leave", "Back out of the subgraph", workspace.leave_subgraph, "Alt+Up", enabled=lambda: diagram.trail),
    ]
    return Menu("&Graph", entries)
