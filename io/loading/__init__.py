"""`load`: from a model's file, and perhaps a file of weights, to a `Model`.

No file is parsed here: each is read by its `Format`, in `io.formats`. This package matches the weights to the graph by
name (`keys`, `picking`, `state_dicts`), checks that they fit (`binding`), and records where they came from (`origin`).
"""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace
from os import PathLike
from pathlib import Path

from netloupe.engine import EditError, Graph, Model, Tensor, ValueType
from netloupe.engine.model.graph import UNKNOWN, GraphEdit, GraphSource
from netloupe.engine.model.model import SavedItems
from netloupe.engine.plugins import load_plugins
from netloupe.io.binary.probe import Probe
from netloupe.io.binary.stamps import Stamp, collecting_files, stamps_of, status_of
from netloupe.io.errors import FormatError, about, listed
from netloupe.io.format import with_snapshot_tensors
from netloupe.io.formats.hugging_face.configuration import with_configuration
from netloupe.io.formats.nnunet.checkpoints import is_checkpoint
from netloupe.io.formats.onnx import Onnx
from netloupe.io.formats.pytorch import PyTorch
from netloupe.io.formats.pytorch.aliases import Aliases
from netloupe.io.formats.registry import blaming, format_named, format_of
from netloupe.io.inputs.remembering import recalled
from netloupe.io.loading.binding import AdaptedTensor, binding_notes, bound, check_unmixed, near_names
from netloupe.io.loading.origin import Origin, SourceFile
from netloupe.io.loading.picking import model_under, tensors_under
from netloupe.io.loading.settings import as_opened, drop_unbound_folds
from netloupe.io.loading.state_dicts import constants_of, found_names, untied
from netloupe.io.staging.recovery import recover, recover_missing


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
    companions = [] if weights else _weights_beside(main)
    weights = companions[0] if companions else weights
    extra = read_source(Path(weights), as_tensors=True) if weights else None
    if key and not extra:
        main = model_under(key, main)
    own, offered = main.contents.tensors, extra.contents.tensors if extra else {}
    if key and extra:
        offered = {**extra.contents.as_stored().tensors, **tensors_under(key, extra).contents.tensors}
    with about(main.path):
        graph = main.contents.graph
        if isinstance(graph, GraphSource):
            graph = format_named(graph.format).lower(graph, {**own, **offered})
        graph = graph and with_graph_edits(graph, main.contents.graph_edits, main.path)
    wanted = _wanted(graph, main)
    found = []
    if extra and graph and not key and (match := found_names(graph, own, offered)):
        key, names = match
        extra = extra if names is None else replace(extra, contents=extra.contents.as_stored().picked(names))
        how = f"without the prefix '{key}.'" if key else "without regard to prefixes such as 'module.' and '_orig_mod.'"
        found = [f"The tensors of {extra.path.name} are bound {how}."]
    if key and extra:
        extra = tensors_under(key, extra, wanted)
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


def with_graph_edits(graph: Graph, edits: tuple[GraphEdit, ...], path: Path) -> Graph:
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


def _weights_beside(source: SourceFile) -> list[Path]:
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
        wanted |= {name: graph.types.get(name, UNKNOWN) for name in graph.weights}
    return wanted
