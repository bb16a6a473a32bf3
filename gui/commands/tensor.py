"""The Tensor menu: what the inspector shows."""

from typing import TYPE_CHECKING

from netloupe.gui.commands.command import Command, Menu

if TYPE_CHECKING:
    from netloupe.gui.window.main_window import MainWindow


def menu(window: "MainWindow") -> Menu:
    selection, document = window.workspace.selection, window.workspace.document
    entries = [
        Command(
            "show-gradient",
            "Show the gradient",
            lambda: selection.show_gradient(not selection.shows_gradient),
            "Ctrl+G",
            enabled=lambda: selection.key and document.graph,
            checked=lambda: selection.shows_gradient,
        ),
    ]
    return Menu("Te&nsor", entries)
