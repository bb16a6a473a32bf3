"""The window on a model that belongs to a script or a notebook."""

import tempfile
from collections.abc import Mapping
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
from PySide6.QtCore import QEvent
from PySide6.QtWidgets import QApplication

from netloupe.engine import Model
from netloupe.gui.application import new_window, run_until_closed
from netloupe.io.binary.dtypes import nearest_in_numpy
from netloupe.io.live import SCRATCH, example_of, is_scratch, to_numpy
from netloupe.io.loading.settings import files_in


def show_model(model: Model, inputs: Mapping[str, Any] | None, targets: Mapping[str, Any]) -> None:
    with tempfile.TemporaryDirectory(prefix=SCRATCH, ignore_cleanup_errors=True) as folder:
        given = {"input": example_of(model) if inputs is None else inputs, "target": targets}
        files = [_as_files(values, Path(folder), kind) for kind, values in given.items()]
        window, before = new_window(), model.settings.get("inputs")
        window.workspace.borrow(model, *files)
        try:
            run_until_closed(window)
        finally:
            window.workspace.document.close()
            window.deleteLater()
            QApplication.sendPostedEvents(None, QEvent.Type.DeferredDelete)
            if any(map(is_scratch, files_in(model.settings))):
                model.remember("inputs", before)


def _as_files(values: Mapping[str, Any], folder: Path, kind: str) -> dict[str, Path]:
    """The window reads and prepares its inputs from files."""
    files = {}
    for number, (name, value) in enumerate(values.items()):
        if isinstance(value, str | PathLike):
            files[name] = Path(value)
        else:
            files[name] = folder / f"{kind}_{number}.npy"
            np.save(files[name], nearest_in_numpy(to_numpy(value)))
    return files
