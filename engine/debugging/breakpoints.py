"""Where, or on what, a run should pause."""

import math
from collections.abc import Mapping
from dataclasses import asdict, dataclass
from typing import Any

import numpy as np

from netloupe.engine.arrays import Array, widened
from netloupe.engine.errors import InputError
from netloupe.engine.expressions.evaluator import check_expression, evaluate
from netloupe.engine.model.keys import Key, Phase
from netloupe.engine.model.statistics import Statistics
from netloupe.engine.running.steps import Step

Element = tuple[int, ...]

CONDITIONS = {
    "reached": "is reached",
    "nan": "NaN or Inf",
    "above": "magnitude above {limit:g}",
    "zeros": "all zeros",
    "vanishing": "norm below {limit:g}",
    "expression": "{expression}",
}
LIMITS = {"above": 1e4, "vanishing": 1e-7}
SUBJECTS = ("both", "values", "gradients")


@dataclass(frozen=True)
class Breakpoint:
    """`reached` pauses before a step. Any other condition is tested on a step's results, and pauses after it."""

    condition: str = "reached"
    node: str | None = None
    op: str | None = None
    """With neither a node nor an operator, it holds everywhere."""
    limit: float | None = None
    """For `above` and `vanishing`."""
    expression: str = ""
    """In `x`, such as `abs(x).max() > 1e4`. An array of truths holds if any of them does."""
    subject: str = "both"
    """`values` or `gradients`, which is to say the forward pass or the backward one. Only gradients vanish."""
    enabled: bool = True

    def __post_init__(self) -> None:
        if self.condition not in CONDITIONS:
            raise InputError(f"There is no condition '{self.condition}'. Choose one of {', '.join(CONDITIONS)}.")
        if self.subject not in SUBJECTS:
            raise InputError(f"A breakpoint watches {' or '.join(SUBJECTS)}, not '{self.subject}'.")
        if self.condition == "reached" and self.is_everywhere:
            raise InputError("A breakpoint needs a node, an operator or a condition.")
        if self.limit is not None and not 0 <= self.limit < math.inf:
            raise InputError(f"A breakpoint's limit is a number from 0 up, not {self.limit}.")
        if self.condition == "expression":
            check_expression(self.expression)

    @classmethod
    def from_json(cls, data: Any) -> "Breakpoint":
        kinds = {"limit": int | float | None, "enabled": bool, "node": str | None, "op": str | None}
        if not isinstance(data, Mapping) or not all(
            name in cls.__dataclass_fields__ and isinstance(value, kinds.get(name, str)) for name, value in data.items()
        ):
            raise InputError("A breakpoint is not as Netloupe writes them.")
        return cls(**data)

    def to_json(self) -> dict[str, Any]:
        return asdict(self)

    def __str__(self) -> str:
        place = self.node or (f"any {self.op}" if self.op else "")
        subject = "gradients" if self.condition == "vanishing" else self.subject
        if self.condition == "reached":
            return place + {"values": ", forward", "gradients": ", backward"}.get(subject, "")
        return self.wording + {"both": ""}.get(subject, f" in {subject}") + (f" at {place}" if place else "")

    @property
    def wording(self) -> str:
        return CONDITIONS[self.condition].format(limit=self._limit, expression=self.expression)

    @property
    def is_everywhere(self) -> bool:
        return self.node is None and self.op is None

    def covers(self, step: Step) -> bool:
        subject = "values" if step.phase is Phase.FORWARD else "gradients"
        if not self.enabled or self.subject not in ("both", subject):
            return False
        if self.is_everywhere:
            return True
        return step.node is not None and self.node in (None, step.name) and self.op in (None, step.op)

    def may_hold(self, key: Key, summary: Statistics) -> bool:
        """From the figures that a step leaves anyway, so that most arrays need not be looked at again."""
        match self.condition:
            case "nan":
                return summary.finite < summary.count
            case "above":
                return summary.infinities > 0 or summary.magnitude > self._limit
            case "zeros":
                return 0 < summary.count == summary.zeros
            case "vanishing":
                return key.kind == "gradient" and 0 < summary.count == summary.finite and summary.norm < self._limit
        return self.condition == "expression" and summary.count > 0

    def offender(self, array: Array) -> Element | None:
        """Given that it may hold: the element to look at, or None if it does not hold."""
        array = widened(array)
        if self.condition == "nan":
            return first_fault(array)
        if self.condition == "expression":
            if not (truths := evaluate(self.expression, array)).any():
                return None
            if truths.shape == array.shape:
                return _where(truths != 0)
        return _where(np.nan_to_num(np.abs(array), nan=0))

    @property
    def _limit(self) -> float:
        return LIMITS.get(self.condition, 0) if self.limit is None else self.limit


def first_fault(array: Array) -> Element:
    """Of the first NaN or, if there is none, the first Inf."""
    nans = np.isnan(array)
    return _where(nans if nans.any() else np.isinf(array))


def _where(scores: Array) -> Element:
    return tuple(map(int, np.unravel_index(np.argmax(scores), scores.shape)))
