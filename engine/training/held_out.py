"""The scores of held-out cases during a training, and the weights that scored best. A project keeps both."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from netloupe.engine.arrays import Array
from netloupe.engine.cancellation import Control
from netloupe.engine.model.model import Model
from netloupe.engine.pipeline import serializing
from netloupe.engine.pipeline.description import Pipeline
from netloupe.engine.pipeline.preparing import Prepared
from netloupe.engine.pipeline.scores import mean, score
from netloupe.engine.pipeline.segmenter import Segmenter

TOPIC = "held-out scores"
BEST = "Best held-out Dice"
"""The snapshot that holds those weights until the training is complete."""


@dataclass(frozen=True, eq=False)
class HeldOutCase:
    prepared: Prepared
    labels: Array
    """On the scan's own grid."""


@dataclass(frozen=True)
class ClassDice:
    name: str
    dice: float


@dataclass(frozen=True)
class HeldOutScore:
    step: int
    """How many had been taken."""
    classes: tuple[ClassDice, ...]
    """The mean over the cases, of each class that was predicted or labelled in any."""

    @property
    def dice(self) -> float:
        return mean([each.dice for each in self.classes]) or 0.0


@dataclass(frozen=True)
class HeldOutScores:
    basis: str = ""
    """Stands for the cases and the pipeline. Scores on another basis do not compare."""
    scores: tuple[HeldOutScore, ...] = ()
    best_step: int | None = None

    @property
    def best(self) -> HeldOutScore | None:
        return next((each for each in self.scores if each.step == self.best_step), None)

    @classmethod
    def of(cls, model: Model) -> "HeldOutScores":
        """Scores that cannot be read are made again."""
        try:
            found: HeldOutScores = serializing.decoded(model.settings.get(TOPIC, {}), cls)
        except ValueError:
            return cls()
        return found

    def until(self, step: int) -> "HeldOutScores":
        """Later steps have been undone."""
        return replace(self, scores=tuple(each for each in self.scores if each.step <= step))

    def remember(self, model: Model) -> None:
        model.remember(TOPIC, serializing.encoded(self, HeldOutScores))


def class_dice(
    model: Model, pipeline: Pipeline, cases: Sequence[HeldOutCase], control: Control, threads: int | None
) -> tuple[ClassDice, ...]:
    """Each case is segmented whole, exactly as `netloupe segment` does it."""
    segmenter, found = Segmenter(model, pipeline, threads), dict[tuple[int, str], list[float | None]]()
    for done, case in enumerate(cases):
        with control.part(done, len(cases)):
            labels = segmenter.segment(case.prepared, control)
            classes, ignore = segmenter.classes, pipeline.ignore
            for each in score(labels, case.labels, (1, 1, 1), classes, ignore=ignore, distances=False, threads=threads):
                found.setdefault((each.label, each.name), []).append(each.dice)
    return tuple(ClassDice(name, dice) for (_, name), each in found.items() if (dice := mean(each)) is not None)
