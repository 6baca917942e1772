"""A simulated vehicle: its inner rate loop, battery, wind and drag before each MuJoCo step, and its sensors after."""

import ctypes
from dataclasses import dataclass, field
from functools import cache
from typing import Any

import numpy as np

from flightrt.compiler.call_sequence import Halt
from flightrt.compiler.calls import Call, Function, chain
from flightrt.compiler.routines import compile_routines
from flightrt.sim_bridge import sensors
from flightrt.sim_bridge.body import Body, Motion, Strengths, Throttles
from flightrt.sim_bridge.mismatch import ModelMismatch
from flightrt.sim_bridge.scenario import HOVER_BOUNDS, Bounds, Spawn, Wind, out_of_bounds, wind_spells
from flightrt.sim_bridge.sensors import DelayStage, Draws, Estimator, Imu
from flightrt.tracing.records import Struct, allocate, choose, map_leaves, store, struct_type
from flightrt.tracing.routine import trace
from flightrt.tracing.scalar import Flag, Scalar, clip, maximum
from flightrt.vehicle.airframe import Airframe
from flightrt.vehicle.geometry import GRAVITY, Vec3
from flightrt.vehicle.mixer import rotors_command, track_rates
from flightrt.vehicle.model import Vehicle
from flightrt.vehicle.state import Command, Pose, State

MAX_STEP_S = 0.002


@dataclass
class Drive:
    vehicle: Vehicle
    step_s: Scalar
    held: Command
    on_rotors: Flag = False
    """It obeys a command's rotors. Otherwise its own proportional loop follows the thrust and the rates."""
    drag_n_s_m: Scalar = 0.0
    held_for_s: Scalar = 0.0
    """How long `held` stays in force before the newest command does."""
    wind_w: Vec3 = field(default_factory=Vec3)
    """In newtons."""

    @staticmethod
    def blank(rotors: int) -> Drive:
        return Drive(Vehicle.blank(rotors), 0.0, Command.blank(rotors))


@dataclass
class _Battery:
    REAL = ctypes.c_double
    full_thrust_n: Scalar = 0.0
    sag_n: Scalar = 0.0
    """In a step."""


def _actuate(drive: Drive, command: Command, imu: Imu, velocity: Motion, throttles: Throttles, force: Motion) -> None:
    # A command that arrives during a step acts for its share of the step, so microseconds of lateness count.
    share = clip(1 - drive.held_for_s / drive.step_s, 0.0, 1.0)
    acting = map_leaves(lambda old, new: old + (new - old) * share, drive.held, command)
    drive.held = choose(share > 0, command, drive.held)
    drive.held_for_s = maximum(drive.held_for_s - drive.step_s, 0.0)

    throttles.shares = choose(
        drive.on_rotors,
        [clip(rotor, 0.0, 1.0) for rotor in acting.rotors],
        track_rates(drive.vehicle, acting.thrust_m_s2, acting.rates_b, imu.gyro_b),
    )
    drag_n_s_m = drive.vehicle.drag_n_s2_m2 * velocity.linear_w.norm() + drive.drag_n_s_m
    force.linear_w = drive.wind_w - velocity.linear_w * drag_n_s_m


def _discharge(battery: _Battery, strengths: Strengths) -> None:
    battery.full_thrust_n -= battery.sag_n
    for gains in strengths.rows:
        gains[0] = battery.full_thrust_n


def _sense(
    imu: Imu, estimator: Estimator, pose: Pose, velocity: Motion, acceleration: Motion, draws: Draws, state: State
) -> None:
    sensors.read_imu(imu, pose, velocity, acceleration, draws, state)
    sensors.estimate(estimator, pose, velocity, draws, state)


def _check_bounds(lost: Halt, pose: Pose, bounds: Bounds) -> None:
    lost.raised = out_of_bounds(pose, bounds)


@cache
def _compiled(rotors: int) -> list[Function]:
    drive = Drive.blank(rotors)
    driven: dict[str, Any] = {"velocity": Motion(), "throttles": Throttles([0.0] * rotors), "force": Motion()}
    sensed: dict[str, Any] = {"pose": Pose(), "velocity": Motion(), "acceleration": Motion(), "draws": Draws()}
    return compile_routines(
        trace("actuate", _actuate, drive=drive, command=drive.held, imu=Imu(), **driven),
        trace("discharge", _discharge, real=ctypes.c_double, battery=_Battery(), strengths=Strengths.blank(rotors)),
        trace("sense", _sense, imu=Imu(), estimator=Estimator(), **sensed, state=State()),
        trace("check_bounds", _check_bounds, lost=Halt(), pose=Pose(), bounds=HOVER_BOUNDS),
        trace("delay", sensors.delay, stage=DelayStage(), state=State()),
    )


class Plant:
    """Each step obeys the struct `command` and leaves what the sensors report in the struct `state`."""

    def __init__(self, rotors: int, step_s: float, max_delay_s: float, ground: bool = False) -> None:
        self.step_s = step_s
        self.body = body = Body(rotors, step_s, ground)
        self.state, self.command = allocate(State()), allocate(Command.blank(rotors))
        self.drive, self.bounds, self.out_of_bounds = map(allocate, (Drive.blank(rotors), HOVER_BOUNDS, Halt()))
        self._imu, self._estimator, self._battery = allocate(Imu()), allocate(Estimator()), allocate(_Battery())
        self._stages = [allocate(DelayStage()) for _ in range(round(max_delay_s / step_s))]
        actuate, discharge, self._sense, check_bounds, delay = _compiled(rotors)
        delays = [delay.bind(stage, self.state) for stage in self._stages]
        self._after_sensing = chain([*delays, check_bounds.bind(self.out_of_bounds, body.pose, self.bounds)])
        self._actuate = actuate.bind(self.drive, self.command, self._imu, body.velocity, body.throttles, body.force)
        self._discharge = discharge.bind(self._battery, body.strengths)
        self._read_exactly = self._read(allocate(Draws()))
        self._weight_n = 0.0

    def _read(self, draws: Struct) -> Call:
        moving = self.body.pose, self.body.velocity, self.body.acceleration
        return chain([self._sense.bind(self._imu, self._estimator, *moving, draws, self.state), self._after_sensing])

    def step(self, draws: np.ndarray) -> Call:
        """One step, whose sensor noise comes from the `DRAWS` float32 numbers that are in `draws` when it runs."""
        read = self._read(struct_type(Draws()).from_buffer(draws))
        return chain([self._actuate, self._discharge, self.body.step, read])

    def reset(self, airframe: Airframe, mismatch: ModelMismatch, spawn: Spawn, on_rotors: bool) -> None:
        self.body.reset(airframe, mismatch, spawn)
        self._weight_n, full_n = airframe.mass_kg * GRAVITY, airframe.rotors.max_thrust_n
        vehicle = airframe.vehicle()
        hover = rotors_command(vehicle, self.body.data.ctrl.tolist(), Vec3())
        drag_n_s_m = airframe.mass_kg * (vehicle.drag_per_s + mismatch.drag_per_s * mismatch.mass_factor)
        store(self.command, hover)
        store(self.drive, Drive(vehicle, self.step_s, hover, on_rotors, drag_n_s_m))
        store(self._battery, _Battery(full_n, full_n * mismatch.sag_per_s * self.step_s))
        store(self._imu, Imu.with_noise(mismatch.noise, self.step_s))
        store(self._estimator, Estimator.with_noise(mismatch.noise, self.step_s))
        delay_steps = round((airframe.rate_loop.delay_s + mismatch.delay_s) / self.step_s)
        for index, stage in enumerate(self._stages):
            stage.in_use = index < delay_steps
        for _ in range(delay_steps + 1):
            self._read_exactly.run()

    def blow(self, x: float, y: float) -> None:
        """Set the wind, as a share of the airframe's weight."""
        self.drive.wind_w.x, self.drive.wind_w.y = x * self._weight_n, y * self._weight_n


class Gusts:
    """A wind's spells, blowing on `plant`. Time is counted in the caller's steps, of which there are `steps_per_s`."""

    def __init__(
        self, plant: Plant, random: np.random.Generator, wind: Wind, steps_per_s: float, strength: float = 1.0
    ) -> None:
        self._plant, self._spells, self._steps_per_s = plant, wind_spells(random, wind), steps_per_s
        self._strength = strength
        self.changes_step = 0.0
        """Until this step there is no need to call `blow`, unless its share changes."""
        self.blow(0)

    def blow(self, step: int, share: float = 1.0) -> None:
        if step >= self.changes_step:
            self._x, self._y, ends_s = next(self._spells)
            self.changes_step = ends_s * self._steps_per_s
        self._plant.blow(self._x * self._strength * share, self._y * self._strength * share)
