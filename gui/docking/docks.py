"""A dock of panels. Its tabs are its title bar, so the room beside them drags it to another side, or out."""

from collections.abc import Mapping, Sequence

from PySide6.QtCore import QPointF, QSignalBlocker, Qt, Signal
from PySide6.QtGui import QColor, QPainter, QPaintEvent
from PySide6.QtWidgets import QDockWidget, QStackedWidget, QTabBar, QWidget

from netloupe.gui.widgets import theme
from netloupe.gui.widgets.controls import IconButton, row


class Dock(QDockWidget):
    turned = Signal()
    dismissed = Signal()
    """The user has closed the page on show."""

    def __init__(self, title: str, pages: Mapping[str, QWidget], parent: QWidget) -> None:
        super().__init__(title, parent)
        self.setObjectName(title)
        self.pages, self.tabs, self._stack = pages, QTabBar(expanding=False), QStackedWidget()
        self.setWidget(self._stack)
        self.tabs.setAccessibleName(f"{title} panels")
        self.closer = IconButton("close", "Close this panel", self.dismissed.emit, "quiet")
        for name, page in pages.items():
            self.tabs.addTab(name)
            self._stack.addWidget(page)
        header = QWidget()
        header.setLayout(row(self.tabs, _Grip(), self.closer, margins=(0, 0, 4, 0), spacing=0, grow=1))
        self.tabs.setVisible(len(pages) > 1)
        self.setTitleBarWidget(header)
        self.tabs.currentChanged.connect(self._turn)
        self._turn(0)

    @property
    def page(self) -> QWidget:
        return list(self.pages.values())[self.tabs.currentIndex()]

    @property
    def title(self) -> str:
        """Of the page on show."""
        return self.tabs.tabText(self.tabs.currentIndex())

    def place_of(self, page: QWidget) -> int:
        return list(self.pages.values()).index(page)

    def turn_to(self, page: QWidget) -> None:
        self.show()
        self.raise_()
        self.tabs.setCurrentIndex(self.place_of(page))

    def show_tabs(self, present: Sequence[bool]) -> None:
        """If the page on show loses its tab, the first takes its place."""
        # Qt forgets that it has to lay the tabs out again when it is told what it knows already.
        if not (changed := [place for place, each in enumerate(present) if each != self.tabs.isTabVisible(place)]):
            return
        current = self.tabs.currentIndex()
        with QSignalBlocker(self.tabs):
            for place in changed:
                self.tabs.setTabVisible(place, present[place])
            is_kept = present[current] and (current not in changed or present.index(True) == current)
            self.tabs.setCurrentIndex(current if is_kept or not any(present) else present.index(True))
        self.tabs.updateGeometry()
        self._stack.setCurrentWidget(self.page)

    def take_back(self, page: QWidget) -> None:
        """One that has been shown elsewhere."""
        self._stack.insertWidget(self.place_of(page), page)
        self._stack.setCurrentWidget(self.page)

    def _turn(self, place: int) -> None:
        self._stack.setCurrentIndex(place)
        self.turned.emit()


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
