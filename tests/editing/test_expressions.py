import ml_dtypes
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from netloupe.engine import ArrayTensor, EditError, Model
from netloupe.engine.editing import Edit, Formula, apply_statement, evaluate, parse_index

X = np.float32([[1, -2, np.nan], [4, 0.5, -6]])


@pytest.fixture
def model():
    arrays = {
        "w": X,
        "w[0]": np.float32([1, 2]),
        "__unet__[t-0-0]": np.float16([1, 2, 3]),
        "a=b": np.int8([100, -100]),
        "brain": np.array([1, 2], ml_dtypes.bfloat16),
    }
    return Model(None, {name: ArrayTensor.of(array.copy()) for name, array in arrays.items()})


@pytest.mark.parametrize(
    ("expression", "want"),
    [
        ("x * 0.1", X * 0.1),
        (" -x ** 2 // 3 % 5", -(X**2) // 3 % 5),
        ("clip(x, -1, 1)", np.clip(X, -1, 1)),
        ("np.clip(x, None, 1)", np.minimum(X, 1)),
        ("where(isnan(x), 0, x)", np.nan_to_num(X)),
        ("x[:, ::-1]", X[:, ::-1]),
        ("x[..., [2, 0]]", X[..., [2, 0]]),
        ("x[x > 0]", X[X > 0]),
        ('x + t("__unet__[t-0-0]")', X + np.float32([1, 2, 3])),
        ("abs(x[1]).max() > 1e4 or not isfinite(x).all()", True),
        ("0 < x <= 1", (X > 0) & (X <= 1)),
        ("x - x.mean(axis=1, keepdims=True)", X - X.mean(axis=1, keepdims=True)),
        ("x.T.reshape(x.shape)", X.T.reshape(X.shape)),
        ("roll(x, 1, (0, 1, 1))", np.roll(X, 1, (0, 1, 1))),
        ("2 ** -1 + 7 // 2", 3.5),
        ("(x[1] * 1e30 * 1e30).max() > 1e59", True),
    ],
)
def test_expressions_mean_what_they_do_in_numpy(model, expression, want):
    np.testing.assert_array_equal(evaluate(expression, X, model), want)


@pytest.mark.parametrize(
    ("expression", "message"),
    [
        ("__import__('os')", "no function '__import__'"),
        ("x.__class__", "not allowed"),
        ("x.tofile('copy')", "no function 'tofile'"),
        ("[y for y in x]", "not allowed"),
        ("lambda: 0", "not allowed"),
        ("'a' * 10", "not allowed"),
        ("abs(x, x)", "takes 1 argument"),
        ("x.sum(out=x)", "unexpected keyword"),
        ("x; x", "one expression"),
        ("x +", "invalid syntax"),
        ("y", "'y' is not defined"),
        ("clipp(x, 0, 1)", "Did you mean 'clip'"),
        ("t('ww')", "Did you mean 'w'"),
        ("x + x.T", "2×3 and 3×2 do not broadcast"),
        ("9 ** 9 ** 9", "overflows"),
        ("2 ** 62 * 4", "overflows"),
        ("1" + "+1" * 2000, "longer than 2000"),
        ("-" * 500 + "1", "nested"),
        ("+".join(f"x.reshape(6{', 1' * axis})" for axis in range(12)), "the limit is"),
        ("x[" + "+".join(f"isnan(x).reshape(6{', 1' * axis}) * 0" for axis in range(9)) + "]", "the limit is"),
    ],
    ids=lambda text: text[:20],
)
def test_what_is_unknown_or_too_costly_is_refused(model, expression, message):
    with pytest.raises(EditError, match=message):
        evaluate(expression, X, model)


WORDS = (
    "x 0 1 -1 2.5 None ... nan ( ) [ ] , : + * ** / < & ~ not .T .shape .max( .reshape( where( clip( round( roll( x["
)


@settings(max_examples=400, derandomize=True, deadline=None, database=None)
@given(st.lists(st.sampled_from(WORDS.split()), min_size=1, max_size=6), st.sampled_from(["{}", "x[{}]", "x.sum({})"]))
def test_any_text_gives_numbers_or_an_edit_error(words, frame):
    x = X.copy()
    try:
        assert evaluate(frame.format(" ".join(words)), x).dtype.kind in "biuf"
    except EditError as error:
        assert "Cannot evaluate" in str(error)
    np.testing.assert_array_equal(x, X)


@pytest.mark.parametrize(
    ("text", "index"), [("", ...), ("1", 1), ("[0:4, ::-2]", np.s_[0:4, ::-2]), ("..., -1", np.s_[..., -1])]
)
def test_parse_index(text, index):
    assert parse_index(text) == index


@pytest.mark.parametrize(
    ("statement", "name", "want"),
    [
        ("w[1, 0:2] = x * 0.5", "w", [[1, -2, np.nan], [2, 0.25, -6]]),
        ("w[isnan(x)]=0", "w", [[1, -2, 0], [4, 0.5, -6]]),
        ("w = [7, 8, 9]", "w", [[7, 8, 9], [7, 8, 9]]),
        ("w[0] = 5", "w[0]", [5, 5]),
        ("__unet__[t-0-0][1:] *= 1 + 1", "__unet__[t-0-0]", [1, 4, 6]),
        ("a=b = x * 2 // 4", "a=b", [50, -50]),
        ("brain = x / 4", "brain", [0.25, 0.5]),
    ],
)
def test_a_statement_is_one_undoable_edit(model, statement, name, want):
    dtype = model.tensors[name].dtype
    assert apply_statement(model, statement) == (name,)
    np.testing.assert_array_equal(model.tensors[name].read(), np.array(want, dtype), strict=True)
    assert (model.edited, model.revision.label) == ([name], statement)
    model.undo()
    assert not model.modified


@pytest.mark.parametrize(
    ("statement", "message"),
    [
        ("__unet__[t-0-0] = x * 1e6", "does not fit float16"),
        ("w = x * 1e38", "does not fit float32"),
        ("a=b = x * 2", "200 does not fit int8"),
        ("w = [1, 2]", "the selection is 2×3"),
        ("w[5] = 0", "out of bounds"),
        ("w[5:] = 0", "selection is empty"),
        ("w[1][1] = 0", "not an index"),
        ("w == 1", "an edit is written"),
        ("w", "an edit is written"),
        ("brian[0] = 1", "Did you mean 'brain'"),
    ],
)
def test_a_refused_edit_changes_nothing(model, statement, message):
    with pytest.raises(EditError, match=message):
        apply_statement(model, statement)
    assert len(model.history) == 1


def test_an_expression_applies_to_a_selection(model):
    Edit(("w",), Formula("x[::-1]"), parse_index(":, 0")).apply(model)
    assert model.tensors["w"].read()[:, 0].tolist() == [4, 1]
