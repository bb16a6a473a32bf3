"""A run as it is kept in a project: arrays, figures and timings, without the means to go on."""

import copy
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import UTC, datetime
from typing import Any

import numpy as np

from netloupe.engine.control import Control
from netloupe.engine.errors import InputError
from netloupe.engine.model.tensors import ArrayTensor, Tensor
from netloupe.engine.running.alterations import FULL, Precision
from netloupe.engine.running.program import graph_of, known_value
from netloupe.engine.running.records import Record
from netloupe.engine.running.run import Run
from netloupe.engine.running.steps import LOSS, Key, Phase


@dataclass(frozen=True)
class SavedStep:
    phase: Phase
    name: str
    op: str
    record: Record


@dataclass(frozen=True, eq=False)
class SavedRun:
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
        run: Run,
        name: str,
        values: Collection[str] | None = (),
        gradients: Collection[str] | None = (),
        *,
        losses: Sequence[float] = (),
        settings: Mapping[str, Any] = {},
        control: Control | None = None,
    ) -> "SavedRun":
        """Of the steps taken. `values` and `gradients` name what to keep besides inputs and outputs; None is all."""
        if not name.strip():
            raise InputError("A saved run needs a name.")
        graph, control = graph_of(run.model), control or Control()
        run.refresh(control)
        computed = [each for each in graph.producers if each not in run.model.tensors]
        keys = [Key(each) for each in (*graph.inputs, *graph.outputs.values(), *(computed if values is None else ()))]
        keys += [Key(each, "gradient") for each in (*graph.inputs, *computed, *graph.weights) if gradients is None]
        keys = [key for key in keys if run.reached(key)]
        keys += [Key(known_value(graph, each)) for each in values or ()]
        keys += [Key(known_value(graph, each), "gradient") for each in gradients or ()]
        arrays: dict[Key, Tensor] = {}
        for done, key in enumerate(keys):
            control.report(done, len(keys), str(key))
            if isinstance(array := run.read(key, control), np.ndarray):
                arrays[key] = ArrayTensor.of(array)
        taken = [(run.steps[number], record) for number, record in sorted(run.records.items())]
        precision, overrides = run.alterations.precision, run.alterations.overrides
        how = {"precision": precision.default, "node_precisions": dict(precision.nodes)}
        return cls(
            name.strip(),
            datetime.now(UTC),
            arrays,
            tuple(SavedStep(step.phase, step.name, step.op, record) for step, record in taken),
            run.loss if run.reached(LOSS) else None,
            tuple(map(float, losses)),
            {**how, "overrides": list(map(str, overrides)), **copy.deepcopy(dict(settings))},
        )

    @property
    def precision(self) -> Precision:
        nodes = self.settings.get("node_precisions")
        exceptions = {name: str(each) for name, each in nodes.items()} if isinstance(nodes, dict) else {}
        return Precision(str(self.settings.get("precision", FULL)), exceptions)

    @property
    def seconds(self) -> float:
        return sum(step.record.seconds for step in self.steps)

    @property
    def nbytes(self) -> int:
        return sum(tensor.stored_bytes for tensor in self.arrays.values())
