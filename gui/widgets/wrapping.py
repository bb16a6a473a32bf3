"""Two rows of controls that share a line if there is room."""

from PySide6.QtCore import QEvent, QSize
from PySide6.QtWidgets import QBoxLayout, QLayout, QWidget

from netloupe.gui.widgets.controls import row

GAP = 4


class WrappingRow(QWidget):
    """In a narrow place the second goes below the first, rather than push the docks aside."""

    def __init__(self, first: QLayout, second: QLayout) -> None:
        super().__init__()
        self._parts, self._layout = (first, second), row(first, second, spacing=GAP, grow=0)
        self._layout.setSizeConstraint(QLayout.SizeConstraint.SetNoConstraint)
        self.setLayout(self._layout)

    def minimumSizeHint(self) -> QSize:
        return QSize(max(each.minimumSize().width() for each in self._parts), self._layout.minimumSize().height())

    def event(self, event: QEvent) -> bool:
        if event.type() in (QEvent.Type.Resize, QEvent.Type.LayoutRequest):
            fits = sum(each.minimumSize().width() for each in self._parts) + GAP <= self.width()
            self._layout.setDirection(QBoxLayout.Direction.LeftToRight if fits else QBoxLayout.Direction.TopToBottom)
        return super().event(event)
