"""The cases that the window segments, and what has come of each. No Qt."""

import zlib
from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from netloupe.engine import Model
from netloupe.engine.arrays import Array, DType, memory_order
from netloupe.engine.model.evaluation import Score
from netloupe.engine.model.graph_edits import DeclareInput
from netloupe.engine.model.model import Revision
from netloupe.engine.pipeline.description import OutputClass
from netloupe.engine.pipeline.scan import Scan
from netloupe.engine.pipeline.scores import mean_dice
from netloupe.engine.viewing.ranges import Levels
from netloupe.io.segmenting.cases import Case

SAMPLED, PERCENTILES = 1 << 18, (0.1, 99.9)
"""A scan's first window leaves out its few extreme voxels, such as metal or fat."""


@dataclass(frozen=True, eq=False)
class Segmentation:
    """Its labels are compressed, so that those of a whole cohort fit in memory."""

    revision: Revision
    classes: tuple[OutputClass, ...]
    scores: Sequence[Score]
    """Without a target, only their volumes mean something."""
    dice: float | None
    packed: bytes = field(repr=False)
    layout: tuple[tuple[int, ...], list[int], DType]

    @classmethod
    def of(
        cls, labels: Array, revision: Revision, classes: tuple[OutputClass, ...], scores: Sequence[Score], scored: bool
    ) -> "Segmentation":
        stored = np.ascontiguousarray(labels.transpose(order := memory_order(labels)))
        dice = mean_dice(scores) if scored else None
        return cls(revision, classes, scores, dice, zlib.compress(stored.data, 1), (stored.shape, order, stored.dtype))

    def labels(self) -> Array:
        shape, order, dtype = self.layout
        return np.frombuffer(zlib.decompress(self.packed), dtype).reshape(shape).transpose(np.argsort(order))


@dataclass(eq=False)
class CaseResults:
    case: Case
    first: Segmentation | None = None
    """What later ones are held against."""
    latest: Segmentation | None = None
    other: Segmentation | None = None
    """By the checkpoint that the model is compared with."""
    problem: str = ""
    unsaved_seconds: float = 0.0
    """What it took to make the latest labels, if they are in no file."""
    voxel: tuple[int, ...] | None = None
    """Where the problem is, if the model gave NaN."""

    @property
    def name(self) -> str:
        return self.case.name

    @property
    def dice(self) -> float | None:
        return self.latest.dice if self.latest else None

    @property
    def earlier(self) -> Segmentation | None:
        return self.other or (self.first if self.first is not self.latest else None)

    @property
    def gain(self) -> float | None:
        before = self.earlier.dice if self.earlier else None
        return None if before is None or self.dice is None else self.dice - before

    def is_of(self, revision: Revision | None) -> bool:
        return self.latest is not None and self.latest.revision is revision


@dataclass(frozen=True, eq=False)
class OpenCase:
    """The one on show, with its arrays."""

    name: str
    scan: Scan
    levels: Sequence[Levels]
    """For each channel."""
    target: Array | None
    labels: Array | None = None
    earlier: Array | None = None
    names: dict[int, str] = field(default_factory=dict)
    """By label."""
    earlier_title: str = ""
    is_whole: bool = False
    """Whether the labels are all there. Until then, they are not held against the target."""


def levels_of(scan: Scan) -> list[Levels]:
    step = max(1, round((scan.array[0].size / SAMPLED) ** (1 / sum(size > 1 for size in (*scan.shape, 2)))))
    levels = []
    for channel in scan.array:
        values = channel[::step, ::step, ::step].astype(float)
        values = finite if (finite := values[np.isfinite(values)]).size else np.zeros(1)
        low, high = np.percentile(values, PERCENTILES).tolist()
        levels.append((low, high) if low < high else (float(values.min()), float(max(values.max(), low + 1))))
    return levels


def last_change(model: Model) -> Revision:
    """The present revision, less any that only declared an input's type: those change no label."""
    history, revision = model.history, model.revision
    while isinstance(revision.edit, DeclareInput) and revision in history[1:]:
        revision = history[history.index(revision) - 1]
    return revision
