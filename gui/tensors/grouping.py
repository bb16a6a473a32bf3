"""Tensor names as a tree. No Qt."""

import re
from collections import defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import dataclass

from netloupe.engine.cancellation import cancellable
from netloupe.engine.model.scopes import Scope
from netloupe.io.loading.keys import split_key

PART = re.compile(r"[./]*[^./]+|[./]+")
NUMBERED = re.compile(r"[0-9]{1,9}(\.|\Z)")
CCV_NAME = re.compile(r"([tr])-(.+)-(\d+)(?:\((\d+)\))?(?:__(\w+)__)?")
"""Parameter or internal, layer, place in the layer, device, and part of a LoRA."""
DEEPEST, SMALLEST_GROUP = 12, 3
WITHIN = " · "
"""Between a layer and a name that does not mention it."""


@dataclass(frozen=True)
class Branch:
    label: str
    names: tuple[str, ...]
    """Every tensor in or under it."""
    children: tuple["Branch", ...] = ()


def grouped(names: Iterable[str], readers: Mapping[str, Scope] | None = None) -> tuple[Branch, ...]:
    """By ccv's model key, then by ccv's layers or at dots and slashes; or else by the layer in `readers`."""
    models: defaultdict[str | None, list[tuple[str, str]]] = defaultdict(list)
    for name in cancellable(names):
        key, rest = split_key(name)
        models[key].append((name, rest))
    keyless = _within_model(models.pop(None, []), readers or {})
    keyed = (Branch(str(key), tuple(name for name, _ in each), _within_model(each, {})) for key, each in models.items())
    return (*keyed, *keyless)


def _within_model(members: list[tuple[str, str]], readers: Mapping[str, Scope]) -> tuple[Branch, ...]:
    layers: defaultdict[str, list[Branch]] = defaultdict(list)
    others = []
    for name, rest in cancellable(members):
        if match := CCV_NAME.fullmatch(rest):
            kind, layer, place, device, part = match.groups()
            words = ["parameter" if kind == "t" else "internal", place, device and f"on device {device}", part]
            layers[layer].append(Branch(" ".join(filter(None, words)), (name,)))
        elif name in readers:
            others.append((name, [*PART.findall(".".join(readers[name])), WITHIN + name.rpartition("/")[2]]))
        else:
            others.append((name, PART.findall(rest)))
    branches = (Branch(layer, tuple(leaf.names[0] for leaf in leaves), (*leaves,)) for layer, leaves in layers.items())
    return (*branches, *_branches(others, 0))


def _branches(entries: list[tuple[str, list[str]]], depth: int) -> tuple[Branch, ...]:
    """No level is spent on a single branch, or on just a weight and its bias."""
    groups = defaultdict(list)
    for name, parts in entries:
        groups[(parts[0],) if len(parts) > 1 and depth < DEEPEST else name].append((name, parts))
    branches = [branch for members in cancellable(groups.values()) for branch in _branch(members, depth)]
    if all(NUMBERED.match(each.label) for each in branches):  # A file that sorts its names has 10 before 2.
        branches.sort(key=lambda each: int(each.label.partition(".")[0]))
    return tuple(branches)


def _branch(members: list[tuple[str, list[str]]], depth: int) -> list[Branch]:
    if len(members) < SMALLEST_GROUP:
        return [Branch("".join(parts).lstrip("./").removeprefix(WITHIN) or name, (name,)) for name, parts in members]
    names, first = tuple(name for name, _ in members), members[0][1]
    shared = 1
    while all(len(parts) > shared + 1 and parts[shared] == first[shared] for _, parts in members):
        shared += 1
    children = _branches([(name, parts[shared:]) for name, parts in members], depth + 1)
    return [Branch("".join(first[:shared]).lstrip("./"), names, children)]
