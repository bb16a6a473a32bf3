"""From a `Model` to its files, all or nothing."""

import threading
import warnings
import weakref
from collections.abc import Callable, Collection, Iterable, Iterator
from copy import copy
from dataclasses import dataclass, field, replace
from os import PathLike
from pathlib import Path

from netloupe.engine import Control, Model
from netloupe.engine.model.model import Revision, SavedItems
from netloupe.engine.pipeline.description import TOPIC as PIPELINE
from netloupe.io.binary.files import MappedFile
from netloupe.io.binary.stamps import Stamp
from netloupe.io.errors import FormatError, SourceChanged, about, listed
from netloupe.io.format import Format, SaveJob
from netloupe.io.formats.registry import blaming
from netloupe.io.loading.origin import origin_of, sources_of
from netloupe.io.loading.settings import as_stored
from netloupe.io.saving.overwriting import check_destination_contents, check_unlisted, files_read, other_files_read
from netloupe.io.saving.plan import Write, format_for, planned, weights_path
from netloupe.io.staging import Staging
from netloupe.io.staging.system import check_writable


@dataclass
class _Ledger:
    """The files that a model came from or was saved to, as it last left them."""

    stamps: dict[Path, Stamp]
    receipts: dict[Path, object]
    parts: dict[Path, set[Path]] = field(default_factory=dict)
    """For each path that has been saved to, the files that were written with it."""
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
    ask_for_codec: bool = False,
    edits: bool = True,
    only: Collection[str] | None = None,
    overwrite: bool = False,
    inputs: Iterable[Path] = (),
) -> list[Path]:
    """Write the model in the format that the suffix names, and give the files that were written.

    `weights` is where the tensors go in a format that keeps them in a file of their own. `warn` is told of whatever
    the format cannot hold exactly, such as the rounding of an edit to a quantised tensor.

    `key` stores the tensors of a checkpoint as `__key__[name]`, and `codec` compresses them. Without a key, a model
    that was opened with one goes back among the rest of its file; the empty key saves it alone, by its own names.
    In GGUF, `codec` is for edited tensors that cannot keep their type. Without it they get the smallest that will do,
    unless you `ask_for_codec`, which raises `NeedsCodec`.

    Without `edits`, the tensors are written as they were last saved, so that only saved runs and settings are new.
    `only` exports those tensors as a bare checkpoint, which does not count as saving the model.

    A save that would drop anything from a file, replace one that was not named, or replace one of the `inputs` that
    the work reads, raises `DataLoss` unless you `overwrite`. So does a file that another program has changed.
    """
    path, control = Path(path), control or Control()
    revision, saved_items, ledger = model.revision if edits else model.saved, model.saved_items, _ledger(model)
    if only is not None:
        if path.resolve() in ledger.stamps:
            raise FormatError("the model itself is in this file. Export the selection under another name", path)
        part, inputs = Model(None, {name: model.tensor(name) for name in only}), [*inputs, *files_read(model)]
        return save(part, path, weights, control, warn=warn, key=key, codec=codec, overwrite=overwrite, inputs=inputs)
    mapped = {file: file.version for each in sources_of(model) for file in each.files if isinstance(file, MappedFile)}
    receipts: dict[Path, object] = {}
    with ledger.turn, about(path):
        with Staging(ledger.stamps, inputs=[*inputs, *other_files_read(model)], overwrite=overwrite) as staging:
            job = replace(_job(model, revision, path, staging, control, warn), codec=codec, saved_items=saved_items)
            job = replace(job, asks_for_codec=ask_for_codec)
            writes = _checked(model, job, Path(weights) if weights else None, key)
            for format, each in writes:
                with about(each.path), blaming(format):
                    target = each.path.resolve()
                    receipt = ledger.receipts.get(target) if staging.is_unchanged(target) else None
                    receipts[target] = format.write(replace(each, receipt=receipt))
            if staging.is_pending:
                control.check()
                if changed := [file for file, version in mapped.items() if file.version != version]:
                    raise SourceChanged("another program wrote to the file during the save. Try again", changed[0].path)
        written = list(dict.fromkeys([*staging.destinations, path]))
        ledger.receipts |= receipts
        for each_path in {path.resolve(), *receipts}:
            ledger.parts[each_path] = {*staging.named, *(each.resolve() for each in written)}
    holder = writes[0][0]
    model.mark_saved(revision, saved_items if holder.keeps_items else None)
    for sentence in () if holder.keeps_items else _unkept(holder, saved_items):
        warn(sentence)
    if holder.has_folders and model.settings.get(PIPELINE) != sources_of(model)[0].contents.settings.get(PIPELINE):
        warn(f"{path.name} has the model's original pipeline, with its labels and folds. A project keeps the changes.")
    if model.details and not model.graph and all(each.format is not holder for each in sources_of(model)):
        warn(f"{path.name} does not hold the checkpoint's other values, such as {listed(list(model.details)[:3])}.")
    return written


def check_destination(
    model: Model, path: Path, weights: Path | None = None, *, overwrite: bool = False, inputs: Iterable[Path] = ()
) -> None:
    """Refuse now what `save` would refuse only after long work, such as training."""
    staging = Staging(_ledger(model).stamps, inputs=[*inputs, *other_files_read(model)], overwrite=overwrite)
    with about(path):
        _checked(model, _job(model, model.revision, path, staging), weights, None)
        check_writable(path.resolve().parent)


def keeps_project(model: Model, path: Path, weights: Path | None = None) -> bool:
    """Whether saving there keeps the runs, the snapshots and the minimizer's state."""
    with about(path):
        format = format_for(path, model.graph.source if model.graph else None, model)
    second = weights or weights_path(path, format, model)
    if format.weights_suffix and second.suffix.lower() != format.weights_suffix:
        with about(second):
            format = format_for(second, None, model)
    return format.keeps_items


def export_warnings(model: Model, path: str | PathLike[str]) -> list[str]:
    """What the format that the suffix names cannot hold of the model, in sentences. Nothing is written."""
    with about(path := Path(path)):
        writes = planned(model, _job(model, model.revision, path, Staging()), None, None)
    holder, format = writes[0][0], writes[-1][0]
    own = [each.contents.settings for each in sources_of(model)[:1] if each.format is format]
    has_settings = model.settings and model.settings not in own
    parts = {
        "the graph": model.graph and not format.keeps_graph,
        "the minimizer's state": model.training and not holder.keeps_items,
        "settings, such as inputs and breakpoints": has_settings and not format.keeps_items,
    }
    sentences = [f"The {format.title} format cannot hold {part}." for part, present in parts.items() if present]
    sentences += () if holder.keeps_items else _unkept(holder, model.saved_items)
    sources = (source for source in sources_of(model) if source.format is holder)
    opened = {name: each for source in sources for name, each in source.contents.tensors.items()}
    edited = [name for name, tensor in model.tensors.items() if name in opened and tensor.encoding == "plain"]
    if encoded := [name for name in edited if opened[name].encoding != "plain"]:
        fate = "stored uncompressed" if holder.keeps_items else "encoded again, which may round them, or else widened"
        sentences.append(f"Edited tensors that were quantised or compressed will be {fate}: {listed(encoded)}.")
    return sentences


def _unkept(format: Format, items: SavedItems) -> Iterator[str]:
    for kind, names in (("saved runs", items.runs), ("snapshots", items.snapshots), ("scores", items.evaluations)):
        if names:
            yield f"The {format.title} format cannot hold {kind} ({listed(list(names))}). A project can."


def _job(
    model: Model,
    revision: Revision,
    path: Path,
    staging: Staging,
    control: Control | None = None,
    warn: Callable[[str], object] = lambda _: None,
) -> SaveJob:
    if model.graph and model.graph.source is None:
        raise FormatError("this graph was not read from a file, so there is no format to store it in")
    opened = model.opened.tensors
    return SaveJob(
        path,
        model.graph.source if model.graph else None,
        revision.tensors,
        revision.training,
        None,
        staging,
        control or Control(),
        warn,
        revision.graph,
        frozenset(name for name, tensor in revision.tensors.items() if tensor is not opened.get(name)),
        settings=as_stored(model.settings, path),
        saved_items=model.saved_items,
        alone=True,
    )


def _checked(model: Model, job: SaveJob, weights: Path | None, key: str | None) -> list[Write]:
    """The plan, unless it would lose anything. A file that is named stands for its data files and shards too."""
    staging, parts, sources = job.staging, _ledger(model).parts, sources_of(model)
    is_own = bool(sources) and sources[0].path.resolve() == job.path.resolve()
    with_graph = [each.path for each in sources] if is_own and sources[0].format.weights_suffix else []
    staging.name([job.path, *filter(None, [weights]), *with_graph, *parts.get(job.path.resolve(), ())])
    if any(each.format.is_folder(job.path) for each in sources):
        return _checked_folder(model, job, weights, key)
    staging.prepare(job.path)
    writes = planned(model, job, weights, key)
    check_unlisted(model, *writes[0])
    for format, each in reversed(writes):
        with about(each.path):
            staging.prepare(each.path)
            target = each.path.resolve()
            staging.name(parts[target] if target in parts else check_destination_contents(model, format, each))
    return writes


def _checked_folder(model: Model, job: SaveJob, weights: Path | None, key: str | None) -> list[Write]:
    """A folder that the model came from, or was saved to, stands for the files that it has there."""
    folder = job.path.resolve()
    own = [path for each in sources_of(model) if each.path.resolve() == folder for path in each.statuses]
    job.staging.name(own)
    if not folder.parent.is_dir():
        raise FormatError("the folder above it does not exist. Create that first")
    if not own and folder not in _ledger(model).parts and folder.is_dir() and any(folder.iterdir()):
        job.staging.refuse_loss("this folder is not empty. Save to a new one", job.path)
    return planned(model, job, weights, key)


def _ledger(model: Model) -> _Ledger:
    if model not in _ledgers:
        stamps = {path: copy(stamp) for path, stamp in origin.stamps.items()} if (origin := origin_of(model)) else {}
        _ledgers[model] = _Ledger(stamps, {each.path.resolve(): each.contents.receipt for each in sources_of(model)})
    return _ledgers[model]
