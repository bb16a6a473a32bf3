"""Encoding rows with the codec that the user asked for, and keeping account of what that costs."""

import zlib

import numpy as np

from netloupe.engine.arrays import Array
from netloupe.io.binary.files import raw_bytes
from netloupe.io.project import palettes
from netloupe.io.project.encodings import CODECS, PALETTE_BITS, ZIP

WRITTEN = {CODECS[codec]: codec for codec in (0, ZIP, *PALETTE_BITS)}
LONGEST_BIAS = 16384


class Compressor:
    def __init__(self, name: str) -> None:
        self.name, self.codec = name, WRITTEN[name]
        self._errors: dict[str, tuple[float, float]] = {}

    def payload(self, name: str, array: Array, present_bytes: int) -> bytes | bytearray | None:
        """None if the codec does not apply, or would not make the tensor smaller than it is."""
        if self.codec == ZIP:
            deflated = zlib.compress(raw_bytes(array), wbits=-15)
            return deflated if len(deflated) < present_bytes else None
        # Biases and normalisation statistics take little room, and an error in them reaches every output.
        is_bias = array.size == max(array.shape) <= LONGEST_BIAS
        if self.codec not in PALETTE_BITS or array.dtype.kind != "f" or is_bias or not np.isfinite(array).all():
            return None
        bits = PALETTE_BITS[self.codec]
        block, data = palettes.BLOCK_SIZES[bits], palettes.encode(array, bits)
        if len(data) + 4 >= present_bytes:
            return None
        self._errors[name] = _error(
            array.reshape(-1), palettes.decode(memoryview(data), array.size, array.dtype, bits, block)
        )
        data[:0] = block.to_bytes(4, "little")
        return data

    def report(self, total: int) -> str | None:
        if self.codec not in PALETTE_BITS:
            return None
        if not self._errors:
            return f"No tensor was newly stored as {self.name}: it serves finite float matrices that it makes smaller."
        largest = max(self._errors, key=lambda name: self._errors[name][0])
        worst = max(self._errors, key=lambda name: self._errors[name][1])
        return (
            f"Quantised {len(self._errors)} of {total} tensors to {self.name}. "
            f"The largest error is {self._errors[largest][0]:.3g}, in '{largest}'; "
            f"the largest relative RMS error is {self._errors[worst][1]:.2%}, in '{worst}'."
        )


def _error(exact: Array, stored: Array) -> tuple[float, float]:
    """The largest error, and the error's norm relative to the tensor's."""
    scale = max(float(exact.max()), -float(exact.min())) or 1.0
    largest = noise = signal = 0.0
    for start in range(0, exact.size, step := palettes.ELEMENTS_AT_ONCE):
        want, got = (each[start : start + step].astype(np.float64) / scale for each in (exact, stored))
        largest = max(largest, np.abs(got - want).max())
        noise, signal = noise + np.square(got - want).sum(), signal + np.square(want).sum()
    return float(largest * scale), float(np.sqrt(noise / (signal or 1)))
