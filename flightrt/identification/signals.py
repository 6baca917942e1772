"""What a log says of a flight, in our frames and SI units, whichever program wrote it."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike, NDArray

from flightrt.firmware_interface.mavlink.profile import MotorMap
from flightrt.vehicle.allocation import Rotor

type Array = NDArray[np.float64]

_ABSURD = 1e7


@dataclass(frozen=True)
class Series:
    """One signal at the rate that it was logged. Its times rise, and its values are finite."""

    times_s: Array
    values: Array
    """A row for each time."""

    @staticmethod
    def of(times_s: ArrayLike, columns: Iterable[ArrayLike]) -> Series:
        """From samples as they were logged. Those that are damaged or repeated are left out."""
        with np.errstate(invalid="ignore"):  # damage can spell a signalling NaN
            values = np.column_stack([np.asarray(column, dtype=np.float64) for column in columns])
        times_s = np.asarray(times_s, dtype=np.float64)
        sound = np.flatnonzero((abs(values) < _ABSURD).all(axis=1) & np.isfinite(times_s))
        times_s, firsts = np.unique(times_s[sound], return_index=True)
        return Series(times_s, values[sound[firsts]])

    def between(self, start_s: float, end_s: float) -> Series:
        first, last = np.searchsorted(self.times_s, (start_s, end_s))
        return Series(self.times_s[first:last], self.values[first:last])

    def at(self, times_s: Array) -> Array:
        return np.column_stack([np.interp(times_s, self.times_s, column) for column in self.values.T])


@dataclass(frozen=True)
class Signals:
    """One unbroken stretch in the air. It holds no position on Earth."""

    rotors: Series
    """The motors' signals, from 0 to 1, in the order of the frame's rotors."""
    rates_b: Series
    specific_force_b: Series
    attitude: Series | None = None
    velocity_w: Series | None = None
    position_w: Series | None = None
    """From where this stretch begins."""
    rate_setpoints_b: Series | None = None
    thrust_setpoints: Series | None = None
    """As a share of full thrust, before the thrust curve."""
    torque_setpoints_b: Series | None = None
    """In the autopilot's own units, which its mixer turns into `rotors`. They are often logged faster."""
    attitude_setpoints: Series | None = None
    excitation: Series | None = None
    """What `run --excite` added to the command, which no feedback has touched: thrust, then the three axes."""


@dataclass(frozen=True)
class Frame:
    """What a log's parameters say of the vehicle."""

    rotors: tuple[Rotor, ...] | None = None
    is_to_scale: bool = False
    """Whether the rotors' places are in metres. Otherwise they give only the shape."""
    curve: float | None = None
    """The thrust curve that the autopilot assumes, which need not be the motors' own."""
    motor_map: MotorMap | None = None
    """How the autopilot makes a motor's signal of a share of thrust."""
    has_own_rate_loop: bool = False
    """flightrt's law drove the rotors itself, so the rate loop that flew is not the vehicle's."""


@dataclass(frozen=True)
class FlightRecord:
    """One log."""

    name: str
    frame: Frame
    stretches: tuple[Signals, ...]
    notes: tuple[str, ...] = ()
    """What was left out, and why."""

    @property
    def airborne_s(self) -> float:
        return float(sum(np.ptp(stretch.rates_b.times_s) for stretch in self.stretches))
