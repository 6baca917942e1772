"""Finds the gains in evaluation/baselines.py on validation seeds: `python -m benchmarks.tune_baselines sharp|soft`."""

import math
import sys
from dataclasses import astuple, replace

import numpy as np

from flightrt.control.pid import Gains
from flightrt.evaluation.baseline_actor import baseline_config
from flightrt.evaluation.baselines import SharpPid, SoftPid
from flightrt.evaluation.episodes import VALIDATION_SEEDS, evaluate
from flightrt.sim_bridge.mismatch import DEGRADED
from flightrt.sim_bridge.scenario import Scenario, Wind
from flightrt.vehicle.airframe import find_airframe

STILL, WIND, WORN = Scenario(), Scenario(Wind.COMPOSITE), Scenario(Wind.COMPOSITE, mismatch=DEGRADED)


def fly(baseline, scenario, first_seed, episodes):
    config = replace(baseline_config(baseline, find_airframe("crazyflie")), scenario=scenario)
    return evaluate(config, range(first_seed, first_seed + episodes))


def sharp(overdrive, rate_gain_share, observer_lag_s, *gains):
    return SharpPid(Gains(SharpPid.gains.half_rise_s, *gains), overdrive, rate_gain_share, observer_lag_s)


def sharp_cost(baseline, seed):
    """RMSE in wind. The degraded variant counts for a fiftieth as much, and a failure as an error of 0.3 m."""
    flown = (1.0, fly(baseline, WIND, seed, 6)), (0.02, fly(baseline, WORN, seed, 2))
    return sum(weight * ((one.rmse_m or 0.3) + 0.3 * (1 - one.success)) for weight, one in flown)


def soft_cost(baseline):
    """The distance from the study's row: 0.023 m in still air; in wind no success, 13% completed and 0.426 m.

    A wobble in still air counts against it, since that is the cheap way to an error of 0.023 m.
    """
    still, wind = fly(baseline, STILL, VALIDATION_SEEDS, 4), fly(baseline, WIND, VALIDATION_SEEDS, 60)
    misses = (
        0.5 * math.log(still.rmse_m / 0.023),
        0.2 * still.rms_tilt_deg,
        3 * wind.success,
        math.log((wind.completion + 0.02) / 0.15),
        math.log((wind.rmse_m or 1.5) / 0.426),
    )
    print(astuple(baseline)[:-1], still.rmse_m, still.rms_tilt_deg, wind.completion, wind.rmse_m, flush=True)
    return sum(miss**2 for miss in misses)


def fit_soft():
    loops = [(5.08, 1.66, 0.43, 4.8), (10, 3, 1, 4.6), (14, 3.6, 1, 5.5), (20, 5, 1, 6)]
    return min((SoftPid(*gains, 15, lean) for gains in loops for lean in (0.5, 0.53, 0.56)), key=soft_cost)


def cross_entropy(cost, start, spread, generations=10, population=20):
    """The cross-entropy method on the gains' logarithms. `cost(gains, seed)` flies fresh seeds in each generation."""
    random = np.random.default_rng(0)
    mean, spread = np.log(start), np.full(len(start), spread)
    for generation in range(generations):
        steps = random.normal(size=(population // 2, len(mean))) * spread
        trials = mean + np.vstack([steps, -steps])
        costs = [cost(np.exp(trial).tolist(), VALIDATION_SEEDS + 100 * generation) for trial in trials]
        best = trials[np.argsort(costs)[: population // 4]]
        spread = np.sqrt(0.7 * spread**2 + 0.3 * np.mean((best - mean) ** 2, axis=0))
        mean = best.mean(axis=0)
    return [float(f"{gain:.3g}") for gain in np.exp(mean)]


def tune_sharp():
    start = [2.5, 0.43, 0.004, 2.6, 13, 3.8, 6.9, 9.7, 1.6, 13, 1.7, 0.2, 0.27, 0.74]
    return sharp(*cross_entropy(lambda gains, seed: sharp_cost(sharp(*gains), seed), start, 0.15))


if __name__ == "__main__":
    found = {"sharp": tune_sharp, "soft": fit_soft}[sys.argv[1]]()
    print(found)
    for scenario in (STILL, WIND, WORN):
        print(fly(found, scenario, VALIDATION_SEEDS + 50_000, 100))
