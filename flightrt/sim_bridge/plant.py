"""A simulated vehicle: its inner rate loop, wind and drag before each MuJoCo step, and its sensors after."""

import ctypes
from dataclasses import dataclass, field, replace
from functools import cache, partial
from typing import Any

import numpy as np

from flightrt.compiler.calls import Call, Function, chain
from flightrt.compiler.routines import compile_routines
from flightrt.sim_bridge.body import Body, Motion, Throttles
from flightrt.sim_bridge.scenario import ModelMismatch, Noise, Spawn, Wind, out_of_bounds, wind_spells
from flightrt.tracing.records import Struct, allocate, choose, map_leaves, overwrite, store, struct_type
from flightrt.tracing.routine import trace
from flightrt.tracing.scalar import Flag, Scalar, clip, maximum
from flightrt.vehicle.airframe import Airframe, Vehicle
from flightrt.vehicle.geometry import GRAVITY, UP, Quat, Vec3
from flightrt.vehicle.mixer import rotors_command, track_rates
from flightrt.vehicle.state import Command, Pose, Rotation, State, Translation

MAX_STEP_S = 0.002


@dataclass
class Drive:
    vehicle: Vehicle
    step_s: Scalar
    held: Command
    held_for_s: Scalar = 0.0
    """How long `held` stays in force before the newest command does."""
    wind_w: Vec3 = field(default_factory=Vec3)
    """In newtons."""

    @staticmethod
    def blank(rotors: int) -> "Drive":
        return Drive(Vehicle.blank(rotors), 0.0, Command.blank(rotors))


@dataclass
class Sensors:
    noise: Noise = field(default_factory=Noise)
    gyro_b: Vec3 = field(default_factory=Vec3)
    """As read on board, so noisy but not delayed."""
    out_of_bounds: Flag = False


@dataclass
class _Stage:
    """One step of the sensors' delay."""

    in_use: Flag = False
    waiting: State = field(default_factory=State)


@dataclass
class Draws:
    """Standard normal numbers for one reading."""

    position: Vec3 = field(default_factory=Vec3)
    velocity: Vec3 = field(default_factory=Vec3)
    attitude: Vec3 = field(default_factory=Vec3)
    rates: Vec3 = field(default_factory=Vec3)
    specific_force: Vec3 = field(default_factory=Vec3)


DRAWS = ctypes.sizeof(struct_type(Draws())) // ctypes.sizeof(ctypes.c_float)


def _actuate(
    per_rotor: bool,
    drive: Drive,
    command: Command,
    sensors: Sensors,
    velocity: Motion,
    throttles: Throttles,
    force: Motion,
) -> None:
    # A command that arrives during a step acts for its share of the step, so microseconds of lateness count.
    share = clip(1 - drive.held_for_s / drive.step_s, 0.0, 1.0)
    acting = map_leaves(lambda old, new: old + (new - old) * share, drive.held, command)
    drive.held = choose(share > 0, command, drive.held)
    drive.held_for_s = maximum(drive.held_for_s - drive.step_s, 0.0)

    if per_rotor:
        throttles.shares = [clip(rotor, 0.0, 1.0) for rotor in acting.rotors]
    else:
        throttles.shares = track_rates(drive.vehicle, acting.thrust_m_s2, acting.rates_b, sensors.gyro_b)
    vehicle = drive.vehicle
    drag_n_s_m = vehicle.drag_n_s2_m2 * velocity.linear_w.norm() + vehicle.drag_per_s * vehicle.mass_kg
    force.linear_w = drive.wind_w - velocity.linear_w * drag_n_s_m


def _sense(sensors: Sensors, pose: Pose, velocity: Motion, acceleration: Motion, draws: Draws, state: State) -> None:
    noise = sensors.noise
    specific_force_b = pose.attitude.unrotate(acceleration.linear_w + UP * GRAVITY)
    reading = State(
        Translation(
            pose.position_w + draws.position * noise.position_m, velocity.linear_w + draws.velocity * noise.velocity_m_s
        ),
        Rotation(
            (pose.attitude * Quat(1.0, *(draws.attitude * (noise.attitude_rad / 2)))).normalized(),
            velocity.angular_b + draws.rates * noise.rates_rad_s,
            specific_force_b + draws.specific_force * noise.specific_force_m_s2,
        ),
    )
    sensors.out_of_bounds = out_of_bounds(pose)
    sensors.gyro_b = reading.rotation.rates_b
    overwrite(state, reading)


def _delay(stage: _Stage, state: State) -> None:
    passed_on, stage.waiting = choose(stage.in_use, stage.waiting, state), replace(state)
    overwrite(state, passed_on)


@cache
def _compiled(rotors: int, per_rotor: bool) -> list[Function]:
    drive, sensors = Drive.blank(rotors), Sensors()
    moving: dict[str, Any] = {"sensors": sensors, "velocity": Motion()}
    return compile_routines(
        trace(
            "actuate",
            partial(_actuate, per_rotor),
            drive=drive,
            command=drive.held,
            **moving,
            throttles=Throttles([0.0] * rotors),
            force=Motion(),
        ),
        trace(
            "sense",
            _sense,
            sensors=sensors,
            pose=Pose(),
            velocity=Motion(),
            acceleration=Motion(),
            draws=Draws(),
            state=State(),
        ),
        trace("delay", _delay, stage=_Stage(), state=State()),
    )


class Plant:
    """Each step obeys the struct `command` and leaves what the sensors report in the struct `state`."""

    def __init__(self, rotors: int, per_rotor: bool, step_s: float, max_delay_s: float, ground: bool = False) -> None:
        self.step_s = step_s
        self.body = body = Body(rotors, step_s, ground)
        self.state, self.command = allocate(State()), allocate(Command.blank(rotors))
        self.drive, self.sensors = allocate(Drive.blank(rotors)), allocate(Sensors())
        self._stages = [allocate(_Stage()) for _ in range(round(max_delay_s / step_s))]
        actuate, self._sense, delay = _compiled(rotors, per_rotor)
        self._delay = chain(delay.bind(stage, self.state) for stage in self._stages)
        self._actuate = actuate.bind(self.drive, self.command, self.sensors, body.velocity, body.throttles, body.force)
        self._read_exactly = self._read(allocate(Draws()))
        self._weight_n = 0.0

    def _read(self, draws: Struct) -> Call:
        body = self.body
        sense = self._sense.bind(self.sensors, body.pose, body.velocity, body.acceleration, draws, self.state)
        return chain([sense, self._delay])

    def step(self, draws: np.ndarray) -> Call:
        """One step, whose sensor noise comes from the `DRAWS` float32 numbers that are in `draws` when it runs."""
        return chain([self._actuate, self.body.step, self._read(struct_type(Draws()).from_buffer(draws))])

    def reset(self, airframe: Airframe, mismatch: ModelMismatch, spawn: Spawn) -> None:
        self.body.reset(airframe, mismatch, spawn)
        self._weight_n = airframe.mass_kg * GRAVITY
        vehicle = airframe.vehicle()
        hover = rotors_command(vehicle, self.body.data.ctrl.tolist(), Vec3())
        store(self.command, hover)
        store(self.drive, Drive(vehicle, self.step_s, hover))
        store(self.sensors.noise, mismatch.noise)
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

    def __init__(self, plant: Plant, random: np.random.Generator, wind: Wind, steps_per_s: float) -> None:
        self._plant, self._spells, self._steps_per_s = plant, wind_spells(random, wind), steps_per_s
        self.changes_step = 0.0
        """Until this step there is no need to call `blow`, unless its strength changes."""
        self.blow(0)

    def blow(self, step: int, strength: float = 1.0) -> None:
        if step >= self.changes_step:
            self._x, self._y, ends_s = next(self._spells)
            self.changes_step = ends_s * self._steps_per_s
        self._plant.blow(self._x * strength, self._y * strength)
