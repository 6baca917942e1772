"""A training run as a series of validated checkpoints. It needs no folder, so any worker can make one."""

import math
import tempfile
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
from onnx import ModelProto

from flightrt.errors import InputError
from flightrt.evaluation.episodes import VALIDATION_SEEDS, Results, evaluate, solo_config
from flightrt.export.checkpoints.conversion import convert_checkpoint
from flightrt.export.paths import without_paths
from flightrt.export.writing import stamp
from flightrt.policies.policy import Policy
from flightrt.policies.provenance import Point, Provenance, store_provenance
from flightrt.runtime.actor import Actor
from flightrt.sim_bridge.mismatch import DEGRADED
from flightrt.sim_bridge.scenario import Scenario, Wind
from flightrt.training.config import TrainConfig
from flightrt.training.envs.batched import EPISODE_S, BatchedEnvironment
from flightrt.training.envs.foreign import output_ranges
from flightrt.training.envs.own_reward import RewardFile
from flightrt.training.learner.algorithms import ALGORITHMS, Learner
from flightrt.training.learner.kernels import Floats
from flightrt.training.learner.reward_survey import survey_reward
from flightrt.training.sb3_archive import write_archive
from flightrt.vehicle.airframe import Airframe, RateLoop, find_airframe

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
            command=without_paths(command),
            algo=config.algo,
            recipe=config.digest,
            seed=seed,
            steps=self.steps,
            curve=curve,
        )
        store_provenance(self.model, made)
        return bytes(self.model.SerializeToString())


def export(learner: Learner, config: TrainConfig, steps: int, weights: Floats) -> Checkpoint:
    if not np.isfinite(weights).all():
        raise Diverged(f"Training diverged by step {steps:,}", "Lower learning_rate")
    archive = write_archive(config, steps, learner.actor_layers(weights), learner.critics)
    with tempfile.TemporaryDirectory() as scratch:
        (path := Path(scratch) / f"{config.name}.zip").write_bytes(archive)
        model = convert_checkpoint(path).model
    stamp(model, config.contract)
    return Checkpoint(steps, model, archive)


def new_learner(config: TrainConfig, seed: int, reward: RewardFile | None = None) -> Learner:
    return ALGORITHMS[config.algo](config, seed, reward)


def learn(config: TrainConfig, seed: int) -> Iterator[Checkpoint]:
    learner = new_learner(config, seed)
    for steps in config.checkpoint_steps:
        learner.learn_until(steps)
        yield export(learner, config, steps, learner.updates.averaged_actor)


@dataclass(frozen=True)
class Validation:
    point: Point
    cost: float
    """Lower is better: a weighted geometric mean of errors in metres, in which a lost flight counts as one.

    With a user's reward, it is the share of lost flights less the mean of that reward.
    """


type _Case = tuple[Airframe, Scenario, int, float]
"""With its number of episodes and its weight."""


def validate_checkpoint(
    checkpoint: Checkpoint, config: TrainConfig, reward: RewardFile | None = None, on_two_cores: bool = False
) -> Validation:
    """On winds that are used neither for learning nor for any reported figure."""

    def fly(some: list[_Case]) -> list[Results]:
        alone, results = solo_config(checkpoint.actor(config)), []
        for airframe, scenario, episodes, _ in some:
            seeds = range(VALIDATION_SEEDS, VALIDATION_SEEDS + episodes)
            results.append(evaluate(replace(alone, airframe=airframe, scenario=scenario), seeds))
        return results

    cases = _cases(config)[: 1 if reward else None]
    first_half = math.ceil(len(cases) / 3)  # the first cases are the longest
    parts = [cases[:first_half], cases[first_half:]] if on_two_cores and not reward else [cases]
    with ThreadPoolExecutor(len(parts)) as pool:
        results = [result for part in pool.map(fly, parts) for result in part]
    first, still = results[0], results[-1]
    point = Point(steps=checkpoint.steps, success=first.success, completion=first.completion, rmse_m=first.rmse_m)
    if reward:
        return Validation(point, 1 - first.completion - _mean_reward(checkpoint, config, reward))
    cost = 0.0
    for result, (*_, weight) in zip(results, cases, strict=True):
        error_m = (result.rmse_m or 0.0) * result.completion + 1 - result.completion
        cost += weight * math.log(error_m + _NEGLIGIBLE_M)
    cost = math.exp(cost / sum(weight for *_, weight in cases)) + _CHATTER_M_S * (still.smoothness_per_s or 0.0)
    return Validation(point, cost)


def _cases(config: TrainConfig) -> list[_Case]:
    """The first is the airframe as it is, and the last is still air. An action with too little range meets no wind."""
    wind = Wind.COMPOSITE if config.wind_share == 1 else Wind.NONE
    home, windy, real = config.airframe, Scenario(wind), Scenario(wind, realistic=True)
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
    counted = [(vehicle, flaws, math.ceil(weight * VALIDATION_EPISODES), weight) for vehicle, flaws, weight in cases]
    return [*counted, (home, Scenario(), 1, 0.5)]


def _mean_reward(checkpoint: Checkpoint, config: TrainConfig, reward: RewardFile) -> float:
    """A user's reward may want something other than the least error."""
    environment = BatchedEnvironment(config, 4 * VALIDATION_EPISODES, survey_reward(config, reward).score)
    environment.random = np.random.default_rng(VALIDATION_SEEDS)
    environment.reset()
    contract, actor, means = environment.contract, checkpoint.actor(config).backend, []
    middle, half = output_ranges(contract)
    for _ in range(math.ceil(EPISODE_S * contract.rate_hz)):
        actions = actor(np.ascontiguousarray(environment.observations()[:, : contract.observation_size]))
        rewards, lost, _ = environment.step((actions - middle) / half)
        means.append(rewards.mean())
        for index in np.flatnonzero(lost).tolist():
            environment.restart(index)
    return float(np.mean(means))
