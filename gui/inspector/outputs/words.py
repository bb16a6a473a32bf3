"""The Text page: the tokens that were fed, coloured by their saliency once that is asked for."""

from PySide6.QtWidgets import QWidget

from netloupe.engine.viewing.ranking import best
from netloupe.engine.wording import counted
from netloupe.gui.inspector.focus import Focus
from netloupe.gui.inspector.outputs.bars import Bar, Bars
from netloupe.gui.inspector.outputs.meanings import Words
from netloupe.gui.inspector.outputs.sentence import Sentence
from netloupe.gui.widgets.controls import Line, column
from netloupe.gui.widgets.wording import number_text


class WordsPage(QWidget):
    def __init__(self, focus: Focus) -> None:
        super().__init__()
        self._focus = focus
        self._words: Words | None = None
        self.sentence, self.bars = Sentence("The text. Arrows pick a token", 10, 17), Bars("The tokens", "time")
        self.caption = Line(role="muted")
        self.setLayout(column(self.caption, self.sentence, self.bars, margins=(14, 8, 14, 8), grow=2))
        for signal in (self.sentence.picked, self.bars.picked):
            signal.connect(lambda place: focus.move({len(focus.position) - 1: place}))
        focus.moved.connect(self._refresh)

    def show_meaning(self, words: Words | None) -> None:
        self._words, old = words, self._words
        if words and words is not old and words.saliency is not None:  # The list follows the crosshair.
            self._focus.move({len(self._focus.position) - 1: best(words.saliency, 1)[0]})
        self._refresh()

    def _refresh(self) -> None:
        if not ((words := self._words) and (reading := self._focus.reading) and reading.meaning is words):
            return
        tokens, saliency, place = words.tokens, words.saliency, self._focus.position[-1]
        self.sentence.show_tokens(tokens, place, saliency)
        if saliency is None:
            self.caption.setText(counted(len(tokens), "token"))
            bars = [Bar(at, (each.label, str(each.id), str(at)), 0) for at, each in enumerate(tokens)]
        else:
            self.caption.setText(f"How much each token moves {words.explains}")
            weights, most = saliency.tolist(), float(saliency.max()) or 1
            bars = [
                Bar(at, (tokens[at].label, number_text(weights[at], 4), str(at)), weights[at] / most)
                for at in best(saliency, len(tokens))
            ]
        self.bars.show_bars(("TOKEN", "ID" if saliency is None else "SALIENCY", "POSITION"), bars, place)
