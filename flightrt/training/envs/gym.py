"""The training task as Gymnasium environments, for any trainer."""

import os
import warnings
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any, ClassVar

import gymnasium
import numpy as np
from gymnasium.spaces import Box
from gymnasium.vector import AutoresetMode, VectorEnv
from gymnasium.vector.utils import batch_space
from numpy.typing import NDArray

from flightrt.errors import InputError, python_spelling
from flightrt.policies.contract import Contract
from flightrt.policies.contract_files import find_contract
from flightrt.sim_bridge.scenario import MAX_HEIGHT_M, MAX_OFFSET_M, MIN_HEIGHT_M, TARGET_W, out_of_bounds
from flightrt.training.config import make_task
from flightrt.training.envs.batched import BatchedEnvironment, Start
from flightrt.training.envs.contracts import ActionKind
from flightrt.training.envs.foreign import output_ranges
from flightrt.training.envs.own_reward import OwnReward, RewardFile, RewardFunction
from flightrt.vehicle.airframe import find_airframe
from flightrt.vehicle.geometry import Quat, Vec3
from flightrt.vehicle.state import Pose

Array = NDArray[Any]
type _Source = str | os.PathLike[str]
_UNBOUNDED = float(np.finfo(np.float32).max)
_START_SIZES = {"position_w": 3, "velocity_w": 3, "attitude": 4, "wind_w": 3}
_LARGEST_OPTION = 100.0


def spaces_of(contract: Contract, observation_size: int) -> tuple[Box, Box]:
    """For one vehicle's observation and action."""
    middle, half = output_ranges(contract)
    low, high = np.array([middle - half, middle + half], np.float32)
    return Box(-_UNBOUNDED, _UNBOUNDED, (observation_size,), np.float32), Box(low, high)


@python_spelling()
def _batch(
    count: int,
    action: ActionKind | None = None,
    airframe: _Source | None = None,
    contract: Contract | _Source | None = None,
    reward: RewardFunction | Mapping[str, float] | _Source | None = None,
    **changes: Any,
) -> BatchedEnvironment:
    if not (contract is None or isinstance(contract, Contract)):
        contract = find_contract(contract)
    if contract and action not in (None, contract.action.kind):
        raise InputError(f"The contract gives {contract.action.kind}, and action asks for {action}", "Leave out action")
    usual = contract.airframe if contract else "crazyflie"
    vehicle = find_airframe(usual if airframe is None else airframe)
    if isinstance(reward, Mapping):
        changes, reward = changes | dict(reward), None
    task = make_task(contract or action or "thrust_rates", vehicle, {"hints": False, "path_share": 0.0} | changes)
    batch = BatchedEnvironment(task, count)
    if reward is not None:
        function = reward if callable(reward) else RewardFile.read(Path(reward)).load()
        batch.score = OwnReward(function, batch.states, warnings.warn)
    return batch


def _starts(options: Mapping[str, Any] | None, count: int) -> Callable[[int], Start]:
    """Each option is one value for all the vehicles, or a row for each."""
    given = {}
    for key, value in (options or {}).items():
        if key not in _START_SIZES:
            raise InputError(f"reset has no option {key!r}", f"Give some of: {', '.join(_START_SIZES)}")
        try:
            rows = np.array([*value], float)
            given[key] = np.broadcast_to(rows, (count, _START_SIZES[key]))
            is_sound = rows.shape[-1] == _START_SIZES[key] and (abs(rows) <= _LARGEST_OPTION).all()
        except TypeError, ValueError:
            is_sound = False
        if not is_sound:
            raise InputError(
                f"The option {key} is not {_START_SIZES[key]} numbers of up to {_LARGEST_OPTION:g}", "Correct it"
            )
    return [_start({key: rows[index].tolist() for key, rows in given.items()}) for index in range(count)].__getitem__


def _start(given: dict[str, list[float]]) -> Start:
    attitude = given.pop("attitude", None)
    if attitude and abs(np.linalg.norm(attitude) - 1) > 0.01:
        raise InputError("The option attitude is not of unit length", "Give a quaternion as w, x, y, z")
    start = Start(
        attitude=Quat(*attitude).normalized() if attitude else None, **{k: Vec3(*v) for k, v in given.items()}
    )
    if out_of_bounds(Pose(start.position_w or TARGET_W, start.attitude or Quat())):
        raise InputError(
            "A vehicle that starts like that is already lost",
            f"Keep x and y within {MAX_OFFSET_M:g} m, z from {MIN_HEIGHT_M:g} to {MAX_HEIGHT_M:g} m, "
            "and the tilt under 90 degrees",
        )
    if start.wind_w and start.wind_w.z:
        raise InputError("The option wind_w is not level", "Give it a z of 0")
    return start


class _Task:
    """What the two forms share."""

    def _open(self, count: int, task: dict[str, Any]) -> tuple[Box, Box]:
        self._batch = _batch(count, **task)
        self.contract = self._batch.contract
        self._middle, self._half = output_ranges(self.contract)
        return spaces_of(self.contract, self._batch.observation_size)

    def _levels(self, actions: Any, space: gymnasium.Space[Any]) -> Array:
        array = np.asarray(actions, np.float32)
        if array.shape != space.shape or not np.isfinite(array).all():
            raise InputError(f"The action is not {space.shape} finite numbers", "Check what the trainer gives `step`")
        levels: Array = (array - self._middle) / self._half
        return levels


class Hover(_Task, gymnasium.Env[Array, Array]):
    """One vehicle. Give `contract` to `flightrt.export_actor` with the actor that learns here."""

    def __init__(self, render_mode: None = None, **task: Any) -> None:
        self.observation_space, self.action_space = self._open(1, task)

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> tuple[Array, dict[str, Any]]:
        starts = _starts(options, 1)
        super().reset(seed=seed)
        self._batch.random = self.np_random
        self._batch.reset(starts)
        return self._batch.observations()[0], self._info()

    def step(self, action: Array) -> tuple[Array, float, bool, bool, dict[str, Any]]:
        (reward,), (lost,), (timed_out,) = self._batch.step(self._levels(action, self.action_space)[None])
        return self._batch.observations()[0], float(reward), bool(lost), bool(timed_out), self._info()

    def _info(self) -> dict[str, Any]:
        states = self._batch.states.copy()
        return dict(zip(states.dtype.names or (), states.item(), strict=True))


class HoverVector(_Task, VectorEnv[Array, Array, Array]):
    """Many vehicles in one native call. An episode that has ended starts again on the next step."""

    metadata: ClassVar[dict[str, Any]] = {"autoreset_mode": AutoresetMode.NEXT_STEP}  # type: ignore[misc]

    def __init__(self, num_envs: int = 64, render_mode: None = None, **task: Any) -> None:
        self.num_envs = num_envs
        self.single_observation_space, self.single_action_space = singles = self._open(num_envs, task)
        self.observation_space, self.action_space = (batch_space(space, num_envs) for space in singles)
        self._ended: NDArray[np.intp] | None = None

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> tuple[Array, dict[str, Any]]:
        options = dict(options or {})
        mask = options.pop("reset_mask", None)
        starts = _starts(options, self.num_envs)
        if mask is not None:
            if np.shape(mask) != (self.num_envs,) or np.asarray(mask).dtype != bool:
                raise InputError(f"The option reset_mask is not {self.num_envs} bools", "Correct it")
            if self._ended is None:
                raise gymnasium.error.ResetNeeded("Call reset() with no reset_mask first")
        super().reset(seed=seed)
        self._batch.random = self.np_random
        if mask is None or self._ended is None:
            self._batch.reset(starts)
            self._ended = np.zeros(0, np.intp)
        else:
            for index in (chosen := np.flatnonzero(mask)).tolist():
                self._batch.restart(index, starts(index))
            self._ended = np.setdiff1d(self._ended, chosen)
        return self._batch.observations(), self._info()

    def step(self, actions: Array) -> tuple[Array, Array, Array, Array, dict[str, Any]]:
        if self._ended is None:
            raise gymnasium.error.ResetNeeded("Call reset() before step()")
        rewards, lost, timed_out = self._batch.step(self._levels(actions, self.action_space))
        for index in self._ended:
            self._batch.restart(index)
        rewards[self._ended], lost[self._ended], timed_out[self._ended] = 0.0, False, False
        self._ended = np.flatnonzero(lost | timed_out)
        return self._batch.observations(), rewards, lost, timed_out, self._info()

    def _info(self) -> dict[str, Any]:
        """Gymnasium's convention has a mask beside each key, of the vehicles that it holds for."""
        states, every = self._batch.states.copy(), np.ones(self.num_envs, bool)
        names = states.dtype.names or ()
        return {name: states[name] for name in names} | {f"_{name}": every for name in names}
