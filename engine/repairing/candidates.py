"""Which value of the wide model a narrow one stands for, by their numbers, the nodes that make them, and their names.

Names only settle ties: quantisers rename values, and give a convolution's result the name of the Relu that they drop.
"""

import math
from collections.abc import Collection, Container, Mapping
from typing import Any

import numpy as np

from netloupe.engine.arrays import Array, is_float, is_number
from netloupe.engine.comparing.measures import difference
from netloupe.engine.model.graph import Graph
from netloupe.engine.repairing.forms import Form, most_rounded
from netloupe.engine.repairing.regions import ABSORBED, Region, adds_bias, next_nodes, plain_op

SAME, ALIKE = 50.0, 10.0
"""In decibels: how near to its partner a value must be, if nothing on its way is narrow, and if something is."""
CLEARLY, HARDLY = 1.0, 0.1
"""Margins between two candidates, in decibels."""
SAMPLED = np.arange(1 << 13) * (math.sqrt(5) - 1) / 2 % 1


class Candidates:
    """`real` holds the narrow value, and `arrays` the wide ones that could be its partner, the nearest first."""

    def __init__(
        self,
        graphs: tuple[Graph, Graph],
        forms: list[Form],
        region: Region,
        real: Array,
        arrays: Mapping[str, Any],
        taken: Container[str],
    ) -> None:
        (self._ours, self._theirs), self._value, self._real = graphs, most_rounded(forms).name, real
        names = [name for name, each in arrays.items() if _are_comparable(real, each)]
        if adds_bias(self._ours, self._value):  # A dynamically quantised convolution adds it in a node of its own.
            names = [name for name in names if adds_bias(self._theirs, name)]
        self.scores = {name: sampled_snr(real, arrays[name]) for name in names}
        self.regions = {name: Region.before(self._theirs, name, taken) for name in names}
        own = {each.name for each in forms}
        self.namesakes = [name for name in names if name in own or region.is_named_after(self.regions[name])]
        self._twins = [name for name in names if region.is_twin_of(self.regions[name])]

    def choice(self, starts: Collection[str], outputs: Collection[str], *, is_narrow: bool) -> str | None:
        """`starts` and `outputs` are the wide model's names for what the value comes from, and for what it is."""
        scores, best = self.scores, max(self.scores.values(), default=-math.inf)
        twins = (name for name in self._twins if self.regions[name].starts == starts)
        twin = max(twins, key=lambda name: (name in self.namesakes, scores[name]), default=None)
        if twin and is_narrow and (best < ALIKE or scores[twin] >= best - CLEARLY):
            chosen = twin
        elif best >= (ALIKE if is_narrow else SAME):
            near = [name for name in scores if scores[name] >= best - HARDLY]
            chosen = max(near, key=lambda name: (name == twin, name in self.namesakes))
        else:
            return None
        least = max(scores[chosen := self._extended(chosen) if is_narrow else chosen] - HARDLY, ALIKE)
        return next((name for name in outputs if scores.get(name, -math.inf) >= least), chosen)

    def _extended(self, chosen: str) -> str:
        """Past what only the wide model has a node for, even if that changes nothing on this sample."""
        wide, scores, following = self._theirs, self.scores, set(map(plain_op, next_nodes(self._ours, self._value)))
        while len(readers := wide.consumers.get(chosen, [])) == 1 and readers[0].outputs[0] in scores:
            after = (node := readers[0]).outputs[0]
            is_unary = wide.data.intersection(node.reads) == {chosen}
            is_kept = adds_bias(self._ours, self._value) if node.op == "Add" else node.op in following
            if node.op not in ABSORBED or not is_unary or is_kept or chosen in wide.outputs.values():
                break
            # Where the layer is ruined, the scores say nothing.
            is_possible = scores[chosen] < ALIKE and not (node.op == "Relu" and (self._real < 0).any())
            if not is_possible and scores[after] < scores[chosen] - HARDLY:
                break
            chosen = after
        return chosen


def is_numbers(value: object) -> bool:
    return isinstance(value, np.ndarray) and is_number(value.dtype)


def sampled_snr(ours: Array, theirs: Array) -> float:
    """In decibels, from a sample of their elements."""
    if ours.shape != theirs.shape:
        return -math.inf
    if ours.size > len(SAMPLED):
        places = np.unravel_index((SAMPLED * ours.size).astype(np.intp), ours.shape)
        ours, theirs = ours[places], theirs[places]
    return -math.inf if (found := difference(ours, theirs)).faults else found.snr


def _are_comparable(ours: Array, theirs: Any) -> bool:
    return is_numbers(theirs) and ours.shape == theirs.shape and is_float(ours.dtype) == is_float(theirs.dtype)
