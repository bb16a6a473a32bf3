"""The memory that a run will need, worked out beforehand, so that the system need not kill it for asking too much."""

import math
import weakref
from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from netloupe.engine.errors import NodeError
from netloupe.engine.kernels import buffers
from netloupe.engine.memory import available_memory, free_text, size_text
from netloupe.engine.model.graph import UNKNOWN, Graph, ValueType
from netloupe.engine.model.keys import Key
from netloupe.engine.model.model import Model, Revision
from netloupe.engine.running.executor import Executor, Scheduled, scheduled
from netloupe.engine.running.feeds import given_types
from netloupe.engine.running.passes.epilogues import EPILOGUE
from netloupe.engine.running.program import Program
from netloupe.engine.running.shapes import LARGEST_KNOWN, infer_types, weight_types
from netloupe.engine.running.steps import Call, pruned

SMALL_INPUTS = 1 << 20
ADVICE = "Give it a smaller input, or close other programs."


def check_forward_pass(executor: Executor, program: Program, revision: Revision, given: Mapping[Key, Any]) -> None:
    """Shape inference can take longer than the network, so what it has found is kept for the next run."""
    graph, memo, inputs = executor.graph, executor.memo, given_types(given)
    if not ((latest := memo.get(_check, (program, weakref.ref(revision)))) and latest[0] == inputs):
        types = inputs, weight_types(graph, revision.tensors)
        weights = filter(None, map(revision.tensors.get, graph.weights))
        sources = [program, *(each for each in weights if each.size <= LARGEST_KNOWN)]
        if not ((known := memo.get(peak, sources)) and known[0] == types):
            known = memo.put(peak, sources, (types, *_forward_peak(graph, program, revision, given)))
        latest = memo.put(_check, (program, weakref.ref(revision)), (inputs, *known[1:]))
    _check(*latest[1:])


def _forward_peak(
    graph: Graph, program: Program, revision: Revision, given: Mapping[Key, Any]
) -> tuple[int, Call | None]:
    """Small inputs are spared the wait for shape inference, unless an operator can make much of little."""
    outputs = [Key(name) for name in graph.outputs.values()]
    calls = pruned(program.calls, given, outputs)
    can_grow = any(
        call.traits.grows or not (call.operator and call.operator.is_built_in) for call in calls if call.primitive
    )
    if not can_grow and sum(map(np.size, given.values())) < SMALL_INPUTS:
        return 0, None
    return peak(scheduled(calls, outputs), infer_types(Model(graph, revision.tensors), given_types(given)))


def check_memory(calls: Sequence[Scheduled], types: Mapping[str, ValueType]) -> None:
    """Where shapes cannot be known beforehand, the pool of buffers refuses what there is no room for."""
    _check(*peak(calls, types))


def _check(needed: int, call: Call | None) -> None:
    if call and needed > buffers.SMALLEST_CHECKED and needed > available_memory():
        buffers.release()
        if needed > (free := available_memory()):
            reason = f"the run needs {size_text(needed)} of memory here, and {free_text(free)}. {ADVICE}"
            raise NodeError(call.name, call.op, reason)


def peak(calls: Sequence[Scheduled], types: Mapping[str, ValueType]) -> tuple[int, Call | None]:
    """A view keeps its first operand's memory alive."""
    owners, viewers, total, most, worst = dict[Key, Key](), Counter[Key](), 0, 0, None
    for call, dead in calls:
        for key in call.writes:
            if owner := owners.get(call.reads[0]) if call.traits.view and call.reads else key:
                total += 0 if call.traits.view else nbytes(types, key)
                owners[key] = owner
                viewers[owner] += 1
        if total > most:
            most, worst = total, call
        for owner in filter(None, (owners.pop(key, None) for key in dead)):
            viewers[owner] -= 1
            total -= 0 if viewers[owner] else nbytes(types, owner)
    return most, worst


def nbytes(types: Mapping[str, ValueType], key: Key) -> int:
    shape = (known := types.get(key.name, UNKNOWN)).static_shape
    if shape is None or key.kind == "loss" or key.part == EPILOGUE:
        return 0
    return math.prod(shape) * (known.dtype.itemsize if known.dtype else 4)
