"""Constant folding: what depends on the weights and the inputs' shapes alone is worked out once."""

import hashlib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from netloupe.engine.model.keys import Key
from netloupe.engine.model.model import Revision
from netloupe.engine.running.executor import Scheduled, frozen, scheduled
from netloupe.engine.running.steps import Call, pruned

REVISION = Key("", "inner", "revision")
"""What a call that reads a weight takes it from."""


@dataclass(frozen=True, eq=False)
class Folding:
    calls: Sequence[Call]
    kept: Mapping[Key, bytes]
    """With a digest of how each is made from the weights. By that a schedule for other shapes can take it over."""

    @classmethod
    def of(cls, calls: Sequence[Call], kept: Sequence[Key]) -> "Folding":
        digests: dict[Key | None, bytes] = {}
        for call in calls:
            digest = hashlib.sha256(repr((_identity(call), *map(digests.get, call.inputs))).encode()).digest()
            digests |= {key: b"%d %s" % (place, digest) for place, key in enumerate(call.outputs) if key}
        return cls(calls, {key: digests[key] for key in kept})


def _identity(call: Call) -> object:
    if not (primitive := call.primitive):
        return call.function.args if REVISION in call.inputs and isinstance(call.function, partial) else id(call)
    attributes = [
        (name, each if isinstance(each, int | float | str | tuple) else _of_array(each) or id(each))
        for name, each in primitive.attributes.items()
    ]
    return primitive.op, primitive.domain, primitive.opset, len(call.outputs), attributes, call.traits.lazy


def _of_array(value: Any) -> object:
    return (
        (value.dtype, value.shape, hashlib.sha256(value.tobytes()).digest()) if isinstance(value, np.ndarray) else None
    )


@dataclass(frozen=True, eq=False)
class Constants:
    folding: Folding
    revision: Revision
    values: dict[Key, Any]

    def carried_over(self, folding: Folding, revision: Revision) -> "Constants":
        """Those that still hold."""
        spoiled, old, new = set[Key](), self.revision.tensors, revision.tensors
        for call in self.folding.calls if revision is not self.revision else ():
            is_edited = REVISION in call.inputs and old.get(call.name) is not new.get(call.name)
            if is_edited or not spoiled.isdisjoint(call.reads):
                spoiled.update(call.writes)
        valid = {self.folding.kept[key]: value for key, value in self.values.items() if key not in spoiled}
        return Constants(
            folding, revision, {key: valid[digest] for key, digest in folding.kept.items() if digest in valid}
        )

    def missing(self) -> list[Scheduled]:
        return scheduled(pruned(self.folding.calls, self.values, self.folding.kept), self.folding.kept)

    def complete(self, values: Mapping[Key, Any]) -> None:
        self.values.update({key: frozen(values[key]) for key in self.folding.kept})
