"""What a model is fed: a file or a generator for each input, free sizes, and a target and loss for outputs."""

import math
from collections import Counter
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass, field, replace
from functools import cache, partial
from pathlib import Path

from netloupe.engine import Graph, InputError, Model, Objective, ValueType
from netloupe.engine.arrays import is_float
from netloupe.engine.model.graph import UNKNOWN
from netloupe.engine.objectives.losses import WITHOUT_TARGET
from netloupe.engine.operators.obstacles import obstacle
from netloupe.engine.running.program import graph_of
from netloupe.io.inputs import read_data
from netloupe.io.inputs.archives import Archives, inputs_in, is_archive
from netloupe.io.inputs.axes import spatial_axes
from netloupe.io.inputs.generators import SEEDED, parse_generator, random_input, typed_values
from netloupe.io.inputs.preparation import AS_IT_IS, Preparation
from netloupe.io.inputs.processing import processed
from netloupe.io.inputs.readers import Reader
from netloupe.io.inputs.roles import ranked, suitable_generator
from netloupe.io.inputs.sample import InputShapeError, Sample, leading
from netloupe.io.inputs.sizes import fitted_sizes
from netloupe.io.inputs.targets import load_target, target_and_loss
from netloupe.io.inputs.text import LASTING, Text, decoder_start, ids_input, is_for_decoder, role_of, text_samples
from netloupe.io.shell import quoted

USUAL_MULTIPLES = (16, 32, 64)


@dataclass(frozen=True)
class Source:
    path: Path | None = None
    """None for values that are made up."""
    seed: int = 0
    generator: str | None = None
    """None if none was chosen. That means random values, but only for a model that is given no real input."""
    preparation: Preparation = AS_IT_IS
    awaited: Path | None = None
    """The file that a project remembers, but that is missing or may not be read yet."""
    text: Text | None = None
    """In place of a file, for the input that takes a text's ids."""

    def __str__(self) -> str:
        if self.text:
            return str(self.text)
        if self.path:
            return self.path.name
        return f"{self.kind} (seed {self.seed})" if self.is_seeded else self.kind

    @property
    def kind(self) -> str:
        return self.generator or "random"

    @property
    def is_seeded(self) -> bool:
        return not (self.path or self.text) and parse_generator(self.kind)[0] in SEEDED


@dataclass(frozen=True)
class Goal:
    path: Path | None = None
    """None for a target of zero."""
    loss: str | None = None
    """None: MSE, or cross-entropy if the target holds class indices."""
    awaited: Path | None = None

    @property
    def is_complete(self) -> bool:
        return bool(self.path) or (self.loss or "mse") in WITHOUT_TARGET


class MissingInput(InputError):
    """Made-up values beside real ones would give a result that looks real."""

    def __init__(self, name: str, awaited: Path | None) -> None:
        self.name = name
        self.reason = f"The input '{name}' has no values: its file {awaited} is missing, or has not been read"
        self.reason = self.reason if awaited else f"The input '{name}' was not given, though others are real"
        advice = f"Give it with --input {quoted(f'{name}=PATH')}"
        super().__init__(f"{self.reason}. {advice}, or make it up with --generate {quoted(f'{name}=random')}.")


class FeedShapeError(InputShapeError):
    """A shape error among these feeds, which an offer can mend."""

    def __init__(self, error: InputShapeError, feeds: "Feeds") -> None:
        super().__init__(str(error), error.name, error.offers)
        self.feeds = feeds


def free_axes(graph: Graph, name: str) -> dict[int, str]:
    """What each free size of an input is called: its symbol, or else INPUT:AXIS."""
    shape = graph.types.get(name, UNKNOWN).shape or ()
    return {axis: size or f"{name}:{axis}" for axis, size in enumerate(shape) if not isinstance(size, int)}


def free_sizes(graph: Graph) -> list[str]:
    return list(dict.fromkeys(symbol for name in graph.inputs for symbol in free_axes(graph, name).values()))


def sized(graph: Graph, name: str, sizes: Mapping[str, int]) -> ValueType:
    """The type of an input, with those of its free sizes that have been chosen."""
    declared = graph.types.get(name, UNKNOWN)
    chosen = {axis: sizes[symbol] for axis, symbol in free_axes(graph, name).items() if symbol in sizes}
    shape = declared.shape and tuple(chosen.get(axis, size) for axis, size in enumerate(declared.shape))
    return replace(declared, shape=shape)


@dataclass(frozen=True)
class Feeds:
    sources: Mapping[str, Source] = field(default_factory=dict)
    goals: Mapping[str, Goal] = field(default_factory=dict)
    """If empty, every float output is held against zero."""
    sizes: Mapping[str, int] = field(default_factory=dict)
    """By the names of `free_sizes`. One that is left out comes from a file, or else is fitted to the graph."""

    def source(self, graph: Graph, name: str) -> Source:
        return self.sources.get(name) or Source(seed=graph.inputs.index(name))

    @property
    def preparations(self) -> dict[str, Preparation]:
        return {name: each.preparation for name, each in self.sources.items() if each.preparation != AS_IT_IS}

    def with_preparation(self, name: str, preparation: Preparation) -> "Feeds":
        return replace(self, sources={**self.sources, name: replace(self.sources[name], preparation=preparation)})

    def with_files(self, graph: Graph, files: Mapping[str, Path]) -> "Feeds":
        """Each input keeps its preparation, and each output its loss. A target belonged to the file that it was for."""
        sources, sizes, is_another_case = dict(self.sources), dict(self.sizes), False
        for name, path in files.items():
            old = self.source(graph, name)
            sources[name] = Source(path, preparation=old.preparation)
            if (former := old.path or old.awaited) is None or former.resolve() != path.resolve():
                is_another_case |= former is not None
                for symbol in free_axes(graph, name).values():
                    sizes.pop(symbol, None)
        return Feeds(sources, self.losses if is_another_case else self.goals, sizes)

    def with_file(self, graph: Graph, path: Path) -> "Feeds":
        """An archive feeds the inputs whose names it holds; any other file feeds the first input that has none yet."""
        if not graph.inputs:
            raise InputError(f"{path.name} cannot be used: the model has no inputs.")
        takers = [name for name in graph.inputs if not (role_of(name) if self.text else is_for_decoder(name))]
        free = [name for name in takers if not self.source(graph, name).path] or takers or graph.inputs
        return self.with_files(graph, dict.fromkeys(inputs_in(path, graph) if is_archive(path) else free[:1], path))

    @property
    def text(self) -> Text | None:
        return next((each.text for each in self.sources.values() if each.text), None)

    def with_text(self, graph: Graph, text: Text) -> "Feeds":
        """It takes the place of whatever was chosen for the inputs that it fills."""
        if not (name := ids_input(graph)):
            raise InputError("This model has no input for a text's ids, such as 'input_ids'.")
        sources = {other: each for other, each in self.sources.items() if role_of(other) in (None, *LASTING)}
        filled = {
            symbol
            for each in graph.inputs
            if each == name or role_of(each)
            for symbol in free_axes(graph, each).values()
        }
        sizes = {symbol: size for symbol, size in self.sizes.items() if symbol not in filled}
        return Feeds({**sources, name: Source(text=text)}, self.goals if text == self.text else self.losses, sizes)

    def follows_text(self, graph: Graph, name: str) -> bool:
        """Whether the text fills this input, as its mask, say. Beside any real input, a decoder has its first token."""
        source = self.source(graph, name)
        return bool(role_of(name) if self.text else self.is_real and is_for_decoder(name)) and not (
            source.path or source.awaited or source.generator or source.text
        )

    def without_files(self) -> "Feeds":
        """For another case: the generators, preparations and losses, but none of the files."""
        sources = {name: replace(each, path=None, awaited=None, text=None) for name, each in self.sources.items()}
        return Feeds(sources, self.losses, self.sizes)

    @property
    def losses(self) -> dict[str, Goal]:
        """The goals without their targets."""
        return {name: Goal(loss=goal.loss) for name, goal in self.goals.items() if goal.loss}

    @property
    def is_real(self) -> bool:
        return any(each.path or each.awaited or each.text for each in self.sources.values())

    def lacking(self, graph: Graph) -> list[str]:
        """The inputs that have neither a file nor a generator, if any input is real."""
        if not self.is_real:
            return []
        sources = {name: self.source(graph, name) for name in graph.inputs if not self.follows_text(graph, name)}
        return [name for name, each in sources.items() if not (each.path or each.generator or each.text)]

    def summary(self, graph: Graph) -> str:
        sources = [self.source(graph, name) for name in graph.inputs if not self.follows_text(graph, name)]
        if lacking := self.lacking(graph):
            return f"no file for {lacking[0]}"
        if len(sources) == 1:
            return str(sources[0])
        return ", ".join(dict.fromkeys(each.path.name if each.path else each.kind for each in sources)) or "none"

    def samples(self, model: Model, read: Reader = read_data) -> dict[str, Sample]:
        """Files come first, since they settle the sizes that they share with inputs that are made up."""
        graph = graph_of(model)
        files = {name: path for name in graph.inputs if (path := self.source(graph, name).path)}
        samples = dict[str, Sample]()
        with Archives(graph, Counter(files.values()), read) as archives:
            for name in files:
                samples[name] = self.sample(model, name, archives.read, samples.values())
        for name in self.lacking(graph):
            raise MissingInput(name, self.source(graph, name).awaited)
        samples |= self.of_text(model)
        samples |= self.made_up(model, [name for name in graph.inputs if name not in samples], samples)
        return {name: samples[name] for name in graph.inputs}

    def of_text(self, model: Model) -> dict[str, Sample]:
        """The inputs that the text fills, if there is one."""
        graph, samples = graph_of(model), dict[str, Sample]()
        following = [name for name in graph.inputs if self.follows_text(graph, name)]
        for name, source in self.sources.items():
            if source.text:
                types = {each: sized(graph, each, self.sizes) for each in (name, *following)}
                samples |= text_samples(model, source.text, name, types)
        if not self.text:
            samples = decoder_start(model, {name: sized(graph, name, self.sizes) for name in following})
        for name in (name for name in following if name not in samples):
            raise MissingInput(name, None)
        return samples

    def sample(self, model: Model, name: str, read: Reader, earlier: Iterable[Sample]) -> Sample:
        """Of an input that has a file."""
        graph = graph_of(model)
        source, wanted = self.source(graph, name), sized(graph, name, self.sizes)
        assert source.path
        try:
            data = read(source.path, name, wanted)
            return processed(model, data, source.path, name, wanted, source.preparation, earlier)
        except InputShapeError as error:
            raise FeedShapeError(error, self) from None

    def made_up(self, model: Model, names: Collection[str], files: Mapping[str, Sample]) -> dict[str, Sample]:
        """Of these inputs, which have no file, beside those that have."""
        graph, samples = graph_of(model), dict[str, Sample]()
        types = self._types(model, files) if names else {}
        trial = cache(partial(fitted_sizes, model, types))  # A large graph's takes a while, and many need none.
        for name in names:
            source, kind = self.source(graph, name), types[name]
            kind = trial().inputs[name] if kind.shape and kind.static_shape is None else kind
            try:
                generator = suitable_generator(graph, name, kind, trial) if source.kind == "random" else source.kind
                samples[name] = random_input(kind, source.seed, generator)
            except InputError as error:
                raise InputError(f"Input '{name}': {error}") from error
        return samples

    def guessed_sizes(self, graph: Graph, samples: Mapping[str, Sample], failed: str) -> dict[str, int]:
        """The free sizes beyond the batch that nothing settled, if they may be why this node failed."""
        guessed, given = dict[str, int](), set(self.sizes)
        for name, sample in samples.items():
            axes = free_axes(graph, name)
            given.update(axes.values() if sample.path or self.text else ())
            guessed |= {axes[axis]: sample.array.shape[axis] for axis in axes if axis or sample.array.ndim == 1}
        can_run = failed in graph.by_name and not obstacle(graph.by_name[failed])
        return {symbol: size for symbol, size in guessed.items() if can_run and symbol not in given}

    def _types(self, model: Model, files: Mapping[str, Sample]) -> dict[str, ValueType]:
        """Of all inputs, with a symbol for each size that neither a choice, a file nor typed values settle."""
        graph, sizes, types = graph_of(model), dict(self.sizes), {}
        for name, sample in files.items():
            sizes = {symbol: sample.array.shape[axis] for axis, symbol in free_axes(graph, name).items()} | sizes
        for name in graph.inputs:
            count = 0 if name in files else len(typed_values(self.source(graph, name).kind))
            if count > 1 and (free := [each for each in free_axes(graph, name).values() if each not in sizes]):
                fixed = math.prod(size for size in graph.types[name].shape or () if isinstance(size, int) and size)
                sizes[free[-1]] = max(1, count // fixed)
        for name in graph.inputs:
            kind = ranked(model, name, sized(graph, name, sizes))
            shape = kind.shape and tuple(
                size if isinstance(size, int) else size or f"{name}:{axis}" for axis, size in enumerate(kind.shape)
            )
            types[name] = ValueType(kind.dtype, files[name].array.shape if name in files else shape)
        return types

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
        dtypes = {name: types.get(value, UNKNOWN).dtype for name, value in graph.outputs.items()}
        goals = {name: goal for name, goal in self.goals.items() if goal.path or goal.loss}
        return goals or {name: Goal() for name, dtype in dtypes.items() if dtype is None or is_float(dtype)}

    def objectives(
        self, graph: Graph, types: Mapping[str, ValueType], samples: Mapping[str, Sample]
    ) -> tuple[list[Objective], dict[str, Sample]]:
        """The terms of the loss, and the target files as prepared."""
        objectives, targets = [], {}
        for name, goal in self.goals_in(graph, types).items():
            loss, target = target_of(name, goal, types.get(graph.outputs[name], UNKNOWN), samples)
            objectives.append(Objective(name, loss, target.array if target else None))
            if target:
                targets[name] = target
        return objectives, targets


def target_of(
    name: str, goal: Goal, output: ValueType, samples: Mapping[str, Sample], read: Reader = read_data
) -> tuple[str, Sample | None]:
    """The loss that the goal comes to, and its file as prepared."""
    if not (path := goal.path):
        return goal.loss or "mse", None
    return target_and_loss(lambda loss: load_target(path, name, output, loss, leading(samples), read=read), goal.loss)
