"""Breakpoints, the memory budget, simulated precision, overrides, problems and saliency."""

import ml_dtypes
import numpy as np
import pytest
from building import assert_close, model_of, node, normal
from hypothesis import given, settings
from hypothesis import strategies as st

from netloupe.engine import (
    SGD,
    Breakpoint,
    EditError,
    InputError,
    Key,
    Node,
    Objective,
    Override,
    Phase,
    Precision,
    SavedRun,
    Session,
    ValueType,
    Watch,
    find_problems,
    grad_cam,
    infer_types,
    input_gradient,
    node_costs,
    profile,
)
from netloupe.engine.debugging.profile import by_operator
from netloupe.engine.debugging.saliency import Layers, saliency

X = normal(1, 2, 6, 7, 8)
PADS = (1,) * 6
NAN = Breakpoint("nan")


def network(**more):
    nodes = [
        node("Conv", "x v", "c", pads=PADS),
        node("InstanceNormalization", "c scale shift", "n"),
        node("Relu", "n", "a"),
        node("Conv", "a w", "d", pads=PADS),
        node("Add", "d x", "y"),
    ]
    weights = {"v": normal(4, 2, 3, 3, 3), "scale": normal(4) + 3, "shift": normal(4), "w": normal(2, 4, 3, 3, 3) / 9}
    return model_of(nodes, types={"x": ValueType(X.dtype, X.shape)}, **weights | more)


def started(model, **options):
    run = Session(model, **options).start({"x": X})
    run.plan([Objective("y")], SGD())
    return run


def test_a_breakpoint_pauses_before_its_node_in_each_pass():
    watch = Watch(run := started(network()), [Breakpoint(node="c_node"), Breakpoint(op="Relu", subject="gradients")])
    places = [(found.step.phase, found.step.name, run.cursor) for found in iter(watch.finish, None)]
    assert places == [("forward", "c_node", 0), ("backward", "a_node", 8), ("backward", "c_node", 10)]
    assert run.next_step is None


def test_a_nan_weight_pauses_once_and_the_run_goes_on_when_it_is_mended():
    (model := network()).edit("w", np.nan, (1, 2, 1, 1, 1))
    watch = Watch(run := started(model), [NAN])
    found = watch.finish(Phase.FORWARD)
    assert (found.step.name, found.cause, found.source.key.name) == ("d_node", "weight", "w")
    assert (found.spot.element, found.source.element) == ((0, 1, 0, 0, 0), (1, 2, 1, 1, 1))
    assert np.isfinite(run.value("a")).all()
    assert watch.finish(Phase.FORWARD) is None and np.isnan(run.value("y")).any()
    run.restart()
    assert watch.finish(Phase.FORWARD).step.name == "d_node"
    model.edit("w", 0, (1, 2, 1, 1, 1))
    assert watch.finish(Phase.BACKWARD) is None and np.isfinite(run.loss)


def test_a_break_tells_a_fault_that_is_born_from_one_that_comes_in():
    model = model_of([node("Log", "x", "l"), node("Tanh", "l", "y")])
    found = Watch(Session(model).start({"x": X}), [NAN]).finish()
    assert (found.step.name, found.cause) == ("l_node", "born") and X[found.spot.element] < 0
    found = Watch(Session(model).start({"x": X}), [Breakpoint("nan", node="y_node")]).finish()
    assert (found.step.name, found.cause, found.source.key) == ("y_node", "input", Key("l"))


@pytest.mark.parametrize(
    ("breakpoint", "change", "place"),
    [
        (Breakpoint("above", limit=500), ("v", 100), ("forward", "c_node")),
        (Breakpoint("expression", expression="abs(x).max() > 500"), ("v", 100), ("forward", "c_node")),
        (Breakpoint("zeros"), ("w", 0), ("forward", "d_node")),
        (Breakpoint("vanishing"), ("w", 1e-12), ("backward", "d_node")),
        (Breakpoint("above", limit=1e3, subject="gradients"), ("w", 1e3), ("loss", "loss")),
    ],
)
def test_conditions(breakpoint, change, place):
    model = network()
    assert Watch(started(model), [breakpoint]).finish(Phase.BACKWARD) is None
    model.edit(change[0], model.tensors[change[0]].read() * change[1])
    found = Watch(run := started(model), [Breakpoint.from_json(breakpoint.to_json())]).finish()
    assert (found.step.phase, found.step.name) == place
    assert abs(found.spot.value) == np.abs(run.read(found.spot.key)).max()


@pytest.mark.parametrize("expression", ["__import__('os')", "x.__class__", "open('f')", "lambda: 1", "x >", "y > 1"])
def test_an_expression_is_held_to_the_allow_list_when_it_is_read(expression):
    with pytest.raises(EditError):
        Breakpoint.from_json({"condition": "expression", "expression": expression})


def test_an_expression_that_fails_on_a_value_pauses_and_says_so():
    found = Watch(started(network()), [Breakpoint("expression", expression="x[0, 9].max() > 1")]).finish()
    assert "could not be tested on 'c'" in str(found)


def test_stepping_over_a_group_and_running_to_a_node_in_every_phase():
    run, group = started(network()), ["c_node", "n_node", "a_node"]
    assert (run.after(group), run.before("d_node")) == (3, 3)
    run.run_to(8)
    assert (run.after(group), run.before("c_node"), run.before("d_node")) == (run.end_of(Phase.BACKWARD), 10, 3)
    run.finish(Phase.BACKWARD)
    assert run.steps[run.after(group)].name == "w"


@settings(max_examples=15, deadline=None, derandomize=True)
@given(st.integers(0, 6 * X.nbytes), st.lists(st.integers(0, 11), max_size=6))
def test_evicted_values_come_back_bit_for_bit(budget, visits):
    whole, tight = started(model := network()), started(model)
    tight.budget = budget
    for cursor in (*visits, 11):
        for run in (whole, tight):
            run.seek(cursor)
            run.run_to(cursor)
        for key in [key for step in whole.steps[:cursor] for key in step.results]:
            assert tight.read(key).tobytes() == whole.read(key).tobytes()
            assert tight.nbytes <= budget
    assert whole.nbytes > budget


def test_a_random_value_is_never_evicted():
    model = model_of([node("RandomNormalLike", "x", "r"), node("Add", "r x", "y")])
    (run := Session(model).start({"x": X}, budget=0)).finish()
    np.testing.assert_array_equal(run.value("y"), run.value("r") + X)


@pytest.mark.parametrize(("name", "dtype"), [("float16", np.float16), ("bfloat16", ml_dtypes.bfloat16)])
def test_a_precision_rounds_inputs_weights_and_outputs(name, dtype):
    def narrow(array):
        return array.astype(dtype).astype(np.float32)

    model = model_of([node("Mul", "x w", "m"), node("Add", "m b", "y")], w=(w := normal(8)), b=(b := normal(7, 1)))
    product = narrow(narrow(X) * narrow(w))
    np.testing.assert_array_equal(Session(model, precision=name).run({"x": X})["y"], narrow(product + narrow(b)))
    mixed = Session(model, precision=Precision(name, {"y_node": "float32"}))
    np.testing.assert_array_equal(mixed.run({"x": X})["y"], product + b)
    assert_close(mixed.gradients({"x": X}, [Objective("y", "sum")])["x"], np.broadcast_to(narrow(w), X.shape))


def test_a_precision_leaves_scales_exact():
    model = model_of([node("Resize", "x - scales", "y")], scales=np.float32([1, 1, 1, 1, 0.33334]))
    x = np.ones((1, 1, 1, 1, 3), np.float32)
    assert Session(model, precision="float16").run({"x": x})["y"].shape == (1, 1, 1, 1, 1)


def test_an_overflow_in_float16_is_found_and_one_node_in_float32_cures_it():
    model = network(v=normal(4, 2, 3, 3, 3) * 1e4)
    assert Watch(started(model), [NAN]).finish(Phase.FORWARD) is None
    watch = Watch(run := started(model, precision="float16"), [NAN])
    found = watch.finish(Phase.FORWARD)
    assert (found.step.name, found.cause) == ("c_node", "born") and "beyond float16" in found.reason
    run.alter(Precision("float16", {"c_node": "float32"}))
    assert watch.finish(Phase.FORWARD) is None
    assert_close(run.value("y"), Session(model).run({"x": X})["y"], 5e-3)


def test_an_override_reruns_only_what_is_downstream_and_follows_later_edits():
    (run := started(model := network())).finish(Phase.BACKWARD)
    earlier, before = run.records[1], run.twin()
    run.alter(overrides=[Override("a", "0", ":, 1")])
    assert sorted(run.records) == [0, 1] and run.records[1] is earlier
    model.edit("shift", 1.0)
    oracle = network(shift=np.ones(4, np.float32))
    oracle.edit("w", 0, np.s_[:, 1])
    assert_close(run.value("y"), Session(oracle).run({"x": X})["y"])
    assert_close(run.gradient("v"), Session(oracle).gradients({"x": X}, [Objective("y")])["v"], 1e-4)
    assert_close(before.value("y"), Session(network()).run({"x": X})["y"])


def test_inputs_can_be_overridden_and_supplied_values_withdrawn():
    (run := started(model := network())).finish(Phase.FORWARD)
    usual = run.value("y")
    run.alter(overrides=[Override("x", "x * 2")])
    assert_close(run.value("y"), Session(model).run({"x": 2 * X})["y"])
    run.alter(overrides=[])
    run.supply("d", np.zeros_like(X))
    assert_close(run.value("y"), X)
    run.withdraw("d")
    np.testing.assert_array_equal(run.value("y"), usual)


@pytest.mark.parametrize("override", [Override("a", "0", "0, 9"), Override("a", "[1, 2, 3]"), Override("w", "0")])
def test_an_override_that_does_not_fit_changes_nothing(override):
    (run := started(network())).finish(Phase.FORWARD)
    with pytest.raises((EditError, InputError), match=f"'{override.value}'"):
        run.alter(overrides=[override])
    assert not run.alterations.overrides and len(run.records) == 5


def kinds(model, phase=Phase.BACKWARD):
    (run := started(model)).finish(phase)
    return [(each.kind, each.subject) for each in find_problems(model, run)]


def test_problems_are_listed_where_they_begin():
    assert kinds(network()) == []
    assert kinds(network(shift=np.float32([0, -99, 0, 0]))) == [("dead", "a_node")]
    assert kinds(network(spare=normal(3))) == [("unused", "spare")]
    assert kinds(network(v=normal(4, 2, 3, 3, 3) * 1e4), Phase.FORWARD) == [("range", "c_node")]
    assert kinds(network(scale=np.float32([1, np.inf, 1, 1]))) == [("nan", "scale"), ("nan", "n_node")]
    assert ("vanishing", "d_node") in kinds(network(w=normal(2, 4, 3, 3, 3) * 1e-12))
    assert ("exploding", "d_node") in kinds(network(w=normal(2, 4, 3, 3, 3) * 300))
    [problem] = find_problems(model_of([node("Mystery", "x", "y", domain="custom")]))
    assert (problem.kind, problem.node) == ("unrunnable", "y_node") and "custom.Mystery" in problem.text


def test_the_profile_adds_up_by_operator():
    (run := started(model := network())).finish(Phase.BACKWARD)
    rows = profile(run, node_costs(model, infer_types(model)))
    convolutions = next(each for each in by_operator(rows) if each.op == "Conv")
    assert (convolutions.nodes, convolutions.flops, convolutions.nbytes) == (2, 2 * 2 * 8 * 27 * 336, 3 * X.nbytes)
    assert convolutions.backward == run.records[7].seconds + run.records[10].seconds and convolutions.kernels


@pytest.mark.parametrize("space", [(5, 6), (4, 5, 6)])
def test_grad_cam_of_a_pooled_linear_head_is_its_class_activation_map(space):
    x, v, w = normal(1, 2, *space), normal(4, 2, *[1] * len(space)), -normal(4, 3)
    nodes = [node("Conv", "x v", "c"), node("Relu", "c", "a"), node("GlobalAveragePool", "a", "p")]
    nodes += [node("Flatten", "p", "f"), node("MatMul", "f w", "y")]
    model = model_of(nodes, types={"x": ValueType(x.dtype, x.shape)}, v=v, w=w)
    run, cells = Session(model).start({"x": x}), np.prod(space)
    assert Layers.before(model.graph, "y", infer_types(model)).usual == "a"
    active = np.einsum("oc,nc...->no...", v.reshape(4, 2), x).clip(0)
    cam = np.einsum("o,no...->n...", w[:, 2] / cells, active).clip(0)[:, None]
    assert cam.any()
    assert_close(grad_cam(run, "y", (0, 2), "a"), cam)
    slope = np.einsum("o,oc,no...->nc...", w[:, 2] / cells, v.reshape(4, 2), active > 0)
    assert_close(input_gradient(run, "y", (0, 2), "x"), slope)
    assert (run.cursor, run.objectives) == (0, ())


def test_a_saved_run_keeps_what_was_asked_for():
    (run := started(network())).finish(Phase.BACKWARD)
    saved = SavedRun.of(run, " first ", ["a"], ["w"])
    assert (saved.name, saved.loss, len(saved.steps)) == ("first", run.loss, 11)
    assert set(saved.arrays) == {Key("x"), Key("y"), Key("a"), Key("w", "gradient")}
    assert len(SavedRun.of(run, "all", None, None).arrays) == 6 + 10


def held_weight_network():
    nodes = [Node("holder", "Constant", (), ("k",)), node("Neg", "k", "m"), node("Mul", "x m", "y")]
    return model_of(nodes, k=np.float32([1] * 7 + [np.nan]))


def test_a_nan_in_a_constant_node_is_a_weight_and_pauses_once():
    watch = Watch(Session(held_weight_network()).start({"x": X}), [NAN])
    found = [(each.step.name, each.cause, each.source.key.name) for each in iter(watch.finish, None)]
    assert found == [("m_node", "weight", "k")]
    named = Watch(Session(held_weight_network()).start({"x": X}), [Breakpoint("nan", node="holder")])
    assert named.finish().cause == "weight"


def test_an_override_of_a_constant_node_is_refused_and_not_ignored():
    with pytest.raises(InputError, match="'k' is a weight"):
        Session(held_weight_network()).start({"x": X}).alter(overrides=[Override("k", "0")])


def test_an_override_is_rounded_too_and_is_blamed_for_what_it_brings():
    run = Session(network(), precision="float16").start({"x": X})
    run.alter(overrides=[Override("a", "1e6", "0, 1")])
    found = Watch(run, [NAN]).finish()
    assert found.step.name == "a_node" and "override" in found.reason and "float32" not in found.reason
    run.restart()
    run.supply("c", np.full((1, 4, 6, 7, 8), np.nan, np.float32))
    assert "supplied" in Watch(run, [NAN]).finish().reason


def test_running_statistics_are_updated_in_a_simulated_precision_too():
    ones = np.ones(2, np.float32)
    model = model_of([node("BatchNormalization", "x g b m v", "y")], g=ones, b=ones, m=ones, v=ones)
    run = Session(model, precision="float16").start({"x": X})
    run.plan([Objective("y")], SGD(), batch_statistics=True)
    run.finish()
    assert_close(model.tensors["m"].read(), 0.9 + 0.1 * X.mean((0, 2, 3, 4)), 1e-3)


def test_channels_that_come_last_are_found_through_the_graph():
    nodes = [
        node("Transpose", "x", "t", perm=(0, 4, 1, 2, 3)),
        node("Conv", "t v", "c", pads=PADS),
        node("Transpose", "c", "u", perm=(0, 2, 3, 4, 1)),
        node("Relu", "u", "y"),
    ]
    (filters := normal(4, 2, 3, 3, 3))[3] = 0
    (run := Session(model_of(nodes, v=filters)).start({"x": X.transpose(0, 2, 3, 4, 1)})).finish()
    [dead] = find_problems(run.model, run)
    assert dead.text == "Some in 2 layers, as is usual. Most here: 1 of 4 are all zero for this input: 3"
    assert saliency(run, "y", (), "x").shape == grad_cam(run, "y", (), "y").shape == (1, 6, 7, 8, 1)


def test_a_break_lapses_when_a_new_plan_takes_its_step_away():
    watch = Watch(run := started(network()), [Breakpoint("above", limit=0, subject="gradients")])
    assert watch.finish()
    run.plan([])
    assert watch.check_again() is None
