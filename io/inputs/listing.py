"""The sample files of a folder: all of them, less clutter, and for training those of one split."""

import os
import re
import zipfile
from collections.abc import Collection, Iterator
from pathlib import Path

from netloupe.io.errors import FormatError, listed
from netloupe.io.formats.registry import model_suffixes
from netloupe.io.inputs import INPUT_SUFFIXES, torch_tensors
from netloupe.io.inputs.dicom import is_series
from netloupe.io.inputs.itk import is_detached_data
from netloupe.io.inputs.naming import TRAINING, Naming

CLUTTER = re.compile(
    r"(eh)?thumbs\.db|icon\r|readme|licen[cs]e|.*~|.*:zone\.identifier"
    r"|.*\.(txt|md|rst|pdf|docx?|html?|log|ini|cfg|toml|ya?ml|json|xml|[ct]sv|xlsx?|bib|cff|md5|sha\d+|py|ipynb|sh)"
    r"|.*\.(sqlite3?(-wal|-shm|-journal)?|onnx([._]data)?|safetensors|ckpt|bak)",
    re.IGNORECASE,
)
"""What the system leaves behind, notes, scripts, projects and models."""
SYSTEM_FOLDERS = "__macosx", "__pycache__", "@eadir"


def sample_files(folder: Path, naming: Naming, weights: Collection[str]) -> tuple[Path, list[Path]]:
    """A root, and the files by their paths from there, in order. `weights` are the names of the model's."""
    root, tops = _with_partners(folder, naming)
    found = (file.relative_to(root) for top in tops for file in files_below(top))
    files = [file for file in found if not (_is_unlabelled_test(file) or _is_model(root, file, naming, weights))]
    _check_one_split(root, files, naming)
    if others := [file for file in files if not (file.name.lower().endswith(INPUT_SUFFIXES) or (root / file).is_dir())]:
        advice = f"Move them out, or convert them to one of {', '.join(INPUT_SUFFIXES)}"
        raise FormatError(f"it holds files that cannot be read: {named(others)}. {advice}")
    return root, files


def named(files: Collection[Path]) -> str:
    return listed([file.as_posix() for file in files])


def stem_of(file: Path) -> str:
    stems = (file.name[: -len(suffix)] for suffix in INPUT_SUFFIXES if file.name.lower().endswith(suffix))
    return next(stems, file.name)


def files_below(folder: Path, above: frozenset[Path] = frozenset()) -> Iterator[Path]:
    """A DICOM series is its folder. Links are followed, except back up."""
    if (real := folder.resolve()) in above:
        return
    with os.scandir(folder) as entries:
        found = sorted((entry.name, entry.is_dir()) for entry in entries)
    for name, is_folder in found:
        if name.startswith(".") or name.lower() in SYSTEM_FOLDERS:
            continue
        if is_folder and not is_series(folder / name):
            yield from files_below(folder / name, above | {real})
        elif is_folder or not (CLUTTER.fullmatch(name) or is_detached_data(folder / name)):
            yield folder / name


def _with_partners(folder: Path, naming: Naming) -> tuple[Path, list[Path]]:
    """`imagesTr` brings `labelsTr` along, and `images/train` brings `masks/train`."""
    own = Path(os.path.normpath(folder.absolute()))
    if naming.of(own.name).split:
        for top in (own, own.parent):
            if (mark := naming.of(top.name)).value in naming.inputs:
                beside = ((each, naming.of(each.name)) for each in sorted(top.parent.iterdir()))
                alike = (each for each, other in beside if other.value and other[1:] == mark[1:])
                return top.parent, [path for each in alike if (path := each / own.relative_to(top)).is_dir()]
    return folder, [folder]


def _is_unlabelled_test(file: Path) -> bool:
    """nnU-Net and the Decathlon keep there the scans that are only to be predicted."""
    return any(part.lower() == "imagests" for part in file.parts[:-1])


def _is_model(root: Path, file: Path, naming: Naming, weights: Collection[str]) -> bool:
    """Among the samples, a file with such a suffix is more likely one of them."""
    if not file.name.lower().endswith(model_suffixes()) or naming.of(file.parent.name).value:
        return False
    if file.suffix.lower() == ".npz" and zipfile.is_zipfile(root / file):
        with zipfile.ZipFile(root / file) as archive:
            return any(name.removesuffix(".npy") in weights for name in archive.namelist())
    is_sample = file.name.lower().endswith(INPUT_SUFFIXES) and not torch_tensors.is_model(root / file, ())
    return not is_sample and not naming.of(file.stem).value


def _check_one_split(root: Path, files: list[Path], naming: Naming) -> None:
    splits: dict[str, dict[Path, None]] = {}
    for folder in dict.fromkeys(file.parent for file in files):
        within = (each for each in reversed((folder, *folder.parents)) if naming.of(each.name).split)
        top = next(within, Path())
        splits.setdefault(naming.of(top.name).split, {})[top] = None
    held_out = [top for split, tops in splits.items() if split not in ("", TRAINING) for top in tops]
    if not held_out or len(splits) == 1:
        return
    tops = list(splits.get(TRAINING, ()))
    inputs = [top for top in tops if any(naming.of(part).value in naming.inputs for part in top.parts[-2:])]
    choice = tops if len(tops) == 1 else inputs
    advice = f"Give the folder {root / choice[0]}" if len(choice) == 1 else "Give a folder of only the training data"
    raise FormatError(f"it also holds {named(held_out)}, which should not be trained on. {advice}")
