"""The small controls around the tree."""

from collections.abc import Callable

from PySide6.QtWidgets import QProgressBar, QToolButton, QWidget

from netloupe.gui.state.survey import WeightSurvey
from netloupe.gui.widgets import theme
from netloupe.gui.widgets.controls import Label, Themed, row


class IconButton(Themed):
    def __init__(self, icon: str, name: str, clicked: Callable[[], object]) -> None:
        super().__init__()
        self.button = QToolButton()
        self.button.clicked.connect(lambda: clicked())
        self.setLayout(row(self.button))
        self.show_as(icon, name)

    def show_as(self, icon: str, name: str) -> None:
        self._icon = icon
        self.button.setToolTip(name)
        self.button.setAccessibleName(name)
        self.recolour()

    def recolour(self) -> None:
        self.button.setIcon(theme.icon(self._icon, theme.current().muted))


class SurveyProgress(QWidget):
    """Shows only while there are tensors left to read."""

    def __init__(self, survey: WeightSurvey) -> None:
        super().__init__()
        self._survey, self.text, self._bar = survey, Label(role="caption"), QProgressBar(textVisible=False)
        self._bar.setAccessibleName("Progress of the statistics")
        self.pause = IconButton("pause", "Pause the statistics", survey.toggle_pause)
        self.setLayout(row(self.text, self._bar, self.pause, margins=(4, 0, 4, 2), spacing=8, grow=1))
        self.hide()
        survey.changed.connect(self._refresh)

    def _refresh(self) -> None:
        survey, percent = self._survey, int(self._survey.fraction * 100)
        # Work that is over at once, as after a small edit, would only make this flicker.
        self.setVisible(not survey.complete and (survey.paused or survey.lengthy))
        self.text.setText(f"Statistics {'paused at ' if survey.paused else ''}{percent}%")
        self._bar.setValue(percent)
        self.pause.show_as(*(("play", "Resume the statistics") if survey.paused else ("pause", "Pause the statistics")))
