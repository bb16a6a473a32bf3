"""From one or two files to a `Model`."""

from dataclasses import dataclass
from os import PathLike
from pathlib import Path

from netloupe.engine import Graph, GraphSource, Model, Tensor, ValueType
from netloupe.io.binding import binding_notes, bound
from netloupe.io.errors import FormatError, about, listed
from netloupe.io.format import Contents, Format
from netloupe.io.formats import format_named, format_of


@dataclass(frozen=True)
class SourceFile:
    path: Path
    format: Format
    contents: Contents


@dataclass(frozen=True)
class Origin:
    """The files that a model was opened from."""

    model: SourceFile
    weights: SourceFile | None


def load(path: str | PathLike[str], weights: str | PathLike[str] | None = None) -> Model:
    """Open a model or a bare checkpoint, by its content. `weights` is a file of any format, bound by name."""
    main = _read(Path(path))
    weights = weights or _companion(main)
    extra = _read(Path(weights)) if weights else None
    own, offered = main.contents.tensors, extra.contents.tensors if extra else {}
    with about(main.path):
        graph = main.contents.graph
        if isinstance(graph, GraphSource):
            graph = format_named(graph.format).lower(graph.document(), {**own, **offered})
    wanted = _wanted(graph, main)
    if extra and own and not wanted.keys() & offered.keys():
        raise FormatError(
            f"none of its tensors has a name that {main.path.name} uses, such as {listed(list(wanted), 2)}", extra.path
        )

    # A file that is only a graph shows the whole of its weights file; any other takes what it has a place for.
    tensors: dict[str, Tensor] = {**own, **{name: offered[name] for name in offered if name in wanted or not own}}
    for name in filter(tensors.__contains__, wanted):
        tensors[name] = bound(name, tensors[name], wanted[name], extra.path if extra and name in offered else main.path)
    notes = binding_notes(list(wanted), tensors, list(offered), extra.path if extra else None)
    return Model(
        graph,
        tensors,
        format=main.format.name,
        path=main.path,
        training=(extra if extra and not own else main).contents.training,
        notes=(*main.contents.notes, *(extra.contents.notes if extra else ()), *notes),
        origin=Origin(main, extra),
    )


def _read(path: Path) -> SourceFile:
    with about(path):
        format = format_of(path)
        return SourceFile(path.absolute(), format, format.read(path))


def _companion(source: SourceFile) -> Path | None:
    if (suffix := source.format.weights_suffix) is None:
        return None
    graphs = source.path, source.path.resolve()
    candidates = (graph.with_suffix(ending) for graph in graphs for ending in (suffix, suffix.upper()))
    return next((path for path in candidates if path not in graphs and path.is_file()), None)


def _wanted(graph: Graph | None, source: SourceFile) -> dict[str, ValueType]:
    """The type of every tensor that the model has a place for."""
    wanted = {name: ValueType(tensor.dtype, tensor.shape) for name, tensor in source.contents.tensors.items()}
    if graph:
        wanted |= {name: graph.types.get(name, ValueType()) for name in graph.weights}
    return wanted
