"""A trainer that takes no time, whose best learning rate is known."""

import math

import numpy as np

from flightrt.training.config import make_config
from flightrt.training.tuning.design import make_design
from flightrt.training.tuning.record import Study
from flightrt.training.tuning.runs import CURVED, Figures, MeanEstimate, Result
from flightrt.vehicle.airframe import find_airframe

BEST_RATE = 5e-4
SMALL = {"calibration_runs": 5, "trials": 6, "random_trials": 3, "batch": 2, "shortlist": 4, "candidates": 2}
SMALL |= {"validation_seeds": 2, "benchmark_seeds": 2}


def make_study(algo="sac", preset="quick", changes=None, **sizes):
    config = make_config(algo, "thrust_rates", find_airframe("crazyflie"), preset, changes)
    config, design = make_design(config, changes or (), sizes, "sizes.toml")
    return Study(recipe=config, design=design)


def figures(steps=0, **means):
    return Figures(steps=steps, **{name: MeanEstimate(mean=mean, standard_error=0.0) for name, mean in means.items()})


class Trainer:
    """Until the third checkpoint its figures are noise. It stops as if killed after `lasts` runs."""

    def __init__(self, lasts=math.inf, best_rate=BEST_RATE):
        self.requests, self._lasts, self._best_rate = [], lasts, best_rate

    def __call__(self, request):
        if len(self.requests) >= self._lasts:
            raise KeyboardInterrupt
        self.requests.append(request)
        random = np.random.default_rng(request.seed)
        final_m = 0.03 + 0.1 * abs(math.log(request.config.learning_rate / self._best_rate)) + random.uniform(0, 1e-4)
        errors_m = [random.uniform(1, 2) if at < 2 else final_m for at in range(request.budget)]
        curve = tuple(
            figures(1000 * number, error_m=error, rmse_m=error, within_tight=math.exp(-error), completion=1.0)
            for number, error in enumerate(errors_m, 1)
        )
        actor = f"actor {request.seed}".encode() if request.stage == "benchmark" else None
        return Result(figures=curve[-1], curve=curve if request.stage in CURVED else ()), actor
