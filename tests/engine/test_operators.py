import ml_dtypes
import numpy as np
import pytest
from building import assert_close, by_onnxruntime, model_of, node, normal
from onnx import parser
from onnx.reference import ReferenceEvaluator
from operator_cases import CASES, built
from reference_cases import TRIALS

from netloupe.engine import InputError, NodeError, Objective, Session
from netloupe.engine.operators import registry
from netloupe.engine.operators.protos import node_proto
from netloupe.io import load

NOT_IN_ONNXRUNTIME = {"Swish-24", "GroupNormalization-18"}
SMOOTH_THROUGHOUT = {"Split", "Attention", "RNN", "GRU", "LSTM"}
"""A gradient passes through each of their outputs."""


def smooth_inputs(case):
    floats = [place for place, each in enumerate(case.inputs) if each is not None and each.dtype.kind == "f"]
    return [f"x{place}" for place in floats if place not in case.fixed]


def oracle(case, model, feeds):
    if str(case) == "GroupNormalization-18":
        model.graph.nodes[0].lowering[0].__dict__["opset"] = 21
        return by_onnxruntime(model, feeds | {name: np.repeat(feeds[name], 2) for name in ("x1", "x2")})
    if str(case) in NOT_IN_ONNXRUNTIME:
        return {"y0": ReferenceEvaluator(node_proto(model.graph.nodes[0].lowering[0])).run(None, feeds)[0]}
    return by_onnxruntime(model, feeds)


def test_no_operator_is_registered_without_a_case():
    covered = {registry.find(built(case)[0].graph.nodes[0].lowering[0]) for case in CASES}
    covered |= {registry.find(trials[0].primitive) for trials in TRIALS.values()}
    everything = {entry for entries in registry.operators().values() for entry in entries}
    covered |= {entry for entry in everything if entry.traits.containers}  # By test_control_flow.py.
    assert sorted(f"{entry.name}-{entry.since}" for entry in everything - covered) == []
    assert len({case.op for case in CASES if smooth_inputs(case)}) >= 100


@pytest.mark.parametrize("case", CASES, ids=str)
def test_forward_agrees_with_onnxruntime(case):
    model, feeds = built(case)
    got = Session(model).run(feeds)
    for name, want in oracle(case, model, feeds).items():
        assert got[name].dtype == want.dtype
        assert_close(got[name], want, 2e-5, name)


@pytest.mark.parametrize("case", [case for case in CASES if smooth_inputs(case)], ids=str)
def test_gradient_agrees_with_finite_differences(case):
    model, feeds = built(case)
    session, names, rng = Session(model), smooth_inputs(case), np.random.default_rng(1)
    wide = feeds | {name: feeds[name].astype(np.float64) for name in names}
    outputs = session.run(wide)
    outputs = outputs if case.op in SMOOTH_THROUGHOUT else {"y0": outputs["y0"]}
    # Against this target, the gradient that arrives from the squared error is the random `upstream`.
    upstream = {name: rng.standard_normal(y.shape) for name, y in outputs.items()}
    targets = {name: y - upstream[name] * y.size / 2 for name, y in outputs.items()}
    exact, single = session.gradients(wide, targets), session.gradients(feeds, targets)
    assert sorted(exact) == sorted(names)

    def weighted(name, step):
        moved = session.run(wide | {name: wide[name] + step})
        return sum((moved[output] * weights).sum() for output, weights in upstream.items())

    for name in names:
        assert single[name].dtype == feeds[name].dtype
        assert_close(single[name], exact[name], 1e-4, name)
        for _ in range(3):
            direction = rng.standard_normal(wide[name].shape)
            slope = (weighted(name, 1e-6 * direction) - weighted(name, -1e-6 * direction)) / 2e-6
            assert (exact[name] * direction).sum() == pytest.approx(slope, rel=1e-5, abs=1e-5), name


@pytest.mark.parametrize("op", ["Relu", "LeakyRelu", "Sigmoid", "HardSwish", "Clip", "ThresholdedRelu", "Softmax"])
def test_activations_carry_nan(op):
    x = normal(4, 50)
    x[2, 7] = np.nan
    assert np.isnan(Session(model_of([node(op, "x", "y")])).run({"x": x})["y"][2, 7])


def test_a_pool_carries_nan_and_gives_a_tie_to_the_first_cell():
    session = Session(model_of([node("MaxPool", "x", "y", kernel_shape=(2, 2), strides=(2, 2))]))
    x = np.array([[[[0, 1, 5, np.nan], [1, 1, 9, 2]]]], np.float32)
    np.testing.assert_array_equal(session.run({"x": x})["y"], [[[[1, np.nan]]]])
    gradient = session.gradients({"x": x}, [Objective("y", "sum")])["x"]
    np.testing.assert_array_equal(gradient, [[[[0, 1, 0, 1], [0, 0, 0, 0]]]])


@pytest.mark.parametrize("dtype", [np.float16, ml_dtypes.bfloat16])
def test_narrow_floats_keep_their_type_and_get_float32_gradients(dtype):
    x, w = normal(1, 3, 6, 6).astype(dtype), normal(4, 3, 3, 3).astype(dtype)
    nodes = [node("Conv", "x w", "c"), node("Relu", "c", "y")]
    narrow, wide = Session(model_of(nodes, w=w)), Session(model_of(nodes, w=w.astype(np.float32)))
    y, goal = narrow.run({"x": x})["y"], [Objective("y", "sum")]
    assert y.dtype == dtype
    np.testing.assert_array_equal(y, wide.run({"x": x.astype(np.float32)})["y"].astype(dtype))
    assert_close(narrow.gradients({"x": x}, goal)["w"], wide.gradients({"x": x.astype(np.float32)}, goal)["w"])


def test_quantising_is_straight_through_until_it_saturates():
    nodes = [node("QuantizeLinear", "x s z", "q"), node("DequantizeLinear", "q s z", "y")]
    session = Session(model_of(nodes, s=np.float32(0.1), z=np.int8(0)))
    feeds, goal = {"x": np.array([-20, -1.23, 0.04, 12.7, 13], np.float32)}, [Objective("y", "sum")]
    gradients = session.gradients(feeds, goal)
    assert list(gradients) == ["x"]
    assert_close(gradients["x"], [0, 1, 1, 1, 0])
    with pytest.raises(InputError, match="'s' has no gradient"):
        session.gradients(feeds, goal, wrt=["s"])


@pytest.mark.parametrize(
    ("op", "opset", "feeds", "attributes"),
    [
        ("ArgMax", 7, [normal(3, 4)], {"axis": 1}),
        ("Shrink", 9, [normal(3, 4)], {"lambd": 1}),
        ("MeanVarianceNormalization", 9, [normal(2, 3, 4, 5)], {}),
    ],
)
def test_the_long_tail_keeps_its_old_opsets_meaning(op, opset, feeds, attributes):
    feeds = {f"x{place}": array for place, array in enumerate(feeds)}
    model = model_of([node(op, " ".join(feeds), "y", opset, **attributes)], " ".join(feeds))
    run = Session(model).start(feeds)
    run.finish()
    assert_close(run.value("y"), by_onnxruntime(model, feeds)["y"], 1e-4)
    assert run.records[0].method == "onnx.reference"


def opened(tmp_path, text):
    path = tmp_path / "model.onnx"
    path.write_bytes(parser.parse_model(text).SerializeToString())
    return load(path)


def test_a_branch_is_one_step_and_keeps_its_opsets_meaning(tmp_path):
    model = opened(
        tmp_path,
        """<ir_version: 8, opset_import: ["" : 11]>
        g (bool c, float[2, 3, 4] x) => (float[2, 3, 4] y) {
            y = If (c) <then_branch = a () => (float[2, 3, 4] t) { t = Softmax (x) },
                        else_branch = b () => (float[2, 3, 4] e) { e = Neg (x) }>
        }""",
    )
    x, session = normal(2, 3, 4), Session(model)
    assert len(session.start({"c": True, "x": x}).steps) == 1
    assert_close(session.run({"c": True, "x": x})["y"], np.exp(x) / np.exp(x).sum((1, 2), keepdims=True))
    assert_close(session.run({"c": False, "x": x})["y"], -x)


def test_an_unknown_operator_in_a_branch_names_the_branching_node(tmp_path):
    branch = "b () => (float t) { t = Mystery () }"
    text = f"g (bool c) => (float y) {{ [choice] y = If (c) <then_branch = {branch}, else_branch = {branch}> }}"
    with pytest.raises(NodeError, match=r"'choice'.*then_branch.*Mystery.*supply its output"):
        Session(opened(tmp_path, f'<ir_version: 8, opset_import: ["" : 11]> {text}')).run({"c": np.array(True)})


def test_a_local_function_is_one_differentiable_step(tmp_path):
    model = opened(
        tmp_path,
        """<ir_version: 8, opset_import: ["" : 17, "mine" : 1]>
        g (float[5] x) => (float[5] y) { y = mine.Squared <slope = 0.5> (x) }
        <domain: "mine", opset_import: ["" : 17]>
        Squared <slope> (a) => (b) { r = LeakyRelu <alpha: float = @slope> (a)
                                     b = Mul (r, r) }""",
    )
    x = normal(5)
    assert len(model.graph.nodes) == 1
    assert_close(Session(model).gradients({"x": x}, [Objective("y", "sum")])["x"], np.where(x > 0, 2 * x, 0.5 * x))


@pytest.mark.parametrize(
    ("w", "b", "attributes", "complaint"),
    [
        ((4, 2, 3, 3), (4,), {}, "3 channels, but the weights take 2"),
        ((4, 3, 3, 3), (5,), {}, "bias is 5"),
        ((4, 3, 3), (4,), {}, "same number of axes"),
        ((4, 3, 9, 9), (4,), {}, "does not fit"),
        ((4, 3, 3, 3), (4,), {"strides": (0, 1)}, "strides must be"),
        ((4, 3, 3, 3), (4,), {"kernel_shape": (2, 2)}, "kernel_shape is 2×2"),
    ],
)
def test_a_misshapen_convolution_never_reaches_a_kernel(w, b, attributes, complaint):
    model = model_of([node("Conv", "x w b", "y", **attributes)], w=normal(*w), b=normal(*b))
    with pytest.raises(NodeError, match=f"y_node.*{complaint}.*'w' 4×"):
        Session(model).run({"x": normal(1, 3, 6, 6)})


@pytest.mark.parametrize(
    ("op", "inputs", "attributes", "complaint"),
    [
        ("Mod", [[5, 3], [0, 2]], {}, "divides integers by zero"),
        ("Tile", [normal(2, 3), [2]], {}, "each of 2 axes"),
        ("Pad", [normal(2), [1, 1]], {"mode": "empty"}, "mode cannot be 'empty'"),
        ("Gelu", [normal(2)], {"approximate": "Tanh"}, "approximate cannot be 'Tanh'"),
        ("DepthToSpace", [normal(1, 4, 1, 1)], {"blocksize": 2, "mode": "dcr"}, "mode cannot be 'dcr'"),
        ("ConvTranspose", [normal(1, 1, 4), normal(1, 1, 3)], {"auto_pad": "SAME"}, "auto_pad cannot be 'SAME'"),
        ("Resize", [normal(2), normal(0), [-1.0]], {}, "scales must be positive"),
        ("Resize", [normal(2), normal(0), [2.0]], {"nearest_mode": "up"}, "nearest_mode cannot be 'up'"),
        (
            "DequantizeLinear",
            [np.ones((2, 1), np.int8), normal(3)],
            {},
            "3 scales or zero points for an operand of 2×1",
        ),
    ],
)
def test_what_onnx_does_not_define_is_refused(op, inputs, attributes, complaint):
    feeds = {f"x{place}": np.asarray(array) for place, array in enumerate(inputs)}
    with pytest.raises(NodeError, match=complaint):
        Session(model_of([node(op, " ".join(feeds), "y", **attributes)], " ".join(feeds))).run(feeds)


def test_a_layer_norm_over_a_volume_is_as_exact_with_its_channels_last_in_memory():
    x = np.moveaxis(normal(1, 64, 64, 64, 2) + 10, -1, 1)
    session = Session(model_of([node("LayerNormalization", "x scale", "y", axis=2)], scale=np.ones(1, np.float32)))
    wide, space = x.astype(np.float64), {"axis": (2, 3, 4), "keepdims": True}
    assert_close(session.run({"x": x})["y"], (wide - wide.mean(**space)) / np.sqrt(wide.var(**space) + 1e-5), 1e-6)


def test_a_transpose_with_a_negative_axis_has_the_right_gradient():
    x, upstream = normal(3, 3, 3), normal(3, 3, 3, seed=1)
    model = model_of([node("Transpose", "x", "t", perm=(0, -1, 1)), node("Mul", "t u", "y")], u=upstream)
    run = Session(model).start({"x": x})
    run.plan([Objective("y", "sum")])
    run.finish()
    assert_close(run.gradient("x"), upstream.swapaxes(1, 2))
