"""The page of an output's scores: classes by name, or a language model's likeliest tokens."""

import math
from collections.abc import Mapping
from weakref import ref

import numpy as np
from PySide6.QtGui import QAction
from PySide6.QtWidgets import QWidget

from netloupe.engine.arrays import Array
from netloupe.engine.viewing.ranking import best, probabilities
from netloupe.gui.inspector.focus import Focus
from netloupe.gui.inspector.outputs.bars import Bar, Bars
from netloupe.gui.inspector.outputs.meanings import Scores
from netloupe.gui.inspector.outputs.sentence import Sentence
from netloupe.gui.state.workspace import Workspace
from netloupe.gui.widgets.controls import Line, column, command_button, row, spin_box
from netloupe.gui.widgets.wording import number_text
from netloupe.io.inputs.continuing import continued

LISTED = 100
HOW = {"softmax": "The softmax of the scores", "sigmoid": "The sigmoid of each score", None: "As the model gives them"}


def percent_text(probability: float) -> str:
    """Neither 0 % nor 100 % unless it is."""
    if math.isnan(probability):
        return "NaN"
    if 0.9999 < probability < 1:
        return "> 99.99 %"
    return "< 0.01 %" if 0 < probability < 0.0001 else f"{100 * probability:.2f} %"


class ScoresPage(QWidget):
    """Its row and its choice are the crosshair's, so F4 explains what is picked here."""

    def __init__(self, workspace: Workspace, focus: Focus, actions: Mapping[str, QAction]) -> None:
        super().__init__()
        self._workspace, self._focus = workspace, focus
        self._scores: Scores | None = None
        self._seen: object = None
        self.sentence, self.bars = Sentence("The text. Arrows pick a position", 4), Bars("The likeliest", "accent")
        self.caption, self.note = Line(role="muted"), Line(role="caption")
        self.sample = spin_box("Row of the batch", 0, 0, 0)
        self.sample.setPrefix("row ")
        self.append, self.take_back, self.labels = (
            command_button(text, actions[id], "small")
            for id, text in {
                "append-token": "Append and run",
                "take-back-token": "Take back",
                "choose-labels": "Labels file…",
            }.items()
        )
        above, below = (
            row(self.caption, self.sample, grow=0),
            row(self.append, self.take_back, self.labels, None),
        )
        self.setLayout(column(self.sentence, above, self.bars, self.note, below, margins=(14, 8, 14, 8), grow=2))
        self.sentence.picked.connect(self._go_to_row)
        self.sample.valueChanged.connect(lambda number: self._go_to_row(number) if number != self.row else None)
        self.bars.picked.connect(lambda index: focus.move({self._scores.axis: index}) if self._scores else None)
        self.bars.activated.connect(self.append_token)
        focus.moved.connect(self._refresh)

    @property
    def row(self) -> int:
        if not ((scores := self._scores) and (reading := self._focus.reading) and len(scores.rows) > 1):
            return 0
        return int(np.ravel_multi_index(self._focus.position[:-1], reading.axes.shape[:-1])) % len(scores.rows)

    @property
    def can_append(self) -> bool:
        return bool(self._scores and self._scores.predicts_next and self._workspace.feeder.feeds.text)

    def show_meaning(self, scores: Scores | None) -> None:
        """Other inputs bring the crosshair to the winner: of a language model, after the text's last token."""
        self._scores, fed = scores, self._workspace.feeder.inputs
        if scores and fed and self._seen != (seen := (ref(fed), scores.rows.shape)):
            self._seen = seen
            self._go_to_row(len(fed.encoding.ids) - 1 if scores.predicts_next and fed.encoding else 0)
        self._refresh()

    def append_token(self) -> None:
        """The chosen one, after the position on show. What followed that is dropped."""
        workspace, fed = self._workspace, self._workspace.feeder.inputs
        if self.can_append and (scores := self._scores) and fed and (text := fed.feeds.text) and fed.encoding:
            kept = self.row + 1 if len(scores.rows) > 1 else len(fed.encoding.ids)
            workspace.feed_text(continued(fed.model, text, kept, self._focus.position[scores.axis]))

    def _go_to_row(self, number: int) -> None:
        if (scores := self._scores) and (reading := self._focus.reading):
            number = min(number, len(scores.rows) - 1)
            place = np.unravel_index(number, reading.axes.shape[:-1]) if len(scores.rows) > 1 else ()
            self._focus.move({**dict(enumerate(map(int, place))), scores.axis: best(scores.rows[number], 1)[0]})

    def _refresh(self) -> None:
        if not ((scores := self._scores) and (reading := self._focus.reading) and reading.meaning is scores):
            return
        number, chosen, text = self.row, self._focus.position[scores.axis], self._workspace.feeder.feeds.text
        values, is_one = scores.rows[number], len(scores.rows) == 1
        shares = probabilities(values, scores.activation)
        self._list(scores, values, shares, chosen)
        self.sentence.show_tokens(scores.tokens, None if is_one else number)
        self.sample.setMaximum(len(scores.rows) - 1)
        self.sample.setValue(number)
        self.sample.setVisible(not (is_one or scores.tokens))
        token = f"“{scores.tokens[-1 if is_one else number].label}”" if scores.tokens else ""
        if scores.predicts_next:
            self.caption.setText(f"Likeliest after {token}")
        else:
            self.caption.setText(f"Likeliest at {token}" if token and not is_one else f"Likeliest of {len(values):,}")
        self.note.setText(HOW[scores.activation] if scores.has_probabilities else "These are no probabilities")
        goes_on = scores.predicts_next and not is_one and number + 1 < len(scores.tokens)
        if goes_on and (after := scores.tokens[number + 1]).id < len(values):
            place = np.count_nonzero(values > values[after.id]) + 1
            self.note.setText(
                f"The text has “{after.label}” next: {percent_text(shares[after.id])}, in place {place:,}"
            )
        is_inside = goes_on and bool(
            (fed := self._workspace.feeder.inputs) and fed.encoding and number + 1 < len(fed.encoding.ids)
        )
        self.append.setText("Replace the rest and run" if is_inside else "Append and run")
        self.append.setVisible(self.can_append)
        self.take_back.setVisible(bool(self.can_append and text and text.appended))
        self.labels.setVisible(not scores.is_vocabulary)

    def _list(self, scores: Scores, values: Array, shares: Array, chosen: int) -> None:
        """The crosshair's is listed, however unlikely."""
        bars = []
        for index in dict.fromkeys((*best(values, LISTED), chosen)):
            share = float(shares[index]) if scores.has_probabilities else math.nan
            figures = percent_text(share) if scores.has_probabilities else "", number_text(float(values[index]), 5)
            name = scores.name_of(index) if scores.name_of else f"class {index}"
            bars.append(Bar(index, (name, *figures, str(index)), share))
        first, last = ("Token", "Id") if scores.is_vocabulary else ("Class", "Index")
        self.bars.show_bars((first.upper(), "PROBABILITY", "SCORE", last.upper()), bars, chosen)
