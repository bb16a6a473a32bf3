"""What a scan has the window for: the cases and the classes beside the inspector, which is lent to it."""

from PySide6.QtCore import Qt
from PySide6.QtWidgets import QSplitter, QWidget

from netloupe.gui.inspector.appearance import Appearance
from netloupe.gui.scans.cases import CaseList
from netloupe.gui.scans.classes import ClassList
from netloupe.gui.state.segmenting import Segmenting
from netloupe.gui.widgets.controls import column, frame

LISTS = 324


class ScanPage(QSplitter):
    def __init__(self, segmenting: Segmenting, appearance: Appearance) -> None:
        super().__init__(childrenCollapsible=False)
        self.cases, self.classes = CaseList(segmenting), ClassList(segmenting, appearance)
        lists, self._room = QSplitter(Qt.Orientation.Vertical), column()
        panels = [frame("panel", column(each)) for each in (self.cases, self.classes)]
        for each in panels:
            lists.addWidget(each)
        self.addWidget(lists)
        self.addWidget(frame("panel", self._room))
        self.setStretchFactor(1, 1)
        self.setSizes([LISTS, 3 * LISTS])
        segmenting.changed.connect(lambda: panels[0].setVisible(len(segmenting.cases) > 1))

    def borrow(self, inspector: QWidget) -> None:
        self._room.addWidget(inspector)
        inspector.show()
