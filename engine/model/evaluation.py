"""How well a model has segmented some cases, as a project keeps it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from datetime import UTC, datetime
from typing import NamedTuple


class Score(NamedTuple):
    """Of one class in one case."""

    name: str
    label: int
    dice: float | None
    """None if the class is in neither map."""
    hd95: float | None
    """In millimetres: the greater of the two directions' percentiles, as in MONAI. None unless it is in both."""
    predicted_ml: float
    target_ml: float


@dataclass(frozen=True, eq=False)
class Evaluation:
    name: str
    cases: Mapping[str, Sequence[Score]] = field(repr=False)
    created: datetime = field(default_factory=lambda: datetime.now(UTC))
