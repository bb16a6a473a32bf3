"""An edit: one operation on the same cells of one tensor or many, as one entry of the history."""

import copy
from collections.abc import Mapping
from dataclasses import dataclass, replace

import numpy as np

from netloupe.engine.arrays import Index
from netloupe.engine.cancellation import Control
from netloupe.engine.editing.base import Operation, literal
from netloupe.engine.editing.selections import bracketed
from netloupe.engine.editing.whole_tensors import Rename
from netloupe.engine.errors import EditError
from netloupe.engine.expressions.evaluator import ExpressionError
from netloupe.engine.model.fitting import rewritten
from netloupe.engine.model.model import Model, Revision, Snapshot, TrainingState
from netloupe.engine.model.persistent import updated
from netloupe.engine.model.tensors import Tensor


@dataclass(frozen=True)
class Edit:
    """An operation on the named tensors. If one refuses it, none changes. `str` gives the statement for `--set`."""

    names: tuple[str, ...]
    operation: Operation
    index: Index = ""
    """NumPy's, or the text between its brackets."""

    def __post_init__(self) -> None:
        names = [self.names] if isinstance(self.names, str) else self.names
        object.__setattr__(self, "names", tuple(dict.fromkeys(names)))
        if not self.names:
            raise EditError("No tensor is selected.")

    def __str__(self) -> str:
        return f"{', '.join(map(literal, self.names))}{bracketed(self.index)} = {self.operation}"

    @property
    def label(self) -> str:
        target = self.names[0] if len(self.names) == 1 else f"{len(self.names):,} tensors"
        return f"{target}{bracketed(self.index):.200} = {self.operation.label}"

    def result(self, model: Model, control: Control | None = None) -> Mapping[str, Tensor]:
        """All the model's tensors as they would be. The model stays as it is."""
        return updated(model.tensors, self._changes(model, control), self._old_names)

    def _changes(self, model: Model, control: Control | None) -> dict[str, Tensor | None]:
        control, changes = control or Control(), dict[str, Tensor | None]()
        for done, name in enumerate(self.names):
            control.report(done, len(self.names), f"Editing {name}")
            try:
                with np.errstate(all="ignore", over="raise"):
                    made = self.operation.changes_to(model, name, self.index)
                if twice := made.keys() & changes.keys():
                    raise ValueError(f"two tensors would be called '{twice.pop()}'")
            except ExpressionError as error:
                raise EditError(f"Tensor '{name}' was not changed. {error}") from error
            except (ValueError, ArithmeticError) as error:
                raise EditError(f"Tensor '{name}' was not changed: {str(error).rstrip('.')}.") from error
            changes |= made
        control.check()
        return {name: tensor for name, tensor in changes.items() if tensor is not model.tensors.get(name)}

    def apply(self, model: Model, control: Control | None = None, *, label: str | None = None) -> bool:
        """Make the edit, as one entry of the history. Gives False, and adds no entry, if nothing would change."""
        if not (changes := self._changes(model, control)):
            return False
        tensors = updated(model.tensors, changes, self._old_names)
        training = (
            _training_after(model.training, tensors, self.new_names) if None in changes.values() else model.training
        )
        edit = replace(self, index=copy.deepcopy(self.index)) if self.operation.is_repeatable(model) else None
        model.record(Revision(label or self.label, model.graph, tensors, training, edit))
        return True

    @property
    def _old_names(self) -> dict[str, str]:
        return {new: old for old, new in self.new_names.items()}

    @property
    def new_names(self) -> dict[str, str]:
        return {name: self.operation.of(name) for name in self.names} if isinstance(self.operation, Rename) else {}


@dataclass(frozen=True)
class Restore:
    """Going back to a snapshot, as one undoable edit."""

    snapshot: Snapshot

    def apply(self, model: Model, control: Control | None = None) -> bool:
        tensors, graph = self.snapshot.tensors, model.graph and model.graph.with_edits(self.snapshot.graph_edits)
        if graph:
            fitted = ((name, self._for_graph(name, each)) for name, each in model.tensors.items())
            tensors = updated(model.tensors, {name: each for name, each in fitted if each is not model.tensors[name]})
        if graph is model.graph and list(tensors.items()) == list(model.tensors.items()):
            return False
        training = _training_after(model.training, tensors, {})
        model.record(Revision(f"Restore {self.snapshot.name}", graph, tensors, training, self))
        return True

    def _for_graph(self, name: str, present: Tensor) -> Tensor:
        """It may have been taken of the weights alone, with other types or names."""
        if (kept := self.snapshot.tensors.get(name)) is None:
            raise EditError(f"The snapshot '{self.snapshot.name}' has no tensor '{name}', so it was not restored.")
        fits = (kept.shape, kept.dtype) == (present.shape, present.dtype)
        return kept if fits else rewritten(name, present, kept.read())


def _training_after(
    training: TrainingState | None, tensors: Mapping[str, Tensor], new_names: Mapping[str, str]
) -> TrainingState | None:
    """The minimizer's tensors are renamed and deleted with their weights."""
    if training is None or (not new_names and training.auxiliary.keys() <= tensors.keys()):
        return training
    renamed = {new_names.get(name, name): saved for name, saved in training.auxiliary.items()}
    return replace(training, auxiliary={name: saved for name, saved in renamed.items() if name in tensors})
