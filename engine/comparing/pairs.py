"""An array of A, its partner in B, and how they differ."""

from collections import Counter
from dataclasses import dataclass
from functools import cached_property
from typing import Literal

from netloupe.engine.arrays import Array, shape_text
from netloupe.engine.comparing.layouts import Permutation, arranged
from netloupe.engine.comparing.measures import Difference
from netloupe.engine.errors import InputError

How = Literal["name", "content", "structure"]
Verdict = Literal["same", "rounding", "rewritten", "differs"]
"""A converter has rewritten a weight that it folded others into. Only the values can tell whether it did so rightly."""


@dataclass(frozen=True)
class Pair:
    a: str
    b: str
    how: How
    """What they were paired by."""
    axes: Permutation
    """The transposition that lays B out as A is."""
    difference: Difference | None
    """None if their shapes do not go together."""
    verdict: Verdict
    node: str | None = None
    """Of a value: the node of A that computes it."""

    @property
    def differs(self) -> bool:
        return self.verdict == "differs"

    @property
    def error(self) -> float:
        return self.difference.relative if self.difference else float("inf")

    def laid_out(self, x: Array, y: Array, title: str) -> tuple[Array, Array]:
        """A's array, and that of B, which has this title, laid out alike."""
        if x.size != y.size:
            raise InputError(
                f"'{self.a}' is {shape_text(x.shape)}, but '{self.b}' of {title} is {shape_text(y.shape)}."
            )
        return x, arranged(y, self.axes, x.shape)


@dataclass(frozen=True)
class Pairing:
    """In A's order."""

    pairs: tuple[Pair, ...] = ()
    only_a: tuple[str, ...] = ()
    only_b: tuple[str, ...] = ()

    def of(self, name: str) -> Pair | None:
        return self._by_name.get(name)

    def __str__(self) -> str:
        verdicts = Counter(pair.verdict for pair in self.pairs)
        counts = {"differ": verdicts["differs"], "within rounding": verdicts["rounding"], "equal": verdicts["same"]}
        counts |= {"rewritten by a converter": verdicts["rewritten"]}
        counts |= {"only in A": len(self.only_a), "only in B": len(self.only_b)}
        return ", ".join(f"{count:,} {what}" for what, count in counts.items() if count) or "none"

    @cached_property
    def _by_name(self) -> dict[str, Pair]:
        return {pair.a: pair for pair in self.pairs}
