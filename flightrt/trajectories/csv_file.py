"""A trajectory from a CSV file, as a program or a spreadsheet saves it."""

import re
from pathlib import Path

import numpy as np

from flightrt.csv_table import read_table
from flightrt.errors import InputError
from flightrt.trajectories.trajectory import MAX_POINTS, Trajectory

MAX_BYTES, MAX_REACH_M = 256 * 2**20, 200.0
_SECONDS, _METRES = {"s": 1.0, "sec": 1.0, "ms": 1e-3}, {"m": 1.0, "cm": 1e-2, "mm": 1e-3}
_UNITS = {"t": _SECONDS, "x": _METRES, "y": _METRES, "z": _METRES, "yaw": {"rad": 1.0, "deg": np.pi / 180}}
_SYNONYMS = {"time": "t", "timestamp": "t", "heading": "yaw"}
_LABEL = re.compile(r"#?\s*([a-z]+)(?:_(\w+)|\s*[(\[/]\s*([^)\]]+?)\s*[)\]]?)?")
_YAW_LIKE = re.compile(r"yaw|heading|psi", re.IGNORECASE)
_HEADER = "Give it a header with the columns t, x, y and z, and perhaps yaw. Leave out t for waypoints"


def read_trajectory(path: Path) -> Trajectory:
    table = read_table(path, "trajectory", MAX_BYTES, lambda cells: {*"xyz"} <= {m[1] for m in _labels(cells) if m})
    if table is None:
        raise InputError(f"{path} has no header that names x, y and z", _HEADER)
    found, where = _columns(path, table.header), table.where
    if not 2 <= len(table.rows) <= MAX_POINTS:
        raise InputError(f"{path} has {len(table.rows):,} rows of points", f"Give from 2 to {MAX_POINTS:,}")
    numbers = table.numbers([place for place, _ in found.values()])
    columns = {name: values * unit for (name, (_, unit)), values in zip(found.items(), numbers.T, strict=True)}
    positions_w = np.column_stack([columns[name] for name in "xyz"])
    if len(far := (abs(positions_w) > MAX_REACH_M).nonzero()[0]):
        raise InputError(
            f"In {path}, {where(int(far[0]))} is over {MAX_REACH_M:g} m away, so it may be in millimetres",
            "Give metres, or name the unit in the header, as in `x (mm)`",
        )
    return Trajectory(columns.get("t"), positions_w, columns.get("yaw"), name=str(path), where=where)


def _labels(cells: list[str]) -> list[re.Match[str] | None]:
    return [_LABEL.fullmatch(cell.lower().replace("°", "deg")) for cell in cells]


def _columns(path: Path, cells: list[str]) -> dict[str, tuple[int, float]]:
    """Each one's place, and the size of its unit."""
    columns: dict[str, tuple[int, float]] = {}
    others = []
    for place, (cell, label) in enumerate(zip(cells, _labels(cells), strict=True)):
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
