"""A training run as a series of validated checkpoints. It needs no folder, so any worker can make one."""

import gc
import math
import tempfile
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
from onnx import ModelProto

from flightrt.errors import InputError
from flightrt.evaluation.episodes import VALIDATION_SEEDS, evaluate, solo_config
from flightrt.export.checkpoints.conversion import convert_checkpoint
from flightrt.export.writing import stamp
from flightrt.policies.policy import Policy
from flightrt.policies.provenance import Point, Provenance, store_provenance
from flightrt.runtime.actor import Actor
from flightrt.sim_bridge.mismatch import DEGRADED
from flightrt.sim_bridge.scenario import Scenario, Wind
from flightrt.training.config import TrainConfig
from flightrt.training.learner.algorithms import ALGORITHMS, Compiled
from flightrt.training.learner.kernels import Floats
from flightrt.vehicle.airframe import RateLoop, find_airframe

VALIDATION_EPISODES = 8
"""In wind on the airframe itself. Each other case has fewer, and counts for less in proportion."""
_REALISTIC_THRUST = 1.4  # times the weight. With less, some draws of the realistic flaws cannot fly.
_NEGLIGIBLE_M = 0.01
_CHATTER_M_S = 0.005
"""The cost of rotors that never settle in still air, for each full swing a second. It hardly shows in the error."""


class Diverged(InputError):
    """The weights are no longer finite."""


@dataclass(frozen=True)
class Checkpoint:
    steps: int
    model: ModelProto
    """With its contract."""
    archive: bytes
    """The stable-baselines3 zip that `model` was exported from."""

    def actor(self, config: TrainConfig) -> Actor:
        return Actor.load(Policy(Path(config.name), self.model, config.contract), "native")

    def policy_file(self, config: TrainConfig, seed: int, command: str, curve: tuple[Point, ...]) -> bytes:
        """Add to `model` the record of how it was made, and give it as a file."""
        made = Provenance(
            command=command, algo=config.algo, recipe=config.digest, seed=seed, steps=self.steps, curve=curve
        )
        store_provenance(self.model, made)
        return bytes(self.model.SerializeToString())


def export(learner: Compiled, config: TrainConfig, steps: int, weights: Floats) -> Checkpoint:
    if not np.isfinite(weights).all():
        raise Diverged(f"Training diverged by step {steps:,}", "Lower learning_rate")
    archive = learner.checkpoint(weights)
    with tempfile.TemporaryDirectory() as scratch:
        (path := Path(scratch) / f"{config.name}.zip").write_bytes(archive)
        model = convert_checkpoint(path).model
    stamp(model, config.contract)
    return Checkpoint(steps, model, archive)


def new_learner(config: TrainConfig, seed: int) -> Compiled:
    gc.collect()  # the library's callbacks hold an earlier run, with its replay buffer, in a cycle
    return ALGORITHMS[config.algo](config, seed)


def learn(config: TrainConfig, seed: int) -> Iterator[Checkpoint]:
    learner = new_learner(config, seed)
    for steps in config.checkpoint_steps:
        learner.learn_until(steps)
        yield export(learner, config, steps, learner.updates.averaged_actor)


@dataclass(frozen=True)
class Validation:
    point: Point
    cost: float
    """Lower is better: a weighted geometric mean of errors in metres, in which a lost flight counts as one."""


def validate_checkpoint(checkpoint: Checkpoint, config: TrainConfig) -> Validation:
    """On winds that are used neither for learning nor for any reported figure."""
    actor = checkpoint.actor(config)
    home, windy, real = config.airframe, Scenario(Wind.COMPOSITE), Scenario(Wind.COMPOSITE, realistic=True)
    cases = [(home, windy, 1.0)]
    if config.vehicles != "exact":
        cases.append(
            (home, real, 0.5)
            if home.level_thrust_to_weight > _REALISTIC_THRUST
            else (home, replace(windy, mismatch=DEGRADED), 0.4)
        )
    if config.vehicles == "wide":
        stock = find_airframe("x500-ordinary").model_copy(
            update={"rate_loop": RateLoop(gain_per_s=16.0, delay_s=0.012)}
        )
        cases += [
            (stock, windy, 0.25),
            (find_airframe("crazyflie-brushless"), real, 0.5),
            (find_airframe("heavy"), real, 0.5),
        ]
    cases.append((home, Scenario(), 0.5))

    results, cost = [], 0.0
    for airframe, scenario, weight in cases:
        episodes = 1 if scenario.wind is Wind.NONE else math.ceil(weight * VALIDATION_EPISODES)
        flight = replace(solo_config(actor), airframe=airframe, scenario=scenario)
        results.append(result := evaluate(flight, range(VALIDATION_SEEDS, VALIDATION_SEEDS + episodes)))
        error_m = (result.rmse_m or 0.0) * result.completion + 1 - result.completion
        cost += weight * math.log(error_m + _NEGLIGIBLE_M)
    first, *_, still = results
    cost = math.exp(cost / sum(weight for *_, weight in cases)) + _CHATTER_M_S * (still.smoothness_per_s or 0.0)
    return Validation(
        Point(steps=checkpoint.steps, success=first.success, completion=first.completion, rmse_m=first.rmse_m), cost
    )
