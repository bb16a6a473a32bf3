"""Segmenting cases from file to file. One that fails does not stop the rest, and finished ones are not done again."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Literal

from netloupe.engine import Control, NetloupeError
from netloupe.engine.arrays import Array
from netloupe.engine.model.evaluation import Score
from netloupe.engine.pipeline.scan import Scan
from netloupe.engine.pipeline.scores import score
from netloupe.io.errors import DataLoss, FormatError, about
from netloupe.io.inputs.scans import PICTURE_KINDS, read_labels, read_scan, write_labels
from netloupe.io.segmenting.cases import Case, ending_of, is_one_scan, label_files
from netloupe.io.segmenting.predictor import SLIVER, Predictor
from netloupe.io.segmenting.receipts import Receipt, sources_digest
from netloupe.io.staging import Staging


@dataclass(frozen=True)
class Job:
    case: Case
    out: Path
    previous: Path | None = None
    """In a cascade, the earlier stage's label map, in place of running that."""
    is_named: bool = False
    """The user has named this very file. It is replaced whatever it holds, and gets no receipt."""
    overwrite: bool = False
    """Segment again what is finished, and replace label maps that came from elsewhere."""


@dataclass(frozen=True)
class Outcome:
    job: Job
    state: Literal["segmented", "skipped", "failed"]
    scores: Sequence[Score] | None = None
    problem: str = ""
    """Why it failed, or why it could not be scored."""


def plan_jobs(
    cases: list[Case], source: Path, out: Path, *, previous: Path | None = None, overwrite: bool = False
) -> list[Job]:
    """`out` is a folder, which is made, unless `source` is one scan and `out` has a label map's ending."""
    earlier = label_files(cases, previous) if previous else {}
    if previous:
        problem = f"the earlier stage's labels of this case are not in {previous}"
        cases = [case if case.name in earlier else replace(case, problem=case.problem or problem) for case in cases]
    if is_named := bool(ending_of(out)) and not out.is_dir():
        if not is_one_scan(source):
            raise FormatError("a folder of cases is segmented into a folder, and this is a file's name", out)
        return [Job(cases[0], out, earlier.get(cases[0].name), is_named, overwrite)]
    read = {path.resolve().parent for case in cases for path in (case.target, earlier.get(case.name)) if path}
    if out.resolve() in (read if is_one_scan(source) else {*read, source.resolve()}):
        raise FormatError("scans or labels are read from this folder. Write the results to another", out)
    with about(out):
        out.mkdir(parents=True, exist_ok=True)
    return [Job(case, out / f"{case.name}{case.ending}", earlier.get(case.name), False, overwrite) for case in cases]


def run_jobs(predictor: Predictor, jobs: Sequence[Job], control: Control) -> Iterator[Outcome]:
    for done, job in enumerate(jobs):
        control.report(done, len(jobs), f"{job.case.name} ({done + 1:,} of {len(jobs):,})")
        with control.part(done, len(jobs)):
            outcome = run_job(predictor, job, control)
        yield outcome


def run_job(predictor: Predictor, job: Job, control: Control) -> Outcome:
    """Whatever is wrong with the case is in the outcome."""
    outcome = Outcome(job, "failed")
    try:
        labels, is_new = _labels(predictor, job, control)
        outcome = Outcome(job, "segmented" if is_new else "skipped")
        if not job.case.target:
            return outcome
        with control.part(SLIVER - 1, SLIVER):
            return replace(outcome, scores=scores_of(predictor, labels, read_labels(job.case.target, labels), control))
    except NetloupeError as error:
        return replace(outcome, problem=str(error))
    except MemoryError as error:
        return replace(outcome, problem=f"There is not enough memory. {error}")


def scores_of(predictor: Predictor, labels: Scan, target: Array, control: Control | None = None) -> list[Score]:
    pipeline, threads = predictor.pipeline, predictor.threads
    return score(
        labels.array[0],
        target,
        labels.spacing,
        pipeline.classes,
        ignore=pipeline.ignore,
        control=control,
        threads=threads,
    )


def _labels(predictor: Predictor, job: Job, control: Control) -> tuple[Scan, bool]:
    """On the scan's grid, and whether they are new."""
    case, receipt, sources, there = job.case, Receipt(job.out), "", None
    earlier = [job.previous] if job.previous else []
    read = [*case.images, *earlier, *filter(None, [case.target])]
    with about(job.out):
        Staging(inputs=read).check(job.out)
    if not (job.is_named or case.problem):
        sources = sources_digest(_fingerprints(predictor, job), [*case.images, *earlier])
        if (
            not job.overwrite
            and (there := _written_before(job.out, receipt))
            and receipt.sources_of(there.array[0]) == sources
        ):
            return there, False
    scan = case.read()
    if scan.shape[2] > 1 and job.out.suffix.lower() in PICTURE_KINDS:
        raise FormatError("a picture cannot hold the labels of a volume. Use .nii.gz, .nrrd or .mha", job.out)
    labels = predictor.labels(scan, control, previous=read_labels(job.previous, scan) if job.previous else None)
    if not job.is_named:
        receipt.note(labels, sources, there.array[0] if there else None)
    write_labels(job.out, result := scan.with_labels(labels), read)
    return result, True


def _fingerprints(predictor: Predictor, job: Job) -> Iterator[str]:
    stage: Predictor | None = predictor
    while stage:
        yield stage.fingerprint
        stage = None if job.previous else stage.earlier


def _written_before(out: Path, receipt: Receipt) -> Scan | None:
    """None if there is nothing, or only what is left of a damaged result. Anything else is the user's."""
    if not out.exists():
        return None
    if not receipt:
        raise DataLoss("this file is not from an earlier run. Move it away, or add --overwrite", out)
    try:
        labels = read_scan(out)
    except FormatError:
        return None
    if not 0 <= labels.array.min() <= labels.array.max() < 1 << 16 or not receipt.sources_of(labels.array[0]):
        raise DataLoss("its labels have been changed since they were written. Move it away, or add --overwrite", out)
    return labels
