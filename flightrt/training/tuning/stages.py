"""The four stages. What each does follows from the record alone, whatever the workers and the interruptions."""

import shlex
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from flightrt.cluster import Cluster
from flightrt.files import exists, write_file
from flightrt.training.tuning.calibration import Calibration, calibrate
from flightrt.training.tuning.design import Stage
from flightrt.training.tuning.record import BEST, Entry, Study, actor_path, write_best, write_study
from flightrt.training.tuning.runs import Result, RunRequest, assured, train_run
from flightrt.training.tuning.search import medoids, propose
from flightrt.training.tuning.space import revise

Trainer = Callable[[RunRequest], tuple[Result, bytes | None]]


def train_command(study: Study, settings: Path, *more: object) -> str:
    config = study.config
    options = ["--algo", config.algo, "--action", config.action, "--airframe", study.airframe, "--settings", settings]
    return shlex.join(map(str, ["flightrt", "train", *options, *more, "-o", config.name]))


@dataclass(frozen=True)
class Tuner:
    """Takes `study` to its end. The caller holds the folder."""

    study: Study
    folder: Path
    cluster: Cluster
    on_progress: Callable[[Stage], None] = lambda stage: None
    trainer: Trainer = train_run

    def finish(self) -> None:
        calibration = self._calibrate()
        self._search(calibration)
        self._validate(calibration)
        self._benchmark()

    def _calibrate(self) -> Calibration:
        study, design = self.study, self.study.design
        if "calibration" not in study.entries:
            drawn = propose(design.space, [], design.calibration_runs, design.training_seed("calibration", 0))
            study.entries["calibration"] = [Entry(settings=settings) for settings in drawn]
        self._train("calibration", 1)
        if study.calibration is None:
            curves = [result.curve for entry in study.entries["calibration"] for result in entry.results.values()]
            study.calibration = calibrate(curves, design.objectives, design.correlation, study.config.checkpoints)
        return study.calibration

    def _search(self, calibration: Calibration) -> None:
        design, trials = self.study.design, self.study.entries.setdefault("search", [])
        while True:
            self._train("search", design.trial_seeds, calibration.budget)
            if len(trials) >= design.trials:
                return
            tried = [(trial.settings, trial.figures.merit(calibration.objective)) for trial in trials]
            count = min(design.batch if trials else design.random_trials, design.trials - len(trials))
            drawn = propose(design.space, tried, count, design.training_seed("search", len(trials)))
            trials += [Entry(settings=settings) for settings in drawn]

    def _validate(self, calibration: Calibration) -> None:
        design, entries = self.study.design, self.study.entries
        if "validation" not in entries:
            trials = entries["search"]
            ranked = sorted(range(len(trials)), key=lambda n: -assured(trials[n].figures, calibration.objective))
            best = [Entry(settings=trials[n].settings, trial=n) for n in ranked[: design.shortlist]]
            distances = np.zeros((len(best), len(best)))
            for key, dimension in design.space.items():
                values = [entry.settings[key] for entry in best]
                distances += [[dimension.distance(one, other) for other in values] for one in values]
            untuned = [Entry(settings={})] if design.baseline else []
            entries["validation"] = untuned + [best[n] for n in medoids(distances, design.candidates)]
        self._train("validation", design.validation_seeds)

    def _benchmark(self) -> None:
        study = self.study
        if "benchmark" not in study.entries:
            best = max(study.entries["validation"], key=lambda entry: assured(entry.figures, "error_m"))
            study.entries["benchmark"] = [Entry(settings=best.settings, trial=best.trial)]
        winner = study.entries["benchmark"][0]
        write_best(self.folder, study, winner.settings)
        for seed, result in list(winner.results.items()):
            if not (result.diverged or exists(actor_path(self.folder, study, seed))):
                del winner.results[seed]
        self._train("benchmark", study.design.benchmark_seeds)

    def _train(self, stage: Stage, repeats: int, budget: int | None = None) -> None:
        """Make whichever of the stage's runs are missing. Candidates share their seeds, and trials do not."""
        study, design, entries = self.study, self.study.design, self.study.entries[stage]
        requests = []
        for index, entry in enumerate(entries):
            first = 0 if stage == "validation" else index * repeats
            for seed in (design.training_seed(stage, first + repeat) for repeat in range(repeats)):
                if seed not in entry.results:
                    config = revise(study.config, entry.settings)
                    command = train_command(study, Path(BEST), "--seed", seed)
                    episodes = design.episode_seeds(stage)
                    requests.append(
                        RunRequest(stage, index, config, seed, budget or config.checkpoints, episodes, command)
                    )
        if requests:
            self._save(stage)
        for request, (result, actor) in self.cluster.map(self.trainer, requests):
            if actor is not None:
                write_file(actor_path(self.folder, study, request.seed), actor)
            entry = entries[request.index]
            entry.results = dict(sorted({**entry.results, request.seed: result}.items()))
            self._save(stage)

    def _save(self, stage: Stage) -> None:
        write_study(self.folder, self.study)
        self.on_progress(stage)
