"""The progress of the statistics, below the tree."""

from PySide6.QtWidgets import QProgressBar, QWidget

from netloupe.gui.state.survey import WeightSurvey
from netloupe.gui.widgets.controls import IconButton, Label, row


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
