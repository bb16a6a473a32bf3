"""The paths in a project's settings. Those in or below its folder are stored as relative, so that it can move."""

from collections.abc import Callable, Collection, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from netloupe.engine.pipeline.description import TOPIC, Pipeline

PATHS = {"inputs": ("input", "target"), "training": ("data",), "pipeline": ("previous_stage",)}
"""By topic, the keys that hold a path, or paths by name."""


def as_stored(settings: Mapping[str, Any], project: Path) -> dict[str, Any]:
    folders = project.absolute().parent, project.resolve().parent

    def stored(path: Path) -> Path:
        return next((path.relative_to(folder) for folder in folders if path.is_relative_to(folder)), path)

    return _relocated(settings, stored)


def as_opened(settings: Mapping[str, Any], project: Path) -> dict[str, Any]:
    return _relocated(settings, project.resolve().parent.joinpath)


def drop_unbound_folds(settings: dict[str, Any], bound: Collection[str]) -> list[str]:
    """Gives the folds that other weights leave as they were. Averaging those in would mix two models."""
    if TOPIC not in settings:
        return []
    pipeline = Pipeline.from_json(settings[TOPIC])
    kept = tuple(fold for fold in pipeline.folds if any(name.startswith(fold.prefix) for name in bound))
    settings[TOPIC] = replace(pipeline, folds=kept).to_json()
    return [fold.name for fold in pipeline.folds if fold not in kept]


def files_in(settings: Mapping[str, Any]) -> list[Path]:
    files: list[Path] = []

    def note(path: Path) -> Path:
        files.append(path)
        return path

    _relocated(settings, note)
    return files


def _relocated(settings: Mapping[str, Any], move: Callable[[Path], Path]) -> dict[str, Any]:
    def moved(data: Any) -> Any:
        if isinstance(data, dict):
            return {name: moved(each) for name, each in data.items()}
        return move(Path(data)).as_posix() if isinstance(data, str) else data

    result = dict(settings)
    for topic, keys in PATHS.items():
        if isinstance(data := settings.get(topic), dict):
            result[topic] = data | {key: moved(data[key]) for key in keys if key in data}
    return result
