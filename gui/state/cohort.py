"""The slow work on the cases that the window has open. It runs on queues. No Qt."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np

from netloupe.engine import Control, InputError, Model
from netloupe.engine.arrays import Array
from netloupe.engine.model.model import Revision
from netloupe.engine.pipeline.description import TOPIC, OutputClass, Pipeline
from netloupe.engine.pipeline.options import pipeline_for
from netloupe.engine.pipeline.preparing import Prepared
from netloupe.engine.pipeline.scan import Scan
from netloupe.engine.pipeline.scores import largest_error, score
from netloupe.engine.pipeline.segmenter import OnSlab
from netloupe.gui.state.cases import OpenCase, Segmentation, last_change, levels_of
from netloupe.gui.state.progress import Task
from netloupe.gui.state.scan_window import ScanWindow
from netloupe.io import load
from netloupe.io.inputs.scans import read_labels
from netloupe.io.segmenting.cases import Case, find_cases
from netloupe.io.segmenting.cohort import Job, plan_jobs, run_job, scores_of
from netloupe.io.segmenting.predictor import Predictor


class _Watched(Predictor):
    """It shows a task the labels as they come."""

    task: Task | None = None

    def labels(
        self, scan: Scan, control: Control | None = None, on_slab: OnSlab | None = None, previous: Array | None = None
    ) -> Array:
        task = self.task
        assert task

        def show(labels: Array, _: object) -> None:
            task.labels, task.names, task.slabs = labels, _names(self.segmenter.classes), task.slabs + 1

        task.stage, task.control = "Segmenting", control
        task.labels = super().labels(scan, control, show, previous)
        return task.labels


@dataclass(frozen=True, eq=False)
class Other:
    """The checkpoint that the model is compared with."""

    name: str
    predictor: _Watched

    @property
    def revision(self) -> Revision:
        return self.predictor.segmenter.revision


@dataclass(frozen=True, eq=False)
class Cohort:
    places: tuple[Path, Path | None, Path | None]
    """Of the scans, their labels and the results."""
    cases: Sequence[Case]
    pipeline: Pipeline
    options: Mapping[str, str]
    """What the user has changed of the model's own pipeline."""
    jobs: Mapping[str, Job]
    """By case, if the labels are written as they are finished."""
    revision: Revision
    """Only its labels are written unasked: those of a trial edit must not replace them."""
    other: Other | None = None
    _predictors: dict[Revision, _Watched] = field(default_factory=dict)
    _prepared: dict[Scan, Prepared] = field(default_factory=dict)
    """Each holds the latest alone."""

    @classmethod
    def of(
        cls,
        model: Model,
        scans: Path,
        labels: Path | None = None,
        out: Path | None = None,
        options: Mapping[str, str] | None = None,
        own: object = None,
    ) -> "Cohort":
        """`own` is the pipeline, as stored, that the options change."""
        plain = Model(model.graph, model.tensors, settings={**model.settings, TOPIC: own})
        pipeline = pipeline_for(plain, options or {})
        cases, revision = find_cases(scans, pipeline, labels), last_change(model)
        predictors = {revision: _Watched(model, pipeline)}
        jobs = {job.case.name: job for job in plan_jobs(cases, scans, out)} if out else {}
        return cls((scans, labels, out), cases, pipeline, options or {}, jobs, revision, None, predictors)

    def beside(self, path: Path, graph: Path) -> "Cohort":
        """With another model, or other weights for this `graph`. One without a pipeline gets this one."""
        other = model if (model := load(path)).graph else load(graph, path)
        options = {name: text for name, text in self.options.items() if name != "folds"}
        pipeline = pipeline_for(other, options) if Pipeline.of(other) else replace(self.pipeline, folds=())
        return replace(self, other=Other(path.name, _Watched(other, pipeline)))

    def opened(
        self, case: Case, before: OpenCase | None, latest: Segmentation | None, earlier: Segmentation | None
    ) -> OpenCase:
        """`before` spares reading it again."""
        if not before:
            scan = case.read()
            before = OpenCase(case.name, scan, levels_of(scan), read_labels(case.target, scan) if case.target else None)
        labels, old = (each.labels() if each else None for each in (latest, earlier))
        names = _names(latest.classes if latest else self.pipeline.classes)
        names |= {each.label: each.name for each in (latest.scores if latest else ()) if each.label not in names}
        title = (
            f"those of {self.other.name}"
            if self.other and earlier and earlier.revision is self.other.revision
            else "before the edit"
        )
        return replace(
            before, labels=labels, earlier=old, earlier_title=title, names=names, is_whole=latest is not None
        )

    def job_of(self, task: Task) -> Job | None:
        """If its labels are written as they are finished."""
        return self.jobs.get(task.results.name) if task.revision is self.revision and not task.is_other else None

    def segment(self, task: Task, opened: OpenCase | None, control: Control) -> Segmentation:
        case = task.results.case
        predictor = self.other.predictor if task.is_other and self.other else self._predictor(task.revision)
        opened, predictor.task = opened or self.opened(case, None, None, None), task
        if job := self.job_of(task):
            if problem := run_job(predictor, replace(job, case=replace(case, target=None)), control).problem:
                raise InputError(problem)
            labels = read_labels(job.out, opened.scan) if task.labels is None else task.labels
        else:
            labels = predictor.labels(opened.scan, control)
        task.stage, task.control, predictor.task = "Scoring", None, None
        classes = predictor.segmenter.classes
        if opened.target is None:
            scores = score(labels, labels, opened.scan.spacing, classes, distances=False, control=control)
        else:
            scores = scores_of(predictor, opened.scan.with_labels(labels), opened.target, control)
        return Segmentation.of(
            labels,
            predictor.segmenter.revision if task.is_other else task.revision,
            classes,
            scores,
            opened.target is not None,
        )

    def largest_error(self, case: OpenCase, label: int | None, hidden: Collection[int]) -> tuple[int, ...] | None:
        if case.labels is None or case.target is None:
            return None
        found, wanted = (
            np.where(np.isin(each, [*hidden]), 0, each) if hidden else each for each in (case.labels, case.target)
        )
        members = (
            None
            if label is None
            else next((each.members for each in self.pipeline.classes if each.label == label), (label,))
        )
        return largest_error(found, wanted, members, self.pipeline.ignore)

    def window_at(self, case: OpenCase, revision: Revision, voxel: Sequence[int], control: Control) -> ScanWindow:
        predictor = Predictor(Model(revision.graph, revision.tensors), self.pipeline)
        if (prepared := self._prepared.get(case.scan)) is None:
            self._prepared.clear()
            prepared = self._prepared[case.scan] = predictor.prepare(case.scan, control)
        return ScanWindow.at(voxel, case.name, case.scan, case.target, predictor.segmenter, prepared)

    def _predictor(self, revision: Revision) -> _Watched:
        if revision not in self._predictors:
            self._predictors.clear()
            self._predictors[revision] = _Watched(Model(revision.graph, revision.tensors), self.pipeline)
        return self._predictors[revision]


def _names(classes: Sequence[OutputClass]) -> dict[int, str]:
    return {each.label: each.name for each in classes if each.label}
