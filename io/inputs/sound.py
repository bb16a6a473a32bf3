"""Reading WAV and FLAC with soundfile, and resampling with soxr."""

import re
from dataclasses import replace
from importlib import import_module
from pathlib import Path
from typing import Any

import numpy as np

from netloupe.engine import ValueType
from netloupe.io.errors import FETCH_AGAIN, FormatError
from netloupe.io.inputs.preparation import MAX_ELEMENTS
from netloupe.io.inputs.readers import Data

SUFFIXES, SIGNATURES = (".wav", ".flac"), (b"RIFF", b"RIFX", b"RF64", b"fLaC")
SHORT_DATA = re.compile(r"^data : (\d+) \(should be \d+\)", re.MULTILINE)
"""In libsndfile's log. It reads what there is, without an error."""
UNKNOWN_LENGTH = 0x7FFF0000
"""A program that writes to a pipe states at least this many bytes."""


def read_sound(path: Path, name: str, wanted: ValueType) -> Data:
    """From −1 to 1, as time and channels."""
    with path.open("rb") as file, _library("soundfile").SoundFile(file) as sound:
        if (short := SHORT_DATA.search(sound.extra_info)) and int(short[1]) < UNKNOWN_LENGTH:
            raise FormatError(f"its header promises more sound than it holds. {FETCH_AGAIN}")
        _check_length(sound.frames * sound.channels)
        array = sound.read(dtype="float32", always_2d=True)
        if not array.size:
            raise FormatError("it holds no sound")
        return Data(array, has_channels=True, rate=sound.samplerate)


def mono(data: Data) -> Data:
    return replace(data, array=data.array.mean(-1, keepdims=True))


def resampled(data: Data, rate: int) -> Data:
    assert data.rate
    if rate == data.rate:
        return data
    _check_length(data.array.size * rate // data.rate)
    return replace(data, array=_library("soxr").resample(np.ascontiguousarray(data.array), data.rate, rate), rate=rate)


def _check_length(samples: int) -> None:
    if samples > MAX_ELEMENTS:
        raise FormatError(f"it comes to {samples:,} samples, and the limit is {MAX_ELEMENTS:,}. Cut it shorter")


def _library(name: str) -> Any:
    try:
        return import_module(name)
    except (ImportError, OSError) as error:
        raise FormatError("sound needs two more packages: pip install soundfile soxr") from error
