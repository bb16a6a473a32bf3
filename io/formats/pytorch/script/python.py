"""TorchScript's operators on numbers, text, lists and dictionaries that are known when the file is opened."""

import math
import operator
from collections.abc import Callable
from typing import Any

from netloupe.io.formats.pytorch.script.limits import check_items

Function = Callable[..., Any]


def _round(number: float) -> float:
    return float(round(number))


def _shift(number: int, places: int) -> int:
    return number << min(places, 64)


def _range_length(start: int, stop: int, step: int) -> int:
    return max(0, -((start - stop) // step))


def _extreme(pick: Function) -> Function:
    def extreme(*operands: Any) -> Any:
        numbers = operands[0] if len(operands) == 1 else operands
        found = pick(numbers)
        return float(found) if any(isinstance(each, float) for each in numbers) else found

    return extreme


def _of(owner: object, names: str) -> dict[str, Function]:
    return {name: getattr(owner, name) for name in names.split()}


NUMBERS: dict[str, Function] = {
    **_of(operator, "add sub mul floordiv neg abs eq ne lt le gt ge"),
    **_of(operator, "__and__ __or__ __xor__ __rshift__ __not__"),
    **_of(math, "floor ceil sqrt exp expm1 log log10 log1p sin cos tan asin acos atan atan2 sinh cosh tanh erf erfc"),
    **_of(math, "fabs fmod copysign gcd isnan isinf isfinite degrees radians"),
    "div": operator.truediv,
    "remainder": operator.mod,
    "divmod": divmod,
    "pow": math.pow,
    "round": _round,
    "__lshift__": _shift,
    "min": _extreme(min),
    "max": _extreme(max),
    "Int": int,
    "Float": float,
    "Bool": bool,
    "chr": chr,
    "__range_length": _range_length,
    "__derive_index": lambda turn, start, step: start + turn * step,
}


def _sliced(items: Any, start: int | None = None, end: int | None = None, step: int = 1) -> Any:
    return items[start:end:step]


def _repeated(items: Any, count: int) -> Any:
    check_items(len(items) * count)
    return items * count


def _replaced(text: str, old: str, new: str, most: int = -1) -> str:
    check_items(text.count(old) * len(new))
    return text.replace(old, new, most)


def _joined(separator: str, parts: list[str]) -> str:
    check_items(len(separator) * len(parts) + sum(map(len, parts)))
    return separator.join(parts)


TEXTS: dict[str, Function] = {
    **_of(operator, "add eq ne lt le gt ge"),
    **_of(str, "lower upper capitalize title strip lstrip rstrip split rsplit splitlines partition rpartition"),
    **_of(str, "startswith endswith find rfind index count isdigit isalpha isalnum isspace islower isupper"),
    "len": len,
    "list": list,
    "ord": ord,
    "slice": _sliced,
    "mul": _repeated,
    "replace": _replaced,
    "join": _joined,
    "Int": lambda text: int(text[:100]),
    "Float": float,
    "__contains__": operator.contains,
    "__getitem__": operator.getitem,
}


def _then_itself(change: Function) -> Function:
    def changed(container: Any, *operands: Any) -> Any:
        change(container, *operands)
        return container

    return changed


def _repeat(items: list[Any], count: int) -> None:
    items[:] = _repeated(items, count)


def _sort(items: list[Any], reverse: bool = False) -> None:
    items.sort(reverse=reverse)


LISTS: dict[str, Function] = {
    "len": len,
    "list": list,
    "copy": list,
    "add": operator.add,
    "mul": _repeated,
    "slice": _sliced,
    "__getitem__": operator.getitem,
}
LIST_CHANGES: dict[str, Function] = {
    "append": _then_itself(list.append),
    "add_": _then_itself(list.extend),
    "mul_": _then_itself(_repeat),
    "_set_item": _then_itself(operator.setitem),
    "Delete": operator.delitem,
    **_of(list, "extend insert pop clear reverse"),
}
PLAIN_LISTS: dict[str, Function] = {"sorted": sorted, "index": list.index, "count": list.count}
"""Only for lists of numbers or of text, as they compare the items."""
PLAIN_LIST_CHANGES: dict[str, Function] = {
    "sort": _sort,
    "remove": list.remove,
}

DICTIONARIES: dict[str, Function] = {
    "len": len,
    "dict": dict,
    "copy": dict,
    "keys": list,
    "values": lambda entries: list(entries.values()),
    "items": lambda entries: list(entries.items()),
    "get": dict.get,
    "__contains__": operator.contains,
    "__getitem__": operator.getitem,
}
DICTIONARY_CHANGES: dict[str, Function] = {
    "_set_item": operator.setitem,
    "Delete": operator.delitem,
    **_of(dict, "update setdefault pop popitem clear"),
}


def wrapped(result: Any) -> Any:
    """Integers have 64 bits."""
    return (result + (1 << 63)) % (1 << 64) - (1 << 63) if type(result) is int else result
