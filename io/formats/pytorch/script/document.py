"""A TorchScript archive as JSON data, which is all that its graph is made from, and as tensors.

    {"version": 10, "code": {module: text}, "module": value, "constants": [value], "examples": [type],
     "state": {key of the state dict: tensor's name}, "parameters": [name]}

A value is null, a truth value, an integer, text, or an object with one of the keys that `_Encoder.value` gives.
"""

from collections.abc import Iterator, Mapping
from itertools import count
from typing import Any

from netloupe.engine import Tensor
from netloupe.engine.model.names import UniqueNames
from netloupe.io.binary.archives import Member
from netloupe.io.errors import FETCH_AGAIN, FormatError
from netloupe.io.formats.pytorch.archive import Archive
from netloupe.io.formats.pytorch.pickles import REFERENCE, Inert
from netloupe.io.formats.pytorch.script import limits
from netloupe.io.formats.pytorch.script.code import ROOT, Code, dotted_head
from netloupe.io.formats.pytorch.tensors import element_type, is_tensor, rebuilt
from netloupe.io.formats.pytorch.views import StorageView


def read_document(archive: Archive) -> tuple[dict[str, Any], dict[str, Tensor], list[str]]:
    """With the tensors, and the names of those that cannot be read."""
    sources = _sources(archive)
    encoder = _Encoder(Code(sources))
    module, storages = archive.saved()
    if not _is_object(module):
        raise FormatError(f"it holds no TorchScript module. {FETCH_AGAIN}")
    state, learned = {}, dict[str, bool]()
    for key, call, is_parameter in encoder.state_dict("", module, 0):
        if name := encoder.value(key, call, storages, 0).get("tensor"):
            state[key] = name
            if is_parameter:
                learned[name] = learned.get(name, False) or call.arguments[4:5] != (False,)
    document = {
        "version": _version(archive),
        "code": sources,
        "module": encoder.value("", module, storages, 0),
        "constants": encoder.constants(*archive.saved("constants")),
        "examples": _examples(archive),
        "state": state,
        # If none needs a gradient, that says how the model was exported, and not what it has learned.
        "parameters": [name for name in learned if learned[name]] or list(learned),
    }
    return document, encoder.tensors, encoder.unlisted


def _sources(archive: Archive) -> dict[str, str]:
    records = {name: each for name, each in archive.records.items() if name.startswith("code/") and name[-3:] == ".py"}
    limits.check_code(sum(each.size for each in records.values()))
    return {name[5:-3].replace("/", "."): bytes(each.read()).decode(errors="replace") for name, each in records.items()}


def _version(archive: Archive) -> int:
    record = archive.records.get(".data/version") or archive.record("version")
    if not (text := bytes(record.read(8)).strip()).isdigit():
        raise FormatError(f"its version is no number. {FETCH_AGAIN}")
    return int(text)


def _examples(archive: Archive) -> list[Any]:
    """The arguments that `forward` was traced with. A tensor is its type and rank, as in `float32 4`."""
    visits = count()

    def described(value: Any, depth: int) -> Any:
        limits.check_objects(next(visits), depth)
        match _untagged(value):
            case Inert(_, (Inert(kind, (("storage", Inert(storage), *_),)), _, tuple(shape), *_)) if kind == REFERENCE:
                return f"{element_type(storage)} {len(shape)}"
            case Inert("container", entries=[_, *_] as pairs):
                return {key: described(each, depth + 1) for key, each in pairs if isinstance(key, str)}
            case Inert("container", items=items) | tuple(items):
                return [described(each, depth + 1) for each in items]
        return None

    methods = described(archive.saved("traced_inputs")[0], 0) if "traced_inputs.pkl" in archive.records else None
    return found if isinstance(methods, dict) and isinstance(found := methods.get("forward"), list) else []


def _untagged(value: Any) -> Any:
    """Lists and dictionaries pass through functions that only note their type."""
    is_tagged = isinstance(value, Inert) and value.name.startswith("torch.jit._pickle.") and value.arguments
    return value.arguments[0] if is_tagged else value


def _is_object(value: Any) -> bool:
    return isinstance(value, Inert) and value.name.startswith(f"{ROOT}.")


def _attributes(value: Inert) -> dict[str, Any] | None:
    """None if the class has a `__getstate__`."""
    if not (isinstance(value.state, Inert) and value.state.name == "container" and not value.state.items):
        return None
    return {name: each for name, each in value.state.entries if isinstance(name, str)}


class _Encoder:
    def __init__(self, code: Code) -> None:
        self.tensors: dict[str, Tensor] = {}
        self.unlisted: list[str] = []
        self._code, self._names, self._visits = code, UniqueNames(), 0
        self._known: dict[object, str] = {}

    def _visit(self, path: str, depth: int) -> None:
        self._visits += 1
        limits.check_objects(self._visits, depth, path)

    def state_dict(self, prefix: str, module: Inert, depth: int) -> Iterator[tuple[str, Inert, bool]]:
        """In PyTorch's order, each with whether it is a parameter."""
        self._visit(prefix, depth)
        kind, attributes = self._code.class_named(module.name), _attributes(module) or {}
        for listing in ("__parameters__", "__buffers__"):
            for name in kind.names(listing) if kind else ():
                self._visit(prefix, depth)
                if isinstance(call := attributes.get(name), Inert) and is_tensor(call):
                    yield prefix + name, call, listing == "__parameters__"
        for name, each in attributes.items():
            self._visit(prefix, depth)
            if _is_object(each):
                yield from self.state_dict(f"{prefix}{name}.", each, depth + 1)

    def constants(self, saved: Any, storages: Mapping[str, Member]) -> list[Any]:
        """Tracing turns Python's numbers into tensors without axes. They are part of the code, and no weights."""
        found = []
        for place, each in enumerate(saved if isinstance(saved, tuple) else ()):
            tensor = rebuilt(name := f"CONSTANTS.c{place}", each, storages)
            if tensor and not tensor.shape and tensor.dtype.name in ("int64", "float64"):
                found.append({"number": self.value(name, tensor.read().item(), storages, 0)})
            else:
                found.append(self.value(name, each, storages, 0))
        return found

    def value(self, path: str, value: Any, storages: Mapping[str, Member], depth: int, declared: str = "") -> Any:
        """`declared` is the head of its type, which alone tells an empty dictionary from an empty list."""
        self._visit(path, depth)

        def part(key: object, each: Any, declared: str = "") -> Any:
            return self.value(f"{path}.{key}".removeprefix("."), each, storages, depth + 1, declared)

        match value:
            case None | str():
                return value
            case int() if abs(value) <= 1 << 63:
                return value
            case float():
                return {"float": repr(value)}
            case tuple():
                return {"tuple": [part(place, each) for place, each in enumerate(value)]}
            case Inert(_, (inner, *tag)) if _untagged(value) is not value:
                is_dict = bool(tag) and isinstance(tag[0], str) and tag[0].startswith("Dict")
                return self.value(path, inner, storages, depth + 1, "Dict" * is_dict)
            case Inert("container") if value.entries or declared == "Dict":
                pairs = [(part("key", key), each) for key, each in value.entries]
                return {
                    "dict": [[key, part(key if isinstance(key, str | int) else "item", each)] for key, each in pairs]
                }
            case Inert("container"):
                return {"list": [part(place, each) for place, each in enumerate(value.items)]}
            case Inert("torch.device"):
                return {"device": "cpu"}
            case Inert() if is_tensor(value):
                return self._tensor(path, value, storages)
            case Inert(name) if _is_object(value):
                kind = self._code.class_named(name)
                if kind and kind.base == "Enum" and value.arguments:
                    return {"enum": name, "value": part("value", value.arguments[0])}
                if (attributes := _attributes(value)) is None or (kind and "__setstate__" in kind.methods):
                    return {"object": name, "state": part("state", value.state)}
                types = kind.fields if kind else {}
                parts = {key: part(key, each, dotted_head(types.get(key))) for key, each in attributes.items()}
                return {"object": name, "attributes": parts}
        return {"unread": path}

    def _tensor(self, path: str, call: Inert, storages: Mapping[str, Member]) -> dict[str, str]:
        tensor = rebuilt(path, call, storages)
        identity = tensor.identity if isinstance(tensor, StorageView) else call
        if identity not in self._known:
            self._known[identity] = name = self._names.fresh(path)
            if tensor:
                self.tensors[name] = tensor
            else:
                self.unlisted.append(name)
        return {"tensor" if tensor else "unread": self._known[identity]}
