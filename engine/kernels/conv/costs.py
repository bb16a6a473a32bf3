"""The cost model that chooses between the direct path and the Winograd schemes. Its unit is one vector FMA."""

import itertools
import math
from functools import lru_cache

from netloupe.engine.kernels.conv.geometry import ConvGeometry
from netloupe.engine.kernels.conv.patches import Schemes, Tiling
from netloupe.engine.kernels.conv.phases import ONES, Phases
from netloupe.engine.kernels.conv.transforms import PLAIN, SCHEMES
from netloupe.engine.kernels.conv.winograd import WinogradPlan
from netloupe.engine.kernels.simd import LANES
from netloupe.engine.kernels.tile import Tile, tile_for

LAUNCH = 400_000
"""Starting a kernel on the pool."""
PASS = 5.0
"""One vector through one pass of a transform."""
PATCH = 300
"""Finding a patch and calling its passes."""
FETCH = 7.0
"""One vector of filters from beyond the caches."""
CACHED_FLOATS = 1 << 20
LARGEST_STORED = 17 << 18
"""More transformed filters would save little time, since they come from main memory."""
FILTER_PASS = 6.0
"""One vector of filters that is transformed on the way, for each point."""
MOVE = 24.0
"""One vector that is copied to or from blocks of phases."""
MARGIN = 1.15
"""Phases multiply the channels, which then stay less well in the caches."""


def candidates(g: ConvGeometry) -> list[WinogradPlan]:
    is_sparse = any(size < step for size, step in zip(g.size, g.dilation, strict=True))
    if is_sparse or ONES not in (g.stride, g.dilation) or g.stride[0] > g.kernel[0]:
        return []
    depths, heights, widths = (SCHEMES.get(each, []) for each in zip(g.kernel, g.stride, strict=True))
    # Along the depth, two taps or a stride gain less than their many points cost.
    depths = [PLAIN, *(each for each in depths if each.taps > 2 and each.stride == 1)]
    plans = []
    for schemes in itertools.product(depths, heights, widths):
        tiling = _tiling(g, schemes)
        if tiling.points > 1:
            stored = tiling.points * tiling.depth_taps * g.group_inputs * g.outputs <= _room_for_filters(g)
            plans.append(WinogradPlan(schemes, tile_for(g.group_outputs, g.batch * math.prod(tiling.tiles)), stored))
    return [plan for plan in plans if plan.stored or g.stride == ONES]


def _room_for_filters(g: ConvGeometry) -> int:
    """In floats, once transformed. In 3D they would take most of the memory for a small input, and gain little."""
    values = g.batch * (g.inputs * math.prod(g.size) + g.outputs * math.prod(g.out_size))
    return LARGEST_STORED if g.kernel[0] == 1 else min(LARGEST_STORED, g.taps * g.group_inputs * g.outputs + values)


@lru_cache(maxsize=4096)
def best_plan(g: ConvGeometry, transposed: bool = False) -> tuple[WinogradPlan, Phases | None] | None:
    """None for the direct path."""
    lowest, best = direct_cost(g._replace(inputs=g.outputs, outputs=g.inputs) if transposed else g), None
    widths = [1, *(width for width in (2, 4, 8) if width * min(g.inputs, g.outputs) <= LANES)]
    for phases in (None, *filter(None, (Phases.of(g, width) for width in widths))):
        plain, moving = (phases.geometry, _moving(phases)) if phases else (g, 0)
        view = plain.reversed() if transposed else plain
        for plan in candidates(view) if view.stride == ONES or not transposed else ():
            if (cost := (winograd_cost(view, plan) + moving) * (MARGIN if phases else 1)) < lowest:
                lowest, best = cost, (plan, phases)
    return best


def _moving(phases: Phases) -> float:
    """Blocks that run along W alone usually lie in memory as they should."""
    g = phases.whole
    return 0 if g.stride == ONES else LAUNCH + MOVE * g.batch * g.inputs * math.prod(g.size) / LANES


def direct_cost(g: ConvGeometry) -> float:
    if g.is_depthwise:
        return 0
    tile, rows = tile_for(g.group_outputs), g.batch * math.prod(g.out_size)
    return LAUNCH + _filter_vectors(g, tile, g.taps) * tile.padded_rows(rows) + _fetching(g, tile, g.taps)


def winograd_cost(g: ConvGeometry, plan: WinogradPlan) -> float:
    tiling, tile = _tiling(g, plan.schemes), plan.tile
    tiles, passes = g.batch * math.prod(tiling.tiles), 2 + (plan.schemes[0] != PLAIN)
    shared = tiling.planes(deep := min(tiling.tiles[0], 12)) / deep
    vectors = -(-g.group_inputs // LANES) * shared + -(-g.group_outputs // LANES)
    transforms = g.groups * tiles * (PATCH + PASS * passes * tiling.points * vectors)
    taps = tiling.points * tiling.depth_taps
    filters = _fetching(g, tile, taps if plan.stored else g.taps)
    if not plan.stored:
        filters += _filter_vectors(g, tile, taps) * FILTER_PASS * -(-tiles // plan.block_rows(g.group_inputs))
    products = _filter_vectors(g, tile, taps) * tile.padded_rows(tiles)
    return math.prod(g.dilation) * (g.groups * LAUNCH + transforms + filters + products)


def _tiling(g: ConvGeometry, schemes: Schemes) -> Tiling:
    """Of one of the lattices into which a dilation splits the volume."""
    d, h, w = (-(-size // step) for size, step in zip(g.out_size, g.dilation, strict=True))
    return Tiling.of(g._replace(out_size=(d, h, w)), schemes)


def _filter_vectors(g: ConvGeometry, tile: Tile, taps: int) -> float:
    return g.groups * taps * g.group_inputs * tile.effort(g.group_outputs) / LANES


def _fetching(g: ConvGeometry, tile: Tile, taps: int) -> float:
    vectors = _filter_vectors(g, tile, taps)
    return vectors * (FETCH if vectors * LANES > CACHED_FLOATS else FETCH / 3)
