"""The history as a shell command or a Python script that repeats it."""

from dataclasses import dataclass
from pathlib import Path

from netloupe.engine import Edit, EditError, Model, Restore
from netloupe.engine.editing.base import literal
from netloupe.engine.editing.selections import index_source
from netloupe.engine.expressions.evaluator import MAX_LENGTH
from netloupe.engine.model.model import Revision, Snapshot
from netloupe.io import shell
from netloupe.io.formats.registry import split_name
from netloupe.io.loading.origin import origin_of
from netloupe.io.saving.plan import writable_formats

LONGEST_ARGUMENTS = 30_000
"""Systems limit the length of a command. Longer edits go to its standard input."""


@dataclass(frozen=True)
class Replay:
    """A model's edits so far, as a command or a script. It writes a new file beside the one that was opened."""

    file: Path
    weights: Path | None
    key: str | None
    out: Path
    restored: str | None
    """A snapshot in the file, from which the statements start."""
    statements: tuple[str, ...]
    warnings: tuple[str, ...]
    partial: bool = False

    @classmethod
    def of(cls, model: Model, key: str | None = None) -> "Replay":
        """The replay of this model's history."""
        origin = origin_of(model)
        file = origin.model.path if origin else Path("model.sqlite")
        stem, suffix = split_name(file)
        suffix = suffix if origin and suffix and origin.model.format in writable_formats(model) else ".sqlite"
        restored, entries = _needed(model)
        statements, warnings = [], []
        for entry in entries:
            if not (isinstance(entry.edit, Edit) and len(index_source(entry.edit.index)) < MAX_LENGTH - 3):
                raise EditError(
                    f"The history cannot be repeated, since no statement makes {literal(entry.label)} again. "
                    "Save the model and open that, to record the edits from there on."
                )
            statements.append(str(entry.edit))
        if model.saved is not model.opened:
            warnings.append("This starts from the file as it was opened. If a save has changed it, use a copy of that.")
        weights = origin.weights.path if origin and origin.weights else None
        out = file.with_name(f"{stem}-edited{suffix}")
        return cls(
            file, weights, key, out, restored, tuple(statements), tuple(warnings), bool(origin and origin.partial)
        )

    def command(self) -> str:
        options = {"--weights": self.weights, "--key": self.key, "--restore": self.restored, "--out": self.out}
        words = [f"netloupe edit {shell.quoted(self.file)}{' --partial' * self.partial}"]
        words += [shell.quoted(flag, value) for flag, value in options.items() if value]
        # Statements hold double quotes, which PowerShell's versions pass on in different ways.
        if shell.IS_POWERSHELL or not 0 < sum(map(len, self.statements)) <= LONGEST_ARGUMENTS:
            return self._commented(shell.with_input(shell.continued([*words, "--script -"]), self.statements))
        words[-1:-1] = [shell.quoted("--set", each) for each in self.statements]
        return self._commented(shell.continued(words))

    def script(self) -> str:
        """The edits as a Python script."""
        options = {"weights": self.weights, "key": self.key, "partial": self.partial}
        opening = "".join(f", {name}={literal(value)}" for name, value in options.items() if value)
        lines = ["from netloupe.io import load, save", "from netloupe.io.editing import edit", ""]
        lines.append(f"model = load({literal(self.file)}{opening})")
        if self.restored:
            lines.insert(0, "from netloupe.engine import Restore")
            lines.append(f"Restore(model.snapshot({literal(self.restored)})).apply(model)")
        lines += [f"edit(model, {each!r})" for each in self.statements]
        return self._commented("\n".join([*lines, f"save(model, {literal(self.out)})"]))

    def _commented(self, text: str) -> str:
        return "".join(f"# {warning}\n" for warning in self.warnings) + f"{text}\n"


def _needed(model: Model) -> tuple[str | None, list[Revision]]:
    """The snapshot to start from, and the entries after it. A restore makes those that it takes back needless."""
    history, entries = model.history, list[Revision]()
    place = history.index(model.revision)
    while place:
        if isinstance(edit := history[place].edit, Restore):
            snapshot = edit.snapshot
            taken = next((at for at in range(place) if _is_of(snapshot, history[at])), None)
            if taken is not None:
                place = taken
                continue
            if model.opened_items.snapshots.get(snapshot.name) is snapshot:
                return snapshot.name, entries[::-1]
        entries.append(history[place])
        place -= 1
    return None, entries[::-1]


def _is_of(snapshot: Snapshot, entry: Revision) -> bool:
    return entry.tensors is snapshot.tensors and (not entry.graph or entry.graph.edits == snapshot.graph_edits)
