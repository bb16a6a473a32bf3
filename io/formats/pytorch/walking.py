"""Finding the tensors and the plain values in an unpickled object, and naming each by its dotted path."""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from copy import copy
from typing import Any

from netloupe.engine import ArrayTensor, Tensor
from netloupe.engine.model.names import UniqueNames
from netloupe.io.binary.archives import Member
from netloupe.io.errors import FormatError, listed
from netloupe.io.format import Contents
from netloupe.io.formats.pytorch.arrays import array_of, is_array
from netloupe.io.formats.pytorch.details import NOT_PLAIN, plain
from netloupe.io.formats.pytorch.pickles import REFERENCE, Inert
from netloupe.io.formats.pytorch.tensors import is_tensor, rebuilt

MAX_VISITS = 2_000_000
MAX_NAME = 2000
MOST_DETAILS = 10_000
LONE = "tensor"
"""The name of a tensor that was saved alone."""
STATE = ("_parameters", "_buffers", "_modules")
"""A whole pickled module keeps its state dict in these."""
Parts = Iterator[tuple[str, Any]]


def contents_of(saved: Any, storages: Mapping[str, Member]) -> Contents:
    walk = PickleWalker(storages)
    walk.visit("", saved)
    if not walk.tensors:
        raise FormatError("this PyTorch file holds no tensors that Netloupe can read")
    others = [name for name, each in walk.attributes.items() if each not in walk.made]
    reasons = {"they are of a kind that Netloupe does not read": walk.skipped, "no state dict has them": others}
    notes = tuple(f"Not listed, as {why}: {listed(names)}." for why, names in reasons.items() if names)
    return Contents(walk.tensors, notes=notes, unlisted=tuple(walk.skipped), details=walk.details)


def is_flat(saved: Any) -> bool:
    """Whether it is a state dict and nothing more."""
    if not (isinstance(saved, Inert) and saved.name in ("container", "collections.OrderedDict") and not saved.items):
        return False
    return all(isinstance(part, Inert) and is_tensor(part) for _, part in entries_of(saved))


class PickleWalker:
    def __init__(self, storages: Mapping[str, Member], made: Mapping[Inert, Tensor | None] = {}) -> None:
        self.tensors: dict[str, Tensor] = {}
        self.details: dict[str, Any] = {}
        self.skipped: list[str] = []
        self.attributes: dict[str, Inert] = {}
        """The tensors that modules keep outside their state dicts."""
        self.made, self.calls = dict(made), dict[str, Inert]()
        """What each call makes, and the call that makes each tensor."""
        self.holders = defaultdict[str, list[Inert]](list)
        """The dicts that lead to tensors, by their paths."""
        self._storages, self._names, self._visits = storages, UniqueNames(), 0
        self._around, self._done = set[int](), set[int]()

    def visit(self, path: str, value: Any) -> bool:
        """Whether it leads back to an object around it.

        A shared module is listed by every path to it, as its state dict is. Objects that refer to each other have
        too many paths for that, and are listed by the first.
        """
        self._visits += 1
        if self._visits > MAX_VISITS or len(path) > MAX_NAME:
            raise FormatError(
                f"a checkpoint may hold at most {MAX_VISITS:,} objects, and names of {MAX_NAME:,} characters"
            )
        if isinstance(value, Inert) and (is_tensor(value) or is_array(value)):
            self._add_tensor(self._names.fresh(path or LONE), value)
        elif id(value) in self._around:
            return True
        elif id(value) in self._done:
            pass
        elif (shown := plain(value)) is not NOT_PLAIN:
            if shown != [] and path and len(self.details) < MOST_DETAILS:
                self.details.setdefault(path, shown)
        elif isinstance(value, Inert | tuple):
            return self._visit_parts(path, value)
        return False

    def _visit_parts(self, path: str, value: Inert | tuple[Any, ...]) -> bool:
        self._around.add(id(value))
        count, leads_back, module = len(self.tensors), False, _module(value)
        for key, part in _parts(value) if module is None else self._state(path, module):
            leads_back |= self.visit(_joined(path, key), part)
        self._around.remove(id(value))
        if leads_back or len(self.tensors) == count:
            self._done.add(id(value))
        if isinstance(value, Inert) and len(self.tensors) > count:
            dicts = [value] if module is None else [module.get(key) for key in STATE[:2]]
            self.holders[path] += (each for each in dicts if isinstance(each, Inert) and each.entries)
        return leads_back

    def _add_tensor(self, name: str, call: Inert) -> None:
        if call not in self.made:
            array = array_of(call) if is_array(call) else None
            self.made[call] = rebuilt(name, call, self._storages) if array is None else ArrayTensor.of(array)
        if tensor := self.made[call]:
            self.tensors[name], self.calls[name] = copy(tensor), call
        else:
            self.skipped.append(name)

    def _state(self, path: str, module: dict[str, Any]) -> Parts:
        transient = set(_texts(module.get("_non_persistent_buffers_set")))
        parts = [part for key in STATE if isinstance(module.get(key), Inert) for part in entries_of(module[key])]
        yield from ((key, part) for key, part in parts if part is not None and key not in transient)
        if "_packed_params" in module:  # A quantised layer's weights.
            yield "_packed_params", module["_packed_params"]
        for key, part in (*module.items(), *((key, part) for key, part in parts if key in transient)):
            if isinstance(part, Inert) and is_tensor(part):
                self.attributes[_joined(path, key)] = part


def _joined(path: str, key: str) -> str:
    return f"{path}.{key}" if path and key else path or key


def _texts(names: Any) -> list[str]:
    """Of a set, which before protocol 4 is a call on a list."""
    match names:
        case Inert(arguments=(Inert(items=items),)) | Inert(items=items):
            return [each for each in items if isinstance(each, str)]
    return []


def _module(value: Inert | tuple[Any, ...]) -> dict[str, Any] | None:
    """Its attributes, if it is one. torch.fx passes them to a function, and others are set as the object's state."""
    for holder in (value.state, *value.arguments[:1]) if isinstance(value, Inert) else ():
        if isinstance(holder, Inert) and {"_parameters", "_modules"} <= (found := dict(entries_of(holder))).keys():
            return found
    return None


def entries_of(value: Inert) -> Parts:
    entries = value.entries
    match value.name, *value.arguments:
        case ("collections.OrderedDict", Inert(items=pairs)):  # As Python 2 pickled it.
            entries = [tuple(pair.items) for pair in pairs if isinstance(pair, Inert) and len(pair.items) == 2]
    for place, (key, part) in enumerate(entries):
        yield key if isinstance(key, str) else str(key if type(key) is int and abs(key) < 1 << 64 else place), part


def _parts(value: Inert | tuple[Any, ...]) -> Parts:
    if isinstance(value, tuple):
        yield from ((str(place), item) for place, item in enumerate(value))
    elif value.name == "collections.OrderedDict":  # Its state is the versions of a state dict's modules.
        yield from entries_of(value)
    elif value.name != REFERENCE:
        yield from _parts(value.arguments)
        yield from entries_of(value)
        yield from ((str(place), item) for place, item in enumerate(value.items))
        if value.state is not None:
            yield "", value.state
