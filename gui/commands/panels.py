"""The Window menu: going to a panel, and which docks show."""

from typing import TYPE_CHECKING

from netloupe.gui.commands.command import Command, Menu

if TYPE_CHECKING:
    from netloupe.gui.window.main_window import MainWindow

ALWAYS, WITH_A_GRAPH = (
    ("Tensors", "History", "Inspector", "Compare", "Problems"),
    ("Nodes", "Runs", "Breakpoints", "What if", "Timeline", "Training", "Profile"),
)
DOCKS = {
    "Lists": "Show the lists",
    "Edits": "Show the history",
    "Run": "Show the run",
    "Inspector": "Show the inspector",
}


def menu(window: "MainWindow") -> Menu:
    document = window.workspace.document

    def panel(name: str) -> Command:
        return Command(
            f"panel-{name.lower().replace(' ', '-')}",
            f"Go to {name}",
            lambda: window.workbench.show_panel(name),
            enabled=lambda: document.model if name in ALWAYS else document.graph,
        )

    def dock(number: int, name: str) -> Command:
        return Command(
            f"dock-{name.lower()}",
            DOCKS[name],
            lambda: window.workbench.toggle_dock(name),
            f"Ctrl+{number}",
            enabled=lambda: document.model,
            checked=lambda: document.model is not None and window.workbench.shows(name),
        )

    reset = Command(
        "reset-layout", "Reset the layout", lambda: window.workbench.reset_layout(), enabled=lambda: document.model
    )
    docks = [dock(number, name) for number, name in enumerate(DOCKS, 1)]
    return Menu("&Window", [*map(panel, (*ALWAYS, *WITH_A_GRAPH)), None, *docks, None, reset])
