"""Our frames against pymavlink's."""

import hashlib
import math
from itertools import pairwise

import numpy as np
import pytest
from pymavlink.dialects.v20 import all as mavlink

from flightrt.firmware_interface.mavlink import messages
from flightrt.firmware_interface.mavlink.framing import Reader, Writer
from flightrt.firmware_interface.mavlink.profile import MotorMap, ThrustMap
from flightrt.firmware_interface.mavlink.session import Session
from flightrt.firmware_interface.mavlink.setpoints import Setpoints
from flightrt.firmware_interface.mavlink.signing import Signer, read_key
from flightrt.tracing.records import allocate
from flightrt.vehicle.geometry import Vec3
from flightrt.vehicle.state import Command

KEY = bytes(range(32))


def theirs(key=None):
    mav = mavlink.MAVLink(None, 7, 9)
    mav.signing.secret_key, mav.signing.sign_outgoing = key, bool(key)
    mav.signing.timestamp = Signer(KEY)._now() if key else 0
    return mav


def positions(mav, count):
    return [bytes(mav.local_position_ned_encode(n, n, -253.0, 0, 0, 0, 0).pack(mav)) for n in range(count)]


def stamps(frames):
    return [messages.LOCAL_POSITION_NED.decode(frame[4]).time_boot_ms for frame in frames]


@pytest.mark.parametrize("key", [None, KEY])
def test_we_write_what_pymavlink_reads(key):
    writer, mav = Writer(3, 191, key and Signer(key)), theirs(key)
    for sequence in range(300):
        payload = messages.COMMAND_LONG.encode(command=176, param2=sequence, target_system=1)
        (message,) = mav.parse_buffer(writer.frame(messages.COMMAND_LONG.id, payload))
        assert (message.command, message.param2, message.get_seq()) == (176, sequence, sequence % 256)
        assert (message.get_srcSystem(), message.get_srcComponent(), message.get_signed()) == (3, 191, bool(key))


@pytest.mark.parametrize("seed", range(5))
def test_every_intact_frame_is_found_among_noise_and_damage_however_the_bytes_are_split(seed):
    random, stream, intact = np.random.default_rng(seed), b"", []
    for stamp, frame in enumerate(positions(theirs(), 400)):
        match random.integers(6):
            case 0:
                stream += frame[: random.integers(1, len(frame) - 2)]
                continue
            case 1:
                place = random.integers(len(frame))
                stream += frame[:place] + bytes([frame[place] ^ 0x10]) + frame[place + 1 :]
                continue
            case 2:
                stream += random.choice([0xFD, 0xFD, 0, 0, 0, 1, 32, 200], 20).astype(np.uint8).tobytes()
        stream += frame
        intact.append(stamp)
    cuts, reader = [0, *sorted(random.integers(0, len(stream), 500)), len(stream)], Reader()
    assert stamps(frame for a, b in pairwise(cuts) for frame in reader.frames(stream[a:b])) == intact


def test_noise_that_looks_like_a_long_frame_delays_nothing():
    assert stamps(Reader().frames(bytes([0xFD, 255, *[0] * 8]) + positions(theirs(), 2)[1])) == [1]


def test_noise_alone_gives_nothing_and_is_not_kept():
    random, reader = np.random.default_rng(0), Reader()
    for _ in range(300):
        assert reader.frames(random.bytes(1000)) == [] and len(reader._rest) <= 280


def test_with_a_key_unsigned_forged_and_replayed_frames_are_dropped():
    reader, good = Reader(Signer(KEY)), positions(theirs(KEY), 3)
    assert stamps(reader.frames(good[0] + good[0] + good[2] + good[1])) == [0, 2]
    assert reader.frames(positions(theirs(), 1)[0] + positions(theirs(bytes(32)), 9)[8]) == []
    assert reader.rejected == 4
    old = theirs(KEY)
    old.signing.timestamp -= 61 * 100_000
    assert Reader(Signer(KEY)).frames(positions(old, 1)[0]) == []


@pytest.mark.parametrize(
    ("content", "key"),
    [
        (KEY.hex().encode() + b"\r\n", KEY),
        ("open sesame\n".encode("utf-8-sig"), hashlib.sha256(b"open sesame").digest()),
    ],
)
def test_a_key_file_holds_the_key_or_its_passphrase(tmp_path, content, key):
    (tmp_path / "key").write_bytes(content)
    assert read_key(tmp_path / "key") == key


@pytest.mark.parametrize("bad", [math.nan, math.inf, -math.inf, 1e30])
@pytest.mark.parametrize("index", range(4))
def test_a_setpoint_is_checked_just_before_it_is_packed(bad, index):
    session, values = Session(None, None), [bad if n == index else 1.0 for n in range(4)]
    session.vehicle.system = session.vehicle.component = 1
    setpoints = Setpoints(session, allocate(Command(values[0], Vec3(*values[1:]))))
    setpoints.aim(ThrustMap(MotorMap(0.65, 0.15, 0.95), 1.0, 20.0))
    if (index, bad) == (0, 1e30):
        assert theirs().decode(bytearray(setpoints.frame(0))).thrust == pytest.approx(1)
    else:
        with pytest.raises(ValueError, match="out of range"):
            setpoints.send(0)


@pytest.mark.parametrize("key", [None, KEY])
def test_setpoints_are_read_by_pymavlink_and_numbered_with_our_other_frames(key):
    session, mav = Session(None, None, key), theirs(key)
    session.vehicle.system, session.vehicle.component, session.writer.system = 3, 1, 3
    setpoints = Setpoints(session, allocate(Command(9.0, Vec3(1, 2, 3))))
    setpoints.aim(ThrustMap(MotorMap(0.0), 1.0, 20.0))
    for n in range(150):
        frames = setpoints.frame((2**32 - 9 + n) * 10**6) + session.writer.frame(messages.HEARTBEAT.id, b"")
        sent, beat = mav.parse_buffer(frames)
        assert (sent.get_seq(), beat.get_seq(), sent.time_boot_ms) == (2 * n % 256, (2 * n + 1) % 256, (n - 9) % 2**32)
        assert (sent.get_srcSystem(), sent.get_srcComponent(), sent.get_signed()) == (3, 191, bool(key))
        assert (sent.target_system, sent.target_component, sent.type_mask) == (3, 1, 128)
        assert (sent.body_roll_rate, sent.body_pitch_rate, sent.body_yaw_rate) == (1, -2, -3)
