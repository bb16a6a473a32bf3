"""Takes the pictures of the manual from the real window, without a display: `make docs`."""

import os
import tempfile
from pathlib import Path

import numpy as np
from PySide6.QtCore import QEventLoop, QPoint, QSettings
from PySide6.QtGui import QPainter

from netloupe.cli.example import write_files
from netloupe.engine import Key
from netloupe.engine.editing import InsertNode
from netloupe.gui.application import application
from netloupe.gui.editing.cutting import CutDialog
from netloupe.gui.scans.dialog import SegmentDialog
from netloupe.gui.state.requests import operate, set_cells
from netloupe.gui.window.main_window import MainWindow
from netloupe.io import load, save
from netloupe.io.comparing.references import Reference
from netloupe.resources import EXAMPLE

PICTURES = Path(__file__).absolute().with_name("pictures")
SIZE, LAPTOP = (1500, 900), (1366, 768)


class Studio:
    def __init__(self, path, theme="dark", size=SIZE):
        self.window = MainWindow(QSettings(f"{id(self)}.ini", QSettings.Format.IniFormat))
        self.workspace, self.errors = self.window.workspace, []
        self.workspace.workers.failed.connect(self.errors.append)
        self.window.set_theme(theme)
        self.window.resize(*size)
        self.window.show()
        weights = Path("unet.ckpt") if path.endswith(".json") else None
        files = [] if path.endswith(".ckpt") else [{"": Path("scan.nii.gz")}, {"": Path("lesions.nii.gz")}]
        self.then(lambda: self.workspace.open(Path(path), weights, *files))

    def then(self, *acts):
        """Each is a function, or the id of a command."""
        for act in acts:
            self.window.commands.refresh()
            self.window.commands.by_id[act].trigger() if isinstance(act, str) else act()
            for _ in range(3):
                application().processEvents()
                while self.workspace.workers.busy:
                    application().processEvents(QEventLoop.ProcessEventsFlag.WaitForMoreEvents)
            if self.errors:
                raise self.errors[0]
        return self

    def take(self, name):
        picture = self.then(lambda: None).window.grab()
        if dialog := self.window.findChild(CutDialog):
            with QPainter(picture) as painter:
                place = dialog.rect().translated(picture.rect().center() - dialog.rect().center() + QPoint(380, 0))
                painter.drawPixmap(place, dialog.grab())
                painter.drawRect(place)
        picture.save(str(PICTURES / f"{name}.png"))

    def shoot(self, name):
        self.take(name)
        self.window.close_regardless()


def altered(name, index, change, path):
    model = load("unet.onnx")
    model.edit(name, change(model.tensors[name].read(index)), index)
    save(model, path)
    return path


def take_all():
    studio = Studio("unet.json").then("continue", "restart", "backward", "fold-all")
    workspace, bench = studio.workspace, studio.window.workbench
    studio.then(
        lambda: workspace.diagram.unfold_to("encoder.1.conv1"), lambda: workspace.point_at(Key("head.sigmoid"), "max")
    )
    studio.then("overlay-labels", lambda: bench.graph.canvas.zoom_by(0.8), lambda: bench.graph.canvas.reveal(0))
    studio.shoot("window")

    studio = Studio(altered("encoder.1.conv1.weight", 3, lambda x: x * 8e3, "hot.onnx"))
    studio.then("precision-float16", "break-on-nan", "continue").shoot("overflow")

    studio = Studio("unet.onnx", "light")
    other = altered("decoder.1.conv1.weight", 5, np.zeros_like, "converted.onnx")
    studio.then(lambda: studio.workspace.comparing.start(Reference.of_file(Path(other)))).shoot("compare")

    studio = Studio("unet.json").then("continue", "go-to-max")
    studio.then(lambda: set_cells(studio.workspace, "encoder.0.conv2.weight", ":3", "0"), "before-and-after").shoot(
        "edit"
    )

    studio = Studio("unet.onnx").then("continue")
    workspace, bench = studio.workspace, studio.window.workbench
    studio.then(lambda: operate(workspace, [InsertNode("encoder.0.conv2", "Clip(min=-1, max=1)")]))
    studio.then(lambda: bench.inspector.tabs.setCurrentWidget(bench.inspector.node)).shoot("surgery")

    studio = Studio("unet.onnx", "light").then("continue")
    workspace, nodes = studio.workspace, studio.workspace.document.graph.nodes
    studio.then(lambda: workspace.select_node(nodes[1]))
    studio.then(lambda: workspace.selection.extend(workspace.document.graph, nodes[3:4], all_the_way=True), "cut-part")
    studio.window.findChild(CutDialog).file.setText("unet-part.onnx")
    studio.shoot("cut")

    studio = Studio("unet.ckpt", "light")
    largest = max(tensors := studio.workspace.document.model.tensors, key=lambda name: tensors[name].size)
    studio.then(lambda: studio.workspace.select_value(largest), "tensor-channels").shoot("checkpoint")

    Studio("unet.onnx").then("backward", "colour-gradient", "overlay-values").shoot("gradient")
    take_scans()


def take_scans():
    studio = Studio("unet.onnx", size=LAPTOP)
    studio.then(lambda: studio.window.choose_scans(Path("heads")))
    dialog = studio.window.findChild(SegmentDialog)
    dialog.paths["Labels"].setText("head_labels")
    for name, text in EXAMPLE.options.items():
        dialog.options[name].setText(text)
    dialog.grab().save(str(PICTURES / "segment.png"))
    studio.then(dialog.use.click, "largest-error").take("scan")
    studio.then("overlay-errors").take("errors")
    studio.then("debug-voxel", "minimize")
    studio.then("restart", "continue").shoot("voxel")


if __name__ == "__main__":
    application(offscreen=True)
    with tempfile.TemporaryDirectory() as folder:
        os.environ["NETLOUPE_DATA_DIR"] = folder
        os.chdir(folder)
        write_files(Path())
        take_all()
