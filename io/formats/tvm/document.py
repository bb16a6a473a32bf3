"""The structure of a JSON graph, checked and freed of its several spellings."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from itertools import zip_longest
from typing import Any

from netloupe.engine import ValueType
from netloupe.engine.model.graph import MAX_RANK, check_node_count
from netloupe.io.binary.dtypes import DTYPES
from netloupe.io.binary.files import MAX_ELEMENTS
from netloupe.io.errors import FormatError
from netloupe.io.limits import with_few_outputs
from netloupe.io.lowering.attributes import number_or_text

MAX_OUTPUTS = 4096
KINDS = ("input", "const", "kernel", "null", "tvm_op")
STRUCTURAL = ("shape", "dtype", "num_inputs", "num_outputs", "label")
GIVE_A_SHAPE = "Give the graph's input a shape, with -1 for free sizes"

Entry = tuple[int, int]
"""A node's id, and which of its outputs."""


@dataclass(frozen=True)
class JsonNode:
    """One element of `nodes`."""

    kind: str
    name: str
    label: str
    inputs: tuple[Entry, ...]
    types: tuple[ValueType, ...]
    """One for each output. Empty if the file says nothing about them."""
    attributes: Mapping[str, Any]
    """Decoded: numbers, text and tuples of those. None where the file has it unset."""
    spelled_as_text: bool
    """In the older encoding, in which a number and a list of one number look the same."""
    dated: bool
    """Whether the file has the key `symbol`, which shows that TVM 0.12 or later wrote it."""

    @property
    def computes(self) -> bool:
        return self.kind in ("kernel", "tvm_op")


def parse(document: Any) -> tuple[list[JsonNode], tuple[Entry, ...]]:
    """The nodes and the heads."""
    nodes = nodes_in(document, "graph")
    parsed = (_record(node, f"node {id}", len(nodes), "symbol" in document) for id, node in enumerate(nodes))
    records = with_few_outputs(parsed, lambda record: record.types)
    if any(record.kind in ("null", "tvm_op") for record in records):
        records = _with_executor_types(records, document.get("attrs"))
    return records, entries_of(document.get("heads", [[len(nodes) - 1, 0]]), "'heads'", len(nodes))


def nodes_in(document: Any, what: str) -> list[Any]:
    nodes = document.get("nodes") if isinstance(document, dict) else None
    if not isinstance(nodes, list) or not nodes:
        raise FormatError(f"this JSON is not a {what}: it needs a list called 'nodes', with at least one node")
    check_node_count(len(nodes))
    return nodes


def _record(node: Any, where: str, count: int, dated: bool) -> JsonNode:
    if not isinstance(node, dict):
        raise FormatError(f"{where} is not a JSON object")
    kind, name, attributes = node.get("op"), node.get("name", ""), node.get("attrs", node.get("attr", {}))
    if not isinstance(name, str) or not isinstance(attributes, dict):
        raise FormatError(f"{where} needs text as its 'name' and an object as its 'attrs'")
    where = f"{where} ('{name}')"
    if kind not in KINDS:
        raise FormatError(f"{where} has the op {kind!r}. In a TVM graph it is 'input', 'const' or 'kernel'")
    # An attribute that was typed beside `attrs` instead of inside it would otherwise be lost without a word.
    if stray := sorted(node.keys() - {"op", "name", "inputs", "attrs", "attr", "control_deps"}):
        raise FormatError(f"{where} has the unknown key '{stray[0]}'. Attributes belong inside 'attrs'")
    label = attributes.get("label", "")
    label = label[0][0] if _is_text_list(label) and label[0] else label
    if not isinstance(label, str):
        raise FormatError(f"{where} needs text as its 'label'")
    return JsonNode(
        kind,
        name,
        label,
        entries_of(node.get("inputs", []), where, count),
        _types(attributes, where),
        {key: _decoded(value) for key, value in attributes.items() if key not in STRUCTURAL},
        any(map(_is_text_list, attributes.values())),
        dated,
    )


def entries_of(entries: Any, where: str, count: int) -> tuple[Entry, ...]:
    if not isinstance(entries, list):
        raise FormatError(f"{where} needs a list of entries, each [node id, output index]")
    result = []
    for entry in entries:
        numbers = entry if isinstance(entry, list) else [entry]
        if not 1 <= len(numbers) <= 3 or not all(type(number) is int for number in numbers):
            raise FormatError(f"{where} has the entry {entry!r}, which is not [node id, output index]")
        id, index = (*numbers, 0)[:2]
        if not 0 <= id < count:
            raise FormatError(f"{where} refers to node {id}, but the ids run from 0 to {count - 1}. Mend that entry")
        if not 0 <= index < MAX_OUTPUTS:
            raise FormatError(f"{where} refers to output {index} of node {id}, which has none such. Mend that entry")
        result.append((id, index))
    return tuple(result)


def value_name(node: str, index: int) -> str:
    return f"{node}:{index}" if index else node


def output_names(node: str, count: int) -> tuple[str, ...]:
    return tuple(value_name(node, index) for index in range(count))


class Wiring:
    """What the entries of a graph are called, given the names of its nodes."""

    def __init__(self, names: list[str], inputs: Iterable[Entry], heads: tuple[Entry, ...]) -> None:
        self._names, entries = names, sorted([*heads, *inputs])
        self._counts = {id: index + 1 for id, index in entries}
        self.taken = [*names, *self.values(entries)]
        self.heads = {f"output_{place}": value for place, value in enumerate(self.values(heads))}

    def values(self, entries: Iterable[Entry]) -> tuple[str, ...]:
        return tuple(value_name(self._names[id], index) for id, index in entries)

    def outputs(self, id: int, count: int = 0) -> tuple[str, ...]:
        """`count` of them, or else as many as the graph reads."""
        return output_names(self._names[id], count or self._counts.get(id, 1))


def _is_text_list(value: Any) -> bool:
    wrapped = isinstance(value, list) and len(value) == 1 and isinstance(value[0], list)
    return wrapped and all(isinstance(item, str) for item in value[0])


def _decoded(value: Any) -> Any:
    if _is_text_list(value):
        items = [number_or_text(item) for item in value[0]]
        value = items[0] if len(items) == 1 else items
    if value in ("", []):
        return None
    return tuple(value) if isinstance(value, list) else value


def _types(attributes: Mapping[str, Any], where: str) -> tuple[ValueType, ...]:
    shapes = attributes.get("shape")
    if not isinstance(shapes, list) or not shapes or not isinstance(shapes[0], list):
        shapes = [] if shapes is None else [shapes]  # Typed by hand, as one plain list.
    elif len(shapes) == 1 and shapes[0] and isinstance(shapes[0][0], list):
        shapes = shapes[0]
    dtypes = _decoded(attributes.get("dtype")) or ()
    dtypes = dtypes if isinstance(dtypes, tuple) else (dtypes,)
    count = _decoded(attributes.get("num_outputs", len(shapes)))
    count = number_or_text(count) if isinstance(count, str) else count
    if type(count) is not int or not 0 <= count <= MAX_OUTPUTS or (shapes and len(shapes) != count):
        raise FormatError(f"{where} has a 'num_outputs' of {count!r} and {len(shapes)} shapes. Mend it or leave it out")
    types = [_value_type(dtype, shape, where) for dtype, shape in zip_longest(dtypes, shapes)]
    return (*types, *[ValueType()] * (count - len(types)))


def _value_type(dtype: Any, shape: Any, where: str) -> ValueType:
    if dtype is not None and not (isinstance(dtype, str) and dtype in DTYPES):
        raise FormatError(f"{where} has the unknown element type {dtype!r}")
    element = DTYPES[dtype] if dtype else None
    if shape is None:
        return ValueType(element)
    valid = isinstance(shape, list) and all(type(size) is int and -1 <= size <= MAX_ELEMENTS for size in shape)
    if valid and len(shape) > MAX_RANK:
        raise FormatError(f"{where} has {len(shape):,} axes, and the limit is {MAX_RANK}")
    if not valid:
        raise FormatError(f"{where} has the shape {shape!r}. A shape is a list of sizes, with -1 for a free one")
    return ValueType(element, tuple(None if size == -1 else size for size in shape))


def _with_executor_types(records: list[JsonNode], tables: Any) -> list[JsonNode]:
    """A graph-executor file keeps its types in lists that run over the outputs of all nodes."""
    match tables:
        case {"dltype": [_, list(dtypes)], "shape": [_, list(shapes)]}:
            counts = [len(record.types) or 1 for record in records]
            if not len(dtypes) == len(shapes) == sum(counts):
                raise FormatError(f"its nodes have {sum(counts)} outputs, but 'shape' and 'dltype' list another number")
            types = (_value_type(dtype, shape, "'attrs'") for dtype, shape in zip(dtypes, shapes, strict=True))
            return [
                replace(record, types=tuple(next(types) for _ in range(count)))
                for record, count in zip(records, counts, strict=True)
            ]
    return records
