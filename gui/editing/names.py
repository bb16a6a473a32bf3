"""A field for one of a graph's many names."""

from collections.abc import Iterable

from PySide6.QtCore import Qt
from PySide6.QtWidgets import QCompleter, QLineEdit

from netloupe.engine import Graph
from netloupe.gui.widgets.controls import field


def name_field(title: str, names: Iterable[str], text: str = "", placeholder: str = "") -> QLineEdit:
    """It offers those that hold what has been typed."""
    result = field(title, placeholder, text=text, mono=True)
    completer = QCompleter(list(names), result)
    completer.setFilterMode(Qt.MatchFlag.MatchContains)
    completer.setCaseSensitivity(Qt.CaseSensitivity.CaseInsensitive)
    result.setCompleter(completer)
    return result


def values_of(graph: Graph) -> list[str]:
    """In running order, and the weights last."""
    return list(dict.fromkeys((*graph.inputs, *graph.producers, *graph.outputs, *graph.weights)))
