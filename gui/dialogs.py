"""Messages and file dialogs. None of them blocks: each calls back when it is answered."""

import platform
import traceback
from collections.abc import Callable, Iterable, Mapping, Sequence
from importlib.metadata import version
from pathlib import Path

from PySide6.QtCore import Qt
from PySide6.QtGui import QGuiApplication
from PySide6.QtWidgets import (
    QComboBox,
    QDialog,
    QFileDialog,
    QHeaderView,
    QInputDialog,
    QLabel,
    QLineEdit,
    QMessageBox,
    QToolButton,
    QTreeView,
    QWidget,
)

from netloupe.engine import InputError, NetloupeError
from netloupe.gui.widgets import theme
from netloupe.gui.widgets.controls import Paragraph, button
from netloupe.gui.widgets.focus_ring import ring_focus
from netloupe.gui.widgets.wording import parse_number

Button = QMessageBox.StandardButton
ALL_FILES = "All files (*)"
LONGEST_FILTER, TYPE_COLUMN = 70, 2
FILE_ICONS = {
    "backButton": "arrow-left",
    "forwardButton": "arrow-right",
    "toParentButton": "arrow-up",
    "newFolderButton": "folder-plus-outline",
    "listModeButton": "view-grid-outline",
    "detailModeButton": "view-list-outline",
}


class Dialog(QDialog):
    """It is deleted once it is closed."""

    def __init__(self, parent: QWidget, title: str, kind: Qt.WindowType = Qt.WindowType.Dialog) -> None:
        super().__init__(parent, kind)
        self.setWindowTitle(title)
        self.setAttribute(Qt.WidgetAttribute.WA_DeleteOnClose)

    def focusNextPrevChild(self, next: bool) -> bool:
        return ring_focus(super().focusNextPrevChild(next))


class FormDialog(Dialog):
    """Its `buttons` are Cancel and `use`, which is the default. `problem` says what is wrong with the entries."""

    def __init__(self, parent: QWidget, title: str, verb: str = "Use these") -> None:
        super().__init__(parent, title)
        self.problem, self.use = Paragraph(role="error"), button(verb, self._submit, "primary")
        self.use.setDefault(True)
        self.buttons = button("Cancel", self.reject), self.use

    def _apply(self) -> None:
        raise NotImplementedError

    def _submit(self) -> None:
        try:
            self._apply()
        except NetloupeError as error:
            self._refuse(error)

    def _refuse(self, error: BaseException) -> None:
        self.problem.setText(str(error))


def message(parent: QWidget, text: str, icon: str = "information-outline", colour: str | None = None) -> QMessageBox:
    """Call `open` on it."""
    box = QMessageBox(parent)
    box.setAttribute(Qt.WidgetAttribute.WA_DeleteOnClose)
    box.setWindowTitle("Netloupe")
    box.setTextFormat(Qt.TextFormat.PlainText)
    box.setTextInteractionFlags(Qt.TextInteractionFlag.TextSelectableByMouse)
    box.setText(text)
    box.setIconPixmap(theme.icon(icon, colour or theme.current().accent).pixmap(36))
    return box


def show_error(parent: QWidget, error: BaseException, remedy: tuple[str, Callable[[], object]] | None = None) -> None:
    """A remedy is a button's text, and what it does."""
    expected = isinstance(error, NetloupeError)
    text = (
        str(error) if expected else f"Something went wrong inside Netloupe. The model is still open.\n\n{error!r:.400}"
    )
    # An error that comes back on every repaint must not bury the window in dialogs.
    if any(box.isVisible() and box.text() == text for box in parent.findChildren(QMessageBox)):
        return
    box = message(parent, text, "alert-circle-outline", theme.current().error)
    box.setStandardButtons(Button.Ok)
    if remedy:
        box.addButton(remedy[0], QMessageBox.ButtonRole.AcceptRole).clicked.connect(lambda: remedy[1]())
        box.setEscapeButton(Button.Ok)
    if not expected:
        about = f"Netloupe {version('netloupe')}, Python {platform.python_version()}, {platform.platform()}\n\n"
        box.setDetailedText(details := about + "".join(traceback.format_exception(error)))
        copy = box.addButton("Copy the details", QMessageBox.ButtonRole.ActionRole)
        copy.clicked.connect(lambda: QGuiApplication.clipboard().setText(details))
        box.setEscapeButton(Button.Ok)
    box.open()


def show_warning(parent: QWidget, text: str, then: Callable[[], object] = lambda: None) -> None:
    box = message(parent, text, "alert-outline", theme.current().attention)
    box.setStandardButtons(Button.Ok)
    box.finished.connect(lambda _: then())
    box.open()


def ask_for_text(
    parent: QWidget, title: str, question: str, present: str, given: Callable[[str], object], offers: Sequence[str] = ()
) -> None:
    dialog = QInputDialog(parent)
    dialog.setAttribute(Qt.WidgetAttribute.WA_DeleteOnClose)
    dialog.setWindowTitle(title)
    dialog.setLabelText(question)
    if offers:
        dialog.setComboBoxItems(offers)
        dialog.setComboBoxEditable(True)
    dialog.setTextValue(present)
    for entry in (*dialog.findChildren(QLineEdit), *dialog.findChildren(QComboBox)):
        entry.setAccessibleName(title)
    for label in dialog.findChildren(QLabel):
        label.setTextFormat(Qt.TextFormat.PlainText)
    dialog.textValueSelected.connect(given)
    dialog.open()


def ask_for_number(
    parent: QWidget, title: str, question: str, present: float, given: Callable[[float], object]
) -> None:
    """From 0 up. It is typed freely, since it may be as small as 1e-6."""

    def take(typed: str) -> None:
        try:
            if (number := parse_number(typed, f"The {title.lower()}")) < 0:
                raise InputError(f"The {title.lower()} cannot be below 0.")
            given(number)
        except InputError as error:
            show_error(parent, error)

    ask_for_text(parent, title, question, f"{present:g}", take)


def confirm(parent: QWidget, text: str, verb: str, then: Callable[[], object]) -> None:
    box = message(parent, text, "alert-outline", theme.current().attention)
    box.setStandardButtons(Button.Yes | Button.Cancel)
    box.button(Button.Yes).setText(verb)
    box.finished.connect(lambda answer: then() if answer == Button.Yes else None)
    box.open()


def ask_to_save(parent: QWidget, text: str, save: Callable[[], object], discard: Callable[[], object]) -> None:
    box = message(parent, text, "content-save-alert-outline", theme.current().attention)
    box.setStandardButtons(Button.Save | Button.Discard | Button.Cancel)
    box.setDefaultButton(Button.Save)
    box.button(Button.Discard).setText("Discard")
    answers: dict[int, Callable[[], object]] = {Button.Save: save, Button.Discard: discard}
    box.finished.connect(lambda answer: answers[answer]() if answer in answers else None)
    box.open()


def ask(
    parent: QWidget,
    text: str,
    ways: Mapping[str, Callable[[], object]],
    icon: str = "alert-outline",
    colour: str | None = None,
) -> QMessageBox:
    """A button for each way on, of which the first is the default, and Cancel. Call `open` on it."""
    box = message(parent, text, icon, colour or theme.current().attention)
    box.setStandardButtons(Button.Cancel)
    buttons = {box.addButton(title, QMessageBox.ButtonRole.AcceptRole): way for title, way in ways.items()}
    box.setDefaultButton(next(iter(buttons)))
    box.setEscapeButton(Button.Cancel)
    box.finished.connect(lambda _: next((way() for each, way in buttons.items() if each is box.clickedButton()), None))
    return box


def cancel_questions(window: QWidget) -> None:
    """Every dialog that waits for an answer. A message that has only to be read stays."""
    for dialog in window.findChildren(QDialog):
        is_message = isinstance(dialog, QMessageBox) and not dialog.button(Button.Cancel)
        if dialog.isVisible() and dialog.isModal() and not is_message:
            dialog.reject()


def file_filter(title: str, suffixes: Iterable[str]) -> str:
    return f"{title} ({' '.join(f'*{suffix}' for suffix in suffixes)})"


def style_file_dialog(dialog: QFileDialog) -> None:
    """If it is Qt's own, whose arrows are black in any theme, and whose columns cut off sizes and dates."""
    for tool in dialog.findChildren(QToolButton):
        if icon := FILE_ICONS.get(tool.objectName()):
            tool.setIcon(theme.icon(icon))
    if files := dialog.findChild(QTreeView, "treeView"):
        files.hideColumn(TYPE_COLUMN)
        files.header().setStretchLastSection(False)
        files.header().setSectionResizeMode(QHeaderView.ResizeMode.ResizeToContents)
        files.header().setSectionResizeMode(0, QHeaderView.ResizeMode.Stretch)
        dialog.resize(760, 480)


def file_dialog(
    parent: QWidget, title: str, folder: Path, filters: Sequence[str], chosen: Callable[[Path], object]
) -> QFileDialog:
    """For a file that exists or, without filters, a folder. Call `open` on it."""
    dialog = QFileDialog(parent, title, str(folder))
    dialog.setAttribute(Qt.WidgetAttribute.WA_DeleteOnClose)
    dialog.setFileMode(QFileDialog.FileMode.ExistingFile if filters else QFileDialog.FileMode.Directory)
    dialog.setOption(QFileDialog.Option.HideNameFilterDetails, any(len(each) > LONGEST_FILTER for each in filters))
    dialog.setNameFilters(list(filters))
    style_file_dialog(dialog)
    dialog.accepted.connect(lambda: chosen(Path(dialog.selectedFiles()[0])))
    return dialog


def export_dialog(
    parent: QWidget, title: str, suggested: Path, suffixes: Mapping[str, str], chosen: Callable[[Path], object]
) -> None:
    """`suffixes` are by filter. It starts with the filter that fits `suggested`."""
    dialog = file_dialog(parent, title, suggested.parent, list(suffixes), chosen)
    dialog.setAcceptMode(QFileDialog.AcceptMode.AcceptSave)
    dialog.setFileMode(QFileDialog.FileMode.AnyFile)
    dialog.filterSelected.connect(lambda kind: dialog.setDefaultSuffix(suffixes[kind]))
    kind = next(kind for kind, suffix in suffixes.items() if suggested.name.endswith(suffix))
    dialog.selectNameFilter(kind)
    dialog.setDefaultSuffix(suffixes[kind])
    # Qt adds the filter's suffix only to a name that has no dot.
    stem = suggested.name.removesuffix(suffixes[kind])
    dialog.selectFile(suggested.name if "." in stem else stem)
    dialog.open()
