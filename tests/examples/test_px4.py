"""The PX4 example on a stand-in for the firmware. tests/autopilots/test_firmware.py flies it in the real one."""

import re
import subprocess
import sys
from functools import cache
from pathlib import Path

import pytest

from flightrt.control.pid import Gains
from flightrt.firmware_interface.mavlink import hand_over
from tests.workflows.test_compile import need

HERE = Path(__file__).parent
EXAMPLE = HERE.parents[1] / "examples/px4_task.cpp"
POSITION, HOLD, OFFBOARD, FAILSAFE = 2, 4, 14, 20


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    @cache
    def build(policy):
        folder = tmp_path_factory.mktemp("px4")
        flightrt = sys.executable, "-m", "flightrt", "compile", policy, "--target", "esp32-s3", "-o", folder
        subprocess.run(flightrt, check=True, capture_output=True)
        for header in re.findall(r"#include <(.*/.*)>", EXAMPLE.read_text()):
            (folder / header).parent.mkdir(parents=True, exist_ok=True)
            (folder / header).touch()  # the stand-in declares all that these would
        subprocess.run([need("gcc"), "-c", *folder.glob("*.c")], cwd=folder, check=True)
        flags = "-Wall", "-Werror", "-I.", f"-I{EXAMPLE.parent}"
        subprocess.run([need("g++"), *flags, HERE / "px4.cpp", *folder.glob("*.o"), "-lm"], cwd=folder, check=True)
        return folder / "a.out"

    def tell(policy, story):
        done = subprocess.run([build(policy), story], capture_output=True, text=True)
        assert done.returncode == 0, done.stdout + done.stderr
        return done.stdout

    return tell


@pytest.mark.parametrize("policy", ["sac.onnx", "sac-rotors.onnx"])
@pytest.mark.parametrize(
    ("story", "result", "mode", "left_ms", "commands", "words"),
    [
        ("pilot", 0, POSITION, 500, 0, "PX4 has the vehicle back"),
        ("stop", 0, HOLD, 601, 1, "Asking for Hold: stopped"),
        ("stop in a gust", 0, HOLD, 821, 1, "Asking for Hold: stopped"),
        ("stop adrift", 0, HOLD, 4521, 1, "Asking for Hold: stopped"),
        ("stale", 1, HOLD, 623, 1, "Asking for Hold: the state went stale"),
        ("invalid", 1, FAILSAFE, 603, 1, "Asking for Hold: the position is not valid"),
        ("reset", 0, POSITION, 1000, 0, "PX4 has the vehicle back"),
    ],
)
def test_it_flies_until_px4_has_the_vehicle_back(run, policy, story, result, mode, left_ms, commands, words):
    out = run(policy, story)
    figures = [int(number) for number in re.findall(r"\d+", out.splitlines()[-1])]
    assert figures == [result, mode, pytest.approx(left_ms, abs=3), commands] and words in out


@pytest.mark.parametrize(
    ("story", "words"),
    [
        ("low", f"result 0, mode {POSITION} from 0 ms, 0 commands"),
        ("another's", f"result 0, mode {OFFBOARD} from 0 ms, 0 commands"),
        ("reversed", "the place and spin of CA_ROTOR2\nflightrt {start|stop|status}: it is not running\nresult 1"),
    ],
)
def test_it_sends_nothing_near_the_ground_in_another_s_offboard_or_to_other_motors(run, story, words):
    assert words in run("sac-rotors.onnx", story)


def test_it_waits_for_the_same_calm_as_a_hand_over_from_the_host():
    source, stock, calming = EXAMPLE.read_text(), Gains(), Gains().calming()
    names = "CALM_M_S", "STEADY_M_S", "CALM_RAD_S", "LULL_RAD", "LULL_RAD_S"
    wanted = {name: getattr(hand_over, f"_{name}") for name in names} | {
        "CALM_US": hand_over._CALM_NS / 1000,
        "MOST_CALMING_US": hand_over.CALMING_S * 1e6,
        "CALMING_LEAN": calming.max_lean,
        "position_per_s": calming.position_per_s / stock.position_per_s,
        "velocity_per_s": calming.velocity_per_s / stock.velocity_per_s,
    }
    found = {name: float(value) for name, value in re.findall(r"(\w+) = ([\d.]+)", source) if name in wanted}
    assert found == pytest.approx(wanted, rel=0.01)
