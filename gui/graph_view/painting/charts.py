"""The chart on a stack: a bar for each block, which also shows the cursor, the selection and breakpoints."""

import math
from collections.abc import Sequence

from PySide6.QtCore import QRectF

from netloupe.engine.model.outline import Group
from netloupe.gui.graph_layout.scene import CHART_INSET, HEADER, ROW, bars_of
from netloupe.gui.graph_view.painting.tools import PaintContext, blend

LEAST_HEIGHT, WIDEST_BAR, LINEAR_SPAN = 2, 26, 100


class Charts(PaintContext):
    def chart(self, blocks: Sequence[Group], place: QRectF, quiet: str) -> None:
        theme, marks, chart = self.theme, self.marks, self.marks.chart
        known = chart.figures if chart else {}
        figures = [known[block] for block in blocks if block in known]
        low, high = min(filter(None, figures), default=0), max(figures, default=0)
        is_log = bool(chart and chart.colouring.logarithmic and high > LINEAR_SPAN * low)
        self.plate(QRectF(place.left() + 8, place.top() + HEADER - 2, place.width() - 16, 1), theme.border, 0)
        plot = place.adjusted(CHART_INSET, HEADER + ROW + 3, -CHART_INSET, -13)
        self._caption(blocks, figures, is_log, plot.translated(0, -ROW), quiet)
        bars = bars_of(blocks)
        step = plot.width() / len(bars)
        width = min(WIDEST_BAR, max(0.75 * step, step - 3))
        for number, members in enumerate(bars):
            middle, found = plot.left() + (number + 0.5) * step, [known[each] for each in members if each in known]
            slot, figure = QRectF(middle - width / 2, plot.top(), width, plot.height()), max(found, default=0)
            share = figure and (math.log(10 * figure / low, 10 * high / low) if is_log else figure / high)
            ink = self._ink(members)
            self.plate(slot, blend(theme.card, ink or theme.muted, 0.35 if ink else 0.12), 1.5)
            if found:
                slot.setTop(slot.bottom() - max(LEAST_HEIGHT, share * slot.height()))
                self.plate(slot, ink or theme.muted, 1.5)
            if stops := [marks.block_breakpoints[each] for each in members if each in marks.block_breakpoints]:
                dot = QRectF(middle - 3, plot.bottom() + 3, 6, 6)
                self.plate(dot, theme.error if any(stops) else theme.card, 3, theme.error)

    def _ink(self, blocks: Sequence[Group]) -> str | None:
        if self.marks.next_block in blocks:
            return self.theme.attention
        if self.marks.selected_block in blocks:
            return self.theme.accent
        return (
            self.theme.error
            if self.marks.chart and any(each in self.marks.chart.non_finite for each in blocks)
            else None
        )

    def _caption(self, blocks: Sequence[Group], figures: list[float], is_log: bool, line: QRectF, quiet: str) -> None:
        if not (chart := self.marks.chart):
            return
        colouring, chosen, middle = chart.colouring, self.marks.selected_block, line.top() + ROW / 2 - 2
        if not figures:
            self.text(line.left(), middle, line.width(), f"{colouring.title}: {colouring.absence}", 10, quiet)
            return
        if chosen and chosen in blocks and chosen in chart.figures:
            text, ink = f"{'.'.join(chosen.path[-2:])}: {colouring.text(chart.figures[chosen])}", self.theme.text
        else:
            text, ink = " to ".join(dict.fromkeys(map(colouring.text, (min(figures), max(figures))))), quiet
        used = self.text(line.right(), middle, -0.7 * line.width(), text, 10, ink, among=())
        self.text(line.left(), middle, line.width() - used - 8, colouring.title + " (log)" * is_log, 10, quiet)
