"""Commands as Qt actions and menus, kept in step with the state."""

from collections.abc import Iterator, Sequence
from functools import partial

from PySide6.QtCore import QObject
from PySide6.QtGui import QAction, QKeySequence
from PySide6.QtWidgets import QMainWindow, QMenu

from netloupe.gui.commands.command import Command, Menu
from netloupe.gui.widgets import theme


class Actions(QObject):
    def __init__(self, window: QMainWindow, menus: Sequence[Menu]) -> None:
        super().__init__(window)
        self._commands = [command for menu in menus for command in menu.commands]
        self.by_id = {command.id: self._action(command) for command in self._commands}
        self._menus: list[tuple[Menu, str, QAction]] = []
        for menu in menus:
            self._fill(window.menuBar().addMenu(menu.title), menu, menu.title.replace("&", ""))
        self.recolour()
        self.refresh()

    def listed(self) -> Iterator[tuple[Command, str]]:
        """Every command, with the menus that lead to it, even if they are hidden."""
        for menu, path, _ in self._menus:
            yield from ((each, path) for each in (*menu.passing(), *menu.entries) if isinstance(each, Command))

    def refresh(self) -> None:
        for menu, _, action in self._menus:
            action.setVisible(bool(menu.shown()))
        for command in self._commands:
            self.by_id[command.id].setVisible(bool(command.shown()))
            self.by_id[command.id].setEnabled(bool(command.enabled()))
            if command.checked:
                self.by_id[command.id].setChecked(command.checked())

    def recolour(self) -> None:
        for command in self._commands:
            if command.icon:
                self.by_id[command.id].setIcon(theme.icon(command.icon))

    def _fill(self, widget: QMenu, menu: Menu, path: str) -> None:
        self._menus.append((menu, path, widget.menuAction()))
        widget.aboutToShow.connect(self.refresh)
        widget.aboutToShow.connect(partial(self._fill_passing, widget, menu, []))
        for entry in menu.entries:
            if isinstance(entry, Menu):
                self._fill(widget.addMenu(entry.title), entry, f"{path} › {entry.title}")
            elif entry:
                widget.addAction(self.by_id[entry.id])
            else:
                widget.addSeparator()

    def _fill_passing(self, widget: QMenu, menu: Menu, shown: list[QAction]) -> None:
        for action in shown:
            widget.removeAction(action)
            action.deleteLater()
        shown[:] = [self._action(command) for command in menu.passing()]
        for action in shown:
            action.setText(action.text().replace("&", "&&"))
        widget.insertActions(widget.actions()[0], shown)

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
