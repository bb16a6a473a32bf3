"""The cost model that chooses between the direct path and the Winograd schemes. Its unit is one vector FMA."""

import itertools
import math
from functools import lru_cache

from netloupe.engine.kernels.conv.geometry import Geometry
from netloupe.engine.kernels.conv.patches import Schemes, Tiling
from netloupe.engine.kernels.conv.tile import tile_for
from netloupe.engine.kernels.conv.transforms import PLAIN, SCHEMES
from netloupe.engine.kernels.simd import LANES

LAUNCH = 400_000
"""Starting a kernel on the pool."""
PASS = 4.0
"""One vector through one pass of a transform."""
PATCH = 300
"""Finding a patch and calling its passes."""
FETCH = 7.0
"""One vector of filters from beyond the caches."""
CACHED_FLOATS = 1 << 20


def candidates(g: Geometry) -> list[Schemes]:
    if g.stride != (1, 1, 1) or any(size < step for size, step in zip(g.size, g.dilation, strict=True)):
        return []
    depths = dict.fromkeys([PLAIN, *SCHEMES.get(g.kernel[0], [])])
    found = itertools.product(depths, SCHEMES.get(g.kernel[1], []), SCHEMES.get(g.kernel[2], []))
    return [schemes for schemes in found if schemes != (PLAIN, PLAIN, PLAIN)]


@lru_cache(maxsize=4096)
def best_schemes(g: Geometry) -> Schemes | None:
    """None for the direct path."""
    best = min(candidates(g), key=lambda schemes: _winograd_cost(g, schemes), default=None)
    return best if best and _winograd_cost(g, best) < _direct_cost(g) else None


def _products(g: Geometry, rows: int, taps: int) -> float:
    """Multiplying so many rows with filters of so many taps, or else waiting for those filters, if that is longer."""
    tile = tile_for(g.group_outputs)
    vectors = g.groups * taps * g.group_inputs * tile.effort(g.group_outputs) / LANES
    return vectors * (tile.padded_rows(rows) + (FETCH if vectors * LANES > CACHED_FLOATS else FETCH / 3))


def _direct_cost(g: Geometry) -> float:
    if g.is_depthwise:
        return 0
    return LAUNCH + _products(g, g.batch * math.prod(g.out_size), g.taps)


def _winograd_cost(g: Geometry, schemes: Schemes) -> float:
    lattices = math.prod(g.dilation)
    d, h, w = (-(-size // step) for size, step in zip(g.out_size, g.dilation, strict=True))
    tiling = Tiling.of(g._replace(out_size=(d, h, w)), schemes)
    tiles, passes = g.batch * math.prod(tiling.tiles), 2 + (schemes[0] != PLAIN)
    vectors = -(-g.group_inputs // LANES) * (1 + (tiling.depth_taps - 1) / min(d, 12)) + -(-g.group_outputs // LANES)
    transforms = g.groups * tiles * (PATCH + PASS * passes * tiling.points * vectors)
    return lattices * (g.groups * LAUNCH + transforms + _products(g, tiles, tiling.points * tiling.depth_taps))
