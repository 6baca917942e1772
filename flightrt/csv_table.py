"""A table of numbers in a CSV file, as a program or a spreadsheet saves it."""

import csv
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from flightrt.errors import InputError
from flightrt.files import read_file

_HEADER_WITHIN = 50  # lines
_MOST_QUOTED = 80  # characters
_NUMBER = re.compile(r'[ "]*([-+]?[0-9]*\.?[0-9]*(e[-+]?[0-9]+)?(?<=[0-9.])|nan)[ "]*', re.IGNORECASE)
_COMMENT = re.compile(r"#(?![A-Z0-9/]+[!?]?[,;\t])")  # and not a spreadsheet's #N/A
_DECIMAL_COMMA = re.compile(r"\b0,|\d{4},|,(?!\d{3}\b)")  # which no separator of thousands could be


@dataclass(frozen=True)
class CsvTable:
    path: Path
    header: list[str]
    delimiter: str
    rows: list[str]
    line_numbers: list[int]
    """Of each row, from 0."""

    def where(self, index: int) -> str:
        return f"row {self.line_numbers[index] + 1}"

    def numbers(self, places: Sequence[int], *, may_be_empty: bool = False) -> NDArray[np.float64]:
        """The columns at those places. An empty cell, where it may be, is NaN."""
        rows, delimiter = self.rows, self.delimiter
        if delimiter != ",":
            if delimiter == "\t" and any("," in row for row in rows) and not any(map(_DECIMAL_COMMA.search, rows)):
                raise InputError(
                    f"The commas in {self.path} may be decimal or may separate thousands", "Save it with neither"
                )
            rows = [row.replace(",", ".") for row in rows]
        if may_be_empty:
            empty, pair = re.compile(f"(?<={delimiter})(?={delimiter}|$)"), 2 * delimiter
            rows = [empty.sub("nan", row) if pair in row or row[-1] == delimiter else row for row in rows]
        try:
            return self._parse(rows, places)
        except ValueError, csv.Error:
            index = self._first_bad(rows, places)
            raise InputError(
                f"In {self.path}, {self.where(index)} is not one number for each column: "
                f"{self._culprit(index, rows[index], places)}",
                "Correct it, or remove that row. A file with decimal commas needs semicolons between its cells",
            ) from None

    def _parse(self, rows: list[str], places: Sequence[int]) -> NDArray[np.float64]:
        delimiter, width = self.delimiter, len(self.header)
        wide = csv.reader((row for row in rows if row.count(delimiter) >= width), delimiter=delimiter)
        if any(cell.strip() not in ("", "nan") for cells in wide for cell in cells[width:]):
            raise ValueError("a row has more cells than the header")
        table = np.loadtxt(rows, delimiter=delimiter, usecols=places, quotechar='"', comments=None, ndmin=2)
        if len(table) != len(rows):
            raise ValueError("a quotation mark is never closed")
        return table

    def _culprit(self, index: int, parsed: str, places: Sequence[int]) -> str:
        """The row, and where that is too long to quote, its first cell that is no number."""
        row = self.rows[index]
        if len(row) > _MOST_QUOTED and len(cells := parsed.split(self.delimiter)) == len(self.header):
            for place in places:
                if not _NUMBER.fullmatch(cells[place]):
                    return f"{self.header[place]!r:.40} has {row.split(self.delimiter)[place]!r:.40}"
        return f"{row!r:.{_MOST_QUOTED}}"

    def _first_bad(self, rows: list[str], places: Sequence[int]) -> int:
        low, high = 0, len(rows)
        while high - low > 1:
            middle = (low + high) // 2
            try:
                self._parse(rows[low:middle], places)
                low = middle
            except ValueError, csv.Error:
                high = middle
        return low


def read_table(path: Path, kind: str, limit_bytes: int, is_header: Callable[[list[str]], bool]) -> CsvTable | None:
    """None if it has no row of cells that `is_header` takes."""
    text = read_file(path, kind, limit_bytes).decode("utf-8-sig", errors="replace")
    lines = text.replace("\N{MINUS SIGN}", "-").splitlines()
    del text  # a long file would otherwise be held twice
    # numpy writes its header as a comment, but a comment may also just describe the real one.
    for number, line in sorted(enumerate(lines[:_HEADER_WITHIN]), key=lambda pair: pair[1].startswith("#")):
        if "\0" in line:
            raise InputError(f"{path} is not UTF-8 text", "Save it as CSV UTF-8")
        for delimiter in ",;\t":
            cells = [cell.strip() for cell in next(csv.reader([line[:10_000]], delimiter=delimiter))]
            if is_header(cells):
                blank, below = f' \t"{delimiter}', range(number + 1, len(lines))
                numbers = [n for n in below if lines[n].strip(blank) and not _COMMENT.match(lines[n])]
                return CsvTable(path, cells, delimiter, [lines[n] for n in numbers], numbers)
    return None
