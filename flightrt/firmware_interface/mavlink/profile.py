"""All that differs between autopilots, as data that px4.py and ardupilot.py fill in."""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

from flightrt.firmware_interface.mavlink.messages import Message
from flightrt.firmware_interface.mavlink.releases import Release
from flightrt.firmware_interface.mavlink.session import Order
from flightrt.tracing.scalar import Scalar, clip, maximum, minimum
from flightrt.vehicle.airframe import Airframe
from flightrt.vehicle.allocation import Rotor
from flightrt.vehicle.geometry import GRAVITY
from flightrt.vehicle.thrust_curve import signal_for, thrust_of

Values = Mapping[str, float]
_SLOW_YAW_S = 0.5


@dataclass(frozen=True)
class Requirement:
    """A parameter that has to be right before flightrt commands."""

    name: str
    accepts: Callable[[float], bool]
    better: Callable[[float], float]
    """The value to set in place of the one that it has."""
    risk: str
    """What happens otherwise."""
    is_optional: bool = False
    """Some builds lack it, together with what it sets."""


def exactly(name: str, wanted: float, risk: str, *, is_optional: bool = False) -> Requirement:
    return Requirement(name, lambda value: value == wanted, lambda _: wanted, risk, is_optional)


def shortest(name: str, least_s: float, most_s: float, risk: str) -> Requirement:
    """A time-out. One up to `most_s` still flies, and is shortened whenever parameters may be set."""
    return Requirement(name, lambda value: least_s <= value <= most_s, lambda _: least_s, risk)


KEEPS_LAST_RATES = "if this computer loses power, it flies the last body rates for that long"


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
    release: Release
    mode_names: Mapping[int, str]
    ours: int
    """The mode in which it obeys our setpoints."""
    hold: int
    land: int
    takeoff: int
    after_takeoff: int
    holding: frozenset[int]
    """The modes that a flying vehicle may be taken from."""
    undisturbed: frozenset[int]
    """If our exit sets off a failsafe, the modes that it leaves as they are in the air."""
    set_mode: Callable[[int], Order]
    before_arming: Callable[[float, float], Order]
    after_arming: Callable[[float], Order | None]
    """These two take off. They are given the height, and the first also the altitude of the ground."""
    stream_first_s: float
    """How long setpoints must flow before it will enter our mode."""
    mode_report: Message
    min_mode_hz: float
    asks_for_mode: bool
    """It will not stream `mode_report` often enough, so each one is asked for."""
    integers_as_bits: bool
    requirements: tuple[Requirement, ...]
    facts: tuple[str, ...]
    """Further parameters to read, for those below."""
    motor_map: Callable[[Values], MotorMap]
    frame_parameters: Callable[[int], tuple[str, ...]]
    """For that many rotors, those that say where the motors are and how they are driven. Any may be absent."""
    motor_rotors: Callable[[Values], tuple[Rotor, ...]]
    """From those, each motor's rotor, or none if they do not say."""
    hover_parameter: str
    timeout_parameter: str
    slow_position_remedy: str
    smoothing_s: float
    """Of our setpoints: the least that keeps its motors calm, on stock gains and with rotors that shake."""
    heading_gain: float
    """Our gain on heading, times the half-rise time of its yaw loop."""
    station_parameters: tuple[str, ...] = ()
    """The first and perhaps the last system whose heartbeats its failsafe watches, if that is how it misses us."""
    station_timeout_parameter: str = ""
    objection: Callable[[Values], tuple[str, str] | None] = lambda _: None
    """To parameters that are for the vehicle's owner to change, and never for us: the risk, and the remedy."""
    max_heading_per_s: float = math.inf
    """The stiffest hold on heading that may be closed round its yaw loop."""
    give: float = 0.0
    """If it holds the attitude that our rates add up to: the share of an unasked turn by which we move that attitude.

    The hold makes its rate response resonate, in yaw on any vehicle and in roll and pitch with slow rotors. Adding
    this share of the low-passed rate error to what we send weakens the hold by as much.
    """
    pid_gains: tuple[tuple[str, float], ...] = ()
    """In place of those defaults of the PID that would be lightly damped behind it."""
    holds_from_lean: bool = False
    """Its hold takes the lean that it finds for that of the steady wind. Otherwise it starts from upright."""
    is_local: bool = False
    """It has a local position only, so it cannot take off or hold in its automatic modes."""

    def heading_per_s(self, yaw_half_rise_s: float | None) -> float:
        """A yaw loop that has not been measured is taken for a slow one."""
        return min(self.heading_gain / (yaw_half_rise_s or _SLOW_YAW_S), self.max_heading_per_s)

    def mode_name(self, mode: int) -> str:
        return self.mode_names.get(mode, f"mode {mode}")


@dataclass(frozen=True)
class Failsafes:
    """How the autopilot learns that we have gone."""

    setpoint_timeout_s: float
    station_timeout_s: float
    station: int | None
    """The system to be while commanding, so that it watches our heartbeat."""


MIN_THRUST_M_S2 = 0.1 * GRAVITY  # with none, an autopilot has no torque either, and may think that it has landed


@dataclass(frozen=True)
class ThrustMap:
    motors: MotorMap
    curve: float
    full_m_s2: float
    """What the rotors give at full signal."""

    @staticmethod
    def of(airframe: Airframe, motors: MotorMap) -> ThrustMap:
        return ThrustMap(motors, airframe.rotors.curve, airframe.thrust_to_weight * GRAVITY)

    def field(self, thrust_m_s2: Scalar) -> Any:
        return self.motors.field(signal_for(maximum(thrust_m_s2, MIN_THRUST_M_S2) / self.full_m_s2, self.curve))

    def thrust_m_s2(self, field: float) -> float:
        return float(thrust_of(self.motors.signal(field), self.curve)) * self.full_m_s2
