"""The tensors inside bodies, and bodies that other formats emit."""

import shutil
from pathlib import Path

import numpy as np
import onnx
import pytest
from body_cases import CASES, NESTED, in_onnxruntime, opened, written
from building import assert_close, node, normal

from netloupe.engine import ArrayTensor, Graph, Model, Node, Restore, Session, Side, ValueType, compare
from netloupe.engine.comparing.structure import are_same_network
from netloupe.engine.editing import RemoveNode, RenameValue
from netloupe.engine.model.graph import GraphSource
from netloupe.engine.model.names import UniqueNames
from netloupe.io import load, save
from netloupe.io.lowering.bodies import body_of
from netloupe.io.lowering.builder import Lowering

FEEDS = CASES["nested"][2]
THEN, ELSE = (f"loop/body/choice/{branch}_branch/k" for branch in ("then", "else"))


def assert_runs_as(model, path, feeds=FEEDS):
    got = Session(model).run(feeds)
    for name, want in in_onnxruntime(path, feeds).items():
        assert_close(got[name], want, name=name)


def test_tensors_at_any_depth_are_listed_and_a_plain_save_changes_nothing(tmp_path):
    model = opened(tmp_path, NESTED)
    assert list(model.tensors) == ["outer", "two", "w", THEN, ELSE]
    assert model.graph.fixed == {ELSE}
    save(model, tmp_path / "same.onnx")
    assert (tmp_path / "same.onnx").read_bytes() == model.path.read_bytes()


@pytest.mark.parametrize("outside", [False, True], ids=["inline", "external"])
def test_edits_inside_reach_onnx_files_and_projects(tmp_path, outside):
    proto = onnx.load(path := written(tmp_path, NESTED))
    body = proto.graph.node[0].attribute[0].g.node[3].attribute[0].g
    body.initializer[0].CopyFrom(onnx.numpy_helper.from_array(np.float32([1.5, 0.5, -1]), "k"))
    onnx.save(proto, path, save_as_external_data=outside, size_threshold=0)
    model = load(path)
    model.edit(THEN, [2, 3, 4])
    model.edit(ELSE, 7, 1)
    edited = NESTED.replace("1.5, 0.5, -1", "2, 3, 4").replace("0.3, 0.6, 0.9", "0.3, 7, 0.9")
    (folder := tmp_path / "want").mkdir()
    assert_runs_as(model, written(folder, edited))
    save(model, tmp_path / "direct.onnx")
    save(model, tmp_path / "project.sqlite")
    save(project := load(tmp_path / "project.sqlite"), tmp_path / "through.onnx")
    for name in ("direct.onnx", "through.onnx"):
        assert_runs_as(project, tmp_path / name)
        assert_runs_as(load(tmp_path / name), folder / "model.onnx")
    with pytest.warns(UserWarning, match="tensors alone"):
        save(model, tmp_path / "weights.safetensors")
    assert_runs_as(load(path, tmp_path / "weights.safetensors"), folder / "model.onnx")


def test_a_comparison_sees_into_bodies(tmp_path):
    a, b = opened(tmp_path, NESTED), load(tmp_path / "model.onnx")
    assert are_same_network(a.graph, b.graph)
    b.edit(THEN, 9, 0)
    assert [row.a for row in compare(Side.of_model(a), Side.of_model(b)).tensors.pairs if row.differs] == [THEN]
    assert not are_same_network(a.graph, opened(tmp_path, NESTED.replace("Sin", "Cos")).graph)


def test_a_divergence_in_a_gathered_sequence_is_laid_to_its_loop(tmp_path):
    text, _, feeds = CASES["sequences"]
    text = text.replace(
        "product = Mul (row, before)", "k = Constant <value = float[2] {1, 1}> () product = Sum (row, k)"
    )
    a, b = opened(tmp_path, text.replace("all = Loop", "[loop] all = Loop")), load(tmp_path / "model.onnx")
    a.edit("k", 3)
    found = compare(Side.of_run(run := Session(a).start(feeds)), Side.beside(run, b))
    assert found.first_divergence.node == "loop" and not found.values.only_a
    assert [name for name, each in found.own_errors().items() if each.unequal] == ["all"]


def test_a_project_of_the_first_release_gains_its_bodies_tensors(tmp_path):
    """That release kept them in the graph's document. It has an edit of `outer`, and a snapshot from before."""
    shutil.copy(Path(__file__).parents[1] / "data/bodies/released.sqlite", path := tmp_path / "old.sqlite")
    model = load(path)
    assert set(model.tensors) == set(model.snapshots["before"].tensors) == {"outer", "two", "w", THEN, ELSE}
    assert_runs_as(model, written(tmp_path, NESTED.replace("0.5, -0.25", "2, -0.25")))
    model.edit(ELSE, 7, 1)
    save(model, path)
    model = load(path)
    assert model.tensors[ELSE].read()[1] == 7
    Restore(model.snapshots["before"]).apply(model)
    assert_runs_as(model, written(tmp_path, NESTED))


def test_graph_edits_follow_a_value_into_bodies(tmp_path):
    model = opened(
        tmp_path, NESTED.replace("{\n    [loop]", "{ [abs] x = Abs (x0) [loop]").replace("x, int64", "x0, int64")
    )
    RemoveNode("abs").apply(model)
    RenameValue("x0", "u").apply(model)  # As the branches call a value of their own.
    save(model, tmp_path / "edited.onnx")
    feeds = {"u": FEEDS["x"], "n": FEEDS["n"]}
    assert_runs_as(model, tmp_path / "edited.onnx", feeds)
    assert_close(Session(model).run(feeds)["trace"], in_onnxruntime(written(tmp_path, NESTED), FEEDS)["trace"])


def test_functions_may_hold_bodies_but_not_call_themselves_there(tmp_path):
    text = """g (bool c, float[3] x) => (float[3] y) { a = local.F (c, x) y = local.F (c, a) }
    <domain: "local", opset_import: ["" : 18, "local" : 1]> F (c, v) => (r) {
        r = If (c) <then_branch = a () => (float[3] t) <float k = {3}> { t = Mul (v, k) },
                    else_branch = b () => (float[3] e) { k = Constant <value = float {2}> () e = Add (v, k) }>
    }"""
    session = Session(opened(tmp_path, text))
    assert [session.run({"c": c, "x": np.ones(3)})["y"][0] for c in (True, False)] == [9, 5]
    assert "calls itself" in opened(tmp_path, text.replace("Mul (v, k)", "local.F (c, v)")).graph.nodes[0].problem


def test_any_format_can_emit_a_loop_and_export_it(tmp_path):
    tensors = {"w": ArrayTensor.of(normal(3))}
    emit = Lowering("repeat", UniqueNames())
    turn = [node("Mul", "h w", "m"), node("Add", "m shift", "h2")]
    body = body_of(turn, ["i", "go", "h"], ["go", "h2", "h2", "x"], tensors)
    results = emit.several(3, "Loop", emit.constant(4, np.int64), "", "x", body=body)
    loop = Node("repeat", "while", ("x",), ("y", "all", "xs"), {}, emit.finish(results, ["y", "all", "xs"]))
    types, source = {"x": ValueType(np.dtype(np.float32), (3,))}, GraphSource("mnn", dict)
    outputs = {name: name for name in loop.outputs}
    graph = Graph((node("Neg", "x", "shift"), loop), ("x",), outputs, ("w",), types=types, source=source)
    save(model := Model(graph, tensors), tmp_path / "exported.onnx")
    onnx.checker.check_model(tmp_path / "exported.onnx", full_check=True)
    assert_runs_as(model, tmp_path / "exported.onnx", {"x": normal(3, seed=1)})


def test_flex_attention_runs_its_bodies(tmp_path):
    text = """<ir_version: 10, opset_import: ["" : 23, "ai.onnx.preview" : 1]>
    g (float[2, 4, 3, 4] q, float[2, 2, 5, 4] k, float[2, 2, 5, 3] v) => (float[2, 4, 3, 3] y) {
        y = ai.onnx.preview.FlexAttention (q, k, v) <
            score_mod = a (s) => (t) { cap = Constant <value = float {0.5}> () t = Min (s, cap) },
            prob_mod = b (p) => (r) { r = Mul (p, p) }>
    }"""
    onnx.save(onnx.parser.parse_model(text), path := tmp_path / "flex.onnx")
    q, k, v = normal(2, 4, 3, 4), normal(2, 2, 5, 4), normal(2, 2, 5, 3)
    weights = np.exp(np.minimum(q @ k.repeat(2, 1).swapaxes(2, 3) / 2, 0.5))
    want = (weights / weights.sum(-1, keepdims=True)) ** 2 @ v.repeat(2, 1)
    assert_close(Session(load(path)).run({"q": q, "k": k, "v": v})["y"], want)
