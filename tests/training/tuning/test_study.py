"""The stages and the stored study, on a synthetic trainer."""

import json
import math
import shutil
import statistics
from collections import Counter
from pathlib import Path

import pytest

from flightrt.cli.train import choose_config
from flightrt.cluster import Cluster
from flightrt.errors import InputError
from flightrt.training.tuning.job import tune
from flightrt.training.tuning.record import read_study
from flightrt.training.tuning.runs import assured
from tests.training.tuning.synthetic import BEST_RATE, SMALL, Trainer, make_study


def run(folder, study=None, trainer=None, cluster=None):
    return tune(study or make_study(**SMALL), folder, cluster or Cluster(), trainer=trainer or Trainer())


def contents(folder):
    return {path.relative_to(folder): path.read_bytes() for path in folder.rglob("*") if path.is_file()}


@pytest.fixture(scope="module")
def finished(tmp_path_factory):
    folder = tmp_path_factory.mktemp("study")
    run(folder)
    return folder


def test_the_four_stages_find_the_best_setting(tmp_path):
    study, trainer = make_study(trials=40, space={"learning_rate": {"low": 1e-5, "high": 0.1, "log": True}}), Trainer()
    summary = run(tmp_path, study, trainer)
    assert Counter(request.stage for request in trainer.requests) == study.design.runs() == summary.runs
    assert (summary.objective, summary.trial_steps) == ("within_tight", 3000)
    budgets = {(request.stage, request.budget) for request in trainer.requests}
    assert budgets == {("calibration", 11), ("search", 3), ("validation", 11), ("benchmark", 11)}

    trials = read_study(tmp_path).entries["search"]
    misses = [abs(math.log(trial.settings["learning_rate"] / BEST_RATE)) for trial in trials]
    assert statistics.median(misses[-16:]) < 1.5  # random draws would give 2.3
    shortlist = sorted(range(40), key=lambda n: -assured(trials[n].figures, "within_tight"))[:8]
    assert len({one.trial for one in summary.candidates[1:]} & set(shortlist)) == 5
    assert summary.winner.settings["learning_rate"] == pytest.approx(BEST_RATE, rel=0.25)
    assert (len(summary.curve), len(summary.actors)) == (11, 10)

    seeds = {stage: {request.seed for request in trainer.requests if request.stage == stage} for stage in summary.runs}
    assert [len(used) for used in seeds.values()] == [10, 40, 5, 10] and len(set().union(*seeds.values())) == 65


def test_the_untuned_settings_win_when_nothing_beats_them(tmp_path):
    study = make_study(**SMALL)
    summary = run(tmp_path, study, Trainer(best_rate=study.config.learning_rate))
    assert (summary.winner.trial, summary.winner.settings) == (None, {})


@pytest.mark.parametrize(("algo", "preset"), [("sac", "study"), ("td3", "quick"), ("ddpg", "quick")])
def test_the_settings_file_gives_train_the_benchmark_s_config(algo, preset, tmp_path):
    trainer = Trainer()
    summary = run(tmp_path, make_study(algo, preset, {"hidden": [32, 32]}, **SMALL), trainer)
    config, _ = choose_config(algo, "thrust_rates", "crazyflie", "quick", Path(summary.settings_file), None, None)
    assert config == trainer.requests[-1].config


def test_a_study_that_is_stopped_after_every_run_ends_the_same(finished, tmp_path):
    for _ in range(sum(make_study(**SMALL).design.runs().values()) - 1):
        with pytest.raises(KeyboardInterrupt):
            run(tmp_path, trainer=Trainer(lasts=1))
    run(tmp_path, trainer=Trainer(lasts=1))
    assert contents(tmp_path) == contents(finished)


def test_the_order_in_which_runs_finish_changes_nothing(finished, tmp_path):
    class Backwards(Cluster):
        def map(self, function, jobs):
            return super().map(function, reversed(jobs))

    run(tmp_path, cluster=Backwards())
    assert contents(tmp_path) == contents(finished)


def test_a_finished_study_remakes_only_what_is_missing_and_keeps_the_user_s_edits(finished, tmp_path):
    shutil.copytree(finished, tmp_path, dirs_exist_ok=True)
    (tmp_path / "best.toml").write_text("gamma = 0.9")
    before = contents(tmp_path)
    next((tmp_path / "actors").iterdir()).unlink()
    run(tmp_path, trainer=Trainer(lasts=1))
    assert contents(tmp_path) == before


def edited(**changes):
    return lambda text: json.dumps(json.loads(text) | changes)


@pytest.mark.parametrize(
    ("asked", "damage", "cause"),
    [
        ({"trials": 7}, str, "another trials"),
        ({"changes": {"steps": 99_000}}, str, "another steps"),
        ({}, edited(format=3, novelty=1), "format 3"),
        ({}, edited(entries={"search": [{"settings": {"gamma": 0.9}}]}), "not those of its space"),
        ({}, lambda text: text[:-9], "damaged"),
        ({}, lambda text: "[]", "study.json"),
    ],
)
def test_another_study_is_refused_and_left_as_it_was(asked, damage, cause, finished, tmp_path):
    shutil.copytree(finished, tmp_path, dirs_exist_ok=True)
    (tmp_path / "study.json").write_text(damage((tmp_path / "study.json").read_text()))
    before = contents(tmp_path)
    with pytest.raises(InputError, match=cause):
        run(tmp_path, make_study(**SMALL | asked))
    assert contents(tmp_path) == before


def test_a_study_with_no_finished_run_gives_way_to_other_settings(finished, tmp_path):
    with pytest.raises(KeyboardInterrupt):
        run(tmp_path, make_study(), Trainer(lasts=0))
    run(tmp_path)
    assert contents(tmp_path) == contents(finished)


def test_a_stranger_s_file_is_not_taken_for_the_result(tmp_path):
    (tmp_path / "best.toml").write_text("mine")
    with pytest.raises(InputError, match="already exists"):
        run(tmp_path)
    assert contents(tmp_path) == {Path("best.toml"): b"mine"}


def test_a_second_command_on_the_folder_is_refused(finished, tmp_path):
    def intruding(request):
        with pytest.raises(InputError, match="Another command"):
            run(tmp_path)
        return Trainer()(request)

    run(tmp_path, trainer=intruding)
    assert contents(tmp_path) == contents(finished)


def test_a_study_stored_in_format_1_carries_on(tmp_path):
    shutil.copy(Path(__file__).with_name("study-format-1.json"), tmp_path / "study.json")
    stored, trainer = read_study(tmp_path), Trainer()
    summary = run(tmp_path, stored, trainer)
    assert [request.stage for request in trainer.requests] == ["validation", "benchmark"]
    assert summary.runs == {"calibration": 5, "search": 2, "validation": 2, "benchmark": 1}
    assert read_study(tmp_path).entries["search"] == stored.entries["search"]
