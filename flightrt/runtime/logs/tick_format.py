"""What a flight log holds for each tick. docs/logs.md describes it.

A tick is one packed little-endian record, which is also what ROS 1 encoding is, so Foxglove reads it as it stands.
"""

import math
import re
from collections.abc import Collection
from functools import reduce

import numpy as np
from numpy.lib.recfunctions import structured_to_unstructured, unstructured_to_structured

from flightrt.control.law import LawShape
from flightrt.runtime.ring import row_type

FORMAT, OLDEST_FORMAT = 3, 2
TOPIC, SCHEMA_NAME = "/tick", "flightrt/Tick"
METADATA = "flightrt"
COMMAND_PARTS = ("thrust_m_s2", "rates_b", "rotors")

# Each field of the log, and where a row of the ring has it.
SOURCES = {
    "flown_ns": "flown_ns",
    "wake_ns": "wake_ns",
    "tick_ns": "tick_ns",
    "deadline_misses": "deadline_misses",
    "position_w": "memory.estimate.translation.position_w",
    "velocity_w": "memory.estimate.translation.velocity_w",
    "position_age_s": "memory.estimate.translation.age_s",
    "attitude": "memory.estimate.rotation.attitude",
    "rates_b": "memory.estimate.rotation.rates_b",
    "attitude_age_s": "memory.estimate.rotation.age_s",
    "disturbance_w": "memory.estimate.disturbance_w",
    "setpoint_w": "memory.setpoint.position_w",
    "observation": "exchange.observation",
    "action": "exchange.action",
    "verdict": "exchange.verdict",
    "advance": "exchange.advance",
    **{
        f"{name}_{part}": f"memory.{source}.{part}"
        for name, source in (("actor", "proposed"), ("pid", "standby"), ("command", "chosen"))
        for part in COMMAND_PARTS
    },
    "cause": "memory.status.cause",
    "latched": "memory.status.latched",
    "abort": "memory.status.abort",
    "index": "index",
    "sent_ns": "sent_ns",
    "dt_s": "exchange.dt_s",
    "specific_force_b": "memory.estimate.rotation.specific_force_b",
    "rotors_g": "memory.estimate.rotors_g",
    "goal_w": "memory.setpoint.goal_w",
    "setpoint_velocity_w": "memory.setpoint.velocity_w",
    "setpoint_lead_w": "memory.setpoint.acceleration_w",
    "setpoint_heading": "memory.setpoint.heading",
    "setpoint_trim_w": "memory.setpoint.trim_w",
    "setpoint_placed": "memory.setpoint.placed",
    "reached": "memory.reached",
}
SINCE_FORMAT_3 = {
    "imbalance_b": "memory.estimate.imbalance_b",
    "half_rise_s": "memory.response.half_rise_s",
    "spun_rad": "memory.unrest.spun_rad",
    "rocked_rad": "memory.unrest.rocked_rad",
    "slowed_s": "memory.strain.lost_s",
    "drag_per_s": "memory.drag.per_s",
    "setpoint_jerk_w": "memory.setpoint.jerk_w",
    "setpoint_snap_w": "memory.setpoint.snap_w",
    "setpoint_curve_w": "memory.setpoint.curve_w",
    "setpoint_heading_rate_rad_s": "memory.setpoint.heading_rate_rad_s",
    "excitation_thrust_m_s2": "added.thrust_m_s2",
    "excitation_rates_b": "added.rates_b",
    "excitation_marker_rad_s": "added.marker_rad_s",
    "excitation_on_rotors": "added.on_rotors",
    "excitation_lag_steps": "added.lag_steps",
    "excitation_turning_steps": "added.turning_steps",
}
SOURCES |= SINCE_FORMAT_3

_MAX_FIELDS = 256
_FIELD = re.compile(r"(bool|int32|int64|float32)(?:\[([1-9]\d{0,3})\])? (\w+)", re.ASCII)


def command_fields(who: str) -> list[str]:
    """`who` is actor, pid, or command for the one that was chosen."""
    return [f"{who}_{part}" for part in COMMAND_PARTS]


def pack(rows: np.ndarray) -> np.ndarray:
    columns = {}
    for name, path in SOURCES.items():
        column = _part(rows, path)
        columns[name] = _flat(column) if column.dtype.names else column
    kinds = [(name, column.dtype, column.shape[1:]) for name, column in columns.items()]
    ticks = np.empty(len(columns["flown_ns"]), kinds)
    for name, column in columns.items():
        ticks[name] = column
    return ticks


def _flat(column: np.ndarray) -> np.ndarray:
    """A row of numbers for each record, or for each list of records."""
    numbers = structured_to_unstructured(column)
    return numbers.reshape(len(numbers), math.prod(numbers.shape[1:]))


def fill(rows: np.ndarray, path: str, column: np.ndarray) -> None:
    """The reverse of `pack`, for one field."""
    part = _part(rows, path)
    if names := part.dtype.names:
        column = unstructured_to_structured(column.reshape(*part.shape, len(names)), part.dtype)
    part[:] = column


def _part(rows: np.ndarray, path: str) -> np.ndarray:
    return reduce(lambda part, key: part[key], path.split("."), rows)


def tick_type(shape: LawShape) -> np.dtype:
    return pack(np.zeros(0, row_type(shape))).dtype


def schema(dtype: np.dtype) -> bytes:
    fields = ((dtype[name], name) for name in dtype.names or ())
    return "".join(f"{kind.base.name}{list(kind.shape) or ''} {name}\n" for kind, name in fields).encode()


def parse_schema(text: str) -> np.dtype:
    """Raises `ValueError` for one that `schema` cannot have written."""
    lines = text.splitlines()
    fields = [match.groups() for line in lines[:_MAX_FIELDS] if (match := _FIELD.fullmatch(line))]
    if len(fields) < len(lines):
        raise ValueError("the schema of its ticks is not flightrt's")
    dtype = np.dtype([(name, kind, (int(count),) if count else ()) for kind, count, name in fields])
    if any(name not in (dtype.names or ()) or dtype[name] != np.int64 for name in ("flown_ns", "deadline_misses")):
        raise ValueError("its ticks have no time")
    return dtype


def check_type(stored: np.dtype, shape: LawShape, format: int) -> None:
    """Raises `ValueError` unless `stored` has just the fields of that format, each of the right kind."""
    expected, names = tick_type(shape), [name for name in SOURCES if format > 2 or name not in SINCE_FORMAT_3]
    if sorted(stored.names or ()) != sorted(names) or any(stored[name] != expected[name] for name in names):
        raise ValueError(f"its ticks do not have the fields of format {format} and of its contract and airframe")


def from_format_2(ticks: np.ndarray, shape: LawShape, wanted: Collection[str], over_mavlink: bool) -> np.ndarray:
    """What was not measured becomes NaN: the newer fields, and the accelerometer that MAVLink flights made up."""
    newest, names = tick_type(shape), ticks.dtype.names or ()
    added = [name for name in SINCE_FORMAT_3 if name in wanted]
    migrated = np.empty(len(ticks), [(name, newest[name]) for name in (*names, *added)])
    for name in (*names, *added):
        is_unmeasured = name in added or (over_mavlink and name == "specific_force_b")
        migrated[name] = (False if newest[name] == np.bool_ else np.nan) if is_unmeasured else ticks[name]
    return migrated
