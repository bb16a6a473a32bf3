"""The bar that lists the steps of the job in hand."""

from collections.abc import Mapping

from PySide6.QtGui import QAction, QResizeEvent
from PySide6.QtWidgets import QPushButton, QToolBar, QWidget

from netloupe.gui.commands.jobs import Jobs, Step
from netloupe.gui.state.workspace import Workspace
from netloupe.gui.widgets.controls import (
    IconButton,
    Label,
    command_button,
    connect_all,
    frame,
    menu_button,
    refill,
    row,
)

NO_GRAPH = "This file has only tensors, and the job needs a graph."
SPACING, MARGINS = 5, 48


class JobBar(QToolBar):
    def __init__(self, jobs: Jobs, workspace: Workspace, actions: Mapping[str, QAction]) -> None:
        super().__init__("Job")
        self._jobs, self._document, self._actions = jobs, workspace.document, actions
        self.steps: dict[Step, QPushButton] = {}
        self.title, self._row = Label(role="heading"), row(spacing=SPACING)
        self._needed = 0
        self.closer = IconButton("close", "Close the steps of this job", lambda: jobs.show(None), "quiet")
        self.addWidget(frame("", row(self.title, self._row, None, self.closer, margins=(6, 0, 0, 0), spacing=14)))
        self.setObjectName("job")
        self.setMovable(False)
        self.toggleViewAction().setVisible(False)
        connect_all(self._refresh, jobs.changed, workspace.opened)
        self.hide()

    def _refresh(self) -> None:
        job = self._jobs.current
        self.setVisible(bool(job and self._document.model))
        if not job:
            return
        lacks_graph = job.needs_graph and not self._document.graph
        steps: Mapping[Step, str] = {"bind-graph": "Open a graph for these weights…"} if lacks_graph else job.steps
        self.steps = {step: button for step, text in steps.items() if (button := self._button(step, text))}
        parts: list[QWidget] = [Label(NO_GRAPH, "attention")] if lacks_graph else []
        for button in self.steps.values():
            parts += [Label("›", "muted"), button] if parts and not button.text().startswith("Or ") else [button]
        self.title.setText(job.title)
        refill(self._row, parts)
        self._needed = sum(each.sizeHint().width() + SPACING for each in (self.title, *parts, self.closer)) + MARGINS
        self._fit()

    def resizeEvent(self, event: QResizeEvent) -> None:
        self._fit()
        super().resizeEvent(event)

    def _fit(self) -> None:
        """The title gives way, since a toolbar hides what does not fit, and that would be every step."""
        self.title.setVisible(self.window().width() >= self._needed)

    def _button(self, step: Step, text: str) -> QPushButton | None:
        """None if the open file has no use for it."""
        if isinstance(step, tuple):
            return menu_button(text, self._actions, step, "small-menu") if self._document.graph else None
        if not (action := self._actions[step]).isVisible():
            return None
        button = command_button(text, action, "small")
        button.setEnabled(action.isEnabled())
        action.enabledChanged.connect(button.setEnabled)
        return button
