"""The size of each layer as an area."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass

from PySide6.QtCore import QEvent, QPointF, QRectF, Qt, Signal
from PySide6.QtGui import QColor, QKeyEvent, QMouseEvent, QPainter, QPaintEvent, QPen, QPixmap, QResizeEvent

from netloupe.engine.memory import size_text
from netloupe.gui.tensors.catalogue import Item, TensorInfo
from netloupe.gui.tensors.listing import TensorList
from netloupe.gui.tensors.tiling import squarified
from netloupe.gui.widgets import theme
from netloupe.gui.widgets.controls import LEFT, Tipped, place_after
from netloupe.gui.widgets.wording import joined

CAPTION, LEAST_OPENED, LEAST_LABELLED, LEAST_AREA = 17, (60, 48), 34, 30
HUES = ("layer", "normalisation", "activation", "shape", "pooling", "other")


def hue(rank: int) -> str:
    return theme.current().kinds[HUES[min(rank, len(HUES) - 1)]]


@dataclass(frozen=True)
class TreemapTile:
    trail: tuple[Item, ...]
    """The groups that lead to it, and itself."""
    place: QRectF
    opened: bool = False
    """Its members are drawn inside it."""

    @property
    def item(self) -> Item:
        return self.trail[-1]


def tiles_of(group: Item, place: QRectF, trail: tuple[Item, ...] = ()) -> Iterator[TreemapTile]:
    """Outer ones first. Members too small to see share a tile, so that there are never more than fit on screen."""
    members = sorted((item for item in group.children if item.stored), key=lambda item: -item.stored)
    least = LEAST_AREA * group.stored / max(place.width() * place.height(), 1)
    small = [item for item in members if item.stored < least]
    if 1 < len(small) < len(members):
        rest = Item.group((*group.key, -1) if isinstance(group.key, tuple) else (), f"{len(small):,} more", small)
        members = sorted([*members[: -len(small)], rest], key=lambda item: -item.stored)
    boxes = squarified([item.stored for item in members], (place.x(), place.y(), place.width(), place.height()))
    for item, box in zip(members, boxes, strict=False):
        opened = bool(item.children) and box[2] >= LEAST_OPENED[0] and box[3] >= LEAST_OPENED[1]
        yield (tile := TreemapTile((*trail, item), QRectF(*box), opened))
        if opened:
            yield from tiles_of(item, tile.place.adjusted(3, CAPTION, -3, -3), tile.trail)


class Treemap(Tipped):
    entered = Signal(object)
    """The trail to a group that was clicked."""
    left = Signal()

    def __init__(self, tensors: TensorList) -> None:
        super().__init__("Sizes by layer")
        self.tiles: list[TreemapTile] = []
        self._tensors, self._group = tensors, tensors.catalogue.root
        self._ranks: Mapping[str, int] = {}
        self._picture: QPixmap | None = None
        self._hovered: TreemapTile | None = None
        self.setMouseTracking(True)
        self.setFocusPolicy(Qt.FocusPolicy.TabFocus)
        self.setMinimumHeight(70)
        self.setCursor(Qt.CursorShape.PointingHandCursor)
        tensors.survey.changed.connect(self.update)
        tensors.workspace.selection.changed.connect(self.update)

    def show_group(self, group: Item, ranks: Mapping[str, int]) -> None:
        """`ranks` gives each encoding, or each element type, its colour."""
        self._group, self._ranks = group, ranks
        self._lay_out()

    def recolour(self) -> None:
        self._picture = None
        self.update()

    def resizeEvent(self, event: QResizeEvent) -> None:
        self._lay_out()

    def paintEvent(self, event: QPaintEvent) -> None:
        if self._picture is None or self._picture.devicePixelRatio() != self.devicePixelRatio():
            self._picture = self._drawn()
        colours, key = theme.current(), self._tensors.workspace.selection.key
        with QPainter(self) as painter:
            painter.drawPixmap(0, 0, self._picture)
            painter.setRenderHint(QPainter.RenderHint.Antialiasing)
            for names, ink, fill in (
                (self._tensors.edited, colours.attention, 0.3),
                (self._tensors.survey.not_finite, colours.error, 0.45),
                ({key.name} if key else set(), colours.text, 0),
            ):
                painter.setPen(QPen(QColor(ink), 1.5))
                painter.setBrush(theme.translucent(ink, fill))
                for tile in self.tiles if names else ():
                    if not (tile.opened or names.isdisjoint(tile.item.names)):
                        painter.drawRoundedRect(tile.place.adjusted(1, 1, -1, -1), 2, 2)
            if self._hovered:
                painter.fillRect(self._hovered.place, theme.translucent(colours.text, 0.2))

    def tip_at(self, point: QPointF) -> str:
        return self._tensors.describe(tile.item) if (tile := self._tile_at(point)) else ""

    def mouseMoveEvent(self, event: QMouseEvent) -> None:
        if (tile := self._tile_at(event.position())) is not self._hovered:
            self._hovered = tile
            self.update()

    def leaveEvent(self, event: QEvent) -> None:
        self._hovered = None
        self.update()

    def mousePressEvent(self, event: QMouseEvent) -> None:
        if event.button() != Qt.MouseButton.LeftButton:
            self.left.emit()
        elif tile := self._tile_at(event.position()):
            self._choose(tile)

    def keyPressEvent(self, event: QKeyEvent) -> None:
        """The arrows go through the tiles, Enter is a click, and Backspace goes up."""
        present = self.tiles.index(self._hovered) if self._hovered else -1
        if self.tiles and (place := place_after(event, present, len(self.tiles) - 1)) is not None:
            self._hovered = self.tiles[place]
            self.setAccessibleDescription(self._tensors.describe(self._hovered.item))
            self.update()
        elif self._hovered and event.key() in (Qt.Key.Key_Return, Qt.Key.Key_Enter):
            self._choose(self._hovered)
        elif event.key() == Qt.Key.Key_Backspace:
            self.left.emit()
        else:
            super().keyPressEvent(event)

    def _choose(self, tile: TreemapTile) -> None:
        if not tile.opened and len(tile.item.names) <= 2:  # A weight and its bias are not worth going into.
            self._tensors.workspace.select_value(self._largest(tile).name)
        else:
            self.entered.emit(tile.trail)

    def _tile_at(self, point: QPointF) -> TreemapTile | None:
        return next((tile for tile in reversed(self.tiles) if tile.place.contains(point)), None)

    def _lay_out(self) -> None:
        self.tiles, self._hovered = list(tiles_of(self._group, QRectF(self.rect()))), None
        self.recolour()

    def _drawn(self) -> QPixmap:
        colours, picture = theme.current(), QPixmap(self.size() * self.devicePixelRatio())
        picture.setDevicePixelRatio(self.devicePixelRatio())
        picture.fill(colours.panel)
        with QPainter(picture) as painter:
            painter.setFont(theme.font(11))
            for tile in self.tiles:
                place = QRectF(tile.place.toRect().adjusted(0, 0, -1, -1))
                painter.fillRect(place, theme.translucent(colours.muted, 0.13) if tile.opened else self._colour(tile))
                if place.width() >= LEAST_LABELLED and place.height() >= CAPTION - 2:
                    painter.setPen(QColor(colours.text))
                    _label(painter, tile, place)
        return picture

    def _largest(self, tile: TreemapTile) -> TensorInfo:
        entries = self._tensors.catalogue.entries
        return max((entries[name] for name in tile.item.names), key=lambda entry: entry.stored)

    def _colour(self, tile: TreemapTile) -> QColor:
        largest = self._largest(tile)
        return theme.translucent(hue(self._ranks.get(largest.encoding, self._ranks.get(largest.dtype, 0))), 0.5)


def _label(painter: QPainter, tile: TreemapTile, place: QRectF) -> None:
    label, size = tile.item.label, size_text(tile.item.stored)
    lines = [joined(label, size)] if tile.opened else [label, size][: int(place.height() + 2) // CAPTION]
    for number, line in enumerate(lines):
        text = painter.fontMetrics().elidedText(line, Qt.TextElideMode.ElideRight, int(place.width()) - 6)
        if number and text != line:
            break
        painter.setOpacity(0.85 if number else 1)
        painter.drawText(QRectF(place.x() + 4, place.y() + number * 14, place.width() - 4, CAPTION), LEFT, text)
    painter.setOpacity(1)
