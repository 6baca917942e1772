"""The batched environment as stable-baselines3's vectorised environment."""

from typing import Any

import numpy as np
from stable_baselines3.common.vec_env import VecEnv
from stable_baselines3.common.vec_env.base_vec_env import VecEnvIndices, VecEnvStepReturn

from flightrt.training.config import Task
from flightrt.training.envs.batched import BatchedEnvironment
from flightrt.training.envs.gym import spaces_of


class HoverEnvironments(VecEnv):
    def __init__(self, task: Task, count: int) -> None:
        self.render_mode = None
        self.batch = BatchedEnvironment(task, count)
        super().__init__(count, *spaces_of(self.batch))

    def reset(self) -> np.ndarray:
        if self._seeds[0] is not None:
            self.batch.random = np.random.default_rng(self._seeds[0])
            self._reset_seeds()
        self.batch.reset()
        return self.batch.observations()

    def step_async(self, actions: np.ndarray) -> None:
        self._actions = actions

    def step_wait(self) -> VecEnvStepReturn:
        rewards, lost, timed_out = self.batch.step(self._actions)
        ended, last = lost | timed_out, self.batch.observations()
        infos: list[dict[str, Any]] = [{} for _ in range(self.num_envs)]
        for index in np.flatnonzero(ended):
            infos[index] = {"terminal_observation": last[index], "TimeLimit.truncated": bool(timed_out[index])}
            self.batch.restart(int(index))
        return self.batch.observations(), rewards, ended, infos

    def close(self) -> None:
        pass

    def get_attr(self, attr_name: str, indices: VecEnvIndices = None) -> list[Any]:
        return [getattr(self, attr_name) for _ in self._get_indices(indices)]

    def set_attr(self, attr_name: str, value: Any, indices: VecEnvIndices = None) -> None:
        setattr(self, attr_name, value)

    def env_method(self, method_name: str, *args: Any, indices: VecEnvIndices = None, **kwargs: Any) -> list[Any]:
        return [getattr(self, method_name)(*args, **kwargs) for _ in self._get_indices(indices)]

    def env_is_wrapped(self, wrapper_class: type, indices: VecEnvIndices = None) -> list[bool]:
        return [False for _ in self._get_indices(indices)]
