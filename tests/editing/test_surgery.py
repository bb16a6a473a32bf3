"""The edits of a graph against ONNX Runtime, which runs a message that the test edits by hand."""

import json
import shlex
import shutil
from copy import deepcopy
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
import pytest
from click.testing import CliRunner
from faults import SCAN, write_network
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from onnx import helper, numpy_helper

from netloupe.cli import main
from netloupe.engine import Control, Criteria, EditError, Session
from netloupe.engine.debugging.session import DebugSession, UpdateSettings
from netloupe.engine.editing import (
    AddOutput,
    DropOutput,
    DropUnused,
    InsertNode,
    Reconnect,
    RemoveNode,
    RenameValue,
    ReplaceOperator,
    SetAttribute,
    SetDim,
    apply_together,
)
from netloupe.engine.model.outline import outline_of
from netloupe.engine.surgery.applying import held_size
from netloupe.engine.surgery.storing import KINDS, from_json, to_json
from netloupe.io import FormatError, load, save
from netloupe.io.comparing.references import Reference, compare_with
from netloupe.resources import EXAMPLE

pytestmark = pytest.mark.filterwarnings("ignore:Left out", "ignore:A JSON graph numbers")
DATA = Path(__file__).parents[1] / "data"
TEXT = """<ir_version: 10, opset_import: ["": 21]> g (float[2,2,6,6] x) => (float[2,3,3,3] y) {
    [conv] a = Conv <pads = [1, 1, 1, 1]> (x, w, b)
    [act] c = LeakyRelu <alpha = 0.2> (a)
    [mix] d = Conv(c, v)
    [sum] e = Add(d, a)
    [pool] f = MaxPool <kernel_shape = [2, 2], strides = [2, 2]> (e)
    [spare] s = Sigmoid(c)
    [soft] y = Softmax <axis = 1> (f)
}"""
OPERATORS = {
    "Relu": ("Relu", [], {}),
    "Tanh": ("Tanh", [], {}),
    "LeakyRelu(alpha=0.3)": ("LeakyRelu", [], {"alpha": 0.3}),
    "Mul(0.5)": ("Mul", [0.5], {}),
    "Clip(min=-1, max=0.25)": ("Clip", [-1, 0.25], {}),
    "Transpose(perm=[0, 1, 3, 2])": ("Transpose", [], {"perm": [0, 1, 3, 2]}),
}
ATTRIBUTES = {
    "LeakyRelu": ("alpha", [0.5, -1.0]),
    "Softmax": ("axis", [0, 2, 7]),
    "MaxPool": ("strides", [[1, 1], [3, 3]]),
}
ATTRIBUTES |= {"Conv": ("pads", [[0, 0, 0, 0], [1, 1, 1, 1], [1, 1]])}


def small_model():
    proto, generator = onnx.parser.parse_model(TEXT), np.random.default_rng(0)
    for name, shape in {"w": (3, 2, 3, 3), "b": (3,), "v": (3, 3, 1, 1)}.items():
        proto.graph.initializer.append(numpy_helper.from_array(generator.normal(0, 0.4, shape).astype("f"), name))
    return onnx.shape_inference.infer_shapes(proto)


def by_runtime(model, arrays):
    options = onnxruntime.SessionOptions()
    options.log_severity_level, options.intra_op_num_threads = 4, 1
    session = onnxruntime.InferenceSession(model, options)
    names = [each.name for each in session.get_inputs()]
    return session.run(None, dict(zip(names, arrays, strict=False)))


class Twin:
    """The same edits, made naively. It keeps its own names, and `of` has them by Netloupe's."""

    def __init__(self, proto):
        self.nodes = {node.name: deepcopy(node) for node in proto.graph.node}
        self.weights, self.outputs, self.shape, self.made = list(proto.graph.initializer), ["y"], [2, 2, 6, 6], 0

    def fresh(self):
        self.made += 1
        return f"twin{self.made}"

    def redirect(self, old, new, nodes):
        for node in nodes:
            node.input[:] = [new if name == old else name for name in node.input]

    def make(self, text, first, result):
        op, numbers, attributes = OPERATORS[text]
        self.weights += (constants := [numpy_helper.from_array(np.float32(each), self.fresh()) for each in numbers])
        return helper.make_node(op, [first, *(each.name for each in constants)], [result], **attributes)

    def run(self, x):
        """Every node, whether or not an output depends on it."""
        nodes = list(self.nodes.values())
        nodes += [helper.make_node("Identity", [name], [f"out{n}"]) for n, name in enumerate(self.outputs)]
        ends = [*(f"out{n}" for n in range(len(self.outputs))), *(node.output[0] for node in self.nodes.values())]
        inputs = [helper.make_tensor_value_info("x", onnx.TensorProto.FLOAT, x.shape)]
        graph = helper.make_graph(
            nodes, "g", inputs, list(map(helper.make_empty_tensor_value_info, ends)), self.weights
        )
        model = helper.make_model(graph, ir_version=10, opset_imports=[helper.make_opsetid("", 21)])
        return by_runtime(model.SerializeToString(), [x])[: len(self.outputs)]


def drawn_edit(data, graph, twin):
    """An edit, which is made on the twin at once; and the key under which the twin has a node that it adds."""
    name = data.draw(st.sampled_from(sorted(twin.nodes)))
    node, own = graph.by_name[name], twin.nodes[name]
    other = data.draw(st.sampled_from(sorted(twin.nodes)))
    operator = data.draw(st.sampled_from(sorted(OPERATORS)))
    match data.draw(st.sampled_from(sorted(KINDS.keys() - {"declare_input"}))):
        case "remove_node" if len(twin.nodes) > 2:
            del twin.nodes[name]
            twin.redirect(own.output[0], own.input[0], twin.nodes.values())
            twin.outputs = [own.input[0] if each == own.output[0] else each for each in twin.outputs]
            return RemoveNode(name)
        case "insert_node" if data.draw(st.booleans()):
            twin.redirect(old := own.input[0], new := twin.fresh(), [own])
            twin.nodes[""] = twin.make(operator, old, new)
            return InsertNode(node.inputs[0], operator, name)
        case "insert_node":
            twin.redirect(own.output[0], new := twin.fresh(), twin.nodes.values())
            twin.outputs = [new if each == own.output[0] else each for each in twin.outputs]
            twin.nodes[""] = twin.make(operator, own.output[0], new)
            return InsertNode(node.outputs[0], operator)
        case "replace_operator":
            twin.nodes[name] = twin.make(operator, own.input[0], own.output[0])
            return ReplaceOperator(name, operator)
        case "set_attribute" if node.op in ATTRIBUTES:
            key, value = ATTRIBUTES[node.op][0], data.draw(st.sampled_from(ATTRIBUTES[node.op][1]))
            kept = [deepcopy(each) for each in own.attribute if each.name != key]
            own.ClearField("attribute")
            own.attribute.extend([*kept, helper.make_attribute(key, value)])
            return SetAttribute(name, key, value)
        case "reconnect":
            own.input[0] = twin.nodes[other].output[0]
            return Reconnect(name, 0, graph.by_name[other].outputs[0])
        case "add_output" if node.outputs[0] not in graph.outputs:
            twin.outputs.append(own.output[0])
            return AddOutput(node.outputs[0])
        case "drop_output" if len(twin.outputs) > 1:
            del twin.outputs[place := data.draw(st.integers(0, len(twin.outputs) - 1))]
            return DropOutput(list(graph.outputs)[place])
        case "set_dim":
            size = data.draw(st.sampled_from([1, 3, "batch"]))
            twin.shape[0] = 4 if size == "batch" else size
            return SetDim(graph.inputs[0], 0, size)
        case "drop_unused":
            count, used = len(twin.nodes), set(twin.outputs)
            for _ in range(count):
                used.update(name for each in twin.nodes.values() if each.output[0] in used for name in each.input)
            kept = {key: each for key, each in twin.nodes.items() if each.output[0] in used}
            if 0 < len(kept) < count:
                twin.nodes = kept
                return DropUnused()
    return RenameValue(data.draw(st.sampled_from([*graph.inputs, *graph.outputs, node.outputs[0]])), f"{twin.fresh()}!")


def assert_like(found, expected):
    for ours, theirs in zip(found, expected, strict=True):
        assert ours.shape == theirs.shape
        np.testing.assert_allclose(ours, theirs, atol=2e-4, rtol=1e-4)


def by_netloupe(model, x):
    return Session(model, threads=1).run({model.graph.inputs[0]: x}).values()


@settings(
    max_examples=15, deadline=None, derandomize=True, phases=["generate"], suppress_health_check=list(HealthCheck)
)
@given(data=st.data())
def test_random_edits_undone_saved_and_reopened_agree_with_onnx_runtime(tmp_path_factory, data):
    folder = tmp_path_factory.mktemp("surgery")
    onnx.save(proto := small_model(), folder / "start.onnx")
    model, twins = load(folder / "start.onnx"), [Twin(proto)]
    for number in range(8):
        if model.can_undo and data.draw(st.integers(0, 5)) == 5:
            model.undo()
            twins.pop()
        twin, before = deepcopy(twins[-1]), model.revision
        edit = drawn_edit(data, model.graph, twin)
        x = np.random.default_rng(number).standard_normal(twin.shape).astype("f")
        try:
            expected = twin.run(x)
        except Exception:  # The runtime's errors share no class.
            with pytest.raises(EditError):
                edit.apply(model)
            assert model.revision is before
            continue
        edit.apply(model)
        if "" in twin.nodes:
            [name] = [each.name for each in model.graph.nodes if each.name not in twin.nodes and each.op != "Constant"]
            twin.nodes[name] = twin.nodes.pop("")
        twins.append(twin)
        assert_like(by_netloupe(model, x), expected)
        suffix = data.draw(st.sampled_from(["", ".onnx", ".sqlite", ".json"]))
        if suffix:
            save(model, path := folder / f"{number}{suffix}")
            assert_like(by_netloupe(again := load(path), x), expected)
        if suffix == ".onnx":
            onnx.checker.check_model(path, full_check=True)
            assert_like(by_runtime(path, [x]), expected)
        elif suffix == ".sqlite":
            assert again.graph.edits == model.graph.edits
            model, twins = again, [twin]


@pytest.fixture
def model(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    onnx.save(small_model(), "net.onnx")
    return load("net.onnx")


@pytest.mark.parametrize(
    ("edit", "words"),
    [
        (RemoveNode("conv"), r"'mix' \(Conv\) would not fit: its weight is for 3 channels, not 2"),
        (Reconnect("act", 0, "e"), "would make a cycle"),
        (InsertNode("a", "Add(e)"), "cycle"),
        (Reconnect("sum", 1, "x"), "'sum'.*would not fit"),
        (Reconnect("sum", 5, "x"), "has 2 inputs"),
        (InsertNode("a", "Rleu"), "Did you mean 'Relu'"),
        (InsertNode("a", "Relu", "pool"), "no edge"),
        (InsertNode("a", "Add"), "would not fit"),
        (InsertNode("a", "Cast(to=int64)"), "would not fit"),
        (InsertNode("a", "Mul(__import__('os'))"), "is no operator"),
        (InsertNode("a", "Mul([[1], [2, 3]])"), "neither"),
        (ReplaceOperator("act", "Elu(beta=1)"), "no attribute 'beta'"),
        (SetAttribute("act", "alpha", "much"), "is a number"),
        (SetAttribute("conv", "auto_pad", "SAME"), "cannot be 'SAME'"),
        (SetAttribute("conv", "group", 2), "would not fit"),
        (SetAttribute("pool", "kernel_shape", [9, 9]), "would not fit"),
        (SetAttribute("pool", "kernel_shape", None), "kernel_shape"),
        (AddOutput("y"), "already"),
        (DropOutput("y"), "only output"),
        (SetDim("x", 1, 5), "for 2 channels, not 5"),
        (SetDim("x", 4, 1), "no axis 4"),
        (SetDim("x", 0, 0), "from 1 up"),
    ],
    ids=str,
)
def test_a_refusal_gives_the_reason_and_changes_nothing(model, edit, words):
    with pytest.raises(EditError, match=words):
        edit.apply(model)
    assert not model.modified and not model.can_redo


def test_onnx_keeps_all_that_was_not_edited(model):
    proto = small_model()
    helper.set_model_props(proto, {"licence": "kept"})
    for each in (
        proto,
        proto.graph,
        *proto.graph.node,
        *proto.graph.value_info,
        *proto.graph.input,
        *proto.graph.output,
    ):
        each.doc_string = "kept"
    for each in (*proto.graph.input, *proto.graph.value_info, *proto.graph.output):
        each.type.tensor_type.shape.dim[0].dim_param, each.type.tensor_type.shape.dim[0].denotation = "n", "DATA_BATCH"
    onnx.save(proto, "net.onnx")
    SetAttribute("act", "alpha", 0.5).apply(model := load("net.onnx"))
    save(model, "out.onnx")
    proto.graph.node[1].attribute[0].f = 0.5
    assert onnx.load("out.onnx") == proto


@pytest.mark.parametrize(("operator", "sizes"), [("Tanh", (2, 3)), ("Transpose", (0, 0))])
def test_what_follows_a_private_operator_keeps_its_shape_only_if_that_gets_the_same(tmp_path, operator, sizes):
    text = """<ir_version: 10, opset_import: ["": 21, "acme": 1]> g (float[2,3] x) => (float[2,3] y) {
        [act] a = Relu(x)  b = acme.Magic(a)  y = Neg(b) }"""
    onnx.save(onnx.parser.parse_model(text), tmp_path / "net.onnx")
    ReplaceOperator("act", operator).apply(model := load(tmp_path / "net.onnx"))
    save(model, tmp_path / "out.onnx")
    onnx.checker.check_model(written := onnx.load(tmp_path / "out.onnx"), full_check=True)
    assert tuple(each.dim_value for each in written.graph.output[0].type.tensor_type.shape.dim) == sizes


def test_an_output_behind_a_computed_reshape_follows_a_size_that_is_fixed(tmp_path):
    text = """<ir_version: 10, opset_import: ["": 21]> g (float[n,m,4] x) => (float[n,m,4] y) {
        s = Shape(x)  a = Relu(x)  y = Reshape(a, s) }"""
    onnx.save(onnx.parser.parse_model(text), tmp_path / "net.onnx")
    SetDim("x", 0, 5).apply(model := load(tmp_path / "net.onnx"))
    save(model, tmp_path / "out.onnx")
    assert onnxruntime.InferenceSession(tmp_path / "out.onnx").get_outputs()[0].shape == [5, "m", 4]


def test_a_misfit_behind_a_computed_reshape_is_found_and_a_held_size_is_told(tmp_path):
    text = """<ir_version: 10, opset_import: ["": 21]> g (float[n,m,4] x) => (float[n,m,4] y, float[8] z) {
        s = Shape(x)  [act] a = Relu(x)  [back] b = Reshape(a, s)  y = Add(b, x)
        flat = Constant <value = int64[1] {8}> ()  [flatten] z = Reshape(x, flat)
    }"""
    onnx.save(onnx.parser.parse_model(text), tmp_path / "net.onnx")
    with pytest.raises(EditError, match="'back'"):
        ReplaceOperator("act", "ReduceMax(axes=[2])").apply(model := load(tmp_path / "net.onnx"))
    assert "'flatten'" in held_size(model)


def test_the_steps_taken_are_brought_up_to_date_without_taking_those_before_the_edit_again(tmp_path):
    old = DebugSession(Session(model := load(write_network(tmp_path / "net.onnx"))))
    old.start({"x": SCAN})
    old.move(lambda run: len(run.steps), (), Control())
    before = old.run.value("y")
    InsertNode("c2", "Mul(2)").apply(model)
    (new := DebugSession(Session(model))).start({"x": SCAN})
    [change] = new.take_over(old, UpdateSettings(), Control()).outputs
    assert new.run.next_step is None and new.run.records[3] is old.run.records[3]
    np.testing.assert_allclose(new.run.value("y"), 2 * before, rtol=1e-5)
    assert change.difference.largest == pytest.approx(abs(before).max())


@pytest.mark.parametrize(
    "edit", [InsertNode("a1", "Mul(2)"), InsertNode("a1", "Tanh", "dec.conv2"), RemoveNode("enc.act")], ids=str
)
def test_the_groups_that_are_kept_through_an_edit_are_those_found_anew(tmp_path, edit):
    before = outline_of((model := load(write_network(tmp_path / "net.onnx"))).graph)
    edit.apply(model)
    kept, anew = before.after_edit(model.graph), outline_of(model.graph)
    assert (kept.nodes, kept.hosts) == (anew.nodes, anew.hosts)
    assert [(each.path, each.nodes) for each in kept.groups] == [(each.path, each.nodes) for each in anew.groups] != []


def test_a_comparison_with_the_saved_graph_lists_the_edits(model):
    apply_together(
        model, [SetAttribute("act", "alpha", 0.5), RemoveNode("spare"), InsertNode("d", "Relu"), AddOutput("f")]
    )
    RenameValue("x", "picture").apply(model)
    run = Session(model).start({"picture": np.ones((2, 2, 6, 6), "f")})
    found = compare_with(run, Reference.of_saved_model("saved", model), Criteria(), Control())
    assert {each.node: each.what for each in found.nodes} == {
        "act": "has alpha 0.5, and had 0.2",
        "mix_Relu": "is a new Relu",
        "sum": "reads 'mix_Relu_output' in place of 'd'",
        "spare": "(Sigmoid) was removed",
        "picture": "was called 'x'",
        "f": "was added",
    }


@pytest.mark.parametrize("case", ["relay_cnn3d", "relax_unet3d", "relay_ndhwc"])
def test_a_json_graph_keeps_its_encoding_and_takes_edits_in_its_own_terms(tmp_path, case):
    shutil.copytree(DATA / "tvm-json" / case, tmp_path, dirs_exist_ok=True)
    model, text = load(path := tmp_path / "model.json"), (tmp_path / "model.json").read_text()
    graph = model.graph
    x = np.random.default_rng(0).standard_normal(graph.types[graph.inputs[0]].shape).astype("f")
    first = graph.nodes[0]
    InsertNode(first.outputs[0], "nn.leaky_relu(alpha=0.5)").apply(model)
    SetAttribute(f"{first.name}_leaky_relu", "alpha", 0.25).apply(model)
    InsertNode(graph.inputs[0], "Mul(3)").apply(model)
    save(model, tmp_path / "out.onnx")
    save(model, path)
    assert_like(by_netloupe(load(path), x), by_runtime(tmp_path / "out.onnx", [x]))
    [new] = [each for each in json.loads(path.read_text())["nodes"] if "0.25" in json.dumps(each)]
    assert new["attrs"]["alpha"] == ([["0.25"]] if case.startswith("relay") else 0.25)
    model.go_to(model.opened)
    save(model, path, overwrite=True)
    assert path.read_text() == text


def test_the_example_takes_other_sizes_and_attributes_as_json(tmp_path):
    model = load(EXAMPLE.graph, weights=EXAMPLE.weights)
    apply_together(model, [SetDim("scan", axis, 8) for axis in (2, 3, 4)])
    SetAttribute("encoder.0.act1", "alpha", 0.3).apply(model)
    for name in ("out.json", "out.onnx"):
        save(model, tmp_path / name)
    x = np.random.default_rng(0).standard_normal((1, 1, 8, 8, 8)).astype("f")
    assert_like(by_netloupe(load(tmp_path / "out.json"), x), by_runtime(tmp_path / "out.onnx", [x]))


def test_a_json_graph_names_the_node_that_it_cannot_hold(model):
    ReplaceOperator("act", "Erf").apply(model)
    with pytest.raises(FormatError, match=r"'act' \(Erf\)"):
        save(model, "out.json")
    assert [each.name for each in Path().iterdir()] == ["net.onnx"]


def test_the_stored_form_of_every_edit_stays(model):
    stored = json.loads((DATA / "projects/graph_edits.json").read_text())
    apply_together(model, edits := list(map(from_json, stored)))
    assert json.loads(json.dumps(list(map(to_json, model.graph.edits)))) == stored
    assert {each.word for each in edits} == KINDS.keys() - {"declare_input"}
    with pytest.raises(ValueError, match="no graph edit"):
        from_json({**stored[0], "name": 3})


def test_the_command_has_them_all(model):
    np.save("x.npy", x := np.ones((2, 2, 6, 6), "f"))
    line = """edit net.onnx --insert-node 'a->sum=Clip(0, 1)' --replace-op act=Elu --set-attr pool:strides=[1,1]
        --reconnect mix:0=s --add-output f --drop-output y --drop-unused --set-dim x:0=n --input x.npy --out out.onnx"""
    result = CliRunner().invoke(main, shlex.split(line), catch_exceptions=False)
    assert result.exit_code == 0, result.output
    onnx.checker.check_model(written := onnx.load("out.onnx"), full_check=True)
    assert [each.op_type for each in written.graph.node if each.op_type != "Constant"] == [
        *("Conv", "Elu", "Clip", "Sigmoid", "Conv", "Add", "MaxPool")
    ]
    assert by_runtime("out.onnx", [x[:1]])[0].shape == (1, 3, 5, 5)
    result = CliRunner().invoke(main, shlex.split("edit net.onnx --remove-node soft --input x.npy --out two.onnx"))
    assert "The output 'y' changed by up to" in result.output
    assert CliRunner().invoke(main, shlex.split("edit net.onnx --set-dim x=3 --out bad.onnx")).exit_code == 2
