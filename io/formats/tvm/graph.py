"""From a JSON graph's records to a `Graph`: names, types and lowerings."""

from collections import Counter
from collections.abc import Mapping
from typing import Any

from netloupe.engine import Graph, Node, Tensor, ValueType
from netloupe.engine.arrays import is_float
from netloupe.engine.model.graph import GraphSource, Primitive
from netloupe.io.binary.dtypes import DTYPES
from netloupe.io.errors import FormatError
from netloupe.io.formats.tvm.document import Entry, JsonNode, parse
from netloupe.io.formats.tvm.kernel import Kernel, Known
from netloupe.io.formats.tvm.operators import lower_kernel
from netloupe.io.limits import with_few_outputs
from netloupe.io.lowering.builder import CannotLower, Lowering
from netloupe.io.lowering.names import UniqueNames, scope_of

COMPILED = "it is a compiled function whose code is not in this file, so the graph can be viewed but not run"


def build_graph(document: Any, tensors: Mapping[str, Tensor], source: GraphSource) -> Graph:
    records, heads = parse(document)
    builder = _Builder(records, heads, tensors, dated="symbol" in document)
    nodes = (builder.node(id) for id, record in enumerate(records) if record.computes)
    return Graph(
        tuple(with_few_outputs(nodes, lambda node: node.outputs)),
        inputs=tuple(name for name in builder.arguments if name not in builder.weights),
        outputs={f"output_{place}": builder.value(entry) for place, entry in enumerate(heads)},
        weights=tuple(builder.weights),
        fixed=frozenset(builder.fixed & builder.weights.keys()),
        types=builder.types,
        strict_shapes=True,
        source=source,
    )


def _node_names(records: list[JsonNode]) -> list[str]:
    """A name that repeats gains the node's id. Inputs and constants, which are bound by name, have first choice."""
    wanted = [record.label or record.name if record.computes else record.name for record in records]
    repeats = Counter(wanted)
    inputs = Counter(record.name for record in records if record.kind in ("input", "null"))
    keeps = [
        bool(name) and (repeats[name] == 1 if record.computes else record.kind == "const" or inputs[name] == 1)
        for name, record in zip(wanted, records, strict=True)
    ]
    names = UniqueNames(name for name, keep in zip(wanted, keeps, strict=True) if keep)
    return [name if keeps[id] else names.fresh(f"{name or records[id].kind}_{id}") for id, name in enumerate(wanted)]


class _Builder:
    def __init__(
        self, records: list[JsonNode], heads: tuple[Entry, ...], tensors: Mapping[str, Tensor], dated: bool
    ) -> None:
        self.records, self.dated = records, dated
        self.names = _node_names(records)
        entries = [*heads, *(entry for record in records for entry in record.inputs)]
        self.outputs_read = {id: index + 1 for id, index in sorted(entries)}
        self.internal = UniqueNames([*self.names, *map(self.value, entries), *tensors])
        self.types: dict[str, ValueType] = {}
        self.known: dict[str, Known] = {}
        self.arguments: dict[str, None] = {}
        self.weights: dict[str, None] = {}
        self.fixed: set[str] = set()
        for id, record in enumerate(records):
            if not record.computes:
                self._declare_argument(id, record, tensors)
        self._complete_arguments(tensors)

    def value(self, entry: Entry) -> str:
        id, index = entry
        return f"{self.names[id]}:{index}" if index else self.names[id]

    def _declare_argument(self, id: int, record: JsonNode, tensors: Mapping[str, Tensor]) -> None:
        if record.inputs:
            raise FormatError(f"node {id} ('{record.name}') has inputs, so its op should be 'kernel'")
        for index, declared in enumerate(record.types or (ValueType(),)):
            name = self.value((id, index))
            self.arguments[name] = None
            self.types[name] = declared
            if record.kind == "const" or name in tensors:
                self.weights[name] = None

    def _complete_arguments(self, tensors: Mapping[str, Tensor]) -> None:
        """Where no type is given, an input is float32, and a float weight is what the first float input is."""
        given = (self.types[name].dtype for name in self.arguments if name not in self.weights)
        working = next((dtype for dtype in given if dtype is not None and is_float(dtype)), DTYPES["float32"])
        for name in self.arguments:
            dtype, shape, tensor = self.types[name].dtype, self.types[name].shape, tensors.get(name)
            if dtype is None:
                dtype = tensor.dtype if tensor and not is_float(tensor.dtype) else working
            self.types[name] = ValueType(dtype, tensor.shape if shape is None and tensor else shape)
            fits = tensor is not None and self.types[name].admits(tensor.shape)
            self.known[name] = Known(dtype, tensor.shape if tensor and fits else shape, stored=fits)

    def node(self, id: int) -> Node:
        record, name = self.records[id], self.names[id]
        inputs = tuple(map(self.value, record.inputs))
        count = len(record.types) or self.outputs_read.get(id, 1)
        lowering: tuple[Primitive, ...] = ()
        op, problem = record.name, None
        kernel = Kernel(record, name, inputs, self.known, Lowering(name, self.internal), self.dated)
        if record.kind == "tvm_op":
            op, problem = str(record.attributes.get("func_name") or op).removeprefix("tvmgen_default_"), COMPILED
        else:
            try:
                lowering, count = self._lower(id, kernel)
            except CannotLower as error:
                problem = str(error)
        outputs = tuple(self.value((id, index)) for index in range(count))
        self.types.update((out, type) for out, type in zip(outputs, record.types, strict=False) if type != ValueType())
        self.known.update((output, kernel.result(index)) for index, output in enumerate(outputs))
        attributes = {key: value for key, value in record.attributes.items() if value is not None}
        return Node(name, op, inputs, outputs, attributes, lowering, problem, scope=scope_of(record.label))

    def _lower(self, id: int, kernel: Kernel) -> tuple[tuple[Primitive, ...], int]:
        results = lower_kernel(kernel)
        count = len(kernel.record.types) or len(results)
        if count > len(results):
            raise CannotLower(f"the file gives it {count} outputs, but the operator has {len(results)}")
        self.fixed.update(kernel.fixed)
        return kernel.emit.finish(results[:count], [self.value((id, index)) for index in range(count)]), count
