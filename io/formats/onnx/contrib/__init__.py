"""ONNX Runtime's own operators, which it calls contrib operators, as lowerings onto the engine's primitives."""

from collections.abc import Iterator, Mapping
from dataclasses import replace

from netloupe.engine.cancellation import cancellable
from netloupe.engine.model.graph import Graph, Node, Primitive
from netloupe.engine.model.names import UniqueNames
from netloupe.io.formats.onnx.contrib import attention, fused, quantised, rotary
from netloupe.io.formats.onnx.contrib.context import ContribNode, Rule
from netloupe.io.lowering.builder import CannotLower, Lowering
from netloupe.io.lowering.context import InferredType
from netloupe.io.lowering.nodes import results_of

DOMAIN = "com.microsoft"
RULES: dict[tuple[str, str], Rule] = {
    **{(DOMAIN, op): rule for module in (attention, fused, quantised, rotary) for op, rule in module.RULES.items()},
    ("", "SimplifiedLayerNormalization"): fused.rms_norm,
}


def with_contrib_lowered(graph: Graph) -> Graph:
    """The nodes stay the file's own. Only their lowerings change."""
    if not any(map(_has_contrib, graph.nodes)):
        return graph
    names, types = _surroundings(graph)
    nodes = (_lowered(node, names, types) if _has_contrib(node) else node for node in cancellable(graph.nodes))
    return replace(graph, nodes=tuple(nodes))


def contrib_lowered(node: Node, graph: Graph) -> Node:
    """One node that is to join the graph."""
    return _lowered(node, *_surroundings(graph)) if _has_contrib(node) else node


def _surroundings(graph: Graph) -> tuple[UniqueNames, dict[str, InferredType]]:
    types = {name: InferredType(kind.dtype, kind.shape) for name, kind in graph.types.items()}
    return UniqueNames((*graph.values, *graph.owners)), types


def _has_contrib(node: Node) -> bool:
    return any((each.domain, each.op) in RULES for each in node.lowering)


def _lowered(node: Node, names: UniqueNames, types: Mapping[str, InferredType]) -> Node:
    packed: dict[str, int] = {}
    try:
        lowering = tuple(part for each in node.lowering for part in _parts(node.name, each, names, types, packed))
    except CannotLower as error:
        return replace(node, lowering=(), problem=str(error))
    return replace(node, lowering=lowering, packed=packed)


def _parts(
    name: str, whole: Primitive, names: UniqueNames, types: Mapping[str, InferredType], packed: dict[str, int]
) -> Iterator[Primitive]:
    if (rule := RULES.get((whole.domain, whole.op))) is None:
        yield whole
        return
    node = ContribNode(name, whole.op, whole.inputs, whole.outputs, whole.attributes, packed=packed)
    node.start(Lowering(name, names), types)
    results = results_of(rule(node))
    node.refuse_unasked()
    places = [place for place, output in enumerate(whole.outputs) if output]
    if beyond := [place for place in places if place >= len(results)]:
        raise CannotLower(f"its output {beyond[0]}, '{whole.outputs[beyond[0]]}', is not implemented")
    yield from node.emit.finish([results[place] for place in places], [whole.outputs[place] for place in places])
