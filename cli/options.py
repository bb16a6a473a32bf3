"""What several commands share: their options, and pairing values with files."""

import os
from collections.abc import Callable, Collection, Iterable, Mapping
from functools import reduce
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

import click

from netloupe.cli.terminal import printable

if TYPE_CHECKING:
    from netloupe.engine import Precision

# Whether a file exists or can be read is left to `io`, so that the window and the terminal say the same.
PATH = click.Path(path_type=Path, readable=False)

file_argument = click.argument("file", type=PATH)
weights_option = click.option("--weights", type=PATH, help="Take the weights from this file, of any format, by name.")
partial_option = click.option("--partial", is_flag=True, help="Bind the weights that match, even if others do not.")
key_option = click.option(
    "--key",
    metavar="KEY",
    help="Use only the tensors named KEY.name or __KEY__[name], without that prefix. For TFLite, a signature.",
)
out_weights_option = click.option(
    "--out-weights", type=PATH, help="Where a JSON graph's tensors go. By default: beside it, as .params."
)
codec_option = click.option(
    "--codec",
    metavar="CODEC",
    help="For a checkpoint: zip, a palette (q4p, q5p, q6p, q7p, q8p), or plain. "
    "For edited tensors of a GGUF file: Q8_0, F16 or F32.",
)
overwrite_option = click.option(
    "--overwrite", is_flag=True, help="Save even if that replaces or drops something in an existing file."
)
json_option = click.option("--json", "as_json", is_flag=True, help="Print everything as JSON.")
threads_option = click.option(
    "--threads", type=click.IntRange(1), metavar="N", help="How many cores to use. By default, all."
)
tolerance_option = click.option(
    "--tolerance", type=click.FloatRange(0), help="The relative error up to which two values agree."
)
ignore_settings_option = click.option(
    "--ignore-settings", is_flag=True, help="Do not use the inputs, preparation and training that a project remembers."
)
input_option = click.option(
    "--input",
    "inputs",
    multiple=True,
    metavar="[NAME=]PATH",
    help="An input: .npy, .npz, .pt, a scan, a picture, WAV or FLAC. A model with one input needs no name.",
)

precision_option = click.option(
    "--precision",
    "precisions",
    multiple=True,
    metavar="[NODE=]TYPE",
    help="Simulate float16 or bfloat16, everywhere or at one node; or keep a node in float32.",
)

ACTIVATION_FLAG = {
    "activation": ("KIND", "softmax if an output's classes compete, sigmoid if they may overlap. By default inferred.")
}
PREPARATION_FLAGS = {
    "rate": ("HERTZ", "Resample a recording to this. By default, to the model's rate."),
    "axes": ("ORDER", "Reorder the spatial axes of a volume or picture, or all axes of an array: 2,1,0."),
    "flip": ("AXES", "Reverse these spatial axes: 0,2."),
    "crop": ("REGION", "Keep this region: 10:74,:,0:64."),
    "resize": ("SIZE", "Then resize to this: 256x256."),
    "edge": ("N", "Or resize in proportion, so that the shortest side is N. 800,1333 limits the longest."),
    "filter": ("KIND", "Resize a picture as Pillow does: nearest, bilinear, bicubic or lanczos."),
    "fit": ("HOW", "Reach the model's size: centre (crop or pad), crop, pad, resize, cover or contain."),
    "size": ("SIZE", "Fit to this size, where the model leaves it free: 96x96x64."),
    "multiple": ("N", "Pad free sizes to a multiple of N, or reach one as --fit says."),
    "clip": ("LOW:HIGH", "Clip the values to a window: -1000:400."),
    "normalise": ("HOW", "zscore, range (0 to 1), signed (-1 to 1), imagenet or bytes (0 to 255)."),
    "mean": ("VALUES", "Then subtract this, or one value for each channel."),
    "std": ("VALUES", "Then divide by this, or by one value for each channel."),
    "channels": ("ORDER", "rgb, or bgr to swap red and blue."),
    "fill": ("VALUE", "What padding holds; 0 by default."),
    "repeat": ("N", "Fill a batch with N copies."),
}
GENERATOR_FLAGS = {
    "generate": ("KIND", "Make an input up: normal, uniform, integers:BOUND, zeros, ones, impulse, ramp, or 1,0.5."),
    "seed": ("N", "For random values; 0 by default."),
    "dim": ("N", "Set a free size by its symbol, or as INPUT:AXIS, for every input that has it."),
}
TEXT_FLAGS = {
    "text": ("TEXT", "A text for the model's tokenizer. It fills the ids, the mask, the types and the positions."),
    "text-pair": ("TEXT", "A second text, such as the passage for a question."),
    "append": ("IDS", "Tokens that follow the text, by their ids: 262,1110."),
}
ALIASES = {"normalise": ("--normalize",)}

Command = TypeVar("Command", bound=Callable[..., Any])
Choices = dict[str, dict[str, str]]


def together(options: Iterable[Callable[[Any], Any]]) -> Callable[[Command], Command]:
    """Several options as one decorator. `--help` lists them in this order."""
    in_order = list(options)
    return lambda command: reduce(lambda decorated, option: option(decorated), reversed(in_order), command)


def flag_options(
    flags: Mapping[str, tuple[str, str]], collect: Callable[..., None], *, prefix: str = "", multiple: bool = False
) -> Callable[[Command], Command]:
    """An option for each row of a table of flags. Their values go to `collect`, and not to the command."""
    return together(
        click.option(
            f"--{flag}",
            *ALIASES.get(flag, ()),
            multiple=multiple,
            metavar=prefix + value,
            help=help,
            callback=collect,
            expose_value=False,
        )
        for flag, (value, help) in flags.items()
    )


def weights_options(command: Command) -> Command:
    """The command gets `weights`, `key` and `partial`, for `open_model`."""
    return weights_option(key_option(partial_option(command)))


def choice_options(flags: Mapping[str, tuple[str, str]]) -> Callable[[Command], Command]:
    """Flags for all inputs or for one by name. The command gets them together, as `choices`."""

    def collect(context: click.Context, option: click.Parameter, texts: tuple[str, ...]) -> None:
        choices = context.params.setdefault("choices", {})
        for name, _, value in (text.rpartition("=") for text in texts):
            if name in (named := choices.setdefault(option.name, {})):
                raise click.BadParameter(
                    printable(f"it is given twice for '{name}'." if name else "it is given twice.")
                )
            named[name] = value

    return flag_options(flags, collect, prefix="[NAME=]", multiple=True)


def text_options(command: Command) -> Command:
    """They take no name, since a text may hold an equals sign."""

    def collect(context: click.Context, option: click.Parameter, texts: tuple[str, ...]) -> None:
        if len(texts) > 1:
            raise click.BadParameter("it is given twice.")
        for text in texts:
            context.params.setdefault("choices", {})[option.opts[0].removeprefix("--")] = {"": text}

    return flag_options(TEXT_FLAGS, collect, multiple=True)(command)


def input_options(command: Command) -> Command:
    """All that says what a model is fed. The command gets `inputs` and `choices`, for `chosen_feeds`."""
    return input_option(text_options(choice_options(GENERATOR_FLAGS | PREPARATION_FLAGS)(command)))


def chosen_precision(texts: Iterable[str]) -> "Precision":
    from netloupe.engine import Precision

    named = {node: kind for node, _, kind in (text.rpartition("=") for text in texts)}
    return Precision(named.pop("", "float32"), named)


def named_paths(option: str, texts: Iterable[str], known: Collection[str] | None = None) -> dict[str, Path]:
    """`NAME=PATH` pairs. A path alone gets the empty name. Both may hold `=`, so `known` names are tried first."""
    pairs: dict[str, Path] = {}
    for text in texts:
        starts = (text[:place] for place, each in enumerate(text) if each == "=")
        name = max((name for name in starts if name in (known or ())), key=len, default="")
        if not name and "=" in text and not Path(text).exists():
            name = text.partition("=")[0]
        if name in pairs:
            problem = f"'{name}' is given twice." if name else "only one file can go without a name. Write NAME=PATH."
            raise click.BadParameter(printable(problem), param_hint=option)
        # A shell does not expand a tilde that follows an equals sign.
        pairs[name] = Path(os.path.expanduser(text.removeprefix(f"{name}=")))  # noqa: PTH111
    return pairs
