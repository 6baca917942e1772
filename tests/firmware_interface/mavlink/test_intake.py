"""The native way in, over real sockets, against the general one in Python."""

import select
import socket
from contextlib import ExitStack, closing
from unittest import mock

import numpy as np
import pytest

from flightrt.control.timing import MILLISECOND
from flightrt.firmware_interface.mavlink import messages
from flightrt.firmware_interface.mavlink.framing import Writer
from flightrt.firmware_interface.mavlink.session import Session, Turns
from flightrt.firmware_interface.mavlink.signing import Signer
from flightrt.firmware_interface.transport import open_transport
from flightrt.runtime.clock import VirtualClock
from tests.rehearsing import free_port

KEY = bytes(range(32))
ATTITUDE, POSITION = messages.ATTITUDE_QUATERNION, messages.LOCAL_POSITION_NED


class Wire:
    """A session that has met its vehicle, and two sockets that can send to it."""

    def __init__(self, stack, host, key):
        port, family = free_port(), socket.AF_INET6 if ":" in host else socket.AF_INET
        self.transport = stack.enter_context(closing(open_transport(f"udpin:{host}:{port}")))
        self.session, self.writer = Session(self.transport, VirtualClock(), key), Writer(1, 1, key and Signer(key))
        self.peers = [stack.enter_context(socket.socket(family, socket.SOCK_DGRAM)) for _ in range(2)]
        for peer in self.peers:
            peer.connect((host, port))
            peer.settimeout(5)
        self.beat = self.writer.frame(messages.HEARTBEAT.id, messages.HEARTBEAT.encode(type=2, autopilot=12))
        self.give(self.beat)

    def give(self, datagram, now_ns=0, peer=0):
        self.peers[peer].send(datagram)
        assert select.select([self.transport], [], [], 5)[0]
        self.session.poll(now_ns)

    def position(self, stamp_ms, writer=None):
        return (writer or self.writer).frame(POSITION.id, POSITION.encode(time_boot_ms=stamp_ms, x=1))


@pytest.fixture
def wire():
    with ExitStack() as stack:
        yield lambda host="127.0.0.1", key=None: Wire(stack, host, key)


def knowledge(vehicle):
    receiver = vehicle.receiver
    return bytes(receiver.state), bytes(receiver.alignment), vehicle.heard_ns, vehicle.counts


def test_any_datagrams_leave_what_the_reader_would(wire):
    native, plain, random = wire(), Session(None, None), np.random.default_rng(0)
    plain.vehicle.take(*plain.reader.frames(native.beat), 0)
    writers = [native.writer] * 12 + [Writer(2, 1), Writer(1, 2), Writer(1, 1, Signer(KEY))]
    with mock.patch.object(native.session.reader, "frames", wraps=native.session.reader.frames) as slow:
        for tick in range(1, 1500):
            message = (ATTITUDE, POSITION, messages.SCALED_IMU)[random.choice(3, p=(0.45, 0.45, 0.1))]
            stamp_ms = (2 * tick - 1000 + int(random.integers(-3, 3))) % 2**32
            payload = stamp_ms.to_bytes(4, "little") + random.normal(0, 0.5, 14).astype("<f4").tobytes()
            data = bytearray(writers[random.integers(15)].frame(message.id, payload[: random.integers(1, 60)]))
            match random.integers(16):
                case 0:
                    data[random.integers(len(data))] ^= 1 << random.integers(8)
                case 1:
                    del data[random.integers(1, len(data)) :]
                case 2:
                    data += native.position(stamp_ms)
            native.give(data, now_ns := 2 * tick * MILLISECOND)
            for frame in plain.reader.frames(bytes(data)):
                plain.vehicle.take(frame, now_ns)
            plain.vehicle.receiver.refresh(now_ns)
            assert knowledge(native.session.vehicle) == knowledge(plain.vehicle)
    assert 400 < slow.call_count < 900


@pytest.mark.parametrize("host", ["127.0.0.1", pytest.param("::1", id="ipv6")])
def test_replies_follow_the_vehicle_to_a_new_address_and_never_a_stranger(wire, host):
    try:
        socket.create_server((host, 0), family=socket.AF_INET6 if ":" in host else socket.AF_INET).close()
    except OSError:
        pytest.skip(f"this computer has no {host}")
    link = wire(host)
    for stamp_ms, (sender, system, receiver) in enumerate([(0, 1, 0), (0, 1, 0), (1, 2, 0), (1, 1, 1), (0, 1, 0)], 1):
        link.give(link.position(stamp_ms, Writer(system, 1)), peer=sender)
        assert link.transport.send(reply := bytes([stamp_ms])) and link.peers[receiver].recv(9) == reply


def test_a_signed_link_takes_no_unsigned_sample(wire):
    link = wire(key=KEY)
    for stamp_ms in range(1, 7):
        link.give(link.position(stamp_ms, None if stamp_ms < 4 else Writer(1, 1)))
    assert (link.session.vehicle.receiver.position.count, link.session.reader.rejected) == (3, 3)


def test_a_flood_ends_a_poll_and_nothing_is_read_out_of_turn(wire):
    link, turns = wire(), Turns()
    session, position = link.session, link.session.vehicle.receiver.position
    link.give(link.position(1))
    session._gate.most_reads = 3
    for stamp_ms in range(2, 9):
        link.peers[0].send(link.position(stamp_ms))
    link.give(link.position(9))
    assert position.count == 4
    session.share(turns, lambda: None)
    turns.count += 1
    session._drain()
    assert position.count == 4
