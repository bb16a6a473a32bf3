"""A figure for a paper: the slices side by side on one scale, with letters, a scale bar and the legend."""

from collections.abc import Sequence
from dataclasses import replace

from PySide6.QtCore import QPointF, QRectF, Qt
from PySide6.QtGui import QColor, QFont, QFontMetricsF, QImage, QPainter

from netloupe.engine import Control
from netloupe.engine.viewing.legends import Legend
from netloupe.engine.viewing.pictures import Extent, LayerStack, Picture, entries_in
from netloupe.engine.viewing.ranges import round_values
from netloupe.gui.inspector.images import draw_letters, image_of
from netloupe.gui.inspector.reading import Reading
from netloupe.gui.widgets.controls import LEFT, RIGHT
from netloupe.gui.widgets.wording import distinct_texts

DOTS_PER_METRE = 11811
"""300 to the inch."""
WIDTH, ONE_WIDTH, TALLEST = 2126, 1417, 2126
"""180 mm, the two columns of a journal; and 120 mm for a single slice."""
GAP, TEXT, ROW = 12, 34, 54
"""The text is of 8 points."""
WRAPPED = Qt.TextFlag.TextWordWrap.value


def draw_figure(
    reading: Reading, scene: LayerStack, planes: Sequence[int], caption: str, font: QFont, control: Control
) -> QImage:
    """Of these planes of the scene. It needs no widget, so any thread may draw it."""
    axes, font = scene.axes, QFont(font)
    font.setPixelSize(TEXT)
    lengths = [
        [reading.lengths[axis] * (end - start) for axis, (start, end) in zip(plane, extent, strict=True)]
        for plane, extent in zip(axes.planes, scene.extents, strict=True)
    ]
    width, tallest = WIDTH if len(planes) > 1 else ONE_WIDTH, max(lengths[each][0] for each in planes)
    scale = min((width - GAP * (len(planes) - 1)) / sum(lengths[each][1] for each in planes), TALLEST / tallest)
    sizes = [[max(1, round(length * scale)) for length in sides] for sides in lengths]
    sizes = [size if number in planes else [1, 1] for number, size in enumerate(sizes)]
    drawn, top, height = replace(scene, sizes=sizes).draw(control), scene.layers[-1], round(tallest * scale)
    shown = [picture for each in planes for picture in drawn[each][len(scene.layers) > 1 :]]
    legend = [each for each in entries_in(top.legend, shown) if each.number not in top.hidden]
    places = _flowed(legend, QFontMetricsF(font), width)
    words = QFontMetricsF(font).boundingRect(QRectF(0, 0, width, 0), WRAPPED, caption).height() + GAP
    below = words + (places[-1].y() + ROW if places else ROW * (top.style == "values"))

    image = QImage(width, height + GAP + round(below), QImage.Format.Format_RGB32)
    image.setDotsPerMeterX(DOTS_PER_METRE)
    image.setDotsPerMeterY(DOTS_PER_METRE)
    image.fill(QColor("white"))
    with QPainter(image) as painter:
        painter.setFont(font)
        left = (width + GAP - sum(sizes[each][1] + GAP for each in planes)) // 2
        for number in planes:
            plane, (rows, columns) = axes.planes[number], sizes[number]
            pane = QRectF(left, 0, columns, height)
            painter.fillRect(pane, QColor("black"))
            frame = QRectF(left, (height - rows) // 2, columns, rows)
            _draw_slice(painter, frame, drawn[number], scene.extents[number], axes.flipped_sides(plane))
            draw_letters(painter, pane.adjusted(GAP, 4, -GAP, -4), axes, plane)
            if number == planes[-1] and axes.towards and reading.geometry:
                _draw_scale_bar(painter, pane, scale / reading.geometry.millimetres)
            left += columns + GAP
        painter.setPen(QColor("black"))
        painter.drawText(QRectF(0, height + GAP, width, words), WRAPPED, caption)
        painter.translate(0, height + GAP + words)
        for entry, place in zip(legend, places, strict=True):
            painter.fillRect(QRectF(place.x(), place.y() + (ROW - TEXT) / 2, TEXT, TEXT), QColor(entry.colour))
            painter.drawText(QRectF(place.x() + TEXT + GAP, place.y(), width, ROW), LEFT, entry.name)
        if top.style == "values":
            _draw_colour_bar(painter, drawn[planes[0]][-1], width)
    return image


def _flowed(legend: Legend, metrics: QFontMetricsF, width: int) -> list[QPointF]:
    """Where each entry starts, if they wrap like words."""
    places, x, y = [], 0.0, 0
    for entry in legend:
        length = TEXT + GAP + metrics.horizontalAdvance(entry.name)
        if x and x + length > width:
            x, y = 0, y + ROW
        places.append(QPointF(x, y))
        x += length + 3 * GAP
    return places


def _draw_slice(
    painter: QPainter, frame: QRectF, pictures: Sequence[Picture], extent: Extent, flipped: tuple[int, ...]
) -> None:
    painter.save()
    painter.setClipRect(frame)
    (top, bottom), (left, right) = extent
    painter.translate(frame.center())
    painter.scale(-1 if 1 in flipped else 1, -1 if 0 in flipped else 1)
    across, down = frame.width() / (right - left), frame.height() / (bottom - top)
    for picture in pictures:
        (y0, y1), (x0, x1) = picture.extent
        corner = (x0 - (left + right) / 2) * across, (y0 - (top + bottom) / 2) * down
        painter.setOpacity(picture.opacity)
        painter.drawImage(QRectF(*corner, (x1 - x0) * across, (y1 - y0) * down), image_of(picture.pixels))
    painter.restore()


def _draw_scale_bar(painter: QPainter, pane: QRectF, per_millimetre: float) -> None:
    length = round_values((0, pane.width() / per_millimetre), 10)[1]
    bar = QRectF(pane.right() - 2 * GAP - length * per_millimetre, pane.bottom() - 2 * GAP, length * per_millimetre, 6)
    painter.fillRect(bar, QColor("white"))
    painter.setPen(QColor("white"))
    painter.drawText(QRectF(pane.left(), bar.top() - ROW, bar.right() - pane.left(), ROW), RIGHT, f"{length:g} mm")


def _draw_colour_bar(painter: QPainter, picture: Picture, width: int) -> None:
    bar, (low, high) = QRectF(width / 3, (ROW - TEXT) / 2, width / 3, TEXT), distinct_texts(picture.scale.levels)
    painter.drawImage(bar, image_of(picture.scale.ramp(False)[::-1].T))
    painter.drawRect(bar)
    painter.drawText(QRectF(0, 0, bar.left() - GAP, ROW), RIGHT, low)
    painter.drawText(QRectF(bar.right() + GAP, 0, width, ROW), LEFT, high)
