"""Trajectories: the field's curves on flawed vehicles, and what a long one costs."""

import time
from itertools import product

import numpy as np
import pytest

import flightrt
from benchmarks.timing import from_python, race
from flightrt.control.path_limits import LinkLimits
from flightrt.control.path_plan import plan_path
from flightrt.sim_bridge.mismatch import REAL_VEHICLES
from flightrt.trajectories.csv_file import read_trajectory
from flightrt.trajectories.curves import CURVES
from flightrt.vehicle.airframe import find_airframe
from tests.flight.test_path_limits import fastest
from tests.plant_link import AT_REST


@pytest.mark.untimed
@pytest.mark.parametrize("policy", ["sac.onnx", "pid"])
@pytest.mark.parametrize("airframe", ["crazyflie-brushless", "x500-ordinary", "racer"])
def test_the_named_curves_are_flown_with_realistic_flaws(airframe, policy, record):
    row, flights = {"airframe": airframe, "policy": policy}, []
    for curve in CURVES:
        options = {"airframe": airframe, "trajectory": curve, "realistic": True, "lockstep": True, "spawn": 0}
        flights += (latest := [flightrt.fly(policy, seed=seed, **options) for seed in range(10)])
        row[curve] = round(1000 * np.mean([flight.route.rmse_m for flight in latest]))
    takeovers = sum(flight.pilot != "actor" for flight in flights) if policy != "pid" else ""
    record("RMSE in mm over whole flights, the realistic protocol", row | {"flights with a take-over": takeovers})
    assert all(flight.ok for flight in flights)


_TOO_FAST = {
    "circle": {"circle": True, "size": 5, "period": 2, "duration": 16},
    "small eight": {"figure_eight": True, "size": 1, "period": 2, "duration": 12},
    "large eight": {"figure_eight": True, "size": 8, "period": 2, "duration": 16},
    "zigzag": {"trajectory": "zigzag", "speed": 3.0},
}


@pytest.mark.untimed
@pytest.mark.parametrize("airframe", REAL_VEHICLES)
def test_no_flight_is_lost_on_the_fastest_path_that_is_accepted(airframe, record):
    real = {"airframe": airframe, "realistic": True, "lockstep": True}
    cases = product(_TOO_FAST.values(), ("sac.onnx", "pid"), range(100, 125))
    flights = [fastest(policy, seed=seed, **real, **path) for path, policy, seed in cases]
    lost, missed = (sum(not getattr(flight, key) for flight in flights) for key in ("completed", "ok"))
    record("At the advised speed", {"airframe": airframe, "flights": len(flights), "lost": lost, "status 1": missed})
    assert not lost


def test_a_million_rows_load_quickly_and_cost_a_step_nothing(tmp_path, record):
    times_s = np.arange(10**6) * 0.01
    rows = np.column_stack([times_s, np.sin(times_s) / 100, 0 * times_s, 1.5 + 0 * times_s, np.sin(times_s) / 100])
    np.savetxt(tmp_path / "a.csv", rows, "%.5f", ",", header="t,x,y,z,yaw")
    controllers = {name: flightrt.Controller(airframe="x500") for name in ("hover", "short", "long")}
    controllers["short"].follow(flightrt.Trajectory(times_s[:1000], rows[:1000, 1:4], rows[:1000, 4]))
    start_s = time.perf_counter()
    trajectory = read_trajectory(tmp_path / "a.csv")
    plan_path(trajectory, find_airframe("x500"), LinkLimits(), waits=True)
    loaded_s = time.perf_counter() - start_s
    controllers["long"].follow(trajectory)
    steps = race({name: from_python(one.step, [AT_REST]) for name, one in controllers.items()}, paced=False)
    record("A million rows: seconds to read and plan, and a step in us (p50 / p99)", {"seconds": loaded_s, **steps})
    assert loaded_s < 2 and steps["long"].p50_us < 1.1 * steps["short"].p50_us
