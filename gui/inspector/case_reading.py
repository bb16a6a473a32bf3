"""A whole scan as the inspector reads it: one channel, with its label maps to lay over it. No Qt."""

from dataclasses import replace

import numpy as np

from netloupe.engine import ArrayTensor, Key
from netloupe.engine.arrays import Array, read_only
from netloupe.engine.viewing.axes import Axes
from netloupe.engine.viewing.geometry import WorldGeometry
from netloupe.engine.viewing.legends import LegendEntry
from netloupe.gui.inspector.reading import Reading
from netloupe.gui.state.cases import OpenCase
from netloupe.io.inputs.grid import Grid

PART = "scan"


def image_of_case(case: OpenCase, channel: int) -> Reading:
    """A channel has the same key in every case, and so keeps the window that is set for it."""
    scan, grid = case.scan, case.scan.header if isinstance(case.scan.header, Grid) else None
    axes, geometry = Axes.of(scan.shape, "DHW"), None
    if grid and (
        geometry := WorldGeometry.of(axes, tuple(each / grid.millimetres for each in scan.spacing), grid.affine)
    ):
        geometry = replace(geometry, millimetres=grid.millimetres)
        axes = axes.upright(geometry.directions(axes) if grid.is_oriented else ())
    if not axes.towards:  # As a picture is drawn: x across, y down, and z through the slices.
        axes = Axes.of(scan.shape, "WHD")
    key, tensor = Key(f"channel {channel}", part=PART), _tensor(scan.array[channel])
    return Reading(
        key, tensor, axes, is_input=True, geometry=geometry, scan=grid, title=case.name, levels=case.levels[channel]
    )


def with_labels(image: Reading, case: OpenCase) -> Reading:
    target = (
        None
        if case.target is None or not case.is_whole
        else Reading(image.key, _tensor(case.target), image.axes, title=f"of {case.name}")
    )
    return replace(
        image,
        predicted=_tensor(np.broadcast_to(np.uint8(0), case.scan.shape) if case.labels is None else case.labels),
        earlier=None if case.earlier is None else _tensor(case.earlier),
        earlier_title=case.earlier_title,
        target=target,
        note="" if case.is_whole else "not segmented yet",
        classes=[LegendEntry.of_class(label, name) for label, name in case.names.items()],
    )


def _tensor(array: Array) -> ArrayTensor:
    """Without a copy: a scan is large, and labels that are being filled in show as they come."""
    return ArrayTensor.of(read_only(array.view()))
