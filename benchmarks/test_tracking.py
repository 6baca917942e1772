"""Tracking at its hardest: the field's curves in Crazyflow, and a racer at 12 m/s that loses its actor."""

import numpy as np
import pytest

import flightrt
from flightrt.sim_bridge.mismatch import REALISTIC_NOISE, ModelMismatch
from flightrt.training.config import make_config
from flightrt.training.job import Job, train
from flightrt.vehicle.airframe import find_airframe
from tests.crazyflow_paths import GEOMETRIC_MM, HALF_OF_GEOMETRIC_MM, scores_mm, track
from tests.fast_eight import RAMP_S, FastEight

pytestmark = pytest.mark.untimed

SIMPLEFLIGHT_MM = 16, 28, 51, 24, 45, 32, 52
SEEDS = range(10_000, 10_010)
LATE_AND_NOISY = ModelMismatch(REALISTIC_NOISE, delay_s=0.01)
RACE = FastEight(12.0, 2 * 9.81)
RACING = {"airframe": "racer", "trajectory": RACE.trajectory((0, 0, 5), True), "realistic": True, "lockstep": True}


def check(record, label, policy, limits_mm, mismatch=None):
    found_mm, takeovers = scores_mm(policy, SEEDS, mismatch)
    record("Crazyflow's cf21B_500: mean level error in mm", {"controller": label, **found_mm, "take-overs": takeovers})
    assert not takeovers and np.less_equal([*found_mm.values()], limits_mm).all()


@pytest.mark.parametrize(("policy", "limits_mm"), [("sac.onnx", HALF_OF_GEOMETRIC_MM), ("pid", GEOMETRIC_MM)])
def test_with_exact_sensors(policy, limits_mm, record):
    check(record, policy, policy, limits_mm)


def train_for(airframe, folder):
    changes = {"vehicles": "near", "steps": 1_024_000}
    config = make_config("sac", "thrust_rates", airframe, changes=changes)
    return train(Job(config, 0, folder, "")).policy


def test_an_actor_for_that_vehicle_with_a_real_estimator(tmp_path, record):
    policy = train_for(find_airframe("crazyflie-brushless"), tmp_path)
    check(record, "its own, noisy and late", policy, SIMPLEFLIGHT_MM, LATE_AND_NOISY)


@pytest.mark.parametrize("policy", ["sac.onnx", "pid"])
def test_random_curves_in_three_dimensions_with_heading(policy, record):
    times_s, paths = np.arange(1800) / 100, []
    for random in map(np.random.default_rng, SEEDS):
        rad_s, sizes = random.uniform(0.5, 3, (3, 1, 4)), random.uniform(-1, 1, (3, 1, 4)) * (1.0, 1.0, 0.6, 0.7)
        waves = (sizes / rad_s * (1 - np.cos(rad_s * times_s[:, None]))).sum(axis=0) * 0.8
        paths.append((times_s, waves[:, :3] + (0, 0, 6), waves[:, 3]))
    tracks = track(policy, paths)
    errors_mm = tracks.mean_mm(level=False)
    record("Crazyflow, random curves: mm", {"controller": policy, "mean": errors_mm.mean(), "worst": errors_mm.max()})
    assert not tracks.takeovers.any() and errors_mm.mean() <= (9 if policy == "sac.onnx" else 19)


@pytest.mark.parametrize("policy", ["sac.onnx", "tad3.onnx", "pid"])
def test_the_racer_faces_along_a_figure_eight_at_12_m_s_and_2_g(policy, record):
    """Each flight is cut off before the figure slows, so its second half, which is scored, is all at full speed."""
    flights = [
        flightrt.fly(policy, seed=seed, duration=RACE.duration_s, spawn=0, **RACING) for seed in range(10_000, 10_100)
    ]
    errors_m = np.array([flight.rmse_m for flight in flights])
    row = {"controller": policy, "mean": f"{errors_m.mean():.4f}", "best": f"{errors_m.min():.4f}"}
    taken_over = sum(flight.pilot != "actor" for flight in flights) if policy != "pid" else ""
    record("The racer at 12 m/s: RMSE in m", row | {"worst": f"{errors_m.max():.4f}", "taken over": taken_over})
    assert all(flight.completed for flight in flights)
    assert policy == "pid" or errors_m.mean() <= 0.06


def test_the_racer_survives_the_death_of_its_actor_at_any_moment(record):
    moments_s = np.random.default_rng(0).uniform(RAMP_S, RACE.duration_s, 50)
    flights = [
        flightrt.fly(seed=seed, inject=f"crash@{at_s:.3f}", spawn=0, **RACING)
        for seed, at_s in enumerate(moments_s, 10_000)
    ]
    lost, worst_m = sum(not flight.ok for flight in flights), max(flight.route.max_error_m for flight in flights)
    record("The racer, with its actor killed", {"flights": len(flights), "lost": lost, "worst error (m)": worst_m})
    assert not lost and all(flight.latched for flight in flights)
