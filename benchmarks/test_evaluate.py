"""`flightrt evaluate`: simulated seconds for each second of processor time, and memory."""

import time

import pytest

from benchmarks.usage import measured
from flightrt.evaluation.courses import Course
from flightrt.evaluation.episodes import evaluate, fly_course, fly_lockstep
from flightrt.evaluation.pilots import load_pilots
from flightrt.sim_bridge.mismatch import DEGRADED, ModelMismatch
from flightrt.sim_bridge.scenario import EPISODE_S, Scenario, Wind
from flightrt.trajectories.curves import DURATION_S
from flightrt.vehicle.airframe import find_airframe


def pace(fly, episodes):
    fly()
    start_s = time.process_time()
    fly()
    return episodes * EPISODE_S / (time.process_time() - start_s)


@pytest.mark.parametrize("degraded", [False, True])
@pytest.mark.parametrize("name", ["sac.onnx", "pid-sharp"])
def test_pace(name, degraded, record):
    (candidate,) = load_pilots([name], None)
    config = candidate.plan(
        find_airframe("crazyflie"), Scenario(Wind.COMPOSITE, mismatch=DEGRADED if degraded else ModelMismatch())
    )
    chained, looped = pace(lambda: evaluate(config, range(10)), 10), pace(lambda: fly_lockstep(config), 1)
    record(
        "Simulated seconds a second, on one core",
        {"policy": name, "degraded": degraded, "chained": chained, "through the loop": looped},
    )
    assert chained >= 100


def test_the_whole_command_is_quick_and_its_memory_flat(tmp_path, record):
    peaks_mb = []
    for episodes in (1, 50, 500):
        options = ["--policy", "sac.onnx", "pid", "--wind", "composite", "--jobs", "1", "--json", "--episodes"]
        run = measured(tmp_path, "evaluate", *options, episodes)
        used_s = run.cpu_s
        peaks_mb.append(run.peak_mib)
        record(
            "flightrt evaluate, two policies in wind",
            {"episodes": 2 * episodes, "CPU (s)": used_s, "peak memory (MB)": peaks_mb[-1]}
            | {"simulated s a second": 2 * episodes * EPISODE_S / used_s},
        )
        assert run.status == 0
    assert 2 * episodes * EPISODE_S / used_s >= 100 and peaks_mb[-1] < peaks_mb[-2] + 3


@pytest.mark.parametrize("curve", ["eight", "zigzag"])
def test_pace_along_a_trajectory(curve, record):
    """A random curve is planned anew for each episode. Only the 18 s of the curve count as simulated."""
    (candidate,), airframe = load_pilots(["geometric"], None), find_airframe("crazyflie")
    config, course = candidate.plan(airframe, Scenario(realistic=True)), Course.load(curve, airframe, 1.0, range(0))
    chained = pace(lambda: list(fly_course(config, course, range(10))), 10) * DURATION_S / EPISODE_S
    record("Simulated seconds a second along a trajectory, on one core", {"curve": curve, "chained": chained})
    assert chained >= 100
