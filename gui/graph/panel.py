"""The middle of the window: the canvas, tied to the run and the selection."""

from collections.abc import Mapping

from PySide6.QtGui import QAction
from PySide6.QtWidgets import QToolButton, QWidget

from netloupe.engine import Phase, Step
from netloupe.gui.graph.bar import GraphBar
from netloupe.gui.graph.canvas import Canvas
from netloupe.gui.graph.display import Box, Display
from netloupe.gui.graph.scene import Marks, boxes_of_steps, costs_of
from netloupe.gui.look.widgets import column, row
from netloupe.gui.state.selection import node_of
from netloupe.gui.state.workspace import Workspace


class GraphPanel(QWidget):
    def __init__(self, workspace: Workspace, actions: Mapping[str, QAction]) -> None:
        super().__init__()
        self._workspace = workspace
        self._followed: Step | None = None
        self._own_boxes: Mapping[int, int] = {}
        self.canvas, self.bar = Canvas(), GraphBar(workspace, actions)
        tools = [QToolButton() for _ in range(3)]
        for tool, command in zip(tools, ("zoom-in", "zoom-out", "fit"), strict=True):
            tool.setDefaultAction(actions[command])
        self.canvas.setLayout(row(column(None, *tools, spacing=4), None, margins=(12, 12, 12, 12)))

        self.setLayout(column(self.bar, self.canvas, spacing=0, grow=1))

        self.canvas.picked.connect(self._pick)
        self.canvas.opened.connect(workspace.open_subgraph)
        workspace.diagram.laid_out.connect(self._laid_out)
        workspace.diagram.typed.connect(self._mark)
        workspace.document.changed.connect(self._mark)
        workspace.debugger.progressed.connect(self._follow_cursor)
        workspace.selection.changed.connect(self._follow_selection)

    def _laid_out(self) -> None:
        diagram, had_backward = self._workspace.diagram, bool(self._own_boxes)
        self._own_boxes = boxes_of_steps(diagram.scene.display, diagram.extended) if diagram.scene else {}
        self.canvas.show_scene(diagram.scene)
        self._follow_selection()
        if self._own_boxes and not had_backward:
            marks, boxes = self.canvas.marks, self._own_boxes.values()
            marked = (box for box in boxes if box in (marks.selected_box, marks.next_box))
            self.canvas.reveal(next(marked, min(boxes)))
        elif had_backward and not self._own_boxes and self.canvas.marks.selected_box is None:
            self.canvas.reveal(self.canvas.marks.next_box or 0)

    def _pick(self, box: Box, weight: str | None) -> None:
        if box.node and not weight:
            self._workspace.select_node(box.node)
        else:
            self._workspace.select_value(weight or box.value, box.node)

    def _follow_cursor(self) -> None:
        self._mark()
        run = self._workspace.debugger.run
        step, self._followed = self._followed, run.next_step if run else None
        # Once the backward pass is over, what matters is the selection, not the update that may never be taken.
        at_rest = run and run.cursor == run.end_of(Phase.BACKWARD)
        if step is not self._followed and not at_rest and self.canvas.marks.next_box is not None:
            self.canvas.reveal(self.canvas.marks.next_box)

    def _follow_selection(self) -> None:
        self._mark()
        if self.canvas.marks.selected_box is not None:
            self.canvas.reveal(self.canvas.marks.selected_box)

    def _mark(self) -> None:
        workspace, scene = self._workspace, self.canvas.scene
        model, key, driver = workspace.document.model, workspace.selection.key, workspace.debugger.driver
        if not (scene and model and scene is workspace.diagram.scene):
            return
        # A node with a subgraph is one step, so there is no run to show inside it.
        run = None if workspace.diagram.trail else workspace.debugger.run
        costs, step = costs_of(run, scene.display, self._own_boxes) if run else {}, run.next_step if run else None
        next_box, label = self._next(step, scene.display) if step else (None, "")
        if run and (own_box := self._own_boxes.get(run.cursor)) is not None:
            next_box, label = own_box, "next"
        has_own_row = key and self._own_boxes and key.kind in ("saved", "next", "updated", "target")
        marks = Marks(
            types=workspace.diagram.types,
            edited=set(model.edited),
            missing=set(model.missing_weights),
            supplied=driver.supplied if driver else (),
            costs=costs,
            slowest=max((cost.forward + cost.backward for cost in costs.values()), default=0),
            selected_box=self._selected_box(scene.display),
            selected_value=str(key) if has_own_row else key.name if key else None,
            next_box=next_box,
            next_row=step.name if step and step.phase is Phase.UPDATE and not self._own_boxes else None,
            next_label=label,
        )
        self.canvas.show_marks(marks)

    def _selected_box(self, display: Display) -> int | None:
        selection, run = self._workspace.selection, self._workspace.debugger.run
        if self._own_boxes and run and (key := selection.key):
            number = run.step_of(key._replace(kind="next") if key.kind == "saved" else key)
            # A click on an added node selects it, though a later one may make the array that it shows.
            if (
                number is not None
                and number in self._own_boxes
                and (self._workspace.selected_node or not selection.node)
            ):
                return self._own_boxes[number]
        if selection.node:
            return display.box_of_node.get(selection.node.name)
        return display.box_of_input.get(selection.key.name) if selection.key else None

    def _next(self, step: Step, display: Display) -> tuple[int | None, str]:
        graph = self._workspace.document.graph
        if not (graph and (node := node_of(step, graph))):
            return next((display.box_of_output.get(key.name) for key in step.reads), None), "next: loss"
        box = display.box_of_node[node.name]
        if step.phase is not Phase.FORWARD:
            return box, f"next: {step.phase}"
        return box, "next" if display.boxes[box].node is node else f"next: {node.op}"
