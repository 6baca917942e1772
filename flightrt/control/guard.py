"""Envelopes: a state and a proposed command go in, and a fault comes out."""

import math
from dataclasses import dataclass

from flightrt.control.estimator import Estimate
from flightrt.control.faults import Fault
from flightrt.control.feed_forward import FeedForward, estimate_in_frame, out_of_frame, vehicle_in_frame
from flightrt.control.rate_loop import Response
from flightrt.control.setpoint import Setpoint
from flightrt.tracing.records import choose
from flightrt.tracing.scalar import Scalar, absolute, maximum, minimum, sqrt, where
from flightrt.vehicle.geometry import GRAVITY, TINY, UP, Vec3, tilt
from flightrt.vehicle.model import Vehicle
from flightrt.vehicle.state import Command

# These were fitted to the PID's recoveries from wrong actors, with slower rotors and more mass than it was told of.
_ACTING_S = 0.02  # how long a command may stay in force before the PID's can replace it
_SPOOLING = 0.8  # of the rotors' lag, for which their present torque goes on
_RECOVERY_RAD_S = 7.0
_LEAN_SHARE = 0.7  # of the way to its furthest lean, which stands for the whole turn
_TORQUE_COST = 0.3  # of the thrust, in a hard turn
_RETURNING_PER_S, _KEPT_SHARE = 3.0, 0.6
_BRAKING_SHARE = 0.5  # of the spare thrust: model error and the next gust may take the rest
_LEAST_SPARE_SHARE = 0.3
_WIND_ON_LIFT, _WIND_ON_BRAKING = 0.8, 0.5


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


def committed(
    vehicle: Vehicle, estimate: Estimate, response: Response, per_rotor: bool, command: Command
) -> tuple[Scalar, Vec3]:
    """The thrust and the body rates that the vehicle will reach if `command` goes out, whatever is sent after it."""
    rates_b, half_rise_s = estimate.now.rates_b, response.half_rise_s
    thrust_m_s2 = estimate.thrust_m_s2 + (command.thrust_m_s2 - estimate.thrust_m_s2) * (
        _ACTING_S / (_ACTING_S + vehicle.rotor_lag_s)
    )
    if per_rotor:
        asked_b = vehicle.turning_b(vehicle.in_hovers(command.rotors))
        asked_b += estimate.imbalance_b * (command.thrust_m_s2 / GRAVITY)
        spooling_s = _SPOOLING * vehicle.rotor_lag_s / vehicle.own_loop.overdrive
        return thrust_m_s2, rates_b + estimate.angular_acceleration_b * spooling_s + asked_b * _ACTING_S
    asked_b = (command.rates_b - rates_b) * (_ACTING_S / (_ACTING_S + half_rise_s))
    return thrust_m_s2, rates_b + response.acceleration_b * (_SPOOLING * half_rise_s / 2) + asked_b


def excursion(
    vehicle: Vehicle,
    estimate: Estimate,
    setpoint: Setpoint,
    fed: FeedForward,
    half_rise_s: Scalar,
    thrust_m_s2: Scalar,
    rates_b: Vec3,
) -> Envelope:
    """The smallest envelope in which the PID could stop a vehicle that is `committed` to that thrust and rates.

    It is worked out in the path's frame. So tilt and rates count from the path's own.
    """
    real_offset_w = estimate.now.position_w - setpoint.position_w
    estimate, vehicle = estimate_in_frame(fed, vehicle, estimate, setpoint), vehicle_in_frame(fed, vehicle)
    now, disturbance_w, heading_rate_b = estimate.now, estimate.disturbance_w, UP * setpoint.heading_rate_rad_s
    thrust_m_s2, rates_b = thrust_m_s2 / fed.load, rates_b - fed.early_rates_b - heading_rate_b
    turn_stops_in_s = half_rise_s + rates_b.horizontal().norm() / (2 * vehicle.max_acceleration_rad_s2)
    turn_b = rates_b.horizontal() * turn_stops_in_s
    # The thrust axis once the turn has been stopped. The form is exact to third order in the turn.
    leant_w = now.attitude.rotate(Vec3(turn_b.y, -turn_b.x, 1 - turn_b.dot(turn_b) / 3))
    axis_w, leant_w = now.attitude.thrust_axis(), leant_w / maximum(leant_w.norm(), TINY)

    # That lean goes on until the PID has turned the thrust against the wind. Only then does braking start.
    offset_w, drift_w = now.position_w, now.velocity_w
    upright_w = UP * GRAVITY - disturbance_w
    wrong_rad = (leant_w - upright_w / maximum(upright_w.norm(), TINY)).norm()
    turning_s = turn_stops_in_s + half_rise_s + wrong_rad / _RECOVERY_RAD_S
    lifting_m_s2 = minimum(thrust_m_s2, vehicle.level_thrust_m_s2 * (1 - _TORQUE_COST * minimum(wrong_rad, 1.0)))
    leaning_w = axis_w + (leant_w - axis_w) * _LEAN_SHARE
    pushing_w = leaning_w.horizontal() * maximum(thrust_m_s2, GRAVITY) + UP * (leaning_w.z * lifting_m_s2)
    acceleration_w = pushing_w - upright_w
    # The PID would keep much of a lean that is bringing the vehicle back, and end it in time.
    is_helping = acceleration_w.horizontal().dot(drift_w + offset_w * _RETURNING_PER_S) < 0
    acceleration_w -= acceleration_w.horizontal() * where(is_helping, _KEPT_SHARE, 0.0)
    turned_w = offset_w + (drift_w + acceleration_w * (turning_s / 2)) * turning_s
    stopped_w = turned_w + _braking_w(vehicle, estimate, disturbance_w, drift_w + acceleration_w * turning_s)
    stopped_w, spin_b = out_of_frame(fed, stopped_w), now.rates_b - heading_rate_b
    return Envelope(
        tilt_rad=tilt(choose(leant_w.z < axis_w.z, leant_w, axis_w)),
        rate_rad_s=sqrt(maximum(spin_b.dot(spin_b), rates_b.dot(rates_b))),
        height_m=maximum(absolute(real_offset_w.z), absolute(stopped_w.z)),
        distance_m=maximum(real_offset_w.horizontal().norm(), stopped_w.horizontal().norm()),
    )


def _braking_w(vehicle: Vehicle, estimate: Estimate, disturbance_w: Vec3, drift_w: Vec3) -> Vec3:
    """How far the vehicle goes while it brakes. Wind takes some of the thrust that it has to spare."""
    usable_m_s2, wind_w = _usable_m_s2(vehicle), disturbance_w.horizontal()
    spare_m_s2 = usable_m_s2 - (UP * estimate.weight_m_s2 - wind_w * _WIND_ON_LIFT).norm()
    vertical = where(drift_w.z < 0, maximum(spare_m_s2, _LEAST_SPARE_SHARE * (usable_m_s2 - GRAVITY)), GRAVITY)
    speed_m_s, calm_m_s2 = drift_w.horizontal().norm(), sideways_m_s2(vehicle)
    downwind_m_s2 = wind_w.dot(drift_w) / maximum(speed_m_s, TINY)
    sideways = maximum(calm_m_s2 - _WIND_ON_BRAKING * downwind_m_s2, _LEAST_SPARE_SHARE * calm_m_s2)
    level_s, vertical_s = speed_m_s / (_BRAKING_SHARE * sideways), absolute(drift_w.z) / (_BRAKING_SHARE * vertical)
    return drift_w.times(Vec3(level_s, level_s, vertical_s)) / 2


def breach(reached: Envelope, limits: Envelope, otherwise: Scalar = Fault.NONE) -> Scalar:
    """The first limit that is passed, as a `Fault`. A NaN passes its limit."""
    fault = otherwise
    for value, limit, name in (
        (reached.distance_m, limits.distance_m, Fault.DISTANCE),
        (reached.height_m, limits.height_m, Fault.HEIGHT),
        (reached.rate_rad_s, limits.rate_rad_s, Fault.RATE),
        (reached.tilt_rad, limits.tilt_rad, Fault.TILT),
    ):
        fault = where(value <= limit, fault, name)
    return fault
