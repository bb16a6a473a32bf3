"""A whole graph as a PNG or SVG file."""

import math
from pathlib import Path

from PySide6.QtCore import QBuffer, QRectF
from PySide6.QtGui import QImage, QImageWriter, QPaintDevice, QPainter
from PySide6.QtSvg import QSvgGenerator

from netloupe.engine import InputError, Model, infer_types
from netloupe.engine.running.program import graph_of
from netloupe.gui.graph.drawing import Drawing
from netloupe.gui.graph.scene import Marks, Scene, known_types
from netloupe.gui.look import theme

MARGIN = 32
SHARPEST, LONGEST_SIDE, MOST_PIXELS = 2.0, 32_000, 100e6


def export_graph(model: Model, path: Path, *, expand: bool) -> None:
    if (suffix := path.suffix.lower()) not in (".png", ".svg"):
        raise InputError(f"{path}: a graph is drawn as .png or .svg.")
    scene = Scene.of(graph_of(model), expand=expand)
    marks = Marks(known_types(model, infer_types(model, {})), missing=set(model.missing_weights))
    view = QRectF(0, 0, scene.width, scene.height).adjusted(-MARGIN, -MARGIN, MARGIN, MARGIN)
    colours = theme.named("light")

    def paint(device: QPaintDevice, zoom: float) -> None:
        with QPainter(device) as painter:
            painter.scale(zoom, zoom)
            painter.translate(-view.topLeft())
            painter.fillRect(view.adjusted(0, 0, 1 / zoom, 1 / zoom), colours.canvas)
            Drawing(painter, scene, marks, colours).paint(view, zoom)

    if suffix == ".svg":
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
