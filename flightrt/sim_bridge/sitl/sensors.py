"""The sensors that a real autopilot is given: an IMU, a GPS, a barometer, and indoors motion capture.

The figures are those of docs/sitl.md. Results are comparable only while they stay as they are.
"""

import math
from collections import deque
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from flightrt.control.timing import MILLISECOND, SECOND
from flightrt.sim_bridge.mismatch import Noise
from flightrt.tracing.records import Struct
from flightrt.vehicle.geometry import Quat, Vec3

_TONE_HZ = 83.0
_DRIFT_S = 60.0
_MOCAP_M, _MOCAP_RAD = 0.001, 0.003
BAROMETER_PERIOD_NS = 20 * MILLISECOND


@dataclass(frozen=True)
class SensorErrors:
    """Standard deviations on each axis. PX4 takes a sensor whose reading never changes to have failed."""

    imu: Noise
    gps_period_ns: int
    gps_drift_m: float
    gps_m_s: float
    barometer_m: float
    gps_delay_ns: int = 0
    barometer_drift_m: float = 0.0
    gyro_bias_rad_s: float = 0.0
    accelerometer_bias_m_s2: float = 0.0
    gyro_tones_rad_s: float = 0.0
    accelerometer_tones_m_s2: float = 0.0
    """These two are of all the rotors together, in a hover."""


IDEAL = SensorErrors(Noise(rates_rad_s=0.002, specific_force_m_s2=0.02), 100 * MILLISECOND, 0.0, 0.005, 0.03)
REALISTIC = SensorErrors(
    Noise(rates_rad_s=0.015, specific_force_m_s2=0.4),
    gps_period_ns=200 * MILLISECOND,
    gps_drift_m=0.4,
    gps_m_s=0.07,
    barometer_m=0.15,
    gps_delay_ns=120 * MILLISECOND,
    barometer_drift_m=0.3,
    gyro_bias_rad_s=0.002,
    accelerometer_bias_m_s2=0.03,
    gyro_tones_rad_s=0.07,
    accelerometer_tones_m_s2=3.0,
)


class Sensors:
    """Each attribute is what its sensor gives after `sample`. The IMU has no anti-alias filter."""

    def __init__(self, errors: SensorErrors, random: np.random.Generator, rotors: int, step_ns: int) -> None:
        self.errors, self._random, self._step_s = errors, random, step_ns / SECOND
        self._biases = np.repeat([errors.gyro_bias_rad_s, errors.accelerometer_bias_m_s2], 3) * random.normal(size=6)
        tones = np.repeat([errors.gyro_tones_rad_s, errors.accelerometer_tones_m_s2], 3) * math.sqrt(2 / rotors)
        self._tones = tones[:, None] * np.exp(1j * random.uniform(0, math.tau, (6, rotors)))
        self._turned_rad = np.zeros(rotors)
        self._detuning = np.linspace(0.98, 1.02, rotors)  # no two propellers are alike
        self._drifts = np.zeros(4)
        self._track: deque[tuple[Vec3, Vec3]] = deque(maxlen=errors.gps_delay_ns // step_ns + 1)
        self._velocity_error_w, self._height_error_m = Vec3(), 0.0
        self.rates_b = self.specific_force_b = self.gps_position_w = self.gps_velocity_w = self.position_w = Vec3()
        self.attitude, self.barometer_m = Quat(), 0.0
        """`attitude` and `position_w` are the truth."""

    def sample(self, state: Struct, rotors_g: NDArray[np.float64], time_ns: int) -> None:
        """`state` has the IMU's white noise already. `rotors_g` is each rotor's thrust over that of a hover."""
        errors, random, rotation = self.errors, self._random, state.rotation
        self.rates_b, self.specific_force_b = Vec3.of(rotation.rates_b), Vec3.of(rotation.specific_force_b)
        self.attitude, self.position_w = Quat.of(rotation.attitude), Vec3.of(state.translation.position_w)
        if errors.accelerometer_tones_m_s2:
            # Thrust and shaking both go with the square of a rotor's speed.
            self._turned_rad += np.sqrt(rotors_g) * self._detuning * (math.tau * _TONE_HZ * self._step_s)
            shaking = ((self._tones @ (rotors_g * np.exp(1j * self._turned_rad))).real + self._biases).tolist()
            self.rates_b += Vec3(*shaking[:3])
            self.specific_force_b += Vec3(*shaking[3:])
        if time_ns % BAROMETER_PERIOD_NS == 0:
            kept = math.exp(-BAROMETER_PERIOD_NS / SECOND / _DRIFT_S)
            self._drifts = self._drifts * kept + random.normal(0, math.sqrt(1 - kept * kept), 4)
            self._height_error_m = random.normal(self._drifts[3] * errors.barometer_drift_m, errors.barometer_m)
        if time_ns % errors.gps_period_ns == 0:
            self._velocity_error_w = Vec3(*random.normal(0, errors.gps_m_s, 3).tolist())
        self._track.append((self.position_w, Vec3.of(state.translation.velocity_w)))
        position_w, velocity_w = self._track[0]
        self.gps_position_w = position_w + Vec3(*(self._drifts[:3] * errors.gps_drift_m).tolist())
        self.gps_velocity_w = velocity_w + self._velocity_error_w
        self.barometer_m = float(self.position_w.z + self._height_error_m)  # type: ignore[arg-type]

    def captured_pose(self) -> tuple[Vec3, Quat]:
        offset_w, turn_b = (Vec3(*self._random.normal(0, size, 3).tolist()) for size in (_MOCAP_M, _MOCAP_RAD))
        return self.position_w + offset_w, (self.attitude * Quat(1.0, *(turn_b / 2))).normalized()
