"""Edited tensors as blocks again. One keeps its type if it can, and then the bytes of every block that is as it was."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from netloupe.engine import Control, Tensor
from netloupe.engine.arrays import Array
from netloupe.engine.model.boxes import pieces, slices, whole
from netloupe.io.errors import FormatError, NeedsCodec, listed
from netloupe.io.format import SaveJob
from netloupe.io.formats.gguf.blocks import BY_NAME, TYPES, BlockType
from netloupe.io.formats.gguf.header import Entry
from netloupe.io.formats.gguf.tensors import blocks_of

CODECS = "Q8_0", "F16", "F32"
PIECE_VALUES = 1 << 20
MOST_LOSS = 0.3
"""Relative to the largest value in the blocks that changed. Four bits stay under it."""


class _Unfit(Exception):
    """Why a type cannot hold an edit."""


@dataclass(frozen=True)
class Encoded:
    entry: Entry
    tensor: Tensor
    type: BlockType

    @property
    def nbytes(self) -> int:
        return self.tensor.size // self.type.values * self.type.nbytes

    def payload(self, control: Control) -> Iterator[Array]:
        return (blocks for blocks, *_ in self._pieces(control))

    def error(self, control: Control) -> float:
        """The most by which a value would be rounded."""
        error, largest, shows = 0.0, 0.0, False
        for blocks, changed, wanted, before in self._pieces(control) if self.type.rounding else ():
            stored, finite = self.type.decode(blocks[changed]), np.isfinite(wanted)
            if not finite.all() and self.type.element is None:  # It would spoil the scale of its whole block.
                raise _Unfit(f"{self.type.name} cannot hold NaN or Inf")
            if not np.isfinite(stored[finite]).all():
                raise _Unfit(f"its values are out of the range of {self.type.name}")
            error = max(error, float(abs(stored[finite] - wanted[finite]).max(initial=0)))
            largest = max(largest, float(abs(wanted[finite]).max(initial=0)))
            shows = shows or before is None or bool((_differ(wanted, before) & _differ(stored, before)).any())
        if error > MOST_LOSS * largest or (error and not shows):
            raise _Unfit(f"{self.type.name} would round the edit away")
        return error

    def _pieces(self, control: Control) -> Iterator[tuple[Array, Array | slice, Array, Array | None]]:
        """The blocks, which of them are encoded anew, what those are to hold, and what they held."""
        type, done = self.type, 0
        for box in pieces(whole(self.tensor.shape), PIECE_VALUES) if self.tensor.size else ():
            control.check()
            values = self.tensor.read(slices(box)).reshape(-1, type.values)
            if type.id != self.entry.type or not type.rounding:
                yield self._encoded(values), slice(None), values, None
                continue
            blocks, done = blocks_of(self.entry)[done : done + len(values)].copy(), done + len(values)
            changed = np.flatnonzero(_differ(values, before := type.decode(blocks)).any(1))
            blocks[changed] = self._encoded(values[changed])
            yield blocks, changed, values[changed], before[changed]

    def _encoded(self, values: Array) -> Array:
        if (blocks := self.type.encode(values)) is None:
            raise _Unfit(f"only llama.cpp can encode {self.type.name}")
        return blocks


def _differ(a: Array, b: Array) -> Array:
    return np.asarray((a != b) & ~(np.isnan(a) & np.isnan(b)))


def encode_edits(job: SaveJob, edited: list[tuple[Entry, Tensor]]) -> dict[str, Encoded]:
    """Choose each one's type, and tell of those that are rounded or get another."""
    chosen, reasons, told = {}, dict[str, str](), []
    offered = dict.fromkeys(CODECS)
    for done, (entry, tensor) in enumerate(edited):
        job.control.report(done, len(edited), f"Encoding {entry.name}")
        own = _own_type(entry, tensor)
        able = _able_types(entry, tensor.sliceable(), own, job.control, reasons)
        first, error = next(able)
        if job.codec and error and first.type.bits < BY_NAME[job.codec].bits:
            first, error = next(each for each in able if each[0].type.bits >= BY_NAME[job.codec].bits)
        elif entry.name in reasons:
            offered = {name: None for name in offered if BY_NAME[name].bits >= first.type.bits}
        chosen[entry.name] = first
        rounded = f"rounded by up to {error:.3g}" if error else "exactly"
        if first.type is not own:
            told.append(f"'{entry.name}' was {own.name}, and is stored as {first.type.name}, {rounded}.")
        elif error:
            told.append(f"'{entry.name}' is stored as {own.name} again, {rounded}.")
    if reasons and job.asks_for_codec and not job.codec:
        their = "its type" if len(reasons) == 1 else "their types"
        why = "; ".join(list(dict.fromkeys(reasons.values()))[:3])
        raise NeedsCodec(f"the edited {listed(list(reasons), 3)} cannot keep {their}: {why}", tuple(offered))
    for sentence in told:
        job.warn(sentence)
    return chosen


def _own_type(entry: Entry, tensor: Tensor) -> BlockType:
    """Values that replace those of an unknown type are stored as they are."""
    type = TYPES.get(entry.type, BY_NAME["F32"])
    if (tensor.shape, tensor.dtype) != (entry.shape, type.dtype):
        raise FormatError(f"GGUF fixes the shape and type of '{entry.name}'. Save as .sqlite")
    return type


def _able_types(
    entry: Entry, tensor: Tensor, own: BlockType, control: Control, reasons: dict[str, str]
) -> Iterator[tuple[Encoded, float]]:
    """Its own and the wider ones, with their errors. F32 holds anything. `reasons` learns why its own will not do."""
    for type in (own, *(BY_NAME[name] for name in CODECS if BY_NAME[name].bits > own.bits)):
        encoded = Encoded(entry, tensor, type)
        try:
            yield encoded, encoded.error(control)
        except _Unfit as unfit:
            if type is own:
                reasons[entry.name] = str(unfit)
