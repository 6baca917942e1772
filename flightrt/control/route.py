"""A route as the flight law holds it, and the figure-eight as a motion in time."""

import math
from dataclasses import dataclass

from flightrt.tracing.scalar import Flag, Scalar, clip, negate, where
from flightrt.vehicle.geometry import GRAVITY, Vec3

RAMP_S = 2.0
"""How long a figure takes to come up to speed, or to rest."""
MIN_PERIOD_S, MAX_SIZE_M = 2.0, 100.0
_PEAK_ACCELERATION = 17 / 16 * math.tau**2  # in sizes per period squared


@dataclass(frozen=True)
class Route:
    """The default is a plain hover at the target."""

    followed: Flag = False
    """The way there counts too: the set-point is the goal, and its acceleration is fed forward."""
    size_m: Scalar = 0.0
    """From end to end of a level figure-eight around the target. It lies along x, and is half as wide."""
    period_s: Scalar = 0.0
    halted: Flag = False
    """Come to rest on the route, and stay there."""


@dataclass
class Lap:
    cosine: Scalar = 1.0
    sine: Scalar = 0.0
    """Of the angle round the figure. Turning the pair costs less than finding either anew."""
    ramp: Scalar = 0.0
    """From 0 at rest to 1 at full speed."""


@dataclass(frozen=True)
class Sweep:
    """A figure's motion at one moment."""

    offset_w: Vec3
    velocity_w: Vec3
    acceleration_w: Vec3
    jerk_w: Vec3
    """Without the ramp's share, which has steps."""


def _is_figure(route: Route) -> Flag:
    """One that takes over 1 g counts as none."""
    return (
        (route.size_m > 0)
        & (route.size_m <= MAX_SIZE_M)
        & (route.period_s >= MIN_PERIOD_S)
        & (route.size_m * (_PEAK_ACCELERATION / GRAVITY) <= route.period_s * route.period_s)
    )


def _half_m(route: Route) -> Scalar:
    return where(_is_figure(route), route.size_m / 2, 0.0)


def lap_offset_w(lap: Lap, route: Route) -> Vec3:
    """From the target to where `lap` has got to. The figure is Gerono's lemniscate, (sin a, sin 2a / 2)."""
    x = _half_m(route) * lap.sine
    return Vec3(x, x * lap.cosine)


def go_round(lap: Lap, route: Route, has_arrived: Flag, step_s: Scalar) -> Sweep:
    """Advance `lap`, which starts or resumes once the set-point `has_arrived` where it stands."""
    is_figure = _is_figure(route)
    is_going = is_figure & negate(route.halted) & (has_arrived | (lap.ramp > 0))
    ramp_per_s = where(is_going, 1 / RAMP_S, -1 / RAMP_S)
    lap.ramp = ramp = clip(lap.ramp + ramp_per_s * step_s, 0.0, 1.0)
    full_rad_s = where(is_figure, math.tau / route.period_s, 0.0)
    rad_s = full_rad_s * ramp * ramp * (3 - 2 * ramp)
    rad_s2 = full_rad_s * ramp_per_s * 6 * ramp * (1 - ramp)

    turn = (rad_s - rad_s2 * step_s / 2) * step_s
    # One Newton step towards unit length, and the turn's cosine to second order.
    keep = (3 - lap.cosine * lap.cosine - lap.sine * lap.sine - turn * turn) / 2
    lap.cosine, lap.sine = lap.cosine * keep - lap.sine * turn, lap.sine * keep + lap.cosine * turn

    half_m, cosine, sine = _half_m(route), lap.cosine, lap.sine
    x, y, _ = lap_offset_w(lap, route)
    dx, dy = half_m * cosine, half_m * (cosine * cosine - sine * sine)  # derivatives in the angle
    squared = rad_s * rad_s
    return Sweep(
        Vec3(x, y),
        Vec3(dx * rad_s, dy * rad_s),
        Vec3(dx * rad_s2 - x * squared, dy * rad_s2 - 4 * y * squared),
        Vec3(-dx * squared * rad_s, -4 * dy * squared * rad_s),
    )
