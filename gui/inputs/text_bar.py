"""The bar in which a language model's text is typed. It shows only for a model that takes one."""

from PySide6.QtWidgets import QToolBar

from netloupe.engine.wording import counted
from netloupe.gui.state.workspace import Workspace
from netloupe.gui.widgets.controls import Label, button, field, frame, row
from netloupe.io.inputs.text import MAX_CHARACTERS, Text, takes_text

TIP = "The model's tokenizer makes its inputs of this. For a pair of texts, see Inputs and targets"


class TextBar(QToolBar):
    def __init__(self, workspace: Workspace) -> None:
        super().__init__("Text")
        self._workspace, self._shown = workspace, ""
        self.field, self.count = (
            field("Text for the model", "Type a sentence, and press Enter", TIP),
            Label("", "muted"),
        )
        self.field.setMaxLength(MAX_CHARACTERS + 1)  # Qt's own limit would cut a long text short without a word.
        self.field.returnPressed.connect(self._run)
        parts = Label("Text", "muted"), self.field, self.count, button("Run on this text", self._run)
        self.addWidget(frame("", row(*parts, margins=(8, 0, 2, 0), spacing=10, grow=1)))
        self.setMovable(False)
        self.toggleViewAction().setVisible(False)
        workspace.opened.connect(self._refresh)
        workspace.feeder.fed.connect(self._refresh)
        self.hide()

    def begin(self) -> None:
        self.field.setFocus()
        self.field.selectAll()

    def _refresh(self) -> None:
        model, inputs = self._workspace.document.model, self._workspace.feeder.inputs
        self.setVisible(bool(model and takes_text(model)))
        text, encoding = self._workspace.feeder.feeds.text, inputs.encoding if inputs else None
        self.count.setText(counted(len(encoding.ids), "token") if encoding else "")
        shown = "" if not text else encoding.text if encoding and text.appended and text.pair is None else text.text
        if shown != self._shown:  # What is being typed outlasts an edit of the model.
            self.field.setText(shown)
        self._shown = shown

    def _run(self) -> None:
        """A text that is left as it was keeps the tokens that were appended to it."""
        typed, old = self.field.text(), self._workspace.feeder.feeds.text
        text = old if old and typed == self._shown else Text(typed, old.pair if old else None)
        self._workspace.feed_text(text, self._resume)

    def _resume(self) -> None:
        """The feeder would come back to where the last run was, which may be past its outputs."""
        self._workspace.debugger.restart()
        self._workspace.debugger.resume()
