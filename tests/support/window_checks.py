"""What is wrong with the widgets on show, for someone with a keyboard, a screen reader or a small screen.

Each check takes a window or a dialog, and gives a sentence for each fault.
"""

from PySide6.QtCore import QPoint, QRect, Qt
from PySide6.QtGui import QAccessible
from PySide6.QtWidgets import (
    QAbstractButton,
    QAbstractItemView,
    QAbstractScrollArea,
    QAbstractSlider,
    QAbstractSpinBox,
    QComboBox,
    QHeaderView,
    QLabel,
    QLineEdit,
    QPlainTextEdit,
    QScrollBar,
    QTabBar,
    QWidget,
)

from netloupe.gui.widgets.controls import Line

SCREEN = QRect(0, 0, 1366, 768 - 28)  # Less a title bar.
CONTROLS = QAbstractButton, QAbstractItemView, QAbstractSlider, QAbstractSpinBox, QComboBox, QLineEdit, QPlainTextEdit
WHOLES = QAbstractSpinBox, QComboBox, QLineEdit, QTabBar
"""Their children are parts of them."""


def on_show(root):
    return [each for each in root.findChildren(QWidget) if each.isVisible() and each.window() is root.window()]


def is_interactive(widget):
    """One of Qt's controls, or a widget of ours that takes clicks."""
    if isinstance(widget, QScrollBar | QHeaderView) or isinstance(widget.parentWidget(), WHOLES):
        return False
    if isinstance(widget.parentWidget(), QAbstractItemView) and isinstance(widget, QAbstractItemView):
        return False  # A frozen column.
    ours = [kind for kind in type(widget).__mro__ if kind.__module__.startswith("netloupe")]
    takes_clicks = any({"mousePressEvent", "mouseReleaseEvent"} & vars(kind).keys() for kind in ours)
    return takes_clicks or isinstance(widget, (*CONTROLS, QTabBar))


def described(widget):
    names, parent = [type(widget).__name__], widget
    while parent := parent.parentWidget():
        names += [type(parent).__name__] * type(parent).__module__.startswith("netloupe")
    text = widget.text() if isinstance(widget, QAbstractButton | QLabel) else widget.accessibleName()
    return f"{' in '.join(names[:3])} {text[:40]!r}"


def unnamed(root):
    def name(widget):
        # On Unix a combo box reports its value as its name.
        reported = QAccessible.queryAccessibleInterface(widget).text(QAccessible.Text.Name)
        return widget.accessibleName() if isinstance(widget, QComboBox) else reported

    return [f"{described(each)} has no name" for each in on_show(root) if is_interactive(each) and not name(each)]


def out_of_reach(root):
    """Tab must get to each control, and away from it again."""
    faults = []
    for each in filter(is_interactive, on_show(root)):
        if each.isEnabled() and not (each.focusProxy() or each).focusPolicy() & Qt.FocusPolicy.TabFocus:
            faults.append(f"{described(each)} is not in the tab order")
        keeps_tab = isinstance(each, QPlainTextEdit) and not (each.tabChangesFocus() or each.isReadOnly())
        if keeps_tab or (isinstance(each, QAbstractItemView) and each.tabKeyNavigation()):
            faults.append(f"{described(each)} keeps the Tab key")
    return faults


def clipped(root):
    faults = []
    if root.width() > SCREEN.width() or root.height() > SCREEN.height():
        faults.append(f"{described(root)} is {root.width()}×{root.height()}")
    for each in on_show(root):
        if each.objectName() == "qt_toolbar_ext_button":
            faults.append(f"{described(each.parentWidget())} overflows")
        elif isinstance(each, QTabBar):
            if each.width() < each.sizeHint().width():
                faults.append(f"{described(each)} has {each.width()} of {each.sizeHint().width()} pixels")
        elif (is_interactive(each) or isinstance(each, QLabel)) and (_is_squeezed(each) or _sticks_out(each)):
            faults.append(f"{described(each)} is cut off")
    return faults


def faults_of(root):
    return [*unnamed(root), *out_of_reach(root), *clipped(root)]


def _is_squeezed(widget):
    if isinstance(widget, QLabel) and widget.wordWrap():
        return bool(widget.text()) and widget.height() < widget.heightForWidth(widget.width())
    has_text = isinstance(widget, QAbstractButton | QLabel) and widget.text() and not isinstance(widget, Line)
    return has_text and widget.width() < widget.minimumSizeHint().width()


def _sticks_out(widget):
    parent = widget
    while not parent.isWindow() and (parent := parent.parentWidget()):
        if isinstance(parent.parentWidget(), QAbstractScrollArea):
            return False
        if not widget.size().isEmpty() and not parent.rect().contains(
            QRect(widget.mapTo(parent, QPoint()), widget.size())
        ):
            return True
    return False
