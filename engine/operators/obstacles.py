"""Why a node cannot run, as far as that is known without trying."""

from collections.abc import Iterator

from netloupe.engine.model.caching import weakly_cached
from netloupe.engine.model.graph import Graph, Node, Primitive


def obstacle(node: Node) -> str | None:
    return node.problem or next(filter(None, map(_obstacle, node.lowering)), None)


def obstacles(graph: Graph) -> Iterator[tuple[Node, str]]:
    """The nodes that cannot run, and those with a body that holds such a node."""
    for node in graph.nodes:
        if why := obstacle(node) or _inside(node):
            yield node, why


def _inside(node: Node) -> str | None:
    found = [(name, *each) for name, body in node.subgraphs.items() for each in obstacles(body)]
    if not found:
        return None
    name, inner, why = found[0]
    more = f". {len(found) - 1:,} more of its nodes cannot run" * (len(found) > 1)
    return f"at '{inner.name}' in its {name}, {why.rstrip('.')}{more}"


def _obstacle(primitive: Primitive) -> str | None:
    if primitive.bodies:
        from netloupe.engine.operators.control_flow import kind_of, misfit

        if kind_of(primitive):
            return misfit(primitive)
    if _is_standard(primitive):
        return None
    from netloupe.engine.operators import registry, trusted

    if not (refused := trusted.refusal(primitive)):
        return None
    found = registry.find(primitive)
    return None if found and not (found.is_built_in and trusted.fault(primitive)) else str(refused)


@weakly_cached
def _is_standard(primitive: Primitive) -> bool:
    """Whether it has a function of ours, told without the registry, whose first lookup loads Numba.

    A test holds that each standard operator with a version that we know is either ours or trusted.
    """
    from netloupe.engine.operators import protos, trusted

    if primitive.domain or primitive.op in trusted.ONLY_TRUSTED or not (schema := protos.schema_of(primitive)):
        return False
    known = trusted.is_tried(primitive, schema) and primitive.attributes.keys() <= schema.attributes.keys()
    return known and not trusted.fault(primitive)
