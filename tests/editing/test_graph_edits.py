"""Edits of the graph, through undo, snapshots, the journal, files and comparison."""

import json
import shutil
import sqlite3
from contextlib import closing
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
import pytest
from click.testing import CliRunner
from faults import SCAN, write_network

from netloupe.cli import main
from netloupe.engine import Control, Criteria, EditError, InputError, Restore, Session
from netloupe.engine.editing import RemoveNode, RenameValue
from netloupe.io import DataLoss, FormatError, load, reopened, save
from netloupe.io.comparing.references import Reference, compare_with
from netloupe.io.journal.basis import Basis
from netloupe.io.journal.reading import read_journal
from netloupe.io.journal.writing import Journal

DATA = Path(__file__).parents[1] / "data"
EDITS = (RemoveNode("enc.norm"), RenameValue("x", "scan"), RemoveNode("dec.head"), RenameValue("y", "features"))


@pytest.fixture
def model(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return load(write_network("net.onnx"))


@pytest.fixture
def expected(model):
    """The same edits made on the message, as ONNX Runtime runs them."""
    proto = onnx.load("net.onnx")
    proto.graph.node[2].input[0] = "c1"
    del proto.graph.node[5], proto.graph.node[1], proto.graph.output[0]
    proto.graph.output.append(onnx.helper.make_empty_tensor_value_info("a2"))
    return onnxruntime.InferenceSession(proto.SerializeToString()).run(None, {"x": SCAN})[0]


def edited(model, edits=EDITS):
    for each in edits:
        each.apply(model)
    return model


def assert_edited(model, expected):
    np.testing.assert_allclose(Session(model).run({"scan": SCAN})["features"], expected, atol=1e-4)


def version(path):
    with closing(sqlite3.connect(path)) as connection:
        return connection.execute("SELECT value FROM netloupe_meta WHERE key = 'version'").fetchone()[0]


def test_a_session_follows_edits_and_undo_and_a_run_refuses_to_go_on(model, expected):
    session = Session(model)
    before, run = session.run({"x": SCAN})["y"], session.start({"x": SCAN})
    np.testing.assert_allclose(Session(edited(model)).run({"scan": SCAN})["features"], expected, atol=1e-4)
    np.testing.assert_allclose(session.run({"scan": SCAN})["features"], expected, atol=1e-4)
    with pytest.raises(InputError, match="graph"):
        run.finish()
    for _ in EDITS:
        model.undo()
    assert (session.run({"x": SCAN})["y"] == before).all() and not model.modified


def test_onnx_holds_the_edits_and_all_else(model, expected):
    proto = onnx.load("net.onnx")
    proto.doc_string, proto.graph.node[3].doc_string = "kept", "also kept"
    onnx.save(onnx.shape_inference.infer_shapes(proto), "net.onnx")
    warnings = []
    save(edited(load("net.onnx")), "out.onnx", warn=warnings.append)
    onnx.checker.check_model(written := onnx.load("out.onnx"), full_check=True)
    assert (written.doc_string, written.graph.node[2].doc_string) == ("kept", "also kept")
    assert "'enc.scale'" in warnings[0] and len(written.graph.initializer) == 2
    [got] = onnxruntime.InferenceSession("out.onnx").run(["features"], {"scan": SCAN})
    np.testing.assert_allclose(got, expected, atol=1e-5)


def test_a_project_is_of_version_2_only_while_it_holds_graph_edits(model, expected):
    model.take_snapshot("whole")
    save(model, "net.sqlite")
    assert version("net.sqlite") == 1
    edited(model).take_snapshot("cut")
    save(model, "net.sqlite")
    assert_edited(again := load("net.sqlite"), expected)
    with pytest.raises(DataLoss, match="graph edits"):
        save(load("net.onnx"), "net.sqlite")
    Restore(again.snapshot("whole")).apply(again)
    save(again, "net.sqlite")
    again = load("net.sqlite")
    assert version("net.sqlite") == 2 and list(again.graph.outputs) == ["y"]
    Restore(again.snapshot("cut")).apply(again)
    assert_edited(again, expected)
    again.undo()
    again.delete_snapshot("cut")
    save(again, "net.sqlite")
    assert version("net.sqlite") == 1


@pytest.mark.parametrize("suffix", [".npz", ".safetensors"])
def test_a_format_that_cannot_hold_an_edit_refuses(tmp_path, suffix):
    model = load(DATA / "tvm-json/relay_cnn3d/model.json")
    RenameValue(model.graph.inputs[0], "renamed").apply(model)
    with pytest.raises(FormatError, match="cannot hold the graph edits 'Rename"):
        save(model, tmp_path / f"out{suffix}")
    assert model.modified and not list(tmp_path.iterdir())
    for name in ("out.sqlite", "out.onnx", "out.json"):
        save(model, tmp_path / name)
        assert load(tmp_path / name).graph.inputs[0] == "renamed"


@pytest.mark.filterwarnings("ignore:Left out")
@pytest.mark.parametrize("name", ["saved.onnx", "saved.sqlite"])
def test_the_journal_carries_the_edits_since_the_last_save(model, expected, name):
    written = save(edited(model, EDITS[:2]), path := Path(name))
    basis = Basis.saved(model, path, written, None, exact=True)
    Journal(Path("journal")).write(basis, edited(model, EDITS[2:]).revision, ["two"], Control())
    again = load(path)
    assert read_journal(Path("journal")).restore(again, Control()) == []
    assert_edited(again, expected)
    Journal(Path("journal")).write(basis, model.opened, ["undone"], Control())
    left_out = read_journal(Path("journal")).restore(again := load(path), Control())
    assert (left_out, again.graph.inputs) == ((["the graph"], ("scan",)) if name == "saved.onnx" else ([], ("x",)))


def test_a_journal_of_version_2_is_read(model, expected):
    shutil.copytree(DATA / "journals/version2", "journal")
    assert json.loads(Path("journal/index.json").read_text())["version"] == 2
    assert read_journal(Path("journal")).restore(model, Control()) == []
    assert_edited(model, expected)


def test_remembered_inputs_follow_their_names(model):
    np.save("scan.npy", SCAN)
    model.settings = before = {"inputs": {"input": {"x": "scan.npy"}}, "activations": {"y": "sigmoid"}}
    save(edited(model), "net.sqlite")
    again = load("net.sqlite")
    assert list(again.settings["inputs"]["input"]) == ["scan"] and again.notes == ()
    assert again.settings["activations"] == {"features": "sigmoid"}
    model.go_to(model.opened)
    assert model.settings == before


def test_opening_the_file_again_keeps_the_edits(model, expected):
    assert_edited(reopened(edited(model)), expected)


def test_a_comparison_runs_the_graph_as_it_was(model):
    model.take_snapshot("before")
    RemoveNode("dec.act").apply(model)
    for reference in (Reference.of_snapshot(model.snapshot("before")), Reference.of_saved_model("saved", model)):
        found = compare_with(Session(model).start({"x": SCAN}), reference, Criteria(), Control())
        assert found.verdict == "differ" and "a2" in found.values.only_b


@pytest.mark.parametrize(
    ("edit", "words"),
    [
        (RemoveNode("enc.nrom"), "Did you mean 'enc.norm'"),
        (RenameValue("c1", "c2"), "already is a value 'c2'"),
        (RenameValue("c1", " "), "needs a name"),
        (RenameValue("enc.scale", "gain"), "is a weight"),
    ],
)
def test_a_bad_edit_changes_nothing(model, edit, words):
    with pytest.raises(EditError, match=words):
        edit.apply(model)
    assert not model.modified


def test_what_a_body_holds_or_a_second_result_feeds_stays(tmp_path):
    text = """<ir_version: 10, opset_import: ["": 21]> g (float[4] x, bool c) => (float[2] y) {
        [halves] p, q = Split <num_outputs = 2> (x)
        [act] r = Relu(q)
        [choice] y = If(c) <then_branch = a () => (float[2] s) { s = Neg(r) },
                            else_branch = b () => (float[2] t) { t = Neg(p) }>
    }"""
    onnx.save(onnx.parser.parse_model(text), tmp_path / "if.onnx")
    cases = {
        RemoveNode("halves"): "the place of 'q'",
        RemoveNode("Neg_0"): "lies in a body",
        RenameValue("q", "s"): "already",
    }
    for edit, words in cases.items():
        with pytest.raises(EditError, match=words):
            edit.apply(load(tmp_path / "if.onnx"))


def test_the_command_makes_them_in_order(model, expected):
    line = "edit net.onnx --remove-node enc.norm --rename-value x=scan --remove-node dec.head --rename-value y=features"
    result = CliRunner().invoke(main, [*line.split(), "--out", "out.onnx"], catch_exceptions=False)
    assert result.exit_code == 0 and "Rename y to features" in result.output
    assert_edited(load("out.onnx"), expected)


def test_info_gives_the_type_of_an_output_that_follows_a_removed_node(model, expected):
    save(edited(model), "net.sqlite")
    result = CliRunner().invoke(main, ["info", "net.sqlite", "--json"], catch_exceptions=False)
    assert json.loads(result.output)["outputs"] == [
        {"name": "features", "shape": list(expected.shape), "dtype": "float32"}
    ]
