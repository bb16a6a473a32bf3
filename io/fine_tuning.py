"""A folder of scans and their labels, as the cases of a fine-tuning."""

from contextlib import suppress
from dataclasses import replace
from functools import partial
from os import PathLike
from os.path import commonpath
from pathlib import Path

from netloupe.engine import Control, Model
from netloupe.engine.arrays import Array
from netloupe.engine.pipeline.scan import Scan
from netloupe.engine.running.program import graph_of
from netloupe.engine.training.labelled_scans import Reader
from netloupe.io.errors import FormatError, about
from netloupe.io.inputs.layouts import cases_of
from netloupe.io.inputs.listing import files_below, sample_files, stem_of
from netloupe.io.inputs.naming import Naming
from netloupe.io.inputs.scans import SCAN_ENDINGS, read_labels
from netloupe.io.segmenting.cases import Case
from netloupe.io.segmenting.predictor import Predictor


def holds_scans(path: Path) -> bool:
    with suppress(OSError):
        return any(each.is_dir() or each.name.lower().endswith(SCAN_ENDINGS) for each in files_below(path))
    return False


def load_scans(path: str | PathLike[str], model: Model, control: Control | None = None) -> dict[str, Reader]:
    """For a `FineTuner`. The folder has one of the layouts of any training data, and is read case by case."""
    predictor = Predictor(model)
    return {case.name: partial(_read, case, predictor, control) for case in labelled_cases(Path(path), model)}


def labelled_cases(path: Path, model: Model) -> list[Case]:
    """A case goes by the name of its label map or, if those are all alike, by its folder."""
    segmenter, graph = Predictor(model).segmenter, graph_of(model)
    naming = Naming(replace(graph, outputs={segmenter.output: graph.resolve(segmenter.output)}))
    with about(path):
        if not path.is_dir():
            raise FormatError("whole scans are trained on from a folder, which this is not")
        root, files = sample_files(path, naming, model.tensors.keys())
        found = [case.files for case in cases_of(files, naming, is_classifier=False)[0]]
        if segmenter.output not in found[0]:
            raise FormatError("it holds no labels. Put them beside the scans, as labelsTr lies beside imagesTr")
    targets = [files[segmenter.output][0] for files in found]
    names = [stem_of(each) for each in targets]
    if len(set(names)) < len(names):
        above = commonpath([each.parent for each in targets])
        names = [each.parent.relative_to(above).as_posix() for each in targets]
    if len(set(names)) < len(names):
        names = [each.as_posix() for each in targets]
    channels = segmenter.pipeline.channels
    return [
        Case(name, tuple(root / each for each in files[segmenter.input]), "", root / target, channels)
        for name, files, target in zip(names, found, targets, strict=True)
    ]


def _read(case: Case, predictor: Predictor, control: Control | None) -> tuple[Scan, Array, Array | None]:
    assert case.target
    scan = case.read()
    return scan, read_labels(case.target, scan), predictor.earlier_labels(scan, control)
