"""The inspector's own state: the selected array once it is read, and the place in it. All its pages watch this."""

from collections.abc import Mapping

from PySide6.QtCore import QObject, Signal

from netloupe.engine import Key, NetloupeError
from netloupe.engine.training.state import resumable
from netloupe.gui.inspector.reading import Reading, Request
from netloupe.gui.inspector.slicing import Place, Position
from netloupe.gui.state.workspace import Workspace


class Focus(QObject):
    changed = Signal()
    moved = Signal()

    def __init__(self, workspace: Workspace) -> None:
        super().__init__(workspace)
        self.reading: Reading | None = None
        self.absence = ""
        """Why there is no reading, and what to do about it."""
        self._workspace = workspace
        self._lane = workspace.workers.lane("inspector")
        self._request: Request | None = None
        self._in_weights, self._in_values = Place(), Place()
        workspace.selection.changed.connect(self._read)
        workspace.document.changed.connect(self._read)
        workspace.debugger.changed.connect(self._read)
        workspace.debugger.fed.connect(self._read)

    @property
    def position(self) -> Position:
        return self._place.position(self.reading.axes) if self.reading else ()

    def move(self, indices: Mapping[int, int]) -> None:
        if self.reading:
            self._place.move(self.reading.axes, indices)
            self.moved.emit()

    @property
    def _place(self) -> Place:
        return self._in_weights if self.reading and self.reading.is_weight else self._in_values

    def _read(self) -> None:
        key, model = self._workspace.selection.key, self._workspace.document.model
        if key is None or model is None:
            self._lane.stop()
            self._request = None
            self._show(None, "Select a node or a tensor.")
            return
        debugger = self._workspace.debugger
        state = resumable(model.revision, debugger.recipe.minimizer) if key.kind == "saved" else None
        saved = state.auxiliary.get(key.name, {}).get(str(key.part)) if state else None
        request = Request(key, model.tensors.get(key.name), debugger.run, model.graph, saved)
        if not (request.is_stored and request == self._request):
            self._request = request
            self._lane.replace(
                request.read, lambda read: self._show(read, self._why_absent(key)), self._failed, f"Reading {key}"
            )

    def _show(self, reading: Reading | None, absence: str) -> None:
        self.reading, self.absence = reading, absence
        self.changed.emit()

    def _failed(self, error: BaseException) -> None:
        self._show(None, str(error))
        if not isinstance(error, NetloupeError):
            self._workspace.workers.failed.emit(error)

    def _why_absent(self, key: Key) -> str:
        model, run = self._workspace.document.model, self._workspace.debugger.run
        node = self._workspace.selection.node
        if node and key.name in node.outputs and self._workspace.debugger.cannot_run(node):
            reason = f": {node.problem}" if node.problem else "."
            return f"This node cannot run{reason}\nTo go on, choose Run › Supply output from a file."
        if model and model.graph and key.name and key.name not in model.graph.values:
            return "Values inside a subgraph are not kept: its node runs as one step."
        if key.kind in ("updated", "next"):
            return "Not computed yet. Step (F10) through this weight's update."
        if key.kind == "saved":
            return "The minimizer has saved nothing for this weight yet."
        if key.kind != "value":
            if run and run.objectives and run.step_of(key) is None:
                return "This has no gradient: the loss does not depend on it smoothly."
            return "No gradient yet. Press Backward (F6)."
        if model and key.name in model.missing_weights:
            return "This weight is missing. Choose File › Bind weights."
        if model and model.graph and key.name in model.graph.inputs:
            return "Choose what to feed this input under Inputs, or drop a file on the window."
        return "Not computed yet. Press Continue (F5), or Step (F10) as far as this node."
