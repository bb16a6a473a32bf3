"""The middle of the window: the canvas, tied to the run and the selection."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

from PySide6.QtGui import QAction
from PySide6.QtWidgets import QWidget

from netloupe.engine import Phase
from netloupe.engine.model.outline import Group
from netloupe.engine.model.repeats import Stack
from netloupe.engine.running.steps import Step
from netloupe.gui.graph_layout.marks import Marks
from netloupe.gui.graph_layout.scene import Hit
from netloupe.gui.graph_view.annotations import Annotator
from netloupe.gui.graph_view.bar import GraphBar
from netloupe.gui.graph_view.canvas import Canvas
from netloupe.gui.graph_view.export import export_scene
from netloupe.gui.graph_view.finder import Finder
from netloupe.gui.graph_view.legend import Legend
from netloupe.gui.graph_view.marking import marked, selected_name
from netloupe.gui.graph_view.rail import Rail
from netloupe.gui.state.requests import SURGERY
from netloupe.gui.state.workspace import Workspace
from netloupe.gui.widgets import theme
from netloupe.gui.widgets.controls import Commands, column, connect_all, offer, row

CONTEXT_MENU: Commands = (
    *(("Edit the graph", SURGERY), "cut-part", "cut-divergence", None),
    *("fold", "inner-values", "enter", "supply", "copy-name", None),
    *("breakpoint", "run-to", "node-float32", "node-float16", None),
    *("trace-upstream", "trace-downstream", None),
    *("fold-all", "unfold-all", "stack", "fit", "export-graph"),
)
"""Command ids. None is a separator, and what is not enabled is left out."""


class GraphPanel(QWidget):
    def __init__(self, workspace: Workspace, actions: Mapping[str, QAction]) -> None:
        super().__init__()
        self._workspace = workspace
        self._drawn: object = None
        self._followed: Step | None = None
        self._picking = self._seeking = self._had_backward = False
        """Whether the selection comes from the canvas; and whether groups are unfolding to show it."""
        self._annotator, self._exports = Annotator(workspace), workspace.workers.queue("pictures")
        self.canvas, self.bar = Canvas(), GraphBar(workspace, actions)
        self.finder = Finder(workspace, self._annotator, actions)
        self.legend, self.rail = Legend(), Rail(self.canvas, actions)
        middle = row(self.canvas, self.rail, spacing=0, grow=0)
        self.setLayout(column(self.bar, self.finder, self.legend, middle, spacing=0, grow=3))

        self.canvas.picked.connect(self._pick)
        self.canvas.added.connect(self._add)
        self.canvas.removed.connect(actions["remove-node"].trigger)
        self.canvas.toggled.connect(self._toggle)
        self.canvas.opened.connect(self._open)
        self.canvas.walked.connect(self.walk)
        self.canvas.menu_wanted.connect(partial(offer, self, actions, CONTEXT_MENU))
        self.finder.closed.connect(self.canvas.setFocus)
        workspace.diagram.laid_out.connect(self._laid_out)
        connect_all(self._mark, workspace.diagram.typed, workspace.document.changed, self._annotator.changed)
        connect_all(self._mark, workspace.debugger.breakpoints.changed, workspace.debugger.altered)
        connect_all(self._follow_cursor, workspace.debugger.progressed, workspace.frames.changed)
        workspace.selection.changed.connect(self._follow_selection)
        connect_all(self._show_legend, workspace.diagram.restyled, workspace.diagram.laid_out, self._annotator.changed)

    @property
    def group_at_hand(self) -> Group | None:
        """The selected group, or else the one that hides or frames the selected node."""
        scene, box = self.canvas.scene, self.canvas.marks.selected_box
        if scene and box is not None:
            return self.canvas.marks.selected_block or scene.display.boxes[box].group or scene.display.boxes[box].frame
        return self._workspace.selection.group if scene else None

    def fold(self) -> None:
        if group := self.group_at_hand:
            self._toggle(group)

    def walk(self, across: int, down: int) -> None:
        if not ((scene := self.canvas.scene) and scene.display.boxes):
            return
        box, group = self.canvas.marks.selected_box, self._workspace.selection.group
        if box is not None and across and (block := self._block_beside(scene.display.boxes[box].blocks, across)):
            self._pick(Hit(group=block))
            return
        if box is not None:
            box = scene.beside(box, across, down)
        elif group and (area := scene.area_of(group)):
            box = scene.nearest((area[0] + area[2]) / 2, area[1])
        else:
            box = scene.nearest(self.canvas.view.center().x(), self.canvas.view.center().y())
        if box is not None:
            self._pick(Hit(scene.display.boxes[box], group=scene.display.boxes[box].group))
            self.canvas.reveal(box)

    def export(self, path: Path) -> None:
        """All of the graph, as it is folded and coloured now."""
        if scene := self.canvas.scene:
            marks = replace(
                self.canvas.marks,
                also_selected=(),
                selected_box=None,
                selected_group=None,
                selected_value=None,
                next_box=None,
                selected_block=None,
                next_block=None,
            )
            colours, inputs = theme.current(), self._workspace.files_read
            self._exports.submit(
                lambda _: export_scene(scene, marks, colours, path, inputs),
                lambda _: self._workspace.news.emit(f"Saved {path.name}"),
                activity=f"Drawing {path.name}",
            )

    def _block_beside(self, blocks: Sequence[Group], across: int) -> Group | None:
        """Left and Right go along the bars of a stack, and then out of it."""
        chosen = self.canvas.marks.selected_block
        place = blocks.index(chosen) + across if chosen in blocks else min(0, across)
        return blocks[place] if 0 <= place < len(blocks) else None

    def _toggle(self, group: Group) -> None:
        """A stack opens its first block, which stands for them all."""
        if isinstance(group, Stack):
            if self._workspace.selection.group is group:
                self._pick(Hit(group=group.blocks[0]))
            group = group.blocks[0]
        self._workspace.diagram.toggle_group(group)

    def _laid_out(self) -> None:
        diagram, canvas = self._workspace.diagram, self.canvas
        fresh, has_backward = canvas.scene is None, bool(diagram.added_steps)
        is_edited, self._drawn = self._drawn is not diagram.graph, diagram.graph
        canvas.show_scene(diagram.scene, diagram.pivot)
        self._mark()
        if diagram.scene and has_backward and not self._had_backward:
            first = diagram.scene.display.box_of_node[diagram.outlines[1].nodes[0].name]
            marks = (canvas.marks.selected_box, canvas.marks.next_box)
            canvas.reveal(next((box for box in marks if box is not None and box >= first), first))
        elif fresh:
            self._follow_selection()
            is_unmarked = canvas.marks.selected_box is None or self._workspace.selection.in_passing
            if diagram.trail and is_unmarked and canvas.marks.next_box is not None:
                canvas.reveal(canvas.marks.next_box)
        elif self._seeking or is_edited or self._had_backward != has_backward:
            self._reveal_selection()
        elif diagram.scene and diagram.pivot and not canvas.place_of(diagram.pivot).intersects(canvas.rect().toRectF()):
            canvas.reveal(diagram.pivot)
        self._seeking, self._had_backward = self._seeking and fresh, has_backward

    def _pick(self, hit: Hit) -> None:
        """What is picked here is in sight, so nothing unfolds for it. A stub, though, leads to its source."""
        workspace, box = self._workspace, hit.box
        self._picking = bool(box or hit.group)
        if hit.group:
            workspace.select_node(hit.group.nodes[-1])
            workspace.selection.widen_to(hit.group)
        elif box and box.node and not hit.value:
            workspace.select_node(box.node)
        elif value := hit.value or (box and box.value):
            workspace.select_value(value, box.node if box else None)
        self._picking = False

    def _add(self, hit: Hit, all_the_way: bool) -> None:
        nodes, graph = hit.group.nodes if hit.group else hit.box.nodes if hit.box else (), self._workspace.diagram.graph
        if nodes and graph:
            self._picking = True
            self._workspace.selection.extend(graph, nodes, all_the_way=all_the_way)
            self._picking = False

    def _open(self) -> None:
        if (node := self._workspace.selected_node) and node.subgraphs and not self._workspace.selection.group:
            self._workspace.open_subgraph()
        else:
            self.fold()

    def _follow_cursor(self) -> None:
        run = self._workspace.diagram.run
        if self._workspace.debugger.is_catching_up:  # The edit stays in view.
            self._followed = run.next_step if run else None
        step, self._followed = self._followed, run.next_step if run else None
        self._mark()  # Only now, or the run could move on in between, and its step be taken for followed.
        # Once the backward pass is over, what matters is the selection, not the update that may never be taken.
        # Nor should a model open at the host of its first constant.
        if run and step is not self._followed and (step or run.cursor):
            at_fault = (found := self._workspace.debugger.paused) and found.spot
            if run.cursor != run.end_of(Phase.BACKWARD) and self.canvas.marks.next_box is not None and not at_fault:
                self.canvas.reveal(self.canvas.marks.next_box)
            elif self.canvas.marks.selected_box is not None:
                self.canvas.reveal(self.canvas.marks.selected_box)

    def _follow_selection(self) -> None:
        self._mark()
        if self._picking:
            return
        name = None if self._workspace.selection.in_passing else selected_name(self._workspace)
        if name and self._workspace.diagram.unfold_to(name):
            self._seeking = True
        else:
            self._reveal_selection()

    def _reveal_selection(self) -> None:
        """What a step has selected does not push the next node aside, unless it holds a NaN."""
        canvas, marks = self.canvas, self.canvas.marks
        if marks.selected_box is None:
            return
        was_seen = marks.next_box is not None and canvas.place_of(marks.next_box).intersects(canvas.rect().toRectF())
        canvas.reveal(marks.selected_box)
        has_priority = not self._workspace.selection.in_passing or marks.selected_box in marks.non_finite
        if marks.next_box is not None and was_seen and not has_priority:
            canvas.reveal(marks.next_box)

    def _show_legend(self) -> None:
        """It does not wait for the numbers, or the canvas would jump at each new layout."""
        self.legend.setVisible(self._workspace.diagram.colouring is not None)
        self.legend.show_heat(self._annotator.annotations.marks.heat)

    def _mark(self) -> None:
        workspace, scene, annotations = self._workspace, self.canvas.scene, self._annotator.annotations
        if scene and workspace.document.model and scene is workspace.diagram.scene:
            group = self.group_at_hand
            self.canvas.show_marks(
                marked(workspace, scene.display, annotations.marks if annotations.scene is scene else Marks())
            )
            if (group is None) != (self.group_at_hand is None):
                workspace.adjusted.emit()
