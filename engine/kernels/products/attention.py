"""softmax(scale · Q·Kᵀ, with terms added or filled in) · V, for a panel of queries at a time.

The scores lie as [key, query], so the vectors run along the queries and the softmax needs no work across lanes. They
are then the panel that Vᵀ is multiplied by, and never leave the cache.
"""

from collections.abc import Sequence
from functools import lru_cache, partial
from typing import NamedTuple

import numpy as np

from netloupe.engine.arrays import Array
from netloupe.engine.kernels import buffers
from netloupe.engine.kernels.blocks import copy_block, steps_of
from netloupe.engine.kernels.epilogue import NO_ADDEND, Activation, Rows
from netloupe.engine.kernels.frozen import derived
from netloupe.engine.kernels.jobs import job_table, spans
from netloupe.engine.kernels.products.matrices import Panels, item_offsets
from netloupe.engine.kernels.products.panel import multiply_panel, pack_panels
from netloupe.engine.kernels.settings import settings
from netloupe.engine.kernels.simd import (
    LANES,
    Pointer,
    Vec,
    any_lane,
    bulky,
    functions,
    greater,
    inlined,
    kernel,
    load,
    pointer,
    prefetch,
    scratch,
    splat,
    store,
    take_jobs,
    where,
)
from netloupe.engine.kernels.simd.pointers import floats_at
from netloupe.engine.kernels.simd.vectors import for_kernels
from netloupe.engine.kernels.tile import TILES
from netloupe.engine.kernels.workers import share

MOST_TERMS = 2
NO_ROWS, HIDDEN_ROWS, NAN_ROWS = range(3)
"""A row is hidden if all of its scores are −∞. Its weights are then NaN too."""
JOB_SCORES = 1 << 22
_decay = for_kernels(functions.decay)
Layout = tuple[tuple[int, ...], tuple[int, ...]]


class Term(NamedTuple):
    """It is added to the scores. With a `fill` it is a mask instead, and the fill replaces the scores it marks."""

    array: Array
    fill: float | None = None


class PackedTerm(NamedTuple):
    panels: Pointer
    panel_size: int
    """0 if it is the same for all queries."""
    fills: bool
    fill: float


class AttentionPlan(NamedTuple):
    items: Array
    """Rows of offsets: into Q, K, V, the result and the terms."""
    steps: tuple[tuple[int, int], ...]
    """Those of Q, K, V and the result, from row to row and along a row."""
    queries: int
    keys: int
    depth: int
    value_depth: int
    width: int


_NO_TERM = PackedTerm(None, 0, False, 0.0)


def attend(q: Array, k: Array, v: Array, scale: float, terms: Sequence[Term], *, zeroed: int = NO_ROWS) -> Array:
    """Each has a row for each position. `zeroed` says which queries have zeros for weights, in place of NaN."""
    y = like_heads(q, (*_batch(q, k, v, *(term.array for term in terms)), q.shape[-2], v.shape[-1]))
    plan, packed = prepared(q, k, v, y, terms)
    panels, threads = -(-plan.queries // plan.width), settings().threads
    pieces = max(-(-plan.queries * plan.keys // JOB_SCORES), -(-8 * threads // len(plan.items)) if threads > 1 else 1)
    jobs = _jobs(len(plan.items), panels, pieces)
    share(
        _attend,
        len(jobs),
        plan,
        jobs,
        q,
        k,
        v,
        float(scale),
        packed,
        zeroed,
        y,
        scratch=scratch_sizes(plan),
        blind=True,
    )
    return y


def _batch(*arrays: Array) -> tuple[int, ...]:
    shapes = {each.shape[:-2] for each in arrays}
    return shapes.pop() if len(shapes) == 1 else np.broadcast_shapes(*shapes)


def like_heads(model: Array, shape: tuple[int, ...]) -> Array:
    """If the model's heads lie side by side in each position's row, so do these: joining them then copies nothing."""
    rank = len(shape)
    interleaved = model.ndim > 2 and model.strides[-3] < model.strides[-2]
    return buffers.empty(shape, order=(*range(rank - 3), rank - 2, rank - 3, rank - 1) if interleaved else None)


def prepared(
    q: Array, k: Array, v: Array, y: Array, terms: Sequence[Term]
) -> tuple[AttentionPlan, tuple[PackedTerm, ...]]:
    queries, keys = q.shape[-2], k.shape[-2]
    width = _width(queries, keys, v.shape[-1])
    panels = [
        derived(term.array, ("attention", keys, width), partial(_packed, term.array, keys, width)) for term in terms
    ]
    packed = [
        PackedTerm(each, keys * width * (each.shape[-3] > 1), term.fill is not None, term.fill or 0.0)
        for term, each in zip(terms, panels, strict=True)
    ]
    layouts = [(each.shape, each.strides) for each in (q, k, v, y)] + [
        (each.shape[:-1], each.strides[:-1]) for each in panels
    ]
    return _plan(tuple(layouts), width), (*packed, *[_NO_TERM] * (MOST_TERMS - len(terms)))


def _packed(term: Array, keys: int, width: int) -> Array:
    term = np.atleast_2d(term).astype(np.float32, copy=False)
    queries = term.shape[-2] if term.shape[-2] > 1 else width
    return Panels.of(np.broadcast_to(term, (*term.shape[:-2], queries, keys)).mT, width).data


@lru_cache(maxsize=1024)
def _width(queries: int, keys: int, depth: int) -> int:
    return min(
        TILES,
        key=lambda tile: tile.effort(queries) * (tile.padded_rows(depth) + depth * tile.padded_rows(keys) / keys + 24),
    ).width


@lru_cache(maxsize=1024)
def _plan(layouts: tuple[Layout, ...], width: int) -> AttentionPlan:
    (*batch, queries, value_depth), (*_, keys, depth) = layouts[3][0], layouts[1][0]
    steps = [steps_of((*batch, 1, 1), *each) for each in layouts]
    items = item_offsets(batch, *steps, *[(0,) * len(batch)] * (4 + MOST_TERMS - len(steps)))
    return AttentionPlan(
        items, tuple((each[-2], each[-1]) for each in steps[:4]), queries, keys, depth, value_depth, width
    )


@lru_cache(maxsize=1024)
def _jobs(items: int, panels: int, pieces: int) -> Array:
    return job_table(np.arange(items)[:, None], spans(panels, pieces))


def scratch_sizes(plan: AttentionPlan) -> tuple[int, ...]:
    """K, Vᵀ, a panel of Qᵀ, the scores, a panel of the result, and the reciprocals of the softmax's sums."""
    keys, width, deepest = plan.keys, plan.width, max(plan.depth, plan.value_depth)
    return keys * plan.depth, plan.value_depth * (keys + 8), plan.depth * width, keys * width, deepest * width, width


@inlined
def product(width: int, a: Rows, rows: int, b: Pointer, depth: int, y: Rows, accumulate: bool) -> None:
    nothing = floats_at(0, 0)
    multiply_panel(
        width, a, rows, b, depth, b, y, accumulate, y, nothing, nothing, Activation(1.0, 0.0, 0.0, 0, NO_ADDEND)
    )


@inlined
def _scale_panel(panel: Pointer, rows: int, width: int, factors: Pointer, factor: float) -> None:
    for row in range(rows):
        for c in range(0, width, LANES):
            store(
                panel + (row * width + c),
                load(panel + (row * width + c)) * (load(factors + c) if factors else splat(factor)),
            )


@inlined
def _with_term(score: Vec, term: PackedTerm, at: Pointer) -> Vec:
    if not term.panels:
        return score
    return where(load(at) != splat(0), splat(term.fill), score) if term.fills else score + load(at)


@inlined
def is_zeroed(inverse: Vec, zeroed: int) -> Vec:
    """From the reciprocals of the softmax's sums."""
    return where(inverse != inverse, splat(np.inf if zeroed == NAN_ROWS else 0), inverse) == splat(np.inf)


@bulky
def panel_weights(
    plan: AttentionPlan,
    item: Pointer,
    panel: int,
    q: Pointer,
    scale: float,
    terms: tuple[PackedTerm, PackedTerm],
    keys: Pointer,
    queries: Pointer,
    scores: Pointer,
    inverses: Pointer,
) -> None:
    """The exponentials of one panel's scores, and the reciprocals of their sums."""
    width, (row_step, step), first = plan.width, plan.steps[0], panel * plan.width
    count = min(width, plan.queries - first)
    pack_panels(queries, 0, width, q + (item[0] + first * row_step), (step, row_step), plan.depth, count)
    _scale_panel(queries, plan.depth, width, floats_at(0, 0), scale)
    product(width, Rows(keys, plan.depth), plan.keys, queries, plan.depth, Rows(scores, width), False)
    one, other = (
        terms[0].panels + (item[4] + panel * terms[0].panel_size),
        terms[1].panels + (item[5] + panel * terms[1].panel_size),
    )
    for c in range(0, width, LANES):
        highest, total, end = splat(-np.inf), splat(0), plan.keys * width
        for at in range(c, end, width):
            score = _with_term(_with_term(load(scores + at), terms[0], one + at), terms[1], other + at)
            store(scores + at, score)
            highest = greater(score, highest)
        # So the sum of a hidden row is 0, which tells it from one with a NaN.
        highest = where(highest == splat(-np.inf), splat(0), highest)
        for at in range(c, end, width):
            weight = _decay(load(scores + at) - highest)
            store(scores + at, weight)
            total += weight
            if terms[0].panels:
                prefetch(one + (terms[0].panel_size + at))
            if terms[1].panels:
                prefetch(other + (terms[1].panel_size + at))
        store(inverses + c, splat(1) / total)


@kernel
def _attend(
    seat: int,
    sizes: tuple[int, ...],
    plan: AttentionPlan,
    jobs: Array,
    q: Pointer,
    k: Pointer,
    v: Pointer,
    scale: float,
    terms: tuple[PackedTerm, PackedTerm],
    zeroed: int,
    y: Pointer,
) -> None:
    keys, values, queries = (
        scratch(seat, sizes, 0),
        Rows(scratch(seat, sizes, 1), plan.keys + 8),
        scratch(seat, sizes, 2),
    )
    scores, results, inverses = scratch(seat, sizes, 3), scratch(seat, sizes, 4), scratch(seat, sizes, 5)
    width, steps, held = plan.width, plan.steps, -1
    for job in take_jobs(seat):
        item = pointer(plan.items) + 6 * jobs[job, 0]
        if held != jobs[job, 0]:
            held = jobs[job, 0]
            copy_block(keys, plan.depth, k + item[1], steps[1][0], steps[1][1], plan.keys, plan.depth)
            copy_block(values.start, values.pitch, v + item[2], steps[2][1], steps[2][0], plan.value_depth, plan.keys)
        for panel in range(jobs[job, 1], jobs[job, 2]):
            panel_weights(plan, item, panel, q, scale, terms, keys, queries, scores, inverses)
            for c in range(0, width if zeroed else 0, LANES):
                inverse = load(inverses + c)
                lost = is_zeroed(inverse, zeroed)
                if any_lane(lost):
                    store(inverses + c, where(lost, splat(1), inverse))
                    for at in range(c, plan.keys * width, width):
                        store(scores + at, where(lost, splat(0), load(scores + at)))
            product(width, values, plan.value_depth, scores, plan.keys, Rows(results, width), False)
            _scale_panel(results, plan.value_depth, width, inverses, 1.0)
            target, count = y + (item[3] + panel * width * steps[3][0]), min(width, plan.queries - panel * width)
            copy_block(target, steps[3][0], results, 1, width, count, plan.value_depth)
