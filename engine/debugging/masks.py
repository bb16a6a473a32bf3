"""Huge numbers that are meant: an attention mask's -1e9, -3.4e38 or -Inf, and bounds that stand for no bound."""

from collections.abc import Iterable, Mapping
from functools import cached_property

import numpy as np

from netloupe.engine.arrays import Array, limits
from netloupe.engine.model.graph import Graph
from netloupe.engine.model.statistics import Statistics
from netloupe.engine.model.tensors import Tensor
from netloupe.engine.operators.registry import traits_of

LARGEST_HALF = limits(np.dtype(np.float16))[1]


def is_huge(summary: Statistics) -> bool:
    return bool(summary.infinities) or summary.magnitude > LARGEST_HALF


class Masks:
    """The constants that hide scores from a softmax, and the values that have been seen to carry them there."""

    def __init__(self, graph: Graph, tensors: Mapping[str, Tensor], summaries: Mapping[str, Statistics]) -> None:
        self._graph = graph
        huge = (name for name, each in summaries.items() if name in tensors and is_huge(each) and not each.nans)
        self.constants = {name for name in huge if self._is_bound(name) or self._is_fill(name, tensors[name])}
        self.values = set(self.constants)

    def may_carry(self, name: str) -> bool:
        """Whether a node's output is made from a mask, or is filled with one number."""
        node = self._graph.producers.get(name)
        if not node or name not in self._scores:
            return False
        return not self.values.isdisjoint(node.reads) or any(each.op == "ConstantOfShape" for each in node.lowering)

    def admit(self, name: str, array: Array, given: Iterable[Statistics]) -> bool:
        """Count such an output as a mask, unless it holds NaN or is the first to be huge upwards."""
        if is_mask := float(array.max()) < (np.inf if any(map(is_huge, given)) else LARGEST_HALF):
            self.values.add(name)
        return is_mask

    @cached_property
    def _scores(self) -> set[str]:
        """What reaches a softmax with no product or convolution on the way."""
        scores = set[str]()
        for each in (each for node in reversed(self._graph.nodes) for each in reversed(node.lowering)):
            if (traits := traits_of(each)).selects or not (scores.isdisjoint(each.outputs) or traits.contracts):
                scores.update(each.inputs)
        return scores

    def _is_bound(self, name: str) -> bool:
        readers = list(self._graph.readers(name))
        return bool(readers) and all(traits_of(each).compares for each in readers)

    def _is_fill(self, name: str, tensor: Tensor) -> bool:
        """One number, or zeros and one low number. A bias with a wild element is neither."""
        if name not in self._scores:
            return False
        array = tensor.read()
        return array.size == 1 or bool(array.min() < 0 and ((array == 0) | (array == array.min())).all())
