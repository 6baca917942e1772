"""Where a flight is asked to go, and whether an airframe can."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import product
from typing import Any

from flightrt.control.guard import HAND_BACK, sideways_m_s2
from flightrt.control.route import MAX_SIZE_M, MAX_SPEED_M_S, MIN_PERIOD_S, RAMP_S, Lap, Route, go_round
from flightrt.errors import InputError
from flightrt.vehicle.airframe import Airframe
from flightrt.vehicle.geometry import GRAVITY, Vec3

MIN_SIZE_M, MAX_PERIOD_S = 0.1, 600.0
_SHARE = 0.4  # of what the airframe can do: the rest is for wind, model error and the guard's braking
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

    @property
    def top_speed_m_s(self) -> float:
        """At the crossing."""
        return math.sqrt(2) * math.pi * self.size_m / self.period_s

    def load(self, airframe: Airframe) -> float:
        """The most that it asks of `airframe`, over what it may. It can be told to slow down anywhere in a lap."""
        force_m_s2 = jerk_m_s3 = 0.0
        for step, ramp, halted in product(range(24), (0.5, 0.75, 0.9, 1.0), (False, True)):
            lap = Lap(math.cos(step * math.pi / 24), math.sin(step * math.pi / 24), ramp)
            # Every term grows in step with the size, and the law flies any period at the smallest.
            motion: Any = go_round(lap, Route(True, MIN_SIZE_M, self.period_s, halted), True, 0.0)
            velocity_w, scale = motion.velocity_w * (self.size_m / MIN_SIZE_M), self.size_m / MIN_SIZE_M
            drag_w = velocity_w * (
                velocity_w.norm() * airframe.drag_n_s2_m2 / airframe.mass_kg + (airframe.drag_per_s or 0.0)
            )
            force_m_s2 = max(force_m_s2, (motion.acceleration_w * scale + drag_w).norm())
            jerk_m_s3 = max(jerk_m_s3, motion.jerk_w.norm() * scale)
        rate_rad_s = jerk_m_s3 / GRAVITY
        turning_rad_s2 = rate_rad_s * 2 * math.tau / self.period_s  # it leans from side to side twice in a lap
        most: Any = sideways_m_s2(airframe.vehicle()), HAND_BACK.rate_rad_s, airframe.max_acceleration_rad_s2
        needs = force_m_s2, rate_rad_s, turning_rad_s2
        return float(max(need / (_SHARE * limit) for need, limit in zip(needs, most, strict=True)))

    def check(self, airframe: Airframe) -> None:
        if (load := self.load(airframe)) <= 1:
            return
        slower = self
        while slower.load(airframe) > 1 and slower.period_s < MAX_PERIOD_S:
            slower = replace(self, period_s=min(math.ceil(slower.period_s * 10.5) / 10, MAX_PERIOD_S))
        raise InputError(
            f"A figure of {self.size_m:g} m in {self.period_s:g} s is too fast for {airframe.name}: "
            f"it asks {load:.2f} times what that can spare",
            f"Give --period {slower.period_s:g} or more, or a smaller --size",
        )


@dataclass(frozen=True)
class RouteConfig:
    """To `goto`, in the link's frame, and then round `figure`. With no `goto`, to the link's own target."""

    goto: tuple[float, float, float] | None = None
    figure: FigureEight | None = None

    def __post_init__(self) -> None:
        if self.goto and not all(map(math.isfinite, self.goto)):
            raise InputError("--goto is not a finite place", "Give three numbers in metres, such as 1,-0.5,2")

    @staticmethod
    def parse(
        goto: str | Sequence[float] | None, figure_eight: bool, size_m: float | None, period_s: float | None
    ) -> RouteConfig | None:
        """None for a plain hover."""
        shape = {name: value for name, value in (("size_m", size_m), ("period_s", period_s)) if value is not None}
        if shape and not figure_eight:
            raise InputError("--size and --period belong to --figure-eight", "Add it, or leave them out")
        figure = FigureEight(**shape) if figure_eight else None
        if goto is None:
            return RouteConfig(None, figure) if figure else None
        try:
            x, y, z = map(float, goto.split(",") if isinstance(goto, str) else goto)
        except (ValueError, TypeError):
            raise InputError(f"--goto {goto} is not X,Y,Z", "Give three numbers in metres, such as 1,-0.5,2") from None
        return RouteConfig((x, y, z), figure)

    @property
    def record(self) -> Route:
        return Route(True, self.figure.size_m, self.figure.period_s) if self.figure else Route(True)

    def target_w(self, otherwise_w: Vec3) -> Vec3:
        return Vec3(*self.goto) if self.goto else otherwise_w

    @property
    def reach_m(self) -> tuple[float, float]:
        """How far it goes from its target, along x and y."""
        return (self.figure.size_m / 2, self.figure.size_m / 4) if self.figure else (0.0, 0.0)

    @property
    def halting_s(self) -> float:
        return RAMP_S if self.figure else _BRAKING_S

    @property
    def arriving_s(self) -> float:
        """How long the set-point takes to get from rest at the origin to `goto`."""
        return math.hypot(*self.goto) / MAX_SPEED_M_S + _SETTLING_S if self.goto else 0.0
