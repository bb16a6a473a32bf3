"""The inspector's tabs. They always have room: what stands beside them gives way."""

from collections.abc import Mapping

from PySide6.QtCore import QSize
from PySide6.QtGui import QAction, QResizeEvent
from PySide6.QtWidgets import QTabWidget, QWidget

from netloupe.gui.widgets.controls import command_button, row

MARGINS, PADDING = 20, 26
WORDINGS = (("Why?", "Backward from here"), ("Why?", "From here"), ("Why?", ""), ("", ""))
"""Of the two buttons, from the roomiest on. Both are commands of the Debug menu too."""


class Pages(QTabWidget):
    def __init__(self, actions: Mapping[str, QAction]) -> None:
        super().__init__()
        self.setProperty("role", "inspector")
        self.setUsesScrollButtons(False)
        self.tabBar().setAccessibleName("Pages of the inspector")
        self._offered = False, False
        self.why, self.from_here = (command_button("", actions[id], "small") for id in ("why", "backward-here"))
        self.why.setAccessibleName("Why this prediction?")
        self.from_here.setAccessibleName("Backward from here")
        self._corner = QWidget()
        self._corner.setLayout(row(self.why, self.from_here, margins=(6, 2, 14, 0), spacing=3))
        self.setCornerWidget(self._corner)

    def offer(self, page: QWidget, is_offered: bool) -> None:
        """Qt forgets that it has to lay the tabs out again when it is told what it knows already."""
        if is_offered != self.isTabVisible(place := self.indexOf(page)):
            self.setTabVisible(place, is_offered)
            self._fit()

    def offer_buttons(self, *, why: bool, from_here: bool) -> None:
        self._offered = why, from_here
        self._fit()

    def resizeEvent(self, event: QResizeEvent) -> None:
        self._fit()
        super().resizeEvent(event)

    def hasHeightForWidth(self) -> bool:
        """Or a hint that wraps would make Qt take the pages' best height for their least, and push the rest out."""
        return False

    def minimumSizeHint(self) -> QSize:
        return QSize(self.tabBar().sizeHint().width(), super().minimumSizeHint().height())

    def _fit(self) -> None:
        buttons, room = (self.why, self.from_here), self.width() - self.tabBar().sizeHint().width() - MARGINS
        for wording in WORDINGS:
            texts = [text if is_offered else "" for text, is_offered in zip(wording, self._offered, strict=True)]
            if sum(self.why.fontMetrics().horizontalAdvance(text) + PADDING for text in texts if text) <= room:
                break
        for each, text in zip(buttons, texts, strict=True):
            each.setText(text)
            each.setVisible(bool(text))
        self._corner.setVisible(any(texts))
