"""`torch.add` serves tensors, numbers, lists and text alike. Here each call goes to the one that it means."""

from collections.abc import Callable, Mapping, Sequence
from functools import reduce
from typing import Any

from netloupe.io.formats.pytorch.aten.memory import Value
from netloupe.io.formats.pytorch.script import python
from netloupe.io.formats.pytorch.script.heap import Heap
from netloupe.io.formats.pytorch.script.limits import Budget, check_items
from netloupe.io.formats.pytorch.script.tensors import Tensors
from netloupe.io.formats.pytorch.script.values import (
    CPU,
    Device,
    EnumMember,
    Maybe,
    Raised,
    Spread,
    Stop,
    is_number,
    is_tensor,
)

SETTINGS = {
    **dict.fromkeys(("warn", "Print", "AddStatValue"), None),
    **dict.fromkeys(("is_autocast_enabled", "is_autocast_cpu_enabled", "has_torch_function"), False),
    "is_scripting": True,
}
"""Calls that do not depend on their arguments."""
MOST_SHOWN = 200


class Operators:
    def __init__(self, tensors: Tensors, heap: Heap, budget: Budget) -> None:
        self._tensors, self._heap, self._budget = tensors, heap, budget

    def call(self, op: str, arguments: Sequence[Any], keywords: Mapping[str, Any] = {}) -> Any:
        first = arguments[0] if arguments else None
        if op in SETTINGS:
            return SETTINGS[op]
        if (found := self._special(op, arguments)) is not NotImplemented:
            return found
        if (
            isinstance(first, list)
            and (found := self._on_list(op, first, arguments[1:], keywords)) is not NotImplemented
        ):
            return found
        if isinstance(first, dict) and op in python.DICTIONARIES | python.DICTIONARY_CHANGES:
            if op != "update" and len(arguments) > 1 and not isinstance(arguments[1], int | float | str):
                raise Stop(op, "the key is one that only a run can tell")
            return self._on_container(op, python.DICTIONARIES, python.DICTIONARY_CHANGES, arguments, keywords)
        if isinstance(first, str) and op in python.TEXTS and not any(isinstance(each, Value) for each in arguments):
            return self._heap.made(self._evaluated(op, python.TEXTS[op], arguments, keywords))
        if op in python.NUMBERS and arguments and not keywords and all(map(_is_known, arguments)):
            return self._evaluated(op, python.NUMBERS[op], arguments, {})
        return self._heap.made(self._tensors.call(op, *arguments, **keywords))

    def unpacked(self, items: Sequence[Any], count: int) -> list[Any]:
        """Of a list whose length only a run can tell. The last is looked for past the end if the list is too long."""
        call = self._call
        last = call("add", count - 1, call("mul", call("sub", length := call("len", items), count), length))
        return [call("__getitem__", items, place) for place in (*range(count - 1), last)]

    def _special(self, op: str, arguments: Sequence[Any]) -> Any:
        call = self._call
        match op, *arguments:
            case ("RaiseException", message, *kind):
                name = kind[0].rpartition(".")[2] if kind and isinstance(kind[0], str) else "an exception"
                raise Raised(op, f"the model raises {name}: {self.text(message)[:MOST_SHOWN]}".rstrip(": ."))
            case ("format", str(form), *parts):
                pieces = form.split("{}")
                texts = [*map(self.text, parts[: len(pieces) - 1]), *[""] * len(pieces)]
                check_items(len(form) + sum(map(len, texts)))
                self._budget.spend(len(form) // 100)
                return "".join(piece + text for piece, text in zip(pieces, texts, strict=False))
            case ("str", value):
                return self.text(value)
            case ("__is__", Maybe(is_there), None) | ("__is__", None, Maybe(is_there)):
                return call("__not__", is_there)
            case ("__is__", a, b):
                if any(
                    isinstance(each, Maybe) or (is_number(each) and None not in (a, b) and not _is_known(each))
                    for each in (a, b)
                ):
                    raise Stop(op, "only a run can tell whether these are the same")
                return a is b or (is_tensor(a) and a == b)
            case ("__isnot__", a, b):
                return call("__not__", call("__is__", a, b))
            case ("eq", list() | tuple() | dict() | EnumMember() | None as a, b):
                return self._equal(a, b)
            case ("ne", list() | tuple() | dict() | EnumMember() | None as a, b):
                return call("__not__", self._equal(a, b))
            case ("device", str()):
                return CPU
            case ("type", Device()):
                return "cpu"
            case ("is_grad_enabled",):
                return self._tensors.has_gradients
            case ("set_grad_enabled", bool(enabled)):
                self._tensors.has_gradients = enabled
                return None
            case ("list_with_default", list(sizes), list()):
                return sizes
            case ("unchecked_unwrap_optional" | "_unwrap_optional", value):
                return value.held if isinstance(value, Maybe) else value
            case ("dict", *pairs) if not pairs or isinstance(pairs[0], list):
                made = self._heap.made(dict[Any, Any]())
                for pair in arguments[0] if pairs else ():
                    call("_set_item", made, *pair)
                return made
            case ("__getitem__" | "slice" | "len", tuple(items), *rest):
                found = call(op, list(items), *rest)
                return tuple(found) if op == "slice" else found
            case ("min" | "max", a, b) if is_number(a) and is_number(b) and not all(map(_is_known, arguments)):
                return call(f"{op}imum", a, b)
            case ("tolist", tensor):
                return self._listed(tensor)
            case ("__range_length", start, stop, step) if not all(map(_is_known, arguments)):
                return call("max", call("neg", call("floordiv", call("sub", start, stop), step)), 0)
            case ("__derive_index", turn, start, step) if not all(map(_is_known, arguments)):
                return call("add", start, call("mul", turn, step))
        return NotImplemented

    def _on_list(self, op: str, items: list[Any], others: Sequence[Any], keywords: Mapping[str, Any]) -> Any:
        tensors, builder, call = self._tensors, self._tensors.builder, self._call
        is_sized = not (items and isinstance(items[0], Spread))
        if any(isinstance(each, list) and each and isinstance(each[0], Spread) for each in others) and items:
            raise Stop(op, "it joins lists whose lengths only a run can tell")
        if (not is_sized and op in ("len", "cat", "concat", "stack", "__getitem__")) or (
            op == "__getitem__" and isinstance(others[0], Value) and items and all(map(is_tensor, items))
        ):
            parts: list[Any] = [each if isinstance(each, Spread) else tensors.operand(each) for each in items]
            sequence = builder.sequence(parts, parts[0] if is_sized else items[0].sequence, tensors.scope)
            if op == "len":
                return builder.length(sequence, tensors.scope)
            if op == "__getitem__":
                return builder.item(sequence, others[0], tensors.scope)
            return builder.joined(op, sequence, keywords.get("dim", others[0] if others else 0), tensors.scope)
        if not is_sized and op not in ("append", "extend", "add", "add_", "list", "copy", "clear"):
            raise Stop(op, "it needs the items of a list whose length only a run can tell")
        if op in ("sum", "min", "max", "any", "all", "__contains__", "index", "count", "sort", "sorted", "remove"):
            self._budget.spend(len(items))
        match op, *others:
            case ("__getitem__", Value() as index) if items and all(map(is_number, items)):
                return call(
                    "item", call("select", call("stack", [call("NumToTensor", each) for each in items]), 0, index)
                )
            case ("__contains__", sought):
                return self._either("__or__", [self._equal(each, sought) for each in items])
            case ("any" | "all",):
                return self._either("__or__" if op == "any" else "__and__", [call("Bool", each) for each in items])
            case ("sum",):
                return reduce(lambda a, b: call("add", a, b), items, 0)
            case ("min" | "max",) if items:
                return reduce(lambda a, b: call(op, a, b), items)
        if op in python.LISTS | python.LIST_CHANGES:
            return self._on_container(op, python.LISTS, python.LIST_CHANGES, (items, *others), keywords)
        if op in python.PLAIN_LISTS | python.PLAIN_LIST_CHANGES:
            if not all(isinstance(each, int | float | str) for each in (*items, *others)):
                raise Stop(op, "it compares items that only a run can tell")
            return self._on_container(op, python.PLAIN_LISTS, python.PLAIN_LIST_CHANGES, (items, *others), keywords)
        return NotImplemented

    def _on_container(
        self,
        op: str,
        readings: Mapping[str, python.Function],
        changes: Mapping[str, python.Function],
        arguments: Sequence[Any],
        keywords: Mapping[str, Any],
    ) -> Any:
        if op in changes:
            self._heap.changing(arguments[0])
        result = self._evaluated(op, changes.get(op) or readings[op], arguments, keywords)
        check_items(len(arguments[0]))
        return result if op in changes or op in ("get", "__getitem__") else self._heap.made(result)

    def _evaluated(
        self, op: str, function: Callable[..., Any], arguments: Sequence[Any], keywords: Mapping[str, Any]
    ) -> Any:
        try:
            result = python.wrapped(function(*arguments, **keywords))
        except (LookupError, ArithmeticError, ValueError) as error:
            raise Raised(op, f"the model raises {type(error).__name__}: {error!s:.200}") from None
        except TypeError:
            raise Stop(op, f"'{op}' is not implemented for these arguments, or only a run can tell them") from None
        if op not in ("len", "append", "get", "__getitem__", "_set_item"):
            sizes = [len(each) for each in (result, *arguments) if isinstance(each, str | list | dict)]
            check_items(max(sizes, default=0))
            self._budget.spend(sum(sizes) // 20)
        return result

    def _call(self, op: str, *arguments: Any) -> Any:
        self._budget.spend()
        return self.call(op, arguments)

    def _listed(self, tensor: Any) -> Any:
        if not self._call("dim", tensor):
            return self._call("item", tensor)
        if not isinstance(self._call("size", tensor, 0), int):
            raise Stop("tolist", "the length of its list of numbers is one that only a run can tell")
        return self._heap.made([*map(self._listed, self._call("unbind", tensor))])

    def _equal(self, a: Any, b: Any) -> Any:
        self._budget.spend()
        if isinstance(a, dict) and isinstance(b, dict):
            return a.keys() == b.keys() and self._equal([*a.values()], [b[key] for key in a])
        if isinstance(a, list | tuple) and isinstance(b, list | tuple):
            if any(isinstance(each, Spread) for each in (*a[:1], *b[:1])):
                raise Stop("eq", "it needs the items of a list whose length only a run can tell")
            return len(a) == len(b) and self._either("__and__", [*map(self._equal, a, b)])
        if Maybe in (type(a), type(b)):
            raise Stop("eq", "only a run can tell whether this value is None")
        if all(is_number(each) or is_tensor(each) for each in (a, b)):
            found = self._call("eq", a, b)
            return self._call("Bool", found) if is_tensor(found) else found
        return type(a) is type(b) and isinstance(a, str | EnumMember | None) and a == b

    def _either(self, op: str, truths: Sequence[Any]) -> Any:
        """`__or__` or `__and__` of them all."""
        decisive, open_ones = op == "__or__", [each for each in truths if isinstance(each, Value)]
        if any(each is decisive for each in truths):
            return decisive
        return reduce(lambda a, b: self._call(op, a, b), open_ones) if open_ones else not decisive

    def text(self, value: Any, depth: int = 0) -> str:
        """For messages. What only a run can tell is a question mark."""
        self._budget.spend()
        if isinstance(value, list | tuple) and depth < 2:
            inner = ", ".join(self.text(each, depth + 1)[:MOST_SHOWN] for each in value[:MOST_SHOWN])
            return f"[{inner}]" if isinstance(value, list) else f"({inner})"
        return str(value) if isinstance(value, int | float | str | None) else "?"


def _is_known(value: Any) -> bool:
    return isinstance(value, int | float)
