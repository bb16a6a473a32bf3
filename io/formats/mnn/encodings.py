"""The ways in which a tensor is stored, each of which can also say whether it could hold other values exactly."""

import math
import struct
from abc import abstractmethod
from dataclasses import dataclass

import numpy as np

from netloupe.engine import Tensor
from netloupe.engine.arrays import Array
from netloupe.io.binary.files import MappedTensor, raw_bytes
from netloupe.io.binary.flatbuffers import Fields
from netloupe.io.errors import FETCH_AGAIN, FormatError
from netloupe.io.lowering.builder import CannotLower

FLOAT = np.dtype(np.float32)
QUANTISED, HALF = 1, 3


@dataclass(frozen=True, eq=False)
class Stored(Tensor):
    payload: MappedTensor

    @property
    def stored_bytes(self) -> int:
        return self.payload.stored_bytes

    @abstractmethod
    def encode(self, values: Array) -> bytes | None:
        """The bytes to put in place of the payload so that it reads as exactly these values, if there are any."""


@dataclass(frozen=True, eq=False)
class Plain(Stored):
    """Elements as they are, or float16 that reads as float32."""

    @property
    def encoding(self) -> str:
        return "plain" if self.payload.dtype == self.dtype else self.payload.dtype.name

    def _decode(self) -> Array:
        return self.payload.read().astype(self.dtype, copy=False).reshape(self.shape)

    def encode(self, values: Array) -> bytes | None:
        with np.errstate(all="ignore"):
            narrowed = values.astype(self.payload.dtype)
        return bytes(raw_bytes(narrowed)) if np.array_equal(narrowed, values, equal_nan=True) else None


@dataclass(frozen=True, eq=False)
class IdstQuantized(Stored):
    """Packed indexes into a table of levels, with a scale, and perhaps a minimum, for each of some equal runs."""

    levels: Array
    alpha: MappedTensor
    factor: float
    lowest: int | None
    """The level that stands for a run's minimum. None if symmetric."""

    @property
    def bits(self) -> int:
        return _bits(len(self.levels))

    @property
    def encoding(self) -> str:
        return f"int{self.bits} {'symmetric' if self.lowest is None else 'asymmetric'}"

    @property
    def stored_bytes(self) -> int:
        return self.payload.stored_bytes + self.alpha.stored_bytes + len(self.levels)

    def _runs(self) -> tuple[Array, Array]:
        """A column of scales and one of offsets."""
        alpha = self.alpha.read().astype(FLOAT)
        if self.lowest is None:
            return alpha[:, None] * self.factor, np.zeros((1, 1), FLOAT)
        least, scale = alpha[0::2, None], alpha[1::2, None]
        return scale * self.factor, (least - self.lowest * scale) * self.factor

    def _values(self, indexes: Array) -> Array:
        scale, offset = self._runs()
        values: Array = self.levels[indexes].reshape(len(scale), -1) * scale + offset
        return values.reshape(self.shape)

    def _decode(self) -> Array:
        indexes = self.payload.read()
        if self.bits < 8:
            digits = np.unpackbits(indexes, count=self.size * self.bits).reshape(-1, self.bits)
            indexes = np.packbits(digits, axis=1)[:, 0] >> (8 - self.bits)
        if indexes.max() >= len(self.levels):
            raise FormatError(f"a quantised weight lies outside its table. {FETCH_AGAIN}", self.payload.file.path)
        with np.errstate(all="ignore"):
            return self._values(indexes)

    def encode(self, values: Array) -> bytes | None:
        with np.errstate(all="ignore"):
            scale, offset = self._runs()
            wanted = np.rint((values.reshape(len(scale), -1) - offset) / scale).ravel()
            indexes = np.searchsorted(self.levels, wanted).clip(max=len(self.levels) - 1).astype(np.uint8)
            if not np.array_equal(self._values(indexes), values):
                return None
        return np.packbits(np.unpackbits(indexes[:, None], axis=1)[:, 8 - self.bits :]).tobytes()


def _bits(levels: int) -> int:
    return max(1, (levels - 1).bit_length())


def plain(vector: MappedTensor) -> Stored:
    return Plain(vector.shape, vector.dtype, vector)


def half(raw: MappedTensor) -> Stored:
    shape = (raw.size // 2,)
    return Plain(shape, FLOAT, MappedTensor(shape, np.dtype(np.float16), raw.file, raw.offset))


def compressed(quan: Fields) -> Stored:
    """The flat weight of an `IDSTQuan`."""
    if quan["type"] not in (QUANTISED, HALF):
        raise CannotLower(f"its weight has a 'quanParameter' of type {quan['type']}, which is not implemented")
    if quan["has_scaleInt"] or ("index" in quan and quan["index"].size):
        feature = "has_scaleInt" if quan["has_scaleInt"] else "index"
        raise CannotLower(f"its weight has a 'quanParameter' with '{feature}', which is not implemented")
    if "buffer" not in quan:
        raise CannotLower("its 'quanParameter' holds no weight")
    return half(quan["buffer"]) if quan["type"] == HALF else _quantised(quan)


def _quantised(quan: Fields) -> Stored:
    buffer, alpha = quan["buffer"], quan.get({0: "alpha", 1: "alphaFp16"}.get(quan["scaleStorage"], ""))
    damaged, data = CannotLower("its quantised weight is damaged"), buffer.read()
    try:
        header = struct.Struct(f"<x{int(data[0])}{'I' if quan['shapeInt32'] else 'H'}B")
        *sizes, length = header.unpack_from(data)
    except (IndexError, struct.error):
        raise damaged from None
    count, start = math.prod(sizes), header.size + (length or 256)
    packed = (count * _bits(length or 256) + 7) // 8
    runs, odd = divmod(alpha.size if alpha else 0, 2 if quan["readType"] else 1)
    if alpha is None or odd or not runs or not count or count % runs or start + packed > buffer.size:
        raise damaged
    levels = np.sort(data[header.size : start].view(np.int8)).astype(FLOAT)
    payload = MappedTensor((packed,), buffer.dtype, buffer.file, buffer.offset + start)
    lowest = (quan["aMin"] or -128) if quan["readType"] else None
    return IdstQuantized((count,), FLOAT, payload, levels, alpha, quan["quantScale"], lowest)
