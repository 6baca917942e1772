from dataclasses import replace

import numpy as np
import pytest

from flightrt.evaluation.episodes import solo_config
from flightrt.evaluation.inspection.rig import Rig, Start
from flightrt.evaluation.inspection.screen import Screen
from flightrt.evaluation.inspection.suspects import suspects
from flightrt.export.network import Network
from flightrt.policies.contract import Contract
from flightrt.runtime.actor import Actor
from flightrt.runtime.backends.backend import make_backend
from flightrt.vehicle.geometry import Vec3
from tests.linear_actors import linear_contract

PAST = {"history": 2, "delay": 1, "stack": "past"}
TERMS = (
    {"quantity": "quaternion", "elements": (1, 2, 3, 0), **PAST},
    {"quantity": "action", **PAST},
    {"quantity": "velocity", "frame": "body", "elements": (2, 0), "soft_limit": 0.2, "lowpass_s": 0.02},
    {"quantity": "constant", "value": (0.5, 1.0)},
)
SPEED = {"kind": "velocity", "outputs": ("x", "y", "z", "speed"), "frame": "world", "velocity_m_s": (2, 2, 2)}
CONTRACTS = {
    "torques": linear_contract("torques", *TERMS),
    "speed": Contract(**dict(linear_contract("velocity", *TERMS)) | {"action": SPEED}),
}


@pytest.mark.heavy
@pytest.mark.parametrize("name", CONTRACTS)
def test_it_flies_each_kind_of_suspect_as_the_compiled_law_does(name):
    given, random = CONTRACTS[name], np.random.default_rng(0)
    network = Network(given.observation_size)
    network.dense(
        "any", random.normal(0, 0.02, (given.action_size, given.observation_size)), np.zeros(given.action_size)
    )
    actor = Actor(model := network.finish(), given, make_backend(model, "native"))
    listed, start = suspects(given, given.airframe), Start(Vec3(0.1, -0.2, 0.1), Vec3(0.3, 0.2, 0.1), 0.4)
    screen = Screen(solo_config(actor), [suspect.contract for suspect in listed])
    shuffled = [listed[index] for index in random.permutation(len(listed))]
    for suspect in {(each.mistake, each.contract.action == given.action): each for each in shuffled}.values():
        screen.load(suspect.contract, actor.backend)
        screened = screen.rig.fly(start, 0.15)
        flown = Rig.of(solo_config(replace(actor, contract=suspect.contract))).fly(start, 0.15)
        np.testing.assert_allclose(screened.rates_b, flown.rates_b, rtol=1e-3, atol=1e-5)
        np.testing.assert_allclose(screened.errors_w, flown.errors_w, atol=1e-5)
