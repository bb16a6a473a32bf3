"""Parts that are cut out: they run in ONNX Runtime on their saved inputs, and an anonymous one gives nothing away."""

import shlex
import zipfile
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
import pytest
from click.testing import CliRunner
from faults import SCAN, write_network
from onnx import helper, numpy_helper

from netloupe.cli import main
from netloupe.engine import ArrayTensor, Control, Criteria, Key, Session, Side
from netloupe.engine.editing import InsertNode, RenameValue
from netloupe.io import load
from netloupe.io.comparing.references import Reference, compare_with
from netloupe.io.cutting import Part, save_part, smallest_part

DATA = Path(__file__).parents[1] / "data"


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_network("net.onnx")
    np.save("scan.npy", SCAN)


def cut(line, status=0):
    result = CliRunner().invoke(main, ["cut", *shlex.split(line)], catch_exceptions=False)
    assert result.exit_code == status, result.output
    return result.output


def replayed(name="part"):
    """The message, what ONNX Runtime gives for the saved inputs, and the saved outputs."""
    onnx.checker.check_model(f"{name}.onnx", full_check=True)
    session, expected = onnxruntime.InferenceSession(f"{name}.onnx"), dict(np.load(f"{name}.outputs.npz"))
    return onnx.load(f"{name}.onnx"), session.run(list(expected), dict(np.load(f"{name}.inputs.npz"))), expected


def assert_replays(name="part"):
    proto, found, expected = replayed(name)
    for ours, theirs in zip(expected.values(), found, strict=True):
        np.testing.assert_allclose(ours, theirs, atol=1e-4, rtol=1e-4)
    return proto


def test_a_part_between_two_values_has_its_own_weights_and_the_real_values():
    cut("net.onnx --from a1 --to a2 --to c2 --input scan.npy --out part.onnx")
    proto = assert_replays()
    assert [each.name for each in (*proto.graph.node, *proto.graph.initializer)] == [
        "dec.conv2",
        "dec.act",
        "dec.conv2.weight",
    ]
    whole = onnx.load("net.onnx")
    whole.graph.output.append(helper.make_empty_tensor_value_info("a1"))
    [real] = onnxruntime.InferenceSession(whole.SerializeToString()).run(["a1"], {"x": SCAN})
    np.testing.assert_allclose(np.load("part.inputs.npz")["a1"], real, atol=1e-4)


def test_without_inputs_there_is_only_the_model():
    cut("net.onnx --from c1 --to a1 --out part.onnx")
    onnx.checker.check_model("part.onnx", full_check=True)
    assert [each.name for each in Path().glob("part*")] == ["part.onnx"]


def test_nodes_of_an_edited_graph():
    RenameValue("a1", "features").apply(model := load("net.onnx"))
    InsertNode("c2", "Mul(2)").apply(model)
    save_part(Part.of_nodes(model, ["dec.conv2", "dec.conv2_Mul"], Session(model).start({"x": SCAN})), "part.onnx")
    proto = assert_replays()
    assert [each.op_type for each in proto.graph.node] == ["Conv", "Constant", "Mul"]
    assert [each.name for each in proto.graph.input] == ["features"]


@pytest.mark.parametrize("flag", ["", "--anonymous"])
def test_a_part_of_another_format(flag):
    graph = load(path := DATA / "tvm-json/relay_cnn3d/model.json").graph
    first, last = graph.nodes[0].outputs[0], graph.nodes[4].outputs[0]
    cut(f"'{path}' --from {first} --to {last} --seed 0 {flag} --out part.onnx")
    assert_replays()


@pytest.mark.parametrize(
    ("line", "words"),
    [
        ("--from a2 --to a1 --out part.onnx", "does not depend on 'a2'"),
        ("--from a1 --to a1 --out part.onnx", "empty"),
        ("--to a3 --out part.onnx", "no value 'a3'"),
        ("--to a1 --out net.onnx", "being read"),
        ("--to a1 --out part.npz", ".onnx"),
        ("--against net.onnx --input scan.npy --out part.onnx", "no divergence"),
        ("--out part.onnx", "one way"),
    ],
)
def test_a_refusal_writes_nothing(line, words):
    assert words in cut(f"net.onnx {line}", 2)
    assert sorted(each.name for each in Path().iterdir()) == ["net.onnx", "scan.npy"]


def test_a_divergence_from_another_model_comes_down_to_its_node():
    write_network("bad.onnx", "channel")
    cut("bad.onnx --against net.onnx --input scan.npy --out part.onnx")
    proto, [found], expected = replayed()
    assert [each.name for each in proto.graph.node] == ["dec.conv2"]
    np.testing.assert_allclose(found[:, 2], 1.2 * expected["c2"][:, 2], rtol=1e-3, atol=1e-4)


def test_an_overflow_in_float16_comes_down_to_its_node():
    write_network("hot.onnx", "overflow")
    assert "NaN or Inf" in cut("hot.onnx --precision float16 --input scan.npy --out part.onnx")
    assert [each.name for each in onnx.load("part.onnx").graph.node] == ["enc.conv1"]


def test_a_fault_that_needs_two_nodes_keeps_both_and_no_more():
    def side(run):
        """A runtime that fuses the norm with its activation wrongly, and shows only its outputs."""
        graph = run.graph
        is_fused = {"enc.norm", "enc.act"} <= graph.by_name.keys()
        wrong = {"a1": run.read(Key("a1"), ahead=True) * 1.5} if is_fused else {}
        values = Session(run.model).run({**run.given, **wrong})
        return Side("fuser", graph=graph, stored={name: ArrayTensor.of(each) for name, each in values.items()})

    reference = Reference("fuser", side, runs_parts=True)
    found = compare_with(Session(load("net.onnx")).start({"x": SCAN}), reference, Criteria(), Control())
    assert [each.name for each in smallest_part(found, reference).graph.nodes] == ["enc.norm", "enc.act"]


def test_a_model_that_onnx_runtime_cannot_load_comes_down_to_the_node_that_it_lacks():
    text = """<ir_version: 10, opset_import: ["": 21]> g (double[1,1,4,4] x) => (double[1,1,4,4] y)
        <double[1,1,1,1] w = {2}> { a = Abs(x)  b = Neg(a)  c = Conv(b, w)  d = Abs(c)  y = Neg(d) }"""
    onnx.save(onnx.parser.parse_model(text), "wide.onnx")
    assert "cannot load it" in cut("wide.onnx --against onnxruntime --out part.onnx")
    assert [each.op_type for each in onnx.load("part.onnx").graph.node] == ["Conv"]


SECRET = """<ir_version: 10, opset_import: ["": 21, "secret.domain": 1], producer_name: "secret", doc_string: "secret">
secret_graph (float[secret_n,4] secret_x, int64[2] secret_ids, bool secret_flag) => (float[?,?] secret_y) {
    [secret_a] secret_1 = MatMul(secret_x, secret_w)
    secret_k = Constant <value_floats = [0.12345, 0.23456, 0.34567, 0.45678]> ()
    secret_2 = secret.domain.secret_function(secret_1, secret_k)
    secret_s = Constant <value = int64[2] {-1, 2}> ()
    secret_3 = Reshape(secret_2, secret_s)
    secret_4 = Gather <axis = 0> (secret_3, secret_ids)
    secret_y = If(secret_flag) <
        then_branch = secret_then () => (float[?,?] secret_5) <float secret_c = {0.98765}> {
            secret_5 = Mul(secret_4, secret_c) },
        else_branch = secret_else () => (float[?,?] secret_6) { secret_6 = Neg(secret_4) }>
}
<domain: "secret.domain", opset_import: ["": 21]> secret_function (p, q) => (r) {
    secret_g = Constant <value = float {0.87654}> ()  secret_t = Add(p, q)  secret_u = Mul(secret_t, secret_g)
    secret_v = Constant <value = int64[2] {-1, 4}> ()  r = Reshape(secret_u, secret_v)
}"""


def test_an_anonymous_part_leaks_no_name_text_weight_constant_or_input():
    proto, generator = onnx.parser.parse_model(SECRET), np.random.default_rng(5)
    weight, x = generator.standard_normal((2, 4, 4)).astype("f")
    proto.graph.initializer.append(numpy_helper.from_array(weight, "secret_w"))
    helper.set_model_props(proto, {"secret": "secret"})
    graph = proto.graph
    for each in (graph, *graph.node, *graph.input, *graph.output, *graph.initializer):
        each.doc_string = "secret"
        each.metadata_props.add(key="secret", value="secret")
    graph.node[3].attribute[0].doc_string = graph.input[0].type.denotation = "secret"
    graph.node[0].attribute.append(helper.make_attribute("__secret", "secret"))
    onnx.save(proto, "secret.onnx")
    np.savez("fed.npz", secret_x=x, secret_ids=np.array([7, 5]), secret_flag=np.array(True))
    cut("secret.onnx --to secret_y --input fed.npz --anonymous --out part.onnx")
    assert_replays()
    written = Path("part.onnx").read_bytes()
    for name in ("part.inputs.npz", "part.outputs.npz"):
        with zipfile.ZipFile(name) as archive:
            written += Path(name).read_bytes() + b"".join(map(archive.read, archive.namelist()))
    numbers = np.float32([*weight.flat, *x.flat, 0.12345, 0.23456, 0.34567, 0.45678, 0.98765, 0.87654])
    assert b"secret" not in written and np.array([7, 5]).tobytes() not in written
    assert not [each for each in numbers if each.tobytes() in written]


def test_a_node_that_keeps_a_table_in_its_attributes_cannot_be_made_anonymous():
    text = """<ir_version: 10, opset_import: ["": 21, "ai.onnx.ml": 3]> g (float[1,2] x) => (float[1,2] y) {
        [scaler] y = ai.onnx.ml.Scaler <offset = [0.1, 0.2], scale = [3.0, 4.0]> (x) }"""
    onnx.save(onnx.parser.parse_model(text), "ml.onnx")
    assert "'scaler'" in cut("ml.onnx --to y --anonymous --out part.onnx", 2)
    assert not Path("part.onnx").exists()
