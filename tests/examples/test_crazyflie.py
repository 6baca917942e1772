"""The Crazyflie example, between a stand-in for the firmware and the MuJoCo plant."""

import ctypes
import itertools
import math
import re
import subprocess
import sys
from functools import cache
from pathlib import Path

import numpy as np
import pytest

from flightrt.control.faults import Abort, Fault
from flightrt.sim_bridge.mismatch import ModelMismatch
from flightrt.sim_bridge.plant import Plant
from flightrt.sim_bridge.scenario import Spawn
from flightrt.sim_bridge.sensors import DRAWS
from flightrt.vehicle.airframe import find_airframe
from flightrt.vehicle.geometry import Quat, Vec3
from tests.workflows.test_compile import need

pytestmark = pytest.mark.heavy

HERE = Path(__file__).parent
EXAMPLE = HERE.parents[1] / "examples/crazyflie_controller.c"
DISABLE, ABSOLUTE, VELOCITY = range(3)
STOCK, ACTOR, FALLBACK = range(3)
SWITCHED_OFF, FAILED_TEST, OTHER_MODE, TOO_LOW, TURN_TOO_FAST, GAVE_UP = range(1, 7)

# What a release's options and platform_defaults.h come to.
COMPENSATED = "CONFIG_ENABLE_THRUST_BAT_COMPENSATED"
BRUSHED = f"{COMPENSATED} CONFIG_CRAZYFLIE_21_PLUS THRUST_MAX=0.12f CF_MASS=0.029f"
BRUSHED_2025_12 = BRUSHED.replace("0.12f", "0.1125f")
UPGRADED = f"{COMPENSATED} CONFIG_CRAZYFLIE_THRUST_UPGRADE_KIT THRUST_MAX=0.18f CF_MASS=0.0325f"
BRUSHLESS = f"{COMPENSATED} CONFIG_THRUST_BAT_COMPENSATION_MAX_THRUST=200 THRUST_MAX=0.2f CF_MASS=0.0393f"
BRUSHED_2025_09 = f"{COMPENSATED} CONFIG_THRUST_BAT_COMPENSATION_TYPE=0 THRUST_MAX=0.1125f CF_MASS=0.029f"


@pytest.fixture(scope="module")
def build(tmp_path_factory):
    """Gives gcc's result, and a library that nothing has loaded yet."""
    numbers = itertools.count()

    @cache
    def generate(words):
        folder = tmp_path_factory.mktemp("firmware")
        flightrt = sys.executable, "-m", "flightrt", "compile", *words.split(), "--target", "crazyflie", "-o", folder
        subprocess.run(flightrt, check=True, capture_output=True)
        subprocess.run([need("gcc"), "-fPIC", "-c", *folder.glob("*.c")], cwd=folder, check=True)
        for header in re.findall(r'#include "((?!policy).*)"', EXAMPLE.read_text()):
            (folder / header).write_text("" if header == "autoconf.h" else '#include "crazyflie.h"\n')
        return folder

    def link(firmware=BRUSHED, words="sac.onnx"):
        folder = generate(words)
        flags = ["-Wall", "-Wdouble-promotion", "-Werror", "-shared", "-fPIC", "-Wl,-Bsymbolic"]
        flags += [f"-D{option}" for option in firmware.split()] + [f"-I{at}" for at in (folder, HERE, EXAMPLE.parent)]
        library = folder / f"{next(numbers)}.so"
        command = "gcc", *flags, HERE / "crazyflie.c", *folder.glob("*.o"), "-lm", "-o", library
        return subprocess.run(command, capture_output=True, text=True), library

    return link


class Crazyflie:
    """It hovers at 1.5 m, and has just been engaged. Each entry of `track` is a true position, one each millisecond."""

    def __init__(self, built, airframe="crazyflie-brushed", full_n=None, mismatch=None):
        assert built[0].returncode == 0, built[0].stderr
        self.firmware, frame = ctypes.CDLL(str(built[1])), find_airframe(airframe)
        self._full_n = full_n or frame.rotors.max_thrust_n
        frame = frame.model_copy(update={"rotors": frame.rotors.model_copy(update={"max_thrust_n": self._full_n})})
        self.plant, self.draws = Plant(4, 0.001, 0.012), np.zeros(DRAWS, np.float32)
        self.plant.reset(frame, mismatch or ModelMismatch(), Spawn(Vec3(0, 0, 1.5), Vec3(), Quat()), on_rotors=True)
        self._step, self.forces_n, self.track = self.plant.step(self.draws), (ctypes.c_float * 4)(), []
        self.firmware.controllerOutOfTreeInit()
        self.command()
        self["param_engage"].value = 1

    def __getitem__(self, name):
        return ctypes.c_uint8.from_address(ctypes.c_void_p.in_dll(self.firmware, name).value)

    def logged(self, *names):
        return tuple(self[f"log_{name}"].value for name in names)

    def command(self, position=(0, 0, 1.5), velocity=(0, 0, 0), acceleration=(0, 0, 0), **more):
        modes = [more.get(key, ABSOLUTE) for key in ("level", "height", "heading")] + [more.get("quat", DISABLE)]
        angles = (more.get(key, 0) for key in ("yaw", "yaw_rate", "quat_yaw"))
        values = (ctypes.c_float * 12)(*position, *velocity, *acceleration, *angles)
        self.firmware.command((ctypes.c_int * 4)(*modes), values, more.get("in_body", False))

    def fly(self, duration_s, each_ms=lambda ms: None):
        for ms in range(round(duration_s * 1000)):
            each_ms(ms)
            self.firmware.stabilize(ctypes.byref(self.plant.state), self.forces_n)
            self.plant.command.rotors[:] = [force_n / self._full_n for force_n in self.forces_n]
            self._step.run()
            self.track.append(self.plant.body.data.qpos[:3].copy())
        return self.track[-1]

    @property
    def yaw_deg(self):
        w, _, _, z = self.plant.body.data.qpos[3:7]
        return math.degrees(2 * math.atan(z / w))


@pytest.mark.parametrize("firmware", [BRUSHED_2025_09, BRUSHED.replace(COMPENSATED, "")], ids=["old", "uncompensated"])
def test_it_refuses_to_build_where_a_force_would_not_reach_the_motors(build, firmware):
    result, library = build(firmware)
    assert "needs crazyflie-firmware 2025.12 or later" in result.stderr and not library.exists()


def test_it_never_engages_on_a_fork_that_ignores_forces(build):
    vehicle = Crazyflie(build(f"{BRUSHED} IGNORES_FORCES"))
    vehicle.fly(0.01)
    assert vehicle.logged("pilot", "ended") == (STOCK, FAILED_TEST) and min(vehicle.forces_n) > 0.05


@pytest.mark.parametrize(
    ("firmware", "airframe"),
    [(BRUSHED, "crazyflie"), (BRUSHED, "crazyflie-brushless"), (BRUSHLESS, "crazyflie-brushed")],
)
def test_it_refuses_to_build_for_another_vehicle(build, firmware, airframe):
    result, library = build(firmware, f"pid --airframe {airframe}")
    assert "Compile with the --airframe of this Crazyflie" in result.stderr and not library.exists()


@pytest.mark.parametrize(
    ("firmware", "full_n", "airframe", "words"),
    [
        (BRUSHED, 0.12, "crazyflie-brushed", "sac.onnx"),
        (BRUSHED_2025_12, 0.1125, "crazyflie-brushed", "sac.onnx"),
        (UPGRADED, 0.18, "crazyflie-brushed", "sac.onnx"),
        (UPGRADED, 0.18, "crazyflie-brushed", "pid"),
        (BRUSHLESS, 0.2, "crazyflie-brushless", "pid --airframe crazyflie-brushless"),
    ],
)
def test_it_takes_its_full_thrust_from_the_firmware(build, firmware, full_n, airframe, words):
    """With another full thrust, it would jump or drop on engaging, until the observer had caught up."""
    vehicle = Crazyflie(build(firmware, words), airframe, full_n)
    vehicle.fly(1.5)
    assert abs(np.array(vehicle.track) - (0, 0, 1.5)).max() < 0.01
    assert vehicle.logged("pilot") == (FALLBACK if "pid" in words else ACTOR,)


def test_a_far_position_and_heading_are_eased_to_with_no_take_over(build):
    vehicle = Crazyflie(build())
    vehicle.command((2, -1, 2.5), yaw=-170)
    assert vehicle.fly(6) == pytest.approx((2, -1, 2.5), abs=0.03) and vehicle.yaw_deg == pytest.approx(-170, abs=2)
    vehicle.command((2, -1, 2.5), heading=DISABLE, quat=ABSOLUTE, quat_yaw=170)
    vehicle.fly(1.5)
    assert vehicle.yaw_deg == pytest.approx(170, abs=2) and vehicle.logged("pilot", "takeovers") == (ACTOR, 0)


def circle(vehicle, duration_s, each_ms=lambda ms: None):
    """1 m across at 1 m/s, at the high-level commander's 100 Hz. Gives the RMSE after the first 4 s."""

    def steer(ms):
        each_ms(ms)
        if ms % 10 == 0:
            cosine, sine = math.cos(ms / 500), math.sin(ms / 500)
            vehicle.command((sine / 2, (1 - cosine) / 2, 1.5), (cosine, sine, 0), (-2 * sine, 2 * cosine, 0))

    vehicle.fly(duration_s, steer)
    angles = np.arange(1, duration_s * 1000 + 1) / 500
    wanted = np.stack([np.sin(angles) / 2, (1 - np.cos(angles)) / 2, np.full_like(angles, 1.5)], axis=1)
    return np.sqrt(((vehicle.track[-len(wanted) :] - wanted)[4000:] ** 2).sum(axis=1).mean())


def test_a_trajectory_s_velocity_and_acceleration_are_fed_forward(build):
    vehicle = Crazyflie(build())
    assert circle(vehicle, 7) < 0.03 and vehicle.logged("pilot", "takeovers") == (ACTOR, 0)


@pytest.mark.parametrize("acceleration", [(0, 0, 9.81), (0, 0, -9.81), (3, -3, 0)], ids=["up", "down", "level"])
def test_an_acceleration_that_the_positions_belie_does_not_carry_the_vehicle_away(build, acceleration):
    """A program may add gravity to it. The stock PID ignores it, so the mistake would first show on engaging."""
    vehicle = Crazyflie(build())
    vehicle.fly(4, lambda ms: ms % 10 or vehicle.command(acceleration=acceleration))
    assert abs(np.array(vehicle.track) - (0, 0, 1.5)).max() < 0.4 and vehicle.logged("ended") == (0,)


def test_a_trajectory_that_stops_coming_is_brought_to_rest(build):
    vehicle = Crazyflie(build())
    vehicle.command(velocity=(1, 0, 0), yaw_rate=40)
    assert vehicle.fly(3) == pytest.approx((0.25, 0, 1.5), abs=0.03) and vehicle.yaw_deg == pytest.approx(10, abs=2)


def test_velocities_and_a_yaw_rate_are_followed_and_the_stock_pid_keeps_the_new_heading(build):
    vehicle = Crazyflie(build())
    vehicle.command(velocity=(0.5, 0, 0.2), level=VELOCITY, height=VELOCITY, heading=VELOCITY, yaw_rate=45)
    start = vehicle.fly(1)
    assert vehicle.fly(1) - start == pytest.approx((0.5, 0, 0.2), abs=0.04)
    vehicle.command(velocity=(0.5, 0, 0), level=VELOCITY, heading=VELOCITY, in_body=True)
    start = vehicle.fly(3)
    assert vehicle.fly(1) - start == pytest.approx((0, 0.5, 0), abs=0.04) and start[2] == pytest.approx(1.5, abs=0.03)
    vehicle["param_engage"].value = 0
    vehicle.fly(0.001)
    assert vehicle.logged("pilot", "ended") == (STOCK, SWITCHED_OFF)
    assert ctypes.c_float.in_dll(vehicle.firmware, "stock_yaw_deg").value == pytest.approx(90, abs=2)


@pytest.mark.parametrize(
    ("setpoint", "within_s", "ending", "words"),
    [
        ({"level": DISABLE, "height": DISABLE, "heading": DISABLE}, 0.001, OTHER_MODE, "no position or velocity"),
        ({"level": DISABLE}, 0.001, OTHER_MODE, "no position or velocity"),
        ({"position": (math.nan, 0, 1.5)}, 0.002, OTHER_MODE, "no position or velocity"),
        ({"heading": VELOCITY, "yaw_rate": 200}, 0.001, TURN_TOO_FAST, "the yaw rate is too high"),
        ({"position": (0, 0, 0)}, 1.4, TOO_LOW, "too low"),
    ],
    ids=["stop", "level out", "not finite", "fast turn", "landing"],
)
def test_the_stock_pid_takes_what_the_law_cannot_follow_for_good(build, capfd, setpoint, within_s, ending, words):
    vehicle = Crazyflie(build())
    vehicle.fly(0.1)
    vehicle.command(**setpoint)
    assert vehicle.fly(within_s)[2] > 0.5 and vehicle.logged("pilot", "ended") == (STOCK, ending)
    vehicle.command()
    vehicle.fly(0.01)
    assert vehicle.logged("pilot") == (STOCK,) and capfd.readouterr().out.count(f"FLIGHTRT: Stock PID: {words}") == 1


def test_it_logs_why_each_pid_took_over(build, capfd):
    vehicle = Crazyflie(build())
    vehicle.fly(0.5)
    vehicle.plant.body.data.qvel[0] = 2.5
    vehicle.fly(0.1)
    assert vehicle.logged("pilot", "cause", "takeovers") == (FALLBACK, Fault.DISTANCE, 1)
    vehicle.fly(4)
    assert vehicle.logged("pilot", "cause", "ended") == (ACTOR, Fault.DISTANCE, 0)
    vehicle.fly(0.11, lambda ms: setattr(vehicle.plant.state.translation.position_w, "x", math.nan))
    assert vehicle.logged("pilot", "ended", "abort") == (STOCK, GAVE_UP, Abort.STALE_STATE)
    lines = f"FLIGHTRT: Fallback PID: {Fault.DISTANCE}", f"FLIGHTRT: Stock PID: {Abort.STALE_STATE}"
    assert tuple(capfd.readouterr().out.splitlines()) == lines
