"""What the open model can be held against. No Qt: sides are made on a lane."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from netloupe.engine import InputError, Model, Precision, Run, SavedRun, Side, Tensor
from netloupe.engine.running.program import graph_of
from netloupe.io import load


@dataclass(frozen=True, eq=False)
class Reference:
    title: str
    side: Callable[[Run | None], Side]
    """Given the present run, if the model has a graph."""

    @classmethod
    def of_file(cls, path: Path, weights: Path | None = None) -> "Reference":
        other = cache(lambda: load(path, weights))

        def side(run: Run | None) -> Side:
            if run and other().missing_weights:
                raise InputError(
                    f"{path.name} lacks its weights. Choose Compare › Compare with a graph and its weights."
                )
            return Side.beside(run, other()) if run else Side.of_model(other())

        return cls(path.name, side)

    @classmethod
    def of_saved_run(cls, saved: SavedRun) -> "Reference":
        return cls(saved.name, lambda _: Side.of_saved_run(saved))

    @classmethod
    def of_tensors(cls, title: str, tensors: Mapping[str, Tensor]) -> "Reference":
        return cls(title, lambda run: Side.of_weights(run, tensors, title) if run else Side(title, tensors))

    @classmethod
    def of_saved_model(cls, title: str, model: Model) -> "Reference":
        """It moves on with each save."""
        return cls(title, lambda run: cls.of_tensors(title, model.saved.tensors).side(run))

    @classmethod
    def of_precision(cls, name: str) -> "Reference":
        def side(run: Run | None) -> Side:
            if run is None:
                raise InputError(
                    "The model cannot be run, as it lacks weights or inputs, so it has no values to compare."
                )
            (twin := run.twin()).alter(Precision(name))
            return Side(f"itself in {name}", None, graph_of(run.model), twin)

        return cls(f"itself in {name}", side)
