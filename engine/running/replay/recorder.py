"""Watches a step being taken, and makes a `StepRecording` of it if its launches account for all that it does."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any, TypeVar

import numpy as np

from netloupe.engine.arrays import Array, DType, Shape, is_dense
from netloupe.engine.cancellation import Assigned
from netloupe.engine.kernels import buffers, workers
from netloupe.engine.kernels.frozen import is_frozen
from netloupe.engine.kernels.workers import Launch
from netloupe.engine.model.keys import Key
from netloupe.engine.model.records import Record
from netloupe.engine.model.tensors import Tensor
from netloupe.engine.running.cache import is_shared
from netloupe.engine.running.replay.runs import accounts_for
from netloupe.engine.running.replay.steps import Maker, StepRecording, Template
from netloupe.engine.running.steps import Call, Step

Result = TypeVar("Result")


class _Unrepeatable(Exception):
    pass


class StepRecorder:
    def __init__(self, step: Step, values: Mapping[Key, Any], weights: Mapping[Key, Tensor]) -> None:
        """`values` are the step's operands, to which its calls will add. `weights` are those that the model holds."""
        self._step, self._values, self._weights = step, values, weights
        self._constants = {key: each for key, each in values.items() if is_frozen(each) and key not in weights}
        self._varying = {key: each for key, each in values.items() if not is_frozen(each)}
        self._arrays: list[Array] = [*self._varying.values()]
        self._makers: list[Maker] = []
        self._launches: list[Launch | None] = []
        self._wholes: dict[int, list[int]] = {}
        """By the array that owns some memory, the numbers of the operands in it, or its own."""
        self._is_sound = all(type(each) is np.ndarray for each in self._arrays)
        for number, each in enumerate(self._arrays if self._is_sound else ()):
            self._wholes.setdefault(id(buffers.owner(each)), []).append(number)
        constants = (each for each in values.values() if type(each) is np.ndarray and is_frozen(each))
        self._is_sound &= not any(id(buffers.owner(each)) in self._wholes for each in constants)

    def watch(self, call: Call, make: Callable[[], Result]) -> Result:
        """`make` makes the call."""
        values = self._values
        varying = [values[key] for key in call.reads if not is_frozen(values[key])]
        if not (self._is_sound and call.is_ours and call.is_repeatable and varying) or call.traits.measures:
            result = make()
            is_constant = call.is_repeatable and (call.traits.measures or not varying)
            self._is_sound &= is_constant and all(is_frozen(values[key]) for key in call.writes)
            return result
        result, work = self._noted(make)
        is_all = accounts_for(work, varying, [values[key] for key in call.writes], call.traits.view)
        self._is_sound = is_all and (call.traits.replayable or call.traits.view or _is_traceable(call, values))
        self._launches += work
        return result

    def recording(self, record: Record, measured: Array | None, source: Key | None) -> StepRecording | None:
        """The step's only result is `measured`, or else has the statistics of the operand `source`, or neither."""
        step, values = self._step, self._values
        written = [key for call in step.calls for key in call.writes]
        if not self._is_sound:
            return None
        constants = {key: values[key] for key in written if is_frozen(values[key])}
        is_constant = len(constants) == len(written)
        if not all(key in written or (is_constant and is_frozen(values[key])) for key in step.results):
            return None
        recording = StepRecording(
            record,
            frozenset((*self._weights, *self._constants, *step.writes)),
            tuple([(key.name, tensor) for key, tensor in self._weights.items()]),
            tuple(self._constants.items()),
            tuple([(key, (each.shape, each.dtype, each.strides)) for key, each in self._varying.items()]),
            {key: each for key, each in constants.items() if is_shared(each)},
            tuple([(key, each) for key, each in constants.items() if not is_shared(each)]),
        )
        if is_constant:
            return recording
        try:
            recording.values = tuple(
                [(key, self._number(values[key])) for key in written if not is_frozen(values[key])]
            )
            recording.source = source
            recording.figures = None if measured is None else self._figures(measured)
            recording.launches, recording.makers = self._template(tuple(self._launches)), tuple(self._makers)
        except _Unrepeatable:
            return None
        return recording

    def _noted(self, make: Callable[[], Result]) -> tuple[Result, list[Launch | None]]:
        work, settings = list[Launch | None](), workers.settings()
        with Assigned(buffers.lender, self._lend), replace(settings, work=work).applied():
            result = make()
        for _, figures in settings.tallies or ():
            self._tally(figures)
        return result, work

    def _figures(self, result: Array) -> int | None:
        from netloupe.engine.kernels import moments

        if is_frozen(result) or not moments.is_tallied(result):
            return None
        figures, work = self._noted(partial(moments.figures_of, result))
        if None in work:
            return None
        self._launches += work
        return self._tally(figures)

    def _tally(self, figures: Array) -> int:
        if id(figures) not in self._wholes:
            self._wholes[id(figures)] = [self._add(figures, _zeros, figures.shape)]
        return self._wholes[id(figures)][0]

    def _lend(self, *kind: Any) -> Array:
        array = buffers.allocate(*kind)
        self._wholes[id(array)] = [self._add(array, _room, *kind)]
        return array

    def _add(self, array: Array, make: Callable[..., Array], *arguments: Any) -> int:
        self._arrays.append(array)
        self._makers.append((make, arguments))
        return len(self._arrays) - 1

    def _template(self, whole: tuple[Any, ...]) -> Template | None:
        """None if it has no blanks."""
        parts, blanks = list(whole), list[tuple[int, int | Template]]()
        for place, part in enumerate(whole):
            if isinstance(part, tuple) and (inner := self._template(part)):
                blanks.append((place, inner))
            elif type(part) is np.ndarray and id(buffers.owner(part)) in self._wholes:
                blanks.append((place, self._number(part, is_pointer=part.dtype == np.float32)))
        for place, _ in blanks:
            parts[place] = None
        return Template(type(whole), parts, blanks) if blanks else None

    def _number(self, array: Array, *, is_pointer: bool = False) -> int:
        """Of a pointer, a kernel takes only the address."""
        numbers = self._wholes.get(id(buffers.owner(array)), [])
        if len(same := [each for each in numbers if self._arrays[each] is array]) == 1:
            return same[0]
        if len(numbers) != 1:
            raise _Unrepeatable  # Of several operands in the same memory, it cannot be told which one it was made from.
        whole = self._arrays[number := numbers[0]]
        offset = buffers.address(array) - buffers.address(whole)
        if is_pointer and not offset and whole.dtype == array.dtype:
            return number
        if not (is_dense(whole) and whole.dtype == array.dtype and array.size):
            raise _Unrepeatable
        return self._add(array, _view, number, array.shape, offset, array.strides)


def _is_traceable(call: Call, values: Mapping[Key, Any]) -> bool:
    """Then it looks at no number of the operands that vary."""
    from netloupe.engine.kernels.elementwise.tracing import Traced, Untraceable

    def stand_in(value: Any) -> Any:
        return value if value is None or (is_frozen(value) and value.size == 1) else Traced(value.shape, value.dtype)

    try:
        operands = [stand_in(key and values[key]) for key in call.inputs]
        return call.traits.elementwise and isinstance(call.function(*operands)[0], Traced)
    except (Untraceable, ValueError, TypeError):
        return False


def _room(_: object, size: int, shape: Shape, dtype: DType, strides: tuple[int, ...]) -> Array:
    return buffers.allocate(size, shape, dtype, strides)


def _zeros(_: object, shape: Shape) -> Array:
    return np.zeros(shape)


def _view(arrays: Sequence[Array], number: int, shape: Shape, offset: int, strides: tuple[int, ...]) -> Array:
    whole = arrays[number]
    return np.ndarray(shape, whole.dtype, whole.ravel("K"), offset, strides)
