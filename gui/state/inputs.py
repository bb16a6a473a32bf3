"""The feeds of a run, once they are read. No Qt."""

from collections.abc import Mapping
from dataclasses import replace
from functools import partial

from netloupe.engine import InputError, Key, Model, Objective, Run, SavedRun, ValueType, infer_types
from netloupe.engine.arrays import is_float
from netloupe.engine.debugging.session import DebugSession
from netloupe.engine.model.graph import UNKNOWN
from netloupe.engine.objectives.activations import activation_of
from netloupe.engine.running.program import graph_of
from netloupe.gui.state.scan_window import LOSS, ScanWindow
from netloupe.io import Sample
from netloupe.io.inputs.feeds import Feeds
from netloupe.io.inputs.targets import activation_shown
from netloupe.io.processors.tokenizer import Encoding

PICTURES = ".png", ".jpg", ".jpeg"


class RunInputs:
    def __init__(
        self, model: Model, feeds: Feeds, replayed: SavedRun | None = None, window: ScanWindow | None = None
    ) -> None:
        """The inputs of `replayed`, or a scan's `window`, take the place of those of the feeds."""
        self.window = window
        self.model, self.feeds, self.graph, self.replayed = model, feeds, graph_of(model), replayed
        self.samples: dict[str, Sample] = {}
        """The inputs as they are fed, and where in the world each lies."""
        self.targets: dict[str, Sample] = {}
        """The target files as prepared, by the name of their output."""
        self.inferred: dict[str, str | None] = {}
        """The activation that each of them calls for."""
        self.types: dict[str, ValueType] = {}
        self._objectives: list[Objective] | None = None
        self._value_types: tuple[object, Mapping[str, ValueType]] | None = None
        self._read: dict[str, Sample] = {}

    def for_graph(self, feeds: Feeds) -> "RunInputs":
        """After an edit of the graph. What has been read is fed again if it still fits, so that outputs compare."""
        new = RunInputs(self.model, feeds)
        names, types = new.graph.names_from(self.graph), new.graph.types
        read = {names.get(name, name): each for name, each in (self.samples or self._read).items()}
        if all(name in read and types.get(name, UNKNOWN).admits(read[name].array.shape) for name in new.graph.inputs):
            new.replayed, new._read = self.replayed, {name: read[name] for name in new.graph.inputs}
            new.window = self.window and self.window.in_graph(new.graph, names)
        return new

    @property
    def encoding(self) -> Encoding | None:
        """Of the text that is fed, once it is read."""
        return next((each.encoding for each in self.samples.values() if each.encoding), None)

    @property
    def chosen_loss(self) -> str | None:
        if (self.feeds.goals or self.window) and self._objectives:
            return self._objectives[0].loss
        return next((goal.loss for goal in self.feeds.losses.values()), None)

    def activation(self, output: str) -> str | None:
        if self.window and output == self.window.output:
            return self.window.activation
        loss = self.feeds.goals[output].loss if output in self.feeds.goals else None
        return activation_of(self.model, output, loss, partial(self.inferred.get, output))

    @property
    def summary(self) -> str:
        """Of what it is fed."""
        if self.window:
            return f"patch of {self.window.case}"
        return self.replayed.name if self.replayed else self.feeds.summary(self.graph)

    @property
    def caveat(self) -> str:
        """What about the inputs may make the outputs meaningless."""
        for name in () if self.replayed or self.window else self.graph.inputs:
            source = self.feeds.source(self.graph, name)
            if source.path is None and source.kind == "random" and not self.feeds.is_real:
                return f"No file is chosen for '{name}', so it is seeded random"
            is_picture = source.path and source.path.suffix.lower() in PICTURES
            sample = self.samples.get(name)
            if is_picture and sample and not sample.preparation.sets_values and is_float(sample.array.dtype):
                return (
                    f"'{name}' runs from 0 to 1. If the model expects ImageNet's range or another, see Inputs (Ctrl+I)"
                )
        return ""

    def start(self, session: DebugSession) -> Run:
        """Read the files and start the session on them, unless that is done."""
        if run := session.run:
            return run
        if window := self.window:
            self.samples = {window.input: window.sample}
            self.targets = {window.output: window.target} if window.target else {}
            self.inferred = {window.output: window.activation}
            self._objectives = [
                Objective(window.output, LOSS, window.target.array) if window.target else Objective(window.output)
            ]
        else:
            self.samples = self._read or (
                self._replayed_samples(self.replayed) if self.replayed else self.feeds.samples(self.model)
            )
        arrays = {name: sample.array for name, sample in self.samples.items()}
        self.types = {name: ValueType(array.dtype, array.shape) for name, array in arrays.items()}
        if self.feeds.goals and all(goal.is_complete for goal in self.feeds.goals.values()):
            self.objectives()
        return session.start(arrays, self.objectives)

    def value_types(self) -> Mapping[str, ValueType]:
        """As they are inferred from the inputs, as far as those are read."""
        if not ((known := self._value_types) and known[0] is self.types):
            known = self._value_types = (fed := self.types), infer_types(self.model, fed)
        return known[1]

    def objectives(self) -> list[Objective]:
        if self._objectives is None:
            types = self.value_types()
            self._objectives, self.targets = self.feeds.objectives(self.graph, types, self.samples)
            self.inferred = {
                each.value: activation_shown(
                    target.array, types.get(self.graph.resolve(each.value), UNKNOWN), each.loss
                )
                for each in self._objectives
                if (target := self.targets.get(each.value))
            }
        return [replace(each, activation=self.activation(each.value)) for each in self._objectives]

    def _replayed_samples(self, saved: SavedRun) -> dict[str, Sample]:
        if missing := [name for name in self.graph.inputs if Key(name) not in saved.arrays]:
            raise InputError(f"The run '{saved.name}' holds no input '{missing[0]}': it was made with another model.")
        return {name: Sample(saved.arrays[Key(name)].read()) for name in self.graph.inputs}
