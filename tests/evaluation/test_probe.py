import json
import tomllib
from dataclasses import replace

import numpy as np
import onnx
import pytest

from flightrt.evaluation.inspection.checks import Flaw
from flightrt.evaluation.inspection.nudges import Push
from flightrt.evaluation.probe import probe
from flightrt.export.network import Network
from flightrt.export.writing import write_policy
from flightrt.policies.bundled import BUNDLED
from flightrt.policies.contract import Contract
from flightrt.policies.contract_files import PRESETS, find_contract
from flightrt.policies.policy import load_policy
from flightrt.runtime.actor import Actor
from flightrt.runtime.backends.backend import make_backend
from flightrt.vehicle.airframe import find_airframe
from tests.compiler.models import mlp, published
from tests.linear_actors import KINDS, PITCH, ROLL, VX, VY, VZ, YAW, P, Q, R, X, Y, Z, linear_actor, linear_contract
from tests.published_policies import PUBLISHED, checkpoint_policy, flying_policies

pytestmark = pytest.mark.heavy


def checkpoint_actor(name, activation=None):
    return Actor.load(checkpoint_policy(name, activation), "native")


def with_action(actor, **keys):
    action = actor.contract.action.model_copy(update=keys)
    return replace(actor, contract=actor.contract.model_copy(update={"action": action}))


def with_term(actor, index, **keys):
    terms = list(actor.contract.observation)
    terms[index] = terms[index].model_copy(update=keys)
    return replace(actor, contract=actor.contract.model_copy(update={"observation": tuple(terms)}))


def linear(weights, contract, bias=0.0):
    network = Network(contract.observation_size)
    padded = np.pad(weights, ((0, 0), (0, contract.observation_size - 12)))
    network.dense("law", padded, np.zeros(len(weights)) + bias)
    return Actor(model := network.finish(), contract, make_backend(model, "native"))


def case(name):
    return published(name).parents[1] / "cases" / name


@pytest.fixture
def raptor():
    return Actor.load(load_policy(published("quad_raptor.onnx"), "raptor"), "native")


def test_the_bundled_actor_pushes_back_on_every_axis(sac):
    found = probe(sac)
    assert found.passed and set(found.axes.values()) == {Push.BACK}
    assert not (found.failures or found.warnings or found.search)


@pytest.mark.parametrize(
    ("index", "quantity", "axis"), [(0, "position", "x"), (0, "position", "z"), (1, "velocity", "y")]
)
def test_one_wrong_sign_in_the_observation_is_named(sac, index, quantity, axis):
    scale = tuple(sac.contract.observation[index].scale * (-1 if name == axis else 1) for name in "xyz")
    found = probe(with_term(sac, index, scale=scale), search=False)
    assert found.wrong_axes == [f"{axis} {quantity}"] and not found.passed and found.search is None


def test_a_reversed_rate_is_named(sac):
    found = probe(with_action(sac, rates_rad_s=(-6.0, 6.0)), search=False)
    assert {"y position", "y velocity", "roll"} <= set(found.wrong_axes) and "pitch" not in found.wrong_axes


@pytest.mark.parametrize(("axis", "position"), [("x", X), ("y", Y), ("z", Z)])
def test_an_actor_that_hovers_and_ignores_one_error_fails(axis, position):
    weights = np.array(KINDS["acceleration"][1]) * (1 - position)
    found = probe(linear(weights, linear_contract("acceleration")), search=False)
    (failure,) = found.failures
    assert found.hover.success == 1 and not found.passed
    assert failure.flaw is Flaw.IGNORES and f"an error in {axis}" in failure.words


def test_a_steady_offset_is_no_ignored_error():
    found = probe(linear(KINDS["acceleration"][1], linear_contract("acceleration"), bias=[0.1, 0, 0]))
    assert found.passed and found.hover.rmse_m == pytest.approx(0.2, abs=0.01)


def test_an_actor_that_holds_its_place_and_spins_fails():
    *level, yaw = KINDS["velocity"][1]
    contract = linear_contract("velocity")
    found = probe(linear([*level, 0 * yaw], contract, bias=[0, 0, 0, 0.6]), search=False)
    assert [failure.flaw for failure in found.failures] == [Flaw.SPINS]


@pytest.mark.parametrize("path", sorted(BUNDLED.rglob("*.onnx")), ids=lambda path: str(path.relative_to(BUNDLED)))
def test_each_bundled_actor_passes(path):
    found = probe(Actor.load(load_policy(path), "native"))
    assert found.passed and not found.warnings


def test_each_published_actor_passes_with_its_right_contract(tmp_path):
    saxion = PUBLISHED["saxion"]
    policies = flying_policies() | {"saxion": load_policy(published(saxion.file), saxion.contract_in(tmp_path))}
    assert [name for name, policy in policies.items() if probe(Actor.load(policy, "native")).passed] == [*policies]


@pytest.mark.parametrize("kind", KINDS)
def test_each_kind_of_action_passes(tmp_path, kind):
    found = probe(linear_actor(tmp_path, kind))
    assert found.passed and not found.wrong_axes


@pytest.mark.parametrize(("kind", "key"), [("attitude, yaw rate", "angles_rad"), ("acceleration", "acceleration_m_s2")])
def test_a_reversed_output_of_a_cascade_is_mended(tmp_path, kind, key):
    right = linear_actor(tmp_path, kind)
    first, *others = getattr(right.contract.action, key)
    mend = probe(with_action(right, **{key: (-first, *others)})).search.mends[0]
    assert mend.contract == right.contract.model_copy(update={"examples": ()})


def test_one_collective_output_is_asked_only_for_height(tmp_path):
    found = probe(linear_actor(tmp_path, "collective"))
    assert found.passed and found.axes == {"z position": Push.BACK, "z velocity": Push.BACK}


@pytest.mark.parametrize("order", [(0, 2, 3, 1), (3, 2, 1, 0)])
def test_a_wrong_motor_order_is_named_and_the_right_one_offered(raptor, order):
    right = raptor.contract.action.outputs
    outputs = tuple(right[index] for index in order)
    found = probe(with_action(raptor, outputs=outputs))
    assert set(found.wrong_motors) == {name for name, was in zip(outputs, right, strict=True) if name != was}
    assert tuple(found.better_outputs) == right and not found.passed


def test_six_shuffled_motors_are_put_in_order():
    airframe, right = find_airframe("hexacopter"), tuple(f"rotor_{number}" for number in range(1, 7))
    leans = np.array([(2 * Y + 2.5 * VY) / 9.81 - ROLL, -(2 * X + 2.5 * VX) / 9.81 - PITCH])
    wrench = [-airframe.mass_kg * (4 * Z + 4 * VZ), *(3.0 * leans - 0.9 * np.array([P, Q])), -0.2 * YAW - 0.3 * R]
    action = {"kind": "rotors", "outputs": right, "thrust": {"unit": "newtons_above_hover", "range": (-5, 5)}}
    contract = Contract(**dict(linear_contract("collective")) | {"airframe": airframe, "action": action})
    actor = linear(np.linalg.pinv(airframe.allocation.matrix) @ wrench / 5, contract)
    found = probe(with_action(actor, outputs=tuple(right[index] for index in (3, 0, 4, 1, 5, 2))))
    assert tuple(found.better_outputs) == right


def test_a_wrong_quaternion_order_is_not_blamed_on_the_motors():
    found = probe(replace(checkpoint_actor("genesis"), contract=find_contract(case("genesis_xyzw.toml"))))
    (mend,) = found.search.mends
    assert mend.mistake == "quaternion order" and mend.contract == find_contract(case("genesis_right.toml"))
    assert not found.wrong_motors and found.better_outputs is None


def test_too_much_thrust_range_is_not_blamed_on_signs():
    actor = checkpoint_actor("rl_games")
    thrust = actor.contract.action.thrust.model_copy(update={"range": (0.0, 32.0)})
    mend = probe(with_action(actor, thrust=thrust)).search.mends[0]
    assert mend.mistake == "scale" and mend.contract.action.thrust.range == pytest.approx((0, 8), rel=0.3)


def test_a_wrong_activation_is_mended_by_an_option_of_export(cli, tmp_path):
    actor = checkpoint_actor("isaac-lab", activation="relu")
    write_policy(actor.model, tmp_path / "relu.onnx", actor.contract)
    status, out, _ = cli("inspect", "relu.onnx")
    assert status == 1 and out.split("--activation ")[1].startswith("elu\n")


def test_where_no_mend_flies_none_is_offered(cli):
    status, out, _ = cli("inspect", case("ignores_position.onnx"))
    assert status == 1 and "ignores an error in x" in out and "No mend was found" in out


def test_a_network_that_needs_onnxruntime_is_mended_too(tmp_path):
    right = linear_actor(tmp_path, "collective")
    wrong = with_term(replace(right, backend=make_backend(right.model, "onnxruntime")), 1, scale=-1.0)
    assert np.broadcast_to(probe(wrong).search.mends[0].contract.observation[1].scale, 3)[2] == 1


def test_inspect_describes_a_policy_in_words(cli):
    status, out, _ = cli("inspect", "sac.onnx")
    assert status == 0
    assert all(words in out for words in ("6,656 multiply-accumulates", "3 Gemm", "trained at 50 Hz", "velocity, body"))


def test_inspect_needs_no_contract_but_to_fly(cli):
    onnx.save(mlp((10, 20, 2)), "bare.onnx")
    status, out, _ = cli("inspect", "bare.onnx", "--json")
    expected = {"multiply_accumulates": 240, "layers": [[10, 20], [20, 2]], "contract": None, "probe": None}
    assert status == 0 and json.loads(out).items() >= expected.items()
    status, _, error = cli("inspect", "bare.onnx", "--airframe", "x500")
    assert status == 2 and "--contract" in error


def test_inspect_blames_the_vehicle_where_the_contract_flies_its_own(cli):
    assert cli("inspect", "sac.onnx", "--airframe", "x500")[0] == 0
    status, out, _ = cli("inspect", "sac-rotors.onnx", "--airframe", "heavy", "--json")
    found = json.loads(out)["probe"]
    assert status == 1 and (found["airframe"], found["passes_on"], found["search"]) == ("heavy", "crazyflie", None)
    status, _, error = cli("inspect", "sac-rotors.onnx", "--airframe", "hexacopter")
    assert status == 2 and "another frame" in error


def test_the_printed_lines_mend_the_file(cli, tmp_path):
    right = (PRESETS / "raptor.toml").read_text()
    (tmp_path / "wrong.toml").write_text(wrong := right.replace("[-0.5, 0.5]", "[-0.5, 0.5], scale = [1, -1, 1]"))
    status, out, _ = cli("inspect", published("quad_raptor.onnx"), "--contract", "wrong.toml")
    assert status == 1 and "Do not fly this" in out and "Pushes the wrong way  y position" in out
    was, now = (next(line[4:] for line in out.splitlines() if line.startswith(mark)) for mark in ("  - ", "  + "))
    assert tomllib.loads(wrong.replace(was, now)) == tomllib.loads(right)


def test_json_gives_the_lines_and_the_whole_mended_contract(cli, tmp_path):
    right = linear_actor(tmp_path, "torques")
    write_policy(right.model, tmp_path / "wrong.onnx", with_action(right, torques_n_m=(1.0, 1.0, 0.2)).contract)
    status, out, _ = cli("inspect", "wrong.onnx", "--json")
    mend = json.loads(out)["probe"]["search"]["mends"][0]
    assert status == 1 and (mend["mistake"], mend["activation"], mend["hover"]["success"]) == ("sign", None, 1)
    assert mend["changes"] == [
        {"place": "action", "was": "torques_n_m = [1, 1, 0.2]", "now": "torques_n_m = [1, 1, -0.2]"}
    ]
    assert Contract.model_validate(mend["contract"]).action == right.contract.action
