"""An ordered mapping that never changes. A changed copy costs only what differs, so a history can keep them all."""

from collections.abc import Iterator, Mapping
from typing import Generic, TypeVar

from rpds import HashTrieMap

V = TypeVar("V")


class PersistentDict(Mapping[str, V], Generic[V]):
    def __init__(self, entries: "HashTrieMap[str, tuple[int, V]]", end: int, order: list[str]) -> None:
        """Each value comes with its place, which is below `end`. Copies with the same keys share `order`."""
        self._entries, self._end, self._order = entries, end, order

    def __getitem__(self, key: str) -> V:
        return self._entries[key][1]

    def __contains__(self, key: object) -> bool:
        return isinstance(key, str) and key in self._entries

    def __len__(self) -> int:
        return len(self._entries)

    def __iter__(self) -> Iterator[str]:
        if not self._order:
            self._order[:] = (key for key, _ in sorted(self._entries.items(), key=lambda item: item[1][0]))
        return iter(self._order)


def updated(
    mapping: Mapping[str, V], changes: Mapping[str, V | None], renamed: Mapping[str, str] = {}
) -> Mapping[str, V]:
    """None deletes a key. A new one goes last, or takes the place of the one that `renamed` gives for it."""
    if not isinstance(mapping, PersistentDict):
        places = {key: (place, value) for place, (key, value) in enumerate(mapping.items())}
        mapping = PersistentDict(HashTrieMap(places), len(places), list(places))
    old, end, order = mapping._entries, mapping._end, mapping._order
    entries = old
    for key, value in changes.items():
        if (value is None) == (key in old):
            order = []
        if value is None:
            entries = entries.discard(key)
        elif former := old.get(renamed.get(key, key)):
            entries = entries.insert(key, (former[0], value))
        else:
            entries, end = entries.insert(key, (end, value)), end + 1
    return PersistentDict(entries, end, order)
