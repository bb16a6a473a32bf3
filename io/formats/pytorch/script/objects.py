"""The module and the constants of a document, as the interpreter's values."""

from collections.abc import Iterator
from typing import Any

from netloupe.io.errors import FETCH_AGAIN, FormatError
from netloupe.io.formats.pytorch.script import limits
from netloupe.io.formats.pytorch.script.code import Class
from netloupe.io.formats.pytorch.script.interpreter import Interpreter
from netloupe.io.formats.pytorch.script.values import CPU, Boxed, Closure, EnumMember, Instance, Stop, Weight


class Objects:
    def __init__(self, interpreter: Interpreter) -> None:
        self._interpreter = interpreter

    def value(self, data: Any, path: tuple[str, ...] = ()) -> Any:
        """What cannot be read is a `Stop`, for the code that reads it."""
        limits.check_objects(0, len(path))
        match data:
            case None | int() | str():
                return data
            case {"tensor": str(name)}:
                return Weight(name)
            case {"float": str(text)}:
                return float(text)
            case {"number": number}:
                return Boxed(self.value(number, (*path, "")))
            case {"list": list(items)}:
                return list(self._items(items, path))
            case {"tuple": list(items)}:
                return tuple(self._items(items, path))
            case {"dict": list(pairs)}:
                keys = [key if isinstance(key, int | str) else float(key["float"]) for key, _ in pairs]
                return dict(zip(keys, self._items([each for _, each in pairs], path), strict=True))
            case {"device": _}:
                return CPU
            case {"enum": str(name), "value": held}:
                return self._member(self._class(name), self.value(held, (*path, "")))
            case {"object": str(name), "attributes": dict(attributes)}:
                kind = self._class(name)
                made = Instance(kind, path if kind.base == "Module" else None)
                for key, each in attributes.items():
                    found = self.value(each, (*path, key))
                    made.attributes[key] = self._interpreter.as_declared(found, kind.fields.get(key))
                return made
            case {"object": str(name), "state": state}:
                return self._restored(self._class(name), self.value(state, (*path, "")), path)
            case {"unread": str(name)}:
                return Stop("GetAttr", f"it reads '{name}', which is of a kind that Netloupe does not read")
        raise FormatError(f"its module cannot be read. {FETCH_AGAIN}")

    def _items(self, items: list[Any], path: tuple[str, ...]) -> Iterator[Any]:
        return (self.value(each, (*path, str(place))) for place, each in enumerate(items))

    def _class(self, name: str) -> Class:
        """One that is written in C++ has no code."""
        return self._interpreter.code.class_named(name) or Class(name)

    def _member(self, kind: Class, value: Any) -> EnumMember:
        names = (name for name, each in kind.constants.items() if self._interpreter.value(each, {}) == value)
        return EnumMember(next(names, ""), value)

    def _restored(self, kind: Class, state: Any, path: tuple[str, ...]) -> Any:
        made = Instance(kind, path if kind.base == "Module" else None)
        try:
            if "__setstate__" in kind.methods:
                self._interpreter.call(Closure(kind.methods["__setstate__"], made), [state])
        except Stop as stop:
            return stop
        return made
