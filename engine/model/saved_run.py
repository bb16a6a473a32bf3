"""A run as it is kept in a project: arrays, figures and timings, without the means to go on."""

import copy
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from datetime import datetime
from typing import Any, Protocol

from netloupe.engine.cancellation import Control
from netloupe.engine.errors import InputError
from netloupe.engine.model.keys import Key, Phase
from netloupe.engine.model.records import Record
from netloupe.engine.model.tensors import Tensor


class Savable(Protocol):
    """A `Run`, which lies in a higher layer."""

    def results(
        self, values: Collection[str] | None, gradients: Collection[str] | None, control: Control
    ) -> "SavedRun": ...


@dataclass(frozen=True)
class SavedStep:
    phase: Phase
    name: str
    op: str
    record: Record


@dataclass(frozen=True, eq=False)
class SavedRun:
    """A run's arrays and statistics, which a project can keep."""

    name: str
    created: datetime
    arrays: Mapping[Key, Tensor] = field(repr=False)
    """Values and gradients. The inputs and the outputs that were reached are always among them."""
    steps: tuple[SavedStep, ...] = field(default=(), repr=False)
    loss: float | None = None
    losses: tuple[float, ...] = field(default=(), repr=False)
    """Of the training that led up to it."""
    settings: Mapping[str, Any] = field(default_factory=dict)
    """JSON data: the precision, the overrides, and whatever else the caller wants to recall."""

    @classmethod
    def of(
        cls,
        run: Savable,
        name: str,
        values: Collection[str] | None = (),
        gradients: Collection[str] | None = (),
        *,
        losses: Sequence[float] = (),
        settings: Mapping[str, Any] = {},
        control: Control | None = None,
    ) -> "SavedRun":
        """Record a run. `values` and `gradients` name what to keep besides inputs and outputs; None is all."""
        if not name.strip():
            raise InputError("A saved run needs a name.")
        kept = run.results(values, gradients, control or Control())
        how = {**kept.settings, **copy.deepcopy(dict(settings))}
        return replace(kept, name=name.strip(), losses=tuple(map(float, losses)), settings=how)

    @property
    def seconds(self) -> float:
        return sum(step.record.seconds for step in self.steps)

    @property
    def nbytes(self) -> int:
        return sum(tensor.stored_bytes for tensor in self.arrays.values())
