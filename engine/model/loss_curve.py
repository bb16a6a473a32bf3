"""The loss at each step of a training."""

from collections.abc import Iterable, Iterator
from itertools import islice


class LossCurve:
    """It never changes. A longer one shares its list, so that a step does not cost a copy of all before it."""

    def __init__(self, losses: Iterable[float] = ()) -> None:
        self._losses = list(losses)
        self._length = len(self._losses)

    def __len__(self) -> int:
        return self._length

    def __iter__(self) -> Iterator[float]:
        return islice(self._losses, self._length)

    def extended(self, loss: float) -> "LossCurve":
        longer = LossCurve()
        longer._losses = self._losses if len(self._losses) == self._length else list(self)
        longer._losses.append(loss)
        longer._length = self._length + 1
        return longer
