"""The set-point: it starts with the vehicle, and moves to the target at a pace that either controller can keep."""

from dataclasses import dataclass, field, replace

from flightrt.control.estimator import Estimate, is_bounded
from flightrt.control.route import Lap, Route, go_round, lap_offset_w
from flightrt.tracing.records import choose
from flightrt.tracing.scalar import Flag, Scalar, maximum, minimum, negate, where
from flightrt.vehicle.airframe import Vehicle
from flightrt.vehicle.geometry import GRAVITY, TINY, UP, Quat, Vec3

MAX_SPEED_M_S = 0.8
MAX_START_SPEED_M_S = 1.0
MAX_ACCELERATION_M_S2 = 1.0
MAX_TRIM_M = 0.05
_MAX_STEP_S = 0.02  # a stall of the host must not become a jump
_TRIMMED_ERROR_M = 0.005  # of any error, only this much counts, so that gusts hardly move the trim
_APPROACH_PER_S = 1.5
_STEERING_PER_S = 4 * _APPROACH_PER_S  # critically damped
_ARRIVED_M = 0.05
_LEANING_RISES = 2.6  # how many of the rate loop's half-rise times either controller takes to lean


@dataclass
class Setpoint:
    position_w: Vec3 = field(default_factory=Vec3)
    velocity_w: Vec3 = field(default_factory=Vec3)
    heading: Quat = field(default_factory=Quat)
    placed: Flag = False
    restarting: Flag = False
    """The estimator has withdrawn an early position. The set-point stays with the vehicle, up to the next good one."""
    trim_w: Vec3 = field(default_factory=Vec3)
    """Added to the position that the actor is given. It takes out the actor's steady offset."""
    goal_w: Vec3 = field(default_factory=Vec3)
    """Where the vehicle ought to be now, which tracking error is measured against. In a hover, the target."""
    lead_w: Vec3 = field(default_factory=Vec3)
    """The acceleration to feed forward: the set-point's own, by the time that the vehicle has leant into it."""
    lap: Lap = field(default_factory=Lap)


def move_setpoint(
    setpoint: Setpoint, estimate: Estimate, vehicle: Vehicle, target_w: Vec3, route: Route, dt_s: Scalar
) -> None:
    """It sweeps along with the figure, and steers out any gap to it within the limits. So it never jumps."""
    step_s = minimum(dt_s, _MAX_STEP_S)
    is_moving = setpoint.placed & estimate.has_translation & negate(setpoint.restarting)
    has_target = is_bounded(target_w)
    route = replace(route, halted=route.halted | negate(has_target))
    target_w = choose(has_target, target_w, setpoint.position_w)
    to_go_w = target_w - setpoint.position_w
    to_lap_w = to_go_w + lap_offset_w(setpoint.lap, route)
    sweep = go_round(setpoint.lap, route, is_moving & (to_lap_w.dot(to_lap_w) < _ARRIVED_M**2), step_s)
    half_gain_w = sweep.acceleration_w * (step_s / 2)
    mean_velocity_w = sweep.velocity_w - half_gain_w
    gap_w = to_go_w + (sweep.offset_w - mean_velocity_w * step_s)  # at the start of this step
    closing_w = (gap_w * where(route.halted, 0.0, _APPROACH_PER_S)).limited(MAX_SPEED_M_S)
    wanted_w = closing_w + (mean_velocity_w - half_gain_w)
    steering_w = ((wanted_w - setpoint.velocity_w) * _STEERING_PER_S).limited(MAX_ACCELERATION_M_S2)
    acceleration_w = steering_w + sweep.acceleration_w
    velocity_w = setpoint.velocity_w + acceleration_w * step_s
    position_w = setpoint.position_w + (velocity_w - half_gain_w) * step_s

    lead_w = acceleration_w + sweep.jerk_w * (_LEANING_RISES * vehicle.rate_half_rise_s)
    setpoint.lead_w = choose(route.followed & is_moving, lead_w, Vec3())
    setpoint.velocity_w = choose(is_moving, velocity_w, estimate.translation.velocity_w.limited(MAX_START_SPEED_M_S))
    setpoint.position_w = choose(is_moving, position_w, estimate.translation.position_w)
    setpoint.goal_w = choose(route.followed, setpoint.position_w, target_w)
    setpoint.heading = choose(setpoint.placed, setpoint.heading, estimate.rotation.attitude.heading())
    setpoint.restarting = setpoint.placed & negate(estimate.has_translation)
    setpoint.placed |= estimate.has_translation & estimate.has_rotation


def apparent_disturbance(estimate: Estimate, setpoint: Setpoint) -> Vec3:
    """Seen from the set-point, following it is hovering, and its acceleration is one more wind."""
    return estimate.disturbance_w - setpoint.lead_w


def as_hover(estimate: Estimate, setpoint: Setpoint, sees_disturbance: bool) -> Estimate:
    """The estimate for an actor that knows only hovering. One that cannot see wind is shown a tilted horizon."""
    if sees_disturbance:
        return replace(estimate, disturbance_w=apparent_disturbance(estimate, setpoint))
    force_w = setpoint.lead_w + UP * GRAVITY
    levelling = Quat(1.0, *(force_w.cross(UP) / maximum(force_w.norm() + force_w.z, TINY))).normalized()
    return replace(estimate, rotation=replace(estimate.rotation, attitude=levelling * estimate.rotation.attitude))


def trim_setpoint(setpoint: Setpoint, estimate: Estimate, gain_per_s: Scalar, dt_s: Scalar) -> None:
    error_w = (setpoint.position_w - estimate.translation.position_w).limited(_TRIMMED_ERROR_M)
    setpoint.trim_w = (setpoint.trim_w + error_w * (gain_per_s * minimum(dt_s, _MAX_STEP_S))).limited(MAX_TRIM_M)
