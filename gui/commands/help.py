"""The Help menu."""

from netloupe.gui.commands.command import Command, Menu
from netloupe.gui.commands.context import Context


def menu(context: Context) -> Menu:
    keys = Command("keys", "Keyboard shortcuts", context.show_keys, "F1", "keyboard-outline")
    return Menu("&Help", [keys, Command("about", "About Netloupe", context.show_about, icon="information-outline")])
