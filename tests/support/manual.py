"""The manual's pages, and small stand-ins for the files that their commands name."""

import json
import re
import shutil
from pathlib import Path

import gguf_writing
import nibabel
import numpy as np
import onnx
import soundfile
from labelled_scans import write_cases, write_network
from narrow_models import dynamic, mlp, rows
from onnx import TensorProto, helper, numpy_helper
from PIL import Image
from tiny_folders import classifier, decoder, passing, write_json

from netloupe.cli.example import write_files
from netloupe.engine import ArrayTensor, Model, SavedRun, Session
from netloupe.io import load, load_input, save

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]
DATA = ROOT / "tests/data"
COPIES = {
    "source.onnx": "converted/source.onnx",
    "model.keras": "keras/nested_shared/model.keras",
    "model.mnn": "converted/model.mnn",
    "model.nb": "paddle-lite/mlp_arm_meta1/model.nb",
    "model_int8.tflite": "tflite/mobilenet_int8/model.tflite",
    "net-symbol.json": "mxnet/c3d/c3d-symbol.json",
    "net-0012.params": "mxnet/c3d/c3d-0000.params",
    "trained.pth": "pytorch/training_state/model.pth",
}
ALIASES = {"mask.nii.gz": "lesions.nii.gz", "ct.nii.gz": "scan.nii.gz"}


def title_of(page):
    return page.relative_to(ROOT).with_suffix("").as_posix().removeprefix("docs/")


def _onnx(path, nodes, inputs, dtype=TensorProto.FLOAT, **weights):
    declared = [helper.make_tensor_value_info(name, dtype, shape) for name, shape in inputs.items()]
    stored = [numpy_helper.from_array(np.float32(array), name) for name, array in weights.items()]
    graph = helper.make_graph(nodes, "stand-in", declared, [helper.make_empty_tensor_value_info("y")], stored)
    onnx.save(helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)]), path)


def _checkpoint(path, tensors):
    save(Model(None, {name: ArrayTensor.of(np.float32(array)) for name, array in tensors.items()}), path)


def furnish(folder):
    write_files(folder)
    for name, source in COPIES.items():
        shutil.copyfile(DATA / source, folder / name)
    for name, source in ALIASES.items():
        shutil.copyfile(folder / source, folder / name)

    shutil.copytree(DATA / "nnunet/plain_2d", folder / "nnunet_model")
    shutil.copytree(DATA / "monai_bundle", folder / "monai_bundle")
    write_cases(folder / "Dataset001_Brain", "ab")
    write_network(folder / "voxels.onnx")
    llama = load(gguf_writing.write(folder / "llama.gguf", *gguf_writing.llama(), gguf_writing.matrices_as("Q4_0")))
    save(Model(None, llama.tensors), folder / "llama.safetensors")

    unet = load(folder / "unet.onnx")
    scan, lesions = (
        load_input(folder / f"{each}.nii.gz", "", unet.graph.types["scan"]).array for each in ("scan", "lesions")
    )
    (run := Session(unet).start({"scan": scan})).finish()
    np.savez(folder / "phone.npz", **{name: run.value(name) for name in ("encoder.2.act2", "output_0")})
    np.savez(folder / "scans.npz", scan=np.tile(scan, (2, 1, 1, 1, 1)), output_0=np.tile(lesions, (2, 1, 1, 1, 1)))
    for name, array in (("scan", scan), ("output_0", lesions)):
        (folder / "scans" / name).mkdir(parents=True)
        for sample in "ab":
            nibabel.save(nibabel.Nifti1Image(array[0, 0], np.eye(4)), folder / "scans" / name / f"{sample}.nii")
    for name in ("unet.safetensors", "epoch9.safetensors", "epoch10.safetensors"):
        save(Model(None, unet.tensors), folder / name)
    save(Model(None, unet.tensors), folder / "sd.ckpt", key="unet", warn=print)
    unet.keep_run(SavedRun.of(run, "baseline"))
    save(unet, folder / "unet.sqlite")
    for name in ("model.mnn", "model.nb"):
        save(load(folder / name), folder / f"{name.removeprefix('model.')}.sqlite")

    [typed] = re.findall(r"```json\n(.*?)```", (ROOT / "docs/reference/formats.md").read_text("utf-8"), re.DOTALL)
    (folder / "net.json").write_text(json.dumps(json.loads(typed)))
    _checkpoint(folder / "net.ckpt", {"__net__[t-0-0]": np.ones((2, 1, 3, 3, 3)), "__net__[t-0-1]": np.ones(2)})
    convolution = helper.make_node("Conv", ["image", "conv.weight"], ["y"])
    trained = {name.removeprefix("model."): each.read() for name, each in load(folder / "trained.pth").tensors.items()}
    norm = [f"norm.{each}" for each in ("weight", "bias", "running_mean", "running_var")]
    layers = [
        helper.make_node("Conv", ["image", "conv.weight"], ["c"]),
        helper.make_node("BatchNormalization", ["c", *norm], ["y"]),
    ]
    _onnx(folder / "net.onnx", [convolution], {"image": (1, 3, 24, 24)}, **{"conv.weight": np.ones((2, 3, 1, 1))})
    _onnx(folder / "small.onnx", layers, {"image": None}, **{name: trained[name] for name in ("conv.weight", *norm)})
    Image.new("RGB", (40, 30), "teal").save(folder / "photo.jpg")
    classifier(folder / "distilbert-sst2")
    decoder(folder / "distilgpt2")
    write_json(folder / "resnet-50", config={}, preprocessor_config={"size": 1, "do_normalize": False})
    passing(folder / "resnet-50/model.onnx", (1, 3, 1, 1))
    passing(write_json(folder / "whisper-tiny", config={}) / "model.onnx", (1, "samples"))
    soundfile.write(folder / "speech.wav", np.zeros(80), 8000)
    tokens = dict.fromkeys(("ids", "mask"), (1, "sequence"))
    _onnx(folder / "bert.onnx", [helper.make_node("Mul", ["ids", "mask"], ["y"])], tokens, TensorProto.INT64)
    _onnx(
        folder / "pair.onnx",
        [helper.make_node("Add", ["left", "right"], ["y"])],
        dict.fromkeys(("left", "right"), (3,)),
    )
    dynamic(mlp(folder / "minilm.onnx"), folder / "minilm-int8.onnx")
    np.savez(folder / "sentence.npz", **rows())
    for name in "ab":
        np.save(folder / f"{name}.npy", np.ones(3, np.float32))
    return folder
