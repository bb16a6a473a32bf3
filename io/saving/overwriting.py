"""The check in front of every write: what would it replace or drop?"""

from collections.abc import Iterator
from datetime import datetime
from pathlib import Path

from netloupe.engine import Model, NetloupeError
from netloupe.engine.model.graph import GraphSource
from netloupe.engine.model.model import SavedItems, TrainingState
from netloupe.io.errors import FormatError, listed
from netloupe.io.format import Contents, Format, SaveJob
from netloupe.io.loading import read_source
from netloupe.io.loading.origin import sources_of
from netloupe.io.loading.settings import files_in
from netloupe.io.saving.plan import source_at


def files_read(model: Model) -> list[Path]:
    """Its own files, the inputs and training data that it remembers, and those that its edits took values from."""
    own = [path for source in sources_of(model) for path in source.statuses]
    return own + other_files_read(model)


def other_files_read(model: Model) -> list[Path]:
    operations = (getattr(each.edit, "operation", None) for each in model.history)
    return files_in(model.settings) + [file for each in operations if (file := getattr(each, "file", None))]


def check_unlisted(model: Model, format: Format, job: SaveJob) -> None:
    """A checkpoint in another format would lack what Netloupe cannot read of it."""
    for source in () if model.graph else sources_of(model):
        if (lost := list(source.contents.unlisted)) and source.format is not format:
            what = f"it would lack {listed(lost)} of {source.path.name}, which Netloupe cannot read"
            job.lose(what, "Pick the tensors with a key, or keep the format")


def check_destination_contents(model: Model, format: Format, job: SaveJob) -> list[Path]:
    """Refuse a save that would drop anything from the file that is there. Gives the files that make that one up."""
    if source := source_at(job.path, format, sources_of(model)):
        held, files = source.contents, list(source.statuses)
        # What the model has taken from a file is the user's to change or delete.
        lost = [*held.damaged, *(() if source is sources_of(model)[0] else _project_parts(held, job, model))]
    elif not job.path.is_file() or not job.path.stat().st_size:
        return []
    else:
        try:
            found = read_source(job.path)
            _check_is_model(found.contents, found.format)
        except FormatError as error:
            what = f"it is not a file that Netloupe can read ({error.reason.partition('. ')[0].rstrip('.')})"
            job.staging.refuse_loss(f"{what}, and would be lost. Save under another name", job.path)
            return []
        held, files = found.contents.as_stored(), list(found.statuses)
        if found.format is format:
            lost = [*held.damaged, *_tensor_parts(held, job), *_project_parts(held, job, model)]
            copied = next((each.contents.details for each in sources_of(model) if each.format is format), {})
            if names := [name for name in held.details if name not in copied]:
                lost.append(f"the values {listed(names, 3)}")
        else:
            lost = [f"the {found.format.title} that it is now"]
    if lost:
        job.staging.refuse_loss(f"saving over it would drop {'; '.join(lost)}. Save under another name", job.path)
    return files


def _check_is_model(held: Contents, format: Format) -> None:
    """Any JSON passes for a graph until it is lowered."""
    if format.weights_suffix and isinstance(held.graph, GraphSource):
        try:
            format.lower(held.graph, {})
        except NetloupeError as error:
            raise FormatError(str(error)) from error


def _tensor_parts(held: Contents, job: SaveJob) -> Iterator[str]:
    is_one_array = list(held.tensors) == [job.path.stem] and len(job.tensors) == 1  # An .npy stores no name.
    if not is_one_array and (names := [name for name in held.tensors if name not in job.tensors]):
        yield f"the tensors {listed(names, 3)}"
    if held.unlisted:
        yield f"the entries {listed(list(held.unlisted), 3)}"
    if names := [name for name in held.metadata if name not in job.metadata]:
        yield f"the metadata {listed(names, 3)}"


def _project_parts(held: Contents, job: SaveJob, model: Model) -> Iterator[str]:
    if isinstance(held.graph, GraphSource) and held.receipt and not _keeps_graph(held.graph, job, model):
        yield "its graph"
    elif job.graph and held.graph_edits and not (job.lowered and set(job.lowered.edits) >= set(held.graph_edits)):
        yield f"the graph edits {listed(list(map(str, held.graph_edits)), 3)}"
    known = {*_dated(job.saved_items), *_dated(model.opened_items)}
    for kind in ("runs", "snapshots", "scores"):
        if names := [each[1] for each in _dated(held.saved_items) if each[0] == kind and each not in known]:
            yield f"the {kind} {listed(names, 3)}"
    if held.training and not any(_continues(each, held.training) for each in (job.training, model.opened.training)):
        yield f"the minimizer's state after {held.training.steps:,} steps"
    if topics := [topic for topic, data in held.settings.items() if not _keeps_topic(topic, data, job, model)]:
        yield f"its settings for {listed(topics)}"


def _dated(saved_items: SavedItems) -> Iterator[tuple[str, str, datetime]]:
    """The time tells a copy from another of the same name."""
    yield from (("runs", name, each.created) for name, each in saved_items.runs.items())
    yield from (("snapshots", name, each.created) for name, each in saved_items.snapshots.items())
    yield from (("scores", name, each.created) for name, each in saved_items.evaluations.items())


def _keeps_graph(graph: GraphSource, job: SaveJob, model: Model) -> bool:
    if job.graph is None:  # A project that holds a JSON graph's weights keeps its own graph.
        return any(each.path.resolve() == job.path.resolve() for each in sources_of(model))
    return bool(graph.document() == job.graph.document())


def _keeps_topic(topic: str, data: object, job: SaveJob, model: Model) -> bool:
    opened = (each.contents.settings.get(topic) for each in sources_of(model)[:1])
    return data in (job.settings.get(topic), *opened)


def _continues(later: TrainingState | None, earlier: TrainingState) -> bool:
    if later is None or later.steps < earlier.steps or later.minimizer.get("name") != earlier.minimizer.get("name"):
        return False
    until_then = list(later.losses)[: max(0, len(later.losses) - (later.steps - earlier.steps))]
    return until_then == list(earlier.losses) and (bool(until_then) or later.steps == earlier.steps)
