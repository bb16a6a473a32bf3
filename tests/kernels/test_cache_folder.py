"""Kernels are declared as their modules are imported, which several threads may do at once."""

import time
from concurrent.futures import ThreadPoolExecutor

import numba

from netloupe.engine.kernels.cache import cache_folder
from netloupe.engine.kernels.simd import entries


def test_kernels_declared_at_once_are_all_cached_in_the_one_folder(monkeypatch):
    folders, usual = [], numba.config.CACHE_DIR

    def slowly(*_, **__):
        time.sleep(0.02)
        folders.append(numba.config.CACHE_DIR)

    monkeypatch.setattr(numba.config, "CACHE_DIR", usual)
    monkeypatch.setattr(numba, "njit", slowly)
    monkeypatch.setattr(entries, "KERNELS", [])
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(entries.kernel, [slowly] * 4))
    assert (folders, numba.config.CACHE_DIR) == ([str(cache_folder())] * 4, usual)
