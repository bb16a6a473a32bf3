"""What a command feeds a model, and the flags that would mend it. It loads the engine, so import it late."""

from collections.abc import Iterable, Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager

from netloupe.cli.options import Choices, named_paths
from netloupe.cli.terminal import note, say
from netloupe.engine import InputError, Model, NodeError
from netloupe.engine.arrays import Array, is_float, shape_text
from netloupe.engine.running.program import graph_of
from netloupe.io import Preparation
from netloupe.io.inputs.choices import GOAL_FLAGS, choices_of, feeds_of, flags_of, is_typed, with_files
from netloupe.io.inputs.declaring import follow_files
from netloupe.io.inputs.feeds import Feeds
from netloupe.io.inputs.remembering import recalled
from netloupe.io.inputs.sample import InputShapeError


def chosen_feeds(model: Model, inputs: Iterable[str], choices: Choices) -> Feeds:
    """The flags add to what a project remembers. With --input, that is all but its files."""
    graph = graph_of(model)
    follow_files(model, paths := named_paths("--input", inputs, (*graph.inputs, *graph.optional_inputs)))
    kept = recalled(graph := graph_of(model), model.settings)[0]
    kept = kept if all(map(is_typed, paths.values())) and "text" not in choices else kept.without_files()
    if flags := flags_of(choices_of(graph, kept), without=GOAL_FLAGS):
        note(f"Using the inputs that the project remembers: {flags}")
    return feeds_of(graph, with_files(choices, paths), kept)


@contextmanager
def naming_flags(preparations: Mapping[str, Preparation]) -> Iterator[None]:
    """Add to the error about a file of the wrong size the flags that would fit it."""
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


def fed_arrays(model: Model, feeds: Feeds) -> tuple[dict[str, Array], AbstractContextManager[None]]:
    """The input arrays, described on stderr; and a context for the run, which adds advice if their sizes fail it."""
    graph = graph_of(model)
    with naming_flags(feeds.preparations):
        samples = feeds.samples(model)
    for name, sample in samples.items():
        source, shape = feeds.source(graph, name), shape_text(sample.array.shape)
        if sample.encoding:
            say(f"The input '{name}' is {source} as {len(sample.encoding.ids):,} tokens.", aside=True)
        elif not (source.path or source.generator or feeds.follows_text(graph, name)):
            say(f"The input '{name}' was not given: using {_made_up(sample.array, source.seed)}.", aside=True)
        elif source.path and sample.preparation.texts():
            say(f"The input '{name}' is {source} as {shape}: {sample.preparation}.", aside=True)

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


def _made_up(array: Array, seed: int) -> str:
    shape = shape_text(array.shape)
    if not array.size or (array == array.flat[0]).all():
        return f"the value {float(array.flat[0]):g} ({shape})" if array.size else f"no values ({shape})"
    if is_float(array.dtype):
        return f"random values ({shape}, seed {seed})"
    return f"whole numbers from {int(array.min())} to {int(array.max())} ({shape}, seed {seed})"
