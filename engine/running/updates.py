"""The weight update, for a stepped run and a training alike: its calls, what they start from, and its commit."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from netloupe.engine.model.keys import LOSS, STEP_NUMBER, Key, Phase
from netloupe.engine.model.model import Model, Revision
from netloupe.engine.objectives.minimizers import Minimizer
from netloupe.engine.objectives.state import commit_update, saved_tensor, steps_taken
from netloupe.engine.running.executor import Executor
from netloupe.engine.running.steps import Call, Step


def update_step(name: str, minimizer: Minimizer) -> Step:
    inputs = (STEP_NUMBER, Key(name, "gradient"), Key(name), *(Key(name, "saved", aux) for aux in minimizer.auxiliary))
    outputs = (Key(name, "updated"), *(Key(name, "next", aux) for aux in minimizer.auxiliary))
    call = Call(name, minimizer.title, minimizer.apply, inputs, outputs)
    return Step(Phase.UPDATE, name, minimizer.title, (call,), outputs)


def stored(key: Key, executor: Executor, revision: Revision, minimizer: Minimizer | None) -> Any:
    """What comes from the model: a weight, the number of the step, or a tensor that the minimizer has saved."""
    if key.kind == "value":
        return executor.weight(key.name, revision)
    if key == STEP_NUMBER:
        return np.asarray(steps_taken(revision, minimizer) + 1)
    return saved_tensor(revision, minimizer, key.name, str(key.part))


def commit(
    model: Model,
    minimizer: Minimizer,
    updates: Mapping[str, Key],
    values: Mapping[Key, Any],
    label: str,
    amend: bool = False,
) -> None:
    """`values` holds the loss, the results of the update steps, and all else that `updates` points to."""
    weights = {name: values[key] for name, key in updates.items()}
    parameters = (name for name, key in updates.items() if key.kind == "updated")
    auxiliary = {name: {aux: values[Key(name, "next", aux)] for aux in minimizer.auxiliary} for name in parameters}
    commit_update(model, minimizer, float(values[LOSS]), weights, auxiliary, label, amend=amend)
