"""The jobs that people come for, each as the commands that do it. The welcome page and the job bar show this table."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from PySide6.QtCore import QObject, Signal
from PySide6.QtGui import QAction
from PySide6.QtWidgets import QWidget

from netloupe.engine import Override
from netloupe.gui.files.opening import Files, checkpoint_at
from netloupe.gui.state.requests import SURGERY
from netloupe.gui.state.workspace import Workspace
from netloupe.resources import EXAMPLE

Step = str | tuple[str | None, ...]
"""The id of a command, or a menu of them."""


@dataclass(frozen=True, eq=False)
class Job:
    id: str
    title: str
    icon: str
    purpose: str
    asks_for: str
    """The title of the file dialog."""
    steps: Mapping[Step, str]
    """The text of each one's button. One that starts with "Or" is an alternative to the step before it."""
    start: tuple[str, ...] = ()
    """The commands to run once the user's file is open."""
    example: tuple[str, ...] = ()
    """And those to run on the example."""
    fault: Override | None = None
    """The example is healthy, so this what-if gives the job something to find."""
    needs_graph: bool = True
    weights_only: bool = False
    """Whether it opens only the weights of a folder or of the example."""
    on_scans: bool = False
    """Whether its example is the folder of scans."""


JOBS = (
    Job(
        "nan",
        "Find the first NaN",
        "alert-octagon-outline",
        "Stop at the node that makes NaN or Inf, in float32 or float16.",
        "Open the model that gives NaN",
        {
            "inputs": "Choose the input…",
            "precision-float16": "Try float16",
            "first-nan": "Run to the first NaN",
            "repair-float16": "Mend with mixed precision",
            "repair-save": "Save the mixed model…",
        },
        ("break-on-nan",),
        ("precision-float16", "first-nan"),
        Override("scan", "x * 20000"),  # A scan that was never normalised.
    ),
    Job(
        "conversion",
        "Check a converted model",
        "compare-horizontal",
        "Run it beside the original, and go to the first node that differs.",
        "Open the converted model",
        {
            "compare-file": "Choose the original…",
            "compare-folder": "Or its folder…",
            "inputs": "Choose the input…",
            "first-divergence": "Go to the first divergence",
            "report": "Export a report…",
            "copy-comparison": "Copy as a command",
        },
        ("compare-file",),
        ("compare-saved",),
        Override("encoder.1.act1", "clip(x, 0, 6)"),  # A leaky ReLU that was converted to ReLU6.
    ),
    Job(
        "patch",
        "Patch a model",
        "pencil-outline",
        "Edit a weight or the graph, see what the output does, and save.",
        "Open the model to patch",
        {
            "go-to": "Find a weight or node…",
            "edit-formula": "Edit the weight…",
            SURGERY: "Or edit the graph",
            "before-and-after": "See the output change",
            "save-as": "Save as…",
        },
        needs_graph=False,
    ),
    Job(
        "checkpoint",
        "Look into a checkpoint",
        "database-search-outline",
        "See what it holds, however large, and what changed since the last one.",
        "Open a checkpoint",
        {
            "go-to": "Find a tensor…",
            "compare-file": "Compare with an earlier file…",
            "compare-folder": "Or folder…",
            "report": "Export a report…",
        },
        ("overview",),
        needs_graph=False,
        weights_only=True,
    ),
    Job(
        "explain",
        "Explain a prediction",
        "help-circle-outline",
        "See what in the input counts, and where the gradient dies.",
        "Open the model to explain",
        {
            "inputs": "Choose the input…",
            "show-output": "Show the output",
            "why": "Why this prediction?",
            "vanishing": "Where does the gradient die?",
        },
        example=("show-output",),
    ),
    Job(
        "segment",
        "Segment scans",
        "brain",
        "Whole scans with Dice for each, then the worst voxel under the debugger.",
        "Open the segmentation model",
        {
            "segment": "Choose the scans…",
            "largest-error": "Go to the largest error",
            "debug-voxel": "Debug this voxel",
            "why": "Why this label?",
            "save-all-labels": "Save the labels…",
        },
        ("segment",),
        on_scans=True,
    ),
    Job(
        "quantised",
        "Repair a quantised model",
        "wrench-outline",
        "Rank the layers by what they cost the output, and restore the worst.",
        "Open the quantised model",
        {
            "inputs": "Choose a real input…",
            "repair": "Choose the float model…",
            "repair-samples": "Use more samples…",
            "repair-best": "Restore the worst layers",
            "repair-save": "Save the mixed model…",
        },
        example=("repair-float16",),
    ),
    Job(
        "cut",
        "Cut out a bug report",
        "content-cut",
        "Save the failing part as a small ONNX file, with its real inputs.",
        "Open the model to cut from",
        {
            "inputs": "Choose the input…",
            "first-nan": "Run to the first NaN",
            "compare-onnxruntime": "Or compare with ONNX Runtime",
            "find": "Or find a node…",
            "cut-part": "Cut out a part…",
        },
    ),
)


class Jobs(QObject):
    changed = Signal()

    def __init__(self, window: QWidget, workspace: Workspace, files: Files, actions: Mapping[str, QAction]) -> None:
        super().__init__(window)
        self.current: Job | None = None
        self._workspace, self._files, self._actions = workspace, files, actions
        self._due: list[str] = []
        workspace.debugger.changed.connect(self._go_on)
        workspace.opened.connect(self._follow_model)

    def start(self, job: Job) -> None:
        """On the open model, if there is one."""
        if self._workspace.document.model:
            self._begin(job, job.start)
        else:
            self.choose(job)

    def show(self, job: Job | None) -> None:
        self.current, self._due = job, []
        self.changed.emit()

    def choose(self, job: Job, *, folder: bool = False) -> None:
        def chosen(path: Path) -> None:
            path = checkpoint_at(path) if job.weights_only else path
            self._files.unless_unsaved(lambda: self._workspace.open(path, then=lambda: self._begin(job, job.start)))

        self._files.choose(job.asks_for, chosen, folder=folder)

    def try_example(self, job: Job) -> None:
        def begin() -> None:
            if job.fault:
                self._workspace.debugger.override(job.fault)
            self._begin(job, job.example)

        if job.on_scans:
            self._files.open_example_scans()
            self.show(job)
        elif job.weights_only:
            self._workspace.open(EXAMPLE.weights, then=begin)
        else:
            self._workspace.open(EXAMPLE.graph, EXAMPLE.weights, EXAMPLE.inputs, EXAMPLE.targets, then=begin)

    def _follow_model(self) -> None:
        if not self._workspace.document.model:
            self.show(None)

    def _begin(self, job: Job, commands: tuple[str, ...]) -> None:
        self.show(job)
        self._due = list(commands) if job.needs_graph or self._workspace.document.graph else []
        self._go_on()

    def _go_on(self) -> None:
        """Each command waits for a graph, and for the run to rest: until the inputs are read, most are disabled."""
        while self._due and self._workspace.document.graph and not self._workspace.debugger.busy:
            if not (action := self._actions[self._due.pop(0)]).isChecked():
                action.trigger()
