import json
from pathlib import Path

import onnx
import pytest

from flightrt.cluster import Cluster
from flightrt.evaluation import trials
from flightrt.policies.provenance import KEY, Point, Provenance, store_provenance
from tests.pages import Parsed

ONCE = "--episodes", 1, "--wind", "composite"


def save(actor, path, **made):
    """A copy of the actor that says it was trained so, or one with no metadata at all."""
    model = onnx.ModelProto()
    model.CopyFrom(actor.model)
    kept = [entry for entry in actor.model.metadata_props if made and entry.key != KEY]
    del model.metadata_props[:]
    model.metadata_props.extend(kept)
    if made:
        curve = Point(steps=1000, success=0, completion=0), Point(steps=2000, success=1, completion=1, rmse_m=0.04)
        store_provenance(model, Provenance(command="flightrt train", steps=2000, curve=curve, **made))
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    onnx.save(model, path)
    return path


def found(cli, *arguments):
    status, output, errors = cli("evaluate", *arguments, "--json")
    assert (status, errors) == (0, "")
    return json.loads(output)


def test_policies_keep_their_order_and_fly_all_three_conditions(cli):
    evaluation = found(cli, "--policy", "pid-soft", "sac.onnx", "--policy=pid", "--episodes", 2)
    rows = evaluation["results"]
    assert [row["policy"] for row in rows] == ["pid-soft", "sac.onnx (bundled)", "pid"] * 3
    assert [(row["wind"], row["degraded"]) for row in rows[::3]] == [("none", 0), ("composite", 0), ("composite", 1)]
    assert (rows[5]["episodes"], rows[5]["success"], rows[5]["completion"]) == (2, 1, 1)
    assert {test["verdict"] for test in evaluation["tests"][3:]} == {"too few pairs"}


def test_an_episode_is_the_flight_that_run_gives_on_that_seed(cli):
    options = "--policy", "sac.onnx", "--wind", "composite", "--degraded", "--seed", 12, "--airframe", "x500"
    flown = json.loads(cli("run", *options, "--lockstep", "--no-fallback", "--json")[1])
    assert found(cli, *options, "--episodes", 1)["results"][0]["rmse_m"] == flown["rmse_m"]


@pytest.mark.heavy
def test_the_number_of_workers_changes_nothing(cli, monkeypatch):
    options = "--policy", "pid-sharp", "sac.onnx", "--degraded", "--episodes", 4
    alone = found(cli, *options, "--jobs", 1)
    monkeypatch.setattr(trials, "_WORTH_A_POOL", 0)
    monkeypatch.setattr(trials, "_BATCH", 3)
    assert found(cli, *options, "--jobs", 2) == alone


def test_a_small_job_starts_no_worker(cli, monkeypatch):
    used, spread = [], Cluster.map
    monkeypatch.setattr(Cluster, "map", lambda self, *given: used.append(self) or spread(self, *given))
    found(cli, "--policy", "pid", "pid-soft", *ONCE, "--jobs", 2)
    assert used == [Cluster()]


def test_repeats_of_configs_are_grouped_swept_and_drawn(cli, sac):
    runs = [("td3", 0), ("td3", 1), ("<b>", 1), ("<b>", 0)]
    files = [save(sac, f"runs/{algo}-{seed}/policy.onnx", algo=algo, recipe=algo, seed=seed) for algo, seed in runs]
    status, output, _ = cli("evaluate", "--policy", *files, *ONCE, "--report", "out/page.html")
    assert status == 0
    sweeps = output[output.index("where success falls") :]
    assert "td3-0" in sweeps and "<b>-0" in sweeps and "td3-1" not in sweeps
    assert "paired by training seed" in output and "policy.onnx" not in output
    page = Parsed(Path("out/page.html").read_text())
    assert not page.all("b") and "<b>" in page.text and "<b>" in [curve["label"] for curve in page.data[-1]["curves"]]
    assert len(page.data) == 9 and "Learning curves" in page.text and "runs/td3-1/policy.onnx" in page.text


def test_a_contract_is_for_the_files_that_hold_none(cli, sac):
    bare = save(sac, "bare.onnx")
    assert "--contract" in cli("evaluate", "--policy", bare)[2]
    status, _, errors = cli("evaluate", "--policy", "sac.onnx", bare, "--contract", "gym-pybullet-drones")
    assert status == 2 and errors.startswith("flightrt: bare.onnx: ")


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (["--episodes", 0], "--episodes is 0"),
        (["--sweep-episodes", -1], "--sweep-episodes is -1"),
        (["--seed", -1], "negative"),
        (["--seed", 999_999, "--episodes", 2], "1,000,000"),
        (["--policy", "pid", "pid"], "named twice"),
        (["--policy", "pid-shrap"], "pid-sharp"),
        (["--policy", "pid", "--contract", "raptor"], "only PIDs"),
        (["--policy", *range(101)], "at most 100"),
        (["--airframe", "kite"], "kite"),
        (["--report", "sac.onnx"], ".html"),
        (["--jobs", 0], "--jobs"),
    ],
)
def test_bad_input_is_refused_before_anything_flies(cli, monkeypatch, arguments, words):
    monkeypatch.delattr(trials, "_fly_batch")
    status, output, errors = cli("evaluate", *arguments)
    assert (status, output) == (2, "") and words in errors
