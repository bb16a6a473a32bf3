"""A whole graph as a PNG or SVG file."""

import math
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from PySide6.QtCore import QBuffer, QRectF
from PySide6.QtGui import QImage, QImageWriter, QPainter

from netloupe.engine import InputError, Model, infer_types
from netloupe.engine.cancellation import current_control
from netloupe.engine.model.outline import outline_of
from netloupe.engine.model.repeats import repeats_of
from netloupe.engine.running.program import graph_of
from netloupe.gui.graph_layout.display import Detail, display_of
from netloupe.gui.graph_layout.marks import Marks, known_types
from netloupe.gui.graph_layout.scene import Scene
from netloupe.gui.graph_view import legend
from netloupe.gui.graph_view.painting.drawing import LABEL_ROOM, LEGIBLE, Drawing, paint_view
from netloupe.gui.graph_view.painting.surfaces import Painted, Surface, Svg
from netloupe.gui.widgets import theme
from netloupe.io.errors import about
from netloupe.io.saving.overwriting import files_read
from netloupe.io.staging import Staging

MARGIN = 32
SHARPEST, LONGEST_SIDE, MOST_PIXELS = 2.0, 32_000, 100e6


def export_graph(model: Model, path: Path, *, expand: bool, constants: bool, stack: bool) -> None:
    check_suffix(path)
    outline = outline_of(graph := graph_of(model))
    repeats, folded = repeats_of(outline, graph, model.tensors), frozenset() if expand else outline.readable()
    if stack:
        folded = repeats.folded_to_stack(folded) - {run[0] for run in repeats.runs if expand}
    display = display_of(graph, outline, Detail(folded, constants, constants, stack), None, repeats)
    # A large layout is done by a child process, so the shapes are inferred meanwhile.
    with ThreadPoolExecutor(1) as thread:
        scene = thread.submit(Scene, display)
        marks = Marks(known_types(model, infer_types(model, {})), missing=set(model.missing_weights))
    export_scene(scene.result(), marks, theme.named("light"), path, files_read(model))


def check_suffix(path: Path) -> None:
    if path.suffix.lower() not in (".png", ".svg"):
        raise InputError(f"{path}: a graph is drawn as .png or .svg.")


def export_scene(scene: Scene, marks: Marks, colours: theme.Theme, path: Path, inputs: Sequence[Path]) -> None:
    """It touches no widget, so it may run on a queue."""
    check_suffix(path)
    above = MARGIN + (legend.HEIGHT + MARGIN / 2 if marks.heat else 0)
    beside = MARGIN + (LABEL_ROOM if marks.next_box is not None else 0)
    width = max(scene.width, legend.WIDTH if marks.heat else 0)
    view = QRectF(0, 0, width, scene.height).adjusted(-MARGIN, -above, beside, MARGIN)

    def draw(surface: Surface) -> None:
        surface.plate(view.adjusted(-8, -8, 8, 8), colours.canvas, 0)
        Drawing(surface, scene, marks, colours).paint(view)
        if marks.heat:
            legend.draw_legend(surface, marks.heat, colours, QRectF(0, MARGIN - above, legend.WIDTH, legend.HEIGHT))

    if path.suffix.lower() == ".svg":
        draw(svg := Svg(view))
        _write(svg.document(), path, inputs)
        return
    width, height = view.width(), view.height()
    zoom = min(SHARPEST, LONGEST_SIDE / max(width, height), math.sqrt(MOST_PIXELS / (width * height)))
    image = QImage(math.ceil(width * zoom), math.ceil(height * zoom), QImage.Format.Format_RGB32)
    image.fill(colours.canvas)
    with QPainter(image) as painter:
        if zoom < LEGIBLE:
            paint_view(painter, scene, marks, colours, view, zoom)
        else:
            painter.scale(zoom, zoom)
            painter.translate(-view.topLeft())
            draw(Painted(painter))
    write_png(image, path, inputs)


def write_png(image: QImage, path: Path, inputs: Sequence[Path] = ()) -> None:
    buffer = QBuffer()
    QImageWriter(buffer, b"png").write(image)
    _write(buffer.data().data(), path, inputs)


def _write(data: bytes | bytearray | memoryview, path: Path, inputs: Sequence[Path]) -> None:
    with about(path), Staging(inputs=inputs) as staging:
        staging.file(path).write_bytes(data)
        current_control().check()
