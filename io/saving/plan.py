"""Which files a save writes, in which formats, and under what names and types they hold the tensors."""

from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path

from netloupe.engine import Model, Tensor
from netloupe.engine.model.graph import GraphSource
from netloupe.engine.model.graph_edits import changes
from netloupe.io.errors import FormatError, about, listed
from netloupe.io.format import Contents, Format, SaveJob, renamed_saved_items, renamed_training, with_snapshot_tensors
from netloupe.io.formats.numpy_files import Npy
from netloupe.io.formats.pytorch import PyTorch
from netloupe.io.formats.registry import format_named, formats
from netloupe.io.loading.binding import AdaptedTensor, bound
from netloupe.io.loading.keys import joining, with_key
from netloupe.io.loading.origin import SourceFile, origin_of, sources_of
from netloupe.io.loading.state_dicts import state_dict_names

Write = tuple[Format, SaveJob]


def planned(model: Model, job: SaveJob, weights: Path | None, key: str | None) -> list[Write]:
    """`job` is the whole model, for the path that was named. The file that holds the tensors comes first."""
    format, sources = format_for(job.path, job.graph, model), sources_of(model)
    if weights and not format.weights_suffix:
        raise FormatError(f"the {format.title} format has no separate weights file. Leave that argument out")
    if (edits := changes(job.lowered.edits) if job.lowered else []) and not format.keeps_graph_edits:
        labels = listed(list(map(str, edits)), 3)
        raise FormatError(
            f"the {format.title} format cannot hold the graph edits {labels}. Save as .sqlite, .onnx or .json"
        )
    _check_tensors(model, job.tensors, format, job.path)
    if edits and (rewritten := format.with_graph_edits(job)) is not job:
        job, sources = rewritten, [each for each in sources if each.format is not format]
    if not (format.weights_suffix and (weights or job.tensors)):
        stored = _as_stored(job, format, model, key)
        return [(format, replace(stored, original=None) if edits and format.weights_suffix else stored)]
    second = weights or weights_path(job.path, format, model)
    own = source_at(job.path, format, sources[:1])
    if own and format.keeps_graph_edits and not (job.path.is_file() and job.path.read_bytes() == own.contents.original):
        own = None  # An earlier save has built edits in, which have been undone since.
    alone = bool(own and job.path.resolve() != second.resolve() and job.staging.is_unchanged(job.path))
    with about(second):
        usual = format.weights_format if second.suffix.lower() == format.weights_suffix else None
        holder = format_named(usual) if usual else format_for(second, None, model)
        tensors = _as_stored(replace(job, path=second, graph=None, settings={}, alone=alone), holder, model, key)
    original = next((each.contents.original for each in sources if each.format is format), None)
    return [(holder, tensors), *([] if alone else [(format, replace(job, original=original))])]


def writable_formats(model: Model) -> list[Format]:
    formats = _writable(model.graph.source if model.graph else None, model)
    return [each for each in formats if each.keeps_graph_edits or not (model.graph and changes(model.graph.edits))]


def format_for(path: Path, graph: GraphSource | None, model: Model) -> Format:
    """By the suffix: that of a file which the model came from, or else the longest, or a format's usual one."""
    sources, writable = sources_of(model), _writable(graph, model)
    named = [each.format for each in sources if each.path.resolve() == path.resolve()]
    named += [each for each in writable if each.has_folders and (each.is_folder(path) or each.goes_by(path))]
    named += [each for each in writable if each.goes_by(path) and path.suffix.lower() not in each.suffixes]
    alike = (each for each in sources if each.path.suffix.lower() == path.suffix.lower())
    named += [each.format for each in alike]
    named += [each for each in writable if each.suffixes[0] == path.suffix.lower()]
    named += sorted((each for each in formats() if each.goes_by(path)), key=lambda each: each not in writable)
    named += [each for each in formats() if graph and each.name == graph.format and each.is_folder(path)]
    if model.graph and changes(model.graph.edits):  # MXNet's files and TVM's share a suffix.
        named.sort(key=lambda each: not (each.keeps_graph_edits and each.goes_by(path)))
    if named and named[0] in writable:
        return named[0]
    if named and named[0].needs_original and named[0].holds(graph):
        raise FormatError(
            f"this format ({named[0].title}) is only written as a changed copy of a file that is open. "
            f"Run 'netloupe convert ORIGINAL {path.name} --weights {sources[0].path.name if sources else 'PROJECT'}'"
        )
    reason = (
        f"this model cannot be saved as {named[0].title}" if named else f"no format goes by the suffix '{path.suffix}'"
    )
    possible = dict.fromkeys(format.suffixes[0] for format in writable if _takes_types(format, model))
    raise FormatError(f"{reason}. Save it as {' or '.join(possible)}")


def weights_path(path: Path, format: Format, model: Model) -> Path:
    """Saving over the open graph saves over its weights, whatever they are called."""
    if (origin := origin_of(model)) and origin.weights and path.resolve() == origin.model.path.resolve():
        return origin.weights.path
    return format.weights_beside(path)[0]


def source_at(path: Path, format: Format, sources: list[SourceFile]) -> SourceFile | None:
    return next((each for each in sources if each.format is format and each.path.resolve() == path.resolve()), None)


def _writable(graph: GraphSource | None, model: Model) -> list[Format]:
    originals = {each.format for each in sources_of(model) if each.contents.original is not None}
    is_edited = bool(graph and model.graph and changes(model.graph.edits))
    holding = (each for each in formats() if each.holds(graph) or (is_edited and each.keeps_graph_edits))
    able = (each for each in holding if each in originals or not each.needs_original)
    return [each for each in able if len(model.tensors) == 1 or not isinstance(each, Npy)]


def _takes_types(format: Format, model: Model) -> bool:
    return format.dtypes is None or all(tensor.dtype in format.dtypes for tensor in model.tensors.values())


def _check_tensors(model: Model, tensors: Mapping[str, Tensor], format: Format, path: Path) -> None:
    """Refuse what would be written wrongly, or would not open again."""
    sources = [source for source in sources_of(model) if source.format is format]
    if format.fixed_tensors and sources:
        opened = model.opened.tensors
        if gone := [name for name in sources[0].contents.tensors if name in opened and name not in tensors]:
            raise FormatError(f"the {format.title} format cannot do without {listed(gone)}. Save as .sqlite")
        if retyped := [name for name in opened if name in tensors and tensors[name].dtype != opened[name].dtype]:
            raise FormatError(f"the {format.title} format fixes the type of {listed(retyped)}. Save as .sqlite")
    if (graph := model.graph) and format.keeps_graph:
        bound(tensors, {name: graph.types[name] for name in graph.weights if name in graph.types}, path)


def _as_stored(job: SaveJob, format: Format, model: Model, key: str | None) -> SaveJob:
    """The job as a changed copy of the model's file of this format: with its names, its types, and all else in it."""
    if key and not format.has_keys:
        raise FormatError(f"the {format.title} format has no keys. Save the tensors as .ckpt or .sqlite")
    if job.codec and job.codec not in format.codecs:
        advice = f"Choose from {', '.join(format.codecs)}" if format.codecs else "Save the tensors as .ckpt or .sqlite"
        raise FormatError(f"the {format.title} format cannot be written with the codec '{job.codec}'. {advice}")
    sources = sources_of(model)
    overwritten = source_at(job.path, format, sources)
    file = overwritten or next((each for each in sources if each.format is format), None)
    lenders = [overwritten] if overwritten and overwritten.contents.metadata else sources
    metadata = {name: text for each in lenders for name, text in each.contents.metadata.items()}
    job = replace(job, original=file and file.contents.original, metadata=metadata)
    if isinstance(format, PyTorch) and (not file or (key == "" and not overwritten)):
        job = replace(job, original=None, state_dict_names=state_dict_names(job.lowered))
    # Other formats tie a tensor's name and type to their graph.
    file = file if file and (format.has_keys or not file.contents.graph) else None
    source, opened = file.contents if file else Contents(), model.opened.tensors
    if file or format.has_folders:
        job = _in_stored_types(job, opened, {each.path for each in sources if each.format is format})
    former = {name: source.stored_names.get(name, name) for name in job.tensors}
    if source.key and job.lowered is None:
        new = (name for name in job.tensors if name not in source.tensors)
        former |= {name: joining(name, source.key, source.stored_names.values()) for name in new}
    stored = former if key is None else with_key(job.tensors, key) if key else {name: name for name in job.tensors}
    # A file that only lends weights does not gain the model's own.
    is_lender = overwritten is not None and overwritten is not sources[0] and not (job.graph and format.keeps_graph)
    kept = (name for name in job.tensors if not is_lender or name in source.tensors or name in job.edited)
    tensors = {stored[name]: job.tensors[name] for name in kept}
    rest = dict(source.left_out) if overwritten or key is None else {}
    if overwritten or (file and key is None and file.path.suffix.lower() == job.path.suffix.lower()):
        rest |= {source.stored_names.get(name, name): t for name, t in source.tensors.items() if name not in opened}
    for alias, name in source.tied.items():
        if alias in rest and job.tensors.get(name, source.tensors[name]) is not source.tensors[name]:
            rest[alias] = job.tensors[name]
    if clashes := [name for name in rest if name in tensors]:
        raise FormatError(f"this would overwrite {listed(clashes)}, which the model left out. Use another key or file")
    moved = [name for name in job.tensors if not name == stored[name] == former[name]]
    return replace(
        job,
        tensors=tensors | rest,
        training=renamed_training(job.training, stored),
        saved_items=renamed_saved_items(job.saved_items, stored),
        graph_names={stored[name]: name for name in moved},
        source_names={stored[name]: former[name] for name in moved},
        settings={**source.settings, **job.settings} if overwritten and overwritten is not sources[0] else job.settings,
    )


def _in_stored_types(job: SaveJob, opened: Mapping[str, Tensor], files: set[Path]) -> SaveJob:
    """A graph may compute in another type than these files store. What was not edited keeps its very bits."""
    adapted = {name: each for name, each in opened.items() if isinstance(each, AdaptedTensor) and each.path in files}
    forms: dict[Tensor, Tensor] = {each: each.base for each in adapted.values()}
    for name in adapted.keys() & job.tensors.keys():
        if job.tensors[name] not in forms:
            forms[job.tensors[name]] = adapted[name].holding(job.tensors[name])

    def stored(tensors: Mapping[str, Tensor]) -> dict[str, Tensor]:
        return {name: forms.get(each, each) for name, each in tensors.items()}

    return replace(job, tensors=stored(job.tensors), saved_items=with_snapshot_tensors(job.saved_items, stored))
