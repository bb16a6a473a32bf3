"""What several commands share: naming a model, opening it, saving it, and pairing values with files."""

import os
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

import click

from netloupe.cli.terminal import printable, say, with_progress

if TYPE_CHECKING:
    from netloupe.engine import Model

# Whether a file exists or can be read is left to `io`, so that the window and the terminal say the same.
PATH = click.Path(path_type=Path, readable=False)

file_argument = click.argument("file", type=PATH)
weights_option = click.option("--weights", type=PATH, help="A file of tensors, of any format, bound by name.")
key_option = click.option(
    "--key", metavar="KEY", help="Take the tensors called __KEY__[name] or KEY.name, and call them name."
)
out_weights_option = click.option(
    "--out-weights", type=PATH, help="Where a JSON graph's tensors go. By default: beside it, as .params."
)
input_option = click.option(
    "--input",
    "inputs",
    multiple=True,
    metavar="[NAME=]PATH",
    help="An input: .npy, .npz, NIfTI, PNG or JPEG. A model with one input needs no name.",
)


def note(text: str) -> None:
    say(f"Note: {text}", aside=True)


def open_model(file: Path, weights: Path | None, key: str | None = None) -> "Model":
    from netloupe.io import load

    return noted(load(file, weights, key))


def noted(model: "Model") -> "Model":
    for text in model.notes:
        note(text)
    return model


def save_model(
    model: "Model", out: Path, out_weights: Path | None, key: str | None = None, codec: str | None = None
) -> None:
    from netloupe.io import save

    written = with_progress(lambda control: save(model, out, out_weights, control, warn=note, key=key, codec=codec))
    say(f"Saved {' and '.join(map(str, reversed(written)))}")


def named_paths(option: str, texts: Iterable[str], known: Sequence[str] | None = None) -> dict[str, Path]:
    """`NAME=PATH` pairs. A path alone gets the empty name. Both may hold `=`, so `known` names are tried first."""
    pairs: dict[str, Path] = {}
    for text in texts:
        name = max((name for name in known or () if text.startswith(f"{name}=")), key=len, default="")
        if not name and "=" in text and not Path(text).exists():
            name = text.partition("=")[0]
        if name in pairs:
            problem = f"'{name}' is given twice." if name else "only one file can go without a name. Write NAME=PATH."
            raise click.BadParameter(printable(problem), param_hint=option)
        # A shell does not expand a tilde that follows an equals sign.
        pairs[name] = Path(os.path.expanduser(text.removeprefix(f"{name}=")))  # noqa: PTH111
    return pairs
