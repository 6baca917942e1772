"""SimpleFlight's published actor beside ours, on its curves and its own airframe."""

import numpy as np
import pytest

import flightrt
from flightrt.sim_bridge.mismatch import REALISTIC_NOISE
from flightrt.sim_bridge.scenario import Wind
from flightrt.vehicle.geometry import Vec3
from tests.crazyflow_paths import Tracks, curve, scores_mm
from tests.plant_link import PlantLink
from tests.published_policies import simpleflight

pytestmark = pytest.mark.untimed

AIRFRAME, RATE_HZ, HOVER_S = "crazyflie-simpleflight", 500, 2
SENSORS = {"exact": {}, "realistic, 10 ms late": {"noise": REALISTIC_NOISE, "delay_s": 0.01}}
LOST = {"exact": set(), "realistic, 10 ms late": {"eight-fast"}}
"""The curves that SimpleFlight's actor cannot hold. The last test shows that the guard is right to take them over."""


def track_in_mujoco(policy, paths, flaws, _, law=None):
    """As in Crazyflow, the clock starts with `follow`, and never waits for the vehicle."""
    errors_m, takeovers = [], []
    for seed, (times_s, positions_w) in enumerate(paths):
        link = PlantLink(policy, AIRFRAME, seed=seed, wind=Wind.NONE, **flaws)
        controller = flightrt.Controller(policy, AIRFRAME, RATE_HZ, goto=positions_w[0], law=law)
        flown_w, lost = [], 0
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


def track_unaided(*arguments):
    """A flight that the PID had a part in has no score, so that no pilot wins or loses by it."""
    tracks = track_in_mujoco(*arguments)
    tracks.errors_m[tracks.takeovers > 0] = np.nan
    return tracks


@pytest.mark.parametrize("sensors", SENSORS)
def test_ours_follows_its_curves_at_least_as_closely(tmp_path, sensors, record):
    found = {}
    for label, policy in {"SimpleFlight": simpleflight(tmp_path), "sac.onnx": "sac.onnx", "pid": "pid"}.items():
        errors_mm, takeovers = scores_mm(policy, range(10_000, 10_010), SENSORS[sensors], track=track_unaided)
        row = {"controller": label, "sensors": sensors, **errors_mm, "ticks taken over": takeovers}
        record("SimpleFlight's airframe in MuJoCo: mean level error in mm", row)
        found[label] = errors_mm
    lost = {label: {name for name, mm in errors_mm.items() if np.isnan(mm)} for label, errors_mm in found.items()}
    assert lost == {"SimpleFlight": LOST[sensors], "sac.onnx": set(), "pid": set()}
    assert all(found["sac.onnx"][name] <= mm for name, mm in found["SimpleFlight"].items() if name not in LOST[sensors])


def test_with_more_room_its_actor_only_strays_further_on_the_fast_eight(tmp_path, record):
    policy, flaws = simpleflight(tmp_path), SENSORS["realistic, 10 ms late"]
    wide = {"format": 1, "envelopes": {"actor": {"height_m": 2.5, "distance_m": 4}}}
    usual, widened = (
        track_in_mujoco(policy, [curve("eight-fast", 0)] * 5, flaws, None, law=law).takeovers > 0
        for law in (None, wide)
    )
    row = {"usual envelope": int(usual.sum()), "2.5 m by 4 m": int(widened.sum())}
    record("SimpleFlight's fast eight, realistic and 10 ms late: flights of 5 taken over", row)
    assert usual.any() and (widened == usual).all()
