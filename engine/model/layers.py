"""The layer of a weight whose exporter has given it a name such as `onnx::MatMul_787`."""

from collections.abc import Collection, Mapping

from netloupe.engine.cancellation import cancellable
from netloupe.engine.model.graph import Graph, Node
from netloupe.engine.model.scopes import Scope, joined_scopes

MOST_HOPS = 4


def layers_of(graph: Graph | None) -> dict[str, Scope]:
    """By weight, the module of the first node that reads it. Weights with dotted names of their own are left out."""
    layers = dict[str, Scope]()
    for each in (graph, *graph.bodies) if graph else ():
        if not (names := [name for name in each.weights if is_generated(name)]):
            continue
        scopes = joined_scopes(each, [node for node in each.nodes if not each.data.isdisjoint(node.outputs)])
        layers |= {name: layer for name in cancellable(names) if (layer := _layer_of(name, each, scopes))}
    return layers


def in_layer_order(names: Collection[str], layers: Mapping[str, Scope]) -> list[str]:
    """As given, but with the tensors of each module together."""
    firsts = dict[Scope, int]()

    def place(name: str) -> list[int]:
        path = (*layers[name], name) if name in layers else tuple(name.split(".", 32))
        return [firsts.setdefault(path[: depth + 1], len(firsts)) for depth in range(len(path))]

    return sorted(names, key=place) if layers else list(names)


def is_generated(name: str) -> bool:
    """Such as `onnx::MatMul_787_scale`, `val_12`, `1043`, or `/conv1/Constant_output_0`, which is named for a node."""
    return name.startswith(("onnx::", "/")) or not ("." in name or "/" in name)


def _layer_of(name: str, graph: Graph, scopes: Mapping[str, Scope]) -> Scope:
    """It may reach its layer through a few nodes without a scope, which dequantise or transpose it."""
    readers: list[Node] = [graph.producers[name]] if name in graph.producers else graph.consumers.get(name, [])
    for _ in range(MOST_HOPS):
        if not readers:
            break
        if (node := readers[0]).name in scopes or node.scope:
            return scopes.get(node.name, node.scope)
        readers = next((graph.consumers[each] for each in node.outputs if each in graph.consumers), [])
    return ()
