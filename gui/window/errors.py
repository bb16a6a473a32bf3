"""Telling of an error, with a way on where there is one."""

from functools import partial
from typing import TYPE_CHECKING

from PySide6.QtWidgets import QApplication

from netloupe.engine import NodeError
from netloupe.gui.commands.run import SUPPLY
from netloupe.gui.inputs.dialog import InputsDialog
from netloupe.gui.window import dialogs

if TYPE_CHECKING:
    from netloupe.gui.window.main_window import MainWindow


def tell_of(window: "MainWindow", error: BaseException) -> None:
    asking = QApplication.activeModalWidget()
    node, remedy = window.workspace.debugger.stuck_at, None
    if isinstance(error, NodeError) and node and node.name == error.node:
        remedy = SUPPLY, partial(window.files.choose_output, node)
    dialogs.show_error(asking if isinstance(asking, InputsDialog) else window, error, remedy)
