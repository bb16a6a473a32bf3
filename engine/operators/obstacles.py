"""Why a node cannot run."""

from netloupe.engine.model.graph import Node


def obstacle(node: Node) -> str | None:
    """Why a node cannot run, as far as that is known without trying."""
    from netloupe.engine.operators import registry
    from netloupe.engine.operators.protos import schema_of

    unknown = (each for each in node.lowering if schema_of(each) is None and not registry.find(each))
    return node.problem or next((str(registry.Unknown(each)) for each in unknown), None)
