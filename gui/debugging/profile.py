"""The Profile panel: time, arithmetic and memory, by node or by operator."""

from PySide6.QtGui import QShowEvent
from PySide6.QtWidgets import QWidget

from netloupe.engine import Control, profile
from netloupe.engine.debugging.profile import ProfileRow, by_operator
from netloupe.engine.memory import size_text
from netloupe.engine.wording import counted
from netloupe.gui.state.workspace import Workspace
from netloupe.gui.widgets.controls import Line, Segments, column, connect_all, row
from netloupe.gui.widgets.sheet import FIT, Column, Sheet
from netloupe.gui.widgets.wording import amount_text, joined, number_text, time_text

COLUMNS: list[Column[ProfileRow]] = [
    Column("NAME", lambda each: each.name if each.name != each.op else f"{each.op} × {each.nodes}"),
    Column("FORWARD", lambda each: time_text(each.forward), 68, lambda each: each.forward),
    Column("BACKWARD", lambda each: time_text(each.backward) if each.backward else "", 74, lambda each: each.backward),
    Column(
        "FLOPS", lambda each: amount_text(each.flops, "").strip() if each.flops else "", 56, lambda each: each.flops
    ),
    Column(
        "GFLOP/S",
        lambda each: number_text(each.flops_a_second / 1e9) if each.flops_a_second else "",
        62,
        lambda each: each.flops_a_second,
        tip="Of the forward pass, counting the operations that a direct computation would need",
    ),
    Column("MEMORY", lambda each: size_text(each.nbytes), 64, lambda each: each.nbytes, tip="Of the outputs"),
    Column("KERNEL", lambda each: ", ".join(each.kernels), FIT, ink=lambda _: "muted"),
]


class Profile(QWidget):
    def __init__(self, workspace: Workspace) -> None:
        super().__init__()
        self._workspace, self._queue = workspace, workspace.workers.queue("profile")
        self.summary, self.sheet = Line(role="caption"), Sheet("Profile", COLUMNS)
        self.grouping = Segments({"nodes": "By node", "operators": "By operator"})
        self.setLayout(column(row(self.summary, self.grouping, grow=0), self.sheet, margins=(12, 2, 4, 0), spacing=0))
        self.sheet.chosen.connect(self._go)
        connect_all(self._measure, self.grouping.changed, workspace.debugger.changed, workspace.diagram.typed)

    def showEvent(self, event: QShowEvent) -> None:
        self._measure()

    def _measure(self) -> None:
        run, costs = self._workspace.debugger.run, self._workspace.diagram.costs
        grouped = self.grouping.value != "nodes"

        def work(_: Control) -> tuple[list[ProfileRow], str]:
            rows = profile(run, costs) if run else []
            forward, backward = sum(each.forward for each in rows), sum(each.backward for each in rows)
            totals = f"{time_text(forward)} forward", f"{time_text(backward)} backward" if backward else None
            return by_operator(rows) if grouped else rows, joined(counted(len(rows), "node"), *totals)

        def show(found: tuple[list[ProfileRow], str]) -> None:
            self.summary.setText(found[1] if found[0] else "")
            self.sheet.fill(
                found[0], "Press Continue (F5) to measure. A first pass also packs the weights, so run twice."
            )

        if self.isVisible():
            self._queue.replace(work, show)

    def _go(self, spending: ProfileRow) -> None:
        if self.grouping.value == "nodes" and (graph := self._workspace.document.graph):
            self._workspace.select_node(graph.by_name[spending.name])
