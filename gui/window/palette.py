"""The Ctrl+K palette: type to find a command, a node or a tensor."""

from collections.abc import Callable, Iterator, Mapping
from functools import partial
from itertools import islice
from typing import NamedTuple

from PySide6.QtCore import QPoint, Qt
from PySide6.QtGui import QAction, QColor, QIcon, QKeyEvent
from PySide6.QtWidgets import QApplication, QFrame, QHeaderView, QTreeWidget, QTreeWidgetItem, QWidget

from netloupe.engine.arrays import shape_text
from netloupe.gui.look import theme
from netloupe.gui.look.widgets import RIGHT, column, field
from netloupe.gui.state.workspace import Workspace

MOST_SHOWN = 100
LIST_KEYS = (Qt.Key.Key_Up, Qt.Key.Key_Down, Qt.Key.Key_PageUp, Qt.Key.Key_PageDown)


class Entry(NamedTuple):
    title: str
    detail: str
    icon: QIcon
    choose: Callable[[], object]


class Palette(QFrame):
    def __init__(self, window: QWidget, actions: Mapping[str, QAction], workspace: Workspace) -> None:
        super().__init__(window, Qt.WindowType.Popup)
        self._actions, self._workspace = actions, workspace
        self._found: list[Entry] = []
        self.setProperty("role", "popup")
        self.setAttribute(Qt.WidgetAttribute.WA_DeleteOnClose)
        self.query, self.results = field("Find", "Find node, tensor or command"), QTreeWidget(columnCount=2)
        self.results.setHeaderHidden(True)
        self.results.setRootIsDecorated(False)
        self.results.setFocusPolicy(Qt.FocusPolicy.NoFocus)
        self.results.setTextElideMode(Qt.TextElideMode.ElideMiddle)
        self.results.header().setStretchLastSection(False)
        self.results.header().setSectionResizeMode(0, QHeaderView.ResizeMode.Stretch)
        self.results.setColumnWidth(1, 170)
        self.setLayout(column(self.query, self.results, margins=(8, 8, 8, 8)))
        self.resize(580, 380)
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

    def _entries(self) -> Iterator[Entry]:
        for command, action in self._actions.items():
            if action.isEnabled() and command != "palette":
                icon = theme.icon("chevron-right") if action.icon().isNull() else action.icon()
                yield Entry(action.text(), action.shortcut().toString(), icon, action.trigger)
        workspace, model = self._workspace, self._workspace.document.model
        node_icon, tensor_icon = theme.icon("vector-rectangle"), theme.icon("grid")
        for node in model.graph.nodes if model and model.graph else ():
            yield Entry(node.name, node.op, node_icon, partial(workspace.selection.select_node, node))
        for name, tensor in model.tensors.items() if model else ():
            yield Entry(name, shape_text(tensor.shape), tensor_icon, partial(workspace.select_value, name))

    def _search(self, text: str) -> None:
        words = text.casefold().split()
        matches = [
            each for each in self._entries() if all(w in f"{each.title} {each.detail}".casefold() for w in words)
        ]
        matches.sort(key=lambda entry: entry.title.casefold() != " ".join(words))
        self._found = list(islice(matches, MOST_SHOWN))
        self.results.clear()
        for entry in self._found:
            item = QTreeWidgetItem(self.results, [entry.title, entry.detail])
            item.setIcon(0, entry.icon)
            item.setTextAlignment(1, RIGHT)
            item.setForeground(1, QColor(theme.current().muted))
        self.results.setCurrentIndex(self.results.model().index(0, 0))

    def _choose(self) -> None:
        if self._found:
            entry = self._found[self.results.currentIndex().row()]
            self.close()
            entry.choose()
