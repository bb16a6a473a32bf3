"""What the chosen input or target comes to: pictures or a line, figures, and ways to fit a file that does not."""

from functools import partial

from PySide6.QtCore import QPointF, QRectF, Qt, Signal
from PySide6.QtGui import QColor, QImage, QPainter, QPaintEvent, QPen
from PySide6.QtWidgets import QPushButton, QWidget

from netloupe.gui.widgets import theme
from netloupe.gui.widgets.controls import CENTRE, Line, Paragraph, button, column, form, frame, refill
from netloupe.io.inputs.preview import InputPreview, Thumbnail

FIGURES = ("Shape", "Spacing", "Rate", "Values", "Type", "Loss", "Steps")
GAP, CAPTION, MOST_TOKENS = 10, 18, 150


class Glance(QWidget):
    def __init__(self) -> None:
        super().__init__()
        self.preview, self.hint = InputPreview(), ""
        self.setAccessibleName("Preview")
        self.setMinimumSize(300, 140)

    def paintEvent(self, event: QPaintEvent) -> None:
        colours, room = theme.current(), QRectF(self.rect()).adjusted(GAP, GAP, -GAP, -GAP)
        with QPainter(self) as painter:
            painter.setRenderHint(QPainter.RenderHint.Antialiasing)
            painter.setPen(Qt.PenStyle.NoPen)
            painter.setBrush(QColor(colours.canvas))
            painter.drawRoundedRect(self.rect(), 8, 8)
            painter.setPen(QColor(colours.muted))
            if pictures := self.preview.pictures:
                painter.setFont(theme.font(11))
                for picture, place in zip(pictures, _places(pictures, room), strict=True):
                    _draw(painter, picture, place)
            elif line := self.preview.line:
                room.adjust(GAP, room.height() / 5, -GAP, -room.height() / 5)
                step = room.width() / len(line)
                points = [
                    QPointF(room.left() + (index + 0.5) * step, room.bottom() - value * room.height())
                    for index, value in enumerate(line)
                ]
                painter.setPen(QPen(QColor(colours.accent), 1.5 if step > 2 else 0))
                painter.drawPolyline(points)
                painter.setBrush(QColor(colours.accent))
                for point in points if step > 6 else ():
                    painter.drawEllipse(point, 2, 2)
            elif tokens := self.preview.tokens:
                painter.setPen(QColor(colours.text))
                shown = (*tokens[:MOST_TOKENS], *"…"[: len(tokens) > MOST_TOKENS])
                painter.drawText(room, CENTRE | Qt.TextFlag.TextWordWrap, "  |  ".join(shown))
            else:
                painter.drawText(room, CENTRE | Qt.TextFlag.TextWordWrap, self.hint)


def _places(pictures: list[Thumbnail], room: QRectF) -> list[QRectF]:
    """One picture fills the room. Of three, the last is large and the others are stacked beside it."""
    if len(pictures) == 1:
        return [room]
    side, half = room.width() * 0.36, (room.height() - GAP) / 2
    upper = QRectF(room.right() - side, room.top(), side, half)
    return [upper, upper.translated(0, half + GAP), room.adjusted(0, 0, -side - GAP, 0)]


def _draw(painter: QPainter, picture: Thumbnail, place: QRectF) -> None:
    place = place.adjusted(0, 0, 0, -CAPTION if picture.caption else 0)
    width = min(place.width(), place.height() * picture.aspect)
    target = QRectF(0, 0, width, width / picture.aspect)
    target.moveCenter(place.center())
    rows, columns, _ = picture.pixels.shape
    painter.setRenderHint(QPainter.RenderHint.SmoothPixmapTransform, columns > width / 2)
    painter.drawImage(target, QImage(picture.pixels.data, columns, rows, columns * 3, QImage.Format.Format_RGB888))
    painter.drawText(QRectF(place.left(), target.bottom(), place.width(), CAPTION), CENTRE, picture.caption)


class PreviewPane(QWidget):
    offer_taken = Signal(object)

    def __init__(self) -> None:
        super().__init__()
        self.glance, self.problem = Glance(), Paragraph(least_width=200)
        self.offers: list[QPushButton] = []
        self.figures = {name: Paragraph(least_width=200) if name == "Steps" else Line() for name in FIGURES}
        self._table = form(self.figures, 16, 5)
        self._ways = column()
        self._notice = frame("shape-error", column(self.problem, self._ways, margins=(12, 10, 12, 10)))
        self.setLayout(column(self.glance, self._notice, self._table, spacing=10, grow=0))
        self.present(InputPreview())

    def present(self, preview: InputPreview, hint: str = "") -> None:
        self.glance.preview, self.glance.hint = preview, hint
        self.glance.update()
        for name, figure in self.figures.items():
            figure.setText(preview.figures.get(name, ""))
            self._table.setRowVisible(figure, bool(figure.text()))
        self.problem.setText(preview.problem)
        self._notice.setVisible(bool(preview.problem))
        # Most models for photos want them normalised, and without it they still answer, but wrongly.
        offers = sorted(preview.offers.items(), key=lambda each: not each[1].normalise)
        self.offers = [
            button(title, partial(self.offer_taken.emit, offer), "small" if place else "small-primary")
            for place, (title, offer) in enumerate(offers)
        ]
        refill(self._ways, self.offers)
