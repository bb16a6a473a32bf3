"""The colours, fonts and icons in use. Custom-painted widgets read `current()` each time they paint."""

import tomllib
from collections.abc import Mapping
from dataclasses import asdict, dataclass
from functools import cache
from pathlib import Path
from string import Template

import qtawesome
from PySide6.QtGui import QColor, QFont, QFontDatabase, QIcon, QPalette
from PySide6.QtWidgets import QApplication

import netloupe.resources

RESOURCES = Path(netloupe.resources.__file__).parent
MONOSPACED = ["JetBrains Mono", "SF Mono", "Menlo", "Cascadia Mono", "Consolas", "DejaVu Sans Mono", "Inter"]


@dataclass(frozen=True, eq=False)
class Theme:
    """The entries of a file in resources/themes."""

    name: str
    canvas: str
    panel: str
    raised: str
    hover: str
    card: str
    border: str
    outline: str
    text: str
    muted: str
    faint: str
    accent: str
    on_accent: str
    selected: str
    bar: str
    attention: str
    error: str
    time: str
    backward: str
    update: str
    nan: str
    infinity: str
    diverging: list[str]
    kinds: Mapping[str, str]


@cache
def named(name: str) -> Theme:
    return Theme(name, **tomllib.loads((RESOURCES / "themes" / f"{name}.toml").read_text(encoding="utf-8")))


def current() -> Theme:
    return named(_application().property("theme") or "dark")


def apply(name: str) -> None:
    """Widgets that keep colours of their own notice this as a StyleChange event."""
    application, theme = _application(), named(name)
    if application.property("theme") == name:
        return
    application.setProperty("theme", name)
    application.setPalette(_palette(theme))
    style = Template("".join(path.read_text(encoding="utf-8") for path in sorted(RESOURCES.glob("themes/*.qss"))))
    application.setStyleSheet(style.substitute(asdict(theme), icons=(RESOURCES / "icons").as_posix()))


@cache
def install() -> None:
    """The font is shipped, so that text is the same everywhere, and is there even on a machine without fonts."""
    for path in sorted((RESOURCES / "fonts").glob("*.otf")):
        QFontDatabase.addApplicationFont(str(path))
    QApplication.setStyle("Fusion")
    QApplication.setFont(font())
    QApplication.setWindowIcon(logo())


@cache
def font(pixels: int = 13, *, bold: bool = False, mono: bool = False) -> QFont:
    result = QFont(MONOSPACED if mono else ["Inter"])
    result.setPixelSize(pixels)
    result.setWeight(QFont.Weight.DemiBold if bold else QFont.Weight.Normal)
    # Unhinted text keeps its width at every zoom.
    result.setHintingPreference(QFont.HintingPreference.PreferNoHinting)
    result.setStyleStrategy(QFont.StyleStrategy.NoSubpixelAntialias)
    return result


def icon(name: str, colour: str | None = None) -> QIcon:
    """One of the Material Design icons."""
    result: QIcon = qtawesome.icon(f"mdi6.{name}", color=colour or current().text, color_disabled=current().faint)
    return result


def logo() -> QIcon:
    return QIcon(str(RESOURCES / "icons" / "netloupe.svg"))


def translucent(colour: str, opacity: float) -> QColor:
    result = QColor(colour)
    result.setAlphaF(opacity)
    return result


def _application() -> QApplication:
    application = QApplication.instance()
    assert isinstance(application, QApplication)
    return application


def _palette(theme: Theme) -> QPalette:
    palette, role = QPalette(QColor(theme.raised), QColor(theme.panel)), QPalette.ColorRole
    for each in (role.WindowText, role.Text, role.ButtonText, role.HighlightedText, role.ToolTipText):
        palette.setColor(each, theme.text)
        palette.setColor(QPalette.ColorGroup.Disabled, each, theme.faint)
    palette.setColor(role.Base, theme.panel)
    palette.setColor(role.Highlight, theme.selected)
    palette.setColor(role.Accent, theme.accent)
    palette.setColor(role.PlaceholderText, translucent(theme.muted, 0.8))
    return palette
