"""The cost model that chooses between the direct path and the Winograd schemes. Its unit is one vector FMA."""

import itertools
import math
from functools import lru_cache

from netloupe.engine.kernels.conv.geometry import ConvGeometry
from netloupe.engine.kernels.conv.patches import Schemes, Tiling
from netloupe.engine.kernels.conv.tile import Tile, tile_for
from netloupe.engine.kernels.conv.transforms import PLAIN, SCHEMES
from netloupe.engine.kernels.conv.winograd import WinogradPlan
from netloupe.engine.kernels.simd import LANES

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
"""The floats of one layer's transformed filters. More would save little time, since they come from main memory."""
FILTER_PASS = 6.0
"""One vector of filters that is transformed on the way, for each point."""


def candidates(g: ConvGeometry) -> list[WinogradPlan]:
    if g.stride != (1, 1, 1) or any(size < step for size, step in zip(g.size, g.dilation, strict=True)):
        return []
    depths = dict.fromkeys([PLAIN, *SCHEMES.get(g.kernel[0], [])])
    plans = []
    for schemes in itertools.product(depths, SCHEMES.get(g.kernel[1], []), SCHEMES.get(g.kernel[2], [])):
        tiling = _tiling(g, schemes)
        if tiling.points > 1:
            stored = tiling.points * tiling.depth_taps * g.group_inputs * g.outputs <= LARGEST_STORED
            plans.append(WinogradPlan(schemes, tile_for(g.group_outputs, g.batch * math.prod(tiling.tiles)), stored))
    return plans


@lru_cache(maxsize=4096)
def best_plan(g: ConvGeometry) -> WinogradPlan | None:
    """None for the direct path."""
    best = min(candidates(g), key=lambda plan: winograd_cost(g, plan), default=None)
    return best if best and winograd_cost(g, best) < direct_cost(g) else None


def direct_cost(g: ConvGeometry) -> float:
    if g.is_depthwise:
        return 0
    tile, rows = tile_for(g.group_outputs), g.batch * math.prod(g.out_size)
    return LAUNCH + _filter_vectors(g, tile, g.taps) * tile.padded_rows(rows) + _fetching(g, tile, g.taps)


def winograd_cost(g: ConvGeometry, plan: WinogradPlan) -> float:
    tiling, tile = _tiling(g, plan.schemes), plan.tile
    tiles, passes = g.batch * math.prod(tiling.tiles), 2 + (plan.schemes[0] != PLAIN)
    shared = 1 + (tiling.depth_taps - 1) / min(tiling.tiles[0], 12)
    vectors = -(-g.group_inputs // LANES) * shared + -(-g.group_outputs // LANES)
    transforms = g.groups * tiles * (PATCH + PASS * passes * tiling.points * vectors)
    taps = tiling.points * tiling.depth_taps
    filters = _fetching(g, tile, taps if plan.stored else g.taps)
    if not plan.stored:
        filters += _filter_vectors(g, tile, taps) * FILTER_PASS * -(-tiles // plan.block_rows)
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
