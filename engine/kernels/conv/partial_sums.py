"""How a weight gradient is shared out. Each stretch of the volume has its own sum, and these are added in order."""

from typing import NamedTuple

import numpy as np

from netloupe.engine.arrays import Array
from netloupe.engine.kernels import buffers
from netloupe.engine.kernels.conv.slabs import copy_run
from netloupe.engine.kernels.jobs import JOB_PRODUCTS, job_table, spans
from netloupe.engine.kernels.simd import Pointer, inlined
from netloupe.engine.kernels.tile import Tile

FEWEST_JOBS = 16
FEWEST_VOXELS = 2048
"""In a stretch: with fewer, writing out its sums would cost as much as finding them."""


class Partition(NamedTuple):
    jobs: Array
    """Rows of (stretch, first block, end block, group, first input, first panel, end panel)."""
    stretches: int
    groups: int
    taps: int
    inputs: int
    outputs: int
    padded_outputs: int
    chunk: int
    """The input channels that a job takes."""
    most_panels: int

    def buffer(self) -> Array:
        return buffers.empty((self.stretches, self.groups, self.taps, self.inputs, self.padded_outputs))


def partition(
    shape: tuple[int, int, int, int], tile: Tile, chunk: int, most_panels: int, blocks: int, block_voxels: int
) -> Partition:
    """`shape` is (groups, taps, inputs, outputs). The thread count has no say: it would reorder the sums."""
    groups, taps, inputs, outputs = shape
    panels, firsts = tile.panels(outputs), np.arange(0, inputs, chunk)
    panel_spans = spans(panels, -(-panels // most_panels))
    most_panels = -(-panels // len(panel_spans))
    voxels, others = blocks * block_voxels, groups * len(firsts) * len(panel_spans)
    # Each cut adds a set of sums, so these jobs may be twice as long as others.
    for_stopping = -(-voxels * taps * chunk * most_panels * tile.width // (2 * JOB_PRODUCTS))
    for_balance = min(-(-FEWEST_JOBS // others), voxels // FEWEST_VOXELS)
    stretches = spans(blocks, max(for_stopping, for_balance, 1))
    numbered = np.column_stack([np.arange(len(stretches)), stretches])
    jobs = job_table(numbered, np.arange(groups)[:, None], firsts[:, None], panel_spans)
    return Partition(jobs, len(stretches), groups, taps, inputs, outputs, panels * tile.width, chunk, most_panels)


def total(sums: Array) -> Array:
    """[group, tap, input, output]"""
    result: Array = sums[0] if len(sums) == 1 else np.add.reduce(sums, out=buffers.empty(sums.shape[1:]))
    return result


@inlined
def store_sums(
    parts: Partition, target: Pointer, job: Pointer, panel: int, tap: int, sums: Pointer, width: int
) -> None:
    """Put one tap's sums for one panel where they belong."""
    line = ((job[0] * parts.groups + job[3]) * parts.taps + tap) * parts.inputs + job[4]
    for channel in range(min(parts.chunk, parts.inputs - job[4])):
        copy_run(target + ((line + channel) * parts.padded_outputs + panel * width), sums + channel * width, width)
