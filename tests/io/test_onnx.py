import os

import ml_dtypes
import numpy as np
import onnx
import onnxruntime
import pytest
from file_system import link_or_skip
from onnx import AttributeProto, TensorProto, helper, numpy_helper, parser

from netloupe.io import FormatError, load, save

X = np.float32([[1, -2, 3], [-4, 5, -6]])
HEADER = '<ir_version: 10, opset_import: ["": 21, "local": 1]>'
AFFINE = """g (float[N, 3] x, float[3] w) => (float[N, 3] y) <float[3] w = {1, 2, 3}> {
    half = Constant <value_float = 0.5> ()
    b = Constant <value = float[3] {10, 20, 30}> ()
    scaled = Mul(x, w)
    halved = Mul(scaled, half)
    y = Add(halved, b)
}"""
FUNCTIONS = """g (float[2, 3] x, bool c) => (float[2, 3] y, float[2, 3] z) {
    y = local.Twice <slope = 0.25> (x)
    z = If(c) <then_branch = a () => (float[2, 3] t) { t = local.Leak(y) },
               else_branch = b () => (float[2, 3] e) { e = Neg(x) }>
}
<domain: "local", opset_import: ["": 21, "local": 1]>
Twice <slope> (a) => (b) { x = local.Leak <alpha: float = @slope> (a)  b = local.Leak(x) }
<domain: "local", opset_import: ["": 21]>
Leak <alpha: float = 0.5> (a) => (b) {
    one = Constant <value_float = 1.0> ()
    y = Mul(a, one)
    b = LeakyRelu <alpha: float = @alpha> (y)
}
"""


def parsed(text=AFFINE):
    return parser.parse_model(HEADER + text)


@pytest.fixture
def written(tmp_path):
    def write(proto, **options):
        onnx.save(proto, tmp_path / "model.onnx", **options)
        return tmp_path / "model.onnx"

    return write


@pytest.fixture
def external(written):
    proto = parsed()
    proto.graph.initializer[0].CopyFrom(numpy_helper.from_array(np.float32([1, 2, 3]), "w"))
    return written(proto, save_as_external_data=True, location="weights.bin", size_threshold=0)


def in_onnxruntime(path, **inputs):
    return onnxruntime.InferenceSession(path).run(None, inputs)


def test_an_exported_model_gives_pytorchs_outputs_also_from_a_project(case, run, tmp_path):
    files = case("onnx/transformer_ts13")
    save(load(files.path), tmp_path / "project.sqlite")
    for path in (files.path, tmp_path / "project.sqlite"):
        outputs = run(load(path), files.arrays("inputs"))
        for name, want in files.arrays("outputs").items():
            np.testing.assert_allclose(outputs[name], want, atol=1e-4)


def test_inputs_weights_constants_and_names(written):
    model = load(written(parsed()))
    graph = model.graph
    assert (graph.inputs, graph.weights, graph.fixed) == (("x",), ("w", "half", "b"), {"half", "b"})
    assert graph.types["x"].shape == ("N", 3)
    assert model.tensors["half"].read() == 0.5
    assert [node.name for node in graph.nodes] == ["Constant_0", "Constant_1", "Mul_2", "Mul_3", "Add_4"]
    assert [len(node.lowering) for node in graph.nodes] == [0, 0, 1, 1, 1]


def test_scopes_of_both_pytorch_exporters(written):
    proto = parsed()
    old, new, dotted = proto.graph.node[2:]
    old.name, dotted.name = "/encoder/encoder.0/conv/Mul", "encoder.0.conv.add"
    new.metadata_props.add(key="pkg.torch.onnx.name_scopes", value="['', 'encoder', 'encoder.0.conv', 'mul']")
    assert {node.scope for node in load(written(proto)).graph.nodes[2:]} == {("encoder", "0", "conv")}


@pytest.mark.parametrize("condition", [True, False])
def test_functions_are_inlined_and_subgraphs_capture(written, run, condition):
    path, inputs = written(parsed(FUNCTIONS)), {"x": X, "c": np.array(condition)}
    model = load(path)
    call, branch = model.graph.nodes
    assert (call.op, set(branch.reads)) == ("Twice", {"c", "x", "y"})
    assert branch.subgraphs["then_branch"].inputs == ("y",)
    y = np.where(X > 0, X, X / 8)
    outputs = run(model, inputs)
    np.testing.assert_array_equal(outputs["y"], y)
    np.testing.assert_array_equal(outputs["z"], np.where(y > 0, y, y / 2) if condition else -X)


def test_a_function_that_calls_itself_is_a_problem(written):
    text = 'g (float x) => (float y) { y = local.F(x) } <domain: "local"> F (a) => (b) { b = local.F(a) }'
    assert "calls itself" in load(written(parsed(text))).graph.nodes[0].problem


@pytest.mark.parametrize("outside", [False, True], ids=["inline", "external"])
def test_every_element_type_survives_a_project_and_a_save(written, contents, tmp_path, outside):
    dtypes = sorted(map(helper.tensor_dtype_to_np_dtype, helper.get_all_tensor_dtypes()), key=str)
    arrays = {str(dtype): np.ones((3, 1)).astype(dtype) for dtype in dtypes if dtype.kind != "O"}
    arrays |= {"text": np.array(["é", ""], object), "nibbles": np.array([-8, 7, 3], ml_dtypes.int4)}
    proto = parsed()
    proto.graph.initializer.extend(numpy_helper.from_array(array, name) for name, array in arrays.items())
    model = load(written(proto, save_as_external_data=outside, size_threshold=0))
    for name, want in arrays.items():
        assert (model.tensors[name].dtype, model.tensors[name].read().tolist()) == (want.dtype, want.tolist())
    save(model, tmp_path / "project.sqlite")
    save(load(tmp_path / "project.sqlite"), tmp_path / "again.onnx")
    assert contents(load(tmp_path / "again.onnx")) == contents(model)


def test_a_save_without_edits_is_the_same_file(case, tmp_path):
    path = case("onnx/transformer_ts13").path
    save(load(path), tmp_path / "direct.onnx")
    save(load(path), tmp_path / "project.sqlite")
    save(load(tmp_path / "project.sqlite"), tmp_path / "through.onnx")
    assert (tmp_path / "direct.onnx").read_bytes() == (tmp_path / "through.onnx").read_bytes() == path.read_bytes()


def test_extreme_float_attributes_survive_a_project(written, tmp_path):
    proto, values = (
        parsed(),
        [float(np.finfo(np.float32).max), -np.inf, float(np.float32(1e-45)), float(np.float32(0.1))],
    )
    proto.graph.node[2].attribute.add(name="bounds", type=AttributeProto.FLOATS, floats=values)
    save(load(written(proto)), tmp_path / "project.sqlite")
    assert load(tmp_path / "project.sqlite").graph.nodes[2].attributes["bounds"] == tuple(values)


def test_edits_over_the_open_file_are_seen_by_onnxruntime(external):
    model = load(external)
    for name, value in {"w": np.float32([2, 2, 2]), "half": 4, "b": 1}.items():
        model.edit(name, value)
    save(model, external)
    np.testing.assert_array_equal(in_onnxruntime(external, x=X)[0], X * 8 + 1)
    assert model.history[0].tensors["w"].read().tolist() == [1, 2, 3]


def test_saving_a_copy_leaves_the_data_of_a_renamed_source_alone(external):
    save(load(external), external)
    model = load(backup := external.rename(external.with_name("backup.onnx")))
    model.edit("w", 0)
    save(model, external)
    assert [load(path).tensors["w"].read().tolist() for path in (backup, external)] == [[1, 2, 3], [0, 0, 0]]


def test_a_sparse_initializer_stays_sparse_until_it_is_edited(written, tmp_path):
    proto = parsed()
    del proto.graph.initializer[:], proto.graph.input[1]
    parts = numpy_helper.from_array(np.float32([7]), "w"), numpy_helper.from_array(np.int64([[2]]))
    proto.graph.sparse_initializer.append(helper.make_sparse_tensor(*parts, [3]))
    model, copy = load(written(proto)), tmp_path / "copy.onnx"
    assert (model.tensors["w"].encoding, model.tensors["w"].read().tolist()) == ("sparse", [0, 0, 7])
    save(model, copy)
    assert onnx.load(copy) == proto
    model.edit("w", 2, 0)
    save(model, copy)
    np.testing.assert_array_equal(in_onnxruntime(copy, x=X)[0], X * [1, 0, 3.5] + [10, 20, 30])


def test_large_tensors_move_to_a_data_file(case, monkeypatch, contents, tmp_path):
    monkeypatch.setattr("netloupe.io.formats.onnx.writing.INLINE_LIMIT", 0)
    model = load(case("onnx/transformer_ts13").path)
    assert [path.name for path in save(model, tmp_path / "big.onnx")] == ["big.onnx.data", "big.onnx"]
    onnx.checker.check_model(tmp_path / "big.onnx")
    assert contents(load(tmp_path / "big.onnx")) == contents(model)


@pytest.mark.parametrize("way", ["relative", "absolute", "link"])
def test_external_data_is_never_read_from_outside_the_folder(external, way):
    inner, proto = external.parent / "inner", onnx.load(external, load_external_data=False)
    inner.mkdir()
    data = external.with_name("weights.bin")
    if way == "link":
        link_or_skip(inner / "link.bin", data)
    location = {"relative": "../weights.bin", "absolute": str(data), "link": "link.bin"}[way]
    proto.graph.initializer[0].external_data[0].value = location
    (inner / "model.onnx").write_bytes(proto.SerializeToString())
    with pytest.raises(FormatError, match="outside its folder"):
        load(inner / "model.onnx")


@pytest.mark.skipif(os.name == "nt", reason="Windows lets nobody shorten a mapped file")
def test_a_data_file_that_is_shortened_while_open_is_noticed(external, monkeypatch):
    small = load(external)
    monkeypatch.setattr("netloupe.io.binary.files.SMALLEST_MAPPED", 1)
    model, before = load(external), small.tensors["w"].read().copy()
    external.with_name("weights.bin").write_bytes(b"1234")
    with pytest.raises(FormatError, match="has changed the file"):
        model.tensors["w"].read()
    np.testing.assert_array_equal(small.tensors["w"].read(), before)


def test_a_short_or_missing_data_file_is_named(external):
    external.with_name("weights.bin").write_bytes(b"1234")
    with pytest.raises(FormatError, match=r"weights\.bin: tensor 'w' lies beyond the end"):
        load(external)
    external.with_name("weights.bin").unlink()
    with pytest.raises(FormatError, match=r"'weights\.bin' is missing"):
        load(external)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda graph: graph.node[2].input.append("ghost"), "node 'Mul_2' reads 'ghost'"),
        (lambda graph: graph.node[2].input.append("y"), "cycle"),
        (lambda graph: graph.initializer[0].dims.append(1 << 30), "tensor 'w' does not fit its shape"),
        (
            lambda graph: graph.initializer.append(TensorProto(name="odd", data_type=99)),
            "'odd' has the unknown element",
        ),
    ],
)
def test_a_broken_model_is_refused_by_name(written, change, message):
    proto = parsed()
    change(proto.graph)
    with pytest.raises(FormatError, match=rf"model\.onnx: .*{message}"):
        load(written(proto))


def test_weights_from_another_file_replace_those_of_the_same_name(written, checkpoint, tmp_path):
    path = written(parsed())
    model = load(path, checkpoint({"w": np.float16([2, 4, 6]), "half": np.float32([1]), "spare": np.float32([0])}))
    assert list(model.tensors) == ["w", "half", "b"]
    assert [name for note in model.notes for name in ("'spare'", "'w'") if name in note] == [
        "'spare'",
        "'w'",
    ]
    save(model, tmp_path / "bound.onnx")
    np.testing.assert_array_equal(in_onnxruntime(tmp_path / "bound.onnx", x=X)[0], X * [2, 4, 6] + [10, 20, 30])
    with pytest.raises(FormatError, match=r"weights\.ckpt: tensor 'w' is 2, but the model needs 3"):
        load(path, checkpoint({"w": np.float32([1, 2])}))
    with pytest.raises(FormatError, match="none of its tensors"):
        load(path, checkpoint({"other": np.float32([1, 2, 3])}))


def test_large_inline_tensors_are_read_and_written_back_whole(tmp_path):
    arrays = {"large": np.arange(50_000, dtype=np.float32).reshape(250, 200), "small": np.ones(200, np.float32)}
    initializers = [onnx.numpy_helper.from_array(array, name) for name, array in arrays.items()]
    initializers[0].doc_string = "follows the payload on the wire"
    output = onnx.helper.make_empty_tensor_value_info("y")
    graph = onnx.helper.make_graph([onnx.helper.make_node("Add", list(arrays), ["y"])], "g", [], [output], initializers)
    source = onnx.helper.make_model(graph, doc_string="precedes the graph").SerializeToString()
    (tmp_path / "a.onnx").write_bytes(source)
    model = load(tmp_path / "a.onnx")
    (tmp_path / "a.onnx").write_bytes(source[:100_000])
    np.testing.assert_array_equal(model.tensors["large"].read(), arrays["large"])
    save(model, tmp_path / "b.onnx")
    assert (tmp_path / "b.onnx").read_bytes() == source
    with pytest.raises(FormatError, match="cut off"):
        load(tmp_path / "a.onnx")
