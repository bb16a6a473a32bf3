"""Broken builds do not pass and good ones do, whatever hides the fault or makes the noise."""

import numpy as np
import pytest
from building import by_onnxruntime, model_of, node, normal
from hypothesis import given, settings
from hypothesis import strategies as st

from netloupe.engine import ArrayTensor, Criteria, InputError, Model, Session, Side, compare
from netloupe.engine.comparing.account import account
from netloupe.engine.comparing.measures import difference

X = normal(1, 4, 9, 10)
W, V = normal(8, 4, 3, 3) / 6, normal(8, 8, 1, 1) / 3
NORM = {"g": normal(8) / 2 + 2, "b": normal(8, seed=1), "m": normal(8, seed=2), "v": abs(normal(8, seed=3)) + 0.5}


def compared(a, b, x=X, **criteria):
    run = Session(a).start({"x": x})
    return compare(Side.of_run(run), Side.beside(run, b), criteria=Criteria(**criteria))


def said(found):
    return account(found, found.own_errors(first_only=True))


def checkpoint(**tensors):
    return Model(None, {name: ArrayTensor.of(np.asarray(array)) for name, array in tensors.items()})


@settings(max_examples=40, deadline=None, derandomize=True)
@given(
    st.integers(8192, 70_000),
    st.sampled_from([1e-30, 1e-3, 1, 3e4, 1e30]),
    st.lists(
        st.tuples(st.floats(0, 1, exclude_max=True), st.sampled_from([np.nan, np.inf, -1e9, 0, 50]), st.booleans())
    ),
)
def test_the_kernel_gives_the_figures_of_numpy(size, scale, planted):
    a = normal(size) * np.float32(scale)
    b = a * (1 + normal(size, seed=1) * np.float32(1e-3))
    for place, number, in_both in planted:
        for each in (a, b)[: 1 + in_both]:
            each[int(place * size)] = number
    fast, plain = difference(a, b, quickly=True), difference(a, b)
    assert (fast.unequal, fast.faults, fast.element) == (plain.unequal, plain.faults, plain.element)
    for name in ("largest", "scale", "cosine", "snr", "relative"):
        assert getattr(fast, name) == pytest.approx(getattr(plain, name), rel=1e-4), name


@pytest.mark.parametrize("outlier", [-1e9, -3.4e38, -1e4, 5e6, -np.inf])
@pytest.mark.parametrize("masked", [1, 45, 87])
def test_an_outlier_that_both_have_hides_no_difference(outlier, masked):
    mask = np.zeros(90, np.float32)
    mask[:masked] = outlier

    def scaled(factor):
        nodes = [node("Mul", "x k", "s"), node("Add", "s mask", "y")]
        return model_of(nodes, k=np.float32(factor), mask=mask.reshape(9, 10))

    assert compared(scaled(1), scaled(1.02), outputs_only=True).verdict == "differ"
    assert compared(scaled(1), scaled(1), outputs_only=True).verdict == "agree"


def test_a_mask_that_a_float16_converter_clamped_agrees():
    mask = (np.arange(10) > 6).astype(np.float32)
    nodes = [node("Mul", "mask low", "m"), node("Add", "x m", "s"), node("Softmax", "s", "y")]
    wide = model_of(nodes, mask=mask, low=np.float32(-3.4e38))
    nodes = [node("Cast", "x", "h", to=10), nodes[0], node("Add", "h m", "s"), node("Softmax", "s", "p")]
    nodes.append(node("Cast", "p", "y", to=1))
    assert compared(wide, model_of(nodes, mask=mask.astype("f2"), low=np.float16(-1e4))).verdict == "agree"
    assert compared(wide, model_of(nodes, mask=mask.astype("f2"), low=np.float16(-2))).verdict == "differ"


def test_a_clamped_mask_is_no_error_of_its_node_however_tight_the_tolerance():
    nodes = [node("Add", "x mask", "y")]
    mask = (np.arange(10) > 6) * np.float32(-1e9)
    half = [node("Cast", "mask", "wide", to=1), node("Add", "x wide", "y")]
    found = compared(model_of(nodes, mask=mask), model_of(half, mask=mask.clip(-1e4).astype("f2")), tolerance=1e-6)
    assert found.verdict == "agree" and found.own_error(found.values.of("y")).relative == 0


@pytest.mark.parametrize(
    ("nodes", "outputs", "verdict", "words"),
    [
        ([node("Tanh", "x", "y"), node("Mystery", "x", "z", domain="custom")], "y z", "incomplete", "not be computed"),
        ([node("Tanh", "x", "y")], "y", "incomplete", "'z' has no partner"),
        ([node("Tanh", "x", "y"), node("Transpose", "x", "z", perm=(0, 2, 3, 1))], "y z", "differ", "1×9×10×4 in B"),
        ([node("Sigmoid", "x", "y"), node("Mystery", "x", "z", domain="custom")], "y z", "differ", "'y' is not within"),
    ],
)
def test_every_output_counts(nodes, outputs, verdict, words):
    found = compared(
        model_of([node("Tanh", "x", "y"), node("Identity", "x", "z")], outputs="y z"),
        model_of(nodes, outputs=outputs),
        outputs_only=True,
    )
    assert found.verdict == verdict and found.differs and words in said(found)


def test_a_changed_attribute_or_operator_differs_though_these_inputs_do_not_show_it():
    def network(op="LeakyRelu", **attributes):
        return model_of([node(op, "x", "y", **attributes)])

    assert "has alpha 0.1, and B's has 0.2" in said(compared(network(alpha=0.1), network(alpha=0.2), abs(X)))
    assert "is LeakyRelu, and B's is Relu" in said(compared(network(), network("Relu"), abs(X)))
    assert compared(network(), network(alpha=0.01)).verdict == "agree"


@pytest.mark.parametrize("op", ["RandomNormalLike", "RandomUniformLike"])
def test_both_sides_get_the_same_random_draws(op):
    def noisy(prefix, gain=1):
        nodes = [node(op, "x", f"{prefix}n"), node("Mul", f"{prefix}n k", "s"), node("Add", "x s", "y")]
        return model_of(nodes, k=np.float32(gain))

    assert compared(noisy(""), noisy("renamed")).verdict == "agree"
    assert compared(noisy(""), noisy("", 1.1)).first_divergence.node == "s_node"


def with_batch_norm():
    nodes = [node("Conv", "x w", "c"), node("BatchNormalization", "c g b m v", "n"), node("Relu", "n", "r")]
    return model_of([*nodes, node("Conv", "r k", "d"), node("Add", "d r", "y")], w=W, k=V, **NORM)


def folded(epsilon=1e-5, quantised=False, last="Add"):
    """The convolution keeps its names, as exporters have it."""
    gain = NORM["g"] / np.sqrt(NORM["v"] + np.float32(epsilon))
    weights = {"w": W * gain[:, None, None, None], "bias": NORM["b"] - NORM["m"] * gain, "k": V}
    nodes = [node("Conv", "x w bias", "c"), node("Relu", "c", "r"), node("Conv", "r k", "d"), node(last, "d r", "y")]
    if not quantised:
        return model_of(nodes, **weights)
    scale = abs(weights["w"]).max() / 127
    weights |= {"w_quantized": np.round(weights.pop("w") / scale).astype(np.int8), "w_scale": scale}
    weights |= {
        "step": np.float32(
            by_onnxruntime(
                model_of(nodes[:2], outputs="r", w=W * gain[:, None, None, None], bias=weights["bias"]), {"x": X}
            )["r"].max()
            / 255
        ),
        "zero": np.uint8(0),
    }
    nodes = [node("DequantizeLinear", "w_quantized w_scale", "real"), node("Conv", "x real bias", "r")]
    nodes += [node("QuantizeLinear", "r step zero", "q"), node("DequantizeLinear", "q step zero", "dq")]
    return model_of([*nodes, node("Conv", "dq k", "d"), node(last, "d dq", "y")], **weights)


def test_a_folded_batch_norm_agrees_unless_it_was_folded_wrongly():
    for pair in ((with_batch_norm(), folded()), (folded(), with_batch_norm())):
        assert compared(*pair).verdict == "agree"
    found = compared(with_batch_norm(), folded(epsilon=1e-2))
    assert found.verdict == "differ" and found.suspects(found.first_divergence) == ["c_node", "n_node"]


def test_folded_constants_agree():
    a = model_of([node("Mul", "p q", "k"), node("Add", "x k", "y")], p=normal(10), q=normal(10, seed=1))
    assert compared(a, model_of([node("Add", "x k", "y")], k=normal(10) * normal(10, seed=1))).verdict == "agree"
    assert compared(a, model_of([node("Add", "x k", "y")], k=normal(10))).verdict == "differ"


def test_a_quantised_build_is_paired_by_its_real_values_and_has_the_runtimes_figures():
    found = compared(a := folded(), b := folded(quantised=True))
    assert found.verdict == "agree" and found.values.of("r").b == "dq"
    assert (found.tensors.of("w").b, found.tensors.of("w").verdict) == ("w_quantized", "rounding")
    x, y = (by_onnxruntime(each, {"x": X})["y"] for each in (a, b))
    assert found.outputs[0].pair.difference.snr == pytest.approx(
        10 * np.log10((y**2).sum() / ((x - y) ** 2).sum()), abs=0.1
    )


def test_a_changed_operator_is_told_from_noise_though_the_outputs_are_within_it():
    def damped(model):
        nodes = [*model.graph.nodes, node("Mul", "y little", "s"), node("Add", "s much", "out")]
        weights = {name: tensor.read() for name, tensor in model.tensors.items()}
        return model_of(nodes, outputs="out", little=np.float32(1e-3), much=np.float32(5), **weights)

    found = compared(damped(folded()), damped(folded(quantised=True, last="Max")))
    assert not found.outputs[0].differs and found.verdict == "differ" and "B's is Max" in said(found)


@settings(max_examples=40, deadline=None, derandomize=True)
@given(
    st.sampled_from([None, 0, 1e-3, 0.1]), st.sampled_from([None, 0, 1e-3, 0.1]), st.sampled_from([1e-6, 1e-4, 1e-2])
)
def test_explicit_bounds_judge_as_numpy_allclose_does(atol, rtol, error):
    x, noise = normal(40), normal(40, seed=1) * np.float32(error)
    bounds = {name: bound for name, bound in (("atol", atol), ("rtol", rtol)) if bound is not None} or {"atol": 1e-8}
    found = compared(model_of([node("Identity", "x", "y")]), model_of([node("Add", "x n", "y")], n=noise), x, **bounds)
    assert found.differs != np.allclose(x, x + noise, **bounds)


def test_a_cosine_ignores_the_scale_and_nan_passes_nothing():
    a, twice = (model_of([node("Mul", "x k", "y")], k=np.float32(factor)) for factor in (1, 2))
    assert compared(a, twice, cosine=0.9999).verdict == "agree"
    assert compared(a, model_of([node("Abs", "x", "y")]), cosine=0.9).verdict == "differ"
    assert compared(a, a, X * np.nan, atol=1).verdict == "differ"
    with pytest.raises(InputError, match="does not go with"):
        Criteria(tolerance=0.1, cosine=0.9)


def test_the_worst_row_of_a_batch_is_named_and_classes_are_counted():
    x, shift = normal(6, 5), np.zeros((6, 5), np.float32)
    shift[4, x[4].argmin()] = 9
    found = compared(model_of([node("Identity", "x", "y")]), model_of([node("Add", "x s", "y")], s=shift), x)
    assert found.outputs[0].top1 == (5, 6) and "1 of 6 samples do not agree, and the worst is row 4" in said(found)


def test_features_have_no_top_1():
    model = model_of([node("LayerNormalization", "x g", "y")], g=np.ones(5, np.float32))
    assert compared(model, model, normal(2, 3, 5)).outputs[0].top1 is None


def test_no_node_is_blamed_when_only_outputs_could_be_compared():
    y = by_onnxruntime(folded(), {"x": X})["y"]
    text = said(compared(folded(), checkpoint(y=y * 1.1)))
    assert "Only the outputs could be compared" in text and "arises here" not in text


def test_an_inherited_error_says_from_where():
    def network(gain):
        nodes = [node("Mul", "x k", "m"), node("Mul", "m big", "s"), node("Sin", "s", "y")]
        return model_of(nodes, k=np.float32(gain), big=np.float32(300))

    assert "inherited from 's_node'" in said(compared(network(1), network(1 + 2e-6)))
