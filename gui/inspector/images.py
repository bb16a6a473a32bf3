"""One slice with its crosshair, and the colour bar beside it."""

from collections.abc import Sequence

from PySide6.QtCore import QLineF, QRectF, QSizeF, Qt
from PySide6.QtGui import QColor, QFontMetrics, QImage, QPainter, QPaintEvent, QPen
from PySide6.QtWidgets import QWidget

from netloupe.engine.arrays import Array
from netloupe.engine.model.statistics import Statistics
from netloupe.engine.viewing.colouring import LABELS, MASKED, ColourScale
from netloupe.engine.viewing.pictures import Picture
from netloupe.gui.inspector.pane import Pane
from netloupe.gui.widgets import theme
from netloupe.gui.widgets.controls import CENTRE, LEFT
from netloupe.gui.widgets.wording import distinct_texts, number_text

LEAST_BAR_WIDTH, SWATCH = 50, 13
MOST_OBLONG = 4
"""A slice keeps square cells up to this ratio of its sides. Beyond it, it would be a sliver, and is stretched."""


def image_of(pixels: Array) -> QImage:
    rows, columns = pixels.shape
    return QImage(pixels.data, columns, rows, QImage.Format.Format_ARGB32).copy()


def draw_tag(painter: QPainter, corner: QRectF, text: str, size: int = 11) -> None:
    """In the top left corner, and legible on any picture."""
    painter.setFont(theme.font(size, bold=True))
    tag = QRectF(corner.topLeft(), QSizeF(painter.fontMetrics().horizontalAdvance(text) + size - 2, size + 5))
    painter.fillRect(tag, QColor(0, 0, 0, 130))
    painter.setPen(QColor("white"))
    painter.drawText(tag, CENTRE, text)


def draw_selection(painter: QPainter, rect: QRectF) -> None:
    for pen in (QPen(QColor(0, 0, 0, 150), 3), QPen(QColor(theme.current().attention), 1.5)):
        pen.setJoinStyle(Qt.PenJoinStyle.MiterJoin)
        painter.setPen(pen)
        painter.drawRect(rect)


class SliceImage(Pane):
    def __init__(self) -> None:
        super().__init__("Slice")
        self.layers: list[tuple[QImage, Picture]] = []

    def show_pictures(self, pictures: Sequence[Picture]) -> None:
        self.layers = [(image_of(picture.pixels), picture) for picture in pictures]
        self.update()

    def size_at(self, zoom: float) -> tuple[float, float]:
        aim, area = self.aim, self.area()
        down, across = (aim.lengths.get(axis, aim.axes.shape[axis]) for axis in aim.plane)
        ratio = across / down if aim.lengths else min(MOST_OBLONG, max(1 / MOST_OBLONG, across / down))
        fitted = QSizeF(ratio, 1).scaled(area.size(), Qt.AspectRatioMode.KeepAspectRatio)
        # A stretched side starts to grow once the cells have become square.
        unit = min(fitted.height() / down, fitted.width() / across) * zoom
        return max(fitted.height(), unit * down), max(fitted.width(), unit * across)

    def paintEvent(self, event: QPaintEvent) -> None:
        frame, cell = self.frame().intersected(self.area()), self.cells_rect({})
        x, y = cell.center().x(), cell.center().y()
        with QPainter(self) as painter:
            painter.setClipRect(frame)
            painter.fillRect(frame, QColor(theme.current().canvas))
            for image, picture in self.layers:
                painter.setOpacity(picture.opacity)
                painter.drawImage(self.rect_of(picture.extent), image)
            painter.setOpacity(1)
            painter.setPen(QColor(theme.current().accent if self.hasFocus() else theme.current().border))
            painter.drawRect(frame.adjusted(0, 0, -1, -1))
            # The hairs stop short of the cell, which stays in its own colour.
            hairs = [QLineF(frame.left(), y, cell.left(), y), QLineF(cell.right(), y, frame.right() - 1, y)]
            hairs += [QLineF(x, frame.top(), x, cell.top()), QLineF(x, cell.bottom(), x, frame.bottom() - 1)]
            for shift, colour in ((1, QColor(0, 0, 0, 60)), (0, QColor(255, 255, 255, 150))):
                painter.setPen(colour)
                painter.drawLines([hair.translated(shift, shift) for hair in hairs])
                if cell.width() > 8:
                    painter.drawRect(cell.adjusted(shift, shift, shift - 1, shift - 1))
            if (selected := self.selection_rect()) is not None:
                draw_selection(painter, selected.intersected(frame.adjusted(1, 1, -1, -1)))
            zoom = f"×{self.aim.zoom:,.{1 if self.aim.zoom < 10 else 0}f}" if self.aim.zoom > 1 else ""
            draft = "" if all(picture.cells.exact for _, picture in self.layers) else "draft"
            if text := "  ".join(filter(None, (self.aim.axes.caption(self.aim.plane, self.aim.position), zoom, draft))):
                draw_tag(painter, frame, text)


class ColourBar(QWidget):
    """The scale of values, or the colours of labels; and those of NaN, Inf and a mask if there are any."""

    def __init__(self) -> None:
        super().__init__()
        self.scale: ColourScale | None = None
        self.legend: Sequence[str] = ()
        self.ends: Sequence[str] = ()
        self.marks: dict[str, int] = {}
        """The colours that stand outside the scale, by their captions."""
        self._style = "values"
        self.setFixedWidth(LEAST_BAR_WIDTH)
        self.setAccessibleName("Colour bar")

    def show_scale(
        self, scale: ColourScale | None, summary: Statistics | None, style: str, legend: Sequence[str] = ()
    ) -> None:
        self.scale, self._style, self.legend, self.ends, self.marks = scale, style, legend, (), {}
        if scale:
            summary, is_masked = summary or Statistics(), scale.mask is not None and style != "labels"
            marks = (
                ("Inf", summary.infinities, scale.faults[1]),
                ("NaN", summary.nans, scale.faults[0]),
                ("masked", is_masked, MASKED),
            )
            self.marks = {name: colour for name, occurs, colour in marks if occurs}
            self.ends = () if style == "labels" else distinct_texts(scale.levels, 2)
            self.setToolTip(f"Masked: {number_text(scale.mask)} or lower" if scale.mask is not None else "")
        widths = map(QFontMetrics(theme.font(10)).horizontalAdvance, ("", *self.ends, *self.marks, *legend[-1:]))
        self.setFixedWidth(max(LEAST_BAR_WIDTH, SWATCH + max(widths) + 1))
        self.update()

    def paintEvent(self, event: QPaintEvent) -> None:
        if not (scale := self.scale):
            return
        bottom = self.height()
        with QPainter(self) as painter:
            painter.setFont(theme.font(10))
            painter.setPen(QColor(theme.current().muted))

            def label(top: float, text: str, colour: int | None = None) -> None:
                if colour is not None:
                    painter.fillRect(QRectF(0, top + 1, 10, 10), QColor(colour))
                painter.drawText(QRectF(SWATCH, top, self.width() - SWATCH, 12), LEFT, text)

            for name, colour in self.marks.items():
                label(bottom - 12, name, colour)
                bottom -= 16
            if self._style == "labels":
                for number, name in enumerate(self.legend[: max(0, bottom // 16)]):
                    label(number * 16, name, LABELS[number % len(LABELS)])
                return
            painter.drawImage(QRectF(0, 0, 10, bottom), image_of(scale.ramp(self._style == "rgb")))
            low, high = scale.levels
            label(0, self.ends[1])
            label(bottom - 12, self.ends[0])
            if low < 0 < high and 18 < (zero := bottom / (1 - low / high)) < bottom - 18:
                label(zero - 6, "0")
