"""Trying a user's reward on some thousands of states, to find its scale and whether it respects the mirrors."""

from dataclasses import dataclass
from functools import lru_cache

import numpy as np
from numpy.typing import NDArray

from flightrt.policies.contract import Contract
from flightrt.training.config import Task
from flightrt.training.envs.batched import BatchedEnvironment
from flightrt.training.envs.own_reward import OwnReward, RewardFile
from flightrt.training.envs.reward import STATE_KINDS, States
from flightrt.training.learner.symmetry import find_symmetries, mirrors_of

_VEHICLES, _STEPS, _SECONDS = 64, 100, 2.0
_SPAN, _LOSS = 0.1, 0.5  # those of the built-in reward, which the other settings suit


@dataclass(frozen=True)
class Survey:
    reward: OwnReward
    low: float
    high: float
    is_symmetric: bool
    is_constant: bool
    warnings: list[str]

    def score(self, states: States) -> NDArray[np.float64]:
        """Flying mostly earns more than nothing, or an actor with a negative reward would learn to crash.

        Without the built-in penalties, an actor learns to dither at the training rate, and fails in a quicker loop.
        """
        scaled = (self.reward(states) - self.low) * (_SPAN / (self.high - self.low))
        scores: NDArray[np.float64] = scaled - states["built_in_charge"] - _LOSS * states["lost"]
        return scores


@lru_cache(maxsize=4)
def survey_reward(task: Task, file: RewardFile) -> Survey:
    function, contract, flown = file.load(), task.contract, _fly_at_random(task)
    warnings: list[str] = []
    reward = OwnReward(function, flown, warnings.append)
    rewards = reward(flown)
    flying = rewards[~flown["lost"]]
    low, high = float(np.quantile(flying, 0.1)), float(flying.max())
    low = low if low < high else high - (float(np.ptp(rewards)) or 1.0)
    images = (_mirrored(contract, flown, index) for index in find_symmetries(contract)[1:])
    is_symmetric = all(np.allclose(reward(image), rewards, 1e-5, 1e-5 * (high - low)) for image in images)
    return Survey(reward, low, high, is_symmetric, not np.ptp(rewards), warnings)


def _fly_at_random(task: Task) -> States:
    """Some vehicles barely move their sticks, and drift across the bounds. Others are thrown about."""
    environment = BatchedEnvironment(task, _VEHICLES)
    environment.random = random = np.random.default_rng(0)
    environment.reset()
    vigour, states = np.geomspace(0.01, 1, _VEHICLES)[:, None], []
    every = max(round(_SECONDS * environment.contract.rate_hz / _STEPS), 1)
    for step in range(_STEPS * every):
        _, lost, timed_out = environment.step(
            vigour * random.uniform(-1, 1, (_VEHICLES, environment.contract.action_size))
        )
        states += [environment.states.copy()] if step % every == 0 else []
        for index in np.flatnonzero(lost | timed_out).tolist():
            environment.restart(index)
    return np.concatenate(states)


def _mirrored(contract: Contract, states: States, index: int) -> States:
    image = states.copy()
    for name, kind in STATE_KINDS.items():
        image[name] = states[name] @ mirrors_of(contract, kind, states[name].shape[1])[index].T
    return image
