"""All that a training needs in order to go on, besides the weights and the minimizer's state. A project keeps it."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from netloupe.engine.errors import InputError
from netloupe.engine.model.model import Model
from netloupe.engine.model.settings import is_texts
from netloupe.engine.objectives.losses import LOSSES
from netloupe.engine.objectives.minimizers import Adam, Minimizer, minimizer_from
from netloupe.engine.pipeline import serializing
from netloupe.engine.training.examples import DataSource
from netloupe.engine.training.scan_setup import ScanSetup

TOPIC = "training"


@dataclass(frozen=True)
class TrainingSetup:
    minimizer: Minimizer = field(default_factory=Adam)
    loss: str | None = None
    """None for the one that each target calls for."""
    batch: int | None = None
    """None for all the samples."""
    shuffle: int | None = None
    frozen: frozenset[str] = frozenset()
    batch_statistics: bool = False
    data: DataSource | None = None
    """None if that is not known, as for a script's arrays."""

    @classmethod
    def of(cls, model: Model) -> "TrainingSetup | None":
        """As the model remembers it. Of a model that was trained without one, only the minimizer is known."""
        if TOPIC not in model.settings:
            return cls(minimizer_from(model.training.minimizer)) if model.training else None
        match model.settings[TOPIC]:
            case {
                "minimizer": dict(minimizer),
                "loss": str() | None as loss,
                "batch": int() | None as batch,
                "shuffle": int() | None as shuffle,
                "frozen": list(frozen),
                "batch_statistics": bool(statistics),
                **rest,
            } if loss in (*LOSSES, None) and all(isinstance(name, str) for name in frozen):
                return cls(minimizer_from(minimizer), loss, batch, shuffle, frozenset(frozen), statistics, _data(rest))
        raise _damaged()

    def __str__(self) -> str:
        data = self.data and (self.data.path.name if self.data.path else "its inputs and targets")
        parts = {
            f"data {data}": data,
            f"{self.data and self.data.scans}": self.data and self.data.scans,
            f"loss {self.loss}": self.loss,
            f"{self.minimizer.title} at rate {self.minimizer.rate:g}": True,
            f"batches of {self.batch}": self.batch,
            "shuffled": self.shuffle is not None,
            f"{len(self.frozen)} frozen": self.frozen,
            "batch statistics": self.batch_statistics,
        }
        return ", ".join(part for part, applies in parts.items() if applies)

    def remember(self, model: Model) -> None:
        stored: dict[str, Any] = {
            "minimizer": self.minimizer.describe(),
            "loss": self.loss,
            "batch": None if self.batch is None else int(self.batch),
            "shuffle": None if self.shuffle is None else int(self.shuffle),
            "frozen": sorted(self.frozen),
            "batch_statistics": bool(self.batch_statistics),
        }
        if data := self.data:
            stored["data"] = data.path and data.path.absolute().as_posix()
            stored["preparations"] = {name: dict(texts) for name, texts in data.preparations.items()}
            if data.scans:
                stored["scans"] = serializing.encoded(data.scans, ScanSetup)
        if stored != model.settings.get(TOPIC):
            model.remember(TOPIC, stored)


def _data(stored: dict[Any, Any]) -> DataSource | None:
    match stored:
        case {"data": str() | None as path, "preparations": dict(steps)} if is_texts(steps):
            try:
                scans = serializing.decoded(stored.get("scans"), ScanSetup | None)
            except ValueError as error:
                raise _damaged() from error
            return DataSource(Path(path) if path else None, steps, scans)
        case {"data": _}:
            raise _damaged()
    return None


def _damaged() -> InputError:
    return InputError("The training settings that this project remembers are damaged.")
