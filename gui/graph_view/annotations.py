"""What is worked out for every box: times, colours, what was found and what is traced. That is done on a queue."""

from collections import Counter
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace

from PySide6.QtCore import QObject, Signal

from netloupe.engine import Control, Graph, Node
from netloupe.engine.model.search import find_nodes, related
from netloupe.gui.graph_layout.charts import chart_of
from netloupe.gui.graph_layout.colourings import Evidence, heat_of
from netloupe.gui.graph_layout.marks import Marks, changes_by_box, costs_of
from netloupe.gui.graph_layout.scene import Scene
from netloupe.gui.state.workers import Pacer
from netloupe.gui.state.workspace import Workspace
from netloupe.gui.widgets.controls import connect_all


@dataclass(frozen=True)
class Annotations:
    scene: Scene | None = None
    marks: Marks = field(default_factory=Marks)
    query: str = ""
    found: Sequence[Node] = ()
    compared: tuple[Graph | None, ...] = ()
    """The saved graph and the present one, whose differences are marked."""


class Annotator(QObject):
    changed = Signal()

    def __init__(self, workspace: Workspace) -> None:
        super().__init__(workspace)
        self.annotations, self.query = Annotations(), ""
        self._workspace, self._queue = workspace, workspace.workers.queue("annotator")
        self._pacer = Pacer(self._queue, self._request, self)
        self._searched: object = None
        diagram = workspace.diagram
        connect_all(self._pacer.ask, diagram.laid_out, diagram.typed, diagram.restyled)
        workspace.document.saved.connect(lambda _: self._pacer.ask())
        connect_all(
            self._pacer.ask, workspace.debugger.progressed, workspace.comparing.changed, workspace.frames.changed
        )
        workspace.repairing.ranked.connect(self._pacer.ask)
        workspace.selection.changed.connect(self._follow_selection)

    def search(self, query: str) -> None:
        self.query = query
        self._pacer.ask()

    def _follow_selection(self) -> None:
        if self._workspace.diagram.tracing:
            self._pacer.ask()

    def _request(self) -> None:
        if work := self._work():
            self._queue.submit(work, self._show)

    def _show(self, annotations: Annotations) -> None:
        if self._workspace.diagram.scene:
            self.annotations = annotations
            self.changed.emit()

    def _work(self) -> Callable[[Control], Annotations] | None:
        diagram, query = self._workspace.diagram, self.query
        if not ((scene := diagram.scene) and (graph := diagram.graph)):
            self.annotations, self._searched = Annotations(), None
            return None
        if diagram.is_behind:
            return None
        run, model = diagram.run, self._workspace.document.model
        saved = model.saved.graph if model and not diagram.trail else None
        steps, records = (run.steps[: run.cursor], run.records) if run else ((), {})
        added, helpers = diagram.added_steps, diagram.outlines[0].hosts
        colouring, tracing = diagram.colouring, diagram.tracing
        whole, types = diagram.extended.graph if diagram.extended else graph, diagram.types
        costs, (nodes, values) = {} if diagram.trail else diagram.costs, self._origins()
        errors = self._workspace.comparing.errors if colouring and not diagram.trail else {}
        damage = self._workspace.repairing.damage if colouring and not diagram.trail else {}
        known = self.annotations.found if self._searched == (query, whole, types) else None
        self._searched = query, whole, types
        last = self.annotations
        changed = last.marks.changed if last.scene is scene and last.compared == (saved, graph) else None

        def work(_: Control) -> Annotations:
            boxes = scene.display.box_of_node
            names = (added.get(number) or (step.node and step.node.name) for number, step in enumerate(steps))
            taken = [
                (name, steps[n], records[n]) for n, name in enumerate(names) if name and name in boxes and n in records
            ]
            tally = costs_of(taken, scene.display, helpers)
            found = find_nodes(whole.nodes, types, query) if known is None else known
            evidence = Evidence(graph, types, costs, helpers, taken, errors, damage)
            marks = Marks(
                changed=(changes_by_box(saved, graph, scene.display) if saved else {}) if changed is None else changed,
                costs=tally,
                slowest=max((cost.forward + cost.backward for cost in tally.values()), default=0),
                non_finite=frozenset(box for box, cost in tally.items() if cost.non_finite),
                heat=heat_of(colouring, evidence, boxes) if colouring else None,
                chart=chart_of(colouring, evidence, scene.display),
                matches=Counter(boxes[node.name] for node in found),
            )
            if tracing and (nodes or values):
                downstream = tracing == "downstream"
                readers = [node for name in values if downstream for node in whole.consumers.get(name, ())]
                reached = related(whole, [*nodes, *readers], downstream=downstream)
                marks = replace(
                    marks, traced=_traced(scene, [whole.by_name[each] for each in reached], values, downstream)
                )
            return Annotations(scene, marks, query, found, (saved, graph))

        return work

    def _origins(self) -> tuple[Sequence[Node], Sequence[str]]:
        """What tracing starts from: nodes, or else a value that no node makes."""
        selection, scene = self._workspace.selection, self._workspace.diagram.scene
        if selection.node:
            return (selection.nodes if scene and self._workspace.diagram.holds(selection.node) else ()), ()
        return (), [selection.key.name] if selection.key else ()


def _traced(scene: Scene, nodes: Sequence[Node], values: Sequence[str], downstream: bool) -> Collection[int]:
    display = scene.display
    ends: Mapping[str, int] = display.box_of_output if downstream else display.box_of_input
    touched = (name for node in nodes for name in (node.outputs if downstream else node.reads))
    return {
        *(display.box_of_node[node.name] for node in nodes),
        *(ends[name] for name in touched if name in ends),
        *(display.box_of_input[name] for name in values if name in display.box_of_input),
    }
