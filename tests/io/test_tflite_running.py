"""TFLite's operators: against LiteRT's stored answers, against NumPy, and against the same network as ONNX."""

from collections import Counter

import numpy as np
import onnxruntime
import pytest
from building import normal
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image
from tflite_files import File, mobile_net, unet

from netloupe.engine import NodeError, Objective, Session
from netloupe.engine.comparing.account import account
from netloupe.engine.comparing.comparison import compare
from netloupe.engine.comparing.sides import Side
from netloupe.engine.debugging.scores import ranked
from netloupe.engine.objectives.activations import final_activation
from netloupe.engine.viewing.channels import filter_axes
from netloupe.io import FormatError, load, save
from netloupe.io.inputs.feeds import Feeds, Source
from netloupe.io.inputs.preparation import Preparation
from netloupe.io.loading.picking import keys_on_offer


def run(file, folder, *inputs):
    model = load(file.write(folder / "model.tflite"))
    return next(iter(Session(model, 1).run(dict(zip(model.graph.inputs, inputs, strict=True))).values()))


def scales(scale, zero=0):
    return {"quantization": {"scale": np.ravel(scale), "zero_point": np.full(np.size(scale), zero)}}


@pytest.mark.parametrize("name", ["mobilenet_int8", "lstm_while", "lstm_fused", "shaping", "unet3d"])
def test_it_and_its_export_give_what_litert_gave(name, case, tmp_path):
    model, inputs = load((sample := case(f"tflite/{name}")).path), sample.arrays("inputs")
    runtime = onnxruntime.InferenceSession(save(model, tmp_path / "model.onnx")[0])
    for got in (Session(model, 1).run(inputs), dict(zip(model.graph.outputs, runtime.run(None, inputs), strict=True))):
        for output, want in sample.arrays("outputs").items():
            np.testing.assert_allclose(got[output], want, atol=2 if want.dtype == np.int8 else 1e-4)


def test_gradients_are_tensorflows(case):
    sample = case("tflite/unet3d")
    got = Session(load(sample.path), 1).gradients(sample.arrays("inputs"), sample.arrays("targets"), loss="mse")
    for name, want in sample.arrays("grads").items():
        np.testing.assert_allclose(got[name], want, atol=1e-3 * abs(want).max())


@pytest.mark.parametrize("name", ["lstm_while", "lstm_fused"])
def test_gradients_pass_through_the_turns(name, case):
    model, inputs = load((sample := case(f"tflite/{name}")).path), sample.arrays("inputs")
    (output,), weight = model.graph.outputs, max(model.tensors, key=lambda each: model.tensors[each].size)
    slope, start, losses = (
        Session(model, 1).gradients(inputs, [Objective(output)])[weight],
        model.tensors[weight].read(),
        [],
    )
    for step in (1e-2, -1e-2):
        model.edit(weight, start + step * slope / np.linalg.norm(slope))
        losses.append(np.square(Session(model, 1).run(inputs)[output], dtype=float).mean())
    assert (losses[0] - losses[1]) / 2e-2 == pytest.approx(np.linalg.norm(slope), rel=0.02)


def test_a_key_picks_a_signature_and_a_project_keeps_it(case, tmp_path):
    arrays = (sample := case("tflite/signatures")).arrays("signatures")
    keys = keys_on_offer(load(sample.path))
    assert sorted(keys) == ["autoencode", "decode", "encode"]
    for key in keys:
        model = load(save(load(sample.path, key=key), tmp_path / f"{key}.sqlite")[0])
        got = Session(model, 1).run({name: arrays[f"{key}/inputs/{name}"] for name in model.graph.inputs})
        for name, array in got.items():
            np.testing.assert_allclose(array, arrays[f"{key}/outputs/{name}"], atol=1e-5)
    with pytest.raises(FormatError, match="no signature 'other'"):
        load(sample.path, key="other")


def test_a_run_stops_at_a_custom_operator(case):
    model = load(case("tflite/custom_op").path)
    (name,) = model.graph.inputs
    with pytest.raises(NodeError, match="'MaxPool3D' is a custom operator"):
        Session(model, 1).run({name: normal(*(size or 1 for size in model.graph.types[name].shape))})


bounds = st.none() | st.integers(-3, 3)
items = st.none() | st.integers(-3, 2) | st.builds(slice, bounds, bounds, st.sampled_from([1, 2, -1]))


@settings(max_examples=25, deadline=None, derandomize=True, database=None)
@given(st.lists(items, min_size=1, max_size=3), st.none() | st.integers(0, 3))
def test_a_strided_slice_is_pythons(tmp_path_factory, index, dots):
    index = index if dots is None else [*index[:dots], ..., *index[dots:]]
    parts = [each if isinstance(each, slice) else slice(each if isinstance(each, int) else 0, 0, 1) for each in index]
    flags = {
        "begin": [each.start is None for each in parts],
        "end": [each.stop is None for each in parts],
        "ellipsis": [each is ... for each in index],
        "new_axis": [each is None for each in index],
        "shrink_axis": [isinstance(each, int) for each in index],
    }
    masks = {f"{name}_mask": sum(flag << bit for bit, flag in enumerate(each)) for name, each in flags.items()}
    graph, x = (file := File()).subgraph(), normal(3, 4, 5, 3)
    operands = [[getattr(each, field) or 0 for each in parts] for field in ("start", "stop", "step")]
    graph("STRIDED_SLICE", [graph.input(x.shape), *operands], x[*index].shape, "StridedSlice", **masks)
    np.testing.assert_array_equal(run(file, tmp_path_factory.mktemp("slice"), x), x[*index], strict=True)


def test_an_offset_counts_from_the_begin(tmp_path):
    graph = (file := File()).subgraph()
    graph("STRIDED_SLICE", [graph.input([6]), [2], [3], [1]], [3], "StridedSlice", offset=True)
    assert run(file, tmp_path, np.arange(6)).tolist() == [2, 3, 4]


def test_ties_round_away_from_zero(tmp_path):
    graph = (file := File()).subgraph()
    graph("QUANTIZE", [graph.input([5])], graph.tensor([5], "int8", **scales(0.5, 3)))
    assert run(file, tmp_path, [0.25, -0.25, 1.25, -1.25, 99]).tolist() == [4, 2, 6, 0, 127]
    graph, fields = (file := File()).subgraph(), scales(0.37, -100)
    x, y = graph.input([1, 1, 4, 1], "int8", **fields), graph.tensor([1, 1, 2, 1], "int8", **fields)
    graph("AVERAGE_POOL_2D", [x], y, "Pool2D", stride_w=2, stride_h=1, filter_width=2, filter_height=1)
    assert run(file, tmp_path, np.int8([-4, -5, 4, 5]).reshape(1, 1, 4, 1)).ravel().tolist() == [-5, 5]


@pytest.mark.parametrize(("flag", "want"), [(True, [2, 4]), (False, [-1, -2])])
def test_if_runs_one_subgraph(flag, want, tmp_path):
    file = File()
    main, then, otherwise = (file.subgraph() for _ in range(3))
    main("IF", [main.input([1], "bool"), main.input([2])], [2], "If", then_subgraph_index=1, else_subgraph_index=2)
    then("MUL", [then.input([2]), np.float32([2, 2])], [2])
    otherwise("NEG", [otherwise.input([2])], [2])
    assert run(file, tmp_path, [flag], [1, 2]).tolist() == want


def test_a_subgraph_that_calls_itself_is_refused(tmp_path):
    graph = (file := File()).subgraph()
    graph("WHILE", [graph.input([1])], [1], "While")
    with pytest.raises(FormatError, match="call themselves"):
        load(file.write(tmp_path / "model.tflite"))


def test_an_lstm_with_peepholes_norms_a_projection_and_no_input_gate(tmp_path):
    shapes = [(4, 3)] * 3 + [(4, 2)] * 3 + [(4,)] * 8 + [(2, 4), (2,)]
    arrays, x = [normal(*shape, seed=seed) for seed, shape in enumerate(shapes)], normal(5, 2, 3)
    w, r, peep, bias, norm, projection = (arrays[a:b] for a, b in ((0, 3), (3, 6), (6, 8), (8, 11), (11, 14), (14, 16)))
    graph = (file := File()).subgraph()
    states = [graph.tensor((2, size), is_variable=True) for size in (2, 4)]
    operands = [graph.input(x.shape), -1, *w, -1, *r, -1, *peep, -1, *bias, *projection, *states, -1, *norm]
    options = {"fused_activation_function": "TANH", "cell_clip": 0.5, "proj_clip": 0.9, "time_major": True}
    graph("UNIDIRECTIONAL_SEQUENCE_LSTM", operands, (5, 2, 2), "UnidirectionalSequenceLSTM", **options)

    def gate(n, more):
        y = step @ w[n].T + h @ r[n].T + more
        return (y - y.mean(1, keepdims=True)) / y.std(1, keepdims=True) * norm[n] + bias[n]

    h, c = np.zeros((2, 2)), np.zeros((2, 4))
    for step, got in zip(x, run(file, tmp_path, x), strict=True):  # noqa: B007
        forget = 1 / (1 + np.exp(-gate(0, c * peep[0])))
        c = (forget * c + (1 - forget) * np.tanh(gate(1, 0))).clip(-0.5, 0.5)
        h = (np.tanh(c) / (1 + np.exp(-gate(2, c * peep[1]))) @ projection[0].T + projection[1]).clip(-0.9, 0.9)
        np.testing.assert_allclose(got, h, atol=1e-4)


@pytest.mark.parametrize(
    "build", [lambda: mobile_net(16, (8, 16)), lambda: unet((8, 8), (8, 16)), lambda: unet((4, 4, 4), (8,))]
)
def test_channels_last_makes_the_calls_of_channels_first(build, tmp_path):
    results, calls = [], []
    for path, inputs in build().write(tmp_path).items():
        results += (session := Session(load(path), 1)).run(inputs).values()
        assert session._runtime._ready.expected
        calls.append(
            Counter(call.primitive.op if call.primitive else "fused" for call, _ in session._runtime._ready.calls)
        )
    np.testing.assert_allclose(np.moveaxis(results[0], -1, 1), results[1], atol=1e-5)
    del calls[0]["Identity"]
    assert calls[0] == calls[1] + Counter(Transpose=2)  # Of the input and of the output.


def test_the_axes_of_filters_are_told(case):
    graph = load(case("tflite/unet3d").path).graph
    found = {
        node.op: filter_axes(graph, name) for node in graph.nodes for name in node.inputs if filter_axes(graph, name)
    }
    assert found == {"CONV_3D": tuple("DHWIO"), "CONV_3D_TRANSPOSE": tuple("DHWOI")}


@pytest.mark.parametrize("is_swapped", [False, True])
@pytest.mark.parametrize(("scale", "culprit"), [(0.05, None), (0.002, "second")])
def test_integers_are_compared_by_their_real_values(scale, culprit, is_swapped, tmp_path):
    models, levels = [], np.int8(np.clip(40 * normal(3, 16, 16), -127, 127))
    for is_float in (True, False):
        graph, kind = (file := File()).subgraph(), "float32" if is_float else "int8"
        x = graph.input((4, 16), kind, **scales(0.05, -9))
        for name, weight, step in zip(("first", "second", "third"), levels, (0.05, scale, 0.05), strict=True):
            w = weight / np.float32(200) if is_float else graph.constant(weight, **scales(1 / 200))
            x = graph("FULLY_CONNECTED", [x, w], graph.tensor((4, 16), kind, name=name, **scales(step, 5)))
        models.append(load(file.write(tmp_path / f"{kind}.tflite")))
    a, b = models[:: -1 if is_swapped else 1]
    started = Session(a, 1).start({"t0_0": np.int8(20 * normal(4, 16)) if is_swapped else normal(4, 16)})
    found = compare(Side.of_run(started), Side.beside(started, b))
    assert (found.first_divergence and found.first_divergence.node) == culprit
    assert ("saturates there: its int8 holds -0.266 to 0.244" in account(found, {})) == bool(culprit)
    assert found.own_error(found.values.of("first")).largest <= 0.05


def test_files_and_scores_of_an_integer_model_go_by_real_values(tmp_path):
    graph = (file := File()).subgraph()
    x, y = graph.input((1, 1, 2, 1), "int8", **scales(0.1, 3)), graph.tensor((1, 2), "int8", **scales(1 / 256, -128))
    graph(
        "SOFTMAX", [graph("RESHAPE", [x, [1, 2]], graph.tensor((1, 2), "int8", **scales(0.1, 3)))], y, "Softmax", beta=1
    )
    model = load(file.write(tmp_path / "model.tflite"))
    np.save(tmp_path / "real.npy", np.float32([[0.5, -99]]))
    np.save(tmp_path / "levels.npy", np.int64([[5, -9]]))
    Image.fromarray(np.uint8([[200, 0]])).save(tmp_path / "photo.png")

    def fed(name, **steps):
        feeds = Feeds({"t0_0": Source(tmp_path / name, preparation=Preparation(**steps))})
        return feeds.samples(model)["t0_0"].array.ravel().tolist()

    assert [fed("real.npy"), fed("levels.npy"), fed("photo.png")] == [[8, -128], [5, -9], [72, -128]]
    assert fed("photo.png", normalise="signed") == [13, -7]
    assert final_activation(model.graph, "t0_1") == "softmax"
    assert ranked(model, "t0_1", np.int8([[-64, 64]])) == {(0, 1): 0.75, (0, 0): 0.25}
