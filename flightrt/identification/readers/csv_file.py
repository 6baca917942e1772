"""A log from any other source, as a CSV file."""

import math
import re
from dataclasses import replace
from pathlib import Path

import numpy as np

from flightrt.csv_table import CsvTable, read_table
from flightrt.errors import InputError
from flightrt.identification.readers import MAX_BYTES
from flightrt.identification.readers.airborne import airborne_record
from flightrt.identification.signals import Array, FlightRecord, Frame, Series, Signals
from flightrt.vehicle.airframe import Airframe
from flightrt.vehicle.allocation import MAX_ROTORS, MIN_ROTORS
from flightrt.vehicle.geometry import GRAVITY

_RATE = {"rad/s": 1.0, "deg/s": math.pi / 180}
_NUMBERS = tuple(map(str, range(1, MAX_ROTORS + 2)))
# For each signal: the stem of its columns' names, their endings, and the units that a header may name.
_SIGNALS = {
    "rotors": ("rotor", _NUMBERS, {"%": 0.01}),
    "rates_b": ("rate", "xyz", _RATE),
    "specific_force_b": ("accel", "xyz", {"m/s2": 1.0, "g": GRAVITY}),
    "attitude": ("attitude", "wxyz", {}),
    "velocity_w": ("velocity", "xyz", {"m/s": 1.0}),
    "position_w": ("position", "xyz", {"m": 1.0, "mm": 1e-3}),
    "rate_setpoints_b": ("rate_setpoint", "xyz", _RATE),
    "excitation": ("excitation", ("thrust", "x", "y", "z"), {}),
}
_NEEDED = ("rotors", "rates_b", "specific_force_b")
_UNITS = {"time_s": {"s": 1.0, "ms": 1e-3, "us": 1e-6}} | {
    f"{stem}_{ending}": units for stem, endings, units in _SIGNALS.values() for ending in endings
}
_BY_LETTERS = {name.replace("_", ""): name for name in _UNITS} | {"time": "time_s"}
_LABEL = re.compile(r"#?([^(\[]*)(?:[(\[](.*)[)\]])?")
_COLUMNS = "Name its columns time_s, rotor_1 and on, rate_x to rate_z, and accel_x to accel_z, as docs/identify.md says"
_FASTEST_RAD_S, _SIGNAL_SLACK = 35.0, 0.02


def read(path: Path, start: Airframe | None) -> FlightRecord:
    table = read_table(path, "log", MAX_BYTES, lambda cells: sum(_label(cell)[0] in _UNITS for cell in cells) >= 3)
    if table is None:
        raise InputError(f"{path} has no header with the columns of a log", _COLUMNS)
    found = _places(table)
    names = _signal_columns(path, set(found), start)
    notes: tuple[str, ...] = ()
    if table.rows and table.rows[-1].count(table.delimiter) < max(place for place, _ in found.values()):
        table, notes = replace(table, rows=table.rows[:-1]), ("Its last row is cut off, and was left out.",)
    if len(table.rows) < 2:
        raise InputError(f"{path} has no rows of samples", "Give a log with 20 s or more in the air")
    numbers = table.numbers([place for place, _ in found.values()], may_be_empty=True)
    numbers *= [unit for _, unit in found.values()]
    columns = dict(zip(found, numbers.T, strict=True))
    if empty := [name for name, column in columns.items() if np.isnan(column).all()]:
        raise InputError(
            f"{path} has no values under {empty[0]}", "Fill that column, or remove the columns of its kind"
        )
    times_s = _times_s(table, columns["time_s"])
    logged = Signals(**{key: Series.of(times_s, [columns[name] for name in listed]) for key, listed in names.items()})
    _check_units(table, logged, times_s)
    logged = replace(logged, rotors=Series(logged.rotors.times_s, logged.rotors.values.clip(0, 1)))
    return airborne_record(path.name, Frame(), logged, notes=notes)


def _label(cell: str) -> tuple[str, str]:
    """A column's name as we spell it, or else nothing, and the unit in brackets after it."""
    plain = re.sub(r"[\s_^-]", "", cell.lower()).replace("°", "deg").replace("²", "2").replace("µ", "u")
    match = _LABEL.fullmatch(plain)
    return (_BY_LETTERS.get(match[1], ""), match[2] or "") if match else ("", "")


def _places(table: CsvTable) -> dict[str, tuple[int, float]]:
    """Each known column's place, and the size of its unit."""
    found: dict[str, tuple[int, float]] = {}
    for place, cell in enumerate(table.header):
        name, unit = _label(cell)
        if re.fullmatch(r"rotor[\s_-]*0", cell.lower()):
            raise InputError(f"{table.path} has the column {cell}", "Number the rotors from 1")
        if name in found:
            raise InputError(f"{table.path} has two columns for {name}", "Remove one")
        if name and unit and unit not in _UNITS[name]:
            units = f" or one of: {', '.join(_UNITS[name])}" * bool(_UNITS[name])
            raise InputError(f"{table.path} has the column {cell!r:.60}", f"Give {name} with no unit{units}")
        if name:
            found[name] = place, _UNITS[name].get(unit, 1.0)
    return found


def _signal_columns(path: Path, present: set[str], start: Airframe | None) -> dict[str, list[str]]:
    count = max((int(number) for number in _NUMBERS if f"rotor_{number}" in present), default=0)
    if count > MAX_ROTORS:
        raise InputError(f"{path} has over {MAX_ROTORS} rotors", f"flightrt flies {MIN_ROTORS} to {MAX_ROTORS}")
    every = {key: [f"{stem}_{ending}" for ending in endings] for key, (stem, endings, _) in _SIGNALS.items()}
    every["rotors"] = every["rotors"][: max(count, MIN_ROTORS)]
    names = {key: listed for key, listed in every.items() if key in _NEEDED or present.intersection(listed)}
    if missing := [name for listed in (["time_s"], *names.values()) for name in listed if name not in present]:
        raise InputError(f"{path} has no column {', '.join(missing)}", _COLUMNS)
    if start and start.rotor_count != count:
        raise InputError(
            f"{path} has {count} rotors, and {start.name} has {start.rotor_count}",
            "Give --airframe a file with the same frame",
        )
    return names


def _times_s(table: CsvTable, times_s: Array) -> Array:
    """From the first, since a clock's own reading is of no use."""
    if len(wrong := np.flatnonzero(~np.isfinite(times_s))):
        raise InputError(f"In {table.path}, {table.where(int(wrong[0]))} has no time", "Correct it, or remove that row")
    if len(wrong := 1 + np.flatnonzero(np.diff(times_s) < 0)):
        raise InputError(
            f"In {table.path}, the time in {table.where(int(wrong[0]))} is earlier than the one before",
            "Sort the rows by time_s, and give each flight a file of its own",
        )
    if not 1e-5 <= (step_s := np.median(np.diff(times_s))) < 1:
        raise InputError(
            f"The rows of {table.path} are {step_s:g} s apart",
            "Give time_s in seconds with all its decimals, or name the unit, as in `time (ms)`",
        )
    return np.asarray(times_s - times_s[0])


def _check_units(table: CsvTable, logged: Signals, times_s: Array) -> None:
    """The usual slips, each of which would give a wrong airframe and no other sign."""
    path, signals, force_b = table.path, logged.rotors.values, logged.specific_force_b.values
    if len(outside := np.flatnonzero((abs(signals - 0.5) > 0.5 + _SIGNAL_SLACK).any(axis=1))):
        where = table.where(int(np.searchsorted(times_s, logged.rotors.times_s[outside[0]])))
        raise InputError(
            f"In {path}, {where} has a rotor's signal outside 0 to 1", "Give each as a share of the motor's full range"
        )
    if len(force_b) and not GRAVITY / 2 < (usual := np.median(force_b[:, 2])) < GRAVITY * 4:
        raise InputError(
            f"In {path}, accel_z is usually {usual:.3g}, and a hover gives +9.8",
            "Give the specific force in m/s², with gravity left in, along forward, left and up",
        )
    if len(rates := logged.rates_b.values) and np.quantile(abs(rates), 0.99) > _FASTEST_RAD_S:
        raise InputError(
            f"The rates in {path} pass {_FASTEST_RAD_S:g} rad/s, so they may be in degrees",
            "Give rad/s, or name the unit, as in `rate_x (deg/s)`",
        )
