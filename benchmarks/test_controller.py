"""`Controller.step`, which is the whole flight law, beside ONNX Runtime on its network alone."""

import numpy as np
import pytest

import flightrt
from benchmarks.goals import Miss
from benchmarks.peers import pace, race_onnx_runtime
from benchmarks.timing import from_python
from flightrt.policies.policy import load_policy
from flightrt.vehicle.airframe import find_airframe
from tests.compiler.models import observations
from tests.plant_link import PlantLink


def _flown_states(policy, form):
    link, controller, states = PlantLink(policy, find_airframe("crazyflie")), flightrt.Controller(policy), []
    for _ in range(500):
        state = link.read()
        states.append(flightrt.State(*(form(np.array(part, float)) for part in state[:4])))
        link.send(controller.step(state))
    return states


@pytest.mark.parametrize("policy", ["sac.onnx", "sac-rotors.onnx"])
def test_a_step_takes_half_of_a_bare_onnx_runtime_call(policy, paced, record, goal):
    loaded, forms = load_policy(policy), {"arrays": np.asarray, "lists": np.ndarray.tolist}
    peers = {
        name: from_python(flightrt.Controller(policy).step, _flown_states(policy, form)) for name, form in forms.items()
    }
    times = race_onnx_runtime(peers, loaded.model, observations(300, loaded.contract.observation_size), paced)
    lead = times["onnxruntime"].p50_us / max(times[name].p50_us for name in forms)
    record(
        f"Controller.step, {pace(paced)} (us, p50 / p99)",
        {"policy": policy, **{name: times[name] for name in forms}}
        | {"ONNX Runtime: run": times["run"], "IO binding": times["bound"], "lead": lead},
    )
    goal.at_least(lead, 2, Miss(1.8, "the peer runs the network alone, and most of a step is the law around it"))
