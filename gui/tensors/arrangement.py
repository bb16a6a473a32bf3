"""Filtering and sorting the tensors. No Qt."""

from collections.abc import Callable, Collection, Iterable, Mapping
from dataclasses import dataclass
from operator import itemgetter

from netloupe.engine.cancellation import cancellable
from netloupe.gui.state.survey import Finding
from netloupe.gui.tensors.catalogue import Catalogue, Item
from netloupe.gui.tensors.measures import MEASURES, natural

FILE_ORDER = "file"
SORTINGS = {
    FILE_ORDER: "Sort as in the file",
    "name": "Sort by name",
    "size": "Sort by size",
    "range": "Sort by range",
    "zeros": "Sort by share of zeros",
    "nans": "Sort by count of NaN and Inf",
}


@dataclass(frozen=True)
class Order:
    by: str = FILE_ORDER
    """Or one of the measures."""
    reversed: bool = False

    @property
    def descending(self) -> bool:
        return (self.by in MEASURES and MEASURES[self.by].descending) != self.reversed

    @property
    def surveyed(self) -> bool:
        return self.by in MEASURES and MEASURES[self.by].surveyed

    @property
    def keeps_groups(self) -> bool:
        """A figure ranks the whole file, so that the worst tensor comes first wherever it belongs."""
        return self.by in (FILE_ORDER, "name")


def matching(catalogue: Catalogue, matches: Callable[[str], bool], within: Collection[str] | None) -> list[str]:
    entries = cancellable(catalogue.entries.items())
    return [name for name, entry in entries if (within is None or name in within) and matches(entry.searched)]


def as_tree(catalogue: Catalogue, names: Iterable[str], order: Order) -> list[Item]:
    """Groups count only the tensors that are named."""
    wanted = set(names)

    def pruned(items: Iterable[Item]) -> list[Item]:
        kept = [
            Item.group(item.key, item.label, pruned(item.children)) if item.children else item
            for item in cancellable(items)
            if not wanted.isdisjoint(item.names)
        ]
        if order.by != FILE_ORDER:
            kept.sort(key=lambda item: natural(item.label))
        return kept[::-1] if order.reversed else kept

    return pruned(catalogue.root.children)


def as_ranking(catalogue: Catalogue, names: list[str], order: Order, findings: Mapping[str, Finding]) -> list[Item]:
    if order.by == FILE_ORDER:
        names = names[::-1] if order.reversed else names
    else:
        ranks = [
            (MEASURES[order.by].rank(catalogue.entries[name], findings.get(name)), name) for name in cancellable(names)
        ]
        ranked = sorted((pair for pair in ranks if pair[0] is not None), key=itemgetter(0), reverse=order.descending)
        names = [name for _, name in ranked] + [name for rank, name in ranks if rank is None]
    return [Item(name, catalogue.entries[name].title, (name,), catalogue.entries[name].stored) for name in names]
