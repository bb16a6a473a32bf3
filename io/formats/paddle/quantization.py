"""Integer weights. Their scales are attributes of the operators that read them."""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import dataclass

import numpy as np

from netloupe.engine import Tensor
from netloupe.engine.arrays import Array
from netloupe.engine.quantization import dequantized
from netloupe.io.binary.quantized import QuantizedTensor
from netloupe.io.formats.paddle.program import PaddleOp

CHANNEL_AXES = {"conv2d": 0, "depthwise_conv2d": 0, "fc": -1, "mul": -1, "matmul_v2": -1}
INT8_WEIGHTS = {"conv2d": "Filter", "depthwise_conv2d": "Filter", "fc": "W"}
WEIGHT_ONLY_MARKS = ("quantize_weight_bits", "quantization_type")


@dataclass(frozen=True)
class WeightUse:
    """One operator's word on how to read a weight."""

    op: int
    attribute: str
    axis: int
    weight_only: bool


@dataclass(frozen=True, eq=False)
class QuantizedWeight(QuantizedTensor):
    uses: tuple[WeightUse, ...]

    @property
    def weight_only(self) -> bool:
        return self.uses[0].weight_only

    def holding(self, values: Array) -> tuple[Array, Array, float]:
        """The levels and scales that come nearest to other finite values, and the largest error."""
        top = np.iinfo(self.levels.dtype).max
        within = tuple(axis for axis, size in enumerate(self.scale.shape) if size == 1)

        def peak(array: Array) -> Array:
            return np.asarray(np.abs(array.astype(np.float32)).max(within, keepdims=True, initial=0))

        def nearest(scales: Array) -> Array:
            return np.asarray(np.clip(np.nan_to_num(np.rint(values / scales)), -top, top).astype(self.levels.dtype))

        def error(scales: Array) -> Array:
            return np.nan_to_num(peak(dequantized(nearest(scales), scales, self.zero) - values), nan=np.inf)

        # The old scale suits a channel that was left alone, and the second one a channel that was multiplied.
        with np.errstate(all="ignore"):
            best = self.scale
            for scales in (self.scale * (peak(values) / peak(self.read())), peak(values) / np.float32(top)):
                best = np.where((scales > 0) & (error(scales) < error(best)), scales, best)
            return nearest(best), best, float(error(best).max())

    def moved_by(self, values: Array, levels: Array, scales: Array) -> float:
        """How far these levels and scales move the cells in which `values` are still this tensor's."""
        with np.errstate(all="ignore"):
            return float(np.abs(dequantized(levels, scales, self.zero) - values)[values == self.read()].max(initial=0))


def with_real_values(stored: Mapping[str, Tensor], ops: list[PaddleOp]) -> dict[str, Tensor]:
    """A tensor whose scales do not fit it stays integers, which the operators that read it then refuse."""
    uses = defaultdict(list)
    for index, op in enumerate(ops):
        for name, use in _uses(index, op):
            uses[name].append(use)
    return {name: _quantized(tensor, uses[name], ops) or tensor for name, tensor in stored.items()}


def _uses(index: int, op: PaddleOp) -> Iterator[tuple[str, WeightUse]]:
    if op.type not in CHANNEL_AXES:
        return
    for role, names in op.inputs.items():
        if op.attributes.get("enable_int8") and role == INT8_WEIGHTS.get(op.type):
            yield names[0], WeightUse(index, f"{role}0_scale", CHANNEL_AXES[op.type], weight_only=False)
        elif (attribute := f"{names[0]}_quant_scale") in op.attributes:
            yield names[0], WeightUse(index, attribute, CHANNEL_AXES[op.type], weight_only=True)


def _quantized(levels: Tensor, uses: list[WeightUse], ops: list[PaddleOp]) -> QuantizedWeight | None:
    if not uses or not levels.shape or levels.dtype not in (np.int8, np.int16):
        return None
    readings = [(ops[use.op].attributes.get(use.attribute), use.axis, use.weight_only) for use in uses]
    scales, axis, _ = readings[0]
    if any(reading != readings[0] for reading in readings) or not isinstance(scales, list) or not scales:
        return None
    if len(scales) not in (1, levels.shape[axis]) or not all(type(scale) is float for scale in scales):
        return None
    shape = [1] * len(levels.shape)
    shape[axis] = len(scales)
    with np.errstate(all="ignore"):
        factors = np.array(scales, np.float32).reshape(shape)
    return QuantizedWeight(levels.shape, factors.dtype, levels, factors, np.zeros(()), tuple(uses))
