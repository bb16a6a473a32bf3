"""Keys tell the models of one file apart: ccv's `__unet__[name]`, or a dotted prefix such as `module.name`."""

import re
from collections import Counter
from collections.abc import Collection, Iterable, Iterator

from netloupe.io.errors import FormatError, listed

KEYED = re.compile(r"__(.+?)__\[(.*)\]((?:__\w+__)?)", re.DOTALL)
"""The last group is for Draw Things' LoRA files, which append `__up__` or `__down__`."""
LORA_ENDING = re.compile(r"(.*?)(__(?:up|down|mid)__)?", re.DOTALL)
DEEPEST_PREFIX = 6


class NoSuchKey(FormatError):
    pass


def split_key(name: str) -> tuple[str | None, str]:
    """A ccv name's key, and the rest of it."""
    match = KEYED.fullmatch(name)
    return (match[1], match[2] + match[3]) if match else (None, name)


def keys_in(names: Iterable[str]) -> list[str]:
    """ccv's keys or, if there are none, the first parts of dotted names."""
    names = list(names)
    keys = [key for name in names if (key := split_key(name)[0])]
    return list(dict.fromkeys(keys or (name.partition(".")[0] for name in names if "." in name[1:])))


def under_key(names: Collection[str], key: str) -> dict[str, str]:
    """The names that bear the key, each by what is left of it without."""
    found = {rest: name for name in names for its_key, rest in [split_key(name)] if its_key == key}
    prefix = f"{key.removesuffix('.')}."
    if found := found or {name.removeprefix(prefix): name for name in names if name.startswith(prefix)}:
        return found
    keys = keys_in(names)
    raise NoSuchKey(
        f"no tensor has the key '{key}'. " + (f"It has {listed(keys, 12)}" if keys else "Leave the key out")
    )


def is_under(name: str, key: str) -> bool:
    return split_key(name)[0] == key or name.startswith(f"{key.removesuffix('.')}.")


def with_key(names: Collection[str], key: str) -> dict[str, str]:
    """The name that each is stored by under a ccv key. One key that all share is replaced; any other stays."""
    if split_key(f"__{key}__[]")[0] != key:
        raise FormatError(f"'{key}' cannot be a key")
    keys, stored = {split_key(name)[0] for name in names}, {}
    for name in names:
        old, rest = split_key(name)
        stored[name] = name if old and len(keys) > 1 else _keyed(rest, key)
    if len(keys) > 1 and not keys & {None, key}:
        raise FormatError(f"there are several models, {listed(keys_in(names))}. Pick one of them as the key")
    if clashes := [name for name, count in Counter(stored.values()).items() if count > 1]:
        raise FormatError(f"under the key '{key}', two tensors would be called {listed(clashes)}. Choose another key")
    return stored


def joining(name: str, key: str, others: Iterable[str]) -> str:
    """What a new tensor is called in a file, so that `under_key` finds it with the others."""
    is_ccvs = any(split_key(other)[0] == key for other in others)
    return _keyed(name, key) if is_ccvs else f"{key.removesuffix('.')}.{name}"


def _keyed(name: str, key: str) -> str:
    parts = LORA_ENDING.fullmatch(name)
    assert parts
    return f"__{key}__[{parts[1]}]{parts[2] or ''}"


def key_advice(missing: Collection[str], offered: Collection[str]) -> str:
    """A sentence about the keys under which the most missing names are found, or nothing."""
    wanted = set(missing)
    found = Counter(key for name in offered for key, rest in readings(name) if rest in wanted)
    if not found:
        return ""
    most = max(found.values())
    first, *others = (key for key, count in found.items() if count == most)
    also = f" (or under {listed(others)})" if others else ""
    return f" It has {most} of them under the key '{first}'{also}: pass --key {first}."


def key_in(text: str) -> tuple[str, str | None]:
    """A message without the flag that it recommends to a command, and the key that a button can take instead."""
    found = re.search(r": pass --key (.+)\.$", text)
    return (f"{text[: found.start()]}.", found[1]) if found else (text, None)


def readings(name: str) -> Iterator[tuple[str, str]]:
    """Each way to part it into a key and the rest."""
    key, rest = split_key(name)
    if key:
        yield key, rest
        return
    parts = name.split(".", DEEPEST_PREFIX)
    for depth in range(1, len(parts)):
        yield ".".join(parts[:depth]), ".".join(parts[depth:])
