"""A study from its folder to its summary."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from flightrt.cluster import Cluster
from flightrt.training.storage import holding
from flightrt.training.tuning.design import Objective, Stage
from flightrt.training.tuning.record import BEST, Study, actor_path, find_study
from flightrt.training.tuning.runs import Figures, pool, train_run
from flightrt.training.tuning.space import Settings
from flightrt.training.tuning.stages import Trainer, Tuner, train_command


@dataclass(frozen=True)
class Candidate:
    trial: int | None
    """None for the untuned settings."""
    settings: Settings
    figures: Figures


@dataclass(frozen=True)
class Trained:
    seed: int
    policy: str | None
    """None if training diverged before its first checkpoint."""
    figures: Figures


@dataclass(frozen=True)
class StudySummary:
    settings_file: str
    command: str
    runs: dict[Stage, int]
    diverged: int
    objective: Objective
    trial_steps: int
    correlation: float | None
    correlations: dict[Objective, tuple[float, ...]]
    candidates: list[Candidate]
    """On the validation seeds."""
    winner: Candidate
    """On the benchmark's seeds, as are the rest."""
    curve: list[Figures]
    actors: list[Trained]


def summarize(study: Study, folder: Path) -> StudySummary:
    calibration, (winner,) = study.calibration, study.entries["benchmark"]
    assert calibration is not None
    results = [result for entries in study.entries.values() for entry in entries for result in entry.results.values()]
    curve = [pool(list(at)) for at in zip(*(result.curve for result in winner.results.values()), strict=True)]
    paths = {seed: actor_path(folder, study, seed) for seed in winner.results}
    return StudySummary(
        settings_file=str(folder / BEST),
        command=train_command(study, folder / BEST),
        runs=study.done(),
        diverged=sum(result.diverged for result in results),
        objective=calibration.objective,
        trial_steps=curve[calibration.budget - 1].steps,
        correlation=calibration.correlation,
        correlations=calibration.correlations,
        candidates=[Candidate(entry.trial, entry.settings, entry.figures) for entry in study.entries["validation"]],
        winner=Candidate(winner.trial, winner.settings, winner.figures),
        curve=curve,
        actors=[
            Trained(seed, str(path) if path.exists() else None, winner.results[seed].figures)
            for seed, path in paths.items()
        ],
    )


Watcher = Callable[[Study], Callable[[Stage], None]]
"""Is given the study as it was found, and gives what to call whenever it has moved on."""


def tune(
    wanted: Study,
    folder: Path,
    cluster: Cluster,
    watch: Watcher = lambda study: lambda stage: None,
    trainer: Trainer = train_run,
) -> StudySummary:
    """A study that was interrupted in `folder` carries on, and loses only the runs that were under way."""
    with holding(folder):
        study = find_study(folder, wanted.model_copy(deep=True))
        Tuner(study, folder, cluster, watch(study), trainer).finish()
        return summarize(study, folder)
