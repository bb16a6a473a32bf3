"""What several commands share: naming a model, opening it, saving it, and pairing values with files."""

import os
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

import click

from netloupe.cli.terminal import printable, say, with_progress

if TYPE_CHECKING:
    from netloupe.engine import Model, Precision, SavedRun
    from netloupe.engine.arrays import Array
    from netloupe.io import Preparation
    from netloupe.io.inputs.feeds import Feeds

# Whether a file exists or can be read is left to `io`, so that the window and the terminal say the same.
PATH = click.Path(path_type=Path, readable=False)

file_argument = click.argument("file", type=PATH)
weights_option = click.option("--weights", type=PATH, help="A file of tensors, of any format, bound by name.")
partial_option = click.option("--partial", is_flag=True, help="Bind the weights that match, though others do not.")
key_option = click.option(
    "--key", metavar="KEY", help="Take the tensors called __KEY__[name] or KEY.name, and call them name."
)
out_weights_option = click.option(
    "--out-weights", type=PATH, help="Where a JSON graph's tensors go. By default: beside it, as .params."
)
overwrite_option = click.option(
    "--overwrite", is_flag=True, help="Save even if that drops or replaces what is in the file now."
)
ignore_settings_option = click.option(
    "--ignore-settings", is_flag=True, help="Do not use the inputs, preparation and training that a project remembers."
)
input_option = click.option(
    "--input",
    "inputs",
    multiple=True,
    metavar="[NAME=]PATH",
    help="An input: .npy, .npz, NIfTI or a picture. A model with one input needs no name.",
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
    "axes": ("ORDER", "Reorder the spatial axes of a volume or picture, or all axes of an array: 2,1,0."),
    "flip": ("AXES", "Reverse these spatial axes: 0,2."),
    "crop": ("REGION", "Keep this region: 10:74,:,0:64."),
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
Command = TypeVar("Command", bound=Callable[..., Any])
Choices = dict[str, dict[str, str]]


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

    def decorate(command: Command) -> Command:
        for flag, (value, help) in reversed(list(flags.items())):
            names = [f"--{flag}", *(["--normalize"] if flag == "normalise" else [])]
            command = click.option(
                *names, multiple=True, metavar=f"[NAME=]{value}", help=help, callback=collect, expose_value=False
            )(command)
        return command

    return decorate


def input_options(command: Command) -> Command:
    """All that says what a model is fed. The command gets `inputs` and `choices`, for `chosen_feeds`."""
    return input_option(choice_options(GENERATOR_FLAGS | PREPARATION_FLAGS)(command))


def chosen_feeds(model: "Model", inputs: Iterable[str], choices: Choices) -> "Feeds":
    """The flags add to what a project remembers. With --input, that is all but its files."""
    from netloupe.engine.running.program import graph_of
    from netloupe.io.inputs.choices import GOAL_FLAGS, choices_of, feeds_of, flags_of, is_typed, with_files
    from netloupe.io.inputs.remembering import recalled

    graph = graph_of(model)
    paths, kept = named_paths("--input", inputs, graph.inputs), recalled(graph, model.settings)[0]
    kept = kept if all(map(is_typed, paths.values())) else kept.without_files()
    if flags := flags_of(choices_of(graph, kept), without=GOAL_FLAGS):
        note(f"Using the inputs that the project remembers: {flags}")
    return feeds_of(graph, with_files(choices, paths), kept)


@contextmanager
def naming_flags(preparations: "Mapping[str, Preparation]") -> Iterator[None]:
    """Add to the error about a file of the wrong size the flags that would fit it."""
    from netloupe.engine import InputError
    from netloupe.io.inputs.choices import flags_of
    from netloupe.io.inputs.sample import InputShapeError

    try:
        yield
    except InputShapeError as error:
        had = preparations[error.name].texts() if error.name in preparations else {}
        ways = []
        for title, offer in error.offers.items():
            texts = dict.fromkeys(had, "") | offer.texts()
            changes = {step: {error.name: text} for step, text in texts.items() if text != had.get(step)}
            ways.append(f"{flags_of(changes)} ({title.lower()})")
        raise InputError(f"{error} To fit it, use {' or '.join(ways)}." if ways else str(error)) from error


def fed_arrays(model: "Model", feeds: "Feeds") -> "tuple[dict[str, Array], AbstractContextManager[None]]":
    """What the feeds come to, told of aside; and a block for the run, which adds advice to a failure of theirs."""
    from netloupe.engine import InputError, NodeError
    from netloupe.engine.arrays import shape_text
    from netloupe.engine.running.program import graph_of
    from netloupe.io.inputs.choices import flags_of

    graph = graph_of(model)
    with naming_flags(preparations := feeds.preparations):
        samples = feeds.samples(model)
    for name, sample in samples.items():
        source, shape = feeds.source(graph, name), shape_text(sample.array.shape)
        if not (source.path or source.generator):
            say(f"The input '{name}' was not given: using {_made_up(sample.array, source.seed)}.", aside=True)
        elif source.path and name in preparations:
            say(f"The input '{name}' is {source} as {shape}: {source.preparation}.", aside=True)

    @contextmanager
    def advising() -> Iterator[None]:
        try:
            yield
        except NodeError as error:
            likely = feeds.likely_multiple(graph, samples, error.op)
            if not likely and (guessed := feeds.guessed_sizes(graph, samples, error.node)):
                flag = flags_of({"dim": {symbol: str(size) for symbol, size in guessed.items()}})
                raise InputError(f"{error} The free sizes were guessed. Try others than {flag}.") from error
            if not likely:
                raise
            flag = flags_of({"multiple": dict.fromkeys(likely[0], str(likely[1]))})
            raise InputError(
                f"{error} If the model halves and doubles its sizes, pad the input with {flag}."
            ) from error

    return {name: sample.array for name, sample in samples.items()}, advising()


def _made_up(array: "Array", seed: int) -> str:
    from netloupe.engine.arrays import is_float, shape_text

    shape = shape_text(array.shape)
    if not array.size or (array == array.flat[0]).all():
        return f"the value {float(array.flat[0]):g} ({shape})" if array.size else f"no values ({shape})"
    if is_float(array.dtype):
        return f"random values ({shape}, seed {seed})"
    return f"whole numbers from {int(array.min())} to {int(array.max())} ({shape}, seed {seed})"


def chosen_precision(texts: Iterable[str]) -> "Precision":
    from netloupe.engine import Precision

    named = {node: kind for node, _, kind in (text.rpartition("=") for text in texts)}
    return Precision(named.pop("", "float32"), named)


def saved_run(model: "Model", name: str) -> "SavedRun":
    from netloupe.engine import InputError
    from netloupe.io.errors import listed

    if name not in model.runs:
        raise InputError(f"{model.path} has no run '{name}'. It has {listed(list(model.runs)) or 'none'}.")
    return model.runs[name]


def note(text: str) -> None:
    say(f"Note: {text}", aside=True)


def open_model(
    file: Path, weights: Path | None, key: str | None = None, partial: bool = False, ignore_settings: bool = False
) -> "Model":
    from netloupe.io import load
    from netloupe.io.loading.settings import PATHS

    model = load(file, weights, key, partial=partial)
    if ignore_settings:
        model.settings = {topic: data for topic, data in model.settings.items() if topic not in PATHS}
    return noted(model)


def noted(model: "Model") -> "Model":
    for text in model.notes:
        note(text)
    return model


def save_model(model: "Model", out: Path, out_weights: Path | None, **options: Any) -> None:
    """`options` are those of `save`."""
    from netloupe.io import save

    say_saved(with_progress(lambda control: save(model, out, out_weights, control, warn=note, **options)))


def say_saved(written: list[Path]) -> None:
    say(f"Saved {' and '.join(map(str, reversed(written)))}")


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
