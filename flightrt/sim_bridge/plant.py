"""A simulated vehicle: its inner rate loop, wind and drag before each MuJoCo step, and its sensors after."""

import ctypes
from dataclasses import dataclass, field
from functools import cache, partial
from typing import Any

import numpy as np

from flightrt.compiler.calls import Call, Function, chain
from flightrt.compiler.routines import compile_routines
from flightrt.sim_bridge.body import Body, Motion, Throttles
from flightrt.sim_bridge.scenario import Flaws, Noise, Spawn, out_of_bounds
from flightrt.tracing.records import Struct, allocate, choose, map_leaves, overwrite, store, struct_type
from flightrt.tracing.routine import trace
from flightrt.tracing.scalar import Flag, Scalar, clip, equal, maximum
from flightrt.vehicle.airframe import Airframe, Vehicle, find_airframe
from flightrt.vehicle.geometry import GRAVITY, UP, Quat, Vec3
from flightrt.vehicle.mixer import rotors_command, track_rates
from flightrt.vehicle.state import Command, Pose, Rotation, State, Translation

MAX_STEP_S = 0.002


@dataclass
class Drive:
    vehicle: Vehicle
    step_s: Scalar
    wind_w: Vec3 = field(default_factory=Vec3)
    """In newtons."""
    held: Command = field(default_factory=Command)
    held_for_s: Scalar = 0.0
    """How long `held` stays in force before the newest command does."""


@dataclass
class Sensors:
    noise: Noise
    delay_steps: Scalar
    recent: list[State]
    """The newest reading first."""
    out_of_bounds: Flag = False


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
        gyro_b = sensors.recent[0].rotation.rates_b  # on board, so noisy but not delayed
        throttles.shares = track_rates(drive.vehicle, acting.thrust_m_s2, acting.rates_b, gyro_b)
    force.linear_w = drive.wind_w - velocity.linear_w * (drive.vehicle.drag_n_s2_m2 * velocity.linear_w.norm())


def _sense(sensors: Sensors, pose: Pose, velocity: Motion, acceleration: Motion, draws: Draws, state: State) -> None:
    noise = sensors.noise
    specific_force_b = pose.attitude.unrotate(acceleration.linear_w + UP * GRAVITY)
    reading = State(
        Translation(
            pose.position_w + draws.position * noise.position_m, velocity.linear_w + draws.velocity * noise.velocity_m_s
        ),
        Rotation(
            (pose.attitude * Quat(1.0, *(draws.attitude * (noise.attitude_rad / 2)))).normalised(),
            velocity.angular_b + draws.rates * noise.rates_rad_s,
            specific_force_b + draws.specific_force * noise.specific_force_m_s2,
        ),
    )
    sensors.out_of_bounds = out_of_bounds(pose)
    sensors.recent = [reading, *sensors.recent[:-1]]
    for steps, earlier in enumerate(sensors.recent[1:], start=1):
        reading = choose(equal(sensors.delay_steps, steps), earlier, reading)
    overwrite(state, reading)


def _templates(max_delay_steps: int, step_s: float) -> tuple[Drive, Sensors]:
    sensors = Sensors(Noise(), 0.0, [State() for _ in range(max_delay_steps + 1)])
    return Drive(find_airframe("crazyflie").vehicle(), step_s), sensors


@cache
def _compiled(per_rotor: bool, max_delay_steps: int) -> list[Function]:
    drive, sensors = _templates(max_delay_steps, 0.0)
    moving: dict[str, Any] = {"sensors": sensors, "velocity": Motion()}
    return compile_routines(
        trace(
            "actuate",
            partial(_actuate, per_rotor),
            drive=drive,
            command=Command(),
            **moving,
            throttles=Throttles(),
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
    )


class Plant:
    """Each step obeys the struct `command` and leaves what the sensors report in the struct `state`."""

    def __init__(self, per_rotor: bool, step_s: float, max_delay_s: float, ground: bool = False) -> None:
        self.step_s = step_s
        self.body = body = Body(step_s, ground)
        self.state, self.command = allocate(State()), allocate(Command())
        max_delay_steps = round(max_delay_s / step_s)
        self.drive, self.sensors = map(allocate, _templates(max_delay_steps, step_s))
        actuate, self._sense = _compiled(per_rotor, max_delay_steps)
        self._actuate = actuate.bind(self.drive, self.command, self.sensors, body.velocity, body.throttles, body.force)
        self._read_exactly = self._read(allocate(Draws()))
        self._weight_n = 0.0

    def _read(self, draws: Struct) -> Call:
        body = self.body
        return self._sense.bind(self.sensors, body.pose, body.velocity, body.acceleration, draws, self.state)

    def step(self, draws: np.ndarray) -> Call:
        """One step, whose sensor noise comes from the `DRAWS` float32 numbers that are in `draws` when it runs."""
        return chain([self._actuate, self.body.step, self._read(struct_type(Draws()).from_buffer(draws))])

    def reset(self, airframe: Airframe, flaws: Flaws, spawn: Spawn) -> None:
        self.body.reset(airframe, flaws, spawn)
        self._weight_n = airframe.mass_kg * GRAVITY
        hover = rotors_command(airframe.vehicle(), self.body.data.ctrl.tolist(), Vec3())
        store(self.command, hover)
        store(self.drive, Drive(airframe.vehicle(), self.step_s, held=hover))
        store(self.sensors.noise, flaws.noise)
        self.sensors.delay_steps = round((airframe.rate_loop.delay_s + flaws.delay_s) / self.step_s)
        for _ in self.sensors.recent:
            self._read_exactly.run()

    def blow(self, x: float, y: float) -> None:
        """Set the wind, as a share of the airframe's weight."""
        self.drive.wind_w.x, self.drive.wind_w.y = x * self._weight_n, y * self._weight_n
