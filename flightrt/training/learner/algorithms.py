"""The off-policy algorithms: spells of flying and of learning in turn, on stable-baselines3's schedule."""

import math
from collections.abc import Callable, Sequence
from typing import ClassVar

import numpy as np

from flightrt.training.config import ROUND, Algo, TrainConfig
from flightrt.training.envs.batched import BatchedEnvironment
from flightrt.training.envs.own_reward import RewardFile
from flightrt.training.learner import objectives
from flightrt.training.learner.kernels import Floats
from flightrt.training.learner.networks import Layer
from flightrt.training.learner.normalizer import Normalizer
from flightrt.training.learner.reward_survey import survey_reward
from flightrt.training.learner.symmetry import find_symmetries
from flightrt.training.learner.updates import ActorCritic, Deterministic, Stochastic

_OU_THETA, _OU_DT = 0.15, 0.01  # stable-baselines3's


class Learner:
    updates_class: ClassVar[type[ActorCritic]]
    critics: ClassVar[int] = 2
    combine = staticmethod(objectives.lowest)

    def __init__(self, config: TrainConfig, seed: int, reward: RewardFile | None = None) -> None:
        self._config, self._seed, self.steps = config, seed, 0
        survey = survey_reward(config, reward) if reward else None
        self._environment = BatchedEnvironment(config, config.environments, survey.score if survey else None)
        self._normalizer = Normalizer.of(contract := config.contract)
        self._random = np.random.default_rng(seed)
        is_mirrored = config.mirror and (survey is None or survey.is_symmetric)
        symmetries = find_symmetries(contract) if is_mirrored else [0]
        self.updates = self.updates_class(config, symmetries, self.critics, self.combine, self._random)
        self._noise = np.zeros((config.environments, contract.action_size), np.float32)

    def start_from(self, parent: Sequence[Layer]) -> None:
        self.updates.start_from(self._normalizer.taken_from(parent))

    def actor_layers(self, weights: Floats) -> list[Layer]:
        """The actor that has `weights`, as plain layers that take the contract's observation."""
        return self._normalizer.folded_into(list(self.updates.actor_shape.dense(weights)))

    def learn_until(self, steps: int, on_round: Callable[[], None] = lambda: None) -> None:
        """From fresh episodes and fresh random numbers, so that a resumed run is the one that would have been."""
        config, environment = self._config, self._environment
        self._random, environment.random = np.random.default_rng([self._seed, steps]).spawn(2)
        self._noise[:] = 0.0
        self.updates.transitions.end_episodes()
        environment.reset()
        seen = self._observe()
        while self.steps < steps:
            for _ in range(ROUND):
                seen = self._fly(seen)
            on_round()
            if self.steps > config.learning_starts:
                self.train(ROUND * config.gradient_steps)

    def train(self, gradient_steps: int) -> None:
        config, updates = self._config, self.updates
        rate = config.learning_rate * (1 - (1 - config.final_rate_share) * min(self.steps / config.steps, 1))
        is_actor_frozen = bool(config.parent) and self.steps <= config.checkpoint_steps[0]
        for _ in range(gradient_steps):
            updates.sample(self._random)
            updates.step(rate, is_actor_frozen)

    def _observe(self) -> Floats:
        return self._normalizer.apply(self._environment.observations())

    def _fly(self, seen: Floats) -> Floats:
        actions = self._explore(seen)
        rewards, lost, timed_out = self._environment.step(actions)
        later = self._observe()
        self.updates.transitions.add(seen, later, actions, rewards, lost, timed_out)
        self.steps += len(seen)
        ended = np.flatnonzero(lost | timed_out).tolist()
        for index in ended:
            self._environment.restart(index)
        return self._observe() if ended else later

    def _explore(self, seen: Floats) -> Floats:
        config, random = self._config, self._random
        if self.steps < config.learning_starts and not config.parent:
            actions = random.uniform(-1, 1, self._noise.shape).astype(np.float32)
        else:
            actions = self.updates.act(seen, random)
        if config.noise_scale:
            draws: np.ndarray = random.standard_normal(self._noise.shape, np.float32) * config.noise_scale
            if config.noise == "ou":
                kept = np.where(self._environment.steps[:, None] == 0, 0.0, 1 - _OU_THETA * _OU_DT)
                draws = self._noise * kept + draws * math.sqrt(_OU_DT)
            self._noise[:] = draws
            actions = (actions + self._noise).clip(-1, 1)
        return actions


class Sac(Learner):
    updates_class = Stochastic


class Td3(Learner):
    updates_class = Deterministic


class Tad3(Td3):
    """TD3, with the mean of the target critics in place of their minimum."""

    combine = staticmethod(objectives.mean)


class Ddpg(Td3):
    critics = 1


ALGORITHMS: dict[Algo, type[Learner]] = {"sac": Sac, "td3": Td3, "tad3": Tad3, "ddpg": Ddpg}
