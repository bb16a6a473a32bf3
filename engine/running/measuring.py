"""The record of a step, with the statistics of its results. `records` are those of the run's other steps."""

from collections.abc import Mapping
from functools import cache, lru_cache, partial
from typing import Any

import numpy as np

from netloupe.engine.kernels.frozen import derived
from netloupe.engine.model.graph import ValueType
from netloupe.engine.model.keys import Key
from netloupe.engine.model.records import Record
from netloupe.engine.model.statistics import FEW, Statistics
from netloupe.engine.running.replay.steps import FIGURES
from netloupe.engine.running.replay.stretches import Replayed, Stretch
from netloupe.engine.running.steps import Step
from netloupe.engine.running.values import Values

_shared_type = lru_cache(maxsize=4096)(ValueType)


def measured(
    values: Values, step: Step, arrays: Mapping[Key, Any], records: Mapping[int, Record], seconds: float, method: str
) -> Record:
    statistics, types, nbytes = {}, {}, 0
    for key in step.results:
        if isinstance(array := arrays[key], np.ndarray):
            if sources := sources_of(values, step, key, arrays, records):
                statistics[key] = Statistics.merged(each for _, each in sources)
            else:
                measure = partial(_moments().quick_statistics, array)
                statistics[key] = derived(array, "statistics", measure) if array.size > FEW else measure()
            types[key], nbytes = _shared_type(array.dtype, array.shape), nbytes + array.nbytes
    return Record(seconds, method, statistics, nbytes, types)


def measured_stretch(
    values: Values, first: int, stretch: Stretch, replayed: Replayed, records: Mapping[int, Record]
) -> tuple[list[Record], list[Key]]:
    """Where a tally or an operand has the statistics of all of a result, that is not read again.

    It also gives the temporary results that would have had to be read, as for a NaN. The records are then of no use.
    """
    if not stretch.varying:
        return stretch.records, []
    steps, producers, found = values.program.steps, values.program.producers, stretch.records.copy()
    tallied = _moments().summed_spans(replayed.arrays[FIGURES], stretch.tallies)
    arrays, unmeasured = dict[Key, Any](), list[Key]()

    def record_of(key: Key) -> Record | None:
        number = producers[key][0] if key in producers else -1
        return found[number - first] if number >= first else records.get(number)

    for (place, recording, _, _), seconds, statistics in zip(stretch.varying, replayed.seconds, tallied, strict=True):
        if sources := recording.sources:
            statistics = Statistics.merged([each.statistics[key] for key in sources if (each := record_of(key))])
        then, recording.seconds = recording.record, seconds
        if 0 < 4 * statistics.count == then.nbytes:
            by_key = dict.fromkeys(then.statistics, statistics)
            found[place] = Record(seconds, then.method, by_key, then.nbytes, then.types)
        elif not stretch.temporary.isdisjoint(steps[first + place].results):
            unmeasured += steps[first + place].results
        else:
            arrays, step = arrays or stretch.by_key(replayed), steps[first + place]
            earlier = {producers[key][0]: each for key in step.reads if (each := record_of(key))}
            found[place] = measured(values, step, arrays, earlier, seconds, then.method)
    return found, unmeasured


def sources_of(
    values: Values, step: Step, key: Key, arrays: Mapping[Key, Any], records: Mapping[int, Record]
) -> list[tuple[Key, Statistics]]:
    """The operands, with their statistics, if the result only rearranges or joins ones that have been measured."""
    producers = values.program.producers
    call = None if key in values.given else producers.get(key, (0, None))[1]
    if not (call and call.traits.keeps_numbers and getattr(arrays.get(key), "dtype", None) == np.float32):
        return []
    found = []
    for source in call.reads if call.traits.joins else call.reads[:1]:
        record = None if source in step.writes else records.get(producers.get(source, (-1,))[0])
        if record and source in record.statistics and getattr(arrays.get(source), "dtype", None) == np.float32:
            found.append((source, record.statistics[source]))
        elif source in step.writes and (parts := sources_of(values, step, source, arrays, records)):
            found += parts
        else:
            return []
    return found


@cache
def _moments() -> Any:
    """Not before the first step, since it brings Numba with it."""
    from netloupe.engine.kernels import moments

    return moments
