"""The names in a file: those that it repeats, and the modules that one says its node lies in."""

from collections.abc import Collection

from netloupe.engine.model.names import UniqueNames


class ReservedNames(UniqueNames):
    """For a file that may repeat its names. The first value that claims one gets it as it is."""

    def __init__(self, reserved: Collection[str]) -> None:
        super().__init__(reserved)
        self._unclaimed = set(reserved) - {""}

    def claim(self, name: str, if_empty: str = "") -> str:
        if name not in self._unclaimed:
            return self.fresh(name or if_empty)
        self._unclaimed.remove(name)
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
