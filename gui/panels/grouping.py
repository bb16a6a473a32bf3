"""Tensor names as a tree. No Qt."""

import re
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass

PART = re.compile(r"[./]*[^./]+|[./]+")
DEEPEST = 12


@dataclass(frozen=True)
class Branch:
    label: str
    names: tuple[str, ...]
    """Every tensor in or under it."""
    children: tuple["Branch", ...] = ()


def grouped(names: Iterable[str]) -> tuple[Branch, ...]:
    """Split at dots and slashes. A group with one member is merged with it, so that no level is wasted."""
    return _branches([(name, PART.findall(name)) for name in names], 0)


def _branches(entries: list[tuple[str, list[str]]], depth: int) -> tuple[Branch, ...]:
    groups = defaultdict(list)
    for name, parts in entries:
        groups[(parts[0],) if len(parts) > 1 and depth < DEEPEST else name].append((name, parts))
    return tuple(_branch(members, depth) for members in groups.values())


def _branch(members: list[tuple[str, list[str]]], depth: int) -> Branch:
    names, first = tuple(name for name, _ in members), members[0][1]
    if len(members) == 1:
        return Branch("".join(first).lstrip("./") or names[0], names)
    shared = 1
    while all(len(parts) > shared + 1 and parts[shared] == first[shared] for _, parts in members):
        shared += 1
    children = _branches([(name, parts[shared:]) for name, parts in members], depth + 1)
    return Branch("".join(first[:shared]).lstrip("./"), names, children)
