"""The inputs and targets of a run, as training data."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from netloupe.engine import InputError, Model, infer_types
from netloupe.engine.arrays import Array
from netloupe.engine.model.declaring import types_of
from netloupe.engine.running.program import graph_of
from netloupe.engine.training.examples import DataSource, Examples
from netloupe.io.inputs.feeds import Feeds, Goal


def batch_of(feeds: Feeds, model: Model, loss: str | None) -> Examples:
    graph = graph_of(model)
    if lacking := [name for name, goal in feeds.goals.items() if goal.awaited]:
        raise InputError(f"The target of '{lacking[0]}' is not there: {feeds.goals[lacking[0]].awaited}")
    # Towards zero is good enough to try training out on made-up values, but would only ruin the weights for real ones.
    if feeds.is_real and loss not in ("sum", "mean") and not any(goal.path for goal in feeds.goals.values()):
        raise InputError("There is no target to train towards. Choose one with the inputs, or choose training data.")
    samples = feeds.samples(model)
    arrays = {name: sample.array for name, sample in samples.items()}
    types = infer_types(model, types_of(arrays))
    goals = {name: Goal(goal.path, loss or goal.loss) for name, goal in feeds.goals_in(graph, types).items()}
    objectives = replace(feeds, goals=goals).objectives(graph, types, samples)[0]
    for each in objectives:
        arrays[each.value] = np.asarray(0.0 if each.target is None else each.target)
    return _OneBatch(arrays, graph.fixed_batch or 1, {each.value: each.loss for each in objectives})


@dataclass(frozen=True)
class _OneBatch:
    """The same arrays at every step. Unlike a data set's, they need not share an axis of samples."""

    arrays: Mapping[str, Array]
    size: int
    losses: Mapping[str, str]
    source = DataSource()

    @property
    def names(self) -> Collection[str]:
        return self.arrays.keys()

    def __len__(self) -> int:
        return self.size

    def take(self, samples: Sequence[int]) -> Mapping[str, Array]:
        return self.arrays
