"""ONNX's sequences of tensors, and their gradients. A loop that adds to one in each turn takes linear time."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from itertools import islice

from netloupe.engine.arrays import Array

ARRAY_OVERHEAD = 128
"""What an array takes besides its elements."""
POINTER = 8


class TensorSequence:
    """It never changes. A longer one shares the list of the one that it was made from."""

    def __init__(self, tensors: Iterable[Array] = ()) -> None:
        self._tensors = list(tensors)
        self._length = len(self._tensors)
        self.nbytes: int = sum(each.nbytes + ARRAY_OVERHEAD for each in self._tensors)

    def __len__(self) -> int:
        return self._length

    def __iter__(self) -> Iterator[Array]:
        return islice(self._tensors, self._length)

    def __getitem__(self, place: int) -> Array:
        return self._tensors[range(self._length)[place]]

    def appended(self, tensor: Array) -> "TensorSequence":
        if self._length == len(self._tensors) > 0:
            self._tensors.append(tensor)
        if not self._length or self._tensors[self._length] is not tensor:  # Another has been made from this one.
            return TensorSequence((*self, tensor))
        longer = TensorSequence()
        longer._tensors, longer._length = self._tensors, self._length + 1
        longer.nbytes = self.nbytes + tensor.nbytes + ARRAY_OVERHEAD
        return longer

    def nbytes_besides(self, other: object) -> int:
        """What it takes if the other is kept anyway."""
        if not isinstance(other, TensorSequence):
            return self.nbytes
        if other._tensors is self._tensors:
            return 0
        shared = set(map(id, other))
        return sum(POINTER + (id(each) not in shared) * (each.nbytes + ARRAY_OVERHEAD) for each in self)


@dataclass(frozen=True, eq=False)
class SequenceGradient:
    """A place that it lacks has a gradient of zero, and those from `length` on do not count."""

    length: int
    parts: Mapping[int, Array] = field(default_factory=dict)

    def items(self) -> Iterator[tuple[int, Array]]:
        return (each for each in self.parts.items() if each[0] < self.length)

    def __add__(self, other: "SequenceGradient") -> "SequenceGradient":
        few, many = sorted((self, other), key=lambda each: len(each.parts))
        sums = {place: many.parts[place] + each if place in many.parts else each for place, each in few.items()}
        return SequenceGradient(self.length, {**many.parts, **sums}) if sums else many


def is_tensor(value: object) -> bool:
    """And not a sequence, the gradient of one, or an optional value that is empty."""
    return value is not None and not isinstance(value, TensorSequence | SequenceGradient)
