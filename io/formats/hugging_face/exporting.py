"""A folder's graph from the user's own transformers. It depends on no weight's values, so a cache keeps it."""

import hashlib
import json
import os
import re
import shutil
import tempfile
from collections.abc import Mapping
from contextlib import suppress
from importlib import metadata
from pathlib import Path
from typing import Any

import platformdirs

from netloupe.engine import ArrayTensor, Tensor, children
from netloupe.engine.arrays import is_float
from netloupe.engine.cancellation import current_control
from netloupe.engine.installation import how_to_install
from netloupe.engine.kernels.cache import FOLDER_VARIABLE
from netloupe.engine.model.graph import GraphSource
from netloupe.io.binary.stamps import collecting_files
from netloupe.io.errors import FormatError
from netloupe.io.formats.pytorch.exported import ExportedProgram
from netloupe.io.formats.pytorch.exported.schema import stored_inputs

SCRIPT = Path(__file__).with_name("exporter.py")
PACKAGES = "torch", "transformers"
MAX_SECONDS = 1800
OFFLINE = {"HF_HUB_OFFLINE": "1", "TRANSFORMERS_OFFLINE": "1", "HF_HUB_DISABLE_TELEMETRY": "1", "USE_HUB_KERNELS": "0"}
NAMES_CODE = re.compile(r"_.*|auto_map|custom_pipelines|.*_implementation|configuration_files")
"""Keys of a configuration that can make transformers fetch or import something."""


class CannotExport(Exception):
    """Why, in a sentence."""


def exported(config: Mapping[str, Any], tensors: Mapping[str, Tensor]) -> tuple[GraphSource, dict[str, Tensor]]:
    """The graph, which reads these tensors by their stored names, and the constants that it has besides."""
    if config.get("quantization_config"):
        raise CannotExport("Its weights are quantised in a way that torch.export cannot follow.")
    try:
        versions = [metadata.version(name) for name in PACKAGES]
    except metadata.PackageNotFoundError:
        raise CannotExport(
            f"The graph comes from your own transformers. {how_to_install(' '.join(PACKAGES))}"
        ) from None
    request = [(name, each.shape, is_float(each.dtype)) for name, each in sorted(tensors.items())]
    files = {"config.json": json.dumps(_as_data(config)), "request.json": json.dumps(request)}
    key = hashlib.sha256(repr((versions, files, SCRIPT.read_bytes())).encode()).hexdigest()[:32]
    kept = Path(os.environ.get(FOLDER_VARIABLE) or platformdirs.user_cache_dir("netloupe"), "graphs", key)
    with suppress(OSError, ValueError, FormatError):
        return _read(kept, tensors)
    with tempfile.TemporaryDirectory(prefix="netloupe-export-") as scratch:
        for name, text in files.items():
            Path(scratch, name).write_text(text)
        _run(Path(scratch))
        with suppress(OSError):  # An entry that is not whole cannot be read, and is made again.
            shutil.copytree(scratch, kept, dirs_exist_ok=True)
        return _read(Path(scratch), tensors)


def _as_data(config: Any) -> Any:
    if not isinstance(config, dict):
        return config
    return {key: _as_data(each) for key, each in config.items() if not NAMES_CODE.fullmatch(key)}


def _run(folder: Path) -> None:
    """In a process of its own: PyTorch takes seconds to import, holds the GIL, and never gives its memory back."""
    child = children.start(SCRIPT, variables=OFFLINE, cwd=folder)
    try:
        children.finish(child, current_control().check, MAX_SECONDS)
    except TimeoutError:
        raise CannotExport(f"transformers did not export it within {MAX_SECONDS // 60} minutes.") from None
    if child.returncode:
        failure = folder / "failure.txt"
        reason = failure.read_text("utf-8") if failure.exists() else "its process ended, perhaps for lack of memory"
        raise CannotExport(f"transformers cannot export it: {reason.splitlines()[0].rstrip('.'):.400}.")


def _read(folder: Path, tensors: Mapping[str, Tensor]) -> tuple[GraphSource, dict[str, Tensor]]:
    answer = json.loads((folder / "answer.json").read_text())
    with collecting_files():  # They are no files of the model.
        program = ExportedProgram().read(folder / "graph.pt2")
    assert isinstance(program.graph, GraphSource)
    symbols, text = answer["symbols"], json.dumps(program.graph.document())
    document = json.loads(re.sub(r"(?<=Symbol\(')\w+", lambda found: symbols.get(found[0], found[0]), text))
    unused = {each.place for each in stored_inputs(document) if each.name in answer["unused"]}
    module = document["graph_module"]
    for owner, key in ((module["graph"], "inputs"), (module["signature"], "input_specs")):
        owner[key] = [each for place, each in enumerate(owner[key]) if place not in unused]
    constants, names = dict[str, Tensor](), dict(answer["names"])
    for name in (each.name for each in stored_inputs(document) if each.name not in answer["names"]):
        names[name] = f"{name}_constant" if name in tensors else name
        constants[names[name]] = ArrayTensor.of(program.tensors[document["tied"].get(name, name)].read().copy())
    document |= {"tied": names, "output_names": answer["outputs"]}
    return GraphSource(ExportedProgram.name, lambda: document), constants
