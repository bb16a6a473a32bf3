"""The View menu: themes, and how the tensors are listed."""

from typing import TYPE_CHECKING

from netloupe.gui.commands import tree
from netloupe.gui.commands.command import Command, Menu

if TYPE_CHECKING:
    from netloupe.gui.window.main_window import MainWindow


def menu(window: "MainWindow") -> Menu:
    def theme(name: str, title: str) -> Command:
        return Command(
            f"theme-{name}", title, lambda: window.set_theme(name), checked=lambda: window.theme_choice == name
        )

    themes = theme("system", "Theme of the system"), theme("dark", "Dark theme"), theme("light", "Light theme")
    return Menu("&View", [tree.menu(window), None, *themes])
