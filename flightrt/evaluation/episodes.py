"""The hover benchmark's figures over many seeded episodes, flown in lockstep through the deployed code."""

import math
from collections import defaultdict
from collections.abc import Iterable, Iterator
from contextlib import closing
from dataclasses import dataclass, replace

from flightrt.evaluation.chained import ChainedFlight, can_chain
from flightrt.evaluation.flight import Flight, Outcome, Plan, is_success
from flightrt.policies.supervisor import Rules
from flightrt.runtime.actor import Actor
from flightrt.runtime.clock import VirtualClock
from flightrt.runtime.score import Score
from flightrt.runtime.timing import Timing

VALIDATION_SEEDS = 1_000_000
"""Seeds from here up choose checkpoints and gains. Reported figures use seeds below it."""

_OF_COMPLETED = ("rmse_m", "rms_tilt_deg", "smoothness_per_s")


@dataclass(frozen=True)
class Episode:
    seed: int
    completed: bool
    score: Score

    @property
    def success(self) -> bool:
        return is_success(self.completed, self.score)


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


def solo_plan(actor: Actor) -> Plan:
    """The actor on its own airframe with the fallback off, at the protocol's 500 Hz unless it needs more."""
    rate_hz = actor.contract.rate_hz
    timing = Timing(500 if actor.suits(500) else rate_hz * math.ceil(500 / rate_hz))
    return Plan(actor, actor.contract.airframe, timing=timing, rules=Rules(fallback=False))


def fly_lockstep(plan: Plan) -> Outcome:
    with closing(Flight(plan, VirtualClock())) as flight:
        return flight.fly()


def fly_episodes(plan: Plan, seeds: Iterable[int]) -> Iterator[Episode]:
    """What `fly_lockstep` gives on each seed, and sooner where the plan can be chained."""
    if can_chain(plan):
        flight = ChainedFlight(plan)
        for seed in seeds:
            yield Episode(seed, *flight.fly(seed))
    else:
        for seed in seeds:
            outcome = fly_lockstep(replace(plan, scenario=replace(plan.scenario, seed=seed)))
            yield Episode(seed, outcome.completed, outcome.score)


def evaluate(plan: Plan, seeds: Iterable[int]) -> Results:
    count = successes = completions = 0
    sums: dict[str, float] = defaultdict(float)
    for episode in fly_episodes(plan, seeds):
        count += 1
        successes += episode.success
        completions += episode.completed
        for name in ("within_wide", "within_tight", *(_OF_COMPLETED if episode.completed else ())):
            sums[name] += getattr(episode.score, name) or 0.0
    rmse_m, tilt_deg, smoothness = (sums[name] / completions if completions else None for name in _OF_COMPLETED)
    wide, tight = sums["within_wide"] / count, sums["within_tight"] / count
    return Results(count, successes / count, completions / count, rmse_m, tilt_deg, smoothness, wide, tight)
