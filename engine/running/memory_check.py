"""The memory that a run will need, worked out beforehand, so that the system need not kill it for asking too much."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from netloupe.engine.errors import NodeError
from netloupe.engine.kernels import buffers
from netloupe.engine.memory import available_memory, free_text, size_text
from netloupe.engine.model.graph import Graph, ValueType
from netloupe.engine.model.keys import Key
from netloupe.engine.model.model import Model, Revision
from netloupe.engine.running.executor import Scheduled
from netloupe.engine.running.shapes import infer_types
from netloupe.engine.running.steps import Call

SMALL_INPUTS = 1 << 20
ADVICE = "Give it a smaller input, or close other programs."


def check_memory(graph: Graph, revision: Revision, given: Mapping[Key, Any], calls: Sequence[Scheduled]) -> None:
    """Small inputs are spared the wait for shape inference, unless an operator can make much of little.

    Where shapes cannot be known beforehand, the pool of buffers refuses what there is no room for.
    """
    can_grow = any(
        call.traits.grows or not (call.operator and call.operator.is_built_in) for call, _ in calls if call.primitive
    )
    if not can_grow and sum(map(np.size, given.values())) < SMALL_INPUTS:
        return
    inputs = {key.name: ValueType(array.dtype, array.shape) for key, array in given.items() if key.kind == "value"}
    needed, call = _peak(calls, infer_types(Model(graph, revision.tensors), inputs))
    if call and needed > available_memory():
        buffers.release()
        if needed > (free := available_memory()):
            reason = f"the run needs {size_text(needed)} of memory here, and {free_text(free)}. {ADVICE}"
            raise NodeError(call.name, call.op, reason)


def _peak(calls: Sequence[Scheduled], types: Mapping[str, ValueType]) -> tuple[int, Call | None]:
    held, total, peak, worst = dict[Key, int](), 0, 0, None
    for call, dead in calls:
        if not call.traits.view:
            held |= (
                made := {key: _nbytes(types.get(key.name, ValueType())) for key in call.writes if key.kind != "loss"}
            )
            total += sum(made.values())
        if total > peak:
            peak, worst = total, call
        total -= sum(held.pop(key, 0) for key in dead)
    return peak, worst


def _nbytes(known: ValueType) -> int:
    shape = known.static_shape
    return 0 if shape is None else math.prod(shape) * (known.dtype.itemsize if known.dtype else 4)
