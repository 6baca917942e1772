from dataclasses import replace

import numpy as np
import pytest
from onnx import TensorProto, helper, numpy_helper

from flightrt.control.supervisor import Rules, blames_actor
from flightrt.control.timing import Timing
from flightrt.evaluation.chained import can_chain
from flightrt.evaluation.episodes import Episode, evaluate, fly_episodes, fly_lockstep, solo_config
from flightrt.policies.contract_files import find_contract
from flightrt.policies.terms import Term
from flightrt.runtime.actor import Actor
from flightrt.runtime.backends.backend import make_backend
from flightrt.sim_bridge.mismatch import DEGRADED, ModelMismatch
from flightrt.sim_bridge.scenario import Scenario, Wind
from flightrt.vehicle.airframe import find_airframe
from tests.compiler.models import recurrent_actor

WINDY = Scenario(Wind.COMPOSITE)
SEEDS = [3, 4, 3]


def linear_actor(contract, spread, bias):
    """An untrained actor, which soon loses the vehicle."""
    sizes = contract.observation_size, contract.action_size
    weights = np.random.default_rng(0).normal(0, spread, sizes)
    constants = [numpy_helper.from_array(np.float32(a), n) for a, n in ((weights, "w"), ([bias] * sizes[1], "b"))]
    ends = [[helper.make_tensor_value_info(n, TensorProto.FLOAT, [1, s])] for n, s in zip("xy", sizes, strict=True)]
    model = helper.make_model(helper.make_graph([helper.make_node("Gemm", "xwb", "y")], "linear", *ends, constants))
    return Actor(model, contract, make_backend(model, "native"))


def looped(config):
    outcomes = [fly_lockstep(config.seeded(seed)) for seed in SEEDS]
    assert can_chain(config)
    assert list(fly_episodes(config, SEEDS)) == [
        Episode(seed, outcome.completed, outcome.score, any(map(blames_actor, outcome.statistics.takeovers)))
        for seed, outcome in zip(SEEDS, outcomes, strict=True)
    ]
    return outcomes


@pytest.mark.parametrize(
    "changes",
    [
        {"duration_s": 20.0},
        {"scenario": Scenario()},
        {"scenario": replace(WINDY, mismatch=DEGRADED)},
        {"scenario": replace(WINDY, mismatch=ModelMismatch(delay_s=0.01, mass_factor=0.9))},
        {"scenario": replace(WINDY, mismatch=DEGRADED), "timing": Timing(170)},
        {"timing": Timing(1300), "airframe": find_airframe("x500")},
        {"actor": None},
        {"duration_s": 0.02},
    ],
)
def test_the_chain_gives_exactly_what_the_loop_gives(sac, changes):
    config = replace(replace(solo_config(sac), scenario=WINDY, duration_s=3.1), **changes)
    assert looped(config)[0].score.smoothness_per_s > 0


@pytest.mark.parametrize(("spread", "bias", "cause"), [(0.01, 0.3, "bounds"), (1e38, 3e38, "actor failed")])
def test_a_per_rotor_actor_is_lost_at_the_same_step_as_in_the_loop(spread, bias, cause):
    actor = linear_actor(find_contract("raptor"), spread, bias)
    outcomes = looped(replace(solo_config(actor), scenario=replace(WINDY, mismatch=DEGRADED)))
    assert all(cause in outcome.failure for outcome in outcomes)


def test_the_fallback_takes_over_and_latches_as_in_the_loop(sac):
    config = replace(solo_config(linear_actor(sac.contract, 0.0, 0.3)), rules=Rules(), duration_s=8)
    assert any(outcome.statistics.switches[-1].latched for outcome in looped(config))


def test_another_backend_is_flown_by_the_loop(sac):
    config = replace(solo_config(sac), scenario=WINDY, duration_s=1)
    other = replace(config, actor=replace(sac, backend=make_backend(sac.model, "onnxruntime")))
    assert not can_chain(other)
    assert evaluate(other, SEEDS).rmse_m == pytest.approx(evaluate(config, SEEDS).rmse_m, rel=1e-3)


def test_a_recurrent_actor_is_chained_as_the_loop_flies_it_and_forgets_each_episode(sac):
    terms = Term(quantity="velocity", frame="body"), Term(quantity="up"), Term(quantity="quaternion")
    model, contract = recurrent_actor("GRU"), sac.contract.model_copy(update={"observation": terms, "examples": ()})
    config = replace(solo_config(Actor(model, contract, make_backend(model, "native"))), duration_s=0.3)
    first, other, again = fly_episodes(config, SEEDS)
    looped(config)
    assert first == again and first.score != other.score
