"""From layers to a `Graph`: a node for each call, with nested models laid out as scopes."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from netloupe.engine import Graph, Node, ValueType
from netloupe.engine.model.graph import UNKNOWN, GraphSource, check_node_count
from netloupe.engine.model.names import UniqueNames
from netloupe.io.binary.dtypes import DTYPES
from netloupe.io.errors import FormatError, malformed
from netloupe.io.formats.keras.config import KerasLayer, KerasTensor, LayerCall, leaves, mapped, parse, references
from netloupe.io.formats.keras.context import TensorName
from netloupe.io.formats.keras.layers import FOLD, UNFOLD, context_of, lower_node
from netloupe.io.formats.keras.weights import STATISTICS, bind_by_class, bind_by_name
from netloupe.io.limits import MAX_GRAPH_VALUES
from netloupe.io.lowering.context import FLOAT, InferredType
from netloupe.io.lowering.nodes import NodeBuilder

MAX_OUTPUTS = 4096
Scope = tuple[str, ...]


def build_graph(source: GraphSource) -> Graph:
    document = source.document()
    with malformed("Keras configuration"):
        model = parse(document["model"], 3 if document["keras_version"].startswith("3") else 2)
        check_node_count(_size(model))
        types = {name: ValueType(DTYPES[dtype], tuple(shape)) for name, (dtype, shape) in document["datasets"].items()}
        if document["weight_names"] is None:
            bind_by_class(model, types)
        else:
            bind_by_name(model, document["weight_names"])
        return _Builder(model, types).graph(source)


def _size(layer: KerasLayer) -> int:
    """How many nodes one call makes, at least one. Nested models that are called twice double it at each level."""
    if not layer.is_model:
        return max([1, *map(_size, layer.layers)])
    return max(1, sum(len(each.calls) * _size(each) for each in layer.layers))


class _Builder:
    def __init__(self, model: KerasLayer, datasets: dict[str, ValueType]) -> None:
        self._model, self._datasets, self._names = model, datasets, UniqueNames(datasets)
        self._builder, self._nodes = NodeBuilder(lower_node, self._names), list[Node]()
        for name, type in datasets.items():
            self._builder.declare(name, type, stored=True)

    def graph(self, source: GraphSource) -> Graph:
        model, layers = self._model, {each.name: each for each in self._model.layers}
        inputs = {}
        for layer in (layers[each.layer] for each in _in_file_order(model.inputs)):
            inputs[name := TensorName(self._names.fresh(layer.name))] = _input_type(layer)
            self._builder.declare(name, inputs[name])
        values = self._run(model, dict(zip(_in_file_order(model.inputs), inputs, strict=True)), ())
        titles = UniqueNames()
        outputs = {titles.fresh(_title(each)): str(values[each]) for each in _in_file_order(model.outputs)}
        weights = {name for layer in model.walk() for name in layer.weights.values()}
        read = dict.fromkeys(name for node in self._nodes for name in node.inputs if name in weights)
        types = {str(name): each for name, each in inputs.items()}
        types |= {name: self._datasets.get(name, UNKNOWN) for name in read}
        fixed = frozenset(_fixed(model, is_frozen=False)).intersection(read)
        return Graph(tuple(self._nodes), tuple(map(str, inputs)), outputs, tuple(read), fixed, types, source=source)

    def _run(
        self, model: KerasLayer, given: dict[KerasTensor, TensorName], scope: Scope
    ) -> dict[KerasTensor, TensorName]:
        """Makes a model's nodes, and gives all of its values."""
        values, counts = dict(given), Counter[tuple[str, int]]()
        calls = [[call.args, call.kwargs] for layer in model.layers for call in layer.calls]
        for each in references([model.outputs, calls]):
            if not 0 <= each.output < MAX_OUTPUTS:
                raise FormatError(f"layer '{each.layer}' has an output {each.output}, and the limit is {MAX_OUTPUTS:,}")
            counts[each.layer, each.call] = max(counts[each.layer, each.call], each.output + 1)

        def value(reference: KerasTensor) -> TensorName:
            if reference not in values:
                raise FormatError(f"model '{model.name}' uses a result of '{reference.layer}' that nothing provides")
            if reference.rank is not None and self._builder.types[name := values[reference]].rank != reference.rank:
                self._builder.types[name] = InferredType(DTYPES.get(reference.dtype or ""), (None,) * reference.rank)
            return values[reference]

        for layer, number in _in_running_order(model):
            call, title = layer.calls[number], layer.name + (f"#{number + 1}" if number else "")
            call = LayerCall(mapped(call.args, value), mapped(call.kwargs, value))
            results = self._call(layer, call, (*scope, title), counts[layer.name, number] or 1)
            values |= {KerasTensor(layer.name, number, place): each for place, each in enumerate(results)}
        mapped(model.outputs, value)
        return values

    def _call(self, layer: KerasLayer, call: LayerCall, path: Scope, count: int) -> list[TensorName]:
        first: Any = call.args[0] if call.args else call.kwargs.get("inputs")
        if layer.is_model and not any(leaves([call.args[1:], call.kwargs.get("mask"), call.kwargs.get("training")])):
            if isinstance(first, dict) and isinstance(layer.inputs, dict):
                first = {key: first[key] for key in layer.inputs}
            elif isinstance(first, dict) and all(each.layer in first for each in references(layer.inputs)):
                first = mapped(layer.inputs, lambda each: first[each.layer])
            values = self._run(layer, dict(zip(references(layer.inputs), leaves(first), strict=True)), path)
            return [values[each] for each in references(layer.outputs)]
        if layer.kind == "TimeDistributed" and any(each.is_model for each in layer.walk()):
            [steps] = self._call(KerasLayer(FOLD, layer.name, {}, layer.version), call, (*path, "merge_steps"), 1)
            inner = layer.layers[0]
            result, *_ = self._call(inner, LayerCall([steps], {}), (*path, inner.name), 1)
            parting = KerasLayer(UNFOLD, layer.name, {}, layer.version)
            return self._call(parting, LayerCall([[result, first]], {}), (*path, "part_steps"), 1)
        name = self._names.fresh("/".join(path))
        outputs = (name, *(self._names.fresh(f"{name}:{place}") for place in range(1, count)))
        node = context_of(layer, call, name, outputs)
        node.names, node.scope = self._names, (*path[:-1], *filter(None, path[-1].split("/")[:-1]))
        self._nodes.append(replace(self._builder.node(node), roles=_roles(layer)))
        if len(self._builder.types) > MAX_GRAPH_VALUES + len(self._datasets):
            raise FormatError(f"its nodes have more than {MAX_GRAPH_VALUES:,} outputs, which is the limit")
        return list(map(TensorName, outputs))


def _title(reference: KerasTensor) -> str:
    return f"{reference.layer}:{reference.output}" if reference.output else reference.layer


def _roles(layer: KerasLayer) -> dict[str, str]:
    sides = ("forward ", "backward ") if layer.kind == "Bidirectional" else ("",)
    holders = [("", layer), *zip(sides, layer.layers, strict=False)]
    return {name: side + role.replace("_dense/", " ") for side, each in holders for role, name in each.weights.items()}


def _in_file_order(tree: Any) -> list[KerasTensor]:
    found: list[KerasTensor] = []
    mapped(tree, found.append)
    return found


def _in_running_order(model: KerasLayer) -> Iterator[tuple[KerasLayer, int]]:
    """Each call after those that it reads. A shared layer lists all of its calls together."""
    waiting = {(layer.name, number): layer for layer in model.layers for number in range(len(layer.calls))}
    if len({layer.name for layer in model.layers}) < len(model.layers):
        raise FormatError(f"two layers of model '{model.name}' have the same name")
    stack: list[tuple[tuple[str, int], KerasLayer | None]] = [(key, None) for key in reversed(waiting)]
    while stack:
        key, ready = stack.pop()
        if ready:
            yield ready, key[1]
        elif layer := waiting.pop(key, None):
            call = layer.calls[key[1]]
            stack.append((key, layer))
            stack += [((each.layer, each.call), None) for each in reversed(references([call.args, call.kwargs]))]


def _input_type(layer: KerasLayer) -> ValueType:
    shape = layer.config.get("batch_shape") or layer.config.get("batch_input_shape")
    dtype = DTYPES.get(str(layer.config.get("dtype") or FLOAT))
    if not shape:
        return ValueType(dtype)
    sizes = [size if isinstance(size, int) and 0 <= size < 1 << 48 else None for size in shape]
    return ValueType(dtype, ("batch" if sizes[0] is None else sizes[0], *sizes[1:]))


def _fixed(layer: KerasLayer, *, is_frozen: bool) -> Iterator[str]:
    is_frozen = is_frozen or not layer.config.get("trainable", True)
    yield from (name for role, name in layer.weights.items() if is_frozen or role in STATISTICS)
    for each in layer.layers:
        yield from _fixed(each, is_frozen=is_frozen)
