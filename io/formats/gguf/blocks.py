"""ggml's tensor types. A row is stored as whole blocks, each of which decodes by itself."""

from dataclasses import dataclass
from importlib.util import find_spec
from typing import Any

import numpy as np

from netloupe.engine.arrays import Array, DType
from netloupe.io.binary.dtypes import DTYPES
from netloupe.io.errors import FormatError

FLOAT = DTYPES["float32"]
INSTALL = "GGUF's quantised types need the gguf package. Install it with: pip install 'netloupe[gguf]'"
CACHED_VALUES = 1 << 17
"""The decoders take several passes, which are quick while they stay in the cache."""


@dataclass(frozen=True)
class BlockType:
    id: int
    name: str
    values: int
    nbytes: int
    rounding: float = 0.0
    """How far encoding may move a value, relative to the tensor's largest."""
    element: DType | None = None
    """Set if it is one of NumPy's types, whose blocks are single values."""
    has_encoder: bool = True

    @property
    def dtype(self) -> DType:
        """What it is decoded to. Halves are widened, as ggml does to compute with them."""
        return FLOAT if self.element is None or self.rounding else self.element

    @property
    def bits(self) -> float:
        return 8 * self.nbytes / self.values

    def decode(self, blocks: Array) -> Array:
        """From [block, byte] to [block, value]."""
        if self.element is not None:
            return np.ascontiguousarray(blocks).view(self.element).astype(self.dtype)
        values, step = np.empty((len(blocks), self.values), FLOAT), CACHED_VALUES // self.values
        with np.errstate(all="ignore"):
            for start in range(0, len(blocks), step):
                values[start : start + step] = self._dequantised(np.ascontiguousarray(blocks[start : start + step]))
        return values

    def _dequantised(self, blocks: Array) -> Array:
        if self.name == "Q1_0":  # The library has no decoder for it.
            scale = blocks[:, :2].view(np.float16).astype(FLOAT)
            return np.where(np.unpackbits(blocks[:, 2:], axis=1, bitorder="little"), scale, -scale)
        return np.reshape(_library().dequantize(blocks.reshape(1, -1), self._in_library), (-1, self.values))

    def encode(self, values: Array) -> Array | None:
        """From [block, value] to [block, byte]. None if that takes an encoder which only llama.cpp has."""
        with np.errstate(all="ignore"):
            if self.element is not None:
                return values.astype(self.element, order="C").view(np.uint8)
            if not self.has_encoder or not values.size:
                # Zero bytes are zeros in every type, so a tensor can be pruned without one.
                return None if values.any() else np.zeros((len(values), self.nbytes), np.uint8)
            return np.reshape(_library().quantize(values.reshape(1, -1), self._in_library), (-1, self.nbytes))

    @property
    def _in_library(self) -> Any:
        return _library().GGMLQuantizationType(self.id)


def has_library() -> bool:
    return find_spec("gguf") is not None


def _library() -> Any:
    try:
        import gguf
    except ImportError as error:
        raise FormatError(INSTALL) from error
    return gguf


def _element(id: int, name: str, dtype: str, rounding: float = 0.0) -> BlockType:
    return BlockType(id, name, 1, DTYPES[dtype].itemsize, rounding, DTYPES[dtype])


def _read_only(id: int, name: str, values: int, nbytes: int, rounding: float) -> BlockType:
    return BlockType(id, name, values, nbytes, rounding, has_encoder=False)


TYPES = {
    each.id: each
    for each in (
        _element(0, "F32", "float32"),
        _element(1, "F16", "float16", 2.0**-10),
        _element(30, "BF16", "bfloat16", 2.0**-7),
        _element(28, "F64", "float64"),
        _element(24, "I8", "int8"),
        _element(25, "I16", "int16"),
        _element(26, "I32", "int32"),
        _element(27, "I64", "int64"),
        BlockType(2, "Q4_0", 32, 18, 0.13),
        BlockType(3, "Q4_1", 32, 20, 0.07),
        BlockType(6, "Q5_0", 32, 22, 0.065),
        BlockType(7, "Q5_1", 32, 24, 0.035),
        BlockType(8, "Q8_0", 32, 34, 0.005),
        BlockType(34, "TQ1_0", 256, 54, 0.51),
        BlockType(35, "TQ2_0", 256, 66, 0.51),
        BlockType(39, "MXFP4", 32, 17, 0.26),
        _read_only(10, "Q2_K", 256, 84, 0.5),
        _read_only(11, "Q3_K", 256, 110, 0.3),
        _read_only(12, "Q4_K", 256, 144, 0.12),
        _read_only(13, "Q5_K", 256, 176, 0.06),
        _read_only(14, "Q6_K", 256, 210, 0.04),
        _read_only(16, "IQ2_XXS", 256, 66, 0.8),
        _read_only(17, "IQ2_XS", 256, 74, 0.8),
        _read_only(18, "IQ3_XXS", 256, 98, 0.5),
        _read_only(19, "IQ1_S", 256, 50, 1.0),
        _read_only(20, "IQ4_NL", 32, 18, 0.2),
        _read_only(21, "IQ3_S", 256, 110, 0.5),
        _read_only(22, "IQ2_S", 256, 82, 0.8),
        _read_only(23, "IQ4_XS", 256, 136, 0.2),
        _read_only(29, "IQ1_M", 256, 56, 1.0),
        _read_only(40, "NVFP4", 64, 36, 0.26),
        _read_only(41, "Q1_0", 128, 18, 1.0),
    )
}
BY_NAME = {each.name: each for each in TYPES.values()}
