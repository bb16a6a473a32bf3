"""Playing a waveform through PortAudio, which is only loaded then."""

from typing import Any

import numpy as np

from netloupe.engine import InputError
from netloupe.engine.arrays import Array

OTHERWISE = "It can still be exported as WAV."


def play(channels: Array, rate: int) -> None:
    """It returns at once. What is louder than full scale is turned down."""
    if not np.isfinite(peak := abs(channels).max()):
        raise InputError("The waveform holds NaN or Inf, which cannot be played.")
    library = _library()
    try:
        library.play(np.ascontiguousarray(channels.T / max(1, peak), np.float32), rate)
    except library.PortAudioError as error:
        raise InputError(f"No sound device can play this ({error.args[0]}). {OTHERWISE}") from error


def stop() -> None:
    _library().stop()


def _library() -> Any:
    try:
        import sounddevice
    except ImportError as error:
        raise InputError(f"Playing needs a package of its own: pip install sounddevice. {OTHERWISE}") from error
    except OSError as error:
        raise InputError(f"Playing needs PortAudio, which Debian calls libportaudio2. {OTHERWISE}") from error
    except Exception as error:  # Its PortAudioError, which cannot be named when the import fails.
        raise InputError(f"The sound system did not start ({error}). {OTHERWISE}") from error
    return sounddevice
