"""Many episodes at once, through the same plant and the same flight law that fly an actor later."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import lru_cache, partial
from typing import Any, cast

import numpy as np
from numpy.typing import NDArray

from flightrt.compiler.calls import Function, chain
from flightrt.compiler.routines import compile_routines
from flightrt.control.compiled import CompiledLaw
from flightrt.control.law import LawShape, Settings
from flightrt.control.supervisor import Rules
from flightrt.policies.contract import Contract
from flightrt.sim_bridge.body import Motion
from flightrt.sim_bridge.mismatch import MAX_REALISTIC_DELAY_S
from flightrt.sim_bridge.plant import Drive, Gusts, Plant
from flightrt.sim_bridge.scenario import TARGET_W, Wind, draw_spawn
from flightrt.sim_bridge.sensors import DRAWS
from flightrt.tracing.records import Struct, allocate, store, struct_type
from flightrt.tracing.routine import trace
from flightrt.training.config import Task
from flightrt.training.envs.contracts import HALF_RISE_S
from flightrt.training.envs.reward import HINTS, Privileged, States, Step, begin, reward
from flightrt.training.envs.vehicles import DRAW_VEHICLE, MAX_DELAY_S
from flightrt.training.envs.waves import Waves, draw_waves, produce, spawn_on
from flightrt.training.second_core import beside
from flightrt.vehicle.geometry import Quat, Vec3
from flightrt.vehicle.state import Pose

EPISODE_S = 6.0
CALM_SHARE = 0.15
NEAR_SHARE = 0.6


type Score = Callable[[States], NDArray[np.float64]]


@dataclass(frozen=True)
class Start:
    """What is given here is not drawn at random."""

    position_w: Vec3 | None = None
    velocity_w: Vec3 | None = None
    attitude: Quat | None = None
    wind_w: Vec3 | None = None
    """A steady level force, in weights."""


@lru_cache(maxsize=8)
def _compiled(task: Task) -> list[Function]:
    shared: dict[str, Any] = {"step": Step.for_contract(task.contract)}
    rotors = task.airframe.rotor_count
    shape = LawShape(task.contract, rotors)
    exchange, drive = shape.exchange(), Drive.blank(rotors)
    moving: dict[str, Any] = {
        "pose": Pose(),
        "velocity": Motion(),
        "acceleration": Motion(),
        "drive": drive,
        "memory": shape.memory(),
    }
    return compile_routines(
        trace("begin", partial(begin, task.contract), **shared, exchange=exchange),
        trace("reward", partial(reward, task), **shared, privileged=Privileged(), **moving, exchange=exchange),
        trace(
            "produce",
            produce,
            waves=Waves.still(len(task.contract.ahead_s)),
            exchange=exchange,
            reference=shape.reference(),
        ),
    )


class _Episode:
    """One vehicle. The law runs at the physics rate, as in flight, while an action is held for a training step."""

    def __init__(self, task: Task, contract: Contract, wind_share: float, draws: np.ndarray, step: Struct) -> None:
        self._task, self._step_s, self._steps_per_s = task, 1 / (contract.rate_hz * len(draws)), contract.rate_hz
        self._ahead_s, self._per_rotor, self._wind_share = contract.ahead_s, contract.action.per_rotor, wind_share
        max_delay_s = max(
            task.airframe.rate_loop.delay_s + MAX_REALISTIC_DELAY_S * (task.vehicles != "exact"),
            MAX_DELAY_S * (task.vehicles == "wide"),
        )
        self._plant = plant = Plant(task.airframe.rotor_count, self._step_s, max_delay_s)
        settings = Settings(task.airframe.vehicle(), TARGET_W, self._step_s)
        self._law = law = CompiledLaw(contract, settings, plant.state, plant.command)
        self._privileged, self._waves = allocate(Privileged()), allocate(Waves.still(len(self._ahead_s)))
        self._on_waves = False
        begin, reward, producer = _compiled(task)
        law.produce_with(producer.bind(self._waves, law.exchange, law.reference))
        self._reward = reward.bind(
            step,
            self._privileged,
            plant.body.pose,
            plant.body.velocity,
            plant.body.acceleration,
            plant.drive,
            law.memory,
            law.exchange,
        )
        ticks = (chain([law.decide, plant.step(row), law.prepare]) for row in draws)
        self.step = chain([begin.bind(step, law.exchange), *ticks, self._reward])

    def reset(self, random: np.random.Generator, start: Start | None) -> None:
        """Start again on a new vehicle."""
        drawn = DRAW_VEHICLE[self._task.vehicles](random, self._task.airframe, self._per_rotor)
        airframe, mismatch = drawn.airframe, drawn.mismatch
        spawn = draw_spawn(random, 0.1 if random.random() < NEAR_SHARE else 1.0)
        was_on_waves, self._on_waves = self._on_waves, bool(share := self._task.path_share) and random.random() < share
        if self._on_waves:
            store(self._waves, waves := draw_waves(random, drawn, self._ahead_s))
            spawn = spawn_on(waves, spawn)
        elif was_on_waves:
            store(self._waves, Waves.still(len(self._ahead_s)))
        if start:
            spawn = replace(spawn, **{key: given for key in vars(spawn) if (given := getattr(start, key)) is not None})
        self._plant.reset(airframe, mismatch, spawn, drawn.on_rotors)
        lag_factor = (mismatch.rotor_lag_s or airframe.rotors.lag_s) / max(airframe.rotors.lag_s, 1e-3)
        pace = min(HALF_RISE_S / drawn.half_rise_s, 1.0)
        store(
            self._privileged, Privileged(10 * (mismatch.mass_factor - 1), 3 * (lag_factor - 1), pace, mismatch.delay_s)
        )
        wind = Wind.NONE if random.random() < CALM_SHARE else Wind.COMPOSITE
        self.gusts = Gusts(self._plant, random, wind, self._steps_per_s, drawn.wind_strength * self._wind_share)
        if start and start.wind_w is not None:
            self._plant.blow(*cast(list[float], [*start.wind_w][:2]))
            self.gusts.changes_step = math.inf

        law = self._law
        law.reset(Settings(airframe.vehicle(), TARGET_W, self._step_s, rules=Rules(fallback=False)))
        # With the set-point in its place from the start, the actor also learns to come back from far off.
        law.memory.setpoint.placed = True
        law.prepare.run()
        self._reward.run()
        # A flight's first tick takes no time, so without this the law's steps would end a tick before ours.
        law.exchange.dt_s, law.memory.step_s = self._step_s, -self._step_s


class BatchedEnvironment:
    """An observation is the contract's. If the task has hints, which only critics may use, they follow it."""

    def __init__(self, task: Task, count: int, score: Score | None = None) -> None:
        self.score = score
        """In place of the built-in reward."""
        self.contract = contract = task.contract
        self.observation_size = contract.observation_size + (HINTS if task.hints else 0)
        self.random = np.random.default_rng()
        self._steps_per_s = contract.rate_hz
        self._draws = np.zeros((count, math.ceil(task.physics_hz / contract.rate_hz), DRAWS), np.float32)
        kind = struct_type(Step.for_contract(contract))
        steps = (kind * count)()
        fields = np.frombuffer(steps, np.dtype(kind))
        self.states: States = fields["state"]
        self._actions, self._previous, self._rewards = fields["action"], fields["previous"], fields["reward"]
        self._lost, self._times_s = self.states["lost"], self.states["time_s"]
        self._seen = fields["seen"][:, : self.observation_size]
        task = Task(**{key: getattr(task, key) for key in Task.model_fields})  # so that runs share compiled code
        episode = partial(_Episode, task, contract, task.wind_share)
        self._episodes = list(map(episode, self._draws, steps, strict=True))
        calls, half = [episode.step for episode in self._episodes], math.ceil(count / 2)
        self._step_all = beside(chain(calls[:half]), chain(calls[half:])).run
        self._noisy = task.vehicles != "exact"
        self.steps, self._last_steps = np.zeros(count, int), np.zeros(count, int)
        self._wind_changes = np.zeros(count)

    def observations(self) -> NDArray[np.float32]:
        return self._seen.copy()

    def reset(self, starts: Callable[[int], Start | None] = lambda index: None) -> None:
        for index in range(len(self._episodes)):
            self.restart(index, starts(index))
        # Episodes that all began together would all be near their start at once, for the whole run.
        self._last_steps[1:] = self._last_steps[1:] * self.random.uniform(0.1, 1, len(self._episodes) - 1)

    def restart(self, index: int, start: Start | None = None) -> None:
        self._actions[index], self.steps[index], self._last_steps[index] = 0.0, 0, EPISODE_S * self._steps_per_s
        self._previous[index], self._times_s[index] = 0.0, 0.0
        self._episodes[index].reset(self.random, start)
        self._wind_changes[index] = self._episodes[index].gusts.changes_step

    def step(self, actions: np.ndarray) -> tuple[NDArray[np.float32], NDArray[np.bool_], NDArray[np.bool_]]:
        """The rewards, which vehicles were lost, and which others ran out of time. Those need a `restart`.

        Each output counts from -1 to 1 over its range.
        """
        np.clip(actions, -1.0, 1.0, out=self._actions)
        if self._noisy:
            self.random.standard_normal(out=self._draws, dtype=np.float32)
        self._step_all()
        self.steps += 1
        np.divide(self.steps, self._steps_per_s, out=self._times_s)
        rewards = self.score(self.states) if self.score else self._rewards
        for index in np.flatnonzero(self.steps >= self._wind_changes):
            gusts = self._episodes[index].gusts
            gusts.blow(self.steps[index])
            self._wind_changes[index] = gusts.changes_step
        return rewards.astype(np.float32), self._lost.copy(), (self.steps >= self._last_steps) & ~self._lost
