"""The gradients of attention. The weights are computed again, a panel of queries at a time."""

import math
from collections.abc import Sequence

import numpy as np

from netloupe.engine.arrays import Array
from netloupe.engine.kernels import buffers
from netloupe.engine.kernels.blocks import copy_block, steps_of
from netloupe.engine.kernels.epilogue import Rows
from netloupe.engine.kernels.jobs import spans
from netloupe.engine.kernels.products.attention import (
    NO_ROWS,
    AttentionPlan,
    PackedTerm,
    Term,
    is_zeroed,
    like_heads,
    panel_weights,
    prepared,
    product,
    scratch_sizes,
)
from netloupe.engine.kernels.products.matrices import item_offsets
from netloupe.engine.kernels.products.panel import pack_panels
from netloupe.engine.kernels.simd import (
    LANES,
    Pointer,
    any_lane,
    fma,
    inlined,
    kernel,
    load,
    pointer,
    scratch,
    splat,
    store,
    take_jobs,
    where,
)
from netloupe.engine.kernels.tile import tile_for
from netloupe.engine.kernels.workers import share

FEWEST_JOBS = 32


def attention_gradients(
    upstream: Array,
    q: Array,
    k: Array,
    v: Array,
    scale: float,
    terms: Sequence[Term],
    *,
    zeroed: int = NO_ROWS,
    for_term: bool = False,
) -> list[Array]:
    """For Q, K and V as broadcast to the batch and, if asked, for the first term with all queries and keys."""
    batch = upstream.shape[:-2]
    plan, packed = prepared(q, k, v, upstream, terms)
    gradients = [like_heads(each, (*batch, *each.shape[-2:])) for each in (q, k, v)]
    steps = [steps_of(each.shape, each.shape, each.strides) for each in gradients]
    # The items that share a matrix of the term are summed by one job or a few, whatever the number of threads.
    order = np.argsort(plan.items[:, 4], kind="stable") if for_term else np.arange(len(plan.items))
    shared = math.prod(terms[0].array.shape[:-2]) if for_term else len(order)
    runs = spans(len(order) // shared, -(-FEWEST_JOBS // shared))
    jobs = (np.arange(shared)[:, None, None] * (len(order) // shared) + runs).reshape(-1, 2)
    sums = (
        buffers.empty((shared, len(runs), -(-plan.queries // plan.width), plan.keys, plan.width)) if for_term else None
    )
    narrow, span = tile_for(min(plan.depth, plan.value_depth)).width, max(plan.depth, plan.value_depth)
    span = -(-span // narrow) * narrow
    keys, width = plan.keys, plan.width
    rooms = (
        *scratch_sizes(plan),
        plan.depth * (keys + 8),
        keys * plan.value_depth,
        span * width,
        keys * width,
        span * width,
        2 * keys * span,
    )
    targets = tuple(gradients), item_offsets(batch, *steps), tuple(each[-2] for each in steps)
    operands = q, k, v, float(scale), packed, zeroed, upstream, narrow, span, *targets, sums
    share(_differentiate, len(jobs), plan, jobs, order, *operands, scratch=rooms)
    if sums is None:
        return gradients
    total = sums.sum(1).swapaxes(2, 3).reshape(*terms[0].array.shape[:-2], -1, plan.keys)
    return [*gradients, total[..., : plan.queries, :]]


@inlined
def _add_outer(
    narrow: int,
    weights: Rows,
    keys: int,
    rows: Pointer,
    steps: tuple[int, int],
    count: int,
    depth: int,
    room: Pointer,
    sums: Rows,
    accumulate: bool,
) -> None:
    """sums[key] += Σ over a panel's queries of weights[key, query] · rows[query]"""
    pack_panels(room, count * narrow, narrow, rows, steps, count, depth)
    for c in range(0, depth, narrow):
        product(narrow, weights, keys, room + c * count, count, Rows(sums.start + c, sums.pitch), accumulate)


@kernel
def _differentiate(
    seat: int,
    sizes: tuple[int, ...],
    plan: AttentionPlan,
    jobs: Array,
    order: Array,
    q: Pointer,
    k: Pointer,
    v: Pointer,
    scale: float,
    terms: tuple[PackedTerm, PackedTerm],
    zeroed: int,
    upstream: Pointer,
    narrow: int,
    span: int,
    gradients: tuple[Pointer, Pointer, Pointer],
    offsets: Array,
    pitches: tuple[int, int, int],
    term_sums: Pointer,
) -> None:
    keys, queries, weights = scratch(seat, sizes, 0), scratch(seat, sizes, 2), scratch(seat, sizes, 3)
    results, inverses, turned_keys = (
        scratch(seat, sizes, 4),
        scratch(seat, sizes, 5),
        Rows(scratch(seat, sizes, 6), plan.keys + 8),
    )
    values, arriving, slopes = scratch(seat, sizes, 7), scratch(seat, sizes, 8), scratch(seat, sizes, 9)
    room, key_sums = scratch(seat, sizes, 10), Rows(scratch(seat, sizes, 11), span)
    value_sums = Rows(key_sums.start + plan.keys * span, span)
    width, steps, panels, end = plan.width, plan.steps, -(-plan.queries // plan.width), plan.keys * plan.width
    for job in take_jobs(seat):
        for place in range(jobs[job, 0], jobs[job, 1]):
            item, targets = pointer(plan.items) + 6 * order[place], pointer(offsets) + 3 * order[place]
            copy_block(keys, plan.depth, k + item[1], steps[1][0], steps[1][1], plan.keys, plan.depth)
            copy_block(turned_keys.start, turned_keys.pitch, keys, 1, plan.depth, plan.depth, plan.keys)
            copy_block(values, plan.value_depth, v + item[2], steps[2][0], steps[2][1], plan.keys, plan.value_depth)
            for panel in range(panels):
                first, count = panel * width, min(width, plan.queries - panel * width)
                own_upstream, own_queries = (
                    upstream + (item[3] + first * steps[3][0]),
                    q + (item[0] + first * steps[0][0]),
                )
                panel_weights(plan, item, panel, q, scale, terms, keys, queries, weights, inverses)
                pack_panels(arriving, 0, width, own_upstream, (steps[3][1], steps[3][0]), plan.value_depth, count)
                product(
                    width,
                    Rows(values, plan.value_depth),
                    plan.keys,
                    arriving,
                    plan.value_depth,
                    Rows(slopes, width),
                    False,
                )
                sums = term_sums + (job * panels + panel) * end
                one = terms[0].panels + (item[4] + panel * terms[0].panel_size)
                other = terms[1].panels + (item[5] + panel * terms[1].panel_size)
                for c in range(0, width, LANES):
                    inverse, mean = load(inverses + c), splat(0)
                    for at in range(c, end, width):
                        weight = load(weights + at) * inverse
                        store(weights + at, weight)
                        mean = fma(weight, load(slopes + at), mean)
                    for at in range(c, end, width):
                        slope = load(weights + at) * (load(slopes + at) - mean)
                        if terms[1].fills:
                            slope = where(load(other + at) != splat(0), splat(0), slope)
                        if terms[0].fills:
                            slope = where(load(one + at) != splat(0), splat(0), slope)
                        if term_sums:
                            store(sums + at, slope + load(sums + at) if place > jobs[job, 0] else slope)
                        store(slopes + at, slope * splat(scale))
                    lost = is_zeroed(inverse, zeroed)
                    for at in range(c, end if zeroed and any_lane(lost) else c, width):
                        store(weights + at, where(lost, splat(0), load(weights + at)))
                product(width, turned_keys, plan.depth, slopes, plan.keys, Rows(results, width), False)
                copy_block(
                    gradients[0] + (targets[0] + first * pitches[0]), pitches[0], results, 1, width, count, plan.depth
                )
                _add_outer(
                    narrow,
                    Rows(slopes, width),
                    plan.keys,
                    own_queries,
                    steps[0],
                    count,
                    plan.depth,
                    room,
                    key_sums,
                    panel > 0,
                )
                _add_outer(
                    narrow,
                    Rows(weights, width),
                    plan.keys,
                    own_upstream,
                    steps[3],
                    count,
                    plan.value_depth,
                    room,
                    value_sums,
                    panel > 0,
                )
            copy_block(gradients[1] + targets[1], pitches[1], key_sums.start, span, 1, plan.keys, plan.depth)
            copy_block(gradients[2] + targets[2], pitches[2], value_sums.start, span, 1, plan.keys, plan.value_depth)
