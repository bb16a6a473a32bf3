"""Naming the open model's classes from a file."""

from collections.abc import Callable
from pathlib import Path

import numpy as np

from netloupe.engine import Control, InputError, Key
from netloupe.engine.model.graph import UNKNOWN
from netloupe.engine.wording import counted
from netloupe.gui.state.workspace import Workspace
from netloupe.io.processors.classes import TOPIC, class_settings, classes_overlap, read_class_names


def name_classes(workspace: Workspace, path: Path, then: Callable[[], object]) -> None:
    """Names that are one too many would all be wrong, so their count must be that of an output."""
    if not ((model := workspace.document.model) and (graph := model.graph)):
        return
    run, known = workspace.debugger.run, workspace.diagram.types

    def read(control: Control) -> list[str]:
        names, counts = read_class_names(path), set[int | str | None]()
        for key in map(Key, graph.outputs.values()):
            is_computed = run and run.reached(key)
            shape = np.shape(run.read(key, control)) if run and is_computed else known.get(key.name, UNKNOWN).shape
            counts.update([size for size in shape if size != 1][-1:] if shape is not None else [None])
        if len(names) not in counts and all(isinstance(each, int) for each in counts):
            has = " or ".join(f"{each:,}" for each in counts) or "no"
            raise InputError(f"{path.name} has {counted(len(names), 'name')}, but the model scores {has} classes.")
        return names

    def use(names: list[str]) -> None:
        model.remember(TOPIC, class_settings(names, overlap=classes_overlap(model))[TOPIC])
        workspace.news.emit(f"The classes are named by {path.name}")
        then()

    workspace.previews.submit(read, use, activity=f"Reading {path.name}")
