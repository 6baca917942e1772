"""Where a flight is asked to go, and whether an airframe can."""

import math
from bisect import bisect_left
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import lru_cache
from itertools import product
from typing import Any, cast

import numpy as np

from flightrt.control.follower import TURNING_RAD_S
from flightrt.control.path_limits import LinkLimits, Peak, tightest
from flightrt.control.path_plan import PlannedPath
from flightrt.control.route import MAX_SIZE_M, MAX_SPEED_M_S, MIN_PERIOD_S, RAMP_S, Lap, Route, go_round
from flightrt.errors import InputError
from flightrt.trajectories.trajectory import Floats
from flightrt.vehicle.airframe import Airframe
from flightrt.vehicle.geometry import Vec3

MIN_SIZE_M, MAX_PERIOD_S = 0.1, 600.0
_BRAKING_S, _SETTLING_S = 1.5, 3.0  # the set-point's, from its full speed


@dataclass(frozen=True)
class FigureEight:
    """A figure-eight, as `Route` describes it."""

    size_m: float = 2.0
    period_s: float = 8.0

    def __post_init__(self) -> None:
        if not MIN_SIZE_M <= self.size_m <= MAX_SIZE_M:
            raise InputError(
                f"A figure cannot be {self.size_m:g} m long", f"Give --size from {MIN_SIZE_M:g} to {MAX_SIZE_M:g} m"
            )
        if not MIN_PERIOD_S <= self.period_s <= MAX_PERIOD_S:
            raise InputError(
                f"A lap cannot take {self.period_s:g} s", f"Give --period from {MIN_PERIOD_S:g} to {MAX_PERIOD_S:g} s"
            )

    @staticmethod
    def of(size_m: float | None, period_s: float | None) -> FigureEight:
        given = {"size_m": size_m, "period_s": period_s}
        return FigureEight(**{name: value for name, value in given.items() if value is not None})

    @property
    def top_speed_m_s(self) -> float:
        """At the crossing."""
        return math.sqrt(2) * math.pi * self.size_m / self.period_s

    def peak(self, airframe: Airframe, link: LinkLimits) -> Peak:
        """The limit that binds. It can be told to slow down anywhere in a lap."""
        return tightest([*_motion_per_m(self.period_s) * self.size_m], airframe, link)

    def check(self, airframe: Airframe, link: LinkLimits | None = None) -> None:
        """Make this a route's last check, so that nothing else refuses the figure that it advises."""
        link = link or LinkLimits()

        def fits(size_m: float, period_s: float) -> bool:
            return FigureEight(size_m, period_s).peak(airframe, link).headroom >= 1

        if (peak := self.peak(airframe, link)).headroom >= 1:
            return
        remedy = "Leave out --figure-eight: this airframe can fly none"
        if period_s := _first(_tenths(self.period_s, MAX_PERIOD_S), lambda s: fits(self.size_m, s)):
            remedy = f"Give --period {period_s:g} or more, or a smaller --size"
        elif size_m := _first(_tenths(MIN_SIZE_M, self.size_m)[::-1], lambda m: fits(m, MAX_PERIOD_S)):
            remedy = f"Give --period {MAX_PERIOD_S:g} and --size {size_m:g} or less"
        raise InputError(
            f"A figure of {self.size_m:g} m in {self.period_s:g} s is too fast for {airframe.name}: {peak}", remedy
        )


@lru_cache(maxsize=64)
def _motion_per_m(period_s: float) -> Floats:
    """The first four derivatives of a figure 1 m long, all round a lap and on its ramps."""
    samples = []
    for step, ramp, halted in product(range(24), (0.5, 0.75, 0.9, 1.0), (False, True)):
        lap = Lap(math.cos(step * math.pi / 24), math.sin(step * math.pi / 24), ramp)
        # Every term grows in step with the size, and the law flies any period at the smallest.
        motion = go_round(lap, Route(True, MIN_SIZE_M, period_s, halted), True, 0.0)
        parts = motion.velocity_w, motion.acceleration_w, motion.jerk_w, motion.snap_w
        samples.append([[*part, 0.0] for part in parts])
    per_m: Floats = np.array(samples).transpose(1, 2, 0) / MIN_SIZE_M
    return per_m


def longest_figure_m(airframe: Airframe, period_s: float) -> float:
    """Just under the most that `FigureEight.check` allows, whatever `MAX_SIZE_M` is."""
    motion, low_m, high_m = _motion_per_m(period_s), 1e-3, 1e3
    while high_m > 1.005 * low_m:
        size_m = math.sqrt(low_m * high_m)
        fits = tightest([*motion * size_m], airframe, LinkLimits()).headroom >= 1
        low_m, high_m = (size_m, high_m) if fits else (low_m, size_m)
    return low_m


def _tenths(low: float, high: float) -> list[float]:
    return [tenths / 10 for tenths in range(math.ceil(10 * low), math.floor(10 * high) + 1)]


def _first(values: list[float], works: Callable[[float], bool]) -> float | None:
    at = bisect_left(values, True, key=works)
    return values[at] if at < len(values) else None


def parse_place(given: Any, *, may_have_heading: bool = False) -> tuple[float, ...]:
    with suppress(ValueError, TypeError):
        place = tuple(map(float, given.split(",") if isinstance(given, str) else given))
        if 3 <= len(place) <= 3 + may_have_heading:
            return place
    heading = ", and perhaps a heading in radians" * may_have_heading
    raise InputError(f"--goto {given} is not X,Y,Z", f"Give three numbers in metres, such as 1,-0.5,2{heading}")


@dataclass(frozen=True)
class RouteConfig:
    """To `goto`, in the link's frame, and then round `figure` or along `path`. With no `goto`, to the link's target."""

    goto: tuple[float, float, float] | None = None
    figure: FigureEight | None = None
    path: PlannedPath | None = None
    is_endless: bool = False
    """The path goes on for longer than the flight."""

    def __post_init__(self) -> None:
        if self.goto and not all(map(math.isfinite, self.goto)):
            raise InputError("--goto is not a finite place", "Give three numbers in metres, such as 1,-0.5,2")

    @staticmethod
    def parse(
        goto: str | Sequence[float] | None, figure_eight: bool, size_m: float | None, period_s: float | None
    ) -> RouteConfig | None:
        """None for a plain hover."""
        if (size_m, period_s) != (None, None) and not figure_eight:
            raise InputError("--size and --period belong to --figure-eight", "Add it, or leave them out")
        figure = FigureEight.of(size_m, period_s) if figure_eight else None
        if goto is None:
            return RouteConfig(None, figure) if figure else None
        x, y, z = parse_place(goto)
        return RouteConfig((x, y, z), figure)

    @staticmethod
    def along(path: PlannedPath, *, is_endless: bool = False) -> RouteConfig:
        x, y, z = path.positions_w[0].tolist()
        return RouteConfig((x, y, z), path=path, is_endless=is_endless)

    @property
    def record(self) -> Route:
        figure = self.figure
        return Route(True, figure.size_m, figure.period_s, is_checked=True) if figure else Route(True)

    def box(self, home_w: Vec3) -> tuple[Floats, Floats]:
        """The least and the most x, y and z of all that follows the arrival, on a link whose target is `home_w`."""
        if self.path:
            return self.path.positions_w.min(axis=0).astype(float), self.path.positions_w.max(axis=0).astype(float)
        reach_m = np.array([0.5, 0.25, 0.0]) * (self.figure.size_m if self.figure else 0.0)
        target_w = np.array(self.goto or [*home_w], float)
        return target_w - reach_m, target_w + reach_m

    @property
    def halting_s(self) -> float:
        if self.path:
            return max(cast(float, self.path.follower.halting_s), _BRAKING_S)
        return RAMP_S if self.figure else _BRAKING_S

    def arriving_s(self, start_w: Vec3 | None = None) -> float:
        """How long the set-point may take to get from rest at `start_w`, or the origin, to `goto`."""
        if not self.goto:
            return 0.0
        distance_m = cast(float, (Vec3(*self.goto) - (start_w or Vec3())).norm())
        turning_s = math.pi / TURNING_RAD_S if self.path and self.path.follower.has_heading else 0.0
        return max(distance_m / MAX_SPEED_M_S, turning_s) + _SETTLING_S

    def finishing_s(self, start_w: Vec3 | None = None) -> float:
        """How long it may take to get to the end of a path, or under way on an endless route, and then to rest."""
        under_way_s = RAMP_S if self.figure or self.is_endless else self.path.duration_s if self.path else 0.0
        return self.arriving_s(start_w) + under_way_s + self.halting_s

    @property
    def end_w(self) -> tuple[float, float, float] | None:
        """`goto`, or the last point of a path that has one."""
        if not self.path:
            return self.goto
        x, y, z = self.path.positions_w[-1].tolist()
        return None if self.is_endless else (x, y, z)
