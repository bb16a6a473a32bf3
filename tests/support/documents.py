"""Every kind of document that the window opens, each in a state that its job passes through.

A function is given the user, and a folder that `write_files` has filled.
"""

import shutil
from pathlib import Path

import body_cases
import gguf_writing
import labelled_scans
import narrow_models
import numpy as np
import soundfile
import tiny_folders
from faults import SCAN, write_network
from repeated_blocks import write_blocks
from tiny import node, write_onnx

from netloupe.engine.editing import InsertNode
from netloupe.gui.state.cohort import Cohort
from netloupe.gui.state.requests import operate, set_cells
from netloupe.io.comparing.references import Reference
from netloupe.io.cutting import Part, save_part
from netloupe.io.inputs.text import Text

DATA = Path(__file__).parents[1] / "data"
COPIED = {
    "transformer.onnx": "onnx/transformer_ts13/model.onnx",
    "types.ckpt": "ccv/datatypes/model.ckpt",
    "state.pth": "pytorch/training_state/model.pth",
    "script.pt": "torchscript/branches.pt",
    "program.pt2": "pt2/cond_mutation_core/model.pt2",
    "int8.tflite": "tflite/mobilenet_int8/model.tflite",
    "signatures.tflite": "tflite/signatures/model.tflite",
    "recurrent.keras": "keras/recurrent/model.keras",
    "nnunet": "nnunet/plain_2d",
    "bundle": "monai_bundle",
}
DOCUMENTS = {}


def write_files(folder):
    for name, source in COPIED.items():
        (shutil.copytree if (DATA / source).is_dir() else shutil.copyfile)(DATA / source, folder / name)
    for fault in (None, "nan", "channel"):
        write_network(folder / f"{fault or 'net'}.onnx", fault, renamed=fault == "channel")
    np.save(folder / "scan.npy", SCAN)
    np.save(folder / "truth.npy", np.int64(SCAN[:, 0] > 0))
    np.savez(folder / "bare.npz", w=SCAN, b=np.arange(5), s=np.array(["a", "<b>"]), none=np.zeros((0, 3)))
    (folder / "junk.onnx").write_text("junk")
    (folder / "labels.txt").write_text("<b>no\nyes\n")

    body_cases.written(folder, body_cases.NESTED).rename(folder / "loops.onnx")
    np.savez(folder / "loops.npz", **body_cases.CASES["nested"][2])
    write_blocks(folder / "blocks.onnx", 4)
    photo = np.random.default_rng(0).random((1, 3, 8, 8), "f")
    write_onnx(folder / "photo.onnx", [node("Relu", ["x"], ["y"])], {"x": photo})

    (folder / "samples").mkdir()
    for seed in range(2):
        np.savez(folder / f"samples/{seed}.npz", **narrow_models.images(seed))
    narrow_models.qdq(narrow_models.cnn(folder / "wide.onnx"), folder / "narrow.onnx", narrow_models.images())

    tiny_folders.classifier(folder / "classifier")
    gguf_writing.write(folder / "llama.gguf", *gguf_writing.llama(blocks=1), gguf_writing.matrices_as("Q8_0"))
    tiny_folders.write_json(folder / "sound", preprocessor_config={"sampling_rate": 8000})
    tiny_folders.passing(folder / "sound/echo.onnx", (1, "time"))
    soundfile.write(folder / "tone.wav", np.sin(np.arange(16_000) / 5) / 2, 8000)

    labelled_scans.write_cases(folder / "cases", "ab")
    labelled_scans.write_network(folder / "voxels.onnx")


def document(function):
    DOCUMENTS[function.__name__.replace("_", " ")] = function
    return function


def opened(user, path, *commands, **options):
    user.workspace.open(path, **options)
    user.wait()
    for each in commands:
        user.command(each)
    return user.workspace


def after(user, act, *arguments):
    act(*arguments)
    user.wait()


@document
def network(user, folder):
    """Run forward and backward, with a target, and its output on show."""
    files = {"inputs": {"x": folder / "scan.npy"}, "targets": {"y": folder / "truth.npy"}}
    after(user, opened(user, folder / "net.onnx", "backward", **files).select_value, "y")


@document
def fault(user, folder):
    """Paused at a NaN."""
    opened(user, folder / "nan.onnx", "break-on-nan", "continue", inputs={"x": folder / "scan.npy"})


@document
def checkpoint(user, folder):
    opened(user, folder / "state.pth")
    user.click_tensor("model.conv.weight")


@document
def odd_tensors(user, folder):
    opened(user, folder / "bare.npz")


@document
def photo(user, folder):
    opened(user, folder / "photo.onnx", "continue")


@document
def blocks(user, folder):
    opened(user, folder / "blocks.onnx")


@document
def loops(user, folder):
    """Inside a turn, at the If."""
    workspace = opened(user, folder / "loops.onnx", "step-into", inputs={"": folder / "loops.npz"})
    after(user, workspace.select_node, workspace.diagram.graph.by_name["choice"])


@document
def surgery(user, folder):
    """With edits to undo and to redo, and a node in hand."""
    workspace = opened(user, folder / "net.onnx", inputs={"x": folder / "scan.npy"})
    after(user, operate, workspace, [InsertNode("a1", "Mul(0.5)")])
    for expression in ("x * 2", "0"):
        after(user, set_cells, workspace, "enc.scale", "", expression)
    user.command("undo")
    after(user, workspace.select_node, user.model.graph.by_name["dec.conv2"])


@document
def cut(user, folder):
    if not (path := folder / "part.onnx").exists():
        opened(user, folder / "net.onnx", "continue", inputs={"x": folder / "scan.npy"})
        save_part(Part.between(user.model, ["n1"], ["c2"], user.run), path)
    opened(user, path, "continue", inputs={"": folder / "part.inputs.npz"})


@document
def comparison(user, folder):
    workspace = opened(user, folder / "wide.onnx", inputs={"": folder / "samples/0.npz"})
    after(user, set_cells, workspace, next(iter(user.model.tensors)), "", "x * 2")
    after(user, workspace.comparing.start, Reference.of_file(folder / "narrow.onnx"))
    after(user, workspace.comparing.set_folder, folder / "samples")


@document
def quantised_pair(user, folder):
    repairing = opened(user, folder / "narrow.onnx", "repair", inputs={"": folder / "samples/0.npz"}).repairing
    user.choose_file(folder / "wide.onnx")
    after(user, repairing.set_folder, folder / "samples")
    after(user, repairing.tick, [narrow_models.CULPRIT])


@document
def scans(user, folder):
    """Segmented, and then edited, so that one case has two results and the other an old one."""
    workspace, cases = opened(user, folder / "voxels.onnx"), folder / "cases"
    options = {"patch": "8,8,8", "classes": "background,organ,tumour=4"}
    after(
        user, workspace.segmenting.start, Cohort.of(user.model, cases / "imagesTr", cases / "labelsTr", None, options)
    )
    after(user, set_cells, workspace, "w", "1", "1")


@document
def text(user, folder):
    after(user, opened(user, folder / "classifier").feed_text, Text("a good film"))
    user.command("show-output")


@document
def gguf(user, folder):
    after(user, opened(user, folder / "llama.gguf").feed_text, Text("the cat", appended=(267,)))
    user.command("show-output")


@document
def sound(user, folder):
    opened(user, folder / "sound/echo.onnx", "show-output", inputs={"x": folder / "tone.wav"})


@document
def keras(user, folder):
    """With a layer in hand that is lowered to several operators."""
    workspace = opened(user, folder / "recurrent.keras")
    after(user, workspace.select_node, next(each for each in user.model.graph.nodes if each.inner_values))


for name in ("int8.tflite", "signatures.tflite", "script.pt", "program.pt2", "types.ckpt", "nnunet", "bundle"):
    DOCUMENTS[name] = lambda user, folder, name=name: opened(user, folder / name)
