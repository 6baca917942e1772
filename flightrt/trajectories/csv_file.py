"""A trajectory from a CSV file, as a program or a spreadsheet saves it."""

import csv
import re
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from flightrt.errors import InputError
from flightrt.files import read_file
from flightrt.trajectories.trajectory import MAX_POINTS, Floats, Trajectory

MAX_BYTES, MAX_REACH_M = 256 * 2**20, 200.0
_HEADER_WITHIN = 50  # lines
_SECONDS, _METRES = {"s": 1.0, "sec": 1.0, "ms": 1e-3}, {"m": 1.0, "cm": 1e-2, "mm": 1e-3}
_UNITS = {"t": _SECONDS, "x": _METRES, "y": _METRES, "z": _METRES, "yaw": {"rad": 1.0, "deg": np.pi / 180}}
_SYNONYMS = {"time": "t", "timestamp": "t", "heading": "yaw"}
_LABEL = re.compile(r"#?\s*([a-z]+)(?:_(\w+)|\s*[(\[/]\s*([^)\]]+?)\s*[)\]]?)?")
_COMMENT = re.compile(r"#(?![A-Z0-9/]+[!?]?[,;\t])")  # and not a spreadsheet's #N/A
_DECIMAL_COMMA = re.compile(r"\b0,|\d{4},|,(?!\d{3}\b)")  # which no separator of thousands could be
_YAW_LIKE = re.compile(r"yaw|heading|psi", re.IGNORECASE)
_HEADER = "Give it a header with the columns t, x, y and z, and perhaps yaw. Leave out t for waypoints"


@dataclass(frozen=True)
class _Header:
    line: int
    delimiter: str
    width: int
    columns: dict[str, tuple[int, float]]
    """Each one's place, and the size of its unit."""


def read_trajectory(path: Path) -> Trajectory:
    lines = read_file(path, "trajectory", MAX_BYTES).decode("utf-8-sig", errors="replace").splitlines()
    header = _find_header(path, lines)
    blank = f' \t"{header.delimiter}'
    numbers = [n for n in range(header.line + 1, len(lines)) if lines[n].strip(blank) and not _COMMENT.match(lines[n])]
    if not 2 <= len(numbers) <= MAX_POINTS:
        raise InputError(f"{path} has {len(numbers):,} rows of points", f"Give from 2 to {MAX_POINTS:,}")
    rows = [lines[number] for number in numbers]
    if header.delimiter != ",":
        if header.delimiter == "\t" and any("," in row for row in rows) and not any(map(_DECIMAL_COMMA.search, rows)):
            raise InputError(f"The commas in {path} may be decimal or may separate thousands", "Save it with neither")
        rows = [row.replace(",", ".") for row in rows]

    def where(index: int) -> str:
        return f"row {numbers[index] + 1}"

    try:
        table = _parse(rows, header)
    except ValueError, csv.Error:
        index = _first_bad(rows, header)
        raise InputError(
            f"In {path}, {where(index)} is not one number for each column: {lines[numbers[index]]!r:.80}",
            "Correct it, or remove that row. A file with decimal commas needs semicolons between its cells",
        ) from None
    columns = {name: values * unit for (name, (_, unit)), values in zip(header.columns.items(), table.T, strict=True)}
    positions_w = np.column_stack([columns[name] for name in "xyz"])
    if len(far := (abs(positions_w) > MAX_REACH_M).nonzero()[0]):
        raise InputError(
            f"In {path}, {where(int(far[0]))} is over {MAX_REACH_M:g} m away, so it may be in millimetres",
            "Give metres, or name the unit in the header, as in `x (mm)`",
        )
    return Trajectory(columns.get("t"), positions_w, columns.get("yaw"), name=str(path), where=where)


def _find_header(path: Path, lines: list[str]) -> _Header:
    # numpy writes its header as a comment, but a comment may also just describe the real one.
    for number, line in sorted(enumerate(lines[:_HEADER_WITHIN]), key=lambda pair: pair[1].startswith("#")):
        if "\0" in line:
            raise InputError(f"{path} is not UTF-8 text", "Save it as CSV UTF-8")
        for delimiter in ",;\t":
            cells = [cell.strip() for cell in next(csv.reader([line[:10_000]], delimiter=delimiter))]
            labels = [_LABEL.fullmatch(cell.lower().replace("°", "deg")) for cell in cells]
            if {*"xyz"} <= {label[1] for label in labels if label}:
                return _Header(number, delimiter, len(cells), _columns(path, cells, labels))
    raise InputError(f"{path} has no header that names x, y and z", _HEADER)


def _columns(path: Path, cells: list[str], labels: list[re.Match[str] | None]) -> dict[str, tuple[int, float]]:
    columns: dict[str, tuple[int, float]] = {}
    others = []
    for place, (cell, label) in enumerate(zip(cells, labels, strict=True)):
        name, unit = (_SYNONYMS.get(label[1], label[1]), label[2] or label[3]) if label else ("", None)
        is_known = name in _UNITS and (not unit or unit in _UNITS[name])
        if label and label[3] and name in _UNITS and not is_known:
            raise InputError(f"{path} has the column {cell!r}", f"Give {name} in one of: {', '.join(_UNITS[name])}")
        if is_known and name in columns:
            raise InputError(f"{path} has two columns for {name}", "Remove one")
        if is_known:
            columns[name] = place, _UNITS[name].get(unit or "", 1.0)
        elif cell:
            others.append(cell)
    if not {*"xyz"} <= columns.keys():
        raise InputError(f"{path} has no header that names x, y and z", _HEADER)
    if "yaw" not in columns and (like := [cell for cell in others if _YAW_LIKE.search(cell)]):
        raise InputError(f"{path} has the column {like[0]!r:.40}", "If that is the heading, name it yaw or yaw_deg")
    if others and "t" not in columns:  # its rows would be flown as waypoints, at a pace that nobody chose
        raise InputError(
            f"{path} has no column t, and {others[0]!r:.40} may be meant for it",
            "Name the times t, or for waypoints keep only x, y, z and yaw",
        )
    return columns


def _parse(rows: list[str], header: _Header) -> Floats:
    delimiter, width = header.delimiter, header.width
    wide = (row for row in rows if row.count(delimiter) >= width)
    if any(any(cell.strip() for cell in cells[width:]) for cells in csv.reader(wide, delimiter=delimiter)):
        raise ValueError("a row has more cells than the header")
    places = [place for place, _ in header.columns.values()]
    table = np.loadtxt(rows, delimiter=delimiter, usecols=places, quotechar='"', comments=None, ndmin=2)
    if len(table) != len(rows):
        raise ValueError("a quotation mark is never closed")
    return table


def _first_bad(rows: list[str], header: _Header) -> int:
    low, high = 0, len(rows)
    while high - low > 1:
        middle = (low + high) // 2
        try:
            _parse(rows[low:middle], header)
            low = middle
        except ValueError, csv.Error:
            high = middle
    return low
