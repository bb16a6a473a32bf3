"""Finding nodes: by what they are, and by what they depend on or feed."""

import re
from collections.abc import Callable, Iterable, Mapping

from netloupe.engine.arrays import shape_text
from netloupe.engine.model.graph import Graph, Node, ValueType

Types = Mapping[str, ValueType]


def _attributes(node: Node, _: Types) -> Iterable[str]:
    return (f"{name}={_plain(value)}" for name, value in node.attributes.items())


def _shapes(node: Node, types: Types) -> Iterable[str]:
    shapes = (types[name].shape for name in (*node.outputs, *node.reads) if name in types)
    return (f"x{shape_text(shape)}x".replace("×", "x") for shape in shapes if shape)


FIELDS: dict[str, Callable[[Node, Types], Iterable[str]]] = {
    "name": lambda node, _: (node.name, ".".join(node.scope), *node.outputs),
    "op": lambda node, _: (node.op,),
    "attr": _attributes,
    "shape": _shapes,
}


def find_nodes(nodes: Iterable[Node], types: Types, query: str) -> list[Node]:
    """Those that match every word. `name:`, `op:`, `attr:` or `shape:` before a word confines it to that field."""
    words = re.sub(r"\s*([,=×])\s*", r"\1", query.lower()).split()
    found = list(nodes) if words else []
    for word in words:
        field, _, rest = word.partition(":")
        wanted = {field: rest} if field in FIELDS and rest else dict.fromkeys(FIELDS, word)
        if "attr" in wanted:
            wanted["attr"] = _plain(wanted["attr"])
        if "shape" in wanted:
            # Whole sizes only, so that 64x3 does not find 164x32.
            wanted["shape"] = f"x{re.sub('[×,]', 'x', _plain(wanted['shape']))}x"
        found = [
            node
            for node in found
            if any(part in text.lower() for field, part in wanted.items() for text in FIELDS[field](node, types))
        ]
    return found


def related(graph: Graph, nodes: Iterable[Node], *, downstream: bool) -> set[str]:
    """The names of `nodes` and of all that they depend on, or of all that they feed."""
    queue = list(nodes)
    seen = {node.name for node in queue}
    for node in queue:
        if downstream:
            neighbours = [reader for name in node.outputs for reader in graph.consumers.get(name, ())]
        else:
            neighbours = [graph.producers[name] for name in node.reads if name in graph.producers]
        for neighbour in neighbours:
            if neighbour.name not in seen:
                seen.add(neighbour.name)
                queue.append(neighbour)
    return seen


def _plain(value: object) -> str:
    """Lists are spelled in many ways; this leaves only their commas."""
    return re.sub(r"[\s()\[\]']", "", f"{value:g}" if isinstance(value, float) else str(value))
