"""The set-point: the last good reference, as both controllers use it."""

from dataclasses import dataclass, field

from flightrt.control.estimator import Estimate
from flightrt.control.reference import AHEAD_S, Reference, extrapolate
from flightrt.control.screening import is_bounded, is_real_velocity
from flightrt.tracing.records import choose
from flightrt.tracing.scalar import Flag, Scalar, absolute, minimum, negate, where
from flightrt.vehicle.geometry import GRAVITY, Quat, Vec3
from flightrt.vehicle.model import Vehicle, quickness

MAX_TRIM_M = 0.05
MAX_STEP_S = 0.02
"""Of one tick's time, so that a stall of the host never becomes a jump."""
_MAX_AGE_S = 0.1
_MAX_ACCELERATION_M_S2, _MAX_JERK_M_S3, _MAX_SNAP_M_S4 = 30 * GRAVITY, 2e3, 1e5
_MAX_HEADING_RATE_RAD_S, _MAX_CURVE_M = 30.0, 10.0
_BRAKING_SHARE, _BRAKING_PER_S, _BRAKING_M_S3 = 0.45, 2.0, 2.5 * GRAVITY
_TRIMMED_ERROR_M = 0.005  # of any error, only this much counts, so that gusts hardly move the trim
_RESTING_ERROR_M, _RESTING_M_S = 0.015, 0.02  # so much more counts at rest, where the error is no gust's


@dataclass
class Setpoint:
    position_w: Vec3 = field(default_factory=Vec3)
    velocity_w: Vec3 = field(default_factory=Vec3)
    heading: Quat = field(default_factory=Quat)
    heading_rate_rad_s: Scalar = 0.0
    placed: Flag = False
    """There has been a good state, so there is something to fly on."""
    held: Flag = False
    """This tick's reference could not be used, and the set-point is coming to rest."""
    trim_w: Vec3 = field(default_factory=Vec3)
    """Added to the position that the actor is given. It takes out the actor's steady offset."""
    goal_w: Vec3 = field(default_factory=Vec3)
    """Where the vehicle ought to be now, which tracking error is measured against. In a hover, the target."""
    acceleration_w: Vec3 = field(default_factory=Vec3)
    jerk_w: Vec3 = field(default_factory=Vec3)
    snap_w: Vec3 = field(default_factory=Vec3)
    curve_w: list[Vec3] = field(default_factory=lambda: [Vec3()] * len(AHEAD_S))
    """The points ahead, each from where the present velocity and acceleration alone would lead."""

    @staticmethod
    def blank(points: int) -> Setpoint:
        return Setpoint(curve_w=[Vec3()] * points)


def coasting_w(velocity_w: Vec3, acceleration_w: Vec3, ahead_s: tuple[float, ...]) -> list[Vec3]:
    """How far those two go in each of `ahead_s`."""
    return [(velocity_w + acceleration_w * (time_s / 2)) * time_s for time_s in ahead_s]


def take_reference(
    setpoint: Setpoint,
    reference: Reference,
    estimate: Estimate,
    vehicle: Vehicle,
    dt_s: Scalar,
    ahead_s: tuple[float, ...] = AHEAD_S,
) -> None:
    """A reference that is stale or cannot be real counts as missing, as a sample does."""
    position_w = reference.position_w + reference.velocity_w * reference.age_s
    acceleration_w, jerk_w, snap_w = reference.acceleration_w, reference.jerk_w, reference.snap_w
    has_points = sum(point_w.dot(point_w) for point_w in reference.ahead_w) > 0
    points_w = zip(
        choose(has_points, reference.ahead_w, extrapolate(reference, ahead_s)),
        coasting_w(reference.velocity_w, acceleration_w, ahead_s),
        strict=True,
    )
    curve_w = [point_w - reference.position_w - coasted_w for point_w, coasted_w in points_w]
    heading = reference.heading
    is_good = (
        is_bounded([position_w, reference.goal_w])
        & is_real_velocity(reference.velocity_w)
        & (acceleration_w.dot(acceleration_w) < _MAX_ACCELERATION_M_S2**2)
        & (jerk_w.dot(jerk_w) < _MAX_JERK_M_S3**2)
        & (snap_w.dot(snap_w) < _MAX_SNAP_M_S4**2)
        & (absolute(reference.heading_rate_rad_s) < _MAX_HEADING_RATE_RAD_S)
        & (absolute(heading.w * heading.w + heading.z * heading.z - 1) < 1e-3)
        & (absolute(reference.age_s) <= _MAX_AGE_S)
    )
    here = _braking(setpoint, estimate, vehicle, minimum(dt_s, MAX_STEP_S))
    setpoint.position_w = choose(is_good, position_w, here.position_w)
    setpoint.velocity_w = choose(is_good, reference.velocity_w, here.velocity_w)
    setpoint.acceleration_w = choose(is_good, acceleration_w, here.acceleration_w)
    setpoint.jerk_w, setpoint.snap_w = choose(is_good, [jerk_w, snap_w], [here.jerk_w, Vec3()])
    room = max(sum(time_s**4 for time_s in ahead_s) / sum(time_s**4 for time_s in AHEAD_S), 1.0)
    is_near = sum(point_w.dot(point_w) for point_w in curve_w) < room * _MAX_CURVE_M**2
    setpoint.curve_w = choose(is_good & is_near, curve_w, [Vec3()] * len(ahead_s))
    setpoint.goal_w = choose(is_good, reference.goal_w, here.position_w)
    setpoint.heading = choose(is_good, Quat(heading.w, 0.0, 0.0, heading.z), here.heading)
    setpoint.heading_rate_rad_s = where(is_good, reference.heading_rate_rad_s, 0.0)
    setpoint.held = negate(is_good)
    setpoint.placed |= estimate.has_translation & estimate.has_rotation


def _braking(setpoint: Setpoint, estimate: Estimate, vehicle: Vehicle, step_s: Scalar) -> Reference:
    """The set-point goes on as it was going, and comes to rest. No vehicle could follow a dead stop."""
    quick = quickness(vehicle.rotor_lag_s)
    spare_m_s2 = quick * _BRAKING_SHARE * minimum(vehicle.level_thrust_m_s2 - GRAVITY, GRAVITY)
    velocity_w, acceleration_w = choose(setpoint.placed, [setpoint.velocity_w, setpoint.acceleration_w], [Vec3()] * 2)
    wanted_w = (velocity_w * -_BRAKING_PER_S).clipped(Vec3(2 * spare_m_s2, 2 * spare_m_s2, spare_m_s2))
    jerk_w = ((wanted_w.limited(2 * spare_m_s2) - acceleration_w) * (3 * _BRAKING_PER_S)).limited(quick * _BRAKING_M_S3)
    acceleration_w += jerk_w * step_s
    velocity_w += acceleration_w * step_s
    here = standing(setpoint, estimate)
    return Reference(here.position_w + velocity_w * step_s, velocity_w, acceleration_w, jerk_w, heading=here.heading)


def standing(setpoint: Setpoint, estimate: Estimate) -> Reference:
    """At rest where the set-point is, or where the vehicle is until there is one."""
    position_w = choose(setpoint.placed, setpoint.position_w, estimate.translation.position_w)
    heading = choose(setpoint.placed, setpoint.heading, estimate.rotation.attitude.heading())
    return Reference(position_w, heading=heading, goal_w=position_w)


def apparent_disturbance(estimate: Estimate, setpoint: Setpoint) -> Vec3:
    """Seen from the set-point, its acceleration is one more wind."""
    return estimate.disturbance_w - setpoint.acceleration_w


def trim_setpoint(setpoint: Setpoint, estimate: Estimate, gain_per_s: Scalar, dt_s: Scalar) -> None:
    drift_w = (estimate.now.velocity_w - setpoint.velocity_w) / _RESTING_M_S
    most_m = _TRIMMED_ERROR_M + _RESTING_ERROR_M / (1 + drift_w.dot(drift_w))
    error_w = (setpoint.position_w - estimate.now.position_w).limited(most_m)
    setpoint.trim_w = (setpoint.trim_w + error_w * (gain_per_s * minimum(dt_s, MAX_STEP_S))).limited(MAX_TRIM_M)
