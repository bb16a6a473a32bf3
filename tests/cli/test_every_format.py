"""What befalls files of any format: odd paths, failed downloads, and names that look like code."""

import csv
import json
import shutil
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import onnx
import pytest
from click.testing import CliRunner
from file_system import QUESTION_MARK

from netloupe.cli import main
from netloupe.engine import ArrayTensor, Control, Model
from netloupe.io import FormatError, load, save
from netloupe.io.inputs.exporting import Excerpt, export

DATA = Path(__file__).parents[1] / "data"
ODD = f"Modèle #1 {QUESTION_MARK}mode=ro&a %41 [b] 'c'"
POINTER = b"version https://git-lfs.github.com/spec/v1\noid sha256:0\nsize 1\n"
NAMES = ("<b>a</b> &amp; [red]", "'); DROP TABLE tensors; --\"", "two\r\nlines", "\x1b]0;title\x07\x9b2J", "=1+1")
CASES = (
    *("ccv/cnnp_unnamed", "ccv/s4nnc_external", "ccv/s4nnc_trailer", "tvm-json/relay_cnn3d", "mxnet/c3d"),
    *("onnx/transformer_ts13", "mnn/x3d_fp16", "paddle-lite/convnet_x86_w8", "pytorch/legacy_ckpt"),
    *("pytorch/training_state", "safetensors/types", "safetensors/sharded"),
)
MADE = ("project.sqlite", "external.onnx", "arrays.npz", "array.npy")


def netloupe(*words, status=0):
    result = CliRunner().invoke(main, list(map(str, words)), catch_exceptions=False)
    assert result.exit_code == status, result.output
    return result


def values(path):
    return [tensor.read().tobytes() for tensor in load(path).tensors.values()]


@pytest.fixture(params=[*CASES, *MADE])
def path(request, tmp_path):
    """A model, alone with its other files in a folder of an odd name."""
    folder = tmp_path / ODD
    if request.param in CASES:
        shutil.copytree(DATA / request.param, folder, ignore=shutil.ignore_patterns("*.npz", "case.json"))
        return folder / json.loads((DATA / request.param / "case.json").read_text())["model"]
    folder.mkdir()
    path, source = folder / request.param, DATA / "converted/source.onnx"
    array = np.asfortranarray(np.arange(600, dtype=">f8").reshape(20, 30))
    match path.suffix:
        case ".sqlite":
            save(load(source), path)
        case ".onnx":
            onnx.save(onnx.load(source), path, save_as_external_data=True, location="weights.data")
        case ".npz":
            np.savez_compressed(path, w=array)
        case ".npy":
            np.save(path, array)
    return path


def test_odd_paths_and_capital_suffixes_open_and_save(path):
    is_written = load(path).format != "shard-index"
    for suffix in (".SQLITE", path.suffix.upper())[: 1 + is_written]:
        netloupe("convert", path, copy := path.with_name(ODD + suffix))
        assert values(copy) == values(path) != []
        name, tensor = next((name, each) for name, each in load(copy).tensors.items() if each.dtype.kind == "f")
        netloupe("edit", copy, "--set", f"{name} = 0", "--out", copy)
        assert tensor.read().any() and not load(copy).tensors[name].read().any()
    assert list(path.parent.parent.iterdir()) == [path.parent]


def test_a_failed_download_of_any_of_its_files_gives_one_message(path):
    for file in path.parent.iterdir():
        whole = file.read_bytes()
        cuts = {whole[:end]: "cut off" for end in (20, len(whole) // 2, -9)}
        for content, cause in {b"": "empty", POINTER: "Git LFS pointer", **cuts}.items():
            file.write_bytes(content)
            [message] = netloupe("info", path, "--stats", status=2).stderr.splitlines()
            assert file.name in message and cause in message.replace(str(path.parent), "")
        file.write_bytes(whole)


def test_a_cut_off_checkpoint_can_be_saved_over(tmp_path):
    (path := tmp_path / "a.ckpt").write_bytes((source := DATA / "ccv/cnnp_named/model.ckpt").read_bytes()[:-9])
    netloupe("convert", source, path, "--overwrite")
    assert values(path) == values(source)


@pytest.fixture
def named(tmp_path):
    """A chain in which each of the names is a weight, and part of a node's name."""
    nodes = [{"op": "input", "name": "x", "attrs": {"shape": [2]}}]
    for name in NAMES:
        add = {"op": "kernel", "name": "add", "inputs": [len(nodes) - 1, len(nodes)], "attrs": {"label": f"{name}!"}}
        nodes += [{"op": "const", "name": name}, add]
    (path := tmp_path / "net.json").write_text(json.dumps({"nodes": nodes}))
    save(Model(None, dict.fromkeys(NAMES, ArrayTensor.of(np.float32([1, np.nan])))), tmp_path / "net.params")
    return path


def test_names_stay_text_in_the_terminal_and_in_sql(named, tmp_path):
    project = tmp_path / "net.sqlite"
    said = [
        netloupe("run", named, "--all", "--save", project, "--name", NAMES[1]),
        netloupe("run", project, "--break-on-nan", status=1),
        netloupe("edit", project, "--set", f"{NAMES[3]} = 0", "--snapshot", NAMES[3], "--out", project),
        netloupe("edit", project, "--set", f"{NAMES[3]}[9] = 0", "--out", project, status=2),
        netloupe("edit", project, "--snapshots"),
        netloupe("diff", named, project, "--all", "--seed", 0, status=1),
        netloupe("runs", project),
        netloupe("info", project, "--stats"),
        netloupe("info", project, "--json"),
    ]
    assert all(result.output.replace("\n", "").isprintable() for result in said)
    assert "two\\r\\nlines" in said[-2].output and NAMES[0] in said[-2].output
    model = load(project)
    assert (tuple(model.tensors), list(model.runs), list(model.snapshots)) == (NAMES, [NAMES[1]], [NAMES[3]])


def test_names_stay_text_in_svg(named, tmp_path):
    netloupe("render", named, picture := tmp_path / "net.svg")
    elements = list(ElementTree.parse(picture).iter())
    assert not [each for each in elements if each.tag.endswith("}b")]
    assert any("<b>a</b> &amp;" in (each.text or "") for each in elements)


@pytest.mark.parametrize(("suffix", "separator"), [(".csv", ","), (".TSV", "\t")])
def test_text_stays_text_in_a_spreadsheet(tmp_path, suffix, separator):
    excerpt = Excerpt(ArrayTensor.of(np.array([*NAMES, "a,\tb"], object)), (range(6),))
    export(excerpt, path := tmp_path / (ODD + suffix), Control())
    with path.open(newline="", encoding="utf-8") as file:
        assert list(csv.reader(file, delimiter=separator)) == [[each] for each in (*NAMES[:4], "'=1+1", "a,\tb")]


@pytest.mark.parametrize(("name", "cause"), [("a\0b", "NUL"), ("a\ud800", "not valid Unicode")], ids=range(2))
def test_a_name_that_a_format_cannot_hold_is_refused(tmp_path, name, cause):
    with pytest.raises(FormatError, match=cause):
        save(Model(None, {name: ArrayTensor.of(np.ones(1))}), tmp_path / "a.npz")
    assert not list(tmp_path.iterdir())


def test_an_archive_without_arrays_opens(tmp_path):
    np.savez(tmp_path / "a.npz")
    assert "tensors   0" in netloupe("info", tmp_path / "a.npz").stdout


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "utf-16-be", "cp1252"])
def test_a_graph_as_windows_saves_it(tmp_path, encoding):
    text = (
        '\r\n{"nodes": [\r\n{"op": "input", "name": "entrée"},\r\n\r\n{"op": "kernel", "name": "tanh", "inputs": [0]}]}'
    )
    (path := tmp_path / "NET.JSON").write_bytes(text.encode(encoding))
    if encoding == "cp1252":
        assert "Save it as UTF-8" in netloupe("info", path, status=2).stderr
    else:
        assert load(path).graph.inputs == ("entrée",)
