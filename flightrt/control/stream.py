"""The producer of references from streamed set-points.

On each tick `listen` takes in any new set-point and judges the stream, and `follow_stream` moves the reference on.

Only a velocity that is given is fed forward. Positions alone are trailed, since they may be computed from the
vehicle's own, and nothing in them tells so. Their motion would then be the vehicle's, and feeding it forward would
cancel all damping. For the same reason, only an acceleration that is given may add speed, and a given
velocity is dropped if it turns out to be the vehicle's own.
"""

from dataclasses import dataclass, field, replace
from functools import reduce
from operator import or_

from flightrt.control.estimator import Estimate
from flightrt.control.reference import AHEAD_S, Reference, extrapolate
from flightrt.control.route import MAX_SPEED_M_S, MAX_START_SPEED_M_S, Progress, may_move, take_turn
from flightrt.control.screening import is_bounded, is_real_velocity
from flightrt.control.setpoint import MAX_STEP_S, Setpoint, standing
from flightrt.control.stream_echo import Echo, judge_echoes
from flightrt.control.stream_request import AXES, Part, Request, StreamFault
from flightrt.control.stream_shaping import (
    Fence,
    StreamLimits,
    braking_s,
    closing_rad_s,
    closing_w,
    eased,
    intrusion_w,
    keep_inside,
    shape,
    shape_turn,
    trail_m,
    trail_rad,
)
from flightrt.control.stream_target import TIMEOUT_S, Sample, Track, coast, snap, take_sample
from flightrt.tracing.records import choose
from flightrt.tracing.scalar import Flag, Scalar, absolute, clip, equal, maximum, minimum, negate, sqrt, where
from flightrt.vehicle.geometry import TINY, Quat, Vec3, heading_rad, wrapped

_DOUBT_S = 0.5  # a stream that went wrong must be sound for this long, and no fault is told for less
_LAG_M, _LAG_RAD, _LAG_S = 0.3, 0.3, 2.0
_NEAR_M, _OUTSIDE_M, _BEHIND_M = 0.25, 0.05, 0.6
_RESTING_M_S, _RESTING_M_S2, _RESTING_RAD_S = 0.05, 0.3, 0.05
_GLANCE_S = 0.05


@dataclass
class StreamStatus:
    fault: Scalar = StreamFault.NONE
    is_at_rest: Flag = True
    stopping_s: Scalar = 0.0
    """At most how long the reference would take to come to rest."""


@dataclass
class Stream:
    limits: StreamLimits = field(default_factory=StreamLimits)
    fence: Fence = field(default_factory=Fence)
    origin_w: Vec3 = field(default_factory=Vec3)
    """Where the set-points' frame has its origin."""
    tracks: list[Track] = field(default_factory=lambda: [Track() for _ in range(AXES)])
    echoes: list[Echo] = field(default_factory=lambda: [Echo() for _ in Vec3()])
    silent_s: Scalar = 2 * TIMEOUT_S
    heard_s: Scalar = 0.0
    """For how long set-points had been coming without a break, at the last one."""
    void: Scalar = 0.0
    """The fault for which no set-point is in force, until the next good one."""
    braking: Scalar = 0.0
    """The fault for which the reference must come to rest before it goes on."""
    doubt_s: Scalar = 0.0
    since_jump_s: Scalar = _DOUBT_S
    lagging_s: Scalar = 0.0
    telling_s: Scalar = 0.0
    status: StreamStatus = field(default_factory=StreamStatus)


def aimed_at(place_w: Vec3) -> list[Track]:
    """The tracks of a stream that goes to `place_w` until its first set-point."""
    return [*(Track(has_position=True, position=part, last_position=part) for part in place_w), Track()]


def _vector(parts: list[Part]) -> Vec3:
    return Vec3(*(part.value for part in parts[:3]))


def _samples(request: Request, origin_w: Vec3, estimate: Estimate) -> list[Sample]:
    """The request in the world's frame, for each axis."""
    turn = choose(request.is_turned > 0, estimate.rotation.attitude.heading(), Quat())
    origin_w = choose(request.is_offset > 0, estimate.translation.position_w, origin_w)

    def turned(parts: list[Part], shift_w: Vec3, shift_rad: Scalar) -> list[Part]:
        values = *(turn.rotate(_vector(parts)) + shift_w), parts[3].value + shift_rad
        # Forward and sideways each have a share in both level axes of the world. One that is left out is zero.
        either = maximum(parts[0].is_given, parts[1].is_given) * request.is_turned
        given = *(maximum(part.is_given, either) for part in parts[:2]), *(part.is_given for part in parts[2:])
        return list(map(Part, given, values, strict=True))

    rates = (turned(parts, Vec3(), 0.0) for parts in (request.velocity, request.acceleration))
    return list(map(Sample, turned(request.position, origin_w, heading_rad(turn)), *rates, strict=True))


def listen(stream: Stream, request: Request, estimate: Estimate, dt_s: Scalar) -> None:
    """A set-point waits until there is a state, since it may count from the vehicle."""
    is_new = (request.is_new > 0) & estimate.has_translation & estimate.has_rotation
    request.is_new = where(is_new, 0.0, request.is_new)
    is_real = is_bounded(request) & is_real_velocity(_vector(request.velocity))
    is_real &= is_real_velocity(_vector(request.acceleration))
    fault = where(is_real, request.fault, float(StreamFault.INVALID))
    is_good, is_bad = is_new & equal(fault, 0.0), is_new & (fault > 0)

    silent_s = minimum(stream.silent_s + dt_s, 2 * TIMEOUT_S)
    is_flowing, has_stopped, has_jumped = silent_s <= TIMEOUT_S, False, False
    *level, heading = stream.tracks
    for track in stream.tracks:
        has_stopped |= coast(track, dt_s) & (silent_s >= track.age_s)  # type: ignore[assignment]
    *samples, facing = _samples(request, stream.origin_w, estimate)
    for track, sample in zip(level, samples, strict=True):
        has_jumped |= take_sample(track, sample, is_good, request.is_offset > 0, silent_s)  # type: ignore[assignment]
    nearest_rad = facing.position.value - wrapped(facing.position.value - heading.position)
    heading.position = where(is_good, nearest_rad, heading.position)
    take_sample(heading, facing, is_good, request.is_turned > 0, silent_s)  # a new heading is simply turned to
    has_jumped &= is_flowing  # type: ignore[assignment]

    stream.heard_s = where(
        is_new, where(is_flowing, minimum(stream.heard_s + silent_s, TIMEOUT_S), 0.0), stream.heard_s
    )
    stream.silent_s = where(is_new, 0.0, silent_s)
    void = where(has_stopped, maximum(stream.void, float(StreamFault.SILENT)), stream.void)
    stream.void = where(is_new, fault, void)

    # From rest, one jump is just the next place to go to.
    is_doubtful = is_bad | (has_jumped & (negate(stream.status.is_at_rest) | (stream.since_jump_s < _DOUBT_S)))
    stream.since_jump_s = where(has_jumped, 0.0, minimum(stream.since_jump_s + dt_s, _DOUBT_S))
    stream.doubt_s = where(is_doubtful, _DOUBT_S, maximum(stream.doubt_s - dt_s, 0.0))
    braking = where(stream.status.is_at_rest & (stream.doubt_s <= 0), 0.0, stream.braking)
    stream.braking = where(is_bad, fault, where(is_doubtful, float(StreamFault.JUMPED), braking))


def follow_stream(
    stream: Stream,
    halted: Flag,
    progress: Progress,
    estimate: Estimate,
    setpoint: Setpoint,
    dt_s: Scalar,
    ahead_s: tuple[float, ...] = AHEAD_S,
) -> Reference:
    fence, step_s = stream.fence, minimum(dt_s, MAX_STEP_S)
    is_moving = may_move(progress, estimate, setpoint)
    here_w = choose(is_moving, setpoint.position_w, estimate.translation.position_w)
    limits = eased(stream.limits, here_w.z - estimate.translation.position_w.z)
    fence.centre_w = choose(fence.has_centre, fence.centre_w, here_w)
    fence.floor_m = where(fence.has_floor, fence.floor_m, here_w.z)
    fence.has_centre, fence.has_floor = fence.has_centre | is_moving, fence.has_floor | is_moving

    *tracks, heading = stream.tracks
    position_w, velocity_w, acceleration_w, jerk_w, residual_w = (
        Vec3(*(getattr(track, name) for track in tracks))
        for name in ("position", "velocity", "acceleration", "jerk", "residual")
    )

    def placed(place_w: Vec3, otherwise_w: Vec3) -> Vec3:
        return Vec3(*map(where, (track.has_position for track in tracks), place_w, otherwise_w, strict=True))

    def led(motion_w: Vec3) -> Vec3:
        return Vec3(*map(where, (track.has_velocity for track in tracks), motion_w, Vec3(), strict=True))

    # The target is a step further on than the set-point, and its higher derivatives go in as a lead on its velocity.
    target_w = placed(position_w - velocity_w * step_s, here_w)
    _, velocity_per_s, acceleration_per_s, jerk_per_s = limits.gains_per_s
    swing_w = jerk_w + Vec3(*map(snap, tracks)) / jerk_per_s
    lead_w = velocity_w + (acceleration_w + swing_w / acceleration_per_s) / velocity_per_s - acceleration_w * step_s
    lead_w = _no_faster(tracks, lead_w, acceleration_w / velocity_per_s)
    ceilings_w = Vec3(*(echo.ceiling_m_s for echo in stream.echoes))
    lead_w = lead_w.clipped(ceilings_w)
    outside_w = intrusion_w(fence, target_w)
    lead_w -= placed((intrusion_w(fence, target_w + lead_w * _GLANCE_S) - outside_w) / _GLANCE_S, Vec3())
    gap_w = target_w - outside_w - here_w
    inferred_w = velocity_w - led(velocity_w)
    receding_m_s = maximum(inferred_w.dot(gap_w) / maximum(gap_w.norm(), TINY), 0.0)
    catching_w, own_w = closing_w(limits, gap_w, receding_m_s), estimate.translation.velocity_w
    is_at_rest = stream.status.is_at_rest
    catching_w = judge_echoes(stream.echoes, tracks, own_w, catching_w, velocity_per_s, is_at_rest, step_s)
    onward_w = led(lead_w) + catching_w

    # A stream that has only stopped is still taken to its last place, if that is near.
    is_void = (stream.void > 0) & negate(equal(stream.void, StreamFault.SILENT) & (gap_w.norm() < _NEAR_M))
    is_stopping = halted | is_void | (stream.braking > 0)
    keeping_up = clip(2 - (estimate.now.position_w - here_w).norm() / _BEHIND_M, 0.0, 1.0)
    wanted_w = choose(is_stopping, Vec3(), onward_w.limited(limits.speed_m_s) * keeping_up)
    allowed_w = choose(halted, Vec3(), keep_inside(limits, fence, setpoint, wanted_w))
    reference = shape(limits, setpoint, allowed_w, where(is_stopping, limits.speed_m_s, lead_w.norm()), step_s)
    start = Reference(here_w, estimate.translation.velocity_w.limited(MAX_START_SPEED_M_S))
    reference = choose(is_moving, reference, start)

    held = take_turn(progress, standing(setpoint, estimate).heading, setpoint.placed)
    gap_rad = where(heading.has_position, wrapped(heading.position - heading_rad(held)), 0.0)
    given_rad_s = where(heading.has_velocity, heading.velocity, 0.0)
    inferred_rad_s = absolute(heading.velocity - given_rad_s)
    turning_rad_s = given_rad_s + closing_rad_s(limits, gap_rad, inferred_rad_s)
    turning_rad_s = where(is_stopping | negate(is_moving), 0.0, turning_rad_s)
    rate_rad_s = shape_turn(limits, setpoint.heading_rate_rad_s, turning_rad_s, step_s)

    is_fenced = (outside_w.norm() > _OUTSIDE_M) | ((allowed_w - wanted_w).norm() > 0.1 + 0.1 * wanted_w.norm())
    lag_m = gap_w.norm() - trail_m(limits, inferred_w.limited(setpoint.velocity_w.norm()))
    lag_rad = absolute(gap_rad) - trail_rad(limits, minimum(inferred_rad_s, absolute(rate_rad_s)))
    # A target that is slower than a go-to will be caught, however far off it is.
    is_lagging = (placed(velocity_w, Vec3()).norm() > MAX_SPEED_M_S) & (lag_m > _LAG_M)
    is_lagging |= (velocity_w.norm() > _RESTING_M_S) & (keeping_up < 1)
    is_lagging |= (absolute(heading.velocity) > _RESTING_RAD_S) & (lag_rad > _LAG_RAD)
    is_lagging |= (velocity_w.norm() > 1.1 * limits.speed_m_s) | (
        absolute(heading.velocity) > 1.1 * limits.heading_rad_s
    )
    _tell(stream, is_fenced & is_moving & negate(is_stopping), is_lagging & negate(is_stopping), step_s)
    stream.status.stopping_s = 2 * braking_s(limits, setpoint) + absolute(rate_rad_s) / limits.heading_rad_s2
    stream.status.is_at_rest = (
        (reference.velocity_w.norm() < _RESTING_M_S)
        & (reference.acceleration_w.norm() < _RESTING_M_S2)
        & (absolute(rate_rad_s) < _RESTING_RAD_S)
    )
    return replace(
        reference,
        heading=(held * Quat(1.0, 0.0, 0.0, (setpoint.heading_rate_rad_s + rate_rad_s) * (step_s / 4))).normalized(),
        heading_rate_rad_s=rate_rad_s,
        goal_w=choose(halted, reference.position_w, placed(position_w + residual_w, reference.position_w)),
        ahead_w=_ahead_w(limits, reference, choose(is_stopping, Vec3(), led(jerk_w)), ahead_s),
    )


def _no_faster(tracks: list[Track], lead_w: Vec3, turn_w: Vec3) -> Vec3:
    """An acceleration that is only inferred may turn or slow the velocity that was given, but not add to its speed.

    Even half of it can make a stream that is computed from the vehicle's own motion run away.
    The lead of a steady turn is longer than its velocity, as if by a third of `turn_w` at a right angle.
    """

    def guessed(motion_w: Vec3) -> Vec3:
        is_guessed = (track.has_position & track.has_velocity & negate(track.has_acceleration) for track in tracks)
        return Vec3(*map(where, is_guessed, motion_w, Vec3(), strict=True))

    guess_w, slack_w = guessed(lead_w), guessed(turn_w) / 3
    given_w = guessed(Vec3(*(track.last_velocity for track in tracks)))
    return lead_w - guess_w + guess_w.limited(sqrt(given_w.dot(given_w) + slack_w.dot(slack_w)))


def _ahead_w(limits: StreamLimits, reference: Reference, target_jerk_w: Vec3, ahead_s: tuple[float, ...]) -> list[Vec3]:
    """The reference's own jerk is mostly a brief correction, so only as much as the target shares is carried on."""
    jerk_w = target_jerk_w.limited(minimum(reference.jerk_w.norm(), limits.jerk_m_s3))
    return extrapolate(replace(reference, jerk_w=jerk_w), ahead_s)


def _tell(stream: Stream, is_fenced: Flag, is_lagging: Flag, step_s: Scalar) -> None:
    """Put the gravest fault in the status. Catching up with a stream that has just begun is none."""
    stream.lagging_s = clip(stream.lagging_s + where(is_lagging, step_s, -step_s), 0.0, _LAG_S + _DOUBT_S)
    fault = maximum(stream.void, stream.braking)
    for applies, kind in (
        (stream.lagging_s > _LAG_S, StreamFault.LAGGING),
        (reduce(or_, (echo.is_certain for echo in stream.echoes)), StreamFault.ECHOED),
        (is_fenced, StreamFault.FENCED),
        ((stream.silent_s > TIMEOUT_S) & (stream.heard_s >= TIMEOUT_S), StreamFault.SILENT),
        (stream.since_jump_s <= 0, StreamFault.JUMPED),
    ):
        fault = where(applies, maximum(fault, float(kind)), fault)
    told = stream.status.fault
    stream.telling_s = where(fault >= told, _DOUBT_S, stream.telling_s - step_s)
    stream.status.fault = where((fault >= told) | (stream.telling_s <= 0), fault, told)
