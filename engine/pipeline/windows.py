"""Where the windows lie on a prepared scan, and what each of their voxels weighs."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import product

import numpy as np

from netloupe.engine.arrays import Array
from netloupe.engine.errors import InputError
from netloupe.engine.pipeline.description import Pipeline

MAX_WINDOWS = 1_000_000
LEAST_WEIGHT = {"nnunet": 1e-30, "monai": 1e-3}
Corner = tuple[int, ...]


@dataclass(frozen=True, eq=False)
class Windows:
    patch: tuple[int, ...]
    """Three sizes: a 2D network's window is one slice thick."""
    starts: tuple[tuple[int, ...], ...]
    """Along each axis. Where the scan is smaller than the patch, the one window starts before it."""
    weights: Array

    @classmethod
    def over(cls, shape: Sequence[int], pipeline: Pipeline) -> "Windows":
        patch = (1, *pipeline.patch)[-3:]
        overlap = (0.0, *pipeline.overlap * (len(pipeline.patch) // len(pipeline.overlap)))[-3:]
        starts = tuple(_starts(*each, pipeline.windows) for each in zip(shape, patch, overlap, strict=True))
        if (count := math.prod(map(len, starts))) > MAX_WINDOWS:
            raise InputError(
                f"The scan would take {count:,} patches, and the limit is {MAX_WINDOWS:,}. "
                "Use a larger patch, less overlap or a coarser spacing."
            )
        return cls(patch, starts, _weights(patch, pipeline))

    def __len__(self) -> int:
        return math.prod(map(len, self.starts))

    @property
    def nesting(self) -> list[int]:
        """The axes, from the slowest. That has most windows, so the unfinished slab across it is the smallest."""
        return sorted(range(3), key=lambda axis: (self.patch[axis] > 1, -len(self.starts[axis])))

    def __iter__(self) -> Iterator[Corner]:
        """Each window's number along each axis, in the order in which they are run."""
        nesting = self.nesting
        for numbers in product(*(range(len(self.starts[axis])) for axis in nesting)):
            yield tuple(numbers[nesting.index(axis)] for axis in range(3))

    def box(self, numbers: Corner) -> list[range]:
        sides = zip(self.starts, numbers, self.patch, strict=True)
        return [range(starts[number], starts[number] + size) for starts, number, size in sides]

    def heaviest_at(self, cell: Sequence[int]) -> list[range]:
        """The box of the window that weighs most there. Of equals, the one that has it nearest its centre."""
        sides = zip(self.starts, cell, self.patch, strict=True)
        over = [[start for start in starts if 0 <= at - start < size] for starts, at, size in sides]

        def merit(corner: Corner) -> tuple[float, float]:
            inside = np.subtract(cell, corner)
            return self.weights[tuple(inside)], -np.square((inside + 0.5) / self.patch - 0.5).sum()

        return [
            range(start, start + size) for start, size in zip(max(product(*over), key=merit), self.patch, strict=True)
        ]


def _starts(size: int, patch: int, overlap: float, rule: str) -> tuple[int, ...]:
    if size <= patch:
        return (-((patch - size) // 2),)
    if rule == "monai":
        return (*range(0, size - patch, max(1, int(patch * (1 - overlap)))), size - patch)
    gaps = math.ceil((size - patch) / (patch * (1 - overlap)))
    return tuple(dict.fromkeys(round((size - patch) / gaps * number) for number in range(gaps + 1)))


def _weights(patch: tuple[int, ...], pipeline: Pipeline) -> Array:
    weights = np.ones((), np.float32)
    for size in patch:
        offsets = np.arange(size) - (size // 2 if pipeline.windows == "nnunet" else (size - 1) / 2)
        bell = np.exp(-0.5 * (offsets / (size * pipeline.sigma)) ** 2) if pipeline.blend == "gaussian" else offsets**0
        weights = weights[..., None] * bell.astype(np.float32)
    return np.maximum(weights, LEAST_WEIGHT[pipeline.windows])
