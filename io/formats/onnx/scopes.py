"""ONNX lets each body use any name. A model has one table of tensors, so names that clash get their body's in front."""

from collections import ChainMap, Counter
from collections.abc import Iterator, Mapping, Sequence
from copy import deepcopy
from typing import Any

from onnx import GraphProto, ModelProto, NodeProto

from netloupe.engine.model.names import UniqueNames
from netloupe.io.formats.onnx.protos import Slot, all_nodes, initializers, slots, subgraphs


def node_names(nodes: Sequence[NodeProto]) -> list[str]:
    repeats = Counter(node.name for node in nodes)
    unique = {name for name, count in repeats.items() if name and count == 1}
    names = UniqueNames(unique)
    return [
        node.name if node.name in unique else names.fresh(f"{node.name or node.op_type}_{place}")
        for place, node in enumerate(nodes)
    ]


def bodies(graph: GraphProto) -> list[GraphProto]:
    """At any depth."""
    return [body for node in all_nodes(graph.node) for body in subgraphs(node).values()]


def scopes(graph: GraphProto) -> list[tuple[GraphProto, Mapping[str, str]]]:
    """Each body, and the new names of the values that it sees. Projects store tensors by these: they cannot change."""
    if not (inner := bodies(graph)):
        return []
    counts = Counter(name for each in (graph, *inner) for name in _defined(each))
    names = UniqueNames(counts)

    def within(
        outer: GraphProto, path: str, seen: ChainMap[str, str]
    ) -> Iterator[tuple[GraphProto, Mapping[str, str]]]:
        for node, owner in zip(outer.node, node_names(outer.node), strict=True):
            for key, body in subgraphs(node).items():
                prefix = f"{path}{owner}/{key}/"
                own = seen.new_child({name: names.fresh(prefix + name) for name in _defined(body) if counts[name] > 1})
                yield body, own
                yield from within(body, prefix, own)

    return list(within(graph, "", ChainMap()))


def body_slots(graph: GraphProto) -> dict[str, tuple[GraphProto, str, Slot]]:
    """What the bodies store, by the model's name for it: with its body, and its name there."""
    found = ((body, new, name, slot) for body, new in scopes(graph) for name, slot in slots(body).items())
    return {new.get(name, name): (body, name, slot) for body, new, name, slot in found}


def all_slots(graph: GraphProto) -> dict[str, Slot]:
    return slots(graph) | {name: slot for name, (*_, slot) in body_slots(graph).items()}


def without_clashes(model: ModelProto) -> ModelProto:
    """A copy, if any name has to change."""
    if any(new for _, new in scopes(model.graph)):
        remove_clashes((model := deepcopy(model)).graph)
    return model


def remove_clashes(graph: GraphProto) -> None:
    for body, new in scopes(graph):
        rename(body, new)


def rename(graph: GraphProto, new: Mapping[str, str]) -> None:
    """Not in its bodies."""
    sparse = (each.values for each in graph.sparse_initializer)
    named: list[Any] = [*graph.input, *graph.output, *graph.value_info, *graph.initializer, *sparse]
    for value in named:
        if value.name in new:
            value.name = new[value.name]
    for names in (each for node in graph.node for each in (node.input, node.output)) if new else ():
        names[:] = [new.get(name, name) for name in names]


def _defined(graph: GraphProto) -> list[str]:
    made = (name for node in graph.node for name in node.output if name)
    return list(dict.fromkeys((*(value.name for value in graph.input), *initializers(graph), *made)))
