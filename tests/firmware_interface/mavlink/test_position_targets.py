"""Position targets as pymavlink writes them."""

import math

import numpy as np
import pytest
from pymavlink.dialects.v10 import common as old
from pymavlink.dialects.v20 import all as mavlink

from flightrt.control.stream_request import StreamFault, pack_request
from flightrt.firmware_interface.mavlink.position_targets import TargetPort
from flightrt.tracing.records import store
from flightrt.vehicle.geometry import Quat
from tests.streams import Ideal

POSITION, VELOCITY, POSITION_AND_YAW = 0b110111111000, 0b110111000111, 0b100111111000
LOCAL, OFFSET, BODY, BODY_OFFSET = 1, 7, 8, 9
KEY = bytes(range(32))


def sender(key=None, dialect=mavlink):
    mav = dialect.MAVLink(None, 255)
    if key:
        mav.signing.secret_key, mav.signing.sign_outgoing, mav.signing.timestamp = key, True, 2**47
    return mav


def target(mask, position=(0, 0, 0), velocity=(0, 0, 0), yaw=0, yaw_rate=0, frame=LOCAL, system=1, mav=None):
    mav = mav or sender()
    fields = *position, *velocity, 0, 0, 0, yaw, yaw_rate
    return mav.set_position_target_local_ned_encode(0, system, 1, frame, mask, *fields).pack(mav)


def flown(datagram, seconds, repeats=True):
    """By a vehicle that starts at (5, 0, 0) and faces north."""
    ideal, request = Ideal(dt_s=0.02), TargetPort(None, None).read(datagram)[1]
    ideal.state.translation.position_w.x = 5
    store(ideal.state.rotation.attitude, Quat(math.sqrt(0.5), 0.0, 0.0, math.sqrt(0.5)))
    return ideal.run(seconds, lambda time_s: request if repeats or not time_s else None)[-1]


@pytest.mark.parametrize(("frame", "place_w"), [(LOCAL, (2, 1, 3)), (OFFSET, (7, 1, 3)), (BODY_OFFSET, (7, 1, 3))])
def test_a_position_is_north_east_and_down_and_a_yaw_is_clockwise(frame, place_w):
    last = flown(target(POSITION_AND_YAW, (1, 2, -3), yaw=1, frame=frame), 10, repeats=False)
    np.testing.assert_allclose([*last.position_w, last.heading_rad], [*place_w, math.pi / 2 - 1], atol=0.005)


def test_a_body_velocity_turns_with_the_heading():
    ideal = Ideal(dt_s=0.02)  # it faces east
    request = TargetPort(None, None).read(target(VELOCITY, velocity=(1, 0.5, 0.2), frame=BODY))[1]
    np.testing.assert_allclose(ideal.run(2, lambda _: request).velocity_w[-1], (1, -0.5, -0.2), atol=0.005)


def test_a_level_velocity_goes_with_a_height_and_a_yaw_rate_and_what_is_masked_may_be_anything():
    last = flown(target(0b010111100011, (math.nan, math.nan, -1), (1, 0, math.nan), math.nan, 0.2), 5)
    np.testing.assert_allclose([*last.velocity_w, last.position_w[2]], (0, 1, 0, 1), atol=0.005)
    assert last.heading_rad == pytest.approx(math.pi / 2 - 1, abs=0.03) and not last.fault


def test_mavlink_1_means_the_same():
    port, datagram = TargetPort(None, None), target(POSITION, (1, 2, -3), mav=sender(dialect=old))
    assert datagram[0] == 0xFE and port.read(datagram) == port.read(target(POSITION, (1, 2, -3)))


@pytest.mark.parametrize(
    "datagram", [target(POSITION, frame=0), target(0xFFF), target(0b110000111111), target(0b111000000000)]
)
def test_another_frame_an_empty_mask_an_acceleration_alone_and_a_force_are_unsupported(datagram):
    assert TargetPort(None, None).read(datagram) == (True, pack_request(fault=StreamFault.UNSUPPORTED))


@pytest.mark.parametrize(
    "datagram", [b"hello", b"\xfd", b"\xfe" * 300, target(POSITION)[:-1], target(POSITION)[:-2] + b"no"]
)
def test_garbage_is_a_fault(datagram):
    assert TargetPort(None, None).read(datagram) == (False, pack_request(fault=StreamFault.INVALID))


def test_other_messages_and_other_systems_targets_change_nothing():
    port, mav = TargetPort(None, 3), sender()
    assert port.read(mav.heartbeat_encode(6, 8, 0, 0, 0).pack(mav)) == port.read(target(POSITION)) == (True, None)
    assert all(port.read(target(POSITION, system=system))[1] for system in (0, 3))


def test_with_a_key_nothing_else_can_steer_or_even_stop_it():
    port, signed = TargetPort(KEY, None), target(POSITION, mav=sender(KEY))
    assert port.read(signed) == TargetPort(None, None).read(target(POSITION))
    others = target(POSITION), target(POSITION, mav=sender(dialect=old)), target(POSITION, mav=sender(b"k" * 32))
    assert {port.read(datagram) for datagram in (signed, b"garbage", *others)} == {(False, None)} and port.rejected == 5
