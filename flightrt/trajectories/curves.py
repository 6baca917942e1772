"""The field's test curves, as SimpleFlight defines them (thu-uav/SimpleFlight, 45775f4), and the circle.

All are level, and lie around the origin.
"""

import math
from collections.abc import Callable
from functools import partial

import numpy as np

from flightrt.trajectories.trajectory import Floats

DURATION_S, STEP_S = 18.0, 0.01

type _Level = Callable[[Floats, np.random.Generator], tuple[Floats, Floats]]


def _eight(period_s: float, times_s: Floats, _: np.random.Generator) -> tuple[Floats, Floats]:
    angle = math.tau * times_s / period_s
    return np.sin(angle), np.sin(2 * angle) / 2


def _pentagram(speed_m_s: float, times_s: Floats, _: np.random.Generator) -> tuple[Floats, Floats]:
    """The first second goes from the centre to a corner."""
    leg_s = 2 * 0.7 * math.sin(2 * math.pi / 5) / speed_m_s
    corners = np.arange(math.ceil(times_s[-1] / leg_s) + 1)
    corners_s, places = [0, *(1 + corners * leg_s)], [0, *(0.7 * np.exp(4j * math.pi * corners / 5))]
    line = np.interp(times_s, corners_s, places)
    return line.real, line.imag


def _knots_s(random: np.random.Generator, shortest_s: float, longest_s: float) -> Floats:
    lasts_s = random.uniform(shortest_s, longest_s, math.ceil(DURATION_S / shortest_s))
    return np.append(0.0, lasts_s.cumsum())


def _polynomial(times_s: Floats, random: np.random.Generator) -> tuple[Floats, Floats]:
    from scipy.interpolate import BPoly

    def chain() -> Floats:
        knots_s = _knots_s(random, 1.5, 4.0)
        motions = [[0.0, 0.0, 0.0], *([0.0, *random.uniform(-1, 1, 2)] for _ in knots_s[1:])]
        return np.asarray(BPoly.from_derivatives(knots_s, motions)(times_s))

    return chain(), chain()


def _zigzag(times_s: Floats, random: np.random.Generator) -> tuple[Floats, Floats]:
    def line() -> Floats:
        knots_s = _knots_s(random, 1.0, 1.5)
        ends_m = [0.0, *(random.uniform(0, 1) * (-1) ** leg for leg in range(len(knots_s) - 1))]
        return np.asarray(np.interp(times_s, knots_s, ends_m))

    return line(), line()


CURVES: dict[str, _Level] = {
    "eight-slow": partial(_eight, 15.0),
    "eight": partial(_eight, 5.5),
    "eight-fast": partial(_eight, 3.5),
    "pentagram-slow": partial(_pentagram, 0.5),
    "pentagram": partial(_pentagram, 1.0),
    "polynomial": _polynomial,
    "zigzag": _zigzag,
}


def named_curve(name: str, seed: int = 0, duration_s: float = DURATION_S) -> tuple[Floats, Floats]:
    """Times and positions."""
    times_s = np.arange(round(duration_s / STEP_S) + 1) * STEP_S
    x, y = CURVES[name](times_s, np.random.default_rng(seed))
    return times_s, np.column_stack([x, y, 0 * x])


def circle(diameter_m: float, period_s: float, ramp_s: float, duration_s: float) -> tuple[Floats, Floats]:
    """Times and positions, anticlockwise from the x axis. It comes up to speed in `ramp_s`."""
    times_s = np.arange(math.ceil(duration_s / STEP_S) + 1) * STEP_S
    angle = math.tau / period_s * ramped(times_s, ramp_s)
    x, y = np.cos(angle), np.sin(angle)
    return times_s, np.column_stack([x, y, 0 * x]) * (diameter_m / 2)


def ramped(times_s: Floats, ramp_s: float) -> Floats:
    """The time of a clock that starts from rest and eases up to full pace. It ends half of `ramp_s` behind."""
    if not ramp_s:
        return times_s
    share = (times_s / ramp_s).clip(0.0, 1.0)
    eased_s: Floats = ramp_s * share**3 * (1 - share / 2) + (times_s - ramp_s).clip(0.0)
    return eased_s
