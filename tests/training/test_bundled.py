from dataclasses import replace

import pytest

from flightrt.evaluation.episodes import evaluate, solo_config
from flightrt.evaluation.pilots import find_repeats, load_pilots
from flightrt.policies.policy import load_policy
from flightrt.policies.provenance import stored_provenance
from flightrt.runtime.actor import Actor
from flightrt.sim_bridge.scenario import Scenario, Wind
from flightrt.training.config import make_config

LIMITS_M = {
    ("sac", "rotors"): (0.026, 0.003),
    ("sac", "thrust_rates"): (0.036, 0.003),
    ("td3", "thrust_rates"): (0.042, 0.003),
    ("tad3", "thrust_rates"): (0.042, 0.003),
    ("ddpg", "thrust_rates"): (0.042, 0.003),
}


@pytest.mark.parametrize(("algo", "action"), LIMITS_M)
def test_each_bundled_actor_is_from_todays_config_and_holds_position(algo, action, crazyflie):
    steps = 3_072_000 if action == "rotors" else 2_048_000 if algo == "tad3" else 2_560_000
    config = make_config(algo, action, crazyflie, changes={"steps": steps})
    policy = load_policy(f"{config.name}.onnx")
    record = stored_provenance(policy.model, config.name)
    assert (record.algo, record.recipe, record.seed) == (algo, config.digest, 0)
    assert policy.contract.model_copy(update={"examples": ()}) == config.contract

    flight = solo_config(Actor.load(policy, "native"))
    for wind, episodes, limit_m in zip((Wind.COMPOSITE, Wind.NONE), (12, 2), LIMITS_M[algo, action], strict=True):
        results = evaluate(replace(flight, scenario=Scenario(wind)), range(episodes))
        assert results.success == 1 and results.rmse_m <= limit_m


def test_repeats_of_the_two_sac_configs_are_told_apart_by_their_action():
    firsts = load_pilots(["sac.onnx", "sac-rotors.onnx"], None)
    seconds = [
        replace(candidate, provenance=candidate.provenance.model_copy(update={"seed": 1})) for candidate in firsts
    ]
    assert list(find_repeats(firsts + seconds)) == ["sac", "sac-rotors"]
