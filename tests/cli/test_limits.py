"""Input past each limit of the manual is refused with one message, by a process with little memory and time."""

import gzip
import json
import os
import sqlite3
import struct
import subprocess
import sys
import zipfile
import zlib
from contextlib import closing

import nibabel
import numpy as np
import pytest
from onnx import TensorProto, helper

from netloupe.io import FormatError, limits, load, load_input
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


@pytest.fixture(scope="module")
def answers(tmp_path_factory):
    """One child tries them all, since starting it takes longer than most refusals."""
    folder = tmp_path_factory.mktemp("limits")
    for write in (write_graphs, write_bombs, write_arrays):
        write(folder)
    lines = [
        line.split() if line.startswith(("info", "run")) else ["edit", "w.npy", "--set", line, "--out", "out.npz"]
        for line in REFUSALS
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
    for file in folder.iterdir():
        file.unlink()
    died = [child.returncode, child.stderr]
    return dict.fromkeys(REFUSALS, died) | dict(zip(REFUSALS, map(json.loads, child.stdout.splitlines()), strict=False))


@pytest.mark.parametrize("line", REFUSALS, ids=lambda line: line[:40])
def test_input_past_a_limit_is_refused(answers, line):
    status, said = answers[line]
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
