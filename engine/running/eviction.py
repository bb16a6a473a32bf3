"""A value that is quick to compute again is evicted once its readers have run, though the budget has room for it.

Later values then have its memory, which is in the processor's caches. Fresh pages take longer to get than most
kernels take to fill them. A value that has ever been asked for is kept.
"""

import heapq
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

from netloupe.engine.kernels import buffers
from netloupe.engine.kernels.frozen import is_frozen
from netloupe.engine.model.keys import Key, Phase
from netloupe.engine.running.steps import Call
from netloupe.engine.running.values import Values

MOST_PASSES = 16
"""Computing a value again may take as long as writing it so often. That is about what its histogram takes."""
FLOPS_PER_BYTE = 8
"""So many take as long as writing a byte."""
VIEWS_PER_PASS = 4
"""Most views take no time, but one whose operand lies otherwise in memory is a copy."""


def recomputation(values: Values, call: Call, arrays: Mapping[Key, Any]) -> dict[Key, int]:
    """For `Call.recomputation`. `arrays` are its operands and its result."""
    traits, result = call.traits, arrays[call.writes[0]] if len(call.writes) == 1 else None
    if type(result) is not np.ndarray or result.nbytes < buffers.SMALLEST_POOLED or is_frozen(result):
        return {}
    # Of any other it is not known how long it takes.
    is_counted = traits.elementwise or traits.view or (traits.replayable and (traits.flops or not traits.contracts))
    if not (call.primitive and call.is_ours and call.is_repeatable and is_counted):
        return {}
    cost = result.nbytes // (VIEWS_PER_PASS if traits.view else 1)
    if traits.flops:
        shapes = [arrays[key].shape for key in call.reads]
        cost += traits.flops(result.shape, shapes, call.primitive.attributes) // FLOPS_PER_BYTE
    costs, producers = {call.writes[0]: cost}, values.program.producers
    for key in filter(producers.__contains__, call.reads):
        costs |= producers[key][1].recomputation
    return costs if sum(costs.values()) <= MOST_PASSES * result.nbytes else {}


def lifetime(values: Values, key: Key) -> range | None:
    """The steps from its own to the last forward one that reads it. None for a value that is to be kept."""
    number, call = values.program.producers.get(key, (0, None))
    if not (call and call.recomputation) or key in values.executor.wanted:
        return None
    return range(number, values.program.last_readers.get(key, number) + 1)


def keep_for_backward(values: Values) -> None:
    """Once a run sets out for its loss. That one is planned says nothing, since the window always plans one."""
    program = values.program
    values.executor.wanted.update([key for step in program.steps[program.ends[Phase.FORWARD] :] for key in step.needs])


def schedule_eviction(values: Values, keys: Iterable[Key]) -> None:
    for key in keys:
        if steps := lifetime(values, key):
            heapq.heappush(values.computed.expiring, (steps.stop, key))


def evict_expired(values: Values, number: int) -> None:
    """Before that step is taken. So the operands of the step that the user has just seen are still there."""
    expiring = values.computed.expiring
    while expiring and expiring[0][0] <= number:
        # The value may have been asked for since, or the plan have changed.
        if (steps := lifetime(values, key := heapq.heappop(expiring)[1])) and steps.stop <= number:
            values.computed.drop([key])
