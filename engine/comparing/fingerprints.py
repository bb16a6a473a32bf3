"""Matching the arrays of A to those of B by content, whatever their names and layouts, from a small sample of each."""

import math
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from functools import lru_cache

import numpy as np

from netloupe.engine.arrays import Array, Shape, is_number
from netloupe.engine.comparing.layouts import Permutation, arrangements
from netloupe.engine.comparing.measures import CLAMPED_MASK

SAMPLES = 512
NEAREST = 8
ROWS_AT_ONCE = 256
FEWEST_TO_RECOGNISE = 8
"""Smaller arrays are often alike by chance."""
SAME = 1e-6
"""Distances below this are not told apart."""
ALIKE = 0.6
"""Two unrelated arrays of one sign are about this far apart, and those of either sign 1.4."""


@dataclass(frozen=True)
class Match:
    a: str
    b: str
    axes: Permutation
    distance: float
    """The length of the samples' difference over that of the longer; a shade more the further apart in order."""


@dataclass
class _SizeGroup:
    a: list[str] = field(default_factory=list)
    rows: list[Array] = field(default_factory=list)
    b: list[tuple[str, Permutation]] = field(default_factory=list)
    columns: list[Array] = field(default_factory=list)


class Fingerprints:
    """For each array of A, the few nearest of B, and its namesake. The arrays are walked once, in their order."""

    def __init__(
        self, a: Iterable[tuple[str, Array]], b: Iterable[tuple[str, Array]], namesakes: Mapping[str, str]
    ) -> None:
        self.shapes_a: dict[str, Shape] = {}
        self.shapes_b: dict[str, Shape] = {}
        self.of: dict[str, list[Match]] = defaultdict(list)
        self.nearest_to: dict[str, Match] = {}
        """For an array of B. Of several that are as near, the first of A."""
        sizes: dict[int, _SizeGroup] = defaultdict(_SizeGroup)
        targets: dict[int, set[Shape]] = defaultdict(set)
        for name, array in a:
            self.shapes_a[name] = array.shape
            targets[array.size].add(array.shape)
            sizes[array.size].a.append(name)
            sizes[array.size].rows.append(_sample(array))
        for name, array in b:
            self.shapes_b[name] = array.shape
            for axes in dict.fromkeys(
                each for shape in targets[array.size] for each in arrangements(array.shape, shape)
            ):
                sizes[array.size].b.append((name, axes))
                sizes[array.size].columns.append(_sample(array if axes is None else array.transpose(axes)))
        self._places = [
            {name: n / len(shapes) for n, name in enumerate(shapes)} for shapes in (self.shapes_a, self.shapes_b)
        ]
        for group in sizes.values():
            if group.b:
                self._search(group, namesakes)

    def nearest_first(self) -> list[Match]:
        return sorted((each for near in self.of.values() for each in near), key=lambda each: each.distance)

    def _search(self, group: _SizeGroup, namesakes: Mapping[str, str]) -> None:
        places, own = np.array([self._places[1][name] for name, _ in group.b]), defaultdict(list)
        for column, (name, _) in enumerate(group.b):
            own[name].append(column)
        moved = np.array([axes is not None for _, axes in group.b])
        least, owners = np.full(len(group.b), np.inf), np.zeros(len(group.b), int)
        for row, (name, distances) in enumerate(zip(group.a, self._distances(group), strict=True)):
            nearer = distances < 0.99 * least
            least[nearer], owners[nearer] = distances[nearer], row
            shaded = distances * (1 + 0.01 * np.abs(places - self._places[0][name]) + 0.02 * moved)
            best = np.argpartition(shaded, min(NEAREST, len(shaded) - 1))[:NEAREST].tolist()
            for column in sorted({*best, *own.get(namesakes.get(name, ""), ())}, key=shaded.__getitem__):
                if np.isfinite(shaded[column]):
                    other, axes = group.b[column]
                    self.of[name].append(Match(name, other, axes, float(shaded[column])))
        for column in np.argsort(-least):
            name, axes = group.b[column]
            self.nearest_to[name] = Match(group.a[owners[column]], name, axes, float(least[column]))

    def _distances(self, group: _SizeGroup) -> Iterator[Array]:
        columns = np.array(group.columns)
        squares = (columns * columns).sum(1)
        possible = {
            shape: np.array([axes in arrangements(self.shapes_b[name], shape) for name, axes in group.b])
            for shape in {self.shapes_a[name] for name in group.a}
        }
        for start in range(0, len(group.a), ROWS_AT_ONCE):
            rows = np.array(group.rows[start : start + ROWS_AT_ONCE])
            own = (rows * rows).sum(1, keepdims=True)
            apart = (own + squares - 2 * rows @ columns.T) / np.maximum(np.maximum(own, squares), 1e-300)
            for name, distances in zip(group.a[start:], np.sqrt(apart.clip(SAME**2)), strict=False):
                yield np.where(possible[self.shapes_a[name]], distances, np.inf)


def match_names(a: Iterable[str], b: Iterable[str]) -> dict[str, str]:
    """By the same name, or else by one that differs only in its punctuation or in a framework's usual prefix."""
    a, b = list(a), list(b)
    same = set(a) & set(b)
    plain: list[dict[str, list[str]]] = [defaultdict(list), defaultdict(list)]
    for names, spelled in zip((a, b), plain, strict=True):
        for name in names:
            if name not in same:
                spelled[_plainly(name)].append(name)
    alike = {ours[0]: plain[1][key][0] for key, ours in plain[0].items() if len(ours) == len(plain[1][key]) == 1}
    return {name: alike.get(name, name) for name in a if name in same or name in alike}


def _plainly(name: str) -> str:
    return re.sub(r"[\W_]+", " ", re.sub(r"^(arg:|aux:|module\.|_orig_mod\.)+|(:0|_quantized)$", "", name)).strip()


def _sample(array: Array) -> Array:
    if not is_number(array.dtype):
        return np.zeros(min(array.size, SAMPLES))
    picked = array.reshape(-1) if array.size <= SAMPLES else array[_places(array.shape)]
    # A mask would make any two arrays that share it look alike.
    wide = picked.astype(np.float64)
    return np.where(np.isfinite(wide) & (wide > -CLAMPED_MASK), wide, 0).clip(max=1e150)


@lru_cache(maxsize=1024)
def _places(shape: Shape) -> tuple[Array, ...]:
    size = math.prod(shape)
    return np.unravel_index(np.sort(np.random.default_rng(size).choice(size, SAMPLES, replace=False)), shape)
