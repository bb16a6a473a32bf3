"""How a checkpoint's bytes divide among element types, encodings or model keys."""

from collections.abc import Mapping, Sequence

from PySide6.QtCore import QPoint, QPointF, QRectF, Qt, Signal
from PySide6.QtGui import QColor, QKeyEvent, QMouseEvent, QPainter, QPaintEvent

from netloupe.engine.memory import size_text
from netloupe.engine.wording import counted
from netloupe.gui.tensors.catalogue import Share
from netloupe.gui.tensors.measures import share_text
from netloupe.gui.tensors.treemap import hue
from netloupe.gui.widgets import theme
from netloupe.gui.widgets.controls import LEFT, RIGHT, Tipped, place_after
from netloupe.gui.widgets.wording import joined

HEADING, ROW, MOST_ROWS = 18, 24, 5


def compression_text(stored: int, decoded: int) -> str:
    return f"{decoded / stored:.1f}×" if stored and stored != decoded else ""


class Shares(Tipped):
    chosen = Signal(str)

    def __init__(self, heading: str, *, compression: bool = False) -> None:
        super().__init__(f"Sizes by {heading}")
        self.shares: Sequence[Share] = ()
        self._heading, self._compression = heading, compression
        self._ranks: Mapping[str, int] = {}
        self._place = -1
        self.setFocusPolicy(Qt.FocusPolicy.TabFocus)
        self.setCursor(Qt.CursorShape.PointingHandCursor)

    def show_shares(self, shares: Sequence[Share], ranks: Mapping[str, int]) -> None:
        self.shares, self._ranks = shares, ranks
        self.setVisible(bool(shares))
        self.setMinimumHeight(HEADING + ROW * len(self._rows))
        self.setAccessibleDescription("\n".join(map(self._described, shares)))
        self.update()

    def paintEvent(self, event: QPaintEvent) -> None:
        colours, width, total = theme.current(), self.width(), sum(share.stored for share in self.shares)
        with QPainter(self) as painter:
            painter.setRenderHint(QPainter.RenderHint.Antialiasing)
            painter.setFont(theme.font(10))
            painter.setPen(QColor(colours.muted))
            painter.drawText(QRectF(0, 0, width, HEADING - 4), LEFT, f"BY {self._heading.upper()}")
            for number, members in enumerate(self._rows):
                stored, decoded = sum(each.stored for each in members), sum(each.decoded for each in members)
                label = members[0].label if len(members) == 1 else f"{len(members)} more"
                line = QRectF(0, HEADING + number * ROW, width, 15)
                figures = joined(compression_text(stored, decoded) if self._compression else None, size_text(stored))
                painter.setFont(theme.font(11))
                painter.setPen(QColor(colours.muted))
                painter.drawText(line, RIGHT, figures)
                room = width - painter.fontMetrics().horizontalAdvance(figures) - 8
                painter.setFont(theme.font(12))
                painter.setPen(QColor(colours.text))
                painter.drawText(line, LEFT, painter.fontMetrics().elidedText(label, Qt.TextElideMode.ElideRight, room))
                ink = hue(self._ranks[label]) if label in self._ranks else colours.faint
                painter.setPen(Qt.PenStyle.NoPen)
                for colour, length in ((colours.raised, width), (ink, max(4, width * stored / max(total, 1)))):
                    painter.setBrush(QColor(colour))
                    painter.drawRoundedRect(QRectF(0, line.bottom() + 1, length, 4), 2, 2)

    def tip_at(self, point: QPointF) -> str:
        return "\n".join(map(self._described, self._row_at(point.toPoint())[:30]))

    def mousePressEvent(self, event: QMouseEvent) -> None:
        if len(members := self._row_at(event.position().toPoint())) == 1:
            self.chosen.emit(members[0].label)

    def keyPressEvent(self, event: QKeyEvent) -> None:
        if (place := place_after(event, self._place, len(self.shares) - 1)) is not None:
            self._place = place
            self.chosen.emit(self.shares[place].label)
        else:
            super().keyPressEvent(event)

    @property
    def _rows(self) -> list[Sequence[Share]]:
        """The last row takes all that are left."""
        first, rest = self.shares[: MOST_ROWS - 1], self.shares[MOST_ROWS - 1 :]
        return [*([share] for share in first), *([rest] if rest else [])]

    def _row_at(self, point: QPoint) -> Sequence[Share]:
        number = (point.y() - HEADING) // ROW
        return self._rows[number] if 0 <= number < len(self._rows) else ()

    def _described(self, share: Share) -> str:
        part = share_text(share.stored, sum(each.stored for each in self.shares))
        decoded = f"{size_text(share.decoded)} decoded" if share.decoded != share.stored else None
        return joined(share.label, counted(share.count, "tensor"), f"{size_text(share.stored)} ({part})", decoded)
