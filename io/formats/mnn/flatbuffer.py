"""FlatBuffers: reading whole tables by a schema, and appending new ones to a buffer."""

import struct
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from netloupe.engine.arrays import Array
from netloupe.io.binary import flatbuffers
from netloupe.io.binary.files import MappedFile, MappedTensor, raw_bytes

SCALARS = {"bool": "?", "i8": "b", "u8": "B", "i32": "i", "u32": "I", "i64": "q", "f16": "e", "f32": "f"}


@dataclass(frozen=True)
class Field:
    name: str
    type: str
    default: int


class Schema:
    def __init__(self, tables: Mapping[str, str], enums: Mapping[str, tuple[str, Mapping[int, str]]]) -> None:
        self.tables = {name: [self._field(word) for word in text.split()] for name, text in tables.items()}
        self.enums = {name: names for name, (_, names) in enums.items()}
        self.scalars = SCALARS | {name: SCALARS[scalar] for name, (scalar, _) in enums.items()}

    @staticmethod
    def _field(word: str) -> Field:
        name, type, *default = word.replace("=", ":").split(":")
        return Field(name, type, int(default[0]) if default else 0)


class Fields(dict[str, Any]):
    """Fields by name. Numeric vectors are lazy tensors, enums are names, and absent vectors and tables are left out."""

    def __init__(self) -> None:
        self.places: dict[str, int] = {}
        """Where in the file each field lies that is present."""
        self.unknown: list[str] = []
        """Fields that are present, here or in a table below, and that the schema does not describe."""


class Reader:
    def __init__(self, file: MappedFile, schema: Schema) -> None:
        self.file, self.schema = file, schema
        self._buffer = flatbuffers.FlatBuffer(file.view(0, file.size, "the model"), "its structure")

    def root(self, type: str) -> Fields:
        return self._table(self._buffer.root, type)

    def length(self, slot: int) -> int:
        """Of one of the root's vectors of tables."""
        return self._buffer.root.span(slot, 4)[1]

    def _table(self, raw: flatbuffers.FlatTable, type: str) -> Fields:
        fields, table = self.schema.tables[type], Fields()
        table.unknown += [f"{type}.{slot}" for slot in range(len(fields), raw.slots) if raw.field(slot)]
        for slot, field in enumerate(fields):
            kind = table[fields[slot - 1].name] if field.type == "union" else field.type
            if place := raw.field(slot):
                table.places[field.name] = place
            if layout := self.schema.scalars.get(field.type):
                (default,) = struct.unpack(f"<{layout}", struct.pack(f"<{layout}", field.default))
                value = raw.scalar(slot, layout, default)
                table[field.name] = self.schema.enums.get(kind, {}).get(value, value)
            elif place and (value := self._item(self._buffer.follow(place), str(kind))) is not None:
                table[field.name] = value
                table.unknown += value.unknown if isinstance(value, Fields) else []
            elif place:
                table.unknown.append(field.name)
        return table

    def _item(self, place: int, type: str) -> Any:
        if type in self.schema.tables:
            return self._table(flatbuffers.FlatTable.at(self._buffer, place), type)
        if type != "str" and not type.startswith("["):
            return None
        count, layout = self._buffer.scalar(place, "I"), "B" if type == "str" else SCALARS.get(type[1:-1])
        dtype = np.dtype(f"<{layout or 'I'}")
        data = self._buffer.view(place + 4, count * dtype.itemsize)
        if type == "str":
            self._buffer.view(place + 4 + count, 1)  # Its terminator, which is often the last byte of the file.
            return str(data, "utf-8", "replace")
        if layout:
            return MappedTensor((count,), dtype, self.file, place + 4)
        return [self._item(self._buffer.follow(place + 4 + 4 * index), type[1:-1]) for index in range(count)]


class Appender:
    """Adds items after the `start` bytes of an existing buffer. Offsets only point forwards, so parents go first."""

    def __init__(self, schema: Schema, start: int) -> None:
        self.schema, self.start, self.data = schema, start, bytearray()

    def add(self, value: Any, type: str) -> int:
        """Append a table, vector or string, and give its place in the file."""
        if type in self.schema.tables:
            return self._table(value, type)
        if type == "str":
            return self._put(struct.pack("<I", len(value.encode())) + value.encode() + b"\0")
        if layout := SCALARS.get(type[1:-1]):
            array: Array = np.asarray(value.read() if isinstance(value, MappedTensor) else value, f"<{layout}")
            return self._put(struct.pack("<I", array.size) + raw_bytes(array))
        place = self._put(struct.pack("<I", len(value)) + bytes(4 * len(value)))
        for index, item in enumerate(value):
            self._point(place + 4 + 4 * index, self.add(item, type[1:-1]))
        return place

    def _put(self, data: bytes) -> int:
        # What follows the first word is aligned for the widest element.
        self.data += bytes((4 - self.start - len(self.data)) % 8)
        place = self.start + len(self.data)
        self.data += data
        return place

    def _point(self, place: int, target: int) -> None:
        struct.pack_into("<I", self.data, place - self.start, target - place)

    def _table(self, values: Mapping[str, Any], type: str) -> int:
        fields = self.schema.tables[type]
        offsets = [4 + 4 * slot if field.name in values else 0 for slot, field in enumerate(fields)]
        vtable = self._put(struct.pack(f"<{len(fields) + 2}H", 4 + 2 * len(fields), 4 + 4 * len(fields), *offsets))
        place = self._put(bytes(4 + 4 * len(fields)))
        struct.pack_into("<i", self.data, place - self.start, place - vtable)
        for slot, field in enumerate(fields):
            if field.name not in values:
                continue
            value, at = values[field.name], place + offsets[slot]
            if layout := self.schema.scalars.get(field.type):
                numbers = {name: number for number, name in self.schema.enums.get(field.type, {}).items()}
                struct.pack_into(f"<{layout}", self.data, at - self.start, numbers.get(value, value))
            else:
                self._point(at, self.add(value, values[fields[slot - 1].name] if field.type == "union" else field.type))
        return place
