"""`netloupe example`."""

import shutil
from pathlib import Path

import click

from netloupe.cli.models import open_model, save_model
from netloupe.cli.options import PATH, overwrite_option
from netloupe.cli.terminal import ensure_kernels, say

EDITED = "head.conv.bias"


@click.command()
@click.option("--out", type=PATH, help="Work in the terminal, and leave the project and a picture in this folder.")
@click.option("--files", type=PATH, metavar="FOLDER", help="Only copy the model and its scans here, to practise on.")
@click.option("--scans", is_flag=True, help="Segment three whole scans, and show the worst.")
@overwrite_option
def example(out: Path | None, files: Path | None, scans: bool, overwrite: bool) -> None:
    """Open the example: a 3D U-Net, a synthetic scan, and the lesions that it should find.

    Without a display, or with --out, it does the main job in the terminal instead: forward, backward, an update, an
    edit and a save. The results go to the folder netloupe-example unless --out names another.

    \b
    Examples:
      netloupe example
      netloupe example --scans
      netloupe example --files practice
    """
    from netloupe.gui import launch, launch_example_scans, photograph
    from netloupe.gui.requirements import has_display
    from netloupe.io.errors import about
    from netloupe.resources import EXAMPLE

    if files:
        write_files(files)
        say(f"Saved unet.onnx, unet.json, unet.ckpt, scan.nii.gz, lesions.nii.gz, heads and head_labels in {files}")
        return
    if scans and out is None and has_display():
        raise SystemExit(launch_example_scans())
    if scans:
        _segment_scans(out or Path("netloupe-example"), overwrite)
        return
    if out is None and has_display():
        raise SystemExit(launch(EXAMPLE.graph, EXAMPLE.weights, EXAMPLE.inputs, EXAMPLE.targets))
    if out is None:
        say("There is no display, so this is the main job in the terminal.", aside=True)
    out = out or Path("netloupe-example")
    with about(out):
        out.mkdir(parents=True, exist_ok=True)
    _main_job(out / "unet.sqlite", overwrite)
    photograph(out / "unet.sqlite", None, EXAMPLE.inputs, EXAMPLE.targets, out / "window.png")
    say(f"Saved {out / 'window.png'}")


def write_files(folder: Path) -> None:
    from netloupe.engine import InputError
    from netloupe.io import save
    from netloupe.io.errors import about
    from netloupe.resources import EXAMPLE

    sources = [EXAMPLE.graph, EXAMPLE.weights, *EXAMPLE.inputs.values(), *EXAMPLE.targets.values()]
    sources += [EXAMPLE.scans, EXAMPLE.labels]
    for name in ("unet.onnx", *(each.name for each in sources)):
        if (folder / name).exists():
            raise InputError(f"{folder / name} is there already. Choose another folder.")
    with about(folder):
        folder.mkdir(parents=True, exist_ok=True)
        for source in sources:
            if source.is_dir():  # Not `copytree`, which would copy a read-only installation's permissions.
                (folder / source.name).mkdir()
            for file in sorted(source.iterdir()) if source.is_dir() else [source]:
                shutil.copyfile(file, folder / file.relative_to(source.parent))
    save(open_model(EXAMPLE.graph, EXAMPLE.weights), folder / "unet.onnx")


def _segment_scans(out: Path, overwrite: bool) -> None:
    from netloupe.cli.segment import segment
    from netloupe.resources import EXAMPLE

    flags = {"weights": EXAMPLE.weights, "labels": EXAMPLE.labels, "out": out, **EXAMPLE.options}
    words = [str(EXAMPLE.graph), str(EXAMPLE.scans), *(f"--{name}={each}" for name, each in flags.items())]
    with segment.make_context("segment", words + ["--overwrite"] * overwrite, click.get_current_context()) as context:
        segment.invoke(context)


def _main_job(project: Path, overwrite: bool) -> None:
    from netloupe.engine import SGD, Objective, Phase, Session
    from netloupe.engine.arrays import shape_text
    from netloupe.engine.running.program import graph_of
    from netloupe.engine.warmup import load_kernels
    from netloupe.io import load_input
    from netloupe.resources import EXAMPLE

    model = open_model(EXAMPLE.graph, EXAMPLE.weights)
    types = graph_of(model).types
    inputs = {name: load_input(path, name, types[name]).array for name, path in EXAMPLE.inputs.items()}
    goals = [Objective(name, "mse", load_input(path, name).array) for name, path in EXAMPLE.targets.items()]
    ensure_kernels()
    load_kernels()
    run = Session(model).start(inputs)
    run.plan(goals, SGD(rate=0.1))
    while run.cursor < run.end_of(Phase.BACKWARD) and (step := run.step()):
        record, shape = run.records[run.cursor - 1], shape_text(run.read(step.results[0]).shape)
        figures = (
            f"{shape:16} {record.seconds * 1e3:6.1f} ms  max |x| {record.statistics[step.results[0]].magnitude:<9.3g}"
        )
        say(f"{step.phase:9} {step.name:16} {figures} {record.method}".rstrip())

    def loss_now() -> float:
        run.restart()
        run.finish(Phase.LOSS)
        return run.loss

    say(f"Loss: {run.loss:.6g}")
    run.finish()
    say(f"After one SGD update: {loss_now():.6g}")
    model.edit(EDITED, model.tensors[EDITED].read() + 2)
    say(f"After adding 2 to {EDITED}: {loss_now():.6g}")
    save_model(model, project, None, overwrite=overwrite)
