"""The names of a run's arrays and phases."""

from enum import StrEnum
from typing import Literal, NamedTuple

Kind = Literal["value", "gradient", "partial", "target", "loss", "updated", "saved", "next", "count", "inner"]


class Key(NamedTuple):
    """Names an array of a run.

    value     an input, a weight or a node's output        gradient  the loss's gradient for that value
    target    what objective number `part` aims at         partial   a share of a gradient, before the shares are summed
    loss      that objective's loss; see also `LOSS`       updated   a weight after the update
    saved     the minimizer's tensor `part` before it      next      the same after it
    inner     something that a schedule keeps to itself

    A value or gradient with a `part` is one from elsewhere, such as a saved run, which `part` then names.
    """

    name: str
    kind: Kind = "value"
    part: int | str = ""

    def __str__(self) -> str:
        title = _TITLES[self.kind].format(name=self.name, part=self.part).strip()
        return f"{self.part}: {title}" if self.part and self.kind in ("value", "gradient") else title


_TITLES = {
    "value": "{name}",
    "gradient": "∂ {name}",
    "partial": "∂ {name} (share {part})",
    "target": "target of {name}",
    "loss": "loss {name}",
    "updated": "{name} (updated)",
    "saved": "{part} of {name}",
    "next": "{part} of {name} (updated)",
    "count": "step number",
    "inner": "{part} {name}",
}

LOSS = Key("", "loss")
"""The sum of the objectives' losses."""
STEP_NUMBER = Key("", "count")


class Phase(StrEnum):
    """The parts of a run, in order: `FORWARD`, `LOSS`, `BACKWARD` and `UPDATE`."""

    FORWARD = "forward"
    LOSS = "loss"
    BACKWARD = "backward"
    UPDATE = "update"
