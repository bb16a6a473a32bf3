"""Tied weights."""

from collections.abc import Mapping

from netloupe.engine import Tensor
from netloupe.io.formats.pytorch.views import StorageView


def first_names(tensors: Mapping[str, Tensor]) -> dict[str, str]:
    """For each name, the first that the same tensor has. A project has no storages, so its graph must record this."""
    firsts: dict[object, str] = {}
    identities = {name: each.identity for name, each in tensors.items() if isinstance(each, StorageView) and each.size}
    return {name: firsts.setdefault(identities.get(name, name), name) for name in tensors}
