"""From a divergence to the smallest part of the model that still shows it."""

from bisect import bisect_left
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace

import numpy as np

from netloupe.engine import Comparison, Control, InputError, Node, Precision, Session, infer_types
from netloupe.engine.arrays import Array
from netloupe.engine.comparing.judging import value_difference
from netloupe.engine.comparing.pairs import Pair
from netloupe.engine.surgery.parts import part_with
from netloupe.engine.wording import counted
from netloupe.io.comparing.references import Reference, compare_with
from netloupe.io.cutting.parts import Part

MOST_TRIED_SINGLY = 32


def smallest_part(found: Comparison, reference: Reference, control: Control | None = None) -> Part:
    """A part of A. Its outputs are those of the reference, so that it can be held against them anywhere."""
    search = _Search(found, reference, control or Control())
    outputs = [each.pair for each in found.outputs if each.differs and each.pair]
    for pair in filter(None, (found.first_divergence, *outputs[:1])):
        if part := search.from_pair(pair):
            return part
    if found.b.failure and reference.runs_parts and (part := search.from_failure()):
        return part
    raise InputError(
        f"No part of {found.a.title} shows a divergence by itself, when it is fed the same as {found.b.title}."
    )


def shows_divergence(
    part: Part, found: Comparison, reference: Reference, control: Control, tolerance: float
) -> Part | None:
    """For a reference that `runs_parts`: the part with the reference's outputs, if the two differ on it."""
    run = Session(part.model, precision=_precision(found, part)).start(part.inputs or {})
    criteria = (
        found.criteria
        if found.criteria.is_explicit
        else replace(found.criteria, tolerance=tolerance, outputs_only=True)
    )
    result = compare_with(run, reference, criteria, control)
    if found.b.failure or result.b.failure:
        return replace(part, notes=(f"{result.b.failure}.",)) if found.b.failure and result.b.failure else None
    pairs = {each.name: each.pair for each in result.outputs if each.pair}
    if not any(each.differs for each in pairs.values()):
        return None
    outputs = {name: result.b.value(pair.b, control) for name, pair in pairs.items()}
    return _with_note(replace(part, outputs=outputs), max(each.error for each in pairs.values()), found)


class _Search:
    def __init__(self, found: Comparison, reference: Reference, control: Control) -> None:
        if not (found.a.run and found.a.graph):
            raise InputError(f"{found.a.title} has not been run, so it has no values to cut a part by.")
        self._found, self._reference, self._control = found, reference, control
        self._graph, self._model = found.a.graph, found.a.run.model
        self._types, self._tolerance = infer_types(self._model), found.tolerance

    def from_pair(self, pair: Pair) -> Part | None:
        # A small fault may lie below the tolerance where it starts.
        self._tolerance = min(self._found.tolerance, pair.error / 2)
        if not self._reference.runs_parts:
            nodes = self._before(pair.a)
            return self._fewest(len(nodes), lambda count: self._against_values(nodes[-count:], pair))
        # Where only the outputs differ, the reference's optimisations do it, and nothing says where.
        is_located = pair is self._found.first_divergence and self._found.has_inner_values
        return self._shrunk(pair.a if is_located else self._earliest_end(self._before(pair.a)))

    def from_failure(self) -> Part | None:
        return self._shrunk(self._earliest_end(self._before(*self._graph.outputs.values())))

    def _before(self, *values: str) -> list[Node]:
        """The nodes that compute them from the inputs."""
        needed = self._graph.upstream(values) & self._graph.data
        return [node for node in self._graph.nodes if not needed.isdisjoint(node.outputs)]

    def _result(self, node: Node) -> str:
        return next(filter(None, node.outputs))

    def _earliest_end(self, nodes: Sequence[Node]) -> str:
        def is_far_enough(node: Node) -> bool:
            return bool(self._rerun(self._before(end := self._result(node)), end))

        return self._result(nodes[bisect_left(nodes, True, hi=len(nodes) - 1, key=is_far_enough)]) if nodes else ""

    def _shrunk(self, end: str) -> Part | None:
        nodes = self._before(end)
        if not (part := self._fewest(len(nodes), lambda count: self._rerun(nodes[-count:], end))):
            return None
        # A stretch of the running order may hold branches that play no part.
        for node in part.working_nodes[:-1][:MOST_TRIED_SINGLY]:
            if node in (kept := part.working_nodes):
                part = self._rerun([each for each in kept if each is not node], end) or part
        return part

    def _fewest(self, most: int, attempt: Callable[[int], Part | None]) -> Part | None:
        """With the fewest nodes that it takes. Small numbers, which are quick and likely, are tried first."""
        low, high, best = 1, 1, None
        while low <= most and not (best := attempt(high)):
            low, high = high + 1, min(2 * high, most)
        while best and low < high:
            if part := attempt(middle := (low + high) // 2):
                best, high = part, middle
            else:
                low = middle + 1
        return best

    def _fed(self, nodes: Iterable[Node], end: str, value_of: Callable[[str], Array]) -> Part:
        graph = part_with(self._graph, list(nodes), [end])
        self._control.report(0, 1, f"Trying {counted(len(graph.nodes), 'node')}")
        return Part.fed(self._model, graph, value_of, self._types)

    def _ours(self, name: str) -> Array:
        return self._found.a.value(name, self._control)

    def _rerun(self, nodes: Iterable[Node], end: str) -> Part | None:
        part = self._fed(nodes, end, self._ours)
        result = self._ours(end)
        part = replace(part.with_outputs({end: result}), outputs=None)
        return shows_divergence(part, self._found, self._reference, self._control, self._tolerance)

    def _against_values(self, nodes: Sequence[Node], pair: Pair) -> Part | None:
        found, chosen, pending = self._found, set(nodes), list(nodes)
        while pending:  # Only where a value has a partner can the reference's be fed.
            for name in pending.pop().reads:
                maker, partner = self._graph.producers.get(name), found.values.of(name)
                if maker and maker not in chosen and name in self._graph.data and not (partner and partner.difference):
                    chosen.add(maker)
                    pending.append(maker)

        def theirs(name: str) -> Array:
            if not ((partner := found.values.of(name)) and partner.difference):
                return self._ours(name)
            ours, its = found.arrays(partner, self._control)
            return np.ascontiguousarray(its, ours.dtype).reshape(ours.shape)

        part = self._fed(chosen, pair.a, theirs)
        [result] = (
            Session(part.model, precision=_precision(found, part))
            .run(part.inputs or {}, control=self._control)
            .values()
        )
        expected = found.arrays(pair, self._control)[1] if pair.difference else found.b.value(pair.b, self._control)
        error = value_difference(found.a, found.b, result, expected) if result.shape == expected.shape else None
        if error and not error.faults and error.relative <= self._tolerance:
            return None
        part = replace(part.with_outputs({pair.a: result}), outputs={pair.a: expected})
        return _with_note(part, error.relative if error else np.inf, found)


def _precision(found: Comparison, part: Part) -> Precision:
    whole = found.a.run.alterations.precision if found.a.run else Precision()
    return Precision(whole.default, {name: each for name, each in whole.nodes.items() if name in part.graph.all_nodes})


def _with_note(part: Part, error: float, found: Comparison) -> Part:
    how = f"is off by {error:.2%} of its magnitude" if np.isfinite(error) else "differs in its shape, or in NaN or Inf"
    return replace(part, notes=(f"Its result {how}. The saved outputs are those of {found.b.title}.",))
