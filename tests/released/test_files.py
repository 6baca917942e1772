"""What users stored with 0.1.0 opens whole. That release wrote everything in `files/`, so never make them again."""

import json
import os
import shutil
import tomllib
from pathlib import Path

import numpy as np
import onnx
import pytest
from mcap.reader import make_reader

from flightrt.hw_profiles.board import find_board
from flightrt.policies.contract_files import find_contract
from flightrt.policies.policy import load_policy
from flightrt.policies.provenance import stored_provenance
from flightrt.runtime.log_reader import read_log
from flightrt.training.folder import Run
from flightrt.vehicle.airframe import find_airframe

OURS = Path(__file__).with_name("files")
POLICIES = ("policy.onnx", "policy-rotors.onnx", "policy-int8.onnx", "run/sac.onnx", "study/actors/sac-5000000.onnx")


@pytest.fixture(params=["ours", "further"])
def stored(request, cli, tmp_path):
    """A copy in the folder that commands run in. Gives the originals."""
    source = OURS if request.param == "ours" else Path(os.environ.get("FLIGHTRT_TEST_DATA", "absent"), "released")
    if not source.is_dir():
        pytest.skip("FLIGHTRT_TEST_DATA does not name a folder with further released files")
    for name, content in contents(source).items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_bytes(content)
    return source


def contents(folder):
    return {path.relative_to(folder): path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def assert_whole(written, opened):
    """Every value that was written is there, under the same key."""
    if isinstance(written, dict):
        for key, value in written.items():
            assert_whole(value, opened[key])
    elif isinstance(written, list):
        for value, found in zip(written, opened, strict=True):
            assert_whole(value, found)
    else:
        assert written == opened


def answer(cli, *arguments):
    """The runs and studies are far too short to give an actor that flies, for which the status is 1."""
    status, output, errors = cli(*arguments, "--json")
    assert status == (1 if arguments[0] in ("train", "tune") else 0), errors
    return json.loads(output)


def test_an_airframe_keeps_every_value_and_flies(stored, cli):
    assert_whole(tomllib.loads(Path("airframe.toml").read_text()), find_airframe("airframe.toml").model_dump())
    flown = answer(cli, "run", "--airframe", "airframe.toml", "--policy", "pid", "--lockstep", "--duration", 10)
    assert flown["rmse_m"] < 0.01


def test_a_board_keeps_every_value(stored):
    assert_whole(tomllib.loads(Path("board.toml").read_text()), find_board("board.toml").model_dump())


def test_a_contract_keeps_every_value(stored):
    written = tomllib.loads(Path("contract.toml").read_text())
    opened = find_contract("contract.toml")
    assert opened.airframe == find_airframe(written.pop("airframe"))
    assert_whole(written, opened.model_dump())


@pytest.mark.parametrize("name", POLICIES)
def test_a_policy_keeps_its_contract_and_its_training_record(stored, name):
    written = {entry.key: entry.value for entry in onnx.load(name).metadata_props}
    policy = load_policy(name)
    assert_whole(json.loads(written["flightrt.contract"]), policy.contract.model_dump())
    assert_whole(json.loads(written["flightrt.training"]), stored_provenance(policy.model, name).model_dump())


@pytest.mark.parametrize("name", POLICIES[:3])
def test_a_policy_hovers_in_wind(stored, cli, name):
    flown = answer(cli, "run", "--policy", name, "--lockstep", "--wind", "composite", "--no-fallback")
    assert flown["completed"] and flown["rmse_m"] < 0.06


def test_a_log_keeps_every_byte_of_every_tick(stored):
    with Path("flight.mcap").open("rb") as stream:
        messages = list(make_reader(stream).iter_messages(["/tick"]))
    names = [line.split()[1] for line in messages[0][0].data.decode().splitlines()]
    log = read_log(Path("flight.mcap"))
    columns = [np.ascontiguousarray(log.ticks[name]).reshape(len(log.ticks), -1).view(np.uint8) for name in names]
    assert np.hstack(columns).tobytes() == b"".join(message.data for _, _, message in messages)
    assert [event.kind for event in log.events] == ["takeover", "handback", "end"]
    assert log.facts.airframe == find_airframe("airframe.toml") and not log.losses


def test_a_log_is_reported_and_replayed(stored, cli):
    assert answer(cli, "report", "flight.mcap")["takeovers"] == {"not_finite": 1}
    # Another kind of processor adds in another order, so only the last bits may differ.
    for policy, tolerance in (("policy.onnx", 1e-4), ("policy-int8.onnx", 0.2)):
        replayed = json.loads(cli("replay", "flight.mcap", "--policy", policy, "--json")[1])
        assert max(action["max"] for action in replayed["actions"]) < tolerance
    assert answer(cli, "replay", "flight.mcap", "--policy", "policy-rotors.onnx")["observations"] == "remade"


def test_a_finished_run_is_recognised_and_left_as_it_is(stored, cli):
    trained = answer(cli, "train", "--algo", "sac", "--settings", "settings.toml", "-o", "run")
    assert trained["resumed_from"] == tomllib.loads(Path("settings.toml").read_text())["steps"]
    stored_config = Run.model_validate_json(Path("run/run.json").read_text()).config
    assert stored_config.digest == stored_provenance(onnx.load("run/sac.onnx"), "").recipe  # so repeats still group
    assert contents(Path("run")) == contents(stored / "run")


def test_a_finished_study_is_recognised_and_left_as_it_is(stored, cli):
    tuned = answer(cli, "tune", "--algo", "sac", "--study", "study.toml", "--settings", "settings.toml", "-o", "study")
    assert tuned["runs"] == {"calibration": 0, "search": 2, "validation": 1, "benchmark": 1}
    assert contents(Path("study")) == contents(stored / "study")


def test_an_interrupted_run_carries_on(cli):
    shutil.copytree(OURS / "unfinished", "run")
    trained = answer(cli, "train", "--algo", "td3", "--settings", OURS / "unfinished.toml", "-o", "run")
    assert trained["resumed_from"] == 384
    assert [point["steps"] for point in json.loads(Path("run/run.json").read_text())["curve"]] == [384, 768]
