"""Trials, each one candidate in one scenario over a range of seeds, flown in batches on any number of workers."""

import math
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from flightrt.cluster import Cluster
from flightrt.evaluation.courses import Course
from flightrt.evaluation.episodes import Episode, fly_course, fly_episodes
from flightrt.evaluation.pilots import Candidate
from flightrt.evaluation.statistics import Moments
from flightrt.sim_bridge.scenario import MAX_HEIGHT_M, MAX_OFFSET_M, TARGET_W, Scenario
from flightrt.vehicle.airframe import Airframe

MAX_PAIRS = 10_000
"""Ranking needs each episode's error. Tests use at most this many seeds, so that memory has a bound."""
LOST_M = math.hypot(MAX_OFFSET_M, MAX_OFFSET_M, MAX_HEIGHT_M - TARGET_W.z)  # type: ignore[arg-type]
"""The error that a lost episode counts as in a test: the far corner of the bounds, so worse than any completed one."""

_BATCH = 50
_WORTH_A_POOL = 120  # episodes. Fewer are flown before the workers would have started.


@dataclass(frozen=True)
class Trial:
    candidate: Candidate
    airframe: Airframe
    scenario: Scenario
    seeds: range
    course: Course | None = None


class Totals:
    """What is kept of a trial's episodes, in whichever order they come."""

    def __init__(self, seeds: range) -> None:
        self._first_seed = seeds.start
        self.moments: dict[str, Moments] = defaultdict(Moments)
        self.counted_errors = Moments()
        """Each episode's RMSE, or `LOST_M`."""
        self.first_errors_m = np.zeros(min(len(seeds), MAX_PAIRS))

    def add(self, episode: Episode) -> None:
        figures = episode.figures()
        for name, value in figures.items():
            self.moments[name].add(value)
        error_m = LOST_M if figures["rmse_m"] is None else figures["rmse_m"]
        self.counted_errors.add(error_m)
        if (index := episode.seed - self._first_seed) < MAX_PAIRS:
            self.first_errors_m[index] = error_m


def fly_trials(trials: Sequence[Trial], cluster: Cluster, progress: Callable[[int, int], None]) -> list[Totals]:
    """`progress` is given the episodes flown so far, and the number of them in all."""
    totals = [Totals(trial.seeds) for trial in trials]
    flown, total = 0, sum(len(trial.seeds) for trial in trials)
    if total < _WORTH_A_POOL and cluster.address is None:
        cluster = Cluster()
    progress(flown, total)
    size = min(_BATCH, math.ceil(total / cluster.workers))
    for (index, _), episodes in cluster.map(_fly_batch, _batches(trials, size)):
        for episode in episodes:
            totals[index].add(episode)
        flown += len(episodes)
        progress(flown, total)
    return totals


def _batches(trials: Sequence[Trial], size: int) -> Iterator[tuple[int, Trial]]:
    for index, trial in enumerate(trials):
        for start in range(0, len(trial.seeds), size):
            yield index, replace(trial, seeds=trial.seeds[start : start + size])


def _fly_batch(batch: tuple[int, Trial]) -> list[Episode]:
    _, trial = batch
    config = trial.candidate.plan(trial.airframe, trial.scenario)
    return list(fly_course(config, trial.course, trial.seeds) if trial.course else fly_episodes(config, trial.seeds))
