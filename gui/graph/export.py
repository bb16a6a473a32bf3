"""A whole graph as a PNG or SVG file."""

import math
from pathlib import Path

from PySide6.QtCore import QBuffer, QPointF, QRectF
from PySide6.QtGui import QImage, QImageWriter, QPaintDevice, QPainter
from PySide6.QtSvg import QSvgGenerator

from netloupe.engine import InputError, Model, infer_types
from netloupe.engine.model.outline import outline_of
from netloupe.engine.running.program import graph_of
from netloupe.gui.graph.display import Detail, display_of
from netloupe.gui.graph.marks import Marks, known_types
from netloupe.gui.graph.painting.drawing import LABEL_ROOM, LEGEND, LEGIBLE, Drawing
from netloupe.gui.graph.scene import Scene
from netloupe.gui.look import theme

MARGIN = 32
SHARPEST, LONGEST_SIDE, MOST_PIXELS = 2.0, 32_000, 100e6


def export_graph(model: Model, path: Path, *, expand: bool, constants: bool) -> None:
    check_suffix(path)
    outline = outline_of(graph := graph_of(model))
    scene = Scene(display_of(graph, outline, Detail(() if expand else outline.readable(), constants, constants)))
    marks = Marks(known_types(model, infer_types(model, {})), missing=set(model.missing_weights))
    export_scene(scene, marks, theme.named("light"), path)


def check_suffix(path: Path) -> None:
    if path.suffix.lower() not in (".png", ".svg"):
        raise InputError(f"{path}: a graph is drawn as .png or .svg.")


def export_scene(scene: Scene, marks: Marks, colours: theme.Theme, path: Path) -> None:
    """It touches no widget, so it may run on a lane."""
    check_suffix(path)
    above = MARGIN + (LEGEND.height() + MARGIN / 2 if marks.heat else 0)
    beside = MARGIN + (LABEL_ROOM if marks.next_box is not None else 0)
    view = QRectF(0, 0, scene.width, scene.height).adjusted(-MARGIN, -above, beside, MARGIN)

    def paint(device: QPaintDevice, zoom: float) -> None:
        with QPainter(device) as painter:
            painter.scale(zoom, zoom)
            painter.translate(-view.topLeft())
            painter.fillRect(view.adjusted(0, 0, 1 / zoom, 1 / zoom), colours.canvas)
            drawing = Drawing(painter, scene, marks, colours)
            drawing.paint(view, zoom if zoom < LEGIBLE else None)
            drawing.legend(view.topLeft() + QPointF(MARGIN, MARGIN))

    if path.suffix.lower() == ".svg":
        svg, buffer = QSvgGenerator(), QBuffer()
        svg.setOutputDevice(buffer)
        svg.setTitle("Graph")
        svg.setDescription("Drawn by Netloupe")
        svg.setResolution(96)
        svg.setSize(view.size().toSize())
        svg.setViewBox(QRectF(0, 0, view.width(), view.height()))
        paint(svg, 1)
        _write(buffer, path)
    else:
        width, height = view.width(), view.height()
        zoom = min(SHARPEST, LONGEST_SIDE / max(width, height), math.sqrt(MOST_PIXELS / (width * height)))
        image = QImage(math.ceil(width * zoom), math.ceil(height * zoom), QImage.Format.Format_RGB32)
        paint(image, zoom)
        write_png(image, path)


def write_png(image: QImage, path: Path) -> None:
    buffer = QBuffer()
    QImageWriter(buffer, b"png").write(image)
    _write(buffer, path)


def _write(buffer: QBuffer, path: Path) -> None:
    try:
        path.write_bytes(buffer.data().data())
    except OSError as error:
        raise InputError(f"{path}: it cannot be written: {error.strerror}.") from error
