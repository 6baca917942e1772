"""The C that `flightrt compile` emits, on the motors of a simulator that is not ours.

    print(fly("sac.onnx", "cf21B_500", episodes("realistic")))

Crazyflow is the physics. Spawn, wind, flaws, sensors and bounds are the hover protocol's, so a seed gives the episode
that it gives in MuJoCo, down to the noise.
"""

import ctypes
import math
import shutil
import subprocess
import sys
import tempfile
from dataclasses import dataclass, field
from functools import cache
from importlib.util import find_spec
from pathlib import Path

import numpy as np
import pytest
from joblib.externals import loky

from flightrt.compiler.calls import chain
from flightrt.compiler.routines import compile_routines
from flightrt.policies.bundled import find_policy
from flightrt.policies.policy import PID
from flightrt.sim_bridge import sensors
from flightrt.sim_bridge.body import Motion
from flightrt.sim_bridge.mismatch import ModelMismatch
from flightrt.sim_bridge.scenario import EPISODE_S, TARGET_W, Scenario, Wind, draw_spawn, out_of_bounds, wind_spells
from flightrt.sim_bridge.sensors import DelayStage, Draws, Estimator, Imu
from flightrt.tracing.records import allocate, struct_type
from flightrt.tracing.routine import trace
from flightrt.tracing.scalar import Flag, Scalar
from flightrt.vehicle.airframe import find_airframe
from flightrt.vehicle.geometry import Vec3
from flightrt.vehicle.state import Pose, State

AIRFRAMES = {"cf21B_500": "crazyflie-brushless", "cf2x_L250": "crazyflie-brushed"}
SEEDS = range(10_000, 10_200)
RATE_HZ = 500
_STEP_S = 1 / RATE_HZ
_NOISE_BLOCK = 250  # steps, so that each world's generator is called seldom


def _off_centre(seed):
    bearing = seed * math.pi * (3 - math.sqrt(5))  # the golden angle, which spreads any run of seeds evenly
    return ModelMismatch(centre_of_mass=(0.05 * math.cos(bearing), 0.05 * math.sin(bearing)))


SINGLE_FLAWS = {
    "weak rotor": lambda seed: ModelMismatch(rotor_factors=tuple(0.85 if i == seed % 4 else 1.0 for i in range(4))),
    "off centre": _off_centre,
    "twice the lag": lambda _: ModelMismatch(rotor_lag_s=2 * find_airframe(AIRFRAMES["cf21B_500"]).rotors.lag_s),
    "delay": lambda _: ModelMismatch(delay_s=0.02),
}
"""For `cf21B_500`, in still air with exact sensors."""


def episodes(flaws, seeds=SEEDS):
    """`flaws` is "realistic", or one of `SINGLE_FLAWS`."""
    if flaws == "realistic":
        return [Scenario(Wind.COMPOSITE, seed, realistic=True) for seed in seeds]
    return [Scenario(seed=seed, mismatch=SINGLE_FLAWS[flaws](seed)) for seed in seeds]


@dataclass(frozen=True)
class Flights:
    """An entry for each episode. The last two are over its second half, and NaN if it was lost."""

    lost: np.ndarray
    """It left the protocol's bounds, or the law gave up."""
    takeovers: np.ndarray
    rmse_m: np.ndarray
    rms_rate_rad_s: np.ndarray

    def row(self):
        def mean_and_worst(values, digits):
            kept = values[~self.lost]
            return f"{kept.mean():.{digits}f} ({kept.max():.{digits}f})" if kept.size else "-"

        return {
            "lost": f"{self.lost.sum()} of {self.lost.size}",
            "taken over": np.count_nonzero(self.takeovers),
            "RMSE (worst), m": mean_and_worst(self.rmse_m, 4),
            "RMS rate (worst), rad/s": mean_and_worst(self.rms_rate_rad_s, 2),
        }

    def __str__(self):
        return "; ".join(f"{heading}: {value}" for heading, value in self.row().items())


def fly(policy, drone, scenarios, duration_s=EPISODE_S, options=()):
    """`policy` is a bundled name, a file or "pid". `options` are more words for `flightrt compile`."""
    process, pid_alone = crazyflow_process(), policy == PID
    if not shutil.which("cc"):
        pytest.skip("cc is not installed")
    words = tuple(
        map(str, [find_policy("sac.onnx" if pid_alone else policy), "--airframe", AIRFRAMES[drone], *options])
    )
    folder = _build(words, tuple(Path(word).read_bytes() for word in words if Path(word).is_file()))
    return process.submit(_fly, f"{folder.name}/law.so", pid_alone, drone, scenarios, duration_s).result()


@cache
def _build(words, _contents):
    """`_contents` are those of the files in `words`, so that one which has changed is compiled again."""
    folder = tempfile.TemporaryDirectory()
    flightrt = sys.executable, "-m", "flightrt", "compile", "--target", "crazyflie", "--rate", str(RATE_HZ)
    compiled = subprocess.run([*flightrt, "-o", folder.name, *words], capture_output=True, text=True)
    assert compiled.returncode == 0, compiled.stdout + compiled.stderr
    units = "policy.c", "policy_law.c", Path(__file__).with_name("crazyflow_law.c")
    cc = "cc", "-std=c99", "-O2", "-march=native", "-shared", "-fPIC", "-I."
    subprocess.run([*cc, *units, "-o", "law.so"], cwd=folder.name, check=True)
    return folder


@cache
def crazyflow_process():
    """Crazyflow needs SciPy to have been imported in another mode, so it has a process, which ends when left idle."""
    if not find_spec("crazyflow"):
        pytest.skip("crazyflow is not installed")
    settings = {"SCIPY_ARRAY_API": "1", "JAX_PLATFORMS": "cpu", "JAX_CPU_ENABLE_ASYNC_DISPATCH": "0"}
    return loky.ProcessPoolExecutor(1, timeout=30, env=settings)


@dataclass
class _Truth:
    REAL = ctypes.c_double
    pose: Pose = field(default_factory=Pose)
    velocity: Motion = field(default_factory=Motion)
    acceleration_w: Vec3 = field(default_factory=Vec3)


@dataclass
class _Measures:
    outside: Flag = False
    squared_error_m2: Scalar = 0.0
    squared_rate_rad2_s2: Scalar = 0.0


def _observe(imu, estimator, truth, draws, state, measures):
    sensors.read_imu(imu, truth.pose, truth.velocity, Motion(truth.acceleration_w), draws, state)
    sensors.estimate(estimator, truth.pose, truth.velocity, draws, state)
    error_w, rates_b = truth.pose.position_w - TARGET_W, truth.velocity.angular_b
    measures.outside = out_of_bounds(truth.pose)
    measures.squared_error_m2, measures.squared_rate_rad2_s2 = error_w.dot(error_w), rates_b.dot(rates_b)


@cache
def _compiled():
    records = {"truth": _Truth(), "draws": Draws(), "state": State(), "measures": _Measures()}
    return compile_routines(
        trace("observe", _observe, imu=Imu(), estimator=Estimator(), **records),
        trace("delay", sensors.delay, stage=DelayStage(), state=State()),
    )


class Instruments:
    """Each world's sensors, which fill `states`, and what is measured of its true motion."""

    def __init__(self, mismatches, generators, truth):
        count, (observe, delay) = len(mismatches), _compiled()
        truths, draws, self.states, measures = (
            (struct_type(record) * count)() for record in (_Truth(), Draws(), State(), _Measures())
        )
        self._truth = np.frombuffer(truths, np.float64).reshape(count, -1)
        self._draws = np.frombuffer(draws, np.float32).reshape(count, -1)
        self.measures = np.frombuffer(measures, np.dtype(struct_type(_Measures())))
        self._truth[:], self._noise, readings = truth, self._draw(generators), []
        for mismatch, *records, state, measured in zip(mismatches, truths, draws, self.states, measures, strict=True):
            imu, estimator = (allocate(stage.with_noise(mismatch.noise, _STEP_S)) for stage in (Imu, Estimator))
            delays = [delay.bind(allocate(DelayStage(True)), state) for _ in range(round(mismatch.delay_s / _STEP_S))]
            readings.append(chain([observe.bind(imu, estimator, *records, state, measured), *delays]))
            chain(readings[-1:] * (len(delays) + 1)).run()  # fills the delay with the spawn
        self._read = chain(readings).run

    @staticmethod
    def _draw(generators):
        while True:
            yield from np.stack([g.standard_normal((_NOISE_BLOCK, sensors.DRAWS), np.float32) for g in generators], 1)

    def read(self, truth):
        self._truth[:], self._draws[:] = truth, next(self._noise)
        self._read()


class _Controllers:
    def __init__(self, library, pid_alone, states):
        law, count = ctypes.CDLL(library), len(states)
        assert ctypes.c_size_t.in_dll(law, "state_bytes").value * count == ctypes.sizeof(states)
        laws = ctypes.create_string_buffer(ctypes.c_size_t.in_dll(law, "controller_bytes").value * count)
        law.start(count, laws, *map(ctypes.c_float, TARGET_W))
        self.rotors = np.zeros((count, 4), np.float32)
        self.lost, self.takeovers = np.zeros(count, bool), np.zeros(count, np.int32)
        outputs = [np.ctypeslib.as_ctypes(array) for array in (self.rotors, self.lost, self.takeovers)]
        self.tick = lambda dt_s: law.tick(count, laws, states, ctypes.c_float(dt_s), pid_alone, *outputs)


def _wind(scenario, random, steps):
    wind_w, start = np.zeros((steps, 3), np.float32), 0
    spells = wind_spells(random, scenario.wind)
    while start < steps:
        x, y, ends_s = next(spells)
        wind_w[start:] = x, y, 0.0
        start = math.ceil(min(ends_s * RATE_HZ, steps))
    return wind_w * scenario.wind_strength


def _fly(library, pid_alone, drone, scenarios, duration_s):
    from tests.crazyflow_plant import CrazyflowPlant

    airframe, steps = find_airframe(AIRFRAMES[drone]), round(duration_s * RATE_HZ)
    spawns, winds, generators, mismatches = [], [], [], []
    for scenario in scenarios:
        spawn_random, wind_random, noise_random, flaw_random = scenario.generators()
        spawns.append(draw_spawn(spawn_random, scenario.spawn_m))
        winds.append(_wind(scenario, wind_random, steps))
        generators.append(noise_random)
        mismatches.append(scenario.draw_mismatch(flaw_random, airframe, duration_s))
    plant = CrazyflowPlant(drone, airframe, mismatches, spawns, RATE_HZ)
    instruments = Instruments(mismatches, generators, plant.truth)
    laws, measures = _Controllers(library, pid_alone, instruments.states), instruments.measures

    scored, squares = range(steps // 2, steps), np.zeros((2, len(scenarios)))
    for step, wind_w in enumerate(np.stack(winds, 1)):
        laws.tick(_STEP_S if step else 0.0)
        plant.step(laws.rotors, wind_w)
        instruments.read(plant.truth)
        laws.lost |= measures["outside"]
        if laws.lost.all():
            break
        if step in scored:
            squares += measures["squared_error_m2"], measures["squared_rate_rad2_s2"]
    return Flights(laws.lost, laws.takeovers, *np.where(laws.lost, np.nan, np.sqrt(squares / len(scored))))
