"""The files that a model was opened from, which saving and reopening go back to."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from netloupe.engine import Model
from netloupe.io.binary.stamps import OpenFile, Stamp, Status
from netloupe.io.format import Contents, Format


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
