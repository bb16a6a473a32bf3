"""The Training panel: what to train on and how, its buttons, and how it goes."""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace

from PySide6.QtCore import QSignalBlocker
from PySide6.QtGui import QAction
from PySide6.QtWidgets import QSpinBox, QStackedWidget, QWidget

from netloupe.engine import NetloupeError
from netloupe.engine.debugging.session import PLAIN_SGD
from netloupe.engine.objectives.losses import LOSSES
from netloupe.engine.objectives.minimizers import MINIMIZERS, minimizer_from
from netloupe.engine.training.fine_tuner import ONE_FOLD
from netloupe.engine.wording import counted
from netloupe.gui.state.training import UNDECIDED, Stage
from netloupe.gui.state.workspace import Workspace
from netloupe.gui.training.plots import LossPlot, NormBars
from netloupe.gui.widgets.controls import (
    Hint,
    Line,
    Paragraph,
    button_text,
    choice,
    column,
    command_button,
    frame,
    menu_button,
    row,
)
from netloupe.gui.widgets.wording import joined, number_text, tooltip
from netloupe.gui.widgets.wrapping import WrappingRow

LONGEST_DATA = 90
AUTOMATIC = "automatic"
LOSS_TIP = "The loss. Automatic is mse, cross_entropy for class indices, or dice_cross_entropy for scans"


class TrainingPanel(QWidget):
    def __init__(self, workspace: Workspace, actions: Mapping[str, QAction]) -> None:
        super().__init__()
        self._workspace, self._training = workspace, workspace.training
        self.start = command_button("Start", actions["train"], "small-primary")
        self.one_step = command_button("One step", actions["train-step"], "small")
        self.stop = command_button("Stop", actions["train-stop"], "small")
        self.start.setFixedWidth(72)

        self.data = menu_button("Data", actions, ("data-present", "data-file", "data-folder"))
        self.loss = choice("Loss", {None: AUTOMATIC} | {loss: loss for loss in LOSSES}, tip=LOSS_TIP)
        self.minimizer = choice("Minimizer", {name: each.title for name, each in MINIMIZERS.items()})
        self.steps = QSpinBox(minimum=1, maximum=9_999_999, value=self._training.steps, suffix=" steps")
        self.steps.setAccessibleName("Number of steps")
        self.steps.setFixedWidth(88)
        self.settings = command_button("Settings…", actions["train-settings"])
        what = frame("compact", row(self.data, self.loss, self.minimizer, spacing=4))
        how = frame("compact", row(self.steps, self.settings, spacing=4))
        self._choices = what, how

        self.state, self.problem, self.hint = Line(role="caption"), Paragraph(role="error"), Hint()
        self.hint.setMargin(0)
        self.curve, self.norms = LossPlot(), NormBars()
        self._history = frame("", column(self.state, self.curve, spacing=2, grow=1))
        self.dice, self.dice_curve = Line(role="caption"), LossPlot("Held-out Dice")
        self._held_out = frame("", column(self.dice, self.dice_curve, spacing=2, grow=1))
        latest = frame("", column(Line("Gradient norms (log)", "caption"), self.norms, spacing=2, grow=1))
        self._pages = QStackedWidget()
        self._pages.addWidget(self.hint)
        self._pages.addWidget(latest)
        self._pages.setMinimumHeight(40)
        sides = row(self._history, self._held_out, self._pages, spacing=12)
        for place, share in enumerate((3, 3, 2)):
            sides.setStretch(place, share)
        ways = WrappingRow(row(what, None), row(how, self.start, self.one_step, self.stop, None, spacing=4))
        self.setLayout(column(ways, self.problem, sides, margins=(12, 6, 12, 4), grow=2))

        self.loss.textActivated.connect(lambda _: self._training.choose(loss=self.loss.currentData()))
        self.minimizer.textActivated.connect(self._choose_minimizer)
        self.steps.valueChanged.connect(self._training.set_steps)
        self.norms.picked.connect(workspace.select_value)
        self._training.changed.connect(self._refresh)
        self._refresh()

    def _choose_minimizer(self, title: str) -> None:
        """Its settings are those that the model was last trained with, or else the defaults."""
        debugger, kind = self._workspace.debugger, MINIMIZERS[title.lower()]
        known = [debugger.update_settings.minimizer, PLAIN_SGD]
        if (model := self._workspace.document.model) and model.training:
            with suppress(NetloupeError):
                known.insert(1, minimizer_from(model.training.minimizer))
        minimizer = next((each for each in known if type(each) is kind), None) or kind()
        debugger.set_update_settings(replace(debugger.update_settings, minimizer=minimizer))

    def _refresh(self) -> None:
        training, progress, data = self._training, self._training.progress, self._training.data
        self.start.setText({Stage.RUNNING: "Pause", Stage.PAUSED: "Resume"}.get(training.stage, "Start"))
        self.one_step.setEnabled(not training.running)
        self.stop.setEnabled(training.under_way)
        for each in self._choices:
            each.setEnabled(not training.running)
        name = data.path.name if data.path else "choose…" if data.is_undecided else "present input"
        self.data.setText(f"Data: {button_text(self, name, LONGEST_DATA)}")
        self.data.setToolTip(tooltip(str(data.path or "The input and target that the run uses")))
        with QSignalBlocker(self.loss), QSignalBlocker(self.minimizer):
            self.loss.setCurrentText(training.setup.loss or AUTOMATIC)
            self.minimizer.setCurrentText(self._workspace.debugger.update_settings.minimizer.title)
        self.problem.setText(f"{'Paused. ' * training.under_way}{training.problem}")
        self.problem.setVisible(bool(training.problem))
        self.hint.setText(self._offer())
        self._pages.setCurrentIndex(int(progress.latest is not None))
        total = training.steps_in_model
        self._history.setVisible(bool(losses := training.losses[:total]))
        if losses:
            self.curve.show_losses(range(total - len(losses) + 1, total + 1), losses)
            now = f"step {progress.taken:,} of {training.steps:,}" if progress.latest else None
            in_all = f"{counted(total, 'step')} in all" if total != progress.taken else None
            self.state.setText(joined(f"Loss {number_text(losses[-1], 5)}", now, in_all))
        self._show_held_out()
        if latest := progress.latest:
            graph, norms = self._workspace.document.graph, latest.gradient_norms
            # In the order in which they are read, which a file's list of weights need not have.
            self.norms.show_norms({name: norms[name] for name in (graph.consumers if graph else ()) if name in norms})

    def _show_held_out(self) -> None:
        held_out = self._training.held_out
        self._held_out.setVisible(bool(scores := held_out.scores))
        if scores:
            self.dice_curve.show_losses([each.step for each in scores], [each.dice for each in scores])
            best = f"best {held_out.best.dice:.3f}" if held_out.best else None
            self.dice.setText(joined(f"Held-out Dice {scores[-1].dice:.3f}", best))
            classes = (f"{each.name} {each.dice:.3f}" for each in scores[-1].classes)
            self.dice_curve.setToolTip(tooltip(", ".join(classes)))

    def _offer(self) -> str:
        training, setup = self._training, self._training.setup
        if training.running:
            return "Preparing and scoring the scans…" if training.data.scans else "Taking the first step…"
        goals = self._workspace.feeder.feeds.goals.values()
        if not setup.data:
            start = UNDECIDED
        elif setup.data.path and (scans := setup.data.scans):
            held_out = ", ".join(scans.held_out) or f"{scans.held_out_share:.0%} of the cases"
            ending = f" It holds out {held_out}, and ends with the weights that score best there."
            start = f"Start trains on {setup.data.path.name}: {scans}."
            start += ending if scans.held_out or scans.held_out_share else ""
        elif data := setup.data.path:
            steps = ", ".join(" ".join(step) for each in setup.data.preparations.values() for step in each.items())
            batches = f"in batches of {setup.batch}" if setup.batch else "all at each step"
            start = f"Start trains on {data.name}, {batches}{f' ({steps})' if steps else ''}."
        elif targets := ", ".join(goal.path.name for goal in goals if goal.path):
            start = f"Start trains on the present input, against {targets}."
        elif not self._workspace.feeder.feeds.is_real:
            start = "Start trains on the present input, against zero. Choose Data for an .npz file or a folder."
        else:
            start = "Choose Data for an .npz file or a folder, or give the present input a target (Ctrl+I)."
        lines = [start]
        if before := training.steps_in_model:
            lines.append(f"{setup.minimizer.title} goes on from the {counted(before, 'step')} kept with the model.")
        if training.leaves_folds_out:
            lines.append(ONE_FOLD)
        if setup.frozen:
            lines.append(f"{counted(len(setup.frozen), 'tensor')} frozen.")
        return "\n".join(lines)
