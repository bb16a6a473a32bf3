"""What the user has chosen for changing the weights. No Qt."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path

from netloupe.engine import SGD, Minimizer

PLAIN_SGD = SGD(rate=0.01)


@dataclass(frozen=True)
class UpdateSettings:
    """How an update is made, by Minimize and by training alike."""

    minimizer: Minimizer = field(default=PLAIN_SGD)
    frozen: frozenset[str] = frozenset()
    batch_statistics: bool = False


@dataclass(frozen=True)
class TrainingData:
    """What a training goes through."""

    data: Path | None = None
    """None for the present input and target."""
    loss: str | None = None
    """None for the one that is chosen with the inputs, or else the one that the data calls for."""
    batch: int | None = 1
    """None for all the samples."""
    shuffle: int | None = None
    preparations: Mapping[str, Mapping[str, str]] | None = None
    """For a folder's files. None for those of the present inputs."""
    is_undecided: bool = False
    """The model was trained on data that it does not record, which the present input must not stand in for unasked."""
