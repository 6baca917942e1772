import json
from contextlib import closing

import pytest

from flightrt.compiler.frontend.importer import import_graph
from flightrt.control.law import LawShape
from flightrt.firmware_interface.hil.emulated import EmulatedPort
from flightrt.firmware_interface.hil.firmware import build_firmware
from flightrt.firmware_interface.hil.host import BoardTimes
from flightrt.hw_profiles.board import find_board
from flightrt.latency import port


def test_an_emulator_on_the_port_gives_estimates(cli, sac):
    image = build_firmware(sac.model, import_graph(sac.model), LawShape(sac.contract, 4), find_board("crazyflie"))
    with closing(EmulatedPort(image, "cortex-m4", {})) as board:
        status, out, _ = cli("profile", "--port", board.port, "--duration", 0.01, "--json")
    result = json.loads(out)
    assert status == 0 and "is an emulator" in result["notes"][0]
    assert {row["basis"] for row in result["results"]} == {"estimated"}


@pytest.mark.parametrize(("target", "named"), [("crazyflie", "crazyflie"), ("pixhawk6c", "STM32F405 at 168 MHz")])
def test_a_real_board_s_counts_are_measurements_under_its_own_name(cli, monkeypatch, target, named):
    def time_on_board(_port, _policy, ticks):
        return BoardTimes("STM32F405 at 168 MHz", True, [2_000_000] * ticks, [2_100_000] * ticks)

    monkeypatch.setattr(port, "time_on_board", time_on_board)
    result = json.loads(cli("profile", "--target", target, "--port", "device,921600", "--json")[1])
    rows = [(row["backend"], row["basis"], row["latency_us"]) for row in result["results"]]
    assert rows == [("c", "measured", 2000), ("c-tick", "measured", 2100)]
    assert (result["target"], result["max_rate_hz"]) == (named, 370) and "500 us over" in result["advice"][0]
