"""The Edit menu."""

from typing import TYPE_CHECKING

from netloupe.gui.commands.command import Command, Menu

if TYPE_CHECKING:
    from netloupe.gui.window.main_window import MainWindow


def menu(window: "MainWindow") -> Menu:
    document = window.workspace.document
    entries = [
        Command("undo", "Undo", document.undo, "Ctrl+Z", "undo", lambda: document.model and document.model.can_undo),
        Command(
            "redo",
            "Redo",
            document.redo,
            "Ctrl+Shift+Z; Ctrl+Y",
            "redo",
            lambda: document.model and document.model.can_redo,
        ),
        None,
        Command("palette", "Find node, tensor or command…", window.show_palette, "Ctrl+K", "magnify"),
    ]
    return Menu("&Edit", entries)
