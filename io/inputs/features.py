"""What a Hugging Face feature extractor makes of a waveform."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from netloupe.engine.arrays import Array
from netloupe.io.inputs.preparation import MAX_ELEMENTS

Config = Mapping[str, Any]
KNEE_HERTZ, KNEE_MELS, LOG_STEP = 1000, 15, np.log(6.4) / 27
"""Slaney's mel scale is linear up to the knee, and logarithmic above."""
WHISPER_TOP_HERTZ = 8000


def mel_filters(bands: int, window: int, rate: int, top: float) -> Array:
    """Triangles of equal area, as bands by frequencies."""
    mels = np.linspace(0, KNEE_MELS + np.log(top / KNEE_HERTZ) / LOG_STEP, bands + 2)
    edges = KNEE_HERTZ * np.where(mels < KNEE_MELS, mels / KNEE_MELS, np.exp(LOG_STEP * (mels - KNEE_MELS)))[:, None]
    hertz, low, middle, high = np.linspace(0, rate // 2, window // 2 + 1), edges[:-2], edges[1:-1], edges[2:]
    triangles = np.minimum((hertz - low) / (middle - low), (high - hertz) / (high - middle)).clip(0)
    return np.asarray(triangles * 2 / (high - low))


def _log_mel(wave: Array, rate: int, config: Config) -> Array:
    usual = {"feature_size": 80, "n_fft": 400, "hop_length": 160, "chunk_length": 30}
    bands, window, hop, seconds = sizes = [config.get(key, each) for key, each in usual.items()]
    is_sound = all(type(each) is int and each > 0 for each in sizes)
    if not is_sound or max(seconds * rate * max(window, bands, hop) // hop, bands * window) > MAX_ELEMENTS // 8:
        raise ValueError("the sizes of the model's log-mel features make no sense")
    if len(wave) > (length := seconds * rate):
        lengths = f"it lasts {len(wave) / rate:.2f} s, and the model takes at most {seconds} s"
        raise ValueError(f"{lengths}. Crop it, such as to 0:{length}")
    wave = np.pad(wave.astype(np.float64), (0, length - len(wave)), constant_values=config.get("padding_value", 0))
    frames = sliding_window_view(np.pad(wave, window // 2, "reflect"), window)[::hop][:-1]
    power = abs(np.fft.rfft(frames * np.hanning(window + 1)[:-1])) ** 2
    levels = np.log10((mel_filters(bands, window, rate, WHISPER_TOP_HERTZ) @ power.T).clip(1e-10))
    return np.asarray((levels.clip(levels.max() - 8) + 4) / 4, np.float32)


def _standardised(wave: Array, rate: int, config: Config) -> Array:
    return np.asarray((wave - wave.mean()) / np.sqrt(wave.var() + 1e-7)) if config.get("do_normalize", True) else wave


EXTRACTORS: Mapping[str, Callable[[Array, int, Config], Array]] = {
    "WhisperFeatureExtractor": _log_mel,
    "Wav2Vec2FeatureExtractor": _standardised,
    "EncodecFeatureExtractor": lambda wave, rate, config: wave,
}


def features(wave: Array, rate: int, config: Config) -> Array:
    """Raises a ValueError if they cannot be made."""
    kind = str(config.get("feature_extractor_type") or "Wav2Vec2FeatureExtractor")
    if kind not in EXTRACTORS:
        raise ValueError(f"Netloupe does not know the model's {kind:.80}. Give its features as .npy")
    return EXTRACTORS[kind](wave, rate, config)


def has_features(config: Config) -> bool:
    return "feature_size" in config or ("feature_extractor_type" in config and "sampling_rate" in config)
