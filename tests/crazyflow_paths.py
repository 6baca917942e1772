"""`flightrt.Controller` along paths, on the motors of Crazyflow's Crazyflie Brushless.

The clock is the judge's own: it starts with `follow`, and never waits for the vehicle.
"""

from dataclasses import dataclass

import numpy as np

import flightrt
from flightrt.sim_bridge.mismatch import ModelMismatch
from flightrt.sim_bridge.scenario import TARGET_W, Spawn
from flightrt.trajectories.curves import CURVES, named_curve
from flightrt.vehicle.airframe import find_airframe
from flightrt.vehicle.geometry import Quat, Vec3
from tests.crazyflow_flights import AIRFRAMES, RATE_HZ, Instruments, crazyflow_process

DRONE = "cf21B_500"
GEOMETRIC_MM, HALF_OF_GEOMETRIC_MM = (6, 19, 31, 16, 33, 8, 40), (3, 9, 15, 8, 17, 4, 22)
"""The limits for the PID and for an actor, in the order of `CURVES`."""
_HOVER_S, _EIGHT_STARTS_S = 2.0, 3.0


def curve(name, seed=0):
    times_s, positions_w = named_curve(name, seed)
    return times_s, positions_w + np.array([*TARGET_W])


@dataclass(frozen=True)
class Tracks:
    """A row for each path, and in `errors_m` a column for each tick."""

    errors_m: np.ndarray
    takeovers: np.ndarray
    """Ticks that the actor did not fly, or on which the law had given up."""

    def mean_mm(self, level=True, from_s=0.0):
        errors_m = self.errors_m[:, round(from_s * RATE_HZ) :, : 3 - level]
        return 1000 * np.linalg.norm(errors_m, axis=-1).mean(axis=-1)


def track(policy, paths, mismatch=None, told=None):
    """Each of `paths` is the arguments of a `Trajectory`. All last as long as the first.

    `told` is the controller's airframe, if that is not the true one.
    """
    return crazyflow_process().submit(fly_paths, policy, paths, mismatch or ModelMismatch(), told).result()


def scores_mm(policy, seeds, mismatch=None, told=None, track=track):
    """SimpleFlight's score on each curve, with the random ones over `seeds`, and the sum of the take-overs."""
    drawn = [(name, seed) for name in CURVES for seed in (seeds if name in ("polynomial", "zigzag") else [0])]
    tracks = track(policy, [curve(*one) for one in drawn], mismatch, told)
    names = np.array([name for name, _ in drawn])
    errors_mm = np.where(np.char.startswith(names, "eight"), tracks.mean_mm(from_s=_EIGHT_STARTS_S), tracks.mean_mm())
    return {name: float(errors_mm[names == name].mean()) for name in CURVES}, int(tracks.takeovers.sum())


def fly_paths(policy, paths, mismatch, told=None):
    from tests.crazyflow_plant import CrazyflowPlant

    airframe, count, hovering = find_airframe(AIRFRAMES[DRONE]), len(paths), round(_HOVER_S * RATE_HZ)
    spawns = [Spawn(Vec3(*positions_w[0]), Vec3(), Quat()) for _, positions_w, *_ in paths]
    plant = CrazyflowPlant(DRONE, airframe, [mismatch] * count, spawns, RATE_HZ)
    instruments = Instruments([mismatch] * count, np.random.default_rng(0).spawn(count), plant.truth)
    rows = np.frombuffer(instruments.states, np.float32).reshape(count, -1)
    states = [flightrt.State(row[:3], row[3:6], row[7:11], row[11:14]) for row in rows]
    controllers = [flightrt.Controller(policy, told or airframe, RATE_HZ, goto=path[1][0]) for path in paths]

    ticks = round(paths[0][0][-1] * RATE_HZ)
    flown_w, takeovers = np.zeros((count, hovering + ticks, 3)), np.zeros(count, int)
    for tick in range(hovering + ticks):
        if tick == hovering:
            for controller, path in zip(controllers, paths, strict=True):
                controller.follow(flightrt.Trajectory(*path))
        commands = [controller.step(state) for controller, state in zip(controllers, states, strict=True)]
        takeovers += [not command.ok or (command.pilot == "pid" and policy != "pid") for command in commands]
        flown_w[:, tick] = plant.truth[:, :3]
        plant.step(np.array([command.rotors for command in commands], np.float32), np.zeros((count, 3), np.float32))
        instruments.read(plant.truth)
    clock_s = np.arange(ticks) / RATE_HZ
    asked_w = [[np.interp(clock_s, times_s, axis) for axis in positions_w.T] for times_s, positions_w, *_ in paths]
    return Tracks(flown_w[:, hovering:] - np.transpose(asked_w, (0, 2, 1)), takeovers)
