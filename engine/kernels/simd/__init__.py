"""The little language that kernels are written in: Numba, with pointers and SIMD vectors added to it."""

from netloupe.engine.kernels.simd.compiler import bulky, inlined, kernel, routine
from netloupe.engine.kernels.simd.jobs import take_jobs
from netloupe.engine.kernels.simd.pointers import Pointer, pointer, prefetch, prefetch_run
from netloupe.engine.kernels.simd.target import LANES
from netloupe.engine.kernels.simd.vectors import (
    Vec,
    any_lane,
    fma,
    greater,
    greatest_lane,
    lane,
    load,
    load_part,
    splat,
    store,
    store_part,
    where,
)

__all__ = [
    "LANES",
    "Pointer",
    "Vec",
    "any_lane",
    "bulky",
    "fma",
    "greater",
    "greatest_lane",
    "inlined",
    "kernel",
    "lane",
    "load",
    "load_part",
    "pointer",
    "prefetch",
    "prefetch_run",
    "routine",
    "splat",
    "store",
    "store_part",
    "take_jobs",
    "where",
]
