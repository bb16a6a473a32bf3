"""ONNX Runtime's own operators, against ONNX Runtime."""

import numpy as np
import onnx
import onnxruntime
import pytest
from contrib_cases import CASES, Case, f, few_bits, grouped, i32, positive, quantised_lstm, s8, u8

from netloupe.engine import NetloupeError, Objective, Session, infer_types, node_costs
from netloupe.engine.kernels.products.codes import Codes
from netloupe.engine.operators import attention, bits
from netloupe.io import load, save
from netloupe.io.formats.onnx.contrib import RULES


def onnxruntime_for(case):
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.intra_op_num_threads, options.log_severity_level = 1, 4
    session, names = (
        onnxruntime.InferenceSession(case.proto().SerializeToString(), options),
        [*filter(None, case.outputs)],
    )
    return lambda feeds: dict(zip(names, session.run(names, feeds), strict=True))


def assert_agrees(got, want, tolerance=2e-5):
    for name, array in want.items():
        assert (got[name].dtype, got[name].shape) == (array.dtype, array.shape), name
        if array.itemsize == 1:  # A value halfway between two levels may round either way.
            apart = abs(got[name].astype(int) - array)
            assert apart.max() <= 1 and apart.mean() < 0.05, name
        else:
            np.testing.assert_allclose(got[name], array, atol=tolerance * max(1, abs(array).max()), err_msg=name)


def test_every_operator_has_a_case():
    assert {op for _, op in RULES} == {case.op for case in CASES}


@pytest.mark.parametrize("case", CASES, ids=str)
def test_values_and_gradients_agree_with_onnxruntime(case, tmp_path):
    theirs, model = onnxruntime_for(case), load(case.saved(tmp_path))
    want, session, rng = theirs(case.feeds), Session(model), np.random.default_rng(1)
    assert_agrees(session.run(case.feeds), want)
    (run := Session(load(case.saved(tmp_path, declared=case.op == "GatherBlockQuantized"))).start(case.feeds)).finish()
    assert_agrees({name: run.value(name) for name in want}, want)
    if not case.smooth:
        return
    targets = {name: each + rng.standard_normal(each.shape) for name, each in want.items() if each.dtype == np.float32}
    gradients = session.gradients(case.feeds, targets, wrt=case.smooth)
    for name in case.smooth:
        step = 2e-3 * rng.standard_normal(case.feeds[name].shape, np.float32)
        ends = [theirs(case.feeds | {name: np.asarray(case.feeds[name] + sign * step)}) for sign in (1, -1)]
        up, down, here = (sum(np.mean((end[y] - targets[y]) ** 2) for y in targets) for end in (*ends, want))
        products = gradients[name] * step.astype(float)
        # Across a kink, the slopes on its two sides differ by the second difference.
        slack = 0.01 * np.linalg.norm(products) + abs(up + down - 2 * here) / 2 + 1e-7
        assert products.sum() == pytest.approx((up - down) / 2, abs=slack), name


def last_of(op):
    """Less those that ask for a norm's statistics, which stay float32."""
    return [case for case in CASES if case.op == op and not ("Norm" in op and "y1" in case.outputs)][-1]


GROUPED = "GroupQueryAttention"
IN_HALVES = ("FastGelu", "QuickGelu", "FusedMatMul", "SimplifiedLayerNormalization", "SkipLayerNormalization")
IN_HALVES += (
    "SkipSimplifiedLayerNormalization",
    "RotaryEmbedding",
    "Attention",
    "MultiHeadAttention",
    GROUPED,
    "MatMulNBits",
)


@pytest.mark.parametrize("op", IN_HALVES)
def test_half_precision(op, tmp_path):
    want = onnxruntime_for(case := last_of(op).halved())(case.feeds)
    for declared in (True, False):
        assert_agrees(Session(load(case.saved(tmp_path, declared=declared))).run(case.feeds), want, 5e-3)


def test_half_precision_scores_do_not_overflow(tmp_path):
    case = Case("MultiHeadAttention", *(np.full((1, 3, 8), 200, np.float16),) * 3, num_heads=1)
    assert (Session(load(case.saved(tmp_path))).run(case.feeds)["y0"] == 200).all()


def test_group_indices_choose_packed_zero_points_too(tmp_path):
    """ONNX Runtime ignores packed ones beside `g_idx`, so it is given the same as floats."""
    case = few_bits(4, "packed", 64, more=[i32(np.arange(64) % 4)])
    got, packed = Session(load(case.saved(tmp_path))).run(case.feeds), case.arrays["x3"]
    case.arrays["x3"] = np.stack([packed & 15, packed >> 4], -1).reshape(-1, 4).astype(np.float32)
    assert_agrees(got, onnxruntime_for(case)(case.feeds))


def test_gradients_go_straight_through_quantised_products(tmp_path):
    case = Case("DynamicQuantizeMatMul", f(4, 8), s8(8, 5), positive(5), s8(5), stored=(1, 2, 3))
    weights = (case.arrays["x1"].astype(np.float32) - case.arrays["x3"]) * case.arrays["x2"]
    gradient = Session(load(case.saved(tmp_path))).gradients(case.feeds, [Objective("y0", "sum")])["x0"]
    np.testing.assert_allclose(gradient, np.tile(weights.sum(1), (4, 1)), atol=1e-4)


def test_a_quantised_lstm_has_nearly_the_gradients_of_its_float_twin(tmp_path):
    case = quantised_lstm("bidirectional", lengths=i32([5, 2, 3]))
    model, goal = load(case.saved(tmp_path)), [Objective("y0", "sum")]
    got = Session(model).gradients(case.feeds, goal, wrt=["x0", "x3", "x5"])
    real = [(case.arrays[w] * case.arrays[scale][:, None, None]).mT for w, scale in (("x1", "x8"), ("x2", "x10"))]
    rest = [case.arrays[f"x{place}"] for place in range(3, 8)]
    twin = Case("LSTM", case.arrays["x0"], *real, *rest, stored=(1, 2), **case.attributes).proto()
    twin.graph.node[0].domain = ""
    onnx.save(twin, tmp_path / "twin.onnx")
    assert_agrees(got, Session(load(tmp_path / "twin.onnx")).gradients(case.feeds, goal, wrt=list(got)), 0.02)
    assert infer_types(model)["y0"].shape == (5, 2, 3, 4)


@pytest.mark.parametrize("op", ["MatMulNBits", "MatMulBnb4"])
def test_each_packed_code_counts_as_a_parameter(op, tmp_path):
    model = load((case := last_of(op)).saved(tmp_path))
    weights = case.attributes["N"] * case.attributes["K"]
    assert node_costs(model, infer_types(model))["node"].parameters == weights + case.arrays["x2"].size


@pytest.mark.parametrize(("width", "zeros"), [(2, "packed"), (4, None), (4, "packed"), (4, "float"), (8, None)])
def test_few_bits_stay_packed(width, zeros, tmp_path, monkeypatch):
    case, packed, pack = few_bits(width, zeros, 200, 170, 32), [], Codes.of
    monkeypatch.setattr(Codes, "of", lambda matrix: packed.append(pack(matrix)) or packed[-1])
    monkeypatch.setattr(bits.dequantize_bits, "forward", lambda *_, **__: pytest.fail("It was made into floats"))
    session = Session(load(case.saved(tmp_path, declared=False)))
    for _ in range(2):
        assert_agrees(session.run(case.feeds), onnxruntime_for(case)(case.feeds))
    assert [codes.bits for codes in packed] == [width]


@pytest.mark.parametrize(
    "case", [each for each in CASES if each.op in ("Attention", "MultiHeadAttention")][::5], ids=str
)
def test_attention_reaches_its_kernel(case, tmp_path, monkeypatch):
    calls, attend = [], attention.attend
    monkeypatch.setattr(attention, "attend", lambda *a, **k: calls.append(1) or attend(*a, **k))
    model = load(case.saved(tmp_path, declared=False))
    assert infer_types(model)["y0"].shape == Session(model).run(case.feeds)["y0"].shape
    assert len(calls) == 1


def test_grouped_attention_reaches_the_kernel_when_its_length_is_known(tmp_path, monkeypatch):
    calls, attend, plain = [], attention.attend, grouped(3, 4, [7], half=8)
    monkeypatch.setattr(attention, "attend", lambda *a, **k: calls.append(1) or attend(*a, **k))
    case = Case(GROUPED, *plain.arrays.values(), stored=[6], outputs=(1, 1, 1), **plain.attributes)
    assert_agrees(Session(load(case.saved(tmp_path))).run(case.feeds), onnxruntime_for(case)(case.feeds))
    assert len(calls) == 1


X, ONE = f(2, 3, 8), {"num_heads": 2}
ATTENTION = X, f(8, 24), f(24)
QUERIES = [*grouped(3, 0, [3]).arrays.values()]
SHARED = {"num_heads": 4, "kv_num_heads": 2}


@pytest.mark.parametrize(
    ("case", "words"),
    [
        (Case("Attention", *ATTENTION, do_rotary=1, **ONE), "'do_rotary'"),
        (Case("Attention", *ATTENTION, None, None, None, i32(1), **ONE), "'past_sequence_length'"),
        (Case("Attention", *ATTENTION, i32(np.ones((2, 1, 3, 3))), **ONE), "mask 'x3' has 4 axes"),
        (Case("Attention", *ATTENTION), "'num_heads' is missing"),
        (Case("MultiHeadAttention", X, **ONE), "'key' is missing"),
        (Case("MultiHeadAttention", X, X, X, *[None] * 6, i32(1), **ONE), "'cache_indirection'"),
        (Case("MultiHeadAttention", X, X, X, outputs=(1, 0, 0, 1), **ONE), "output 3, 'y3'"),
        (Case(GROUPED, *QUERIES, sliding_window_cache=1, **SHARED), "'sliding_window_cache'"),
        (Case(GROUPED, *QUERIES, smooth_softmax=1, **SHARED), "'smooth_softmax'"),
        (Case(GROUPED, *QUERIES, do_rotary=1, **SHARED), "'cos_cache'"),
        (Case(GROUPED, *QUERIES, *[None] * 4, f(4), **SHARED), "'head_sink'"),
        (Case("FusedConv", X, f(2, 3, 1), activation="Clip"), "'activation_params'"),
        (Case("FusedGemm", f(2, 2), f(2, 2), activation="Exp"), "'activation' is 'Exp'"),
        (Case("MatMulNBits", X, u8(2, 1, 6), f(2), bits=3, K=8, N=2, block_size=16), "'bits' is 3"),
        (Case("Gelu", X, later=1), "'later'"),
    ],
    ids=str,
)
def test_what_is_not_implemented_is_refused_by_name_on_opening(case, words, tmp_path):
    assert words in load(case.saved(tmp_path)).graph.by_name["node"].problem


@pytest.mark.parametrize(
    ("case", "words"),
    [
        (Case("Attention", *ATTENTION, i32([3, 3, 0, 0]), **ONE), "a mask of 4 is not implemented"),
        (Case("MultiHeadAttention", X, X, X, None, i32(np.ones((2, 1, 3, 3))), **ONE), "a mask of 2×1×3×3"),
        (grouped(1, 2, [5]), "1 new tokens after 4 past ones"),
        (Case("MatMulNBits", X, u8(2, 1, 8), f(3), K=8, N=2, block_size=16), "its scales are 3"),
    ],
    ids=str,
)
def test_what_only_a_run_can_tell_is_refused_there(case, words, tmp_path):
    with pytest.raises(NetloupeError, match=f"'node'.*{words}"):
        Session(load(case.saved(tmp_path, declared=False))).run(case.feeds)


def test_saving_keeps_the_fused_node(tmp_path):
    case = few_bits(4, "packed")
    save(load(case.saved(tmp_path)), tmp_path / "saved.onnx")
    assert onnx.load(tmp_path / "saved.onnx") == case.proto()


def test_inner_values_and_their_gradients_can_be_read(tmp_path):
    q, k, v = f(3, 1, 3, 8)
    case = Case("MultiHeadAttention", q, k, v, None, i32([2]), num_heads=1)
    session = Session(model := load(case.saved(tmp_path)))
    titles = ["queries", "keys", "values", "mask", "scores", "masked scores", "weights", "heads"]
    assert sorted(model.graph.by_name["node"].inner_values) == sorted(f"node/{each}" for each in titles)
    weights = np.exp(q @ k.mT / np.sqrt(8)) * [1, 1, 0]
    weights, slopes = weights / weights.sum(-1, keepdims=True), np.ones((1, 3, 8)) @ v.mT
    run, goal = session.start(case.feeds), [Objective("y0", "sum")]
    run.plan(goal)
    run.finish()
    for found in (session.run(case.feeds, ["node/weights"])["node/weights"], run.value("node/weights")):
        np.testing.assert_allclose(found[0], weights, atol=1e-6)
    for found in (
        session.gradients(case.feeds, goal, wrt=["node/weights"])["node/weights"],
        run.gradient("node/weights"),
    ):
        np.testing.assert_allclose(found[0], slopes, atol=1e-5)
    with pytest.raises(NetloupeError, match="node/weights"):
        run.value("node/wieghts")


def test_an_inner_value_gives_way_to_a_name_in_the_file(tmp_path):
    proto = (case := Case("QuickGelu", f(3))).proto()
    proto.graph.input[0].name = proto.graph.node[0].input[0] = "node/gate"
    onnx.save(proto, tmp_path / "model.onnx")
    got = Session(load(tmp_path / "model.onnx")).run({"node/gate": case.feeds["x0"]})
    assert_agrees(got, onnxruntime_for(case)(case.feeds))


def test_a_fused_node_runs_inside_a_branch(tmp_path):
    """As in a decoder that is merged with its variant that has a cache. The weights are the outer graph's."""
    proto = (case := few_bits(4, "packed")).proto()
    graph, helper = proto.graph, onnx.helper
    branches = {}
    for name, node in (("then", graph.node[0]), ("else", helper.make_node("Identity", ["x0"], ["y0"]))):
        node.output[0] = name
        branches[f"{name}_branch"] = helper.make_graph([node], name, [], [helper.make_empty_tensor_value_info(name)])
    graph.node[0].CopyFrom(helper.make_node("If", ["chosen"], ["y0"], **branches))
    graph.input.append(helper.make_tensor_value_info("chosen", onnx.TensorProto.BOOL, []))
    onnx.save(proto, tmp_path / "model.onnx")
    got = Session(load(tmp_path / "model.onnx")).run(case.feeds | {"chosen": np.array(True)})
    assert_agrees(got, onnxruntime_for(case)(case.feeds))
