import tracemalloc

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import array_shapes, arrays

from netloupe.io import FormatError
from netloupe.io.tables import pasted_table, read_table

WANT = [[1.5, -2], [0.25, 4000]]


@pytest.mark.parametrize(
    ("text", "encoding"),
    [
        ("1.5,-2\n0.25,4e3", "utf-8"),
        ("1.5,-2\r\n0.25,4000\r\n,\r\n\r\n", "utf-8-sig"),
        ("1,5\t-2\r\n0,25\t4000\r\n", "utf-16"),
        ("Gewichte für Schicht 1, alt\n\na;b\n1,5;-2;\n\n0,25;4.000,0;\n", "cp1252"),
        ('"1,5","-2"\r"0,25","4000"', "utf-8"),
        (",0,1\n0,1.5,-2\n1,0.25,4000", "utf-8"),
        (",a,b\n0,1.5,-2\n1,0.25,4000", "utf-8"),
        ("row,a,b\nfirst,1.5,-2\nsecond,0.25,4000", "utf-8"),
        ("# made by savetxt 2\n1.5  -2\n .25 4000", "utf-8"),
    ],
)
def test_a_table_is_read_however_it_was_saved(tmp_path, text, encoding):
    (path := tmp_path / "W.CSV").write_bytes(text.encode(encoding))
    assert read_table(path).tolist() == WANT


def test_an_empty_first_cell_is_not_taken_for_a_corner(tmp_path):
    (path := tmp_path / "w.csv").write_text("a,b\n,-2\n0.25,4\n")
    with pytest.raises(FormatError, match="line 2, column 1: the cell is empty"):
        read_table(path)


def test_the_expected_size_tells_decimal_commas_from_columns(tmp_path):
    (path := tmp_path / "w.csv").write_text("1,5\n2,25\n")
    assert read_table(path, 2).tolist() == [[1.5], [2.25]] and read_table(path, 4).tolist() == [[1, 5], [2, 25]]
    with pytest.raises(FormatError, match="one number or two"):
        read_table(path, 3)


@pytest.mark.parametrize(
    ("text", "want"),
    [("1,5\t-2\r\n0,25\t4000\r\n\t\r\n", WANT), ("0,5\n1,25\n3\n", [[0.5], [1.25], [3]]), ("1, 2, 3", [[1, 2, 3]])],
)
def test_a_block_is_pasted(text, want):
    assert pasted_table(text).tolist() == want


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("1,234\t5", "thousands separator"),
        ("1.5\t2,5", "column 2: '2,5' has another decimal mark"),
        ("1\n\n2", "line 2, column 1: the cell is empty"),
        ("1\t#DIV/0!", "'#DIV/0!' is not a number"),
        ("1e999", "too large"),
        ("", "no numbers"),
        pytest.param("0\t" * (1 << 21), "more than 1,048,576 cells", id="vast"),
    ],
)
def test_a_doubtful_block_is_refused(text, message):
    with pytest.raises(FormatError, match=message):
        pasted_table(text)


@settings(max_examples=300, derandomize=True, deadline=None, database=None)
@given(st.text('019.,;\t\r\n "-ena#', max_size=12))
def test_any_text_gives_a_table_or_a_message(tmp_path_factory, text):
    (path := tmp_path_factory.getbasetemp() / "any.csv").write_text(text)
    for read in (lambda: pasted_table(text), lambda: read_table(path, 2)):
        try:
            assert np.ndim(read()) == 2
        except FormatError as error:
            assert error.reason


@pytest.mark.parametrize("text", ["1.000;250;12.500", "a;b\n1.500;2.250", "250\t1.000\n3\t4", "1.000\n250\n12.500"])
def test_points_that_may_part_thousands_are_refused(tmp_path, text):
    (path := tmp_path / "w.csv").write_text(text)
    with pytest.raises(FormatError, match=r"column \d: '1\.[05]00' may have a decimal point or a thousands separator"):
        read_table(path)


@pytest.mark.parametrize(
    ("text", "want"),
    [
        ("0.125;0.250", [0.125, 0.25]),
        ("1.500,2.250,3", [1.5, 2.25, 3]),
        ("1.500\t2.250", [1.5, 2.25]),
        ("1.000;250;12.5", [1, 250, 12.5]),
        ("1.0000;250;12.500", [1, 250, 12.5]),
        ("1.125", [1.125]),
    ],
)
def test_points_that_can_only_be_decimal_are_read(text, want):
    assert pasted_table(text).tolist() == [want]


@settings(max_examples=100, derandomize=True, deadline=None, database=None)
@given(
    arrays(st.sampled_from([np.float64, np.int32]), array_shapes(min_dims=2, max_dims=2, min_side=3)),
    st.sampled_from([",.", ";.", ";,", "\t,", " .", "|."]),
    st.sampled_from(["{}", '"{}"', "  {}"]),
)
def test_every_number_comes_back_exactly(tmp_path_factory, want, marks, dress):
    cells = [[f"{each:.17e}" if isinstance(each, float) else str(each) for each in row] for row in want.tolist()]
    text = "\n".join(marks[0].join(dress.format(cell.replace(".", marks[1])) for cell in row) for row in cells)
    (path := tmp_path_factory.getbasetemp() / "exact.csv").write_text(text)
    np.testing.assert_array_equal(found := read_table(path), want)
    assert found.dtype.kind == want.dtype.kind


@pytest.mark.parametrize("shape", [(1, 90_000), (300, 300), (90_000, 1)])
def test_a_table_takes_a_few_times_its_size_in_memory(tmp_path, shape):
    want = np.arange(90_000).reshape(shape) + 0.25
    np.savetxt(path := tmp_path / "w.csv", want, "%.2f", ",")
    tracemalloc.start()
    found, peak = read_table(path), tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    np.testing.assert_array_equal(found, want)
    assert peak < 12 * path.stat().st_size
