"""Where a pasted block goes."""

import math

import numpy as np

from netloupe.engine.arrays import Array, shape_text
from netloupe.engine.editing.edits import Edit
from netloupe.engine.editing.operations import Block, Formula
from netloupe.engine.errors import EditError
from netloupe.engine.model.boxes import Box, sides
from netloupe.engine.viewing.axes import Axes, index_text


def pasted(name: str, axes: Axes, selection: Box, block: Array) -> Edit:
    """One value fills the selection. A table starts at the one selected cell, or else has the selection's shape."""
    spans, refusal = dict(enumerate(selection)), f"Tensor '{name}' was not changed: the pasted block is"
    corner = tuple(span.start for span in selection)
    if block.size == 1:
        return Edit((name,), Formula(str(block.item())), index_text(corner, spans))
    one_cell = math.prod(sides(selection)) == 1
    plane = axes.planes[0] if one_cell else axes.plane_of(selection)
    table = block.reshape(-1) if len(plane) == 1 and 1 in block.shape else block
    if one_cell:
        room = tuple(axes.shape[axis] - corner[axis] for axis in plane)
        if table.ndim != len(room) or (np.array(table.shape) > room).any():
            raise EditError(
                f"{refusal} {shape_text(block.shape)}, and from this cell there is room for {_cells(room)}."
            )
        spans |= {axis: range(corner[axis], corner[axis] + n) for axis, n in zip(plane, table.shape, strict=True)}
    # A selection through several slices is copied as one below the other, and comes back so.
    order = [*(axis for axis in spans if axis not in plane), *plane]
    sizes = [len(spans[axis]) for axis in order]
    if math.prod(sizes) != table.size or (table.ndim == 2 and table.shape[1] != sizes[-1]):
        wanted = _cells(tuple(size for size in sizes if size > 1))
        raise EditError(f"{refusal} {shape_text(block.shape)}, but the selection is {wanted}. Select one cell instead.")
    values = table.reshape(sizes).transpose(np.argsort(order))
    return Edit((name,), Block(values.squeeze().tolist()), index_text(corner, spans))


def _cells(sizes: tuple[int, ...]) -> str:
    return shape_text(sizes or (1,))
