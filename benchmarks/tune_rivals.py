"""Finds the gains in flightrt/policies/rivals.py: `python -m benchmarks.tune_rivals sharp|soft`.

The cross-entropy method on the gains' logarithms. Each generation flies fresh validation seeds.
"""

import math
import sys
from dataclasses import replace

import numpy as np

from flightrt.evaluation.episodes import VALIDATION_SEEDS, evaluate
from flightrt.evaluation.rival_actor import rival_plan
from flightrt.policies.pid import Gains
from flightrt.policies.rivals import SharpPid, SoftPid
from flightrt.sim_bridge.scenario import DEGRADED, Scenario, Wind
from flightrt.vehicle.airframe import find_airframe

STILL, WIND, WORN = Scenario(), Scenario(Wind.COMPOSITE), Scenario(Wind.COMPOSITE, flaws=DEGRADED)


def fly(rival, scenario, first_seed, episodes):
    plan = replace(rival_plan(rival, find_airframe("crazyflie")), scenario=scenario)
    return evaluate(plan, range(first_seed, first_seed + episodes))


def sharp(overdrive, rate_gain_share, *gains):
    return SharpPid(Gains(Gains.half_rise_s, *gains), overdrive, rate_gain_share)


def sharp_cost(rival, seed):
    """RMSE in wind. The degraded variant counts for a fiftieth as much, and a failure as an error of 0.3 m."""
    flown = (1.0, fly(rival, WIND, seed, 6)), (0.02, fly(rival, WORN, seed, 2))
    return sum(weight * ((one.rmse_m or 0.3) + 0.3 * (1 - one.success)) for weight, one in flown)


def soft_cost(rival, seed):
    """The distance from the study's row: 0.023 m in still air; in wind no success, 13% completed and 0.426 m."""
    still, wind = fly(rival, STILL, seed, 3), fly(rival, WIND, seed, 16)
    misses = (
        0.5 * math.log((still.rmse_m or 3) / 0.023),
        3 * (1 - still.success),
        3 * wind.success,
        3 * (wind.completion - 0.13),
        math.log((wind.rmse_m or 1.5) / 0.426),
    )
    return sum(miss**2 for miss in misses)


SEARCHES = {
    "sharp": (sharp, sharp_cost, [1.6, 0.7, 3, 10, 2.8, 5.5, 10, 1.5, 8, 1.7, 0.2, 0.2, 0.5], 18, 20),
    "soft": (SoftPid, soft_cost, [5.08, 1.4, 0.43, 4.2, 13], 10, 16),
}


def search(make, cost, start, generations, population):
    random = np.random.default_rng(0)
    mean, spread = np.log(start), np.full(len(start), 0.2)
    for generation in range(generations):
        steps = random.normal(size=(population // 2, len(mean))) * spread
        trials = mean + np.vstack([steps, -steps])
        costs = [cost(make(*np.exp(trial)), VALIDATION_SEEDS + 100 * generation) for trial in trials]
        best = trials[np.argsort(costs)[: population // 4]]
        spread = np.sqrt(0.7 * spread**2 + 0.3 * np.mean((best - mean) ** 2, axis=0))
        mean = best.mean(axis=0)
        gains = [float(f"{gain:.3g}") for gain in np.exp(mean)]
        print(f"median cost {np.median(costs):.4f}", gains, flush=True)
    return make(*gains)


if __name__ == "__main__":
    found = search(*SEARCHES[sys.argv[1]])
    print(found)
    for scenario in (STILL, WIND, WORN):
        print(fly(found, scenario, VALIDATION_SEEDS + 50_000, 100))
