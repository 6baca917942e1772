"""The vehicle as an autopilot meets it: standing on the ground, with motor signals in and an IMU out."""

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import cast

import numpy as np

from flightrt.control.estimator import smoothing
from flightrt.control.timing import SECOND
from flightrt.sim_bridge.body import RESTING_HEIGHT_M
from flightrt.sim_bridge.mismatch import ModelMismatch
from flightrt.sim_bridge.plant import Gusts, Plant
from flightrt.sim_bridge.scenario import Scenario, Spawn
from flightrt.sim_bridge.sensors import DRAWS
from flightrt.sim_bridge.sitl.sensors import IDEAL, SensorErrors, Sensors
from flightrt.vehicle.airframe import Airframe
from flightrt.vehicle.frames import swap_attitude
from flightrt.vehicle.geometry import Quat, Vec3
from flightrt.vehicle.thrust_curve import thrust_of

# The wind is up to 60% of the weight, and would slide or topple a vehicle that is landing or spooling up.
CALM_BELOW_M, FULL_WIND_M = 0.5, 1.5

_FACING_NORTH = Spawn(Vec3(0.0, 0.0, RESTING_HEIGHT_M), Vec3(), swap_attitude(Quat()))


class SitlVehicle:
    def __init__(
        self,
        airframe: Airframe,
        scenario: Scenario,
        step_ns: int,
        motors: Sequence[int] = (),
        errors: SensorErrors = IDEAL,
    ) -> None:
        """`motors` are the rotors on the autopilot's outputs.

        With none, it has the simulator's own rate loop: fill `plant.command`, and call `advance`.
        """
        self._airframe, self._scenario, self._step_ns, self._motors = airframe, scenario, step_ns, motors
        self._errors, self._spooling = errors, smoothing(step_ns / SECOND, airframe.rotors.lag_s)
        # One physics step a sample, so that the IMU's readings add up to exactly the motion that took place.
        self.plant = Plant(airframe.rotor_count, step_ns / SECOND, max_delay_s=0.0, ground=True)
        self.state = self.plant.state
        self._position_w, self._attitude = self.state.translation.position_w, self.state.rotation.attitude
        self._rotors = self.plant.command.rotors
        self._draws = np.zeros(DRAWS, np.float32)
        self._step = self.plant.step(self._draws).run
        self.highest_m, self._least_upright = 0.0, 1.0
        self.reset()

    def reset(self) -> None:
        """Back to the ground and to time zero."""
        self.place(0.0)
        _, wind_random, self._noise, sensor_random = self._scenario.generators()
        self.sensors = Sensors(self._errors, sensor_random, self._airframe.rotor_count, self._step_ns)
        self._rotors_g = np.zeros(self._airframe.rotor_count)
        self._gusts = Gusts(self.plant, wind_random, self._scenario.wind, SECOND)
        self.time_ns = self._aloft_ns = 0

    def place(self, height_m: float) -> None:
        """At rest, facing north."""
        spawn = replace(_FACING_NORTH, position_w=Vec3(0.0, 0.0, RESTING_HEIGHT_M + height_m))
        self.plant.reset(self._airframe, ModelMismatch(self._errors.imu), spawn, on_rotors=bool(self._motors))

    def step(self, signals: Sequence[float]) -> None:
        """`signals` run from 0 to 1, and may go on past the last motor. PX4 stops a motor with NaN."""
        curve = self._airframe.rotors.curve
        for rotor, signal in zip(self._motors, signals, strict=False):
            self._rotors[rotor] = thrust_of(min(signal, 1.0), curve) if signal > 0 else 0.0
        self.advance()
        wanted_g = np.frombuffer(self._rotors, np.float32) * self._airframe.thrust_to_weight
        self._rotors_g += (wanted_g - self._rotors_g) * cast(float, self._spooling)
        self.sensors.sample(self.state, self._rotors_g, self.time_ns)

    def advance(self) -> None:
        self._blow()
        self._noise.standard_normal(out=self._draws, dtype=np.float32)
        self._step()
        self.time_ns += self._step_ns
        self.highest_m = max(self.highest_m, self._position_w.z - RESTING_HEIGHT_M)
        self._least_upright = min(self._least_upright, 1 - 2 * (self._attitude.x**2 + self._attitude.y**2))

    @property
    def max_tilt_deg(self) -> float:
        return math.degrees(math.acos(max(self._least_upright, -1.0)))

    def _blow(self) -> None:
        share = min(max((self._position_w.z - CALM_BELOW_M) / (FULL_WIND_M - CALM_BELOW_M), 0.0), 1.0)
        # The gusts keep their own time, so that a seed gives the same ones however long the autopilot took to arm.
        if share:
            self._aloft_ns += self._step_ns
        self._gusts.blow(self._aloft_ns, share)
