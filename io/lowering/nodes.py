"""Making a graph's nodes one by one, each from the types that those before it gave."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

from netloupe.engine.model.graph import Node, Primitive, ValueType
from netloupe.io.lowering.builder import CannotLower, Lowering
from netloupe.io.lowering.context import InferredType, NodeContext
from netloupe.io.lowering.names import UniqueNames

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

    def node(
        self,
        name: str,
        op: str,
        inputs: Sequence[str],
        outputs: Sequence[str],
        attributes: Mapping[str, Any],
        *,
        roles: Mapping[str, Sequence[str]] | None = None,
        declared: Sequence[ValueType] = (),
        record: Any = None,
        scope: tuple[str, ...] = (),
    ) -> Node:
        """It reads `inputs` and then the values of `roles`. If it cannot be lowered, it has a `problem`."""
        emit, roles = Lowering(name, self._names), roles or {}
        node = NodeContext(name, op, inputs, outputs, attributes, emit, self.types, roles, declared, record)
        lowering: tuple[Primitive, ...] = ()
        problem = None
        try:
            results = results_of(self._lower(node))
            if len(results) != len(node.outputs):
                raise CannotLower(f"the file gives it {len(node.outputs)} outputs, but the operator has {len(results)}")
            lowering = emit.finish(results, node.outputs)
        except CannotLower as error:
            problem, node.result = str(error), InferredType(layout=node.result.layout)
        self.types.update((output, node.output_type(index)) for index, output in enumerate(node.outputs))
        self.fixed.update(node.fixed)
        reads = (*inputs, *(value for values in roles.values() for value in values))
        shown = {key: value for key, value in node.attributes.items() if value is not None}
        return Node(name, op, reads, node.outputs, shown, lowering, problem, scope=scope)
