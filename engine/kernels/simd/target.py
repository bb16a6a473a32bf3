"""The vector width and register tile of this processor. NETLOUPE_SIMD forces another's, which is slower but right."""

import os
import platform
from typing import NamedTuple

from llvmlite import binding

from netloupe.engine.errors import InputError


class Target(NamedTuple):
    name: str
    lanes: int
    tile_rows: tuple[int, int, int]
    """For tiles one, two and three vectors wide: enough rows to keep the multipliers busy. Each row takes a general
    register for its address, and with AVX-512 more rows than these were slower."""


TARGETS = {
    "avx512": Target("AVX-512", 16, (8, 6, 6)),
    "avx2": Target("AVX2", 8, (12, 6, 4)),
    "neon": Target("NEON", 4, (12, 12, 6)),
    "sse": Target("SSE", 4, (12, 6, 3)),
}


def _host() -> str:
    if platform.machine().lower() in ("arm64", "aarch64"):
        return "neon"
    features = binding.get_host_cpu_features()
    return "avx512" if features.get("avx512f") else "avx2" if features.get("avx2") else "sse"


_name = os.environ.get("NETLOUPE_SIMD") or _host()
if _name not in TARGETS:
    raise InputError(f"NETLOUPE_SIMD is '{_name}'. Unset it, or choose one of {', '.join(TARGETS)}.")
TARGET = TARGETS[_name]
LANES = TARGET.lanes
