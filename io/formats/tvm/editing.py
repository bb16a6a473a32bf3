"""An edited graph as a JSON document. TVM's own nodes keep their records, and any other is put in TVM's terms."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import accumulate
from typing import Any

import numpy as np

from netloupe.engine import ArrayTensor, Graph, Model, Node, Tensor, ValueType
from netloupe.engine.model.graph import UNKNOWN, GraphSource, Primitive
from netloupe.engine.model.names import UniqueNames
from netloupe.engine.running.shapes import Inference
from netloupe.io.errors import FormatError, listed
from netloupe.io.format import SaveJob
from netloupe.io.formats.tvm.document import parse
from netloupe.io.formats.tvm.graph import node_names
from netloupe.io.formats.tvm.kernels import PREVIOUS, kernels_for
from netloupe.io.lowering.builder import CannotLower

ADVICE = "Save as .sqlite or .onnx"


def with_edits_built_in(job: SaveJob, format: str) -> SaveJob:
    """Typed numbers become tensors."""
    graph = job.lowered
    assert job.graph and graph
    is_own = job.graph.format == format
    writer = _Writer(graph, job.tensors, job.graph.document() if is_own else None)
    document = writer.document()
    titles = {name: title for place, name in enumerate(graph.outputs) if name != (title := f"output_{place}")}
    if titles:
        job.warn(f"A JSON graph numbers its outputs, so it calls {listed(list(titles))} {listed([*titles.values()])}.")
    constants = {name: each for name, each in writer.constants.items() if name in writer.entries}
    tensors = {name: each for name, each in job.tensors.items() if is_own or name in writer.entries}
    job.leave_out([name for name in job.tensors if name not in tensors and name not in graph.weights])
    return replace(
        job,
        graph=GraphSource(format, lambda: document),
        lowered=None,
        tensors=tensors | constants,
        edited=job.edited | constants.keys(),
    )


class _Writer:
    def __init__(self, graph: Graph, tensors: Mapping[str, Tensor], source: Any) -> None:
        self._graph, self._source = graph, source or {}
        self._known = Inference.of(Model(graph, tensors), {})
        self._names = UniqueNames((*graph.values, *graph.owners, *tensors))
        records = parse(source)[0] if source else []
        if any(each.kind in ("null", "tvm_op") for each in records):
            raise FormatError(
                "a graph-executor file stands for compiled code, so it cannot hold edits. Save as .sqlite"
            )
        self._records = dict(zip(node_names(records), self._source.get("nodes", ()), strict=True))
        self._as_text = any(each.spelled_as_text for each in records)
        self._has_types = not records or any(each.types for each in records if each.computes)
        self._nodes: list[dict[str, Any]] = []
        self._counts: list[int] = []
        self.entries: dict[str, list[int]] = {}
        self.constants: dict[str, Tensor] = {}

    def document(self) -> Any:
        for name in self._graph.inputs:
            self._entry(name)
        for node in self._graph.nodes:
            try:
                self._add_node(node)
            except CannotLower as error:
                raise FormatError(
                    f"a JSON graph cannot hold the node '{node.name}' ({node.op}): {error}. {ADVICE}"
                ) from error
        heads = [self._entry(value) for value in self._graph.outputs.values()]
        arguments = [id for id, node in enumerate(self._nodes) if node["op"] != "kernel"]
        rows = list(accumulate(self._counts, initial=0))
        return {**self._source, "nodes": self._nodes, "arg_nodes": arguments, "heads": heads, "node_row_ptr": rows}

    def _add_node(self, node: Node) -> None:
        dialect, was = self._graph.dialect, (self._graph.unedited or self._graph).by_name.get(node.name)
        was = was if was and was.op == node.op and self._source else None
        if not (was or (self._source and dialect and dialect.knows(node.domain, node.op))):
            if node.problem:
                raise CannotLower(node.problem)
            for each in node.lowering:
                self._add_primitive(each)
            return
        record, before = (self._records[node.name], was.attributes) if was else ({}, {})
        own = record.get("attrs", record.get("attr", {}))
        attributes = {name: each for name, each in own.items() if name in node.attributes or name not in before}
        attributes |= {
            name: self._encoded(each) for name, each in node.attributes.items() if each is not before.get(name)
        }
        kinds = [self._type(name) for name in node.outputs]
        label = node.outputs[0] if "label" in own or not was or node.outputs != was.outputs else ""
        self._name(
            node.outputs, self._add_kernel(node.op, list(map(self._entry, node.inputs)), attributes, kinds, label)
        )

    def _add_primitive(self, primitive: Primitive) -> None:
        if primitive.op == "Constant" or all(map(self._known.is_worked_out, primitive.outputs)):
            if isinstance(value := primitive.attributes.get("value"), np.ndarray) and primitive.op == "Constant":
                self.constants[primitive.outputs[0]] = ArrayTensor.of(value)
            return
        results, entry = [name for name in primitive.outputs if name], list[int]()
        if not (kernels := kernels_for(primitive, self._known)):
            self.entries[results[0]] = self._entry(primitive.inputs[0])
            return
        for each in kernels:
            inputs = [entry if name == PREVIOUS else self._entry(name) for name in each.inputs]
            kinds = [self._type(name) for name in results]
            kinds += [self._type(name) for name in each.inputs[3:] if each.name == "nn.batch_norm"]
            label = results[0] if each is kernels[-1] else self._names.fresh(f"{results[0]}_unbiased")
            attributes = {name: self._encoded(value) for name, value in each.attributes.items()}
            entry = [self._add_kernel(each.name, inputs, attributes, kinds, label), 0, 0]
        self._name(results, entry[0])

    def _add_kernel(
        self, name: str, inputs: list[list[int]], attributes: dict[str, Any], kinds: Sequence[ValueType], label: str
    ) -> int:
        attributes = {key: each for key, each in attributes.items() if key not in ("shape", "dtype")}
        if self._has_types:
            counts = {"num_inputs": len(inputs), "num_outputs": len(kinds)}
            attributes |= self._declared(kinds) | {key: str(n) if self._as_text else n for key, n in counts.items()}
        attributes |= {"label": self._encoded(label)} if label else {}
        self._nodes.append({"op": "kernel", "name": name, "inputs": inputs, "attrs": attributes})
        self._counts.append(len(kinds))
        return len(self._nodes) - 1

    def _entry(self, value: str) -> list[int]:
        """Inputs and constants join the document where they are first read."""
        if value not in self.entries:
            if not any(value in each for each in (self._graph.inputs, self._graph.weights, self.constants)):
                if (array := self._known.value(value)) is None:
                    raise CannotLower(f"its operand '{value}' cannot be stored")
                self.constants[value] = ArrayTensor.of(array)
            record = self._records.get(self._graph.source_names.get(value, value), {})
            kind = "input" if value in self._graph.inputs or record.get("op") == "input" else "const"
            self._nodes.append({"op": kind, "name": value, "attrs": self._declared([self._type(value)])})
            self._counts.append(1)
            self._name([value], len(self._nodes) - 1)
        return self.entries[value]

    def _name(self, values: Sequence[str], id: int) -> None:
        self.entries |= {name: [id, index, 0] for index, name in enumerate(values)}

    def _type(self, value: str) -> ValueType:
        return self._known.types.get(value, UNKNOWN)

    def _declared(self, kinds: Sequence[ValueType]) -> dict[str, Any]:
        if any(kind.dtype is None or kind.shape is None for kind in kinds):
            return {}
        shapes = [[size if isinstance(size, int) else -1 for size in kind.shape or ()] for kind in kinds]
        found: dict[str, Any] = {"dtype": [str(kind.dtype) for kind in kinds], "shape": shapes}
        return {key: [each] if self._as_text else each for key, each in found.items()}

    def _encoded(self, value: Any) -> Any:
        items = [
            int(each) if isinstance(each, bool) else each
            for each in (value if isinstance(value, tuple | list) else [value])
        ]
        if self._as_text:
            return [[str(each) for each in items] or [""]]
        return (items or "") if isinstance(value, tuple | list) else items[0]
