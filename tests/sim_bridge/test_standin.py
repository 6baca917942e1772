"""The stand-in does the surprising things that the real autopilots were seen to do."""

import math
import os
import struct
from contextlib import closing

import pytest

from flightrt.control.timing import MILLISECOND
from flightrt.firmware_interface.mavlink import ardupilot, messages, px4
from flightrt.firmware_interface.mavlink.connection import connect
from flightrt.firmware_interface.mavlink.session import Order, Session
from flightrt.firmware_interface.transport import Address, open_transport
from flightrt.sim_bridge.scenario import Wind
from flightrt.sim_bridge.standin.wires import Pty
from tests.rehearsing import Bench

ARM, DISARM = Order(400, (1,)), Order(400, (0,))


@pytest.fixture
def rig(request):
    with Bench(request.param, wind=Wind.NONE) as bench:
        bench.session = Session(bench.transport, bench)
        connect(bench.session, Address.parse(bench.wire.link))
        yield bench


def on(*kinds):
    return pytest.mark.parametrize("rig", kinds, indirect=True)


def stream(rig, seconds, thrust, roll_rate=0.0, mask=128):
    fields = {"thrust": thrust, "body_roll_rate": roll_rate, "type_mask": mask, "q0": 1.0}
    rig.session.pause(seconds, lambda: rig.session.tell(messages.SET_ATTITUDE_TARGET, **fields))


def engage(rig, thrust):
    rig.take_off(3)
    stream(rig, 0.5, thrust)
    assert rig.session.command(rig.profile.set_mode(rig.profile.ours)) == 0


@on("px4", "ardupilot")
def test_refusals_have_each_autopilot_s_own_code(rig):
    code = 1 if rig.profile.name == "PX4" else 4
    assert (rig.session.command(ARM), rig.session.command(Order(31010, ()))) == (code, 3)
    assert rig.take_off().session.command(DISARM) == code


@on("px4")
def test_px4_refuses_offboard_without_a_stream_and_returns_to_it_by_itself(rig):
    assert rig.take_off().session.command(rig.profile.set_mode(px4.OFFBOARD)) == 1
    stream(rig, 0.1, 0.757)
    assert rig.session.command(rig.profile.set_mode(px4.OFFBOARD)) == 0
    stream(rig, 0.1, 0.757, 0.5)
    rig.run(0.95)
    assert rig.autopilot.mode == px4.OFFBOARD and rig.body.vehicle.max_tilt_deg > 25
    rig.run(0.2)
    stream(rig, 0.11, 0.757)
    assert rig.modes[-3:] == [px4.OFFBOARD, px4.RETURN, px4.OFFBOARD]


@on("px4")
def test_px4_drops_some_masks_and_stops_its_motors_on_nan(rig):
    engage(rig, 0.757)
    for mask in (129, 192):
        stream(rig, 0.2, 0.0, mask=mask)
    assert rig.body.height_m > 2.9
    stream(rig, 0.4, math.nan)
    assert rig.body.state.translation.velocity_w.z < -3


@on("px4")
def test_px4_takes_an_integer_s_bits(rig):
    rig.session.tell(messages.PARAM_SET, param_id=b"COM_OBL_RC_ACT", param_value=4.0, param_type=6)
    rig.session.pause(0.02)
    assert struct.unpack("<i", rig.session.vehicle.parameters["COM_OBL_RC_ACT"][0]) == (1082130432,)


@on("px4", "ardupilot")
def test_a_rate_that_is_too_high_is_thinned_by_px4_and_denied_by_ardupilot(rig):
    rig.session.pause(2.1)
    position, is_px4 = rig.session.vehicle.receiver.position, rig.profile.name == "PX4"
    assert rig.session.command(Order(511, (32, 2000))) == (0 if is_px4 else 2)
    before = position.count
    rig.session.pause(1)
    assert position.count - before == pytest.approx(100 if is_px4 else 0, abs=4)


@on("ardupilot")
def test_ardupilot_reads_thrust_as_a_climb_rate_by_default(rig):
    engage(rig, 0.5)
    stream(rig, 2, 0.374)
    assert rig.body.state.translation.velocity_w.z == pytest.approx(-0.37, abs=0.02)


@on("ardupilot")
def test_ardupilot_boosts_with_tilt_and_after_its_time_out_levels_and_drifts_in_guided(rig):
    rig.autopilot.parameters |= {"GUID_OPTIONS": 8, "GUID_TIMEOUT": 0.1}
    hover = rig.autopilot.parameters["MOT_THST_HOVER"]
    engage(rig, hover)
    stream(rig, 0.6, hover, 1.0)
    assert rig.body.share_asked * rig.body.uprightness == pytest.approx(1 / 1.743, rel=0.05)
    rig.run(5)
    velocity = rig.body.state.translation.velocity_w
    assert rig.autopilot.mode == ardupilot.GUIDED and rig.body.uprightness > 0.999
    assert math.hypot(velocity.x, velocity.y) > 1.5


@on("ardupilot")
def test_ardupilot_s_loiter_descends_with_the_stick_low(rig):
    rig.take_off(5).switch_to(ardupilot.LOITER)
    rig.run(1.2)
    assert rig.body.state.translation.velocity_w.z == pytest.approx(-2.5, abs=0.1)


@on("px4", "ardupilot")
def test_idle_on_the_ground_it_disarms(rig):
    rig.session.pause(2.1)
    assert rig.session.command(ARM) == 0
    rig.run(10.1)
    assert not rig.autopilot.armed


def test_a_pty_gives_the_same_packets_however_the_kernel_splits_them(monkeypatch):
    with closing(Pty(100_000)) as wire, closing(open_transport(wire.link)) as transport:
        read, sent = os.read, bytes(range(25))
        monkeypatch.setattr(os, "read", lambda descriptor, count: read(descriptor, min(count, 3)))
        transport.send(sent)
        packets = [wire.exchange(step * MILLISECOND, []) for step in range(5)]
    assert packets == [[], [sent[:10]], [sent[10:20]], [sent[20:]], []]
