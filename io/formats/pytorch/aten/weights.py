"""Tied weights."""

from collections.abc import Mapping

from netloupe.engine import Tensor
from netloupe.io.formats.pytorch.tensors import StorageView


def first_names(tensors: Mapping[str, Tensor]) -> dict[str, str]:
    """For each name, the first that the same tensor has. A project has no storages, so its graph must record this."""
    firsts: dict[object, str] = {}

    def identity(name: str, each: Tensor) -> object:
        if not (isinstance(each, StorageView) and each.size):
            return name
        return each.storage.name, each.storage.offset, each.offset, each.shape, each.strides, each.dtype

    return {name: firsts.setdefault(identity(name, each), name) for name, each in tensors.items()}
