"""The operations that change a tensor's values, such as `scale` and `prune`."""

import math
import zlib
from dataclasses import dataclass
from typing import Any

import numpy as np

from netloupe.engine.arrays import Array, dtype_named, is_float, shape_text
from netloupe.engine.editing.base import Changes, Operation, option
from netloupe.engine.editing.selections import MENTIONS_X, Cells
from netloupe.engine.expressions.evaluator import evaluate
from netloupe.engine.model.fitting import converted
from netloupe.engine.model.model import Model

FLOATS = ("float16", "bfloat16", "float32", "float64", "float8_e4m3fn", "float8_e5m2")
METHODS = ("he_normal", "he_uniform", "xavier_normal", "xavier_uniform", "normal", "uniform")
SEED = "The same seed gives the same values. Each tensor draws its own."
AXIS = "The tensor's axis that counts its output channels"


@dataclass(frozen=True)
class Formula(Operation):
    """Set the cells to a number, or to an expression in x, which is those cells. t("name") is another tensor."""

    word, title = "formula", "Expression"
    expression: str = option("x", "Such as x * 0.5, or clip(x, -1, 1)")

    def values(self, cells: Cells) -> Array:
        return evaluate(self.expression, cells.values if MENTIONS_X.search(self.expression) else None, cells.model)

    def __str__(self) -> str:
        return " ".join(self.expression.strip().splitlines())


@dataclass(frozen=True)
class Block(Operation):
    """Write these values, as a paste does."""

    word, title = "block", "Paste"
    rows: tuple[Any, ...] = ()

    def values(self, cells: Cells) -> Array:
        return np.array(self.rows)

    @property
    def label(self) -> str:
        return f"pasted {shape_text(np.shape(self.rows))}"


@dataclass(frozen=True)
class Zero(Operation):
    """Set the cells to zero."""

    word, title = "zero", "Zero"

    def values(self, cells: Cells) -> int:
        return 0


@dataclass(frozen=True)
class Scale(Operation):
    """Multiply the cells by a factor."""

    word, title = "scale", "Scale"
    factor: float = option(0.5, "What each value is multiplied by")

    def values(self, cells: Cells) -> Array:
        return evaluate(f"x * {self.factor}", cells.values)


@dataclass(frozen=True)
class Clamp(Operation):
    """Bring the values outside a range to its ends. NaN stays."""

    word, title = "clamp", "Clamp"
    low: float = option(-1, "The least value that is left; it may be -inf")
    high: float = option(1, "The greatest value that is left; it may be inf")

    def values(self, cells: Cells) -> Array:
        if self.low > self.high:
            raise ValueError(f"the low end, {self.low}, is above the high end, {self.high}")
        return evaluate(f"clip(x, {self.low}, {self.high})", cells.values)


@dataclass(frozen=True)
class ReplaceNaN(Operation):
    """Put a number in place of NaN, and of Inf unless that is switched off."""

    word, title = "replace_nan", "Replace NaN"
    value: float = option(0, "What takes their place")
    infinities: bool = option(True, "Replace Inf and -Inf too")

    def changes(self, cells: Cells) -> Changes:
        if not is_float(cells.tensor.dtype):
            return {}
        sound = np.isfinite(cells.values) if self.infinities else ~np.isnan(cells.values)
        if sound.all():
            return {}
        value = converted(np.array(self.value), cells.tensor.dtype)
        return {cells.name: cells.set_to(np.where(sound, cells.values, value))}


@dataclass(frozen=True)
class Noise(Operation):
    """Add seeded noise from a normal distribution around zero."""

    word, title = "noise", "Add noise"
    std: float = option(0.01, "Its standard deviation", low=0)
    relative: bool = option(False, "Take std as a share of the cells' own standard deviation")
    seed: int = option(0, SEED, low=0)

    def values(self, cells: Cells) -> Array:
        x = cells.floats()
        finite = x[np.isfinite(x)] if self.relative else x
        std = self.std * (float(finite.std(dtype=np.float64)) if self.relative and finite.size else 1)
        return np.asarray(x + _generator(self.seed, cells).normal(0, std, cells.shape))


@dataclass(frozen=True)
class Reinitialise(Operation):
    """Draw fresh values. He and Xavier take their spread from the whole tensor's fan-in and fan-out."""

    word, title = "reinitialise", "Reinitialise"
    method: str = option("he_normal", "How the values are drawn", choices=METHODS)
    gain: float = option(1, "Multiplies the values: normal's deviation, and uniform's bound", low=0)
    axis: int = option(0, AXIS)
    seed: int = option(0, SEED, low=0)

    def values(self, cells: Cells) -> Array:
        if not is_float(cells.tensor.dtype):
            raise ValueError(f"this works on floats, and it holds {cells.tensor.dtype}")
        rule, _, kind = self.method.rpartition("_")
        generator, spread = _generator(self.seed, cells), self.gain
        if rule:
            fan_in, fan_out = self._fans(cells)
            variance = 2 / max(1, fan_in if rule == "he" else fan_in + fan_out)
            spread *= math.sqrt(variance * (3 if kind == "uniform" else 1))
        if kind == "uniform":
            return generator.uniform(-1, 1, cells.shape) * spread
        return generator.normal(0, spread, cells.shape)

    def _fans(self, cells: Cells) -> tuple[int, int]:
        shape, rank = cells.tensor.shape, len(cells.tensor.shape)
        if rank < 2 or not -rank <= self.axis < rank:
            raise ValueError(f"it is {shape_text(shape)}, which has no fan-in by axis {self.axis}. Use normal instead")
        # An edit leaves a tensor without the file's label, so ask the tensor as it was opened.
        layout = cells.model.opened.tensors.get(cells.name, cells.tensor).layout or ""
        outputs = self.axis % rank
        inputs = outputs - 1 if outputs else -1 if layout.endswith(("C", "I")) else 1
        return cells.tensor.size // max(1, shape[outputs]), cells.tensor.size // max(1, shape[inputs])


@dataclass(frozen=True)
class Prune(Operation):
    """Zero the values of least magnitude, in each tensor by itself."""

    word, title = "prune", "Prune by magnitude"
    share: float = option(0.3, "How many of the cells, from 0 to 1", low=0, high=1)

    def values(self, cells: Cells) -> Array:
        x = cells.floats()
        x[_least(np.abs(x), self.share)] = 0
        return x


@dataclass(frozen=True)
class PruneChannels(Operation):
    """Zero the channels of least Euclidean norm. The shape stays."""

    word, title = "prune_channels", "Prune by channel"
    share: float = option(0.25, "How many of the channels, from 0 to 1", low=0, high=1)
    axis: int = option(0, AXIS)

    def values(self, cells: Cells) -> Array:
        channels = cells.by_channel(x := cells.floats(), self.axis)
        norms = np.square(channels, dtype=np.float64).sum(tuple(range(1, channels.ndim)))
        channels[_least(norms, self.share)] = 0
        return x


@dataclass(frozen=True)
class Quantise(Operation):
    """Round to the levels of a narrow integer, and back. The element type stays."""

    word, title = "quantise", "Simulate quantisation"
    bits: int = option(8, "int8 or int4", choices=(8, 4))
    per: str = option("tensor", "One scale in all, or one for each channel", choices=("tensor", "channel"))
    axis: int = option(0, AXIS)
    symmetric: bool = option(True, "Levels around zero. Otherwise they span the range, with a zero point")

    def values(self, cells: Cells) -> Array:
        if not np.isfinite(x := cells.floats()).all():
            raise ValueError("it holds NaN or Inf, which no scale fits. Replace those first")
        groups = cells.by_channel(x, self.axis) if self.per == "channel" else x[None]
        rest = tuple(range(1, groups.ndim))
        low, high = (end(groups, rest, keepdims=True, initial=0).astype(np.float64) for end in (np.min, np.max))
        top = 2 ** (self.bits - self.symmetric) - 1
        step = (np.maximum(-low, high) if self.symmetric else high - low) / top
        step[step == 0] = 1
        first = -top if self.symmetric else np.round(low / step)
        groups[...] = np.clip(np.round(groups / step), first, top if self.symmetric else first + top) * step
        return x


@dataclass(frozen=True)
class RoundTo(Operation):
    """Round to the values that another float type holds. The element type stays, so a graph runs as before."""

    word, title = "round_to", "Round to a type"
    type: str = option("float16", "The type whose precision is simulated", choices=FLOATS)

    def values(self, cells: Cells) -> Array:
        x = cells.floats()
        return converted(x, dtype_named(self.type)).astype(x.dtype)


@dataclass(frozen=True)
class Revert(Operation):
    """Go back to the values as they were last saved."""

    word, title = "revert", "Revert"

    def changes(self, cells: Cells) -> Changes:
        if (saved := cells.model.saved.tensors.get(cells.name)) is None:
            raise ValueError("the saved file has no such tensor")
        if cells.is_whole or saved is cells.tensor:
            return {cells.name: saved}
        if saved.shape != cells.tensor.shape:
            raise ValueError(f"it was saved as {shape_text(saved.shape)}, so only the whole can be reverted")
        return {cells.name: cells.set_to(saved.read(cells.index))}

    def is_repeatable(self, model: Model) -> bool:
        return model.saved is model.opened


def _generator(seed: int, cells: Cells) -> np.random.Generator:
    return np.random.default_rng([seed, zlib.crc32(cells.name.encode(errors="replace"))])


def _least(sizes: Array, share: float) -> Array:
    """A mask of just that share of them. Of equal ones the first are taken, and NaN never is."""
    flat = np.where(np.isnan(sizes), np.inf, sizes).reshape(-1)
    if not (count := round(share * flat.size)):
        return np.zeros(sizes.shape, bool)
    mask: Array = flat < (edge := np.partition(flat, count - 1)[count - 1])
    mask[np.flatnonzero(sizes == edge)[: count - np.count_nonzero(mask)]] = True
    return mask.reshape(sizes.shape)
