"""The command, with the real trainer."""

import json
import shlex
import sys
from pathlib import Path

import pytest

from flightrt.evaluation.trials import LOST_M
from flightrt.policies.policy import load_policy
from flightrt.policies.provenance import stored_provenance
from flightrt.training import learning
from flightrt.training.tuning.runs import RunRequest, train_run
from tests.training.tuning.synthetic import make_study

TINY = {"steps": 640, "checkpoints": 2, "environments": 8, "learning_starts": 100, "buffer_size": 1024}
TINY |= {"hidden": [8], "batch_size": 32}
SIZES = """
calibration_runs = 0
trials = 1
episodes = 2
validation_seeds = 1
baseline = false
benchmark_seeds = 1
benchmark_episodes = 2
"""


@pytest.mark.heavy
def test_a_tiny_study_gives_settings_from_which_train_makes_the_same_actor(cli, monkeypatch):
    monkeypatch.setattr(learning, "VALIDATION_EPISODES", 1)
    Path("sizes.toml").write_text(SIZES)
    fixed = [f"--set={key}={value}" for key, value in TINY.items()]
    status, out, errors = cli("tune", "--algo=td3", "-o", "study", "--study=sizes.toml", *fixed, "-j", 1, "--json")
    assert errors.startswith("3 training runs of up to 640 steps")
    summary = json.loads(out)
    assert status == 1 and summary["winner"]["figures"]["completion"]["mean"] == 0  # so few steps teach nothing

    status, out, errors = cli("tune", "-o", "study", "--resume")
    assert status == 1 and "0 are left" in errors and "No actor completed a flight" in out

    tuned = load_policy(summary["actors"][0]["policy"]).model
    monkeypatch.chdir("study")
    cli(*shlex.split(stored_provenance(tuned, "").command)[1:])
    assert load_policy("td3/td3.onnx").model.graph == tuned.graph


@pytest.mark.parametrize("stage", ["search", "benchmark"])
def test_a_run_that_diverges_scores_as_lost_and_does_not_end_the_study(stage, monkeypatch):
    def diverge(config, seed):
        raise learning.Diverged("Training diverged", "Lower learning_rate")

    monkeypatch.setattr(learning, "learn", diverge)
    result, actor = train_run(RunRequest(stage, 0, make_study(changes=TINY).config, 0, 2, range(2)))
    assert (result.diverged, result.figures.error_m.mean, actor) == (True, LOST_M, None)
    assert [figures.steps for figures in result.curve] == ([320, 640] if stage == "benchmark" else [])


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        (["--trials", 0], "trials is 0"),
        (["--seed", 1000], "seed is 1000"),
        (["--set", "gama=0.9"], "did you mean gamma"),
        (["--study", "absent.toml"], "does not exist"),
        (["--cluster", "nowhere"], "not a cluster's address"),
        (["--jobs", 0], "--jobs"),
        (["--resume"], "does not exist"),
        (["--resume", "--algo", "sac"], "--algo is given"),
    ],
)
def test_bad_input_is_refused_before_a_folder_is_made(options, cause, cli):
    status, out, errors = cli("tune", "-o", "study", *options)
    assert (status, out) == (2, "") and cause in errors
    assert not Path("study").exists()


def test_without_optuna_the_extra_is_named(cli, monkeypatch):
    monkeypatch.setitem(sys.modules, "optuna", None)
    status, _, errors = cli("tune", "-o", "study")
    assert status == 2 and "flightrt[train]" in errors
