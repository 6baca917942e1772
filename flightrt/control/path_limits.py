"""What a path asks of a vehicle, and how much faster or slower than that it could be flown."""

import math
from dataclasses import dataclass
from typing import Any, cast

import numpy as np

from flightrt.control.guard import ACTOR
from flightrt.control.rate_loop import most_turning_rad_s2
from flightrt.trajectories.trajectory import Floats
from flightrt.vehicle.airframe import Airframe
from flightrt.vehicle.geometry import GRAVITY
from flightrt.vehicle.model import quickness

# Of what the vehicle can do. The rest is for wind, model error and the guard's braking.
_THRUST_SHARE, _TURNING_SHARE, _RATE_SHARE, _YAW_SHARE = 0.75, 0.6, 0.5, 0.5
_MAX_TILT_DEG, _MAX_SINKING_M_S2, _MAX_HEADING_RAD_S = 70, 0.5 * GRAVITY, 6.0
_MAX_LEAN = math.tan(math.radians(_MAX_TILT_DEG))


@dataclass(frozen=True)
class LinkLimits:
    """What a link allows, whatever the airframe could do."""

    speed_m_s: float = math.inf
    rate_rad_s: float = math.inf
    heading_rate_rad_s: float = math.inf
    tilt_deg: float = _MAX_TILT_DEG
    on_rotors: bool = True
    """The law's own rate loop flies, and not the vehicle's."""

    def half_rise_s(self, airframe: Airframe) -> float:
        loop_s = airframe.own_half_rise_s if self.on_rotors else airframe.rate_half_rise_s
        return max(loop_s, airframe.least_half_rise_s)

    def turning_rad_s2(self, airframe: Airframe) -> float:
        return cast(float, most_turning_rad_s2(self.half_rise_s(airframe), airframe.rotors.lag_s))


@dataclass(frozen=True)
class Peak:
    """The most that a path asks of one limit, and the knot at which it does."""

    name: str
    unit: str
    need: float
    limit: float
    reason: str
    power: int
    """Of the path's speed, with which the need grows."""
    knot: int

    @property
    def headroom(self) -> float:
        """About how many times as fast the path could be flown."""
        return float((self.limit / self.need) ** (1 / self.power)) if self.need > 1e-9 else math.inf

    def __str__(self) -> str:
        return f"its {self.name} reaches {self.need:.3g} {self.unit}, and the limit {self.reason} is {self.limit:.3g}"


def _quickness(airframe: Airframe) -> float:
    return cast(float, quickness(airframe.rotors.lag_s))


def _most_lift_m_s2(airframe: Airframe, share: float = 1.0) -> float:
    return GRAVITY * (1 + share * _THRUST_SHARE * (airframe.level_thrust_to_weight - 1))


def most_level_m_s2(airframe: Airframe) -> float:
    return min(math.sqrt(_most_lift_m_s2(airframe) ** 2 - GRAVITY**2), _MAX_LEAN * GRAVITY)


def tightest(derivatives: list[Floats], airframe: Airframe, link: LinkLimits) -> Peak:
    """The limit that binds. `derivatives` are the first four, with a row each for x, y, z and heading."""
    velocity, acceleration, jerk, snap = derivatives
    speed_m_s, turning_rad_s = lengths(velocity[:3]), abs(velocity[3])
    drag_per_s = speed_m_s * (airframe.drag_n_s2_m2 / airframe.mass_kg) + (airframe.drag_per_s or 0.0)
    force = acceleration[:3] + velocity[:3] * drag_per_s
    level, size = lengths(force[:2]), lengths(force) + 1e-12
    thrust = (level**2 + (force[2].clip(-_MAX_SINKING_M_S2) + GRAVITY) ** 2) ** 0.5
    rates_rad_s, swing_rad_s2 = lengths(jerk[:2]) / thrust, lengths(snap[:2]) / thrust
    # The most that the thrust, and then the tilt, allow in the direction that the force has.
    upward = GRAVITY * force[2] / size
    by_thrust = (upward**2 + _most_lift_m_s2(airframe, _quickness(airframe)) ** 2 - GRAVITY**2) ** 0.5 - upward
    lean = math.tan(math.radians(link.tilt_deg))
    by_tilt = lean * GRAVITY * size / (level - lean * force[2]).clip(1e-12)

    own, every, linked = f"for {airframe.name}", "for any vehicle", "through an autopilot"
    yaw_rad_s2 = _YAW_SHARE * airframe.max_yaw_acceleration_rad_s2
    demands: tuple[tuple[str, str, Any, Any, str, int], ...] = (
        ("acceleration (drag included)", "m/s^2", size, by_thrust, f"for {airframe.name}'s thrust", 2),
        ("acceleration (drag included)", "m/s^2", size, by_tilt, f"for a tilt of {link.tilt_deg:g} degrees", 2),
        ("downward acceleration", "m/s^2", -force[2], _quickness(airframe) * _MAX_SINKING_M_S2, own, 2),
        ("body rate", "rad/s", rates_rad_s, _RATE_SHARE * ACTOR.rate_rad_s, every, 3),
        ("angular acceleration", "rad/s^2", swing_rad_s2, _TURNING_SHARE * airframe.max_acceleration_rad_s2, own, 4),
        ("angular acceleration", "rad/s^2", swing_rad_s2, link.turning_rad_s2(airframe), f"{own}'s rate loop", 4),
        ("rate of heading", "rad/s", turning_rad_s, _MAX_HEADING_RAD_S, every, 1),
        ("acceleration of heading", "rad/s^2", abs(acceleration[3]), yaw_rad_s2, own, 2),
        ("speed", "m/s", speed_m_s, link.speed_m_s, linked, 1),
        ("body rate", "rad/s", rates_rad_s, link.rate_rad_s, linked, 3),
        ("rate of heading", "rad/s", turning_rad_s, link.heading_rate_rad_s, linked, 1),
    )
    peaks = []
    for name, unit, needs, limits, reason, power in demands:
        knot = int((needs / limits).argmax())
        limit = limits[knot] if np.ndim(limits) else limits
        peaks.append(Peak(name, unit, float(needs[knot]), float(limit), reason, power, knot))
    return min(peaks, key=lambda peak: peak.headroom)


def lengths(vectors: Floats) -> Floats:
    """Of each column."""
    squares: Floats = np.einsum("ij,ij->j", vectors, vectors)
    return np.sqrt(squares)
