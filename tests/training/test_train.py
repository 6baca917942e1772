import json
import shlex
import subprocess
import sys
import weakref
from pathlib import Path

import gymnasium
import numpy as np
import pytest
import stable_baselines3

from flightrt import load_actor
from flightrt.errors import InputError
from flightrt.policies.policy import load_policy
from flightrt.policies.provenance import stored_provenance
from flightrt.training import folder, job, learning, storage
from flightrt.training.config import make_config
from flightrt.training.learner.symmetry import action_mirrors, observation_mirrors
from flightrt.training.learning import learn, new_learner
from flightrt.training.second_core import second_core
from flightrt.training.storage import holding
from flightrt.vehicle.airframe import BUILT_IN

TINY = {"steps": 1920, "checkpoints": 5, "environments": 8, "learning_starts": 100, "buffer_size": 1024}
TINY |= {"hidden": [8], "batch_size": 32}
TINY_OPTIONS = [word for key, value in TINY.items() for word in ("--set", f"{key}={value}")]


@pytest.fixture(autouse=True)
def brief_validation(monkeypatch):
    monkeypatch.setattr(learning, "VALIDATION_EPISODES", 1)


def assert_mirrors(actor, contract):
    seen = np.random.default_rng(0).normal(0, 0.5, (20, contract.observation_size))
    for inputs, outputs in zip(observation_mirrors(contract), action_mirrors(contract), strict=True):
        np.testing.assert_allclose(actor(seen @ inputs), actor(seen) @ outputs, atol=1e-4)


@pytest.mark.heavy
def test_a_short_run_learns_to_hover_in_wind(cli):
    status, out, _ = cli("train", "--algo", "sac", "-o", "run", "--steps", 160_000, "--set", "checkpoints=2", "--json")
    assert status == 0 and json.loads(out)["best"]["completion"] == 1
    status, out, _ = cli("run", "--policy", "run/sac.onnx", "--wind=composite", "--lockstep", "--no-fallback", "--json")
    assert status == 0 and json.loads(out)["rmse_m"] < 0.132
    assert sorted(path.name for path in Path("run").iterdir()) == ["run.json", "sac.onnx", "sac.zip"]


@pytest.mark.heavy
@pytest.mark.parametrize(
    ("algo", "action", "name", "library"),
    [
        ("sac", "rotors", "sac-rotors", "SAC"),
        ("tad3", "thrust_rates", "tad3", "TD3"),
        ("ddpg", "rotors", "ddpg-rotors", "DDPG"),
    ],
)
def test_the_checkpoint_is_the_librarys_own_and_exports_to_the_same_mirrored_actor(cli, algo, action, name, library):
    arguments = "--algo", algo, "--action", action, "--airframe", "x500", *TINY_OPTIONS, "--set", "checkpoints=1"
    status, out, _ = cli("train", "-o", "run", *arguments)
    assert status == 1 and "not fit to fly" in out
    actor, policy = load_actor(f"run/{name}.onnx"), load_policy(f"run/{name}.onnx")
    assert policy.contract.airframe.name == "x500" and policy.contract.action.kind == action
    assert_mirrors(actor, policy.contract)

    seen = np.random.default_rng(1).normal(size=(20, policy.contract.observation_size)).astype(np.float32)
    stock = getattr(stable_baselines3, library).load(f"run/{name}.zip")
    np.testing.assert_allclose(actor(seen), stock.predict(seen, deterministic=True)[0], atol=1e-5)
    stock = type(stock).load(f"run/{name}.zip", gymnasium.make("flightrt/Hover-v1", action=action), learning_starts=2)
    stock.learn(4)
    assert not np.allclose(actor(seen), stock.predict(seen, deterministic=True)[0], atol=1e-5)
    status, out, _ = cli("export", f"run/{name}.zip", "-o", "again.onnx")
    again = load_policy("again.onnx")
    assert status == 0 and "Note" not in out
    assert again.model.graph == policy.model.graph and again.contract == policy.contract


def test_the_command_in_an_actors_record_makes_that_actor_again(cli):
    Path("tuned.toml").write_bytes(b"\xef\xbb\xbfgamma = 0.9\r\nnoise = 'ou'\r\nnoise_scale = 1\r\n")
    cli("train", "-o", "run", "--algo=td3", "--seed=7", "--settings=tuned.toml", *TINY_OPTIONS, "--set=checkpoints=2")
    record = stored_provenance(load_policy("run/td3.onnx").model, "")
    assert (record.algo, record.seed, [point.steps for point in record.curve]) == ("td3", 7, [960, 1920])
    assert "gamma=0.9" in record.command
    inspected = json.loads(cli("inspect", "run/td3.onnx", "--json", "--no-search")[1])
    assert inspected["training"]["command"] == record.command
    cli(*shlex.split(record.command)[1:])
    assert Path("td3/td3.onnx").read_bytes() == Path("run/td3.onnx").read_bytes()


class Killed(BaseException):
    pass


@pytest.mark.parametrize("algo", ["sac", "td3"])
@pytest.mark.heavy
def test_a_run_killed_at_any_write_loses_one_interval_at_most_and_ends_as_it_would_have(
    algo, crazyflie, tmp_path, monkeypatch
):
    def named(name):
        return job.Job(make_config(algo, "thrust_rates", crazyflie, changes=TINY), 3, tmp_path / name, "")

    # So that the best checkpoint is neither the first nor the last.
    point = learning.Point
    monkeypatch.setattr(
        job,
        "validate_checkpoint",
        lambda made, *_: learning.Validation(point(steps=made.steps, success=0, completion=0), abs(made.steps - 1536)),
    )
    whole = job.train(named("whole"))
    assert whole.best.steps == 1536 and whole.resumed_from == 0

    write, writes, reached = folder.write_file, iter(range(1000)), [0]

    def failing(path, content):
        if next(writes) in (2, 7, 11, 17, 20):
            raise Killed
        write(path, content)

    monkeypatch.setattr(folder, "write_file", failing)
    monkeypatch.setattr(job, "write_files", lambda files: [failing(*file) for file in files.items()])
    monkeypatch.setattr(storage, "write_file", failing)
    while True:
        curve = named("cut").progress().curve
        assert reached[-1] - (curve[-1].steps if curve else 0) <= 384
        try:
            resumed = job.train(named("cut"), lambda steps, _: reached.append(steps))
            break
        except Killed:
            pass
    assert resumed.resumed_from > 0 and Path(resumed.policy).read_bytes() == Path(whole.policy).read_bytes()
    assert job.train(named("cut")).resumed_from == 1920


def test_a_folder_is_never_shared_with_another_run_or_another_command(cli, crazyflie):
    config = make_config("sac", "thrust_rates", crazyflie, changes=TINY)
    place = folder.Folder(Path("run"), config)
    with holding(place.path):
        place.record(folder.Run(recipe=config, seed=0))
        assert "Another command is training" in cli("train", "-o", "run", *TINY_OPTIONS)[2]
    status, _, error = cli("train", "-o", "run", *TINY_OPTIONS, "--seed", 1, "--set", "tau=0.5")
    assert status == 2 and "another seed, tau" in error

    point = learning.Point(steps=384, success=0, completion=0)
    place.record(folder.Run(recipe=config, seed=0, curve=(point,), costs=(1.0,)))
    assert "48.npz is missing or damaged" in cli("train", "-o", "run", *TINY_OPTIONS)[2]
    Path("run/run.json").write_text('{"format": 3}')
    assert "Upgrade flightrt" in cli("train", "-o", "run")[2]


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ([], "already exists"),
        (["--steps", 0], "steps is 0"),
        (["--steps", 4000], "learning_starts"),
        (["--seed", -1], "--seed"),
        (["--set", "lerning_rate=0.001"], "did you mean learning_rate?"),
        (["--set", "gamma"], "KEY=VALUE"),
        (["--set", "gamma=0,98"], "gamma is '0,98'"),
        (["--set", "batch_size=100"], "multiple of 32"),
        (["--set", "target_noise=0.2"], "no effect on sac"),
        (["--set", "algo=td3"], "--algo"),
        (["--action", "rotors", "--set", "vehicles=wide"], "one airframe"),
        (["--algo", "ddpg", "--preset", "study"], "no settings for ddpg"),
        (["--airframe", "heavy.toml"], "a multirotor needs 1.1"),
    ],
)
def test_bad_input_is_refused_before_training(cli, arguments, words):
    Path("sac.onnx").write_text("precious")
    Path("heavy.toml").write_text((BUILT_IN / "crazyflie.toml").read_text().replace("= 0.027", "= 0.04"))
    status, _, error = cli("train", "-o", ".", *arguments)
    assert status == 2 and words in error and Path("sac.onnx").read_text() == "precious"
    assert not Path("run.json").exists()


def test_without_the_extra_it_names_it(cli, monkeypatch):
    monkeypatch.setitem(sys.modules, "gymnasium", None)
    status, _, error = cli("train", "-o", "run")
    assert status == 2 and "`train` extra" in error


def test_the_study_preset_has_the_published_settings(crazyflie):
    config = make_config("tad3", "rotors", crazyflie, "study")
    assert (config.learning_rate, config.gamma, config.tau, config.batch_size) == (2.31e-3, 0.9771, 0.0195, 512)
    assert (config.noise, config.noise_scale, config.policy_delay) == ("ou", 0.152, 3)
    assert (config.target_noise, config.target_noise_clip, config.hidden) == (0.153, 0.337, (256, 256))


@pytest.mark.heavy
def test_training_imports_none_of_the_large_libraries_that_it_does_not_use(tmp_path):
    command = [sys.executable, "-X", "importtime", "-m", "flightrt", "train", "-o", tmp_path, *TINY_OPTIONS]
    lines = subprocess.run([*command, "--set=checkpoints=1"], capture_output=True, text=True).stderr.splitlines()
    imported = {line.rpartition("|")[2].strip() for line in lines}
    assert (tmp_path / "sac.zip").exists() and "mujoco" in imported
    assert not imported & {"torch", "stable_baselines3", "numba", "optuna", "scipy.linalg"}


@pytest.mark.parametrize("algo", ["sac", "td3"])
def test_a_second_core_changes_no_bit_of_the_result(algo, crazyflie):
    config = make_config(algo, "thrust_rates", crazyflie, changes=TINY | {"batch_size": 128})
    alone, helped = new_learner(config, 0), new_learner(config, 0)
    alone.learn_until(config.steps)
    with second_core():
        helped.learn_until(config.steps)
    for one, other in zip(alone.updates.arrays(), helped.updates.arrays(), strict=True):
        assert one.tobytes() == other.tobytes()


def test_a_new_run_frees_the_last_ones_replay_buffer(crazyflie):
    config = make_config("sac", "thrust_rates", crazyflie, changes=TINY)
    learner = new_learner(config, 0)
    learner.learn_until(64)
    buffer = weakref.ref(learner.updates.transitions)
    del learner
    new_learner(config, 1)
    assert buffer() is None


def test_a_run_that_diverges_says_so_and_writes_no_actor(crazyflie, monkeypatch):
    monkeypatch.setattr(
        "flightrt.training.envs.batched.BatchedEnvironment.observations", lambda _: np.full((8, 46), np.nan, np.float32)
    )
    with pytest.raises(InputError, match="diverged"):
        list(learn(make_config("td3", "thrust_rates", crazyflie, changes=TINY), 0))
