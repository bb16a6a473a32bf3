import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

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
