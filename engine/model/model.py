"""An open file: its graph and tensors as edited so far, and the history of those edits."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime
from functools import cached_property
from itertools import count, filterfalse
from pathlib import Path
from types import MappingProxyType
from typing import Any, Protocol

from numpy.typing import ArrayLike

from netloupe.engine.arrays import Index
from netloupe.engine.cancellation import Control
from netloupe.engine.errors import EditError
from netloupe.engine.model.evaluation import Evaluation
from netloupe.engine.model.fitting import rewritten
from netloupe.engine.model.graph import Graph, GraphEdit
from netloupe.engine.model.loss_curve import LossCurve
from netloupe.engine.model.persistent import updated
from netloupe.engine.model.saved_run import SavedRun
from netloupe.engine.model.settings import renamed_settings
from netloupe.engine.model.tensors import Tensor
from netloupe.engine.wording import suggestion


class RepeatableEdit(Protocol):
    """An edit that can be written down and made again."""

    def apply(self, model: "Model", control: Control | None = None) -> bool: ...


@dataclass(frozen=True, eq=False)
class TrainingState:
    """What a minimizer needs in order to go on as if it had never been interrupted."""

    minimizer: Mapping[str, Any]
    """Its `name` and hyperparameters, as JSON data."""
    steps: int
    auxiliary: Mapping[str, Mapping[str, Tensor]]
    """For each parameter, its saved tensors (`m`, `v`, `vmax`)."""
    losses: LossCurve = field(default_factory=LossCurve)
    """Of the latest steps: all, unless some were taken before their losses were kept."""


@dataclass(frozen=True, eq=False)
class Revision:
    """The model after one entry of its history. Tensors that it did not touch are shared with the entry before."""

    label: str
    graph: Graph | None = field(repr=False)
    tensors: Mapping[str, Tensor] = field(repr=False)
    training: TrainingState | None = field(default=None, repr=False)
    edit: RepeatableEdit | GraphEdit | None = field(default=None, repr=False)
    """What makes it again from the entry before, if anything does."""

    @cached_property
    def missing_weights(self) -> tuple[str, ...]:
        return tuple(filterfalse(self.tensors.__contains__, self.graph.weights)) if self.graph else ()

    @cached_property
    def has_packed(self) -> bool:
        return any(each.is_packed for each in self.tensors.values())


@dataclass(frozen=True, eq=False)
class Snapshot:
    """The tensors as they were at some time. Those that have not changed since are the very same objects."""

    name: str
    created: datetime
    tensors: Mapping[str, Tensor] = field(repr=False)
    graph_edits: tuple[GraphEdit, ...] = ()

    def differing(self, tensors: Mapping[str, Tensor]) -> int:
        """How many tensors have been edited, added or deleted between this and those."""
        return sum(self.tensors.get(name) is not tensors.get(name) for name in {*self.tensors, *tensors})


@dataclass(frozen=True, eq=False)
class SavedItems:
    """What the user has put by under a name. A project keeps it, and undo does not touch it."""

    runs: Mapping[str, SavedRun] = field(default_factory=dict)
    snapshots: Mapping[str, Snapshot] = field(default_factory=dict)
    evaluations: Mapping[str, Evaluation] = field(default_factory=dict)

    def since(self, earlier: "SavedItems") -> "SavedItems | None":
        """What is new or has been replaced, if anything."""
        runs = {name: each for name, each in self.runs.items() if each is not earlier.runs.get(name)}
        snapshots = {name: each for name, each in self.snapshots.items() if each is not earlier.snapshots.get(name)}
        scores = {name: each for name, each in self.evaluations.items() if each is not earlier.evaluations.get(name)}
        return SavedItems(runs, snapshots, scores) if runs or snapshots or scores else None


class Model:
    """A graph and its tensors, with a history of edits.

    Edits are undoable, and never touch the file. Any thread may read while one thread edits.
    """

    def __init__(
        self,
        graph: Graph | None,
        tensors: Mapping[str, Tensor],
        *,
        format: str = "memory",
        path: Path | None = None,
        training: TrainingState | None = None,
        notes: tuple[str, ...] = (),
        unlisted: tuple[str, ...] = (),
        origin: object = None,
        settings: Mapping[str, Any] | None = None,
        saved_items: SavedItems | None = None,
        details: Mapping[str, Any] | None = None,
        aliases: Callable[[Mapping[str, Tensor], Mapping[str, Tensor]], Mapping[str, Tensor]] | None = None,
    ) -> None:
        self.format = format
        self.path = path
        self.notes = notes
        """What the user should know about the file, though it opened."""
        self.unlisted = unlisted
        """Entries of a checkpoint that are not among the tensors, since they cannot be read."""
        self.details = details or {}
        """The plain values that a checkpoint holds beside its tensors, such as its epoch."""
        self._aliases = aliases
        """Given the tensors before and after an edit, those that change with it since they share a storage."""
        self.origin = origin
        """Whatever `io` keeps in order to write the file back."""
        self.settings: dict[str, Any] = dict(settings or {})
        """JSON data by topic, which a project keeps. They are no part of the history."""
        self.saved_items = self.items_on_disk = self.opened_items = saved_items or SavedItems()
        label = f"Opened {path.name}" if path else "Opened"
        self.revision = self.saved = self.opened = Revision(label, graph, MappingProxyType(dict(tensors)), training)
        self._history, self._place = [self.revision], 0
        self._watchers: list[Callable[[], None]] = []

    @property
    def history(self) -> tuple[Revision, ...]:
        """Oldest first. Those after `revision` have been undone."""
        return tuple(self._history)

    @property
    def graph(self) -> Graph | None:
        """None for a bare checkpoint."""
        return self.revision.graph

    @property
    def tensors(self) -> Mapping[str, Tensor]:
        """The weights by name, with the edits so far."""
        return self.revision.tensors

    @property
    def training(self) -> TrainingState | None:
        return self.revision.training

    @property
    def missing_weights(self) -> list[str]:
        return list(self.revision.missing_weights)

    @property
    def edited(self) -> list[str]:
        """The tensors that have been edited since the last save."""
        now, saved = self.tensors, self.saved.tensors
        return [] if now is saved else [name for name, each in now.items() if each is not saved.get(name)]

    @property
    def modified(self) -> bool:
        return self.revision is not self.saved or self.saved_items is not self.items_on_disk

    def tensor(self, name: str) -> Tensor:
        if name not in self.tensors:
            raise EditError(f"There is no tensor '{name}'.{suggestion(name, self.tensors)}")
        return self.tensors[name]

    def edit(self, name: str, values: ArrayLike, index: Index = ..., *, label: str | None = None) -> None:
        """Replace a tensor's values, or those at `index`. `values` has the selection's shape, or is one number."""
        edited = rewritten(name, self.tensor(name), values, index)
        self.commit(label or f"Edit {name}", {name: edited})

    def commit(
        self,
        label: str,
        tensors: Mapping[str, Tensor | None],
        training: TrainingState | None = None,
        *,
        amend: bool = False,
        graph: Graph | None = None,
    ) -> None:
        """Replace, add or, with None, delete tensors as one entry. `amend` folds that into the current entry."""
        revision = Revision(label, graph or self.graph, updated(self.tensors, tensors), training or self.training)
        self.record(revision, amend=amend)

    def record(self, revision: Revision, *, amend: bool = False) -> None:
        """Make this the newest entry of the history, in place of those that have been undone."""
        if self._aliases and (further := self._aliases(self.tensors, revision.tensors)):
            revision = replace(revision, tensors=updated(revision.tensors, further))
        place = self._place if amend and self._place else self._place + 1
        self._history[place:] = [revision]
        self._move_to(place)

    @property
    def can_undo(self) -> bool:
        return self._place > 0

    @property
    def can_redo(self) -> bool:
        return self._place < len(self._history) - 1

    def undo(self) -> None:
        """Go back by one edit."""
        if self.can_undo:
            self._move_to(self._place - 1)

    def redo(self) -> None:
        """Make the last undone edit again."""
        if self.can_redo:
            self._move_to(self._place + 1)

    def go_to(self, revision: Revision) -> None:
        """Undo or redo as far as an entry of `history`."""
        self._move_to(self._history.index(revision))

    def _move_to(self, place: int) -> None:
        before, self.revision, self._place = self.graph, self._history[place], place
        if before and self.graph and before is not self.graph:
            self.settings = renamed_settings(self.settings, before, self.graph)
        self._notify()

    @property
    def runs(self) -> Mapping[str, SavedRun]:
        return self.saved_items.runs

    def keep_run(self, run: SavedRun, *, overwrite: bool = False) -> None:
        """Add a `SavedRun`. The next save writes it to the project."""
        if run.name in self.runs and not overwrite:
            raise EditError(f"There is a run '{run.name}' already. Choose another name, or overwrite it.")
        self._keep(replace(self.saved_items, runs={**self.runs, run.name: run}))

    def delete_run(self, name: str) -> None:
        self._keep(replace(self.saved_items, runs={each: run for each, run in self.runs.items() if each != name}))

    @property
    def snapshots(self) -> Mapping[str, Snapshot]:
        return self.saved_items.snapshots

    def take_snapshot(self, name: str, *, overwrite: bool = False) -> None:
        """Keep the model's present state under a name. The next save writes it to the project."""
        if not (name := name.strip()):
            raise EditError("A snapshot needs a name.")
        if name in self.snapshots and not overwrite:
            raise EditError(f"There is a snapshot '{name}' already. Choose another name, or overwrite it.")
        snapshot = Snapshot(name, datetime.now(UTC), self.tensors, self.graph.edits if self.graph else ())
        self._keep(replace(self.saved_items, snapshots=updated(self.snapshots, {name: snapshot})))

    def snapshot(self, name: str) -> Snapshot:
        """The snapshot of this name."""
        if name not in self.snapshots:
            raise EditError(f"There is no snapshot '{name}'.{suggestion(name, self.snapshots)}")
        return self.snapshots[name]

    def delete_snapshot(self, name: str) -> None:
        self._keep(replace(self.saved_items, snapshots=updated(self.snapshots, {name: None})))

    @property
    def evaluations(self) -> Mapping[str, Evaluation]:
        return self.saved_items.evaluations

    def keep_evaluation(self, evaluation: Evaluation) -> None:
        """In place of one of that name. It reaches the file with the next save."""
        self._keep(replace(self.saved_items, evaluations={**self.evaluations, evaluation.name: evaluation}))

    def unused_run_name(self) -> str:
        return next(name for number in count(len(self.runs) + 1) if (name := f"run {number}") not in self.runs)

    def remember(self, topic: str, data: Any) -> None:
        """Set one topic of the settings, or forget it if `data` is empty. Other threads see a whole dict."""
        self.settings = {name: each for name, each in {**self.settings, topic: data}.items() if data or name != topic}

    def mark_saved(self, revision: Revision, saved_items: SavedItems | None = None) -> None:
        """These are what was written: edits made during the save stay unsaved."""
        self.saved, self.items_on_disk = revision, saved_items or self.items_on_disk
        self._notify()

    def watch(self, watcher: Callable[[], None]) -> None:
        """Call `watcher` after every change, on the thread that made it."""
        self._watchers.append(watcher)

    def unwatch(self, watcher: Callable[[], None]) -> None:
        self._watchers = [each for each in self._watchers if each != watcher]

    def _keep(self, saved_items: SavedItems) -> None:
        self.saved_items = saved_items
        self._notify()

    def _notify(self) -> None:
        for watcher in self._watchers:
            watcher()
