"""Ranking and restoring narrow layers, with ONNX Runtime's quantisers as the source and its runs as the oracle."""

import math

import numpy as np
import onnx
import pytest
from narrow_models import (
    CULPRIT,
    anonymous,
    cnn,
    dynamic,
    four_bits,
    images,
    mlp,
    qdq,
    qoperator,
    rows,
    snr_in_onnxruntime,
    symmetric,
    write,
)
from onnx import TensorProto, helper
from onnx.reference import ReferenceEvaluator

from netloupe.engine import Control, InputError, Stopped
from netloupe.engine.running.executor import Executor
from netloupe.engine.surgery.nodes import RemoveNode
from netloupe.io import DataLoss, Repair, load, save

SAMPLES = {cnn: images, mlp: rows}
FORMS = [
    (cnn, dynamic),
    (cnn, qdq),
    (cnn, symmetric),
    (cnn, qoperator),
    (mlp, dynamic),
    (mlp, qoperator),
    (mlp, four_bits),
]


@pytest.fixture(autouse=True)
def _here(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def repair_of(network, form):
    inputs = SAMPLES[network]()
    return Repair(load(form(network("wide.onnx"), "narrow.onnx", inputs)), load("wide.onnx"), inputs, threads=1)


def measured(repair, restored, inputs):
    [path] = repair.save(restored, "mixed.onnx", overwrite=True)
    return snr_in_onnxruntime(path, "wide.onnx", inputs)


@pytest.mark.parametrize("renamed", [False, True], ids=["named", "renamed"])
@pytest.mark.parametrize(("network", "form"), FORMS)
def test_the_culprit_comes_first_and_any_mixture_runs_as_predicted(network, form, renamed, tmp_path):
    repair = repair_of(network, lambda *given: anonymous(form(*given)) if renamed else form(*given))
    inputs, random = SAMPLES[network](), np.random.default_rng(int(renamed))
    assert repair.ranking[0].layer.name == CULPRIT and repair.ranking[0].share > 0.5
    assert {"first", "second", "third"} <= repair.layers.keys() and "pool" not in repair.layers
    assert (best := repair.best(1)).restored == {CULPRIT}
    assert (
        measured(repair, best, SAMPLES[network](5))
        > snr_in_onnxruntime("narrow.onnx", "wide.onnx", SAMPLES[network](5)) + 2
    )
    for restored in ([], [CULPRIT], *([name for name in repair.layers if random.random() < 0.5] for _ in range(2))):
        if len((mixed := repair.measure(restored)).restored) < len(repair.layers):
            assert measured(repair, mixed, inputs) == pytest.approx(mixed.accuracy.snr, abs=0.3)
            assert (tmp_path / "mixed.onnx").stat().st_size == pytest.approx(mixed.size, abs=2500)
    assert measured(repair, repair.layers, SAMPLES[network](5)) > 100


def test_a_layers_figures_are_those_of_quantising_it_alone_and_of_leaving_it_out():
    from onnxruntime.quantization import QuantType, quantize_dynamic

    repair = repair_of(mlp, dynamic)
    for damage in repair.ranking:
        name, figures = damage.layer.name, []
        for choice in ("nodes_to_quantize", "nodes_to_exclude"):
            quantize_dynamic("wide.onnx", "one.onnx", weight_type=QuantType.QUInt8, **{choice: [name]})
            figures.append(snr_in_onnxruntime("one.onnx", "wide.onnx", rows()))
        assert [damage.snr, repair.narrow.accuracy.snr + repair.gains()[name]] == pytest.approx(figures, abs=0.1)
        assert len(damage.layer.narrow_nodes) == 5 and damage.layer.wide_nodes == [name]


def test_only_what_lies_downstream_runs(monkeypatch):
    repair, ran, compute = repair_of(mlp, dynamic), [], Executor.compute
    monkeypatch.setattr(
        Executor, "compute", lambda self, call, given: ran.append(call.name) or compute(self, call, given)
    )
    repair.meter.measure(frozenset(), [frozenset([name]) for name in ("second", "third")], Control(), "")
    assert (ran.count("relu"), ran.count("root")) == (1, 2)


@pytest.mark.parametrize("form", [qdq, qoperator])
def test_a_dropped_relu_comes_back_though_the_sample_never_needs_it(form):
    weights = {"w": np.full((4, 3, 1, 1), 0.3), "v": np.random.default_rng(0).normal(size=(4, 4, 1, 1))}
    nodes = [("Conv", "first", "x w"), ("Relu", "relu", "first"), ("Conv", "second", "relu v")]
    write("wide.onnx", nodes, weights, ["n", 3, 12, 12], ["n", 4, 12, 12])
    repair = Repair(load(form("wide.onnx", "narrow.onnx", images())), load("wide.onnx"), {"x": abs(images()["x"])})
    assert repair.layers["first"].wide_nodes == ["first", "relu"]
    assert measured(repair, ["first"], images()) > 30


def test_a_layer_that_quantising_has_ruined_is_found_and_not_refused():
    narrow = onnx.load(qdq(cnn("wide.onnx"), "narrow.onnx", images()))
    [scale] = [each for each in narrow.graph.initializer if each.name == "third_out_scale"]
    scale.float_data[0] *= 1000
    onnx.save(narrow, "narrow.onnx")
    assert Repair(load(anonymous("narrow.onnx")), load("wide.onnx"), images()).ranking[0].layer.name == "third"


@pytest.mark.parametrize("opsets", [(13, 18), (18, 13)])
def test_models_of_two_opsets_are_mixed(opsets):
    qdq(mlp("source.onnx", opset=opsets[0]), "narrow.onnx", rows(), op_types_to_quantize=["MatMul"])
    repair = Repair(load("narrow.onnx"), load(mlp("wide.onnx", opset=opsets[1])), rows())
    assert measured(repair, best := repair.best(1), rows()) == pytest.approx(best.accuracy.snr, abs=0.3)


def test_edits_of_both_models_are_in_the_mixture():
    narrow, wide = load(dynamic(mlp("wide.onnx"), "narrow.onnx")), load("wide.onnx")
    for each in (narrow, wide):
        RemoveNode("bias2").apply(each)
    save(wide, "wide.onnx", warn=print)
    repair = Repair(narrow, wide, rows())
    assert measured(repair, best := repair.best(1), rows()) == pytest.approx(best.accuracy.snr, abs=0.3)


def test_many_samples_count_alike_and_a_stopped_measurement_goes_on():
    dynamic(mlp("wide.onnx"), "narrow.onnx")
    repair = Repair(load("narrow.onnx"), load("wide.onnx"), samples := [rows(seed) for seed in range(3)])

    class Impatient(Control):
        def report(self, done, parts, activity=""):
            if activity and done == 4:
                raise Stopped

    with pytest.raises(Stopped):
        repair.gains(Impatient())
    repair.gains()
    errors = [10 ** (-measured(repair, ["first"], each) / 10) for each in samples]
    assert repair.measure(["first"]).accuracy.errors == pytest.approx(errors, rel=0.02)
    assert f"worst of 3 samples is sample {np.argmax(errors)}" in repair.account(repair.measure(["first"]))


def test_float16_keeps_only_the_nodes_that_overflow_in_float32():
    repair = Repair("float16", load(mlp("wide.onnx", hot=1000)), rows())
    assert repair.narrow.accuracy.snr < 1
    assert (mixed := repair.fewest(40)).restored == {"square", "mean", "guard", "root"} == repair.best(4).restored
    assert measured(repair, mixed, rows(1)) > 40
    # ONNX Runtime computes much of a float16 model in float32, and ONNX's own evaluator none.
    saved = onnx.shape_inference.infer_shapes(onnx.load("mixed.onnx"))
    ours, theirs = (ReferenceEvaluator(each).run(None, rows())[0] for each in (saved, "wide.onnx"))
    assert 10 * np.log10((theirs**2).sum() / ((ours - theirs) ** 2).sum()) == pytest.approx(mixed.accuracy.snr, abs=1)
    types = {each.name: each.type.tensor_type.elem_type for each in saved.graph.value_info}
    wide = {
        node.name for node in saved.graph.node if node.op_type != "Cast" and types[node.output[0]] == TensorProto.FLOAT
    }
    assert wide == mixed.restored
    assert all(each.data_type == TensorProto.FLOAT16 for each in saved.graph.initializer if each.dims)


def test_float16_stores_a_turned_weight_narrowly():
    weights = {"w": np.random.default_rng(0).normal(size=(64, 32))}
    write("wide.onnx", [("Transpose", "turn", "w"), ("MatMul", "layer", "x turn")], weights, ["n", 32], ["n", 64])
    repair = Repair("float16", load("wide.onnx"), rows())
    assert repair.narrow.size < 0.6 * repair.wide_size
    assert 50 < measured(repair, [], rows()) < 100 < measured(repair, ["layer"], rows())


def test_another_converters_float16_model_with_float16_ends():
    from onnxruntime.transformers.float16 import convert_float_to_float16

    onnx.save(convert_float_to_float16(onnx.load(mlp("wide.onnx", hot=1000))), "narrow.onnx")
    repair = Repair(load("narrow.onnx"), load("wide.onnx"), rows())
    assert repair.fewest(40).restored == {"square", "mean", "guard", "root"}
    repair.save(repair.fewest(40), "mixed.onnx")
    onnx.checker.check_model("mixed.onnx", full_check=True)
    assert load("mixed.onnx").graph.types["y"].dtype == np.float16
    assert repair.fewest(math.inf).restored == repair.layers.keys()


def test_a_branch_stays_as_it_is():
    model = onnx.load(mlp("wide.onnx"))
    result = helper.make_tensor_value_info("inner", TensorProto.FLOAT, ["n", 32])
    body = helper.make_graph([helper.make_node("Relu", ["bias1_out"], ["inner"])], "branch", [], [result])
    model.graph.node[2].CopyFrom(
        helper.make_node("If", ["yes"], ["relu_out"], "relu", then_branch=body, else_branch=body)
    )
    model.graph.initializer.append(helper.make_tensor("yes", TensorProto.BOOL, [], [True]))
    onnx.save(model, "wide.onnx")
    for narrow in (load(dynamic("wide.onnx", "narrow.onnx")), "float16"):
        repair = Repair(narrow, load("wide.onnx"), rows())
        assert "relu" not in repair.layers and measured(repair, repair.layers, rows()) > 100
        assert measured(repair, [CULPRIT], rows()) > 30


@pytest.mark.parametrize(("network", "form"), FORMS)
def test_another_training_is_refused(network, form):
    form(network("wide.onnx"), "narrow.onnx", inputs := SAMPLES[network]())
    other, name = load("wide.onnx"), "w4" if network is cnn else "w3"
    other.edit(name, other.tensors[name].read()[::-1])
    with pytest.raises(InputError, match=r"narrow.onnx are not those of wide.onnx: they part at '(head|third)"):
        Repair(load("narrow.onnx"), other, inputs)


@pytest.mark.parametrize("form", [dynamic, qdq, qoperator])
def test_another_operator_is_refused(form):
    form(cnn("source.onnx", activation="Softplus"), "narrow.onnx", images())
    with pytest.raises(InputError, match=r"they part at 'relu2' \(Softplus\)"):
        Repair(load("narrow.onnx"), load(cnn("wide.onnx")), images())


def test_other_ends_and_the_wrong_order_are_refused():
    narrow, wide = load(dynamic(mlp("wide.onnx"), "narrow.onnx")), load("wide.onnx")
    with pytest.raises(InputError, match="part at their inputs"):
        Repair(narrow, load(cnn("other.onnx")), rows())
    longer = onnx.load("wide.onnx")
    longer.graph.node[-1].output[0] = "scores"
    longer.graph.node.append(helper.make_node("Softmax", ["scores"], ["y"], "last"))
    onnx.save(longer, "longer.onnx")
    with pytest.raises(InputError, match=r"longer.onnx goes on with 'last'"):
        Repair(narrow, load("longer.onnx"), rows())
    for other in (narrow, wide):
        with pytest.raises(InputError, match="Give the quantised model first"):
            Repair(wide, other, rows())


def test_saving_spares_both_models():
    repair = repair_of(mlp, dynamic)
    for path in ("narrow.onnx", "wide.onnx"):
        with pytest.raises(DataLoss, match="being read"):
            repair.save([CULPRIT], path)
    with pytest.raises(InputError, match=r"no narrow layer 'secnd'.*second"):
        repair.save(["secnd"], "mixed.onnx")
