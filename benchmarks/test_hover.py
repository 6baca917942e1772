"""The hover benchmark: 200 episodes that nothing was trained, tuned or chosen on, with the fallback off."""

import itertools
import math
from dataclasses import replace

import pytest

from flightrt.evaluation.episodes import evaluate, fly_lockstep
from flightrt.evaluation.pilots import CLASSICAL, load_pilots
from flightrt.flight.config import FlightConfig
from flightrt.policies.policy import load_policy
from flightrt.runtime.actor import Actor
from flightrt.sim_bridge.mismatch import DEGRADED
from flightrt.sim_bridge.scenario import Scenario, Wind
from flightrt.vehicle.airframe import find_airframe
from tests.fakes import turning_bad
from tests.frames import FRAMES

SEEDS = range(10_000, 10_200)
SCENARIOS = {
    "still air": Scenario(),
    "wind": Scenario(Wind.COMPOSITE),
    "wind, degraded": Scenario(Wind.COMPOSITE, mismatch=DEGRADED),
}


@pytest.mark.parametrize("scenario", SCENARIOS)
@pytest.mark.parametrize("candidate", ["sac.onnx", *CLASSICAL])
def test_hover(candidate, scenario, record):
    results = evaluate(load_pilots([candidate], None)[0].plan(find_airframe("crazyflie"), SCENARIOS[scenario]), SEEDS)
    record(
        "Hover, 200 episodes",
        {"policy": candidate, "scenario": scenario, "success": f"{results.success:.1%}"}
        | {"completion": f"{results.completion:.1%}", "RMSE (m)": f"{results.rmse_m or math.nan:.4f}"},
    )
    if scenario == "still air":
        assert results.success == 1
    elif candidate == "pid-soft":
        assert results.success == 0 and results.completion < 0.4
    elif scenario == "wind":
        assert results.rmse_m <= (0.030 if candidate == "pid-sharp" else 0.066)
        assert results.completion == 1 if candidate == "pid" else results.success >= 0.99
    else:
        assert results.completion >= 0.99


@pytest.mark.parametrize("frame", FRAMES)
def test_other_frames(frame, record):
    pilots = {"sac.onnx": Actor.load(load_policy("sac.onnx"), "native"), "pid": None}
    results = {
        name: evaluate(FlightConfig(actor, FRAMES[frame], SCENARIOS["wind"]), SEEDS) for name, actor in pilots.items()
    }
    figures = {name: f"{result.rmse_m:.4f} ({result.completion:.0%})" for name, result in results.items()}
    record("Other frames in wind, 200 episodes: RMSE in m (completion)", {"frame": frame} | figures)
    assert all(result.completion == 1 and result.rmse_m <= 0.06 for result in results.values())


@pytest.mark.parametrize("scenario", ["wind", "wind, degraded"])
@pytest.mark.parametrize("airframe", ["crazyflie", "x500"])
def test_recovery_from_a_stuck_actor(airframe, scenario, record):
    """The actor sticks at one action after 1.5 s, and the guard decides when the PID takes over."""
    actor, kept = Actor.load(load_policy("sac.onnx"), "native"), 0
    actions = [*itertools.product((-1, 0, 1), (-1, 0, 0.2), (0, 1))] * 4
    for seed, action in zip(SEEDS, actions, strict=False):
        conditions = replace(SCENARIOS[scenario], seed=seed, spawn_m=0.3)
        kept += fly_lockstep(
            FlightConfig(turning_bad(actor, action, 750), find_airframe(airframe), conditions)
        ).completed
    record("A stuck actor", {"airframe": airframe, "scenario": scenario, "kept in bounds": f"{kept} of {len(actions)}"})
    assert kept > len(actions) / 2
