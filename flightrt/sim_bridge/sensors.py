"""What a simulated vehicle reports, in three stages: its IMU, its estimator, and the delay of both."""

import ctypes
import math
from dataclasses import dataclass, field, replace

from flightrt.sim_bridge.body import Motion
from flightrt.sim_bridge.mismatch import DRIFT_S, TONE_HZ, Noise
from flightrt.tracing.records import choose, map_leaves, overwrite, struct_type
from flightrt.tracing.scalar import Flag, Scalar, where
from flightrt.vehicle.geometry import GRAVITY, UP, Quat, Vec3
from flightrt.vehicle.state import Pose, State, Translation


@dataclass
class Errors:
    position: Vec3 = field(default_factory=Vec3)
    velocity: Vec3 = field(default_factory=Vec3)
    attitude: Vec3 = field(default_factory=Vec3)


@dataclass
class Draws:
    """Standard normal numbers for one reading."""

    white: Errors = field(default_factory=Errors)
    rates: Vec3 = field(default_factory=Vec3)
    specific_force: Vec3 = field(default_factory=Vec3)
    drift: Errors = field(default_factory=Errors)


DRAWS = ctypes.sizeof(struct_type(Draws())) // ctypes.sizeof(ctypes.c_float)


@dataclass
class Imu:
    noise: Noise = field(default_factory=Noise)
    turn_cosine: Scalar = 1.0
    turn_sine: Scalar = 0.0
    """Of the angle that the rotors' tone turns through in a step."""
    cosine: Scalar = 1.0
    sine: Scalar = 0.0
    gyro_b: Vec3 = field(default_factory=Vec3)
    """As read on board, so noisy but not delayed."""

    @staticmethod
    def with_noise(noise: Noise, step_s: float) -> Imu:
        turn = math.tau * TONE_HZ * step_s
        return Imu(noise, math.cos(turn), math.sin(turn))


def read_imu(imu: Imu, pose: Pose, velocity: Motion, acceleration: Motion, draws: Draws, state: State) -> None:
    noise, cosine, sine = imu.noise, imu.cosine, imu.sine
    keep = (3 - cosine * cosine - sine * sine) / 2  # one Newton step towards unit length
    imu.cosine = (cosine * imu.turn_cosine - sine * imu.turn_sine) * keep
    imu.sine = (sine * imu.turn_cosine + cosine * imu.turn_sine) * keep
    tone = Vec3(*(sine * math.cos(phase) + cosine * math.sin(phase) for phase in (0.0, math.tau / 3, -math.tau / 3)))
    imu.gyro_b = velocity.angular_b + draws.rates * noise.rates_rad_s + tone * noise.rates_tone_rad_s
    shaking_b = draws.specific_force * noise.specific_force_m_s2 + tone * noise.specific_force_tone_m_s2
    specific_force_b = pose.attitude.unrotate(acceleration.linear_w + UP * GRAVITY) + shaking_b
    state.rotation = replace(state.rotation, rates_b=imu.gyro_b, specific_force_b=specific_force_b, age_s=0.0)


@dataclass
class Estimator:
    """It stands for the vehicle's own filter, by the errors that one leaves."""

    noise: Noise = field(default_factory=Noise)
    step_s: Scalar = 0.0
    kept: Scalar = 1.0
    renewed: Scalar = 0.0
    """These two shares make the drift a first-order process of unit variance."""
    drift: Errors = field(default_factory=Errors)
    held: Errors = field(default_factory=Errors)
    redraw_in_s: Scalar = 0.0

    @staticmethod
    def with_noise(noise: Noise, step_s: float) -> Estimator:
        kept = math.exp(-step_s / DRIFT_S)
        return Estimator(noise, step_s, kept, math.sqrt(1 - kept * kept))


def estimate(estimator: Estimator, pose: Pose, velocity: Motion, draws: Draws, state: State) -> None:
    noise, step_s = estimator.noise, estimator.step_s
    estimator.drift = drift = map_leaves(
        lambda old, new: old * estimator.kept + new * estimator.renewed, estimator.drift, draws.drift
    )
    is_due = estimator.redraw_in_s < step_s / 2
    estimator.held = held = choose(is_due, draws.white, estimator.held)
    estimator.redraw_in_s = where(is_due, noise.redraw_s, estimator.redraw_in_s) - step_s
    turn_b = draws.white.attitude * noise.attitude_rad + drift.attitude * noise.attitude_drift_rad
    state.translation = Translation(
        pose.position_w + held.position * noise.position_m + drift.position * noise.position_drift_m,
        velocity.linear_w + held.velocity * noise.velocity_m_s + drift.velocity * noise.velocity_drift_m_s,
    )
    state.rotation = replace(state.rotation, attitude=(pose.attitude * Quat(1.0, *(turn_b / 2))).normalized())


@dataclass
class DelayStage:
    """One step's worth."""

    in_use: Flag = False
    waiting: State = field(default_factory=State)


def delay(stage: DelayStage, state: State) -> None:
    passed_on, stage.waiting = choose(stage.in_use, stage.waiting, state), replace(state)
    overwrite(state, passed_on)
