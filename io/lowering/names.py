"""Names that are unique in a graph, and the modules that a name says its node lies in."""

from collections import Counter
from collections.abc import Iterable


class UniqueNames:
    """Hands out names that clash neither with those given at the start nor with each other."""

    def __init__(self, taken: Iterable[str] = ()) -> None:
        self._taken = {"", *taken}
        self._repeats: Counter[str] = Counter()

    def fresh(self, wanted: str) -> str:
        name = wanted
        while name in self._taken:
            self._repeats[wanted] += 1
            name = f"{wanted}_{self._repeats[wanted]}"
        self._taken.add(name)
        return name


def scope_of(name: str) -> tuple[str, ...]:
    """`encoder.0.conv` and `/encoder/encoder.0/Conv` both lie in `encoder`, `0`."""
    if "/" not in name:
        return tuple(filter(None, name.split(".")[:-1]))
    scope: list[str] = []
    parent = ""
    for module in name.split("/")[:-1]:
        # PyTorch repeats a container's name in those of its numbered children.
        scope += filter(None, module.removeprefix(f"{parent}.").split("."))
        parent = module
    return tuple(scope)
