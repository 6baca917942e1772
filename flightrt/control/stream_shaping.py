"""From the velocity that a stream wants to a smooth reference, within the vehicle's limits and a fence.

The reference is a chain of four integrators. Each derivative is steered towards what the one before it needs, and is
limited there, so that it has a bounded snap whatever is asked. Within the limits, all four poles are at `pace_per_s`.
"""

import math
from dataclasses import dataclass, field, replace
from numbers import Real

from flightrt.control.path_limits import LinkLimits, most_level_m_s2
from flightrt.control.reference import Reference
from flightrt.control.route import MAX_SPEED_M_S
from flightrt.control.setpoint import Setpoint
from flightrt.control.stream_target import MAX_INFERRED_PER_S
from flightrt.errors import InputError
from flightrt.tracing.scalar import Flag, Scalar, absolute, clip, maximum, minimum, sqrt
from flightrt.vehicle.airframe import Airframe
from flightrt.vehicle.geometry import GRAVITY, TINY, Vec3

UNBOUNDED_M = 1e6
MIN_RADIUS_M, MAX_RADIUS_M = 0.2, 200.0
TOP_SPEED_M_S, TOP_HEADING_RAD_S = 15.0, 1.5
_MAX_PACE_PER_S = 10.0
# A stream gives no warning of what it will ask, so it gets less of the vehicle than a planned path does.
_THRUST_SHARE, _CLIMBING_SHARE, _TURNING_SHARE, _YAW_SHARE, _DRAG_SHARE = 0.65, 0.5, 0.5, 0.25, 0.3
_MAX_LEVEL_M_S2, _MAX_RATE_RAD_S = 6.5, 2.0
_UNANSWERED_M_S = 0.7  # what the reference may gain while the rate loop is still answering
_BRAKING_SHARE, _OVERSHOOT, _SINKING_G = 0.7, 1.1, 0.25
_SAG_M, _LEAST_SHARE = 0.1, 0.5
_SLACK_M, _SLACK_SHARE = 0.04, 0.06
_EASING_M_S2, _EASING_RAD_S, _HEADING_PER_S = 1.5, 1.0, 3.0


@dataclass(frozen=True)
class StreamLimits:
    speed_m_s: Scalar = 0.0
    level_m_s2: Scalar = 0.0
    """Drag included."""
    vertical_m_s2: Scalar = 0.0
    jerk_m_s3: Scalar = 0.0
    snap_m_s4: Scalar = 0.0
    pace_per_s: Scalar = 0.0
    drag_per_s: Scalar = 0.0
    drag_per_m: Scalar = 0.0
    heading_rad_s: Scalar = 0.0
    heading_rad_s2: Scalar = 0.0

    @staticmethod
    def of(airframe: Airframe, link: LinkLimits) -> StreamLimits:
        turning_rad_s2 = min(_TURNING_SHARE * airframe.max_acceleration_rad_s2, link.turning_rad_s2(airframe) / 1.25)
        most_m_s2, snap = most_level_m_s2(airframe), turning_rad_s2 * GRAVITY
        level = min(_THRUST_SHARE * most_m_s2, _MAX_LEVEL_M_S2, _UNANSWERED_M_S / airframe.rate_half_rise_s)
        jerk = min(min(_MAX_RATE_RAD_S, link.rate_rad_s / _OVERSHOOT) * GRAVITY, snap / 12, 4 * level)
        level = min(level, jerk / 3)
        vertical = min(_CLIMBING_SHARE * (math.hypot(most_m_s2, GRAVITY) - GRAVITY), _SINKING_G * GRAVITY, level)
        # Any quicker, and a derivative would be asked to change sooner than the next one's limit lets it.
        pace_per_s = min(2.5 * jerk / level, snap / jerk, _MAX_PACE_PER_S)
        linear, square, drag = airframe.drag_per_s or 0.0, airframe.drag_n_s2_m2 / airframe.mass_kg, _DRAG_SHARE * level
        by_drag_m_s = 2 * drag / (linear + math.sqrt(linear**2 + 4 * square * drag) + TINY)
        return StreamLimits(
            min(by_drag_m_s, TOP_SPEED_M_S, link.speed_m_s / _OVERSHOOT),
            level,
            vertical,
            jerk,
            snap,
            pace_per_s,
            linear,
            square,
            min(TOP_HEADING_RAD_S, link.heading_rate_rad_s),
            _YAW_SHARE * airframe.max_yaw_acceleration_rad_s2,
        )

    @property
    def gains_per_s(self) -> tuple[Scalar, Scalar, Scalar, Scalar]:
        """On the errors in position, velocity, acceleration and jerk."""
        pace = self.pace_per_s
        return pace / 4, pace * (2 / 3), pace * 1.5, pace * 4


@dataclass
class Fence:
    """An upright cylinder, from the floor to one radius above its centre."""

    radius_m: Scalar = UNBOUNDED_M
    floor_m: Scalar = -UNBOUNDED_M
    centre_w: Vec3 = field(default_factory=Vec3)
    has_centre: Flag = False
    has_floor: Flag = True
    """Without these two, each is where the stream starts."""


def check_fence(radius_m: object, floor_m: object) -> None:
    """Either may be None."""
    if not (radius_m is None or (isinstance(radius_m, Real) and MIN_RADIUS_M <= float(radius_m) <= MAX_RADIUS_M)):
        raise InputError(
            f"The radius cannot be {radius_m!r:.60}", f"Give --radius from {MIN_RADIUS_M:g} to {MAX_RADIUS_M:g} m"
        )
    if not (floor_m is None or (isinstance(floor_m, Real) and abs(float(floor_m)) < UNBOUNDED_M)):
        raise InputError(f"The floor cannot be at {floor_m!r:.60}", "Give --floor as a height in metres")


def intrusion_w(fence: Fence, place_w: Vec3) -> Vec3:
    """From the nearest place inside the fence to `place_w`. It is exactly zero inside."""
    level_w = (place_w - fence.centre_w).horizontal()
    x, y, _ = level_w - level_w.limited(fence.radius_m)
    return Vec3(x, y, place_w.z - maximum(minimum(place_w.z, fence.centre_w.z + fence.radius_m), fence.floor_m))


def eased(limits: StreamLimits, sag_m: Scalar) -> StreamLimits:
    """A vehicle that sinks below its reference has run out of thrust, so it is asked for less."""
    share = clip(1 - (sag_m - _SAG_M) / (2 * _SAG_M), _LEAST_SHARE, 1.0)
    return replace(limits, speed_m_s=limits.speed_m_s * share, level_m_s2=limits.level_m_s2 * share)


def _level_m_s2(limits: StreamLimits, speed_m_s: Scalar) -> Scalar:
    drag_m_s2 = (limits.drag_per_s + limits.drag_per_m * speed_m_s) * speed_m_s
    return maximum(limits.level_m_s2 - drag_m_s2, limits.level_m_s2 * (1 - _DRAG_SHARE))


def _effort(limits: StreamLimits, vector_w: Vec3, speed_m_s: Scalar) -> Scalar:
    """The length of `vector_w`, in units of the acceleration that there is in its direction."""
    level = _level_m_s2(limits, speed_m_s)
    return Vec3(vector_w.x / level, vector_w.y / level, vector_w.z / limits.vertical_m_s2).norm()


def braking_s(limits: StreamLimits, setpoint: Setpoint) -> Scalar:
    """The reference can stop within the distance that its velocity covers in this time, and takes twice as long."""
    swing_s = limits.level_m_s2 / limits.jerk_m_s3 + limits.jerk_m_s3 / limits.snap_m_s4
    velocity_w, speed_m_s = setpoint.velocity_w, setpoint.velocity_w.norm()
    soon = _effort(limits, velocity_w + setpoint.acceleration_w * (2 * swing_s), speed_m_s)
    lag_s = 1 / limits.gains_per_s[0] + limits.jerk_m_s3 / limits.snap_m_s4
    return lag_s + maximum(_effort(limits, velocity_w, speed_m_s), soon) / (2 * _BRAKING_SHARE)


def closing_w(limits: StreamLimits, gap_w: Vec3, trailed_m_s: Scalar) -> Vec3:
    """The velocity that closes a gap at the gentle pace of a go-to, or trails a target that moves at `trailed_m_s`.

    However fast that is, the gap bounds it, and leaves room to stop.
    """
    gap_m, easing_m_s2 = gap_w.norm(), minimum(limits.vertical_m_s2, _EASING_M_S2)
    gentle_m_s = minimum(sqrt(easing_m_s2 * gap_m), MAX_SPEED_M_S)
    stoppable_m_s = gap_m / sqrt(maximum(_effort(limits, gap_w, trailed_m_s), TINY))
    # Noise on a place that stands still looks like a slow motion, and must not hurry the vehicle.
    hurried_m_s = gentle_m_s + clip(2 * trailed_m_s - gentle_m_s, 0.0, trailed_m_s)
    most_m_s = minimum(minimum(hurried_m_s, stoppable_m_s), MAX_INFERRED_PER_S)
    return (gap_w * limits.gains_per_s[0]).limited(most_m_s)


def trail_m(limits: StreamLimits, velocity_w: Vec3) -> Scalar:
    """The gap at which `closing_w` keeps pace with a target."""
    speed_m_s = velocity_w.norm()
    return minimum(speed_m_s, MAX_INFERRED_PER_S) * maximum(
        1 / limits.gains_per_s[0], _effort(limits, velocity_w, speed_m_s)
    )


def closing_rad_s(limits: StreamLimits, gap_rad: Scalar, trailed_rad_s: Scalar) -> Scalar:
    """As `closing_w`, for the heading."""
    most_rad_s = minimum(sqrt(limits.heading_rad_s2 * absolute(gap_rad)), _EASING_RAD_S + trailed_rad_s)
    return clip(gap_rad * _HEADING_PER_S, -most_rad_s, most_rad_s)


def trail_rad(limits: StreamLimits, rate_rad_s: Scalar) -> Scalar:
    """As `trail_m`, for the heading."""
    return rate_rad_s * maximum(rate_rad_s / limits.heading_rad_s2, 1 / _HEADING_PER_S)


def keep_inside(limits: StreamLimits, fence: Fence, setpoint: Setpoint, wanted_w: Vec3) -> Vec3:
    """The nearest velocity to `wanted_w` from which the reference could still stop inside the fence."""
    time_s = braking_s(limits, setpoint)
    allowed_w = wanted_w - intrusion_w(fence, setpoint.position_w + wanted_w * time_s) / time_s
    # Once the present velocity is too much, braking comes first: turning along the fence would take its thrust.
    reach_w = setpoint.velocity_w * time_s
    past_m = intrusion_w(fence, setpoint.position_w + reach_w).norm() - intrusion_w(fence, setpoint.position_w).norm()
    freedom = clip(1.5 - past_m / (_SLACK_M + _SLACK_SHARE * reach_w.norm()), 0.0, 1.0)
    return allowed_w.limited(maximum(wanted_w.norm(), MAX_SPEED_M_S)) * freedom


def shape(limits: StreamLimits, setpoint: Setpoint, wanted_w: Vec3, urgency_m_s: Scalar, step_s: Scalar) -> Reference:
    """One step on from `setpoint`, towards the velocity `wanted_w`. With no `urgency_m_s` it accelerates gently."""
    _, velocity_per_s, acceleration_per_s, jerk_per_s = limits.gains_per_s
    velocity_w, acceleration_w, jerk_w = setpoint.velocity_w, setpoint.acceleration_w, setpoint.jerk_w
    speed_m_s = velocity_w.norm()
    most_m_s2 = _EASING_M_S2 + velocity_per_s * maximum(urgency_m_s, maximum(speed_m_s - MAX_SPEED_M_S, 0.0))
    push_w = ((wanted_w - velocity_w) * velocity_per_s).limited(most_m_s2)
    push_w /= maximum(_effort(limits, push_w, speed_m_s), 1.0)
    # With less thrust, as in a descent, the same jerk takes a faster turn of the body.
    lift = clip(1 + (acceleration_w.z + minimum(jerk_w.z, 0.0) * (3 / jerk_per_s)) / GRAVITY, 1 - _SINKING_G, 1.0)
    swing_w = ((push_w - acceleration_w) * acceleration_per_s).limited(limits.jerk_m_s3 * lift)
    snap_w = ((swing_w - jerk_w) * jerk_per_s).limited(limits.snap_m_s4 * lift)
    half_s, third_s = step_s / 2, step_s / 3
    moved_w = (velocity_w + (acceleration_w + (jerk_w + snap_w * (step_s / 4)) * third_s) * half_s) * step_s
    return Reference(
        setpoint.position_w + moved_w,
        velocity_w + (acceleration_w + (jerk_w + snap_w * third_s) * half_s) * step_s,
        acceleration_w + (jerk_w + snap_w * half_s) * step_s,
        jerk_w + snap_w * step_s,
        snap_w,
    )


def shape_turn(limits: StreamLimits, rate_rad_s: Scalar, wanted_rad_s: Scalar, step_s: Scalar) -> Scalar:
    """The next rate of heading, one step towards `wanted_rad_s`."""
    error_rad_s = clip(wanted_rad_s, -limits.heading_rad_s, limits.heading_rad_s) - rate_rad_s
    return rate_rad_s + clip(error_rad_s * (4 * _HEADING_PER_S), -limits.heading_rad_s2, limits.heading_rad_s2) * step_s
