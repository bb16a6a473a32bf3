"""From one or two files to a `Model`."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, replace
from os import PathLike
from pathlib import Path

from netloupe.engine import Graph, Model, Tensor, ValueType
from netloupe.engine.model.graph import GraphSource
from netloupe.engine.model.model import Shelf
from netloupe.io.binding import AdaptedTensor, binding_notes, bound, near_names
from netloupe.io.errors import FormatError, about, listed
from netloupe.io.files import MappedTensor
from netloupe.io.format import Contents, Format
from netloupe.io.formats import format_named, format_of
from netloupe.io.keys import NoSuchKey, keys_in, split_key, under_key
from netloupe.io.recovery import recover
from netloupe.io.samples.choices import as_opened, recalled
from netloupe.io.stamps import Stamp, stamp_of


@dataclass(frozen=True)
class SourceFile:
    path: Path
    format: Format
    contents: Contents
    stamps: Mapping[Path, Stamp]
    """Of this file and its data files, when they were read."""


@dataclass(frozen=True)
class Origin:
    """The files that a model was opened from."""

    model: SourceFile
    weights: SourceFile | None


def load(path: str | PathLike[str], weights: str | PathLike[str] | None = None, key: str | None = None) -> Model:
    """Open a model or a bare checkpoint, by its content. `weights` is a file of any format, bound by name.

    `key` picks the tensors called `__key__[name]` or `key.name` from the weights, or from a bare checkpoint.
    """
    main = _read(Path(path))
    companions = [] if weights else _companions(main)
    weights = companions[0] if companions else weights
    extra = _read(Path(weights)) if weights else None
    if key and not extra:
        main = _alone_under(key, main)
    own, offered = main.contents.tensors, extra.contents.tensors if extra else {}
    if key and extra:
        offered = {**extra.contents.as_stored().tensors, **_under(key, extra).contents.tensors}
    with about(main.path):
        graph = main.contents.graph
        if isinstance(graph, GraphSource):
            graph = format_named(graph.format).lower(graph.document(), {**own, **offered})
    wanted = _wanted(graph, main)
    if key and extra:
        extra = _under(key, extra, wanted)
        offered = extra.contents.tensors
    if extra and own and not wanted.keys() & offered.keys():
        reason = f"none of its tensors has a name that {main.path.name} uses, such as {listed(list(wanted), 2)}."
        raise FormatError(reason + near_names(list(wanted), list(offered)), extra.path)

    tensors: dict[str, Tensor] = dict(own)
    tensors |= bound({name: own[name] for name in own if name not in offered}, wanted, main.path)
    if extra:
        # A file that is only a graph shows the whole of its weights file; any other takes what it has a place for.
        tensors |= bound({name: offered[name] for name in offered if name in wanted or not own}, wanted, extra.path)
    notes = binding_notes(list(wanted), tensors, list(offered), extra.path if extra else None)
    if others := [each.name for each in companions if not each.samefile(companions[0])]:
        notes.append(f"The weights are those of {companions[0].name}. Others lie beside it: {listed(others)}.")
    settings = as_opened(main.contents.settings, main.path)
    notes += recalled(graph, settings)[1]
    return Model(
        graph,
        tensors,
        format=main.format.name,
        path=main.path,
        training=(extra if extra and not own else main).contents.training,
        notes=(*main.contents.notes, *(extra.contents.notes if extra else ()), *notes),
        origin=Origin(main, extra),
        settings=settings,
        shelf=_adapted((extra if extra and not main.format.keeps_shelf else main).contents.shelf, tensors),
    )


def _read(path: Path) -> SourceFile:
    with about(path):
        recover(path)
        format = format_of(path)
        stamp, interrupted = stamp_of(target := path.resolve()), Path(f"{target}-journal").exists()
        contents = format.read(path)
        files = {tensor.file.path for tensor in contents.tensors.values() if isinstance(tensor, MappedTensor)}
        stamps = {file.resolve(): stamp_of(file) for file in files}
        # Reading has rolled back an interrupted write.
        stamps[target] = stamp_of(target) if interrupted else stamp
        return SourceFile(path.absolute(), format, contents, stamps)


def _adapted(shelf: Shelf, tensors: Mapping[str, Tensor]) -> Shelf:
    """What a snapshot shares with the file, it shares with the model."""
    forms = {tensor.base: tensor for tensor in tensors.values() if isinstance(tensor, AdaptedTensor)}
    snapshots = {
        title: replace(snapshot, tensors={name: forms.get(each, each) for name, each in snapshot.tensors.items()})
        for title, snapshot in shelf.snapshots.items()
    }
    return replace(shelf, snapshots=snapshots)


def _under(key: str, source: SourceFile, wanted: Collection[str] = ()) -> SourceFile:
    """The file as its tensors under the key, and any others that a model asks for by their whole names."""
    contents = source.contents.as_stored()
    with about(source.path):
        keyed = under_key(contents.tensors, key)
    names = {stored if stored in wanted and name not in wanted else name: stored for name, stored in keyed.items()}
    taken = set(names.values())
    outsiders = [name for name in wanted if name in contents.tensors and name not in names and name not in taken]
    contents = contents.picked(names | {name: name for name in outsiders})
    notes = [f"Bound by their whole names, though not under the key '{key}': {listed(outsiders)}."] if outsiders else []
    if contents.left_out:
        notes.append(f"Left out, as they are not under the key '{key}': {listed(list(contents.left_out), 3)}.")
    return replace(source, contents=replace(contents, notes=(*contents.notes, *notes), key=key))


def _alone_under(key: str, source: SourceFile) -> SourceFile:
    if source.contents.graph is None:
        return _under(key, source)
    if key not in {split_key(name)[0] for name in source.contents.as_stored().tensors}:
        raise NoSuchKey(f"it has no weights under the key '{key}'. Leave the key out, or give weights", source.path)
    return source


def keys_on_offer(model: Model) -> list[str]:
    """The keys that the model's file of weights, or the bare checkpoint, could be opened with."""
    if not isinstance(origin := model.origin, Origin) or (model.graph and not origin.weights):
        return []
    return keys_in((origin.weights or origin.model).contents.as_stored().tensors)


def _companions(source: SourceFile) -> list[Path]:
    """The files of weights that lie beside a graph, the likeliest first."""
    if source.format.weights_suffix is None:
        return []
    graphs = source.path, source.path.resolve()
    beside = ([each for each in source.format.weights_beside(graph) if each.is_file()] for graph in graphs)
    return [path for path in next(filter(None, beside), []) if path not in graphs]


def _wanted(graph: Graph | None, source: SourceFile) -> dict[str, ValueType]:
    """The type of every tensor that the model has a place for."""
    wanted = {name: ValueType(tensor.dtype, tensor.shape) for name, tensor in source.contents.tensors.items()}
    if graph:
        wanted |= {name: graph.types.get(name, ValueType()) for name in graph.weights}
    return wanted
