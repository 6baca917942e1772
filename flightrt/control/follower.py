"""The producer of references along a planned path.

A tick calls `advance`, copies a `Window` of knots from `Follower.row` on out of the path's table, and calls `follow`.
So its cost does not grow with the path. Whatever lies between the set-point and the path is steered out.
"""

from dataclasses import dataclass, field

from flightrt.control.estimator import Estimate
from flightrt.control.reference import AHEAD_S, Reference
from flightrt.control.route import (
    ARRIVED_M,
    MAX_ACCELERATION_M_S2,
    MAX_START_SPEED_M_S,
    Progress,
    may_move,
    steer,
    take_turn,
)
from flightrt.control.setpoint import Setpoint, standing
from flightrt.control.strain import Strain
from flightrt.tracing.functions import cos, floor, sin
from flightrt.tracing.records import choose, map_leaves
from flightrt.tracing.scalar import Flag, Scalar, absolute, clip, equal, minimum, negate, where
from flightrt.vehicle.geometry import Quat, Vec3, heading_rad, wrapped

KNOT_S = 0.02
TURNING_RAD_S = 0.3
"""Towards the path's heading, from another."""
_TURNING_PER_S, _FACING_RAD = 3.0, 0.05
_SNAP_KNOTS = 3  # the law carries the jerk forward by about so long, and this mean makes that exact
_NEAR_M = 0.25


def window_size(ahead_s: tuple[float, ...]) -> int:
    return round(max(*ahead_s, *AHEAD_S) / KNOT_S) + 2


WINDOW = window_size(AHEAD_S)
"""The least. An actor that looks further ahead has a longer one."""


@dataclass
class Knot:
    position_w: Vec3 = field(default_factory=Vec3)
    velocity_w: Vec3 = field(default_factory=Vec3)
    acceleration_w: Vec3 = field(default_factory=Vec3)
    jerk_w: Vec3 = field(default_factory=Vec3)
    cut_w: Vec3 = field(default_factory=Vec3)
    """From here to where the path as it was given is at this time."""
    heading_rad: Scalar = 0.0
    heading_rate_rad_s: Scalar = 0.0


@dataclass
class Window:
    knots: list[Knot] = field(default_factory=lambda: [Knot() for _ in range(WINDOW)])

    @staticmethod
    def blank(ahead_s: tuple[float, ...]) -> Window:
        return Window([Knot() for _ in range(window_size(ahead_s))])


@dataclass
class Follower:
    row: Scalar = 0.0
    """First, since the copy reads it there."""
    fraction: Scalar = 0.0
    """Of the way to the next."""
    last_row: Scalar = 0.0
    halting_s: Scalar = 1.0
    """How long the pace takes to fall to nothing, or to come back."""
    steering_m_s2: Scalar = MAX_ACCELERATION_M_S2
    has_heading: Flag = False
    is_waiting: Flag = False
    """The path's clock starts once the set-point has got to its start. One that starts far from it always waits."""
    is_anchored: Flag = False
    ramp: Scalar = 1.0
    ramp_per_s: Scalar = 0.0
    offset_w: Vec3 = field(default_factory=Vec3)
    offset_velocity_w: Vec3 = field(default_factory=Vec3)
    offset_rad: Scalar = 0.0
    """These three are the set-point's, from the path."""


def _pace(follower: Follower) -> tuple[Scalar, Scalar]:
    """The path's seconds in one of ours, and the rate of that."""
    ramp, going = follower.ramp, where(follower.is_waiting, 0.0, 1.0)
    return going * ramp * ramp * (3 - 2 * ramp), going * follower.ramp_per_s * 6 * ramp * (1 - ramp)


def advance(follower: Follower, halted: Flag, strain: Strain, step_s: Scalar) -> None:
    """The pace falls while the flight is `halted`, and while the vehicle strains."""
    follower.ramp_per_s = where(halted, -1.0, where(follower.is_anchored, strain.urge, 1.0)) / follower.halting_s
    follower.ramp = clip(follower.ramp + follower.ramp_per_s * step_s, 0.0, 1.0)
    pace, gaining_per_s = _pace(follower)
    strain.count(pace, negate(halted | follower.is_waiting) & (follower.row < follower.last_row), step_s)
    fraction = follower.fraction + where(follower.is_anchored, pace - gaining_per_s * step_s / 2, 0.0) * step_s / KNOT_S
    follower.row = minimum(follower.row + floor(fraction), follower.last_row)
    follower.fraction = fraction - floor(fraction)


def _between(window: Window, first: int, fraction: Scalar) -> Knot:
    one, other, time_s = window.knots[first], window.knots[first + 1], fraction * KNOT_S
    knot = map_leaves(lambda before, after: before + (after - before) * fraction, one, other)
    knot.position_w -= (other.velocity_w - one.velocity_w) * (time_s * (1 - fraction) / 2)
    knot.heading_rad = one.heading_rad + one.heading_rate_rad_s * time_s  # the next may have wrapped round
    return knot


def _place_ahead_w(window: Window, fraction: Scalar, time_s: float) -> Vec3:
    """The parabola between two knots also serves half a knot beyond them."""
    first = round(time_s / KNOT_S)
    beyond = round(time_s / KNOT_S - first, 6)
    return _between(window, first, fraction + beyond if beyond else fraction).position_w


def follow(
    follower: Follower,
    window: Window,
    halted: Flag,
    progress: Progress,
    estimate: Estimate,
    setpoint: Setpoint,
    step_s: Scalar,
    ahead_s: tuple[float, ...] = AHEAD_S,
) -> Reference:
    here, (pace, gaining_per_s) = _between(window, 0, follower.fraction), _pace(follower)
    velocity_w = here.velocity_w * pace
    is_moving = may_move(progress, estimate, setpoint)
    stays = is_moving & follower.is_anchored

    start_w = choose(is_moving, setpoint.position_w + setpoint.velocity_w * step_s, estimate.translation.position_w)
    drift_w = choose(is_moving, setpoint.velocity_w, estimate.translation.velocity_w.limited(MAX_START_SPEED_M_S))
    most_m_s2 = clip(2 * follower.offset_velocity_w.norm() - 1, MAX_ACCELERATION_M_S2, follower.steering_m_s2)
    steering_w = choose(stays, steer(Vec3() - follower.offset_w, follower.offset_velocity_w, halted, most_m_s2), Vec3())
    drifted_w = follower.offset_w + (follower.offset_velocity_w + steering_w * (step_s / 2)) * step_s
    follower.offset_w = offset_w = choose(stays, drifted_w, start_w - here.position_w)
    follower.offset_velocity_w = choose(stays, follower.offset_velocity_w + steering_w * step_s, drift_w - velocity_w)

    has_jumped = negate(equal(progress.turn.z, 0.0))
    held = take_turn(progress, standing(setpoint, estimate).heading, setpoint.placed)
    heading, turning_rad_s = _head(follower, here, held, halted, stays & negate(has_jumped), step_s)
    has_arrived = (offset_w.dot(offset_w) < ARRIVED_M**2) & (absolute(follower.offset_rad) < _FACING_RAD)
    follower.is_waiting |= negate(follower.is_anchored) & (offset_w.dot(offset_w) > _NEAR_M**2) & (follower.row < 1)
    position_w = here.position_w + offset_w
    goal_w = choose(follower.is_waiting, position_w, here.position_w + here.cut_w)
    follower.is_anchored = estimate.has_translation & estimate.has_rotation
    follower.is_waiting &= negate(has_arrived & stays) | halted

    snap_w = (_between(window, _SNAP_KNOTS, follower.fraction).jerk_w - here.jerk_w) / (_SNAP_KNOTS * KNOT_S)
    ahead_w = (_place_ahead_w(window, follower.fraction, time_s) for time_s in ahead_s)
    return Reference(
        position_w,
        velocity_w + follower.offset_velocity_w,
        here.acceleration_w * (pace * pace) + here.velocity_w * gaining_per_s + steering_w,
        (here.jerk_w * (pace * pace) + here.acceleration_w * (3 * gaining_per_s)) * pace,
        snap_w * (pace * pace * pace * pace),
        heading,
        here.heading_rate_rad_s * pace + turning_rad_s,
        goal_w=goal_w,
        ahead_w=[
            position_w + (place_w - here.position_w) * pace + follower.offset_velocity_w * time_s
            for place_w, time_s in zip(ahead_w, ahead_s, strict=True)
        ],
    )


def _head(follower: Follower, here: Knot, held: Quat, halted: Flag, stays: Flag, step_s: Scalar) -> tuple[Quat, Scalar]:
    """The heading, and how fast it closes on the path's. Unless it `stays`, it starts again from `held`."""
    found_rad = wrapped(heading_rad(held) - here.heading_rad)
    turning_rad_s = clip(follower.offset_rad * where(halted, 0.0, -_TURNING_PER_S), -TURNING_RAD_S, TURNING_RAD_S)
    offset_rad = where(stays, follower.offset_rad + turning_rad_s * step_s, found_rad)
    follower.offset_rad = where(follower.has_heading, offset_rad, 0.0)
    half_rad = (here.heading_rad + follower.offset_rad) / 2
    return choose(follower.has_heading, Quat(cos(half_rad), 0.0, 0.0, sin(half_rad)), held), turning_rad_s
