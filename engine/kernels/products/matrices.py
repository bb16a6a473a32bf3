"""Matrix products of float32. Weights are packed once, and any other right operand by each job, in the cache."""

import math
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from netloupe.engine.arrays import Array
from netloupe.engine.kernels import buffers
from netloupe.engine.kernels.blocks import copy_block, steps_of
from netloupe.engine.kernels.epilogue import Activation, Rows, bend_rows, write_rows
from netloupe.engine.kernels.jobs import JOB_PRODUCTS, job_table, spans
from netloupe.engine.kernels.products.codes import NO_CODES, Codes, decode_panel
from netloupe.engine.kernels.products.panel import multiply_panel, pack_panels
from netloupe.engine.kernels.settings import settings
from netloupe.engine.kernels.simd import Pointer, kernel, pointer, scratch, take_jobs
from netloupe.engine.kernels.simd.pointers import floats_at
from netloupe.engine.kernels.tallies import LARGEST_PIECE, NO_TALLY, Tally, deliver, tally_for, wants_streaming
from netloupe.engine.kernels.tile import tile_for
from netloupe.engine.kernels.workers import share

DEPTH = 384
"""So much of the sum is taken at a time, which keeps a panel in the L1 cache."""
BLOCK_FLOATS = 3 << 14
"""A block of the left operand, or a job's own panels, stay in the L2 cache."""
CACHED_FLOATS = 1 << 12
"""A right operand of this size stays in the L1 cache whole, so the result can be written in order."""
DEEPEST_STREAMED, WIDEST_STREAMED = 64, 512
"""A deeper product takes so long that memory keeps up. A streamed block is whole rows, so it cannot be too wide."""
SMALLEST_JOB = 1 << 19
STRETCH, FEWEST_BLOCKS = 2048, 32
"""A result of fewer blocks is summed in stretches of at least this depth, so that there are jobs enough."""


class Panels(NamedTuple):
    """A matrix as [panel, row, column]."""

    data: Array
    columns: int

    @classmethod
    def of(cls, matrix: Array, width: int = 0) -> "Panels":
        """Axes in front of the last two stay in front."""
        *batch, depth, columns = matrix.shape
        width, steps = width or tile_for(columns).width, steps_of(matrix.shape, matrix.shape, matrix.strides)
        data = buffers.lasting((*batch, -(-columns // width), depth, width))
        jobs = job_table(
            item_offsets(batch, steps, steps_of(data.shape, data.shape, data.strides)),
            np.arange(0, columns, 4 * width)[:, None],
        )
        share(_pack, len(jobs), jobs, matrix, steps[-2:], depth, columns, width, data)
        return cls(data, columns)


def item_offsets(batch: list[int] | tuple[int, ...], *steps: tuple[int, ...]) -> Array:
    """[item, array]: where each matrix starts, in arrays whose first steps are those of the batch."""
    places = np.indices(batch).reshape(len(batch), math.prod(batch)).T
    return np.asarray(places @ np.array([each[: len(batch)] for each in steps], np.int64).T, np.int64)


class Matrix(NamedTuple):
    """One, or one for each item of a batch."""

    data: Array
    steps: tuple[int, ...]
    """In floats: along the batch's axes, from row to row, and from column to column."""


class _ProductPlan(NamedTuple):
    jobs: Array
    """Rows of (offsets into a, b and y, first and end of the depth, of the rows and of the columns)."""
    width: int
    depth: int
    chunk: int
    block_rows: int
    a_steps: tuple[int, int]
    b_steps: tuple[int, int]
    is_packed: bool
    y_pitch: int


class Finish(NamedTuple):
    """An epilogue, for a single product."""

    scale: Pointer
    shift: Pointer
    addend: Pointer
    addend_pitch: int
    activation: Activation


@lru_cache(maxsize=4096)
def stretches(rows: int, depth: int, columns: int) -> int:
    """The thread count has no say, since it would reorder the sums."""
    return max(1, min(depth // STRETCH, FEWEST_BLOCKS // (-(-rows // 192) * -(-columns // 96))))


def multiply(
    shape: tuple[int, ...], depth: int, a: Matrix, b: Matrix | Panels | Codes, y: Array, y_pitch: int, finish: Finish
) -> None:
    """`shape` is the result's: the batch, rows and columns. `y` takes the sums of each of the `stretches` in turn."""
    data, codes = (None, b) if isinstance(b, Codes) else (b.data, NO_CODES)
    steps = b.steps if isinstance(b, Matrix) else None if isinstance(b, Panels) else (0, 0)
    columns = shape[-1]
    streams = depth <= DEEPEST_STREAMED and y_pitch == columns <= WIDEST_STREAMED and wants_streaming(y.size)
    plan, rooms = _plan(shape, depth, a.steps, steps, y_pitch, None if streams else settings().threads)
    tally = tally_for(y, len(plan.jobs), streams) if streams else NO_TALLY
    share(_multiply, len(plan.jobs), plan, a.data, data, codes, y, finish, tally, scratch=rooms, blind=True)


@lru_cache(maxsize=4096)
def _plan(
    shape: tuple[int, ...], depth: int, a: tuple[int, ...], b: tuple[int, ...] | None, y_pitch: int, threads: int | None
) -> tuple[_ProductPlan, tuple[int, int, int, int]]:
    """A result that is streamed has no number of `threads`, which would sway the rounding of its statistics."""
    *batch, rows, columns = shape
    tile, depths = tile_for(columns), spans(depth, stretches(rows, depth, columns))
    longest, panels, tiles = int(np.diff(depths).max()), tile.panels(columns), -(-rows // tile.rows)
    chunk = -(-longest // (4 * -(-longest // DEPTH))) * 4
    block = max(1, min(BLOCK_FLOATS // chunk, 288) // tile.rows)
    if chunk * panels * tile.width <= CACHED_FLOATS:
        block = 2
    if threads is None:
        block = min(block, LARGEST_PIECE // (columns * tile.rows))
    items = item_offsets(
        batch, a, b or (0,) * len(batch), buffers.dense_strides(batch, rows * y_pitch, range(len(batch)))
    )
    starts = job_table(items, np.arange(len(depths))[:, None])
    starts = np.column_stack(
        [starts[:, :2], starts[:, 2] + starts[:, 3] * len(items) * rows * y_pitch, depths[starts[:, 3]]]
    )

    if threads is None:
        down, across = min(tiles, -(-rows * columns // LARGEST_PIECE)), 1
    else:
        products = tiles * tile.rows * longest * panels * tile.width
        wanted = -(-min(8 * threads if threads > 1 else 1, len(starts) * products // SMALLEST_JOB) // len(starts))
        wanted = max(wanted, -(-products // JOB_PRODUCTS), 1)
        # A job's rows must be worth fetching its panels for, or packing them.
        down = -(-tiles // max(block if b is None else 4 * block, SMALLEST_JOB * tiles // products))
        across = 1 if b is None else -(-panels * tile.width * chunk // BLOCK_FLOATS)
        while down * across < wanted and (down < tiles or across < panels):
            is_tall = across >= panels or (down < tiles and rows / down > columns / across * (1 if b else 2))
            down, across = down + is_tall, across + (not is_tall)
    row_spans, column_spans = (
        np.minimum(spans(tiles, down) * tile.rows, rows),
        np.minimum(spans(panels, across) * tile.width, columns),
    )
    # Neighbouring jobs go to one thread, which so reads only its own part of the larger operand.
    if rows >= columns:
        jobs = job_table(starts, row_spans, column_spans)
    else:
        jobs = job_table(starts, column_spans, row_spans)[:, [0, 1, 2, 3, 4, 7, 8, 5, 6]].copy()

    high, wide = int(np.diff(row_spans).max()), tile.panels(int(np.diff(column_spans).max())) * tile.width
    block_rows = tile.padded_rows(-(-high // -(-high // (block * tile.rows))))
    plan = _ProductPlan(
        jobs, tile.width, depth, chunk, block_rows, (a[-2], a[-1]), (b[-2], b[-1]) if b else (0, 0), b is None, y_pitch
    )
    piece = 0 if threads else block_rows * columns
    return plan, (block_rows * (chunk + 16), wide * chunk if b else 0, high * tile.width, piece)


@kernel
def _pack(
    seat: int,
    jobs: Array,
    source: Pointer,
    steps: tuple[int, int],
    depth: int,
    columns: int,
    width: int,
    target: Pointer,
) -> None:
    for job in take_jobs(seat):
        first = jobs[job, 2]
        to, start = target + (jobs[job, 1] + first * depth), source + (jobs[job, 0] + first * steps[1])
        pack_panels(to, depth * width, width, start, steps, depth, min(4 * width, columns - first))


@kernel
def _multiply(
    seat: int,
    sizes: tuple[int, int, int, int],
    plan: _ProductPlan,
    lefts: Pointer,
    rights: Pointer,
    codes: Codes,
    ys: Pointer,
    finish: Finish,
    tally: Tally,
) -> None:
    block, packed, edge = scratch(seat, sizes, 0), scratch(seat, sizes, 1), scratch(seat, sizes, 2)
    width, activation, nothing = plan.width, finish.activation, floats_at(0, 0)
    for number in take_jobs(seat):
        job = pointer(plan.jobs) + 9 * number
        first, columns = job[7], job[8] - job[7]
        for k in range(job[3], job[4], plan.chunk):
            depth = min(plan.chunk, job[4] - k)
            is_last, panels, panel_size = (
                k + depth == job[4],
                rights + (first * plan.depth + k * width),
                plan.depth * width,
            )
            if not plan.is_packed:
                panels, panel_size = packed, depth * width
            if codes.bits:
                for column in range(0, columns, width):
                    decode_panel(packed + column * depth, codes, plan.depth, width, (first + column) // width, k, depth)
            elif not plan.is_packed:
                right = rights + (job[1] + k * plan.b_steps[0] + first * plan.b_steps[1])
                pack_panels(packed, panel_size, width, right, plan.b_steps, depth, columns)
            for top in range(job[5], job[6], plan.block_rows):
                rows = min(plan.block_rows, job[6] - top)
                a = Rows(lefts + (job[0] + top * plan.a_steps[0] + k * plan.a_steps[1]), plan.a_steps[0])
                # Rows that lie a multiple of 2 kB apart would share a few sets of the caches.
                if plan.a_steps[1] != 1 or (a.pitch % 512 == 0 and columns > 2 * width):
                    copy_block(block, plan.chunk + 16, a.start, a.pitch, plan.a_steps[1], rows, depth)
                    a = Rows(block, plan.chunk + 16)
                target = ys + (job[2] + top * plan.y_pitch + first)
                y = scratch(seat, sizes, 3) if tally.streams else target
                addends = finish.addend + (top * finish.addend_pitch + first)
                for column in range(0, columns, width):
                    b, is_whole = panels + column // width * panel_size, column + width <= columns
                    following = b + panel_size if column + width < columns or is_last else panels + depth * width
                    result, addend = Rows(y + column, plan.y_pitch), Rows(addends + column, finish.addend_pitch)
                    scale, shift = finish.scale + (first + column), finish.shift + (first + column)
                    sums = result if is_whole else Rows(edge + (top - job[5]) * width, width)
                    factor = scale if is_last and is_whole else nothing
                    multiply_panel(
                        width, a, rows, b, depth, following, sums, k > job[3], addend, factor, shift, activation
                    )
                    if is_last and not is_whole:
                        write_rows(sums, result, addend, scale, shift, activation, rows, columns - column)
                if is_last:
                    bend_rows(activation, y, plan.y_pitch, rows, columns, addends, finish.addend_pitch)
                    deliver(tally, number, y, rows * columns, target, y)
