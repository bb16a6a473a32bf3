"""How much memory there is."""

from contextlib import suppress
from pathlib import Path

CONTAINER_LIMIT = Path("/sys/fs/cgroup/memory.max")


def total_memory() -> int:
    """In bytes: the machine's, or less in a container that is limited."""
    import psutil

    total = int(psutil.virtual_memory().total)
    with suppress(OSError, ValueError):
        total = min(total, int(CONTAINER_LIMIT.read_text(encoding="ascii")))
    return total


def default_budget() -> int:
    """For the values of a stepped run."""
    return total_memory() // 2
