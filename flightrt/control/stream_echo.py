"""Notices, axis by axis, a stream whose velocity is only an echo of the vehicle's own.

What is added to a given velocity to close a gap comes back in an echo, and is added to again, so the vehicle would run
away. A target that really speeds up looks just the same, until the vehicle stops keeping pace: that target then goes
its own way, and an echo does not. So once closing could explain `_MOST_GAIN_M_S`, the given velocity is faded out,
until it outruns any that the vehicle has lately had.

A stream that gives an acceleration other than zero may be a planner's, which starts from the vehicle's own motion on
purpose. It is still obeyed, and closing only adds no more to its speed.
"""

from dataclasses import dataclass, field

from flightrt.control.stream_target import Track
from flightrt.tracing.scalar import Flag, Scalar, absolute, clip, maximum, minimum, negate, sqrt, where
from flightrt.vehicle.geometry import TINY, Vec3

_MOST_GAIN_M_S, _LEAST_GAIN_M_S, _NOISE_M_S = 2.0, 1.0, 0.5
_FADING_M_S2, _CERTAIN_S, _TETHER_M_S = 0.8, 1.0, 0.5
_APART_M_S, _CLEARLY_APART_M_S = 0.15, 0.3
_MISREAD_M_S, _MISREAD_SHARE = 0.15, 0.2
_SMOOTHING_S, _SMOOTHED_SAMPLES = 0.1, 2
_MEMORY_S, _MEMORY_STAGES = 0.25, 3
_UNBOUNDED_M_S = 1e6


@dataclass
class Span:
    low_m_s: Scalar = 0.0
    high_m_s: Scalar = 0.0


@dataclass
class Echo:
    spans: list[Span] = field(default_factory=lambda: [Span() for _ in range(_MEMORY_STAGES)])
    """Of the vehicle's recent velocities. Each widens at once to hold the one before it, and narrows slowly."""
    apart_m_s: Scalar = 0.0
    """How far outside the last span the given velocity is, without its noise."""
    slip_m_s: Scalar = 0.0
    """How much faster the positions move than the given velocity says, likewise."""
    pushed_m_s: Scalar = 0.0
    """The speed that closing would have added to an echo."""
    vouched_m_s: Scalar = 0.0
    """The part of the given speed that closing cannot explain."""
    gained_m_s: Scalar = 0.0
    """The rest of it, with what is being added now."""
    is_suspected: Flag = False
    ceiling_m_s: Scalar = _UNBOUNDED_M_S
    """The most that may be fed forward."""
    fading_m_s: Scalar = _UNBOUNDED_M_S
    """What a suspicion leaves of it."""
    faded_s: Scalar = 0.0
    """For how long that has been nothing."""

    @property
    def is_certain(self) -> Flag:
        return self.faded_s >= _CERTAIN_S


def _apart_m_s(echo: Echo, track: Track, own_m_s: Scalar, step_s: Scalar) -> Scalar:
    """By how much the given velocity is surely above, or else below, any that the vehicle has lately had."""
    inner, share = Span(own_m_s, own_m_s), step_s / _MEMORY_S
    for span in echo.spans:
        span.low_m_s = minimum(inner.low_m_s, span.low_m_s + (inner.low_m_s - span.low_m_s) * share)
        span.high_m_s = maximum(inner.high_m_s, span.high_m_s + (inner.high_m_s - span.high_m_s) * share)
        inner = span
    now_m_s = track.last_velocity - clip(track.last_velocity, inner.low_m_s, inner.high_m_s)
    fresh = step_s / (_SMOOTHING_S + _SMOOTHED_SAMPLES * track.period_s)
    echo.apart_m_s += (now_m_s - echo.apart_m_s) * fresh
    echo.slip_m_s += (track.last_surprise / maximum(track.period_s, step_s + TINY) - echo.slip_m_s) * fresh
    return clip(echo.apart_m_s, minimum(now_m_s, 0.0), maximum(now_m_s, 0.0))


def _attribute(echo: Echo, track: Track, push_m_s2: Scalar, may_echo: Flag, step_s: Scalar) -> None:
    """A push comes back late, so some is kept beyond what has come back so far."""
    speed_m_s = absolute(track.last_velocity)
    most_m_s = speed_m_s - echo.vouched_m_s + _NOISE_M_S + maximum(push_m_s2, 0.0) * (_MEMORY_S * _MEMORY_STAGES)
    echo.pushed_m_s = where(may_echo, maximum(minimum(echo.pushed_m_s + push_m_s2 * step_s, most_m_s), 0.0), 0.0)
    echo.vouched_m_s = clip(echo.vouched_m_s, speed_m_s - echo.pushed_m_s, speed_m_s)


def judge_echoes(
    echoes: list[Echo],
    tracks: list[Track],
    own_w: Vec3,
    closing_w: Vec3,
    velocity_per_s: Scalar,
    is_at_rest: Flag,
    step_s: Scalar,
) -> Vec3:
    """Sets each ceiling, and gives as much of `closing_w` as may be added to the velocity."""
    gained_w, allowed = Vec3(*(echo.gained_m_s for echo in echoes)), []
    for echo, track, own_m_s, closing_m_s in zip(echoes, tracks, own_w, closing_w, strict=True):
        speed_m_s, way = absolute(track.last_velocity), where(track.last_velocity < 0, -1.0, 1.0)
        faster_m_s, push_m_s = _apart_m_s(echo, track, own_m_s, step_s) * way, closing_m_s * way
        # A sensor that reads high gives an echo that is a little faster than the vehicle, but the positions belie it.
        belied_m_s = clip(-echo.slip_m_s * way, 0.0, _MISREAD_M_S + _MISREAD_SHARE * speed_m_s)
        # Until there is a suspicion, a true target loses nothing by waiting, so the evidence is held clear of noise.
        may_echo = faster_m_s - belied_m_s <= where(echo.is_suspected, _APART_M_S, _CLEARLY_APART_M_S)
        may_echo &= track.has_position & track.has_velocity & (track.is_live | negate(is_at_rest))
        _attribute(echo, track, push_m_s * velocity_per_s, may_echo, step_s)

        # The axes share one allowance, but one that has gained little is not held to account for the others.
        left = _MOST_GAIN_M_S**2 - gained_w.dot(gained_w) + echo.gained_m_s * echo.gained_m_s
        gain_m_s = speed_m_s - echo.vouched_m_s
        spare_m_s = sqrt(maximum(left, _LEAST_GAIN_M_S**2)) - gain_m_s
        echo.gained_m_s = where(may_echo, maximum(gain_m_s + minimum(push_m_s, maximum(spare_m_s, 0.0)), 0.0), 0.0)

        # A velocity that is slower than the vehicle's vouches for nothing, since an echo through a filter can be.
        is_suspected = (push_m_s > spare_m_s) | (echo.is_suspected & (faster_m_s >= -_APART_M_S))
        is_planned = track.has_acceleration & (absolute(track.acceleration) > 0)
        fading_m_s = where(echo.is_suspected, maximum(echo.fading_m_s - _FADING_M_S2 * step_s, 0.0), speed_m_s)
        echo.is_suspected = is_suspected & may_echo & negate(is_planned)
        echo.fading_m_s = where(echo.is_suspected, fading_m_s, _UNBOUNDED_M_S)
        echo.faded_s = where(echo.fading_m_s > 0, 0.0, minimum(echo.faded_s + step_s, _CERTAIN_S))
        # Nor may a velocity lead far away from a place that does not move with it.
        is_astray = track.has_position & (push_m_s < 0) & (-echo.slip_m_s * way > maximum(speed_m_s / 2, _NOISE_M_S))
        tethered_m_s = where(is_astray, speed_m_s * maximum(1 + push_m_s / _TETHER_M_S, 0.0), _UNBOUNDED_M_S)
        echo.ceiling_m_s = minimum(echo.fading_m_s, tethered_m_s)
        allowed.append(where(is_planned, minimum(push_m_s, spare_m_s) * way, closing_m_s))
    return Vec3(*allowed)
