"""Where a stream's target is between its set-points, and how it moves.

What a set-point leaves out is estimated from those before it, by a critically damped fading-memory filter (Morrison,
Introduction to Sequential Smoothing and Prediction). Its gains follow the time since the last sample, so it needs no
steady rate. A set-point that only repeats the last is no sample: a loop may pass on a slower source's at every step.

Positions alone give a velocity and no more. Positions with velocities give an acceleration and a jerk, which trail a
curve that turns quickly. So each axis also learns how fast it swings, and predicts by that.
"""

from dataclasses import dataclass

from flightrt.control.stream_request import Part
from flightrt.tracing.functions import expm1
from flightrt.tracing.scalar import Flag, Scalar, absolute, clip, equal, maximum, minimum, negate, where

TIMEOUT_S = 0.5
"""The longest that a set-point's motion is carried on."""
MIN_TIMEOUT_S = 0.15
MAX_INFERRED_PER_S = 5.0
"""The fastest that positions alone are taken to move."""
JUMP = 0.25
"""In metres or radians: how far a set-point may be from where the last ones lead, beyond what its timing explains."""
_FILTER_RAD_S, _GIVEN_FILTER_RAD_S = 9.0, 10.0
_SWING_MEMORY_S, _MAX_SWING_RAD_S, _LEAST_SWING = 0.7, 3.5, 0.01
_RHYTHM_SHARE, _MAX_LATE_S = 0.1, 0.03
_SETTLED_S, _MOVING_PER_S, _MIN_GAP_S = 0.4, 0.1, 1e-3


@dataclass
class Track:
    """Along one axis, or about the vertical."""

    has_position: Flag = False
    """Otherwise it is steered by velocity."""
    has_velocity: Flag = False
    """Otherwise its motion is inferred from its positions."""
    has_acceleration: Flag = False
    position: Scalar = 0.0
    velocity: Scalar = 0.0
    acceleration: Scalar = 0.0
    jerk: Scalar = 0.0
    jerk_by_velocity: Scalar = 0.0
    velocity_squared: Scalar = 0.0
    """These two are recent means. In a swing, their ratio is minus the square of its angular frequency."""
    residual: Scalar = 0.0
    """From the filtered position to the one that was asked for."""
    last_position: Scalar = 0.0
    last_velocity: Scalar = 0.0
    last_surprise: Scalar = 0.0
    """How far the last position was from where those before it led."""
    age_s: Scalar = 2 * TIMEOUT_S
    """These three are of the last sample."""
    gap_s: Scalar = 0.0
    period_s: Scalar = 0.0
    """About the longest time between recent samples, and the mean."""
    late_s: Scalar = 0.0
    """How far behind that rhythm the last one came."""
    settled_s: Scalar = 0.0
    """For how long the velocity has been known."""
    is_live: Flag = False


@dataclass
class Sample:
    position: Part
    velocity: Part
    acceleration: Part


def snap(track: Track) -> Scalar:
    ratio = track.jerk_by_velocity / maximum(track.velocity_squared, _LEAST_SWING)
    return track.acceleration * clip(ratio, -(_MAX_SWING_RAD_S**2), 0.0)


def coast(track: Track, dt_s: Scalar) -> Flag:
    """Carry the motion on, or end it if the next sample is overdue. True on the tick that ends a real motion."""
    dt_s = minimum(dt_s, 2 * TIMEOUT_S)
    track.age_s = minimum(track.age_s + dt_s, 2 * TIMEOUT_S)
    timeout_s = where(track.has_position, clip(2.5 * track.gap_s + 0.05, MIN_TIMEOUT_S, TIMEOUT_S), TIMEOUT_S)
    was_moving = track.is_live & (absolute(track.velocity) > _MOVING_PER_S) & (track.settled_s >= _SETTLED_S)
    track.is_live = is_live = track.is_live & (track.age_s <= timeout_s)
    share, jerk = dt_s / (dt_s + _SWING_MEMORY_S), track.jerk + snap(track) * dt_s
    track.jerk_by_velocity += (track.jerk * track.velocity - track.jerk_by_velocity) * share
    track.velocity_squared += (track.velocity * track.velocity - track.velocity_squared) * share
    moved = (track.velocity + (track.acceleration / 2 + track.jerk * (dt_s / 6)) * dt_s) * dt_s
    track.position = where(is_live, track.position + moved, track.last_position)
    track.velocity = where(is_live, track.velocity + (track.acceleration + track.jerk * (dt_s / 2)) * dt_s, 0.0)
    track.acceleration = where(is_live, track.acceleration + (track.jerk + jerk) * (dt_s / 2), 0.0)
    track.jerk, track.residual = where(is_live, jerk, 0.0), where(is_live, track.residual, 0.0)
    return was_moving & negate(is_live)


def take_sample(track: Track, sample: Sample, is_new: Flag, stands_alone: Flag, silent_s: Scalar) -> Flag:
    """True if it jumped. One that `stands_alone` says nothing of motion. `silent_s` is since the last set-point."""
    position, velocity, acceleration = sample.position.value, sample.velocity.value, sample.acceleration.value
    has_position, has_velocity = sample.position.is_given > 0, sample.velocity.is_given > 0
    has_acceleration = sample.acceleration.is_given > 0
    is_comparable = has_position & track.has_position & negate(stands_alone)
    # A place that stands still has no new velocity but zero.
    is_repeat = is_comparable & equal(position, track.last_position)
    is_repeat &= equal(velocity, track.last_velocity) | (absolute(velocity) > 0)
    is_sample = is_new & negate(is_repeat)

    gap_s, surprise = maximum(where(track.is_live, track.age_s, silent_s), _MIN_GAP_S), position - track.position
    is_settled = track.is_live & (track.settled_s >= _SETTLED_S)
    excess = absolute(surprise) - JUMP - maximum(absolute(track.velocity), absolute(velocity)) * gap_s
    has_jumped = excess > where(is_settled, 0.0, MAX_INFERRED_PER_S) * gap_s
    # The filter is slow to take a corner, but a step that a real speed explains is no jump.
    has_jumped &= has_velocity | (absolute(position - track.last_position) > MAX_INFERRED_PER_S * gap_s)
    # A corner surprises to one side only. Two sources that take turns surprise to each side in turn.
    has_flipped = (surprise * track.last_surprise < 0) & (absolute(track.last_surprise) > JUMP) & (excess > 0)
    has_jumped = is_sample & is_comparable & (has_jumped | (has_flipped & track.is_live))
    goes_on = is_comparable & track.is_live & negate(has_jumped)

    # A sample that is off the rhythm may have been held up on its way. What that would explain is no news of motion.
    period_s = where(track.settled_s > 0, track.period_s + (gap_s - track.period_s) * _RHYTHM_SHARE, gap_s)
    late_s = clip(track.late_s * (1 - 2 * _RHYTHM_SHARE) + gap_s - period_s, -_MAX_LATE_S, _MAX_LATE_S)
    missed = where(goes_on, track.velocity * late_s, 0.0)
    excused = clip(-surprise, minimum(missed, 0.0), maximum(missed, 0.0))
    surprise += excused

    # A velocity or an acceleration that is given is taken as it is, and its change is what the filter measures.
    fresh = -expm1(gap_s * where(has_velocity, -_GIVEN_FILTER_RAD_S, -_FILTER_RAD_S))
    kept, per_s = 1 - fresh, fresh / gap_s
    residual = where(goes_on & negate(has_velocity), surprise * kept * kept, 0.0)
    inferred = track.velocity + surprise * per_s * fresh
    inferred = where(goes_on, clip(inferred, -MAX_INFERRED_PER_S, MAX_INFERRED_PER_S), 0.0)
    by_velocity, is_curved = (velocity - track.velocity) * per_s, goes_on & has_velocity & track.has_velocity
    more_jerk = where(has_acceleration, acceleration - track.acceleration, by_velocity) * per_s

    def update(value: Scalar, otherwise: Scalar) -> Scalar:
        return where(is_sample, value, otherwise)

    def update_flag(flag: Flag, otherwise: Flag) -> Flag:
        return (is_sample & flag) | (negate(is_sample) & otherwise)

    estimated = where(is_curved, track.acceleration + by_velocity * (1 + kept), 0.0)
    track.position, track.residual = (
        update(position + excused - residual, track.position),
        update(residual, track.residual),
    )
    track.velocity = update(where(has_velocity, velocity, inferred), track.velocity)
    track.acceleration = update(where(has_acceleration, acceleration, estimated), track.acceleration)
    track.jerk = update(where(is_curved, track.jerk + more_jerk, 0.0), track.jerk)
    track.last_position = update(position, track.last_position)
    track.last_velocity = update(velocity, track.last_velocity)
    track.last_surprise = update(where(is_comparable, surprise, 0.0), track.last_surprise)
    track.period_s = update(where(goes_on, period_s, track.period_s), track.period_s)
    track.late_s = update(where(goes_on, late_s, 0.0), track.late_s)
    usual_s = maximum(gap_s, track.gap_s + (gap_s - track.gap_s) * _RHYTHM_SHARE)
    track.gap_s = update(where(goes_on, usual_s, TIMEOUT_S / 2.5), track.gap_s)
    settled_s = where(goes_on, minimum(track.settled_s + gap_s, _SETTLED_S), 0.0)
    track.settled_s = update(where(has_velocity, _SETTLED_S, settled_s), track.settled_s)
    track.age_s, track.is_live = update(0.0, track.age_s), track.is_live | is_sample
    track.has_position, track.has_velocity, track.has_acceleration = (
        update_flag(has_position, track.has_position),
        update_flag(has_velocity, track.has_velocity),
        update_flag(has_acceleration, track.has_acceleration),
    )
    return has_jumped
