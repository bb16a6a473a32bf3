"""A dock of panels. Its tabs are its title bar, so the room beside them drags it to another side, or out."""

from collections.abc import Mapping

from PySide6.QtCore import QPointF, Qt, Signal
from PySide6.QtGui import QColor, QPainter, QPaintEvent
from PySide6.QtWidgets import QDockWidget, QStackedWidget, QTabBar, QWidget

from netloupe.gui.widgets import theme
from netloupe.gui.widgets.controls import row


class Dock(QDockWidget):
    turned = Signal()

    def __init__(self, title: str, pages: Mapping[str, QWidget]) -> None:
        """A page's `tools`, if it has some, stand beside the tabs while it shows."""
        super().__init__(title)
        self.setObjectName(title)
        self.pages, self.tabs, self._stack = pages, _Tabs(expanding=False), QStackedWidget()
        self.tabs.setAccessibleName(f"{title} panels")
        self.tabs.setUsesScrollButtons(False)
        self.tabs.setElideMode(Qt.TextElideMode.ElideRight)
        self._tools = {page: tools for page in pages.values() if (tools := getattr(page, "tools", None))}
        for name, page in pages.items():
            self.tabs.addTab(name)
            self._stack.addWidget(page)
        header = QWidget()
        header.setLayout(row(self.tabs, _Grip(), *self._tools.values(), spacing=0, grow=1))
        self.tabs.setVisible(len(pages) > 1)
        self.setTitleBarWidget(header)
        self.setWidget(self._stack)
        self.tabs.currentChanged.connect(self._turn)
        self._turn(0)

    @property
    def page(self) -> QWidget:
        return list(self.pages.values())[self.tabs.currentIndex()]

    def place_of(self, page: QWidget) -> int:
        return self._stack.indexOf(page)

    def turn_to(self, page: QWidget) -> None:
        self.show()
        self.raise_()
        self.tabs.setCurrentIndex(self.place_of(page))

    def take_back(self, page: QWidget) -> None:
        """One that has been shown elsewhere."""
        self._stack.insertWidget(list(self.pages.values()).index(page), page)
        self._stack.setCurrentWidget(self.page)

    def _turn(self, place: int) -> None:
        self._stack.setCurrentIndex(place)
        for page, tools in self._tools.items():
            tools.setVisible(page is self.page)
        self.turned.emit()


class _Tabs(QTabBar):
    def setTabVisible(self, index: int, visible: bool) -> None:
        """Qt forgets that it has to lay the tabs out again when it is told what it knows already."""
        if visible != self.isTabVisible(index):
            super().setTabVisible(index, visible)
            self.updateGeometry()
            if visible and index == 0:
                self.setCurrentIndex(0)


class _Grip(QWidget):
    """It leaves the mouse to the dock, and shows that it is a handle when pointed at."""

    def __init__(self) -> None:
        super().__init__()
        self.setMinimumSize(16, 6)
        self.setAttribute(Qt.WidgetAttribute.WA_Hover)
        self.setCursor(Qt.CursorShape.OpenHandCursor)
        self.setToolTip("Drag to move this panel. Window › Reset the layout puts it back")

    def paintEvent(self, event: QPaintEvent) -> None:
        if self.underMouse():
            with QPainter(self) as painter:
                painter.setRenderHint(QPainter.RenderHint.Antialiasing)
                painter.setPen(Qt.PenStyle.NoPen)
                painter.setBrush(QColor(theme.current().muted))
                for dot in range(-2, 3):
                    painter.drawEllipse(QPointF(self.width() / 2 + 6 * dot, self.height() / 2), 1.3, 1.3)
