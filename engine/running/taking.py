"""Taking one step of a run: computing or replaying it, and measuring its results.

`records` are those of the run's other steps. A step that launches kernels must be taken while the run is `working`.
"""

import time
from collections.abc import Mapping
from dataclasses import replace
from functools import cache, lru_cache, partial
from typing import Any

import numpy as np

from netloupe.engine.cancellation import Control
from netloupe.engine.kernels.frozen import derived
from netloupe.engine.kernels.workers import Settings, settings
from netloupe.engine.model.graph import ValueType
from netloupe.engine.model.keys import Key, Phase
from netloupe.engine.model.records import Record
from netloupe.engine.model.statistics import Statistics
from netloupe.engine.running.cache import LARGEST_SHARED, is_shared
from netloupe.engine.running.memory_check import check_forward_pass
from netloupe.engine.running.replay.recorder import StepRecorder
from netloupe.engine.running.replay.runs import RECORDED_RUN
from netloupe.engine.running.replay.steps import Stretch, joined
from netloupe.engine.running.steps import Call, Step
from netloupe.engine.running.values import Values

_shared_type = lru_cache(maxsize=4096)(ValueType)


def take(values: Values, step: Step, control: Control, records: Mapping[int, Record]) -> Record:
    if not values.afforded:
        # The values are evicted as the budget says, so it is the forward pass without them that has to fit.
        check_forward_pass(values.executor, values.program, values.revision, values.given)
        values.afforded = True
    return _replayed(values, step, records) or _computed(values, step, control, records)


def replay_constants(values: Values, first: int, last: int) -> dict[int, Record]:
    """The records of the constant steps from `first` on, and before `last`, that can be replayed."""
    steps, stretches = values.program.steps, values.program.stretches
    if (known := stretches.get(first)) and first + len(known.records) <= last:
        if (operands := known.recording.operands(values.given, values.computed, values.revision)) is not None:
            known.recording.replay(operands, values.computed)
            return known.records
        stretches.pop(first, None)
    records, parts = {}, []
    for number in range(first, last):
        if not (recording := steps[number].recording) or recording.values or not _replayed(values, steps[number], {}):
            break
        records[number] = recording.record
        parts.append(recording)
    if len(parts) > 1:
        stretches[first] = Stretch(joined(parts), records)
    return records


def replay_alone(values: Values, step: Step, control: Control, records: Mapping[int, Record]) -> Record | None:
    """If it can be replayed. That needs no `working`, which takes as long as a small step."""
    if not (recording := step.recording) or (recording.values and not values.afforded):
        return None
    if not recording.launches:
        return _replayed(values, step, records)
    with control.governing(), Settings(values.executor.threads).for_kernels():
        return _replayed(values, step, records)


def _replayed(values: Values, step: Step, records: Mapping[int, Record]) -> Record | None:
    if (recording := step.recording) is None:
        return None
    if (arrays := recording.operands(values.given, values.computed, values.revision)) is None:
        step.recording, step.takes = None, 0
        return None
    then, started = recording.record, time.perf_counter()
    try:
        recording.replay(arrays, values.computed)
    except MemoryError:
        return None  # Computing it says so, and names its node.
    if not recording.values:
        return then
    seconds, key = time.perf_counter() - started, step.results[0]
    if recording.figures is not None:
        found = _moments().summed(arrays[recording.figures])
    else:
        found = _known(values, recording.source, records) if recording.source else None
    if found and found.count == then.statistics[key].count:
        return Record(seconds, then.method, {key: found}, then.nbytes, then.types)
    return _record(values, step, recording.by_key(arrays), records, seconds, then.method)


def _computed(values: Values, step: Step, control: Control, records: Mapping[int, Record]) -> Record:
    if (calls := values.calls_of(step)) is not step.calls:
        step = replace(step, calls=tuple(calls))
    arrays, kernels, seconds = values.gather(step.needs, control, step=step), settings(), 0.0
    step.takes += 1
    recorder = _recorder(values, step, arrays)
    kernels.methods, kernels.tallies = [], [] if step.is_ours else None
    try:
        for call in calls:
            make = partial(_timed, values, call, arrays, control)
            seconds += recorder.watch(call, make) if recorder else make()
        record = _record(values, step, arrays, records, seconds, ", ".join(dict.fromkeys(kernels.methods)))
        if recorder and (step.takes > 1 or record.nbytes <= LARGEST_SHARED):
            key, *others = step.results
            handed_on = not others and _handed_on(values, key, arrays, records)
            sources = [each for each in step.reads if handed_on and handed_on is _known(values, each, records)]
            source = sources[0] if len(sources) == 1 else None
            step.recording = recorder.recording(record, None if others or handed_on else arrays[key], source)
    finally:
        kernels.tallies = None
    return record


def _timed(values: Values, call: Call, arrays: dict[Key, Any], control: Control) -> float:
    started = time.perf_counter()
    values.executor.execute([(call, ())], arrays, values.given, control, values.computed)
    return time.perf_counter() - started


def _recorder(values: Values, step: Step, operands: Mapping[Key, Any]) -> StepRecorder | None:
    """A recording holds on to its weights and constants. So they must be small, or by now be known to fit."""
    if step.takes == 1:
        is_due = all(map(is_shared, operands.values())) or [call.traits.measures for call in step.calls] == [True]
    else:
        is_due = step.takes == RECORDED_RUN and not values.executor.memo.has_evicted
    given, producers = values.given, values.program.producers
    if not (is_due and step.phase is Phase.FORWARD and step.results):
        return None
    weights = {
        key: values.revision.tensors[key.name] for key in step.needs if key not in given and key not in producers
    }
    return StepRecorder(step, operands, weights) if given.keys().isdisjoint(step.writes) else None


def _record(
    values: Values, step: Step, arrays: Mapping[Key, Any], records: Mapping[int, Record], seconds: float, method: str
) -> Record:
    statistics, types, nbytes = {}, {}, 0
    for key in step.results:
        if isinstance(array := arrays[key], np.ndarray):
            known = _handed_on(values, key, arrays, records)
            statistics[key] = known or derived(array, "statistics", partial(_moments().quick_statistics, array))
            types[key], nbytes = _shared_type(array.dtype, array.shape), nbytes + array.nbytes
    return Record(seconds, method, statistics, nbytes, types)


def _handed_on(values: Values, key: Key, arrays: Mapping[Key, Any], records: Mapping[int, Record]) -> Statistics | None:
    """Those of a value that only rearranges or joins others follow from theirs, without reading it."""
    call = None if key in values.given else values.program.producers.get(key, (0, None))[1]
    if not (call and call.traits.keeps_numbers and getattr(arrays.get(key), "dtype", None) == np.float32):
        return None
    parts = []
    for source in call.reads if call.traits.joins else call.reads[:1]:
        part = _known(values, source, records) or _handed_on(values, source, arrays, records)
        if not (part and getattr(arrays.get(source), "dtype", None) == np.float32):
            return None
        parts.append(part)
    return Statistics.merged(parts)


def _known(values: Values, key: Key, records: Mapping[int, Record]) -> Statistics | None:
    record = records.get(values.program.producers.get(key, (-1,))[0])
    return record.statistics.get(key) if record else None


@cache
def _moments() -> Any:
    """Not before the first step, since it brings Numba with it."""
    from netloupe.engine.kernels import moments

    return moments
