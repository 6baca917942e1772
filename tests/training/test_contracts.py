"""Training for a contract that is not the built-in one."""

import json
import shlex
from pathlib import Path
from typing import get_args

import gymnasium
import numpy as np
import pytest
from gymnasium.utils.env_checker import check_env

from flightrt import load_actor
from flightrt.policies.contract import Contract
from flightrt.policies.contract_files import PRESETS, find_contract, preset_names
from flightrt.policies.policy import load_policy
from flightrt.policies.provenance import stored_provenance
from flightrt.policies.terms import Quantity, Vector
from flightrt.training import learning
from flightrt.training.config import make_config, make_task
from flightrt.training.envs.batched import BatchedEnvironment
from flightrt.training.envs.foreign import output_ranges
from flightrt.training.learner.quantities import TRAITS
from flightrt.training.learner.symmetry import find_symmetries
from flightrt.training.parent import Parent
from flightrt.vehicle.airframe import find_airframe
from tests.training.mirrored_flights import assert_flights_mirror

NAME = "flightrt.training:flightrt/Hover-v1"
ALL = [0, 1, 2, 3]
BRIEF = {"steps": 512, "checkpoints": 2, "environments": 8, "learning_starts": 64, "batch_size": 32}
BRIEF_OPTIONS = [word for key, value in BRIEF.items() for word in ("--set", f"{key}={value}")]
THRUST = {"unit": "weight", "range": [0, 2]}
RATES = {"kind": "thrust_rates", "outputs": ["pitch", "thrust", "yaw", "roll"], "rates_rad_s": [3, -3, 2]}
ROTORS = {"kind": "rotors", "outputs": ["back_left", "unused", "front_right", "front_left", "back_right"]}
RATES, ROTORS = RATES | {"thrust": THRUST}, ROTORS | {"thrust": THRUST}
VELOCITY = {"kind": "velocity", "outputs": ["y", "x", "z", "speed"], "velocity_m_s": [1, 1, 1], "frame": "world"}
ERROR = {"quantity": "position_error", "frame": "world"}


def contract_of(observation, action=RATES, **keys):
    keys = {"format": 2, "rate_hz": 50, "airframe": find_airframe("crazyflie")} | keys
    return Contract(observation=observation, action=action, **keys)


def every_term():
    named = [one for one in get_args(Quantity.__value__) if hasattr(one, "__value__")]
    quantities = {name for one in (Quantity, *named) for name in get_args(one.__value__) if isinstance(name, str)}
    assert quantities == set(TRAITS)
    frames = dict.fromkeys(get_args(Vector.__value__), ("world", "body", "heading"))
    return [
        {"quantity": name, "frame": frame, "scale": -2, "offset": 1, "value": 3 if name == "constant" else None}
        for name in sorted(quantities)
        for frame in frames.get(name, [None])
    ]


def assert_mirrors_hold(contract, symmetries, monkeypatch):
    assert find_symmetries(contract) == symmetries
    task = make_task(contract, contract.airframe, {"vehicles": "exact", "path_share": 1})
    assert_flights_mirror(BatchedEnvironment(task, 4), symmetries, monkeypatch)


@pytest.mark.parametrize(
    "action",
    [
        ROTORS | {"range": [[0, 1], [0, 1], [-3, 1], [2, 4], [-1, 1]]},
        pytest.param(RATES | {"range": [0, 1]}, marks=pytest.mark.heavy),
        pytest.param(VELOCITY, marks=pytest.mark.heavy),
    ],
)
def test_every_quantity_mirrors_in_flight_as_the_learner_expects(action, monkeypatch):
    assert_mirrors_hold(contract_of(every_term(), action), ALL, monkeypatch)


@pytest.mark.heavy
@pytest.mark.parametrize("name", preset_names())
def test_every_preset_mirrors_in_flight_as_the_learner_expects(name, monkeypatch):
    assert_mirrors_hold(find_contract(name), [0, 2] if name == "phoenix" else ALL, monkeypatch)


@pytest.mark.parametrize(
    ("term", "action", "symmetries"),
    [
        (ERROR | {"clip": [-1, 1], "elements": [1, 1, 0], "scale": [1, 0, -4]}, RATES, ALL),
        (ERROR | {"clip": [-1, 2], "elements": [2]}, RATES, ALL),
        (ERROR | {"clip": [-1, 2], "elements": [0]}, RATES, [0, 2]),
        (ERROR | {"clip": [-1, 500], "elements": [1]}, RATES, [0, 1]),
        (ERROR | {"clip": [0, 1]}, RATES, [0]),
        ({"quantity": "action", "soft_limit": 1}, RATES | {"range": [0, 1]}, [0]),
        ({"quantity": "rotor_thrust", "elements": [0]}, ROTORS, [0]),
        ({"quantity": "rotor_thrust", "elements": [0, 2]}, ROTORS, [0, 3]),
        ({"quantity": "rotor_thrust", "scale": [1, 0, 1, 1]}, ROTORS, [0]),
        (ERROR, RATES | {"squash": "tanh", "range": [[-1, 1], [-1, 0.8], [-1, 1], [-1, 1]]}, ALL),
        (ERROR, RATES | {"squash": "tanh", "range": [[-1, 0.5], [-1, 1], [-1, 1], [-1, 1]]}, [0, 2]),
    ],
)
def test_a_mirror_that_the_contract_breaks_is_dropped(term, action, symmetries):
    assert find_symmetries(contract_of([term], action)) == symmetries


@pytest.mark.filterwarnings("ignore:.*symmetric and normalized")
def test_the_environment_takes_outputs_in_their_own_ranges_and_shows_their_history_step_by_step():
    ranges = [[0, 1], [0, 10], [-3, 1], [-1, 1]]
    contract = contract_of(
        [{"quantity": "action", "history": 2}, ERROR], RATES | {"range": ranges}, rate_hz=30, hold=True
    )
    task = gymnasium.make(NAME, contract=contract, vehicles="exact").unwrapped
    check_env(task, skip_render_check=True)
    assert np.transpose([task.action_space.low, task.action_space.high]).tolist() == ranges
    task.reset(seed=0)
    actions = np.float32([[0.5, 4, -1, 0.1], [0.6, 5, -0.5, 0], [0.4, 6, 0, -0.1]])
    for action in actions:
        seen, *_, info = task.step(action)
    np.testing.assert_allclose(seen[:8], [*actions[1], *actions[2]], atol=1e-6)
    np.testing.assert_allclose(seen[8:], info["error_w"], atol=1e-3)  # as estimated
    assert info["time_s"] == pytest.approx(0.1)


@pytest.mark.heavy
def test_an_actor_exports_as_it_learnt_and_is_fine_tuned_from_exactly_there(cli, monkeypatch):
    monkeypatch.setattr(learning, "VALIDATION_EPISODES", 1)
    Path("mine").mkdir()
    text = (PRESETS / "simpleflight.toml").read_text().replace('absolute_velocity", frame = "world"', 'up", offset = 2')
    Path("mine/c.toml").write_text(text)
    cli("train", "--contract", "mine/c.toml", "--airframe", "crazyflie", "-o", "a", *BRIEF_OPTIONS)
    again = cli("train", "--contract", "mine/c.toml", "--airframe", "crazyflie", "-o", "a", *BRIEF_OPTIONS, "--json")
    assert json.loads(again[1])["resumed_from"] == 512
    policy = load_policy("a/sac.onnx")
    contract = policy.contract.model_copy(update={"examples": ()})
    assert contract == find_contract("mine/c.toml").model_copy(update={"airframe": find_airframe("crazyflie")})
    command = shlex.split(stored_provenance(policy.model, "").command)
    assert command[4:8] == ["--contract", "c.toml", "--airframe", "crazyflie"]
    status, _, errors = cli("export", "a/sac.zip", "-o", "again.onnx")
    assert status == 0, errors

    parent = Parent.load("a/sac.onnx")
    config = make_config(
        "td3", parent.action, parent.airframe, changes=BRIEF, inherited=parent.settings(contract, parent.airframe)
    )
    learner = learning.new_learner(config, 0)
    learner.start_from(parent.layers)
    seen = np.random.default_rng(0).normal(size=(8, contract.observation_size)).astype(np.float32)
    middle, half = output_ranges(contract)
    acted = middle + half * learner.updates.act(learner._normalizer.apply(seen.copy()), None)
    np.testing.assert_allclose(acted, load_actor("a/sac.onnx")(seen), atol=1e-4)
    assert config.mirror and np.ptp(acted, axis=0).min() > 0.01

    tuned = json.loads(cli("train", "--from", "a/sac.onnx", "-o", "tuned", *BRIEF_OPTIONS, "--json")[1])
    assert load_policy(tuned["policy"]).contract.observation == contract.observation and tuned["before"]
    for words, cause in [
        (["--contract", "isaac-lab", "-o", "a", *BRIEF_OPTIONS], "own_contract"),
        (["--from", "a/sac.onnx", "--contract", "isaac-lab", "-o", "b"], "another contract"),
        (["--from", "a/sac.onnx", "--action", "thrust_rates", "-o", "b"], "Leave out --action"),
    ]:
        status, _, error = cli("train", *words)
        assert status == 2 and cause in " ".join(error.split())


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        ("--contract isaac-lab --action rotors", "Leave out --action"),
        ("--contract isaac", "isaac-lab"),
        ("--contract genesis --airframe hexacopter", "must list the rotors of hexacopter"),
        ("--contract lsy-drone-racing --airframe x500", "no actor could hover"),
        ("--contract isaac-lab --set vehicles=wide", "one airframe"),
        ("--set action=velocity", "needs a contract"),
        ("--set own_contract=1", "Give --contract"),
    ],
)
def test_a_contract_that_cannot_be_trained_for_is_refused_before_anything_is_written(cli, words, cause):
    status, _, error = cli("train", *words.split(), "-o", "a")
    assert status == 2 and cause in " ".join(error.split()) and not Path("a").exists()


@pytest.mark.heavy
@pytest.mark.parametrize("name", ["isaac-lab", "lsy-drone-racing", "gym-pybullet-drones"])
def test_a_short_run_learns_to_hover_under_a_preset(cli, name):
    status, out, _ = cli("train", "--contract", name, "--steps", 160_000, "--set=checkpoints=2", "-o", "a", "--json")
    assert status == 0
    status, out, _ = cli("run", "--policy", json.loads(out)["policy"], "--lockstep", "--duration", 10, "--json")
    assert status == 0 and json.loads(out)["actor_share"] == 1 and json.loads(out)["rmse_m"] < 0.05
