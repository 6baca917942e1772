"""The hover benchmark: 200 episodes that nothing was trained, tuned or chosen on, with the fallback off."""

import math

import pytest

from benchmarks.goals import Miss
from flightrt.evaluation.episodes import evaluate, fly_episodes
from flightrt.evaluation.pilots import load_pilots
from flightrt.flight.config import FlightConfig
from flightrt.policies.policy import load_policy
from flightrt.runtime.actor import Actor
from flightrt.sim_bridge.mismatch import DEGRADED
from flightrt.sim_bridge.scenario import Scenario, Wind
from flightrt.vehicle.airframe import find_airframe
from tests.frames import FRAMES
from tests.wrong_actors import FAMILIES, WrongFlights

pytestmark = pytest.mark.untimed

SEEDS = range(10_000, 10_200)
SCENARIOS = {
    "still air": Scenario(),
    "wind": Scenario(Wind.COMPOSITE),
    "wind, degraded": Scenario(Wind.COMPOSITE, mismatch=DEGRADED),
}
WIND_M = {"sac-rotors.onnx": 0.026, "sac.onnx": 0.036, "td3.onnx": 0.042, "tad3.onnx": 0.042, "ddpg.onnx": 0.042}
# What 0.1.0 reached, when its rotors varied by 43 to 85 a second.
DEGRADED_M = dict(zip([*WIND_M, "pid"], (0.0404, 0.0685, 0.0730, 0.0615, 0.0661, 0.0905), strict=True))
MISSES = {
    ("ddpg.onnx", "wind"): Miss(0.99, "two episodes of 200 are completed, but are no success"),
    ("sac-rotors.onnx", "wind, degraded"): Miss(0.0406, "it works its rotors a tenth as hard as the goal's actor did"),
}


@pytest.mark.parametrize("scenario", SCENARIOS)
@pytest.mark.parametrize("candidate", [*WIND_M, "pid", "pid-sharp", "pid-soft"])
def test_hover(candidate, scenario, record, goal):
    results = evaluate(load_pilots([candidate], None)[0].plan(find_airframe("crazyflie"), SCENARIOS[scenario]), SEEDS)
    record(
        "Hover, 200 episodes",
        {"policy": candidate, "scenario": scenario, "success": f"{results.success:.1%}"}
        | {"completion": f"{results.completion:.1%}", "RMSE (m)": f"{results.rmse_m or math.nan:.4f}"}
        | {"variation (/s)": results.smoothness_per_s or math.nan},
    )
    if scenario == "still air":
        assert results.success == 1 and (results.rmse_m <= 0.003 or candidate == "pid-soft")
    elif candidate == "pid-soft":
        assert results.success == 0 and results.completion < 0.4
    elif scenario == "wind":
        assert results.rmse_m <= (WIND_M | {"pid-sharp": 0.030, "pid": 0.066})[candidate]
        if candidate == "pid":
            assert results.completion == 1
        else:
            goal.at_least(results.success, 0.995, MISSES.get((candidate, scenario)), noise=0)
    else:
        assert results.completion >= 0.99
        if candidate != "pid-sharp":
            assert results.smoothness_per_s <= 8
            goal.at_most(results.rmse_m, DEGRADED_M[candidate], MISSES.get((candidate, scenario)), noise=0)


@pytest.mark.parametrize("frame", FRAMES)
def test_other_frames(frame, record):
    pilots = {"sac.onnx": Actor.load(load_policy("sac.onnx"), "native"), "pid": None}
    results = {
        name: evaluate(FlightConfig(actor, FRAMES[frame], SCENARIOS["wind"]), SEEDS) for name, actor in pilots.items()
    }
    figures = {name: f"{result.rmse_m:.4f} ({result.completion:.0%})" for name, result in results.items()}
    record("Other frames in wind, 200 episodes: RMSE in m (completion)", {"frame": frame} | figures)
    assert all(result.completion == 1 and result.rmse_m <= 0.06 for result in results.values())


@pytest.mark.parametrize("scenario", SCENARIOS)
@pytest.mark.parametrize("airframe", ["crazyflie", "x500"])
@pytest.mark.parametrize("policy", ["sac.onnx", "sac-rotors.onnx"])
def test_wrong_actors(policy, airframe, scenario, record):
    """Each family has 64 flights of 10 s, which hold every corner and flip twice from the start, and twice later."""
    flights = WrongFlights(Actor.load(load_policy(policy), "native"), find_airframe(airframe), SCENARIOS[scenario], 10)
    lost = {family: sum(not flights.is_kept(family, seed) for seed in SEEDS[:64]) for family in FAMILIES}
    record("Flights lost to wrong actors, of 64", {"policy": policy, "airframe": airframe, "scenario": scenario} | lost)
    assert sum(lost.values()) <= (0.05 * 64 * len(FAMILIES) if "degraded" in scenario else 0)


@pytest.mark.parametrize("policy", WIND_M)
def test_a_good_actor_is_left_to_fly(policy, record):
    actor, counts = Actor.load(load_policy(policy), "native"), {}
    for name in ["crazyflie"] if actor.contract.action.per_rotor else ["crazyflie", "x500"]:
        episodes = fly_episodes(FlightConfig(actor, find_airframe(name), SCENARIOS["wind"]), SEEDS)
        counts[name] = sum(episode.taken_over for episode in episodes)
    record("Take-overs in 200 windy episodes", {"policy": policy, "x500": counts.get("x500", "")} | counts)
    assert max(counts.values()) <= len(SEEDS) / 100
