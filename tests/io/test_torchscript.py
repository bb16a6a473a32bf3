"""TorchScript against PyTorch's own answers, which tests/data/torchscript/write_cases.py wrote down."""

import zipfile
from pathlib import Path

import numpy as np
import onnxruntime
import pytest

from netloupe.cli.feeds import chosen_feeds
from netloupe.engine import ArrayTensor, EditError, InputError, Model, NodeError, Session, Trainer
from netloupe.engine.editing import DeclareInput, RenameValue
from netloupe.engine.objectives.minimizers import SGD
from netloupe.io import FormatError, load, save
from netloupe.io.formats.pytorch.script import limits
from netloupe.io.inputs.feeds import Feeds

DATA = Path(__file__).parents[1] / "data/torchscript"
CASES = sorted(path.stem for path in DATA.glob("*.pt"))
X = np.arange(6, dtype=np.float32).reshape(2, 3)


def runs(case):
    found = {}
    for key, array in np.load(DATA / f"{case}.npz").items():
        number, kind, name = key.split("/")
        found.setdefault(number, {}).setdefault(kind, {})[name] = array
    return list(found.values())


def assert_close(got, wanted):
    for name, array in wanted.items():
        np.testing.assert_allclose(got[name], array, rtol=1e-4, atol=1e-5, err_msg=name, strict=True)


def with_code(folder, body, functions="", more=""):
    """A file whose `forward(self, x)` has these lines."""
    lines = "".join(f"    {line}\n" for line in body.splitlines())
    code = f"class M(Module):\n  def forward(self: __torch__.M, x: Tensor{more}) -> Tensor:\n{lines}{functions}"
    with zipfile.ZipFile(path := folder / "model.pt", "w") as archive:
        archive.writestr("m/data.pkl", b"\x80\x02c__torch__\nM\n)\x81}b.")
        archive.writestr("m/constants.pkl", b"\x80\x02).")
        archive.writestr("m/version", "10")
        archive.writestr("m/code/__torch__.py", code)
    return path


def problems(model):
    return {node.op: node.problem for node in model.graph.nodes if node.problem}


@pytest.mark.parametrize("case", CASES)
def test_outputs_and_gradients_are_pytorchs(case):
    session = Session(model := load(DATA / f"{case}.pt"))
    for run in runs(case):
        assert_close(session.run(run["inputs"]), run["outputs"])
        targets = {name: np.zeros_like(each) for name, each in run["outputs"].items()}
        assert_close(session.gradients(run["inputs"], targets), run["grads"])
    assert not model.modified


@pytest.mark.parametrize("case", CASES)
def test_a_project_and_an_export_agree_too(case, tmp_path):
    model, run = load(DATA / f"{case}.pt"), runs(case)[-1]
    stepped = Session(model).start(run["inputs"])
    stepped.finish()
    assert_close({name: stepped.value(name) for name in run["outputs"]}, run["outputs"])
    save(model, tmp_path / "project.sqlite")
    again = load(tmp_path / "project.sqlite")
    assert again.graph.inputs == model.graph.inputs
    save(again, tmp_path / "model.onnx", warn=print)
    exported = onnxruntime.InferenceSession(tmp_path / "model.onnx")
    assert_close(dict(zip(run["outputs"], exported.run([*run["outputs"]], run["inputs"]), strict=True)), run["outputs"])


@pytest.mark.parametrize(
    ("case", "inputs"),
    [
        ("traced", {"image": "float32 ?×2×?×?"}),
        ("scripted", {"image": "float32 ?×2×?×?"}),
        ("frozen", {"image": "float32 ?×2×?×?"}),
        ("python", {"x": "float32 ?×4"}),
        ("tagger", {"tokens": "int64 ?×?", "state_0": "float32 ?×?×?", "state_1": "float32 ?×?×?"}),
    ],
)
def test_the_inputs_are_found_out_on_opening(case, inputs):
    graph = (model := load(DATA / f"{case}.pt")).graph
    assert {name: str(graph.types[name]) for name in graph.inputs} == inputs
    assert not problems(model)


def test_nodes_are_atens_and_lie_in_their_modules():
    nodes = load(DATA / "scripted.pt").graph.nodes
    assert [(node.op, node.scope) for node in nodes[:4]] == [
        ("conv2d", ("down", "0")),
        ("batch_norm", ("down", "1")),
        ("relu_", ("down", "2")),
        ("conv2d", ("head",)),
    ]


def test_tied_weights_are_listed_once_and_attributes_are_fixed():
    model = load(DATA / "python.pt")
    assert list(model.tensors) == ["a.weight", "a.bias", "b.bias", "parts.in.weight", "parts.in.bias", "offset"]
    assert model.graph.fixed == {"offset"}


@pytest.mark.parametrize(("case", "count"), [("traced", 6), ("frozen", 4)])
def test_it_trains_and_is_saved_back(case, count, tmp_path):
    model, run = load(DATA / f"{case}.pt"), runs(case)[0]
    trainer = Trainer(model, {**run["inputs"], "output": np.zeros_like(run["outputs"]["output"])}, SGD(rate=0.1), "mse")
    assert trainer.step().loss > trainer.step().loss
    assert len(trainer.parameters) == count
    save(model, tmp_path / "tuned.pt", warn=print)
    assert_close(Session(load(tmp_path / "tuned.pt")).run(run["inputs"]), Session(model).run(run["inputs"]))


def test_a_declared_input_is_undone_and_does_not_hinder_saving_back(tmp_path):
    model = load(DATA / "python.pt")
    assert model.graph.optional_inputs == ("mask", "gain")
    RenameValue("x", "features").apply(model)
    DeclareInput("features", "float32", 3).apply(model)
    assert str(model.graph.types["features"]) == "float32 ?×?×4"
    model.undo()
    model.undo()
    DeclareInput("mask", "bool", 2).apply(model)
    assert model.graph.inputs == ("x", "mask")
    save(model, tmp_path / "same.pt")
    assert load(tmp_path / "same.pt").graph.inputs == ("x",)
    with pytest.raises(EditError, match="Did you mean 'mask'"):
        DeclareInput("masks", "bool", 2).apply(model)


def test_an_input_that_the_model_cannot_take_is_converted_or_refused():
    session, image = Session(load(DATA / "scripted.pt")), np.arange(32).reshape(1, 2, 4, 4)
    assert_close(session.run({"image": image}), session.run({"image": image.astype(np.float32)}))
    with pytest.raises(InputError, match="'image' does not fit"):
        session.run({"image": X})


def test_an_unknown_operator_shows_among_the_others(tmp_path):
    model = load(with_code(tmp_path, "a, b = ops.mine.halves(torch.relu(x))\nreturn torch.add(torch.t(a), b)"))
    assert [node.op for node in model.graph.nodes] == ["relu", "mine::halves", "t", "add"]
    with pytest.raises(NodeError, match="'mine::halves' is not implemented"):
        Session(model).run({"x": X})


def test_an_unknown_operator_whose_result_is_unused_still_stops_a_run(tmp_path):
    with pytest.raises(NodeError, match="mine::scale"):
        Session(load(with_code(tmp_path, "_0 = ops.mine.scale(x)\nreturn x"))).run({"x": X})


@pytest.mark.parametrize(
    ("body", "words"),
    [
        ('ops.prim.RaiseException("no", "builtins.ValueError")', "the model raises ValueError: no"),
        ('return __import__("os").mkdir("made")', "not TorchScript"),
        ("import os", "not TorchScript"),
        ("return self.__class__", "attribute '__class__'"),
        ("return torch.floordiv(1, 0)", "ZeroDivisionError"),
        ('if bool(x):\n  s = "a"\nelse:\n  s = "b"\nreturn x', "changes text"),
    ],
)
def test_code_that_cannot_be_followed_ends_the_graph(body, words, tmp_path):
    assert words in " ".join(problems(load(with_code(tmp_path, body))).values())


def test_a_write_that_may_reach_a_gathered_tensor_is_not_guessed_at(tmp_path):
    body = "h = torch.clone(x)\nall = []\nfor i in range(torch.size(x, 0)):\n  _0 = torch.append(all, h)\n"
    model = load(with_code(tmp_path, body + "  _1 = torch.add_(h, 1)\nreturn torch.stack(all)"))
    assert "put into a list" in problems(model)["Loop"]


def test_a_long_loop_is_not_unrolled_to_its_end(tmp_path, monkeypatch):
    monkeypatch.setattr("netloupe.io.formats.pytorch.script.interpreter.MOST_UNROLLED", 3)
    model = load(with_code(tmp_path, "for i in range(50):\n  x = torch.add(x, i)\nreturn x"))
    assert len(model.graph.nodes) < 10
    assert_close(Session(model).run({"x": X}), {"output": X + sum(range(50))})


@pytest.mark.parametrize(
    ("body", "functions", "words"),
    [
        ("while True:\n  pass", "", "steps"),
        ("return __torch__.f(x)", "def f(x):\n  return __torch__.f(x)\n", "deep"),
        ("a = [1]\nfor i in range(99):\n  a = torch.add(a, a)", "", "items|steps"),
        ('a = torch.mul("ab", 4611686018427387904)', "", "items"),
        ("a = [1]\nfor i in range(99):\n  a = [a, a]\nreturn a", "", "steps"),
        ("return " + "(" * 500 + ")" * 500, "", "cannot be parsed"),
    ],
)
def test_code_past_a_limit_is_refused(body, functions, words, tmp_path, monkeypatch):
    monkeypatch.setattr(limits, "MAX_STEPS", 20_000)
    with pytest.raises(FormatError, match=f"model.pt.*({words})"):
        load(with_code(tmp_path, body, functions))


def test_the_command_follows_its_files(tmp_path):
    run = runs("python")[-1]
    np.savez(tmp_path / "in.npz", **run["inputs"])
    model = load(DATA / "python.pt")
    with pytest.raises(FormatError, match="optional input 'mask'"):
        Feeds().with_file(model.graph, tmp_path / "in.npz").samples(model)
    samples = chosen_feeds(model, [str(tmp_path / "in.npz")], {}).samples(model)
    assert_close(Session(model).run({name: each.array for name, each in samples.items()}), run["outputs"])


def test_an_optional_input_in_a_saved_dict_is_not_passed_over(tmp_path):
    run, model = runs("python")[-1], load(DATA / "python.pt")
    save(Model(None, {name: ArrayTensor.of(each) for name, each in run["inputs"].items()}), path := tmp_path / "in.pt")
    with pytest.raises(FormatError, match="optional input 'mask'"):
        Feeds().with_file(model.graph, path).samples(model)
    samples = chosen_feeds(model, [str(path)], {}).samples(model)
    assert_close(Session(model).run({name: each.array for name, each in samples.items()}), run["outputs"])


def test_a_mask_beside_tokens_is_taken_for_integers(tmp_path):
    body = "rows = torch.embedding(torch.ones([5, 2]), x)\nreturn torch.mul(rows, torch.unsqueeze(mask, -1))"
    graph = load(with_code(tmp_path, body, more=", mask: Tensor")).graph
    assert [str(graph.types[name]) for name in graph.inputs] == ["int64 ?×?"] * 2
