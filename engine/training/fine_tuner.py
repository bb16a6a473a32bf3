"""Training on random patches of whole scans, with held-out cases to tell the best weights."""

from collections.abc import Callable, Collection, Iterator, Mapping
from dataclasses import replace

import numpy as np

from netloupe.engine.arrays import Array
from netloupe.engine.cancellation import Control
from netloupe.engine.errors import InputError
from netloupe.engine.model.declaring import follow_inputs, types_of
from netloupe.engine.model.model import Model
from netloupe.engine.objectives.activations import final_activation
from netloupe.engine.objectives.losses import OVER_CLASSES, Objective
from netloupe.engine.objectives.minimizers import Minimizer
from netloupe.engine.pipeline.description import Pipeline
from netloupe.engine.pipeline.segmenter import Segmenter
from netloupe.engine.running.program import graph_of
from netloupe.engine.running.session import Session
from netloupe.engine.running.shapes import infer_types
from netloupe.engine.training.channel_labels import ChannelLabels
from netloupe.engine.training.examples import DataSource
from netloupe.engine.training.held_out import BEST, HeldOutScore, HeldOutScores, class_dice
from netloupe.engine.training.labelled_scans import LabelledScans, Reader
from netloupe.engine.training.patches import Patches
from netloupe.engine.training.scan_setup import ScanSetup, labels_text
from netloupe.engine.training.trainer import Trainer, TrainingStep

USUAL_LOSS, USUAL_BATCH = "dice_cross_entropy", 2
ONE_FOLD = "Only the first fold is trained, and from then on it segments alone."


class FineTuner(Trainer):
    """Trains on patches of whole scans. `train` ends with the weights that scored best on the held-out cases.

    Of several folds it trains the one that the graph runs, and from the first step on the pipeline has that one
    alone.
    """

    def __init__(
        self,
        model: Model,
        cases: Mapping[str, Reader],
        minimizer: Minimizer,
        loss: str | None = None,
        scans: ScanSetup | None = None,
        *,
        batch: int | None = None,
        frozen: Collection[str] = (),
        batch_statistics: bool = False,
        shuffle: int | None = None,
        threads: int | None = None,
        source: DataSource | None = None,
        control: Control | None = None,
    ) -> None:
        if (loss := loss or USUAL_LOSS) not in OVER_CLASSES:
            raise InputError(f"The loss {loss} is not for labels. On scans, choose one of {', '.join(OVER_CLASSES)}.")
        self.scans, segmenter = scans or ScanSetup(), Segmenter(model, threads=threads)
        self.cases = data = LabelledScans(cases, segmenter, self.scans, control or Control())
        training, found = list(data.training.values()), set[int]().union(*data.labels.values())
        patch = segmenter.pipeline.patch
        first = segmenter.channels(training[0].prepared, [range(size) for size in (1, *patch)[-3:]])
        count = _channels_of(model, segmenter, first.reshape(1, -1, *patch))
        channel_labels = ChannelLabels.of(segmenter.pipeline, count, self.scans.labels, found)
        for name, labels in data.labels.items():
            channel_labels.check(name, labels)
        if loss == "binary_cross_entropy" and not channel_labels.are_regions:
            raise InputError("The model's classes compete, so it takes cross_entropy, not binary_cross_entropy.")
        pipeline = channel_labels.applied(
            segmenter.pipeline, final_activation(graph_of(model), segmenter.output) is not None
        )
        self.given = segmenter.pipeline
        self.pipeline = replace(pipeline, folds=tuple(each for each in pipeline.folds if not each.prefix))
        """The given one, for the labels and the fold that are trained."""
        self.on_score: Callable[[HeldOutScore], object] = lambda _: None
        self._held_out = [
            replace(each, labels=channel_labels.with_background(each.labels)) for each in data.held_out.values()
        ]
        self._basis = data.basis(self.pipeline.to_json(), channel_labels.background)
        super().__init__(
            model,
            Patches(training, segmenter, channel_labels, self.scans.foreground, shuffle or 0, source),
            minimizer,
            loss,
            activation={segmenter.output: "sigmoid" if channel_labels.are_regions else "softmax"},
            batch=batch or USUAL_BATCH,
            frozen=frozen,
            batch_statistics=batch_statistics,
            shuffle=shuffle,
            threads=threads,
        )

    @property
    def scores(self) -> HeldOutScores:
        """The held-out cases' scores, for the steps that led to the present weights."""
        kept = HeldOutScores.of(self.model)
        return kept.until(self.steps_taken) if kept.basis == self._basis else HeldOutScores(self._basis)

    @property
    def notes(self) -> list[str]:
        """What the training changes in the model's pipeline."""
        old, new = self.given, self.pipeline
        labels = labels_text(tuple(each.members for each in new.classes))
        texts = {
            ONE_FOLD: old.folds != new.folds,
            f"The output's channels stand for the labels {labels}.": old.classes != new.classes,
        }
        return [text for text, applies in texts.items() if applies]

    def train(self, steps: int, control: Control | None = None) -> Iterator[TrainingStep]:
        """The held-out cases are scored before the first step, every so often, and after the last."""
        control, scores = control or Control(), self.scores
        if not (scores.scores and self.steps_taken and BEST in self.model.snapshots):
            with control.part(0, max(steps, 1)):
                self.score(control)
        for done, step in enumerate(super().train(steps, control), 1):
            yield step
            if done == steps or not step.number % self.scans.score_every:
                with control.part(done - 1, steps):
                    self.score(control)
        self._keep_best()

    def step(self, control: Control | None = None) -> TrainingStep:
        step = super().step(control)
        if Pipeline.of(self.model) != self.pipeline:
            self.pipeline.keep_in(self.model)
        return step

    def score(self, control: Control | None = None) -> HeldOutScore | None:
        """Of the present weights, which are put by if they are the best that this training has made."""
        if not self._held_out:
            return None
        control, model, steps, scores = control or Control(), self.model, self.steps_taken, self.scores
        control.activity = "Scoring the held-out cases"
        new = HeldOutScore(steps, class_dice(model, self.pipeline, self._held_out, control, self._threads))
        best = scores.best if BEST in model.snapshots else None
        if steps and not (best and best.dice > new.dice):
            best = new
            model.take_snapshot(BEST, overwrite=True)
        earlier = (each for each in scores.scores if each.step < steps)
        HeldOutScores(self._basis, (*earlier, new), best.step if best else None).remember(model)
        self.on_score(new)
        return new

    def _keep_best(self) -> None:
        """As an entry of its own, so that undo gives the last weights."""
        model = self.model
        if (best := self.scores.best) and (snapshot := model.snapshots.get(BEST)):
            kept = {name: each for name in self._graph.weights if (each := snapshot.tensors.get(name))}
            if changes := {name: each for name, each in kept.items() if each is not model.tensors.get(name)}:
                model.commit(f"Keep the best weights, of step {best.step}", changes)
            model.delete_snapshot(BEST)

    def _samples(self, steps_before: int) -> list[int]:
        return list(range(steps_before * self.batch, (steps_before + 1) * self.batch))

    def _objectives(self, arrays: Mapping[str, Array] | None = None, count: int | None = None) -> list[Objective]:
        background, is_partial = self.scans.dice_background, self.pipeline.ignore is not None
        return [replace(each, background=background, partial=is_partial) for each in super()._objectives(arrays, count)]


def _channels_of(model: Model, segmenter: Segmenter, patch: Array) -> int:
    """Of the output. Where shapes depend on the data, only a run tells."""
    fed = {segmenter.input: np.repeat(patch, graph_of(model).fixed_batch or 1, 0)}
    if graph_of(model).for_inputs:
        follow_inputs(model, types_of(fed))
    known = infer_types(model, types_of(fed)).get(graph_of(model).resolve(segmenter.output))
    shape = (known and known.static_shape) or Session(model).run(fed, [segmenter.output])[segmenter.output].shape
    if shape[2:] != patch.shape[2:]:
        raise InputError(f"To train on scans, '{segmenter.output}' must have the classes and then the patch's sizes.")
    return int(shape[1])
