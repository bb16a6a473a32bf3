"""The Help menu."""

from typing import TYPE_CHECKING

from netloupe.gui.commands.command import Command, Menu

if TYPE_CHECKING:
    from netloupe.gui.window.main_window import MainWindow


def menu(window: "MainWindow") -> Menu:
    return Menu("&Help", [Command("about", "About Netloupe", window.show_about, icon="information-outline")])
