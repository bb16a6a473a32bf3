"""Reading a pickle without running it. Whatever it would import, call or build is only written down."""

import pickletools
import warnings
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, BinaryIO

from netloupe.io.errors import FETCH_AGAIN, FormatError

REFERENCE = "persistent reference"
CONSTANTS = {"NONE": None, "NEWTRUE": True, "NEWFALSE": False, "EMPTY_TUPLE": ()}
KINDS = ("INT", "LONG", "FLOAT", "STRING", "UNICODE", "BYTES", "BYTEARRAY")
LITERALS = {op.name for op in pickletools.opcodes if any(kind in op.name for kind in KINDS)}
LITERALS -= {"LONG_BINPUT", "LONG_BINGET"}


@dataclass(eq=False, repr=False)
class Inert:
    """A placeholder for a class, a call, a list or a dict. Keys are not hashed: a crafted one would never finish."""

    name: str
    arguments: tuple[Any, ...] = ()
    state: Any = None
    items: list[Any] = field(default_factory=list)
    entries: list[tuple[Any, Any]] = field(default_factory=list)
    made_by: tuple[str, Any] = ("", None)
    """The opcode, with the callee or the module and name, so that it can be written again."""


def read(stream: BinaryIO, references: list[Any], known: Mapping[str, Any] = {}) -> Any:
    """The stream's next pickle. Its persistent references are added to `references`, unless they are `known`."""
    machine = _Machine(references, known)
    try:
        with warnings.catch_warnings(action="ignore"):
            for opcode, argument, _ in pickletools.genops(stream):
                machine.do(opcode.name, argument)
        return machine.stack.pop()
    except (ValueError, IndexError, KeyError, AttributeError, TypeError, OverflowError, MemoryError) as error:
        raise FormatError(f"its pickle cannot be read. {FETCH_AGAIN}") from error


class _Machine:
    def __init__(self, references: list[Any], known: Mapping[str, Any]) -> None:
        self.stack: list[Any] = []
        self._marks: list[int] = []
        self._memo: dict[int, Any] = {}
        self._references, self._known = references, known

    def _take(self, count: int | None = None) -> list[Any]:
        """The last so many, or all since the mark."""
        start = self._marks.pop() if count is None else len(self.stack) - count
        if start < 0:
            raise IndexError
        taken, self.stack[start:] = self.stack[start:], []
        return taken

    def do(self, op: str, argument: Any) -> None:
        stack = self.stack
        match op:
            case _ if op in LITERALS:
                stack.append(argument)
            case "PROTO" | "FRAME" | "STOP":
                pass
            case "MARK":
                self._marks.append(len(stack))
            case "POP" | "POP_MARK":
                self._take(1 if op == "POP" else None)
            case "DUP":
                stack.append(stack[-1])
            case "PUT" | "BINPUT" | "LONG_BINPUT" | "MEMOIZE":
                self._memo[len(self._memo) if op == "MEMOIZE" else argument] = stack[-1]
            case "GET" | "BINGET" | "LONG_BINGET":
                stack.append(self._memo[argument])
            case "TUPLE" | "TUPLE1" | "TUPLE2" | "TUPLE3":
                stack.append(tuple(self._take(None if op == "TUPLE" else int(op[-1]))))
            case "EMPTY_LIST" | "EMPTY_DICT" | "EMPTY_SET":
                stack.append(Inert("container", made_by=(op, None)))
            case "LIST" | "FROZENSET":
                stack.append(Inert("container", items=self._take(), made_by=(op, None)))
            case "APPEND" | "APPENDS" | "ADDITEMS":
                items = self._take(1 if op == "APPEND" else None)
                stack[-1].items += items
            case "SETITEM" | "SETITEMS" | "DICT":
                flat = self._take(2 if op == "SETITEM" else None)
                stack += [Inert("container")] * (op == "DICT")
                stack[-1].entries += zip(flat[::2], flat[1::2], strict=True)
            case "GLOBAL":
                stack.append(Inert(argument.replace(" ", "."), made_by=(op, argument.split(" "))))
            case "STACK_GLOBAL":
                stack.append(Inert(".".join(parts := self._take(2)), made_by=("GLOBAL", parts)))
            case "REDUCE" | "NEWOBJ" | "NEWOBJ_EX":
                callee, arguments, *_ = self._take(3 if op == "NEWOBJ_EX" else 2)
                stack.append(
                    Inert(
                        callee.name, arguments if isinstance(arguments, tuple) else (arguments,), made_by=(op, callee)
                    )
                )
            case "INST":
                stack.append(Inert(argument.replace(" ", "."), tuple(self._take())))
            case "OBJ":
                callee, *arguments = self._take()
                stack.append(Inert(callee.name, tuple(arguments)))
            case "BUILD":
                state = stack.pop()
                stack[-1].state = state
            case "BINPERSID" if self._known and type(stack[-1]) in (str, int) and str(stack[-1]) in self._known:
                stack.append(self._known[str(stack.pop())])
            case "BINPERSID":
                self._references.append(stack.pop())
                stack.append(Inert(REFERENCE, (self._references[-1],), made_by=(op, None)))
            case _ if op in CONSTANTS:
                stack.append(CONSTANTS[op])
            case _:
                raise ValueError(op)
