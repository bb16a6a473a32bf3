"""From the files of a training folder to its cases. A layout counts only if it accounts for every file."""

import re
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from itertools import takewhile
from pathlib import Path
from typing import NamedTuple

from netloupe.io.errors import FormatError
from netloupe.io.inputs.listing import named, stem_of
from netloupe.io.inputs.naming import Naming

CHANNEL = re.compile(r"(.+)_([0-9]{4})")
"""As nnU-Net numbers them."""
EXAMPLE = "Put files of the same names into images/ and masks/ inside it"


@dataclass(frozen=True)
class CaseFiles:
    files: Mapping[str, Sequence[Path]]
    """By the name of a value: its file, or one for each channel."""
    label: int | None = None
    """In a folder for each class, the index of its own."""


class FileRole(NamedTuple):
    value: str
    case: tuple[str, ...]
    channel: int = 0


def _value(file: Path, naming: Naming, *, name_first: bool = False) -> str:
    """The nearest folder that names a value decides, or else the file. What nothing marks is the input."""
    folders, name = list(reversed(file.parts[:-1])), stem_of(file)
    marked = (naming.of(each).value for each in ([name, *folders] if name_first else [*folders, name]))
    return next(filter(None, marked), naming.inputs[0] if len(naming.inputs) == 1 else "")


def _folders(file: Path, naming: Naming) -> tuple[str, ...]:
    return tuple(filter(None, (naming.of(part).rest for part in file.parts[:-1])))


def _same_names(file: Path, naming: Naming) -> FileRole:
    """`images/a.jpg`, `masks/a.png`"""
    return FileRole(_value(file, naming), (*_folders(file, naming), stem_of(file)))


def _marked_names(file: Path, naming: Naming) -> FileRole:
    """`images/a.jpg`, `masks/a_mask.png`"""
    return FileRole(_value(file, naming), (*_folders(file, naming), naming.of(stem_of(file)).rest))


def _side_by_side(file: Path, naming: Naming) -> FileRole:
    """`images/a.png`, `images/a_mask.png`"""
    return _marked_names(file, naming)._replace(value=_value(file, naming, name_first=True))


def _numbered_channels(file: Path, naming: Naming) -> FileRole:
    """`imagesTr/a_0000.nii`, `imagesTr/a_0001.nii`, `labelsTr/a.nii`"""
    place = _marked_names(file, naming)
    if place.value in naming.inputs and (found := CHANNEL.fullmatch(stem_of(file))):
        return FileRole(place.value, (*place.case[:-1], naming.of(found[1]).rest), int(found[2]))
    return place


def _folder_for_each_case(file: Path, naming: Naming) -> FileRole:
    """`case1/t1.nii`, `case1/seg.nii`, or the same in `case1/images/` and `case1/masks/`"""
    # In `images/batch1/`, the folder is not a case, and the files' names have to agree.
    own = takewhile(lambda mark: mark.rest or not mark.value, map(naming.of, file.parts[:-1]))
    is_in_case = any(mark.rest for mark in own)
    return FileRole(_value(file, naming, name_first=True) if is_in_case else "", _folders(file, naming))


Layout = Callable[[Path, Naming], FileRole]
LAYOUTS: tuple[Layout, ...] = _same_names, _marked_names, _side_by_side, _numbered_channels, _folder_for_each_case


def cases_of(files: Sequence[Path], naming: Naming, *, is_classifier: bool) -> tuple[list[CaseFiles], list[str]]:
    """In the order of their first files; and the classes, if there is a folder for each."""
    pairings = []
    for layout in LAYOUTS if files else ():
        cases, left = _paired(files, naming, layout)
        if not left:
            return cases, []
        pairings.append((cases, left))
    if not any(cases for cases, _ in pairings):
        if is_classifier and (classes := _by_class(files, naming)):
            return classes
        found = f": no input and target pair up among {named(files)}" if files else ""
        raise FormatError(f"it holds no training data{found}. {EXAMPLE}")
    nearest = min((left for _, left in pairings), key=lambda left: sum(map(len, left.values())))
    reasons = "; ".join(f"{reason}: {named(left)}" for reason, left in nearest.items())
    raise FormatError(f"not all of its files can be used. These have {reasons}. Mend that, or move them out")


def _paired(files: Sequence[Path], naming: Naming, layout: Layout) -> tuple[list[CaseFiles], dict[str, list[Path]]]:
    """The cases that a layout finds, and the files that it has no use for, by the reason."""
    cases, left = [], defaultdict[str, list[Path]](list)
    found: dict[tuple[str, ...], dict[str, list[tuple[int, Path]]]] = defaultdict(lambda: defaultdict(list))
    for file in files:
        if (place := layout(file, naming)).value:
            found[place.case][place.value].append((place.channel, file))
        else:
            left["no name of an input or output"].append(file)
    channels: dict[str, int] = {}
    for case in found.values():
        for value, numbered in case.items():
            channels[value] = max(channels.get(value, 1), max(numbered)[0] + 1)
    for names in (naming.inputs, naming.outputs):
        if names and channels.keys().isdisjoint(names):
            channels[names[0]] = 1
    for case in found.values():
        if reason := _flaw(case, channels):
            left[reason] += sorted(file for numbered in case.values() for _, file in numbered)
        else:
            cases.append(CaseFiles({value: [file for _, file in sorted(case[value])] for value in channels}))
    return cases, left


def _flaw(case: Mapping[str, list[tuple[int, Path]]], channels: Mapping[str, int]) -> str:
    for value, count in channels.items():
        numbers = [number for number, _ in case.get(value, ())]
        if not numbers:
            return f"no partner for '{value}'"
        if len(set(numbers)) < len(numbers):
            return f"several files for '{value}' in one case"
        if len(numbers) < count:
            return f"only some of the channels 0000 to {count - 1:04} of '{value}'"
    return ""


def _by_class(files: Sequence[Path], naming: Naming) -> tuple[list[CaseFiles], list[str]] | None:
    """As torchvision's ImageFolder has it, perhaps inside folders such as `train`."""
    depth = 0
    while len({file.parts[depth] for file in files}) == 1 and all(len(file.parts) > depth + 1 for file in files):
        depth += 1
    classes = sorted({file.parts[depth] for file in files if len(file.parts) > depth + 1})
    marks = [naming.of(each) for each in classes]
    is_for_pairs = any(mark.value in naming.inputs and not mark.rest for mark in marks) and any(
        mark.value in naming.outputs for mark in marks
    )
    if len(classes) < 2 or is_for_pairs:
        return None
    if loose := [file for file in files if len(file.parts) == depth + 1]:
        raise FormatError(f"it has a folder for each class, but these are in none: {named(loose)}. Move them")
    indices = {each: index for index, each in enumerate(classes)}
    return [CaseFiles({naming.inputs[0]: [file]}, indices[file.parts[depth]]) for file in files], classes
