import json
import shlex
from pathlib import Path

import numpy as np
import pytest

from flightrt import load_actor
from flightrt.errors import InputError
from flightrt.policies.bundled import BUNDLED
from flightrt.policies.policy import load_policy
from flightrt.policies.provenance import stored_provenance
from flightrt.training import learning
from flightrt.training.config import make_config
from flightrt.training.envs.vehicles import DRAW_VEHICLE
from flightrt.training.parent import Parent
from flightrt.vehicle.airframe import find_airframe
from flightrt.vehicle.intervals import Interval, Intervals

pytestmark = pytest.mark.heavy

RELEASED = Path(__file__).parents[1] / "released/files"
BRIEF = {"steps": 512, "checkpoints": 2, "environments": 8, "learning_starts": 64, "batch_size": 32}
BRIEF_OPTIONS = [word for key, value in BRIEF.items() for word in ("--set", f"{key}={value}")]


def with_rotors(positions_m):
    x500 = find_airframe("x500").model_dump(exclude={"format"})
    places = {"x_m": None, "y_m": None, "positions_m": positions_m, "spins": ["ccw", "ccw", "cw", "cw"]}
    return type(find_airframe("x500"))(**x500 | {"rotors": x500["rotors"] | places})


DEADCAT = with_rotors([[0.15, -0.22], [-0.18, 0.15], [0.15, 0.22], [-0.18, -0.15]])
CROOKED = with_rotors([[0.15, -0.22], [-0.18, 0.15], [0.2, 0.17], [-0.14, -0.15]])


@pytest.mark.parametrize(
    ("name", "airframe"),
    [
        ("sac.onnx", DEADCAT),
        ("td3.onnx", CROOKED),
        ("sac-rotors.onnx", find_airframe("racer")),
        (BUNDLED / "0.1.0/sac.onnx", find_airframe("hexacopter")),
    ],
)
def test_a_run_starts_from_exactly_its_parent_on_any_frame(name, airframe):
    parent = Parent.load(name)
    inherited = parent.settings(parent.action, airframe)
    config = make_config(parent.algo, parent.action, airframe, changes=BRIEF, inherited=inherited)
    learner = learning.new_learner(config, 0)
    learner.start_from(parent.layers)
    seen = np.random.default_rng(0).normal(0, 0.5, (20, config.contract.observation_size)).astype(np.float32)
    changes = []
    for steps in config.checkpoint_steps:
        learner.learn_until(steps)
        actor = learning.export(learner, config, steps, learner.updates.actor.weights).actor(config)
        changes.append(abs(actor.backend(seen) - load_actor(name)(seen)).max())
    assert config.mirror and changes[0] < 1e-4 < changes[1]


def test_the_command_scores_the_actor_before_and_after_and_records_how_to_repeat_it(cli, monkeypatch):
    monkeypatch.setattr(learning, "VALIDATION_EPISODES", 1)
    status, out, _ = cli("train", "--from", "td3.onnx", "--airframe", "racer", "-o", "a", "--json", *BRIEF_OPTIONS)
    assert status == 0 and json.loads(out)["before"]["completion"] == 1
    policy = load_policy("a/td3.onnx")
    assert policy.contract.airframe.name == "racer"
    status, out, _ = cli(*shlex.split(stored_provenance(policy.model, "").command)[1:])
    assert status == 0 and "Before" in out and "flightrt evaluate" in out
    assert Path("td3/td3.onnx").read_bytes() == Path("a/td3.onnx").read_bytes()
    status, _, err = cli("train", "--from", "tad3.onnx", "--algo=td3", "--airframe=racer", "-o", "a", *BRIEF_OPTIONS)
    assert status == 2 and "another parent" in err


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        ("--from sac.onnx --action rotors", "Leave out --action"),
        ("--from sac-rotors.onnx --airframe hexacopter", "drives 4 rotors"),
        ("--from sac.onnx --set hidden=[32]", "hidden comes from"),
        ("--from sac.onnx --set checkpoints=1", "2 or more"),
        ("--set parent=abc", "parent comes from"),
        ("--from absent.onnx", "does not exist"),
    ],
)
def test_a_start_that_cannot_work_is_refused_before_anything_is_written(cli, words, cause):
    status, _, err = cli("train", *words.split(), "-o", "a")
    assert status == 2 and cause in " ".join(err.split()) and not Path("a").exists()


def test_a_released_run_can_be_carried_on_but_not_a_quantised_actor():
    assert Parent.load(RELEASED / "run/sac.onnx").version == 1
    with pytest.raises(InputError, match="quantised"):
        Parent.load(RELEASED / "policy-int8.onnx")


def test_vehicles_are_drawn_over_the_intervals():
    x500 = find_airframe("x500")
    ratio = x500.thrust_to_weight
    known = Intervals(
        thrust_to_weight=Interval(value=ratio, low=0.9 * ratio, high=1.5 * ratio, basis="assumed"),
        roll_effectiveness_rad_s2=Interval(value=100, low=0, high=1000, basis="assumed"),
    )
    home, random = x500.model_copy(update={"intervals": known}), np.random.default_rng(0)
    drawn = [DRAW_VEHICLE["near"](random, home, False) for _ in range(1000)]
    ratios = np.array([one.airframe.thrust_to_weight for one in drawn]) / ratio
    np.testing.assert_allclose(np.quantile(ratios, [0.05, 0.5, 0.95]), [0.9, 1, 1.5], rtol=0.04)
    roll, pitch, _ = np.transpose([one.mismatch.inertia_factors for one in drawn])
    assert 0.4 <= roll.min() < 0.6 and 1.8 < roll.max() <= 2.5 and pitch.min() >= 0.8 and pitch.max() <= 1.25
