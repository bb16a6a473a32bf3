"""Run inside the download: starts the command that follows, and reports on its window once that shows the model."""

import json
import pkgutil
import sys
from importlib import import_module
from pathlib import Path

from PySide6.QtCore import QSettings, QTimer

from netloupe.cli import main
from netloupe.gui.application import application


def look():
    for window in app.topLevelWidgets():
        handle = window.windowHandle()
        if handle and handle.isExposed() and "unet" in window.windowTitle() and not window.workspace.workers.busy:
            window.grab().save("window.png")
            report = {
                "platform": app.platformName(),
                "has icon": not window.windowIcon().pixmap(32).isNull(),
                "files": [file for module in list(sys.modules.values()) if (file := getattr(module, "__file__", None))],
            }
            Path("window.json").write_text(json.dumps(report))
            window.close()


# A library that some module needs and the download lacks fails here.
for top in ("cli", "engine", "gui", "io"):
    for each in pkgutil.walk_packages(import_module(f"netloupe.{top}").__path__, f"netloupe.{top}."):
        if not each.name.endswith("__main__"):
            import_module(each.name)

QSettings.setPath(QSettings.Format.IniFormat, QSettings.Scope.UserScope, "settings")
app = application()
(timer := QTimer(interval=500)).timeout.connect(look)
timer.start()
main(sys.argv[1:])
