"""All that differs between autopilots, as data that px4.py and ardupilot.py fill in."""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

from flightrt.firmware_interface.mavlink.messages import Message
from flightrt.firmware_interface.mavlink.session import Order
from flightrt.tracing.scalar import Scalar, clip, maximum, minimum
from flightrt.vehicle.airframe import Airframe
from flightrt.vehicle.geometry import GRAVITY
from flightrt.vehicle.thrust_curve import signal_for, thrust_of

Values = Mapping[str, float]


@dataclass(frozen=True)
class Requirement:
    """A parameter that has to be right before flightrt commands."""

    names: tuple[str, ...]
    """Its name, and any that it has in other releases."""
    accepts: Callable[[float], bool]
    better: Callable[[float], float]
    """The value to set in place of one that is not accepted."""
    risk: str
    """What happens otherwise."""


@dataclass(frozen=True)
class MotorMap:
    """How the autopilot turns the thrust field into a motor signal, all 0 to 1."""

    curve: float
    lowest: float = 0.0
    highest: float = 1.0

    def signal(self, field: float) -> Any:
        return self.lowest + (self.highest - self.lowest) * signal_for(field, self.curve)

    def field(self, signal: Scalar) -> Any:
        level = clip((signal - self.lowest) / (self.highest - self.lowest), 0.0, 1.0)
        return minimum(thrust_of(level, self.curve), 1.0)


@dataclass(frozen=True)
class AutopilotProfile:
    name: str
    mode_names: Mapping[int, str]
    ours: int
    """The mode in which it obeys our setpoints."""
    hold: int
    land: int
    takeoff: int
    after_takeoff: int
    holding: frozenset[int]
    """The modes that a flying vehicle may be taken from."""
    undisturbed: frozenset[int] | None
    """If our exit sets off a failsafe, the modes that it leaves as they are."""
    set_mode: Callable[[int], Order]
    before_arming: Callable[[float, float], Order]
    after_arming: Callable[[float], Order | None]
    """These two take off. They are given the height, and the first also the altitude of the ground."""
    stream_first_s: float
    """How long setpoints must flow before it will enter our mode."""
    mode_report: Message
    min_mode_hz: float
    integers_as_bits: bool
    requirements: tuple[Requirement, ...]
    facts: tuple[tuple[str, ...], ...]
    """Further parameters to read, for the four below."""
    motor_map: Callable[[Values], MotorMap]
    hover_parameter: str
    timeout_parameter: str
    station_parameter: str | None
    """Names the system whose heartbeats its failsafe watches, if that is how it learns that we have died."""
    max_heading_per_s: float = math.inf
    """The stiffest hold on heading that may be closed round its yaw loop."""

    def mode_name(self, mode: int) -> str:
        return self.mode_names.get(mode, f"mode {mode}")


MIN_THRUST_M_S2 = 0.1 * GRAVITY  # with none, an autopilot has no torque either, and may think that it has landed


@dataclass(frozen=True)
class ThrustMap:
    motors: MotorMap
    curve: float
    full_m_s2: float
    """What the rotors give at full signal."""

    @staticmethod
    def of(airframe: Airframe, motors: MotorMap) -> "ThrustMap":
        return ThrustMap(motors, airframe.rotors.curve, airframe.thrust_to_weight * GRAVITY)

    def field(self, thrust_m_s2: Scalar) -> Any:
        return self.motors.field(signal_for(maximum(thrust_m_s2, MIN_THRUST_M_S2) / self.full_m_s2, self.curve))

    def thrust_m_s2(self, field: float) -> float:
        return float(thrust_of(self.motors.signal(field), self.curve)) * self.full_m_s2
