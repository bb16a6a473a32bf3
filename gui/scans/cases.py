"""The list of cases, the worst first."""

from typing import Any

from PySide6.QtWidgets import QWidget

from netloupe.engine.pipeline.scores import mean
from netloupe.engine.wording import counted
from netloupe.gui.scans.wording import dice_text, gain_ink, gain_text, verdict
from netloupe.gui.state.cases import CaseResults
from netloupe.gui.state.segmenting import Segmenting
from netloupe.gui.widgets.controls import Paragraph, column
from netloupe.gui.widgets.sheet import Column, Sheet
from netloupe.gui.widgets.wording import joined


def change_column() -> Column[Any]:
    """For rows that have a `gain` in Dice."""
    tip = "Of the Dice, since the edit or against the other checkpoint"
    return Column(
        "CHANGE", lambda each: gain_text(each.gain), 66, lambda each: each.gain, lambda each: gain_ink(each.gain), tip
    )


class CaseList(QWidget):
    def __init__(self, segmenting: Segmenting) -> None:
        super().__init__()
        self._segmenting = segmenting
        columns: list[Column[CaseResults]] = [
            Column("CASE", lambda each: each.name, ink=self._ink),
            Column("DICE", self._state, 76, lambda each: each.dice, self._ink, "The mean over the classes"),
            change_column(),
        ]
        self.sheet, self.summary = Sheet("Cases", columns), Paragraph(role="caption")
        self.summary.setContentsMargins(4, 2, 4, 4)
        self.setLayout(column(self.sheet, self.summary, margins=(8, 4, 4, 0), spacing=0, grow=0))
        self.sheet.chosen.connect(segmenting.show)
        segmenting.changed.connect(self._refresh)

    def step(self, count: int) -> None:
        """In the order in which they are listed, and round again."""
        if (current := self._segmenting.current) in (rows := self.sheet.rows):
            self._segmenting.show(rows[(rows.index(current) + count) % len(rows)])

    def _state(self, results: CaseResults) -> str:
        if results.problem:
            return "failed"
        if self._segmenting.is_segmenting(results):
            return "running"
        if not results.latest:
            return "waiting" if self._segmenting.awaits(results) else ""
        stale = "" if results.is_of(self._segmenting.revision) else "old "
        return stale + (dice_text(results.dice) if results.case.target else "done")

    def _ink(self, results: CaseResults) -> str:
        return "error" if results.problem else "text" if results.is_of(self._segmenting.revision) else "muted"

    def _refresh(self) -> None:
        segmenting, cases = self._segmenting, self._segmenting.ranked
        self.sheet.fill(cases)
        if self.sheet.current is not segmenting.current:
            self.sheet.select(lambda each: each is segmenting.current)
        self.sheet.show_columns(lambda number: number < 2 or any(each.gain is not None for each in cases))
        fresh = [each for each in cases if each.is_of(segmenting.revision)]
        pairs = [
            (each.dice - each.gain, each.dice)
            for each in fresh
            if each.dice is not None and each.gain is not None and (each.other or not segmenting.other_title)
        ]
        before, now = (mean([pair[side] for pair in pairs]) for side in range(2))
        if before is not None and now is not None:
            text = f"Over {counted(len(pairs), 'case')}: {verdict(before, now, segmenting.other_title)}"
        else:
            dice = mean([each.dice for each in fresh])
            done = f"{len(fresh):,} of {counted(len(cases), 'case')} segmented"
            text = joined(done, None if dice is None else f"mean Dice {dice_text(dice)}")
        stale = sum(bool(each.latest) for each in cases) - len(fresh)
        self.summary.setText(text + (f"\n{stale:,} old: not segmented since the edit" if stale else ""))
