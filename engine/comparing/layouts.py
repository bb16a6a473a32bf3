"""The ways in which converters lay the same numbers out: reshaped, channels last, filters as HWIO, transposed."""

import math
from functools import lru_cache
from itertools import islice, permutations

from netloupe.engine.arrays import Array, Shape

Permutation = tuple[int, ...] | None
"""A transposition, to be followed by a reshape. None leaves the order of the elements as it is."""

HIGHEST_SEARCHED_RANK, MOST_FOUND = 6, 6


@lru_cache(maxsize=4096)
def arrangements(source: Shape, target: Shape) -> tuple[Permutation, ...]:
    """Those that may turn an array of the one shape into its like of the other, the likeliest first."""
    if math.prod(source) != math.prod(target):
        return ()
    rank, wanted = len(source), [size for size in target if size != 1]

    def fits(axes: tuple[int, ...]) -> bool:
        return [source[axis] for axis in axes if source[axis] != 1] == wanted

    fitting = [axes for axes in _usual(rank) if fits(axes)]
    if not fitting and rank <= HIGHEST_SEARCHED_RANK:
        fitting = list(islice(filter(fits, permutations(range(rank))), MOST_FOUND))
    distinct: dict[tuple[int, ...], Permutation] = {}
    for axes in (*fitting, tuple(range(rank))):
        order = tuple(axis for axis in axes if source[axis] != 1)
        distinct.setdefault(order, None if list(order) == sorted(order) else axes)
    return tuple(distinct.values())


def arranged(array: Array, axes: Permutation, shape: Shape) -> Array:
    return (array if axes is None else array.transpose(axes)).reshape(shape)


def _usual(rank: int) -> list[tuple[int, ...]]:
    every = tuple(range(rank))
    if rank < 2:
        return [every]
    channels = [(0, rank - 1, *every[1:-1]), (0, *every[2:], 1)]
    without_batch = [(rank - 1, *every[:-1]), (*every[1:], 0)]
    filters = [(rank - 1, rank - 2, *every[:-2]), (*every[2:], 1, 0), (1, 0, *every[2:])]
    return [every, *channels, *without_batch, *filters]
