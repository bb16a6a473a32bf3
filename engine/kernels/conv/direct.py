"""The direct path: any kernel, stride, dilation and groups, pointwise too, forward or transposed."""

import itertools
import math
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from netloupe.engine.arrays import Array
from netloupe.engine.kernels.conv.geometry import ConvGeometry, forward_axes, transposed_axes
from netloupe.engine.kernels.conv.panels import pack
from netloupe.engine.kernels.conv.slabs import Slab, best_block, block_origins, fill_slab, slab_for
from netloupe.engine.kernels.conv.volumes import Result, Triple, Volume, write_line
from netloupe.engine.kernels.frozen import derived
from netloupe.engine.kernels.jobs import JOB_PRODUCTS, job_table, spans
from netloupe.engine.kernels.settings import settings
from netloupe.engine.kernels.simd import LANES, Pointer, kernel, pointer, scratch, scratch_indices, take_jobs
from netloupe.engine.kernels.tile import Tile, multiply, tile_for
from netloupe.engine.kernels.workers import share

PANEL_FLOATS = 4096
"""So much of a panel stays in the L1 cache while every row of a block meets it."""
SLAB_FLOATS = 1 << 16
SUM_FLOATS = 1 << 15
BLOCK_CELLS = 288


class _DirectPlan(NamedTuple):
    tile: Tile
    slab: Slab
    origins: Array
    jobs: Array
    """Rows of (block, first group, end group, first panel, end panel)."""
    phases: Array
    """Rows of (d, h, w, first tap, end tap, the taps' depth, filter lines before them)."""
    taps: Array
    spacing: Triple
    """Between the outputs of one phase."""
    inputs: int
    outputs: int
    """Both are a group's."""
    lines: int
    """In one panel."""
    together: int
    """The panels that are summed before any is written, so that memory is written nearly in order."""


def convolve(g: ConvGeometry, x: Array, w: Array, result: Result, *, transposed: bool) -> None:
    """`g` and `w` describe the convolution. Transposed, `x` is on its output grid, the result on its input grid."""
    plan, order = _plan(g, transposed, settings().threads)
    weights = derived(w, ("direct", g.groups, transposed, order), lambda: _packed(g, w, transposed, order, plan.tile))
    rows = plan.tile.padded_rows(math.prod(plan.slab.block))
    rooms = plan.slab.size, plan.together * rows * plan.tile.width, 2 * rows
    share(_convolve, len(plan.jobs), plan, Volume.of(x), weights, result, scratch=rooms, blind=True)


def _packed(g: ConvGeometry, w: Array, transposed: bool, order: tuple[int, ...], tile: Tile) -> Array:
    """[group, panel, tap, input, output]"""
    filters = np.reshape(w, (g.groups, g.group_outputs, g.group_inputs, g.taps))
    return pack(filters.swapaxes(1, 2) if transposed else filters, order, tile).reshape(-1)


@lru_cache(maxsize=1024)
def _plan(g: ConvGeometry, transposed: bool, threads: int) -> tuple[_DirectPlan, tuple[int, ...]]:
    """The plan, and the order in which it takes the kernel's taps."""
    axes = transposed_axes(g) if transposed else forward_axes(g)
    inputs, outputs = (g.group_outputs, g.group_inputs) if transposed else (g.group_inputs, g.group_outputs)
    tile = tile_for(outputs)
    # A pitch of a large power of two would put all the rows of a tile into one set of the cache.
    pitch = inputs + 16 * (inputs % 128 == 0)
    block = best_block(axes, BLOCK_CELLS, SLAB_FLOATS // pitch + 1, tile.rows)
    slab, places = slab_for(axes, block, pitch)

    phases, taps, order = [], list[int](), list[int]()
    for residues in itertools.product(*(range(len(axis.phases)) for axis in axes)):
        chosen = [axis.phases[residue] for axis, residue in zip(axes, residues, strict=True)]
        first, lines = len(taps), len(order) * inputs
        # Neighbours along W that lie end to end in the slab are one long tap.
        along = [places[2][shift] for shift, _ in chosen[2]]
        joined = bool(along) and inputs < 8 * LANES and all(np.diff(along) == inputs)
        for (d, _), (h, _) in itertools.product(*chosen[:2]):
            taps += [places[0][d] + places[1][h] + place for place in (along[:1] if joined else along)]
        order += [
            (kd * g.kernel[1] + kh) * g.kernel[2] + kw for (_, kd), (_, kh), (_, kw) in itertools.product(*chosen)
        ]
        phases.append((*residues, first, len(taps), inputs * (len(along) if joined else 1), lines))

    origins, panels = block_origins(g.batch, axes, block), tile.panels(outputs)
    products = math.prod(block) * len(order) * inputs * tile.width * panels * g.groups
    pieces = max(-(-products // JOB_PRODUCTS), -(-4 * threads // len(origins)) if threads > 1 else 1)
    group_spans = spans(g.groups, pieces)
    panel_spans = spans(panels, -(-pieces // len(group_spans)))
    jobs = job_table(np.arange(len(origins))[:, None], group_spans, panel_spans)
    spacing = (len(axes[0].phases), len(axes[1].phases), len(axes[2].phases))
    together = max(1, min(panels, SUM_FLOATS // (math.prod(block) * tile.width)))
    tables = np.array(phases, np.int64), np.array(taps, np.int64)
    plan = _DirectPlan(tile, slab, origins, jobs, *tables, spacing, inputs, outputs, len(order) * inputs, together)
    return plan, tuple(order)


@kernel
def _convolve(seat: int, sizes: Triple, plan: _DirectPlan, x: Volume, weights: Pointer, result: Result) -> None:
    tile, block, step, size, spacing = plan.tile, plan.slab.block, plan.slab.cell_step, result.y.size, plan.spacing
    slab, sums, rows = scratch(seat, sizes, 0), scratch(seat, sizes, 1), scratch_indices(seat, sizes, 2)
    panels, panel_sums = -(-plan.outputs // tile.width), sizes[1] // plan.together
    for number in take_jobs(seat):
        job = pointer(plan.jobs) + 5 * number
        origin = pointer(plan.origins) + 4 * job[0]
        for group in range(job[1], job[2]):
            fill_slab(plan.slab, slab, x, origin, group * plan.inputs, plan.inputs)
            for phase_number in range(len(plan.phases)):
                phase = pointer(plan.phases) + 7 * phase_number
                d0 = origin[1] * spacing[0] + phase[0]
                h0 = origin[2] * spacing[1] + phase[1]
                w0 = origin[3] * spacing[2] + phase[2]
                depth = min(block[0], -((d0 - size[0]) // spacing[0]))
                height = min(block[1], -((h0 - size[1]) // spacing[1]))
                width = min(block[2], -((w0 - size[2]) // spacing[2]))
                if min(depth, height, width) <= 0:
                    continue
                count = 0
                for d in range(depth):
                    for h in range(height):
                        for w in range(width):
                            rows[count] = d * step[0] + h * step[1] + w * step[2]
                            count += 1
                for spare in range(count, -(-count // tile.rows) * tile.rows):
                    rows[spare] = 0
                chunk = max(1, PANEL_FLOATS // (phase[5] * tile.width))
                for leader in range(job[3], job[4], plan.together):
                    last = min(leader + plan.together, job[4])
                    for panel in range(leader, last):
                        c = sums + (panel - leader) * panel_sums
                        b = weights + ((group * panels + panel) * plan.lines + phase[6]) * tile.width
                        # A phase without taps still makes one pass, which clears the sums.
                        for tap in range(phase[3], max(phase[4], phase[3] + 1), chunk):
                            taps, tap_count = pointer(plan.taps) + tap, min(chunk, phase[4] - tap)
                            multiply(tile, slab, rows, taps, b, c, count, tap_count, phase[5], 1, tap > phase[3])
                            b += chunk * phase[5] * tile.width
                    for line in range(depth * height):
                        place = (origin[0], d0 + line // height * spacing[0], h0 + line % height * spacing[1], w0)
                        for panel in range(leader, last):
                            first = group * plan.outputs + panel * tile.width
                            channels = min(tile.width, plan.outputs - panel * tile.width)
                            c = sums + ((panel - leader) * panel_sums + line * width * tile.width)
                            write_line(result, c, tile.width, place, spacing[2], width, first, channels)
