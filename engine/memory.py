"""How much memory there is, in bytes: the machine's, or less in a container or under `ulimit -v`."""

import ctypes
import mmap
import sys
from contextlib import suppress
from functools import cache
from pathlib import Path

import numpy as np

CONTAINER = Path("/sys/fs/cgroup")
MB, GB = 10**6, 10**9
SPACE_PER_THREAD, RESERVE_PER_THREAD = 256 << 20, 48 << 20
"""Under `ulimit -v`, a thread's stack and its buffer in BLAS must find room: BLAS aborts if it cannot map that."""


def default_budget() -> int:
    """For the values of a stepped run."""
    total, room = _total_memory(), _address_room()
    return (total if room is None else min(total, room)) // 2


def available_memory(mapped: int = 0) -> int:
    """What could be used now without swapping. `mapped` bytes of that have their addresses already."""
    free, room = _memory()[1], _address_room()
    return free if room is None else min(free, room + mapped)


def free_text(free: int) -> str:
    """To follow what was needed, in a message."""
    limit = address_limit()
    return f"{size_text(free)} are free" + (f" of the {size_text(limit)} that `ulimit -v` allows" if limit else "")


def size_text(size: float) -> str:
    for unit in ("B", "kB", "MB", "GB"):
        if size < 999.5:
            return f"{size:.{1 if size < 9.95 and unit != 'B' else 0}f} {unit}"
        size /= 1000
    return f"{size:,.1f} TB"


def anonymous_map(size: int) -> mmap.mmap:
    """Private, so that a fork does not share it. Windows has no fork, and would commit a private map twice."""
    memory = mmap.mmap(-1, size, access=mmap.ACCESS_WRITE if sys.platform == "win32" else mmap.ACCESS_COPY)
    with suppress(AttributeError, OSError):
        memory.madvise(mmap.MADV_HUGEPAGE)
    return memory


def give_back(memory: mmap.mmap, start: int, length: int) -> None:
    """These pages stop counting as the process's memory. A file's are read again, and others lose their contents."""
    if sys.platform == "win32":
        # Unlocking pages that are not locked takes them out of the working set.
        pages = np.frombuffer(memory, np.uint8)[start : start + length]
        ctypes.windll.kernel32.VirtualUnlock(ctypes.c_void_p(pages.ctypes.data), ctypes.c_size_t(pages.size))
    else:
        memory.madvise(mmap.MADV_DONTNEED, start, length)


def address_limit() -> int | None:
    if sys.platform != "linux":
        return None
    import resource

    limit = resource.getrlimit(resource.RLIMIT_AS)[0]
    return None if limit == resource.RLIM_INFINITY else limit


def affordable_threads(cores: int) -> int:
    return cores if (limit := address_limit()) is None else max(1, min(cores, limit // SPACE_PER_THREAD))


def _address_room() -> int | None:
    if (limit := address_limit()) is None:
        return None
    import psutil

    reserve = RESERVE_PER_THREAD * affordable_threads(psutil.cpu_count() or 1)
    return max(0, limit - int(psutil.Process().memory_info().vms) - reserve)


@cache
def _total_memory() -> int:
    return _memory()[0]


def _memory() -> tuple[int, int]:
    import psutil

    machine = psutil.virtual_memory()
    with suppress(OSError, KeyError, ValueError):
        limit = int((CONTAINER / "memory.max").read_text(encoding="ascii"))
        used = dict(map(str.split, (CONTAINER / "memory.stat").read_text(encoding="ascii").splitlines()))["anon"]
        return min(machine.total, limit), min(machine.available, limit - int(used))
    return machine.total, machine.available
