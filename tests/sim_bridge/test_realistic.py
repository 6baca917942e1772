"""The realistic protocol, against the figures of its table."""

import json
import math
from dataclasses import replace

import numpy as np
import pytest

from flightrt.runtime.log_reader import read_log
from flightrt.sim_bridge.mismatch import REALISTIC_NOISE, ModelMismatch, Noise, draw_realistic
from flightrt.sim_bridge.scenario import Scenario, Wind
from flightrt.sim_bridge.sim_link import SimLink
from flightrt.tracing.records import leaves
from flightrt.vehicle.airframe import find_airframe
from tests.sim_bridge.test_plant import started

X500 = find_airframe("x500-ordinary")
REALISTIC = Scenario(Wind.COMPOSITE, realistic=True)


def test_each_flaw_fills_its_range():
    random = np.random.default_rng(0)
    flaws = [draw_realistic(random, 6, 0.1, 20) for _ in range(2000)]
    ranges = {
        "rotor_factors": (0.92, 1.08),
        "mass_factor": (0.9, 1.1),
        "inertia_factors": (0.8, 1.25),
        "rotor_lag_s": (0.08, 0.13),
        "sag_per_s": (0, 0.04 / 20),
        "drag_per_s": (0.05, 0.4),
        "delay_s": (0, 0.012),
    }
    for name, (low, high) in ranges.items():
        values = np.array([getattr(one, name) for one in flaws])
        assert np.percentile(values, [0, 50, 100]) == pytest.approx(
            [low, (low + high) / 2, high], abs=(high - low) / 30
        )
    off_centre = np.hypot(*np.transpose([one.centre_of_mass for one in flaws]))
    assert off_centre.max() <= 0.03 and np.mean(off_centre < 0.015) == pytest.approx(0.25, abs=0.03)


def _first_acceleration(mismatch):
    plant, step = started(X500, mismatch=mismatch)
    step()
    return plant.body.data.qacc[2:].copy()


def test_a_weak_rotor_loses_its_thrust_and_its_torque():
    lost_n = 0.1 * 2 * 9.81 / 4
    expected = [-lost_n / 2, lost_n * 0.174 / 0.0217, lost_n * 0.174 / 0.0217, lost_n * 0.016 / 0.04]
    assert _first_acceleration(ModelMismatch(rotor_factors=(0.9, 1, 1, 1))) == pytest.approx(expected, rel=1e-3)


def test_it_tips_towards_its_centre_of_mass_as_fast_as_its_inertia_allows():
    nose_down = 2 * 9.81 * 0.03 * math.hypot(0.174, 0.174) / 0.0217
    mismatch = ModelMismatch(centre_of_mass=(0.03, 0.03), inertia_factors=(1.25, 1, 1))
    assert _first_acceleration(mismatch) == pytest.approx([0, -nose_down / 1.25, nose_down, 0], abs=1e-3)


def test_the_battery_sags_in_a_line():
    _, step = started(X500, mismatch=ModelMismatch(sag_per_s=0.02))
    assert [step(500).rotation.specific_force_b.z / 9.81 for _ in range(2)] == pytest.approx([0.98, 0.96], abs=1e-4)


def test_drag_is_added_in_proportion_to_speed():
    plant, step = started(X500, mismatch=ModelMismatch(drag_per_s=0.4, mass_factor=1.1))
    plant.body.data.qvel[0] = 1
    assert step(500).translation.velocity_w.x == pytest.approx(math.exp(-0.4), rel=1e-3)


def _errors(noise, steps):
    """Position, velocity, the attitude's turn, rates and specific force, less the truth, on a vehicle that is still."""
    plant, step = started(X500, mismatch=ModelMismatch(noise))
    rows = []
    for _ in range(steps):
        plant.body.data.qpos[:3], plant.body.data.qvel[:] = (0, 0, 1.5), 0
        rows.append(list(leaves(step())))
    rows = np.array(rows)
    return rows[:, :3] - (0, 0, 1.5), rows[:, 3:6], 2 * rows[:, 8:11], rows[:, 11:14], rows[:, 14:17] - (0, 0, 9.81)


def test_the_estimator_drifts_and_the_imu_shakes():
    *drifting, rates, force = _errors(replace(REALISTIC_NOISE, position_m=0.0, velocity_m_s=0.0), 10_000)
    for errors, deviation in zip(drifting, (0.005, 0.03, math.radians(0.5)), strict=True):
        assert np.sqrt(np.mean(errors**2)) == pytest.approx(deviation, rel=0.2)
        assert np.diff(errors, axis=0).std() == pytest.approx(deviation * math.sqrt(2 * 0.002 / 0.2), rel=0.03)
    for errors, white, tone in ((rates, 0.02, 0.1), (force, 0.3, 3.0)):
        assert abs(np.fft.rfft(errors, axis=0)[137 * 20]) / 5000 == pytest.approx([tone] * 3, rel=0.02)
        assert errors.std() == pytest.approx(math.hypot(white, tone / math.sqrt(2)), rel=0.01)


def test_noise_on_position_and_velocity_is_redrawn_at_100_hz():
    position, velocity, *_ = _errors(Noise(0.001, 0.01, redraw_s=0.01), 2000)
    for errors, deviation in ((position, 0.001), (velocity, 0.01)):
        assert errors.std() == pytest.approx(deviation, rel=0.08)
        assert set(np.diff(np.flatnonzero(abs(np.diff(errors, axis=0)).max(axis=1) > 1e-6))) == {5}


def test_it_has_half_the_wind_of_the_same_seed_and_flies_on_the_law_s_rotors():
    ideal, real = (SimLink(X500, one, False, 2_000_000, 100).plant for one in (Scenario(Wind.COMPOSITE), REALISTIC))
    assert real.drive.wind_w.x == pytest.approx(ideal.drive.wind_w.x / 2)
    assert (real.body.data.qpos == ideal.body.data.qpos).all() and real.drive.on_rotors > ideal.drive.on_rotors


def test_run_and_evaluate_fly_the_same_episode(cli):
    options = "--realistic", "--airframe", "racer", "--seed", 4, "--json"
    flown = json.loads(cli("run", *options, "--lockstep", "--no-fallback", "--policy", "pid", "--log", "a.mcap")[1])
    (row,) = json.loads(cli("evaluate", *options, "--policy", "pid", "--episodes", 1)[1])["results"]
    assert row["realistic"] and row["rmse_m"] == flown["rmse_m"] and read_log("a.mcap").facts.realistic


@pytest.mark.parametrize("options", ["run --degraded", "evaluate --degraded", "run --link udpin:127.0.0.1:14599"])
def test_it_is_refused_with_other_flaws_and_off_the_simulator(cli, options):
    status, _, errors = cli(*options.split(), "--realistic")
    assert status == 2 and "--realistic" in errors
