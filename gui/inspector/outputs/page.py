"""The inspector's first tab, which is there only while the selected value has a meaning."""

from collections.abc import Callable, Mapping
from typing import Any

from PySide6.QtGui import QAction
from PySide6.QtWidgets import QGraphicsOpacityEffect, QStackedWidget, QWidget

from netloupe.engine import Key
from netloupe.gui.inspector.focus import Focus
from netloupe.gui.inspector.outputs.attention import AttentionPage
from netloupe.gui.inspector.outputs.meanings import Attention, Meaning, Scores, Sound, Words
from netloupe.gui.inspector.outputs.scores import ScoresPage
from netloupe.gui.inspector.outputs.sound import SoundPage
from netloupe.gui.inspector.outputs.words import WordsPage
from netloupe.gui.inspector.pages import Pages
from netloupe.gui.state.workspace import Workspace


class MeaningPage(QStackedWidget):
    def __init__(
        self, workspace: Workspace, focus: Focus, actions: Mapping[str, QAction], tabs: Pages, plain: QWidget
    ) -> None:
        """It opens in place of the `plain` page, until the user goes back to that."""
        super().__init__()
        self._workspace, self._focus, self._tabs, self._plain = workspace, focus, tabs, plain
        self._makers: dict[type[Meaning], Callable[[], QWidget]] = {
            Scores: lambda: ScoresPage(workspace, focus, actions),
            Attention: lambda: AttentionPage(workspace, focus),
            Words: lambda: WordsPage(focus),
            Sound: lambda: SoundPage(workspace, actions),
        }
        self._pages: dict[type[Meaning], Any] = {}
        self._is_declined = False
        self._wanted: Key | None = None
        self.meaning: Meaning | None = None
        self._fading = QGraphicsOpacityEffect(self, opacity=0.4)
        """Over what is out of date, while the run catches up."""
        self.setGraphicsEffect(self._fading)
        tabs.insertTab(0, self, "")
        tabs.offer(self, False)
        tabs.currentChanged.connect(self._note_choice)
        focus.changed.connect(self._follow)
        workspace.opened.connect(self._forget)

    @property
    def scores(self) -> ScoresPage | None:
        return self._pages[Scores] if isinstance(self.meaning, Scores) else None

    @property
    def sound(self) -> SoundPage | None:
        return self._pages[Sound] if isinstance(self.meaning, Sound) else None

    def open(self) -> None:
        self._wanted = None
        if self.meaning:
            self._tabs.setCurrentWidget(self)

    def open_for(self, key: Key) -> None:
        """Once that is read."""
        self._wanted = key
        self._follow()

    def _forget(self) -> None:
        self._is_declined, self._wanted = False, None

    def _note_choice(self) -> None:
        if self.meaning and (page := self._tabs.currentWidget()) in (self, self._plain):
            self._is_declined = page is self._plain

    def _follow(self) -> None:
        reading, old = self._focus.reading, self.meaning
        self.meaning = meaning = reading.meaning if reading else None
        if old and type(old) is not type(meaning):
            self._pages[type(old)].show_meaning(None)
        self._fading.setEnabled(meaning is None)
        if not meaning:
            if reading or not self._workspace.debugger.busy:  # Or else the same value is on its way.
                if self._tabs.currentWidget() is self:
                    self._tabs.setCurrentWidget(self._plain)
                self._tabs.offer(self, False)
            return
        if (kind := type(meaning)) not in self._pages:
            self._pages[kind] = self._makers[kind]()
            self.addWidget(self._pages[kind])
        self.setCurrentWidget(self._pages[kind])
        self._tabs.setTabText(0, meaning.title)
        self._tabs.offer(self, True)
        self._pages[kind].show_meaning(meaning)
        is_due = meaning.is_certain and not self._is_declined and self._tabs.currentWidget() is self._plain
        if is_due or (reading and (reading.key == self._wanted or (reading.explains and meaning is not old))):
            self.open()
