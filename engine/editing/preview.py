"""What an edit would do, before it is made."""

import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass

import numpy as np

from netloupe.engine.arrays import Array, is_number
from netloupe.engine.cancellation import Control
from netloupe.engine.comparing.measures import Difference, difference
from netloupe.engine.editing.edits import Edit
from netloupe.engine.editing.selections import Cells
from netloupe.engine.model.boxes import pieces, slices, whole
from netloupe.engine.model.keys import Key
from netloupe.engine.model.model import Model
from netloupe.engine.model.statistics import LARGEST_READ, Statistics, histogram, statistics, tensor_statistics
from netloupe.engine.model.tensors import Tensor
from netloupe.engine.running.program import graph_of
from netloupe.engine.running.run import Run

BINS = 96


@dataclass(frozen=True, eq=False)
class Preview:
    """Pairs are the selected cells before and after."""

    tensors: Mapping[str, Tensor]
    changed: int
    statistics: tuple[Statistics, Statistics]
    heights: Array
    """Two rows of bars, on a log scale."""
    edges: Array

    @classmethod
    def of(cls, edit: Edit, model: Model, control: Control) -> "Preview":
        tensors = edit.result(model, control)

        def pairs() -> Iterator[tuple[Array, Array]]:
            """One tensor at a time, so that a whole checkpoint is never in memory."""
            for done, name in enumerate(edit.names):
                control.report(done, len(edit.names), f"Summarising {name}")
                index = Cells.of(model, name, edit.index).index if name in model.tensors else ...
                old, new = model.tensors.get(name), tensors.get(edit.new_names.get(name, name))
                yield old.read(index) if old else np.zeros(0), new.read(index) if new else np.zeros(0)

        found = [(statistics(old), statistics(new), _changed(old, new)) for old, new in pairs()]
        before, after = Statistics.merged(each[0] for each in found), Statistics.merged(each[1] for each in found)
        both = Statistics.merged([before, after])
        low, high = (0.0 if math.isnan(end) else end for end in (both.minimum, both.maximum))
        counts, edges = np.zeros((2, BINS)), histogram(np.zeros(1), low, high, BINS)[1]
        for pair in pairs():
            for side, array in enumerate(pair):
                if array.size and is_number(array.dtype):
                    counts[side] += histogram(array, low, high, BINS)[0]
        return cls(tensors, sum(each[2] for each in found), (before, after), np.log1p(counts), edges)


@dataclass(frozen=True)
class ChangeCounts:
    """How many cells of a tensor have changed, and how many of all are not finite."""

    changed: int
    nans: int
    infinities: int

    @classmethod
    def of(cls, old: Tensor, new: Tensor) -> "ChangeCounts":
        """Piece by piece, where the tensors can be read so."""
        found = tensor_statistics(new := new.sliceable())
        if old.shape != new.shape or not new.size:
            return cls(new.size, found.nans, found.infinities)
        old, parts = old.sliceable(), map(slices, pieces(whole(new.shape), LARGEST_READ))
        return cls(sum(_changed(old.read(part), new.read(part)) for part in parts), found.nans, found.infinities)


def _changed(old: Array, new: Array) -> int:
    return difference(new, old).unequal if old.shape == new.shape else max(old.size, new.size)


def output_changes(run: Run, tensors: Mapping[str, Tensor], control: Control) -> dict[str, Difference | None]:
    """By output, how it would differ with these tensors; None where it cannot be compared, as in another shape."""
    keys = {name: Key(value) for name, value in graph_of(run.model).outputs.items()}
    before = {name: run.read(key, control, ahead=True) for name, key in keys.items()}
    twin, changes = run.twin(tensors), dict[str, Difference | None]()
    for name, key in keys.items():
        old, new = before[name], twin.read(key, control, ahead=True)
        changes[name] = difference(new, old) if isinstance(new, np.ndarray) and new.shape == old.shape else None
    return changes
