"""A waveform, and its spectrogram."""

import numpy as np

from netloupe.engine.arrays import Array, is_float, widened
from netloupe.engine.cancellation import Control

SHORTEST, MOST_CHANNELS = 1024, 2
FRAME, HOP = 512, 128
FLOOR = -100.0
"""In decibels, where a sine of amplitude 1 has 0."""
FRAMES_AT_ONCE = 4096


def waveform(array: Array) -> Array | None:
    """As channels × samples, if it has the shape of a mono or stereo sound."""
    length = max(array.shape, default=0)
    if not (is_float(array.dtype) and length >= SHORTEST and 0 < array.size <= MOST_CHANNELS * length):
        return None
    return widened(np.moveaxis(array, array.shape.index(length), -1).reshape(-1, length))


def envelope(samples: Array, most: int) -> tuple[Array, Array]:
    """The places and heights of a line that reaches the least and greatest sample in each of `most` stretches."""
    if len(samples) <= 2 * most:
        return np.arange(len(samples)), samples
    starts = np.arange(0, len(samples), -(-len(samples) // most))
    extremes = np.minimum.reduceat(samples, starts), np.maximum.reduceat(samples, starts)
    return starts.repeat(2), np.stack(extremes, -1).ravel()


def spectrogram(samples: Array, span: range, most: int, control: Control) -> tuple[Array, int]:
    """Decibels as columns × frequencies, and how many samples apart the columns are.

    The frames have a Hann window, and the first is centred on the span's start. Where there are more than `most`, a
    column has the loudest of several, so that a click is never missed.
    """
    count = -(-len(span) // HOP)
    pooled, window = -(-count // most), np.hanning(FRAME + 1)[:-1]
    at_once, columns = pooled * max(1, FRAMES_AT_ONCE // pooled), []
    for first in range(0, count, at_once):
        control.check()
        start = span.start + first * HOP - FRAME // 2
        stop = start + (min(at_once, count - first) - 1) * HOP + FRAME
        piece = np.nan_to_num(samples[max(0, start) : stop].astype(np.float64), posinf=0, neginf=0)
        piece = np.pad(piece, (max(0, -start), max(0, stop - len(samples))))
        frames = np.lib.stride_tricks.sliding_window_view(piece, FRAME)[::HOP]
        amplitudes = abs(np.fft.rfft(frames * window)) * 2 / window.sum()
        columns.append(np.maximum.reduceat(amplitudes, np.arange(0, len(frames), pooled)))
    return 20 * np.log10(np.maximum(np.concatenate(columns), 10 ** (FLOOR / 20))), pooled * HOP
