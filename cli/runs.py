"""`netloupe runs`, and adding a run to a project."""

from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

import click

from netloupe.cli.models import keeper_of, open_model, save_model, saved_run
from netloupe.cli.options import PATH, overwrite_option
from netloupe.cli.terminal import say, table

if TYPE_CHECKING:
    from netloupe.engine import Model, SavedRun

TRIES = 5


@click.command()
@click.argument("project", type=PATH)
@click.option("--export", nargs=2, type=(str, PATH), metavar="NAME OUT.npz", help="Write a run's arrays to a file.")
@click.option("--delete", multiple=True, metavar="NAME", help="Remove a run from the project.")
@overwrite_option
def runs(project: Path, export: tuple[str, Path] | None, delete: tuple[str, ...], overwrite: bool) -> None:
    """List the runs that a project holds.

    \b
    Examples:
      netloupe run unet.onnx --input scan.nii.gz --all --save unet.sqlite --name baseline
      netloupe runs unet.sqlite --export baseline baseline.npz
      netloupe diff unet.sqlite --run baseline
    """
    from netloupe.io.inputs.writing import save_arrays
    from netloupe.io.saving.overwriting import files_read

    model = open_model(project, None)
    if export:
        kept = saved_run(model, export[0]).arrays.items()
        arrays = {key.name if key.kind == "value" else f"{key.kind}:{key.name}": each.read() for key, each in kept}
        save_arrays(arrays, export[1], files_read(model), overwrite)
        say(f"Saved {export[1]}")
    if delete:
        for name in delete:
            model.delete_run(saved_run(model, name).name)
        save_model(model, project, None, overwrite=overwrite)
    if not model.runs:
        say(f"{project.name} holds no runs. Add one with: netloupe run FILE --save PROJECT")
    elif not export:
        rows = [
            (
                name,
                f"{run.created.astimezone():%Y-%m-%d %H:%M}",
                run.settings.get("precision", "-"),
                len(run.steps),
                f"{run.seconds:.3f}",
                "-" if run.loss is None else f"{run.loss:.5g}",
                len(run.arrays),
                f"{run.nbytes:,}",
            )
            for name, run in model.runs.items()
        ]
        table(("run", "saved", "precision", "steps", "seconds", "loss", "arrays", "bytes"), rows)


def project_for_run(model: "Model", project: Path, name: str | None, overwrite: bool) -> "Model":
    """A project that is there already keeps its own model and settings, and only gains the run."""
    from netloupe.engine import InputError
    from netloupe.io import DataLoss

    kept = keeper_of(model, project, "runs", overwrite=overwrite)
    if name is not None and not name.strip():
        raise InputError("A saved run needs a name.")
    if name and name.strip() in kept.runs and not overwrite:
        raise DataLoss(f"it has a run '{name.strip()}' already. Choose another --name", project)
    return kept


def keep_run(run: "SavedRun", model: "Model", project: Path, name: str | None, overwrite: bool) -> str:
    """Gives the run's name. If another program saves meanwhile, the run is added to what that has left."""
    from netloupe.io import DataLoss

    for tries_left in reversed(range(TRIES)):
        kept = project_for_run(model, project, name, overwrite)
        run = replace(run, name=name.strip() if name else kept.unused_run_name())
        kept.keep_run(run, overwrite=True)
        try:
            save_model(kept, project, None, overwrite=overwrite and not tries_left)
            break
        except DataLoss:
            if not tries_left:
                raise
    return run.name
