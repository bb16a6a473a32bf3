"""Inlining a model's own functions, so that the engine sees only operators."""

from collections.abc import Callable, Iterator, Mapping
from copy import deepcopy
from functools import cache, cached_property

from onnx import AttributeProto, FunctionProto, GraphProto, ModelProto, NodeProto, helper

from netloupe.engine.model.graph import MAX_NODES
from netloupe.engine.model.names import UniqueNames
from netloupe.io.formats.onnx.protos import domain_of, initializers, model_nodes, opsets_of, subgraphs
from netloupe.io.formats.onnx.scopes import bodies
from netloupe.io.lowering.builder import CannotLower

MAX_DEPTH = 64

Opsets = Mapping[str, int]


class Inliner:
    def __init__(self, model: ModelProto) -> None:
        self._model = model
        self._functions = {(domain_of(each.domain), each.name, each.overload): each for each in model.functions}
        self._budget = MAX_NODES

    @cached_property
    def names(self) -> UniqueNames:
        used = (name for node in model_nodes(self._model) for name in (*node.input, *node.output))
        graphs = (self._model.graph, *bodies(self._model.graph))
        declared = (name for each in graphs for name in (*(value.name for value in each.input), *initializers(each)))
        return UniqueNames((*used, *declared))

    def expand(self, node: NodeProto, opsets: Opsets, name: str, depth: int) -> Iterator[tuple[NodeProto, Opsets, int]]:
        """Nodes that compute the same and are no calls, each with its opsets and the number of calls around it."""
        if (function := self._function(node)) is None:
            yield node, opsets, depth
            return
        self._budget -= len(function.node) + 1
        if depth > MAX_DEPTH or self._budget < 0:
            raise CannotLower(f"the function '{function.name}' calls itself, or expands to too many nodes")
        inner = {**opsets, **opsets_of(function.opset_import)}
        for step in self._instance(function, node, name):
            yield from self.expand(step, inner, name, depth + 1)

    def _function(self, node: NodeProto) -> FunctionProto | None:
        return self._functions.get((domain_of(node.domain), node.op_type, node.overload))

    def _instance(self, function: FunctionProto, call: NodeProto, name: str) -> Iterator[NodeProto]:
        """The function's body in the caller's names."""
        if len(call.input) > len(function.input) or len(call.output) > len(function.output):
            raise CannotLower(f"it has more inputs or outputs than the function '{function.name}'")
        bound = {"": "", **dict.fromkeys(function.input, ""), **dict(zip(function.input, call.input, strict=False))}
        copies = []
        for formal, actual in zip(function.output, call.output, strict=False):
            if actual and bound.setdefault(formal, actual) != actual:
                copies.append(helper.make_node("Identity", [bound[formal]], [actual]))
        rename = cache(lambda value: bound[value] if value in bound else self.names.fresh(f"{name}/{value}"))
        arguments = {attribute.name: attribute for attribute in (*function.attribute_proto, *call.attribute)}
        for node in map(deepcopy, function.node):
            _substitute(node, rename, arguments)
            yield node
        yield from copies


def _substitute(node: NodeProto, rename: Callable[[str], str], arguments: Mapping[str, AttributeProto]) -> None:
    node.input[:], node.output[:] = list(map(rename, node.input)), list(map(rename, node.output))
    for graph in subgraphs(node).values():
        _substitute_graph(graph, rename, arguments)
    for place, attribute in reversed(list(enumerate(node.attribute))):
        if attribute.ref_attr_name in arguments:
            name = attribute.name
            attribute.CopyFrom(arguments[attribute.ref_attr_name])
            attribute.name = name
        elif attribute.ref_attr_name:
            del node.attribute[place]


def _substitute_graph(graph: GraphProto, rename: Callable[[str], str], arguments: Mapping[str, AttributeProto]) -> None:
    for value in (*graph.input, *graph.output, *graph.value_info):
        value.name = rename(value.name)
    for tensor in (*graph.initializer, *(sparse.values for sparse in graph.sparse_initializer)):
        tensor.name = rename(tensor.name)
    for node in graph.node:
        _substitute(node, rename, arguments)
