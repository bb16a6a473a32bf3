"""Writing a waveform as WAV."""

import struct
from collections.abc import Iterable
from pathlib import Path

import numpy as np

from netloupe.engine.arrays import Array
from netloupe.io.errors import FormatError, about
from netloupe.io.staging import Staging

PCM, FLOAT = 1, 3
MAX_BYTES = 2**32 - 64


def export_wav(channels: Array, rate: int, path: Path, inputs: Iterable[Path] = ()) -> str:
    """In 16 bits, which every program reads, unless that would clip. Tells which. `channels` is channels × samples."""
    with about(path):
        if not abs(channels).max() <= np.finfo(np.float32).max:
            raise FormatError("the waveform holds NaN or Inf, which is no sound. Export it as .npy")
        is_loud = abs(channels).max() > 1
        frames = channels.T.astype("<f4") if is_loud else np.rint(channels.T * 32768).clip(max=32767).astype("<i2")
        if frames.nbytes > MAX_BYTES:
            raise FormatError("a WAV file holds 4 GB at most. Export the waveform as .npy")
        width = len(channels) * frames.itemsize
        kind = FLOAT if is_loud else PCM
        layout = struct.pack("<HHIIHH", kind, len(channels), rate, rate * width, width, 8 * frames.itemsize)
        head = _chunk(b"fmt ", layout + b"\0\0" * int(is_loud))
        head += _chunk(b"fact", struct.pack("<I", len(frames))) if is_loud else b""
        with Staging(inputs=inputs) as staging:
            staging.file(path).write_bytes(_chunk(b"RIFF", b"WAVE" + head + _chunk(b"data", frames.tobytes())))
    return "32-bit floats, since it goes beyond ±1" if is_loud else "16 bits"


def _chunk(name: bytes, body: bytes) -> bytes:
    return name + struct.pack("<I", len(body)) + body
