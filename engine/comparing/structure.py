"""Whether two graphs are one network, node for node, and which nodes do other work than their partners."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from netloupe.engine.model.graph import Graph, Node, Primitive
from netloupe.engine.operators.registry import traits_of

WITHOUT_EFFECT = {"momentum", "seed", "consumed_inputs", "captures"}
SPELLINGS = {
    *("auto_pad", "pads", "kernel_shape", "output_padding", "output_shape", "spatial", "allowzero", "keepdims"),
    *("axis", "axes", "perm", "transA", "transB", "to", "dtype", "stash_type", "output_dtype", "saturate", "value"),
}
"""Converters write these in other ways to the same effect. A real change of one is gross, and shows in the values."""


@dataclass(frozen=True)
class NodeChange:
    node: str
    what: str
    """As in "has alpha 0.1, and B's has 0.2"."""
    may_be_spelling: bool = False
    subject: str = "node"
    """An edit may also be of an input or an output."""


@dataclass(frozen=True)
class Alignment:
    nodes: tuple[tuple[Node, Node], ...]
    values: Mapping[str, str]
    """B's name for each of A's inputs, weights and other values."""


def aligned(a: Graph, b: Graph) -> Alignment | None:
    """If both are wired alike, whatever their names and operators."""
    if (len(a.nodes), len(a.inputs), len(a.outputs)) != (len(b.nodes), len(b.inputs), len(b.outputs)):
        return None
    values, back = dict[str, str](), dict[str, str]()

    def meet(ours: Iterable[str], theirs: Iterable[str]) -> bool:
        ours, theirs = list(filter(None, ours)), list(filter(None, theirs))
        return len(ours) == len(theirs) and all(
            (x in a.weights) == (y in b.weights) and values.setdefault(x, y) == y and back.setdefault(y, x) == x
            for x, y in zip(ours, theirs, strict=True)
        )

    def in_order(ours: Iterable[str], theirs: Iterable[str]) -> list[str]:
        """Callers go by name, if the names are the same."""
        return list(ours) if set(ours) == set(theirs) else list(theirs)

    nodes = tuple(zip(a.nodes, b.nodes, strict=True))
    ends = meet(a.inputs, in_order(a.inputs, b.inputs))
    ends = ends and meet(a.outputs.values(), map(b.outputs.__getitem__, in_order(a.outputs, b.outputs)))
    wired = ends and all(
        meet(x.inputs, y.inputs) and meet(x.reads, y.reads) and meet(x.outputs, y.outputs) for x, y in nodes
    )
    return Alignment(nodes, values) if wired else None


def are_of_one_format(a: Graph, b: Graph) -> bool:
    return (a.source and a.source.format) == (b.source and b.source.format)


def are_same_network(a: Graph, b: Graph) -> bool:
    return (alignment := aligned(a, b)) is not None and not any(node_changes(alignment.nodes))


def node_changes(nodes: Iterable[tuple[Node, Node]]) -> Iterator[NodeChange]:
    for ours, theirs in nodes:
        if ours is theirs:
            continue
        work = [[(each.domain, each.op) for each in node.lowering] or [("", node.op)] for node in (ours, theirs)]
        if work[0] != work[1]:
            both = (Primitive(op, (), (), domain=domain) for domain, op in (*work[0], *work[1]))
            is_plain = len(work[0]) == len(work[1]) == 1 and not all(traits_of(each).reshapes for each in both)
            what = f"is {ours.op}, and B's is {theirs.op}" if ours.op != theirs.op else "is computed otherwise in B"
            yield NodeChange(ours.name, what, may_be_spelling=not is_plain)
        elif not ours.lowering:
            yield from _attribute_changes(ours.name, ours.attributes, theirs.attributes, is_certain=True)
        for x, y in zip(ours.lowering, theirs.lowering, strict=False) if work[0] == work[1] else ():
            if x.opset != y.opset and _definition(x) is not None and _definition(x) != _definition(y):
                yield NodeChange(ours.name, f"is of opset {x.opset}, and B's of {y.opset}", may_be_spelling=True)
            for name in x.bodies.keys() & y.bodies.keys():
                yield from _body_changes(ours.name, name, x.bodies[name], y.bodies[name])
            if x.attributes or y.attributes:
                yield from _attribute_changes(ours.name, _with_defaults(x, y), _with_defaults(y, x), x.opset == y.opset)


def _body_changes(node: str, name: str, ours: Graph, theirs: Graph) -> Iterator[NodeChange]:
    if (alignment := aligned(ours, theirs)) is None:
        yield NodeChange(node, f"has another {name} than B's", may_be_spelling=True)
    for each in node_changes(alignment.nodes if alignment else ()):
        yield NodeChange(node, f"has in its {name} the node '{each.node}', which {each.what}", each.may_be_spelling)


def _attribute_changes(
    node: str, ours: Mapping[str, Any], theirs: Mapping[str, Any], is_certain: bool
) -> Iterator[NodeChange]:
    for name in sorted({*ours, *theirs} - WITHOUT_EFFECT):
        x, y = ours.get(name), theirs.get(name)
        if not _are_equal(x, y):
            is_plain = all(isinstance(each, int | float | str | bytes | tuple | list) for each in (x, y))
            what = f"has {name} {_text(x)}, and B's has {_text(y)}" if is_plain else f"has another {name} than B's"
            yield NodeChange(node, what, name in SPELLINGS or not is_plain or not (is_certain or isinstance(x, float)))


def _with_defaults(primitive: Primitive, other: Primitive) -> dict[str, Any]:
    """Those that only the other spells out are filled in."""
    from netloupe.engine.operators.protos import attribute_value, schema_of

    schema = schema_of(primitive) if other.attributes.keys() - primitive.attributes.keys() else None
    declared = schema.attributes.items() if schema else ()
    defaults = {name: attribute_value(each.default_value) for name, each in declared if each.default_value.name}
    return {name: value for name, value in defaults.items() if name in other.attributes} | dict(primitive.attributes)


def _definition(primitive: Primitive) -> int | None:
    from netloupe.engine.operators.protos import schema_of

    return schema.since_version if (schema := schema_of(primitive)) else None


def _are_equal(x: Any, y: Any) -> bool:
    if isinstance(x, Graph) and isinstance(y, Graph):
        return True  # Bodies are compared node by node.
    if isinstance(x, float) and isinstance(y, int | float):
        with np.errstate(over="ignore"):
            return bool(np.float32(x) == np.float32(y)) or (x != x and y != y)
    if isinstance(x, np.ndarray | tuple | list) or isinstance(y, np.ndarray | tuple | list):
        return bool(np.array_equal(np.asarray(x, object), np.asarray(y, object)))
    return bool(x == y)


def _text(value: Any) -> str:
    return f"{value:g}" if isinstance(value, float) else f"{list(value) if isinstance(value, tuple) else value!s:.60}"
