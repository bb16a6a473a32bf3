"""Takes every picture of the manual from the real window, without a display: `make docs`.

To take only some, name their scenes: `python docs/make_pictures.py nan patch`.
"""

import contextlib
import os
import sys
import tempfile
from pathlib import Path

import numpy as np
import onnx.parser
import soundfile
from onnxruntime.quantization import QuantType, quantize_dynamic
from PySide6.QtCore import QEventLoop, QPoint, QSettings
from PySide6.QtGui import QPainter, QPixmap
from PySide6.QtWidgets import QPushButton
from tokenizers import Tokenizer, models, pre_tokenizers

from netloupe.cli.example import write_files
from netloupe.engine import Adam, Key, Trainer
from netloupe.engine.editing import DropOutput, InsertNode
from netloupe.gui.application import application
from netloupe.gui.editing.cutting import CutDialog
from netloupe.gui.scans.dialog import SegmentDialog
from netloupe.gui.state.requests import operate, set_cells
from netloupe.gui.window.main_window import MainWindow
from netloupe.io import load, save
from netloupe.io.comparing.references import Reference
from netloupe.io.editing import edit
from netloupe.io.inputs.text import Text
from netloupe.resources import EXAMPLE

PICTURES = Path(__file__).absolute().with_name("pictures")
LAPTOP = 1366, 768
SCAN = {"": Path("scan.nii.gz")}, {"": Path("lesions.nii.gz")}
SENTENCES = [
    "the cat sat on the mat and the cat slept",
    "the dog sat on the rug and the dog barked",
    "the cat lay on the sofa and the cat purred",
    "the dog lay on the mat and the dog slept",
    "the cat sat on the rug and the cat purred",
    "the cat sat on the mat and the cat yawned",
    "the cat sat on the mat and the cat slept",
]
LANGUAGE_MODEL = """<ir_version: 10, opset_import: ["" : 23]>
net (int64[batch, n] input_ids) => (float[batch, n, {words}] logits, float[batch, {words}, n] for_loss) {{
    x = Gather (table, input_ids)
    q = MatMul (x, query)
    attended = Attention <q_num_heads = 2, kv_num_heads = 2, is_causal = 1> (q, x, x)
    y = Add (x, attended)
    logits = MatMul (y, head)
    for_loss = Transpose <perm = [0, 2, 1]> (logits)
}}"""


class Window:
    """The window on one file, driven as a user would."""

    def __init__(self, path, *files, theme="dark"):
        settings = Path(tempfile.mkdtemp(dir="."), "window.ini")
        self.main = MainWindow(QSettings(str(settings), QSettings.Format.IniFormat))
        self.workspace, self.errors = self.main.workspace, []
        self.workspace.workers.failed.connect(self.errors.append)
        self.main.set_theme(theme)
        self.main.resize(*LAPTOP)
        self.main.show()
        self.do(lambda: path and self.workspace.open(Path(path), None, *files))

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.main.close_regardless()

    def do(self, *acts):
        """Each is a function, or the id of a command."""
        for act in acts:
            self.main.commands.refresh()
            if isinstance(act, str):
                assert self.main.commands.by_id[act].isEnabled(), f"{act} is disabled"
                act = self.main.commands.by_id[act].trigger
            act()
            for _ in range(3):
                application().processEvents()
                while self.workspace.workers.busy:
                    application().processEvents(QEventLoop.ProcessEventsFlag.WaitForMoreEvents)
            if self.errors:
                raise self.errors[0]
        return self

    def grab(self, widget=None):
        self.do(lambda: None)
        return (widget or self.main).grab()

    def take(self, name, widget=None):
        keep(name, self.grab(widget))


def keep(name, picture):
    assert picture.save(str(PICTURES / f"{name}.png"))


def edited(source, out, *edits):
    model = load(source)
    for each in edits:
        edit(model, each)
    save(model, out)
    return out


def tutorial():
    with Window(None) as window:
        window.take("welcome")
    with Window("unet.onnx", *SCAN) as window:
        window.do("step", "step", "step", "tensor-channels").take("step")
        window.do("tensor-slices", "continue", "go-to-max").take("output")
        window.do("backward", "fold-all", lambda: window.workspace.diagram.unfold_to("encoder.1.conv1"))
        window.do(lambda: window.workspace.point_at(Key("head.sigmoid"), "max"), "overlay-labels").take("window")


def nan():
    with Window(edited("unet.onnx", "hot.onnx", "encoder.1.conv1.weight[3] *= 8000"), *SCAN) as window:
        window.do("precision-float16", "break-on-nan", "continue").take("overflow")


def conversion():
    other = Path(edited("unet.onnx", "converted.onnx", "decoder.1.conv1.weight[5] = 0"))
    with Window("unet.onnx", *SCAN, theme="light") as window:
        window.do(lambda: window.workspace.comparing.start(Reference.of_file(other)))
        [values] = [each for each in window.main.findChildren(QPushButton) if each.text().startswith("Values")]
        window.do(values.click).take("compare")


def patch():
    with Window("unet.onnx", *SCAN) as window:
        window.do("continue", "go-to-max", lambda: set_cells(window.workspace, "encoder.0.conv2.weight", ":3", "0"))
        window.do("before-and-after").take("edit")
    with Window("unet.onnx", *SCAN) as window:
        clip = InsertNode("encoder.0.conv2", "Clip(min=-1, max=1)")
        window.do(lambda: operate(window.workspace, [clip]), "run-to", "step", "tensor-node").take("surgery")


def checkpoint():
    later = edited("unet.ckpt", "later.ckpt", "head.conv.bias = nan", "encoder.2.conv1.weight *= 1.5")
    with Window(later, theme="light") as window:
        window.do(lambda: window.workspace.select_value("encoder.1.conv1.weight"), "tensor-channels")
        window.take("checkpoint")


def prediction():
    with Window("unet.onnx", *SCAN) as window:
        window.do("continue", "go-to-max", "why").take("why")
    with Window("unet.onnx", *SCAN) as window:
        window.do("backward", "colour-gradient", "overlay-values").take("gradient")


def segmentation():
    with Window("unet.onnx", *SCAN) as window:
        window.do(lambda: window.main.choose_scans(Path("heads")))
        dialog = window.main.findChild(SegmentDialog)
        dialog.paths["Labels"].setText("head_labels")
        for name, text in EXAMPLE.options.items():
            dialog.options[name].setText(text)
        window.take("segment", dialog)
        window.do(dialog.use.click, "largest-error").take("errors")
        window.do("debug-voxel", "minimize", "restart", "continue").take("voxel")


def quantisation():
    quantize_dynamic("unet.onnx", "unet-int8.onnx", weight_type=QuantType.QUInt8)
    with Window("unet.onnx", *SCAN) as window:
        repairing = window.workspace.repairing
        window.do("continue", lambda: repairing.start(lambda: load("unet-int8.onnx")))
        window.do(lambda: repairing.tick_fewest(40)).take("repair")


def bug_report():
    with Window("unet.onnx", *SCAN, theme="light") as window:
        workspace, graph = window.workspace, window.workspace.document.graph
        window.do("continue", lambda: workspace.select_node(graph.nodes[1]))
        window.do(lambda: workspace.selection.extend(graph, graph.nodes[3:4], all_the_way=True), "cut-part")
        dialog = window.main.findChild(CutDialog)
        dialog.file.setText("unet-part.onnx")
        picture, place = window.grab(), dialog.rect()
        place.moveCenter(picture.rect().center())
        place.moveRight(picture.width() - 16)
        with QPainter(picture) as painter:
            painter.drawPixmap(place, dialog.grab())
            painter.drawRect(place)
        keep("cut", picture)


def training():
    with Window("unet.onnx", *SCAN) as window:
        window.do("panel-training", *["train-step"] * 10).take("training")


def language_model():
    """One layer of attention, which Netloupe trains on a few sentences."""
    words = {word: id for id, word in enumerate(dict.fromkeys(" ".join(SENTENCES).split()))}
    tokenizer = Tokenizer(models.WordLevel(words, "the"))
    tokenizer.pre_tokenizer = pre_tokenizers.Whitespace()
    proto, random = onnx.parser.parse_model(LANGUAGE_MODEL.format(words=len(words))), np.random.default_rng(0)
    for name, shape in {"table": (len(words), 16), "query": (16, 16), "head": (16, len(words))}.items():
        proto.graph.initializer.append(onnx.numpy_helper.from_array(random.standard_normal(shape, "f") / 4, name))
    onnx.save(proto, "untrained.onnx")
    model, ids = load("untrained.onnx"), np.int64([[words[word] for word in each.split()] for each in SENTENCES])
    list(Trainer(model, {"input_ids": ids[:, :-1], "for_loss": ids[:, 1:]}, Adam(rate=0.01)).train(60))
    DropOutput("for_loss").apply(model)
    model.remember("tokenizer", {"json": tokenizer.to_str()})
    save(model, "language.sqlite")
    return "language.sqlite"


def whistle():
    """A model that only passes a sound on, and the sound: a rising tone with overtones."""
    text = '<ir_version: 10, opset_import: ["" : 23], metadata_props: ["sample_rate" : "16000"]>'
    onnx.save(onnx.parser.parse_model(f"{text} net (float[1, n] x) => (float[1, n] y) {{ y = Tanh (x) }}"), "tone.onnx")
    time = np.arange(32_000) / 16_000
    phase = 2 * np.pi * (300 * time + 250 * time**2) + 12 * np.sin(18 * time)
    tone = sum(np.sin(overtone * phase) / overtone for overtone in range(1, 5)) * np.sin(np.pi * time) ** 2 / 2
    soundfile.write("tone.wav", tone, 16_000)
    return "tone.onnx", {"": Path("tone.wav")}


def outputs():
    with Window(language_model()) as window:
        inspector = window.main.workbench.inspector
        window.do(lambda: window.workspace.feed_text(Text("the cat sat on the mat and the cat")))
        parts = [window.do(each).grab(inspector) for each in ("show-output", "show-attention")]
    with Window(*whistle()) as window:
        parts.append(window.do("show-output").grab(window.main.workbench.inspector))
    picture, place = QPixmap(sum(each.width() + 8 for each in parts) - 8, parts[0].height()), QPoint()
    picture.fill()
    with QPainter(picture) as painter:
        for each in parts:
            painter.drawPixmap(place, each)
            place += QPoint(each.width() + 8, 0)
    keep("outputs", picture)


SCENES = (
    tutorial,
    nan,
    conversion,
    patch,
    checkpoint,
    prediction,
    segmentation,
    quantisation,
    bug_report,
    training,
    outputs,
)

if __name__ == "__main__":
    application(offscreen=True)
    scenes = {each.__name__: each for each in SCENES}
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        os.environ["NETLOUPE_DATA_DIR"] = folder
        write_files(Path())
        for name in sys.argv[1:] or scenes:
            scenes[name]()
