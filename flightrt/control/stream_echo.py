"""Notices a stream whose velocity is only an echo of the vehicle's own.

What is added to a given velocity to close a gap comes back in an echo, and is added to again, so the vehicle would run
away. A target that really speeds up looks just the same, until the vehicle stops keeping pace: that target then goes
its own way, and an echo does not. So once closing could explain `_MOST_GAIN_M_S`, the given velocity is faded out,
until it is one that the vehicle has not lately had.
"""

from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import reduce
from operator import or_

from flightrt.control.stream_target import Track
from flightrt.tracing.scalar import Flag, Scalar, clip, maximum, minimum, where
from flightrt.vehicle.geometry import TINY, Vec3

_MOST_GAIN_M_S, _FADING_M_S2, _CERTAIN_S = 2.0, 0.8, 1.0
_APART_M_S, _CLEARLY_APART_M_S = 0.15, 0.3
_SMOOTHING_S, _SMOOTHED_SAMPLES = 0.1, 2
_MEMORY_S, _MEMORY_STAGES = 0.25, 3
_UNBOUNDED_M_S = 1e6


@dataclass
class Span:
    """The velocities between these two, axis by axis."""

    low_w: Vec3 = field(default_factory=Vec3)
    high_w: Vec3 = field(default_factory=Vec3)


@dataclass
class Echo:
    is_suspected: Flag = False
    ceiling_m_s: Scalar = _UNBOUNDED_M_S
    """The most that may be fed forward."""
    faded_s: Scalar = 0.0
    """For how long that has been nothing."""
    pushed_m_s: Scalar = 0.0
    """The speed that closing would have added to an echo."""
    vouched_m_s: Scalar = 0.0
    """The part of the given speed that closing cannot explain."""
    spans: list[Span] = field(default_factory=lambda: [Span() for _ in range(_MEMORY_STAGES)])
    """Each widens at once to hold the one before it, and narrows slowly. The last holds an echo of up to 0.4 s ago."""
    apart_w: Vec3 = field(default_factory=Vec3)
    """How far outside that the given velocity is, without its noise."""

    @property
    def is_certain(self) -> Flag:
        return self.faded_s >= _CERTAIN_S


def _remember(spans: list[Span], own_w: Vec3, step_s: Scalar) -> Span:
    inner, share = Span(own_w, own_w), step_s / _MEMORY_S
    for span in spans:
        span.low_w = Vec3(*map(minimum, inner.low_w, span.low_w + (inner.low_w - span.low_w) * share, strict=True))
        span.high_w = Vec3(*map(maximum, inner.high_w, span.high_w + (inner.high_w - span.high_w) * share, strict=True))
        inner = span
    return inner


def judge_echo(
    echo: Echo, tracks: list[Track], own_w: Vec3, closing_w: Vec3, velocity_per_s: Scalar, step_s: Scalar
) -> None:
    """Only the axes that have both a position and a velocity count."""
    counts = [track.has_position & track.has_velocity & track.is_live for track in tracks]

    def counted(parts: Iterable[Scalar]) -> Vec3:
        return Vec3(*map(where, counts, parts, Vec3(), strict=True))

    given_w, lately = counted(track.last_velocity for track in tracks), _remember(echo.spans, own_w, step_s)
    apart_w = counted(given_w - Vec3(*map(clip, given_w, lately.low_w, lately.high_w, strict=True)))
    smoothing_s = _SMOOTHING_S + _SMOOTHED_SAMPLES * reduce(maximum, counted(track.period_s for track in tracks))
    echo.apart_w += (apart_w - echo.apart_w) * (step_s / smoothing_s)
    # Until there is a suspicion, a true target loses nothing by waiting, so the evidence may be held clear of noise.
    near_m_s = where(echo.is_suspected, _APART_M_S, _CLEARLY_APART_M_S)
    may_echo = reduce(or_, counts) & (minimum(echo.apart_w.norm(), apart_w.norm()) <= near_m_s)

    given_m_s = given_w.norm()
    closing_m_s = closing_w.dot(given_w) / maximum(given_m_s, TINY)
    # A push comes back late, so it is kept beyond what has come back so far.
    most_m_s = given_m_s - echo.vouched_m_s + _MOST_GAIN_M_S
    pushed_m_s = maximum(minimum(echo.pushed_m_s + closing_m_s * velocity_per_s * step_s, most_m_s), 0.0)
    echo.pushed_m_s = where(may_echo, pushed_m_s, 0.0)
    echo.vouched_m_s = clip(echo.vouched_m_s, given_m_s - echo.pushed_m_s, given_m_s)

    ceiling_m_s = where(echo.is_suspected, maximum(echo.ceiling_m_s - _FADING_M_S2 * step_s, 0.0), given_m_s)
    has_gained = given_m_s + closing_m_s - echo.vouched_m_s > _MOST_GAIN_M_S
    echo.is_suspected = may_echo & (echo.is_suspected | has_gained)
    echo.ceiling_m_s = where(echo.is_suspected, ceiling_m_s, _UNBOUNDED_M_S)
    echo.faded_s = where(echo.ceiling_m_s > 0, 0.0, minimum(echo.faded_s + step_s, _CERTAIN_S))
