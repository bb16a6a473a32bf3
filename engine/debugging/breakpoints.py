"""Where, or on what, a run should pause."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass
from typing import Any

import numpy as np

from netloupe.engine.arrays import Array, widened
from netloupe.engine.errors import InputError
from netloupe.engine.expressions.evaluator import check_expression, evaluate
from netloupe.engine.model.graph import Graph, Node
from netloupe.engine.model.keys import Key, Phase
from netloupe.engine.model.statistics import Statistics
from netloupe.engine.operators.control_flow import kind_of
from netloupe.engine.running.steps import Step
from netloupe.engine.running.turns import TurnId
from netloupe.engine.wording import suggestion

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
    turn: int | None = None
    """From 0. It then holds only in that turn of the innermost loop. On a loop's own node, it is for its body."""

    def __post_init__(self) -> None:
        if self.condition not in CONDITIONS:
            raise InputError(f"There is no condition '{self.condition}'. Choose one of {', '.join(CONDITIONS)}.")
        if self.subject not in SUBJECTS:
            raise InputError(f"A breakpoint watches {' or '.join(SUBJECTS)}, not '{self.subject}'.")
        if self.condition == "reached" and self.is_everywhere:
            raise InputError("A breakpoint needs a node, an operator or a condition.")
        if self.limit is not None and not 0 <= self.limit < math.inf:
            raise InputError(f"A breakpoint's limit is a number from 0 up, not {self.limit}.")
        if self.turn is not None and self.turn < 0:
            raise InputError(f"Turns are counted from 0, so there is no turn {self.turn}.")
        if self.condition == "expression":
            check_expression(self.expression)

    @classmethod
    def from_json(cls, data: Any) -> "Breakpoint":
        kinds = {"limit": int | float | None, "enabled": bool, "node": str | None, "op": str | None, "turn": int | None}
        if not isinstance(data, Mapping) or not all(
            name in cls.__dataclass_fields__ and isinstance(value, kinds.get(name, str)) for name, value in data.items()
        ):
            raise InputError("A breakpoint is not as Netloupe writes them.")
        return cls(**data)

    def to_json(self) -> dict[str, Any]:
        return {name: value for name, value in asdict(self).items() if name != "turn" or value is not None}

    def __str__(self) -> str:
        place = self.node or (f"any {self.op}" if self.op else "")
        subject = "gradients" if self.condition == "vanishing" else self.subject
        turn = "" if self.turn is None else f", turn {self.turn:,}"
        if self.condition == "reached":
            return place + turn + {"values": ", forward", "gradients": ", backward"}.get(subject, "")
        return self.wording + {"both": ""}.get(subject, f" in {subject}") + (f" at {place}" if place else "") + turn

    @property
    def wording(self) -> str:
        return CONDITIONS[self.condition].format(limit=self._limit, expression=self.expression)

    @property
    def is_everywhere(self) -> bool:
        return self.node is None and self.op is None

    def check(self, graph: Graph) -> None:
        """Refuse one that could never hold in this graph."""
        if self.node and self.node not in graph.all_nodes:
            raise InputError(f"The graph has no node '{self.node}'.{suggestion(self.node, graph.all_nodes)}")
        loops = [node for node in graph.all_nodes.values() if _repeats(node)] if self.turn is not None else []
        names = {name for node in loops for body in node.subgraphs.values() for name in (node.name, *body.all_nodes)}
        if self.turn is not None and not (self.node in names if self.node else loops):
            what = f"'{self.node}' lies in no loop" if self.node else "The graph has no loop"
            raise InputError(f"{what}, so a breakpoint there cannot name a turn.")

    def covers(self, step: Step, places: Sequence[TurnId] = (), *, is_first: bool = False) -> bool:
        """`places` are the turns that the step lies in, and `is_first` says that it begins the innermost."""
        if not self._watches(step.phase):
            return False
        if self.turn is not None:
            loops = [each for each in places if each.turn is not None]
            if own := next((each for each in loops if each.node == self.node), None):
                return own.turn == self.turn and (self.condition != "reached" or (is_first and own is places[-1]))
            if not loops or loops[-1].turn != self.turn or (step.name == self.node and _repeats(step.node)):
                return False
        if self.is_everywhere:
            return True
        return step.node is not None and self.node in (None, step.name) and self.op in (None, step.op)

    def reaches_into(self, step: Step, places: Sequence[TurnId], place: TurnId | None = None) -> bool:
        """Whether it may cover a step in the bodies of this one: in any of its turns, or in that of `place`."""
        if not (step.node and self._watches(step.phase)):
            return False
        if self.turn is not None and self.node in (step.name, *(each.node for each in places)):
            own = next((each for each in (*places, place) if each and each.node == self.node), None)
            if own and own.turn is not None:
                return own.turn == self.turn
            if self.node == step.name and _repeats(step.node):
                return True
        bodies = step.node.subgraphs.values()
        if self.node:
            is_inside = any(self.node in body.all_nodes for body in bodies)
        else:
            is_inside = not self.op or any(self.op == node.op for body in bodies for node in body.all_nodes.values())
        if not (is_inside and place and place.turn is not None and self.turn not in (None, place.turn)):
            return is_inside
        return any(_repeats(node) for body in bodies for node in body.all_nodes.values())

    def _watches(self, phase: Phase) -> bool:
        return self.enabled and self.subject in ("both", "values" if phase is Phase.FORWARD else "gradients")

    def may_hold(self, key: Key, summary: Statistics) -> bool:
        """From the figures that a step leaves anyway, so that most arrays need not be looked at again."""
        match self.condition:
            case "nan":
                return summary.has_faults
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


def _repeats(node: Node | None) -> bool:
    return bool(node and node.subgraphs and any(kind.repeats for kind in map(kind_of, node.lowering) if kind))


def first_fault(array: Array) -> Element:
    """Of the first NaN or, if there is none, the first Inf."""
    nans = np.isnan(array)
    return _where(nans if nans.any() else np.isinf(array))


def _where(scores: Array) -> Element:
    return tuple(map(int, np.unravel_index(np.argmax(scores), scores.shape)))
