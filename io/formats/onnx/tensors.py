"""ONNX's ways of storing a tensor: inline, in a data file, packed, sparse, or as a Constant's plain attribute."""

import math
import re
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from onnx import AttributeProto, SparseTensorProto, TensorProto, helper, numpy_helper

from netloupe.engine import ArrayTensor, Tensor, ValueType
from netloupe.engine.arrays import Array, DType, is_number
from netloupe.engine.memory import GB, size_text
from netloupe.engine.operators.protos import dtype_of
from netloupe.io.binary.files import MappedFile, MappedTensor, checked_shape, data_file, side_file
from netloupe.io.errors import FETCH_AGAIN, FormatError, about
from netloupe.io.formats.onnx.protos import Slot

MAX_SPARSE_BYTES = 4 * GB
PAYLOAD_FIELDS = ("raw_data", "float_data", "int32_data", "string_data", "int64_data", "double_data", "uint64_data")
PLAIN_CONSTANTS = {"value_float": np.float32, "value_int": np.int64, "value_string": np.object_}


def slot_type(name: str, slot: Slot) -> ValueType:
    if isinstance(slot, AttributeProto):
        array = _plain_constant(name, slot)
        return ValueType(array.dtype, array.shape)
    shape, dtype = _header(name, slot)
    return ValueType(dtype, shape)


def slot_array(name: str, slot: Slot) -> Array:
    """The values of a slot that holds them itself."""
    if isinstance(slot, AttributeProto):
        return _plain_constant(name, slot)
    if isinstance(slot, SparseTensorProto):
        return _densified(name, slot)
    shape, dtype = _header(name, slot)
    if is_external(slot):
        raise FormatError(f"tensor '{name}' refers to a data file where none can be read")
    _check_payload(name, slot, shape, dtype)
    try:
        if dtype.kind == "O":
            return np.array([text.decode() for text in slot.string_data], object).reshape(shape)
        return numpy_helper.to_array(slot)
    except (ValueError, TypeError) as error:
        raise FormatError(f"tensor '{name}' cannot be decoded: {error}") from error


def is_external(tensor: TensorProto) -> bool:
    return tensor.data_location == TensorProto.EXTERNAL


def is_inline(slot: Slot) -> bool:
    """Whether it holds its values itself."""
    if not isinstance(slot, TensorProto):
        return True
    return not is_external(slot) and (0 in slot.dims or any(getattr(slot, field) for field in PAYLOAD_FIELDS))


def is_plain(tensor: TensorProto, length: int) -> bool:
    """Whether raw data of this length is simply its elements."""
    shape, dtype = _header(tensor.name, tensor)
    return _has_whole_bytes(dtype) and not is_external(tensor) and length == _packed_bytes(shape, dtype)


def clear_payload(tensor: TensorProto) -> None:
    for field in (*PAYLOAD_FIELDS, "external_data"):
        tensor.ClearField(field)


def _header(name: str, slot: TensorProto | SparseTensorProto) -> tuple[tuple[int, ...], DType]:
    code = slot.data_type if isinstance(slot, TensorProto) else slot.values.data_type
    if (dtype := dtype_of(code)) is None:
        raise FormatError(f"tensor '{name}' has the unknown element type {code}. A newer onnx package may know it")
    return checked_shape(name, slot.dims), dtype


def _bits(dtype: DType) -> int:
    if dtype.itemsize > 1 or dtype.kind == "b" or not is_number(dtype):
        return dtype.itemsize * 8
    return int(re.findall(r"\d+", dtype.name)[0])  # As in int4 and float8_e4m3fn.


def _has_whole_bytes(dtype: DType) -> bool:
    return dtype.kind != "O" and _bits(dtype) >= 8


def _packed_bytes(shape: tuple[int, ...], dtype: DType) -> int:
    return (math.prod(shape) * _bits(dtype) + 7) // 8


def _check_payload(name: str, tensor: TensorProto, shape: tuple[int, ...], dtype: DType) -> None:
    if tensor.HasField("raw_data") and dtype.kind != "O":
        held, needed = len(tensor.raw_data), _packed_bytes(shape, dtype)
    else:
        held = len(getattr(tensor, helper.tensor_dtype_to_field(tensor.data_type)))
        needed = _packed_bytes(shape, dtype) if _bits(dtype) < 6 else math.prod(shape) * (1 + (dtype.kind == "c"))
    if held != needed:
        raise FormatError(f"the data of tensor '{name}' does not fit its shape {list(shape)}. {FETCH_AGAIN}")


def _plain_constant(name: str, attribute: AttributeProto) -> Array:
    values = {
        "value_float": attribute.f,
        "value_floats": list(attribute.floats),
        "value_int": attribute.i,
        "value_ints": list(attribute.ints),
        "value_string": attribute.s.decode(),
        "value_strings": [text.decode() for text in attribute.strings],
    }
    if attribute.name not in values:
        raise FormatError(f"the constant '{name}' has no value. Export the model again")
    return np.array(values[attribute.name], PLAIN_CONSTANTS[attribute.name.removesuffix("s")])


def _densified(name: str, sparse: SparseTensorProto) -> Array:
    shape, dtype = _header(name, sparse)
    if math.prod(shape) * dtype.itemsize > MAX_SPARSE_BYTES:
        raise FormatError(f"the sparse tensor '{name}' would take more than {size_text(MAX_SPARSE_BYTES)}")
    values, indices = slot_array(name, sparse.values), slot_array(name, sparse.indices)
    dense = np.full(shape, "", dtype) if dtype.kind == "O" else np.zeros(shape, dtype)
    try:
        dense.reshape(-1)[indices if indices.ndim == 1 else np.ravel_multi_index(tuple(indices.T), shape)] = values
    except (IndexError, TypeError, ValueError) as error:
        raise FormatError(f"the indices of the sparse tensor '{name}' do not fit it. {FETCH_AGAIN}") from error
    return dense


@dataclass(frozen=True, eq=False)
class InlineTensor(Tensor):
    name: str
    slot: TensorProto | SparseTensorProto
    path: Path

    def _decode(self) -> Array:
        # Exports hold thousands of small constants, whose lengths were checked when the file was opened.
        if isinstance(self.slot, TensorProto) and _has_whole_bytes(self.dtype) and (data := self.slot.raw_data):
            return np.frombuffer(data, self.dtype).reshape(self.shape)
        with about(self.path):
            return slot_array(self.name, self.slot)

    @property
    def encoding(self) -> str:
        return "sparse" if isinstance(self.slot, SparseTensorProto) else "plain"

    @property
    def stored_bytes(self) -> int:
        plain = isinstance(self.slot, TensorProto) and self.dtype.kind != "O"
        return _packed_bytes(self.shape, self.dtype) if plain else self.slot.ByteSize()


@dataclass(frozen=True, eq=False)
class PackedTensor(MappedTensor):
    """Elements of less than a byte, in a data file."""

    def _decode(self) -> Array:
        data = bytes(self.file.view(self.offset, self.stored_bytes, "a tensor"))
        code = helper.np_dtype_to_tensor_dtype(self.dtype)
        return numpy_helper.to_array(TensorProto(dims=self.shape, data_type=code, raw_data=data))

    @property
    def stored_bytes(self) -> int:
        return _packed_bytes(self.shape, self.dtype)


class TensorReader:
    """Makes lazy tensors of one model's slots, and maps each of its data files once."""

    def __init__(self, path: Path, payloads: Mapping[str, int]) -> None:
        self._path, self._payloads = path, payloads
        self._model_file = MappedFile(path) if payloads else None
        self._files: dict[str, MappedFile] = {}

    def tensor(self, name: str, slot: Slot) -> Tensor:
        if isinstance(slot, AttributeProto):
            return ArrayTensor.of(_plain_constant(name, slot))
        shape, dtype = _header(name, slot)
        if self._model_file and name in self._payloads:
            return MappedTensor.at(self._model_file, self._payloads[name], name, shape, dtype)
        if isinstance(slot, TensorProto):
            if is_external(slot):
                return self._mapped(name, slot)
            _check_payload(name, slot, shape, dtype)
        return InlineTensor(shape, dtype, name, slot, self._path)

    def embed(self, tensor: TensorProto) -> None:
        """Move a tensor's data from the data file into its message."""
        if is_external(tensor):
            mapped = self._mapped(tensor.name, tensor)
            clear_payload(tensor)
            tensor.ClearField("data_location")
            tensor.raw_data = bytes(mapped.file.view(mapped.offset, mapped.stored_bytes, "a tensor"))

    def _mapped(self, name: str, tensor: TensorProto) -> MappedTensor:
        shape, dtype = _header(name, tensor)
        entries, needed = {entry.key: entry.value for entry in tensor.external_data}, _packed_bytes(shape, dtype)
        try:
            offset, length = int(entries.get("offset") or 0), int(entries.get("length") or needed)
        except ValueError:
            offset, length = 0, -1
        location = entries.get("location")
        if not isinstance(location, str) or length != needed or dtype.kind == "O":
            raise FormatError(f"the external data of tensor '{name}' does not fit its shape. Export the model again")
        if location not in self._files:
            self._files[location] = (data_file if needed else MappedFile)(side_file(self._path, location))
        file = self._files[location]
        return (PackedTensor if _bits(dtype) < 8 else MappedTensor).at(file, offset, name, shape, dtype)
