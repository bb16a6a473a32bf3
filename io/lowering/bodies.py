"""Bodies for If, Loop and Scan, in any format.

    body = body_of(nodes, [counter, condition, state], [goes_on, new_state, piece], weights=tensors)
    final, stacked = emit.several(2, "Loop", trips, "", first_state, body=body)

The operands, parameters and results are as in ONNX. The nodes may read any value of the graphs around them. Names of
nodes and values should be unique in the whole model, as breakpoints and the window go by them. The outermost graph
lists the weights of all bodies among its own.
"""

from collections.abc import Container, Mapping, Sequence
from dataclasses import dataclass, replace

from netloupe.engine.model.graph import Graph, Node, Primitive, ValueType
from netloupe.engine.model.names import UniqueNames


@dataclass(frozen=True)
class Body:
    graph: Graph
    captures: tuple[str, ...]
    """What it needs from outside, weights included."""


def body_of(
    nodes: Sequence[Node],
    parameters: Sequence[str],
    results: Sequence[str],
    weights: Container[str] = (),
    types: Mapping[str, ValueType] = {},
) -> Body:
    """`weights` and `types` may be those of the whole model."""
    made = [name for node in nodes for name in node.outputs if name]
    own = {*parameters, *made}
    free = [name for name in (*(name for node in nodes for name in node.reads), *results) if name not in own]
    captures = tuple(dict.fromkeys((*free, *(name for name in made if name in weights))))
    titles = UniqueNames()
    graph = Graph(
        tuple(nodes),
        (*parameters, *(name for name in captures if name not in weights)),
        {titles.fresh(name): name for name in results},
        tuple(name for name in captures if name in weights),
        types={name: types[name] for name in (*parameters, *made, *captures) if name in types},
    )
    return Body(graph, captures)


def with_captures(primitive: Primitive) -> Primitive:
    """With a graph for each `Body` among its attributes, and what those capture as its last inputs."""
    if not (bodies := {name: each for name, each in primitive.attributes.items() if isinstance(each, Body)}):
        return primitive
    captures = tuple(dict.fromkeys(name for each in bodies.values() for name in each.captures))
    attributes = {**primitive.attributes, **{name: each.graph for name, each in bodies.items()}, "captures": captures}
    return replace(primitive, inputs=(*primitive.inputs, *captures), attributes=attributes)
