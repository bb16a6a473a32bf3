"""Where an update meets the model: the minimizer's saved tensors come from it, and the results go back as an edit."""

import math
from collections.abc import Mapping

import numpy as np

from netloupe.engine.arrays import Array, read_only, widened
from netloupe.engine.errors import NetloupeError
from netloupe.engine.model.loss_curve import LossCurve
from netloupe.engine.model.model import Model, Revision, TrainingState
from netloupe.engine.model.tensors import ArrayTensor, Tensor
from netloupe.engine.objectives.minimizers import Minimizer


class Diverged(NetloupeError):
    """An update would have put NaN or Inf into the weights or the minimizer's state. They are as they were."""


def resumable(revision: Revision, minimizer: Minimizer | None) -> TrainingState | None:
    """The model's state, if this kind of minimizer left it. A new rate or decay does not start afresh."""
    state = revision.training
    if state is None or minimizer is None or state.minimizer.get("name") != minimizer.describe()["name"]:
        return None
    return state if all(set(saved) == set(minimizer.auxiliary) for saved in state.auxiliary.values()) else None


def steps_taken(revision: Revision, minimizer: Minimizer | None) -> int:
    return state.steps if (state := resumable(revision, minimizer)) else 0


def saved_tensor(revision: Revision, minimizer: Minimizer | None, parameter: str, name: str) -> Array:
    state, weight = resumable(revision, minimizer), revision.tensors[parameter]
    if state and parameter in state.auxiliary and state.auxiliary[parameter][name].shape == weight.shape:
        return state.auxiliary[parameter][name].read()
    return widened(np.zeros(weight.shape, weight.dtype))


def commit_update(
    model: Model,
    minimizer: Minimizer,
    loss: float,
    weights: Mapping[str, Array],
    auxiliary: Mapping[str, Mapping[str, Array]],
    label: str,
    *,
    amend: bool = False,
) -> None:
    advice = "This step has not changed the weights. Lower the rate, or step through the run to find the cause."
    if not math.isfinite(loss):
        raise Diverged(f"The loss is {loss}. {advice}")
    with np.errstate(over="ignore"):
        typed = {name: array.astype(model.tensors[name].dtype, copy=False) for name, array in weights.items()}
    for name, array in typed.items():
        finite = np.isfinite(array)
        if not finite.all() and (~finite & np.isfinite(model.tensors[name].read())).any():
            raise Diverged(f"The update would put NaN or Inf into '{name}'. {advice}")
        # Divided by an infinite variance, every later update would be zero.
        if not all(np.isfinite(each).all() for each in auxiliary.get(name, {}).values()):
            raise Diverged(f"The gradient of '{name}' is too large for {minimizer.title} to keep. {advice}")
    before = resumable(model.revision, minimizer)
    saved = dict(before.auxiliary if before else {}) | {name: _tensors(each) for name, each in auxiliary.items()}
    losses = (before.losses if before else LossCurve()).extended(loss)
    state = TrainingState(minimizer.describe(), steps_taken(model.revision, minimizer) + 1, saved, losses)
    model.commit(label, _tensors(typed), state, amend=amend)


def _tensors(arrays: Mapping[str, Array]) -> dict[str, Tensor]:
    return {name: ArrayTensor.of(read_only(np.asarray(array, order="C"))) for name, array in arrays.items()}
