"""The set-point: the last good reference, as both controllers use it."""

from dataclasses import dataclass, field, replace

from flightrt.control.estimator import Estimate
from flightrt.control.reference import Reference
from flightrt.control.screening import is_bounded, is_real_velocity
from flightrt.tracing.records import choose
from flightrt.tracing.scalar import Flag, Scalar, absolute, maximum, minimum, negate, where
from flightrt.vehicle.geometry import GRAVITY, TINY, UP, Quat, Vec3

MAX_TRIM_M = 0.05
MAX_STEP_S = 0.02
"""Of one tick's time, so that a stall of the host never becomes a jump."""
_MAX_AGE_S = 0.1
_MAX_LEAD_M_S2, _MAX_HEADING_RATE_RAD_S = 30 * GRAVITY, 30.0
_TRIMMED_ERROR_M = 0.005  # of any error, only this much counts, so that gusts hardly move the trim
_LEANING_RISES = 2.6  # how many of the rate loop's half-rise times either controller takes to lean


@dataclass
class Setpoint:
    position_w: Vec3 = field(default_factory=Vec3)
    velocity_w: Vec3 = field(default_factory=Vec3)
    heading: Quat = field(default_factory=Quat)
    heading_rate_rad_s: Scalar = 0.0
    placed: Flag = False
    """There has been a good state, so there is something to fly on."""
    held: Flag = False
    """This tick's reference could not be used, and the set-point stands where it was."""
    trim_w: Vec3 = field(default_factory=Vec3)
    """Added to the position that the actor is given. It takes out the actor's steady offset."""
    goal_w: Vec3 = field(default_factory=Vec3)
    """Where the vehicle ought to be now, which tracking error is measured against. In a hover, the target."""
    lead_w: Vec3 = field(default_factory=Vec3)
    """The acceleration to feed forward: the set-point's own, by the time that the vehicle has leant into it."""


def take_reference(setpoint: Setpoint, reference: Reference, estimate: Estimate, half_rise_s: Scalar) -> None:
    """A reference that is stale or cannot be real counts as missing, as a sample does."""
    position_w = reference.position_w + reference.velocity_w * reference.age_s
    lead_w = reference.acceleration_w + reference.jerk_w * (_LEANING_RISES * half_rise_s)
    heading = reference.heading
    is_good = (
        is_bounded([position_w, reference.goal_w])
        & is_real_velocity(reference.velocity_w)
        & (lead_w.dot(lead_w) < _MAX_LEAD_M_S2**2)
        & (absolute(reference.heading_rate_rad_s) < _MAX_HEADING_RATE_RAD_S)
        & (absolute(heading.w * heading.w + heading.z * heading.z - 1) < 1e-3)
        & (absolute(reference.age_s) <= _MAX_AGE_S)
    )
    here = standing(setpoint, estimate)
    setpoint.position_w = choose(is_good, position_w, here.position_w)
    setpoint.velocity_w = choose(is_good, reference.velocity_w, Vec3())
    setpoint.lead_w = choose(is_good, lead_w, Vec3())
    setpoint.goal_w = choose(is_good, reference.goal_w, here.position_w)
    setpoint.heading = choose(is_good, Quat(heading.w, 0.0, 0.0, heading.z), here.heading)
    setpoint.heading_rate_rad_s = where(is_good, reference.heading_rate_rad_s, 0.0)
    setpoint.held = negate(is_good)
    setpoint.placed |= estimate.has_translation & estimate.has_rotation


def standing(setpoint: Setpoint, estimate: Estimate) -> Reference:
    """At rest where the set-point is, or where the vehicle is until there is one."""
    position_w = choose(setpoint.placed, setpoint.position_w, estimate.translation.position_w)
    heading = choose(setpoint.placed, setpoint.heading, estimate.rotation.attitude.heading())
    return Reference(position_w, heading=heading, goal_w=position_w)


def apparent_disturbance(estimate: Estimate, setpoint: Setpoint) -> Vec3:
    """Seen from the set-point, following it is hovering, and its acceleration is one more wind."""
    return estimate.disturbance_w - setpoint.lead_w


def as_hover(estimate: Estimate, setpoint: Setpoint, sees_disturbance: bool) -> Estimate:
    """The estimate for an actor that knows only hovering. One that cannot see wind is shown a tilted horizon."""
    if sees_disturbance:
        return replace(estimate, disturbance_w=apparent_disturbance(estimate, setpoint))
    force_w = setpoint.lead_w + UP * GRAVITY
    levelling = Quat(1.0, *(force_w.cross(UP) / maximum(force_w.norm() + force_w.z, TINY))).normalized()
    return replace(estimate, seen=replace(estimate.seen, attitude=levelling * estimate.seen.attitude))


def trim_setpoint(setpoint: Setpoint, estimate: Estimate, gain_per_s: Scalar, dt_s: Scalar) -> None:
    error_w = (setpoint.position_w - estimate.now.position_w).limited(_TRIMMED_ERROR_M)
    setpoint.trim_w = (setpoint.trim_w + error_w * (gain_per_s * minimum(dt_s, MAX_STEP_S))).limited(MAX_TRIM_M)
