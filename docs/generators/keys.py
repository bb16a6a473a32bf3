"""The shortcuts of the window's menus, from its tables of commands."""

import pkgutil
from importlib import import_module
from unittest.mock import MagicMock

from markup import escaped, table

from netloupe.gui import commands


def menus():
    """Those of the menu bar, which have a mnemonic. A command asks nothing of the window until it is used."""
    modules = [import_module(f"{commands.__name__}.{each.name}") for each in pkgutil.iter_modules(commands.__path__)]
    found = [each.menu(MagicMock()) for each in modules if hasattr(each, "menu")]
    return {menu.title.replace("&", ""): menu for menu in found if "&" in menu.title}


def fill(field):
    rows = [
        (title, escaped(each.title.rstrip("…")), " or ".join(f"`{key}`" for key in each.shortcut.split("; ")))
        for title, menu in sorted(menus().items())
        for each in menu.commands
        if each.shortcut
    ]
    return table(("Menu", "Command", "Key"), rows)
