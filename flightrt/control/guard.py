"""Envelopes: a state goes in, and a fault comes out."""

import math
from dataclasses import dataclass

from flightrt.control.estimator import Estimate
from flightrt.control.faults import Fault
from flightrt.control.setpoint import Setpoint, apparent_disturbance
from flightrt.tracing.scalar import Scalar, absolute, maximum, minimum, sqrt, where
from flightrt.vehicle.airframe import Vehicle
from flightrt.vehicle.geometry import GRAVITY, UP, tilt

_RECOVERY_RAD_S = 7.0
_BRAKING_SHARE = 0.5  # of the spare thrust: wind and model error may take the rest


@dataclass(frozen=True)
class Envelope:
    """Each limit applies to where the vehicle is, and to where it would be once the PID had stopped it."""

    tilt_rad: Scalar
    rate_rad_s: Scalar
    height_m: Scalar
    """Above or below the set-point."""
    distance_m: Scalar
    """From the set-point, horizontally."""


ACTOR = Envelope(math.radians(80), 12.0, 0.6, 0.8)
HAND_BACK = Envelope(math.radians(50), 3.0, 0.25, 0.3)
OUTER = Envelope(math.radians(120), 30.0, 3.0, 5.0)


def _usable_m_s2(vehicle: Vehicle) -> Scalar:
    return minimum(vehicle.level_thrust_m_s2, 2 * GRAVITY)


def sideways_m_s2(vehicle: Vehicle) -> Scalar:
    """The level acceleration that is left once the vehicle holds its height."""
    most = _usable_m_s2(vehicle)
    return sqrt(most * most - GRAVITY * GRAVITY)


def excursion(vehicle: Vehicle, estimate: Estimate, setpoint: Setpoint) -> Envelope:
    """The smallest envelope that the vehicle is inside."""
    attitude, rates_b = estimate.rotation.attitude, estimate.rotation.rates_b
    axis_w = attitude.thrust_axis()
    leaning_w = attitude.rotate(rates_b).cross(axis_w)
    # How fast the tilt grows. The floor keeps it defined when upright, where tilt is no concern.
    growth = maximum(-leaning_w.z / maximum(axis_w.horizontal().norm(), 0.1), 0.0)
    turn_stops_in_s = vehicle.rate_half_rise_s + rates_b.horizontal().norm() / (2 * vehicle.max_acceleration_rad_s2)
    tilt_rad = tilt(axis_w) + growth * turn_stops_in_s

    # The present acceleration goes on until the PID has turned the thrust round. Only then does braking start.
    offset_w = estimate.translation.position_w - setpoint.position_w
    drift_w = estimate.translation.velocity_w - setpoint.velocity_w
    acceleration_w = axis_w * estimate.thrust_m_s2 + apparent_disturbance(estimate, setpoint) - UP * GRAVITY
    turning_s = vehicle.rate_half_rise_s + tilt_rad / _RECOVERY_RAD_S
    turned_w = offset_w + (drift_w + acceleration_w * (turning_s / 2)) * turning_s
    drift_w += acceleration_w * turning_s

    vertical = _BRAKING_SHARE * where(drift_w.z < 0, _usable_m_s2(vehicle) - GRAVITY, GRAVITY)
    sideways = _BRAKING_SHARE * sideways_m_s2(vehicle)
    stopped_z = turned_w.z + drift_w.z * absolute(drift_w.z) / (2 * vertical)
    stopped_w = turned_w + drift_w * (drift_w.horizontal().norm() / (2 * sideways))
    return Envelope(
        tilt_rad=tilt_rad,
        rate_rad_s=rates_b.norm(),
        height_m=maximum(absolute(offset_w.z), absolute(stopped_z)),
        distance_m=maximum(offset_w.horizontal().norm(), stopped_w.horizontal().norm()),
    )


def breach(reached: Envelope, limits: Envelope) -> Scalar:
    """The first limit that is passed, as a `Fault`. A NaN passes its limit."""
    fault: Scalar = Fault.NONE
    for value, limit, name in (
        (reached.distance_m, limits.distance_m, Fault.DISTANCE),
        (reached.height_m, limits.height_m, Fault.HEIGHT),
        (reached.rate_rad_s, limits.rate_rad_s, Fault.RATE),
        (reached.tilt_rad, limits.tilt_rad, Fault.TILT),
    ):
        fault = where(value <= limit, fault, name)
    return fault
