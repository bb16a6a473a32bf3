"""The Help menu."""

from typing import TYPE_CHECKING

from netloupe.gui.commands.command import Command, Menu

if TYPE_CHECKING:
    from netloupe.gui.window.main_window import MainWindow


def menu(window: "MainWindow") -> Menu:
    keys = Command("keys", "Keyboard shortcuts", window.show_keys, "F1", "keyboard-outline")
    return Menu("&Help", [keys, Command("about", "About Netloupe", window.show_about, icon="information-outline")])
