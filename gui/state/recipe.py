"""What the user has chosen for changing the weights. No Qt."""

from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

from netloupe.engine import SGD, Examples, Minimizer, Model, NetloupeError, Trainer
from netloupe.engine.training.minimizers import minimizer_from
from netloupe.io import load_examples
from netloupe.io.samples.batch import batch_of
from netloupe.io.samples.feeds import Feeds

PLAIN_SGD = SGD(rate=0.01)


@dataclass(frozen=True)
class Recipe:
    """How an update is made, by Minimize and by training alike."""

    minimizer: Minimizer = field(default=PLAIN_SGD)
    frozen: frozenset[str] = frozenset()
    batch_statistics: bool = False

    @classmethod
    def of(cls, model: Model | None) -> "Recipe":
        """A project goes on with the minimizer that it was saved with, if that is one of ours."""
        if model and model.training:
            with suppress(NetloupeError, TypeError):
                return cls(minimizer_from(model.training.minimizer))
        return cls()


@dataclass(frozen=True)
class Course:
    """What a training goes through."""

    data: Path | None = None
    """None for the present input and target."""
    loss: str = "mse"
    batch: int = 1
    shuffle: bool = False

    def trainer(self, model: Model, recipe: Recipe, feeds: Feeds) -> Trainer:
        examples: Examples
        if self.data:
            examples = load_examples(self.data, model, self.loss, feeds.preparations if self.data.is_dir() else None)
        else:
            examples = batch_of(feeds, model, self.loss)
        return Trainer(
            model,
            examples,
            recipe.minimizer,
            self.loss,
            batch=self.batch if self.data else None,
            frozen=recipe.frozen,
            batch_statistics=recipe.batch_statistics,
            shuffle=0 if self.shuffle else None,
        )
