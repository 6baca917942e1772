"""Frames other than an X quadcopter, through each way of flying."""

import json
from pathlib import Path

import pytest

import flightrt
from flightrt.evaluation.episodes import evaluate
from flightrt.evaluation.pilots import load_pilots
from flightrt.flight.config import FlightConfig
from flightrt.runtime.log_reader import read_log
from flightrt.sim_bridge.scenario import Scenario, Wind
from tests.frames import FRAMES, TEXTS, parse, saved
from tests.plant_link import PlantLink, logged_rows, row

pytestmark = pytest.mark.heavy

WINDY = Scenario(Wind.COMPOSITE)


@pytest.mark.parametrize("pilot", ["sac.onnx", "pid"])
@pytest.mark.parametrize("name", FRAMES)
def test_it_hovers_in_wind_within_6_cm(sac, name, pilot):
    results = evaluate(FlightConfig(sac if pilot == "sac.onnx" else None, FRAMES[name], WINDY), range(5))
    assert results.success == 1 and results.rmse_m <= 0.06


@pytest.mark.parametrize("name", ["lopsided", "hexa"])
def test_a_baseline_that_drives_each_rotor_holds_it(name):
    results = evaluate(load_pilots(["pid-sharp"], None)[0].plan(FRAMES[name], WINDY), range(2))
    assert results.success == 1 and results.rmse_m <= 0.06


def test_a_hexacopter_s_flight_is_logged_reported_and_replayed(cli, tmp_path):
    flight = "--airframe", saved("hexa", tmp_path), "--wind", "composite", "--lockstep", "--duration", 2
    assert "hexa (inertia estimated)" in cli("run", *flight, "--inject", "nan@1", "--log", "a.mcap")[1]
    assert json.loads(cli("run", *flight, "--json")[1])["inertia_estimated"]
    log = read_log("a.mcap")
    assert log.ticks["command_rotors"].shape == (1000, 6) and log.facts.airframe == FRAMES["hexa"]
    assert "hexa (inertia estimated)" in cli("report", "a.mcap")[1]
    assert json.loads(cli("replay", "a.mcap", "--json")[1])["exact"]
    status, _, errors = cli("replay", "a.mcap", "--policy", "sac-rotors.onnx")
    assert status == 2 and "another frame" in errors


def test_the_controller_gives_an_octocopter_its_eight_rotors(tmp_path):
    octo, goto = FRAMES["octo"], (0.5, 0, 1.5)
    flightrt.fly(airframe=octo, wind="composite", spawn=0, goto=goto, duration=1, lockstep=True, log=tmp_path / "a")
    link, controller = PlantLink("sac.onnx", octo), flightrt.Controller(airframe=octo, goto=goto)
    for _ in range(500):
        link.send(controller.step(link.read()))
    assert list(map(row, link.commands)) == logged_rows(read_log(tmp_path / "a").ticks).tolist()
    assert len(link.commands[0].rotors) == 8


@pytest.mark.parametrize("name", ["plus", "lopsided", "hexa"])
@pytest.mark.parametrize(
    "command",
    [
        "run --lockstep --policy",
        "evaluate --episodes 1 --policy",
        "compile --target crazyflie -o c",
        "hil --policy",
        "hil --write-image a.bin --policy",
    ],
)
def test_a_per_rotor_actor_on_another_frame_is_refused(cli, tmp_path, name, command):
    status, _, errors = cli(*command.split(), "sac-rotors.onnx", "--airframe", saved(name, tmp_path))
    assert status == 2 and f"{name} is another frame" in errors
    assert [path.name for path in Path().iterdir()] == [f"{name}.toml"]


@pytest.mark.parametrize(
    ("places", "is_its_frame"),
    [
        ('layout = "x"\narm_m = 0.2', True),
        ("x_m = 0.1\ny_m = 0.2", True),
        ('layout = "props-out"\narm_m = 0.2', False),
        ('positions_m = [[1, -1], [-1, 1], [1, 1], [-1, -1]]\nspins = ["ccw", "ccw", "cw", "cw"]', False),
        ('positions_m = [[0.8, -1], [-1, -1], [-1, 1], [0.8, 1]]\nspins = ["ccw", "cw", "ccw", "cw"]', False),
    ],
    ids=["x", "stretched", "props out", "another order", "nose-heavy"],
)
def test_a_per_rotor_actor_s_frame_is_its_rotors_order_spins_and_proportions(places, is_its_frame):
    airframe = parse(TEXTS["plus"].replace('layout = "plus"\narm_m = 0.22', places))
    if is_its_frame:
        assert flightrt.load_actor("sac-rotors.onnx").contract.airframe.allocation.is_like(airframe.allocation)
    else:
        with pytest.raises(flightrt.InputError, match="another frame"):
            flightrt.Controller("sac-rotors.onnx", airframe)


def test_a_hexacopter_flies_through_the_stand_in_and_a_quadcopter_s_file_fails_pre_flight(bench, sac):
    rig = bench(airframe=FRAMES["hexa"]).prepare()
    assert "Frame" in rig.fly(sac).failure and "reports 6 rotors, and x500 has 4" in rig.failed_checks()["Frame"].found
    outcome = rig.fly(sac, airframe=FRAMES["hexa"])
    assert outcome.completed and outcome.score.rmse_m < 0.06
    rig.assert_landed()
