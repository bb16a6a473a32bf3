"""ccv's minimizers, with ccv's formulas: stateless commands from (gradient, w, saved tensors) to (w, saved tensors)."""

import math
from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import asdict, dataclass, fields
from numbers import Real
from typing import Any, ClassVar

import numpy as np

from netloupe.engine.arrays import Array, DType, widened
from netloupe.engine.errors import InputError

BELOW_ONE = ("beta1", "beta2", "alpha")


@dataclass(frozen=True, kw_only=True)
class Minimizer(ABC):
    """The base of the optimisers. `rate` is the learning rate, and `decay` the weight decay."""

    title: ClassVar[str]

    rate: float = 1e-3
    scale: float = 1.0
    """Multiplies the gradient, never the decay."""
    decay: float = 0.0

    def __post_init__(self) -> None:
        for name, value in asdict(self).items():
            number = isinstance(value, Real | np.bool_) and math.isfinite(value)
            if not number or (value < 0 and name != "scale") or (name in BELOW_ONE and value >= 1):
                allowed = "from 0 to just below 1" if name in BELOW_ONE else "a finite number, 0 or more"
                raise InputError(f"{self.title}'s {name} must be {allowed}, not {value}.")

    @property
    def auxiliary(self) -> tuple[str, ...]:
        """The tensors that it saves for each parameter. They have the parameter's shape, and start at zero."""
        return ("m", "v")

    def apply(self, step: int | Array, gradient: Array, w: Array, *saved: Array) -> tuple[Array, ...]:
        """The new weight and saved tensors. `step` counts from 1."""
        wide, g = widened(w), self.scale * gradient
        if (finite := np.isfinite(wide)).all():
            updated, *after = self._update(int(step), g, wide, *saved)
        else:
            # An infinite weight is a mask. It stays, where a decay or a norm would make NaN of it.
            updated, *after = self._update(int(step), g, np.where(finite, wide, 0), *saved)
            updated = np.where(finite, updated, wide)
        return _in_type(np.asarray(updated), w.dtype, int(step)), *map(np.asarray, after)

    @abstractmethod
    def _update(self, step: int, g: Array, w: Array, *saved: Array) -> tuple[Array, ...]: ...

    def describe(self) -> dict[str, Any]:
        """JSON data, from which `minimizer_from` makes it again."""
        return {"name": self.title.lower(), **{name: np.asarray(each).item() for name, each in asdict(self).items()}}


@dataclass(frozen=True, kw_only=True)
class SGD(Minimizer):
    """Stochastic gradient descent.

    Unlike PyTorch's, it damps the first step too, and with `nesterov` the decay acts only through `m`.
    """

    title = "SGD"

    momentum: float = 0.0
    dampening: float = 0.0
    nesterov: bool = False

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.nesterov and self.dampening:
            raise InputError("SGD with nesterov takes no dampening.")

    @property
    def auxiliary(self) -> tuple[str, ...]:
        return ("m",)

    def _update(self, step: int, g: Array, w: Array, *saved: Array) -> tuple[Array, ...]:
        m = self.momentum * saved[0] + (1 - self.dampening) * _decayed(g, self.decay, w)
        return w - self.rate * (g + self.momentum * m if self.nesterov else m), m


@dataclass(frozen=True, kw_only=True)
class RMSProp(Minimizer):
    """RMSProp. `alpha` is the decay rate of the mean squared gradient."""

    title = "RMSProp"

    alpha: float = 0.99
    momentum: float = 0.0
    epsilon: float = 1e-8

    def _update(self, step: int, g: Array, w: Array, *saved: Array) -> tuple[Array, ...]:
        g = _decayed(g, self.decay, w)
        v = self.alpha * saved[1] + (1 - self.alpha) * g * g
        m = self.momentum * saved[0] + g / (np.sqrt(v) + self.epsilon)
        return w - self.rate * m, m, v


@dataclass(frozen=True, kw_only=True)
class _Moments(Minimizer):
    beta1: float = 0.9
    beta2: float = 0.999
    epsilon: float = 1e-8

    def _direction(self, step: int, g: Array, m: Array, v: Array, *vmax: Array) -> tuple[Array, ...]:
        m = self.beta1 * m + (1 - self.beta1) * g
        v = self.beta2 * v + (1 - self.beta2) * g * g
        corrected = v / (1 - self.beta2**step)
        if vmax:
            # ccv keeps the maximum of the corrected variance; PyTorch that of the raw one.
            corrected = np.maximum(vmax[0], corrected)
        direction = m / (1 - self.beta1**step) / (np.sqrt(corrected) + self.epsilon)
        return (direction, m, v, corrected) if vmax else (direction, m, v)


@dataclass(frozen=True, kw_only=True)
class Adam(_Moments):
    """Adam, or AMSGrad with `amsgrad`."""

    title = "Adam"

    amsgrad: bool = False

    @property
    def auxiliary(self) -> tuple[str, ...]:
        return ("m", "v", "vmax") if self.amsgrad else ("m", "v")

    def _update(self, step: int, g: Array, w: Array, *saved: Array) -> tuple[Array, ...]:
        direction, *after = self._direction(step, _decayed(g, self.decay, w), *saved)
        return w - self.rate * direction, *after


@dataclass(frozen=True, kw_only=True)
class AdamW(Adam):
    """Adam with decoupled weight decay."""

    title = "AdamW"

    decay: float = 0.01

    def _update(self, step: int, g: Array, w: Array, *saved: Array) -> tuple[Array, ...]:
        direction, *after = self._direction(step, g, *saved)
        return w - self.rate * _decayed(direction, self.decay, w), *after


@dataclass(frozen=True, kw_only=True)
class LAMB(_Moments):
    """Adam's step, scaled for each tensor by the ratio of the weight's norm to the step's."""

    title = "LAMB"

    def _update(self, step: int, g: Array, w: Array, *saved: Array) -> tuple[Array, ...]:
        direction, *after = self._direction(step, g, *saved)
        direction = _decayed(direction, self.decay, w)
        size, length = (float(np.linalg.norm(np.ravel(each).astype(np.float64))) for each in (w, direction))
        return w - self.rate * (size / length if size and length else 1.0) * direction, *after


MINIMIZERS: Mapping[str, type[Minimizer]] = {each.title.lower(): each for each in (SGD, Adam, AdamW, RMSProp, LAMB)}


def minimizer_from(description: Mapping[str, Any]) -> Minimizer:
    """From a `name` and any of that minimizer's hyperparameters."""
    settings = dict(description)
    name = str(settings.pop("name", "")).lower()
    if name not in MINIMIZERS:
        raise InputError(f"There is no minimizer '{name}'. Choose one of {', '.join(MINIMIZERS)}.")
    known = [each.name for each in fields(MINIMIZERS[name])]
    for setting in settings:
        if setting not in known:
            raise InputError(f"{MINIMIZERS[name].title} has no setting '{setting}'. It takes {', '.join(known)}.")
    return MINIMIZERS[name](**settings)


def _decayed(g: Array, decay: float, w: Array) -> Array:
    return g + decay * w if decay else g


def _in_type(updated: Array, dtype: DType, step: int) -> Array:
    """Half precision goes to either neighbour by chance, since the nearest would undo every small update."""
    with np.errstate(all="ignore"):
        near = updated.astype(dtype, copy=False)
        if dtype.itemsize >= 4:
            return near
        error = updated - widened(near)
        far = np.nextafter(near, np.copysign(np.inf, error).astype(dtype))
        chance = error / (widened(far) - widened(near))
    return np.where(np.random.default_rng(step).random(near.shape, np.float32) < chance, far, near)
