import json
from pathlib import Path

import pytest
from onnx import numpy_helper

from flightrt.errors import InputError
from flightrt.policies import contract_files
from flightrt.policies.bundled import BUNDLED, find_policy
from flightrt.policies.contract_files import PRESETS, find_contract
from flightrt.policies.policy import load_policy
from flightrt.runtime.actor import Actor
from flightrt.vehicle.airframe import BUILT_IN

RAPTOR = (PRESETS / "raptor.toml").read_text()


@pytest.mark.parametrize(
    ("preset", "size", "rate_hz"),
    [
        *(("raptor", 22, 100), ("learning-to-fly", 146, 100), ("gym-pybullet-drones", 72, 30)),
        *(("mc_nn_control", 15, 100), ("isaac-lab", 12, 50), ("genesis", 17, 100), ("simpleflight", 42, 100)),
        *(("lsy-drone-racing", 73, 50), ("phoenix", 40, 100)),
    ],
)
def test_each_preset_has_its_source_s_shape_and_survives_storage(preset, size, rate_hz):
    contract = find_contract(preset)
    assert (contract.observation_size, contract.action_size, contract.rate_hz) == (size, 4, rate_hz)
    assert contract_files.parse_contract(contract.model_dump_json(exclude_none=True), "a test") == contract


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("rate_hz", "rate_hx", r"unknown key rate_hx \(did you mean rate_hz\?\)"),
        ("clip = [-1, 1]", "clp = [-1, 1]", r"observation\[2\].clp \(did you mean clip"),
        ('"rotation_matrix"', '"rotation"', r"observation\[1\].quantity is 'rotation'"),
        ('"rates", frame = "body"', '"rates"', "rates needs frame"),
        ("clip = [-1, 1]", "clip = [1, -1]", "low to high"),
        ("clip = [-1, 1]", "scale = [1, 2]", "3 elements, but its scale has 2"),
        ("clip = [-1, 1]", 'scale = "2"', r"observation\[2\].scale is '2'"),
        ("clip = [-1, 1]", "scale = nan", "finite"),
        ("clip = [-1, 1]", "clip = [0, 1e-50]", "low to high"),
        ("range = [0, 1]", "range = [0, 1e39]", r"range\[1\]: 1e\+39 is too large"),
        ("clip = [-1, 1]", "elements = [3]", "no 3"),
        ("clip = [-1, 1]", "history = 1000", "the limit is 1024"),
        ('"back_right"', '"back_left"', "each of front_right"),
        ("format = 1", "format = 3", "Upgrade flightrt"),
        ("rate_hz =", "paced_half_rise_s = 0.1\nrate_hz =", "paced_half_rise_s needs format = 2"),
        ('"x500"', '"x5000"', "no airframe or file called x5000"),
        ("[action]", "[action", "not valid TOML"),
        ("[action]", "[action]\nhold = true", "action.hold is in the wrong table"),
    ],
)
def test_a_mistake_in_a_contract_is_named(tmp_path, old, new, message):
    assert_refused(tmp_path, RAPTOR.replace(old, new), message)


def assert_refused(folder, text, message):
    (path := folder / "mine.toml").write_text(text)
    with pytest.raises(InputError, match=message):
        find_contract(path)


@pytest.mark.parametrize(
    ("preset", "old", "new", "message"),
    [
        ("isaac-lab", "format = 2", "format = 1", "projected_gravity needs format = 2"),
        ("isaac-lab", "[0.01, 0.01]", "[0.01]", r"torques_n_m needs 2 values \(roll, pitch\)"),
        ("isaac-lab", "torques_n_m", "angles_rad", "thrust_torques action takes no angles_rad"),
        ("isaac-lab", '"pitch"', '"roll"', "lists thrust, roll, pitch and perhaps yaw, once each"),
        ("isaac-lab", "thrust = {", "# {", "thrust is missing"),
        ("isaac-lab", '"projected_gravity"', '"constant"', "needs its value"),
        ("isaac-lab", '"projected_gravity"', '"up", value = 1', "up takes no value"),
        ("isaac-lab", '"projected_gravity"', '"up", times_s = [1]', "times_s is for ahead"),
        ("simpleflight", "[[-1, 1], ", "[", "one for each of the 4 outputs"),
        ("simpleflight", "[-1, 0.8]", "[0.8, -1]", r"action.range\[3\]: .* low to high"),
        ("simpleflight", "[-1, 0.8]", "[-1, 2]", "after squash"),
        ("simpleflight", "0.45]", "45]", r"times_s\[9\] is 45"),
        ("lsy-drone-racing", "1.57079633]", "90]", "none past 3.15"),
        ("lsy-drone-racing", "attitude_per_s = 7", "rates_rad_s = [1]", "for yaw, which outputs does not list"),
        ("lsy-drone-racing", '"body", delay = 1, history = 2', '"body"', "the same history"),
        ("lsy-drone-racing", "0] },", '0], stack = "past" },', "next to each other"),
        ("genesis", "delay = 1", "delay = 1000", "the limit is 2048"),
    ],
)
def test_a_mistake_in_a_convention_of_format_2_is_named(tmp_path, preset, old, new, message):
    assert_refused(tmp_path, (PRESETS / f"{preset}.toml").read_text().replace(old, new), message)


def test_a_contract_in_words_places_stacked_terms_and_gives_each_range():
    assert "43-45, 56-58  position, world frame, the last 2" in str(find_contract("lsy-drone-racing"))
    assert "through tanh, in [-1, 1], [-1, 1], [-1, 1], [-1, 0.8]: 0 to 0.9" in str(find_contract("simpleflight"))


def test_a_contract_finds_its_airframe_file_beside_itself(tmp_path):
    (tmp_path / "quad.toml").write_text((BUILT_IN / "cf2x.toml").read_text())
    (tmp_path / "mine.toml").write_text(RAPTOR.replace('"x500"', '"quad.toml"'))
    assert find_contract(tmp_path / "mine.toml").airframe.name == "cf2x"


def test_a_contract_of_format_1_opens_whole():
    """The fixture is frozen: policies that users have stored hold text like it."""
    text = (Path(__file__).parent / "contract-format-1.json").read_text()
    contract = contract_files.parse_contract(text, "the fixture")
    assert json.loads(contract.model_dump_json(exclude_unset=True)) == json.loads(text)


def test_changed_weights_fail_the_test_vectors():
    policy = load_policy("sac.onnx")
    tensor = max(policy.model.graph.initializer, key=lambda tensor: tensor.ByteSize())
    tensor.CopyFrom(numpy_helper.from_array(numpy_helper.to_array(tensor) * 1.01, tensor.name))
    with pytest.raises(InputError, match="test vectors"):
        Actor.load(policy, "native")


def test_a_contract_for_another_network_is_refused_with_both_sizes():
    with pytest.raises(InputError, match=r"maps 37 values to 3, but the contract describes 22 and 4"):
        Actor.load(load_policy("sac.onnx", "raptor"), "native")


def test_a_bare_name_means_the_bundled_actor_unless_that_file_is_here(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert find_policy("sac.onnx") == BUNDLED / "sac.onnx"
    assert find_policy("./sac.onnx") == Path("sac.onnx")
    Path("sac.onnx").touch()
    assert find_policy("sac.onnx") == Path("sac.onnx")
