"""Writing an inert pickle out again, as the calls and containers that it was."""

import io
import pickle
import struct
from typing import Any

from netloupe.io.formats.pytorch.pickles import REFERENCE, Inert

CALLS = {"REDUCE": pickle.REDUCE, "NEWOBJ": pickle.NEWOBJ}
CONTAINERS = {"EMPTY_LIST": pickle.EMPTY_LIST, "EMPTY_DICT": pickle.EMPTY_DICT, "EMPTY_SET": pickle.EMPTY_SET}


class CannotPickle(Exception):
    """It was made by an opcode that `torch.save` does not write by default."""


def named(name: str) -> Inert:
    module, _, short = name.rpartition(".")
    return Inert(name, made_by=("GLOBAL", (module, short)))


def call(name: str, *arguments: Any) -> Inert:
    return Inert(name, arguments, made_by=("REDUCE", named(name)))


def reference(*parts: Any) -> Inert:
    return Inert(REFERENCE, (parts,), made_by=("BINPERSID", None))


def pickled(value: Any, protocol: int = 2) -> tuple[bytes, set[str]]:
    """The pickle, and the keys of its storages. Its opcodes are those that `weights_only` takes, where they will do."""
    writer = _Writer()
    writer.write(value)
    return pickle.PROTO + bytes([protocol]) + writer.stream.getvalue() + pickle.STOP, writer.keys


class _Writer:
    def __init__(self) -> None:
        self.stream, self._memo = io.BytesIO(), dict[int, bytes]()
        self.keys, self._count = set[str](), 0

    def write(self, value: Any) -> None:
        if place := self._memo.get(id(value)):
            self.stream.write(pickle.LONG_BINGET + place)
        elif isinstance(value, Inert):
            self._make(value)
            self._remember(value)
            if value.items and value.made_by[0] != "FROZENSET":
                self._marked(value.items, pickle.ADDITEMS if value.made_by[0] == "EMPTY_SET" else pickle.APPENDS)
            if value.entries:
                self._marked([part for entry in value.entries for part in entry], pickle.SETITEMS)
            if value.state is not None:
                self.write(value.state)
                self.stream.write(pickle.BUILD)
        elif isinstance(value, tuple):
            self._marked(value, pickle.TUPLE)
            self._remember(value)
        else:
            pickler = pickle.Pickler(literal := io.BytesIO(), 3)
            pickler.fast = True  # Without a memo of its own.
            pickler.dump(value)
            self.stream.write(literal.getvalue()[2:-1])
            if isinstance(value, str | bytes | bytearray):
                self._remember(value)

    def _make(self, value: Inert) -> None:
        match value.made_by:
            case "GLOBAL", (str(module), str(name)) if "\n" not in module + name:
                self.stream.write(pickle.GLOBAL + f"{module}\n{name}\n".encode())
            case op, callee if op in CALLS:
                self.write(callee)
                self.write(value.arguments)
                self.stream.write(CALLS[op])
            case "BINPERSID", _:
                match value.arguments[0]:
                    case ("storage", _, str(key), *_):
                        self.keys.add(key)
                self.write(value.arguments[0])
                self.stream.write(pickle.BINPERSID)
            case "FROZENSET", _:
                self._marked(value.items, pickle.FROZENSET)
            case op, _ if op in CONTAINERS:
                self.stream.write(CONTAINERS[op])
            case _:
                raise CannotPickle

    def _marked(self, parts: list[Any] | tuple[Any, ...], closing: bytes) -> None:
        self.stream.write(pickle.MARK)
        for part in parts:
            self.write(part)
        self.stream.write(closing)

    def _remember(self, value: Any) -> None:
        self._memo[id(value)] = place = struct.pack("<I", self._count)
        self._count += 1
        self.stream.write(pickle.LONG_BINPUT + place)
