import ml_dtypes
import numpy as np
import pytest

from netloupe.engine import ArrayTensor, EditError, Model


def edited(array, values):
    model = Model(None, {"t": ArrayTensor.of(array)})
    model.edit("t", values)
    return model.tensors["t"].read()


@pytest.mark.parametrize(
    ("array", "values"),
    [
        (np.array(["a", "b"], object), ["longer", "c"]),
        (np.zeros(3, np.float16), [np.nan, np.inf, -np.inf]),
        (np.zeros(2, ml_dtypes.bfloat16), [-np.inf, 2]),
    ],
)
def test_an_edit_keeps_the_type_and_the_values(array, values):
    result = edited(array, values)
    assert result.dtype == array.dtype
    np.testing.assert_array_equal(result.tolist(), values)


@pytest.mark.parametrize(
    ("array", "value", "complaint"),
    [
        (np.array(["a", "b"]), "longer", "'longer' is too long"),
        (np.zeros(2, ml_dtypes.float8_e4m3fn), np.inf, "inf does not fit"),
        (np.zeros(2, np.float16), 1e5, "100000 does not fit"),
    ],
)
def test_a_value_that_the_type_would_change_is_refused(array, value, complaint):
    with pytest.raises(EditError, match=complaint):
        edited(array, value)
