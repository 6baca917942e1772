"""How well a flight held its target, in memory that does not grow with it."""

import ctypes
import math
from collections.abc import Callable
from dataclasses import dataclass, field, fields
from functools import cache
from typing import Any

import numpy as np

from flightrt.compiler.calls import Function
from flightrt.compiler.routines import compile_routines
from flightrt.control.estimator import Estimate
from flightrt.control.faults import Fault
from flightrt.control.setpoint import Setpoint
from flightrt.control.supervisor import Status
from flightrt.tracing.records import Struct, allocate, choose, struct_type
from flightrt.tracing.routine import trace
from flightrt.tracing.scalar import Scalar, absolute, equal, maximum, minimum, where
from flightrt.vehicle.geometry import Vec3, tilt
from flightrt.vehicle.state import Pose

SECTIONS = 200
SUCCESS_RADIUS_M, TIGHT_TOLERANCE_M = 0.3, 0.05
LAST_PART = 0.25
"""Of a flight: where a hover or a figure must keep with its set-point."""


@dataclass(frozen=True)
class Score:
    """Errors, tilt and smoothness are over the second half of what was flown, or None if no step was."""

    rmse_m: float | None = None
    max_error_m: float | None = None
    max_tilt_deg: float | None = None
    rms_tilt_deg: float | None = None
    smoothness_per_s: float | None = None
    """Total variation of the rotor command (0 to 1), per rotor per second. None where the rotors cannot be seen."""
    within_wide: float = 0.0
    """The share of the whole planned flight spent within `SUCCESS_RADIUS_M`. Time not flown counts as outside."""
    within_tight: float = 0.0
    """The same for `TIGHT_TOLERANCE_M`."""
    whole_rmse_m: float | None = None
    whole_max_error_m: float | None = None
    """These two are over all that was flown."""
    actor_rmse_m: float | None = None
    """As `rmse_m`, over only the steps that the actor commanded."""
    setpoint_rmse_m: float | None = None
    """From the set-point, which eases its way to the target, over the `LAST_PART` of what was flown."""
    mean_error_m: float | None = None
    mean_level_error_m: float | None = None
    """These two are over the same steps as `rmse_m`. The second leaves out height."""


@dataclass
class _Section:
    steps: Scalar = 0.0
    squared_error_m2: Scalar = 0.0
    max_error_m: Scalar = 0.0
    squared_tilt_rad2: Scalar = 0.0
    max_tilt_rad: Scalar = 0.0
    variation: Scalar = 0.0
    steps_within_wide: Scalar = 0.0
    steps_within_tight: Scalar = 0.0
    actor_steps: Scalar = 0.0
    actor_squared_error_m2: Scalar = 0.0
    squared_setpoint_error_m2: Scalar = 0.0
    error_m: Scalar = 0.0
    level_error_m: Scalar = 0.0


@dataclass
class _Rotors:
    REAL = ctypes.c_double
    shares: list[Scalar]


@dataclass
class _Totals:
    REAL = ctypes.c_double
    last: _Rotors
    section: _Section = field(default_factory=_Section)
    target_w: Vec3 = field(default_factory=Vec3)


def _tally(totals: _Totals, rotors: _Rotors, status: Status, setpoint: Setpoint, pose: Pose) -> None:
    section = totals.section
    error_w = pose.position_w - totals.target_w
    error_m, tilt_rad = error_w.norm(), tilt(pose.attitude.thrust_axis())
    section.steps += 1
    section.error_m += error_m
    section.level_error_m += error_w.horizontal().norm()
    section.squared_error_m2 += error_m * error_m
    section.max_error_m = maximum(section.max_error_m, error_m)
    section.squared_tilt_rad2 += tilt_rad * tilt_rad
    section.max_tilt_rad = maximum(section.max_tilt_rad, tilt_rad)
    section.variation += sum(absolute(now - last) for now, last in zip(rotors.shares, totals.last.shares, strict=True))
    section.steps_within_wide += where(error_m <= SUCCESS_RADIUS_M, 1.0, 0.0)
    section.steps_within_tight += where(error_m <= TIGHT_TOLERANCE_M, 1.0, 0.0)
    actor_flies, astray_w = equal(status.cause, Fault.NONE), pose.position_w - setpoint.position_w
    section.actor_steps += where(actor_flies, 1.0, 0.0)
    section.actor_squared_error_m2 += where(actor_flies, error_m * error_m, 0.0)
    section.squared_setpoint_error_m2 += where(setpoint.placed, astray_w.dot(astray_w), 0.0)
    totals.last = rotors


@dataclass
class _Pursuit:
    REAL = ctypes.c_double
    step_s: Scalar = 0.0
    period_s: Scalar = 0.0
    seen_w: Vec3 = field(default_factory=Vec3)
    age_s: Scalar = 0.0


def _tally_on_route(
    totals: _Totals, rotors: _Rotors, status: Status, setpoint: Setpoint, pose: Pose, pursuit: _Pursuit
) -> None:
    """The goal is the last tick's, and has moved on by the time of the pose."""
    is_new = (setpoint.goal_w - pursuit.seen_w).norm() > 0
    pursuit.age_s = minimum(where(is_new, 0.0, pursuit.age_s) + pursuit.step_s, pursuit.period_s)
    pursuit.seen_w = setpoint.goal_w
    totals.target_w = choose(setpoint.placed, setpoint.goal_w + setpoint.velocity_w * pursuit.age_s, pose.position_w)
    _tally(totals, rotors, status, setpoint, pose)


def _tally_estimate(totals: _Totals, rotors: _Rotors, status: Status, setpoint: Setpoint, estimate: Estimate) -> None:
    position_w = estimate.translation.position_w
    totals.target_w = choose(setpoint.placed, setpoint.goal_w, position_w)
    _tally(totals, rotors, status, setpoint, Pose(position_w, estimate.rotation.attitude))


@cache
def _compiled(tally: Callable[..., None], rotors: int, points: int) -> Function:
    seen = _Rotors([0.0] * rotors)
    records: Any = {
        _tally: {"pose": Pose()},
        _tally_on_route: {"pose": Pose(), "pursuit": _Pursuit()},
        _tally_estimate: {"estimate": Estimate(rotors_g=[1.0] * rotors)},
    }[tally]
    records = {
        "totals": _Totals(seen),
        "rotors": seen,
        "status": Status(),
        "setpoint": Setpoint.blank(points),
        **records,
    }
    return compile_routines(trace("tally", tally, real=ctypes.c_double, **records))[0]


class Scorer:
    """Keeps totals for `SECTIONS` parts of the flight, so that one cut short still has a second half."""

    _pose: Struct

    def __init__(self, target_w: Vec3, planned_steps: int, rotors: Struct, step_s: float) -> None:
        """`rotors` holds their commands as doubles. `step_s` is the time between counts, or 0 if they are unseen."""
        self._planned_steps, self._step_s, self._count = planned_steps, step_s, len(rotors.shares)
        blank = _Rotors([0.0] * self._count)
        self._totals, self._rotors = allocate(_Totals(blank, target_w=target_w)), struct_type(blank).from_buffer(rotors)
        self._ends = [*sorted({planned_steps * (n + 1) // SECTIONS for n in range(SECTIONS)} - {0}), -1]
        self._open = np.frombuffer(self._totals.section, np.float64)
        self._sections = np.zeros((len(self._ends), len(fields(_Section))))
        self.restart()

    @staticmethod
    def of_truth(pose: Struct, target_w: Vec3, planned_steps: int, rotors: Struct, step_s: float) -> Scorer:
        scorer = Scorer(target_w, planned_steps, rotors, step_s)
        scorer._pose = pose
        scorer._count_with(_tally, allocate(Status()), allocate(Setpoint()), pose)
        return scorer

    @staticmethod
    def of_estimate(memory: Struct, planned_ticks: int) -> Scorer:
        """For a vehicle whose truth is unknown: after each tick, the estimate in `memory` against the goal."""
        scorer = Scorer(Vec3(), planned_ticks, allocate(_Rotors([0.0] * len(memory.estimate.rotors_g))), 0.0)
        scorer._count_with(_tally_estimate, memory.status, memory.setpoint, memory.estimate)
        return scorer

    def follow(self, memory: Struct, period_s: float, on_route: bool) -> None:
        """See who flies in the law's `memory`. `on_route`, the target is the law's goal, which moves each period."""
        seen = memory.status, memory.setpoint, self._pose
        if on_route:
            self._count_with(_tally_on_route, *seen, allocate(_Pursuit(self._step_s, period_s)))
        else:
            self._count_with(_tally, *seen)

    def _count_with(self, tally: Callable[..., None], status: Struct, setpoint: Struct, *others: Struct) -> None:
        counting = _compiled(tally, self._count, len(setpoint.curve_w))
        self.tally = counting.bind(self._totals, self._rotors, status, setpoint, *others)
        """Counts the pose. Whoever runs this in place of `add` must call `catch_up` by `section_end`."""
        self._tally = self.tally.run

    def restart(self) -> None:
        self._open[:] = 0
        self._totals.last = self._rotors
        self._closed = self._closed_steps = self.steps = 0
        self.section_end = self._ends[0]

    def add(self) -> None:
        """Count the pose as it is now."""
        self._tally()
        self.steps += 1
        if self.steps == self.section_end:
            self._close_section()

    def catch_up(self) -> None:
        """Take in the runs of `tally` since the last call."""
        self.steps = self._closed_steps + int(self._totals.section.steps)
        if self.steps == self.section_end:
            self._close_section()

    def _close_section(self) -> None:
        self._sections[self._closed] = self._open
        self._open.fill(0)
        self._closed, self._closed_steps = self._closed + 1, self.steps
        self.section_end = self._ends[self._closed]

    def score(self, span_steps: int | None = None) -> Score:
        """With `span_steps`, that many were planned since `restart`, and all of them stand for the second half."""
        planned_steps = max(span_steps or self._planned_steps, self.steps)
        self._sections[self._closed] = self._open
        sections = self._sections[: self._closed + 1]
        whole: Any = _Section(*sections.T)
        flown = np.cumsum(whole.steps)
        is_late, is_last = flown > (0 if span_steps else flown[-1] // 2), flown > flown[-1] * (1 - LAST_PART)
        if not (is_late.any() and np.isfinite(whole.squared_error_m2).all()):
            return Score()
        late: Any = _Section(*sections[is_late].T)
        steps, actor_steps = late.steps.sum(), late.actor_steps.sum()
        return Score(
            rmse_m=math.sqrt(late.squared_error_m2.sum() / steps),
            max_error_m=float(late.max_error_m.max()),
            max_tilt_deg=math.degrees(late.max_tilt_rad.max()),
            rms_tilt_deg=math.degrees(math.sqrt(late.squared_tilt_rad2.sum() / steps)),
            smoothness_per_s=float(late.variation.sum() / (self._count * steps * self._step_s))
            if self._step_s
            else None,
            within_wide=float(whole.steps_within_wide.sum() / planned_steps),
            within_tight=float(whole.steps_within_tight.sum() / planned_steps),
            whole_rmse_m=math.sqrt(whole.squared_error_m2.sum() / whole.steps.sum()),
            whole_max_error_m=float(whole.max_error_m.max()),
            actor_rmse_m=math.sqrt(late.actor_squared_error_m2.sum() / actor_steps) if actor_steps else None,
            setpoint_rmse_m=math.sqrt(whole.squared_setpoint_error_m2[is_last].sum() / whole.steps[is_last].sum()),
            mean_error_m=float(late.error_m.sum() / steps),
            mean_level_error_m=float(late.level_error_m.sum() / steps),
        )
