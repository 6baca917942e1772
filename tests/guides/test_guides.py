"""Each guide, followed from its own page in an empty folder."""

import sys
from contextlib import closing
from pathlib import Path

import pytest

from flightrt.vehicle.airframe import find_airframe
from tests.guides.reader import GUIDES, Reader, read_blocks

pytestmark = pytest.mark.heavy

# What CleanRL's script has in scope where it saves its model
CLEANRL = """
import gymnasium as gym
import numpy as np

task = gym.Env()
task.observation_space, task.action_space = gym.spaces.Box(-np.inf, np.inf, (13,)), gym.spaces.Box(-1, 1, (4,))
normalized = gym.wrappers.NormalizeObservation(task)
envs = gym.vector.SyncVectorEnv([lambda: gym.wrappers.TransformReward(normalized, float)])
"""


@pytest.fixture
def reader(tmp_path):
    with closing(Reader(tmp_path)) as reader:
        yield reader


def test_every_guide_is_followed_here():
    for guide in GUIDES.iterdir():
        assert f'reader.follow("{guide.name}"' in Path(__file__).read_text()


def test_a_vehicle_goes_from_its_log_to_a_first_flight(reader):
    reader.follow("vehicle.md")
    true, measured = find_airframe("x500-ordinary"), find_airframe(str(reader.folder / "measured.toml"))
    assert measured.rotors.max_thrust_n == pytest.approx(true.rotors.max_thrust_n, rel=0.15)


def test_checkpoints_of_isaac_lab_and_cleanrl_are_exported_checked_and_flown(reader):
    reader.replaced["seen = "] = f"{CLEANRL}seen = "
    reader.follow("checkpoint.md", refused={"wrong.toml": 1})


def test_a_trajectory_goes_from_a_file_to_a_flight_through_an_autopilot(reader):
    reader.follow("trajectory.md", refused={"--speed 2": 2})


def test_each_program_prints_what_its_page_shows(reader):
    reader.follow("program.md")


def test_the_crazyflie_s_app_has_every_file_that_it_lists(reader):
    not_run = {
        "git clone": "It needs the network. An empty example stands in for the firmware's.",
        "make cf2_defconfig": "It needs the firmware. tests/examples/test_crazyflie.py builds against a stand-in.",
        "make cload": "It needs a Crazyflie and its radio.",
    }
    examples = reader.folder / "crazyflie-firmware/examples"
    (examples / "app_out_of_tree_controller/src").mkdir(parents=True)
    reader.follow("crazyflie.md", not_run=not_run)
    listed = (examples / "flightrt/src/Kbuild").read_text().split()[2:]
    assert sorted(listed) == sorted(f"{source.stem}.o" for source in examples.glob("flightrt/src/*.c"))


def test_the_service_is_installed_with_the_command_that_was_rehearsed(reader, tmp_path):
    guess = next(block.code for block in read_blocks("vehicle.md") if block.saved_as == "guess.toml")
    (reader.folder / "mine.toml").write_text(guess)
    _, link = reader.start_stand_in("flightrt stand-in --autopilot px4 --airframe mine.toml --link pty,921600")
    reader.replaced |= {"sudo ": "", "/opt/flightrt/bin": str(Path(sys.executable).parent)}
    reader.replaced |= {"/etc/": f"{tmp_path}/etc/", "/dev/ttyTHS1": link.partition(",")[0]}
    reader.follow("jetson.md", not_run={"systemctl enable": "It needs systemd, and would change this computer."})
    unit = " ".join((tmp_path / "etc/systemd/system/flightrt.service").read_text().replace("\\\n", "").split())
    assert f"run --policy sac.onnx --airframe /etc/flightrt/vehicle.toml --link {link} --wait --engage-on 7" in unit
    assert (tmp_path / "etc/flightrt/vehicle.toml").read_text() == guess
