"""Copying and exporting what the inspector shows."""

import re
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
from PySide6.QtGui import QGuiApplication
from PySide6.QtWidgets import QWidget

from netloupe.engine import Control, InputError
from netloupe.engine.arrays import shape_text
from netloupe.engine.model.boxes import Box, sides, whole
from netloupe.engine.viewing.anatomy import point_text
from netloupe.engine.viewing.axes import box_at
from netloupe.engine.viewing.pictures import Layer, LayerStack, flattened
from netloupe.engine.wording import counted
from netloupe.gui.dialogs import export_dialog, file_filter
from netloupe.gui.graph_view.export import write_png
from netloupe.gui.inspector.appearance import Appearance
from netloupe.gui.inspector.figure import draw_figure
from netloupe.gui.inspector.focus import Focus
from netloupe.gui.inspector.reading import Reading
from netloupe.gui.inspector.view import View
from netloupe.gui.state.workspace import Workspace
from netloupe.gui.widgets import theme
from netloupe.gui.widgets.wording import joined
from netloupe.io.inputs.exporting import Excerpt, as_tsv, export, export_picture

MOST_COPIED = 1_000_000
LARGEST_PICTURE = 4096, 4096
FORMATS = {
    file_filter(title, suffixes): suffixes[0]
    for title, suffixes in (
        ("NumPy array", (".npy",)),
        ("Comma-separated values", (".csv", ".tsv")),
        ("NIfTI volume", (".nii.gz", ".nii")),
        ("PNG picture of the slice", (".png",)),
    )
}


class Exports:
    def __init__(self, workspace: Workspace, focus: Focus, appearance: Appearance) -> None:
        self._workspace, self._focus, self._appearance = workspace, focus, appearance
        self._queue = workspace.workers.queue("export")

    def copy(self) -> None:
        """The selection, or else the main slice, laid out as in the Table."""
        if not ((reading := self._focus.reading) and reading.tensor.size):
            return
        axes, plane = reading.axes, reading.axes.planes[0]
        spans = self._focus.selection or {axis: range(axes.shape[axis]) for axis in plane}
        box = box_at(self._focus.position, spans)
        excerpt = Excerpt(reading.tensor, box, axes.plane_of(box))
        if excerpt.size > MOST_COPIED:
            reason = f"{excerpt.size:,} values of '{reading.key}' are more than the {MOST_COPIED:,} that can be copied."
            self._workspace.workers.failed.emit(InputError(f"{reason} Select fewer, or choose Tensor › Export."))
            return

        def copied(text: str) -> None:
            QGuiApplication.clipboard().setText(text)
            self._workspace.news.emit(f"Copied {counted(excerpt.size, 'value')}")

        self._queue.submit(partial(as_tsv, excerpt), copied, activity="Copying")

    def choose_file(self, parent: QWidget, folder: Path, labels: bool = False) -> None:
        """For the selection, or else the whole tensor; with `labels`, for the label map of that."""
        if not (reading := self._focus.reading):
            return
        selection, name = self._focus.selection, _file_name(reading)
        box = box_at(self._focus.position, selection) if selection else whole(reading.axes.shape)
        if labels:
            tensor, axes = reading.labels
            box = tuple(span if size > 1 else range(1) for span, size in zip(box, axes.shape, strict=True))
            scene = self._scene(reading, box, self._appearance.layers(reading, "labels"))
            reading, name = replace(reading, tensor=tensor, axes=axes), f"{name}_labels"
        else:
            scene = self._scene(reading, box, self._appearance.layers(reading))
        title = f"Export {'the selection, ' if selection else ''}{shape_text(sides(box))}"
        suggested = folder / f"{name}{'.nii.gz' if reading.geometry else '.npy'}"
        export_dialog(parent, title, suggested, FORMATS, partial(self._write, reading, box, scene))

    def choose_figure(self, parent: QWidget, folder: Path, view: View) -> None:
        """Of the slices as they are zoomed, enlarged and overlaid."""
        if not (reading := view.reading):
            return
        scene, font, inputs = view.scene(), theme.font(), self._workspace.files_read
        planes = range(len(view.panes)) if view.enlarged is None else [view.enlarged]
        point = view.panes[0].aim.point
        place = f"at {point_text(point)}" if point else ""
        caption = joined(self._appearance.caption(reading), place)

        def write(path: Path) -> None:
            self._queue.submit(
                lambda control: write_png(draw_figure(reading, scene, planes, caption, font, control), path, inputs),
                lambda _: self._workspace.news.emit(f"Exported {path.name}, at 300 dpi"),
                activity=f"Exporting {path.name}",
            )

        suggested = folder / f"{_file_name(reading)}.png"
        export_dialog(parent, "Export a figure", suggested, {"PNG picture (*.png)": ".png"}, write)

    def _scene(self, reading: Reading, box: Box, layers: Sequence[Layer]) -> LayerStack | None:
        axes = reading.axes
        if not reading.drawable or len(axes.shown) < 2:
            return None
        ends = [(span.start / size, span.stop / size) for span, size in zip(box, axes.shape, strict=True)]
        position = tuple(max(span[0], min(at, span[-1])) for span, at in zip(box, self._focus.position, strict=True))
        extents = [tuple(ends[axis] for axis in plane) for plane in axes.planes]
        return LayerStack(layers, axes, position, extents, [LARGEST_PICTURE] * len(extents))

    def _write(self, reading: Reading, box: Box, scene: LayerStack | None, path: Path) -> None:
        axes, geometry, plane = reading.axes, reading.geometry, reading.axes.plane_of(box)
        inputs = self._workspace.files_read

        def write(control: Control) -> None:
            if path.suffix.lower() != ".png":
                affine = geometry.affine_of(axes, box) if geometry else None
                export(Excerpt(reading.tensor, box, plane, axes.spatial, affine, reading.scan), path, control, inputs)
            elif scene:
                down, across = (reading.lengths[axis] * len(box[axis]) / axes.shape[axis] for axis in plane)
                pictures = scene.draw(control)[number := axes.planes.index(plane)]
                colours = flattened(pictures, scene.extents[number], across / down if geometry else None)
                export_picture(np.flip(colours, axes.flipped_sides(plane)), path, inputs)
            else:
                raise InputError(f"'{reading.key}' has no slice to make a picture of. Export it as .npy or .csv.")

        self._queue.submit(
            write, lambda _: self._workspace.news.emit(f"Exported {path.name}"), activity=f"Exporting {path.name}"
        )


def _file_name(reading: Reading) -> str:
    name = reading.title if reading.is_case else str(reading.key)
    return re.sub(r"[^\w-]+", "_", name).strip("_")[:100] or "tensor"
