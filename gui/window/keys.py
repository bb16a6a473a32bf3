"""The list of keyboard shortcuts, made from the commands."""

from PySide6.QtGui import QColor, QKeySequence
from PySide6.QtWidgets import QHeaderView, QTreeWidget, QTreeWidgetItem, QWidget

from netloupe.gui.commands.actions import Actions
from netloupe.gui.dialogs import Dialog
from netloupe.gui.widgets import theme
from netloupe.gui.widgets.controls import column


class KeysDialog(Dialog):
    def __init__(self, parent: QWidget, commands: Actions) -> None:
        super().__init__(parent, "Keyboard shortcuts")
        self.table, menus = QTreeWidget(columnCount=2), dict[str, QTreeWidgetItem]()
        self.table.setAccessibleName("Shortcuts")
        self.table.setHeaderHidden(True)
        self.table.header().setSectionResizeMode(0, QHeaderView.ResizeMode.ResizeToContents)
        for command, path in commands.listed():
            if command.shortcut:
                if (title := path.partition(" › ")[0]) not in menus:
                    menus[title] = QTreeWidgetItem(self.table, [title])
                    menus[title].setFont(0, theme.font(bold=True))
                keys = QKeySequence.listToString(
                    commands.by_id[command.id].shortcuts(), QKeySequence.SequenceFormat.NativeText
                )
                item = QTreeWidgetItem(menus[title], [command.title.rstrip("…") + "    ", keys])
                item.setForeground(1, QColor(theme.current().muted))
        self.table.expandAll()
        self.setLayout(column(self.table, margins=(12, 12, 12, 12)))
        self.resize(560, 600)
