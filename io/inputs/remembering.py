"""The feeds that a project remembers, and which of their files it may read."""

from collections.abc import Collection, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any, TypeVar

from netloupe.engine import Graph, InputError, Model
from netloupe.engine.model.settings import is_texts
from netloupe.engine.training import setup
from netloupe.io.inputs.choices import Choices, choices_of, feeds_of, is_file
from netloupe.io.inputs.feeds import Feeds, Goal, Source
from netloupe.io.inputs.preparation import STEPS, Preparation

Chosen = TypeVar("Chosen", Source, Goal)

TOPIC = "inputs"


def remember(model: Model, feeds: Feeds) -> None:
    model.remember(TOPIC, model.graph and choices_of(model.graph, feeds))


def recalled(graph: Graph | None, settings: Mapping[str, Any]) -> tuple[Feeds, list[str]]:
    """What can be used of the feeds that a project remembers, and notices about the rest."""
    if not graph:
        return Feeds(), []
    try:
        if not is_texts(choices := settings.get(TOPIC, {})):
            raise InputError("They are damaged.")
        feeds = feeds_of(graph, choices, _as_trained(graph, settings, choices))
    except InputError as error:
        return Feeds(), [f"The inputs that this project remembers are not used. {error}"]
    lost = {path: name for path, name in files_of(feeds).items() if not is_file(path)}
    notices = [f"The file for '{name}' is missing: {path!s:.300}" for path, name in lost.items()]
    return without(feeds, lost), notices


def _as_trained(graph: Graph, settings: Mapping[str, Any], choices: Choices) -> Feeds:
    """An input for which no file is remembered is prepared as its training data was."""
    training = settings.get(setup.TOPIC)
    steps: Any = training.get("preparations") if isinstance(training, dict) else None
    if not is_texts(steps):
        return Feeds()
    sources = {}
    for index, name in enumerate(graph.inputs):
        if name in steps and name not in choices.get("input", ()):
            known = {step: text for step, text in steps[name].items() if step in STEPS}
            sources[name] = Source(seed=index, preparation=Preparation.parse(known))
    return Feeds(sources)


def files_of(feeds: Feeds) -> dict[Path, str]:
    """Each with the name of an input or output that it is for."""
    chosen: list[tuple[str, Source | Goal]] = [*feeds.sources.items(), *feeds.goals.items()]
    return {each.path: name for name, each in chosen if each.path}


def outside(feeds: Feeds, project: Path) -> list[Path]:
    """The files that are not in or below the project's folder, once links and `..` have been followed."""
    return [path for path in files_of(feeds) if not path.resolve().is_relative_to(project.resolve().parent)]


def without(feeds: Feeds, files: Collection[Path]) -> Feeds:
    """These files are awaited, not read. An input keeps its preparation, for the file that takes its place."""

    def awaiting(each: Chosen) -> Chosen:
        return replace(each, path=None, awaited=each.path) if each.path in files else each

    sources = {name: awaiting(each) for name, each in feeds.sources.items()}
    return Feeds(sources, {name: awaiting(each) for name, each in feeds.goals.items()}, feeds.sizes)
