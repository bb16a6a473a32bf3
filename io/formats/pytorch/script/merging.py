"""One value for what several paths through the code leave in a variable.

A pattern is a value with a `Phi` wherever the paths differ. These become the results of an If, or a Loop's state.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from netloupe.io.formats.pytorch.aten.memory import Value
from netloupe.io.formats.pytorch.aten.operands import dtype_of
from netloupe.io.formats.pytorch.script.heap import Heap, HeapChanges
from netloupe.io.formats.pytorch.script.limits import Budget
from netloupe.io.formats.pytorch.script.tensors import Tensors
from netloupe.io.formats.pytorch.script.values import (
    UNDEFINED,
    Boxed,
    Instance,
    Maybe,
    ScriptNamedTuple,
    Spread,
    Stop,
    Weight,
    is_number,
    is_tensor,
    record,
)

UNCHANGED = HeapChanges()


@dataclass(eq=False)
class Phi:
    like: Any
    """A number or a tensor that it holds."""
    is_sequence: bool = False


@dataclass(eq=False)
class Parts:
    kind: type
    keys: tuple[Any, ...]
    """Of a dictionary, or the fields of a named tuple."""
    items: list[Any]
    is_ambiguous: bool = False
    """Whether it may be a container that the code also knows by another name."""


class Merger:
    def __init__(self, tensors: Tensors, heap: Heap, budget: Budget) -> None:
        self._tensors, self._heap, self._budget = tensors, heap, budget

    def pattern(self, a: Any, b: Any, first: HeapChanges, second: HeapChanges) -> Any:
        """For a value or a pattern, and a value, as these bodies left them. It is `a` itself if that will do."""
        self._budget.spend()
        if a is b or (type(a) is type(b) and isinstance(a, int | float | str | Weight) and a == b):
            return a
        if a is UNDEFINED:
            return self._alone(b, second)
        if b is UNDEFINED:
            return a if first is UNCHANGED else self._alone(a, first)
        if isinstance(a, Phi) and not a.is_sequence and (is_number(b) or is_tensor(b)):
            return a
        if (is_number(a) and is_number(b)) or (is_tensor(a) and is_tensor(b)):
            return Phi(a)
        if None in (a, b) or Maybe in (_kind(a), _kind(b)):
            a, b = _optional(a), _optional(b)
        found = self.contents_pattern(a, b, first, second)
        known = [each for each, body in ((a, first), (b, second)) if _is_older(each, body)]
        for each in known:
            self._heap.make_ambiguous(each)
        if known and isinstance(found, Parts):
            found.is_ambiguous = True
        return found

    def contents_pattern(self, a: Any, b: Any, first: HeapChanges, second: HeapChanges) -> Any:
        """For what containers hold, even if they are one."""
        if isinstance(a, Phi) and a.is_sequence and isinstance(b, list):
            return a
        ours, theirs = _parts(a, first), _parts(b, second)
        if ours and theirs and ours.kind is theirs.kind:
            items = [*ours.items, *theirs.items]
            is_sized = not any(isinstance(each, Spread) for each in items) and len(ours.items) == len(theirs.items)
            if is_sized and (ours.keys == theirs.keys or ours.kind is tuple):
                merged = [self.pattern(*pair, first, second) for pair in zip(ours.items, theirs.items, strict=True)]
                if isinstance(a, Parts) and all(new is old for new, old in zip(merged, a.items, strict=True)):
                    return a
                return Parts(ours.kind, ours.keys, merged, ours.is_ambiguous)
            likes = [_example(each) for each in items]
            if ours.kind is list and all(map(is_tensor, likes)):
                return Phi(likes[-1], is_sequence=True)
        raise Stop("If", "a branch or a loop that only a run can decide changes text, or the form of a value")

    def _alone(self, value: Any, body: HeapChanges) -> Any:
        """What a body has made must leave it through slots."""
        self._budget.spend()
        if isinstance(value, Instance) and id(value.attributes) in body.new:
            raise Stop("If", "an object is made in a branch or a loop that only a run can decide")
        if isinstance(value, Value | Boxed):
            return Phi(value)
        if _is_older(value, body) or not (parts := _parts(value, body)):
            return value
        if spread := next((each for each in parts.items if isinstance(each, Spread)), None):
            return Phi(spread.sequence, is_sequence=True)
        return Parts(parts.kind, parts.keys, [self._alone(each, body) for each in parts.items])

    def leaves(self, pattern: Any, value: Any, body: HeapChanges) -> Iterator[Any]:
        """What `value` has for each slot."""
        tensors = self._tensors
        if isinstance(pattern, Parts):
            parts = _parts(_optional(value) if pattern.kind is Maybe else value, body)
            for place, each in enumerate(pattern.items):
                yield from self.leaves(each, parts.items[place] if parts else UNDEFINED, body)
        elif isinstance(pattern, Phi) and pattern.is_sequence:
            listed = [] if value is UNDEFINED else body.contents(value)
            items = [each if isinstance(each, Spread) else tensors.operand(each) for each in listed]
            yield tensors.builder.sequence(items, self._typed(pattern.like), tensors.scope)
        elif isinstance(pattern, Phi):
            yield self._placeholder(pattern.like) if value is UNDEFINED else tensors.operand(value)

    def filled(self, pattern: Any, values: Iterator[Value]) -> Any:
        if isinstance(pattern, Phi):
            value = next(values)
            if not pattern.is_sequence:
                return value
            self._tensors.builder.sequences.add(value.first.name)
            return self._heap.made([Spread(value)])
        if not isinstance(pattern, Parts):
            return pattern
        items = [self.filled(each, values) for each in pattern.items]
        if pattern.kind is Maybe:
            return Maybe(*items)
        if pattern.kind is tuple:
            return record(pattern.keys, items)
        made = self._heap.made(items if pattern.kind is list else dict(zip(pattern.keys, items, strict=True)))
        if pattern.is_ambiguous:
            self._heap.make_ambiguous(made)
        return made

    def _typed(self, like: Any) -> Value:
        if isinstance(like, Boxed) and is_number(like.held):
            like = Boxed(self._placeholder(like.held))
        found: Value = self._tensors.operand(like.held if isinstance(like, Boxed) and is_tensor(like.held) else like)
        return found

    def _placeholder(self, like: Any) -> Any:
        if is_number(like):
            return (like.dtype if isinstance(like, Value) else dtype_of(like)).type(0).item()
        like, tensors = self._typed(like), self._tensors
        sizes = [size or 0 for size in like.shape or ()]
        return tensors.builder.call("zeros", [sizes], {"dtype": like.dtype}, tensors.scope)


def _is_older(value: Any, body: HeapChanges) -> bool:
    return isinstance(value, list | dict) and id(value) not in body.new


def _kind(value: Any) -> type:
    return value.kind if isinstance(value, Parts) else type(value)


def _optional(value: Any) -> Any:
    if value is UNDEFINED or _kind(value) is Maybe:
        return value
    return Maybe(False, UNDEFINED) if value is None else Maybe(True, value)


def _example(item: Any) -> Any:
    return item.sequence if isinstance(item, Spread) else item.like if isinstance(item, Phi) else item


def _parts(value: Any, body: HeapChanges) -> Parts | None:
    match body.contents(value):
        case Parts() as parts:
            return parts
        case list(items):
            return Parts(list, (), items)
        case tuple(items):
            return Parts(tuple, items.fields if isinstance(items, ScriptNamedTuple) else (), list(items))
        case dict(entries):
            return Parts(dict, tuple(entries), list(entries.values()))
        case Maybe(is_there, held):
            return Parts(Maybe, (), [is_there, held])
    return None
