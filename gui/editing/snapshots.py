"""The named snapshots of the model's tensors."""

from collections.abc import Callable
from itertools import count

from PySide6.QtWidgets import QWidget

from netloupe.engine import Model, Restore
from netloupe.engine.model.model import Snapshot
from netloupe.gui.dialogs import ask_for_text, confirm
from netloupe.gui.state import requests
from netloupe.gui.state.workspace import Workspace
from netloupe.gui.widgets.controls import button, column, connect_all, row
from netloupe.gui.widgets.sheet import Column, Sheet
from netloupe.io.comparing.references import Reference

NONE_YET = "A snapshot keeps the weights as they are now, to restore or compare with later."
COLUMNS: list[Column[Snapshot]] = [
    Column("SNAPSHOT", lambda each: each.name),
    Column("TAKEN", lambda each: f"{each.created.astimezone():%d %b %H:%M}", 96, ink=lambda _: "muted"),
]


class Snapshots(QWidget):
    def __init__(self, workspace: Workspace, save_saved_items: Callable[[], object]) -> None:
        super().__init__()
        self._workspace, self._save_saved_items = workspace, save_saved_items
        self.sheet = Sheet("Snapshots", COLUMNS, headed=False)
        self.restore = button("Restore", lambda: self._restore(self.sheet.current), "link")
        self.restore.setToolTip("Go back to these weights, as one edit that can be undone")
        self.compare = button("Compare", lambda: self._compare(self.sheet.current), "link")
        self.compare.setToolTip("Compare the weights and the run with this snapshot's")
        self.delete = button("Delete", lambda: self._delete(self.sheet.current), "link")
        self.delete.setToolTip("Take this snapshot out of the project")
        ways = row(self.restore, self.compare, None, self.delete, margins=(2, 0, 2, 4))
        self.setLayout(column(self.sheet, ways, margins=(8, 0, 6, 0), spacing=2))
        self.sheet.opened.connect(self._restore)
        self.sheet.deleted.connect(self._delete)
        self.sheet.show_while_chosen(self.restore, self.compare, self.delete)
        connect_all(self._refresh, workspace.opened, workspace.document.changed)

    def take(self) -> None:
        """Asks for a name."""
        taken = model.snapshots if (model := self._workspace.document.model) else {}

        def named(name: str) -> None:
            def keep() -> None:
                self._keep(lambda model: model.take_snapshot(name, overwrite=name.strip() in taken))

            if name.strip() in taken:
                confirm(self, f"Replace the snapshot '{name.strip()}'? That cannot be undone.", "Replace", keep)
            else:
                keep()

        unused = next(name for number in count(len(taken) + 1) if (name := f"snapshot {number}") not in taken)
        ask_for_text(self, "Take a snapshot", "Keep the weights as they are now, under the name:", unused, named)

    def _refresh(self) -> None:
        model = self._workspace.document.model
        if (snapshots := list(model.snapshots.values()) if model else []) != self.sheet.rows or not snapshots:
            self.sheet.fill(snapshots, NONE_YET)
            self.sheet.selectRow(len(snapshots) - 1)

    def _restore(self, snapshot: Snapshot) -> None:
        requests.apply(self._workspace, lambda: Restore(snapshot))

    def _compare(self, snapshot: Snapshot) -> None:
        self._workspace.comparing.start(Reference.of_snapshot(snapshot))

    def _delete(self, snapshot: Snapshot) -> None:
        question = f"Delete the snapshot '{snapshot.name}'? That cannot be undone."
        confirm(self, question, "Delete", lambda: self._keep(lambda model: model.delete_snapshot(snapshot.name)))

    def _keep(self, change: Callable[[Model], object]) -> None:
        self._workspace.document.change(lambda model, _: change(model))
        self._workspace.document.when_settled(self._save_saved_items)
