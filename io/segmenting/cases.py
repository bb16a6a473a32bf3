"""The cases in a folder, by nnU-Net's naming: channel 1 of the case `brain` is `brain_0001.nii.gz`."""

from collections import defaultdict
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import NamedTuple

from netloupe.engine.pipeline.description import Pipeline
from netloupe.engine.pipeline.scan import Scan
from netloupe.io.errors import FormatError, about, listed
from netloupe.io.inputs.layouts import CHANNEL
from netloupe.io.inputs.scans import LABEL_ENDINGS, SCAN_ENDINGS, is_series, read_scan

FOR_DICOM, FOR_JPEG = ".nii.gz", ".png"


@dataclass(frozen=True)
class Case:
    name: str
    images: tuple[Path, ...]
    """In the order of the channels. A DICOM series is its folder."""
    ending: str
    """That of its label map."""
    target: Path | None = None
    channels: tuple[str, ...] = ()
    """The names of those that the model takes, if known."""
    problem: str = ""
    """Why it cannot be read, as far as the names tell."""

    def read(self) -> Scan:
        if self.problem:
            raise FormatError(self.problem, self.images[0])
        scan = read_scan(self.images)
        if (count := len(scan.array)) < len(self.channels):
            raise FormatError(_missing(self, count), self.images[0])
        return scan


class _Entry(NamedTuple):
    path: Path
    stem: str
    ending: str
    """Empty for DICOM."""

    @classmethod
    def of(cls, path: Path) -> "_Entry":
        ending = "" if path.is_dir() else ending_of(path, SCAN_ENDINGS)
        name = path.name if path.name not in ("", "..") else path.resolve().name
        return cls(path, name[: len(name) - len(ending)], ending)

    @property
    def case(self) -> str:
        return match[1] if (match := CHANNEL.fullmatch(self.stem)) else self.stem

    @property
    def channel(self) -> int | None:
        return int(match[2]) if (match := CHANNEL.fullmatch(self.stem)) else None


def ending_of(path: Path, endings: tuple[str, ...] = LABEL_ENDINGS) -> str:
    """As the name spells it. Empty if it has none of those."""
    return next((path.name[-len(each) :] for each in endings if path.name.lower().endswith(each)), "")


def is_one_scan(path: Path) -> bool:
    with about(path):
        return not path.is_dir() or is_series(path)


def find_cases(path: Path, pipeline: Pipeline, labels: Path | None = None) -> list[Case]:
    """`path` is a scan, a DICOM series, or a folder of those. `labels` is a folder of `<case><ending>`, or one file."""
    with about(path):
        path.stat()
        if not is_one_scan(path):
            cases = _grouped([_Entry.of(each) for each in _listed(path) if _is_scan(each)], pipeline)
        else:
            cases = [_case_of(path, pipeline)]
    if not cases:
        raise FormatError(f"it holds no scan: no folder of DICOM files, and no {', '.join(SCAN_ENDINGS)}", path)
    if labels is None:
        return cases
    targets = label_files(cases, labels)
    return [replace(case, target=targets.get(case.name)) for case in cases]


def label_files(cases: list[Case], labels: Path) -> dict[str, Path]:
    """By case, for those that have one."""
    with about(labels):
        labels.stat()
        if not labels.is_dir():
            if len(cases) > 1:
                raise FormatError(f"this is one file, but there are {len(cases):,} cases. Give a folder of label maps")
            return {cases[0].name: labels}
        files = defaultdict(list)
        for each in _listed(labels):
            files[each.name.removesuffix(ending_of(each)) if ending_of(each) else ""].append(each)
        if not any(case.name in files for case in cases):
            raise FormatError(f"it has no label map of any case, such as {cases[0].name}{cases[0].ending}")
    return {
        case.name: max(files[case.name], key=lambda each: ending_of(each) == case.ending)
        for case in cases
        if case.name in files
    }


def labels_beside(scans: Path) -> Path | None:
    """As nnU-Net names them, `labelsTr` has the true labels of `imagesTr` and of any scan in it."""
    with suppress(OSError):
        folder = scans if scans.is_dir() else scans.parent
        if folder.name.startswith("images") and scans.exists():
            labels = folder.with_name(folder.name.replace("images", "labels", 1))
            entries = map(_Entry.of, _listed(scans) if scans.is_dir() else [scans])
            names = {name for each in entries for name in (each.case, each.stem)}
            if any(ending_of(each) and _Entry.of(each).stem in names for each in _listed(labels)):
                return labels
    return None


def _listed(folder: Path) -> list[Path]:
    return sorted(each for each in folder.iterdir() if not each.name.startswith("."))


def _is_scan(path: Path) -> bool:
    try:
        return is_series(path) if path.is_dir() else bool(ending_of(path, SCAN_ENDINGS))
    except OSError:  # It fails by itself when its turn comes.
        return True


def _case_of(path: Path, pipeline: Pipeline) -> Case:
    """The file of one channel stands for them all."""
    entry = _Entry.of(path)
    if entry.channel is not None and len(pipeline.channels) > 1:
        beside = (each for each in map(_Entry.of, _listed(path.parent)) if each.channel is not None)
        return _case(
            entry.case,
            [each for each in beside if (each.case, each.ending) == (entry.case, entry.ending)] or [entry],
            pipeline,
        )
    if not (entry.ending or path.is_dir()):  # One file of a DICOM series.
        entry = entry._replace(stem=path.resolve().parent.name)
    return _case(entry.case if entry.channel == 0 else entry.stem, [entry], pipeline, is_numbered=False)


def _grouped(entries: list[_Entry], pipeline: Pipeline) -> list[Case]:
    groups = defaultdict(list)
    for entry in entries:
        groups[entry.case].append(entry)
    cases = []
    for name, group in groups.items():
        # Outside nnU-Net, liver_0007 and liver_0008 are two patients, unless the model takes several channels.
        are_channels = pipeline.windows == "nnunet" or len(pipeline.channels) > 1
        if [each.channel for each in group] == [0] or are_channels:
            cases.append(_case(name, group, pipeline))
            continue
        for stem in dict.fromkeys(each.stem for each in group):
            cases.append(_case(stem, [each for each in group if each.stem == stem], pipeline, is_numbered=False))
    return cases


def _case(name: str, entries: list[_Entry], pipeline: Pipeline, *, is_numbered: bool = True) -> Case:
    ending = entries[0].ending or FOR_DICOM
    ending = ending if ending.lower() in LABEL_ENDINGS else FOR_JPEG
    case = Case(name, tuple(each.path for each in entries), ending, channels=pipeline.channels)
    numbers = [(each.channel or 0) * is_numbered for each in entries]
    names = listed([each.path.name for each in entries])
    if len(set(numbers)) < len(numbers):
        return replace(case, problem=f"the case '{name}' is there twice, among {names}. Move one away")
    if gaps := set(range(max(numbers))).difference(numbers):
        return replace(case, problem=_missing(case, min(gaps)))
    if 0 < len(pipeline.channels) < len(numbers):
        reason = f"the case '{name}' has the channels {names}, but the model takes {len(pipeline.channels)}"
        return replace(case, problem=reason)
    return case


def _missing(case: Case, channel: int) -> str:
    title = f" ({case.channels[channel]})" if channel < len(case.channels) else ""
    file = f"{case.name}_{channel:04}{_Entry.of(case.images[0]).ending}"
    return f"the case '{case.name}' lacks channel {channel}{title}, which would be {file}"
