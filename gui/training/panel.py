"""The Training panel: what to train on and how, its buttons, and how it goes."""

from collections.abc import Mapping
from dataclasses import replace

from PySide6.QtCore import QSignalBlocker, Qt
from PySide6.QtGui import QAction
from PySide6.QtWidgets import QMenu, QPushButton, QSpinBox, QStackedWidget, QWidget

from netloupe.engine.training.losses import LOSSES
from netloupe.engine.training.minimizers import MINIMIZERS
from netloupe.gui.look.widgets import Hint, Label, Line, button, choice, column, row
from netloupe.gui.look.wording import counted, joined, number_text, tooltip
from netloupe.gui.state.recipe import PLAIN_SGD, Recipe
from netloupe.gui.state.training import Stage
from netloupe.gui.state.workspace import Workspace
from netloupe.gui.training.plots import LossCurve, NormBars

LONGEST_DATA = 90


class TrainingPanel(QWidget):
    def __init__(self, workspace: Workspace, actions: Mapping[str, QAction]) -> None:
        super().__init__()
        self._workspace, self._training = workspace, workspace.training
        self.start = button("Start", actions["train"].trigger, "small-primary")
        self.one_step = button("One step", actions["train-step"].trigger, "small")
        self.stop = button("Stop", actions["train-stop"].trigger, "small")
        self.start.setFixedWidth(72)
        for widget, command in ((self.start, "train"), (self.one_step, "train-step"), (self.stop, "train-stop")):
            widget.setToolTip(actions[command].toolTip())
        self.tools = QWidget()
        """They go beside the tabs, which leaves the height to the plots."""
        self.tools.setLayout(row(self.start, self.one_step, self.stop, margins=(0, 4, 12, 0), spacing=4))

        self.data = QPushButton()
        self.data.setProperty("role", "menu")
        self.data.setMenu(menu := QMenu(self))
        menu.addActions([actions[each] for each in ("data-present", "data-file", "data-folder")])
        self.loss = choice("Loss", {loss: loss for loss in LOSSES})
        self.minimizer = choice("Minimizer", {name: each.title for name, each in MINIMIZERS.items()})
        self.steps = QSpinBox(minimum=1, maximum=9_999_999, value=self._training.steps, suffix=" steps")
        self.steps.setAccessibleName("Number of steps")
        self.steps.setFixedWidth(88)
        self.settings = button("Settings…", actions["train-settings"].trigger)
        self.settings.setToolTip(actions["train-settings"].toolTip())
        self._choices = QWidget()
        self._choices.setProperty("role", "compact")
        self._choices.setLayout(row(self.data, self.loss, self.minimizer, self.steps, self.settings, None, spacing=4))
        self._choices.setMinimumWidth(280)

        self.state, self.problem, self.hint = Line(role="caption"), Label(role="error"), Hint()
        self.problem.setWordWrap(True)
        self.hint.setMargin(0)
        self.curve, self.norms, plots = LossCurve(), NormBars(), QWidget()
        sides = row(
            column(self.state, self.curve, spacing=2, grow=1),
            column(Line("Gradient norms (log scale)", "caption"), self.norms, spacing=2, grow=1),
            spacing=12,
        )
        sides.setStretch(0, 3)
        sides.setStretch(1, 2)
        plots.setLayout(sides)
        self._pages = QStackedWidget()
        self._pages.addWidget(self.hint)
        self._pages.addWidget(plots)
        self._pages.setMinimumHeight(40)
        self.setLayout(column(self._choices, self.problem, self._pages, margins=(12, 6, 12, 4), grow=2))

        self.loss.textActivated.connect(lambda loss: self._training.choose(loss=loss))
        self.minimizer.textActivated.connect(self._choose_minimizer)
        self.steps.valueChanged.connect(self._training.set_steps)
        self.norms.picked.connect(workspace.select_value)
        self._training.changed.connect(self._refresh)
        self._refresh()

    def _choose_minimizer(self, title: str) -> None:
        """Its settings are those that the model was last trained with, or else the defaults."""
        debugger, kind = self._workspace.debugger, MINIMIZERS[title.lower()]
        known = debugger.recipe.minimizer, Recipe.of(self._workspace.document.model).minimizer, PLAIN_SGD
        minimizer = next((each for each in known if type(each) is kind), None) or kind()
        debugger.set_recipe(replace(debugger.recipe, minimizer=minimizer))

    def _refresh(self) -> None:
        training, progress, course = self._training, self._training.progress, self._training.course
        self.start.setText({Stage.RUNNING: "Pause", Stage.PAUSED: "Resume"}.get(training.stage, "Start"))
        self.one_step.setEnabled(not training.running)
        self.stop.setEnabled(training.under_way)
        self._choices.setEnabled(not training.running)
        name = course.data.name if course.data else "present input"
        short = self.fontMetrics().elidedText(name, Qt.TextElideMode.ElideMiddle, LONGEST_DATA)
        self.data.setText(f"Data: {short}".replace("&", "&&"))
        self.data.setToolTip(tooltip(str(course.data or "The input and target that the run uses")))
        with QSignalBlocker(self.loss), QSignalBlocker(self.minimizer):
            self.loss.setCurrentText(course.loss)
            self.minimizer.setCurrentText(self._workspace.debugger.recipe.minimizer.title)
        self.problem.setText(f"Paused. {training.problem}")
        self.problem.setVisible(bool(training.problem))
        self.hint.setText(self._offer())
        self._pages.setCurrentIndex(int(progress.latest is not None))
        if latest := progress.latest:
            taken = len(progress.losses)
            self.curve.show_losses(progress.numbers[:taken], progress.losses[:taken])
            graph, norms = self._workspace.document.graph, latest.gradient_norms
            # In the order in which they are read, which a file's list of weights need not have.
            self.norms.show_norms({name: norms[name] for name in (graph.consumers if graph else ()) if name in norms})
            in_all = f"{latest.number:,} in all" if latest.number != taken else None
            self.state.setText(
                joined(f"Loss {number_text(latest.loss, 5)}", f"step {taken:,} of {training.steps:,}", in_all)
            )

    def _offer(self) -> str:
        training, debugger = self._training, self._workspace.debugger
        if training.running:
            return "Taking the first step…"
        if data := training.course.data:
            source = f"{data.name}, in batches of {training.course.batch}"
        else:
            targets = ", ".join(goal.path.name for goal in debugger.feeds.goals.values() if goal.path)
            source = f"the present input, against {targets or 'zero'}. Choose Data for an .npz file or a folder"
        frozen, before, title = len(debugger.recipe.frozen), training.steps_in_model, debugger.recipe.minimizer.title
        lines = [
            f"Start trains on {source}.",
            f"{title} goes on from the {counted(before, 'step')} kept with the model." if before else "",
            f"{counted(frozen, 'tensor')} frozen." if frozen else "",
        ]
        return "\n".join(filter(None, lines))
