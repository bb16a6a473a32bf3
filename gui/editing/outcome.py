"""The preview: the histogram and the figures, before and after."""

from collections.abc import Callable, Mapping

import pyqtgraph
from PySide6.QtWidgets import QGridLayout, QWidget

from netloupe.engine.comparing.measures import Difference
from netloupe.engine.editing.preview import Preview
from netloupe.engine.model.statistics import Statistics
from netloupe.gui.widgets import theme
from netloupe.gui.widgets.controls import Label, column
from netloupe.gui.widgets.plot import Plot
from netloupe.gui.widgets.wording import number_text

MOST_OUTPUTS = 3
FIGURES: dict[str, Callable[[Statistics], str]] = {
    "min": lambda found: number_text(found.minimum),
    "max": lambda found: number_text(found.maximum),
    "mean": lambda found: number_text(found.mean),
    "std": lambda found: number_text(found.std),
    "zeros": lambda found: f"{found.zeros / max(1, found.count):.1%}",
    "NaN / Inf": lambda found: f"{found.nans} / {found.infinities}",
}


class Histograms(Plot):
    def __init__(self) -> None:
        super().__init__("Histogram before and after")
        self.setToolTip("How many of the selected values fall in each range, on a log scale")
        self.bars = [pyqtgraph.BarGraphItem(x=[0], width=1, height=[0], pen=pyqtgraph.mkPen(None)) for _ in range(2)]
        for each in self.bars:
            self._plot.addItem(each)
        self._plot.hideAxis("left")
        self.setMinimumHeight(150)
        self.recolour()

    def show_preview(self, preview: Preview | None) -> None:
        self._plot.setVisible(preview is not None)
        if preview:
            edges, step = preview.edges, preview.edges[1] - preview.edges[0]
            for bars, heights, width in zip(self.bars, preview.heights, (0.9, 0.45), strict=True):
                bars.setOpts(x=edges[:-1] + step / 2, width=step * width, height=heights)
            self._plot.setRange(xRange=(edges[0], edges[-1]), yRange=(0, preview.heights.max() or 1), padding=0.03)

    def recolour(self) -> None:
        super().recolour()
        self.bars[0].setOpts(brush=theme.translucent(theme.current().accent, 0.45))
        self.bars[1].setOpts(brush=theme.current().attention)


class Outcome(QWidget):
    def __init__(self) -> None:
        super().__init__()
        self.histograms, grid = Histograms(), QGridLayout()
        self.figures = {name: (Label(), Label()) for name in FIGURES}
        grid.setVerticalSpacing(2)
        grid.addWidget(Label("■ before", "before"), 1, 0)
        grid.addWidget(Label("■ after", "attention"), 2, 0)
        for place, (name, pair) in enumerate(self.figures.items(), 1):
            grid.addWidget(Label(name, "caption"), 0, place)
            grid.setColumnStretch(place, 1)
            for side, label in enumerate(pair, 1):
                label.setFont(theme.font(12, mono=True))
                grid.addWidget(label, side, place)
        grid.setColumnMinimumWidth(0, 70)
        self.setLayout(column(self.histograms, grid, grow=0))

    def show_preview(self, preview: Preview | None) -> None:
        self.histograms.show_preview(preview)
        for name, pair in self.figures.items():
            for side, label in enumerate(pair):
                label.setText(FIGURES[name](preview.statistics[side]) if preview else "–")


def outputs_text(changes: Mapping[str, Difference | None]) -> str:
    def sentence(name: str, found: Difference | None) -> str:
        if found is None:
            return f"Output '{name}' would have another shape."
        if found.faults:
            return f"Output '{name}' would gain or lose NaN or Inf at {found.faults:,} of its values."
        if not found.unequal:
            return f"Output '{name}' would not change."
        share = f"{number_text(found.relative * 100)}% of its largest value"
        return f"Output '{name}' would change by up to {number_text(found.largest)}, {share} (SNR {found.snr:.1f} dB)."

    ranked = sorted(changes.items(), key=lambda pair: -pair[1].relative if pair[1] else float("-inf"))
    more = [f"{len(ranked) - MOST_OUTPUTS} more would change no more than those."] * (len(ranked) > MOST_OUTPUTS)
    return "\n".join([*(sentence(*pair) for pair in ranked[:MOST_OUTPUTS]), *more])
