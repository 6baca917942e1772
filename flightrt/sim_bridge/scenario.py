"""The hover benchmark's conditions: target, spawn and wind.

These figures are the protocol in docs/simulator.md. Results are comparable only while they stay as they are.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from enum import StrEnum

import numpy as np

from flightrt.errors import InputError
from flightrt.sim_bridge.mismatch import DEGRADED, MAX_REALISTIC_DELAY_S, REALISTIC_WIND, ModelMismatch, draw_realistic
from flightrt.tracing.scalar import Flag, Scalar, all_of, negate
from flightrt.vehicle.airframe import Airframe
from flightrt.vehicle.geometry import Quat, Vec3
from flightrt.vehicle.state import Pose

TARGET_W = Vec3(0.0, 0.0, 1.5)
EPISODE_S = 20.0
MAX_OFFSET_M = 2.0
MIN_HEIGHT_M, MAX_HEIGHT_M = 0.05, 2.95


class Wind(StrEnum):
    NONE = "none"
    COMPOSITE = "composite"


@dataclass(frozen=True)
class Spawn:
    position_w: Vec3
    velocity_w: Vec3
    attitude: Quat


@dataclass(frozen=True)
class Scenario:
    wind: Wind = Wind.NONE
    seed: int = 0
    spawn_m: float = 1.0
    mismatch: ModelMismatch = field(default_factory=ModelMismatch)
    realistic: bool = False
    """Each seed draws the realistic protocol's flaws, to which only the mass and the delay of `mismatch` are added."""

    def __post_init__(self) -> None:
        if self.seed < 0:
            raise InputError(f"The seed {self.seed} is negative", "Give --seed a whole number from 0")
        if not 0 <= self.spawn_m < MAX_OFFSET_M:
            raise InputError(
                f"A spawn of {self.spawn_m:g} m does not lie inside the simulator's bounds",
                f"Give --spawn a distance from 0 to under {MAX_OFFSET_M:g} m",
            )

    @property
    def is_degraded(self) -> bool:
        return self.mismatch != ModelMismatch()

    def generators(self) -> list[np.random.Generator]:
        """For spawn, wind, noise and flaws: separate, so that one seed gives every controller the same episode."""
        return np.random.default_rng(self.seed).spawn(4)

    def on_rotors(self, per_rotor: bool) -> bool:
        """Whether the vehicle obeys a command's rotors, and so the law's own rate loop flies."""
        return per_rotor or self.realistic

    @property
    def wind_strength(self) -> float:
        return REALISTIC_WIND if self.realistic else 1.0

    @property
    def max_delay_s(self) -> float:
        return self.mismatch.delay_s + MAX_REALISTIC_DELAY_S * self.realistic

    def draw_mismatch(self, random: np.random.Generator, airframe: Airframe, episode_s: float) -> ModelMismatch:
        given = self.mismatch
        if not self.realistic:
            return given
        drawn = draw_realistic(random, airframe.rotor_count, airframe.rotors.lag_s, episode_s)
        return replace(drawn, mass_factor=drawn.mass_factor * given.mass_factor, delay_s=drawn.delay_s + given.delay_s)


def choose_scenario(
    wind: str | None, degraded: bool, realistic: bool, seed: int | None = None, spawn_m: float | None = None
) -> Scenario:
    """From a user's options. The realistic protocol has wind unless it is told otherwise."""
    if wind not in (None, *Wind):
        raise InputError(f"There is no wind named {wind!r}", f"Choose one of: {', '.join(Wind)}")
    if degraded and realistic:
        raise InputError("--degraded and --realistic are two different sets of flaws", "Give one of them")
    blowing = Wind(wind or (Wind.COMPOSITE if realistic else Wind.NONE))
    mismatch = DEGRADED if degraded else ModelMismatch()
    return Scenario(blowing, seed or 0, 1.0 if spawn_m is None else spawn_m, mismatch, realistic)


@dataclass(frozen=True)
class Bounds:
    low_w: Vec3
    high_w: Vec3
    least_upright: Scalar = 0.0
    """The cosine of the tilt at which it has turned over."""


HOVER_BOUNDS = Bounds(Vec3(-MAX_OFFSET_M, -MAX_OFFSET_M, MIN_HEIGHT_M), Vec3(MAX_OFFSET_M, MAX_OFFSET_M, MAX_HEIGHT_M))


def out_of_bounds(pose: Pose, bounds: Bounds = HOVER_BOUNDS) -> Flag:
    axes = zip(bounds.low_w, pose.position_w, bounds.high_w, strict=True)
    is_inside = all_of((value >= low) & (value <= high) for low, value, high in axes)
    return negate(is_inside & (pose.attitude.thrust_axis().z >= bounds.least_upright))


def draw_spawn(random: np.random.Generator, spawn_m: float) -> Spawn:
    """The protocol's spawn at 1 m. Speed and tilt shrink with a smaller one."""
    offset = random.uniform(-spawn_m, spawn_m, 3) * (1.0, 1.0, 0.5)
    calm = min(spawn_m, 1.0)
    velocity = random.uniform(-0.2, 0.2, 3) * calm
    roll, pitch = random.uniform(-0.1, 0.1, 2) * calm
    attitude = Quat(math.cos(pitch / 2), 0.0, math.sin(pitch / 2)) * Quat(math.cos(roll / 2), math.sin(roll / 2))
    return Spawn(TARGET_W + Vec3(*offset), Vec3(*velocity), attitude)


def wind_spells(random: np.random.Generator, wind: Wind) -> Iterator[tuple[float, float, float]]:
    """The wind as steps: its x and y force over the vehicle's weight, and the time at which that step ends."""
    if wind is Wind.NONE:
        yield 0.0, 0.0, math.inf
        return
    steady_heading, ends_s = random.uniform(0, math.tau), 0.0
    while True:
        gust, gust_heading = random.uniform(0.15, 0.40), random.uniform(0, math.tau)
        ends_s += random.uniform(0.5, 2.0)
        yield (
            0.20 * math.cos(steady_heading) + gust * math.cos(gust_heading),
            0.20 * math.sin(steady_heading) + gust * math.sin(gust_heading),
            ends_s,
        )
