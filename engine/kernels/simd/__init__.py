"""The little language that kernels are written in: Numba, with pointers and SIMD vectors added to it."""

from netloupe.engine.kernels.simd.compiler import bulky, inlined, routine
from netloupe.engine.kernels.simd.entries import kernel
from netloupe.engine.kernels.simd.pointers import Pointer, pointer, prefetch, prefetch_run
from netloupe.engine.kernels.simd.target import LANES
from netloupe.engine.kernels.simd.team import scratch, scratch_indices, take_jobs
from netloupe.engine.kernels.simd.vectors import (
    Vec,
    any_lane,
    first_lanes,
    fma,
    greater,
    greatest_lane,
    lane,
    lanes_to_boundary,
    load,
    load_part,
    splat,
    store,
    store_part,
    stream,
    sum_of_lanes,
    where,
)

__all__ = [
    "LANES",
    "Pointer",
    "Vec",
    "any_lane",
    "bulky",
    "first_lanes",
    "fma",
    "greater",
    "greatest_lane",
    "inlined",
    "kernel",
    "lane",
    "lanes_to_boundary",
    "load",
    "load_part",
    "pointer",
    "prefetch",
    "prefetch_run",
    "routine",
    "scratch",
    "scratch_indices",
    "splat",
    "store",
    "store_part",
    "stream",
    "sum_of_lanes",
    "take_jobs",
    "where",
]
