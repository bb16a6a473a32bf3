"""The window, and pictures of graphs. Importing this does not import Qt: each function does, once it is safe to."""

from collections.abc import Mapping
from os import PathLike
from pathlib import Path
from typing import Any

from netloupe.engine import Model
from netloupe.gui import requirements

__all__ = ["launch", "launch_example_scans", "photograph", "render_graph", "show"]

_File = str | PathLike[str]


def launch(
    path: _File | None = None,
    weights: _File | None = None,
    inputs: Mapping[str, _File] | None = None,
    targets: Mapping[str, _File] | None = None,
    key: str | None = None,
    choices: Mapping[str, Mapping[str, str]] | None = None,
    *,
    partial: bool = False,
) -> int:
    """Show the window until it is closed, and give the exit status.

    `inputs` and `targets` give files by the name of an input or output; the name "" serves a model that has only one.
    `key` and `partial` are as for `load`. `choices` holds the text of other input flags by name, as in
    `{"fit": {"scan": "resize"}}`.
    """
    requirements.check_for_window()
    from netloupe.gui.application import run_window

    return run_window(
        Path(path) if path else None, Path(weights) if weights else None, inputs, targets, key, choices, partial
    )


def launch_example_scans() -> int:
    """As `launch`, with the example segmenting its whole scans."""
    requirements.check_for_window()
    from netloupe.gui.application import new_window, run_until_closed

    (window := new_window()).files.open_example_scans()
    return run_until_closed(window)


def show(model: Model, inputs: Mapping[str, Any] | None = None, targets: Mapping[str, Any] | None = None) -> None:
    """Show this very model in the window, until that is closed. What is edited there is edited in `model`.

    `inputs` and `targets` give arrays, PyTorch tensors or files by name. A model from `from_torch` is fed its example.
    """
    requirements.check_for_window()
    from netloupe.gui.showing import show_model

    show_model(model, inputs, targets or {})


def render_graph(model: Model, path: _File, expand: bool = False, constants: bool = False, stack: bool = False) -> None:
    """Draw the graph as PNG or SVG, by the suffix, folded as the window would open it.

    `expand` opens every group. `constants` also shows the nodes that compute on constants or shapes alone.
    `stack` draws identical blocks as one box; with `expand`, the first of them is open.
    """
    _start_offscreen()
    from netloupe.gui.graph_view.export import export_graph

    export_graph(model, Path(path), expand=expand, constants=constants, stack=stack)


def photograph(
    path: _File,
    weights: _File | None,
    inputs: Mapping[str, _File] | None,
    targets: Mapping[str, _File] | None,
    out_png: _File,
) -> None:
    """Open the window without a display, run forward and backward, and save a picture of it."""
    _start_offscreen()
    from netloupe.gui.screenshot import take_screenshot

    take_screenshot(Path(path), Path(weights) if weights else None, inputs, targets, Path(out_png))


def _start_offscreen() -> None:
    requirements.check_for_pictures()
    from netloupe.gui.application import application

    application(offscreen=True)
