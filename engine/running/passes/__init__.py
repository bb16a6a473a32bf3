"""Rewrites of a list of calls. They come after differentiation, so that training gains from them too."""

from collections.abc import Callable, Collection, Sequence

from netloupe.engine.model.keys import Key
from netloupe.engine.running.passes.fusion import fused
from netloupe.engine.running.steps import Call

Pass = Callable[[Sequence[Call], Collection[Key]], Sequence[Call]]
"""Given calls in running order, and the keys that must stay, it gives calls that compute the same."""

PASSES: tuple[Pass, ...] = (fused,)


def optimized(calls: Sequence[Call], keep: Collection[Key]) -> Sequence[Call]:
    for rewrite in PASSES:
        calls = rewrite(calls, keep)
    return calls
