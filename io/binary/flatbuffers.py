"""FlatBuffers: tables in untrusted bytes, read by a schema, and new ones written by it."""

import struct
from collections.abc import Mapping
from typing import Any, NamedTuple

import flatbuffers
import numpy as np

from netloupe.io.binary.files import MappedFile, MappedTensor
from netloupe.io.errors import FETCH_AGAIN, FormatError

# Offsets may share a target, so a small buffer can unfold into a vast tree. Honest ones share only short strings.
UNFOLDING = 16
ALLOWANCE = 1 << 16
MAX_BUFFER_BYTES = (1 << 31) - 1
ALIGNMENT = 8
"""A new buffer keeps its vectors aligned when it is put at a multiple of this."""
SCALARS = {"bool": "?", "i8": "b", "u8": "B", "u16": "H", "i32": "i", "u32": "I", "i64": "q", "u64": "Q"}
SCALARS |= {"f16": "e", "f32": "f", "f64": "d"}


class FlatBuffer:
    """`what` names it in errors. It is for one pass: reading it many times over counts as damage."""

    def __init__(self, data: bytes | memoryview, what: str) -> None:
        self._data, self._what = memoryview(data), what
        self._budget = UNFOLDING * len(data) + ALLOWANCE

    @property
    def root(self) -> "FlatTable":
        return FlatTable(self, self.follow(0))

    def damaged(self) -> FormatError:
        return FormatError(f"{self._what} is malformed. {FETCH_AGAIN}")

    def view(self, position: int, length: int) -> memoryview:
        self._budget -= length
        if position < 0 or position + length > len(self._data) or self._budget < 0:
            raise self.damaged()
        return self._data[position : position + length]

    def scalar(self, position: int, code: str) -> Any:
        return struct.unpack(f"<{code}", self.view(position, struct.calcsize(f"<{code}")))[0]

    def follow(self, position: int) -> int:
        return position + int(self.scalar(position, "I"))


class FlatTable:
    def __init__(self, buffer: FlatBuffer, position: int) -> None:
        vtable = position - buffer.scalar(position, "i")
        if (size := buffer.scalar(vtable, "H")) < 4 or size % 2:
            raise buffer.damaged()
        self.buffer, self.position, self.slots = buffer, position, size // 2 - 2
        self._offsets: tuple[int, ...] = struct.unpack(f"<{self.slots}H", buffer.view(vtable + 4, size - 4))

    def field(self, slot: int) -> int | None:
        """Where in the buffer a field lies, if it is present."""
        return self.position + self._offsets[slot] if slot < self.slots and self._offsets[slot] else None

    def span(self, slot: int) -> range:
        """Where in the buffer each entry of a vector of offsets lies."""
        if (field := self.field(slot)) is None:
            return range(0)
        start = self.buffer.follow(field) + 4
        length = 4 * self.buffer.scalar(start - 4, "I")
        self.buffer.view(start, length)
        return range(start, start + length, 4)

    def tables(self, slot: int) -> list["FlatTable"]:
        return [FlatTable(self.buffer, self.buffer.follow(entry)) for entry in self.span(slot)]


class SchemaField(NamedTuple):
    name: str
    type: str
    default: float
    is_case: bool

    @classmethod
    def of(cls, word: str) -> "SchemaField":
        name, type, *default = word.replace("=", ":").split(":")
        return cls(name.removeprefix("?"), type, float(default[0]) if default else 0, name.startswith("?"))


class Fields(dict[str, Any]):
    """Fields by name. Numeric vectors are lazy tensors, enums are names, and absent vectors and tables are left out."""

    def __init__(self, raw: FlatTable) -> None:
        self.raw = raw
        self.places: dict[str, int] = {}
        """Where in the buffer each field lies that is present."""
        self.unknown: list[str] = []
        """Fields that are present, here or in a table below, and that the schema does not describe."""

    def numbers(self, name: str) -> list[Any]:
        """A numeric vector, which is empty if it is absent."""
        return list(self[name].read().tolist()) if name in self else []


class Schema:
    """A table is its fields in the order of their slots, as `name:type=default`. An enum is a scalar type and names.

    The type of a `union` is the value of the field before it. A field of any undefined type is not read,
    and one that is written `?name` only if the table's `type` is that name. `errors` is for text that is not UTF-8.
    """

    def __init__(
        self, tables: Mapping[str, str], enums: Mapping[str, tuple[str, Mapping[int, str]]], errors: str = "replace"
    ) -> None:
        self._errors = errors
        self._tables = {name: list(map(SchemaField.of, text.split())) for name, text in tables.items()}
        self._enums = {name: names for name, (_, names) in enums.items()}
        self._scalars = SCALARS | {name: SCALARS[scalar] for name, (scalar, _) in enums.items()}

    def read(self, raw: FlatTable, type: str, file: MappedFile, base: int = 0) -> Fields:
        """`base` is where the table's buffer starts in `file`."""
        fields, table = self._tables[type], Fields(raw)
        table.unknown += [f"{type}.{slot}" for slot in range(len(fields), raw.slots) if raw.field(slot)]
        for slot, field in enumerate(fields):
            if field.is_case and table["type"] != field.name:
                continue
            kind = str(table[fields[slot - 1].name]) if field.type == "union" else field.type
            if place := raw.field(slot):
                table.places[field.name] = place
            if code := self._scalars.get(field.type):
                value = raw.buffer.scalar(place, code) if place else np.dtype(code).type(field.default).item()
                table[field.name] = self._enums.get(kind, {}).get(value, value)
            elif place and (value := self._follow(raw.buffer, place, kind, file, base)) is not None:
                table[field.name] = value
                table.unknown += value.unknown if isinstance(value, Fields) else []
            elif place:
                table.unknown.append(field.name)
        return table

    def _follow(self, buffer: FlatBuffer, offset: int, type: str, file: MappedFile, base: int) -> Any:
        place = buffer.follow(offset)
        if type in self._tables:
            return self.read(FlatTable(buffer, place), type, file, base)
        if type != "str" and not type.startswith("["):
            return None
        count, code = buffer.scalar(place, "I"), "B" if type == "str" else SCALARS.get(type[1:-1])
        dtype = np.dtype(f"<{code or 'I'}")
        data = buffer.view(place + 4, count * dtype.itemsize)
        if type == "str":
            buffer.view(place + 4 + count, 1)  # Its terminator, which is often the last byte of the file.
            try:
                return str(data, "utf-8", self._errors)
            except UnicodeError as error:
                raise buffer.damaged() from error
        if code:
            return MappedTensor((count,), dtype, file, base + place + 4)
        return [self._follow(buffer, place + 4 + 4 * index, type[1:-1], file, base) for index in range(count)]

    def encode(self, values: Mapping[str, Any], type: str) -> bytearray:
        """A buffer with this table as its root. Its offsets are relative, so it can be put at the end of another."""
        builder = flatbuffers.Builder()
        try:
            builder.Finish(self._built(builder, values, type))
        except flatbuffers.builder.BuilderSizeError:
            raise too_large() from None
        data: bytearray = builder.Output()
        return data

    def _built(self, builder: flatbuffers.Builder, value: Any, type: str) -> Any:
        if type in self._tables:
            return self._built_table(builder, value, self._tables[type])
        if type == "str":
            return builder.CreateString(value)
        if code := SCALARS.get(type[1:-1]):
            array = np.asarray(value.read() if isinstance(value, MappedTensor) else value, f"<{code}").ravel()
            if array.nbytes > MAX_BUFFER_BYTES:  # The builder would first grow as far as it can.
                raise too_large()
            builder.Prep(ALIGNMENT, array.nbytes)
            return builder.CreateNumpyVector(array)
        items = [self._built(builder, item, type[1:-1]) for item in value]
        builder.StartVector(4, len(items), 4)
        for item in reversed(items):
            builder.PrependUOffsetTRelative(item)
        return builder.EndVector()

    def _built_table(self, builder: flatbuffers.Builder, values: Mapping[str, Any], fields: list[SchemaField]) -> Any:
        given = [(slot, name, type) for slot, (name, type, *_) in enumerate(fields) if name in values]
        children = {
            name: self._built(builder, values[name], values[fields[slot - 1].name] if type == "union" else type)
            for slot, name, type in given
            if type not in self._scalars
        }
        builder.StartObject(len(fields))
        for slot, name, type in given:
            if name in children:
                builder.PrependUOffsetTRelative(children[name])
            else:
                numbers = {word: number for number, word in self._enums.get(type, {}).items()}
                prepend = getattr(builder, f"Prepend{np.dtype(self._scalars[type]).name.capitalize()}")
                prepend(numbers.get(values[name], values[name]))
            builder.Slot(slot)
        return builder.EndObject()


def offset_to(buffer: bytearray, start: int, place: int) -> int:
    """What leads from `place` to the root of a buffer that is put at `start` of another."""
    if start + len(buffer) > MAX_BUFFER_BYTES:
        raise too_large()
    return start + int.from_bytes(buffer[:4], "little") - place


def too_large() -> FormatError:
    return FormatError("it would exceed the 2.1 GB that this format can hold in one piece. Save as .sqlite")
