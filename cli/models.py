"""Opening and saving a model, and telling the user of both."""

import functools
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from netloupe.cli.terminal import can_ask, note, say, with_progress

if TYPE_CHECKING:
    from netloupe.engine import Model, SavedRun


def saved_run(model: "Model", name: str) -> "SavedRun":
    from netloupe.engine import InputError
    from netloupe.io.errors import listed

    if name not in model.runs:
        raise InputError(f"{model.path} has no run '{name}'. It has {listed(list(model.runs)) or 'none'}.")
    return model.runs[name]


def open_model(
    file: Path, weights: Path | None, key: str | None = None, partial: bool = False, ignore_settings: bool = False
) -> "Model":
    from netloupe.io import load

    model = load(file, weights, key, partial=partial)
    if ignore_settings:
        model.settings = {topic: data for topic, data in model.settings.items() if topic not in ("inputs", "training")}
    return noted(model)


def noted(model: "Model") -> "Model":
    for text in model.notes:
        note(text)
    return model


def how_to_run(model: "Model") -> list[str]:
    """Lines for a bare state dict, and none for any other model."""
    from netloupe.io.loading.state_dicts import EXPORT_LINES, is_bare_state_dict
    from netloupe.io.shell import quoted

    if not is_bare_state_dict(model):
        return []
    command = f"netloupe run model.pt2 --weights {quoted(model.path)}"
    return [
        "To make a graph, run this where the model is defined:",
        "",
        *EXPORT_LINES.splitlines(),
        "",
        f"Then: {command}",
    ]


def keeper_of(model: "Model", project: Path, what: str, *, overwrite: bool = False) -> "Model":
    """The model to save in order to keep something there. A project that exists keeps its own."""
    from netloupe.engine import InputError
    from netloupe.io import load
    from netloupe.io.formats.ccv import Ccv
    from netloupe.io.saving import check_destination

    keeper = load(project) if (is_there := project.exists()) else model
    if (keeper.format != Ccv.name) if is_there else (project.suffix.lower() not in Ccv.suffixes):
        raise InputError(f"{project}: only a project can hold {what}. Give a name that ends in .sqlite.")
    check_destination(keeper, project, overwrite=overwrite and is_there)
    return keeper


def save_model(model: "Model", out: Path, out_weights: Path | None, **options: Any) -> None:
    """`options` are those of `save`."""
    from netloupe.io import save
    from netloupe.io.errors import FormatError, NeedsCodec

    try:
        write = functools.partial(save, model, out, out_weights, warn=note, ask_for_codec=True, **options)
        say_saved(with_progress(write))
    except NeedsCodec as error:
        if not can_ask():
            raise FormatError(
                f"{error.reason}. Choose another with --codec {' or '.join(error.codecs)}", out
            ) from error
        say(str(error), aside=True)
        codec = click.prompt(
            "Store as", error.codecs[0], type=click.Choice(error.codecs, case_sensitive=False), err=True
        )
        save_model(model, out, out_weights, **options | {"codec": codec})


def say_saved(written: list[Path]) -> None:
    named = [each for each in written if each.is_dir()] or written
    say(f"Saved {' and '.join(map(str, reversed(named)))}")
