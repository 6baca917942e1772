"""stable-baselines3's off-policy algorithms, with compiled steps in place of torch's."""

import io
import math
from typing import Any, ClassVar, cast

import numpy as np
import torch
from gymnasium.spaces import Box
from stable_baselines3 import DDPG, SAC, TD3
from stable_baselines3.common.logger import Logger
from stable_baselines3.common.off_policy_algorithm import OffPolicyAlgorithm
from stable_baselines3.common.type_aliases import MaybeCallback

from flightrt.training.config import ROUND, Algo, TrainConfig
from flightrt.training.envs.vec_env import HoverEnvironments
from flightrt.training.learner import objectives
from flightrt.training.learner.kernels import Floats
from flightrt.training.learner.networks import Shape
from flightrt.training.learner.updates import ActorCritic, Deterministic, Stochastic

_OU_THETA, _OU_DT = 0.15, 0.01  # stable-baselines3's


class Compiled(OffPolicyAlgorithm):
    """The library collects the episodes and keeps the schedule. Its torch policy is only what `checkpoint` saves."""

    updates_class: ClassVar[type[ActorCritic]]
    critics: ClassVar[int] = 2
    combine = staticmethod(objectives.lowest)

    def __init__(self, config: TrainConfig, seed: int) -> None:
        self._config, self._seed = config, seed
        self._environments = HoverEnvironments(config, config.environments)
        shared = ("learning_rate", "learning_starts", "batch_size", "tau", "gamma")
        cast(Any, super()).__init__(
            "MlpPolicy",
            self._environments,
            policy_kwargs={"net_arch": list(config.hidden), "n_critics": self.critics},
            train_freq=ROUND,
            gradient_steps=ROUND * config.gradient_steps,
            device="cpu",
            _init_setup_model=False,
            **{key: getattr(config, key) for key in shared},
        )
        self._random = np.random.default_rng(seed)
        self.updates = self.updates_class(config, self.critics, self.combine, self._random)
        self.replay_buffer = cast(Any, self.updates.transitions)
        self._noise = np.zeros((config.environments, config.contract.action_size), np.float32)
        self.flightrt_contract = config.contract.model_dump_json(exclude_none=True)
        self.observation_space = Box(-np.inf, np.inf, (config.contract.observation_size,), np.float32)  # no hints
        self._setup_model()
        self.set_logger(Logger(None, []))

    def learn_until(self, steps: int, callback: MaybeCallback = None) -> None:
        """From fresh episodes and fresh random numbers, so that a resumed run is the one that would have been."""
        self._random, self._environments.batch.random = np.random.default_rng([self._seed, steps]).spawn(2)
        self._last_obs, self._noise[:] = None, 0.0
        self.updates.transitions.end_episodes()
        self.learn(steps - self.num_timesteps, callback, log_interval=cast(Any, None), reset_num_timesteps=False)

    def train(self, gradient_steps: int, batch_size: int = 0) -> None:
        config, updates = self._config, self.updates
        rate = config.learning_rate * (1 - (1 - config.final_rate_share) * min(self.num_timesteps / config.steps, 1))
        is_actor_frozen = bool(config.parent) and self.num_timesteps <= config.checkpoint_steps[0]
        for _ in range(gradient_steps):
            updates.transitions.sample(self._random, updates.batch)
            self._random.standard_normal(out=updates.draws, dtype=np.float32)
            updates.step(rate, is_actor_frozen)

    def _sample_action(self, learning_starts: int, action_noise: Any = None, n_envs: int = 1) -> tuple[Floats, Floats]:
        config, random = self._config, self._random
        if self.num_timesteps < learning_starts and not config.parent:
            actions = random.uniform(-1, 1, self._noise.shape).astype(np.float32)
        else:
            actions = self.updates.act(cast(Floats, self._last_obs), random)
        if config.noise_scale:
            draws: np.ndarray = random.standard_normal(self._noise.shape, np.float32) * config.noise_scale
            if config.noise == "ou":
                kept = np.where(self._environments.batch.steps[:, None] == 0, 0.0, 1 - _OU_THETA * _OU_DT)
                draws = self._noise * kept + draws * math.sqrt(_OU_DT)
            self._noise[:] = draws
            actions = (actions + self._noise).clip(-1, 1)
        return actions, actions

    def checkpoint(self, weights: Floats) -> bytes:
        """A zip that the library's own class loads, with the actor that has `weights`, and its contract."""
        load_dense(cast(Any, self).actor, self.updates.actor_shape, weights)
        ours = ["_config", "_seed", "_environments", "_random", "_noise", "updates", "_last_obs", "_last_original_obs"]
        self.save(content := io.BytesIO(), exclude=ours)
        return content.getvalue()


def load_dense(network: torch.nn.Module, shape: Shape, weights: Floats) -> None:
    """Give a torch network these weights. SAC's two heads share our last layer."""
    linears = iter(module for module in network.modules() if isinstance(module, torch.nn.Linear))
    for matrix, bias in shape.dense(weights):
        while len(bias):
            size = (linear := next(linears)).out_features
            linear.load_state_dict({"weight": torch.tensor(matrix[:size]), "bias": torch.tensor(bias[:size])})
            matrix, bias = matrix[size:], bias[size:]


class Sac(Compiled, SAC):
    updates_class = Stochastic


class Td3(Compiled, TD3):
    updates_class = Deterministic


class Tad3(Td3):
    """TD3, with the mean of the target critics in place of their minimum."""

    combine = staticmethod(objectives.mean)


class Ddpg(Compiled, DDPG):
    updates_class = Deterministic
    critics = 1


ALGORITHMS: dict[Algo, type[Compiled]] = {"sac": Sac, "td3": Td3, "tad3": Tad3, "ddpg": Ddpg}
