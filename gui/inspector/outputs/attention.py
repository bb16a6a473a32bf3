"""The Attention page: a layer and a head, their matrix, and the text as one query sees it."""

import numpy as np
from PySide6.QtGui import QColor
from PySide6.QtWidgets import QWidget

from netloupe.engine import Key
from netloupe.engine.viewing.colouring import ColourScale
from netloupe.gui.inspector.appearance import palette_of
from netloupe.gui.inspector.focus import Focus
from netloupe.gui.inspector.outputs.matrix import Matrix
from netloupe.gui.inspector.outputs.meanings import Attention
from netloupe.gui.inspector.outputs.sentence import Sentence
from netloupe.gui.state.workspace import Workspace
from netloupe.gui.widgets import theme
from netloupe.gui.widgets.controls import Line, choice, column, row, spin_box


class AttentionPage(QWidget):
    """The head, the query and the key stay from one layer to the next."""

    def __init__(self, workspace: Workspace, focus: Focus) -> None:
        super().__init__()
        self._workspace, self._focus = workspace, focus
        self._attention: Attention | None = None
        self.layers, self.heads = choice("Layer", {}), choice("Head", {})
        for box in (self.layers, self.heads):
            box.setSizeAdjustPolicy(box.SizeAdjustPolicy.AdjustToContents)
        self.sample = spin_box("Row of the batch", 0, 0, 0)
        self.sample.setPrefix("row ")
        self.matrix, self.caption = Matrix(), Line(role="muted")
        self.sentence = Sentence("The keys, coloured by the query's attention. Arrows pick the query", 3)
        top = row(self.layers, self.heads, self.sample, self.caption, grow=3)
        self.setLayout(column(top, self.matrix, self.sentence, margins=(14, 8, 14, 8), grow=1))
        self.layers.activated.connect(self._go_to_layer)
        self.heads.activated.connect(self._draw)
        self.sample.valueChanged.connect(self._draw)
        self.matrix.picked.connect(self._pick)
        self.sentence.picked.connect(self._pick_token)
        focus.jumped.connect(self._follow_crosshair)

    def show_meaning(self, attention: Attention | None) -> None:
        self._attention = attention
        if not attention:
            return
        head, (batch, heads, queries, keys) = self.heads.currentIndex(), attention.heads.shape
        self.layers.clear()
        self.layers.addItems([f"layer {number}" for number in range(len(attention.layers))])
        self.layers.setCurrentIndex(attention.layers.index(attention.layer))
        self.heads.clear()
        self.heads.addItems([*(f"head {number}" for number in range(heads)), *["mean"] * (heads > 1)])
        self.heads.setCurrentIndex(head if 0 <= head < self.heads.count() else 0)
        if (queries, keys) != self.matrix.values.shape:
            self.matrix.current = queries - 1, int(attention.heads[0, 0, -1].argmax())
        self.sample.setMaximum(batch - 1)
        self.sample.setVisible(batch > 1)
        self._draw()

    def _go_to_layer(self, number: int) -> None:
        if self._attention:
            layer = self._attention.layers[number]
            self._workspace.selection.set(Key(layer.value), layer.node)

    def _draw(self) -> None:
        if not (attention := self._attention):
            return
        heads, head, reading = attention.heads[self.sample.value()], self.heads.currentIndex(), self._focus.reading
        with np.errstate(all="ignore"):
            values = heads[head] if head < len(heads) else heads.mean(0, np.float64)
        mask = reading.survey.mask.ceiling if reading and reading.survey and reading.survey.mask else None
        seen = values[np.isfinite(values) & (values > (mask or -np.inf))]
        levels = (0 if attention.are_weights else float(seen.min()), float(seen.max())) if seen.size else (0, 1)
        faults = QColor(theme.current().nan).rgb(), QColor(theme.current().infinity).rgb()
        queries, keys = (
            [each.label for each in tokens] or list(map(str, range(size)))
            for tokens, size in zip((attention.queries, attention.keys), values.shape, strict=True)
        )
        self.matrix.show_values(values, ColourScale(levels, palette_of("viridis"), faults, mask), queries, keys)
        self._pick(*self.matrix.current)

    def _pick(self, query: int, key: int) -> None:
        if not (attention := self._attention):
            return
        self.matrix.current = query, key
        self.matrix.update()
        self.caption.setText(self.matrix.text_of(query, key))
        tokens = attention.keys if attention.are_weights else ()
        self.sentence.show_tokens(
            tokens, query if attention.queries else None, self.matrix.values[query] if tokens else None
        )
        if (shape := self._own_shape()) and (head := self.heads.currentIndex()) < attention.heads.shape[1]:
            flat = np.ravel_multi_index((self.sample.value(), head, query, key), attention.heads.shape)
            self._focus.move(dict(enumerate(map(int, np.unravel_index(flat, shape)))))

    def _pick_token(self, number: int) -> None:
        """As the query, with the key that it attends to most."""
        if self._attention and self._attention.queries:
            self._pick(number, int(self.matrix.values[number].argmax()))
        else:
            self._pick(self.matrix.current[0], number)

    def _follow_crosshair(self) -> None:
        if self._attention and (shape := self._own_shape()):
            flat = np.ravel_multi_index(self._focus.position, shape)
            sample, head, query, key = map(int, np.unravel_index(flat, self._attention.heads.shape))
            self.matrix.current = query, key
            self.heads.setCurrentIndex(head)
            self.sample.setValue(sample)
            self._draw()

    def _own_shape(self) -> tuple[int, ...]:
        """Of the selected value, if that is what the matrix shows."""
        reading, attention = self._focus.reading, self._attention
        is_shown = reading and attention and reading.meaning is attention and not attention.layer.is_whole
        return reading.axes.shape if reading and is_shown else ()
