"""What the user has chosen to feed a model: a file or a seed for each input, a target and loss for outputs. No Qt."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, field, replace
from os import PathLike
from pathlib import Path

from netloupe.engine import Graph, InputError, Objective, ValueType
from netloupe.engine.arrays import is_float
from netloupe.io import Sample, load_input, load_target, random_input

Paths = Mapping[str, str | PathLike[str]]


@dataclass(frozen=True)
class Source:
    path: Path | None = None
    """None for random values."""
    seed: int = 0
    sizes: Mapping[int, int] = field(default_factory=dict)
    """Of the free axes of a random input."""

    def __str__(self) -> str:
        return self.path.name if self.path else f"random (seed {self.seed})"


@dataclass(frozen=True)
class Goal:
    path: Path | None = None
    """None for a target of zero."""
    loss: str | None = None
    """None: MSE, or cross-entropy if the target holds class indices."""


@dataclass(frozen=True)
class Feeds:
    sources: Mapping[str, Source] = field(default_factory=dict)
    goals: Mapping[str, Goal] = field(default_factory=dict)
    """If empty, every float output is held against zero."""

    @classmethod
    def of_files(cls, graph: Graph, inputs: Paths, targets: Paths) -> "Feeds":
        """The name "" serves a model with one input, or one output."""
        return cls(
            {_known(name, graph.inputs, "input"): Source(Path(path)) for name, path in inputs.items()},
            {_known(name, graph.outputs, "output"): Goal(Path(path)) for name, path in targets.items()},
        )

    def source(self, graph: Graph, name: str) -> Source:
        return self.sources.get(name) or Source(seed=graph.inputs.index(name))

    def with_file(self, graph: Graph, path: Path) -> "Feeds":
        """An archive feeds every input by name; any other file feeds the first input that has none yet."""
        if not graph.inputs:
            raise InputError(f"{path.name} cannot be used: the model has no inputs.")
        free = [name for name in graph.inputs if not self.source(graph, name).path] or graph.inputs
        names = graph.inputs if path.suffix.lower() == ".npz" else free[:1]
        return replace(self, sources={**self.sources, **dict.fromkeys(names, Source(path))})

    def summary(self, graph: Graph) -> str:
        sources = [self.source(graph, name) for name in graph.inputs]
        if len(sources) == 1:
            return str(sources[0])
        return ", ".join(dict.fromkeys(each.path.name if each.path else "random" for each in sources)) or "none"

    def samples(self, graph: Graph) -> dict[str, Sample]:
        return {
            name: _sample(name, self.source(graph, name), graph.types.get(name, ValueType())) for name in graph.inputs
        }

    def goals_in(self, graph: Graph, types: Mapping[str, ValueType]) -> Mapping[str, Goal]:
        dtypes = {name: types.get(value, ValueType()).dtype for name, value in graph.outputs.items()}
        return self.goals or {name: Goal() for name, dtype in dtypes.items() if dtype is None or is_float(dtype)}

    def objectives(self, graph: Graph, types: Mapping[str, ValueType]) -> list[Objective]:
        goals = self.goals_in(graph, types)
        return [_objective(name, goal, types.get(graph.outputs[name], ValueType())) for name, goal in goals.items()]


def _known(name: str, names: Collection[str], what: str) -> str:
    if name in names or (not name and len(names) == 1):
        return name or next(iter(names))
    problem = f"The model has no {what} '{name}'" if name else f"Say which {what} the file is for"
    raise InputError(f"{problem}. Its {what}s are: {', '.join(names) or 'none'}.")


def _sample(name: str, source: Source, declared: ValueType) -> Sample:
    if source.path:
        return load_input(source.path, name, declared)
    shape = declared.shape and tuple(source.sizes.get(axis, size) for axis, size in enumerate(declared.shape))
    try:
        return random_input(replace(declared, shape=shape), source.seed)
    except InputError as error:
        raise InputError(f"Input '{name}': {error}") from error


def _objective(name: str, goal: Goal, output: ValueType) -> Objective:
    if goal.path is None:
        return Objective(name, goal.loss or "mse")
    loss = goal.loss or "mse"
    try:
        return Objective(name, loss, load_target(goal.path, name, output, loss).array)
    except InputError:
        if goal.loss:
            raise
        return _objective(name, Goal(goal.path, "cross_entropy"), output)
