import json
from dataclasses import replace

import onnx
import pytest

from flightrt.evaluation.probe import Push, probe
from flightrt.policies.contract_files import PRESETS
from flightrt.policies.policy import load_policy
from flightrt.runtime.actor import Actor
from tests.compiler.models import mlp, published


def changed(actor, **changes):
    return replace(actor, contract=actor.contract.model_copy(update=changes))


@pytest.fixture
def raptor():
    return Actor.load(load_policy(published("quad_raptor.onnx"), "raptor"), "native")


def test_the_bundled_actor_pushes_back_on_every_axis(sac):
    found = probe(sac)
    assert found.passed and set(found.axes.values()) == {Push.BACK}


@pytest.mark.parametrize(("index", "quantity"), [(0, "position"), (1, "velocity")])
@pytest.mark.parametrize("axis", "xyz")
def test_one_wrong_sign_in_the_observation_is_named(sac, index, quantity, axis):
    terms = list(sac.contract.observation)
    scale = tuple(terms[index].scale * (-1 if name == axis else 1) for name in "xyz")
    terms[index] = terms[index].model_copy(update={"scale": scale})
    found = probe(changed(sac, observation=tuple(terms)))
    assert found.wrong_axes == [f"{axis} {quantity}"] and not found.passed


def test_a_reversed_rate_is_named(sac):
    found = probe(changed(sac, action=sac.contract.action.model_copy(update={"rates_rad_s": (-6.0, 6.0)})))
    assert {"y position", "y velocity", "roll"} <= set(found.wrong_axes) and "pitch" not in found.wrong_axes


@pytest.mark.parametrize("order", [(1, 0, 2, 3), (2, 1, 0, 3), (0, 2, 3, 1), (3, 0, 1, 2), (3, 2, 1, 0)])
def test_a_wrong_motor_order_is_named_and_the_right_one_offered(raptor, order):
    right = raptor.contract.action.outputs
    outputs = tuple(right[index] for index in order)
    found = probe(changed(raptor, action=raptor.contract.action.model_copy(update={"outputs": outputs})))
    assert set(found.wrong_motors) == {name for name, was in zip(outputs, right, strict=True) if name != was}
    assert tuple(found.better_outputs) == right and not found.passed


def test_inspect_describes_a_policy_in_words(cli):
    status, out, _ = cli("inspect", "sac.onnx")
    assert status == 0
    assert all(words in out for words in ("6,656 multiply-accumulates", "3 Gemm", "trained at 50 Hz", "velocity, body"))


def test_inspect_needs_no_contract(cli):
    onnx.save(mlp((10, 20, 2)), "bare.onnx")
    status, out, _ = cli("inspect", "bare.onnx", "--json")
    expected = {"multiply_accumulates": 240, "layers": [[10, 20], [20, 2]], "contract": None, "probe": None}
    assert status == 0 and json.loads(out).items() >= expected.items()


def test_inspect_has_status_1_for_a_wrong_contract(cli, tmp_path):
    text = (PRESETS / "raptor.toml").read_text().replace("clip = [-0.5, 0.5]", "scale = [1, -1, 1]")
    (tmp_path / "wrong.toml").write_text(text)
    status, out, _ = cli("inspect", published("quad_raptor.onnx"), "--contract", "wrong.toml")
    assert status == 1 and "Do not fly this" in out and "Pushes the wrong way  y position" in out
