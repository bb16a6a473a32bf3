"""Saving: a copy of the source, with only what has changed replaced."""

import struct
from collections import defaultdict

import numpy as np

from netloupe.engine.arrays import Array, shape_text
from netloupe.io.binary.files import raw_bytes
from netloupe.io.binary.flatbuffers import FlatBuffer, offset_to
from netloupe.io.binary.patching import PatchedFile
from netloupe.io.errors import FormatError, listed
from netloupe.io.format import SaveJob
from netloupe.io.formats.paddle.container import GRAPH_START, Container, main_block
from netloupe.io.formats.paddle.params import encoded
from netloupe.io.formats.paddle.quantization import WEIGHT_ONLY_MARKS, QuantizedWeight
from netloupe.io.formats.paddle.schema import SCHEMA

ATTRIBUTES_SLOT = 3


def write_patched(job: SaveJob, source: Container) -> None:
    if extra := [name for name in job.tensors if name not in source.tensors]:
        raise FormatError(f"{source.file.path.name} has no place for {listed(extra)}. Save as .sqlite")
    patch = _Patch(job, source)
    for name, tensor in job.each_tensor():
        if tensor is not source.tensors[name]:
            patch.store(name, tensor.read())
    patch.widen()
    patch.write(job.staging.file(job.path), job.control)


def write_params(job: SaveJob) -> None:
    """A new `CombinedParamsDesc`."""
    if not job.tensors:
        raise FormatError("there are no tensors to save")
    header = SCHEMA.encode({"offsets": [0] * len(job.tensors)}, "Combined")
    entries, offsets = FlatBuffer(bytes(header), "the list of weights").root.span(0), []
    with job.staging.file(job.path).open("wb") as file:
        file.write(header)
        for entry, (name, tensor) in zip(entries, job.each_tensor(), strict=True):
            data = encoded(name, tensor.read())
            offsets.append(offset_to(data, file.tell(), entry))
            file.write(data)
        file.seek(entries.start)
        file.write(struct.pack(f"<{len(offsets)}I", *offsets))


class _Patch(PatchedFile):
    def __init__(self, job: SaveJob, source: Container) -> None:
        super().__init__(source.file)
        self.job, self.source = job, source
        self.quantized = {name: each for name, each in source.tensors.items() if isinstance(each, QuantizedWeight)}
        self.ops = main_block(source.file, source.weights_start)["ops"] if self.quantized else []
        self.inexact: list[str] = []
        """Weight-only tensors whose new values are not multiples of any scale."""

    def store(self, name: str, values: Array) -> None:
        old = self.source.tensors[name]
        if (values.shape, values.dtype) != (old.shape, old.dtype):
            raise FormatError(f"tensor '{name}' has to stay {old.dtype} {shape_text(old.shape)}. Save as .sqlite")
        if not isinstance(old, QuantizedWeight):
            self.overwrite(self.source.params[name].tensor.offset, raw_bytes(values))
        elif not np.array_equal(values, old.read(), equal_nan=True):
            self._store_quantized(name, old, values)

    def _store_quantized(self, name: str, old: QuantizedWeight, values: Array) -> None:
        if not np.isfinite(values).all():
            if not old.weight_only:
                raise FormatError(f"tensor '{name}' holds NaN or infinity, which int8 cannot. Save as .sqlite")
            self.inexact.append(name)
            return
        levels, scales, error = old.holding(values)
        if error and old.weight_only:
            self.inexact.append(name)
            return
        if moved := old.moved_by(values, levels, scales):
            what = f"'{name}' needs a new {levels.dtype} scale, which moves unedited values by up to {moved:.3g}"
            self.job.lose(what, "Keep the edit within the tensor's range, or save as .sqlite")
        if error:
            self.job.warn(f"Tensor '{name}' is {levels.dtype}, which rounds the edit by up to {error:.3g}.")
        self.overwrite(self.source.params[name].tensor.offset, raw_bytes(levels))
        for use in old.uses:
            stored = {each.get("name"): each for each in self.ops[use.op]["attrs"]}[use.attribute].get("floats")
            if stored is None or stored.size != scales.size:
                raise FormatError(f"the scales of tensor '{name}' are not stored as float32. Save as .sqlite")
            self.overwrite(stored.offset, raw_bytes(scales))

    def widen(self) -> None:
        """Store the inexact tensors as float32. An operator's inputs are all quantised or none, so others follow."""
        names, marks = list(self.inexact), defaultdict[int, set[str]](lambda: set(WEIGHT_ONLY_MARKS))
        for name in names:
            for use in self.quantized[name].uses:
                marks[use.op].add(use.attribute)
            names += [
                other
                for other, tensor in self.quantized.items()
                if other not in names and tensor.weight_only and any(use.op in marks for use in tensor.uses)
            ]
        if names:
            for op, attributes in marks.items():
                self._remove_attributes(op, attributes)
            self._replace_params({name: self.job.tensors[name].read() for name in names})
            self.job.warn(f"Stored as float32 and no longer quantised, to keep the edits exact: {listed(names)}.")

    def _remove_attributes(self, op: int, names: set[str]) -> None:
        """The rest move up in their vector, and so stay sorted, as the runtime needs."""
        entries = self.ops[op].raw.span(ATTRIBUTES_SLOT)
        kept = [each.raw for each in self.ops[op]["attrs"] if each.get("name") not in names]
        offsets = [table.position - entry for table, entry in zip(kept, entries, strict=False)]
        self.overwrite(GRAPH_START + entries.start - 4, struct.pack(f"<I{len(kept)}I", len(kept), *offsets))

    def _replace_params(self, arrays: dict[str, Array]) -> None:
        source = self.source
        for name, array in arrays.items():
            param, data = source.params[name], encoded(name, array)
            self.splices.pop(param.tensor.offset, None)
            if source.size_hint is None:
                self.replace_table(param.entry.start, data, source.weights_start)
            else:
                self.splices[param.entry.start] = len(param.entry), struct.pack("<II", 4 + len(data), 4) + data
        if source.size_hint is not None:
            sizes = [param.tensor.stored_bytes for param in source.params.values()]
            self.overwrite(source.size_hint, struct.pack("<I", max(*sizes, *(each.nbytes for each in arrays.values()))))
