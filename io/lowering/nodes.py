"""Making a graph's nodes one by one, each from the types that those before it gave."""

from collections.abc import Callable, Sequence
from typing import Any

from netloupe.engine.model.graph import Node, Primitive, ValueType
from netloupe.engine.model.names import UniqueNames
from netloupe.io.lowering.builder import CannotLower, Lowering
from netloupe.io.lowering.context import InferredType, NodeContext

Rule = Callable[[NodeContext], str | Sequence[str]]
"""Emits a node's primitives and gives its result, or its results."""


def results_of(found: str | Sequence[str]) -> Sequence[str]:
    return [found] if isinstance(found, str) else found


class NodeBuilder:
    """`lower` is the format's rule for any node, and `names` must know every name that the file uses."""

    def __init__(self, lower: Rule, names: UniqueNames) -> None:
        self._lower, self._names = lower, names
        self.types: dict[str, InferredType] = {}
        self.fixed: set[str] = set()
        """Operands that are not parameters."""

    def declare(self, value: str, type: ValueType, **known: Any) -> None:
        """An input or a weight."""
        self.types[value] = InferredType(type.dtype, type.shape, **known)

    def node(self, node: NodeContext) -> Node:
        """If it cannot be lowered, it has a `problem`."""
        node.start(Lowering(node.name, self._names), self.types)
        lowering: tuple[Primitive, ...] = ()
        problem = None
        try:
            results = results_of(self._lower(node))
            if len(results) != len(node.outputs):
                raise CannotLower(f"the file gives it {len(node.outputs)} outputs, but the operator has {len(results)}")
            lowering = node.emit.finish(results, node.outputs)
        except CannotLower as error:
            problem, node.result = str(error), InferredType(layout=node.result.layout)
        self.types.update((output, node.output_type(index)) for index, output in enumerate(node.outputs))
        self.fixed.update(node.fixed)
        reads = (*node.inputs, *(value for values in node.roles.values() for value in values))
        shown = {key: value for key, value in node.attributes.items() if value is not None}
        return Node(node.name, node.op, reads, node.outputs, shown, lowering, problem, scope=node.scope)
