"""A run that is repeated is recorded, and then replayed with next to no Python, which takes as long as a small layer.

In a recording every value has a fixed place, in memory of the recording's own. A call that only launched kernels on its
operands is replayed by launching them again. Any other is made as usual, and its results are put in their places.
"""

import threading
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from numpy.lib.array_utils import byte_bounds

from netloupe.engine.arrays import Array, DType
from netloupe.engine.cancellation import Assigned, Control
from netloupe.engine.kernels import buffers, workers
from netloupe.engine.kernels.commands import Command, CommandBuffer
from netloupe.engine.kernels.settings import settings
from netloupe.engine.model.keys import Key
from netloupe.engine.running.executor import Executor, Scheduled, Unexpected
from netloupe.engine.running.steps import Call

RECORDED_RUN = 3
"""By then the weights are packed."""
LAUNCHES_BETWEEN_REPORTS = 16


class _Made(NamedTuple):
    """A call that is made as usual."""

    call: Call
    inputs: list[Any]
    places: dict[Key, Array]
    fresh: dict[Key, Array]
    """The memory of those results that are no views."""
    offers: dict[tuple[Any, ...], Array]
    """If the call can be trusted with it, that memory and its temporary arrays', by shape, type and strides."""


class Recording:
    """Of calls whose values are arrays of known shapes."""

    def __init__(self, executor: Executor, wanted: Sequence[Key]) -> None:
        self.in_use = threading.Lock()
        self._executor, self._wanted, self._pool = executor, wanted, buffers.Pool()
        self._steps: list[tuple[str, CommandBuffer | _Made]] = []
        self._pending: list[tuple[str, Command]] = []
        self._inputs, self._outputs, self._made = dict[Key, Array](), dict[Key, Array](), dict[Key, Array]()

    def record(
        self, calls: Sequence[Scheduled], constants: Mapping[Key, Any], given: Mapping[Key, Array], control: Control
    ) -> dict[Key, Array]:
        values = {**constants, **{key: self._moved_in(array) for key, array in given.items()}}
        self._inputs = {key: self._fixed(values[key]) for key in given}
        # These need no place, and so no copying out of it.
        final = set(self._wanted).difference(key for call, _ in calls for key in call.reads)
        for number, (call, dead) in enumerate(calls):
            control.report(number, len(calls), call.name)
            values |= self._record(call, [key and values[key] for key in call.inputs], final)
            for key in dead:
                del values[key]
        self._flush()
        self._outputs = {key: self._fixed(values[key]) for key in self._wanted if key not in self._made}
        return self._results()

    @property
    def is_sound(self) -> bool:
        """False if something has held on to memory that a replay would write to."""
        return self._pool.is_idle

    def takes(self, given: Mapping[Key, Array]) -> bool:
        return all(given[key].strides == place.strides for key, place in self._inputs.items())

    def replay(self, given: Mapping[Key, Array], control: Control) -> dict[Key, Array]:
        from netloupe.engine.kernels import layout

        for key, place in self._inputs.items():
            layout.copy(place, given[key])
        for number, (name, step) in enumerate(self._steps):
            control.report(number, len(self._steps), name)
            if isinstance(step, CommandBuffer):
                workers.submit(step)
            else:
                self._make(step)
        return self._results()

    def _results(self) -> dict[Key, Array]:
        made, self._made = self._made, {}
        return made | {key: _copied(place) for key, place in self._outputs.items()}

    def _record(self, call: Call, inputs: list[Any], final: set[Key]) -> dict[Key, Any]:
        work, borrowed = list[Command | None](), list[Array]()

        def lend(*kind: Any) -> Array:
            borrowed.append(self._fixed(array := self._lend(*kind)))
            return array

        with Assigned(buffers.lender, lend), replace(settings(), work=work).applied():
            results = zip(call.outputs, self._executor.compute(call, inputs), strict=False)
        outputs, varying = {key: each for key, each in results if key}, [*filter(self._pool.holds, inputs)]
        is_trusted = (call.traits.replayable or call.traits.view) and call.is_ours
        if (
            is_trusted
            and final.isdisjoint(outputs)
            and accounts_for(work, varying, [*outputs.values()], call.traits.view)
        ):
            for command in filter(None, work):
                # The pool must be free to lend the same places again.
                lasting = [each for each in command.arrays if not self._pool.holds(each[1])]
                self._pending.append((call.name, command._replace(arrays=lasting)))
            return outputs
        self._flush()
        self._made |= {key: _copied(each) for key, each in outputs.items() if key in final}
        outputs |= {key: self._moved_in(each) for key, each in outputs.items() if key not in final}
        places = {key: each for key, each in outputs.items() if key not in final}
        fresh = {key: buffers.owner(each) for key, each in places.items() if not _lies_in(each, varying)}
        places, fresh = ({key: self._fixed(each) for key, each in arrays.items()} for arrays in (places, fresh))
        offers = dict[tuple[Any, ...], Array]()
        for each in (*fresh.values(), *borrowed) if len(places) == 1 and call.is_ours else ():
            # Another time the call may take another path, and need all its arrays at once.
            if not any(np.may_share_memory(each, other) for other in offers.values()):
                offers.setdefault((each.shape, each.dtype, each.strides), each)
        self._steps.append((call.name, _Made(call, [*map(self._fixed, inputs)], places, fresh, offers)))
        return outputs

    def _flush(self) -> None:
        for first in range(0, len(self._pending), LAUNCHES_BETWEEN_REPORTS):
            names, commands = zip(*self._pending[first : first + LAUNCHES_BETWEEN_REPORTS], strict=True)
            self._steps.append((names[0], CommandBuffer(commands)))
        self._pending = []

    def _make(self, made: _Made) -> None:
        from netloupe.engine.kernels import layout

        (call, inputs, places, fresh, _), offers = made, dict(made.offers)
        with Assigned(buffers.lender, lambda _, *kind: offers.pop(tuple(kind), None)):
            outputs = self._executor.compute(call, inputs)
        for key, output in zip(call.outputs, outputs, strict=False):
            if key and (place := places.get(key)) is None:
                self._made[key] = _copied(output) if self._pool.holds(output) else output
            elif key and place is not None and not layout.is_same_place(output, place):
                if key not in fresh or (output.shape, output.dtype) != (place.shape, place.dtype):
                    raise Unexpected(key)
                layout.copy(place, _copied(output) if np.may_share_memory(place, output) else output)

    def _lend(self, size: int, shape: Sequence[int], dtype: DType, strides: Sequence[int]) -> Array:
        return self._pool.lend(max(size, 1), shape, dtype, strides)

    def _moved_in(self, array: Array) -> Array:
        """With the same strides, so that NumPy sums it in the same order."""
        if self._pool.holds(array):
            return array
        first, end = byte_bounds(array)
        room = self._lend(end - first, (end - first,), np.dtype(np.uint8), (1,))
        moved: Array = np.ndarray(array.shape, array.dtype, room, buffers.address(array) - first, array.strides)
        moved[...] = array
        return moved

    def _fixed(self, value: Any) -> Any:
        """With arrays in the same places, which do not keep the pool from lending those again."""
        if isinstance(value, tuple):
            parts = [*map(self._fixed, value)]
            return type(value)(*parts) if hasattr(value, "_fields") else tuple(parts)
        if not self._pool.holds(value):
            return value
        memory: Any = buffers.owner(value).base
        offset = buffers.address(value) - buffers.address(np.frombuffer(memory, np.uint8))
        return np.ndarray(value.shape, value.dtype, memory, offset, value.strides)


def _copied(array: Array) -> Array:
    from netloupe.engine.kernels import layout

    layout.copy(copy := buffers.empty_like(array), array)
    return copy


def _lies_in(array: Array, others: Sequence[Array]) -> bool:
    return any(buffers.owner(array) is buffers.owner(each) for each in others)


def accounts_for(
    work: Sequence[Command | None], operands: Sequence[Array], outputs: Sequence[Array], is_view: bool
) -> bool:
    """Whether these launches account for the outputs, and for all the use that was made of the operands."""
    if None in work or any(each.dtype != np.float32 for each in operands):
        return False
    handed = [array for command in work if command for _, array in command.arrays]
    # The first operand of a view is only looked at for its layout. So is any other that lies in the same memory.
    viewed = [each for each in operands if is_view and _lies_in(each, operands[:1])]
    used = Counter(buffers.address(each) for each in operands if not _lies_in(each, viewed))
    return used <= Counter(map(buffers.address, handed)) and all(_lies_in(each, [*handed, *viewed]) for each in outputs)
