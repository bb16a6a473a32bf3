"""Cutting a part out of a model, as a small ONNX file with its real inputs and outputs."""

from netloupe.io.cutting.parts import Part
from netloupe.io.cutting.shrinking import smallest_part
from netloupe.io.cutting.writing import save_part

__all__ = ["Part", "save_part", "smallest_part"]
