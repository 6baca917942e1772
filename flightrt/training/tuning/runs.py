"""One training run of a study, and its figures. All of it happens on a worker, which needs no folder."""

from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import islice
from typing import TYPE_CHECKING

from pydantic import Field

from flightrt.config import Config
from flightrt.evaluation.episodes import Episode, fly_episodes, solo_config
from flightrt.evaluation.statistics import Moments
from flightrt.evaluation.trials import LOST_M
from flightrt.sim_bridge.scenario import Scenario, Wind
from flightrt.training.config import TrainConfig
from flightrt.training.tuning.design import Objective, Stage

if TYPE_CHECKING:
    from flightrt.training.learning import Checkpoint

CURVED: tuple[Stage, ...] = ("calibration", "benchmark")
"""The stages that fly every checkpoint."""


class MeanEstimate(Config):
    mean: float
    standard_error: float | None = None

    @staticmethod
    def of(values: Iterable[float | None]) -> MeanEstimate | None:
        moments = Moments.of(values)
        return None if moments.mean is None else MeanEstimate(mean=moments.mean, standard_error=moments.standard_error)


class Figures(Config):
    """One checkpoint, over episodes in wind. The defaults are those of an actor whose training diverged."""

    steps: int
    within_tight: MeanEstimate = Field(default_factory=lambda: MeanEstimate(mean=0.0))
    within_wide: MeanEstimate = Field(default_factory=lambda: MeanEstimate(mean=0.0))
    success: MeanEstimate = Field(default_factory=lambda: MeanEstimate(mean=0.0))
    completion: MeanEstimate = Field(default_factory=lambda: MeanEstimate(mean=0.0))
    error_m: MeanEstimate = Field(default_factory=lambda: MeanEstimate(mean=LOST_M))
    rmse_m: MeanEstimate | None = None
    """Over completed episodes only."""

    def merit(self, objective: Objective) -> float:
        """The higher the better."""
        estimate: MeanEstimate = getattr(self, objective)
        return sign(objective) * estimate.mean


class Result(Config):
    figures: Figures
    """Of the last checkpoint in calibration and search. Later, of the one that `flightrt train` would choose."""
    curve: tuple[Figures, ...] = ()
    diverged: bool = False


@dataclass(frozen=True)
class RunRequest:
    """All that a worker needs to make one run."""

    stage: Stage
    index: int
    config: TrainConfig
    seed: int
    budget: int
    """The checkpoint to stop at, counted from 1. Learning rates still follow the schedule of a whole run."""
    episodes: range
    command: str = ""
    """One that makes this run again, for a benchmark actor's record."""


def sign(objective: Objective) -> int:
    return -1 if objective == "error_m" else 1


def train_run(request: RunRequest) -> tuple[Result, bytes | None]:
    """The run's result and, in the benchmark, its actor."""
    from flightrt.training.learning import Diverged, learn, validate_checkpoint

    config = request.config
    schedule = config.checkpoint_steps[: request.budget]
    chooses, keeps_curve = request.stage in ("validation", "benchmark"), request.stage in CURVED
    curve, verdicts, kept, reached = [], [], None, 0
    with suppress(Diverged):
        for checkpoint in islice(learn(config, request.seed), request.budget):
            reached += 1
            if keeps_curve:
                curve.append(_fly(checkpoint, request))
            if chooses:
                verdicts.append(validate_checkpoint(checkpoint, config))
                if min(verdicts, key=lambda verdict: verdict.cost) is verdicts[-1]:
                    kept = checkpoint
            elif reached == request.budget:
                kept = checkpoint
    if keeps_curve:
        curve += [Figures(steps=steps) for steps in schedule[reached:]]
    if kept is None:
        return Result(figures=Figures(steps=schedule[-1]), curve=tuple(curve), diverged=True), None

    figures = curve[schedule.index(kept.steps)] if keeps_curve else _fly(kept, request)
    result = Result(figures=figures, curve=tuple(curve), diverged=reached < request.budget)
    if request.stage != "benchmark":
        return result, None
    points = tuple(verdict.point for verdict in verdicts)
    return result, kept.policy_file(config, request.seed, request.command, points)


def _fly(checkpoint: Checkpoint, request: RunRequest) -> Figures:
    flight = replace(solo_config(checkpoint.actor(request.config)), scenario=Scenario(Wind.COMPOSITE))
    return summarize(checkpoint.steps, list(fly_episodes(flight, request.episodes)))


def summarize(steps: int, episodes: list[Episode]) -> Figures:
    rmse_m = [episode.score.rmse_m if episode.completed else None for episode in episodes]
    columns: dict[str, Iterable[float | None]] = {
        "within_tight": (episode.score.within_tight for episode in episodes),
        "within_wide": (episode.score.within_wide for episode in episodes),
        "success": (float(episode.success) for episode in episodes),
        "completion": (float(episode.completed) for episode in episodes),
        "error_m": (LOST_M if error is None else error for error in rmse_m),
        "rmse_m": rmse_m,
    }
    return Figures.model_validate(
        {"steps": steps} | {name: MeanEstimate.of(values) for name, values in columns.items()}
    )


def pool(repeats: list[Figures]) -> Figures:
    """Over seeds. The standard errors are then those between seeds, and those between episodes only for one."""
    if len(repeats) == 1:
        return repeats[0]
    names = [name for name in Figures.model_fields if name != "steps"]
    means = {name: [estimate.mean for one in repeats if (estimate := getattr(one, name))] for name in names}
    steps = round(sum(one.steps for one in repeats) / len(repeats))
    return Figures.model_validate({"steps": steps} | {name: MeanEstimate.of(values) for name, values in means.items()})


def assured(figures: Figures, objective: Objective) -> float:
    """The merit less its standard error."""
    return figures.merit(objective) - (getattr(figures, objective).standard_error or 0.0)
