"""The history as a shell command or a Python script that repeats it."""

import math
from dataclasses import dataclass
from itertools import chain, groupby
from pathlib import Path

from netloupe.engine import Edit, EditError, Model, Restore, editing
from netloupe.engine.editing.base import literal
from netloupe.engine.editing.selections import index_source
from netloupe.engine.expressions.evaluator import MAX_LENGTH
from netloupe.engine.model.graph import GraphEdit
from netloupe.engine.model.model import Revision, Snapshot
from netloupe.io import shell
from netloupe.io.formats.registry import split_name
from netloupe.io.loading.origin import origin_of
from netloupe.io.saving.plan import writable_formats

LONGEST_ARGUMENTS = 30_000
"""Systems limit the length of a command. Longer edits go to its standard input."""
Step = str | tuple[GraphEdit, ...]
"""A statement, or the edits of the graph that were made as one."""
OPTIONS: dict[type, tuple[str, str]] = {
    editing.RemoveNode: ("--remove-node", "{name}"),
    editing.InsertNode: ("--insert-node", "{value}{edge}{reader}={operator}"),
    editing.ReplaceOperator: ("--replace-op", "{node}={operator}"),
    editing.SetAttribute: ("--set-attr", "{node}:{name}={literal}"),
    editing.Reconnect: ("--reconnect", "{node}:{place}={value}"),
    editing.RenameValue: ("--rename-value", "{old}={new}"),
    editing.AddOutput: ("--add-output", "{value}"),
    editing.DropOutput: ("--drop-output", "{name}"),
    editing.SetDim: ("--set-dim", "{input}:{axis}={size}"),
    editing.DeclareInput: ("--declare-input", "{name}={dtype}:{rank}"),
}
"""How `netloupe edit` takes each edit of the graph."""


@dataclass(frozen=True)
class Replay:
    """A model's edits so far, as a command or a script. It writes a new file beside the one that was opened."""

    file: Path
    weights: Path | None
    key: str | None
    out: Path
    restored: str | None
    """A snapshot in the file, from which the steps start."""
    steps: tuple[Step, ...]
    warnings: tuple[str, ...]
    partial: bool = False

    @classmethod
    def of(cls, model: Model, key: str | None = None) -> "Replay":
        """The replay of this model's history."""
        origin = origin_of(model)
        file = origin.model.path if origin else Path("model.sqlite")
        stem, suffix = split_name(file)
        suffix = suffix if origin and suffix and origin.model.format in writable_formats(model) else ".sqlite"
        restored, places = _needed(model)
        history, warnings = model.history, []
        steps = tuple(_step(history[place - 1], history[place]) for place in places)
        if model.saved is not model.opened:
            warnings.append("This starts from the file as it was opened. If a save has changed it, use a copy of that.")
        weights = origin.weights.path if origin and origin.weights else None
        out = file.with_name(f"{stem}-edited{suffix}")
        return cls(file, weights, key, out, restored, steps, tuple(warnings), bool(origin and origin.partial))

    def command(self) -> str:
        options = {"--weights": self.weights, "--key": self.key, "--restore": self.restored, "--out": self.out}
        words = [f"netloupe edit {shell.quoted(self.file)}{' --partial' * self.partial}"]
        words += [shell.quoted(flag, value) for flag, value in options.items() if value]
        runs = [list(run) for _, run in groupby(self.steps, type)] or [[]]
        statements = [run for run in runs if all(isinstance(step, str) for step in run)]
        piped = max(statements, key=_length, default=[])
        # Statements hold double quotes, which PowerShell's versions pass on in different ways.
        is_long = sum(map(_length, runs)) > (0 if shell.IS_POWERSHELL else LONGEST_ARGUMENTS)
        is_piped = not self.steps or (is_long and bool(piped))
        if sum(_length(run) for run in runs if run is not piped) > LONGEST_ARGUMENTS:
            raise EditError("The history is too long for a shell command. Copy it as a Python script.")
        for run in runs:
            words[-1:-1] = ["--script -"] if is_piped and run is piped else [*chain.from_iterable(map(_options, run))]
        command = shell.continued(words)
        return self._commented(shell.with_input(command, [*map(str, piped)]) if is_piped else command)

    def script(self) -> str:
        """The edits as a Python script."""
        options = {"weights": self.weights, "key": self.key, "partial": self.partial}
        opening = "".join(f", {name}={literal(value)}" for name, value in options.items() if value)
        lines = ["from netloupe.io import load, save", "from netloupe.io.editing import edit", ""]
        lines.append(f"model = load({literal(self.file)}{opening})")
        if names := sorted({name for step in self.steps for name in _names(step)}):
            lines.insert(0, f"from netloupe.engine.editing import {', '.join(names)}")
        if self.restored:
            lines.insert(0, "from netloupe.engine import Restore")
            lines.append(f"Restore(model.snapshot({literal(self.restored)})).apply(model)")
        lines += map(_line, self.steps)
        return self._commented("\n".join([*lines, f"save(model, {literal(self.out)})"]))

    def _commented(self, text: str) -> str:
        return "".join(f"# {warning}\n" for warning in self.warnings) + f"{text}\n"


def _step(before: Revision, entry: Revision) -> Step:
    if isinstance(entry.edit, Edit) and len(index_source(entry.edit.index)) < MAX_LENGTH - 3:
        return str(entry.edit)
    if before.graph and entry.graph and entry.tensors is before.tensors and not isinstance(entry.edit, Restore):
        old, new = before.graph.edits, entry.graph.edits
        if new[: len(old)] == old and (added := new[len(old) :]):
            return added
    raise EditError(
        f"The history cannot be repeated, since no statement makes {literal(entry.label)} again. "
        "Save the model and open that, to record the edits from there on."
    )


def _length(steps: list[Step]) -> int:
    return sum(len(option) for step in steps for option in _options(step))


def _options(step: Step) -> list[str]:
    if isinstance(step, str):
        return [shell.quoted("--set", step)]
    return [shell.quoted(*_arguments(each)) for each in step]


def _arguments(edit: GraphEdit) -> list[str]:
    if isinstance(edit, editing.DropUnused):
        return ["--drop-unused"]
    flag, form = OPTIONS[type(edit)]
    parts = vars(edit)
    return [flag, form.format(**parts, edge="->" * bool(parts.get("reader")), literal=literal(parts.get("value")))]


def _names(step: Step) -> list[str]:
    """Those that its line of Python needs."""
    edits = () if isinstance(step, str) else step
    return [type(each).__name__ for each in edits] + ["apply_together"] * (len(edits) > 1)


def _line(step: Step) -> str:
    if isinstance(step, str):
        return f"edit(model, {step!r})"
    calls = [f"{type(each).__name__}({', '.join(map(_source, vars(each).values()))})" for each in step]
    return f"{calls[0]}.apply(model)" if len(calls) == 1 else f"apply_together(model, [{', '.join(calls)}])"


def _source(value: object) -> str:
    if isinstance(value, tuple):
        return f"[{', '.join(map(_source, value))}]"
    return f'float("{value}")' if isinstance(value, float) and not math.isfinite(value) else literal(value)


def _needed(model: Model) -> tuple[str | None, list[int]]:
    """The snapshot to start from, and the places of the entries after it. Those that a restore undoes are needless."""
    history, places = model.history, list[int]()
    place = history.index(model.revision)
    while place:
        if isinstance(edit := history[place].edit, Restore):
            snapshot = edit.snapshot
            taken = next((at for at in range(place) if _is_of(snapshot, history[at])), None)
            if taken is not None:
                place = taken
                continue
            if model.opened_items.snapshots.get(snapshot.name) is snapshot:
                return snapshot.name, places[::-1]
        places.append(place)
        place -= 1
    return None, places[::-1]


def _is_of(snapshot: Snapshot, entry: Revision) -> bool:
    return entry.tensors is snapshot.tensors and (not entry.graph or entry.graph.edits == snapshot.graph_edits)
