"""Finding the tensors in what was saved, and naming each by the dotted path to it."""

from collections.abc import Iterator, Mapping
from typing import Any

from netloupe.engine import Tensor
from netloupe.io.binary.archives import Member
from netloupe.io.errors import FormatError, listed
from netloupe.io.format import Contents
from netloupe.io.formats.pytorch.pickles import Inert
from netloupe.io.formats.pytorch.tensors import is_tensor, rebuilt
from netloupe.io.lowering.names import UniqueNames

MAX_VISITS = 2_000_000
MAX_NAME = 2000
UNSPOKEN = ("_parameters", "_buffers", "_modules")
"""A whole pickled module keeps its parts in these. Without them, its names are those of its state dict."""


def contents_of(saved: Any, storages: Mapping[str, Member]) -> Contents:
    tensors, skipped, names, visits = dict[str, Tensor](), list[str](), UniqueNames(), 0
    around = set[int]()

    def visit(path: str, value: Any) -> None:
        nonlocal visits
        if (visits := visits + 1) > MAX_VISITS or len(path) > MAX_NAME:
            raise FormatError(
                f"a checkpoint may hold at most {MAX_VISITS:,} objects, and names of {MAX_NAME:,} characters"
            )
        if isinstance(value, Inert) and is_tensor(value):
            name = names.fresh(path or "tensor")
            if tensor := rebuilt(name, value, storages):
                tensors[name] = tensor
            else:
                skipped.append(name)
        elif isinstance(value, Inert | tuple) and id(value) not in around:
            around.add(id(value))
            for key, part in _parts(value):
                visit(f"{path}.{key}" if path and key else path or key, part)
            around.remove(id(value))

    visit("", saved)
    if not tensors:
        raise FormatError("this PyTorch file holds no tensors that Netloupe can read")
    what = "they are sparse, NumPy arrays, or of another kind that Netloupe does not read"
    notes = (f"Not listed, as {what}: {listed(skipped)}.",) if skipped else ()
    return Contents(tensors, notes=notes, unlisted=tuple(skipped))


def _parts(value: Inert | tuple[Any, ...]) -> Iterator[tuple[str, Any]]:
    if isinstance(value, tuple):
        yield from ((str(place), item) for place, item in enumerate(value))
        return
    entries = value.entries
    match value.name, *value.arguments:
        case ("collections.OrderedDict", Inert(items=pairs)):  # As Python 2 pickled it.
            entries = [tuple(pair.items) for pair in pairs if isinstance(pair, Inert) and len(pair.items) == 2]
        case _:
            yield "", value.arguments
    for place, (key, part) in enumerate(entries):
        spelled = key if isinstance(key, str) else str(key if type(key) is int and abs(key) < 1 << 64 else place)
        yield "" if spelled in UNSPOKEN else spelled, part
    yield from ((str(place), item) for place, item in enumerate(value.items))
    yield "", value.state
