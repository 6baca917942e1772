"""The training task as Gymnasium environments, for any trainer."""

import os
from typing import Any, ClassVar

import gymnasium
import numpy as np
from gymnasium.spaces import Box
from gymnasium.vector import AutoresetMode, VectorEnv
from gymnasium.vector.utils import batch_space
from numpy.typing import NDArray

from flightrt.errors import InputError
from flightrt.training.config import make_task
from flightrt.training.envs.batched import BatchedEnvironment
from flightrt.training.envs.contracts import ActionKind
from flightrt.vehicle.airframe import find_airframe

Array = NDArray[Any]
_UNBOUNDED = float(np.finfo(np.float32).max)


def spaces_of(batch: BatchedEnvironment) -> tuple[Box, Box]:
    """For one vehicle's observation and action."""
    return (
        Box(-_UNBOUNDED, _UNBOUNDED, (batch.observation_size,), np.float32),
        Box(-1.0, 1.0, (batch.contract.action_size,), np.float32),
    )


def _batch(
    count: int, action: ActionKind = "thrust_rates", airframe: str | os.PathLike[str] = "crazyflie", **changes: Any
) -> BatchedEnvironment:
    task = make_task(action, find_airframe(airframe), {"hints": False, "path_share": 0.0} | changes)
    return BatchedEnvironment(task, count)


def _checked(actions: Any, space: gymnasium.Space[Any]) -> Array:
    array = np.asarray(actions, np.float32)
    if array.shape != space.shape or not np.isfinite(array).all():
        raise InputError(f"The action is not {space.shape} finite numbers", "Check what the trainer gives `step`")
    return array


class Hover(gymnasium.Env[Array, Array]):
    """One vehicle. Give `contract` to `flightrt.export_actor` with the actor that learns here."""

    def __init__(self, render_mode: None = None, **task: Any) -> None:
        self._batch = _batch(1, **task)
        self.contract = self._batch.contract
        self.observation_space, self.action_space = spaces_of(self._batch)

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> tuple[Array, dict[str, Any]]:
        super().reset(seed=seed)
        self._batch.random = self.np_random
        self._batch.reset()
        return self._batch.observations()[0], {}

    def step(self, action: Array) -> tuple[Array, float, bool, bool, dict[str, Any]]:
        (reward,), (lost,), (timed_out,) = self._batch.step(_checked(action, self.action_space)[None])
        return self._batch.observations()[0], float(reward), bool(lost), bool(timed_out), {}


class HoverVector(VectorEnv[Array, Array, Array]):
    """Many vehicles in one native call. An episode that has ended starts again on the next step."""

    metadata: ClassVar[dict[str, Any]] = {"autoreset_mode": AutoresetMode.NEXT_STEP}  # type: ignore[misc]

    def __init__(self, num_envs: int = 64, render_mode: None = None, **task: Any) -> None:
        self.num_envs, self._batch = num_envs, _batch(num_envs, **task)
        self.contract = self._batch.contract
        self.single_observation_space, self.single_action_space = singles = spaces_of(self._batch)
        self.observation_space, self.action_space = (batch_space(space, num_envs) for space in singles)
        self._ended: NDArray[np.intp] | None = None

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> tuple[Array, dict[str, Any]]:
        super().reset(seed=seed)
        self._batch.random = self.np_random
        self._batch.reset()
        self._ended = np.zeros(0, np.intp)
        return self._batch.observations(), {}

    def step(self, actions: Array) -> tuple[Array, Array, Array, Array, dict[str, Any]]:
        if self._ended is None:
            raise gymnasium.error.ResetNeeded("Call reset() before step()")
        rewards, lost, timed_out = self._batch.step(_checked(actions, self.action_space))
        for index in self._ended:
            self._batch.restart(index)
        rewards[self._ended], lost[self._ended], timed_out[self._ended] = 0.0, False, False
        self._ended = np.flatnonzero(lost | timed_out)
        return self._batch.observations(), rewards, lost, timed_out, {}
