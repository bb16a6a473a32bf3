"""From one or two files to a `Model`."""

from collections.abc import Collection, Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from os import PathLike
from pathlib import Path

from netloupe.engine import EditError, Graph, Model, Tensor, ValueType
from netloupe.engine.model.graph import GraphEdit, GraphSource
from netloupe.engine.model.model import SavedItems
from netloupe.engine.model.tensors import patches_of
from netloupe.engine.plugins import load_plugins
from netloupe.io.binary.probe import Probe
from netloupe.io.binary.stamps import OpenFile, Stamp, Status, collecting_files, stamps_of, status_of
from netloupe.io.errors import FormatError, about, listed
from netloupe.io.format import Contents, Format, with_snapshot_tensors
from netloupe.io.formats.hugging_face.configuration import with_configuration
from netloupe.io.formats.nnunet.checkpoints import is_checkpoint
from netloupe.io.formats.onnx import Onnx
from netloupe.io.formats.pytorch import PyTorch
from netloupe.io.formats.pytorch.aliases import Aliases
from netloupe.io.formats.registry import blaming, format_named, format_of
from netloupe.io.inputs.remembering import recalled
from netloupe.io.loading.binding import AdaptedTensor, binding_notes, bound, check_unmixed, near_names
from netloupe.io.loading.keys import NoSuchKey, is_under, keys_in, split_key, under_key
from netloupe.io.loading.settings import as_opened, drop_unbound_folds
from netloupe.io.loading.state_dicts import constants_of, found_names, untied
from netloupe.io.staging.recovery import recover, recover_missing


@dataclass(frozen=True)
class SourceFile:
    path: Path
    format: Format
    contents: Contents
    statuses: Mapping[Path, Status]
    """Of this file and its data files, when they were read."""
    files: tuple[OpenFile, ...]


@dataclass(frozen=True)
class Origin:
    """The files that a model was opened from."""

    model: SourceFile
    weights: SourceFile | None
    stamps: Mapping[Path, Stamp]
    key: str | None
    partial: bool

    @property
    def sources(self) -> list[SourceFile]:
        return [self.model, self.weights] if self.weights else [self.model]


def origin_of(model: Model) -> Origin | None:
    return model.origin if isinstance(model.origin, Origin) else None


def sources_of(model: Model) -> list[SourceFile]:
    return origin.sources if (origin := origin_of(model)) else []


def load(
    path: str | PathLike[str],
    weights: str | PathLike[str] | None = None,
    key: str | None = None,
    *,
    partial: bool = False,
) -> Model:
    """Open a model or a bare checkpoint, by its content. `weights` is a file of any format, bound by name.

    `key` picks the tensors called `__key__[name]` or `key.name` from the weights, or from a bare checkpoint.
    Without it, a prefix such as `module.` is found if only one fits.
    Weights that fit only a part of the model are refused, unless `partial` says to bind those that match.
    """
    main = read_source(Path(path), as_tensors=bool(key and not weights))
    companions = [] if weights else _companions(main)
    weights = companions[0] if companions else weights
    extra = read_source(Path(weights), as_tensors=True) if weights else None
    if key and not extra:
        main = _alone_under(key, main)
    own, offered = main.contents.tensors, extra.contents.tensors if extra else {}
    if key and extra:
        offered = {**extra.contents.as_stored().tensors, **_under(key, extra).contents.tensors}
    with about(main.path):
        graph = main.contents.graph
        if isinstance(graph, GraphSource):
            graph = format_named(graph.format).lower(graph, {**own, **offered})
        graph = graph and _edited(graph, main.contents.graph_edits, main.path)
    wanted = _wanted(graph, main)
    found = []
    if extra and graph and not key and (match := found_names(graph, own, offered)):
        key, names = match
        extra = extra if names is None else replace(extra, contents=extra.contents.as_stored().picked(names))
        how = f"without the prefix '{key}.'" if key else "without regard to prefixes such as 'module.' and '_orig_mod.'"
        found = [f"The tensors of {extra.path.name} are bound {how}."]
    if key and extra:
        extra = _under(key, extra, wanted)
    if extra:
        extra = replace(extra, contents=untied(extra.contents, graph, extra.path, partial))
        offered = extra.contents.tensors
    if extra and own and not wanted.keys() & offered.keys():
        reason = f"none of its tensors has a name that {main.path.name} uses, such as {listed(list(wanted), 2)}."
        raise FormatError(reason + near_names(list(wanted), list(offered)), extra.path)
    if extra and own and graph and not partial:
        check_unmixed(graph, own, offered, extra.path)

    tensors: dict[str, Tensor] = dict(own)
    tensors |= bound({name: own[name] for name in own if name not in offered}, wanted, main.path)
    if extra:
        # A file that is only a graph shows the whole of its weights file; any other takes what it has a place for.
        tensors |= bound({name: offered[name] for name in offered if name in wanted or not own}, wanted, extra.path)
    settled = constants_of(graph, own) - offered.keys()
    learned = [name for name in wanted if name not in settled]
    notes = binding_notes(learned, tensors, list(offered), extra.path if extra else None)
    if others := [each.name for each in companions if not each.samefile(companions[0])]:
        notes.append(f"The weights are those of {companions[0].name}. Others lie beside it: {listed(others)}.")
    settings = as_opened(main.contents.settings, main.path)
    if extra and (others := drop_unbound_folds(settings, offered)):
        notes.append(f"{extra.path.name} has no weights for {listed(others)}, which are left out of segmenting.")
    notes += recalled(graph, settings)[1]
    sources = [main, extra] if extra else [main]
    return Model(
        graph,
        tensors,
        format=main.format.name,
        path=main.path,
        training=(extra if extra and not own else main).contents.training,
        notes=(*found, *main.contents.notes, *(extra.contents.notes if extra else ()), *notes, *load_plugins()),
        unlisted=() if graph else tuple(each for source in sources for each in source.contents.unlisted),
        origin=Origin(main, extra, _stamped(sources), key, partial),
        settings=settings,
        details={name: value for source in sources for name, value in source.contents.details.items()},
        aliases=aliases if (aliases := Aliases(own)).groups else None,
        saved_items=_adapted((extra if extra and not main.format.keeps_items else main).contents.saved_items, tensors),
    )


def reopened(model: Model) -> Model:
    """The model's files as they are now, with its edits made again as one, and with what it has not saved."""
    if not (origin := origin_of(model)):
        raise FormatError("this model was not opened from a file")
    new = load(origin.model.path, origin.weights.path if origin.weights else None, origin.key, partial=origin.partial)
    opened = model.opened.tensors
    successors = {tensor: new.tensors.get(name) for name, tensor in opened.items()}

    def carried(name: str, tensor: Tensor) -> Tensor:
        patches, root = list(patches_of(tensor)), tensor.root
        base = successors.get(root, root)
        if base is None or (patches and (base.shape, base.dtype) != (root.shape, root.dtype)):
            reason = f"its tensor '{name}' is gone, or has another shape or type, so the edits of that no longer apply"
            raise FormatError(reason, origin.sources[-1].path)
        for patch in reversed(patches):
            base = replace(patch, base=base)
        return base

    edits = {name: carried(name, each) for name, each in model.tensors.items() if each is not opened.get(name)}
    deleted = dict.fromkeys(opened.keys() - model.tensors.keys())
    graph = new.graph
    if graph and model.graph and model.opened.graph and model.graph.edits != model.opened.graph.edits:
        graph = _edited(graph, model.graph.edits, origin.model.path)
    if edits or deleted or graph is not new.graph:
        trained = None if model.training is model.opened.training else model.training
        new.commit("The edits from before the file changed", {**deleted, **edits}, trained, graph=graph)
    # A snapshot is kept as it is: if its values are gone, saying so is better than giving others.
    if unsaved := model.saved_items.since(model.items_on_disk):
        new.saved_items = SavedItems(
            {**new.runs, **unsaved.runs},
            {**new.snapshots, **unsaved.snapshots},
            {**new.evaluations, **unsaved.evaluations},
        )
    new.settings |= model.settings
    return new


def read_source(path: Path, *, as_tensors: bool = False) -> SourceFile:
    """`as_tensors` takes a checkpoint of nnU-Net for any other of PyTorch's, with all that it holds."""
    with about(path), collecting_files() as files:
        recover(path)
        recover_missing(path if path.is_dir() else path.parent)
        format, status = format_of(path), status_of(path.resolve())
        if as_tensors and format.has_folders and is_checkpoint(Probe(path)):
            format = format_named(PyTorch.name)
        with blaming(format):
            contents = format.read(path)
        if format.name == Onnx.name and not as_tensors:
            contents = with_configuration(contents, path)
        if isinstance(graph := contents.graph, GraphSource) and graph.format != format.name:
            with suppress(FormatError):  # It can still serve as weights. Lowering its graph says what is wrong.
                contents = format_named(graph.format).upgraded(contents, graph, path)
    # A database's own status counts, since opening it may have rolled back an interrupted write.
    statuses = {path.resolve(): status} | {file.target: file.opened for file in files}
    return SourceFile(path.absolute(), format, contents, statuses, tuple(files))


def _edited(graph: Graph, edits: tuple[GraphEdit, ...], path: Path) -> Graph:
    try:
        return graph.with_edits(edits)
    except EditError as error:
        raise FormatError(f"the edits of its graph do not apply. {str(error).rstrip('.')}", path) from error


def _stamped(sources: list[SourceFile]) -> dict[Path, Stamp]:
    stamps = stamps_of({path: status for source in sources for path, status in source.statuses.items()})
    for file in (file for source in sources for file in source.files):
        file.checksums = stamps[file.target].checksums if file.opened == stamps[file.target].status else None
    return stamps


def _adapted(saved_items: SavedItems, tensors: Mapping[str, Tensor]) -> SavedItems:
    """What a snapshot shares with the file, it shares with the model."""
    forms = {tensor.base: tensor for tensor in tensors.values() if isinstance(tensor, AdaptedTensor)}
    return with_snapshot_tensors(saved_items, lambda own: {name: forms.get(each, each) for name, each in own.items()})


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
    unlisted = tuple(name for name in contents.unlisted if is_under(name, key))
    return replace(source, contents=replace(contents, notes=(*contents.notes, *notes), key=key, unlisted=unlisted))


def _alone_under(key: str, source: SourceFile) -> SourceFile:
    if source.contents.graph is None:
        return _under(key, source)
    if graphs := source.contents.graphs:
        if key not in graphs:
            raise NoSuchKey(f"it has no signature '{key}'. It has {listed(list(graphs), 12)}", source.path)
        return replace(source, contents=replace(source.contents, graph=graphs[key]))
    if key not in {split_key(name)[0] for name in source.contents.as_stored().tensors}:
        raise NoSuchKey(f"it has no weights under the key '{key}'. Leave the key out, or give weights", source.path)
    return source


def keys_on_offer(model: Model) -> list[str]:
    """The keys that the model's file of weights, or the bare checkpoint, could be opened with; or its signatures."""
    if not (origin := origin_of(model)):
        return []
    if model.graph and not origin.weights:
        return list(graphs) if len(graphs := origin.model.contents.graphs) > 1 else []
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
