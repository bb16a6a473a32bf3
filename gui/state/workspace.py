"""Everything that one window shows, wired together."""

from collections.abc import Callable, Mapping, Sequence
from itertools import chain
from pathlib import Path
from typing import cast

from PySide6.QtCore import QObject, QSettings, Signal

from netloupe.engine import Graph, InputError, Key, Model, NetloupeError, Node, Tensor
from netloupe.engine.debugging.problems import Problem
from netloupe.engine.model.graph import UNKNOWN
from netloupe.engine.objectives import activations
from netloupe.engine.running.program import graph_of
from netloupe.engine.surgery.applying import prepare
from netloupe.engine.wording import counted
from netloupe.gui.state.comparing import Comparing
from netloupe.gui.state.debugger import Debugger
from netloupe.gui.state.diagram import Diagram
from netloupe.gui.state.document import Document
from netloupe.gui.state.frames import Frames
from netloupe.gui.state.garbage import Collector
from netloupe.gui.state.journalling import Journalling
from netloupe.gui.state.problems import ProblemSearch
from netloupe.gui.state.question import Question
from netloupe.gui.state.remembered_inputs import RememberedInputs
from netloupe.gui.state.repairing import Repairing
from netloupe.gui.state.scan_window import ScanWindow
from netloupe.gui.state.segmenting import Segmenting
from netloupe.gui.state.selection import Selection, seen_from
from netloupe.gui.state.survey import WeightSurvey
from netloupe.gui.state.training import Training
from netloupe.gui.state.vanishing import VanishingSearch
from netloupe.gui.state.workers import Workers
from netloupe.io.inputs.choices import Choices, Paths, feeds_of, with_files
from netloupe.io.inputs.feeds import Feeds
from netloupe.io.inputs.remembering import files_of
from netloupe.io.inputs.text import Text
from netloupe.io.saving.overwriting import files_read

MANY_NODES = 2000


class Workspace(QObject):
    opened = Signal()
    """Another model or graph is open, or none, and every part of the workspace knows."""
    adjusted = Signal()
    """A panel has changed something of its own that decides whether a command is enabled or checked."""
    news = Signal(str)

    def __init__(self, settings: QSettings, parent: QObject | None = None) -> None:
        super().__init__(parent)
        self.workers = Workers(self)
        self.selection = Selection(self)
        self.document = Document(self.workers)
        self.debugger = Debugger(self.workers, self.document, self.selection)
        self.feeder = self.debugger.feeder
        self.diagram = Diagram(self.workers, self.document, self.debugger)
        self.frames = Frames(self.workers, self.document, self.debugger, self.diagram, self.selection)
        self.training = Training(self.workers, self.document, self.debugger)
        self.comparing = Comparing(self.workers, self.document, self.debugger)
        self.segmenting = Segmenting(self.workers, self.document, self.debugger.kernels, self.selection)
        self.segmenting.window_found.connect(self._debug)
        self.segmenting.changed.connect(self.adjusted)
        self.repairing = Repairing(self.workers, self.document, self.debugger)
        self.repairing.changed.connect(self.adjusted)
        self.previews, self.explanations = self.workers.queue("preview"), self.workers.queue("explain")
        self.cuts, self._prepared = self.workers.queue("cut"), cast(Graph | None, None)
        self.selection.changed.connect(self._prepare_surgery)
        self.feeder.fed.connect(self._prepare_surgery)
        self.survey = WeightSurvey(self.workers, self.document, self.debugger)
        self.problems = ProblemSearch(self.workers, self.document, self.debugger, self.survey)
        self.vanishing = VanishingSearch(self.workers, self.debugger, self.survey)
        self.vanishing.found.connect(self._show_fate)
        self.journalling = Journalling(self.workers, self.document)
        self.remembered = RememberedInputs(self.feeder, settings)
        self.exhibits: dict[Key, Tensor] = {}
        """The latest array that was selected though it is no part of the model or the run."""
        self.explained: Question | None = None
        """What that array explains, if it is such a map."""
        for signal in (self.feeder.fed, self.debugger.altered, self.document.changed):
            signal.connect(self._drop_exhibits)
        self.survey.changed.connect(self.adjusted)
        for signal in (self.comparing.changed, self.debugger.altered, self.debugger.breakpoints.changed):
            signal.connect(self.adjusted)
        self._collector = Collector(self.workers)
        self.document.replacing.connect(lambda: self._collector.start() if self.document.model else None)
        self.document.replacing.connect(self.previews.stop)
        self.document.opened.connect(self._reset)
        self.document.graph_replaced.connect(self._follow_graph)
        for part in (self.document, self.debugger, self.feeder, self.segmenting, self.repairing):
            part.news.connect(self.news)
        self.document.saved.connect(self._tell_of_what_ifs)

    @property
    def selected_node(self) -> Node | None:
        """If it belongs to the graph or subgraph that is on show."""
        graph, node = self.diagram.graph, self.selection.node
        return node if graph and node and graph.by_name.get(node.name) is node else None

    @property
    def model_node(self) -> Node | None:
        """The same, unless a subgraph is on show."""
        return None if self.diagram.trail else self.selected_node

    @property
    def files_read(self) -> list[Path]:
        """No export may replace one of these."""
        model = self.document.model
        return [*files_read(model), *files_of(self.feeder.feeds), *self.segmenting.files] if model else []

    def open(
        self,
        path: Path,
        weights: Path | None = None,
        inputs: Paths | None = None,
        targets: Paths | None = None,
        key: str | None = None,
        choices: Choices | None = None,
        then: Callable[[], object] = lambda: None,
        partial: bool = False,
    ) -> None:
        """A project is fed as it remembers, but with `inputs` none of its files. `choices` are the other flags."""

        def feed() -> None:
            self._feed_as_remembered(with_files(choices, inputs, targets))
            then()

        self.document.open(path, weights, feed, key, partial)

    def borrow(self, model: Model, inputs: Paths, targets: Paths) -> None:
        self.document.borrow(model, lambda: self._feed_as_remembered(with_files(None, inputs, targets)))

    def reopen(self) -> None:
        """After another program has changed the model's files."""
        self.document.reopen(lambda: self._feed_as_remembered({}))

    def recall(self) -> None:
        """The model's settings have been restored."""
        self.training.reset()
        self._feed_as_remembered({})

    def choose_activation(self, output: str, activation: str | None) -> None:
        """None leaves it to the model and the target."""
        if inputs := self.feeder.inputs:
            self._set_activations({output: activation})
            self.feeder.feed(inputs.feeds, recalled=True, replayed=inputs.replayed, window=inputs.window)

    def _set_activations(self, chosen: Mapping[str, str | None]) -> None:
        if (model := self.document.model) and chosen:
            activations.remember(model, chosen)
            self.training.forget_trainer()

    def choose_feeds(
        self, feeds: Feeds, then: Callable[[], object], chosen: Mapping[str, str | None] | None = None
    ) -> None:
        """A loss or a preparation that the user chooses for the inputs is meant for training too.

        `chosen` has the activations that change with them.
        """
        earlier = activations.remembered(model) if (model := self.document.model) else {}
        self._set_activations(chosen := chosen or {})
        before, restored = self.feeder.feeds, {name: earlier.get(name) for name in chosen}

        def follow() -> None:
            if feeds.losses != before.losses:
                self.training.choose(loss=None)
            if feeds.preparations != before.preparations:
                self.training.choose(preparations=None)
            then()

        self.feeder.feed(feeds, then=follow, otherwise=lambda: self._set_activations(restored))

    def _feed_as_remembered(self, given: Choices) -> None:
        if not ((model := self.document.model) and (files := self.document.files)):
            return
        named, given = given.get("activation"), {flag: each for flag, each in given.items() if flag != "activation"}
        feeds = self.remembered.recall(model, model.path or files[0], with_files=not given.get("input"))
        try:
            self._set_activations(activations.by_output(graph_of(model), named) if named else {})
            if given or feeds != Feeds():
                self.feeder.feed(feeds_of(graph_of(model), given, feeds), recalled=not given)
        except NetloupeError as error:
            self.workers.failed.emit(error)

    def leave_scan(self) -> None:
        if self.selection.shows_scan and (graph := self.document.graph):
            self.selection.set(next(map(Key, graph.inputs), None), None)

    def close_scans(self) -> None:
        self.leave_scan()
        self.segmenting.close()

    def bind_weights(self, weights: Path) -> None:
        if path := self.document.path:
            self._reopen(path, weights, None)

    def pick_key(self, key: str | None) -> None:
        if self.document.files:
            self._reopen(*self.document.files, key)

    def open_variant(self, path: Path) -> None:
        """It is fed the same, as far as it has the same inputs."""
        feeds = self.feeder.feeds

        def carry_over() -> None:
            graph = self.document.graph
            if graph and (sources := {name: each for name, each in feeds.sources.items() if name in graph.inputs}):
                self.feeder.feed(Feeds(sources))

        self.document.open(path, None, carry_over)

    def _reopen(self, path: Path, weights: Path | None, key: str | None) -> None:
        feeds, breakpoints = self.feeder.feeds, self.debugger.breakpoints.all

        def carry_over() -> None:
            for each in breakpoints:
                self.debugger.breakpoints.put(each)
            if feeds != Feeds():
                self.feeder.feed(feeds)

        self.document.open(path, weights, carry_over, key)

    def feed_files(self, paths: Sequence[Path]) -> None:
        """A file that is called as an input is goes to that one, and the others to those that are left, in order."""
        try:
            if not (graph := self.document.graph):
                raise InputError(f"{paths[0].name} is an input. Open a model with a graph first, then drop it on that.")
            if len(paths) > max(1, len(graph.inputs)):
                raise InputError(
                    f"These are {len(paths)} files, but the model has {counted(len(graph.inputs), 'input')}."
                )
            named = {path.stem: path for path in paths if path.stem in graph.inputs and len(graph.inputs) > 1}
            feeds = self.feeder.feeds
            feeds = feeds_of(graph, with_files(None, named), feeds) if named else feeds
            for path in paths:
                feeds = feeds if path in named.values() else feeds.with_file(graph, path)
            self.feeder.feed(feeds)
        except NetloupeError as error:
            self.workers.failed.emit(error)

    def feed_text(self, text: Text, then: Callable[[], object] = lambda: None) -> None:
        try:
            if graph := self.document.graph:
                self.feeder.feed(self.feeder.feeds.with_text(graph, text), then=then)
        except NetloupeError as error:
            self.workers.failed.emit(error)

    def select_value(self, name: str, node: Node | None = None) -> None:
        """By the name that it has in the diagram."""
        key = self.diagram.extended.keys.get(name) if self.diagram.extended else None
        if key and key.kind != "value":
            self.selection.set(key, node or self.selection.node)
        else:
            self.selection.select_value(name, self._home_of(name), node)

    def point_at(self, key: Key, element: tuple[int, ...] | str | None = None, node: Node | None = None) -> None:
        self.selection.point_at(key, node or seen_from(key.name, self._home_of(key.name)), element)

    def _home_of(self, name: str) -> Graph | None:
        """If it can be, that is the graph on show."""
        graphs = filter(None, (self.diagram.graph, self.document.graph))
        return next(filter(None, (each.home_of(name) for each in graphs)), self.diagram.graph)

    def exhibit(self, key: Key, tensor: Tensor, explained: Question | None = None) -> None:
        self.exhibits, self.explained = {key: tensor}, explained
        is_replaced = key == self.selection.key
        self.selection.set(key, seen_from(key.name, self.document.graph), in_passing=True)
        if is_replaced:
            self.selection.changed.emit()

    def select_node(self, node: Node) -> None:
        extended = self.diagram.extended
        if extended and node.outputs and (key := extended.keys.get(node.outputs[0])) and key.kind != "value":
            self.selection.set(key, node)
        else:
            self.selection.select_node(node)

    def open_subgraph(self, name: str | None = None) -> None:
        """Of the selected node; by default its first."""
        if (node := self.selected_node) and node.subgraphs:
            self.diagram.enter(node, name or next(iter(node.subgraphs)))

    def leave_subgraph(self) -> None:
        if trail := self.diagram.trail:
            self.diagram.leave()
            self.selection.select_node(trail[-1][0])

    def output_to_supply(self, node: Node) -> str | None:
        """Of a node that cannot run, the first that is still lacking; otherwise the selected one."""
        session, key, names = self.debugger.session, self.selection.key, [name for name in node.outputs if name]
        lacking = [
            name for name in names if session and name not in session.supplied and self.debugger.cannot_run(node)
        ]
        return next(iter([*lacking, *(name for name in names if key and key.name == name), *names]), None)

    def supply(self, name: str, path: Path) -> None:
        self.debugger.supply(name, path, self.diagram.inferred.get(name, UNKNOWN))

    def _show_fate(self, fate: Problem) -> None:
        if (graph := self.document.graph) and (node := graph.by_name.get(fate.node or "")):
            self.point_at(fate.key or Key(node.outputs[0]), node=node)
        self.news.emit(fate.text)

    def _tell_of_what_ifs(self, news: str) -> None:
        """A fault that one of them has cured is still in the file."""
        alterations = self.debugger.alterations
        if alterations.overrides or alterations.precision.nodes:
            self.news.emit(f"{news}. Overrides and precisions are not saved: only edits of weights are")

    def _drop_exhibits(self) -> None:
        """An explanation holds only for the weights and the input that it was made with."""
        if (key := self.selection.key) in self.exhibits:
            self.select_value(key.name)
        self.exhibits = {}

    def _follow_graph(self, old: Graph, news: str) -> None:
        """After an edit, all stays as it is as far as it can. But a declared input may give quite another graph."""
        if not (graph := self.document.graph) or graph.declared_inputs != old.declared_inputs:
            window, showed_scan = self.feeder.inputs and self.feeder.inputs.window, self.selection.shows_scan
            self._reset()
            if window and not showed_scan:
                self._debug(window)
            else:
                self._feed_as_remembered({})
            if showed_scan:
                self.selection.show_scan()
            return
        shown = self.diagram.follow_graph(old)
        self.debugger.follow_graph(news, shown)
        self.training.reset()
        if not self.selection.shows_scan:
            self.selection.follow_graph(old, graph)
        self.news.emit(news)

    def _prepare_surgery(self) -> None:
        """From the first pick of a node in a large graph on, so that no edit need wait for all its shapes."""
        model, graph = self.document.model, self.document.graph
        is_picked = self.selection.node and not self.selection.in_passing
        is_due = graph is not self._prepared if self._prepared else is_picked
        if is_due and model and graph and len(graph.nodes) > MANY_NODES and not self.diagram.is_behind:
            self._prepared = graph
            self.cuts.submit(lambda _: prepare(model), failed=lambda _: None)

    def _debug(self, window: ScanWindow) -> None:
        """Run forward on it, as far as any breakpoint."""

        def run() -> None:
            self.selection.set(Key(window.input), None)
            self.debugger.resume()

        self.feeder.feed(self.feeder.feeds, recalled=True, window=window, then=run)

    def _reset(self) -> None:
        model = self.document.model
        self._prepared = None
        self.remembered.clear()
        self.selection.set(None, None)
        self.exhibits = {}
        self.problems.reset()
        self.survey.follow()
        self.diagram.reset()
        self.comparing.end()
        self.repairing.end()
        self.news.emit("")
        self.debugger.reset()
        self.training.reset()
        self.opened.emit()
        if model:  # A checkpoint often starts with a counter, which is nothing to look at.
            pictures = (name for name, tensor in model.tensors.items() if sum(size > 1 for size in tensor.shape) > 1)
            if first := next(chain(model.graph.inputs if model.graph else (), pictures, model.tensors), None):
                self.select_value(first)
