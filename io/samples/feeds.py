"""What a model is fed: a file or a generator for each input, free sizes, and a target and loss for outputs."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path

from netloupe.engine import Graph, InputError, Objective, ValueType
from netloupe.engine.arrays import is_float
from netloupe.io.samples import read_data
from netloupe.io.samples.axes import spatial_axes
from netloupe.io.samples.generators import SEEDED, parse_generator, random_input
from netloupe.io.samples.preparation import AS_IT_IS, Preparation
from netloupe.io.samples.readers import Reader
from netloupe.io.samples.sample import Misfit, Sample, leading, prepared
from netloupe.io.samples.targets import load_target

USUAL_MULTIPLES = (16, 32, 64)


@dataclass(frozen=True)
class Source:
    path: Path | None = None
    """None for values that are made up."""
    seed: int = 0
    generator: str = "random"
    preparation: Preparation = AS_IT_IS

    def __str__(self) -> str:
        if self.path:
            return self.path.name
        return f"{self.generator} (seed {self.seed})" if self.is_seeded else self.generator

    @property
    def is_seeded(self) -> bool:
        return not self.path and parse_generator(self.generator)[0] in SEEDED


@dataclass(frozen=True)
class Goal:
    path: Path | None = None
    """None for a target of zero."""
    loss: str | None = None
    """None: MSE, or cross-entropy if the target holds class indices."""


class FeedMisfit(Misfit):
    """A misfit among these feeds, which an offer can mend."""

    def __init__(self, misfit: Misfit, feeds: "Feeds") -> None:
        super().__init__(str(misfit), misfit.name, misfit.offers)
        self.feeds = feeds


def free_axes(graph: Graph, name: str) -> dict[int, str]:
    """What each free size of an input is called: its symbol, or else INPUT:AXIS."""
    shape = graph.types.get(name, ValueType()).shape or ()
    return {axis: size or f"{name}:{axis}" for axis, size in enumerate(shape) if not isinstance(size, int)}


def free_sizes(graph: Graph) -> list[str]:
    return list(dict.fromkeys(symbol for name in graph.inputs for symbol in free_axes(graph, name).values()))


def sized(graph: Graph, name: str, sizes: Mapping[str, int]) -> ValueType:
    """The type of an input, with those of its free sizes that have been chosen."""
    declared = graph.types.get(name, ValueType())
    chosen = {axis: sizes[symbol] for axis, symbol in free_axes(graph, name).items() if symbol in sizes}
    shape = declared.shape and tuple(chosen.get(axis, size) for axis, size in enumerate(declared.shape))
    return replace(declared, shape=shape)


@dataclass(frozen=True)
class Feeds:
    sources: Mapping[str, Source] = field(default_factory=dict)
    goals: Mapping[str, Goal] = field(default_factory=dict)
    """If empty, every float output is held against zero."""
    sizes: Mapping[str, int] = field(default_factory=dict)
    """By the names of `free_sizes`. One that is left out comes from a file, or else has a default."""

    def source(self, graph: Graph, name: str) -> Source:
        return self.sources.get(name) or Source(seed=graph.inputs.index(name))

    @property
    def preparations(self) -> dict[str, Preparation]:
        return {name: each.preparation for name, each in self.sources.items() if each.preparation != AS_IT_IS}

    def with_preparation(self, name: str, preparation: Preparation) -> "Feeds":
        return replace(self, sources={**self.sources, name: replace(self.sources[name], preparation=preparation)})

    def with_file(self, graph: Graph, path: Path) -> "Feeds":
        """An archive feeds every input by name; any other file feeds the first input that has none yet.

        The input keeps its preparation, except for the sizes, which were chosen for another file.
        """
        if not graph.inputs:
            raise InputError(f"{path.name} cannot be used: the model has no inputs.")
        free = [name for name in graph.inputs if not self.source(graph, name).path] or graph.inputs
        sources, sizes = dict(self.sources), dict(self.sizes)
        for name in graph.inputs if path.suffix.lower() == ".npz" else free[:1]:
            steps = self.source(graph, name).preparation
            steps = replace(steps, crop=(), size=(), repeat=1, fit=steps.fit if steps.multiple > 1 else "")
            sources[name] = Source(path, preparation=steps)
            for symbol in free_axes(graph, name).values():
                sizes.pop(symbol, None)
        return replace(self, sources=sources, sizes=sizes)

    def summary(self, graph: Graph) -> str:
        sources = [self.source(graph, name) for name in graph.inputs]
        if len(sources) == 1:
            return str(sources[0])
        return ", ".join(dict.fromkeys(each.path.name if each.path else each.generator for each in sources)) or "none"

    def samples(self, graph: Graph, read: Reader = read_data) -> dict[str, Sample]:
        """Files come first, since they settle the sizes that they share with inputs that are made up."""
        samples, sizes = {}, dict(self.sizes)
        for name in sorted(graph.inputs, key=lambda name: self.source(graph, name).path is None):
            samples[name] = sample = self.sample(graph, name, sizes, read)
            if sample.path:
                sizes = {symbol: sample.array.shape[axis] for axis, symbol in free_axes(graph, name).items()} | sizes
        return {name: samples[name] for name in graph.inputs}

    def sample(self, graph: Graph, name: str, found: Mapping[str, int], read: Reader = read_data) -> Sample:
        """`found` holds the sizes that an input which is made up takes from the others."""
        source = self.source(graph, name)
        if source.path:
            wanted = sized(graph, name, self.sizes)
            try:
                return prepared(read(source.path, name, wanted), source.path, name, wanted, source.preparation)
            except Misfit as misfit:
                raise FeedMisfit(misfit, self) from None
        try:
            return random_input(sized(graph, name, {**found, **self.sizes}), source.seed, source.generator)
        except InputError as error:
            raise InputError(f"Input '{name}': {error}") from error

    def likely_multiple(self, graph: Graph, samples: Mapping[str, Sample], op: str) -> tuple[list[str], int] | None:
        """Inputs, and a multiple to pad them to, if a failure of this operator looks like a U-Net's uneven halving."""
        free = {}
        for name, sample in samples.items():
            if sample.path and len(shape := sized(graph, name, self.sizes).shape or ()) > 3:
                free[name] = [
                    sample.array.shape[axis] for axis in spatial_axes(shape) if not isinstance(shape[axis], int)
                ]
        for multiple in USUAL_MULTIPLES if any(word in op.lower() for word in ("concat", "add")) else ():
            if uneven := [name for name, sizes in free.items() if any(size % multiple for size in sizes)]:
                return uneven, multiple
        return None

    def goals_in(self, graph: Graph, types: Mapping[str, ValueType]) -> Mapping[str, Goal]:
        dtypes = {name: types.get(value, ValueType()).dtype for name, value in graph.outputs.items()}
        return self.goals or {name: Goal() for name, dtype in dtypes.items() if dtype is None or is_float(dtype)}

    def objectives(
        self, graph: Graph, types: Mapping[str, ValueType], samples: Mapping[str, Sample]
    ) -> tuple[list[Objective], dict[str, Sample]]:
        """The terms of the loss, and the target files as prepared."""
        objectives, targets = [], {}
        for name, goal in self.goals_in(graph, types).items():
            loss, target = target_of(name, goal, types.get(graph.outputs[name], ValueType()), samples)
            objectives.append(Objective(name, loss, target.array if target else None))
            if target:
                targets[name] = target
        return objectives, targets


def target_of(
    name: str, goal: Goal, output: ValueType, samples: Mapping[str, Sample], read: Reader = read_data
) -> tuple[str, Sample | None]:
    """The loss that the goal comes to, and its file as prepared."""
    loss = goal.loss or "mse"
    try:
        return loss, load_target(goal.path, name, output, loss, leading(samples), read=read) if goal.path else None
    except InputError:
        if goal.loss:
            raise
        return target_of(name, Goal(goal.path, "cross_entropy"), output, samples, read)
