"""Saving: a copy of the source with payloads and scales overwritten. A tensor that shares its bytes gets new ones."""

import struct
from collections import Counter

import flatbuffers
import numpy as np

from netloupe.io.binary.files import raw_bytes
from netloupe.io.binary.flatbuffers import MAX_BUFFER_BYTES, too_large
from netloupe.io.binary.patching import PatchedFile
from netloupe.io.errors import FormatError
from netloupe.io.format import SaveJob
from netloupe.io.formats.tflite.attachments import offset_places
from netloupe.io.formats.tflite.reading import TfliteSource, payload_of
from netloupe.io.formats.tflite.requantizing import Requantizer
from netloupe.io.formats.tflite.schema import IDENTIFIER
from netloupe.io.formats.tflite.tensors import encoded

VERSION, BUFFERS = 0, 4
ALIGNMENT = 16


def write(job: SaveJob) -> None:
    source = job.original
    assert isinstance(source, TfliteSource)
    edits = job.changed_values({name: each.tensor for name, each in source.constants.items()})
    copy, users = PatchedFile(source.file), _users(source)
    for name, (levels, scale, zero) in Requantizer(source, edits).encodings(job.warn).items():
        edits[name], quantization = levels, source.constants[name].table["quantization"]
        for field, values in (("scale", scale.ravel()), ("zero_point", zero.ravel())):
            if (values != (quantization.numbers(field) or 0)).any():
                old = quantization.get(field)
                if not old or old.size != values.size or users[old.offset] > 1:
                    raise FormatError(f"tensor '{name}' needs a new {field}, but has none of its own. Save as .sqlite")
                copy.overwrite(old.offset, raw_bytes(values.astype(old.dtype)))
    parted: list[memoryview] = []
    for name, values in edits.items():
        constant = source.constants[name]
        data, place = encoded(constant.tensor.integers or constant.tensor, values), constant.payload.offset
        if data == source.file.view(place, len(data), "a tensor"):
            continue
        if users[place] == 1:
            copy.overwrite(place, data)
            continue
        if "buffer" not in constant.table.places:
            raise FormatError(f"tensor '{name}' lies in buffer 0, and cannot be given another. Save as .sqlite")
        users[place] -= 1
        copy.overwrite(constant.table.places["buffer"], struct.pack("<I", len(source.model["buffers"]) + len(parted)))
        parted.append(data)
    if parted:
        copy.splices[0] = 0, (prefix := _new_root(source, parted))
        for place, layout in _absolute_offsets(source):
            (offset,) = struct.unpack(layout, source.file.view(place, struct.calcsize(layout), "an offset"))
            copy.overwrite(place, struct.pack(layout, offset + len(prefix)))
    copy.write(job.staging.file(job.path), job.control)


def _users(source: TfliteSource) -> Counter[int]:
    """How many tensors and entries of metadata have the payload or vector at each place."""
    model, buffers = source.model, source.model.get("buffers", [])
    tensors = [each for subgraph in model["subgraphs"] for each in subgraph.get("tensors", ())]
    indices = [each["buffer"] for each in (*tensors, *model.get("metadata", ()))]
    payloads = [payload_of(buffers[index], source.file) for index in indices if index < len(buffers)]
    vectors = [each.get("quantization", {}).get(field) for each in tensors for field in ("scale", "zero_point")]
    return Counter(each.offset for each in (*payloads, *vectors) if each and each.size)


def _new_root(source: TfliteSource, payloads: list[memoryview]) -> bytes:
    """A `Model` with more buffers. Offsets only lead forward, so it goes in front of the old bytes.

    The builder counts places back from its own end, where those begin. So a place in them is negative.
    """
    old, builder = source.model.raw, flatbuffers.Builder()
    is_apart = any(each["offset"] > 1 for each in source.model["buffers"])
    if sum(map(len, payloads)) + (0 if is_apart else source.file.size) + (1 << 24) > MAX_BUFFER_BYTES:
        raise too_large()
    buffers = [-each.raw.position for each in source.model["buffers"]]
    for payload in payloads:
        builder.Prep(ALIGNMENT, len(payload))
        data = builder.CreateNumpyVector(np.frombuffer(payload, np.uint8))
        builder.StartObject(1)
        builder.PrependUOffsetTRelativeSlot(0, data, 0)
        buffers.append(builder.EndObject())
    builder.StartVector(4, len(buffers), 4)
    for each in reversed(buffers):
        builder.PrependUOffsetTRelative(each)
    vector = builder.EndVector()
    builder.StartObject(old.slots)
    builder.PrependUint32Slot(VERSION, source.model["version"], 0)
    for slot in range(VERSION + 1, old.slots):  # All the others are offsets, those that came after this schema too.
        if place := old.field(slot):
            (distance,) = struct.unpack("<I", source.file.view(place, 4, "the model"))
            builder.PrependUOffsetTRelativeSlot(slot, vector if slot == BUFFERS else -(place + distance), 0)
    builder.Finish(builder.EndObject(), IDENTIFIER)
    return bytes(builder.Output())


def _absolute_offsets(source: TfliteSource) -> set[tuple[int, str]]:
    """The place and layout of each number that counts from the start of the file."""
    operators = (each for subgraph in source.model["subgraphs"] for each in subgraph.get("operators", ()))
    fields = [(each, "offset") for each in source.model["buffers"]]
    fields += [(each, "large_custom_options_offset") for each in operators]
    places = {(table.places[field], "<Q") for table, field in fields if table[field] > 1}
    return places | {(place, "<I") for place in offset_places(source.file)}
