"""From the subgraphs as JSON data to a `Graph`, with those that it calls as bodies."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cache

from netloupe.engine import Graph, Node, ValueType
from netloupe.engine.model.graph import GraphSource, check_node_count
from netloupe.engine.model.names import UniqueNames
from netloupe.io.errors import FETCH_AGAIN, FormatError, malformed
from netloupe.io.formats.tflite.control_flow import CALLS
from netloupe.io.formats.tflite.nodes import TfliteOp, lower_node, roles_of, shown_constants, type_of
from netloupe.io.formats.tflite.reading import Record
from netloupe.io.lowering.builder import CannotLower
from netloupe.io.lowering.context import NodeContext
from netloupe.io.lowering.names import ReservedNames
from netloupe.io.lowering.nodes import NodeBuilder, Rule

MAX_NESTING = 16


def build_graph(source: GraphSource) -> Graph:
    with malformed("TFLite graph"):
        return _graph(source.document(), source)


def _graph(document: Record, source: GraphSource) -> Graph:
    """A signature calls its inputs and outputs by their aliases."""
    index, subgraphs = document["main"], Subgraphs(document["subgraphs"])
    main = document["subgraphs"][index]
    check_node_count(_node_count(document["subgraphs"], index))
    inputs = subgraphs.parameters(index, {tensor: alias for alias, tensor in document.get("inputs", ())})
    subgraphs.types |= {
        name: _declared(main["tensors"][each]) for name, each in zip(inputs, main["inputs"], strict=True)
    }
    try:
        nodes, results = subgraphs.call(index, inputs, len(main["outputs"]))
    except CannotLower as error:
        raise FormatError(f"{error}. {FETCH_AGAIN}") from error
    values = dict(zip(main["outputs"], results, strict=True))
    outputs = {alias: values[tensor] for alias, tensor in document.get("outputs", ())} or {
        each: each for each in results
    }
    # A constant with one element is a number in a formula, not a parameter.
    fixed = frozenset(name for name, shape in subgraphs.weights.items() if set(shape) <= {1}) - subgraphs.learned
    return Graph(tuple(nodes), tuple(inputs), outputs, tuple(subgraphs.weights), fixed, subgraphs.types, source=source)


def _node_count(subgraphs: list[Record], main: int) -> int:
    """A subgraph is lowered afresh for each call."""

    @cache
    def count(index: int, depth: int) -> int:
        if depth > MAX_NESTING:
            raise FormatError(
                f"its subgraphs call themselves, or nest more than {MAX_NESTING} deep, which is the limit"
            )
        operators = subgraphs[index]["operators"] if 0 <= index < len(subgraphs) else ()
        called = (
            op["options"].get(f"{each}_subgraph_index", 0) for op in operators for each in CALLS.get(op["op"], ())
        )
        return len(operators) + sum(count(each, depth + 1) for each in called)

    return count(main, 0)


def _declared(tensor: Record) -> ValueType:
    return ValueType((kind := type_of(tensor)).dtype, kind.shape)


class Subgraphs:
    """Makes the nodes of each call. The first call of a subgraph has the file's names for its values."""

    def __init__(self, records: list[Record]) -> None:
        self._records = records
        self._names = ReservedNames({tensor["name"] for each in records for tensor in each["tensors"]})
        self._node_names = UniqueNames()
        self.fresh = self._names.fresh
        self.builder = NodeBuilder(lower_node, self._names)
        self.weights: dict[str, list[int]] = {}
        self.learned: set[str] = set()
        """The filters and biases of layers."""
        self.types: dict[str, ValueType] = {}

    def parameters(self, index: int, aliases: dict[int, str] | None = None) -> list[str]:
        record = self._record(index)
        return [self._new(record["tensors"][each], (aliases or {}).get(each)) for each in record["inputs"]]

    def call(self, index: int, arguments: Sequence[str], count: int) -> tuple[list[Node], list[str]]:
        """The nodes of a subgraph that is given these values, and its `count` results."""
        record = self._record(index)
        if (len(record["inputs"]), len(record["outputs"])) != (len(arguments), count):
            raise CannotLower(f"subgraph {index} does not take {len(arguments)} inputs and give {count} outputs")
        tensors, values = record["tensors"], dict(zip(record["inputs"], arguments, strict=True))
        nodes = [self._node(each, tensors, values) for each in record["operators"]]
        results = [self._value(each, tensors, values) for each in record["outputs"]]
        if not all(results):
            raise CannotLower(f"nothing writes the output '{tensors[record['outputs'][results.index('')]]['name']}'")
        return nodes, results

    def node(self, node: NodeContext, rule: Rule) -> Node:
        """One that is no operator of the file."""
        return NodeBuilder(rule, self._names).node(node)

    def _record(self, index: int) -> Record:
        if not 0 <= index < len(self._records):
            raise CannotLower(f"subgraph {index} does not exist")
        return self._records[index]

    def _new(self, tensor: Record, alias: str | None = None) -> str:
        name = self.fresh(alias) if alias and alias != tensor["name"] else self._names.claim(tensor["name"])
        # The runtime works sizes out anew, so those in the file may be stale. No shape may also mean an unknown one.
        self.types[name] = ValueType(type_of(tensor).dtype, (None,) * len(tensor["shape"]) or None)
        return name

    def _value(self, index: int, tensors: list[Record], values: dict[int, str]) -> str:
        if index < 0 or "stored" not in (tensor := tensors[index]):
            return values.get(index, "")
        self.weights[tensor["name"]], self.types[tensor["name"]] = tensor["shape"], _declared(tensor)
        return str(tensor["name"])

    def _node(self, record: Record, tensors: list[Record], values: dict[int, str]) -> Node:
        op, results = record["op"], [tensors[each] for each in record["outputs"]]
        operands = [
            (tensors[each] if each >= 0 else None, self._value(each, tensors, values)) for each in record["inputs"]
        ]
        outputs = tuple(map(self._new, results))
        values.update(zip(record["outputs"], outputs, strict=True))
        name, scope = _node_name(outputs[0] if outputs else op)
        context = NodeContext(
            self._node_names.fresh(name or op),
            op,
            tuple(value for _, value in operands if value),
            outputs,
            shown_constants(op, [tensor for tensor, _ in operands]) | record["options"] | _scales(results),
            declared_types=[_declared(each) for each in results],
            record=TfliteOp(operands, results, record["problem"], self),
            scope=scope,
        )
        node = replace(self.builder.node(context), roles=roles_of(op, [value for _, value in operands]))
        self.learned.update(node.roles)
        if node.problem:
            self.types |= {name: _declared(each) for name, each in zip(outputs, results, strict=True) if each["shape"]}
        # A loop's first test reads the weights of its condition itself.
        more = [
            each for step in node.lowering for each in step.inputs if each in self.weights and each not in node.reads
        ]
        return replace(node, inputs=(*node.inputs, *dict.fromkeys(more))) if more else node


def _scales(results: list[Record]) -> dict[str, float]:
    if len(results) != 1 or len(results[0].get("scale", ())) != 1:
        return {}
    return {"output_scale": results[0]["scale"][0], "output_zero_point": results[0]["zero"][0]}


def _node_name(output: str) -> tuple[str, tuple[str, ...]]:
    """Operators have no names. Their results are called after all that the converter fused, the last step first."""
    name = output.partition(";")[0]
    return name, tuple(filter(None, name.split("/")[:-1]))
