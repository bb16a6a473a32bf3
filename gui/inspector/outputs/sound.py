"""The Sound page: a waveform over its spectrogram, to be played or exported."""

import math
import time
from collections.abc import Mapping
from pathlib import Path

from PySide6.QtCore import QTimer
from PySide6.QtGui import QAction, QHideEvent
from PySide6.QtWidgets import QWidget

from netloupe.engine import Control
from netloupe.engine.arrays import Array
from netloupe.engine.viewing.sound import envelope, spectrogram
from netloupe.gui.dialogs import export_dialog
from netloupe.gui.inspector.outputs import speaker
from netloupe.gui.inspector.outputs.meanings import Sound
from netloupe.gui.inspector.outputs.sound_plots import SpectrogramPlot, WaveformPlot
from netloupe.gui.state.workspace import Workspace
from netloupe.gui.widgets.controls import Line, Paragraph, choice, column, command_button, row
from netloupe.gui.widgets.wording import joined, number_text
from netloupe.io.inputs.wav import export_wav

RATES = (8000, 11025, 16000, 22050, 24000, 32000, 44100, 48000, 96000)
MOST_COLUMNS = 1500
UNKNOWN = "The model does not state a sampling rate. Choose one to play or export this."


class SoundPage(QWidget):
    def __init__(self, workspace: Workspace, actions: Mapping[str, QAction]) -> None:
        super().__init__()
        self._workspace = workspace
        self._sound: Sound | None = None
        self._last: tuple[int | None, int] = None, 0
        """The stated rate and the length of the last sound."""
        self._drawing, self._output = workspace.workers.queue("spectrogram"), workspace.workers.queue("sound")
        self.waveform, self.spectrogram = WaveformPlot(), SpectrogramPlot()
        self._plots = self.waveform, self.spectrogram
        self.spectrogram.view.setXLink(self.waveform.view)
        self.play, self.export = (
            command_button(text, actions[id], "small")
            for text, id in (("Play", "play-sound"), ("Export as WAV…", "export-sound"))
        )
        self.rates, self.summary, self.scale = choice("Sampling rate", {}), Line(role="muted"), Line(role="caption")
        self.rates.setSizeAdjustPolicy(self.rates.SizeAdjustPolicy.AdjustToContents)
        self.rates.setPlaceholderText("Sampling rate")
        self.note = Paragraph(role="caption")
        top = row(self.play, self.export, None, self.rates)
        parts = top, self.note, self.summary, self.waveform, self.spectrogram, self.scale
        self.setLayout(layout := column(*parts, margins=(14, 8, 14, 8)))
        layout.setStretchFactor(self.waveform, 2)
        layout.setStretchFactor(self.spectrogram, 3)
        self._ticker, self._playing, self._began = QTimer(self, interval=30), range(0), 0.0
        self._ticker.timeout.connect(self._tick)
        self.waveform.view.sigXRangeChanged.connect(self._draw)
        self.rates.activated.connect(self._follow_rate)
        workspace.opened.connect(self._forget)

    @property
    def rate(self) -> int | None:
        rate: int | None = self.rates.currentData()
        return rate

    @property
    def is_playing(self) -> bool:
        return bool(self._playing)

    @property
    def span(self) -> range:
        """The samples on show."""
        start, stop = self.waveform.view.viewRange()[0]
        return range(self._sound.length if self._sound else 0)[max(0, math.floor(start)) : math.ceil(stop)]

    def show_meaning(self, sound: Sound | None) -> None:
        """The zoom stays for a sound of the same length, so that an edit's effect can be followed."""
        old, self._sound = self._sound, sound
        if not (old and sound and old.channels is sound.channels):
            self.stop()
        if not sound:
            self._drawing.stop()
            return
        (stated, length), self._last = self._last, (sound.rate, sound.length)
        rate = self.rate if stated == sound.rate else sound.rate
        self.rates.clear()
        for each in sorted({*RATES, *filter(None, [sound.rate])}):
            self.rates.addItem(f"{each:,} Hz{', as stated' if each == sound.rate else ''}", each)
        self.rates.setCurrentIndex(self.rates.findData(rate) if rate else -1)
        self._describe(sound)
        if length != sound.length:
            self.zoom_by(0)
        self._draw()

    def zoom_by(self, factor: float) -> None:
        """Zero shows all of it."""
        if factor:
            self.waveform.view.scaleBy(x=1 / factor)
        elif self._sound:
            self.waveform.view.setXRange(0, self._sound.length, padding=0)

    def toggle_playing(self) -> None:
        """Of the stretch that is on show."""
        if self.is_playing or not ((sound := self._sound) and (rate := self.rate) and (span := self.span)):
            self.stop()
            return

        def begun(_: None) -> None:
            self._began = time.monotonic()
            self._ticker.start()

        def failed(error: BaseException) -> None:
            self._show_playing(range(0))
            self._say(str(error))

        self._say("")
        self._show_playing(span)
        self._output.submit(lambda _: speaker.play(sound.channels[:, span.start : span.stop], rate), begun, failed)

    def stop(self) -> None:
        if self.is_playing:
            self._show_playing(range(0))
            self._output.submit(lambda _: speaker.stop(), failed=lambda _: None)

    def choose_file(self, suggested: Path) -> None:
        if not ((sound := self._sound) and (rate := self.rate)):
            return
        inputs, news = self._workspace.files_read, self._workspace.news

        def write(path: Path) -> None:
            self._output.submit(
                lambda _: export_wav(sound.channels, rate, path, inputs),
                lambda how: news.emit(f"Exported {path.name}: {sound.length / rate:.2f} s at {rate:,} Hz, in {how}"),
                activity=f"Exporting {path.name}",
            )

        export_dialog(self, "Export as WAV", suggested, {"WAV sound (*.wav)": ".wav"}, write)

    def hideEvent(self, event: QHideEvent) -> None:
        if not event.spontaneous():
            self.stop()

    def _forget(self) -> None:
        self._last = None, 0
        self.rates.clear()

    def _follow_rate(self) -> None:
        if self._sound:
            self.stop()
            self._describe(self._sound)
            self._draw()
            self._workspace.adjusted.emit()

    def _describe(self, sound: Sound) -> None:
        seconds = f"{sound.length / self.rate:.2f} s" if self.rate else ""
        faults = f"{sound.faults:,} NaN or Inf, left out here" if sound.faults else ""
        kind = "stereo" if len(sound.channels) > 1 else ""
        self.summary.setText(
            joined(seconds, kind, f"{sound.length:,} samples", f"peak {number_text(sound.peak)}", faults)
        )
        self._say("" if self.rate else UNKNOWN)
        for each in (self.play, self.export):
            each.setEnabled(bool(self.rate))
        for plot in self._plots:
            plot.show_length(sound.length, self.rate)

    def _say(self, text: str) -> None:
        self.note.setText(text)
        self.note.setVisible(bool(text))

    def _draw(self) -> None:
        if not ((sound := self._sound) and (span := self.span)):
            return

        def work(control: Control) -> tuple[list[tuple[Array, Array]], Array, int]:
            lines = (envelope(each[span.start : span.stop], MOST_COLUMNS) for each in sound.channels)
            placed = [(places + span.start, heights) for places, heights in lines]
            each = [spectrogram(channel, span, MOST_COLUMNS, control) for channel in sound.channels]
            return placed, each[0][0].clip(min=each[-1][0]), each[0][1]

        def show(found: tuple[list[tuple[Array, Array]], Array, int]) -> None:
            self.waveform.show_lines(found[0], sound.peak)
            self.spectrogram.show_decibels(found[1], span.start, found[2], self.rate)
            low, high = self.spectrogram.levels
            self.scale.setText(f"Black is {low:g} dB and the brightest {high:g} dB. Scroll to zoom, drag to pan")

        self._drawing.replace(work, show)

    def _show_playing(self, span: range) -> None:
        self._playing = span
        self._ticker.stop()
        self.play.setText("Stop" if span else "Play")
        for plot in self._plots:
            plot.playhead.setValue(span.start)
            plot.playhead.setVisible(bool(span))

    def _tick(self) -> None:
        at = self._playing.start + (time.monotonic() - self._began) * (self.rate or 0)
        for plot in self._plots:
            plot.playhead.setValue(at)
        if at >= self._playing.stop:  # The device is left to finish what it has been given.
            self._show_playing(range(0))
