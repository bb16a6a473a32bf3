"""The inspector's own state: the selected array once it is read, the place in it, and the selected elements."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

from PySide6.QtCore import QObject, Signal

from netloupe.engine import Key, NetloupeError
from netloupe.engine.editing.selections import region
from netloupe.engine.objectives.state import resumable
from netloupe.engine.operators.obstacles import obstacle
from netloupe.engine.viewing.axes import Axes, Position, Spans, index_text, only
from netloupe.engine.viewing.place import Place
from netloupe.engine.viewing.quantized import real_values
from netloupe.gui.inspector.case_reading import image_of_case, with_labels
from netloupe.gui.inspector.reading import Reading
from netloupe.gui.inspector.request import Request
from netloupe.gui.state.scan_window import ScanWindow
from netloupe.gui.state.workspace import Workspace
from netloupe.gui.widgets.controls import connect_all


class Focus(QObject):
    changed = Signal()
    """There is another reading, its survey has come, or other arrays stand beside it."""
    moved = Signal()
    """The position, the zoom or the selection has changed."""
    selected = Signal()
    """There is a selection where there was none, or the reverse."""
    jumped = Signal()
    """The crosshair was sent to an element, which the pages should bring into view."""
    survey_changed = Signal()

    def __init__(self, workspace: Workspace) -> None:
        super().__init__(workspace)
        self.reading: Reading | None = None
        self.absence = ""
        """Why there is no reading, and what to do about it."""
        self.selection: Spans = {}
        self.pinned: Sequence[Reading] = ()
        self._workspace = workspace
        self._queue, self._surveyor = workspace.workers.queue("inspector"), workspace.workers.queue("survey")
        self._request: Request | None = None
        self._destination: tuple[Key, Position | str] | None = None
        self._layouts: dict[str | None, dict[int, tuple[str, ...]]] = {}
        """By a weight's name, or None for all values; then by rank."""
        self._in_weights, self._in_values, self._in_scan = Place(), Place(), Place()
        self._image: object = None
        """The scan and its channel, while one shows."""
        self._scan_axes: Axes | None = None
        self._surveyor.changed.connect(self.survey_changed)
        connect_all(self._read, workspace.selection.changed, workspace.document.changed)
        connect_all(self._read, workspace.debugger.changed, workspace.feeder.fed, workspace.frames.changed)
        workspace.opened.connect(self._forget)
        workspace.segmenting.shown_changed.connect(lambda: self._read() if workspace.selection.shows_scan else None)
        workspace.segmenting.pointed.connect(self._go_to_voxel)
        workspace.segmenting.window_found.connect(self._enter)
        self._queue.abandoned.connect(self._give_up)
        workspace.selection.pointed.connect(self.go_to)
        workspace.comparing.changed.connect(lambda: self._read() if workspace.selection.shows_difference else None)

    @property
    def beside(self) -> Sequence[Reading]:
        """The arrays that are shown next to the reading, with linked cursors."""
        return (self.reading and self.reading.companions) or self.pinned

    @property
    def place(self) -> Place:
        if self.reading and self.reading.is_case:
            return self._in_scan
        return self._in_weights if self.reading and self.reading.is_weight else self._in_values

    @property
    def position(self) -> Position:
        return self.place.position(self.reading.axes) if self.reading else ()

    @property
    def selected_index(self) -> str:
        """As between NumPy's brackets, and empty without a selection."""
        return index_text(self.position, self.selection) if self.selection else ""

    @property
    def surveying(self) -> bool:
        return self._surveyor.busy

    def move(self, indices: Mapping[int, int]) -> None:
        if self.reading:
            self.place.move(self.reading.axes, indices)
            self.moved.emit()

    def step(self, axis: int, count: int) -> None:
        """The zoomed view follows the crosshair."""
        if self.reading:
            self.place.move(self.reading.axes, {axis: self.position[axis] + count})
            self.place.reveal(self.reading.axes, [axis])
            self.moved.emit()

    def select(self, spans: Spans, indices: Mapping[int, int] | None = None) -> None:
        """With `indices`, the crosshair moves too."""
        had, self.selection = bool(self.selection), spans
        self.move(indices or {})
        if had != bool(spans):
            self.selected.emit()

    def select_index(self, index: str) -> None:
        """Show a typed index. One that is no single block, such as a mask, leaves nothing selected."""
        if self.reading and (box := region(index, self.reading.axes.shape)):
            nearest = {axis: min(max(self.position[axis], span[0]), span[-1]) for axis, span in enumerate(box)}
            self.select(dict(enumerate(box)), nearest)
            self.jumped.emit()
        else:
            self.select({})

    def select_all_of(self, spans: Spans, indices: Mapping[int, int]) -> None:
        """Whole channels or filters."""
        if self.reading:
            self.select(only(self.reading.axes, spans), indices)

    def select_slice(self) -> None:
        if self.reading and self.reading.tensor.size:
            self.select({axis: range(self.reading.axes.shape[axis]) for axis in self.reading.axes.planes[0]})

    def look(self, zoom: float, centre: Mapping[int, float]) -> None:
        if self.reading:
            self.place.zoom = self.reading.axes.allowed_zoom(zoom)
            self.place.centre_on(self.reading.axes, centre)
            self.moved.emit()

    def zoom_by(self, factor: float) -> None:
        """About the crosshair."""
        if self.reading and self.reading.drawable:
            self.place.reveal(self.reading.axes, self.reading.axes.shown, always=True)
            self.look(self.place.zoom_in(self.reading.axes) * factor, {})

    def go_to(self, key: Key, element: Position | str) -> None:
        """Put the crosshair on an element of the selected key, or on a landmark of its survey, once that is read."""
        self._destination = key, element
        self._arrive()

    def pin(self, readings: Sequence[Reading]) -> None:
        self.pinned = tuple(readings)
        self.changed.emit()

    def assign_axes(self, letters: tuple[str, ...] | None) -> None:
        """For this weight, or for all values of this rank. None goes back to what the file says."""
        if reading := self.reading:
            layouts = self._layouts.setdefault(reading.key.name if reading.is_weight else None, {})
            layouts.pop(len(reading.axes.shape), None)
            if letters:
                layouts[len(letters)] = letters
            self._read()

    def read_again(self) -> None:
        self._read()

    def survey(self) -> None:
        if (reading := self.reading) and not reading.survey:
            self._surveyor.replace(reading.surveyed, self._surveyed, self._failed, f"Summarising {reading.key}")

    def _surveyed(self, reading: Reading) -> None:
        self.reading = self.reading and replace(self.reading, survey=reading.survey)
        self.changed.emit()
        self._arrive()

    def _forget(self) -> None:
        self._layouts.clear()
        self._in_weights, self._in_values = Place(), Place()
        if not self._workspace.segmenting.cases:
            self._in_scan, self._scan_axes = Place(), None
        self.pin(())

    def _arrive(self) -> None:
        if not (self._destination and (reading := self.reading)) or self._queue.busy:
            return
        key, element = self._destination
        if key != reading.key or (isinstance(element, str) and not reading.survey):
            return
        self._destination = None
        position = reading.survey and reading.survey.landmarks.get(element) if isinstance(element, str) else element
        if isinstance(position, tuple) and len(position) == len(reading.axes.shape) and reading.tensor.size:
            self.place.move(reading.axes, dict(enumerate(position)))
            self.place.reveal(reading.axes, reading.axes.shown)
            self.select({})
            self.jumped.emit()

    def _go_to_voxel(self, voxel: Position) -> None:
        if (reading := self.reading) and reading.is_case:
            self.place.move(reading.axes, dict(enumerate(voxel)))
            self.place.reveal(reading.axes, reading.axes.shown)
            self.select({})

    def _enter(self, window: ScanWindow) -> None:
        self._in_values = Place()
        self._in_values.move(Axes.of(window.sample.array.shape, "NCHW"), dict(enumerate(window.element)))

    def _read_case(self) -> None:
        """It is in memory already. While only its labels change, the scan is not surveyed again."""
        segmenting = self._workspace.segmenting
        self._request = None
        self._queue.stop()
        if not (case := segmenting.shown):
            self._show(None, segmenting.absence)
        elif self.reading and self.reading.is_case and self._image == (case.scan, segmenting.channel):
            self.reading = with_labels(self.reading, case)
            self.changed.emit()
        else:
            self._image, image = (case.scan, segmenting.channel), image_of_case(case, segmenting.channel)
            if (old := self._scan_axes) and old != image.axes:  # The same place in the body, however it is stored.
                self._in_scan.move(image.axes, old.carried(dict(enumerate(self._in_scan.position(old))), image.axes))
            self._scan_axes = image.axes
            self._show(with_labels(image, case), "")

    def _read(self) -> None:
        if self._workspace.selection.shows_scan:
            self._read_case()
            return
        self._image = None
        key, model = self._workspace.selection.key, self._workspace.document.model
        if self._destination and self._destination[0] != key:
            self._destination = None
        frame, is_diff = key and self._workspace.frames.frame_for(key), self._workspace.selection.shows_difference
        both = self._workspace.comparing.both(key, frame.places if frame else ()) if key and is_diff else None
        if key is None or model is None or isinstance(both, str):
            self._queue.stop()
            self._request = None
            self._show(None, both if isinstance(both, str) else "Select a node or a tensor.")
            return
        debugger, tensor = self._workspace.debugger, model.tensors.get(key.name)
        state = resumable(model.revision, debugger.update_settings.minimizer) if key.kind == "saved" else None
        saved = state.auxiliary.get(key.name, {}).get(str(key.part)) if state else self._workspace.exhibits.get(key)
        layouts = tuple(self._layouts.get(key.name if tensor else None, {}).values())
        asked = self._workspace.explained if key in self._workspace.exhibits else None
        explains = asked.subject if asked else ""
        real = real_values(model.graph, model.tensors, key.name) if tensor and key == Key(key.name) else None
        run = frame.run if frame else None
        request = Request(
            key, tensor, debugger.feeder.inputs, run, model.graph, saved, layouts, both, explains, real, model.format
        )
        if both and not self._workspace.comparing.reference:
            request = replace(request, sides=("A: now", "B: as saved"))
        if not (request.is_stored and request == self._request):
            self._request = request
            self._surveyor.stop()
            self._queue.replace(
                request.read, lambda read: self._show(read, self._why_absent(key)), self._failed, f"Reading {key}"
            )

    def _show(self, reading: Reading | None, absence: str) -> None:
        self._surveyor.stop()
        old, self.reading, self.absence = self.reading, reading, absence
        if not (old and reading and (old.key.name, old.axes) == (reading.key.name, reading.axes)):
            self.selection = {}
        self.survey()
        self.changed.emit()
        self._arrive()

    def _give_up(self) -> None:
        if self._request:
            self._request = None
            self._show(None, "Reading was cancelled. Select something else and come back, to try again.")

    def _failed(self, error: BaseException) -> None:
        self._show(None, str(error))
        if not isinstance(error, NetloupeError):
            self._workspace.workers.failed.emit(error)

    def _why_absent(self, key: Key) -> str:
        model, run = self._workspace.document.model, self._workspace.frames.run_for(key)
        node = self._workspace.selection.node
        if node and key.name in node.outputs and self._workspace.debugger.cannot_run(node):
            reason = f": {why}" if (why := obstacle(node)) else "."
            where = " for the node around this body" if self._workspace.diagram.trail else ""
            return f"This node cannot run{reason}\nTo go on, choose Run › Supply output from a file{where}."
        if self._workspace.debugger.is_catching_up and self._workspace.debugger.busy:
            return "The run is catching up with the edit…"
        graph = run.model.graph if run else model.graph if model else None
        if graph and key.name not in graph.values and graph.home_of(key.name) in graph.bodies:
            return "The run has not been in this body. Step into its node (Ctrl+F11), or Run to the selected node."
        if key.kind in ("updated", "next"):
            return "Not computed yet. Step (F10) through this weight's update."
        if key.kind == "saved":
            return "The minimizer has saved nothing for this weight yet."
        if key.kind != "value":
            if run and run.objectives and run.step_of(key) is None:
                return "This has no gradient: the loss does not depend on it smoothly."
            return "No gradient yet. Press Backward (F6)."
        if model and not model.graph:
            return "This tensor has been renamed or deleted."
        if model and key.name in model.missing_weights:
            return "This weight is missing. Choose File › Bind weights."
        if model and model.graph and key.name in model.graph.inputs:
            return "Choose what to feed this input under Inputs, or drop a file on the window."
        return "Not computed yet. Press Continue (F5), or Step (F10) as far as this node."
