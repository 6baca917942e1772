"""The geometric baseline, with its gains searched anew for one vehicle's hover."""

from dataclasses import replace

from benchmarks.tune_baselines import cross_entropy
from flightrt.evaluation.baseline_actor import baseline_config
from flightrt.evaluation.episodes import evaluate
from flightrt.evaluation.geometric import Geometric


def tuned_config(airframe, scenario):
    """From 2,560 s of flight in each of 10 generations, which is as much as an actor's default training has."""

    def config(gains):
        return replace(baseline_config(Geometric(*gains), airframe), scenario=scenario)

    def cost(gains, seed):
        results = evaluate(replace(config(gains), duration_s=16), range(seed, seed + 8))
        return (results.rmse_m or 0.0) + 1 - results.completion

    pace = 0.03 / max(airframe.rotors.lag_s, 0.03)
    start = [20 * pace, 7 * pace**0.5, 20 * pace, 8 * pace**0.5, 220 * pace**1.3, 32 * pace**0.5, 1.0]
    return config(cross_entropy(cost, start, 0.35))
