"""The Ctrl+K palette: type to find a command, a node or a tensor."""

import heapq
from collections.abc import Callable, Iterator
from typing import NamedTuple

from PySide6.QtCore import QPoint, Qt
from PySide6.QtGui import QColor, QKeyEvent
from PySide6.QtWidgets import QApplication, QFrame, QHeaderView, QTreeWidget, QTreeWidgetItem, QWidget

from netloupe.engine.arrays import shape_text
from netloupe.gui.commands.actions import Actions
from netloupe.gui.state.workspace import Workspace
from netloupe.gui.widgets import theme
from netloupe.gui.widgets.controls import RIGHT, column, field
from netloupe.gui.widgets.shortening import NameShortener

MOST_SHOWN = 100
LIST_KEYS = (Qt.Key.Key_Up, Qt.Key.Key_Down, Qt.Key.Key_PageUp, Qt.Key.Key_PageDown)


class PaletteItem(NamedTuple):
    title: str
    detail: str
    icon: str
    choose: Callable[..., object]
    arguments: tuple[object, ...] = ()


class Palette(QFrame):
    def __init__(self, window: QWidget, commands: Actions | None, workspace: Workspace) -> None:
        """Without `commands`, it finds only nodes and tensors."""
        super().__init__(window, Qt.WindowType.Popup)
        self._workspace = workspace
        entries = *(self._commands(commands) if commands else ()), *self._names()
        self._everything = [(f"{each.title}\n{each.detail}".casefold(), each) for each in entries]
        self._found: list[PaletteItem] = []
        self.setProperty("role", "popup")
        self.setAttribute(Qt.WidgetAttribute.WA_DeleteOnClose)
        hint = "Find node, tensor or command" if commands else "Find node or tensor"
        self.query, self.results = field("Find", hint), QTreeWidget(columnCount=2)
        self.results.setAccessibleName("Results")
        self.results.setHeaderHidden(True)
        self.results.setRootIsDecorated(False)
        self.results.setFocusPolicy(Qt.FocusPolicy.NoFocus)
        self.results.setFocusProxy(self.query)
        self.results.setTextElideMode(Qt.TextElideMode.ElideMiddle)
        self.results.setItemDelegate(NameShortener(self.results))
        self.results.header().setStretchLastSection(False)
        self.results.header().setSectionResizeMode(0, QHeaderView.ResizeMode.Stretch)
        self.results.setColumnWidth(1, 230)
        self.setLayout(column(self.query, self.results, margins=(8, 8, 8, 8)))
        self.resize(640, 400)
        self.move(window.mapToGlobal(QPoint((window.width() - self.width()) // 2, 72)))
        self.query.textChanged.connect(self._search)
        self.query.returnPressed.connect(self._choose)
        self.results.itemClicked.connect(self._choose)
        self._search("")
        self.query.setFocus()

    def keyPressEvent(self, event: QKeyEvent) -> None:
        if event.key() in LIST_KEYS:
            QApplication.sendEvent(self.results, event)
        else:
            super().keyPressEvent(event)

    def _commands(self, commands: Actions) -> Iterator[PaletteItem]:
        for command, path in commands.listed():
            if command.shown() and command.enabled() and command.id != "palette":
                action = commands.by_id.get(command.id)
                keys = action.shortcut().toString() if action else ""
                run = action.trigger if action else command.run
                yield PaletteItem(command.title, f"{path}   {keys}".strip(), command.icon or "chevron-right", run)

    def _names(self) -> Iterator[PaletteItem]:
        workspace, model = self._workspace, self._workspace.document.model
        for node in model.graph.nodes if model and model.graph else ():
            yield PaletteItem(node.name, node.op, "vector-rectangle", workspace.selection.select_node, (node,))
        for name, tensor in model.tensors.items() if model else ():
            yield PaletteItem(name, shape_text(tensor.shape), "grid", workspace.select_value, (name,))

    def _search(self, text: str) -> None:
        """What is called just so comes first, then what starts so."""
        words, matches = text.casefold().split(), self._everything
        for word in words:
            matches = [each for each in matches if word in each[0]]
        whole = " ".join(words)
        ranked = heapq.nsmallest(
            MOST_SHOWN, matches, lambda each: -each[0].startswith(whole) - each[0].startswith(f"{whole}\n")
        )
        self._found = [entry for _, entry in ranked]
        self.results.clear()
        for entry in self._found:
            item = QTreeWidgetItem(self.results, [entry.title, entry.detail])
            item.setIcon(0, theme.icon(entry.icon))
            item.setTextAlignment(1, RIGHT)
            item.setForeground(1, QColor(theme.current().muted))
        self.results.setCurrentIndex(self.results.model().index(0, 0))

    def _choose(self) -> None:
        if self._found:
            entry = self._found[self.results.currentIndex().row()]
            self.close()
            entry.choose(*entry.arguments)
