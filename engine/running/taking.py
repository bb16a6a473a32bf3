"""Taking a step of a run, while that is `working`: replaying it, or else computing it and perhaps recording that.

`records` are those of the run's other steps.
"""

import time
from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from typing import Any

from netloupe.engine.cancellation import Control
from netloupe.engine.kernels.settings import settings
from netloupe.engine.model.keys import Key, Phase
from netloupe.engine.model.records import Record
from netloupe.engine.running.cache import LARGEST_SHARED, is_shared
from netloupe.engine.running.eviction import evict_expired, recomputation, schedule_eviction
from netloupe.engine.running.measuring import measured, measured_stretch, sources_of
from netloupe.engine.running.memory_check import check_forward_pass
from netloupe.engine.running.replay.recorder import StepRecorder
from netloupe.engine.running.replay.stretches import Stretch
from netloupe.engine.running.steps import Call, Step
from netloupe.engine.running.values import Values

PAUSE = 4
"""The takes before a step is recorded again, if the last attempt was of no use. In training the weights never stay."""


def take(values: Values, number: int, control: Control, records: Mapping[int, Record]) -> list[Record]:
    """That step's record, and those of any following steps that were replayed with it."""
    if not values.afforded:
        # The values are evicted as the budget says, so it is the forward pass without them that has to fit.
        check_forward_pass(values.executor, values.program, values.revision, values.given)
        values.afforded = True
    if values.executor.memo.has_evicted and not values.is_short_of_memory:
        _drop_large_recordings(values)
    evict_expired(values, number)
    step = values.program.steps[number]
    return (step.recording and _replayed(values, number, records)) or [_computed(values, step, control, records)]


def _drop_large_recordings(values: Values) -> None:
    """A recording holds on to its weights and constants. Once those do not all fit in memory, they must be small."""
    values.is_short_of_memory = True
    for step in values.program.steps:
        if step.recording and not step.recording.is_small:
            step.recording = None
            values.program.stretches.clear()


def _replayed(values: Values, first: int, records: Mapping[int, Record]) -> list[Record]:
    step, stretches = values.program.steps[first], values.program.stretches
    if not ((stretch := stretches.get(first)) and stretch.serves(values)):
        stretch = Stretch(values, first)
        for number in range(first, first + max(len(stretch.records), 1)):
            stretches.pop(number, None)
        if not stretch.records:
            step.pause, step.recording = 0 if step.recording and step.recording.has_served else PAUSE, None
            return []
        stretches[first] = stretch
    try:
        replayed = stretch.replay(values)
    except MemoryError:
        return []  # Computing it says so, and names its node.
    found, unmeasured = measured_stretch(values, first, stretch, replayed, records)
    if unmeasured:
        values.executor.wanted.update(unmeasured)
        return _replayed(values, first, records)
    return found


def _computed(values: Values, step: Step, control: Control, records: Mapping[int, Record]) -> Record:
    if (calls := values.calls_of(step)) is not step.calls:
        step = replace(step, calls=tuple(calls))
    arrays, kernels, seconds = values.gather(step.needs, control, step=step), settings(), 0.0
    is_small = not step.pause and all(map(is_shared, arrays.values()))
    recorder = None if step.pause else _recorder(values, step, arrays, is_small)
    # A replay has a tally only for a sole result, and must round as this does.
    is_tallied = step.is_ours and (len(step.results) == 1 or step.phase is not Phase.FORWARD)
    kernels.methods, kernels.tallies = [], [] if is_tallied else None
    try:
        for call in calls:
            make = partial(_timed, values, call, arrays, control)
            seconds += recorder.watch(call, make) if recorder else make()
            call.recomputation = recomputation(values, call, arrays)
        if recorder and len(step.results) == 1:
            sources = sources_of(values, step, step.results[0], arrays, records)
            recorder.measure(arrays[step.results[0]], tuple([key for key, _ in sources]))
        record = measured(values, step, arrays, records, seconds, ", ".join(dict.fromkeys(kernels.methods)))
    finally:
        kernels.tallies = None
    schedule_eviction(values, step.writes)
    is_small &= record.nbytes <= LARGEST_SHARED
    if recorder and (is_small or not values.is_short_of_memory):
        step.recording = recorder.recording(record, is_small)
    step.pause = step.pause - 1 if step.pause else 0 if step.recording else PAUSE
    return record


def _timed(values: Values, call: Call, arrays: dict[Key, Any], control: Control) -> float:
    started = time.perf_counter()
    values.executor.execute([(call, ())], arrays, values.given, control, values.computed)
    return time.perf_counter() - started


def _recorder(values: Values, step: Step, operands: Mapping[Key, Any], is_small: bool) -> StepRecorder | None:
    given, producers = values.given, values.program.producers
    if not (step.phase is Phase.FORWARD and step.results and given.keys().isdisjoint(step.writes)):
        return None
    if values.is_short_of_memory and not is_small:
        return None
    weights = {
        key: values.revision.tensors[key.name] for key in step.needs if key not in given and key not in producers
    }
    return StepRecorder(step, operands, weights)
