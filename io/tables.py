"""A table of numbers, as people and spreadsheets save or copy one.

It stays text until NumPy parses it: a string for each cell would take ten times the file's size.
"""

import csv
import io
import json
import re
from array import array
from collections import deque
from collections.abc import Callable, Iterator
from itertools import islice, takewhile
from pathlib import Path

import numpy as np

from netloupe.engine.arrays import Array
from netloupe.engine.editing.statements import DECIMAL_COMMA
from netloupe.engine.memory import MB, size_text
from netloupe.io.errors import FormatError, about

MAX_PASTED, MAX_CELLS, MAX_FILE_BYTES = 1 << 20, 1 << 24, 256 * MB
LONGEST_CELL = 32
SPACES = "[ \u00a0\u202f'\u2019]"
NUMBERS = {
    mark: re.compile(
        rf"[-+]?((\d+(\{mark}\d*)?|\{mark}\d+|[1-9]\d{{0,2}}(\{other}\d{{3}})+\{mark}\d+"
        rf"|[1-9]\d{{0,2}}({SPACES}\d{{3}})+(\{mark}\d+)?)(e[-+]?\d+)?|nan|inf|infinity)",
        re.IGNORECASE | re.ASCII,
    )
    for mark, other in (".,", ",.")
}
FIGURES = re.compile(r"(^|[\t;|,])[ \"]*[-+]?([.,]?\d|nan|inf)", re.IGNORECASE)
BAR, PADDING = "\0", " \t\v\f\u00a0\u2009\u202f\u3000"
"""Whatever parted the cells, a bar does here. Padding around a cell means nothing."""
Rows = Callable[[], Iterator[tuple[int, str]]]
"""Goes through the rows anew, each with its line number."""


def read_table(path: Path, size: int | None = None) -> Array:
    """Titles, a header, row labels and blank rows are passed over. `size`, the number of cells that are expected,
    tells a column with decimal commas from two columns of whole numbers."""
    with about(path):
        if path.stat().st_size > MAX_FILE_BYTES:
            raise FormatError(f"a table may have {size_text(MAX_FILE_BYTES)}. Save it as .npy")
        if "\0" in (text := _decoded(path.read_bytes())):
            raise FormatError("this is neither a table in text nor a .npy file. Save it as one of those")
        if _cells_in(text) > MAX_CELLS:
            raise FormatError(f"a table may have {MAX_CELLS:,} cells. Save it as .npy")
        separator = _separator(text := _tidied(text), size)
        return _numbers(_without_labels(lambda: (each for each in _rows(text, separator) if each[1])), separator)


def pasted_table(text: str) -> Array:
    """Nothing within is passed over, since that would move the other values."""
    try:
        if len(text) > MAX_PASTED * LONGEST_CELL or _cells_in(text) > MAX_PASTED:
            raise FormatError(f"it has more than {MAX_PASTED:,} cells. Save it as a file, and load that")
        separator = _separator(text := _tidied(text.removeprefix("\ufeff").replace(BAR, "\ufffd")), None, pasted=True)
        filled = [line for line, row in _rows(text, separator) if row]
        first, last = (filled[0], filled[-1]) if filled else (1, 0)
        return _numbers(lambda: islice(_rows(text, separator), first - 1, last), separator)
    except FormatError as error:
        raise FormatError(f"The clipboard was not pasted: {error}") from error


def _decoded(data: bytes) -> str:
    return data.decode(json.detect_encoding(data), "replace")


def _tidied(text: str) -> str:
    return text.replace("\r\n", "\n").replace("\r", "\n").replace("\u2212", "-").rstrip("\x1a")


def _cells_in(text: str) -> int:
    """Roughly, and without splitting it: by its commonest separator and line ending."""
    text = text.rstrip("\r\n")
    return max(map(text.count, "\t;|, ")) + max(map(text.count, "\r\n"))


def _split(text: str, separator: str, padding: str) -> Iterator[str]:
    """The stripped parts, a stretch of the text at a time."""
    start = 0
    while start <= len(text):
        end = found if (found := text.find(separator, start + (1 << 16))) >= 0 else len(text)
        yield from [part.strip(padding) for part in text[start:end].split(separator)]
        start = end + 1


def _cells(row: str) -> Iterator[str]:
    return _split(row, BAR, PADDING)


def _separator(text: str, size: int | None, *, pasted: bool = False) -> str:
    def figures() -> Iterator[str]:
        return filter(FIGURES.search, _split(text, "\n", " "))

    def data() -> Iterator[str]:
        return (line for line in figures() if line[0] in "+-0123456789")

    # The last line of figures shows the separator; a title may hold anything.
    last = "".join(deque(figures(), 1))
    separator = next((each for each in "\t;|," if each in last), "\t" if pasted else " ")
    if separator == "," and all(map(_is_comma_number, data())) and any("," in line for line in data()):
        count = sum(1 for _ in data())
        if not pasted and size not in (count, 2 * count):
            raise FormatError(f"'{last}' may be one number or two, and neither fits. Part the columns by semicolons")
        return "\t" if pasted or size == count else ","
    if separator == "," and " " in last and all(map(_is_comma_number, filter(None, _split(last, " ", PADDING)))):
        return " "
    if separator == " " and all(map(_is_comma_number, data())) and any(map(DECIMAL_COMMA.fullmatch, data())):
        return "\t"
    return separator


def _rows(text: str, separator: str) -> Iterator[tuple[int, str]]:
    """Without the empty cells at their ends."""
    for number, line in enumerate(_split(text, "\n", " "), 1):
        if '"' in line:
            try:
                row = BAR.join(next(csv.reader([line], delimiter=separator, skipinitialspace=True)))
            except csv.Error as error:
                raise FormatError(f"this is not a table ({error})") from error
        else:
            while separator == " " and "  " in line:
                line = line.replace("  ", " ")
            row = line.replace(separator, BAR)
        yield number, row.rstrip(BAR + PADDING)


def _is_comma_number(text: str) -> bool:
    return "." not in text and bool(NUMBERS[","].fullmatch(text))


def _is_number(cell: str) -> bool:
    return any(pattern.fullmatch(cell) for pattern in NUMBERS.values())


def _without_labels(rows: Rows) -> Rows:
    def first_cell(row: str) -> str:
        return row.partition(BAR)[0].strip(PADDING)

    def is_heading(row: str) -> bool:
        """A title that was split at its spaces or commas may hold a year, but no row of values starts with words."""
        is_comment = first_cell(row).partition(" ")[0] == "#"
        return is_comment or not any(map(_is_number, _cells(row))) or all(map(_is_word, islice(_cells(row), 2)))

    def is_numbering(row: str) -> bool:
        return not first_cell(row) and any(
            all(cell == str(number) for number, cell in enumerate(islice(_cells(row), 1, None), first))
            for first in (0, 1)
        )

    headings = list(takewhile(lambda row: is_heading(row) or is_numbering(row), (row for _, row in rows())))

    def body() -> Iterator[tuple[int, str]]:
        return islice(rows(), len(headings), None)

    # A header with an empty corner stands over a column of labels.
    if (headings and not first_cell(headings[-1])) or not any(_is_number(first_cell(row)) for _, row in body()):
        return lambda: ((line, row.partition(BAR)[2]) for line, row in body())
    return body


def _is_word(cell: str) -> bool:
    return cell[:1].isalpha() and not _is_number(cell)


def _numbers(rows: Rows, separator: str) -> Array:
    text, widths = _joined(rows)
    if not text.strip(BAR + PADDING):
        raise FormatError("this is not a table: it holds no numbers")
    width = int(widths.max())

    def refusal(place: int, reason: str) -> FormatError:
        """Without a reason, the cell is missing."""
        line, cell = next(islice(rows(), place // width, None))[0], reason and cell_at(place)
        what = f"'{cell:.40}' {reason}" if cell else "the cell is empty"
        return FormatError(f"line {line}, column {place % width + 1}: {what}")

    def cell_at(place: int) -> str:
        return next(islice(_cells(text), place + 1, None))

    short = int((widths < width).argmax())
    gap = short * width + int(widths[short]) if widths[short] < width else widths.size * width
    mark, fault = ".", _first_unlike(text, NUMBERS["."].pattern)
    if fault is not None and ((other := _first_unlike(text, NUMBERS[","].pattern)) is None or other > fault):
        mark, fault = ",", other
    if fault is not None and fault < gap:
        mixed = _is_number(cell_at(fault))
        raise refusal(fault, "has another decimal mark than the cells before" if mixed else "is not a number")
    if gap < widths.size * width:
        raise refusal(gap, "")
    if doubt := _doubt(text, mark, separator):
        raise refusal(text.count(BAR, 1, text.index(mark)), doubt)
    plain = text.translate(str.maketrans({mark: ".", **dict.fromkeys(SPACES[1:-1] + PADDING + ".,".replace(mark, ""))}))
    whole = _first_unlike(plain, r"(?!-0\0)[-+]?\d{1,18}") is None
    values = np.fromstring(plain.replace(BAR, " "), np.int64 if whole else np.float64, sep=" ")
    if (infinite := np.isinf(values)).any():
        for place, cell in enumerate(_cells(plain[1:-1])):
            if infinite[place] and "inf" not in cell.lower():
                raise refusal(place, "is too large for any type")
    return values.reshape(-1, width)


def _joined(rows: Rows) -> tuple[str, Array]:
    """All the cells, each between two bars, and how many of them each row has."""
    text, widths = io.StringIO(), array("I")
    text.write(BAR)
    for _, row in rows():
        text.write(row + BAR)
        widths.append(row.count(BAR) + 1)
    return text.getvalue(), np.asarray(widths)


def _first_unlike(text: str, pattern: str) -> int | None:
    """The place of the first cell that does not match."""
    found = re.search(rf"\0(?![{PADDING}]*+(?:{pattern})[{PADDING}]*+\0|\Z)", text, re.IGNORECASE | re.ASCII)
    return text.count(BAR, 0, found.start()) if found else None


def _doubt(text: str, mark: str, separator: str) -> str:
    """Why the decimal mark may part thousands instead, if it may."""
    grouped = rf"[-+]?[1-9]\d{{0,2}}\{mark}\d{{3}}"
    if mark not in text or _first_unlike(text, rf"{grouped}|[^\0{mark}]+") is not None:
        return ""
    if mark == ",":
        return "may have a decimal comma or a thousands separator. Write it with a point, or neither"
    # Semicolons come from countries that part thousands by points. Elsewhere, three decimals throughout are a format.
    if separator == ";" or (separator != "," and _first_unlike(text, grouped) is not None):
        return "may have a decimal point or a thousands separator. Write it with a fourth decimal, or without the point"
    return ""
