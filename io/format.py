"""The interface of a file format: `Format`, the `Contents` that it reads, and the `SaveJob` that it writes."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Iterator, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from netloupe.engine import Control, Graph, Tensor
from netloupe.engine.arrays import Array, DType
from netloupe.engine.model.graph import GraphEdit, GraphSource
from netloupe.engine.model.model import SavedItems, TrainingState
from netloupe.io.binary.files import raw_bytes
from netloupe.io.binary.probe import Probe
from netloupe.io.errors import FormatError, listed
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
    stored_names: Mapping[str, str] = field(default_factory=dict)
    """The file's own name for each tensor that the model knows by another."""
    left_out: Mapping[str, Tensor] = field(default_factory=dict)
    """The tensors of the file that a key did not pick."""
    key: str | None = None
    """The key that picked the others."""
    unlisted: tuple[str, ...] = ()
    """Entries that are not among the tensors, as Netloupe cannot read them. Only their own format can keep them."""
    damaged: tuple[str, ...] = ()
    """What else could not be read, in words. No save keeps it."""
    metadata: Mapping[str, Any] = field(default_factory=dict)
    settings: Mapping[str, Any] = field(default_factory=dict)
    saved_items: SavedItems = field(default_factory=SavedItems)
    receipt: object = None
    """As `Format.write` would have given it for this file."""
    graph_edits: tuple[GraphEdit, ...] = ()
    tied: Mapping[str, str] = field(default_factory=dict)
    """For each of `left_out` that is a weight of the model under another name, that weight."""
    details: Mapping[str, Any] = field(default_factory=dict)
    """Plain values to show, such as the epoch, as JSON data. Only a copy of the file keeps them."""
    graphs: Mapping[str, GraphSource] = field(default_factory=dict)
    """Those that a key may pick in place of `graph`, such as TFLite's signatures."""

    def as_stored(self) -> "Contents":
        """Every tensor of the file, by the file's own name."""
        tensors = {self.stored_names.get(name, name): tensor for name, tensor in self.tensors.items()}
        training = renamed_training(self.training, self.stored_names)
        saved_items = renamed_saved_items(self.saved_items, self.stored_names)
        tensors |= self.left_out
        return replace(self, tensors=tensors, training=training, saved_items=saved_items, stored_names={}, left_out={})

    def picked(self, stored_names: Mapping[str, str]) -> "Contents":
        """Of the tensors as stored, only these, by their new names."""
        names = {stored: name for name, stored in stored_names.items()}
        return replace(
            self,
            tensors={names[stored]: tensor for stored, tensor in self.tensors.items() if stored in names},
            training=renamed_training(self.training, names),
            saved_items=renamed_saved_items(self.saved_items, names),
            stored_names={name: stored for name, stored in stored_names.items() if name != stored},
            left_out={stored: tensor for stored, tensor in self.tensors.items() if stored not in names},
        )


def renamed_training(training: TrainingState | None, names: Mapping[str, str]) -> TrainingState | None:
    if training is None or not names:
        return training
    return replace(training, auxiliary={names.get(name, name): slots for name, slots in training.auxiliary.items()})


def renamed_saved_items(items: SavedItems, names: Mapping[str, str]) -> SavedItems:
    return with_snapshot_tensors(items, lambda tensors: {names.get(name, name): each for name, each in tensors.items()})


def with_snapshot_tensors(items: SavedItems, change: Callable[[Mapping[str, Tensor]], dict[str, Tensor]]) -> SavedItems:
    snapshots = {title: replace(each, tensors=change(each.tensors)) for title, each in items.snapshots.items()}
    return replace(items, snapshots=snapshots)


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
    """The model's graph as the engine has it: that of `graph`, with its edits."""
    edited: frozenset[str] = frozenset()
    """The tensors that are not as they were opened."""
    codec: str | None = None
    """One of the format's `codecs`."""
    asks_for_codec: bool = False
    """If an edited tensor needs another encoding and there is no `codec`, raise `NeedsCodec` rather than choose one."""
    graph_names: Mapping[str, str] = field(default_factory=dict)
    """For each of `tensors` that is stored under a key, what the graph calls it."""
    source_names: Mapping[str, str] = field(default_factory=dict)
    """For each of those, what the file that it came from calls it."""
    metadata: Mapping[str, Any] = field(default_factory=dict)
    settings: Mapping[str, Any] = field(default_factory=dict)
    """For a format that can keep them with a graph."""
    saved_items: SavedItems = field(default_factory=SavedItems)
    """For a format that `keeps_items`."""
    receipt: object = None
    """What `Format.write` gave when the model was last saved to this path, if the file is still as it was then."""
    alone: bool = False
    """No other file has to change with this one, so it may be changed in place."""
    state_dict_names: Mapping[str, str] | None = None
    """As the graph's format gives them."""

    def lose(self, what: str, advice: str) -> None:
        """Refuse to go on, unless the user has allowed the loss of what this sentence names."""
        self.staging.refuse_loss(f"{what}. {advice}", self.path)
        self.warn(f"{self.path.name}: {what}.")

    def leave_out(self, names: list[str]) -> None:
        """For tensors that the graph has no place for. The file that they came from still has those not `edited`."""
        if edited := [name for name in names if name in self.edited]:
            self.lose(f"its graph has no place for the edited {listed(edited)}", "Save as .sqlite")
        elif names:
            self.warn(f"Left out, because the graph has no place for them: {listed(names)}.")

    def changed_values(self, stored: Mapping[str, Tensor | None]) -> dict[str, Array]:
        """For a patched copy: the tensors whose bytes are not those `stored` in the source. Any others are left out."""
        self.leave_out([name for name in self.tensors if name not in stored])
        changed = {}
        for name, tensor in self.each_tensor():
            if tensor is not (old := stored.get(name, tensor)):
                values = tensor.read()
                if old is None or raw_bytes(values) != raw_bytes(old.read()):
                    changed[name] = values
        return changed

    def each_tensor(self) -> Iterator[tuple[str, Tensor]]:
        """The tensors, with progress reported and a stop obeyed before each."""
        for done, (name, tensor) in enumerate(self.tensors.items()):
            self.control.report(done, len(self.tensors), f"Saving {name}")
            yield name, tensor


class Format(ABC):
    """A file format. Subclass it, and register it with `file_format`."""

    name: str
    """Stored in project files: it can never change."""
    title: str
    suffixes: tuple[str, ...]
    """For file dialogs and for saving. Reading goes by content."""
    weights_suffix: str | None = None
    """Set if the tensors are a file of their own, which by default lies beside the graph with this suffix."""
    weights_format: str | None = None
    """The name of that file's format."""
    has_keys = False
    """Whether it can store a model under a key, as `__key__[name]`."""
    keeps_items = False
    keeps_graph = True
    """False if it takes a model that has a graph, but stores the tensors alone."""
    keeps_graph_edits = False
    """Such a format takes an edited graph of any other, too."""
    fixed_tensors = False
    """True if tensors cannot be removed from its files, nor change their type."""
    dtypes: Collection[DType] | None = None
    """The element types that it can hold, if not all."""
    needs_original = False
    """True if it is only written as a changed copy of a file that the model came from."""
    has_folders = False
    """True if a model may be a folder. A path without a suffix is then saved as one."""
    codecs: tuple[str, ...] = ()
    """The encodings that a save may ask for."""

    @abstractmethod
    def recognises(self, probe: Probe) -> bool:
        """Whether this file or folder is meant to be of this format."""

    @abstractmethod
    def read(self, path: Path) -> Contents: ...

    def lower(self, source: GraphSource, tensors: Mapping[str, Tensor]) -> Graph:
        """Build the graph of a source that bears this format's name."""
        raise FormatError(f"the {self.title} format has no graphs")

    def upgraded(self, project: Contents, source: GraphSource, path: Path) -> Contents:
        """A project with a graph of this format, as today's release would have stored it."""
        return project

    def state_dict_names(self, source: GraphSource) -> Mapping[str, str] | None:
        """Each key of a PyTorch module's `state_dict()`, in order, with the name that its tensor is listed under.

        So tied weights have several keys, and constants and non-persistent buffers have none. None stands for all the
        tensors, each under its own name.
        """
        return None

    def goes_by(self, path: Path) -> bool:
        return path.name.lower().endswith(self.suffixes)

    def is_folder(self, path: Path) -> bool:
        """Whether saving there writes a folder."""
        return self.has_folders and (path.is_dir() or not (path.suffix or path.exists()))

    def weights_beside(self, path: Path) -> list[Path]:
        """Where the weights of the graph at `path` may lie. The first is also where they are saved."""
        return [path.with_suffix(spell(self.weights_suffix or "")) for spell in (str.lower, str.upper)]

    def holds(self, graph: GraphSource | None) -> bool:
        """Whether a model with this graph can be saved in this format. One that `needs_original` holds its own."""
        return self.needs_original and graph is not None and graph.format == self.name

    def with_graph_edits(self, job: SaveJob) -> SaveJob:
        """The job for an edited graph, if this format stores the edits as another source and other tensors."""
        return job

    def write(self, job: SaveJob) -> object:
        """Write a `SaveJob`. Whatever it returns is the `receipt` of the next save to this path."""
        raise FormatError(f"Netloupe does not write the {self.title} format. Save as .sqlite")
