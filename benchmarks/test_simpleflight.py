"""SimpleFlight's published actor beside ours, on its curves and its own airframe."""

import numpy as np
import pytest

import flightrt
from flightrt.sim_bridge.mismatch import REALISTIC_NOISE
from flightrt.sim_bridge.scenario import Wind
from flightrt.vehicle.geometry import Vec3
from tests.crazyflow_paths import Tracks, scores_mm
from tests.plant_link import PlantLink
from tests.published_policies import simpleflight

AIRFRAME, RATE_HZ, HOVER_S = "crazyflie-simpleflight", 500, 2
SENSORS = {"exact": {}, "realistic, 10 ms late": {"noise": REALISTIC_NOISE, "delay_s": 0.01}}


def track_in_mujoco(policy, paths, flaws, _):
    """As in Crazyflow, the clock starts with `follow`, and never waits for the vehicle."""
    errors_m, takeovers = [], []
    for seed, (times_s, positions_w) in enumerate(paths):
        link = PlantLink(policy, AIRFRAME, seed=seed, wind=Wind.NONE, **flaws)
        controller, flown_w, lost = flightrt.Controller(policy, AIRFRAME, RATE_HZ, goto=positions_w[0]), [], 0
        for tick in range(-HOVER_S * RATE_HZ, round(times_s[-1] * RATE_HZ)):
            if tick == 0:
                controller.follow(flightrt.Trajectory(times_s, positions_w))
            link.send(command := controller.step(link.read()))
            flown_w += [[*Vec3.of(link.simulator.plant.body.pose.position_w)]] * (tick >= 0)
            lost += not command.ok or (command.pilot == "pid" and policy != "pid")
        clock_s = np.arange(len(flown_w)) / RATE_HZ
        errors_m.append(flown_w - np.transpose([np.interp(clock_s, times_s, axis) for axis in positions_w.T]))
        takeovers.append(lost)
    return Tracks(np.array(errors_m), np.array(takeovers))


@pytest.mark.parametrize("sensors", SENSORS)
def test_ours_follows_its_curves_at_least_as_closely(tmp_path, sensors, record):
    found = {}
    for label, policy in {"SimpleFlight": simpleflight(tmp_path), "sac.onnx": "sac.onnx", "pid": "pid"}.items():
        errors_mm, takeovers = scores_mm(policy, range(10_000, 10_010), SENSORS[sensors], track=track_in_mujoco)
        row = {"controller": label, "sensors": sensors, **errors_mm, "ticks taken over": takeovers}
        record("SimpleFlight's airframe in MuJoCo: mean level error in mm", row)
        found[label] = [*errors_mm.values()], takeovers
    assert not (found["sac.onnx"][1] or found["pid"][1])
    assert SENSORS[sensors] or not found["SimpleFlight"][1]  # it was trained with no noise and no delay
    assert np.less_equal(found["sac.onnx"][0], found["SimpleFlight"][0]).all()
