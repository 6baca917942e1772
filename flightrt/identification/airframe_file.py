"""An identified airframe as TOML that a person can read and edit."""

import json
import zlib
from collections.abc import Mapping, Sequence
from typing import Any

from flightrt.config import brief
from flightrt.vehicle.airframe import Airframe

# The intervals that each key is made from. The mass and the arms have one only where they were not given.
_MADE_FROM = {
    "mass_kg": ("mass_kg",),
    "inertia_kg_m2": ("roll_inertia_kg_m2", "pitch_inertia_kg_m2", "yaw_inertia_kg_m2"),
    "drag_per_s": ("drag_per_s",),
    "positions_m": ("arm_m",),
    "max_thrust_n": ("thrust_to_weight", "mass_kg"),
    "yaw_torque_m": ("yaw_torque_m",),
    "lag_s": ("rotor_lag_s",),
    "curve": ("curve",),
    "gain_per_s": ("rate_half_rise_s",),
    "yaw_gain_per_s": ("yaw_half_rise_s",),
    "delay_s": ("delay_s",),
}
_INTERVALS = "# Each range holds the true value nine times in ten. `flightrt train` draws its vehicles from them."


def airframe_toml(airframe: Airframe, logs: Sequence[str], start: Airframe | None) -> bytes:
    content = airframe.model_dump(exclude_none=True)
    intervals, tables = content.pop("intervals"), {name: content.pop(name) for name in ("rotors", "rate_loop")}
    if not content["drag_n_s2_m2"]:
        del content["drag_n_s2_m2"]
    bases = {name: interval["basis"] for name, interval in intervals.items()}
    lines = [f"# From `flightrt identify`, on {brief(', '.join(map(repr, logs)))}.", *_entries(content, bases)]
    for gain in ("gain_per_s", "yaw_gain_per_s"):
        if start and getattr(start.rate_loop, gain) == getattr(airframe.rate_loop, gain):
            del bases[_MADE_FROM[gain][0]]  # so that it is marked as given
    for name, table in tables.items():
        lines += ["", f"[{name}]", *_entries(table, bases)]
    lines += ["", _INTERVALS, "[intervals]"]
    for name, interval in intervals.items():
        lines.append(f"{name} = {{ {', '.join(f'{key} = {_value(part)}' for key, part in interval.items())} }}")
    text = "\n".join([*lines, "", ""]).encode(errors="backslashreplace")
    return text + _checksum(text)


def is_unedited(content: bytes) -> bool:
    """Whether it is just as `airframe_toml` gave it."""
    text = content[: -len(_checksum(b""))]
    return content == text + _checksum(text)


def _checksum(text: bytes) -> bytes:
    return (
        f"# Checksum {zlib.crc32(text):08x}, by which `flightrt identify` sees your edits and keeps a copy.\n".encode()
    )


def _entries(table: Mapping[str, Any], bases: Mapping[str, str]) -> list[str]:
    return [f"{key} = {_value(value)}{_comment(key, bases)}" for key, value in table.items()]


def _value(value: Any) -> str:
    """JSON and TOML write these numbers, words and lists alike."""
    return json.dumps(value, ensure_ascii=False)


def _comment(key: str, bases: Mapping[str, str]) -> str:
    if key not in _MADE_FROM:
        return ""
    found = [bases[name] for name in _MADE_FROM[key] if name in bases]
    if key == "inertia_kg_m2":
        return f"  # {', '.join(found)}"
    return f"  # {'assumed' if 'assumed' in found else 'measured' if found else 'given'}"
