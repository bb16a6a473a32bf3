"""Each kind of reference gives the other side of a comparison, here of y = x w."""

import numpy as np
import pytest
from building import model_of, node

from netloupe.engine import Control, Criteria, Edit, InputError, SavedRun, Session
from netloupe.engine.editing import Formula
from netloupe.io.comparing.references import Reference, compare_with

X, W = np.array([1, 2], np.float32), np.array([1.0001, 3], np.float32)


def product():
    return model_of([node("Mul", "x w", "y")], w=W)


def saved_run(model):
    (run := Session(model).start({"x": X})).finish()
    return SavedRun.of(run, "before")


def snapshot(model):
    model.take_snapshot("before")
    return model.snapshot("before")


def both_outputs(model, reference):
    result = compare_with(Session(model).start({"x": X}), reference, Criteria(), Control())
    return result.arrays(result.values.of("y"), Control())


@pytest.mark.parametrize(
    "reference_to",
    [
        lambda _: Reference.of_model("other", product),
        lambda model: Reference.of_saved_run(saved_run(model)),
        lambda model: Reference.of_snapshot(snapshot(model)),
        lambda model: Reference.of_saved_model("as saved", model),
    ],
)
def test_a_reference_keeps_the_values_from_before_an_edit(reference_to):
    reference = reference_to(model := product())
    Edit(("w",), Formula("2 * x")).apply(model)
    np.testing.assert_array_equal(both_outputs(model, reference), [2 * X * W, X * W])


def test_a_precision_is_simulated_in_the_reference_alone_and_needs_a_run():
    reference = Reference.of_precision("float16")
    np.testing.assert_array_equal(both_outputs(product(), reference), [X * W, X * W.astype(np.float16)])
    with pytest.raises(InputError, match="cannot be run"):
        reference.side(None)
