"""The Tensor list menu: sorting, selecting and folding the tree, and pausing its statistics."""

from collections.abc import Callable
from dataclasses import replace
from typing import TYPE_CHECKING

from netloupe.gui.commands.command import Command, Menu
from netloupe.gui.commands.context import Context
from netloupe.gui.tensors.arrangement import SORTINGS, Order

if TYPE_CHECKING:
    from netloupe.gui.tensors.tree import TensorTree


def menu(context: Context) -> Menu:
    def tree() -> "TensorTree":
        return context.workbench.tensors

    def once_open(test: Callable[[], object] = lambda: True) -> Callable[[], bool]:
        """There is no tree to ask before the first model."""
        return lambda: bool(context.workspace.document.model and test())

    def sorting(by: str, title: str) -> Command:
        checked = once_open(lambda: tree().order.by == by)
        return Command(f"sort-{by}", title, lambda: tree().sort_by(Order(by)), enabled=once_open(), checked=checked)

    def start_filtering() -> None:
        context.workbench.show_panel("Tensors")
        tree().filter.setFocus()
        tree().filter.selectAll()

    listed, grouped = once_open(lambda: tree().items), once_open(lambda: tree().grouped)
    entries = [
        Command("filter-tensors", "Filter the tensors", start_filtering, "Ctrl+Shift+F", "filter-outline", once_open()),
        None,
        *(sorting(by, title) for by, title in SORTINGS.items()),
        Command(
            "sort-reverse",
            "Reverse the order",
            lambda: tree().sort_by(replace(tree().order, reversed=not tree().order.reversed)),
            enabled=once_open(),
            checked=once_open(lambda: tree().order.reversed),
        ),
        None,
        Command("unfold-tensors", "Unfold all tensor groups", lambda: tree().unfold_all(True), enabled=grouped),
        Command("fold-tensors", "Fold all tensor groups", lambda: tree().unfold_all(False), enabled=grouped),
        Command("select-listed", "Select all that match the filter", lambda: tree().select_listed(), enabled=listed),
        Command("select-pattern", "Select by pattern…", lambda: tree().select_by_pattern(), enabled=once_open()),
        Command(
            "copy-tensor-names",
            "Copy name",
            lambda: tree().copy_names(),
            icon="content-copy",
            enabled=once_open(lambda: tree().has_selection),
            tip="Copy the names of the selected tensors",
        ),
        None,
        Command(
            "pause-statistics",
            "Pause the statistics",
            lambda: tree().survey.toggle_pause(),
            enabled=once_open(),
            checked=once_open(lambda: tree().survey.paused),
        ),
    ]
    return Menu("Tensor list", entries)
