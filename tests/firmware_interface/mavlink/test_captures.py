"""Recorded flights of the real autopilots, through the link's own reader."""

import math

import numpy as np
import pytest

from flightrt.control.timing import SECOND
from flightrt.firmware_interface.mavlink.connection import AUTOPILOTS, profile_of
from flightrt.firmware_interface.mavlink.framing import Reader
from flightrt.firmware_interface.mavlink.parameters import Parameters
from flightrt.firmware_interface.mavlink.releases import find_release
from flightrt.firmware_interface.mavlink.session import Session
from flightrt.runtime.clock import VirtualClock
from tests.compiler.models import published

FLIGHTS = {
    "arducopter-4.6.2-guided-hover.tlog": {
        "name": "ArduCopter",
        "modes": [("Stabilize", False), ("Guided", False), ("Guided", True), ("Land", True), ("Land", False)],
        "refusals": [(8.0, 400, 4), (8.2, 511, 2), (8.2, 511, 2), (56.7, 400, 4), (56.7, 31010, 3), (56.7, 176, 4)],
        "hover_s": (53, 56),
        "parameter": ("GUID_OPTIONS", 8),
    },
    "px4-1.18beta-offboard-hover.tlog": {
        "name": "PX4",
        "modes": [("Hold", False), ("Offboard", False), ("Offboard", True), ("Land", True), ("Offboard", False)],
        "refusals": [(5.4, 400, 1), (17.4, 400, 1), (17.4, 31010, 3)],
        "hover_s": (14, 17),
        "parameter": ("COM_OBL_RC_ACT", 5),
    },
}


def profile_for(vehicle):
    return profile_of(find_release(AUTOPILOTS[vehicle.autopilot]))


def records(name):
    data, start = (published("").parent / "captures" / name).read_bytes(), 0
    first_us = int.from_bytes(data[:8])
    while start < len(data):
        end = start + 8 + 12 + data[start + 9]
        yield (int.from_bytes(data[start : start + 8]) - first_us) * 1000, data[start + 8 : end]
        start = end


@pytest.mark.parametrize("name", FLIGHTS)
def test_the_known_modes_refusals_and_hover_come_out(name):
    known, session = FLIGHTS[name], Session(None, VirtualClock())
    vehicle, modes, refusals, hover, texts = session.vehicle, [], [], [], set()
    for now_ns, data in records(name):
        for frame in session.reader.frames(data):
            vehicle.take(frame, now_ns)
        vehicle.receiver.refresh(now_ns)
        if vehicle.system > 0 and modes[-1:] != [mode := (profile_for(vehicle).mode_name(vehicle.mode), vehicle.armed)]:
            modes.append(mode)
        refusals += [(round(now_ns / SECOND, 1), ack.command, ack.result) for ack in vehicle.acks if ack.result]
        vehicle.acks.clear()
        texts.update(vehicle.texts)
        if known["hover_s"][0] < now_ns / SECOND < known["hover_s"][1]:
            state = vehicle.receiver.state
            attitude, velocity = state.rotation.attitude, state.translation.velocity_w
            speed = math.hypot(velocity.x, velocity.y, velocity.z)
            hover.append(
                (state.translation.position_w.z, speed, math.hypot(attitude.x, attitude.y), vehicle.receiver.age_s)
            )
            assert vehicle.is_airborne

    profile = profile_for(vehicle)
    assert (profile.name, vehicle.system, vehicle.component) == (known["name"], 1, 1)
    assert [mode for mode in modes if mode != ("Land", False) or profile.name != "PX4"] == known["modes"]
    assert refusals == known["refusals"]
    height, speed, lean, age = np.array(hover).T
    assert np.abs(height - 3).max() < 0.3 and speed.max() < 0.4 and lean.max() < 0.05 and age.max() < 0.05
    assert Parameters(session, profile.integers_as_bits)._decode(known["parameter"][0]).value == known["parameter"][1]
    assert profile.name == "PX4" or "Requested rate for message ID 31 too fast. Increase SCHED_LOOP_RATE" in texts


@pytest.mark.parametrize("name", FLIGHTS)
def test_as_one_stream_of_bytes_no_known_frame_is_lost(name):
    frames = [data for _, data in records(name)]
    assert Reader().frames(b"boot text\xfd\n" + b"".join(frames)) == [
        f for data in frames for f in Reader().frames(data)
    ]
