"""Input past each limit of the manual is refused with one message, by a process with little memory and time."""

import gzip
import json
import os
import re
import shutil
import sqlite3
import struct
import subprocess
import sys
import zipfile
import zlib
from contextlib import closing
from pathlib import Path

import body_cases
import labelled_scans
import nibabel
import numpy as np
import pytest
import soundfile
import tflite_files
import tiny_folders
from onnx import TensorProto, helper

from netloupe.engine.editing import RenameValue
from netloupe.io import FormatError, limits, load, load_input, save
from netloupe.io.binary.flatbuffers import FlatBuffer
from netloupe.io.formats.mnn.schema import SCHEMA
from netloupe.io.project import encodings, rows

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="only Linux enforces a cap on memory")

CAPPED = """
import json, resource, sys
resource.setrlimit(resource.RLIMIT_DATA, (1 << 30, 1 << 30))
resource.setrlimit(resource.RLIMIT_CPU, (60, 60))
from click.testing import CliRunner
from netloupe.cli import main
for words in json.load(sys.stdin):
    result = CliRunner().invoke(main, words)
    print(json.dumps([result.exit_code, result.stderr or repr(result.exception)]), flush=True)
"""
DATA = Path(__file__).parents[1] / "data"
SIDE = 2048  # A cube of as many floats takes 32 GB.
PACKED = 1 << 25
WIDE = "(x[:, None] > x)"
REFUSALS = {
    "info large.json": "at most 256 MB",
    "info crowded.json": "20,000,000 values",
    "info deep.json": "nested too deeply",
    "info deeper.json": "nested too deeply",
    "info deep.safetensors": "nested too deeply",
    "info nodes.json": "500,000 nodes",
    "info nodes-symbol.json": "500,000 nodes",
    "info nodes.onnx": "500,000 nodes",
    "info nodes.mnn": "500,000 nodes",
    "info outputs.json": "1,000,000 outputs",
    "info large.onnx": "larger than 2.1 GB",
    "info rank.json": "33 axes",
    "info rank.onnx": "33 axes",
    "info rank.npy": "33 axes",
    "info bomb.npz --stats": "limit is 16 GB",
    "info bomb.ckpt --stats": "limit is 16 GB",
    "run net.json --input bomb.npz": "limit is 16 GB",
    "run net.json --input bomb.nii.gz": "limit is 16 GB",
    "run net.json --input bomb.png": "178,956,970 pixels",
    "run net.json --dim x:0=300000000": "too large to be made up",
    "run net.json --input w.npy --size 300000000": "size",
    "info code.pt": "limit is 8.0 MB",
    "info recursive.pt": "deep",
    "info list.pt": "100,000 items",
    "info large.pt2": "at most 512 MB",
    "info large.keras": "limit is 256 MB",
    "info recursive.tflite": "16 deep",
    "info tensors.gguf": "100,000 tensors",
    "info texts.gguf": "4,000,000 texts",
    "info header.gguf": "larger than 256 MB",
    "info large-plans": "plans.json may have at most 16 MB",
    "info folds": "64 folds",
    "info stages": "stages",
    "info heirs": "inherit through 64",
    "info transforms": "256 transforms",
    "info references": "100,000 values",
    "info patch": "268,435,456 voxels",
    "info large-yaml": "at most 1 MB",
    "info doubling-yaml": "100,000 values",
    "info large-config": "at most 64 MB",
    "info edits.sqlite": "10,000 edits",
    "run words --labels large.csv --text good": "at most 16 MB",
    f"run words --text {'a' * 1_000_001}": "limit is 1,000,000",
    f"run words --text {'?' * 300_000}": "at most 8",
    f"run voice.onnx --text {'a' * 10_001}": "a voice takes 10,000",
    f"run words --text a --append {'5,' * 4096}5": "limit is 4,096",
    "run net.json --input long.wav": "limit is 268,435,456",
    "run net.json --input slow.wav --rate 768000": "limit is 268,435,456",
    "run net.json --input header.nrrd": "at most 4 MB",
    "run net.json --input bomb.nrrd": "limit is 16 GB",
    "run net.json --input bomb.mha": "limit is 16 GB",
    "run net.json --input series": "20,000 DICOM files",
    "run loop.onnx --input turns.npz": "1,000,000 turns",
    "run endless.onnx --input turns.npz": "1,000,000 turns",
    "segment voxels.onnx scan.nii --out a.nii --patch 8,8,8 --spacing 0.001": "limit is 2,147,483,648",
    "segment voxels.onnx scan.nii --out a.nii --patch 1,1,1": "limit is 1,000,000",
    f"w = {'1+' * 1000}1": "longer than 2000",
    f"w = {'-' * 101}x": "more than 100 deep",
    "w = (x[:, None, None] * x[:, None] * x).sum()": "limit is 16,777,216",
    f"w = sum([{','.join([WIDE] * 100)}])": "limit is 16,777,216",
    f"w = {'|'.join([f'{WIDE}.any()'] * 40)}": "more than 1,073,741,824 elements",
    "w = round(x, 2000000000)": "up to 99 decimals",
    "v = create([65536, 65536])": "2,147,483,648 cells",
    f"v = create({[1] * 33})": "32 axes",
    'w = load("large.csv")': "256 MB",
    'w = load("cells.csv")': "16,777,216 cells",
    'w = load("ragged.csv")': "the cell is empty",
    'w = load("digits.csv")': "is not a number",
    'w = load("tabs.csv")': "not a table",
}


def sparse(path, start, size):
    with path.open("wb") as file:
        file.write(start)
        file.truncate(size)


def write_graphs(folder):
    def graph(name, *nodes):
        (folder / name).write_text(f'{{"nodes": [{",".join(nodes)}]}}')

    sparse(folder / "large.json", b'{"nodes": []', (256 << 20) + 1)
    graph("crowded.json", "[[]]," * 7_000_000 + "0")
    graph("deep.json", "[" * 99 + "0" + "]" * 99)
    graph("deeper.json", "[" * 1_000_000)
    header = b'{"a":' * 101 + b"0" + b"}" * 101
    (folder / "deep.safetensors").write_bytes(struct.pack("<Q", len(header)) + header)
    graph("nodes.json", *["{}"] * 500_001)
    graph("nodes-symbol.json", '{"op": "null"}', '{"op": "relu"}', *["{}"] * 499_999)
    graph("outputs.json", *['{"op": "input", "attrs": {"num_outputs": 4096}}'] * 100_000)
    graph("rank.json", json.dumps({"op": "input", "attrs": {"shape": [1] * 33}}))
    graph("net.json", '{"op": "input", "name": "x", "attrs": {"shape": [-1]}}')

    x = helper.make_tensor_value_info("x", TensorProto.FLOAT, [1] * 33)
    model = helper.make_model(helper.make_graph([], "", [x], [x]))
    (folder / "rank.onnx").write_bytes(start := model.SerializeToString())
    sparse(folder / "large.onnx", start, 1 << 31)
    model.graph.MergeFromString(b"\n\0" * 500_001)
    (folder / "nodes.onnx").write_bytes(model.SerializeToString())

    data = SCHEMA.encode({"tensorName": ["x"], "oplists": []}, "Net") + bytes(4 * 500_001)
    first_op = FlatBuffer(bytes(data), "the net").root.span(3).start
    struct.pack_into("<I", data, first_op - 4, 500_001)
    (folder / "nodes.mnn").write_bytes(data)


def write_bombs(folder):
    """Each promises 32 GB, and is long enough to hold them packed. Only its start is real."""
    with (folder / "start").open("wb") as file:
        np.lib.format.write_array_header_1_0(file, {"descr": "<f4", "fortran_order": False, "shape": (SIDE,) * 3})
    packed = zlib.compress((folder / "start").read_bytes() + bytes(1 << 20), wbits=-15) + bytes(PACKED)
    with zipfile.ZipFile(folder / "bomb.npz", "w") as archive:
        archive.writestr("x.npy", packed)
        archive.filelist[0].compress_type, archive.filelist[0].file_size = zipfile.ZIP_DEFLATED, 4 * SIDE**3 + 128
    with closing(sqlite3.connect(folder / "bomb.ckpt")) as database, database:
        database.execute(rows.SCHEMA)
        row = encodings.ZIP << 32 | rows.CPU, 0x4000, rows.dim_of((SIDE,) * 3), packed
        database.execute("INSERT INTO tensors VALUES ('w', ?, 1, ?, ?, ?)", row)
    header = nibabel.Nifti1Header()
    header.set_data_shape((SIDE,) * 3)
    sparse(folder / "bomb.nii.gz", gzip.compress(header.binaryblock + bytes(1 << 20)), PACKED)
    chunks = b"IHDR" + struct.pack(">IIB4x", 50_000, 50_000, 8), b"IDAT"
    body = b"".join(struct.pack(">I", len(each) - 4) + each + struct.pack(">I", zlib.crc32(each)) for each in chunks)
    (folder / "bomb.png").write_bytes(b"\x89PNG\r\n\x1a\n" + body)


def write_arrays(folder):
    np.save(folder / "w.npy", np.ones(4096, np.float32))
    with (folder / "rank.npy").open("wb") as file:
        np.lib.format.write_array_header_1_0(file, {"descr": "<f4", "fortran_order": False, "shape": (1,) * 33})
    sparse(folder / "large.csv", b"1,2\n", (256 << 20) + 1)
    (folder / "cells.csv").write_text(("0," * 4096 + "0\n") * 4096)
    (folder / "ragged.csv").write_text("0;" * 30_000 + "0;0\n" * 30_000)
    (folder / "digits.csv").write_text("1;2\n3;" + "1" * 130_000 + "x")
    (folder / "tabs.csv").write_text("\t" * 500_000)


def write_archives(folder):
    def script(name, line, functions=""):
        code = f"class M(Module):\n  def forward(self: __torch__.M, x: Tensor) -> Tensor:\n    {line}\n{functions}"
        with zipfile.ZipFile(folder / name, "w") as archive:
            archive.writestr("m/data.pkl", b"\x80\x02c__torch__\nM\n)\x81}b.")
            archive.writestr("m/constants.pkl", b"\x80\x02).")
            archive.writestr("m/version", "10")
            archive.writestr("m/code/__torch__.py", code)

    def promising(name, sample, member, size):
        with zipfile.ZipFile(DATA / sample) as source, zipfile.ZipFile(folder / name, "w") as archive:
            for each in source.namelist():
                archive.writestr(each, bytes(1 << 20) if each == member else source.read(each))
            archive.getinfo(member).compress_type, archive.getinfo(member).file_size = zipfile.ZIP_DEFLATED, size

    script("code.pt", "return x", "#" * 8_000_000)
    script("recursive.pt", "return __torch__.f(x)", "def f(x):\n  return __torch__.f(x)\n")
    script("list.pt", "return torch.mul([1], 4611686018427387904)")
    promising("large.pt2", "pt2/lstm/model.pt2", "archive/models/model.json", 512_000_001)
    promising("large.keras", "keras/lambda_layer/model.keras", "config.json", 257_000_000)
    graph = (file := tflite_files.File()).subgraph()
    graph("WHILE", [graph.input([1])], [1], "While")
    file.write(folder / "recursive.tflite")

    key = struct.pack("<4sIQQQc", b"GGUF", 3, 0, 1, 1, b"k")
    sparse(folder / "tensors.gguf", struct.pack("<4sIQQ", b"GGUF", 3, 100_001, 0), PACKED)
    sparse(folder / "texts.gguf", key + struct.pack("<IIQ", 9, 8, 4_000_001), PACKED)
    sparse(folder / "header.gguf", key + struct.pack("<IQ", 8, 256_000_000), 1 << 28)


def write_folders(folder):
    def copy(sample, name):
        return shutil.copytree(DATA / sample, folder / name)

    sparse(copy("nnunet/plain_2d", "large-plans") / "plans.json", b"{", 16_000_001)
    folds = copy("nnunet/plain_2d", "folds")
    for number in range(1, 65):
        (folds / f"fold_{number}").mkdir()
        (folds / f"fold_{number}/checkpoint_final.pth").touch()
    plans = json.loads((path := copy("nnunet/plain_2d", "stages") / "plans.json").read_text())
    wide = {
        "configurations": {name: each | {"patch_size": [1 << 15] * 2} for name, each in plans["configurations"].items()}
    }
    (copy("nnunet/plain_2d", "patch") / "plans.json").write_text(json.dumps(plans | wide))
    line = {name: {"inherits_from": "0"} for name in plans["configurations"]}
    line |= {str(number): {"inherits_from": str(number + 1)} for number in range(100_000)}
    (copy("nnunet/plain_2d", "heirs") / "plans.json").write_text(json.dumps({"configurations": line}))
    sizes = dict.fromkeys(("features_per_stage", "kernel_sizes", "strides", "n_conv_per_stage"), 1)
    arguments = {"n_stages": 10**12, "n_conv_per_stage_decoder": 1, **sizes}
    plans["configurations"]["2d"]["architecture"] = {"network_class_name": "PlainConvUNet", "arch_kwargs": arguments}
    path.write_text(json.dumps(plans))

    references = {"preprocessing": ["@long#0"] * 100_000, "long": [0] * 100_000}
    tiny_folders.write_json(copy("monai_bundle", "references") / "configs", inference=references)
    tiny_folders.write_json(copy("monai_bundle", "transforms") / "configs", inference={"preprocessing": [{}] * 257})
    doubling = "".join(f"a{n + 1}: &a{n + 1} [*a{n}, *a{n}]\n" for n in range(60))
    texts = {"large-yaml": "#" * (2 << 20), "doubling-yaml": f"a0: &a0 1\n{doubling}preprocessing: *a60"}
    for name, text in texts.items():
        (copy("monai_bundle", name) / "configs/inference.json").unlink()
        (folder / name / "configs/inference.yaml").write_text(text)

    (tiny_folders.classifier(folder / "words") / "onnx/model_int8.onnx").unlink()
    shutil.copy(folder / "words/onnx/model.onnx", folder / "voice.onnx")
    (folder / "voice.onnx.json").write_text('{"audio": {"sample_rate": 8000}, "phoneme_id_map": {}}')
    shutil.copy(DATA / "safetensors/types/model.safetensors", tiny_folders.write_json(folder / "large-config"))
    sparse(folder / "large-config/config.json", b"{", 64_000_001)


def write_samples(folder):
    for name, rate, frames in (("long.wav", 8000, (1 << 28) + 2), ("slow.wav", 10, 4000)):
        soundfile.write(folder / name, [], rate, "PCM_U8")
        sparse(folder / name, (folder / name).read_bytes()[:40] + struct.pack("<I", frames), 44 + frames)
    sizes = f"{SIDE} {SIDE} {SIDE}"
    (folder / "header.nrrd").write_text("NRRD0004\n" + "#" * (4 << 20))
    fields = f"NRRD0004\ntype: uchar\ndimension: 3\nsizes: {sizes}\nencoding: gz\n\n"
    sparse(folder / "bomb.nrrd", fields.encode(), PACKED)
    fields = f"NDims = 3\nDimSize = {sizes}\nCompressedData = True\nElementType = MET_UCHAR\nElementDataFile = LOCAL\n"
    sparse(folder / "bomb.mha", fields.encode(), PACKED)
    (folder / "series").mkdir()
    for number in range(20_001):
        (folder / f"series/{number}.dcm").touch()
    nibabel.Nifti1Image(np.ones((101,) * 3, np.uint8), np.eye(4)).to_filename(folder / "scan.nii")
    labelled_scans.write_network(folder / "voxels.onnx")


def write_loops(folder):
    body_cases.written(folder, body_cases.NESTED).rename(folder / "loop.onnx")
    body_cases.written(folder, body_cases.NESTED.replace("Loop (n,", 'Loop ("",')).rename(folder / "endless.onnx")
    np.savez(folder / "turns.npz", x=np.ones(3, "f"), n=np.array(1_000_001))
    RenameValue("y", "z").apply(model := load(folder / "loop.onnx"))
    save(model, folder / "edits.sqlite")
    with closing(sqlite3.connect(folder / "edits.sqlite")) as database, database:
        [(edit,)] = database.execute("SELECT edit FROM netloupe_graph_edits")
        copies = ((place + 1, edit) for place in range(10_000))
        database.executemany("INSERT INTO netloupe_graph_edits VALUES (NULL, ?, ?)", copies)


@pytest.fixture(scope="module")
def answers(tmp_path_factory):
    """One child tries them all, since starting it takes longer than most refusals."""
    folder = tmp_path_factory.mktemp("limits")
    for write in (write_graphs, write_bombs, write_arrays, write_archives, write_folders, write_samples, write_loops):
        write(folder)
    lines = [
        line.split() if " = " not in line else ["edit", "w.npy", "--set", line, "--out", "out.npz"] for line in REFUSALS
    ]
    child = subprocess.run(
        [sys.executable, "-P", "-c", CAPPED],
        input=json.dumps(lines),
        cwd=folder,
        env=os.environ | {"OPENBLAS_NUM_THREADS": "1"},  # Each thread's buffer counts towards the cap.
        capture_output=True,
        text=True,
        check=False,
    )
    shutil.rmtree(folder)
    died = [child.returncode, child.stderr]
    return dict.fromkeys(REFUSALS, died) | dict(zip(REFUSALS, map(json.loads, child.stdout.splitlines()), strict=False))


@pytest.mark.parametrize("line", REFUSALS, ids=lambda line: line[:40])
def test_input_past_a_limit_is_refused(answers, line):
    status, said = answers[line]
    said = re.sub(r"^Compiling the kernels.*\n", "", said)
    assert (status, said.count("\n")) == (2, 1), said
    assert REFUSALS[line] in said


def test_json_may_be_as_deep_as_the_limit():
    assert limits.parse_json(b"[" * 100 + b"0" + b"]" * 100)


def test_what_would_not_fit_in_memory_is_not_unpacked(tmp_path, monkeypatch):
    np.savez_compressed(path := tmp_path / "a.npz", x=np.zeros(100_000_000, np.uint8))
    monkeypatch.setattr(limits, "available_memory", lambda: 100_000_000)
    for read in (load(path).tensors["x"].read, lambda: load_input(path, "x")):
        with pytest.raises(FormatError, match=r"a\.npz: unpacking 'x.*' needs 200 MB of memory, and 100 MB are free"):
            read()
