"""Sources of set-points, and vehicles that follow them."""

import math

import numpy as np

from flightrt import Controller
from flightrt.control.compiled import CompiledLaw
from flightrt.control.law import Settings
from flightrt.control.path_limits import LinkLimits
from flightrt.control.stream import Stream
from flightrt.control.stream_compiled import CompiledStream
from flightrt.control.stream_shaping import Fence, StreamLimits
from flightrt.policies.contract import pid_contract
from flightrt.sim_bridge.scenario import Scenario, Wind
from flightrt.tracing.records import allocate
from flightrt.vehicle.airframe import find_airframe
from flightrt.vehicle.geometry import Vec3
from flightrt.vehicle.state import Command, State
from tests.plant_link import PlantLink

HOME_W, STILL_AIR = np.array([0, 0, 1.5]), Scenario(Wind.NONE, 0, 0.0)
VECTORS = ("position_w", "velocity_w", "acceleration_w", "jerk_w", "snap_w", "goal_w")
ROW = np.dtype([("time_s", float), ("fault", int), ("heading_rad", float), *((name, float, 3) for name in VECTORS)])


def circle(time_s, speed=2.0):
    """Position, velocity and acceleration, with a radius of 1 m, from the origin."""
    cosine, sine = np.cos(speed * time_s), np.sin(speed * time_s)
    rows = [[sine, 1 - cosine], [speed * cosine, speed * sine], [-(speed**2) * sine, speed**2 * cosine]]
    return [np.stack([x, y, 0 * x], axis=-1) for x, y in rows]


def sent_at(rate_hz, setpoint_at, jitter_s=0.0, seed=0):
    """A source whose set-points each arrive up to `jitter_s` early or late."""
    random, count, due_s = np.random.default_rng(seed), 0, 0.0

    def source(time_s):
        nonlocal count, due_s
        newest = None
        while time_s >= due_s - 1e-9:
            newest, count = count / rate_hz, count + 1
            due_s = count / rate_hz + random.uniform(-jitter_s, jitter_s)
        return None if newest is None else setpoint_at(newest)

    return source


def lengths(vectors):
    return np.linalg.norm(vectors, axis=-1)


class Ideal:
    """A stream's reference alone, under a vehicle that is always exactly where it was last asked to be."""

    def __init__(self, airframe="x500", link=None, fence=None, dt_s=0.004):
        airframe, state = find_airframe(airframe), allocate(State())
        settings = Settings(airframe.vehicle(), Vec3(), dt_s)
        self.law = CompiledLaw(pid_contract(), settings, state, allocate(Command()))
        self.limits = StreamLimits.of(airframe, link or LinkLimits())
        self.stream = CompiledStream(self.law, Stream(self.limits, fence or Fence()))
        self.law.produce_with(self.stream.producer)
        self.state, self.dt_s, self.ticks, self.is_stuck = state, dt_s, 0, False

    def run(self, seconds, source=lambda time_s: None):
        """`source` gives a set-point, a request's bytes or None."""
        rows, reference = np.zeros(round(seconds / self.dt_s), ROW), self.law.reference
        views = [np.frombuffer(getattr(reference, name), np.float32) for name in VECTORS]
        for index in range(len(rows)):
            time_s, self.ticks = self.ticks * self.dt_s, self.ticks + 1
            if given := source(time_s):
                self.stream.inbox[:] = getattr(given, "request", given)
            self.law.fly_standby(self.dt_s)
            heading_rad = 2 * math.atan2(reference.heading.z, reference.heading.w)
            rows[index] = time_s, self.stream.status.fault, heading_rad, *views
            if not self.is_stuck:
                translation = self.state.translation
                translation.position_w, translation.velocity_w = reference.position_w, reference.velocity_w
        assert not self.law.memory.setpoint.held
        return rows.view(np.recarray)


class Flown:
    """A `Controller` on the simulator's vehicle."""

    def __init__(self, policy="pid", airframe="x500", scenario=STILL_AIR, **options):
        self.controller, self.link = Controller(policy, airframe, **options), PlantLink(policy, airframe)
        self.link.simulator.restart(scenario)
        np.frombuffer(self.link.simulator.plant.bounds, np.float32)[:6] = -50, -50, 0, 50, 50, 50

    def run(self, seconds, source=lambda time_s: None):
        """The times, the places and the commands."""
        link, first, places = self.link, len(self.link.commands), []
        times_s = (first + np.arange(round(seconds * 500))) / 500
        for time_s in times_s:
            link.send(self.controller.step(state := link.read(), setpoint=source(time_s)))
            places.append(state.position_w)
        return times_s, np.array(places) - HOME_W, link.commands[first:]
