"""Integers with a scale and a zero point, read as their real values."""

from dataclasses import dataclass

from netloupe.engine.arrays import Array
from netloupe.engine.model.tensors import Tensor
from netloupe.engine.quantization import dequantized


@dataclass(frozen=True, eq=False)
class QuantizedTensor(Tensor):
    levels: Tensor
    scale: Array
    """One for each channel or one for all, shaped to broadcast, as `zero` is."""
    zero: Array

    @property
    def encoding(self) -> str:
        return f"{self.levels.dtype} per {'channel' if self.scale.size > 1 else 'tensor'}"

    @property
    def stored_bytes(self) -> int:
        return self.levels.stored_bytes + self.scale.nbytes

    @property
    def integers(self) -> Tensor:
        return self.levels

    def _decode(self) -> Array:
        return dequantized(self.levels.read(), self.scale, self.zero)
