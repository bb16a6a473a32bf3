"""Tensors that overlap in a storage. An edit of one is an edit of the others, as it is in PyTorch."""

from collections import defaultdict
from collections.abc import Iterator, Mapping

import numpy as np

from netloupe.engine import EditError, Tensor
from netloupe.engine.arrays import bits_differ
from netloupe.engine.model.fitting import rewritten
from netloupe.io.binary.archives import Member
from netloupe.io.errors import listed
from netloupe.io.formats.pytorch.views import StorageView

Tensors = Mapping[str, Tensor]
Group = dict[str, StorageView]
WIDEST = 16
"""The bytes of a complex128."""


class Aliases:
    def __init__(self, stored: Tensors) -> None:
        self.groups = [each for each in _groups(stored) if len(each) > 1 or any(v.repeats for v in each.values())]

    def __call__(self, before: Tensors, after: Tensors) -> dict[str, Tensor]:
        """The further changes that go with those from `before` to `after`."""
        changes: dict[str, Tensor] = {}
        for group in self.groups:
            if any(before.get(name) is not after.get(name) for name in group):
                # One that has been renamed or given another type is a tensor of its own.
                views = {name: view for name, view in group.items() if _fits(view, before.get(name), after.get(name))}
                if edited := [name for name in views if before[name] is not after[name]]:
                    is_tied = len({view.identity for view in views.values()}) == 1 and not views[edited[0]].repeats
                    if is_tied and len(edited) == 1:
                        changes |= {name: after[edited[0]] for name in views if name != edited[0]}
                    else:
                        changes |= _through_storage(views, edited, before, after)
        return changes


def _fits(view: StorageView, *tensors: Tensor | None) -> bool:
    return all(each and (each.shape, each.dtype) == (view.shape, view.dtype) for each in tensors)


def _groups(stored: Tensors) -> Iterator[Group]:
    storages = defaultdict[Member, Group](dict)
    for name, tensor in stored.items():
        if isinstance(tensor, StorageView) and tensor.size:
            storages[tensor.storage][name] = tensor
    for views in storages.values():
        group, end = Group(), 0
        for name, view in sorted(views.items(), key=lambda item: item[1].extent.start):
            if group and view.extent.start >= end:
                yield group
                group = {}
            group[name], end = view, max(end, view.extent.stop)
        yield group


def _through_storage(views: Group, edited: list[str], before: Tensors, after: Tensors) -> dict[str, Tensor]:
    """Lay all into one buffer, make the edits there, and see what each has become."""
    start = min(view.extent.start for view in views.values()) // WIDEST * WIDEST
    data = np.zeros(max(view.extent.stop for view in views.values()) - start, np.uint8).data
    laid = {name: view.laid_over(data[view.extent.start - start :][: len(view.extent)]) for name, view in views.items()}
    for name, array in laid.items():
        array[...] = before[name].read()
    changed = {name: bits_differ(before[name].read(), after[name].read()) for name in edited}
    for name, cells in changed.items():
        laid[name][cells] = after[name].read()[cells]
    if any((bits_differ(laid[name], after[name].read()) & cells).any() for name, cells in changed.items()):
        raise EditError(
            f"Elements of {listed(edited)} share their place in the file, and this would give them different values. "
            "Edit one of them, and the others will follow."
        )
    moved = (name for name, array in laid.items() if bits_differ(array, after[name].read()).any())
    return {name: rewritten(name, after[name], laid[name].copy()) for name in moved}
