"""The simulator as a link. Physics follows the loop's clock and holds the last command, so lateness counts."""

import math
from dataclasses import replace
from typing import cast

import numpy as np

from flightrt.control.route_config import RouteConfig
from flightrt.control.timing import SECOND
from flightrt.errors import InputError
from flightrt.runtime.score import Scorer
from flightrt.sim_bridge.mismatch import Noise
from flightrt.sim_bridge.plant import MAX_STEP_S, Gusts, Plant
from flightrt.sim_bridge.scenario import (
    MAX_HEIGHT_M,
    MAX_OFFSET_M,
    MIN_HEIGHT_M,
    TARGET_W,
    Bounds,
    Scenario,
    draw_spawn,
)
from flightrt.sim_bridge.sensors import DRAWS
from flightrt.trajectories.csv_file import MAX_REACH_M
from flightrt.trajectories.trajectory import Floats
from flightrt.vehicle.airframe import Airframe
from flightrt.vehicle.geometry import Vec3

_LEAST_M, _ROOM_M = MIN_HEIGHT_M + 0.25, 2.0


def bounds_around_fence(radius_m: float, floor_m: float) -> Bounds:
    """For a stream, whose fence is centred on the target."""
    most_m = cast(float, TARGET_W.z)
    if not _LEAST_M - 0.005 <= floor_m <= most_m:
        raise InputError(
            f"The simulator cannot have a floor at {floor_m:g} m", f"Give --floor from {_LEAST_M:g} to {most_m:g} m"
        )
    target_w = np.array([*TARGET_W], float)
    return _widened(target_w - radius_m, target_w + radius_m)


def bounds_around(route: RouteConfig) -> Bounds:
    """One that comes near the ground is refused."""
    low_w, high_w = route.box(TARGET_W)
    if low_w[2] < _LEAST_M - 0.005:
        raise InputError(
            f"The route goes down to {low_w[2]:.2f} m, which is too near the simulator's ground",
            f"Keep all of it {_LEAST_M:g} m high or more",
        )
    if (reach_m := max(-low_w.min(), high_w.max())) > MAX_REACH_M:
        raise InputError(f"The route goes {reach_m:g} m away", f"Keep it within {MAX_REACH_M:g} m along each axis")
    # A fast turn may itself take 70 degrees, so the vehicle has turned over only at 120.
    return replace(_widened(low_w, high_w), least_upright=-0.5 if route.path or route.figure else 0.0)


def _widened(low_w: Floats, high_w: Floats) -> Bounds:
    """The hover protocol's, widened to leave room around a box."""
    x, y, _ = (low_w - _ROOM_M).clip(max=-MAX_OFFSET_M).tolist()
    most_w = (high_w + _ROOM_M).clip([MAX_OFFSET_M, MAX_OFFSET_M, MAX_HEIGHT_M])
    return Bounds(Vec3(x, y, MIN_HEIGHT_M), Vec3(*most_w.tolist()))


class SimLink:
    target_w = TARGET_W
    warm_up_ns = 0
    ending = "the vehicle left the simulator's bounds or turned over"

    def __init__(self, airframe: Airframe, scenario: Scenario, per_rotor: bool, period_ns: int, ticks: int) -> None:
        # Steps divide the period, so that a tick which starts on time finds a fresh state.
        self._period_ns, self.steps_per_tick = period_ns, math.ceil(period_ns / (MAX_STEP_S * SECOND))
        self._step_s = period_ns / self.steps_per_tick / SECOND
        self._airframe, self._per_rotor, self._episode_s = airframe, per_rotor, ticks * period_ns / SECOND
        max_delay_s = airframe.rate_loop.delay_s + scenario.max_delay_s
        self.plant = plant = Plant(airframe.rotor_count, self._step_s, max_delay_s)
        self.state, self.command = plant.state, plant.command
        self.scorer = Scorer.of_truth(
            plant.body.pose, TARGET_W, ticks * self.steps_per_tick, plant.body.throttles, self._step_s
        )
        self._draws = np.zeros(DRAWS, np.float32)
        self._step = plant.step(self._draws).run
        self._translation, self._rotation = self.state.translation, self.state.rotation
        self.restart(scenario)

    def restart(self, scenario: Scenario) -> None:
        """Begin another episode, which may differ from the first only in its seed."""
        spawn_random, wind_random, noise_random, flaw_random = scenario.generators()
        mismatch = scenario.draw_mismatch(flaw_random, self._airframe, self._episode_s)
        spawn = draw_spawn(spawn_random, scenario.spawn_m)
        self.plant.reset(self._airframe, mismatch, spawn, scenario.on_rotors(self._per_rotor))
        self.scorer.restart()
        self.gusts = Gusts(self.plant, wind_random, scenario.wind, 1 / self._step_s, scenario.wind_strength)
        self.noise = None if mismatch.noise == Noise() else noise_random
        self._start_ns = self._steps = 0

    def start(self, now_ns: int) -> None:
        self._start_ns = now_ns

    def warm_up(self, now_ns: int) -> None:
        pass

    def read(self, now_ns: int) -> bool:
        due = (now_ns - self._start_ns) * self.steps_per_tick // self._period_ns
        while self._steps < due:
            if self._steps >= self.gusts.changes_step:
                self.gusts.blow(self._steps)
            if self.noise:
                self.noise.standard_normal(out=self._draws, dtype=np.float32)
            self._step()
            self._steps += 1
            self.scorer.add()
            if self.plant.out_of_bounds.raised:
                return False
        self._translation.age_s = self._rotation.age_s = self._since_step_s(now_ns)
        return True

    def send(self, now_ns: int) -> None:
        self.plant.drive.held_for_s = self._since_step_s(now_ns)

    def _since_step_s(self, now_ns: int) -> float:
        return (now_ns - self._start_ns) / SECOND - self._steps * self._step_s
