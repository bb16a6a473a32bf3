"""onnx.reference runs only what is shown to be right, and all else is refused on opening."""

import re
import subprocess
import sys

import numpy as np
import onnx
import pytest
from building import model_of, node, normal
from onnx import parser
from reference_cases import ML, SCHEMAS, TRIALS
from reference_oracle import check

from netloupe.engine import NodeError, Session, find_problems
from netloupe.engine.model.graph import Primitive
from netloupe.engine.model.sequences import TensorSequence
from netloupe.engine.operators import registry, trusted
from netloupe.engine.operators.protos import attribute_value, schema_of
from netloupe.engine.running.forward import apply
from netloupe.io import load


@pytest.mark.parametrize("op", TRIALS)
def test_it_agrees_with_onnxruntime(op):
    for trial in TRIALS[op]:
        try:
            with np.errstate(all="ignore"):
                inputs = (TensorSequence(each) if isinstance(each, list) else each for each in trial.inputs)
                check(trial, apply(trial.primitive, *inputs))
        except Exception as error:
            error.add_note(str(trial))
            raise


@pytest.mark.parametrize(("domain", "op"), trusted.TRUSTED)
def test_all_that_is_trusted_is_tried(domain, op):
    tried, versions = set(), set()
    for primitive in (trial.primitive for trial in TRIALS[op]):
        schema = schema_of(primitive)
        versions.add(schema.since_version)
        defaults = {name: attribute_value(each.default_value) for name, each in schema.attributes.items()}
        tried |= {formal.name for formal, name in zip(schema.inputs, primitive.inputs, strict=False) if name}
        tried |= {
            *primitive.attributes,
            *(f"{name}={value}" for name, value in (defaults | primitive.attributes).items()),
        }
    words = trusted.TRUSTED[domain, op]
    assert {*words, *(f"{name}={value}" for name, values in words.items() for value in values)} - tried == set()
    if op in trusted.ONLY_TRUSTED:
        admitted = (schema_of(Primitive(op, (), (), opset=opset)) for opset in trusted.OPSETS[""])
        assert {each.since_version for each in admitted if each} == versions


def test_each_standard_operator_is_either_ours_or_trusted():
    """`obstacles` counts on this, so that it need not load the operators."""
    names = {op for domain, op in SCHEMAS if not domain} - trusted.ONLY_TRUSTED
    for op, opset in ((op, opset) for op in names for opset in trusted.OPSETS[""]):
        is_lowered = op == "Scan" and opset < 9
        if not is_lowered and (schema := schema_of(Primitive(op, (), (), opset=opset))):
            assert registry.find(Primitive(op, (), (), dict.fromkeys(schema.attributes), opset)), f"{op}-{opset}"


@pytest.mark.parametrize(
    ("refused", "words"),
    [
        (node("Add", "x x", "y", 6, broadcast=1, axis=0), "Add (opset 6) is"),
        (node("Relu", "x", "y", leak=0.5), "with the attribute 'leak'"),
        (node("Shrink", "x", "y", leak=0.5), "with the attribute 'leak'"),
        (node("Shrink", "x x", "y"), "with 2 inputs"),
        (node("BitShift", "x x", "y"), "without the attribute 'direction'"),
        (node("TensorScatter", "x x", "y", 24, mode="spiral"), "with mode 'spiral'"),
        (node("BatchNormalization", "x x x x x", "y m v", 9), "but no training_mode"),
        (node("Normalizer", "x", "y", 1, ML), "with norm 'MAX'"),
        (node("CastMap", "x", "y", 1, ML), "ai.onnx.ml.CastMap (opset 1) is"),
        (node("SVMClassifier", "x", "y z", 1, ML, support_vectors=(1.0,), prob_a=(1.0,)), "the attribute 'prob_a'"),
        (node("TreeEnsembleClassifier", "x", "y z", 3, ML, classlabels_int64s=(0, 1)), "do not share one"),
    ],
)
def test_what_is_not_shown_right_is_refused_by_name_before_and_in_a_run(refused, words):
    model = model_of([refused])
    [problem] = find_problems(model)
    assert (problem.kind, problem.node) == ("unrunnable", "y_node")
    assert words in problem.text
    with pytest.raises(NodeError, match=f"y_node.*{re.escape(words)}.*supply its output"):
        Session(model).run({"x": normal(3, 3)})


def test_what_a_later_onnx_adds_is_refused(monkeypatch):
    monkeypatch.setitem(trusted.TRUSTED, ("", "MaxUnpool"), {"kernel_shape": []})
    [problem] = find_problems(model_of([node("MaxUnpool", "x x x", "y", kernel_shape=(2,))]))
    assert "with the input 'output_shape'" in problem.text
    monkeypatch.setitem(trusted.OPSETS, "", range(7, 22))
    assert not find_problems(model_of([node("Det", "x", "y", 21)]))
    assert find_problems(model_of([node("Det", "x", "y", 22)]))


def saved(tmp_path, body):
    text = f'<ir_version: 8, opset_import: ["" : 17, "mine" : 1]> g (bool c, float[3] x) => (float[3] y) {{ {body} }}'
    onnx.save(parser.parse_model(text), path := tmp_path / "model.onnx")
    return path


def test_an_operator_in_a_branch_is_listed_though_the_other_branch_runs(tmp_path):
    branches = """then_branch = a () => (float[3] t) { t = Neg (x) },
                  else_branch = b () => (float[3] e) { [odd] e = mine.Mystery (x) }"""
    [problem] = find_problems(load(saved(tmp_path, f"[choice] y = If (c) <{branches}>")))
    assert problem.node == "choice"
    assert re.search(r"odd.*else_branch.*mine\.Mystery", problem.text)


def test_info_clears_standard_operators_without_numba(tmp_path):
    path = saved(tmp_path, "r = Relu (x) s = Shrink (r) y = Cast <to = 1> (s)")
    script = (
        "import sys; from netloupe.cli.info import info; info(standalone_mode=False); print('numba' in sys.modules)"
    )
    printed = subprocess.check_output([sys.executable, "-P", "-c", script, path], text=True)
    assert "1 Shrink" in printed
    assert printed.endswith("False\n")


def test_a_flat_area_of_bytes_stays_flat_when_resized():
    resize = Primitive("Resize", ("x", "", "", "sizes"), ("y",), {"mode": "linear"})
    assert (apply(resize, np.full((5, 6), 201, np.uint8), None, None, np.array([13, 17]))[0] == 201).all()


@pytest.mark.parametrize(
    ("op", "inputs", "attributes", "complaint"),
    [
        ("AffineGrid", [normal(1, 2, 3), [1, 1, 1, 3]], {"align_corners": 1}, "an axis of one cell"),
        ("RoiAlign", [normal(1, 1, 4, 4), normal(1, 4), [1]], {}, "batch index is out of range"),
        ("NonMaxSuppression", [normal(1, 5, 4), normal(1, 2, 6)], {}, "batch × classes × boxes"),
        ("OneHot", [[1], 0, normal(2)], {}, "one positive depth"),
    ],
)
def test_operands_without_a_meaning_are_refused(op, inputs, attributes, complaint):
    feeds = {f"x{place}": np.asarray(array) for place, array in enumerate(inputs)}
    with pytest.raises(NodeError, match=complaint):
        Session(model_of([node(op, " ".join(feeds), "y", **attributes)], " ".join(feeds))).run(feeds)
