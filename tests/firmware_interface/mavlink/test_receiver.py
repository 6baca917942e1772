import math

import numpy as np
import pytest

from flightrt.control.timing import MILLISECOND
from flightrt.firmware_interface.mavlink import messages
from flightrt.firmware_interface.mavlink.receiver import StateReceiver
from flightrt.firmware_interface.mavlink.telemetry import Telemetry
from flightrt.tracing.records import load
from flightrt.vehicle.state import State


def give(receiver, now_ms, stamp_ms=None, position=None, velocity=(0, 0, 0), yaw=None, rates=(0, 0, 0)):
    stamp_ms = now_ms if stamp_ms is None else stamp_ms
    if position is not None:
        payload = messages.LOCAL_POSITION_NED.layout.pack(stamp_ms, *position, *velocity)
        receiver.position.take(payload.rstrip(b"\0"), now_ms * MILLISECOND)
    if yaw is not None:
        values = math.cos(yaw / 2), 0, 0, math.sin(yaw / 2), *rates, 0, 0, 0, 0
        receiver.attitude.take(messages.ATTITUDE_QUATERNION.layout.pack(stamp_ms, *values), now_ms * MILLISECOND)
    receiver.refresh(now_ms * MILLISECOND)
    return load(receiver.state, State())


def test_ned_facing_east_is_enu_with_no_yaw():
    state = give(StateReceiver(), 1, position=(1, 2, -3), velocity=(4, 5, 6), yaw=math.pi / 2, rates=(1, 2, 3))
    assert (list(state.translation.position_w), list(state.translation.velocity_w)) == ([2, 1, 3], [5, 4, -6])
    np.testing.assert_allclose(
        [*state.rotation.attitude.euler(), *state.rotation.rates_b], [0, 0, 0, 1, -2, -3], atol=1e-6
    )


def test_only_the_newest_sample_counts_and_each_half_has_its_own_age():
    receiver = StateReceiver()
    give(receiver, 100, position=(0, 0, 0), yaw=0)
    give(receiver, 108, position=(0.02, 0, 0))
    give(receiver, 109, 104, position=(0.01, 0, 0))
    state = give(receiver, 111, 108, position=(0.03, 0, 0))
    assert (state.translation.position_w.y, state.translation.age_s, state.rotation.age_s) == pytest.approx(
        (0.02, 0.003, 0.011)
    )


def test_a_link_that_falls_behind_shows_as_age_but_a_slow_clock_does_not():
    for pace, is_stale in ((0.7, True), (0.999, False)):
        receiver = StateReceiver()
        for now_ms in range(4, 1000, 4):
            state = give(receiver, now_ms, round(now_ms * pace), position=(0, 0, 0))
        assert state.translation.age_s > 0.25 if is_stale else state.translation.age_s < 0.002


def test_echoes_show_that_a_slow_clock_is_no_backlog():
    vehicle = Telemetry()
    for now_ms in range(4, 1000, 4):
        if now_ms % 48 == 0:
            vehicle.probes.append(sent_ns := (now_ms - 4) * MILLISECOND)
            vehicle._timesync(messages.TIMESYNC.encode(tc1=1, ts1=sent_ns), 0)
        assert give(vehicle.receiver, now_ms, round(now_ms * 0.6), position=(0, 0, 0)).translation.age_s < 0.03


def test_the_stamp_may_wrap_but_a_reboot_gives_no_new_state():
    receiver = StateReceiver()
    give(receiver, 0, 2**32 - 2, position=(0, 0, 0))
    assert give(receiver, 4, 2, position=(0, 0, 0)).translation.age_s == 0
    give(receiver, 60_000, 60_000, position=(0, 0, 0))
    assert give(receiver, 61_000, 500, position=(0, 0, 0)).translation.age_s == 1


def test_jumps_of_position_and_heading_are_counted_and_leave_the_state_continuous():
    receiver = StateReceiver()
    before = give(receiver, 4, position=(10, 20, -3), yaw=0.3)
    give(receiver, 8, position=(13, 20, -4), yaw=0.3)
    after = give(receiver, 12, position=(13, 20, -4), yaw=0.8)
    assert receiver.jumps == 2
    np.testing.assert_allclose(list(after.translation.position_w), list(before.translation.position_w), atol=1e-5)
    np.testing.assert_allclose(list(after.rotation.attitude), list(before.rotation.attitude), atol=1e-6)
    forward = give(receiver, 16, position=(13, 20, -4), velocity=(math.cos(0.8), math.sin(0.8), 0), yaw=0.8)
    np.testing.assert_allclose(
        list(forward.rotation.attitude.unrotate(forward.translation.velocity_w)), [1, 0, 0], atol=1e-6
    )


def test_hard_flying_is_no_jump():
    receiver = StateReceiver()
    for now_ms in range(8, 1000, 8):
        t = now_ms / 1000
        give(receiver, now_ms, position=(10 * t * t, 0, 0), velocity=(20 * t, 0, 0), yaw=8 * t, rates=(0, 0, 8))
    assert receiver.jumps == 0


def test_a_nan_reaches_the_law_as_missing_and_poisons_nothing():
    receiver = StateReceiver()
    good = give(receiver, 4, position=(1, 2, 3), yaw=1)
    assert math.isnan(give(receiver, 8, position=(math.nan, 2, 3), yaw=math.nan).translation.position_w.y)
    assert repr(give(receiver, 12, position=(1, 2, 3), yaw=1)) == repr(good) and receiver.jumps == 0


def test_an_overtaken_report_is_no_change_of_mode():
    vehicle = Telemetry()
    for sequence, mode in ((250, 17), (20, 4), (255, 17)):
        vehicle.take((0, 1, 1, sequence, messages.HEARTBEAT.encode(custom_mode=mode, autopilot=3, type=2)), 10**9)
    assert vehicle.mode == 4


def test_only_the_next_piece_of_the_same_text_is_joined_on():
    vehicle = Telemetry()
    for number, piece, text in [(1, 0, b"a"), (1, 1, b"b"), (2, 1, b"c"), (2, 3, b"d"), *[(3, 1, b"e")] * 3]:
        vehicle._text(messages.STATUSTEXT.encode(text=text, id=number, chunk_seq=piece), 0)
    assert list(vehicle.texts) == ["ab", "c", "d", "e", "e", "e"]
