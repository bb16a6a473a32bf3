"""Rewrites of a list of calls, for inputs of known shapes. Stepping uses none, since they hide values."""

from collections.abc import Callable, Sequence
from functools import partial

from netloupe.engine.running.passes import activations, attention, decompositions, norms, simplifying, transposes
from netloupe.engine.running.passes.chains import fuse_chains
from netloupe.engine.running.passes.concatenation import join_in_place
from netloupe.engine.running.passes.epilogues import fuse_epilogues
from netloupe.engine.running.passes.facts import Facts
from netloupe.engine.running.passes.filters import defer_filters
from netloupe.engine.running.passes.rewriting import rewrite
from netloupe.engine.running.steps import Call

Pass = Callable[[Sequence[Call], Facts], Sequence[Call]]
"""Given calls in running order, it gives calls that compute the same."""

FORWARD_PASSES: tuple[Pass, ...] = (
    simplifying.fold_shape_arithmetic,
    partial(rewrite, (*simplifying.PATTERNS, *decompositions.PATTERNS)),
    partial(rewrite, (*activations.PATTERNS, *norms.PATTERNS, *attention.PATTERNS)),
    partial(rewrite, (*transposes.PATTERNS, *norms.ABSORBING)),
    partial(rewrite, simplifying.PADDINGS),
)
"""They come before differentiation, so that what they recognise is differentiated as one operator."""
FUSIONS: tuple[Pass, ...] = (fuse_epilogues, join_in_place, fuse_chains, defer_filters)
"""They come after it, and so know which values the backward pass needs."""


def optimized(facts: Facts) -> Sequence[Call]:
    calls = facts.forward
    for each in FORWARD_PASSES:
        calls = facts.pruned(each(calls, facts))
    calls = facts.differentiated(calls)
    for each in FUSIONS:
        calls = each(calls, facts)
    return calls
