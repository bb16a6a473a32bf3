"""Losses. Each gives its value and its gradient for the prediction, and is a mean unless its name says otherwise."""

import copy
from collections.abc import Callable, Hashable, Mapping
from dataclasses import KW_ONLY, dataclass, replace

import numpy as np
from numpy.typing import ArrayLike

from netloupe.engine.arrays import Array, Index, is_float, is_number, shape_text, widened
from netloupe.engine.errors import InputError
from netloupe.engine.probabilities import activation_for, check_activation, log_softmax, sigmoid

TINY = 1e-12
DICE_SMOOTHING = 1e-5
UNLABELLED = -1

Measured = tuple[float, Array]


@dataclass(frozen=True, eq=False)
class Objective:
    """One term of the loss: `loss` of the value called `value` against `target`.

    `sum` and `mean` need no target: with an `index` they pick a logit, a voxel or a region. For `mse` and `l1` a
    missing target is zero. The other losses take the value for logits unless `probabilities` is set, and find the
    classes along `axis`; their target is class indices, or probabilities of the value's shape.
    """

    value: str
    loss: str = "mse"
    target: ArrayLike | None = None
    _: KW_ONLY
    index: Index = ...
    """The part of the value that counts. The target may cover that part or the whole."""
    weight: float = 1.0
    probabilities: bool | None = None
    """None: true if the value comes out of a softmax or a sigmoid."""
    activation: str | None = None
    """Softmax if the classes compete, sigmoid if they may overlap. None: as the model or the target shows."""
    axis: int = 1
    background: bool = True
    """Whether Dice counts the first of the classes that compete."""
    partial: bool = False
    """Whether the target is `UNLABELLED` in cells that do not count. It then needs the classes' axis, as axis 1."""

    def __post_init__(self) -> None:
        if self.loss not in LOSSES:
            raise InputError(f"There is no loss '{self.loss}'. Choose one of {', '.join(LOSSES)}.")
        if self.activation is not None:
            check_activation(self.activation)
        if self.target is None and self.loss not in WITHOUT_TARGET:
            raise InputError(f"The loss {self.loss} needs a target for '{self.value}'.")

    @property
    def identity(self) -> Hashable:
        """Equal for objectives that differ only in their targets."""
        parts = self.index if isinstance(self.index, tuple) else (self.index,)
        index = tuple(
            (array.shape, array.dtype, array.tobytes()) if (array := np.asarray(part)).ndim else repr(part)
            for part in parts
        )
        classes = self.probabilities, self.activation, self.axis, self.background, self.partial
        return self.value, self.loss, index, self.weight, classes

    def kept(self, target: ArrayLike | None) -> "Objective":
        """With this target, and an index of its own, which later changes to the caller's list or array do not reach."""
        return replace(self, target=target, index=copy.deepcopy(self.index))

    def measure(self, value: Array, target: Array) -> tuple[Array, Array]:
        """The loss, and its gradient for the whole of `value`."""
        try:
            if not is_float(value.dtype) or not is_number(target.dtype):
                raise ValueError(f"it takes floats and a numeric target, not {value.dtype} and {target.dtype}")
            value = widened(value)
            if not (counted := np.asarray(value[self.index])).size:
                raise ValueError("the value is empty" if self.index is ... else "the index selects nothing")
            measure = _of_labelled if self.partial else LOSSES[self.loss]
            if self.index is ...:
                loss, gradient = measure(value, target, self)
            else:
                part = target[self.index] if target.shape == value.shape else target
                loss, within = measure(counted, np.asarray(part), self)
                gradient = np.zeros_like(value)
                np.add.at(gradient, self.index, within)
        except (ValueError, IndexError, TypeError) as error:
            raise InputError(f"The loss {self.loss} on '{self.value}': {str(error).rstrip('.')}.") from error
        return np.asarray(self.weight * loss), np.asarray(
            gradient if self.weight == 1 else self.weight * gradient, value.dtype
        )


def _of_labelled(y: Array, target: Array, objective: Objective) -> Measured:
    """The mean over the samples, each with only its labelled cells."""
    loss, gradient = 0.0, np.zeros_like(y)
    for sample, (values, wanted) in enumerate(zip(y, target, strict=True)):
        if (labelled := wanted[0] != UNLABELLED).any():
            own, within = LOSSES[objective.loss](values[None, :, labelled], wanted[None, :, labelled], objective)
            loss, gradient[sample][:, labelled] = loss + own / len(y), within[0] / len(y)
    return loss, gradient


def _like(y: Array, target: Array) -> Array:
    # Broadcasting is refused: a target of 8 against an output of 8×1 would silently compare every pair.
    if target.ndim and target.shape != y.shape:
        raise ValueError(f"the target is {shape_text(target.shape)}, but the value is {shape_text(y.shape)}")
    return np.broadcast_to(target.astype(y.dtype, copy=False), y.shape)


def _mean(array: Array) -> float:
    return float(array.mean(dtype=np.float64))


def _mse(y: Array, target: Array, _: Objective) -> Measured:
    from netloupe.engine.kernels.moments import quick_statistics
    from netloupe.engine.operators.elementwise import blockwise

    factor = 2 / y.size
    gradient = blockwise(lambda y, target: (y - target) * factor, y, _like(y, target))
    summary = quick_statistics(gradient)
    if summary.has_faults:
        return (np.nan if summary.nans else np.inf), gradient
    return (summary.norm / factor) ** 2 / y.size, gradient


def _l1(y: Array, target: Array, _: Objective) -> Measured:
    difference = y - _like(y, target)
    return _mean(np.abs(difference)), np.sign(difference) / y.size


def _sum(y: Array, target: Array, _: Objective) -> Measured:
    return float(y.sum(dtype=np.float64)), np.ones_like(y)


def _average(y: Array, target: Array, _: Objective) -> Measured:
    return _mean(y), np.full_like(y, 1 / y.size)


def _class_axis(y: Array, objective: Objective) -> int:
    return 0 if y.ndim == 1 else np.lib.array_utils.normalize_axis_index(objective.axis, y.ndim)


def _class_probabilities(y: Array, target: Array, axis: int) -> Array:
    """The target in the shape of `y`, from itself or from class indices with or without the class axis."""
    classes, without = y.shape[axis], y.shape[:axis] + y.shape[axis + 1 :]
    if target.shape == y.shape:
        return _in_unit_range(target.astype(y.dtype), "target")
    if target.shape not in (without, (*without[:axis], 1, *without[axis:])):
        raise ValueError(
            f"the target is {shape_text(target.shape)}, but must be {shape_text(y.shape)} for probabilities "
            f"or {shape_text(without)} for class indices"
        )
    labels = np.expand_dims(target.reshape(without), axis)
    if classes == 1:
        return _in_unit_range(labels.astype(y.dtype), "target")
    hot: Array = labels == np.arange(classes).reshape(-1, *[1] * (y.ndim - axis - 1))
    if not (known := hot.any(axis, keepdims=True)).all():
        raise ValueError(f"the target holds {labels[~known].flat[0]}, but the classes are 0 to {classes - 1}")
    return hot.astype(y.dtype)


def _in_unit_range(array: Array, what: str) -> Array:
    if (outside := (array < -1e-5) | (array > 1 + 1e-5)).any():
        raise ValueError(f"the {what} holds {array[outside].flat[0]:g}, but a probability lies between 0 and 1")
    return array


def _is_sigmoid(t: Array, axis: int, objective: Objective) -> bool:
    """A softmax over one class is always 1, and would give a loss and a gradient of zero."""
    return t.shape[axis] == 1 or (objective.activation or activation_for(t, axis)) == "sigmoid"


def _cross_entropy(y: Array, target: Array, objective: Objective) -> Measured:
    axis = _class_axis(y, objective)
    t = _class_probabilities(y, target, axis)
    if _is_sigmoid(t, axis, objective):
        return _binary_cross_entropy(y, t, objective)
    cells = y.size // y.shape[axis]
    if objective.probabilities:
        p = np.maximum(_in_unit_range(y, "value"), TINY)
        log_p, gradient = np.log(p), -t / p
    else:
        log_p = log_softmax(y, axis)
        gradient = np.exp(log_p) * t.sum(axis, keepdims=True) - t
    # A class that is masked with -inf, and is not the target, costs nothing.
    return -_mean(np.where((t == 0) & np.isneginf(log_p), 0, t * log_p)) * y.shape[axis], gradient / cells


def _binary_cross_entropy(y: Array, target: Array, objective: Objective) -> Measured:
    t = _in_unit_range(_like(y, target), "target")
    if not objective.probabilities:
        return _mean(np.logaddexp(0, y) - t * y), (sigmoid(y) - t) / y.size
    p, q = np.maximum(_in_unit_range(y, "value"), TINY), np.maximum(1 - y, TINY)
    return -_mean(t * np.log(p) + (1 - t) * np.log(q)), ((1 - t) / q - t / p) / y.size


def _dice(y: Array, target: Array, objective: Objective) -> Measured:
    """One minus the soft Dice overlap, averaged over the samples and the classes."""
    if y.ndim < 3:
        raise ValueError(
            f"Dice needs axes for the batch, the classes and space, but the value is {shape_text(y.shape)}"
        )
    axis = _class_axis(y, objective)
    t = _class_probabilities(y, target, axis)
    apart = _is_sigmoid(t, axis, objective)
    if objective.probabilities:
        p = _in_unit_range(y, "value")
    elif apart:
        p = sigmoid(y)
    else:
        p = np.exp(log_softmax(y, axis))
    space = tuple(each for each in range(1, y.ndim) if each != axis)
    shared = 2 * (p * t).sum(space, np.float64, keepdims=True) + DICE_SMOOTHING
    total = (p + t).sum(space, np.float64, keepdims=True) + DICE_SMOOTHING
    weights = np.ones_like(shared)
    np.moveaxis(weights, axis, 0)[0] = apart or objective.background
    weights /= weights.sum()
    gradient = ((shared / total - 2 * t) * (weights / total)).astype(y.dtype)
    if not objective.probabilities:
        gradient = p * (gradient * (1 - p) if apart else gradient - (gradient * p).sum(axis, keepdims=True))
    return 1 - float((weights * shared / total).sum()), gradient


def _dice_and_cross_entropy(y: Array, target: Array, objective: Objective) -> Measured:
    dice, entropy = _dice(y, target, objective), _cross_entropy(y, target, objective)
    return dice[0] + entropy[0], dice[1] + entropy[1]


LOSSES: Mapping[str, Callable[[Array, Array, Objective], Measured]] = {
    "mse": _mse,
    "l1": _l1,
    "cross_entropy": _cross_entropy,
    "binary_cross_entropy": _binary_cross_entropy,
    "dice": _dice,
    "dice_cross_entropy": _dice_and_cross_entropy,
    "sum": _sum,
    "mean": _average,
}
OVER_CLASSES = ("cross_entropy", "binary_cross_entropy", "dice", "dice_cross_entropy")
WITHOUT_TARGET = ("mse", "l1", "sum", "mean")
