"""The references that an actor learns on: a few sine waves in three dimensions, and one of heading.

With no amplitude they are a hover at the target.
"""

import math
from dataclasses import dataclass, field

import numpy as np

from flightrt.control.law import Exchange
from flightrt.control.path_limits import most_level_m_s2
from flightrt.control.reference import Reference
from flightrt.policies.terms import AHEAD_S
from flightrt.sim_bridge.scenario import TARGET_W, Spawn
from flightrt.tracing.records import overwrite
from flightrt.tracing.scalar import Scalar
from flightrt.training.envs.vehicles import Drawn
from flightrt.vehicle.geometry import GRAVITY, UP, Quat, Vec3, leaning

_COUNT = 3
_WIND_M_S2 = 0.5 * GRAVITY  # at full strength
_SLOWEST_RAD_S, _QUICKEST_PER_HALF_RISE = 0.7, 0.6
_RATE_RAD_S, _TURNING_SHARE, _SPEED_M_S = 1.5, 0.15, 2.5  # for each wave
_HEADING_RAD_S, _YAW_SHARE = 2.0, 0.25
_STEEPNESS = 0.3


@dataclass
class _Phasor:
    cosine: Scalar = 1.0
    sine: Scalar = 0.0

    @staticmethod
    def of(angle_rad: float) -> _Phasor:
        return _Phasor(math.cos(angle_rad), math.sin(angle_rad))

    def turned(self, angle_rad: Scalar) -> _Phasor:
        """By a small angle. It keeps its unit length."""
        keep = (3 - self.cosine * self.cosine - self.sine * self.sine - angle_rad * angle_rad) / 2
        return _Phasor(self.cosine * keep - self.sine * angle_rad, self.sine * keep + self.cosine * angle_rad)


@dataclass
class _Wave:
    reach_w: Vec3 = field(default_factory=Vec3)
    rad_s: Scalar = 0.0
    phase: _Phasor = field(default_factory=_Phasor)
    ahead: list[_Phasor] = field(default_factory=list)
    """How far it turns in each of the contract's `ahead_s`."""


@dataclass
class Waves:
    waves: list[_Wave]
    swing: _Wave = field(default_factory=_Wave)
    """Of the rate of heading, whose amplitude is the z of its reach."""
    half_heading: _Phasor = field(default_factory=_Phasor)

    @staticmethod
    def still(points: int) -> Waves:
        return Waves([_Wave(ahead=[_Phasor() for _ in range(points)]) for _ in range(_COUNT)])


def produce(waves: Waves, exchange: Exchange, reference: Reference) -> None:
    for wave in (*waves.waves, waves.swing):
        wave.phase = wave.phase.turned(wave.rad_s * exchange.dt_s)
    moved = _reference(waves)
    waves.half_heading = waves.half_heading.turned(moved.heading_rate_rad_s * exchange.dt_s / 2)
    overwrite(reference, moved)


def _reference(waves: Waves) -> Reference:
    found = Reference(TARGET_W, ahead_w=[TARGET_W] * len(waves.waves[0].ahead))
    for wave in waves.waves:
        phase, squared = wave.phase, wave.rad_s * wave.rad_s
        offset_w, velocity_w = wave.reach_w * phase.sine, wave.reach_w * (phase.cosine * wave.rad_s)
        found.position_w += offset_w
        found.velocity_w += velocity_w
        found.acceleration_w -= offset_w * squared
        found.jerk_w -= velocity_w * squared
        found.snap_w += offset_w * (squared * squared)
        found.ahead_w = [
            point_w + wave.reach_w * (phase.sine * turn.cosine + phase.cosine * turn.sine)
            for point_w, turn in zip(found.ahead_w, wave.ahead, strict=True)
        ]
    found.goal_w, found.heading = found.position_w, Quat(waves.half_heading.cosine, 0.0, 0.0, waves.half_heading.sine)
    found.heading_rate_rad_s = waves.swing.reach_w.z * waves.swing.phase.sine
    return found


def draw_waves(random: np.random.Generator, drawn: Drawn, ahead_s: tuple[float, ...] = AHEAD_S) -> Waves:
    """Within what the vehicle has left over from the wind."""
    airframe, waves = drawn.airframe, []
    spare_m_s2 = most_level_m_s2(airframe) / drawn.mismatch.mass_factor - _WIND_M_S2 * drawn.wind_strength
    quickest_rad_s = max(_QUICKEST_PER_HALF_RISE / drawn.half_rise_s, _SLOWEST_RAD_S)
    for pitch, size, bearing, slope, phase in random.random((_COUNT, 5)).tolist():
        rad_s = _SLOWEST_RAD_S * (quickest_rad_s / _SLOWEST_RAD_S) ** pitch
        most_m_s2 = min(
            max(spare_m_s2, 1.0) / 2,
            _SPEED_M_S * rad_s,
            _RATE_RAD_S * GRAVITY / rad_s,
            _TURNING_SHARE * airframe.max_acceleration_rad_s2 * GRAVITY / rad_s**2,
        )
        way_w = Vec3(math.cos(math.tau * bearing), math.sin(math.tau * bearing), _STEEPNESS * (2 * slope - 1))
        ahead = [_Phasor.of(rad_s * time_s) for time_s in ahead_s]
        waves.append(_Wave(way_w * (size * most_m_s2 / rad_s**2), rad_s, _Phasor.of(math.tau * phase), ahead))
    rad_s = random.uniform(0.3, 1.5)
    turning_rad_s = random.uniform(-1, 1) * min(
        _HEADING_RAD_S, _YAW_SHARE * airframe.max_yaw_acceleration_rad_s2 / rad_s
    )
    return Waves(waves, _Wave(UP * turning_rad_s, rad_s))


def spawn_on(waves: Waves, spawn: Spawn) -> Spawn:
    """As far from the waves' start as `spawn` is from a hover at the target."""
    start = _reference(waves)
    attitude = leaning(start.acceleration_w + UP * GRAVITY) * spawn.attitude
    position_w = spawn.position_w + (start.position_w - TARGET_W)
    return Spawn(position_w, spawn.velocity_w + start.velocity_w, attitude)
