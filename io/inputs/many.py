"""Many samples for one model: the files of a folder, or an array with more rows than the model's batch."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path

from netloupe.engine import InputError, Model
from netloupe.engine.arrays import Array
from netloupe.engine.model.graph import UNKNOWN
from netloupe.engine.running.program import graph_of
from netloupe.io.errors import FormatError, about, listed
from netloupe.io.inputs import INPUT_SUFFIXES, is_many
from netloupe.io.inputs.feeds import Feeds
from netloupe.io.inputs.listing import files_below, stem_of


@dataclass(frozen=True)
class Samples:
    names: list[str]
    inputs: Callable[[int], dict[str, Array]]
    files: list[Path]


def many_samples(model: Model, feeds: Feeds) -> Samples | None:
    """None if the feeds are a single sample, or a batch that the model takes whole."""
    folders = {name: each.path for name, each in feeds.sources.items() if each.path and is_many(each.path)}
    return _of_folders(model, feeds, folders) if folders else _of_rows(model, feeds)


def _of_folders(model: Model, feeds: Feeds, folders: dict[str, Path]) -> Samples:
    """The files of several inputs' folders go together by their names."""
    graph, files = graph_of(model), {name: _listed(folder) for name, folder in folders.items()}
    cases = list(dict.fromkeys(case for each in files.values() for case in each))
    for name, found in files.items():
        if lacking := [case for case in cases if case not in found]:
            raise FormatError(f"it has no file for {listed(lacking)}, as another input's folder has", folders[name])

    def inputs(number: int) -> dict[str, Array]:
        fed = feeds.with_files(graph, {name: found[cases[number]] for name, found in files.items()})
        return {name: sample.array for name, sample in replace(fed, sizes=feeds.sizes).samples(model).items()}

    first, root = next(iter(files.values())), next(iter(folders.values()))
    names = [first[case].relative_to(root).as_posix() for case in cases]
    return Samples(names, inputs, [path for found in files.values() for path in found.values()])


def _listed(folder: Path) -> dict[str, Path]:
    """By their paths inside it, less the suffix."""
    files: dict[str, Path] = {}
    with about(folder):
        for path in files_below(folder):
            inside = path.relative_to(folder)
            if not (path.is_dir() or path.name.lower().endswith(INPUT_SUFFIXES)):
                raise FormatError(f"'{inside}' is not a sample that Netloupe can read. Move it out")
            case = inside if path.is_dir() else inside.parent / stem_of(inside)
            if (other := files.setdefault(case.as_posix(), path)) != path:
                raise FormatError(f"'{other.name}' and '{path.name}' go by the same name. Rename one")
        if not files:
            raise FormatError("it holds no samples")
    return files


def _of_rows(model: Model, feeds: Feeds) -> Samples | None:
    graph = graph_of(model)
    fixed = {name: shape for name in graph.inputs if (shape := graph.types.get(name, UNKNOWN).shape)}
    files = [each.path for each in feeds.sources.values() if each.path]
    if not any(each.suffix.lower() in (".npy", ".npz") for each in files):
        return None
    if len(sizes := {shape[0] for shape in fixed.values()}) != 1 or len(fixed) < len(graph.inputs):
        return None
    if not isinstance(size := sizes.pop(), int) or not size:
        return None
    types = {name: replace(graph.types[name], shape=("samples", *shape[1:])) for name, shape in fixed.items()}
    try:
        whole = feeds.samples(Model(replace(graph, types={**graph.types, **types}), model.tensors))
    except InputError:
        return None  # The same fault shows when the feeds are read as one sample, and is told better there.
    counts = {len(sample.array) for sample in whole.values()}
    if len(counts) > 1 or (count := counts.pop()) <= size or count % size:
        return None
    names = [f"row {at}" if size == 1 else f"rows {at} to {at + size - 1}" for at in range(0, count, size)]
    return Samples(names, lambda n: {name: each.array[n * size :][:size] for name, each in whole.items()}, [])
