import numpy as np
import pytest

from flightrt.control.timing import MILLISECOND, SECOND
from flightrt.sim_bridge.sitl.sensors import REALISTIC, Sensors
from flightrt.tracing.records import allocate
from flightrt.vehicle.state import State

STEP_NS = 4 * MILLISECOND


def readings(read, seconds, seed=0, rotors_g=1.0, speed_m_s=0.0, step_ns=STEP_NS):
    sensors, state = Sensors(REALISTIC, np.random.default_rng(seed), 4, step_ns), allocate(State())
    state.rotation.specific_force_b, rows = state.rotation.rates_b, []
    for time_ns in range(0, seconds * SECOND, step_ns):
        state.translation.position_w.x = speed_m_s * time_ns / SECOND
        sensors.sample(state, np.full(4, rotors_g), time_ns)
        rows.append(read(sensors))
    return np.array(rows)


def test_the_rotors_shake_the_imu_near_83_hz_and_not_at_rest():
    imu = readings(lambda s: [*s.rates_b, *s.specific_force_b], 8)
    assert imu.std(axis=0) == pytest.approx([0.07] * 3 + [3.0] * 3, rel=0.05)
    spectrum = abs(np.fft.rfft(imu[:, 3] - imu[:, 3].mean()))
    assert np.fft.rfftfreq(len(imu), STEP_NS / SECOND)[spectrum.argmax()] == pytest.approx(83, abs=2)
    assert readings(lambda s: s.specific_force_b.x, 1, rotors_g=0.0).std() < 1e-9


def test_the_gps_is_late():
    still, moving = (readings(lambda s: s.gps_position_w.x, 1, speed_m_s=speed)[-1] for speed in (0.0, 10.0))
    assert moving - still == pytest.approx(10 * (1 - 0.004 - 0.12), abs=1e-3)


def test_the_gps_and_the_barometer_drift_and_are_noisy():
    def read(s):
        return [s.gps_position_w.x, s.gps_position_w.y, s.gps_velocity_w.x, s.barometer_m]

    rows = np.vstack([readings(read, 200, seed, step_ns=20 * MILLISECOND)[5000:] for seed in range(12)])
    assert np.sqrt(np.mean(rows**2, axis=0)) == pytest.approx([0.4, 0.4, 0.07, np.hypot(0.3, 0.15)], rel=0.35)
    assert np.diff(rows[:5000, 3]).std() == pytest.approx(0.15 * np.sqrt(2), rel=0.05)
