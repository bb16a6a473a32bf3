"""What a model can be held against, and the comparison with that. The window and the command share both."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path

from netloupe.engine import (
    Comparison,
    Control,
    Criteria,
    InputError,
    Model,
    Precision,
    Run,
    SavedRun,
    Session,
    Side,
    Tensor,
    compare,
)
from netloupe.engine.comparing.samples import compare_samples
from netloupe.engine.model.graph import GraphEdit
from netloupe.engine.model.model import Snapshot
from netloupe.io.formats.hugging_face.layout import title_of
from netloupe.io.inputs.many import Samples
from netloupe.io.loading import load

NO_RUN = "The model cannot be run, as it lacks a graph, weights or inputs, so it has no values to compare."


@dataclass(frozen=True, eq=False)
class Reference:
    title: str
    side: Callable[[Run | None], Side]
    """Given the model's run, if it has one."""
    runs_parts: bool = False
    """Whether it computes the run's own graph, and so can be given any part of that instead."""
    model: Callable[[], Model] | None = None
    """If it is another file."""

    @classmethod
    def of_file(cls, path: Path, weights: Path | None = None) -> "Reference":
        return cls.of_model(title_of(path), cache(lambda: load(path, weights)))

    @classmethod
    def of_model(cls, title: str, other: Callable[[], Model]) -> "Reference":
        session = cache(lambda: Session(other()) if other().graph else None)
        return cls(
            title, lambda run: Side.beside(run, other(), session()) if run else Side.of_model(other()), model=other
        )

    @classmethod
    def of_saved_run(cls, saved: SavedRun) -> "Reference":
        return cls(saved.name, lambda _: Side.of_saved_run(saved))

    @classmethod
    def of_earlier(cls, title: str, tensors: Mapping[str, Tensor], edits: tuple[GraphEdit, ...]) -> "Reference":
        """The same model, with other tensors and other edits of its graph."""

        def side(run: Run | None) -> Side:
            if not (run and run.model.graph):
                return Side(title, tensors)
            if run.model.graph.edits == edits:
                return Side.of_weights(run, tensors, title)
            return replace(Side.beside(run, Model(run.model.graph.with_edits(edits), tensors)), title=title)

        return cls(title, side)

    @classmethod
    def of_snapshot(cls, snapshot: Snapshot) -> "Reference":
        return cls.of_earlier(f"the snapshot {snapshot.name}", snapshot.tensors, snapshot.graph_edits)

    @classmethod
    def of_saved_model(cls, title: str, model: Model) -> "Reference":
        """It moves on with each save."""

        def side(run: Run | None) -> Side:
            saved = model.saved
            return cls.of_earlier(title, saved.tensors, saved.graph.edits if saved.graph else ()).side(run)

        return cls(title, side)

    @classmethod
    def of_precision(cls, name: str) -> "Reference":
        def side(run: Run | None) -> Side:
            if run is None:
                raise InputError(NO_RUN)
            (twin := run.twin()).alter(Precision(name))
            return replace(Side.of_run(twin, f"itself in {name}"), tensors=None)

        return cls(f"itself in {name}", side, runs_parts=True)

    @classmethod
    def of_onnxruntime(cls) -> "Reference":
        from netloupe.io.comparing.onnx_runtime import OnnxRuntime

        runtimes: dict[object, OnnxRuntime] = {}

        def side(run: Run | None) -> Side:
            if run is None:
                raise InputError(NO_RUN)
            if (revision := run.model.revision) not in runtimes:
                runtimes.clear()
                runtimes[revision] = OnnxRuntime(run)
            return runtimes[revision].side(run)

        return cls("ONNX Runtime", side, runs_parts=True)


def compare_with(
    run: Run,
    reference: Reference,
    criteria: Criteria,
    control: Control,
    samples: Samples | None = None,
    precision: Precision | None = None,
) -> Comparison:
    """On the run's own inputs, or on each of the `samples`. A `precision` is simulated in A alone."""

    def on(run: Run) -> Comparison:
        ours, title = run.twin(), None
        if precision:
            ours.alter(precision)
            title = f"{Side.of_model(run.model).title} in {precision}"
        return compare(Side.of_run(ours, title), reference.side(run), criteria=criteria, control=control)

    if not samples:
        return on(run)
    session = Session(run.model, precision=run.alterations.precision)
    return compare_samples(samples.names, lambda n: on(session.start(samples.inputs(n), budget=run.budget)), control)
