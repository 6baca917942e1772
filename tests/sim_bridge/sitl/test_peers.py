"""The plant's loop against fake autopilots, on ports that the system picks and on a pseudo-terminal."""

import json
import os
import select
import signal
import socket
import struct
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager

import pytest
from pymavlink.dialects.v20 import common

from flightrt.firmware_interface.mavlink.releases import Autopilot
from flightrt.sim_bridge.scenario import Scenario
from flightrt.sim_bridge.sitl import ardupilot, px4
from flightrt.sim_bridge.sitl.peer import LOOPBACK
from flightrt.sim_bridge.sitl.session import Session
from flightrt.vehicle.airframe import find_airframe

PATIENCE_S = 20
NOSE_DOWN = [0.90, 0.91, 0.90, 0.91]


@contextmanager
def serving(peer):
    with closing(peer), ThreadPoolExecutor(1) as thread:
        session = Session(Autopilot.PX4, peer, find_airframe("x500"), Scenario())
        running = thread.submit(session.run)
        try:
            yield peer
        finally:
            session.stop()
            running.result()


class FakePx4:
    def __init__(self, descriptor):
        self._descriptor, self._mavlink, self._queue = descriptor, common.MAVLink(None, 1, 1), []

    def drive(self, signals, stamp_us=1, armed=True):
        mode = common.MAV_MODE_FLAG_SAFETY_ARMED if armed else 0
        message = self._mavlink.hil_actuator_controls_encode(stamp_us, signals + [0.0] * 12, mode, 0)
        os.write(self._descriptor, message.pack(self._mavlink))

    def wait(self, kind, condition=lambda message: True):
        for _ in range(2000):
            while not self._queue:
                assert select.select([self._descriptor], [], [], PATIENCE_S)[0]
                self._queue = self._mavlink.parse_buffer(os.read(self._descriptor, 4096)) or []
            message = self._queue.pop(0)
            if message.get_type() == kind and condition(message):
                return message
        pytest.fail(f"no such {kind}")


@contextmanager
def px4_on(peer):
    with socket.create_connection((LOOPBACK, peer.port)) as connection:
        yield FakePx4(connection.fileno())


def test_px4_is_sent_a_vehicle_at_rest_facing_north_without_having_to_answer():
    with serving(px4.Px4Sitl(0, port=0)) as peer, px4_on(peer) as fake:
        assert [fake.wait("HIL_SENSOR").time_usec for _ in range(3)] == [4000, 8000, 12000]
        gps = fake.wait("HIL_GPS")
        sensors = fake.wait("HIL_SENSOR", lambda m: m.fields_updated == 0x1BFF)
    assert (gps.lat, gps.lon, gps.alt) == pytest.approx((500_000_000, 100_000_000, 40), abs=25)
    assert (sensors.xacc, sensors.yacc, sensors.zacc) == pytest.approx((0, 0, -9.81), abs=0.2)
    assert (sensors.xmag, sensors.ymag, sensors.zmag) == pytest.approx((0.2, 0.014, 0.449), abs=0.005)
    assert sensors.abs_pressure == pytest.approx(1013.25, abs=0.03)


def test_px4_flies_north_through_garbage_and_finds_the_ground_again_after_a_restart():
    with serving(px4.Px4Sitl(0, port=0)) as peer:
        with px4_on(peer) as fake:
            os.write(fake._descriptor, b"\x00nonsense\xfd\x01\x00\x00\x00\x01\x01\xff\xff\x00\x00\x00\x00")
            fake.drive(NOSE_DOWN)
            gps = fake.wait("HIL_GPS", lambda m: m.vn > 50)
            assert gps.lat > 500_000_000
            assert gps.vd < -100
            assert abs(gps.ve) < 5
            assert fake.wait("HIL_SENSOR").ygyro < -0.1
        with px4_on(peer) as fake:
            assert fake.wait("HIL_SENSOR").time_usec == 4000
            assert fake.wait("HIL_GPS").alt < 100
    assert peer.boots == 2


def test_a_board_moves_the_vehicle_only_while_armed_and_may_reboot():
    board, device = os.openpty()
    with os.fdopen(board), os.fdopen(device), serving(px4.Px4Board(0, f"{os.ttyname(device)},921600")) as peer:
        fake = FakePx4(board)
        fake.wait("HEARTBEAT")
        fake.drive([1.0] * 4, stamp_us=5_000_000, armed=False)
        assert all(fake.wait("HIL_GPS").alt < 100 for _ in range(3))
        fake.drive([1.0] * 4, stamp_us=6_000_000)
        fake.wait("HIL_GPS", lambda m: m.alt > 300)
        fake.drive([0.0] * 4, stamp_us=1000)
        assert fake.wait("HIL_GPS", lambda m: m.time_usec == 100_000).alt < 100
    assert peer.boots == 2


def ask(client, frame, signals=(0.0,) * 4, outputs=16):
    widths = [round(1000 + 1000 * signal) for signal in signals] + [0] * (outputs - 4)
    client.send(struct.pack(f"<HHI{outputs}H", {16: 18458, 32: 29569}[outputs], 800, frame, *widths))
    reply = client.recv(1024)
    assert reply[0] == reply[-1] == ord("\n")
    assert b" " not in reply
    return json.loads(reply)


@pytest.fixture
def client():
    with serving(ardupilot.ArduPilotSitl(port=0)) as peer, socket.socket(type=socket.SOCK_DGRAM) as client:
        client.settimeout(PATIENCE_S)
        client.connect((LOOPBACK, peer.port))
        yield client


@pytest.mark.parametrize("outputs", [16, 32])
def test_ardupilot_flies_north_and_finds_the_ground_again_after_a_restart(client, outputs):
    for frame in range(400):
        reply = ask(client, frame, NOSE_DOWN, outputs)
    north, east, down = reply["velocity"]
    assert north > 0.1 > abs(east)
    assert down < -1
    assert reply["position"][0] > 0
    assert reply["imu"]["gyro"][1] < -0.1
    assert reply["quaternion"][2] < 0

    reply = ask(client, 0, outputs=outputs)
    assert reply["position"] == pytest.approx([0, 0, -0.04], abs=0.001)
    assert reply["quaternion"] == pytest.approx([1, 0, 0, 0], abs=1e-5)


def test_neither_a_repeated_request_nor_a_stray_datagram_moves_time_on(client):
    first = ask(client, 0)
    for stray in (b"", b"hello", bytes(40)):
        client.send(stray)
    assert ask(client, 0) == first
    assert int((ask(client, 1)["timestamp"] - first["timestamp"]) * 1e6) == 1250


@pytest.fixture
def any_port(monkeypatch):
    for module in (px4, ardupilot):
        monkeypatch.setattr(module, "PORT", 0)


@pytest.mark.parametrize(("name", "told"), [("px4", "PX4_PARAM_THR_MDL_FAC=1\n"), ("ardupilot", "MOT_THST_EXPO 1\n")])
def test_the_command_says_how_to_start_the_autopilot_and_fails_if_none_comes(cli, any_port, tmp_path, name, told):
    status, output, _ = cli("sim", "--autopilot", name, "--duration", 0.01, "--parameters", "values")
    assert status == 1
    assert str(tmp_path / "values") in output
    assert "No autopilot answered" in output
    assert told in (tmp_path / "values").read_text()


def test_ctrl_c_ends_with_a_summary(cli, monkeypatch):
    def one_step_and_interrupt(port):
        with socket.socket(type=socket.SOCK_DGRAM) as client:
            client.settimeout(PATIENCE_S)
            client.connect((LOOPBACK, port))
            ask(client, 0)
        signal.pthread_kill(threading.main_thread().ident, signal.SIGINT)

    peer = ardupilot.ArduPilotSitl(port=0)
    monkeypatch.setattr(ardupilot, "ArduPilotSitl", lambda port: peer)
    with ThreadPoolExecutor(1) as thread:
        thread.submit(one_step_and_interrupt, peer.port)
        status, output, _ = cli("sim", "--autopilot", "ardupilot", "--json", "--duration", PATIENCE_S)
    assert status == 0
    assert json.loads(output).items() >= {"boots": 1, "simulated_s": 0.00125, "airframe": "x500"}.items()


@pytest.mark.parametrize(("module", "kind"), [(px4, socket.SOCK_STREAM), (ardupilot, socket.SOCK_DGRAM)])
def test_a_busy_port_is_refused(cli, monkeypatch, module, kind):
    with socket.socket(type=kind) as other:
        other.bind((LOOPBACK, 0))
        monkeypatch.setattr(module, "PORT", other.getsockname()[1])
        status, _, errors = cli("sim", "--autopilot", module.__name__.rpartition(".")[2], "--duration", 0.01)
    assert status == 2
    assert "Stop the other simulator" in errors


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ("ardupilot --port ./board,921600", "no simulated sensors"),
        ("px4 --port ./board,921600", "no such device"),
        ("px4 --port ./board,57600", "460800 baud or more"),
        ("px4 --port ./board", "DEVICE,BAUD"),
        ("px4 --duration 0", "--duration"),
        ("px4 --duration nan", "--duration"),
        ("px4 --seed -1", "--seed"),
    ],
)
def test_bad_input_is_refused_with_its_remedy(cli, any_port, arguments, words):
    status, output, errors = cli("sim", "--autopilot", *arguments.split())
    assert (status, output) == (2, "")
    assert words in errors
