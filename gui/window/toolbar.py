"""The toolbar: buttons for commands, the choice of inputs, the learning rate, and the way into the palette."""

from collections.abc import Callable, Mapping
from functools import partial

from PySide6.QtCore import QLocale, QSize, Qt
from PySide6.QtGui import QAction, QDoubleValidator, QResizeEvent
from PySide6.QtWidgets import QSizePolicy, QToolBar, QToolButton, QWidget

from netloupe.engine.running.alterations import FULL, PRECISIONS
from netloupe.gui.state.repairing import has_halves
from netloupe.gui.state.workspace import Workspace
from netloupe.gui.widgets import theme
from netloupe.gui.widgets.controls import (
    Label,
    button_text,
    command_button,
    connect_all,
    field,
    frame,
    menu_button,
    row,
)
from netloupe.gui.widgets.wording import tooltip

SEPARATOR = "|"
GROUPS: dict[str, Callable[[Workspace], object]] = {
    "open save": lambda each: each.document.model,
    "| inputs | continue step step-back backward minimize rate stop restart | break-on-nan precision": (
        lambda each: each.document.graph
    ),
    "| compare-file": lambda each: each.document.model and not each.document.graph,
}
"""The buttons, and when they show."""
ICON_ONLY = ("open", "save", "stop", "restart")
LABELLED_FROM = {"step-back": 1360, "minimize": 1280, "backward": 1210, "step": 1140}
"""In a narrower window these lose their text, in turn, so that nothing drops off the end."""
SHORT_TITLES = {"break-on-nan": "Break on NaN"}
LONGEST_INPUTS = 110


class ToolBar(QToolBar):
    def __init__(self, actions: Mapping[str, QAction], workspace: Workspace) -> None:
        super().__init__("Toolbar")
        self._actions, self._workspace, self._debugger = actions, workspace, (debugger := workspace.debugger)
        self.buttons: dict[str, QToolButton] = {}
        self._is_narrow = False
        """Whether the file is in half precision, and so is not run in float32 when nothing is simulated."""
        self.rate = field("Learning rate")
        self.precision = menu_button("", actions, (f"precision-{name}" for name in PRECISIONS))
        self.setMovable(False)
        self.setIconSize(QSize(17, 17))
        self.toggleViewAction().setVisible(False)
        self._groups = {shown: list(map(self._add, entries.split())) for entries, shown in GROUPS.items()}
        self.buttons["continue"].setProperty("role", "primary")
        self.addWidget(self._search_box())
        debugger.feeder.fed.connect(self.refresh)
        workspace.opened.connect(self._follow_types)
        debugger.progressed.connect(self._show_precision)  # It holds from the start of the run that it sets off.
        connect_all(self._show_groups, workspace.opened, workspace.selection.changed)
        self._show_groups()
        self.refresh()

    def resizeEvent(self, event: QResizeEvent) -> None:
        style = Qt.ToolButtonStyle
        for command, least in LABELLED_FROM.items():
            self.buttons[command].setToolButtonStyle(
                style.ToolButtonTextBesideIcon if self.width() >= least else style.ToolButtonIconOnly
            )
        super().resizeEvent(event)

    def _add(self, entry: str) -> QAction:
        if entry == SEPARATOR:
            return self.addSeparator()
        special = {"rate": self._rate_box, "precision": self._precision}
        return self.addWidget(special.get(entry, partial(self._button, entry))())

    def _show_groups(self) -> None:
        """A scan has a bar of its own, and the welcome page needs none."""
        self.setVisible(self._workspace.document.model is not None and not self._workspace.selection.shows_scan)
        for shown, entries in self._groups.items():
            for each in entries:
                each.setVisible(bool(shown(self._workspace)))

    def refresh(self) -> None:
        for command, tool in self.buttons.items():
            action = self._actions[command]
            tool.setEnabled(action.isEnabled())
            tool.setIcon(action.icon())
            tool.setChecked(action.isChecked())
        self.precision.setEnabled(self._debugger.session is not None)
        self._show_precision()
        self.buttons["continue"].setIcon(theme.icon("play", theme.current().on_accent))
        self.rate.setEnabled(self._actions["rate"].isEnabled())
        fed, inputs = self._debugger.feeder.inputs, self.buttons["inputs"]
        summary = fed.summary if fed else ""
        inputs.setText(f"Inputs: {button_text(inputs, summary, LONGEST_INPUTS)}" if fed else "Inputs")
        inputs.setToolTip(tooltip(f"{self._actions['inputs'].toolTip()}\n{summary}".strip()))

    def _show_precision(self) -> None:
        precision = self._debugger.alterations.precision
        name = "as stored" if precision.default == FULL and self._is_narrow else precision.default
        self.precision.setText(name + "*" * bool(precision.nodes))

    def _follow_types(self) -> None:
        model = self._workspace.document.model
        self._is_narrow = bool(model and has_halves(model))
        self._show_precision()

    def _button(self, command: str) -> QToolButton:
        """Not tied by `setDefaultAction`, which would overwrite the texts and icons that differ from the menu's."""
        action = self._actions[command]
        self.buttons[command] = tool = QToolButton()
        tool.setText(SHORT_TITLES.get(command, action.text()))
        tool.setCheckable(action.isCheckable())
        tool.setToolTip(action.toolTip())
        tool.setFixedHeight(30)
        if command not in ICON_ONLY:
            tool.setToolButtonStyle(Qt.ToolButtonStyle.ToolButtonTextBesideIcon)
        tool.clicked.connect(action.trigger)
        action.changed.connect(self.refresh)
        return tool

    def _precision(self) -> QWidget:
        self.precision.setFixedHeight(30)
        self.precision.setFocusPolicy(Qt.FocusPolicy.TabFocus)
        self.precision.setAccessibleName("Precision")
        self.precision.setToolTip("The precision to simulate. A star means that some nodes have another")
        return self.precision

    def _rate_box(self) -> QWidget:
        validator = QDoubleValidator(0, 1e6, 12, self)
        locale = QLocale.c()
        locale.setNumberOptions(QLocale.NumberOption.RejectGroupSeparator)
        validator.setLocale(locale)
        self.rate.setValidator(validator)
        self.rate.setFixedSize(62, 30)
        self.rate.setToolTip("The learning rate of Minimize and of training")
        self.rate.setText(f"{self._debugger.update_settings.minimizer.rate:g}")
        self._debugger.settings_changed.connect(self._show_rate)
        self.rate.textChanged.connect(self._set_rate)
        self.rate.returnPressed.connect(self.rate.clearFocus)
        box = frame("", row(Label("rate", "muted"), self.rate, margins=(2, 0, 4, 0), spacing=5))
        box.setSizePolicy(QSizePolicy.Policy.Fixed, QSizePolicy.Policy.Fixed)
        return box

    def _show_rate(self) -> None:
        rate = self._debugger.update_settings.minimizer.rate
        if not (self.rate.hasAcceptableInput() and float(self.rate.text()) == rate):
            self.rate.setText(f"{rate:.12g}")
            self.rate.setCursorPosition(0)

    def _set_rate(self, text: str) -> None:
        if self.rate.hasAcceptableInput():
            self._debugger.set_rate(float(text))

    def _search_box(self) -> QWidget:
        search = command_button("Find or run…", self._actions["palette"], "search")
        search.setFocusPolicy(Qt.FocusPolicy.TabFocus)
        search.setSizePolicy(QSizePolicy.Policy.Expanding, QSizePolicy.Policy.Fixed)
        search.setMinimumSize(150, 30)
        search.setMaximumWidth(280)
        keys = Label(self._actions["palette"].shortcut().toString(), "caption")
        search.setLayout(row(None, keys, margins=(0, 0, 10, 0)))
        box = frame("", layout := row(None, search))
        layout.setStretch(1, 100)
        box.setSizePolicy(QSizePolicy.Policy.Expanding, QSizePolicy.Policy.Fixed)
        return box
