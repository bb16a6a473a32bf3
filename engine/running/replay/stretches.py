"""Recorded steps that follow each other are replayed in one go, since Python would take as long as their kernels.

Each still launches its own kernels, and has its own value, statistics and time.
"""

import time
import weakref
from itertools import chain
from typing import Any, NamedTuple

import numpy as np

from netloupe.engine.arrays import Array
from netloupe.engine.kernels import buffers, workers
from netloupe.engine.kernels.commands import CommandBuffer
from netloupe.engine.model.keys import Key
from netloupe.engine.running.cache import is_shared
from netloupe.engine.running.eviction import lifetime, schedule_eviction
from netloupe.engine.running.replay.joining import Joined, has_operands, has_weights, operand
from netloupe.engine.running.replay.steps import FIGURES, FIGURES_IN_A_ROW, TEMPORARY, StepRecording
from netloupe.engine.running.replay.temporaries import with_temporaries
from netloupe.engine.running.steps import Step
from netloupe.engine.running.values import Values

MOST_SECONDS = 0.04
"""For a stretch of several steps. Taking the first waits for all of them."""
MOST_BYTES = 1 << 26
"""For its rooms besides the largest. They are all taken at once, and the pool grows by what it lacks."""


class Replayed(NamedTuple):
    arrays: list[Array]
    seconds: list[float]
    """For each of the varying steps."""


class Stretch:
    def __init__(self, values: Values, first: int) -> None:
        """Of as many steps from `first` on as have recordings that hold. That may be none."""
        self._most_bytes = _most_bytes(values)
        self._checked = weakref.ref(values.revision)
        """The latest revision that was found to have its weights."""
        self._barrier: tuple[Step, StepRecording | None] | None = None
        """The step that it could not take in, and the recording which that had."""
        self._is_timed, self._is_full = True, False
        """Whether all its steps have been timed in a replay, and whether it ends for the time that they take."""
        self._is_mistimed = False
        """Whether its first replay took so much more or less than was thought that it should end elsewhere."""
        joined = self._joined(values, first)
        self.records, self.varying, self._needs = joined.records, joined.varying, joined.needs
        self._operands, self._count = joined.operands, joined.count
        self._work = work = with_temporaries(joined.work, joined.lifetimes(values))
        self.temporary = joined.work.values.keys() - work.values.keys()
        """The values that it does not keep."""
        self._expiring = [key for key in work.values if lifetime(values, key)]
        self._never_given = set(joined.needs.weights)
        self._never_given.update(
            chain.from_iterable([step.writes for step in values.program.steps[first : joined.end]])
        )
        starts = [each.first_command for each in self.varying]
        self._commands = CommandBuffer(work.commands, starts) if work.commands else None
        self._large = {key: each for key, each in joined.constants.items() if not is_shared(each)}
        self._shared = {key: each for key, each in joined.constants.items() if key not in self._large}
        self._numbers = [(key, number) for key, (number, _) in work.values.items()]
        self.tallies = np.array([each.tally for each in self.varying], np.int64).reshape(-1, 2)

    def serves(self, values: Values) -> bool:
        """False if its needs are no longer met, or it should now end elsewhere."""
        step, recording = self._barrier or (None, None)
        if (
            (step and step.recording is not recording)
            or self._is_mistimed
            or self._most_bytes != _most_bytes(values)
            or not self.temporary.isdisjoint(values.executor.wanted)
            or not self._never_given.isdisjoint(values.given)
        ):
            return False
        if self._checked() is not values.revision:
            if not has_weights(values, self._needs):
                return False
            self._checked = weakref.ref(values.revision)
        return has_operands(values, self._needs, {}, {})

    def replay(self, values: Values) -> Replayed:
        """While `working`. The values go into the cache."""
        started, work, arrays = time.perf_counter(), self._work, list[Any]([None]) * self._count
        seconds: list[float] = []
        if self.varying:
            for key, number in self._operands.items():
                arrays[number] = operand(values, key)
            for number, room in zip(work.rooms, buffers.allocate_all(work.rooms.values()), strict=True):
                arrays[number] = room
            for number, view in work.views.items():
                arrays[number] = view.of(arrays)
            arrays[TEMPORARY] = buffers.empty((work.temporary_bytes,), np.uint8)
            arrays[FIGURES] = np.zeros((work.figure_rows, FIGURES_IN_A_ROW))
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
        return self._needs.constants | self._shared | self._large | varying

    def _joined(self, values: Values, first: int) -> Joined:
        joined, steps, given = Joined(first), values.program.steps, values.given.keys()
        seconds, nbytes, largest = 0.0, 0, 0
        for step in map(steps.__getitem__, range(first, len(steps))):
            recording = step.recording
            if not (recording and given.isdisjoint(step.writes) and joined.accepts(values, recording.needs)):
                self._barrier = step, recording
                break
            if recording.work:
                size = joined.new_bytes(values, recording.work)
                seconds, nbytes, largest = seconds + recording.seconds, nbytes + size, max(largest, size)
                self._is_timed &= recording.has_served
                self._is_full = seconds > MOST_SECONDS
                if joined.records and (self._is_full or nbytes > min(self._most_bytes, largest + MOST_BYTES)):
                    break
            joined.add(values, recording)
        return joined


def _most_bytes(values: Values) -> int:
    """The values that lie ahead of the cursor should not evict the one that it is at."""
    return values.computed.budget // 8
