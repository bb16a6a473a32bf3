"""The graph as it is drawn, and the types and costs of its parts. All are worked out on queues."""

import threading
from collections.abc import Callable, Iterable, Mapping
from dataclasses import replace
from typing import Any, Literal
from weakref import WeakKeyDictionary

from PySide6.QtCore import QObject, Signal

from netloupe.engine import Control, Graph, Node, Run, ValueType, node_costs
from netloupe.engine.cancellation import cancellable
from netloupe.engine.model.graph import Trail
from netloupe.engine.model.outline import Group, Outline, outline_of
from netloupe.engine.model.repeats import Repeats, repeats_of
from netloupe.engine.running.costs import Cost
from netloupe.engine.running.extended import ExtendedGraph
from netloupe.engine.running.steps import Step
from netloupe.gui.graph_layout.backward import Backward, add_backward
from netloupe.gui.graph_layout.colourings import NodeColouring
from netloupe.gui.graph_layout.display import Detail, display_of
from netloupe.gui.graph_layout.marks import known_types
from netloupe.gui.graph_layout.scene import Scene
from netloupe.gui.state.debugger import Debugger
from netloupe.gui.state.document import Document
from netloupe.gui.state.garbage import collection_paused
from netloupe.gui.state.workers import Workers

Tracing = Literal["upstream", "downstream"]


class Diagram(QObject):
    laid_out = Signal()
    went = Signal()
    """Into a body, or out of one."""
    typed = Signal()
    restyled = Signal()
    """The colouring or the tracing has changed."""

    def __init__(self, workers: Workers, document: Document, debugger: Debugger) -> None:
        super().__init__(workers)
        self.scene: Scene | None = None
        self.extended: ExtendedGraph | None = None
        """What the scene shows, if that includes the backward and update graph."""
        self.trail: Trail = ()
        """To the body that is open."""
        self._inner: Run | None = None
        self.costs: Mapping[str, Cost] = {}
        self.shows_backward, self.detail = False, Detail()
        self.colouring: NodeColouring | None = None
        self.tracing: Tracing | None = None
        self.outlines: tuple[Outline, ...] = ()
        """The groups of the scene: of the forward graph, then of the backward one."""
        self.added_steps: Mapping[int, str] = {}
        """By step number, the names of the backward graph's nodes."""
        self.pivot: Group | None = None
        """The group whose folding or unfolding made this scene."""
        self._outlines: dict[Graph, Outline] = {}
        self._repeats: WeakKeyDictionary[Outline, Repeats] = WeakKeyDictionary()
        self._backward: Backward | None = None
        self.inferred: Mapping[str, ValueType] = {}
        """What is known of the model's values before a run."""
        self._measured: Mapping[str, ValueType] = {}
        """What the run has shown besides, such as sizes that depend on the data."""
        self.types = self.inferred
        """Of the model's values, and of those that only the scene has."""
        self._steps: tuple[Step, ...] = ()
        self._edited: tuple[Outline, Scene] | None = None
        """From before an edit of the graph, until that is drawn."""
        self._shown = threading.Event()
        self._workers, self._document, self._debugger = workers, document, debugger
        self._layouts, self._inference = workers.queue("layout"), workers.queue("types")
        self._measuring = workers.queue("shapes")
        self._drawn, self.given_up = self.detail, False
        self._layouts.abandoned.connect(self._give_up)
        debugger.feeder.fed.connect(self._infer)
        debugger.changed.connect(self._follow_plan)
        debugger.changed.connect(self._measure)
        for signal in (debugger.feeder.fed, debugger.settings_changed):
            signal.connect(self._plan)

    @property
    def graph(self) -> Graph | None:
        """The model's, or the subgraph that is open."""
        return self.trail[-1][0].subgraphs[self.trail[-1][1]] if self.trail else self._document.graph

    @property
    def run(self) -> Run | None:
        """That of the graph on show."""
        if self.is_behind:
            return None
        if not self.trail:
            return self._debugger.run
        return self._inner if self._inner and self._inner.model.graph is self.graph else None

    @property
    def is_behind(self) -> bool:
        """Whether the scene is still that of the graph before an edit."""
        return self.scene is not None and not self.trail and self.graph not in self._outlines

    @property
    def repeats(self) -> list[Repeats]:
        """The identical blocks of each of the outlines."""
        return [self._repeats[outline] for outline in self.outlines]

    def follow_graph(self, old: Graph) -> threading.Event:
        """After an edit, the old scene stays until the new one is there, folded alike. That sets the event."""
        self._shown.set()
        self._shown = threading.Event()
        self._inference.stop()
        self._measuring.stop()
        if self.trail or not (self.scene and (graph := self.graph)):
            self.reset()
        elif old in self._outlines and not (self.shows_backward or self._layouts.busy) and _look_alike(old, graph):
            self._outlines, self._backward, self.pivot = {graph: self._outlines[old]}, None, None
            self._show(self.scene, None, self.outlines[0])
            self._shown.set()
        else:
            self._edited, self._outlines, self._backward = (self.outlines[0], self.scene), {}, None
            self.lay_out()
        return self._shown

    def show_inner(self, run: Run | None) -> None:
        self._inner = run
        self._measure()

    def reset(self) -> None:
        self.inferred, self._measured = graph.types if (graph := self._document.graph) else {}, {}
        self.costs, self.trail, self.shows_backward = {}, (), False
        self._outlines, self._backward, self.detail = {}, None, replace(self.detail, folded=frozenset())
        self._drawn, self._steps, self.pivot, self._edited = self.detail, (), None, None
        self._inference.stop()
        self._measuring.stop()
        self._show(None, None)
        self.lay_out()

    def holds(self, node: Node) -> bool:
        """Whether a node is one of the scene's, in sight or not."""
        graph = self.extended.graph if self.extended else self.graph
        return bool(graph and graph.by_name.get(node.name) is node)

    def groups_around(self, name: str) -> list[Group]:
        """Of a node, innermost first."""
        inner = (outline.group_of[name] for outline in self.outlines if name in outline.group_of)
        return [group for each in inner for group in each.lineage()]

    def folded_group_of(self, name: str) -> Group | None:
        """The group that is drawn in place of a node. Its `nodes` are all that it holds."""
        return next((group for group in reversed(self.groups_around(name)) if group in self.detail.folded), None)

    def folded_with(self) -> Callable[[str], list[str]]:
        """Gives the nodes that are drawn as one with a node, as things are folded now. Any thread may call it."""
        outlines, folded = list(self._outlines.values()), self.detail.folded

        def nodes(name: str) -> list[str]:
            around = next((list(each.group_of[name].lineage()) for each in outlines if name in each.group_of), [])
            return next(([node.name for node in group.nodes] for group in reversed(around) if group in folded), [name])

        return nodes

    def toggle_group(self, group: Group) -> None:
        self._refold({*self.detail.folded} ^ {group}, group)

    def unfold_to(self, name: str) -> bool:
        """Returns whether the node was hidden."""
        block = self.scene.display.block_of_node.get(name) if self.scene else None
        if pivot := self.folded_group_of(name) or block:
            self._refold({*self.detail.folded}.difference(self.groups_around(name), [pivot]), pivot)
        return pivot is not None

    def fold_all(self) -> None:
        self._refold({*self.detail.folded}.union(*(outline.groups for outline in self.outlines)))

    def unfold_all(self) -> None:
        self._refold({*self.detail.folded}.difference(*(outline.groups for outline in self.outlines)))

    def toggle_stacking(self) -> None:
        self.detail, folded = replace(self.detail, stacked=not self.detail.stacked), self.detail.folded
        for repeats in self.repeats if self.detail.stacked else ():
            folded = repeats.folded_to_stack(folded)
        self._refold(folded)

    def colour_by(self, colouring: NodeColouring | None) -> None:
        self.colouring = colouring
        self.restyled.emit()

    def toggle_tracing(self, way: Tracing) -> None:
        self.tracing = None if self.tracing == way else way
        self.restyled.emit()

    def toggle_detail(self, name: str) -> None:
        turned: dict[str, Any] = {name: not getattr(self.detail, name)}
        self.detail = replace(self.detail, **turned)
        self.lay_out()

    def toggle_backward(self) -> None:
        self.shows_backward = not self.shows_backward
        if self.shows_backward:
            self._steps = ()
            self._plan()
        else:
            self.lay_out()

    def enter(self, node: Node, subgraph: str) -> None:
        self.go((*self.trail, (node, subgraph)))

    def leave(self) -> None:
        self.go(self.trail[:-1])

    def go(self, trail: Trail) -> None:
        self.trail = trail
        self._show(None, None)
        self.lay_out()
        self.went.emit()

    def _plan(self) -> None:
        if self.shows_backward:
            self._debugger.plan(self._no_plan)

    def _no_plan(self, error: BaseException) -> None:
        self.shows_backward = False
        self.lay_out()
        self._workers.failed.emit(error)

    def _follow_plan(self) -> None:
        if self.shows_backward and (run := self._debugger.run) and run.steps is not self._steps:
            self._steps, self._backward = run.steps, None
            self.lay_out()

    def _give_up(self) -> None:
        """After a cancelled layout, things are folded as they are drawn."""
        if self.is_behind:
            self._show(None, None)
        self._shown.set()
        if self.scene:
            self.detail, self.shows_backward = self._drawn, self.extended is not None
        self.given_up = self.graph is not None
        self.restyled.emit()

    def _refold(self, folded: Iterable[Group], pivot: Group | None = None) -> None:
        self.detail = replace(self.detail, folded=frozenset(folded))
        self.lay_out(pivot)

    def lay_out(self, pivot: Group | None = None) -> None:
        self._layouts.stop()
        self.given_up = False
        if not (graph := self.graph):
            return
        before, scene = self._edited if self._edited and not self.trail else (None, None)
        run = self.run if self.shows_backward and not self.trail else None
        detail, known, backward = self.detail, self._outlines.get(graph), self._backward if run else None
        found, model = self._repeats.get(known) if known else None, self._document.model
        tensors = model.tensors if model else {}
        earlier = self._repeats.get(before) if before else None

        @collection_paused()
        def work(control: Control) -> tuple[Scene, Outline, Repeats, Backward | None, Detail]:
            outline = known or (before.after_edit(graph) if before else outline_of(graph))
            repeats = found or repeats_of(outline, graph, tensors, earlier)
            if before:
                opened = {group.path for group in before.groups if group not in detail.folded}
                folded = {group for group in outline.groups if group.path not in opened}
            elif known:
                folded = {*detail.folded}
            else:
                first = outline.readable()
                folded = {*detail.folded, *(repeats.folded_to_stack(first) if detail.stacked else first)}
            added = backward or (Backward.of(run, outline) if run else None)
            if added and not backward:
                paths = {group.path for group in outline.groups if group not in folded}
                folded.update(group for group in added.outline.groups if group.path not in paths)
            shown = replace(detail, folded=frozenset(folded))
            display = display_of(graph, outline, shown, scene.display if scene else None, repeats)
            if added:
                add_backward(display, added, shown)
            control.check()
            return Scene(display, control, scene), outline, repeats, added, shown

        def done(result: tuple[Scene, Outline, Repeats, Backward | None, Detail]) -> None:
            scene, outline, repeats, added, self.detail = result
            self._outlines[graph], self._repeats[outline] = outline, repeats
            if added:
                self._repeats[added.outline] = added.repeats
            self._drawn, self._edited = self.detail, None
            self._backward, self.pivot = added or self._backward, pivot
            self._show(scene, added, outline)
            self._shown.set()

        def failed(error: BaseException) -> None:
            self._shown.set()
            self._workers.failed.emit(error)

        self._layouts.submit(work, done, failed, "Laying out")

    def _infer(self) -> None:
        if not (fed := self._debugger.feeder.inputs):
            return
        model = fed.model

        def work(_: Control) -> tuple[Mapping[str, ValueType], Mapping[str, Cost]]:
            types = fed.value_types()
            return known_types(model, types), node_costs(model, types)

        def done(found: tuple[Mapping[str, ValueType], Mapping[str, Cost]]) -> None:
            self.inferred = found[0]
            self._label({}, found[1])
            self._measure()

        self._inference.replace(work, done)

    def _measure(self) -> None:
        if not (run := self._debugger.run) or self.is_behind:
            return
        inferred, before, records = (
            self.inferred,
            self._measured,
            [*(self._inner.records.values() if self._inner else ()), *run.records.values()],
        )

        def work(_: Control) -> tuple[Mapping[str, ValueType], Mapping[str, Cost]] | None:
            seen = (each for record in cancellable(records) for each in record.types.items())
            news = {key.name: kind for key, kind in seen if key.kind == "value" and kind != inferred.get(key.name)}
            return None if news == before else (news, node_costs(run.model, {**inferred, **news}))

        self._measuring.replace(work, lambda found: self._label(*found) if found else None)

    def _show(self, scene: Scene | None, backward: Backward | None, forward: Outline | None = None) -> None:
        before, self.scene = self.extended, scene
        self.extended, self.added_steps = (backward.extended, backward.steps) if backward else (None, {})
        self.outlines = tuple(filter(None, (forward, backward.outline if backward else None)))
        if not scene or self.extended is not before:
            self._gather_types()
        self.laid_out.emit()

    def _label(self, measured: Mapping[str, ValueType], costs: Mapping[str, Cost]) -> None:
        self._measured, self.costs = measured, costs
        self._gather_types()
        self.typed.emit()

    def _gather_types(self) -> None:
        keys, known = self.extended.keys if self.extended else {}, {**self.inferred, **self._measured}
        alike = {name: known[key.name] for name, key in keys.items() if key.name in known and key.kind != "target"}
        scalars = {name: ValueType(None, ()) for name, key in keys.items() if key.kind in ("loss", "count")}
        self.types = {**(self.graph.types if self.trail and self.graph else {}), **known, **alike, **scalars}


def _look_alike(old: Graph, new: Graph) -> bool:
    """As after a change of sizes."""
    return all(getattr(old, part) == getattr(new, part) for part in ("inputs", "outputs", "nodes", "weights", "fixed"))
