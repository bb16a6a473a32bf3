"""The histogram and statistics of the whole array."""

from PySide6.QtWidgets import QGridLayout, QWidget

from netloupe.gui.inspector.focus import Focus
from netloupe.gui.inspector.plots import Histogram
from netloupe.gui.look import theme
from netloupe.gui.look.widgets import Label, Line, column, frame
from netloupe.gui.look.wording import number_text

NAMES = ("min", "max", "mean", "std", "zeros", "NaN / Inf")


class Figures(QWidget):
    def __init__(self, focus: Focus) -> None:
        super().__init__()
        self._focus = focus
        self._histogram = Histogram()
        self._histogram.setMinimumHeight(56)
        self.setMaximumHeight(190)
        self.figures = {name: Line() for name in NAMES}
        grid = QGridLayout()
        grid.setVerticalSpacing(2)
        for place, (name, figure) in enumerate(self.figures.items()):
            figure.setFont(theme.font(12, mono=True))
            grid.addWidget(Label(name, "caption"), 0, place)
            grid.addWidget(figure, 1, place)
        self.setLayout(column(frame("rule"), column(self._histogram, grid, margins=(14, 4, 14, 10), grow=0), grow=1))
        focus.changed.connect(self._refresh)

    def _refresh(self) -> None:
        if not (reading := self._focus.reading):
            return
        summary = reading.statistics
        self._histogram.setVisible(reading.histogram is not None)
        if reading.histogram:
            self._histogram.show_bars(*reading.histogram)
        texts = [number_text(each) for each in (summary.minimum, summary.maximum, summary.mean, summary.std)]
        texts += [
            f"{number_text(100 * summary.zeros / (summary.count or 1))}%",
            f"{summary.nans} / {summary.infinities}",
        ]
        for figure, text in zip(self.figures.values(), texts, strict=True):
            figure.setText(text)
        self.figures["NaN / Inf"].set_role("error" if summary.nans or summary.infinities else "")
