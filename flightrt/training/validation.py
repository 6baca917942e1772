"""Judging a checkpoint on winds that are used neither for learning nor for any reported figure."""

import math
from dataclasses import dataclass, replace

from flightrt.evaluation.episodes import VALIDATION_SEEDS, evaluate, solo_config
from flightrt.policies.provenance import Point
from flightrt.sim_bridge.scenario import DEGRADED, ModelMismatch, Scenario, Wind
from flightrt.training.config import TrainConfig
from flightrt.training.envs.task import large_airframe
from flightrt.training.learning import Checkpoint
from flightrt.vehicle.airframe import Airframe, RateLoop

EPISODES = 8
"""In wind on the airframe itself. Each other case has fewer, and counts for less in proportion."""
_CHATTER_M_S = 0.005
"""The cost of rotors that never settle in still air, for each full swing a second. It hardly shows in the error."""


@dataclass(frozen=True)
class Validation:
    point: Point
    cost: float
    """Lower is better: a weighted sum of errors in metres, in which a lost flight counts as one."""


def validate_checkpoint(checkpoint: Checkpoint, recipe: TrainConfig) -> Validation:
    actor = checkpoint.actor(recipe)
    cases: list[tuple[Airframe, Wind, ModelMismatch, float]] = [(recipe.airframe, Wind.COMPOSITE, ModelMismatch(), 1.0)]
    if recipe.vehicles != "exact":
        cases.append((recipe.airframe, Wind.COMPOSITE, DEGRADED, 0.4))
    if recipe.vehicles == "wide":  # like an autopilot's rate loop behind a link
        slow = large_airframe().model_copy(update={"rate_loop": RateLoop(gain_per_s=16.0, delay_s=0.012)})
        cases.append((slow, Wind.COMPOSITE, ModelMismatch(), 0.4))
    cases.append((recipe.airframe, Wind.NONE, ModelMismatch(), 1.0))

    results, cost = [], 0.0
    for airframe, wind, mismatch, weight in cases:
        episodes = 1 if wind is Wind.NONE else math.ceil(weight * EPISODES)
        config = replace(solo_config(actor), airframe=airframe, scenario=Scenario(wind, mismatch=mismatch))
        results.append(result := evaluate(config, range(VALIDATION_SEEDS, VALIDATION_SEEDS + episodes)))
        cost += weight * ((result.rmse_m or 0.0) * result.completion + 1 - result.completion)
    home, *_, still = results
    cost += _CHATTER_M_S * (still.smoothness_per_s or 0.0)
    return Validation(
        Point(steps=checkpoint.steps, success=home.success, completion=home.completion, rmse_m=home.rmse_m), cost
    )
