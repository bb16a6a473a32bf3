"""The menu bar. A menu shows only while the open file has a use for it."""

from dataclasses import replace

from netloupe.gui.commands import (
    compare,
    debug,
    edit,
    file,
    graph,
    help,
    outputs,
    panels,
    run,
    scan,
    tensor,
    train,
    view,
)
from netloupe.gui.commands.command import Menu
from netloupe.gui.commands.context import Context

MENUS = file, edit, view, graph, tensor, outputs, run, debug, compare, scan, train, panels, help
FOR_MODELS = tensor, compare, panels
FOR_GRAPHS = graph, outputs, run, debug, scan, train


def menus(context: Context) -> list[Menu]:
    document = context.workspace.document
    needs = dict.fromkeys(FOR_MODELS, lambda: document.model is not None)
    needs |= dict.fromkeys(FOR_GRAPHS, lambda: document.graph is not None)
    return [replace(each.menu(context), shown=needs.get(each, lambda: True)) for each in MENUS]
