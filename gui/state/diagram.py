"""The graph as it is drawn, and the types and costs of its parts. All are worked out on lanes."""

from collections.abc import Mapping

from PySide6.QtCore import QObject, Signal

from netloupe.engine import (
    Control,
    Cost,
    ExtendedGraph,
    Graph,
    Node,
    Step,
    ValueType,
    extended_graph,
    infer_types,
    node_costs,
)
from netloupe.gui.graph.backward import with_backward
from netloupe.gui.graph.display import display_of
from netloupe.gui.graph.scene import Scene, known_types
from netloupe.gui.state.debugger import Debugger
from netloupe.gui.state.document import Document
from netloupe.gui.state.workers import Workers


class Diagram(QObject):
    laid_out = Signal()
    typed = Signal()

    def __init__(self, workers: Workers, document: Document, debugger: Debugger) -> None:
        super().__init__(workers)
        self.scene: Scene | None = None
        self.extended: ExtendedGraph | None = None
        """What the scene shows, if that includes the backward and update graph."""
        self.trail: tuple[tuple[Node, str], ...] = ()
        """The nodes that have been opened, outermost first, each with the name of its subgraph."""
        self.costs: Mapping[str, Cost] = {}
        self.expanded = self.shows_backward = False
        self._types: Mapping[str, ValueType] = {}
        self.types = self._types
        """Of the model's values, and of those that only the scene has."""
        self._steps: tuple[Step, ...] = ()
        self._workers, self._document, self._debugger = workers, document, debugger
        self._layouts, self._inference = workers.lane("layout"), workers.lane("types")
        debugger.fed.connect(self._infer)
        debugger.changed.connect(self._follow_plan)
        for signal in (debugger.fed, debugger.recipe_changed):
            signal.connect(self._plan)

    @property
    def graph(self) -> Graph | None:
        """The model's, or the subgraph that is open."""
        return self.trail[-1][0].subgraphs[self.trail[-1][1]] if self.trail else self._document.graph

    def reset(self) -> None:
        model = self._document.model
        self._types = known_types(model, {}) if model else {}
        self.costs, self.trail, self.shows_backward = {}, (), False
        self._inference.stop()
        self._show(None, None)
        self._lay_out()

    def toggle_constants(self) -> None:
        self.expanded = not self.expanded
        self._lay_out()

    def toggle_backward(self) -> None:
        self.shows_backward = not self.shows_backward
        if self.shows_backward:
            self._steps = ()
            self._plan()
        else:
            self._lay_out()

    def enter(self, node: Node, subgraph: str) -> None:
        self._go((*self.trail, (node, subgraph)))

    def leave(self) -> None:
        self._go(self.trail[:-1])

    def _go(self, trail: tuple[tuple[Node, str], ...]) -> None:
        self.trail = trail
        self._show(None, None)
        self._lay_out()

    def _plan(self) -> None:
        if self.shows_backward:
            self._debugger.plan(self._no_plan)

    def _no_plan(self, error: BaseException) -> None:
        self.shows_backward = False
        self._lay_out()
        self._workers.failed.emit(error)

    def _follow_plan(self) -> None:
        if self.shows_backward and (run := self._debugger.run) and run.steps is not self._steps:
            self._steps = run.steps
            self._lay_out()

    def _lay_out(self) -> None:
        self._layouts.stop()
        if not (graph := self.graph):
            return
        expand, run = self.expanded, self._debugger.run if self.shows_backward and not self.trail else None

        def work(control: Control) -> tuple[Scene, ExtendedGraph | None]:
            display, extended = display_of(graph, expand=expand), extended_graph(run) if run else None
            return Scene.laid_out(with_backward(display, extended) if extended else display, control), extended

        self._layouts.submit(work, lambda shown: self._show(*shown), activity="Laying out")

    def _infer(self) -> None:
        if not (driver := self._debugger.driver):
            return
        model, inputs = driver.model, driver.input_types

        def work(_: Control) -> tuple[Mapping[str, ValueType], Mapping[str, Cost]]:
            types = infer_types(model, inputs)
            return known_types(model, types), node_costs(model, types)

        self._inference.replace(work, lambda found: self._label(*found))

    def _show(self, scene: Scene | None, extended: ExtendedGraph | None) -> None:
        self.scene, self.extended = scene, extended
        self._gather_types()
        self.laid_out.emit()

    def _label(self, types: Mapping[str, ValueType], costs: Mapping[str, Cost]) -> None:
        self._types, self.costs = types, costs
        self._gather_types()
        self.typed.emit()

    def _gather_types(self) -> None:
        keys, known = self.extended.keys if self.extended else {}, self._types
        alike = {name: known[key.name] for name, key in keys.items() if key.name in known and key.kind != "target"}
        scalars = {name: ValueType(None, ()) for name, key in keys.items() if key.kind in ("loss", "count")}
        self.types = {**(self.graph.types if self.trail and self.graph else {}), **known, **alike, **scalars}
