"""The text that was fed, in which a token can be picked and each can have a colour."""

from bisect import bisect_right
from collections.abc import Sequence

import numpy as np
from PySide6.QtCore import QEvent, QPoint, QSize, Qt, QTimer, Signal
from PySide6.QtGui import QColor, QHelpEvent, QKeyEvent, QMouseEvent, QTextCharFormat, QTextCursor
from PySide6.QtWidgets import QPlainTextEdit, QSizePolicy, QTextEdit, QToolTip

from netloupe.engine.arrays import Array
from netloupe.gui.inspector.outputs.tokens import Token
from netloupe.gui.widgets import theme
from netloupe.gui.widgets.wording import joined, number_text, tooltip

STEPS = {Qt.Key.Key_Left: -1, Qt.Key.Key_Right: 1, Qt.Key.Key_Home: -(1 << 30), Qt.Key.Key_End: 1 << 30}
STRONGEST = 0.8


class Sentence(QPlainTextEdit):
    picked = Signal(int)

    def __init__(self, name: str, most_lines: int, pixels: int = 14) -> None:
        super().__init__(readOnly=True, undoRedoEnabled=False)
        self.setAccessibleName(name)
        self.setFont(theme.font(pixels))
        self.setTextInteractionFlags(Qt.TextInteractionFlag.NoTextInteraction)
        self.setFocusPolicy(Qt.FocusPolicy.StrongFocus)
        self.setSizePolicy(QSizePolicy.Policy.Expanding, QSizePolicy.Policy.Fixed)
        self.viewport().setCursor(Qt.CursorShape.PointingHandCursor)
        self.tokens: Sequence[Token] = ()
        self.current: int | None = None
        self.weights: Array | None = None
        self._spans: list[tuple[int, int]] = []
        self._most_lines = most_lines
        self.document().documentLayout().documentSizeChanged.connect(self._regrow)

    def show_tokens(self, tokens: Sequence[Token], current: int | None, weights: Array | None = None) -> None:
        """The largest of the `weights` has the full colour, and zero has none."""
        if tokens != self.tokens:
            self.tokens, self._spans = tokens, []
            self.clear()
            cursor = self.textCursor()
            cursor.beginEditBlock()
            for token in tokens:
                cursor.insertText(token.gap)
                start = cursor.position()
                cursor.insertText(token.text)
                self._spans.append((start, cursor.position()))
            cursor.endEditBlock()
        self.current, self.weights = current, weights
        self.setVisible(bool(tokens))
        if tokens and current is not None:
            self.setTextCursor(self._cursor(self._spans[current][0], self._spans[current][0]))
        self._colour()

    def sizeHint(self) -> QSize:
        lines = min(self._most_lines, max(1, round(self.document().size().height())))
        return QSize(200, lines * (self.fontMetrics().lineSpacing() + 1) + 20)

    def minimumSizeHint(self) -> QSize:
        return QSize(100, self.fontMetrics().lineSpacing() + 20)

    def mousePressEvent(self, event: QMouseEvent) -> None:
        if self.tokens:
            self.picked.emit(self._token_at(event.position().toPoint()))

    def keyPressEvent(self, event: QKeyEvent) -> None:
        if self.tokens and (step := STEPS.get(Qt.Key(event.key()))):
            self.picked.emit(min(max((self.current or 0) + step, 0), len(self.tokens) - 1))
        else:
            event.ignore()

    def viewportEvent(self, event: QEvent) -> bool:
        if isinstance(event, QHelpEvent) and event.type() == QEvent.Type.ToolTip and self.tokens:
            token = self.tokens[number := self._token_at(event.pos())]
            weight = None if self.weights is None else number_text(float(self.weights[number]))
            text = joined(f"{number}: {token.label}", f"id {token.id}", weight)
            QToolTip.showText(event.globalPos(), tooltip(text), self)
            return True
        return super().viewportEvent(event)

    def changeEvent(self, event: QEvent) -> None:
        if event.type() == QEvent.Type.StyleChange and hasattr(self, "_spans"):
            self._colour()
        super().changeEvent(event)

    def _regrow(self) -> None:
        """The text wraps anew while its layout places it, and a layout at work takes no notice."""
        QTimer.singleShot(0, self, self.updateGeometry)

    def _token_at(self, point: QPoint) -> int:
        """Qt tells the nearest place between two letters, which may be after the one that is pointed at."""
        cursor = self.cursorForPosition(point)
        is_before = point.x() < self.cursorRect(cursor).x()
        letter = cursor.position() - (is_before != (cursor.block().textDirection() == Qt.LayoutDirection.RightToLeft))
        return max(0, bisect_right(self._spans, letter, key=lambda span: span[0]) - 1)

    def _cursor(self, start: int, end: int) -> QTextCursor:
        cursor = QTextCursor(self.document())
        cursor.setPosition(start)
        cursor.setPosition(end, QTextCursor.MoveMode.KeepAnchor)
        return cursor

    def _colour(self) -> None:
        colours, marks = theme.current(), []
        weights = np.zeros(len(self.tokens)) if self.weights is None else self.weights.astype(np.float64)
        reach = weights[np.isfinite(weights)].max(initial=0) or 1
        for number, (token, span, weight) in enumerate(zip(self.tokens, self._spans, weights, strict=True)):
            style, share = QTextCharFormat(), max(0, weight / reach)
            if self.weights is None:  # Alternate shades show where the tokens part.
                style.setBackground(QColor(colours.accent if number == self.current else colours.hover))
                style.setForeground(QColor(colours.on_accent if number == self.current else colours.text))
                if number % 2 and number != self.current:
                    style.clearBackground()
            else:
                is_fault = not np.isfinite(weight)
                style.setBackground(
                    QColor(colours.nan) if is_fault else theme.translucent(colours.time, STRONGEST * share)
                )
                style.setFontUnderline(number == self.current)
            if token.is_special and not (number == self.current or share > 0.3):
                style.setForeground(QColor(colours.muted))
            mark = QTextEdit.ExtraSelection()
            mark.cursor, mark.format = self._cursor(*span), style
            marks.append(mark)
        self.setExtraSelections(marks)
