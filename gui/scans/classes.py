"""The classes of the case on show: their colours and scores, and which of them are drawn."""

from typing import NamedTuple

from PySide6.QtWidgets import QWidget

from netloupe.engine.model.evaluation import Score
from netloupe.engine.viewing.legends import LegendEntry
from netloupe.gui.inspector.appearance import Appearance
from netloupe.gui.scans.cases import change_column
from netloupe.gui.scans.wording import dice_text
from netloupe.gui.state.segmenting import Segmenting
from netloupe.gui.widgets.controls import Paragraph, column
from netloupe.gui.widgets.sheet import Column, Sheet
from netloupe.gui.widgets.wording import joined


class ClassRow(NamedTuple):
    score: Score
    gain: float | None

    @property
    def is_absent(self) -> bool:
        return not (self.score.predicted_ml or self.score.target_ml)


class ClassList(QWidget):
    def __init__(self, segmenting: Segmenting, appearance: Appearance) -> None:
        super().__init__()
        self._segmenting, self._appearance, self._is_scored = segmenting, appearance, False
        columns: list[Column[ClassRow]] = [
            Column(
                "CLASS",
                lambda each: each.score.name,
                ink=lambda each: "muted" if each.is_absent else "text",
                swatch=lambda each: LegendEntry.of_class(each.score.label).colour,
                checked=lambda each: each.score.label not in appearance.hidden,
            ),
            Column("DICE", lambda each: dice_text(each.score.dice), 52, lambda each: each.score.dice),
            change_column(),
            Column(
                "HD95",
                lambda each: _figure(each.score.hd95),
                52,
                lambda each: each.score.hd95,
                tip="The 95th percentile of the distances between the surfaces, in millimetres",
            ),
            Column(
                "ml",
                lambda each: _figure(each.score.predicted_ml),
                56,
                lambda each: each.score.predicted_ml,
                tip="The predicted volume, in millilitres",
            ),
        ]
        self.sheet, self.details = Sheet("Classes", columns), Paragraph(role="caption")
        self.details.setContentsMargins(4, 2, 4, 6)
        self.setLayout(column(self.sheet, self.details, margins=(8, 4, 4, 0), spacing=0, grow=0))
        self.sheet.ticked.connect(lambda row: appearance.toggle_class(row.score.label))
        self.sheet.opened.connect(self._go_to_error)
        self.sheet.chosen.connect(self._describe)
        appearance.changed.connect(self.sheet.viewport().update)
        segmenting.changed.connect(self._refresh)

    def _refresh(self) -> None:
        results = self._segmenting.current
        latest, earlier = (results.latest, results.earlier) if results else (None, None)
        self._is_scored = scored = bool(results and results.case.target)
        before = {each.label: each.dice for each in earlier.scores} if earlier and scored else {}
        rows = [
            ClassRow(each, None if (was := before.get(each.label)) is None or each.dice is None else each.dice - was)
            for each in (latest.scores if latest else ())
        ]
        rows.sort(key=lambda each: each.is_absent)
        self.sheet.fill(rows, "The classes show here once this case is segmented.")
        self.sheet.show_columns((True, scored, bool(before), scored and not before, not before).__getitem__)
        self._describe()

    def _describe(self) -> None:
        if not (self._is_scored and (row := self.sheet.current)):
            has_errors = self._is_scored and self.sheet.rows
            self.details.setText("Double-click a class to go to its largest error." if has_errors else "")
            return
        volumes = f"{_figure(row.score.predicted_ml)} ml, and {_figure(row.score.target_ml)} ml in the target"
        self.details.setText(joined(volumes, None if row.score.hd95 is None else f"HD95 {_figure(row.score.hd95)} mm"))

    def _go_to_error(self, row: ClassRow) -> None:
        self._appearance.hide_classes(self._appearance.hidden - {row.score.label})
        self._appearance.set_overlay("errors")
        self._segmenting.find_largest_error(label=row.score.label)


def _figure(figure: float | None) -> str:
    return "–" if figure is None else f"{figure:,.{0 if figure >= 100 else 1 if figure >= 1 else 2}f}"
