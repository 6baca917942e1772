"""The producer of references for a hover, a go-to and the figure-eight.

It starts with the vehicle, and moves to the target at a pace that either controller can keep.
"""

import math
from dataclasses import dataclass, field, replace

from flightrt.control.estimator import Estimate
from flightrt.control.reference import AHEAD_S, Reference, extrapolate
from flightrt.control.screening import is_bounded
from flightrt.control.setpoint import MAX_STEP_S, Setpoint, standing
from flightrt.control.strain import Strain
from flightrt.tracing.functions import cos, sin
from flightrt.tracing.records import choose
from flightrt.tracing.scalar import Flag, Scalar, clip, equal, maximum, minimum, negate, where
from flightrt.vehicle.geometry import GRAVITY, Quat, Vec3

RAMP_S = 2.0
"""How long a figure takes to come up to speed, or to rest."""
MIN_PERIOD_S, MAX_SIZE_M = 2.0, 100.0
MAX_SPEED_M_S = 0.8
MAX_START_SPEED_M_S = 1.0
MAX_ACCELERATION_M_S2 = 1.0
_BRAKED_FROM_M_S = 1.2
_APPROACH_PER_S = 1.5
_STEERING_PER_S = 4 * _APPROACH_PER_S  # critically damped
ARRIVED_M = 0.05
_PEAK_ACCELERATION = 17 / 16 * math.tau**2  # in sizes per period squared


@dataclass(frozen=True)
class Route:
    """The default is a plain hover at the target."""

    followed: Flag = False
    """The way there counts too: the set-point is the goal until the target moves, and is fed forward."""
    size_m: Scalar = 0.0
    """From end to end of a level figure-eight around the target. It lies along x, and is half as wide."""
    period_s: Scalar = 0.0
    halted: Flag = False
    """Come to rest on the route, and stay there."""
    from_start: Flag = False
    """The target is where the vehicle first is."""
    is_checked: Flag = False
    """The figure has been held against the airframe. Otherwise, one that is too long or takes over 1 g is none."""


@dataclass
class Lap:
    cosine: Scalar = 1.0
    sine: Scalar = 0.0
    """Of the angle round the figure. Turning the pair costs less than finding either anew."""
    ramp: Scalar = 0.0
    """From 0 at rest to 1 at full speed."""


@dataclass
class Progress:
    """What the producer remembers. Where it has got to is the law's own set-point."""

    lap: Lap = field(default_factory=Lap)
    start_w: Vec3 = field(default_factory=Vec3)
    restarting: Flag = False
    """The estimator has withdrawn an early position. The reference stays with the vehicle, up to the next good one."""
    turn: Quat = field(default_factory=Quat)
    """To turn the heading by, once: what the vehicle's estimator has just jumped by."""
    target_w: Vec3 = field(default_factory=Vec3)
    is_retargeted: Flag = False
    """The target has moved since the start. The set-point may then trail it, so error is measured from the target."""


def follow_route(
    route: Route,
    target_w: Vec3,
    progress: Progress,
    estimate: Estimate,
    setpoint: Setpoint,
    dt_s: Scalar,
    strain: Strain | None = None,
    ahead_s: tuple[float, ...] = AHEAD_S,
) -> Reference:
    """It sweeps along with the figure, and steers out any gap to it within the limits. So it never jumps."""
    step_s = minimum(dt_s, MAX_STEP_S)
    is_moving = may_move(progress, estimate, setpoint)
    progress.start_w = choose(is_moving, progress.start_w, estimate.translation.position_w)
    target_w = choose(route.from_start, progress.start_w, target_w)
    has_target = is_bounded(target_w)
    moved_w, progress.target_w = target_w - progress.target_w, choose(has_target, target_w, progress.target_w)
    progress.is_retargeted |= is_moving & has_target & (moved_w.dot(moved_w) > 0)
    route = replace(route, halted=route.halted | negate(has_target))
    target_w = choose(has_target, target_w, setpoint.position_w)

    to_go_w = target_w - setpoint.position_w
    to_lap_w = to_go_w + _lap_offset_w(progress.lap, route)
    figure = go_round(progress.lap, route, is_moving & (to_lap_w.dot(to_lap_w) < ARRIVED_M**2), step_s, strain)
    half_gain_w = figure.acceleration_w * (step_s / 2)
    mean_velocity_w = figure.velocity_w - half_gain_w
    gap_w = to_go_w + (figure.position_w - mean_velocity_w * step_s)  # at the start of this step
    steering_w = steer(gap_w, setpoint.velocity_w - (mean_velocity_w - half_gain_w), route.halted)
    acceleration_w = steering_w + figure.acceleration_w
    velocity_w = setpoint.velocity_w + acceleration_w * step_s
    position_w = setpoint.position_w + (velocity_w - half_gain_w) * step_s

    position_w = choose(is_moving, position_w, estimate.translation.position_w)
    is_fed_forward = route.followed & is_moving
    # Another producer may leave the set-point too fast to steer. On a stale reference, the law brakes it.
    is_running_away = is_moving & equal(progress.lap.ramp, 0.0) & (velocity_w.dot(velocity_w) > _BRAKED_FROM_M_S**2)
    is_chasing = progress.is_retargeted & negate(route.halted)
    reference = Reference(
        position_w,
        velocity_w=choose(is_moving, velocity_w, estimate.translation.velocity_w.limited(MAX_START_SPEED_M_S)),
        acceleration_w=choose(is_fed_forward, acceleration_w, Vec3()),
        jerk_w=choose(is_fed_forward, figure.jerk_w, Vec3()),
        snap_w=choose(is_fed_forward, figure.snap_w, Vec3()),
        heading=take_turn(progress, standing(setpoint, estimate).heading, setpoint.placed),
        goal_w=choose(route.followed, choose(is_chasing, target_w + figure.position_w, position_w), target_w),
        age_s=where(is_running_away, 1.0, 0.0),
    )
    if ahead_s == AHEAD_S:
        return replace(reference, ahead_w=extrapolate(reference))
    # A trainer's own times reach further than a cubic does. So go on round the figure, and stop at the target.
    drift_w = reference.velocity_w - figure.velocity_w
    left_m = (target_w + figure.position_w - position_w).norm()
    laps_w = (_lap_ahead_w(progress.lap, route, time_s) - figure.position_w for time_s in ahead_s)
    points = zip(laps_w, ahead_s, strict=True)
    return replace(reference, ahead_w=[position_w + lap_w + (drift_w * t).limited(left_m) for lap_w, t in points])


def may_move(progress: Progress, estimate: Estimate, setpoint: Setpoint) -> Flag:
    """Whether the reference goes on from the set-point, or stays with the vehicle. Call it once a tick."""
    is_moving = setpoint.placed & estimate.has_translation & negate(progress.restarting)
    progress.restarting = setpoint.placed & negate(estimate.has_translation)
    return is_moving


def steer(gap_w: Vec3, drift_w: Vec3, halted: Flag, most_m_s2: Scalar = MAX_ACCELERATION_M_S2) -> Vec3:
    """The acceleration that closes a gap, at a gentle speed, for a set-point that has the velocity `drift_w`."""
    closing_w = (gap_w * where(halted, 0.0, _APPROACH_PER_S)).limited(MAX_SPEED_M_S)
    return ((closing_w - drift_w) * _STEERING_PER_S).limited(most_m_s2)


def take_turn(progress: Progress, heading: Quat, is_held: Flag) -> Quat:
    turn, progress.turn = progress.turn, Quat()
    w, z = turn.w * heading.w - turn.z * heading.z, turn.w * heading.z + turn.z * heading.w
    keep = (3 - w * w - z * z) / 2  # one Newton step towards unit length
    return choose(is_held & negate(equal(turn.z, 0.0)), Quat(w * keep, 0.0, 0.0, z * keep), heading)


def _is_figure(route: Route) -> Flag:
    return (
        (route.size_m > 0)
        & (route.size_m <= MAX_SIZE_M)
        & (route.period_s >= MIN_PERIOD_S)
        & (route.is_checked | (route.size_m * (_PEAK_ACCELERATION / GRAVITY) <= route.period_s * route.period_s))
    )


def _half_m(route: Route) -> Scalar:
    return where(_is_figure(route), route.size_m / 2, 0.0)


def _lap_offset_w(lap: Lap, route: Route) -> Vec3:
    """From the target to where `lap` has got to. The figure is Gerono's lemniscate, (sin a, sin 2a / 2)."""
    x = _half_m(route) * lap.sine
    return Vec3(x, x * lap.cosine)


def _full_rad_s(route: Route) -> Scalar:
    return where(_is_figure(route), math.tau / maximum(route.period_s, MIN_PERIOD_S), 0.0)


def _lap_ahead_w(lap: Lap, route: Route, time_s: float) -> Vec3:
    """`_lap_offset_w` after `time_s` more at the present pace."""
    turn_rad = _full_rad_s(route) * lap.ramp * lap.ramp * (3 - 2 * lap.ramp) * time_s
    along, across = cos(turn_rad), sin(turn_rad)
    return _lap_offset_w(Lap(lap.cosine * along - lap.sine * across, lap.sine * along + lap.cosine * across), route)


def go_round(lap: Lap, route: Route, has_arrived: Flag, step_s: Scalar, strain: Strain | None = None) -> Reference:
    """Advance `lap`, which starts or resumes once the set-point `has_arrived` where it stands.

    Gives the figure's motion about the target. Its jerk and snap are without the ramp's own, which has steps.
    """
    is_figure, strain = _is_figure(route), strain or Strain()
    is_going = is_figure & negate(route.halted) & (has_arrived | (lap.ramp > 0))
    ramp_per_s = where(is_going, strain.urge, -1.0) * (1 / RAMP_S)
    lap.ramp = ramp = clip(lap.ramp + ramp_per_s * step_s, 0.0, 1.0)
    full_rad_s = _full_rad_s(route)
    rad_s = full_rad_s * ramp * ramp * (3 - 2 * ramp)
    strain.count(ramp * ramp * (3 - 2 * ramp), is_figure & negate(route.halted), step_s)
    rad_s2 = full_rad_s * ramp_per_s * 6 * ramp * (1 - ramp)

    turn = (rad_s - rad_s2 * step_s / 2) * step_s
    # One Newton step towards unit length, and the turn's cosine to second order.
    keep = (3 - lap.cosine * lap.cosine - lap.sine * lap.sine - turn * turn) / 2
    lap.cosine, lap.sine = lap.cosine * keep - lap.sine * turn, lap.sine * keep + lap.cosine * turn

    half_m, cosine, sine = _half_m(route), lap.cosine, lap.sine
    x, y, _ = _lap_offset_w(lap, route)
    dx, dy = half_m * cosine, half_m * (cosine * cosine - sine * sine)  # derivatives in the angle
    squared = rad_s * rad_s
    return Reference(
        Vec3(x, y),
        Vec3(dx * rad_s, dy * rad_s),
        Vec3(dx * rad_s2 - x * squared, dy * rad_s2 - 4 * y * squared),
        Vec3(dx * squared + 3 * x * rad_s2, 4 * (dy * squared + 3 * y * rad_s2)) * -rad_s,
        Vec3(x, 16 * y) * (squared * squared),
    )
