"""Comparison, with twins whose differences are planted."""

import numpy as np
import pytest
from building import model_of, node, normal
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import array_shapes, arrays

from netloupe.engine import (
    SGD,
    ArrayTensor,
    InputError,
    Model,
    Objective,
    Precision,
    SavedRun,
    Session,
    Side,
    ValueType,
    compare,
)
from netloupe.engine.comparing.account import account
from netloupe.engine.comparing.measures import difference
from netloupe.engine.running.executor import Executor

X = normal(1, 3, 8, 9)
PADS = (1,) * 4
W = [normal(8, 3, 3, 3) / 4, normal(8, 8, 3, 3, seed=1) / 8, normal(8, 8, 3, 3, seed=2) / 8]
GAIN, SHIFT = normal(8, 1, 1) / 4 + 1, normal(8, 1, 1, seed=1)


def original(prefix=""):
    def names(text):
        return " ".join(each if each == "x" else prefix + each[::-1] if prefix else each for each in text.split())

    layers = [
        ("Conv", "x w0 b0", "c0"),
        ("Mul", "c0 gain", "m0"),
        ("Add", "m0 shift", "n0"),
        ("Relu", "n0", "a0"),
        ("Conv", "a0 w1 b1", "c1"),
        ("Relu", "c1", "a1"),
        ("Conv", "a1 w2 b2", "c2"),
        ("Add", "c2 a0", "out"),
    ]
    nodes = [
        node(op, names(reads), names(gives), **{"pads": PADS} if op == "Conv" else {}) for op, reads, gives in layers
    ]
    weights = {f"w{n}": W[n] for n in range(3)} | {f"b{n}": np.zeros(8, np.float32) for n in range(3)}
    weights |= {"gain": GAIN, "shift": SHIFT}
    return model_of(nodes, outputs=names("out"), **{names(name): array for name, array in weights.items()})


def converted():
    """Channels last at both ends, the scale folded into the first layer, and every name new but a misleading one."""
    nodes = [
        node("Transpose", "image", "t0", perm=(0, 3, 1, 2)),
        node("Conv", "t0 k0 d0", "c0", pads=PADS),
        node("Relu", "c0", "t2"),
        node("Conv", "t2 k1", "t3", pads=PADS),
        node("Relu", "t3", "t4"),
        node("Conv", "t4 k2", "t5", pads=PADS),
        node("Add", "t2 t5", "t6"),
        node("Transpose", "t6", "result", perm=(0, 2, 3, 1)),
    ]
    types = {"image": ValueType(X.dtype, (1, 8, 9, 3))}
    return model_of(nodes, "image", "result", types, k0=W[0] * GAIN[..., None], d0=SHIFT.ravel(), k1=W[1], k2=W[2])


def compared(a, b, **options):
    run = Session(a).start({"x": X})
    return compare(Side.of_run(run), Side.beside(run, b), **options)


def checkpoint(**tensors):
    return Model(None, {name: ArrayTensor.of(np.asarray(array)) for name, array in tensors.items()})


@settings(max_examples=60, deadline=None, derandomize=True)
@given(st.data(), array_shapes(min_dims=0, max_dims=3))
def test_the_figures_are_those_of_the_definitions(data, shape):
    cells = st.sampled_from([0.0, 1.0, -2.5, 7.0, np.nan, np.inf])
    a, b = (data.draw(arrays(np.float32, shape, elements=cells)) for _ in "ab")
    found, finite = difference(np.asfortranarray(a).reshape(shape), b), np.isfinite(a) & np.isfinite(b)
    unequal = ~np.isclose(a, b, 0, 0, equal_nan=True)
    x, y = a[finite].astype(float), b[finite].astype(float)
    assert (found.unequal, found.faults) == (unequal.sum(), (unequal & ~finite).sum())
    assert found.largest == np.abs(x - y).max(initial=0)
    assert (found.element is None) if not unequal.any() else unequal[found.element]
    if x.any() and y.any() and (x != y).any():
        assert found.cosine == pytest.approx(x @ y / np.linalg.norm(x) / np.linalg.norm(y))
        assert found.snr == pytest.approx(20 * np.log10(np.linalg.norm(y) / np.linalg.norm(x - y)), abs=1e-9)


def test_a_renamed_twin_is_paired_whole_and_does_not_differ():
    found = compared(original(), original("z"))
    assert not found.differs and found.first_divergence is None
    for pairing in (found.values, found.tensors):
        assert not pairing.only_a and not pairing.only_b
    assert all(pair.b in ("x", f"z{pair.a[::-1]}") for pair in found.tensors.pairs)


@pytest.mark.parametrize(
    ("name", "place", "change"),
    [
        ("w1", "c1_node", lambda x: x * 1.01),
        ("w1", "c1_node", lambda x: x * -300),
        ("w1", "c1_node", lambda x: x * np.nan),
        ("b1", "c1_node", lambda x: x + 0.5),
        ("shift", "n0_node", lambda x: x + 0.1),
        ("w2", "c2_node", lambda x: x * 0),
    ],
)
def test_one_changed_channel_of_a_renamed_twin_is_found(name, place, change):
    twin, theirs = original("z"), f"z{name[::-1]}"
    twin.edit(theirs, change(twin.tensors[theirs].read(3)), 3)
    found = compared(original(), twin)
    assert (found.changed, found.first_divergence.node) == ([name], place)
    assert found.first_divergence.difference.element[1] == 3 and not found.values.only_a


def test_fusion_and_layout_are_no_divergence_and_hide_none():
    found = compared(original(), twin := converted())
    assert found.first_divergence is None and found.values.only_a == ("c0", "m0")
    assert found.values.of("n0").b == "c0"
    twin.edit("k0", twin.tensors["k0"].read(2) * 1.1, 2)
    found = compared(original(), twin)
    assert found.suspects(found.first_divergence)[-1] in ("c0_node", "n0_node")


def test_own_error_is_told_from_inherited():
    (twin := original()).edit("w1", 0, 3)
    found = compared(original(), twin)
    own = {pair.a: found.own_error(pair).relative for pair in found.values.pairs if pair.differs}
    assert own.pop("c1") > 0.1 and own == {"a1": 0, "c2": 0, "out": 0}


def test_rounding_is_no_divergence_but_an_overflow_is():
    def against_half(model):
        run = Session(model).start({"x": X})
        (half := run.twin()).alter(Precision("float16"))
        return compare(Side.of_run(run), Side.of_run(half))

    found = against_half(model := original())
    assert not found.differs and found.values.of("out").verdict == "rounding"
    model.edit("gain", 6e4, 5)
    assert against_half(model).first_divergence.node == "m0_node"


def test_a_dump_from_a_device_is_paired_by_name_and_content_with_its_channels_last():
    values = Session(original()).run({"x": X}, ["c0", "a0", "c1", "out"])
    dump = {name: array.transpose(0, 2, 3, 1).astype(np.float16) for name, array in values.items()}
    dump["layer_7"] = dump.pop("a0")
    found = compared(original(), checkpoint(**dump))
    assert not found.differs and {pair.a: pair.b for pair in found.values.pairs}["a0"] == "layer_7"
    dump["c1"][..., 2] = dump["out"][..., 2] = 0
    assert compared(original(), checkpoint(**dump)).first_divergence.node == "c1_node"
    assert compared(original(), checkpoint(other=normal(5))).verdict == "incomplete"


def test_a_checkpoint_of_weights_runs_in_the_same_graph_and_a_saved_run_is_a_reference():
    model = original()
    weights = {name: tensor.read() for name, tensor in model.tensors.items()}
    assert compared(model, checkpoint(**weights | {"w2": W[2] * 2})).first_divergence.node == "c2_node"
    (run := Session(model).start({"x": X})).finish()
    saved = SavedRun.of(run, "before", None)
    model.edit("b1", 1.0, 0)
    assert compare(Side.of_run(run), Side.of_saved_run(saved)).first_divergence.node == "c1_node"


def test_checkpoints_are_compared_tensor_by_tensor():
    w, nudged = normal(6, 5, 3, 3), normal(40).copy()
    nudged[7] = np.nextafter(nudged[7], 9)
    a = checkpoint(w=w, half=normal(30), tiny=normal(40), grown=normal(4), old=normal(9), moved=normal(7, 3), n=3)
    b = {"module.w": w.transpose(2, 3, 1, 0), "half": normal(30).astype(np.float16), "tiny": nudged, "n": 3}
    b |= {"grown": normal(5), "new": normal(11), "elsewhere": normal(7, 3).T}
    found = compare(Side.of_model(a), Side.of_model(checkpoint(**b)))
    verdicts = {"w": "same", "half": "rounding", "tiny": "differs", "grown": "differs", "moved": "same", "n": "same"}
    assert {pair.a: pair.verdict for pair in found.tensors.pairs} == verdicts
    assert (found.tensors.only_a, found.tensors.only_b) == (("old",), ("new",))


def test_the_account_names_the_tensor_that_has_changed_most():
    a, b = checkpoint(u=normal(4), v=normal(5)), checkpoint(u=normal(4) * 1.01, v=normal(5) * 2)
    assert "'v' has changed, like 1 more" in account(compare(Side.of_model(a), Side.of_model(b)), {})


def test_tensors_that_an_exporter_numbered_anew_are_paired_by_content():
    p, q = normal(20), normal(20, seed=1)
    found = compare(Side.of_model(checkpoint(t1=p, t2=q)), Side.of_model(checkpoint(t2=p, t3=q)))
    assert [(pair.a, pair.b) for pair in found.tensors.pairs] == [("t1", "t2"), ("t2", "t3")]


def test_what_comes_before_a_node_that_cannot_run_is_still_compared():
    nodes = [node("Tanh", "x", "t"), node("Mystery", "t", "m", domain="custom"), node("Relu", "m", "y")]
    found = compared(model_of(nodes), model_of(nodes))
    assert [pair.a for pair in found.values.pairs] == ["x", "t"] and "m_node" in found.notes[0]


@pytest.mark.parametrize("swapped", [False, True])
def test_a_last_layer_that_only_one_side_has_is_a_divergence(swapped):
    short = model_of([node("Tanh", "x", "y")])
    long = model_of([node("Tanh", "x", "t"), node("Sigmoid", "t", "p")], outputs="p")
    found = compared(long, short) if swapped else compared(short, long)
    assert found.differs and found.first_divergence.node == ("p_node" if swapped else "y_node")


def test_a_dump_without_the_output_can_still_diverge_and_says_what_it_lacks():
    values = Session(original()).run({"x": X}, ["a0", "c1"])
    values["c1"][:, 2] *= 1.3
    found = compared(original(), checkpoint(first=values["a0"], second=values["c1"]))
    assert found.first_divergence.node == "c1_node"
    assert "The output 'out'" in found.gaps[0]


def test_tensors_that_have_changed_places_differ():
    q, k = normal(20), normal(20, seed=1)
    assert compare(Side.of_model(checkpoint(q=q, k=k)), Side.of_model(checkpoint(q=k, k=q))).changed == ["q", "k"]
    (twin := original()).edit("w1", W[2])
    twin.edit("w2", W[1])
    assert compare(Side.of_model(original()), Side.of_model(twin)).changed == ["w1", "w2"]


def test_weights_that_both_sides_store_narrowly_hide_no_small_change():
    class Quantised(ArrayTensor):
        encoding = property(lambda _: "int8", lambda *_: None)

    def stored(**changes):
        model = original()
        arrays = {name: tensor.read() for name, tensor in model.tensors.items()} | changes
        return Model(model.graph, {name: Quantised.of(array) for name, array in arrays.items()})

    assert compared(stored(), stored(w1=W[1] * 1.01)).first_divergence.node == "c1_node"
    found = compared(original(), stored(w1=W[1] * 1.01))
    assert not found.differs and found.tolerance == 0.1


def test_quantised_values_are_magnitudes_and_an_integer_input_must_be_the_same():
    def quantiser(scale):
        return model_of([node("QuantizeLinear", "x s z", "y")], s=np.float32(scale), z=np.int8(0))

    assert compared(quantiser(0.03), quantiser(0.0303)).values.of("y").verdict == "rounding"
    ids = np.arange(5000)
    run = Session(model_of([node("Cast", "x", "y", to=1)])).start({"x": ids})
    dump = checkpoint(x=np.maximum(ids, 1), y=ids.astype(np.float32))
    assert "not fed the same" in account(compare(Side.of_run(run), Side.beside(run, dump)), {})


def test_a_saved_run_with_one_node_in_half_precision_is_judged_by_that():
    (half := Session(original(), precision=Precision(nodes={"c1_node": "float16"})).start({"x": X})).finish()
    run = Session(original()).start({"x": X})
    assert not compare(Side.of_run(run), Side.of_saved_run(SavedRun.of(half, "half", None))).differs


def test_a_checkpoint_that_lacks_a_weight_says_whose_it_ran_with():
    weights = {name: tensor.read() for name, tensor in original().tensors.items() if name != "w1"}
    assert "'w1'" in compared(original(), checkpoint(**weights)).notes[0]


def test_a_tolerance_of_nan_is_refused():
    with pytest.raises(InputError, match="tolerance"):
        compared(original(), original(), tolerance=np.nan)


def test_a_run_is_compared_with_the_weights_that_its_update_made():
    run = Session(original()).start({"x": X})
    run.plan([Objective("out")], SGD())
    run.finish()
    found = compare(Side.of_run(run), Side.beside(run, original()))
    assert "w0" in found.changed and found.first_divergence.node == "c0_node"


def test_own_errors_take_work_in_proportion_to_the_nodes(monkeypatch):
    def layer(n):
        size, turned = node("Shape", f"v{n}", f"s{n}"), node("Sin", f"v{n}", f"t{n}")
        return size, turned, node("Reshape", f"t{n} s{n}", f"v{n + 1}")

    nodes = [node("Cos", "x", "v0"), *(each for n in range(30) for each in layer(n))]
    found, calls, make = compared(model_of(nodes, outputs="v30"), model_of(nodes, outputs="v30")), [], Executor.compute
    monkeypatch.setattr(Executor, "compute", lambda *given: calls.append(1) or make(*given))
    assert not any(found.own_error(pair).unequal for pair in found.values.pairs if pair.node)
    assert 0 < len(calls) <= len(nodes)
