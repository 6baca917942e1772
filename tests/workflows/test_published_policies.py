"""Published networks, from their trainers' own files to a board."""

import json

import numpy as np
import pytest

from flightrt.policies.contract_files import PRESETS, find_contract
from flightrt.runtime.log_reader import read_log
from tests.compiler.models import published
from tests.published_policies import PUBLISHED

pytestmark = pytest.mark.heavy


def succeeds(cli, *arguments):
    status, output, errors = cli(*arguments, "--json")
    assert status == 0, errors or output
    return json.loads(output)


def exported(cli, network, contract):
    succeeds(cli, "export", published(network.file), *network.export, "--contract", contract, "-o", "policy.onnx")
    return "policy.onnx"


@pytest.mark.parametrize("network", PUBLISHED.values(), ids=PUBLISHED)
def test_it_flies_its_own_task_and_goes_on_to_int8_c_and_a_board(cli, tmp_path, network):
    contract, task = network.contract_in(tmp_path), network.task_in(tmp_path)
    policy = exported(cli, network, contract)
    flown = succeeds(cli, "run", "--policy", policy, "--lockstep", "--log", "flight.mcap", *task)
    ticks = read_log("flight.mcap").ticks[2000:5500]
    along_m = np.sqrt(np.square(ticks["position_w"] - ticks["goal_w"]).sum(axis=1).mean())
    assert (along_m if flown["route"] else flown["rmse_m"]) <= network.within_m and flown["fallback_ticks"] == 0

    succeeds(cli, "quantize", policy, "--calibration", "flight.mcap", "-o", "int8.onnx")
    succeeds(cli, "compile", "int8.onnx", "--target", "pixhawk6c", "-o", "firmware")
    short = "--policy", "int8.onnx", *task, "--duration", 2
    board = json.loads(cli("hil", "--json", "--target", "pixhawk6c", *short)[1])
    assert board["completed"] and board["fallback_ticks"] == 0 and board["board"]["differences"]["command"] == 0


def test_isaac_lab_s_actor_with_its_own_yaw_holds_its_place_but_spins(cli, tmp_path):
    text = (PRESETS / "isaac-lab.toml").read_text().replace('"unused"]', '"yaw"]').replace("0.01]", "0.01, 0.01]")
    (contract := tmp_path / "yawing.toml").write_text(text)
    assert find_contract(contract).action.steers_yaw
    flight = "run", "--policy", exported(cli, PUBLISHED["isaac-lab"], contract), "--lockstep"
    assert succeeds(cli, *flight, "--no-fallback")["rmse_m"] <= 0.015
    assert [*json.loads(cli(*flight, "--json")[1])["takeovers"]] == ["spin"]
