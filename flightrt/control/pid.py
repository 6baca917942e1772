"""The fallback: a position and attitude cascade whose integral term is the disturbance observer."""

from dataclasses import dataclass

from flightrt.control.estimator import Estimate
from flightrt.control.setpoint import Setpoint, apparent_disturbance
from flightrt.tracing.scalar import Scalar, clip, maximum, minimum, sqrt, where
from flightrt.vehicle.airframe import Vehicle
from flightrt.vehicle.geometry import GRAVITY, TINY, UP, Vec3, tilt
from flightrt.vehicle.mixer import rotors_command, track_rates
from flightrt.vehicle.state import Command

_HEADING_PER_S = 3.0
_MAX_YAW_RATE_RAD_S = 1.5
_MIN_LIFT_M_S2 = 0.3 * GRAVITY
_QUICK_ROTOR_LAG_S = 0.03


@dataclass(frozen=True)
class Gains:
    """For a rate loop that is half done in `half_rise_s`. On a slower one, the whole cascade slows in step."""

    half_rise_s: Scalar = 0.045
    position_per_s: Scalar = 2.6
    velocity_per_s: Scalar = 7.6
    height_per_s: Scalar = 2.8
    climb_per_s: Scalar = 5.5
    attitude_per_s: Scalar = 8.4
    max_speed_m_s: Scalar = 1.5
    max_rate_rad_s: Scalar = 6.0
    max_lean: Scalar = 1.7
    """The tangent of the largest tilt that it asks for."""
    climb_share: Scalar = 0.2
    """How much of the spare thrust a gentle climb may take from holding position."""
    urgency_per_g: Scalar = 0.25
    """How much more it may take, for each g of lift that is wanted beyond what the rotors have."""
    braking_share: Scalar = 0.38
    """How much of the vehicle's angular acceleration it counts on to end a turn."""


def hold_heading(estimate: Estimate, setpoint: Setpoint) -> Scalar:
    """The yaw rate that turns the vehicle to the set-point's heading, the short way round."""
    turn = (setpoint.heading.inverse() * estimate.rotation.attitude).heading()
    ahead_rad = 2 * where(turn.w < 0, -turn.z, turn.z)
    return -clip(_HEADING_PER_S * ahead_rad - setpoint.heading_rate_rad_s, -_MAX_YAW_RATE_RAD_S, _MAX_YAW_RATE_RAD_S)


def _cascade(gains: Gains, vehicle: Vehicle, estimate: Estimate, setpoint: Setpoint) -> tuple[Scalar, Vec3]:
    """Thrust in m/s^2, and body rates."""
    pace = minimum(gains.half_rise_s / vehicle.rate_half_rise_s, 1.0)
    offset_w = setpoint.position_w - estimate.translation.position_w
    approach_w = Vec3(gains.position_per_s, gains.position_per_s, gains.height_per_s).times(offset_w) * pace
    slip_w = setpoint.velocity_w + approach_w.limited(gains.max_speed_m_s) - estimate.translation.velocity_w
    acceleration_w = Vec3(gains.velocity_per_s, gains.velocity_per_s, gains.climb_per_s).times(slip_w) * pace
    force_w = _within_reach(gains, vehicle, acceleration_w - apparent_disturbance(estimate, setpoint) + UP * GRAVITY)

    # Hold height whatever the tilt, but do not push sideways or down while far from upright.
    upright = estimate.rotation.attitude.thrust_axis().z
    thrust = force_w.z * upright / maximum(upright * upright, 0.25)
    rates_b = _turn_towards(gains, vehicle, estimate, force_w, pace)
    return clip(thrust, _MIN_LIFT_M_S2, vehicle.level_thrust_m_s2), rates_b + UP * hold_heading(estimate, setpoint)


def standby_command(gains: Gains, vehicle: Vehicle, estimate: Estimate, setpoint: Setpoint, per_rotor: bool) -> Command:
    """With the rotors in its own hands, the PID overdrives slow ones until they act as quick ones would."""
    boost = maximum(vehicle.rotor_lag_s / _QUICK_ROTOR_LAG_S, 1.0) if per_rotor else 1.0
    thrust_m_s2, rates_b = _cascade(gains, vehicle.quickened(boost), estimate, setpoint)
    wanted = track_rates(vehicle.quickened(boost), thrust_m_s2, rates_b, estimate.rotation.rates_b)
    if not per_rotor:
        return Command(thrust_m_s2, rates_b, wanted)
    modelled = [
        rotor_g * GRAVITY / vehicle.max_thrust_m_s2 * rotor.load
        for rotor_g, rotor in zip(estimate.rotors_g, vehicle.rotors, strict=True)
    ]
    rotors = [clip(now + (share - now) * boost, 0.0, 1.0) for share, now in zip(wanted, modelled, strict=True)]
    return rotors_command(vehicle, rotors, rates_b)


def _within_reach(gains: Gains, vehicle: Vehicle, force_w: Vec3) -> Vec3:
    """The nearest specific force that the rotors can give, height first."""
    most = vehicle.level_thrust_m_s2
    lift = maximum(force_w.z, _MIN_LIFT_M_S2)
    # The harder it is falling, the more of the spare thrust goes to height: the ground is worse than drift.
    share = clip(gains.climb_share + gains.urgency_per_g * (lift - most) / GRAVITY, gains.climb_share, 0.9)
    reserved = minimum(lift, GRAVITY + share * (most - GRAVITY))
    sideways = minimum(sqrt(most * most - reserved * reserved), gains.max_lean * lift)
    return force_w.horizontal().limited(sideways) + UP * minimum(lift, most)


def _turn_towards(gains: Gains, vehicle: Vehicle, estimate: Estimate, force_w: Vec3, pace: Scalar) -> Vec3:
    force_b = estimate.rotation.attitude.unrotate(force_w)
    angle = tilt(force_b)
    axis_b = Vec3(TINY - force_b.y, force_b.x, 0.0)  # the nudge picks a side when exactly upside down
    can_stop_from = sqrt(2 * gains.braking_share * vehicle.max_acceleration_rad_s2 * angle)
    rate = minimum(gains.attitude_per_s * pace * angle, can_stop_from)
    return axis_b * (minimum(rate, gains.max_rate_rad_s) / maximum(axis_b.norm(), TINY))
