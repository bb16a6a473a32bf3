"""Finding the model, its folds and their checkpoints, in a folder or a zip."""

import os
import re
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from netloupe.io.binary.files import MappedFile
from netloupe.io.binary.probe import Probe
from netloupe.io.binary.trees import Tree
from netloupe.io.errors import FormatError, about, listed
from netloupe.io.formats.nnunet.checkpoints import FoldCheckpoint, is_checkpoint, read_checkpoint
from netloupe.io.limits import parse_object
from netloupe.io.staging.recovery import recover

PLANS, DATASET = "plans.json", "dataset.json"
CHECKPOINTS = "checkpoint_final.pth", "checkpoint_best.pth", "checkpoint_latest.pth"
FOLD = re.compile(r"fold_(\d{1,3}|all)")
PREFERRED = "3d_fullres", "3d_cascade_fullres", "3d_lowres", "2d"
DEEPEST, MAX_FOLDS = 4, 64


@dataclass(frozen=True)
class NnUNetFolder:
    path: Path
    tree: Tree | None
    """None for a lone checkpoint."""
    root: str
    """Where the model lies in the tree: empty, or ending in a slash."""
    plans: Any
    dataset: Any
    folds: Mapping[str, FoldCheckpoint]
    checkpoint: str = CHECKPOINTS[0]
    notes: tuple[str, ...] = ()

    def beside(self, configuration: str) -> Path:
        """The folder of another configuration of the same trainer and plans."""
        path = Path(os.path.normpath(self.path.absolute()))
        own = path / self.root if self.tree else path.parent.parent
        return own.parent / f"{own.name.rpartition('__')[0] or own.name}__{configuration}"


def has_model(probe: Probe) -> bool:
    return any(name.rpartition("/")[2] in (PLANS, "plans.pkl") for name in probe.members)


def read_folder(path: Path) -> NnUNetFolder:
    if path.is_file() and is_checkpoint(Probe(path)):
        lone = read_checkpoint(MappedFile(path), "")
        fold = f"fold_{lone.arguments.get('fold')}"
        plans, dataset = lone.arguments.get("plans"), lone.arguments.get("dataset_json")
        return NnUNetFolder(path, None, "", plans, dataset, {fold if FOLD.fullmatch(fold) else "fold_0": lone})
    tree = Tree(path)
    root, notes = _root(tree)
    name, names, more = _folds(tree, root)
    folds: dict[str, FoldCheckpoint] = {}
    for fold in names:
        with about(path / (inside := f"{root}{fold}/{name}")):
            folds[fold] = read_checkpoint(tree.file(inside), f"{fold}/" if folds else "")
    if len(configurations := {each.configuration for each in folds.values()}) > 1:
        raise FormatError(f"its folds are of different configurations: {listed(sorted(configurations))}")
    plans, dataset = (parse_object(tree.text(root + each), root + each) for each in (PLANS, DATASET))
    return NnUNetFolder(path, tree, root, plans, dataset, folds, name, (*notes, *more))


def _root(tree: Tree) -> tuple[str, list[str]]:
    """A data set's folder, and the zip that nnU-Net exports, may hold several configurations."""
    if tree.has(PLANS):
        return "", []
    names = tree.names(depth=DEEPEST if tree.is_zip else 2)
    if not (roots := [name.removesuffix(PLANS) for name in names if name.endswith(f"/{PLANS}")]):
        raise FormatError("this is a model of nnU-Net 1, whose plans are a pickle. Netloupe opens those of nnU-Net 2")
    first, *others = sorted(roots, key=lambda root: [not root.endswith(f"__{each}/") for each in PREFERRED])
    paths = [str(tree.path / each) for each in others]
    return first, [f"This is {first[:-1]}. To open another, give its path: {listed(paths)}."] if others else []


def _folds(tree: Tree, root: str) -> tuple[str, list[str], list[str]]:
    """The checkpoints' name, the folds, and notes. As in nnU-Net, `fold_all` joins no others."""
    for folder in () if tree.is_zip else (tree.path / root).glob("fold_*"):
        for name in CHECKPOINTS:
            recover(folder / name)
    inside = (name.removeprefix(root).partition("/") for name in tree.names(root, 2))
    found = [(fold, name) for fold, _, name in inside if FOLD.fullmatch(fold) and name in CHECKPOINTS]
    if not (name := next((each for each in CHECKPOINTS if any(each == own for _, own in found)), "")):
        raise FormatError(f"it has {PLANS}, but no fold_0/{CHECKPOINTS[0]} or the like. Copy the whole folder again")
    having = [fold for fold, own in found if own == name]
    folds = sorted((fold for fold in having if fold != "fold_all"), key=lambda fold: int(fold[5:])) or having
    if len(folds) > MAX_FOLDS:
        raise FormatError(f"it has more than {MAX_FOLDS} folds, which is the limit")
    notes = [f"No fold has {CHECKPOINTS[0]}, so {name} is used."] * (name != CHECKPOINTS[0])
    if others := sorted({fold for fold, _ in found} - set(folds)):
        notes.append(f"Left out, as nnU-Net leaves them out: {listed(others)}. Open a checkpoint there to use it.")
    return name, folds, notes
