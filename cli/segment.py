"""`netloupe segment`."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from netloupe.cli.models import keeper_of, open_model, say_saved
from netloupe.cli.options import PATH, weights_options
from netloupe.cli.pipelines import chosen_pipeline, pipeline_options
from netloupe.cli.scores import KEPT, keep, show_scores
from netloupe.cli.terminal import ensure_kernels, interrupted_by_signals, note, say, with_progress

if TYPE_CHECKING:
    from netloupe.engine import Control, Model
    from netloupe.engine.pipeline.description import Pipeline
    from netloupe.io.segmenting.cohort import Job, Outcome
    from netloupe.io.segmenting.predictor import Predictor


@click.command()
@click.argument("file", metavar="MODEL", type=PATH)
@click.argument("source", metavar="INPUT", type=PATH)
@click.option("--out", type=PATH, required=True, help="A folder for the label maps, or for one scan a file.")
@click.option("--labels", type=PATH, help="The true labels, to score against: a folder, or for one scan a file.")
@click.option("--csv", type=PATH, help="Where the scores go. By default beside the label maps.")
@click.option("--save", "project", type=PATH, metavar="PROJECT", help="Keep the pipeline and the scores in a project.")
@click.option("--previous", type=PATH, help="For a cascade: the first stage's model, or the label maps that it made.")
@weights_options
@pipeline_options()
@click.option("--ignore-settings", is_flag=True, help="Start from a plain pipeline, and not from the model's own.")
@click.option("--scheduler", metavar="ADDRESS", help="Share the cases out among the workers of this Dask cluster.")
@click.option(
    "--threads",
    type=click.IntRange(1),
    metavar="N",
    help="How many cores to use. By default all, and on a cluster one for each case.",
)
@click.option("--overwrite", is_flag=True, help="Do finished cases again, and replace label maps from elsewhere.")
def segment(
    file: Path,
    source: Path,
    out: Path,
    labels: Path | None,
    csv: Path | None,
    project: Path | None,
    previous: Path | None,
    pipeline_texts: dict[str, str],
    ignore_settings: bool,
    scheduler: str | None,
    threads: int | None,
    overwrite: bool,
    **opening: Any,
) -> None:
    """Segment a scan, a DICOM series, or a folder of cases.

    An nnU-Net folder, a MONAI bundle or a project brings its own pipeline, which flags change. For any other model the
    flags make one. A case that fails does not stop the rest, and a rerun skips those that the same model and settings
    have finished.

    \b
    Examples:
      netloupe segment nnunet_model Dataset001_Brain/imagesTr --out predicted --labels Dataset001_Brain/labelsTr
      netloupe segment monai_bundle Dataset001_Brain/imagesTr/a_0000.nii.gz --out a.nii.gz
      netloupe segment unet.onnx scan.nii.gz --out masks --orientation RAS --overlap 0.25
    """
    from netloupe.engine import InputError
    from netloupe.engine.model.evaluation import Evaluation
    from netloupe.io.errors import FormatError, listed
    from netloupe.io.segmenting.cases import ending_of, find_cases, is_one_scan
    from netloupe.io.segmenting.cohort import plan_jobs
    from netloupe.io.segmenting.predictor import Predictor
    from netloupe.io.segmenting.score_table import check_replaceable, write_scores

    if csv and not labels:
        raise click.UsageError("--csv is for scores. Add --labels.")
    model = open_model(file, **opening)
    pipeline, previous = _with_previous(chosen_pipeline(model, pipeline_texts, afresh=ignore_settings), previous)
    predictor = Predictor(model, pipeline, threads)
    if not previous:
        _check_stages(predictor)
    if project:
        keeper_of(model, project, KEPT)
    cases = find_cases(source.absolute(), pipeline, labels and labels.absolute())
    jobs = plan_jobs(cases, source, out.absolute(), previous=previous, overwrite=overwrite)
    if labels:
        beside = (
            out.with_name(f"{out.name.removesuffix(ending_of(out))}.csv") if jobs[0].is_named else out / "scores.csv"
        )
        check_replaceable(csv := csv or beside, overwrite=overwrite)
        if unlabelled := [case.name for case in cases if not case.target]:
            note(f"{labels} has no labels of {listed(unlabelled)}, so there is no score.")
    if scheduler is None:
        ensure_kernels()

    is_alone, outcomes = is_one_scan(source), dict[str, "Outcome"]()

    def work(control: "Control") -> None:
        for outcome in _outcomes(model, predictor, jobs, scheduler, control):
            outcomes[outcome.job.case.name] = outcome
            if is_alone and outcome.state == "failed":
                raise InputError(outcome.problem)
            _say_outcome(outcome)

    with interrupted_by_signals():
        with_progress(work, time_left=True)
    if not is_alone:
        counts = Counter(each.state for each in outcomes.values())
        place = "" if counts["failed"] == len(jobs) else f" The label maps are in {out}"
        say(f"{', '.join(f'{count:,} {state}' for state, count in counts.items())}.{place}")
    scores = {case.name: own for case in cases if (own := outcomes[case.name].scores) is not None}
    if scores and csv:
        show_scores(scores)
        write_scores(csv, scores)
        say_saved([csv])
    evaluation = Evaluation(str(out.resolve()), scores) if scores else None
    if project:
        keep(model, project, predictor, evaluation)
    elif evaluation and model.format == "ccv":
        try:
            keep(model, file, None, evaluation)
        except FormatError as error:  # Nobody has asked for that, and the project may be a shared, read-only one.
            note(f"The scores are not kept in the project. {error}")
    if any(each.problem for each in outcomes.values()):
        raise SystemExit(2)


def _with_previous(pipeline: "Pipeline", previous: Path | None) -> tuple["Pipeline", Path | None]:
    """A model goes into the pipeline. Label maps are handed back."""
    from netloupe.io.errors import about
    from netloupe.io.segmenting.cases import ending_of

    if not previous:
        return pipeline, None
    if not pipeline.previous_stage:
        raise click.UsageError("--previous is for the second stage of a cascade, which this model is not.")
    with about(previous := previous.absolute()):
        files = list(previous.iterdir()) if previous.is_dir() else [previous]
    is_model = not any(map(ending_of, files)) or any(each.name.startswith("fold_") for each in files)
    return (replace(pipeline, previous_stage=str(previous)), None) if is_model else (pipeline, previous)


def _check_stages(predictor: "Predictor | None") -> None:
    from netloupe.engine import InputError
    from netloupe.io import FormatError

    try:
        while predictor:
            predictor = predictor.earlier
    except FormatError as error:
        raise InputError(f"{error} Give that model, or the label maps that it made, with --previous.") from error


def _outcomes(
    model: "Model", predictor: "Predictor", jobs: list["Job"], scheduler: str | None, control: "Control"
) -> Iterator["Outcome"]:
    from netloupe.io.segmenting.cluster import ModelFiles, connected, run_jobs_on
    from netloupe.io.segmenting.cohort import run_jobs

    if scheduler is None:
        yield from run_jobs(predictor, jobs, control)
        return
    with connected(scheduler) as (executor, workers):
        if not workers:
            note("The cluster has no workers yet. The cases wait for one.")
        yield from run_jobs_on(executor, ModelFiles.of(model, predictor), jobs, control)


def _say_outcome(outcome: "Outcome") -> None:
    from netloupe.engine.pipeline.scores import mean_dice

    job, dice = outcome.job, mean_dice(outcome.scores or ())
    if outcome.state != "failed":
        deed = "is finished already" if outcome.state == "skipped" else "saved"
        say(f"{job.case.name}: {job.out.name} {deed}{'' if dice is None else f', Dice {dice:.4f}'}")
    if outcome.problem:
        say(
            f"{job.case.name} {'failed' if outcome.state == 'failed' else 'is not scored'}: {outcome.problem}",
            aside=True,
        )
