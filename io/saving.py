"""From a `Model` to one or two files, all or nothing."""

import tempfile
import threading
import warnings
import weakref
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, field, replace
from os import PathLike
from pathlib import Path

from netloupe.engine import Control, Model, Tensor
from netloupe.engine.model.graph import GraphSource
from netloupe.io.binding import bound
from netloupe.io.errors import FormatError, about, listed
from netloupe.io.format import Contents, Format, SaveJob, renamed_shelf, renamed_training
from netloupe.io.formats import FORMATS, format_named
from netloupe.io.keys import joining, with_key
from netloupe.io.loading import Origin, SourceFile
from netloupe.io.samples.choices import as_stored
from netloupe.io.staging import Staging
from netloupe.io.stamps import Stamp, accepting_changes


@dataclass
class _Ledger:
    """The files that a model came from or was saved to, as it last left them."""

    stamps: dict[Path, Stamp]
    receipts: dict[Path, object]
    turn: threading.Lock = field(default_factory=threading.Lock)


_ledgers = weakref.WeakKeyDictionary[Model, _Ledger]()


def save(
    model: Model,
    path: str | PathLike[str],
    weights: str | PathLike[str] | None = None,
    control: Control | None = None,
    *,
    warn: Callable[[str], object] = warnings.warn,
    key: str | None = None,
    codec: str | None = None,
    edits: bool = True,
    only: Collection[str] | None = None,
    overwrite: bool = False,
) -> list[Path]:
    """Write the model in the format that the suffix names, and give the files that were written.

    `weights` is where the tensors go in a format that keeps them in a file of their own. `warn` is told of whatever
    the format cannot hold exactly, such as the error of a tensor that had to be quantised again.

    `key` stores the tensors of a checkpoint as `__key__[name]`, and `codec` compresses them. Without a key, a model
    that was opened with one goes back among the rest of its file; the empty key saves it alone, by its own names.

    Without `edits`, the tensors are written as they were last saved, so that only saved runs and settings are new.
    `only` exports those tensors as a bare checkpoint, which does not count as saving the model.

    A file that another program has changed or removed raises `FileChanged`, unless you `overwrite` it.
    """
    path, control = Path(path), control or Control()
    revision, shelf = model.revision if edits else model.saved, model.shelf
    ledger = _ledger(model)
    if only is not None:
        if path.resolve() in ledger.stamps:
            raise FormatError("the model itself is in this file. Export the selection under another name", path)
        model = Model(None, {name: model.tensor(name) for name in only})
        return save(model, path, weights, control, warn=warn, key=key, codec=codec)
    origin, sources = _origin(model)
    receipts: dict[Path, object] = {}
    with (
        ledger.turn,
        about(path),
        accepting_changes() as changed,
        Staging(ledger.stamps, overwrite=overwrite) as staging,
    ):
        graph, format = _graph_and_format(model, path, weights)
        _check_tensors(model, revision.tensors, format, path)

        def write(format: Format, job: SaveJob) -> None:
            receipt = ledger.receipts.get(job.path.resolve()) if staging.is_unchanged(job.path) else None
            receipts[job.path.resolve()] = format.write(replace(job, receipt=receipt))

        job = SaveJob(
            path,
            graph,
            revision.tensors,
            revision.training,
            _original(format, sources),
            staging,
            control,
            warn,
            model.graph,
            settings=as_stored(model.settings, path),
            shelf=shelf,
            alone=True,
        )
        holder = format
        if format.weights_suffix and (weights or revision.tensors):
            second = Path(weights) if weights else _weights_path(path, format, origin)
            staging.prepare(path)
            # A graph is never edited, so its own file holds it already.
            alone = bool(origin and origin.model.path.resolve() == path.resolve() != second.resolve())
            alone = alone and staging.is_unchanged(path) and sources[0].format is format
            with about(second):
                usual = format.weights_format if second.suffix.lower() == format.weights_suffix else None
                holder = format_named(usual) if usual else _format_for(second, None, sources)
                original = _original(holder, sources)
                job_for_weights = replace(job, path=second, graph=None, settings={}, original=original, alone=alone)
                write(holder, _as_stored(job_for_weights, holder, sources, key, codec))
            if alone:
                staging.destinations.append(path)
            else:
                write(format, job)
        else:
            write(format, _as_stored(job, format, sources, key, codec))
        if staging.is_pending:
            control.check()
    ledger.receipts |= receipts
    model.mark_saved(revision, shelf if holder.keeps_shelf else None)
    for source in changed:
        warn(f"Another program has changed {source.name}. Values that were not edited were taken from it as it is now.")
    for kind, names in (("saved runs", shelf.runs), ("snapshots", shelf.snapshots)):
        if names and not holder.keeps_shelf:
            warn(f"The {holder.title} format cannot hold {kind} ({listed(list(names))}). A project can.")
    return staging.destinations


def losses(model: Model, path: str | PathLike[str]) -> list[str]:
    """What the format that the suffix names cannot hold of the model, in sentences. Nothing is written."""
    origin, sources = _origin(model)
    with about(path := Path(path)):
        graph, format = _graph_and_format(model, path, None)
        _check_tensors(model, model.tensors, format, path)
        holder = format
        if format.weights_suffix and (second := _weights_path(path, format, origin)).suffix != format.weights_suffix:
            holder = _format_for(second, None, sources)
    parts = {
        "the graph": graph and not format.keeps_graph,
        "the minimizer's state": model.training and not holder.keeps_shelf,
        f"saved runs ({listed(list(model.runs))})": model.runs and not holder.keeps_shelf,
        f"snapshots ({listed(list(model.snapshots))})": model.snapshots and not holder.keeps_shelf,
        "settings, such as inputs and breakpoints": model.settings and not format.keeps_shelf,
    }
    sentences = [f"The {format.title} format cannot hold {part}." for part, present in parts.items() if present]
    opened = {
        name: each for source in sources if source.format is holder for name, each in source.contents.tensors.items()
    }
    edited = [name for name, tensor in model.tensors.items() if name in opened and tensor.encoding == "plain"]
    if encoded := [name for name in edited if opened[name].encoding != "plain"]:
        fate = "stored uncompressed" if holder.keeps_shelf else "encoded again, which may round them, or else widened"
        sentences.append(f"Edited tensors that were quantised or compressed will be {fate}: {listed(encoded)}.")
    return sentences


def check_destination(model: Model, path: Path, weights: Path | None = None) -> None:
    """Refuse now what `save` would refuse only after long work, such as training."""
    with about(path):
        _graph_and_format(model, path, weights)
        tempfile.TemporaryFile(dir=path.resolve().parent).close()


def _check_tensors(model: Model, tensors: Mapping[str, Tensor], format: Format, path: Path) -> None:
    """Refuse what would be written wrongly, or would not open again."""
    sources = [source for source in _origin(model)[1] if source.format is format]
    if format.fixed_tensors and sources:
        opened = model.history[0].tensors
        if gone := [name for name in sources[0].contents.tensors if name in opened and name not in tensors]:
            raise FormatError(f"the {format.title} format cannot do without {listed(gone)}. Save as .sqlite")
        if retyped := [name for name in opened if name in tensors and tensors[name].dtype != opened[name].dtype]:
            raise FormatError(f"the {format.title} format fixes the type of {listed(retyped)}. Save as .sqlite")
    if (graph := model.graph) and format.keeps_graph:
        bound(tensors, {name: graph.types[name] for name in graph.weights if name in graph.types}, path)


def _ledger(model: Model) -> _Ledger:
    if model not in _ledgers:
        sources = _origin(model)[1]
        stamps = {path: stamp for source in sources for path, stamp in source.stamps.items()}
        _ledgers[model] = _Ledger(stamps, {source.path.resolve(): source.contents.receipt for source in sources})
    return _ledgers[model]


def _as_stored(job: SaveJob, format: Format, sources: list[SourceFile], key: str | None, codec: str | None) -> SaveJob:
    """The job with its tensors under the names that the file is to have."""
    if key and not format.has_keys:
        raise FormatError(f"the {format.title} format has no keys. Save the tensors as .ckpt or .sqlite")
    if codec and codec not in format.codecs:
        advice = f"Choose from {', '.join(format.codecs)}" if format.codecs else "Save the tensors as .ckpt or .sqlite"
        raise FormatError(f"the {format.title} format cannot be written with the codec '{codec}'. {advice}")
    # Other formats tie a tensor's name to their graph.
    alike = [each for each in sources if each.format is format and (format.has_keys or not each.contents.graph)]
    overwritten = next((each for each in alike if each.path.resolve() == job.path.resolve()), None)
    source = (overwritten or alike[0]).contents if alike else Contents()
    former = {name: source.stored_names.get(name, name) for name in job.tensors}
    if source.key and job.lowered is None:
        new = (name for name in job.tensors if name not in source.tensors)
        former |= {name: joining(name, source.key, source.stored_names.values()) for name in new}
    stored = former if key is None else with_key(job.tensors, key) if key else {name: name for name in job.tensors}
    tensors = {stored[name]: tensor for name, tensor in job.tensors.items()}
    if overwritten or key is None:
        if clashes := [name for name in source.left_out if name in tensors]:
            raise FormatError(
                f"this would overwrite {listed(clashes)}, which the key left out. Use another key or file"
            )
        tensors |= source.left_out
    moved = [name for name in job.tensors if not name == stored[name] == former[name]]
    return replace(
        job,
        tensors=tensors,
        training=renamed_training(job.training, stored),
        shelf=renamed_shelf(job.shelf, stored),
        codec=codec,
        graph_names={stored[name]: name for name in moved},
        source_names={stored[name]: former[name] for name in moved},
    )


def _origin(model: Model) -> tuple[Origin | None, list[SourceFile]]:
    origin = model.origin if isinstance(model.origin, Origin) else None
    return origin, [source for source in (origin.model, origin.weights) if source] if origin else []


def _graph_and_format(model: Model, path: Path, weights: object) -> tuple[GraphSource | None, Format]:
    graph = model.graph.source if model.graph else None
    if model.graph and graph is None:
        raise FormatError("this graph was not read from a file, so there is no format to store it in")
    format = _format_for(path, graph, _origin(model)[1])
    if weights and not format.weights_suffix:
        raise FormatError(f"the {format.title} format has no separate weights file. Leave that argument out")
    return graph, format


def _format_for(path: Path, graph: GraphSource | None, sources: list[SourceFile]) -> Format:
    suffix = path.suffix.lower()
    named = [source.format for source in sources if source.path.suffix.lower() == suffix]
    named += sorted((format for format in FORMATS if suffix in format.suffixes), key=lambda each: not each.holds(graph))
    if named and named[0].holds(graph):
        return named[0]
    reason = f"this model cannot be saved as {named[0].title}" if named else f"no format goes by the suffix '{suffix}'"
    possible = " or ".join(format.suffixes[0] for format in FORMATS if format.holds(graph))
    raise FormatError(f"{reason}. Save it as {possible}")


def _original(format: Format, sources: list[SourceFile]) -> object:
    return next((source.contents.original for source in sources if source.format is format), None)


def _weights_path(path: Path, format: Format, origin: Origin | None) -> Path:
    """Saving over the open graph saves over its weights, whatever they are called."""
    if origin and origin.weights and path.resolve() == origin.model.path.resolve():
        return origin.weights.path
    return format.weights_beside(path)[0]
