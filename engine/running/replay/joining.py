"""The recordings of steps that follow each other, joined into one."""

from collections.abc import Mapping
from typing import Any, NamedTuple

from netloupe.engine.arrays import Array
from netloupe.engine.kernels.commands import Command
from netloupe.engine.model.keys import Key
from netloupe.engine.model.records import Record
from netloupe.engine.running.eviction import lifetime
from netloupe.engine.running.replay.steps import (
    FIGURES,
    FIGURES_IN_A_ROW,
    FIRST_OPERAND,
    TEMPORARY,
    Needs,
    StepRecording,
    Work,
    layout_of,
)
from netloupe.engine.running.values import Values


class Varying(NamedTuple):
    """A step that is not constant."""

    place: int
    """In the stretch."""
    recording: StepRecording
    first_command: int
    tally: tuple[int, int]


class Joined:
    def __init__(self, first: int) -> None:
        self.first, self.records, self.varying = first, list[Record](), list[Varying]()
        self.needs, self.constants, self.work = Needs({}, {}, {}), dict[Key, Array](), Work()
        self.operands, self.count = dict[Key, int](), FIRST_OPERAND
        """The numbers of the arrays that it takes from earlier steps, and how many arrays there are in all."""

    @property
    def end(self) -> int:
        return self.first + len(self.records)

    def accepts(self, values: Values, needs: Needs) -> bool:
        """Whether a recording with these needs holds for the next step."""
        return has_weights(values, needs) and has_operands(values, needs, self.constants, self.work.values)

    def new_bytes(self, values: Values, part: Work) -> int:
        """Of the rooms that the next step would add."""
        return sum(kind[0] for room, kind in part.rooms.items() if not self._overwritten(values, part, room))

    def add(self, values: Values, recording: StepRecording) -> None:
        needs, (weights, constants, layouts) = self.needs, recording.needs
        needs.weights.update(weights)
        for key, constant in constants.items():
            if key not in self.constants:
                needs.constants[key] = constant
        for key, layout in layouts.items():
            if key not in self.work.values and key not in self.operands:
                needs.layouts[key], self.operands[key] = layout, self.count
                self.count += 1
        if recording.work:
            (first, end), rows = recording.tally, self.work.figure_rows
            self.varying.append(
                Varying(len(self.records), recording, len(self.work.commands), (rows + first, rows + end))
            )
            self._add_work(values, recording.work, [*map(self._number, layouts)])
        elif (then := recording.record).seconds:
            recording.record = Record(0.0, then.method, then.statistics, then.nbytes, then.types)
        self.constants.update(recording.constants)
        self.records.append(recording.record)
        recording.has_served = True

    def lifetimes(self, values: Values) -> dict[Key, range]:
        """Of the values that no later step reads, and that need not be read for their statistics."""
        found = {}
        for each in self.varying:
            if (recording := each.recording).work and (recording.sources or recording.tally[1]):
                for key in recording.work.values:
                    if (steps := lifetime(values, key)) and steps.stop <= self.end:
                        found[key] = steps
        return found

    def _number(self, key: Key) -> int:
        return self.work.values[key][0] if key in self.work.values else self.operands[key]

    def _overwritten(self, values: Values, part: Work, room: int) -> list[Key]:
        """Those of its own values that the next step could overwrite, since they are evicted after it."""
        own = filter(self.work.values.__contains__, part.in_place.get(room, ()))
        return [key for key in own if (steps := lifetime(values, key)) and steps[-1] == self.end]

    def _add_work(self, values: Values, part: Work, operands: list[int]) -> None:
        work, shift = self.work, self.work.figure_rows * FIGURES_IN_A_ROW * 8
        first, self.count = self.count, self.count + len(part.rooms) + len(part.views)
        numbers = [TEMPORARY, FIGURES, *operands, *range(first, self.count)]
        for number, kind in part.rooms.items():
            work.rooms[numbers[number]] = kind
        for number in part.in_place:
            work.in_place[numbers[number]] = self._overwritten(values, part, number)
        for number, view in part.views.items():
            work.views[numbers[number]] = view._replace(whole=numbers[view.whole])
        for key, (number, layout) in part.values.items():
            work.values[key] = numbers[number], layout
        for words, arrays, blanks, _ in part.commands:
            moved = [(word, numbers[of], offset + shift * (of == FIGURES)) for word, of, offset in blanks]
            work.commands.append(Command(words, arrays, moved))
        work.figure_rows += part.figure_rows
        work.temporary_bytes = max(work.temporary_bytes, part.temporary_bytes)


def operand(values: Values, key: Key) -> Any:
    return values.given[key] if key in values.given else values.computed.use(key)


def has_weights(values: Values, needs: Needs) -> bool:
    tensors, producers = values.revision.tensors, values.program.producers
    for key, tensor in needs.weights.items():
        if tensors.get(key.name) is not tensor or key in producers or key in values.given:
            return False
    return True


def has_operands(values: Values, needs: Needs, constants: Mapping[Key, Array], made: Mapping[Key, Any]) -> bool:
    """Once earlier steps have given these `constants`, and `made` values of these layouts."""
    for key, constant in needs.constants.items():
        found = constants[key] if key in constants else values.computed.get(key)
        if found is not constant or key in made or key in values.given:
            return False
    for key, layout in needs.layouts.items():
        if key in constants or (made[key][1] if key in made else layout_of(operand(values, key))) != layout:
            return False
    return True
