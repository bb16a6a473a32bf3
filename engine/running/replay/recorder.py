"""Watches a step being taken, and makes a `StepRecording` of it if its launches account for all that it does."""

import weakref
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any, TypeVar

import numpy as np

from netloupe.engine.arrays import Array, is_dense
from netloupe.engine.cancellation import Assigned
from netloupe.engine.kernels import buffers
from netloupe.engine.kernels.commands import Blank, Command
from netloupe.engine.kernels.frozen import is_frozen
from netloupe.engine.kernels.settings import settings
from netloupe.engine.model.keys import Key
from netloupe.engine.model.records import Record
from netloupe.engine.model.tensors import Tensor
from netloupe.engine.running.replay.runs import accounts_for
from netloupe.engine.running.replay.steps import (
    FIGURES,
    FIRST_OPERAND,
    TEMPORARY,
    Layout,
    Needs,
    StepRecording,
    View,
    Work,
    layout_of,
)
from netloupe.engine.running.steps import Call, Step

Result = TypeVar("Result")
Place = tuple[Array, int, int]
"""An array, the number of that which it lies in, and how many bytes from its start."""


class _Unrepeatable(Exception):
    pass


class StepRecorder:
    def __init__(self, step: Step, values: Mapping[Key, Any], weights: dict[Key, Tensor]) -> None:
        """`values` are the step's operands, to which its calls will add. `weights` are those that the model holds."""
        self._step, self._values, self._is_sound = step, values, True
        self._needs = needs = Needs(weights, {}, {})
        self._places: dict[int, list[Place]] = {}
        """By the array that owns some memory: the operands in it, or else itself."""
        self._lent: dict[int, tuple[Array, buffers.Kind]] = {}
        """Those that have no place yet."""
        self._work, self._tally = Work(), (0, 0)
        self._sources: Sequence[Key] = ()
        for key, each in values.items():
            if not is_frozen(each) and (layout := layout_of(each)):
                self._places.setdefault(id(buffers.owner(each)), []).append((each, self._next_number(), 0))
                needs.layouts[key] = layout
            elif not is_frozen(each):
                self._is_sound = False
            elif key not in weights:
                needs.constants[key] = each
        for each in values.values() if needs.layouts else ():
            if type(each) is np.ndarray and is_frozen(each) and id(buffers.owner(each)) in self._places:
                self._is_sound = False

    def watch(self, call: Call, make: Callable[[], Result]) -> Result:
        """`make` makes the call."""
        values, traits = self._values, call.traits
        varying = [values[key] for key in call.reads if not is_frozen(values[key])]
        if not (self._is_sound and call.is_ours and call.is_repeatable and varying) or traits.measures:
            result = make()
            is_constant = call.is_repeatable and (traits.measures or not varying)
            self._is_sound &= is_constant and all(is_frozen(values[key]) for key in call.writes)
            return result
        result, work = self._noted(make)
        outputs, is_view = [values[key] for key in call.writes], traits.view or not (traits.computes or work)
        is_all = all(type(each) is np.ndarray for each in outputs) and accounts_for(work, varying, outputs, is_view)
        self._is_sound = is_all and (traits.replayable or is_view or _is_traceable(call, values))
        return result

    def measure(self, result: Any, sources: Sequence[Key]) -> None:
        """The step's only result has the statistics of these operands together, if there are any."""
        self._sources = sources
        if sources or not (self._is_sound and self._needs.layouts) or is_frozen(result):
            return
        from netloupe.engine.kernels import moments

        if moments.is_tallied(result):
            figures, work = self._noted(partial(moments.figures_of, result))
            first = self._place(figures)[2] // figures.strides[0]
            self._tally = first, first + len(figures)
            self._is_sound = accounts_for(work, [result] if work else [], [], is_view=False)

    def recording(self, record: Record, is_small: bool) -> StepRecording | None:
        step, values = self._step, self._values
        written = [key for call in step.calls for key in call.writes]
        if not self._is_sound:
            return None
        constants = {key: values[key] for key in written if is_frozen(values[key])}
        is_constant = len(constants) == len(written)
        if not all(key in written or (is_constant and is_frozen(values[key])) for key in step.results):
            return None
        try:
            work = None if is_constant else self._finished([key for key in written if key not in constants])
        except _Unrepeatable:
            return None
        # A quick step's first time goes nearly all to Python and to fresh pages, so it tells nothing of a replay's.
        seconds = record.seconds if work and not all(call.recomputation for call in step.calls) else 0.0
        return StepRecording(record, self._needs, constants, work, self._tally, self._sources, is_small, seconds)

    def _noted(self, make: Callable[[], Result]) -> tuple[Result, list[Command | None]]:
        work, used = list[Command | None](), settings()
        used.work = work
        try:
            with Assigned(buffers.lender, self._lend):
                result = make()
        finally:
            used.work = None
        for _, figures in used.tallies or ():
            if id(figures) not in self._places:
                self._places[id(figures)] = [(figures, FIGURES, self._work.figure_rows * figures.strides[0])]
                self._work.figure_rows += len(figures)
        self._work.commands += filter(None, work)
        return result, work

    def _lend(self, *kind: Any) -> Array:
        array = buffers.allocate(*kind)
        self._lent[id(array)] = array, kind
        return array

    def _finished(self, varying: Sequence[Key]) -> Work:
        work = self._work
        for key in varying:
            if not (layout := layout_of(self._values[key])):
                raise _Unrepeatable
            work.values[key] = self._number(self._values[key], layout), layout
        temporaries = self._placed_temporaries()
        work.commands = [*map(self._with_blanks, work.commands)]
        work.in_place = self._in_place()
        self._places, self._lent = {}, {}
        if any(each() is not None for each in temporaries):
            raise _Unrepeatable  # What something holds on to was made for good, and would not be made again.
        return work

    def _in_place(self) -> dict[int, list[Key]]:
        """If the last launch alone makes the only result, each number from those at its place or in its row."""
        work, (call, *others) = self._work, self._step.calls
        if others or work.views or not (work.rooms and work.commands and work.commands[-1].in_place):
            return {}
        room, layout = work.values[call.writes[0]]
        is_begun_earlier = any(number == room for each in work.commands[:-1] for _, number, _ in each.blanks)
        if is_begun_earlier or len(call.writes) > 1 or not (call.traits.elementwise or call.traits.over_classes):
            return {}
        return {room: [key for key, each in self._needs.layouts.items() if each == layout]}

    def _next_number(self) -> int:
        return FIRST_OPERAND + len(self._needs.layouts) + len(self._work.rooms) + len(self._work.views)

    def _number(self, value: Array, layout: Layout) -> int:
        if lent := self._lent.pop(id(buffers.owner(value)), None):
            (room, kind), number = lent, self._next_number()
            # One that is all of its memory need not be made as a view.
            if value.nbytes == room.nbytes and value.dtype == room.dtype and is_dense(value):
                room, kind = value, (kind[0], *layout)
            self._places[id(lent[0])], self._work.rooms[number] = [(room, number, 0)], kind
        whole, number, offset = self._place(value)
        if number < FIRST_OPERAND or whole.dtype != value.dtype or not value.size:
            raise _Unrepeatable
        if whole is not value:
            view, number = View(number, value.shape, offset, value.strides), self._next_number()
            self._work.views[number] = view
        return number

    def _placed_temporaries(self) -> list[weakref.ref[Array]]:
        for each, _ in self._lent.values():
            self._places[id(each)] = [(each, TEMPORARY, self._work.temporary_bytes)]
            self._work.temporary_bytes += -(-each.nbytes // buffers.ALIGNMENT) * buffers.ALIGNMENT
        return [weakref.ref(each) for each, _ in self._lent.values()]

    def _place(self, array: Array) -> Place:
        """With the array that it is a view of."""
        places = self._places.get(id(buffers.owner(array)), [])
        if len(same := [each for each in places if each[0] is array]) == 1:
            return same[0]
        if len(places) != 1:
            raise _Unrepeatable  # Of several operands in the same memory, it cannot be told which one it was made from.
        whole, number, offset = places[0]
        return whole, number, offset + buffers.address(array) - buffers.address(whole)

    def _with_blanks(self, command: Command) -> Command:
        lasting, blanks = [], list[Blank]()
        for words, array in command.arrays:
            if id(buffers.owner(array)) in self._places:
                _, number, offset = self._place(array)
                offset -= buffers.address(array)
                blanks += [(word, number, command.words[word] + offset) for word in words]
            else:
                lasting.append((words, array))
        return command._replace(arrays=lasting, blanks=blanks)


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
