"""The highest scores of a classifier's output, each a button that puts the crosshair on it."""

from functools import partial

from PySide6.QtGui import QResizeEvent
from PySide6.QtWidgets import QSizePolicy, QWidget

from netloupe.engine.debugging.scores import LEADERS, class_of
from netloupe.gui.inspector.focus import Focus
from netloupe.gui.inspector.outputs.meanings import Scores
from netloupe.gui.widgets.controls import Label, button, button_text, connect_all, row
from netloupe.gui.widgets.wording import number_text

WIDTH_OF_CAPTION, WIDTH_OF_NAME = 66, 110


class Leaders(QWidget):
    def __init__(self, focus: Focus) -> None:
        super().__init__()
        self._focus = focus
        self.buttons = [button("", partial(self._go, rank), "segment") for rank in range(LEADERS)]
        for rank, each in enumerate(self.buttons, 1):
            each.setAccessibleName(f"Score in place {rank}")
        self.setLayout(row(Label("highest", "caption"), *self.buttons, None, margins=(14, 2, 8, 4), spacing=3))
        self.setSizePolicy(QSizePolicy.Policy.Ignored, QSizePolicy.Policy.Fixed)
        connect_all(self._refresh, focus.changed, focus.moved)

    def resizeEvent(self, event: QResizeEvent) -> None:
        self._refresh()

    def _refresh(self) -> None:
        """Those for which there is no room are left out."""
        scores = list(self._focus.reading.leaders.items()) if self._focus.reading else []
        meaning = self._focus.reading and self._focus.reading.meaning
        name_of = meaning.name_of if isinstance(meaning, Scores) else None
        room = self.width() - WIDTH_OF_CAPTION
        for rank, each in enumerate(self.buttons):
            if rank < len(scores):
                element, score = scores[rank]
                name = name_of(class_of(element)) if name_of else str(class_of(element))
                each.setText(f"{button_text(each, name, WIDTH_OF_NAME)}: {number_text(score)}")
                each.setToolTip(f"Index {class_of(element)} has {score:g}. Go to it; F4 then shows what it rests on")
                each.setChecked(element == self._focus.position)
                room -= each.sizeHint().width() + 3
            each.setVisible(rank < len(scores) and room >= 0)

    def _go(self, rank: int) -> None:
        if reading := self._focus.reading:
            self._focus.go_to(reading.key, list(reading.leaders)[rank])
