"""Small widgets and layouts. Their `role` picks a rule of the style sheet; their text is never taken as markup."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import partial
from typing import Any

from PySide6.QtCore import QEvent, QPoint, QPointF, QSize, Qt, Signal, SignalInstance
from PySide6.QtGui import QAction, QHelpEvent, QKeyEvent, QPainter, QPaintEvent
from PySide6.QtWidgets import (
    QBoxLayout,
    QCheckBox,
    QComboBox,
    QFormLayout,
    QFrame,
    QLabel,
    QLayout,
    QLineEdit,
    QMenu,
    QPushButton,
    QSizePolicy,
    QSpinBox,
    QStackedLayout,
    QToolButton,
    QToolTip,
    QWidget,
)

from netloupe.gui.widgets import theme
from netloupe.gui.widgets.shortening import shortened
from netloupe.gui.widgets.wording import tooltip

LEFT = Qt.AlignmentFlag.AlignLeft | Qt.AlignmentFlag.AlignVCenter
RIGHT = Qt.AlignmentFlag.AlignRight | Qt.AlignmentFlag.AlignVCenter
CENTRE = Qt.AlignmentFlag.AlignCenter

Margins = tuple[int, int, int, int]
Commands = Iterable[str | tuple[str, Sequence[str | None]] | None]
"""Their ids. None is a separator, and a title with further ids is a submenu."""
NONE = (0, 0, 0, 0)
LONGEST_OPTION, TITLE_WIDTH = 40, 76


class Label(QLabel):
    def __init__(self, text: str = "", role: str = "") -> None:
        super().__init__()
        self.setTextFormat(Qt.TextFormat.PlainText)
        self.setProperty("role", role)
        self.setText(text)

    def set_role(self, role: str) -> None:
        if role != self.property("role"):
            self.setProperty("role", role)
            self.style().polish(self)


class Line(Label):
    """One line that is cut short, with the rest in a tooltip, rather than push its neighbours aside."""

    def minimumSizeHint(self) -> QSize:
        return QSize(20, super().minimumSizeHint().height())

    def setText(self, text: str) -> None:
        super().setText(text.replace("\n", " "))
        self.setToolTip(tooltip(text))

    def shown_text(self) -> str:
        return self.fontMetrics().elidedText(self.text(), Qt.TextElideMode.ElideMiddle, self.width() + 1)

    def paintEvent(self, event: QPaintEvent) -> None:
        with QPainter(self) as painter:
            painter.drawText(self.rect(), self.alignment() | Qt.TextFlag.TextSingleLine, self.shown_text())


class NameLine(Line):
    """It keeps what tells its name from the `rivals`, which are asked for only if it does not fit."""

    def __init__(self, rivals: Callable[[], Iterable[str]], role: str = "") -> None:
        super().__init__(role=role)
        self._rivals = rivals

    def shown_text(self) -> str:
        text, metrics, width = self.text(), self.fontMetrics(), self.width() + 1
        return text if metrics.horizontalAdvance(text) <= width else shortened(text, self._rivals(), metrics, width)


class Paragraph(Label):
    """Text that wraps."""

    def __init__(self, text: str = "", role: str = "", least_width: int = 0) -> None:
        super().__init__(text, role)
        self.setWordWrap(True)
        self.setMinimumWidth(least_width)


class Hint(Paragraph):
    """What an empty panel says."""

    def __init__(self, text: str = "") -> None:
        super().__init__(text, "muted")
        self.setAlignment(CENTRE)
        self.setMargin(16)


class Themed(QWidget):
    """A widget that holds colours which the style sheet cannot reach."""

    def __init__(self, name: str = "") -> None:
        super().__init__()
        self.setAccessibleName(name)

    def recolour(self) -> None:
        self.update()

    def changeEvent(self, event: QEvent) -> None:
        if event.type() == QEvent.Type.StyleChange:
            self.recolour()
        super().changeEvent(event)


class Tipped(Themed):
    """A widget that paints many things, and has a tooltip for the one under the pointer."""

    def tip_at(self, point: QPointF) -> str:
        raise NotImplementedError

    def event(self, event: QEvent) -> bool:
        if isinstance(event, QHelpEvent) and event.type() == QEvent.Type.ToolTip:
            QToolTip.showText(event.globalPos(), tooltip(self.tip_at(QPointF(event.pos()))), self)
            return True
        return super().event(event)


def place_after(event: QKeyEvent, place: int, last: int) -> int | None:
    """Where an arrow key, Home or End leads in a row of painted things. None for any other key."""
    places = dict.fromkeys((Qt.Key.Key_Left, Qt.Key.Key_Up), place - 1) | {Qt.Key.Key_Home: 0, Qt.Key.Key_End: last}
    places |= dict.fromkeys((Qt.Key.Key_Right, Qt.Key.Key_Down), place + 1)
    return next((min(max(each, 0), last) for key, each in places.items() if key == event.key()), None)


def button(text: str, clicked: Callable[[], object], role: str = "", tip: str = "") -> QPushButton:
    result = QPushButton(text)
    result.setToolTip(tip)
    result.setProperty("role", role)
    result.setAutoDefault(False)
    result.setCheckable(role == "segment")
    result.setSizePolicy(QSizePolicy.Policy.Fixed, QSizePolicy.Policy.Fixed)
    result.clicked.connect(lambda: clicked())
    return result


def command_button(text: str, action: QAction, role: str = "") -> QPushButton:
    """With the command's tooltip."""
    return button(text, action.trigger, role, action.toolTip())


def button_text(widget: QWidget, text: str, width: int) -> str:
    """Cut to a width. A button takes a lone ampersand for the sign of a shortcut."""
    return widget.fontMetrics().elidedText(text, Qt.TextElideMode.ElideMiddle, width).replace("&", "&&")


def field(name: str, placeholder: str = "", tip: str = "", *, text: str = "", mono: bool = False) -> QLineEdit:
    result = QLineEdit(text)
    result.setToolTip(tip)
    result.setAccessibleName(name)
    result.setPlaceholderText(placeholder)
    if mono:
        result.setFont(theme.font(12, mono=True))
    return result


def form(rows: Mapping[str, QWidget | QLayout], across: int = 8, down: int = 8) -> QFormLayout:
    layout = QFormLayout(horizontalSpacing=across, verticalSpacing=down)
    layout.setContentsMargins(*NONE)
    layout.setFieldGrowthPolicy(QFormLayout.FieldGrowthPolicy.AllNonFixedFieldsGrow)
    for title, part in rows.items():
        layout.addRow(Label(title, "muted"), part)
    return layout


def add_row(layout: QFormLayout, title: str, part: QWidget | QLayout) -> None:
    """Its title has a fixed width, so that the fields of several forms line up."""
    (label := Label(title, "muted")).setFixedWidth(TITLE_WIDTH)
    layout.addRow(label, part)


def frame(role: str, layout: QLayout | None = None) -> QFrame:
    result = QFrame()
    result.setProperty("role", role)
    if layout:
        result.setLayout(layout)
    return result


def row(*parts: QWidget | QLayout | None, margins: Margins = NONE, spacing: int = 6, grow: int = -1) -> QBoxLayout:
    """None is empty space that stretches. Part number `grow` takes the room that is left."""
    layout = QBoxLayout(QBoxLayout.Direction.LeftToRight)
    layout.setContentsMargins(*margins)
    layout.setSpacing(spacing)
    for number, part in enumerate(parts):
        if part is None:
            layout.addStretch(1)
        elif isinstance(part, QWidget):
            layout.addWidget(part, int(number == grow))
        else:
            layout.addLayout(part, int(number == grow))
    return layout


def column(*parts: QWidget | QLayout | None, margins: Margins = NONE, spacing: int = 6, grow: int = -1) -> QBoxLayout:
    layout = row(*parts, margins=margins, spacing=spacing, grow=grow)
    layout.setDirection(QBoxLayout.Direction.TopToBottom)
    return layout


def stack(*pages: QWidget) -> QStackedLayout:
    layout = QStackedLayout()
    for page in pages:
        layout.addWidget(page)
    return layout


def refill(layout: QBoxLayout, widgets: Iterable[QWidget]) -> None:
    while (taken := layout.takeAt(0)) and (old := taken.widget()):
        old.hide()
        old.deleteLater()
    for widget in widgets:
        layout.addWidget(widget)


def connect_all(slot: Callable[[], object], *signals: SignalInstance) -> None:
    for signal in signals:
        signal.connect(slot)


def spin_box(name: str, least: int, most: int, value: int, tip: str = "") -> QSpinBox:
    result = QSpinBox(minimum=least, maximum=most, value=min(value, most))
    result.setAccessibleName(name)
    result.setToolTip(tip)
    return result


def checkbox(text: str, checked: bool) -> QCheckBox:
    result = QCheckBox(text)
    result.setChecked(checked)
    return result


def choice(name: str, options: Mapping[Any, str], chosen: object = None, tip: str = "") -> QComboBox:
    """Each option's key is its item's data."""
    result = QComboBox()
    result.setAccessibleName(name)
    result.setToolTip(tip or name)
    if max(map(len, options.values()), default=LONGEST_OPTION) >= LONGEST_OPTION:  # Names from a file, now or later.
        result.setSizeAdjustPolicy(QComboBox.SizeAdjustPolicy.AdjustToMinimumContentsLengthWithIcon)
    for key, text in options.items():
        result.addItem(text, key)
    result.setCurrentIndex(list(options).index(chosen) if chosen in options else 0)
    return result


class Segments(QWidget):
    """Buttons of which one is down."""

    changed = Signal()

    def __init__(self, options: Mapping[str, str]) -> None:
        super().__init__()
        self.buttons = {key: button(text, partial(self.choose, key), "segment") for key, text in options.items()}
        self.setLayout(row(*self.buttons.values(), spacing=3))
        self.choose(next(iter(options)))

    def choose(self, value: str) -> None:
        self.value = value
        for key, each in self.buttons.items():
            each.setChecked(key == value)
        self.changed.emit()


def menu_of(
    parent: QWidget, actions: Mapping[str, QAction], commands: Commands, *, only_enabled: bool = False
) -> QMenu:
    menu = QMenu(parent)
    for command in commands:
        if isinstance(command, tuple):
            (inner := menu_of(menu, actions, command[1], only_enabled=only_enabled)).setTitle(command[0])
            menu.addMenu(inner).setVisible(not inner.isEmpty())
        elif not command:
            menu.addSeparator()
        elif actions[command].isEnabled() or not only_enabled:
            menu.addAction(actions[command])
    return menu


def menu_button(text: str, actions: Mapping[str, QAction], commands: Commands, role: str = "menu") -> QPushButton:
    result = QPushButton(text)
    result.setProperty("role", role)
    result.setMenu(menu_of(result, actions, commands))
    return result


def offer(parent: QWidget, actions: Mapping[str, QAction], commands: Commands, at: QPoint) -> None:
    """A context menu of those commands that are enabled."""
    menu = menu_of(parent, actions, commands, only_enabled=True)
    menu.setAttribute(Qt.WidgetAttribute.WA_DeleteOnClose)
    menu.popup(at)


class IconButton(Themed):
    def __init__(self, icon: str, name: str, clicked: Callable[[], object], role: str = "") -> None:
        super().__init__()
        self.button = QToolButton()
        self.button.setProperty("role", role)
        self.button.clicked.connect(lambda: clicked())
        self.setLayout(row(self.button))
        self.show_as(icon, name)

    def show_as(self, icon: str, name: str) -> None:
        self._icon = icon
        self.button.setToolTip(name)
        self.button.setAccessibleName(name)
        self.recolour()

    def recolour(self) -> None:
        self.button.setIcon(theme.icon(self._icon, theme.current().muted))
