"""The Repair panel: the layers by what they cost the outputs, ticks to restore them, and what that gains."""

import math
from collections.abc import Mapping, Sequence
from itertools import accumulate

from PySide6.QtGui import QAction
from PySide6.QtWidgets import QWidget

from netloupe.engine.repairing.account import added_text, gain_text, share_text
from netloupe.engine.repairing.search import USUAL_COUNT, USUAL_SNR, Sensitivity
from netloupe.engine.wording import counted
from netloupe.gui.debugging.size_curve import SizeCurve
from netloupe.gui.graph_layout.colourings import COLOURINGS
from netloupe.gui.state.workspace import Workspace
from netloupe.gui.widgets.controls import (
    Hint,
    Paragraph,
    button,
    column,
    command_button,
    connect_all,
    frame,
    menu_button,
    row,
    spin_box,
    stack,
)
from netloupe.gui.widgets.sheet import Column, Sheet
from netloupe.gui.widgets.wording import tooltip

PURPOSE = (
    "Find the layers of a quantised or float16 model that hurt its outputs, restore them, and save the mixed model."
)
BY_DAMAGE = next(each for each in COLOURINGS if each.id == "damage")
MORE = ("repair-untick", "repair-samples", "repair-present", None, "repair", "end-repair")
SHARE_TIP = "Its part of the error at the outputs. It is measured with only this layer quantised"
GAIN_TIP = "What the outputs gain if this layer alone is restored. Later layers then round anew, so part of it is luck"


class RepairPanel(QWidget):
    def __init__(self, workspace: Workspace, actions: Mapping[str, QAction]) -> None:
        super().__init__()
        self._workspace, self._repairing = workspace, (repairing := workspace.repairing)
        self.account, self.curve = Paragraph(least_width=100), SizeCurve()
        self.caveat = Paragraph(role="attention", least_width=100)
        self.sheet = Sheet("Layers", self._columns())
        self.count = spin_box("Number of layers to restore", 0, 1 << 20, USUAL_COUNT)
        self.snr = spin_box("Accuracy to reach, in decibels", 0, 200, int(USUAL_SNR))
        self.snr.setSuffix(" dB")
        for each in (self.count, self.snr):
            each.setFixedWidth(62)
        self.best = button("Restore the worst", lambda: repairing.tick_best(self.count.value()), "small")
        self.best.setToolTip("Tick this many layers: the first of the list, or others if together they help more")
        self.fewest = button("Or enough for", lambda: repairing.tick_fewest(self.snr.value()), "small")
        self.fewest.setToolTip("Tick the fewest layers that bring the outputs to this accuracy")
        self.save = command_button("Save…", actions["repair-save"], "small-primary")
        self.more = menu_button("More", actions, MORE, "small-menu")
        ways = row(self.best, self.count, self.fewest, self.snr, None, self.save, self.more, spacing=4)
        offers = [command_button("With the other model…", actions["repair"], "small-primary")]
        offers.append(command_button("Make it float16", actions["repair-float16"], "small"))
        self._hint, self._offers = Hint(PURPOSE), frame("", row(None, *offers, None))
        (both := row(self.sheet, self.curve, spacing=10)).setStretch(0, 7)
        both.setStretch(1, 3)
        found = column(self.caveat, self.account, ways, both, margins=(12, 6, 8, 0), spacing=3, grow=3)
        self._stack = stack(frame("", column(None, self._hint, self._offers, None)), frame("", found))
        self.setLayout(self._stack)
        self.sheet.chosen.connect(self._go)
        self.sheet.ticked.connect(lambda damage: repairing.tick(repairing.ticked ^ {damage.layer.name}))
        self.curve.picked.connect(lambda mixed: repairing.tick(mixed.restored))
        repairing.changed.connect(self._refresh)
        repairing.ranked.connect(self._show_ranking)
        connect_all(self._await_first, repairing.started, workspace.feeder.switched)
        repairing.started.connect(self._run_on)
        self._is_first, self._offered = False, USUAL_COUNT

    def _run_on(self) -> None:
        """So that a chosen layer has values to show. A fault that has paused the run stays on show."""
        if not (debugger := self._workspace.debugger).paused:
            debugger.complete_forward()

    def _await_first(self) -> None:
        self._is_first = True

    def _show_ranking(self) -> None:
        repair, workspace = self._repairing.repair, self._workspace
        self.sheet.fill(repair.ranking if repair else [])
        if repair:
            is_untouched = self.count.value() == self._offered
            self.count.setMaximum(len(repair.layers))
            if is_untouched:
                self._offered = _worst_count(repair.ranking)
                self.count.setValue(self._offered)
            workspace.diagram.colour_by(BY_DAMAGE)
            if self._is_first:  # After an edit, the selection is the user's.
                self._is_first = False
                self.sheet.select(lambda each: each is repair.ranking[0])
                self._go(repair.ranking[0])
            caveat = inputs.caveat if (inputs := workspace.feeder.inputs) and not self._repairing.folder else ""
            self.caveat.setText(f"{caveat}. The ranking depends on the input.")
            self.caveat.setVisible(bool(caveat))
        elif workspace.diagram.colouring is BY_DAMAGE:
            workspace.diagram.colour_by(None)

    def _refresh(self) -> None:
        repairing, repair, mixed = self._repairing, self._repairing.repair, self._repairing.mixed
        self._hint.setText("Measuring each layer at the outputs…" if repairing.other else PURPOSE)
        self._offers.setVisible(not repairing.other)
        self._stack.setCurrentIndex(repair is not None)
        self.curve.show_mixtures(repairing.curve, mixed)
        if repair:
            if mixed:
                self.account.setText(" ".join([repair.account(mixed), *repair.notes]))
            else:  # Of the same height, so that the rows stay under the pointer.
                self.account.setMinimumHeight(self.account.height() if self.account.text() else 0)
                self.account.setText(f"Measuring with {counted(len(repairing.ticked), 'layer')} restored…")
            self.account.setToolTip(tooltip(f"Quantised: {repair.titles[0]}\nOriginal: {repair.titles[1]}"))
            self.sheet.viewport().update()

    def _go(self, damage: Sensitivity) -> None:
        if graph := self._workspace.document.graph:
            nodes = [graph.by_name[name] for name in self._repairing.nodes_of(damage.layer) if name in graph.by_name]
            if node := next((each for each in nodes if each.name.startswith(damage.layer.name)), None) or next(
                reversed(nodes), None
            ):
                self._workspace.select_node(node)

    def _columns(self) -> list[Column[Sensitivity]]:
        repairing = self._repairing

        def gain(damage: Sensitivity) -> float | None:
            return repairing.gains.get(damage.layer.name)

        return [
            Column(
                "RESTORE",
                lambda each: each.layer.name,
                tip="Tick a layer, or press Space, to put the float model's version in its place",
                checked=lambda each: each.layer.name in repairing.ticked,
            ),
            Column("SHARE", share_text, 52, lambda each: -each.snr, tip=SHARE_TIP),
            Column("GAIN", lambda each: gain_text(gain(each)), 58, gain, lambda _: "muted", GAIN_TIP),
            Column("SIZE", added_text, 64, lambda each: each.added_bytes, lambda _: "muted", "What restoring it adds"),
        ]


def _worst_count(ranking: Sequence[Sensitivity]) -> int:
    """How many layers make half of the error, or NaN. A fixed number would be most of a small model."""
    totals = accumulate(each.share for each in ranking)
    half = next((count for count, total in enumerate(totals, 1) if total >= 0.5), 1)
    return max(min(half, USUAL_COUNT), sum(each.snr == -math.inf for each in ranking))
