"""Recorded steps that follow each other are replayed in one go, since Python would take as long as their kernels.

Each still launches its own kernels, and has its own value, statistics and time.
"""

import time
import weakref
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from netloupe.engine.arrays import Array
from netloupe.engine.kernels import buffers, workers
from netloupe.engine.kernels.commands import Command, CommandBuffer
from netloupe.engine.model.keys import Key
from netloupe.engine.model.records import Record
from netloupe.engine.running.cache import is_shared
from netloupe.engine.running.eviction import lifetime, schedule_eviction
from netloupe.engine.running.replay.steps import (
    FIGURES,
    FIRST_OPERAND,
    TEMPORARY,
    Needs,
    StepRecording,
    Work,
    layout_of,
)
from netloupe.engine.running.replay.temporaries import with_temporaries
from netloupe.engine.running.steps import Step
from netloupe.engine.running.values import Values

MOST_SECONDS = 0.04
"""For a stretch of several steps. Taking the first waits for all of them."""
MOST_BYTES = 1 << 26
"""For its rooms besides the largest. They are all taken at once, and the pool grows by what it lacks."""
FIGURES_IN_A_ROW = 6


class Varying(NamedTuple):
    """A step that is not constant."""

    place: int
    """In the stretch."""
    recording: StepRecording
    first_command: int
    tally: tuple[int, int]


class Replayed(NamedTuple):
    arrays: list[Array]
    seconds: list[float]
    """For each of the varying steps."""


class Stretch:
    def __init__(self, values: Values, first: int) -> None:
        """Of as many steps from `first` on as have recordings that hold. That may be none."""
        self.records, self.varying = list[Record](), list[Varying]()
        self._needs, self._constants, self._work = Needs(set(), {}, {}, {}), dict[Key, Array](), Work()
        self._operands, self._count = dict[Key, int](), FIRST_OPERAND
        self._most_bytes = _most_bytes(values)
        self._checked = weakref.ref(values.revision)
        """The latest revision that was found to have its weights."""
        self._barrier: tuple[Step, StepRecording | None] | None = None
        """The step that it could not take in, and the recording which that had."""
        self._is_timed, self._is_full = True, False
        """Whether all its steps have been timed in a replay, and whether it ends for the time that they take."""
        self._is_mistimed = False
        self._take_in(values, first)
        made, self._work = self._work.values, with_temporaries(self._work, self._lifetimes(values, first))
        self.temporary = made.keys() - self._work.values.keys()
        """The values that it does not keep."""
        self._expiring = [key for key in self._work.values if lifetime(values, key)]
        starts = [each.first_command for each in self.varying]
        self._commands = CommandBuffer(self._work.commands, starts) if self._work.commands else None
        self._shared = {key: each for key, each in self._constants.items() if is_shared(each)}
        self._large = {key: each for key, each in self._constants.items() if key not in self._shared}
        self._numbers = [(key, number) for key, (number, _) in self._work.values.items()]
        self.tallies = np.array([each.tally for each in self.varying], np.int64).reshape(-1, 2)

    def serves(self, values: Values) -> bool:
        """False if its needs are no longer met, or it should now end elsewhere."""
        step, recording = self._barrier or (None, None)
        if (
            (step and step.recording is not recording)
            or self._is_mistimed
            or self._most_bytes != _most_bytes(values)
            or not self.temporary.isdisjoint(values.executor.wanted)
        ):
            return False
        if self._checked() is not values.revision:
            if not _has_weights(values, self._needs):
                return False
            self._checked = weakref.ref(values.revision)
        return _has_operands(values, self._needs, {}, {})

    def replay(self, values: Values) -> Replayed:
        """While `working`. The values go into the cache."""
        started, work, arrays = time.perf_counter(), self._work, list[Any]([None]) * self._count
        seconds: list[float] = []
        if self.varying:
            arrays[FIGURES] = np.zeros((work.figure_rows, FIGURES_IN_A_ROW))
            for key, number in self._operands.items():
                arrays[number] = _operand(values, key)
            for number, room in zip(work.rooms, buffers.allocate_all(work.rooms.values()), strict=True):
                arrays[number] = room
            arrays[TEMPORARY] = buffers.empty((work.temporary_bytes,), np.uint8)
            for number, view in work.views.items():
                arrays[number] = view.of(arrays)
            share = (time.perf_counter() - started) / len(self.varying)
            launched = workers.submit(self._commands, arrays) if self._commands else [0.0] * len(self.varying)
            seconds = [share + each for each in launched]
            if not self._is_timed:
                self._is_timed, part = True, sum(seconds) / MOST_SECONDS
                self._is_mistimed = part > 2 or (self._is_full and part < 1 / 2)
        values.computed.put_shared(self._shared)
        values.computed.put_all(self._large | {key: arrays[number] for key, number in self._numbers})
        schedule_eviction(values, self._expiring)
        return Replayed(arrays, seconds)

    def by_key(self, replayed: Replayed) -> dict[Key, Array]:
        varying = {key: replayed.arrays[number] for key, number in (*self._operands.items(), *self._numbers)}
        return self._needs.constants | self._constants | varying

    def _lifetimes(self, values: Values, first: int) -> dict[Key, range]:
        """Of the values that no step after it reads, and that need not be read for their statistics."""
        found, end = {}, first + len(self.records)
        for each in self.varying:
            if (recording := each.recording).work and (recording.sources or recording.tally[1]):
                for key in recording.work.values:
                    if (steps := lifetime(values, key)) and steps.stop <= end:
                        found[key] = steps
        return found

    def _take_in(self, values: Values, first: int) -> None:
        steps, seconds, nbytes, largest = values.program.steps, 0.0, 0, 0
        for number in range(first, len(steps)):
            recording = steps[number].recording
            if not (
                recording
                and _has_weights(values, recording.needs)
                and _has_operands(values, recording.needs, self._constants, self._work.values)
            ):
                self._barrier = steps[number], recording
                return
            if work := recording.work:
                seconds += recording.seconds
                self._is_timed &= recording.has_served
                in_place = {room: self._last_read(values, number, keys) for room, keys in work.in_place.items()}
                size = sum(kind[0] for room, kind in work.rooms.items() if not in_place.get(room))
                nbytes, largest = nbytes + size, max(largest, size)
                if self.records and (seconds > MOST_SECONDS or nbytes > min(self._most_bytes, largest + MOST_BYTES)):
                    self._is_full = seconds > MOST_SECONDS
                    return
            self._add(recording, in_place if work else {})

    def _last_read(self, values: Values, number: int, keys: list[Key]) -> list[Key]:
        """Those of its own values that are evicted after the step of this number."""
        own = filter(self._work.values.__contains__, keys)
        return [key for key in own if (steps := lifetime(values, key)) and steps[-1] == number]

    def _add(self, recording: StepRecording, in_place: Mapping[int, list[Key]]) -> None:
        needs, made, numbers = self._needs, self._work.values, [TEMPORARY, FIGURES]
        never_given, weights, constants, layouts = recording.needs
        needs.never_given.update(never_given)
        needs.weights.update(weights)
        for key, constant in constants.items():
            if key not in self._constants:
                needs.constants[key] = constant
        for key, layout in layouts.items():
            if key not in made and key not in self._operands:
                needs.layouts[key], self._operands[key] = layout, self._count
                self._count += 1
            numbers.append(made[key][0] if key in made else self._operands[key])
        if recording.work:
            (first, end), rows = recording.tally, self._work.figure_rows
            self.varying.append(
                Varying(len(self.records), recording, len(self._work.commands), (rows + first, rows + end))
            )
            self._add_work(recording.work, numbers)
            self._work.in_place |= {numbers[room]: keys for room, keys in in_place.items()}
        elif (then := recording.record).seconds:
            recording.record = Record(0.0, then.method, then.statistics, then.nbytes, then.types)
        self._constants.update(recording.constants)
        self.records.append(recording.record)
        recording.has_served = True

    def _add_work(self, part: Work, numbers: list[int]) -> None:
        """`numbers` are the stretch's, for those of the part as far as its operands."""
        work, shift = self._work, self._work.figure_rows * FIGURES_IN_A_ROW * 8
        numbers += range(self._count, self._count + len(part.rooms) + len(part.views))
        self._count += len(part.rooms) + len(part.views)
        for number, kind in part.rooms.items():
            work.rooms[numbers[number]] = kind
        for number, view in part.views.items():
            work.views[numbers[number]] = view._replace(whole=numbers[view.whole])
        for key, (number, layout) in part.values.items():
            work.values[key] = numbers[number], layout
        for words, arrays, blanks, _ in part.commands:
            moved = [(word, numbers[of], offset + shift * (of == FIGURES)) for word, of, offset in blanks]
            work.commands.append(Command(words, arrays, moved))
        work.figure_rows += part.figure_rows
        work.temporary_bytes = max(work.temporary_bytes, part.temporary_bytes)


def _most_bytes(values: Values) -> int:
    """The values that lie ahead of the cursor should not evict the one that it is at."""
    return values.computed.budget // 8


def _operand(values: Values, key: Key) -> Any:
    return values.given[key] if key in values.given else values.computed.use(key)


def _has_weights(values: Values, needs: Needs) -> bool:
    tensors, producers = values.revision.tensors, values.program.producers
    for key, tensor in needs.weights.items():  # noqa: SIM110
        if tensors.get(key.name) is not tensor or key in producers:
            return False
    return True


def _has_operands(values: Values, needs: Needs, constants: Mapping[Key, Array], made: Mapping[Key, Any]) -> bool:
    """Once earlier steps have given these `constants`, and `made` values of these layouts."""
    if not needs.never_given.isdisjoint(values.given):
        return False
    for key, constant in needs.constants.items():
        if key in made or (constants[key] if key in constants else values.computed.get(key)) is not constant:
            return False
    for key, layout in needs.layouts.items():
        if key in constants or (made[key][1] if key in made else layout_of(_operand(values, key))) != layout:
            return False
    return True
