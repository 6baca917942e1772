"""Short flights in still air from a chosen start, with the set-point on the target from the first tick.

An ordinary flight eases its set-point from the vehicle to the target, and so never shows the actor an error.
"""

import ctypes
import math
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import cast

import numpy as np
from numpy.typing import NDArray

from flightrt.compiler.calls import Call, chain
from flightrt.control.compiled import CompiledLaw, NativeActor
from flightrt.control.conduct import Unrest
from flightrt.control.faults import Abort, Fault
from flightrt.control.law import make_settings
from flightrt.flight.config import FlightConfig
from flightrt.runtime.backends.backend import Backend
from flightrt.sim_bridge.mismatch import ModelMismatch
from flightrt.sim_bridge.scenario import TARGET_W, Spawn
from flightrt.sim_bridge.sensors import DRAWS
from flightrt.tracing.records import store
from flightrt.vehicle.geometry import Quat, Vec3

_SAMPLE_S = 0.05
_SETTLED_SHARE = 0.3
_RATE_AS_ERROR_M_S = 0.1
_HEADING_AS_ERROR_M = 0.05


@dataclass(frozen=True)
class Start:
    offset_w: Vec3 = field(default_factory=Vec3)
    velocity_w: Vec3 = field(default_factory=Vec3)
    heading_rad: float = 0.0

    @property
    def spawn(self) -> Spawn:
        attitude = Quat(math.cos(self.heading_rad / 2), 0.0, 0.0, math.sin(self.heading_rad / 2))
        return Spawn(TARGET_W + self.offset_w, self.velocity_w, attitude)


@dataclass(frozen=True)
class Track:
    """A flight that stayed within the simulator's bounds."""

    errors_w: NDArray[np.float64]
    rates_b: NDArray[np.float64]
    headings_rad: NDArray[np.float64]
    unrest: Fault
    """A spin or an oscillation for which the guard would take the vehicle away."""

    @property
    def settled_w(self) -> NDArray[np.float64]:
        """The errors over the end of the flight."""
        return self.errors_w[-round(len(self.errors_w) * _SETTLED_SHARE) :]

    @property
    def cost_m(self) -> float:
        """The mean error, with turning counted in, since too much gain also holds a position well."""
        errors_m, rates = (np.linalg.norm(rows, axis=1) for rows in (self.errors_w, self.rates_b))
        return float(np.mean(errors_m + _RATE_AS_ERROR_M_S * rates + _HEADING_AS_ERROR_M * self.headings_rad))


class Rig:
    """The law of `config` on a simulated vehicle. `fit` puts a network into it."""

    def __init__(self, config: FlightConfig) -> None:
        self._config, link = config, config.simulator()
        self._plant = link.plant
        self._settings = make_settings(config.airframe, config.timing, config.gains, config.rules, None, TARGET_W)
        self.law = CompiledLaw(config.contract, self._settings, link.state, link.command)
        self._physics = chain([link.plant.step(np.zeros(DRAWS, np.float32))] * link.steps_per_tick)
        self._ticks = round(_SAMPLE_S * config.timing.rate_hz)

    def fit(self, backend: Backend, buffers: tuple[NDArray[np.float32], ...], before: Call, after: Call) -> None:
        """The network runs on `buffers`, between the law's `prepare` with `before`, and `after`."""
        exchange, self._backend = self.law.exchange, backend
        before, after = chain([self.law.prepare, before]), chain([after, self._physics])
        if isinstance(backend, NativeActor):
            advance = ctypes.c_bool.from_buffer(exchange, type(exchange).advance.offset)
            tick = chain([before, backend.advance_if(advance), backend.evaluation(*buffers), after])
            self._fly_sample: Callable[[], None] = chain([tick] * self._ticks).run
            return
        evaluate = backend.bind(*buffers)

        def fly_sample() -> None:
            for _ in range(self._ticks):
                before.run()
                if exchange.advance:
                    backend.advance()
                evaluate()
                after.run()

        self._fly_sample = fly_sample

    @staticmethod
    def of(config: FlightConfig) -> Rig:
        """The actor of `config`, flown by the same code as in any other flight."""
        rig = Rig(config)
        assert config.actor
        rig.fit(config.actor.backend, (rig.law.observation, rig.law.action), chain([]), rig.law.decide)
        return rig

    def fly(self, start: Start, duration_s: float, within_m: float = math.inf) -> Track | None:
        """None if the vehicle turns over, leaves the bounds or strays past `within_m`, or the actor gives no number."""
        config, plant, memory = self._config, self._plant, self.law.memory
        plant.reset(config.airframe, ModelMismatch(), start.spawn, config.is_simulated_on_rotors)
        self._backend.reset()
        self.law.reset(self._settings)
        self.law.exchange.dt_s = config.timing.period_s
        store(memory.setpoint.position_w, TARGET_W)
        memory.setpoint.placed = True

        data, status, lost = plant.body.data, memory.status, plant.out_of_bounds
        pose, velocity, target_w = data.qpos, data.qvel, cast(list[float], [*TARGET_W])
        poses, velocities = (np.empty((round(duration_s / _SAMPLE_S), len(part))) for part in (pose, velocity))
        for index in range(len(poses)):
            self._fly_sample()
            if lost.raised or status.abort != Abort.NONE or math.dist(pose[:3].tolist(), target_w) > within_m:
                return None
            poses[index], velocities[index] = pose, velocity
        unrest = Unrest(memory.unrest.spun_rad, memory.unrest.rocked_rad, memory.unrest.spin_rad_s)
        headings_rad = 2 * np.arctan2(np.abs(poses[:, 6]), np.abs(poses[:, 3]))
        return Track(poses[:, :3] - target_w, velocities[:, 3:], headings_rad, cast(Fault, unrest.fault()))
