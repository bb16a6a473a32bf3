"""fpzip streams. The package's decoder checks no bounds, so it runs in a child process, where a crash harms nothing."""

import atexit
import importlib.util
import math
import pickle
import subprocess
import threading
from contextlib import suppress
from pathlib import Path

import numpy as np

from netloupe.engine import children
from netloupe.engine.arrays import Array, DType
from netloupe.io.errors import FormatError

INSTALL = "fpzip needs a package of its own. Install it with: pip install fpzip"
SIGNATURE = [*b"fpz\0", 0x0110, 1]
MOST_ELEMENTS_PER_BYTE = 25_000
"""The coder's model never gives a symbol a probability that would allow more."""
WORD = 0xFFFFFFFF


def is_available() -> bool:
    return importlib.util.find_spec("fpzip") is not None


def decode(stream: bytes | memoryview, count: int, dtype: DType) -> Array:
    wide = np.dtype(np.float64 if dtype.itemsize == 8 else np.float32)
    header = _RangeDecoder(stream)
    if [header.raw(bits) for bits in (8, 8, 8, 8, 16, 8)] != SIGNATURE:
        raise FormatError("it does not start as an fpzip stream")
    is_double, precision = header.raw(1), header.raw(7)
    elements = math.prod(header.raw(16) | header.raw(16) << 16 for _ in range(4))
    if is_double != (wide.itemsize == 8) or precision > 8 * wide.itemsize or elements != count:
        raise FormatError("its fpzip header does not fit its type and shape")
    if count > len(stream) * MOST_ELEMENTS_PER_BYTE:
        raise FormatError("it has too few bytes for its shape")
    size = count * wide.itemsize
    if len(data := _worker.decode(bytes(stream), precision, size, 10 + count / 200_000)) != size:
        raise FormatError("its fpzip stream is not sound")
    with np.errstate(all="ignore"):
        return np.frombuffer(data, wide).astype(dtype, copy=False)


class _RangeDecoder:
    """As much of fpzip's range coder as its header needs."""

    def __init__(self, stream: bytes | memoryview) -> None:
        self._bytes, self._low, self._range, self._code = iter(stream), 0, WORD, 0
        self._take(4)

    def raw(self, bits: int) -> int:
        self._range >>= bits
        if not self._range or (value := ((self._code - self._low) & WORD) // self._range) >> bits:
            raise FormatError("its fpzip header makes no sense")
        self._low = (self._low + self._range * value) & WORD
        while not (self._low ^ (self._low + self._range) & WORD) >> 24:
            self._take(1)
            self._range = self._range << 8 & WORD
        if self._range < 1 << 16:
            self._take(2)
            self._range = -self._low & WORD
        return value

    def _take(self, count: int) -> None:
        for _ in range(count):
            if (byte := next(self._bytes, None)) is None:
                raise FormatError("its fpzip header is incomplete")
            self._code, self._low = (self._code << 8 | byte) & WORD, self._low << 8 & WORD


class _Worker:
    """One child serves every tensor, and another takes its place if it dies."""

    def __init__(self) -> None:
        self._child: subprocess.Popen[bytes] | None = None
        self._lock = threading.Lock()
        atexit.register(self._end)

    def decode(self, stream: bytes, precision: int, size: int, seconds: float) -> bytes:
        """Nothing, if the stream is damaged."""
        with self._lock:
            if self._child is None or self._child.poll() is not None:
                self._end()
                script = Path(__file__).with_name("fpzip_worker.py")
                self._child = children.start(script, stdin=subprocess.PIPE, stdout=subprocess.PIPE)
            requests, answers, data = self._child.stdin, self._child.stdout, b""
            assert requests and answers
            try:
                with suppress(OSError):
                    pickle.dump((stream, precision, seconds), requests)
                    requests.flush()
                    if answers.read(8) == size.to_bytes(8, "little"):  # A child that dies may print anything.
                        data = answers.read(size)
            finally:
                if not data:
                    self._end()
            return data

    def _end(self) -> None:
        child, self._child = self._child, None
        if child:
            with suppress(OSError), child:
                child.kill()


_worker = _Worker()
