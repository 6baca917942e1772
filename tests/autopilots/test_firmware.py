"""examples/px4_task.cpp inside the real PX4, on stock gains and realistic sensors.

FLIGHTRT_PX4_WITH_TASK gives the path of a SITL program that has the example, around a policy for the x500.
"""

import os
import shlex
import time
from functools import partial
from pathlib import Path

import numpy as np
import pytest
from pymavlink.dialects.v20 import ardupilotmega as mavlink

VARIABLE = "FLIGHTRT_PX4_WITH_TASK"
OFFBOARD, HOLD = 6 << 16, 4 << 16 | 3 << 24

pytestmark = pytest.mark.parametrize("autopilot", ["px4"])


@pytest.fixture
def launch_with_task(request, autopilot, monkeypatch):
    if not os.environ.get(VARIABLE):
        pytest.skip(f"set {VARIABLE} to the path of a SITL program that has the example")
    monkeypatch.setenv("FLIGHTRT_PX4", os.environ[VARIABLE])
    failsafe = {"COM_OF_LOSS_T": 0.2, "COM_OBL_RC_ACT": 5}
    return partial(request.getfixturevalue("launch"), realistic=True, parameters=failsafe)


def console(sitl, module, *words):
    """The status of one command in PX4's shell, whose socket is in the folder that the autopilot has for /tmp."""
    client = Path(os.environ[VARIABLE]).resolve().with_name(f"px4-{module}")
    line = f"mount --bind . /tmp && {shlex.join([str(client), *words])}"
    return sitl.run("unshare", "--mount", "sh", "-c", line, timeout=20).returncode


def engage(sitl):
    pilot = sitl.pilot()
    assert console(sitl, "flightrt", "start") == 0
    pilot.take_off()
    pilot.insist(mavlink.MAV_CMD_DO_SET_MODE, 1, OFFBOARD >> 16)
    return pilot


def estimates(pilot, duration_s):
    messages = [pilot.wait("LOCAL_POSITION_NED")]
    while messages[-1].time_boot_ms - messages[0].time_boot_ms < 1000 * duration_s:
        messages.append(pilot.wait("LOCAL_POSITION_NED"))
    return np.array([(message.x, message.y, message.z) for message in messages])


def truth(sitl, since_s, until_s):
    """Positions, tilts in degrees, and the motors' total variation a second."""
    rows = np.genfromtxt(sitl.truth.read_text().splitlines()[:-1], delimiter=",", names=True)
    rows = rows[(rows["unix_s"] >= since_s) & (rows["unix_s"] <= until_s)]
    tilts_deg = np.degrees(2 * np.arcsin(np.hypot(rows["attitude_x"], rows["attitude_y"])))
    variation = np.mean([abs(np.diff(rows[f"rotor_{n}"])).sum() for n in range(1, 5)]) / np.ptp(rows["time_s"])
    return np.stack([rows[axis] for axis in "xyz"], axis=1), tilts_deg, variation


def rms(offsets):
    return np.sqrt((offsets**2).sum(axis=1).mean())


@pytest.mark.parametrize("seed", range(6))
def test_it_holds_position_in_wind_and_hands_back(launch_with_task, seed):
    """On even seeds the pilot changes mode, and on odd ones the task asks for Hold."""
    sitl = launch_with_task(wind="composite", seed=seed)
    pilot = engage(sitl)
    target = estimates(pilot, 5)[0]
    began_s, held = time.time(), estimates(pilot, 30)
    assert pilot.wait("HEARTBEAT").custom_mode == OFFBOARD
    ended_s = left_s = time.time()
    if seed % 2:
        assert console(sitl, "flightrt", "stop") == 0
        while "Asking for Hold" not in sitl.log.read_text() and (left_s := time.time()) < ended_s + 10:
            estimates(pilot, 0.02)
    else:
        pilot.set_mode("hold")
    estimates(pilot, 5)
    (flown, _, variation), (after, tilts_deg, _) = truth(sitl, began_s, ended_s), truth(sitl, left_s, time.time())
    lost_m, drift_m = after[0, 2] - after[:, 2].min(), np.hypot(*(after - after[0]).T[:2]).max()
    print(
        f"seed {seed}: RMSE {rms(held - target):.3f} m, about the mean {rms(held - held.mean(axis=0)):.3f} m,",
        f"true {rms(flown - flown[0]):.2f} m, variation {variation:.1f} /s;",
        f"{left_s - ended_s:.1f} s later, tilt {tilts_deg.max():.0f} degrees,",
        f"lost {lost_m:.2f} m, drift {drift_m:.1f} m;",
        [line for line in sitl.log.read_text().splitlines() if "[flightrt]" in line],
    )
    assert rms(held - held.mean(axis=0)) < 0.08 and abs(held.mean(axis=0) - target).max() < 0.2
    assert pilot.wait("HEARTBEAT").custom_mode == HOLD and console(sitl, "flightrt", "status") != 0
    assert tilts_deg.max() < 60 and lost_m < 0.6 and "PX4 has the vehicle back" in sitl.log.read_text()


def test_with_no_position_hold_is_refused_and_the_failsafe_lands_it(launch_with_task):
    sitl = launch_with_task()
    pilot = engage(sitl)
    estimates(pilot, 2)
    began_s = time.time()
    assert console(sitl, "param", "set", "EKF2_GPS_CTRL", "0") == 0
    pilot.wait("HEARTBEAT", lambda m: m.custom_mode != OFFBOARD)
    pilot.wait("HEARTBEAT", lambda m: not m.base_mode & mavlink.MAV_MODE_FLAG_SAFETY_ARMED)
    assert "Asking for Hold: the position is not valid" in sitl.log.read_text()
    assert truth(sitl, began_s, time.time())[1].max() < 20


def test_it_does_not_offer_offboard_on_the_ground(launch_with_task):
    sitl = launch_with_task()
    pilot = sitl.pilot()
    assert console(sitl, "flightrt", "start") == 0
    pilot.set_mode("hold")
    pilot.insist(mavlink.MAV_CMD_COMPONENT_ARM_DISARM, 1)
    assert not pilot.command(mavlink.MAV_CMD_DO_SET_MODE, 1, OFFBOARD >> 16)
    assert console(sitl, "flightrt", "status") == 0
