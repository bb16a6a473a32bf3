"""How much memory there is, in bytes: the machine's, or less in a container that is limited."""

from contextlib import suppress
from pathlib import Path

CONTAINER = Path("/sys/fs/cgroup")


def default_budget() -> int:
    """For the values of a stepped run."""
    return _memory()[0] // 2


def available_memory() -> int:
    """What could be used now without swapping."""
    return _memory()[1]


def _memory() -> tuple[int, int]:
    import psutil

    machine = psutil.virtual_memory()
    with suppress(OSError, KeyError, ValueError):
        limit = int((CONTAINER / "memory.max").read_text(encoding="ascii"))
        used = dict(map(str.split, (CONTAINER / "memory.stat").read_text(encoding="ascii").splitlines()))["anon"]
        return min(machine.total, limit), min(machine.available, limit - int(used))
    return machine.total, machine.available
