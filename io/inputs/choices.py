"""Feeds as plain text: what the flags say."""

from collections import defaultdict
from collections.abc import Collection, Mapping
from dataclasses import replace
from os import PathLike, fspath
from pathlib import Path

from netloupe.engine import Graph, InputError
from netloupe.engine.model.names import Names
from netloupe.engine.objectives.losses import LOSSES
from netloupe.engine.wording import suggestion
from netloupe.io.errors import listed
from netloupe.io.inputs import is_many
from netloupe.io.inputs.archives import inputs_in, is_archive
from netloupe.io.inputs.feeds import Feeds, Goal, Source, free_sizes
from netloupe.io.inputs.generators import MOST_BOUND, canonical, typed_values
from netloupe.io.inputs.preparation import STEPS, Preparation
from netloupe.io.inputs.text import Text, is_for_decoder, role_of
from netloupe.io.shell import quoted

Paths = Mapping[str, str | PathLike[str]]
Choices = Mapping[str, Mapping[str, str]]
"""For each flag, its text by the name of an input, output or free size. The empty name stands for all of them."""

FILE_FLAGS = ("input", "target")
GOAL_FLAGS = ("target", "loss")
TEXT_FLAGS = ("text", "text-pair", "append")
"""These take no name."""


def with_files(choices: Choices | None, inputs: Paths | None, targets: Paths | None = None) -> Choices:
    files = zip(FILE_FLAGS, (inputs, targets), strict=True)
    named = {flag: {name: fspath(path) for name, path in paths.items()} for flag, paths in files if paths}
    return {**(choices or {}), **named}


def is_typed(path: str | PathLike[str]) -> bool:
    """Whether what stands in place of an input's file is its values."""
    return bool(typed_values(fspath(path))) and not is_file(Path(path))


def feeds_of(graph: Graph, choices: Choices, base: Feeds | None = None, *, files_to_come: bool = False) -> Feeds:
    """`base` with these choices made. With `files_to_come`, an input can have a preparation though it has no file."""
    base, given = base or Feeds(), _checked(graph, choices)
    base = _with_text(graph, base, given).with_files(graph, {name: Path(path) for name, path in given["input"].items()})
    sources, goals = dict(base.sources), dict(base.goals)
    for index, name in enumerate(graph.inputs):
        source = before = base.source(graph, name)
        if (
            text := given["generate"].get(
                name,
                None if source.path or source.text or base.follows_text(graph, name) else given["generate"].get(""),
            )
        ) is not None:
            if name in given["input"]:
                raise InputError(f"The input '{name}' is given both a file and a generator. Leave one out.")
            source = Source(None, source.seed, canonical(text))
        if name in given["seed"] and not source.path:
            source = replace(source, generator=source.kind, awaited=None)
        if (text := given["seed"].get(name, given["seed"].get(""))) is not None:
            source = replace(source, seed=_whole("seed", text, 0) + (0 if name in given["seed"] else index))
        if source.path or files_to_come:
            texts = {step: given[step][key] for step in STEPS for key in ("", name) if key in given[step]}
            source = replace(source, preparation=Preparation.parse(source.preparation.texts() | texts))
        if source != before or name in given["generate"]:
            sources[name] = source
    with_file = {name for name, source in sources.items() if source.path}
    for step in () if files_to_come else STEPS:
        if lacking := [name for name in given[step] if name not in with_file and (name or not with_file)]:
            what = f"'{lacking[0]}'" if lacking[0] else "any input"
            raise InputError(f"--{step} prepares a file, but none is given for {what}. Add --input.")
    for name, path in given["target"].items():
        goals[name] = replace(goals.get(name, Goal()), path=Path(path), awaited=None)
    for key, loss in sorted(given["loss"].items()):
        if loss not in LOSSES:
            raise InputError(f"--loss takes one of {', '.join(LOSSES)}, not '{loss:.60}'.")
        for name in [key] if key else list(goals or graph.outputs):
            goals[name] = replace(goals.get(name, Goal()), loss=loss)
    sizes = {symbol: _whole("dim", text, 1) for symbol, text in given["dim"].items()}
    return Feeds(sources, goals, {**base.sizes, **sizes})


def choices_of(graph: Graph, feeds: Feeds) -> dict[str, dict[str, str]]:
    """The inverse of `feeds_of`."""
    choices: dict[str, dict[str, str]] = defaultdict(dict)
    for name, source in feeds.sources.items():
        texts = {"generate": source.generator} if source.generator else {}
        if path := source.path or source.awaited:
            texts = {"input": str(path.absolute()), **source.preparation.texts()}
        elif text := source.text:
            typed = zip(TEXT_FLAGS, (text.text, text.pair, ",".join(map(str, text.appended)) or None), strict=True)
            choices |= {flag: {"": each} for flag, each in typed if each is not None}
        elif source.is_seeded and source.seed != graph.inputs.index(name):
            texts["seed"] = str(source.seed)
        for flag, value in texts.items():
            choices[flag][name] = value
    for symbol, size in feeds.sizes.items():
        choices["dim"][symbol] = str(size)
    for name, goal in feeds.goals.items():
        if path := goal.path or goal.awaited:
            choices["target"][name] = str(path.absolute())
        if goal.loss:
            choices["loss"][name] = goal.loss
    return dict(choices)


def flags_of(choices: Choices, without: Collection[str] = ()) -> str:
    """Quoted for the user's shell."""
    pairs = ((flag, name, text) for flag in choices if flag not in without for name, text in choices[flag].items())
    return " ".join(quoted(f"--{flag}", f"{name}={text}" if name else text) for flag, name, text in pairs)


def is_file(path: Path) -> bool:
    try:
        return path.is_file()
    except OSError:
        return False


def _with_text(graph: Graph, base: Feeds, given: Choices) -> Feeds:
    text, pair, appended = (given[flag].get("") for flag in TEXT_FLAGS)
    if text is None:
        if pair is not None or appended is not None:
            raise InputError("--text-pair and --append follow a text. Add --text.")
        return base
    ids = tuple(_whole("append", each.strip(), 0) for each in appended.split(",")) if appended else ()
    feeds = base.with_text(graph, Text(text, pair, ids))
    for name in (name for name in (*given["input"], *given["generate"]) if name and feeds.source(graph, name).text):
        raise InputError(f"The input '{name}' is given both a text and other values. Leave one out.")
    return feeds


def _names(graph: Graph) -> dict[str, Names]:
    """What each flag can be given for."""
    of_inputs = {flag: Names(graph.inputs) for flag in ("input", "generate", "seed", *STEPS)}
    of_inputs |= {flag: Names(()) for flag in TEXT_FLAGS}
    return of_inputs | {flag: Names(graph.outputs) for flag in GOAL_FLAGS} | {"dim": Names(free_sizes(graph))}


def _spread(graph: Graph, choices: Choices) -> Choices:
    """An archive that is given for no input in particular feeds those that it names, unless others do."""
    files = dict(choices.get("input", {}))
    if "" not in files or not (is_archive(path := Path(files[""])) or is_many(path)):
        return choices
    # A folder holds an archive for each sample.
    names = [
        name
        for name in (graph.inputs if path.is_dir() else inputs_in(path, graph))
        if name not in choices.get("generate", ())
    ]
    return {**choices, "input": dict.fromkeys(names, files.pop("")) | files}


def _named(graph: Graph, choices: Choices) -> Choices:
    """A file needs no name if only one input is left by the text, or by a decoder."""
    left = [name for name in graph.inputs if not (role_of(name) if "text" in choices else is_for_decoder(name))]
    files = choices.get("input", {})
    return {**choices, "input": {left[0]: files[""]}} if len(left) == 1 and list(files) == [""] else choices


def _checked(graph: Graph, choices: Choices) -> dict[str, dict[str, str]]:
    """Every flag, with a name filled in for a file or a size that was given without."""
    known = _names(graph)
    given: dict[str, dict[str, str]] = {flag: {} for flag in known}
    for flag, texts in _named(graph, _spread(graph, choices)).items():
        if flag not in known:
            raise InputError(f"There is no choice called '{flag:.60}'.{suggestion(flag[:60], known)}")
        names, alone = known[flag], flag in (*FILE_FLAGS, "dim")
        for name, text in texts.items():
            if alone and not name and (len(names) != 1 or len(texts) > 1):
                raise InputError(f"Say what {text} is for, with --{flag} NAME={text}: {listed(list(names)) or 'none'}.")
            if name and name not in names:
                near = suggestion(name[:200], names)
                what = "free size" if flag == "dim" else "output" if flag in GOAL_FLAGS else "input"
                raise InputError(
                    f"The model has no {what} '{name:.200}' (it has {listed(list(names)) or 'none'}).{near}"
                )
            meant = "generate" if flag == "input" and is_typed(text) else flag
            given[meant][name or (names[0] if alone else "")] = text
    return given


def _whole(flag: str, text: str, least: int) -> int:
    if not (text.isdecimal() and len(text) < 40 and least <= int(text) and (flag == "seed" or int(text) <= MOST_BOUND)):
        raise InputError(f"--{flag} takes a whole number from {least}, not '{text:.60}'.")
    return int(text)
