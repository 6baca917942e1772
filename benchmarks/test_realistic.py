"""The realistic protocol on its six vehicles: 200 episodes that nothing was trained, tuned or chosen on."""

from dataclasses import replace

import numpy as np
import pytest

from benchmarks.geometric import tuned_config
from benchmarks.goals import Miss
from flightrt.evaluation.episodes import evaluate, fly_episodes, solo_config
from flightrt.flight.config import FlightConfig
from flightrt.policies.policy import load_policy
from flightrt.runtime.actor import Actor
from flightrt.sim_bridge.mismatch import REAL_VEHICLES
from flightrt.sim_bridge.scenario import Scenario, Wind
from flightrt.training.config import make_config
from flightrt.training.job import Job, train
from flightrt.vehicle.airframe import find_airframe
from flightrt.workflows.quantize import quantize_policy

pytestmark = pytest.mark.untimed

SEEDS = range(10_000, 10_200)
REALISTIC = Scenario(Wind.COMPOSITE, realistic=True)
HEAVY = Miss(0.076, "its slow rotors let a gust take it further, whoever flies it")


def target_m(airframe):
    return 0.03 if airframe.rotors.lag_s <= 0.06 else 0.06


@pytest.fixture(scope="module")
def actors(tmp_path_factory):
    path = tmp_path_factory.mktemp("int8") / "sac.onnx"
    assert quantize_policy(load_policy("sac.onnx"), path, None, force=False).written
    return {name: Actor.load(load_policy(file), "native") for name, file in (("sac.onnx", "sac.onnx"), ("int8", path))}


@pytest.mark.parametrize("pilot", ["sac.onnx", "int8", "pid"])
@pytest.mark.parametrize("vehicle", REAL_VEHICLES)
def test_with_the_fallback_on(vehicle, pilot, actors, record, goal):
    airframe = find_airframe(vehicle)
    episodes = list(fly_episodes(FlightConfig(actors.get(pilot), airframe, REALISTIC), SEEDS))
    kept = [episode.score for episode in episodes if episode.completed]
    rmse_m, takeovers = np.mean([score.rmse_m for score in kept]), sum(episode.taken_over for episode in episodes)
    record(
        "Realistic protocol, 200 episodes",
        {"vehicle": vehicle, "pilot": pilot, "lost": len(SEEDS) - len(kept), "taken over": takeovers}
        | {"RMSE (m)": f"{rmse_m:.4f}", "variation (/s)": np.mean([score.smoothness_per_s for score in kept])},
    )
    assert len(kept) == len(SEEDS) and takeovers <= len(SEEDS) / 100
    target = target_m(airframe) * {"sac.onnx": 1, "int8": 1.1, "pid": 2}[pilot]
    goal.at_most(rmse_m, target, HEAVY if vehicle == "heavy" and pilot != "pid" else None, noise=0)


@pytest.mark.parametrize("vehicle", REAL_VEHICLES)
def test_a_per_rotor_actor_beats_a_tuned_geometric_controller(vehicle, tmp_path, record, goal):
    airframe = find_airframe(vehicle)
    trained = train(Job(make_config("sac", "rotors", airframe), 0, tmp_path, ""))
    actor = replace(solo_config(Actor.load(load_policy(trained.policy), "native")), scenario=REALISTIC)
    ours, theirs = (evaluate(config, SEEDS) for config in (actor, tuned_config(airframe, REALISTIC)))
    figures = (f"{results.rmse_m:.4f} ({results.completion:.1%})" for results in (ours, theirs))
    record(
        "Realistic protocol, fallback off: RMSE in m (completion)",
        dict(zip(("vehicle", "per-rotor SAC", "geometric"), (vehicle, *figures), strict=True)),
    )
    assert ours.completion == 1 and ours.rmse_m <= theirs.rmse_m
    goal.at_most(ours.rmse_m, target_m(airframe), Miss(0.071, HEAVY.cause) if vehicle == "heavy" else None, noise=0)
