"""Finds the baselines' gains on validation seeds: `python -m benchmarks.tune_baselines sharp|soft|geometric`."""

import math
import sys
from dataclasses import astuple, replace
from functools import cache

import numpy as np

from flightrt.control.pid import Gains
from flightrt.evaluation.baseline_actor import baseline_config
from flightrt.evaluation.baselines import SharpPid, SoftPid
from flightrt.evaluation.courses import Course
from flightrt.evaluation.episodes import VALIDATION_SEEDS, evaluate, fly_course
from flightrt.evaluation.geometric import Geometric
from flightrt.sim_bridge.mismatch import DEGRADED
from flightrt.sim_bridge.scenario import Scenario, Wind
from flightrt.vehicle.airframe import find_airframe

STILL, WIND, WORN = Scenario(), Scenario(Wind.COMPOSITE), Scenario(Wind.COMPOSITE, mismatch=DEGRADED)
REALISTIC = Scenario(Wind.COMPOSITE, realistic=True)
TRACKED = (
    ("crazyflie", "eight-fast", STILL),
    ("crazyflie", "pentagram", REALISTIC),
    ("racer", "zigzag", STILL),
    ("x500", "eight", REALISTIC),
    ("x500-ordinary", "polynomial", REALISTIC),
    ("crazyflie-brushless", "eight-fast", STILL),
    ("crazyflie-brushless", "zigzag", REALISTIC),
    ("crazyflie-brushed", "polynomial", STILL),
    ("hexacopter", "eight", REALISTIC),
    ("heavy", "eight-slow", REALISTIC),
)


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


@cache
def course_of(curve, vehicle, seed):
    course = Course.load(curve, find_airframe(vehicle), 1.0, range(0))
    return replace(course, fixed=course.on(seed))


def geometric_cost(gains, seed):
    """The mean logarithm of RMSE, so that each vehicle and curve counts alike. A loss counts as 100 m."""
    errors_m = []
    for index, (vehicle, curve, scenario) in enumerate(TRACKED * 2):
        course = course_of(curve, vehicle, seed + index)
        baseline = Geometric(*gains[:-4]).scaled_to(course.airframe, gains[-4:])
        config = replace(baseline_config(baseline, course.airframe), scenario=scenario)
        errors_m += [episode.figures()["rmse_m"] or 100.0 for episode in fly_course(config, course, [seed + index])]
    return float(np.log(errors_m).mean())


def tune_geometric():
    """Its gains, and the powers with which they fall on slower rotors."""
    start = [35, 10, 35, 10, 380, 38, 1, 1, 1, 0.5, 1.2, 0.4]
    found = cross_entropy(geometric_cost, start, 0.3, generations=12)
    for gains in (start, found):
        print(gains, [geometric_cost(gains, VALIDATION_SEEDS + 50_000 + 100 * n) for n in range(5)])


if __name__ == "__main__":
    if found := {"sharp": tune_sharp, "soft": fit_soft, "geometric": tune_geometric}[sys.argv[1]]():
        print(found)
        for scenario in (STILL, WIND, WORN):
            print(fly(found, scenario, VALIDATION_SEEDS + 50_000, 100))
