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
from flightrt.control.supervisor import Rules
from flightrt.control.timing import MILLISECOND, Timing
from flightrt.evaluation.chained import ChainedFlight, can_chain
from flightrt.evaluation.statistics import Moments
from flightrt.flight.config import FlightConfig
from flightrt.flight.flight import Flight, Outcome, is_success
from flightrt.runtime.actor import Actor
from flightrt.runtime.clock import VirtualClock
from flightrt.runtime.score import Score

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
    completed: bool
    success: bool


def fly_trajectory(config: FlightConfig) -> Trajectory:
    link, samples = config.simulator(), []
    data = link.plant.body.data

    def sample() -> None:
        samples.append([data.time, *data.qpos[:3]])

    class Sampling(VirtualClock):
        def doze_until(self, when_ns: int) -> None:
            if self.now_ns >= len(samples) * _SAMPLE_EVERY_NS:
                sample()

    with closing(Flight(config, Sampling(), simulator=link)) as flight:
        outcome = flight.fly()
    sample()
    rows = np.array(samples)
    return Trajectory(rows[:, 0], rows[:, 1:], outcome.completed, outcome.success)
