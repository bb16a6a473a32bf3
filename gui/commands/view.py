"""The View menu: themes, and how the tensors are listed."""

from netloupe.gui.commands import tree
from netloupe.gui.commands.command import Command, Menu
from netloupe.gui.commands.context import Context


def menu(context: Context) -> Menu:
    def theme(name: str, title: str) -> Command:
        return Command(
            f"theme-{name}", title, lambda: context.set_theme(name), checked=lambda: context.theme_choice == name
        )

    themes = theme("system", "Theme of the system"), theme("dark", "Dark theme"), theme("light", "Light theme")
    return Menu("&View", [tree.menu(context), None, *themes])
