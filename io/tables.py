"""A table of numbers, as people and spreadsheets save or copy one."""

import csv
import json
import re
from itertools import islice, takewhile
from pathlib import Path

import numpy as np

from netloupe.engine.arrays import Array
from netloupe.engine.editing.statements import DECIMAL_COMMA, THOUSANDS
from netloupe.io.errors import FormatError, about

MOST_PASTED, MOST_CELLS, LARGEST_FILE = 1 << 20, 1 << 24, 1 << 28
LONGEST_CELL = 32
SPACES = "[ \u00a0\u202f'\u2019]"
NUMBERS = {
    mark: re.compile(
        rf"[-+]?((\d+(\{mark}\d*)?|\{mark}\d+|[1-9]\d{{0,2}}(\{other}\d{{3}})+\{mark}\d+"
        rf"|[1-9]\d{{0,2}}({SPACES}\d{{3}})+(\{mark}\d+)?)(e[-+]?\d+)?|nan|inf|infinity)",
        re.IGNORECASE,
    )
    for mark, other in (".,", ",.")
}
Rows = dict[int, list[str]]
"""By line number."""


def read_table(path: Path, size: int | None = None) -> Array:
    """Titles, a header, row labels and blank rows are passed over. `size`, the number of cells that are expected,
    tells a column with decimal commas from two columns of whole numbers."""
    with about(path):
        if path.stat().st_size > LARGEST_FILE:
            raise FormatError(f"a table may have {LARGEST_FILE >> 20} MB. Save it as .npy")
        data = path.read_bytes()
        if "\0" in (text := data.decode(json.detect_encoding(data), "replace")):
            raise FormatError("this is neither a table in text nor a .npy file. Save it as one of those")
        if _cells_in(text) > MOST_CELLS:
            raise FormatError(f"a table may have {MOST_CELLS:,} cells. Save it as .npy")
        return _numbers(_without_labels({line: row for line, row in _rows(text, size).items() if any(row)}))


def pasted_table(text: str) -> Array:
    """Nothing within is passed over, since that would move the other values."""
    try:
        if len(text) > MOST_PASTED * LONGEST_CELL or _cells_in(text) > MOST_PASTED:
            raise FormatError(f"it has more than {MOST_PASTED:,} cells. Save it as a file, and load that")
        rows = _rows(text.removeprefix("\ufeff"), None, pasted=True)
        filled = [line for line, row in rows.items() if any(row)]
        return _numbers({line: row for line, row in rows.items() if filled and filled[0] <= line <= filled[-1]})
    except FormatError as error:
        raise FormatError(f"The clipboard was not pasted: {error}") from error


def _cells_in(text: str) -> int:
    """Roughly, and without splitting it: by its commonest separator and line ending."""
    text = text.rstrip("\r\n")
    return max(map(text.count, "\t;|, ")) + max(map(text.count, "\r\n"))


def _rows(text: str, size: int | None, *, pasted: bool = False) -> Rows:
    lines = [line.strip(" ") for line in re.split("\r\n?|\n", text.replace("\u2212", "-").rstrip("\x1a"))]
    # The last line of figures shows the separator; a title may hold anything.
    figures = [line for line in lines if re.search(r"(^|[\t;|,])[ \"]*[-+]?([.,]?\d|nan|inf)", line, re.IGNORECASE)]
    last = figures[-1] if figures else ""
    separator = next((each for each in "\t;|," if each in last), "\t" if pasted else " ")
    data = [line for line in figures if line[0] in "+-0123456789"]
    if separator == "," and any("," in line for line in data) and all(map(_is_comma_number, data)):
        if not pasted and size not in (len(data), 2 * len(data)):
            raise FormatError(f"'{last}' may be one number or two, and neither fits. Part the columns by semicolons")
        separator = "\t" if pasted or size == len(data) else ","
    elif separator == "," and " " in last and all(map(_is_comma_number, last.split())):
        separator = " "
    elif separator == " " and any(map(DECIMAL_COMMA.fullmatch, data)) and all(map(_is_comma_number, data)):
        separator = "\t"
    try:
        cells = (next(csv.reader([line], delimiter=separator, skipinitialspace=True), []) for line in lines)
        return {number: [cell.strip() for cell in row] for number, row in enumerate(cells, 1)}
    except csv.Error as error:
        raise FormatError(f"this is not a table ({error})") from error


def _is_comma_number(text: str) -> bool:
    return "." not in text and bool(NUMBERS[","].fullmatch(text))


def _is_number(cell: str) -> bool:
    return any(pattern.fullmatch(cell) for pattern in NUMBERS.values())


def _without_labels(rows: Rows) -> Rows:
    def is_heading(row: list[str]) -> bool:
        """A title that was split at its spaces or commas may hold a year, but no row of values starts with words."""
        return row[0].startswith("# ") or row[0] == "#" or not any(map(_is_number, row)) or _are_words(row[:2])

    def is_numbering(row: list[str]) -> bool:
        return any(row == ["", *map(str, range(first, first + len(row) - 1))] for first in (0, 1))

    headings = list(takewhile(lambda row: is_heading(row) or is_numbering(row), rows.values()))
    rows = dict(islice(rows.items(), len(headings), None))
    # A header with an empty corner stands over a column of labels.
    labelled = (headings and not headings[-1][0]) or not any(_is_number(row[0]) for row in rows.values())
    return {line: row[1:] for line, row in rows.items()} if labelled else rows


def _are_words(cells: list[str]) -> bool:
    return all(cell[:1].isalpha() and not _is_number(cell) for cell in cells)


def _numbers(rows: Rows) -> Array:
    width = max((place + 1 for row in rows.values() for place, cell in enumerate(row) if cell), default=0)
    if not width:
        raise FormatError("it holds no numbers")
    cells: list[str] = []
    for row in rows.values():
        cells += row[:width]
        if len(row) < width:
            cells.append("")  # It is refused here at the latest.
            break

    def refusal(place: int, reason: str) -> FormatError:
        what = f"'{cells[place]:.40}' {reason}" if cells[place] else "the cell is empty"
        return FormatError(f"line {list(rows)[place // width]}, column {place % width + 1}: {what}")

    faults = {
        mark: next((place for place, cell in enumerate(cells) if not pattern.fullmatch(cell)), len(cells))
        for mark, pattern in NUMBERS.items()
    }
    mark = max(faults, key=faults.__getitem__)
    if (place := faults[mark]) < len(cells):
        mixed = _is_number(cells[place])
        raise refusal(place, "has another decimal mark than the cells before" if mixed else "is not a number")
    commas = [place for place, cell in enumerate(cells) if "," in cell]
    if mark == "," and all(THOUSANDS.fullmatch(cells[place]) for place in commas):
        raise refusal(commas[0], "may have a decimal comma or a thousands separator. Write it with a point, or neither")
    plain = str.maketrans({mark: ".", **dict.fromkeys(SPACES[1:-1] + ".,".replace(mark, ""))})
    texts = [cell.translate(plain) for cell in cells]
    whole = all(len(text) < 19 and text.lstrip("+-").isdecimal() and text != "-0" for text in texts)
    values = np.array(list(map(int if whole else float, texts)))
    for place in np.flatnonzero(np.isinf(values)).tolist():
        if "inf" not in texts[place].lower():
            raise refusal(place, "is too large for any type")
    return values.reshape(-1, width)
