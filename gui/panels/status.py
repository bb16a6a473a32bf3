"""The status bar: where the run stands, work in progress, the latest news, and what is held in memory."""

from PySide6.QtCore import QTimer
from PySide6.QtWidgets import QProgressBar, QStatusBar

from netloupe.engine import Phase
from netloupe.engine.memory import size_text
from netloupe.engine.wording import counted
from netloupe.gui.state.debugger import Debugger
from netloupe.gui.state.workspace import Workspace
from netloupe.gui.widgets.controls import CENTRE, Label, Line, button, connect_all, frame, row
from netloupe.gui.widgets.wording import joined

PROGRESS_STEPS = 1000
STARTING, RUNNING = "Starting", "Running"


class StatusBar(QStatusBar):
    def __init__(self, workspace: Workspace) -> None:
        super().__init__()
        self._workspace, self._news = workspace, ""
        self.state, self.message, self.totals = Label(), Line(), Label(role="muted")
        self.message.setAlignment(CENTRE)
        self.progress = QProgressBar(textVisible=False)
        self.progress.setFixedWidth(110)
        self.progress.setAccessibleName("Progress")
        self.cancel = button("Cancel", self._cancel, "link")
        self.cancel.setToolTip("Stop this work. What it has not finished is left as it was")
        for part in (self.progress, self.cancel):
            part.hide()
        parts = self.state, self.progress, self.cancel, self.message, self.totals
        self.addPermanentWidget(frame("", row(*parts, margins=(10, 2, 10, 2), spacing=14, grow=3)), 1)
        self.setFixedHeight(26)  # Or the whole window would be laid out again whenever Cancel shows.
        self.setSizeGripEnabled(False)

        # Work is only told of once it has lasted a tick, so that quick work does not flicker.
        self._ticker = QTimer(self, interval=150)
        self._ticker.timeout.connect(self._show_work)
        workspace.workers.changed.connect(self._work_changed)
        workspace.news.connect(self._tell)
        connect_all(self._refresh, workspace.adjusted, workspace.feeder.fed, workspace.document.changed)
        connect_all(self._refresh, workspace.debugger.progressed, workspace.debugger.changed)
        workspace.training.changed.connect(self._refresh)

    def _tell(self, news: str) -> None:
        self._news = news
        self.message.setText(news)

    def _cancel(self) -> None:
        if job := self._workspace.workers.announced:
            if job.activity == RUNNING:
                self._workspace.debugger.stop()
            job.control.stop()
            self._tell(f"Cancelled: {job.activity[0].lower()}{job.activity[1:]}")
            self._work_changed()

    def _work_changed(self) -> None:
        if not self._workspace.workers.announced:
            self._ticker.stop()
            self._show_work()
        elif not self._ticker.isActive():
            self._ticker.start()

    def _show_work(self) -> None:
        job = self._workspace.workers.announced
        self.progress.setVisible(job is not None)
        self.cancel.setVisible(job is not None and job.activity != STARTING)
        self.message.set_role("attention" if job else "")
        self.message.setText(f"{job.control.activity or job.activity}…" if job else self._news)
        if job:
            self.progress.setMaximum(PROGRESS_STEPS if job.control.fraction else 0)
            self.progress.setValue(round(job.control.fraction * PROGRESS_STEPS))

    def _refresh(self) -> None:
        document, debugger = self._workspace.document, self._workspace.debugger
        session, run = debugger.session, debugger.run
        training = self._workspace.training
        if training.running:
            self.state.setText(f"Step {training.progress.taken + 1:,} of {training.steps:,}")
        else:
            self.state.setText(
                _state(debugger) if session else "Tensors only: running needs a graph" if document.model else ""
            )
        self.state.set_role(
            "error"
            if debugger.interruption == "Failed"
            else "attention"
            if debugger.cursor or debugger.is_inside
            else ""
        )
        totals = joined(
            f"loss {session.loss:.4g}" if session and session.loss is not None and not training.running else None,
            *document.unsaved,
            f"values {size_text(sum(each.run.nbytes for each in debugger.stack))} of {size_text(run.budget)}"
            if run
            else None,
            counted(session.threads, "thread") if session else None,
        )
        self.totals.setText(totals.replace(" · ", "   ·   "))


def _state(debugger: Debugger) -> str:
    if not (stack := debugger.stack):
        return "Ready"
    run, inside = stack[-1].run, "".join(f", in {each}" for each in stack[-1].places[-1:])
    if not (run.cursor or inside or debugger.busy or debugger.interruption):
        return "Ready"
    if (found := debugger.paused) and not debugger.interruption:
        return f"Paused at a breakpoint: step {found.number + 1} of {len(run.steps)}, {found.step.phase}{inside}"
    word, step = "Running" if debugger.busy else debugger.interruption, run.next_step
    if inside and not step:
        return f"{word or 'Paused'} at the end of {stack[-1].places[-1]}"
    for phase in () if inside else (Phase.FORWARD, Phase.BACKWARD):
        if not word and run.cursor == run.end_of(phase):
            return f"{phase.capitalize()} pass done"
    return (
        f"{word or 'Paused'} at step {run.cursor + 1} of {len(run.steps)}, {step.phase}{inside}"
        if step
        else word or "Done"
    )
