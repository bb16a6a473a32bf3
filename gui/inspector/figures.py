"""The histogram and statistics of the whole array."""

from PySide6.QtWidgets import QGridLayout, QStackedWidget, QWidget

from netloupe.engine.viewing.ranges import Levels
from netloupe.gui.inspector.appearance import Appearance
from netloupe.gui.inspector.focus import Focus
from netloupe.gui.inspector.numbers import Figure
from netloupe.gui.inspector.plots import Histogram
from netloupe.gui.widgets import theme
from netloupe.gui.widgets.controls import Label, button, column, frame, row
from netloupe.gui.widgets.wording import number_text

DEAD = "dead channels"
NAMES = ("min", "max", "mean", "std", "zeros", "NaN / Inf", DEAD)
MOST_LISTED = 20


class Figures(QWidget):
    def __init__(self, focus: Focus, appearance: Appearance) -> None:
        super().__init__()
        self._focus, self._appearance = focus, appearance
        self.histogram, self._note = Histogram(), Label(role="muted")
        self.resume = button("Compute", focus.survey, "small")
        self._stack = QStackedWidget()
        self._stack.addWidget(frame("", row(None, self._note, self.resume, None)))
        self._stack.addWidget(self.histogram)
        self._stack.setMinimumHeight(60)
        self.figures = {name: Figure() for name in NAMES}
        self._captions = {name: Label(name, "caption") for name in NAMES}
        grid = QGridLayout()
        grid.setVerticalSpacing(1)
        grid.setHorizontalSpacing(12)
        for place, (name, figure) in enumerate(self.figures.items()):
            figure.setFont(theme.font(11, mono=True))
            grid.addWidget(self._captions[name], 0, place)
            grid.addWidget(figure, 1, place)
        grid.setContentsMargins(0, 0, 0, 0)
        self._table = frame("", grid)
        self.setLayout(
            column(frame("rule"), column(self._stack, self._table, margins=(14, 0, 14, 6), spacing=2, grow=0), grow=1)
        )
        self.histogram.dragged.connect(self._set_window)
        focus.changed.connect(self._refresh)
        focus.survey_changed.connect(self._show_progress)
        appearance.changed.connect(self._show_window)

    def _refresh(self) -> None:
        if not (reading := self._focus.reading):
            return
        is_picture = bool(reading.is_case or reading.explains)  # Its histogram only serves to set its window.
        self._table.setVisible(not is_picture)
        self.setMaximumHeight(72 if is_picture else 170)
        survey, texts = reading.survey, ["–"] * len(NAMES)
        self._stack.setCurrentIndex(bool(survey and survey.histogram))
        dead = survey.channels.dead if survey and survey.channels else []
        if survey:
            summary = survey.statistics
            texts[:4] = map(number_text, (summary.minimum, summary.maximum, summary.mean, summary.std))
            texts[4] = f"{number_text(100 * summary.zeros / (summary.count or 1))}%"
            texts[5:] = f"{summary.nans} / {summary.infinities}", str(len(dead))
            if survey.histogram:
                self.histogram.show_bars(*survey.histogram)
        for figure, text in zip(self.figures.values(), texts, strict=True):
            figure.setText(text)
        self.figures["NaN / Inf"].set_role("error" if survey and "fault" in survey.landmarks else "")
        self.figures[DEAD].set_role("attention" if dead else "")
        if survey:
            for widget in (self._captions[DEAD], self.figures[DEAD]):
                widget.setVisible(survey.channels is not None)
        listed = ", ".join(map(str, dead[:MOST_LISTED])) + ("…" if len(dead) > MOST_LISTED else "")
        self.figures[DEAD].setToolTip(f"Channels that hold nothing but zeros: {listed or 'none'}")
        self._show_window()
        self._show_progress()

    def _show_progress(self) -> None:
        reading, busy = self._focus.reading, self._focus.surveying
        self.resume.setVisible(not (busy or (reading and reading.survey)))
        if reading and reading.survey:
            self._note.setText("No value is finite.")
        else:
            self._note.setText(f"Statistics {'are on their way' if busy else 'were stopped'}. Colours are provisional.")

    def _show_window(self) -> None:
        if reading := self._focus.reading:
            self.histogram.show_window(self._appearance.window(reading))

    def _set_window(self, levels: Levels | None) -> None:
        if reading := self._focus.reading:
            self._appearance.set_window(reading, levels)
