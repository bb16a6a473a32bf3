"""Tensor names as a tree. No Qt."""

import re
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass

PART = re.compile(r"[./]*[^./]+|[./]+")
DEEPEST, SMALLEST_GROUP = 12, 3


@dataclass(frozen=True)
class Branch:
    label: str
    names: tuple[str, ...]
    """Every tensor in or under it."""
    children: tuple["Branch", ...] = ()


def grouped(names: Iterable[str]) -> tuple[Branch, ...]:
    """Split at dots and slashes. No level is spent on a single branch, or on just a weight and its bias."""
    return _branches([(name, PART.findall(name)) for name in names], 0)


def _branches(entries: list[tuple[str, list[str]]], depth: int) -> tuple[Branch, ...]:
    groups = defaultdict(list)
    for name, parts in entries:
        groups[(parts[0],) if len(parts) > 1 and depth < DEEPEST else name].append((name, parts))
    return tuple(branch for members in groups.values() for branch in _branch(members, depth))


def _branch(members: list[tuple[str, list[str]]], depth: int) -> list[Branch]:
    if len(members) < SMALLEST_GROUP:
        return [Branch("".join(parts).lstrip("./") or name, (name,)) for name, parts in members]
    names, first = tuple(name for name, _ in members), members[0][1]
    shared = 1
    while all(len(parts) > shared + 1 and parts[shared] == first[shared] for _, parts in members):
        shared += 1
    children = _branches([(name, parts[shared:]) for name, parts in members], depth + 1)
    return [Branch("".join(first[:shared]).lstrip("./"), names, children)]
