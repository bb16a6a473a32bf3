"""The steps of an RNN, a GRU or an LSTM in float32, once the inputs of all steps have been multiplied by their weights.

Directions and items are independent, so a job takes some of them through many steps. Only where the weights are too
large for one core's cache do the jobs share the hidden units instead, and then each step is a launch of its own.
"""

from collections.abc import Sequence
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np
from numba import types
from numba.core import cgutils

from netloupe.engine.arrays import Array
from netloupe.engine.kernels import buffers
from netloupe.engine.kernels.frozen import derived
from netloupe.engine.kernels.jobs import JOB_PRODUCTS, job_table, spans
from netloupe.engine.kernels.products.matrices import Panels
from netloupe.engine.kernels.settings import note_python, settings
from netloupe.engine.kernels.simd import (
    LANES,
    Pointer,
    Vec,
    fma,
    functions,
    inlined,
    kernel,
    load,
    load_part,
    pointer,
    routine,
    scratch,
    splat,
    store_part,
    take_jobs,
    where,
)
from netloupe.engine.kernels.simd.compiler import INDEX, intrinsic
from netloupe.engine.kernels.simd.pointers import FLOATS, Address
from netloupe.engine.kernels.simd.vectors import VECTOR, ZERO, emit_fma, emit_load, emit_splat, emit_store, for_kernels
from netloupe.engine.kernels.workers import Launch, launch_all

RNN, GRU, LINEAR_GRU, LSTM, COUPLED_LSTM = range(5)
"""A linear GRU resets after its product. A coupled LSTM forgets as much as it lets in."""
SIGMOID, TANH, AFFINE, HARD_SIGMOID, RELU, LEAKY_RELU, THRESHOLDED_RELU, SCALED_TANH, ELU, SOFTSIGN, SOFTPLUS = range(
    11
)
WIDTH = 4 * LANES
"""The hidden units of a panel: enough sums for a single item to keep the loads going."""
TILE_ROWS, JOB_ROWS = 4 if LANES == 16 else 3, 32
CACHED_FLOATS = 1 << 19
LAUNCHES_BETWEEN_CHECKS = 256
_sigmoid, _tanh, _expm1 = map(for_kernels, (functions.sigmoid, functions.tanh, functions.expm1))
_softplus = for_kernels(lambda x: functions.at_least(x, 0) + functions.log1p(functions.decay(-abs(x))))


class _Sizes(NamedTuple):
    cell: int
    gates: int
    steps: int
    batch: int
    hidden: int


def recur(cell: int, inputs: Sequence[Array], r: Array, extras: Array, curves: Array, states: Sequence[Array]) -> None:
    """Fills in the `states`, hidden and then an LSTM's cells, each [direction, step + 1, item, unit], from their first.

    `inputs` has [step, item, gate and unit] for each direction. `extras` is [direction, 3, unit]: the peepholes, or in
    the first row a linear GRU's last recurrent bias. `curves` is [direction, 3, (kind, alpha, beta, clip)].
    """
    directions, steps, batch, hidden = states[0].shape
    sizes = _Sizes(cell, r.shape[1] // hidden, steps - 1, batch, hidden)
    panels = derived(r, "recurrent", lambda: Panels.of(r.reshape(directions, -1, hidden, hidden).mT, WIDTH).data)
    jobs, stretch = _jobs(directions, sizes.gates, batch, hidden, settings().threads)
    # The reset gates of all units must be known before a GRU's last product, so its step has two stages.
    stages, second = (
        (2 * sizes.steps, buffers.empty((directions, 2, batch, hidden))) if cell == GRU else (sizes.steps, states[-1])
    )
    dense, room = [np.ascontiguousarray(each) for each in inputs], 4 * JOB_ROWS * WIDTH
    operands = (room,), sizes, jobs, (dense[0], dense[-1]), panels, extras, curves, states[0], second
    note_python()
    for first in range(0, stages, stretch * LAUNCHES_BETWEEN_CHECKS):
        starts = range(first, stages, stretch)[:LAUNCHES_BETWEEN_CHECKS]
        launch_all([Launch(_recur, len(jobs), (*operands, at, min(at + stretch, stages)), room + 16) for at in starts])


@lru_cache(maxsize=1024)
def _jobs(directions: int, gates: int, batch: int, hidden: int, threads: int) -> tuple[Array, int]:
    """Rows of (direction, first and end of the items, and of the panels), and the stages of one launch."""
    floats, hands, blocks = gates * hidden * hidden, -(-threads // directions), -(-batch // JOB_ROWS)
    parts = hands if floats >= CACHED_FLOATS and blocks < hands else 1
    items = spans(batch, blocks if parts > 1 else -(-blocks // hands) * hands)
    jobs = job_table(np.arange(directions)[:, None], items, spans(-(-hidden // WIDTH), parts))
    return jobs, 1 if parts > 1 else max(1, JOB_PRODUCTS // (max(floats, WIDTH**2) * min(batch, JOB_ROWS)))


def _product(rows: int) -> Any:
    """sums = so many rows of `a` times a panel. The usual tile would do six rows' work for one."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> None:
        (a, panel, sums), depth = (Address(context, builder, each) for each in args[:3]), args[3]
        columns = range(0, WIDTH, LANES)
        registers = [[cgutils.alloca_once(builder, VECTOR) for _ in columns] for _ in range(rows)]
        flat = [register for row in registers for register in row]
        for register in flat:
            builder.store(ZERO, register)
        with cgutils.for_range(builder, depth) as step:
            factors = [emit_load(panel + builder.mul(step.index, INDEX(WIDTH)) + column) for column in columns]
            for number, row in enumerate(registers):
                shared = emit_splat(builder, (a + builder.mul(depth, INDEX(number)) + step.index).read())
                for factor, register in zip(factors, row, strict=True):
                    builder.store(emit_fma(builder, shared, factor, builder.load(register)), register)
        for place, register in enumerate(flat):
            emit_store(sums + place * LANES, builder.load(register))

    return intrinsic(lambda _, a, panel, sums, depth: (types.void(FLOATS, FLOATS, FLOATS, types.int64), emit))


_one_row, _two_rows, _tile = map(_product, (1, 2, TILE_ROWS))


@routine
def _curve(x: Vec, curve: Pointer) -> Vec:
    kind, alpha, beta, high, zero, one = curve[0], splat(curve[1]), splat(curve[2]), splat(curve[3]), splat(0), splat(1)
    x = where(x > high, high, where(x < zero - high, zero - high, x))
    if kind == SIGMOID:
        return _sigmoid(x)
    if kind == TANH:
        return _tanh(x)
    return _rare_curve(x, kind, alpha, beta, zero, one)


@routine
def _rare_curve(x: Vec, kind: float, alpha: Vec, beta: Vec, zero: Vec, one: Vec) -> Vec:
    line = fma(alpha, x, beta)
    if kind == AFFINE:
        return line
    if kind == HARD_SIGMOID:
        return where(line < zero, zero, where(line > one, one, line))
    if kind == RELU:
        return where(x < zero, zero, x)
    if kind == LEAKY_RELU:
        return where(x < zero, alpha * x, x)
    if kind == THRESHOLDED_RELU:
        return where(alpha >= x, zero, x)
    if kind == SCALED_TANH:
        return alpha * _tanh(beta * x)
    if kind == ELU:
        return where(x < zero, alpha * _expm1(x), x)
    return x / (one + abs(x)) if kind == SOFTSIGN else _softplus(x)


@inlined
def _argument(x: Pointer, sums: Pointer, gate: int, hidden: int, count: int) -> Vec:
    return load_part(x + gate * hidden, count) + load(sums + gate * JOB_ROWS * WIDTH)


@kernel
def _recur(
    seat: int,
    rooms: tuple[int, ...],
    sizes: _Sizes,
    jobs: Array,
    inputs: tuple[Pointer, Pointer],
    panels: Pointer,
    extras: Pointer,
    curves: Pointer,
    states: Pointer,
    second: Pointer,
    first_stage: int,
    end_stage: int,
) -> None:
    """`second` holds an LSTM's cells, or what a GRU's first stage leaves: the update gates and the reset state."""
    cell, gates, steps, batch, hidden = sizes
    all_sums, plane, panel_count = scratch(seat, rooms, 0), batch * hidden, -(-hidden // WIDTH)
    for number in take_jobs(seat):
        job = pointer(jobs) + 5 * number
        direction, item, rows = job[0], job[1], job[2] - job[1]
        f, extra, held = curves + 12 * direction, extras + 3 * hidden * direction, 2 * direction * plane + item * hidden
        for stage in range(first_stage, end_stage):
            step, low, high = stage, 0, gates
            if cell == GRU:
                step, low, high = stage >> 1, 2 * (stage & 1), 2 + (stage & 1)
            before = (direction * (steps + 1) + step) * plane + item * hidden
            source = second + (held + plane) if low else states + before
            for turn in range(job[4] - job[3]):
                # Going to and fro, a step starts with the weights that the last one left in the cache.
                panel = job[4] - 1 - turn if step & 1 else job[3] + turn
                for gate in range(low, high):
                    weights, row = panels + ((direction * gates + gate) * panel_count + panel) * hidden * WIDTH, 0
                    while row < rows:
                        a, sums = source + row * hidden, all_sums + (gate * JOB_ROWS + row) * WIDTH
                        if rows - row >= TILE_ROWS:
                            _tile(a, weights, sums, hidden)
                            row += TILE_ROWS
                        elif rows - row >= 2:
                            _two_rows(a, weights, sums, hidden)
                            row += 2
                        else:
                            _one_row(a, weights, sums, hidden)
                            row += 1
                for row in range(rows):
                    for unit in range(panel * WIDTH, min(hidden, (panel + 1) * WIDTH), LANES):
                        x = inputs[direction] + ((step * batch + item + row) * gates * hidden + unit)
                        sums, n = all_sums + ((row - panel) * WIDTH + unit), hidden - unit
                        old, kept = before + row * hidden + unit, held + row * hidden + unit
                        if cell >= LSTM:
                            h = _lstm(cell, x, sums, extra + unit, f, second + old, plane, hidden, n)
                        elif cell == RNN:
                            h = _curve(_argument(x, sums, 0, hidden, n), f)
                        else:
                            h = load_part(states + old, n)
                            if low:
                                z, new = load_part(second + kept, n), _argument(x, sums, 2, hidden, n)
                            else:
                                z = _curve(_argument(x, sums, 0, hidden, n), f)
                                reset = _curve(_argument(x, sums, 1, hidden, n), f)
                                if cell == GRU:
                                    store_part(second + kept, z, n)
                                    store_part(second + (kept + plane), reset * h, n)
                                    continue
                                new = load(sums + 2 * JOB_ROWS * WIDTH) + load_part(extra + unit, n)
                                new = fma(reset, new, load_part(x + 2 * hidden, n))
                            h = fma(splat(1) - z, _curve(new, f + 4), z * h)
                        store_part(states + (old + plane), h, n)


@inlined
def _lstm(
    cell: int,
    x: Pointer,
    sums: Pointer,
    peepholes: Pointer,
    f: Pointer,
    cells: Pointer,
    plane: int,
    hidden: int,
    n: int,
) -> Vec:
    """Stores the new cells, and gives the new hidden state. The gates are input, output, forget and cell."""
    c = load_part(cells, n)
    admit = _curve(_peeping(_argument(x, sums, 0, hidden, n), peepholes, c, n), f)
    if cell == COUPLED_LSTM:
        keep = splat(1) - admit
    else:
        keep = _curve(_peeping(_argument(x, sums, 2, hidden, n), peepholes + 2 * hidden, c, n), f)
    c = fma(keep, c, admit * _curve(_argument(x, sums, 3, hidden, n), f + 4))
    store_part(cells + plane, c, n)
    return _curve(_peeping(_argument(x, sums, 1, hidden, n), peepholes + hidden, c, n), f) * _curve(c, f + 8)


@inlined
def _peeping(argument: Vec, peepholes: Pointer, c: Vec, n: int) -> Vec:
    """An absent peephole must not make NaN of an infinite cell."""
    weight = load_part(peepholes, n)
    return where(weight == splat(0), argument, fma(weight, c, argument))
