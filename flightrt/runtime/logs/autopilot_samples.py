"""What an autopilot says of its IMU, its motors, its battery and its own commands, as a flight log holds it."""

import struct
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from flightrt.vehicle.geometry import GRAVITY

_FROM_FRD = np.array([1.0, -1.0, -1.0])
_UNKNOWN_MV = 0xFFFF
_TIMES = [("flown_ns", "<i8"), ("autopilot_s", "<f8")]


@dataclass(frozen=True)
class SampleKind:
    name: str
    message: int
    """MAVLink's id, whose payload begins as `wire` says."""
    wire: struct.Struct
    dtype: np.dtype[Any]
    convert: Callable[..., tuple[Any, ...]]

    @property
    def topic(self) -> str:
        return f"/{self.name}"

    def encode(self, flown_ns: int, payload: bytes) -> bytes:
        return np.array((flown_ns, *self.convert(*self.wire.unpack_from(payload))), self.dtype).tobytes()


def _imu(boot_ms: int, *thousandths: int) -> tuple[Any, ...]:
    force_g, rates = np.reshape(thousandths, (2, 3)) * _FROM_FRD / 1000
    return boot_ms / 1e3, force_g * GRAVITY, rates


def _motors(boot_us: int, *rest: int) -> tuple[Any, ...]:
    return boot_us / 1e6, rest[8], rest[:8] + rest[9:]


def _command(boot_ms: int, *rest: float) -> tuple[Any, ...]:
    return boot_ms / 1e3, rest[7], rest[4:7] * _FROM_FRD


def _battery(millivolts: int) -> tuple[Any, ...]:
    """Its message has no time."""
    return np.nan, np.nan if millivolts == _UNKNOWN_MV else millivolts / 1000


KINDS = (
    SampleKind(
        "imu",
        26,
        struct.Struct("<I6h"),
        np.dtype([*_TIMES, ("specific_force_b", "<f4", 3), ("rates_b", "<f4", 3)]),
        _imu,
    ),
    SampleKind(
        "motors", 36, struct.Struct("<I8HB8H"), np.dtype([*_TIMES, ("port", "<i4"), ("outputs", "<i4", 16)]), _motors
    ),
    SampleKind(
        "own_commands",
        83,
        struct.Struct("<I8f"),
        np.dtype([*_TIMES, ("thrust", "<f4"), ("rates_b", "<f4", 3)]),
        _command,
    ),
    SampleKind("battery", 1, struct.Struct("<14xH"), np.dtype([*_TIMES, ("voltage_v", "<f4")]), _battery),
)
BY_MESSAGE = {kind.message: kind for kind in KINDS}
