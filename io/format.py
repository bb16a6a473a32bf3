"""What a file format has to provide."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from netloupe.engine import Control, Graph, GraphSource, Tensor, TrainingState
from netloupe.io.errors import FormatError
from netloupe.io.staging import Staging


@dataclass(frozen=True)
class Contents:
    """What one file holds."""

    tensors: Mapping[str, Tensor] = field(default_factory=dict)
    graph: Graph | GraphSource | None = None
    """A source is lowered once the weights are known, which may come from another file."""
    training: TrainingState | None = None
    notes: tuple[str, ...] = ()
    original: object = None
    """Handed back to the same format on saving, so that it can patch a copy of the file."""


@dataclass(frozen=True)
class SaveJob:
    """What is to be written to one file, and with it any side file. Write to `staging.file(path)`, never to `path`."""

    path: Path
    graph: GraphSource | None
    tensors: Mapping[str, Tensor]
    training: TrainingState | None
    original: object
    """The `Contents.original` of the file of this format that the model came from, if any."""
    staging: Staging
    control: Control
    warn: Callable[[str], object]
    """Tell the user, in a sentence, of anything that the file will not hold exactly."""
    lowered: Graph | None
    """The model's graph as the engine has it."""

    def each_tensor(self) -> Iterator[tuple[str, Tensor]]:
        """The tensors, with progress reported and a stop obeyed before each."""
        for done, (name, tensor) in enumerate(self.tensors.items()):
            self.control.report(done, len(self.tensors), f"Saving {name}")
            yield name, tensor


class Format(ABC):
    name: str
    """Stored in project files: it can never change."""
    title: str
    suffixes: tuple[str, ...]
    """For file dialogs and for saving. Reading goes by content."""
    weights_suffix: str | None = None
    """Set if the tensors are a file of their own, which by default lies beside the graph with this suffix."""

    @abstractmethod
    def recognises(self, head: bytes) -> bool:
        """Whether a file that starts with these bytes is meant to be of this format."""

    @abstractmethod
    def read(self, path: Path) -> Contents: ...

    def lower(self, document: Any, tensors: Mapping[str, Tensor]) -> Graph:
        """Build the graph of a `GraphSource` that bears this format's name."""
        raise FormatError(f"the {self.title} format has no graphs")

    def holds(self, graph: GraphSource | None) -> bool:
        """Whether a model with this graph can be saved in this format."""
        return False

    def write(self, job: SaveJob) -> None:
        raise FormatError(f"Netloupe does not write the {self.title} format. Save as .sqlite")
