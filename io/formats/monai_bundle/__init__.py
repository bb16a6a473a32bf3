"""A MONAI bundle, as a folder or a zip. Its graph is its TorchScript, and its configuration is read as data.

| Module | Job |
|---|---|
| `config` | parses the configuration, and follows its references |
| `items` | tells which steps concern the image or the prediction, and which keys name nothing |
| `transforms`, `pipelines` | translate the steps before the network, and the rest |
"""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

from netloupe.engine import Tensor
from netloupe.engine.model.graph import GraphSource
from netloupe.engine.pipeline.description import TOPIC
from netloupe.io.binary.probe import Probe
from netloupe.io.binary.trees import Tree
from netloupe.io.errors import FormatError, about, listed
from netloupe.io.format import Contents, SaveJob
from netloupe.io.formats.folders import FolderFormat, Part, Weights, is_zip, write_parts
from netloupe.io.formats.monai_bundle.config import Config, parsed
from netloupe.io.formats.monai_bundle.pipelines import pipeline_of
from netloupe.io.formats.pytorch.archive import Archive
from netloupe.io.formats.pytorch.checkpoints import saved_in
from netloupe.io.formats.pytorch.script import TorchScript
from netloupe.io.formats.pytorch.script.document import read_document
from netloupe.io.formats.pytorch.walking import contents_of
from netloupe.io.staging.recovery import recover

METADATA, SCRIPT, STATE = "configs/metadata.json", "models/model.ts", "models/model.pt"
CONFIGS = "configs/inference.json", "configs/inference.yaml", "configs/inference.yml"
COPIED = "configs/", "docs/", "scripts/", "LICENSE"
"""Besides the weights. Data and predictions stay behind."""
PREFIXES = "", "module.", "model.", "model.module.", "state_dict.", "network.", "net."
EXPORT = (
    "python -m monai.bundle ckpt_export network_def --filepath models/model.ts --ckpt_file models/model.pt "
    "--meta_file configs/metadata.json --config_file configs/inference.json"
)


@dataclass(frozen=True)
class Bundle:
    tree: Tree
    root: str
    weights: Mapping[str, Weights]
    """By their files' names."""


class MonaiBundle(FolderFormat):
    name = "monai-bundle"
    title = "MONAI bundle"
    suffixes = (".zip",)

    def recognises(self, probe: Probe) -> bool:
        return _root(probe.members) is not None

    def read(self, path: Path) -> Contents:
        tree = Tree(path)
        root = _root(tree.names(depth=3 if tree.is_zip else 2)) or ""
        contents, weights = _networks(tree, root)
        metadata = parsed(tree, root + METADATA)
        details = {key: value[:500] for key in ("name", "version") if isinstance(value := metadata.get(key), str)}
        contents = replace(contents, original=Bundle(tree, root, weights), details=details)
        if not (name := next((root + each for each in CONFIGS if tree.has(root + each)), None)):
            return replace(contents, notes=(*contents.notes, f"It has no {CONFIGS[0]}, and so no pipeline."))
        pipeline = pipeline_of(Config(parsed(tree, name)), metadata, name.removeprefix(root))
        refusal = f"It cannot segment scans, as Netloupe does not know {listed(list(pipeline.unsupported))}."
        notes = (*contents.notes, refusal) if pipeline.unsupported else contents.notes
        return replace(contents, notes=notes, settings={TOPIC: pipeline.to_json()})

    def holds(self, graph: GraphSource | None) -> bool:
        return graph is None or graph.format == TorchScript.name

    def write(self, job: SaveJob) -> None:
        bundle = job.original
        assert isinstance(bundle, Bundle)
        tree, root, is_own = bundle.tree, bundle.root, job.path.resolve() == bundle.tree.path.resolve()
        names = [name.removeprefix(root) for name in tree.names(root, depth=8)] if not is_own or tree.is_zip else []
        # A link among the files that nobody has read may lead anywhere.
        kept = (name for name in names if tree.is_zip or name.startswith(COPIED))
        parts: dict[str, Part] = {
            name: partial(tree.file, root + name)
            for name in kept
            if name in (METADATA, *CONFIGS) or tree.is_inside(name)
        }
        parts |= bundle.weights
        if STATE not in bundle.weights and tree.has(root + STATE):
            parts[STATE] = partial(tree.file, root + STATE)
            if job.edited:
                job.lose(f"its {STATE} does not match {SCRIPT}, and would keep the old weights", "Save as .sqlite")
        folder = "" if not is_zip(job.path) else root if is_own else f"{job.path.stem}/"
        write_parts(job, {folder + name: part for name, part in parts.items()})


def _root(names: Collection[str]) -> str | None:
    """A bundle's zip holds its folder."""
    roots = (name.removesuffix(METADATA) for name in sorted(names) if f"/{name}".endswith(f"/{METADATA}"))
    return next((root for root in roots if root.count("/") <= 1 and not root.startswith("__MACOSX")), None)


def _networks(tree: Tree, root: str) -> tuple[Contents, dict[str, Weights]]:
    """MONAI's own inference loads the state dict, so where the two files differ, that one counts."""
    for name in () if tree.is_zip else (SCRIPT, STATE):
        recover(tree.path / name)
    state = None
    if tree.has(root + STATE):
        with about(tree.path / root / STATE):
            state = contents_of(*saved_in(tree.file(root + STATE))).tensors
    if not tree.has(root + SCRIPT):
        if state is None:
            raise FormatError(f"this bundle has neither {SCRIPT} nor {STATE}. Download the whole of it")
        note = f"It has no graph, as it lacks {SCRIPT}. To make that, run this in its folder: {EXPORT}"
        alone = Weights(tree.file(root + STATE), state, {key: key for key in state})
        return Contents(state, notes=(note,)), {STATE: alone}
    with about(tree.path / root / SCRIPT):
        document, tensors, unlisted = read_document(Archive(tree.file(root + SCRIPT)))
    contents = Contents(tensors, GraphSource(TorchScript.name, lambda: document), unlisted=tuple(unlisted))
    weights = {SCRIPT: Weights(tree.file(root + SCRIPT), tensors, {name: name for name in tensors})}
    if state is None:
        return contents, weights
    if not (names := _matched(state, document["state"], tensors)):
        return replace(contents, notes=(f"Its {STATE} does not match {SCRIPT}, whose weights are used.",)), weights
    weights[STATE] = Weights(tree.file(root + STATE), state, names)
    return replace(contents, tensors=tensors | {name: state[key] for key, name in names.items()}), weights


def _matched(state: Mapping[str, Tensor], keys: Mapping[str, str], tensors: Mapping[str, Tensor]) -> dict[str, str]:
    """For each key of the state dict, the script's tensor, if every one of those is there."""
    for prefix in PREFIXES:
        names = {prefix + key: name for key, name in keys.items()}
        if all(key in state and state[key].shape == tensors[name].shape for key, name in names.items()):
            return names
    return {}
