"""Offering back the edits that a crash left in a journal."""

from collections.abc import Callable
from functools import partial

from PySide6.QtWidgets import QMessageBox, QWidget

from netloupe.engine import Control, Model
from netloupe.engine.wording import counted
from netloupe.gui.dialogs import Button, ask, show_warning
from netloupe.gui.files.opening import Files
from netloupe.gui.files.saving import tensor_formats
from netloupe.gui.state.document import PROJECT_SUFFIX, SaveTarget
from netloupe.gui.state.journalling import Claim, abandoned
from netloupe.gui.state.workspace import Workspace
from netloupe.io import FormatError
from netloupe.io.errors import listed
from netloupe.io.journal.reading import Recovered, read_journal

MOST_LABELS = 8
Found = tuple[Claim, Recovered | FormatError]


class Recovery:
    def __init__(self, window: QWidget, workspace: Workspace, files: Files) -> None:
        self._window, self._workspace, self._files = window, workspace, files
        self._queue = workspace.workers.queue("recovery")
        self._claims: list[Claim] = []

    def offer(self, otherwise: Callable[[], object] = lambda: None) -> None:
        def found(journals: list[Found]) -> None:
            self._claims = [claim for claim, _ in journals]
            if journals:
                self._offer(journals)
            else:
                otherwise()

        self.end()
        self._queue.submit(lambda _: _search(), found)

    def offer_again(self) -> None:
        self.offer(partial(self._workspace.news.emit, "There are no edits to recover"))

    def end(self) -> None:
        """Leave the journals that were not settled to another window, or to the next launch."""
        while self._claims:
            self._claims.pop().release()

    def _offer(self, journals: list[Found]) -> None:
        if not journals:
            return
        (claim, found), go_on = journals[0], partial(self._offer, journals[1:])

        def discard() -> None:
            self._discard(claim)
            go_on()

        def later() -> None:
            claim.release()
            go_on()

        ways: dict[str, Callable[[], object]] = {}
        if isinstance(found, Recovered):
            if not found.missing:
                ways["Restore"] = partial(self._files.unless_unsaved, partial(self._restore, claim, found))
            if (found.missing or found.changed) and found.whole:
                ways["Save the whole tensors…"] = partial(self._rescue, claim, found)
        text = _account(found) if isinstance(found, Recovered) else f"Unsaved edits cannot be recovered.\n\n{found}"
        box = ask(self._window, text, ways or {"Discard": discard}, "backup-restore")
        if ways:
            box.addButton("Discard", QMessageBox.ButtonRole.DestructiveRole).clicked.connect(discard)
        else:
            box.setDefaultButton(Button.Cancel)
        box.button(Button.Cancel).setText("Later")
        box.button(Button.Cancel).clicked.connect(later)
        box.open()

    def _discard(self, claim: Claim) -> None:
        self._queue.submit(lambda _: claim.discard())

    def _restore(self, claim: Claim, found: Recovered) -> None:
        """The old journal stays until this window's own holds all of its edits."""
        workspace, outcome = self._workspace, list[list[str]]()

        def conclude() -> None:
            if outcome and (left_out := outcome[0]):
                text = (
                    f"The edits of {listed(left_out)} are not restored: they were made to other values than "
                    f"{found.path.name} holds now. The journal is kept, in case you can put the old file back."
                )
                show_warning(self._window, text)
            elif outcome:
                workspace.recall()
                workspace.news.emit(f"Restored {counted(len(found.labels), 'edit')}, not yet saved")
                workspace.journalling.when_written(partial(self._discard, claim))

        def apply() -> None:
            workspace.document.change(lambda model, control: outcome.append(found.restore(model, control)), "Restoring")
            workspace.document.when_settled(conclude)

        self._queue.submit(
            lambda _: found.usable_key(),
            lambda key: workspace.open(found.path, found.weights, key=key, then=apply),
            activity=f"Opening {found.path.name}",
        )

    def _rescue(self, claim: Claim, found: Recovered) -> None:
        def write(to: SaveTarget) -> None:
            def work(control: Control) -> None:
                to.write(Model(None, found.whole_tensors()), control, warnings)

            def done(_: None) -> None:
                saved = f"Saved {counted(len(found.whole), 'tensor')} in {to.path.name}. The journal is kept."
                show_warning(self._window, "\n\n".join([saved, *warnings[:MOST_LABELS]]), claim.release)

            warnings: list[str] = []
            self._queue.submit(work, done, activity=f"Saving {to.path.name}")

        ending = f"-recovered{PROJECT_SUFFIX}"
        self._files.saving.choose("Save the edited tensors", ending, tensor_formats(), write, found.path)


def _search() -> list[Found]:
    journals: list[Found] = []
    for claim in abandoned():
        try:
            if found := read_journal(claim.folder):
                journals.append((claim, found))
            else:
                claim.discard()
        except FormatError as error:
            journals.append((claim, error))
    return journals


def _account(found: Recovered) -> str:
    labels = [f"•  {label:.100}" for label in found.labels[-MOST_LABELS:]]
    if earlier := len(found.labels) - len(labels):
        labels.insert(0, f"•  {counted(earlier, 'earlier edit')}")
    parts = [
        f"Netloupe ended with {counted(len(found.labels), 'unsaved edit')} to {found.path.name}.",
        f"{found.path}\nLast edited on {found.written.astimezone():%d %B %Y at %H:%M}",
        "\n".join(labels),
    ]
    if found.missing:
        parts.append(f"{found.missing[0].name} is no longer there. Put it back to restore the edits.")
    elif found.changed:
        parts.append(
            f"{found.changed[0].name} has changed since. Edits of single cells are only restored in tensors "
            "that still have the same values."
        )
    if (found.missing or found.changed) and found.whole:
        parts.append(f"The journal holds {counted(len(found.whole), 'whole tensor')}: {listed(found.whole)}.")
    return "\n\n".join(parts)
