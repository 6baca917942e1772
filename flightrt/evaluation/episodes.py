"""Seeded episodes, flown in lockstep through the deployed code: their figures, and the path of one."""

import math
from collections import defaultdict
from collections.abc import Iterable, Iterator
from contextlib import closing
from dataclasses import dataclass, fields
from typing import Any

import numpy as np
from numpy.typing import NDArray

from flightrt.control.faults import Fault
from flightrt.control.follower import KNOT_S
from flightrt.control.supervisor import Rules
from flightrt.control.timing import MILLISECOND, Timing
from flightrt.errors import InputError
from flightrt.evaluation.chained import ChainedFlight, can_chain
from flightrt.evaluation.courses import Course, ScoredPath
from flightrt.evaluation.statistics import Moments
from flightrt.flight.config import FlightConfig
from flightrt.flight.flight import Flight, Outcome, is_success
from flightrt.runtime.actor import Actor
from flightrt.runtime.clock import VirtualClock
from flightrt.runtime.score import SUCCESS_RADIUS_M, Score
from flightrt.vehicle.geometry import Vec3

VALIDATION_SEEDS = 1_000_000
"""Seeds from here up choose checkpoints and gains. Reported figures use seeds below it."""
_SAMPLE_EVERY_NS = 20 * MILLISECOND


@dataclass(frozen=True)
class Episode:
    seed: int
    completed: bool
    score: Score
    taken_over: bool = False
    """For a fault of the actor."""

    @property
    def success(self) -> bool:
        return is_success(self.completed, self.score)

    def figures(self) -> dict[str, float | None]:
        """What it adds to each mean. One that was lost adds nothing to those of error, tilt and smoothness."""
        held = self.score if self.completed else Score()
        return {
            "success": float(self.success),
            "completion": float(self.completed),
            "rmse_m": held.rmse_m,
            "mean_error_m": held.mean_error_m,
            "mean_level_error_m": held.mean_level_error_m,
            "max_error_m": held.max_error_m,
            "rms_tilt_deg": held.rms_tilt_deg,
            "max_tilt_deg": held.max_tilt_deg,
            "smoothness_per_s": held.smoothness_per_s,
            "within_wide": self.score.within_wide,
            "within_tight": self.score.within_tight,
        }


@dataclass(frozen=True)
class Results:
    episodes: int
    success: float
    completion: float
    rmse_m: float | None
    """The mean over completed episodes, as the next two are."""
    rms_tilt_deg: float | None = None
    smoothness_per_s: float | None = None
    within_wide: float = 0.0
    """The share of time within tolerance, as in `Score`. It is the mean over all episodes, as the next is."""
    within_tight: float = 0.0


def solo_config(actor: Actor) -> FlightConfig:
    """The actor on its own airframe with the fallback off, at the protocol's 500 Hz unless it needs more."""
    rate_hz = actor.contract.rate_hz
    timing = Timing(500 if actor.contract.suits(500) else rate_hz * math.ceil(500 / rate_hz))
    return FlightConfig(actor, actor.contract.airframe, timing=timing, rules=Rules(fallback=False))


def fly_lockstep(config: FlightConfig) -> Outcome:
    with closing(Flight(config, VirtualClock())) as flight:
        return flight.fly()


def fly_episodes(config: FlightConfig, seeds: Iterable[int]) -> Iterator[Episode]:
    """What `fly_lockstep` gives on each seed, and sooner where the flight can be chained."""
    if can_chain(config):
        flight = ChainedFlight(config)
        for seed in seeds:
            yield Episode(seed, *flight.fly(seed))
    else:
        for seed in seeds:
            outcome = fly_lockstep(config.seeded(seed))
            yield Episode(
                seed, outcome.completed, outcome.score, max(outcome.statistics.takeovers, default=0) >= Fault.LATE
            )


def fly_course(config: FlightConfig, course: Course, seeds: Iterable[int]) -> Iterator[Episode]:
    """Episodes along a trajectory. They are always chained."""
    if not can_chain(config):
        raise InputError("A trajectory is evaluated on the native backend, with no injected fault", "Leave those out")
    flight = None
    for seed in seeds:
        scored = course.on(seed)
        if not (flight and course.fixed):
            flight = ChainedFlight(scored.flown_by(config))
        yield Episode(seed, *flight.fly(seed, scored.rows))


def evaluate(config: FlightConfig, seeds: Iterable[int]) -> Results:
    totals: dict[str, Moments] = defaultdict(Moments)
    for episode in fly_episodes(config, seeds):
        for name, value in episode.figures().items():
            totals[name].add(value)
    means: dict[str, Any] = {field.name: totals[field.name].mean for field in fields(Results)[1:]}
    return Results(totals["completion"].count, **means)


@dataclass(frozen=True)
class Trajectory:
    """The true path of one episode, for a plot."""

    time_s: NDArray[np.float64]
    position_w: NDArray[np.float64]
    goal_w: NDArray[np.float64]
    completed: bool
    success: bool


def fly_trajectory(config: FlightConfig, scored: ScoredPath | None = None) -> Trajectory:
    """Along `scored`, it holds only the part that is scored, and its time counts from there."""
    config = scored.flown_by(config) if scored else config
    link = config.simulator()
    samples: list[list[Any]] = []
    data = link.plant.body.data

    def sample() -> None:
        law = flight.law
        row = law.follower.row + law.follower.fraction if law.follower else 0.0
        samples.append([data.time, *data.qpos[:3], *Vec3.of(law.memory.setpoint.goal_w), row])
        if scored and row >= scored.rows.stop:
            flight.loop.stop()

    class Sampling(VirtualClock):
        def doze_until(self, when_ns: int) -> None:
            if self.now_ns >= len(samples) * _SAMPLE_EVERY_NS:
                sample()

    with closing(Flight(config, Sampling(), simulator=link)) as flight:
        outcome = flight.fly()
    if not scored:
        sample()
        rows = np.array(samples)
        goal_w = np.broadcast_to(np.array([*link.target_w], float), (len(rows), 3))
        return Trajectory(rows[:, 0], rows[:, 1:4], goal_w, outcome.completed, outcome.success)
    rows = np.array(samples)
    rows = rows[min(int(rows[:, 7].searchsorted(scored.rows.start)), len(rows) - 1) :]
    position_w, goal_w = rows[:, 1:4], rows[:, 4:7]
    completed = not outcome.failure and bool(rows[-1, 7] >= scored.rows.stop)
    is_near = bool(np.linalg.norm(position_w - goal_w, axis=1).max() <= SUCCESS_RADIUS_M)
    began_s = rows[0, 0] - max(rows[0, 7] - scored.rows.start, 0.0) * KNOT_S
    return Trajectory(rows[:, 0] - began_s, position_w, goal_w, completed, completed and is_near)
