"""The types of a graph's values, kept up to date from one edit to the next by working out only what has changed."""

import copy
import re
from collections.abc import Mapping
from typing import Self

import numpy as np

from netloupe.engine.arrays import shape_text
from netloupe.engine.model.graph import UNKNOWN, Graph, Node, Primitive, ValueType
from netloupe.engine.model.tensors import Tensor
from netloupe.engine.operators.registry import traits_of
from netloupe.engine.running.shapes import Inference, weight_types
from netloupe.engine.surgery.misfits import misfit

Trial = tuple[int, int] | None
"""What a free first axis and any other free size are taken to be. None leaves them free."""
TRIALS: tuple[Trial, ...] = ((2, 96), (3, 224))


def trials_for(graph: Graph) -> tuple[Trial, ...]:
    """Inference loses free sizes at the first computed reshape, so it is tried on some fixed ones too."""
    shapes = [kind for name in graph.inputs if (kind := graph.types.get(name, UNKNOWN)).shape is not None]
    return TRIALS if any(kind.static_shape is None for kind in shapes) else ()


class Shapes(Inference):
    def __init__(self, graph: Graph, tensors: Mapping[str, Tensor], trial: Trial = None) -> None:
        super().__init__(tensors, {**graph.types, **weight_types(graph, tensors), **_input_types(graph, trial)})
        self.graph, self.tensors, self._trial = graph, tensors, trial
        self.revised: list[Node] = []
        """The nodes that `after` had to look at again."""
        self.add_graph(graph)

    def of_value(self, name: str) -> ValueType:
        return self.types.get(name, UNKNOWN)

    def after(self, graph: Graph, tensors: Mapping[str, Tensor]) -> Self:
        """For another revision of the same model."""
        new, old_nodes = copy.copy(self), self.graph.by_name
        new.graph, new.tensors, new._tensors, new.revised = graph, tensors, tensors, []
        new.types, new._known, new.consulted = dict(self.types), dict(self._known), dict(self.consulted)
        given = _input_types(graph, self._trial)
        new._symbols = self._symbols | {
            size for kind in given.values() for size in kind.shape or () if isinstance(size, str)
        }
        if tensors is not self._tensors or graph.weights != self.graph.weights:
            given |= weight_types(graph, tensors)
        dirty = {name for name, kind in given.items() if kind != self.types.get(name)}
        dirty.update(name for name, tensor in self.consulted.items() if tensors.get(name) is not tensor)
        new.types |= given
        for name in dirty:
            new._known.pop(name, None)
            new.consulted.pop(name, None)
        alike = dict[object, list[ValueType]]()
        for node in graph.nodes:
            if (node is not old_nodes.get(node.name) or not dirty.isdisjoint(node.reads)) and node.lowering:
                new._revise(node, alike)
                for name in node.outputs:
                    if name and not new._agrees(self, name):
                        dirty.add(name)
        return new

    def misfit_of(self, node: Node) -> str | None:
        """Why the node cannot take its operands, as far as their types tell."""
        for each in node.lowering:
            kinds = [self.of_value(name) for name in each.inputs]
            results = [self.of_value(name) for name in each.outputs if name]
            if why := self._complaint(each) or misfit(each, kinds, results):
                given = (f"'{name}' {_type_text(self.of_value(name))}" for name in node.inputs[:4] if name)
                return f"{why.rstrip('.')}. It would be given {', '.join(given) or 'nothing'}"
        return None

    def _revise(self, node: Node, alike: dict[object, list[ValueType]]) -> None:
        """A model repeats its layers. Of those that are `alike`, only the first is inferred and checked."""
        only, key = node.lowering[0], None
        if len(node.lowering) == 1 and only.inputs and self._is_unknown(only.inputs[0]) and not only.bodies:
            key = self._likeness(only)
            if key in alike and self.graph.types.keys().isdisjoint(only.outputs):
                for name, kind in zip(only.outputs, alike[key], strict=True):
                    self._known.pop(name, None)
                    self.types[name] = kind
                return
        self.revised.append(node)
        for each in node.lowering:
            for name in each.outputs:
                self._known.pop(name, None)
                self.types[name] = self.graph.types.get(name, UNKNOWN)
            self.add(each)
        is_by_types = key and not self._telling(only)
        if (
            is_by_types
            and all(self._is_unknown(name) and name not in self.graph.types for name in only.outputs)
            and not traits_of(only).measures
        ):
            alike[key] = [self.of_value(name) for name in only.outputs]

    def _is_unknown(self, name: str) -> bool:
        return name not in self._known and name not in self._tensors

    def _agrees(self, other: Self, name: str) -> bool:
        ours, theirs = self._known.get(name), other._known.get(name)
        is_same = ours is theirs or (ours is not None and theirs is not None and np.array_equal(ours, theirs))
        return is_same and self.types.get(name) == other.types.get(name)

    def _complaint(self, primitive: Primitive) -> str | None:
        from onnx import checker

        from netloupe.engine.operators.protos import node_proto, schema_of, strictly_inferred

        if primitive.bodies or self._by_schema(primitive) or not schema_of(primitive):
            return None
        kinds = {name: self.of_value(name) for name in primitive.inputs if name}
        try:
            if all(kind.dtype is not None for kind in kinds.values()):
                strictly_inferred(primitive, kinds, {name: self.value(name) for name in kinds})
            else:
                context = checker.C.CheckerContext()
                context.ir_version, context.opset_imports = 10, {primitive.domain: primitive.opset}
                checker.check_node(node_proto(primitive), context)
        except Exception as error:  # ONNX's errors share no class of their own.
            return re.sub(r"\[\w+\] *|Node ?\(\) ", "", str(error).strip().splitlines()[0])
        return None


def _type_text(kind: ValueType) -> str:
    return "(of unknown type)" if kind.dtype is None else f"({kind.dtype} {shape_text(kind.shape)})"


def _input_types(graph: Graph, trial: Trial) -> dict[str, ValueType]:
    types = {name: graph.types.get(name, UNKNOWN) for name in graph.inputs}
    for name, kind in types.items():
        if trial and kind.shape is not None:
            sizes = (size if isinstance(size, int) else trial[axis > 0] for axis, size in enumerate(kind.shape))
            types[name] = ValueType(kind.dtype, tuple(sizes))
    return types
