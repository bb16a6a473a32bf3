"""The least work and memory that gives some wanted keys: prune, optimise, fold, and drop each value after its use."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

from netloupe.engine.memory import address_limit, available_memory
from netloupe.engine.model.graph import Graph, ValueType
from netloupe.engine.model.keys import Key
from netloupe.engine.model.model import Revision
from netloupe.engine.model.tensors import ArrayTensor, Tensor
from netloupe.engine.operators.traits import Traits
from netloupe.engine.running.constants import REVISION, Folding
from netloupe.engine.running.executor import Scheduled, scheduled
from netloupe.engine.running.feeds import given_types
from netloupe.engine.running.memory_check import check_memory, nbytes, peak
from netloupe.engine.running.passes import optimized
from netloupe.engine.running.passes.epilogues import EPILOGUE
from netloupe.engine.running.passes.facts import Facts
from netloupe.engine.running.program import Program
from netloupe.engine.running.shapes import weight_types
from netloupe.engine.running.steps import Call, pruned, varying
from netloupe.engine.running.weights import left_packed, read_weight

LARGEST_RECORDED = 1 << 22
"""Beside calls that write more bytes than this on average, Python takes no time."""


@dataclass(frozen=True, eq=False)
class Schedule:
    """For inputs of certain types."""

    folding: Folding
    calls: Sequence[Scheduled]
    """Those that are left for each run."""
    assumed: Mapping[str, Tensor]
    """The weights whose values have shaped it."""
    weight_types: Mapping[str, ValueType]
    expected: Mapping[Key, tuple[Any, ...]]
    """The types and shapes that the passes have relied on. A run must check them."""
    wanted: Sequence[Key]
    is_worth_recording: bool

    @classmethod
    def of(
        cls,
        graph: Graph,
        program: Program,
        revision: Revision,
        given: Mapping[Key, Any],
        wanted: Sequence[Key],
        passes: bool,
    ) -> "Schedule":
        stored = weight_types(graph, revision.tensors)
        facts = Facts.of(program, revision.tensors, stored | given_types(given), given, wanted)
        calls = optimized(facts) if passes else pruned(program.calls, given, wanted)
        packed = left_packed(calls, revision, wanted) - {*given}
        calls, types = list(_with_weights(calls, revision, given, wanted, packed)), facts.inference.types
        changing = varying(calls, given)
        each_run = [call for call in calls if not changing.isdisjoint(call.writes)]
        read = dict.fromkeys([*(key for call in each_run for key in call.reads), *wanted])
        # What does not fit beside the run, with room to be packed, is worked out again each time.
        room, kept = (available_memory() - peak(scheduled(each_run, wanted), types)[0]) // 2, []
        stored_as: dict[Key, Key] = {}
        for call in (call for call in calls if call.traits.lazy and call.traits.view):
            stored_as[call.writes[0]] = stored_as.get(call.reads[0], call.reads[0])
        for key in (key for key in read if key not in changing):
            if (size := 0 if key in packed else nbytes(types, stored_as.get(key, key))) <= room or not size:
                room -= size
                kept.append(key)
        folding = Folding.of(pruned(calls, given, kept), kept)
        left = scheduled(pruned(calls, {*given, *kept}, [*wanted, *facts.measured]), wanted)
        check_memory([*scheduled(folding.calls, kept), *left], types)
        relied_on = (key for call in calls for key in call.writes if passes and key.kind == "value")
        expected = {
            key: (types[key.name].dtype, shape) for key in relied_on if (shape := facts.shape(key.name)) is not None
        }
        sizes = [nbytes(types, key) for key in (*given, *(key for call, _ in left for key in call.writes))]
        is_fixed = all(_is_fixed(call, expected, given) for call, _ in left) and not (address_limit() or packed)
        is_worth_recording = passes and is_fixed and sum(sizes) < LARGEST_RECORDED * len(left)
        return cls(folding, left, facts.inference.consulted, stored, expected, wanted, is_worth_recording)

    def serves(self, graph: Graph, revision: Revision) -> bool:
        is_as_assumed = all(revision.tensors.get(name) is tensor for name, tensor in self.assumed.items())
        return is_as_assumed and weight_types(graph, revision.tensors) == self.weight_types


def _is_fixed(call: Call, expected: Mapping[Key, tuple[Any, ...]], given: Collection[Key]) -> bool:
    """Whether it gives arrays of numbers, of the same shapes in every run."""
    kinds = [expected.get(key) for key in call.writes if key.kind == "value"]
    is_ordinary = REVISION not in call.inputs and not any(key in given or key.part == EPILOGUE for key in call.writes)
    # A recording would note the launches of every turn of a loop.
    return is_ordinary and not call.traits.control_flow and all(kind and kind[0].kind in "biuf" for kind in kinds)


def _with_weights(
    calls: Sequence[Call], revision: Revision, given: Collection[Key], wanted: Collection[Key], packed: Collection[Key]
) -> Iterator[Call]:
    """With a call that reads each weight, just before it is needed."""
    plainly_read = {*wanted, *(key for call in calls for key in call.besides_filters)}
    at_hand = {*given, *(key for call in calls for key in call.writes)}
    for call in (*calls, None):
        for key in call.reads if call else wanted:
            if key not in at_hand:
                at_hand.add(key)
                in_memory = Traits(view=key in packed or isinstance(revision.tensors.get(key.name), ArrayTensor))
                function = partial(_read, key.name, key in packed or key not in plainly_read)
                yield Call(key.name, "weight", function, (REVISION,), (key,), traits=in_memory)
        if call:
            yield call


def _read(name: str, only_packed: bool, revision: Revision) -> list[Any]:
    return [read_weight(name, revision, only_packed=only_packed, frugal=True)]
