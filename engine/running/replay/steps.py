"""A step that is taken again and again, after edits or for other inputs, is replayed with little Python if it can be.

A constant step then gives the same arrays, and a view the same view. Any other launches the same kernels. Unlike in a
plain run's `Recording` the values have no fixed places, since they are kept and handed out.
"""

import weakref
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from netloupe.engine.arrays import Array, DType, Shape
from netloupe.engine.kernels import workers
from netloupe.engine.model.keys import Key
from netloupe.engine.model.model import Revision
from netloupe.engine.model.records import Record
from netloupe.engine.model.tensors import Tensor
from netloupe.engine.running.cache import Cache

Layout = tuple[Shape, DType, tuple[int, ...]]
"""With the strides."""
Maker = tuple[Callable[..., Array], tuple[Any, ...]]
"""A function that is given the arrays before its own, and its other arguments."""


class Template(NamedTuple):
    """A tuple with blanks. Each is for an array, which is given by its number, or for another such tuple."""

    kind: type
    parts: list[Any]
    blanks: list[tuple[int, "int | Template"]]

    def filled(self, arrays: Sequence[Array]) -> Any:
        kind, parts, blanks = self
        parts = parts.copy()
        for place, blank in blanks:
            parts[place] = blank.filled(arrays) if isinstance(blank, Template) else arrays[blank]
        return tuple.__new__(kind, parts)


@dataclass(slots=True, eq=False)
class StepRecording:
    """The arrays that differ from time to time are numbered: first the operands that vary, then those of `makers`."""

    record: Record
    never_given: frozenset[Key]
    weights: tuple[tuple[str, Tensor], ...]
    constant_operands: tuple[tuple[Key, Array], ...]
    varying_operands: tuple[tuple[Key, Layout], ...]
    shared: dict[Key, Array]
    constants: tuple[tuple[Key, Array], ...] = ()
    values: tuple[tuple[Key, int], ...] = ()
    """These three are all that the step writes: small constants, larger ones, and the rest."""
    makers: tuple[Maker, ...] = ()
    launches: Template | None = None
    figures: int | None = None
    """Of the result's tally."""
    source: Key | None = None
    """The operand whose statistics are the result's."""
    _checked: weakref.ref[Revision] | None = None
    """The latest revision that was found to have these weights."""

    def operands(self, given: Mapping[Key, Array], cache: Cache, revision: Revision) -> list[Array] | None:
        """Those that vary. None if anything but their numbers has changed."""
        if not self.never_given.isdisjoint(given):
            return None
        if self._checked is None or self._checked() is not revision:
            if any(revision.tensors.get(name) is not tensor for name, tensor in self.weights):
                return None
            self._checked = weakref.ref(revision)
        for key, constant in self.constant_operands:
            if cache.get(key) is not constant:
                return None
        arrays = []
        for key, layout in self.varying_operands:
            array = given[key] if key in given else cache.use(key)
            if type(array) is not np.ndarray or (array.shape, array.dtype, array.strides) != layout:
                return None
            arrays.append(array)
        return arrays

    def replay(self, arrays: list[Array], cache: Cache) -> None:
        """While `working`, if it has launches. What it makes is added to the operands' `arrays`."""
        for make, arguments in self.makers:
            arrays.append(make(arrays, *arguments))
        if self.launches:
            workers.launch_all(self.launches.filled(arrays))
        if self.shared:
            cache.put_shared(self.shared)
        for key, constant in self.constants:
            cache.put(key, constant)
        for key, number in self.values:
            cache.put(key, arrays[number])

    def by_key(self, arrays: Sequence[Array]) -> dict[Key, Array]:
        found = dict((*self.constant_operands, *self.constants)) | self.shared
        for number, (key, _) in enumerate(self.varying_operands):
            found[key] = arrays[number]
        for key, number in self.values:
            found[key] = arrays[number]
        return found


class Stretch(NamedTuple):
    """Constant steps that follow each other, to be replayed as one. Exporters write thousands of them."""

    recording: StepRecording
    records: dict[int, Record]


def joined(parts: Sequence[StepRecording]) -> StepRecording:
    shared = {key: value for part in parts for key, value in part.shared.items()}
    constants = tuple(each for part in parts for each in part.constants)
    written = {*shared, *dict(constants)}
    return StepRecording(
        parts[0].record,
        frozenset().union(*(part.never_given for part in parts)),
        tuple(each for part in parts for each in part.weights),
        tuple({key: x for part in parts for key, x in part.constant_operands if key not in written}.items()),
        tuple(dict(each for part in parts for each in part.varying_operands).items()),
        shared,
        constants,
    )
