"""Laying a model out as nnU-Net wants it: as a folder, as a zip that it can install, or as one checkpoint."""

import json
import re
from functools import partial

from netloupe.io.errors import FormatError, listed
from netloupe.io.format import SaveJob
from netloupe.io.formats.folders import Part, is_zip, write_parts
from netloupe.io.formats.nnunet.layout import CHECKPOINTS, DATASET, PLANS, NnUNetFolder

FINGERPRINT = "dataset_fingerprint.json"


def write_model(job: SaveJob, folder: NnUNetFolder) -> None:
    tree, parts, is_own = folder.tree, _parts(folder), job.path.resolve() == folder.path.resolve()
    if job.path.is_dir() or not job.path.suffix:
        parts = {folder.root * is_own + name: part for name, part in parts.items()}
        present = (
            each.relative_to(job.path).as_posix() for each in job.path.glob("fold_*/*") if each.name in CHECKPOINTS
        )
        if not is_own and (foreign := sorted(set(present) - parts.keys())):
            raise FormatError(f"it holds {listed(foreign)}, which would be mixed with this model. Save to a new folder")
        write_parts(job, parts)
    elif is_zip(job.path) and tree and tree.is_zip:
        rest: dict[str, Part] = {name: partial(tree.file, name) for name in tree.names(depth=99)}
        write_parts(job, rest | {folder.root + name: part for name, part in parts.items()})
    elif is_zip(job.path):
        write_parts(job, {_place(folder) + name: part for name, part in parts.items()})
    else:
        (fold, first), *others = folder.folds.items()
        if edited := [name for name in job.edited if name not in first.tensors]:
            job.lose(f"a checkpoint holds {fold} alone, without the edited {listed(sorted(edited))}", "Save a folder")
        elif others:
            job.warn(f"{job.path.name} holds {fold} alone. A folder or a zip holds every fold.")
        first.weights.write(job, job.staging.file(job.path))


def _parts(folder: NnUNetFolder) -> dict[str, Part]:
    """What prediction needs. Logs, and the predictions for validation, stay behind."""
    parts: dict[str, Part] = {f"{fold}/{folder.checkpoint}": each.weights for fold, each in folder.folds.items()}
    if not (tree := folder.tree):
        documents = {DATASET: folder.dataset, PLANS: folder.plans}
        return parts | {name: json.dumps(each, indent=4).encode() for name, each in documents.items()}
    names = [name for name in (FINGERPRINT, DATASET, PLANS) if tree.has(folder.root + name)]
    return parts | {name: partial(tree.file, folder.root + name) for name in names}


def _place(folder: NnUNetFolder) -> str:
    """Below nnU-Net's folder of results."""
    first = next(iter(folder.folds.values()))
    names = (
        folder.plans.get("dataset_name"),
        f"{first.trainer}__{folder.plans.get('plans_name')}__{first.configuration}",
    )
    return "".join(re.sub(r"[^\w+-]", "_", str(name)) + "/" for name in names)
