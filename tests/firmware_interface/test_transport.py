import errno
import json
import os
import pty
import select
import signal
import socket
import subprocess
import sys
from contextlib import closing

import onnx
import pytest

from flightrt.errors import InputError
from flightrt.firmware_interface.mavlink import connection
from flightrt.firmware_interface.transport import Address, open_transport
from flightrt.runtime.realtime import PLANT_PRIORITY
from tests.compiler.models import mlp
from tests.rehearsing import free_port


def received(transport):
    assert select.select([transport], [], [], 10)[0]
    return transport.receive()


def test_udpin_answers_the_autopilot_and_not_whoever_spoke_last():
    place = "127.0.0.1", free_port()
    with (
        closing(open_transport(f"udpin:{place[0]}:{place[1]}")) as transport,
        socket.socket(type=socket.SOCK_DGRAM) as autopilot,
        socket.socket(type=socket.SOCK_DGRAM) as other,
    ):
        assert not transport.send(b"nobody yet") and transport.receive() == b""
        autopilot.sendto(b"a", place)
        assert received(transport) == b"a"
        transport.keep_peer()
        other.sendto(b"b", place)
        assert received(transport) == b"b" and transport.send(b"c")
        autopilot.settimeout(10)
        assert autopilot.recv(9) == b"c"


def test_udpout_comes_from_the_same_port_on_every_run():
    with socket.socket(type=socket.SOCK_DGRAM) as autopilot:
        autopilot.bind(("127.0.0.1", 0))
        senders = set()
        for _ in range(2):
            with closing(open_transport(f"udpout:127.0.0.1:{autopilot.getsockname()[1]}")) as transport:
                transport.send(b"x")
                senders.add(autopilot.recvfrom(9)[1])
        assert len(senders) == 1


def test_tcp_comes_back_after_the_other_end_drops_it():
    with socket.create_server(("127.0.0.1", 0)) as server:
        server.settimeout(10)
        with closing(open_transport(f"tcp:127.0.0.1:{server.getsockname()[1]}")) as transport:
            server.accept()[0].close()
            assert not all(transport.send(b"x") for _ in range(100_000))
            transport.revive()
            with server.accept()[0] as again:
                assert transport.send(b"y") and again.recv(9) == b"y"


def test_a_serial_port_that_nobody_drains_never_blocks_and_tears_no_frame():
    ours, theirs = pty.openpty()
    with closing(open_transport(f"{os.ttyname(theirs)},921600")) as transport:
        frame, data = bytes(range(51)), b""
        sent = sum(transport.send(frame) for _ in range(10_000))
        while len(data) < sent * len(frame):
            data += os.read(ours, 4096)
            sent += (
                len(data) + 4096 > sent * len(frame)
                and sent < 10_000
                and bool(len(data) % 51)
                and transport.send(frame)
            )
        assert sent < 10_000 and data == frame * sent
        with pytest.raises(InputError, match="in use"):
            open_transport(f"{os.ttyname(theirs)},921600")
    os.close(ours)
    os.close(theirs)


def test_no_permission_names_the_group(monkeypatch):
    def refuse(*_):
        raise PermissionError(errno.EACCES, "Permission denied")

    monkeypatch.setattr(os, "open", refuse)
    with pytest.raises(InputError, match="dialout"):
        open_transport("/dev/ttyACM0,921600")


@pytest.mark.parametrize(
    ("text", "is_loopback"),
    [
        ("udpin:127.0.0.1:1", True),
        ("tcp:[::1]:1", True),
        ("udpout:localhost:1", True),
        ("udpin:0.0.0.0:1", False),
        ("/dev/x,1", False),
    ],
)
def test_only_loopback_addresses_count_as_loopback(text, is_loopback):
    assert Address.parse(text).is_loopback == is_loopback


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ("--link udp:127.0.0.1:14540", "udpin:HOST:PORT"),
        ("--link /dev/ttyACM0", "DEVICE,BAUD"),
        ("--link tcp:127.0.0.1:99999", "not understood"),
        ("--link ./absent,921600", "no such device"),
        ("--link rotors.onnx,921600", "serial port"),
        ("--link ./absent,57600", "68 Hz"),
        ("--link udpin:127.0.0.1:{busy}", "in use"),
        ("--link tcp:127.0.0.1:{free}", "autopilot is running"),
        ("--link udpin:127.0.0.1:{free}", "No autopilot's heartbeat"),
        ("--link udpin:127.0.0.1:{free} --engage", "needs --airframe"),
        ("--link udpin:127.0.0.1:{free} --arm --engage --airframe x500", "one of them"),
        ("--link udpin:127.0.0.1:{free} --arm --airframe x500 --height 0.5", "--height"),
        ("--link udpin:127.0.0.1:{free} --wind composite", "--wind belongs to the simulator"),
        ("--link udpin:127.0.0.1:{free} --lockstep", "--lockstep belongs to the simulator"),
        ("--link udpin:127.0.0.1:{free} --policy rotors.onnx --contract raptor", "flightrt compile"),
        ("--link ./absent,921600 --inject hang@1", "--confirm-inject"),
        ("--arm", "--arm belongs to an autopilot's --link"),
    ],
)
def test_a_bad_link_gets_status_2_and_its_remedy_and_leaves_no_log(cli, tmp_path, monkeypatch, arguments, words):
    monkeypatch.setattr(connection, "HEARTBEAT_WAIT_S", 0.05)
    onnx.save(mlp((22, 4)), "rotors.onnx")
    with socket.socket(type=socket.SOCK_DGRAM) as busy:
        busy.bind(("127.0.0.1", 0))
        status, out, error = cli(
            "run", "--json", *arguments.format(busy=busy.getsockname()[1], free=free_port()).split()
        )
    assert (status, out, error.count("\n")) == (2, "", 1) and words in error
    assert not list(tmp_path.glob("*.mcap"))


def test_the_two_commands_meet_in_real_time_and_the_watch_is_recorded(tmp_path):
    command = [sys.executable, "-m", "flightrt"]
    with subprocess.Popen(
        [*command, "stand-in", "--autopilot", "ardupilot", "--link", "pty,921600"], stdout=subprocess.PIPE, text=True
    ) as stand_in:
        try:
            stand_in.stdout.readline()
            link = stand_in.stdout.readline().split()[3]
            done = subprocess.run(
                [*command, "run", "--link", link, "--duration", "1", "--json"], capture_output=True, cwd=tmp_path
            )
            priority = os.sched_getparam(stand_in.pid).sched_priority
        finally:
            stand_in.send_signal(signal.SIGINT)
        assert "Setpoints   0," in stand_in.stdout.read()
    result = json.loads(done.stdout)
    assert (done.returncode, result["link"]["autopilot"], result["link"]["role"]) == (0, "ArduCopter", "watch")
    assert result["log"]["ticks"] == result["ticks"] and (tmp_path / result["log"]["path"]).is_file()
    assert priority == PLANT_PRIORITY * result["realtime"]["FIFO priority"]
