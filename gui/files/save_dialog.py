"""Choosing a file to write, with a codec and a key where its format has them."""

from collections.abc import Callable, Sequence
from pathlib import Path

from PySide6.QtCore import Qt
from PySide6.QtWidgets import QFileDialog, QGridLayout, QLineEdit, QWidget

from netloupe.gui.dialogs import file_filter, style_file_dialog
from netloupe.gui.state.document import SaveTarget
from netloupe.gui.widgets.controls import Label, choice, field, frame, row
from netloupe.io.format import Format


class SaveDialog(QFileDialog):
    def __init__(
        self,
        parent: QWidget,
        title: str,
        start: Path,
        formats: Sequence[Format],
        chosen: Callable[[SaveTarget], object],
    ) -> None:
        super().__init__(parent, title, str(start.parent))
        self.setOption(QFileDialog.Option.DontUseNativeDialog)  # The system's has no place for further controls.
        self.setAttribute(Qt.WidgetAttribute.WA_DeleteOnClose)
        self.setAcceptMode(QFileDialog.AcceptMode.AcceptSave)
        self._formats = {file_filter(format.title, format.suffixes): format for format in formats}
        self.setNameFilters(list(self._formats))
        self.codec, self.key = choice("Codec", {None: "as stored"}), field("Key", "as opened")
        self.codec.setMinimumWidth(150)
        self.codec.setToolTip("How a checkpoint's tensors are compressed, or the type of a GGUF file's edited ones")
        self.key.setToolTip("Store the tensors as __key__[name], as ccv does for a model")
        grid, name = self.layout(), self.findChild(QLineEdit, "fileNameEdit")
        assert isinstance(grid, QGridLayout) and name
        self._options = Label("Codec:"), frame("", row(self.codec, Label("Key:"), self.key, spacing=10, grow=2))
        last = grid.rowCount()
        for place, part in enumerate(self._options):
            grid.addWidget(part, last, place)
        style_file_dialog(self)
        self._name = name
        for kind in [
            kind for kind, format in self._formats.items() if format.goes_by(start) or format.is_folder(start)
        ][:1]:
            self.selectNameFilter(kind)
        self.selectFile(start.name)
        self._retype()
        self.filterSelected.connect(self._retype)
        name.textChanged.connect(self._offer_options)
        self.accepted.connect(lambda: chosen(self._target()))

    def _retype(self) -> None:
        format = self._formats[self.selectedNameFilter()]
        self.setDefaultSuffix("" if format.has_folders else format.suffixes[0])  # A bare name is a new folder's.
        self._offer_options()

    def _offer_options(self) -> None:
        suffix = Path(self._name.text()).suffix.lower() or f".{self.defaultSuffix()}"
        formats = [format for format in self._formats.values() if suffix in format.suffixes]
        codecs = [codec for format in formats for codec in format.codecs]
        if codecs and codecs != [self.codec.itemData(place) for place in range(1, self.codec.count())]:
            self.codec.clear()
            for codec in (None, *codecs):
                self.codec.addItem(codec or "as stored", codec)
        self.codec.setEnabled(bool(codecs))
        self.key.setEnabled(any(format.has_keys for format in formats))
        for part in self._options:
            part.setVisible(self.codec.isEnabled() or self.key.isEnabled())

    def _target(self) -> SaveTarget:
        codec = self.codec.currentData() if self.codec.isEnabled() else None
        key = self.key.text().strip() if self.key.isEnabled() else ""
        return SaveTarget(Path(self.selectedFiles()[0]), codec, key or None)
