"""Commands as Qt actions, kept in step with the state."""

from collections.abc import Sequence

from PySide6.QtCore import QObject
from PySide6.QtGui import QAction, QKeySequence
from PySide6.QtWidgets import QMenuBar, QWidget

from netloupe.gui.look import theme
from netloupe.gui.window.commands import MENUS, SEPARATOR, Command


class Actions(QObject):
    def __init__(self, window: QWidget, commands: Sequence[Command]) -> None:
        super().__init__(window)
        self._commands = commands
        self.by_id = {command.id: self._action(command) for command in commands}
        self.recolour()
        self.refresh()

    def fill(self, bar: QMenuBar) -> None:
        for title, entries in MENUS.items():
            menu = bar.addMenu(title)
            for entry in entries.split():
                if entry == SEPARATOR:
                    menu.addSeparator()
                else:
                    menu.addAction(self.by_id[entry])

    def refresh(self) -> None:
        for command in self._commands:
            self.by_id[command.id].setEnabled(bool(command.enabled()))
            if command.checked:
                self.by_id[command.id].setChecked(command.checked())

    def recolour(self) -> None:
        for command in self._commands:
            if command.icon:
                self.by_id[command.id].setIcon(theme.icon(command.icon))

    def _action(self, command: Command) -> QAction:
        action = QAction(command.title, self)
        action.setCheckable(command.checked is not None)
        if command.shortcut:
            action.setShortcuts(QKeySequence.listFromString(command.shortcut))
        keys = action.shortcut().toString(QKeySequence.SequenceFormat.NativeText)
        action.setToolTip((command.tip or command.title.rstrip("…")) + (f" ({keys})" if keys else ""))
        action.triggered.connect(lambda: command.run())
        action.triggered.connect(self.refresh)
        return action
