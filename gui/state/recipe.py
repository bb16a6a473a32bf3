"""What the user has chosen for changing the weights. No Qt."""

from collections.abc import Collection, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np

from netloupe.engine import SGD, Examples, Graph, Minimizer, Model, NetloupeError, Trainer, ValueType, infer_types
from netloupe.engine.arrays import Array
from netloupe.engine.running.program import graph_of
from netloupe.engine.training.minimizers import minimizer_from
from netloupe.io import load_examples
from netloupe.io.samples.feeds import Feeds, Goal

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
            examples = self._present(model, feeds)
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

    def _present(self, model: Model, feeds: Feeds) -> "_OneBatch":
        graph = graph_of(model)
        samples = feeds.samples(graph)
        arrays = {name: sample.array for name, sample in samples.items()}
        types = infer_types(model, {name: ValueType(array.dtype, array.shape) for name, array in arrays.items()})
        goals = {name: Goal(goal.path, self.loss) for name, goal in feeds.goals_in(graph, types).items()}
        for each in replace(feeds, goals=goals).objectives(graph, types, samples)[0]:
            arrays[each.value] = np.asarray(0.0 if each.target is None else each.target)
        return _OneBatch(arrays, _fixed_batch(graph))


@dataclass(frozen=True)
class _OneBatch:
    """The same arrays at every step. Unlike a data set's, they need not share an axis of samples."""

    arrays: Mapping[str, Array]
    size: int

    @property
    def names(self) -> Collection[str]:
        return self.arrays.keys()

    def __len__(self) -> int:
        return self.size

    def take(self, samples: Sequence[int]) -> Mapping[str, Array]:
        return self.arrays


def _fixed_batch(graph: Graph) -> int:
    shapes = (graph.types.get(name, ValueType()).shape for name in graph.inputs)
    return next((shape[0] for shape in shapes if shape and isinstance(shape[0], int)), 1) or 1
