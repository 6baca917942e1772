"""Real processes and real signals, against the stand-in in real time. Only what happens is judged, never how soon."""

import configparser
import json
import os
import shlex
import signal
import socket
import subprocess
import sys
import threading
import time
from contextlib import ExitStack, closing, suppress
from pathlib import Path

import psutil
import pytest

from flightrt.sim_bridge.scenario import Scenario
from flightrt.sim_bridge.standin.rehearsal import STAND_INS, Rehearsal
from flightrt.sim_bridge.standin.vehicle import StandInVehicle
from flightrt.sim_bridge.standin.wires import open_wire
from tests.rehearsing import X500, free_port

UNIT = Path(__file__).parents[3] / "examples" / "flightrt.service"
KEY = bytes(range(32))


class TcpWire:
    def __init__(self):
        self._listener, self._connection = socket.create_server(("127.0.0.1", 0)), None
        self._listener.setblocking(False)
        self.link = f"tcp:127.0.0.1:{self._listener.getsockname()[1]}"

    def exchange(self, now_ns, frames):
        with suppress(OSError):
            if not self._connection:
                self._connection = self._listener.accept()[0]
                self._connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            self._connection.send(b"".join(frames), socket.MSG_DONTWAIT)
            return [self._connection.recv(65_536, socket.MSG_DONTWAIT)]
        return []

    def close(self):
        for each in filter(None, (self._listener, self._connection)):
            each.close()


def until(condition):
    give_up_s = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < give_up_s
        time.sleep(0.005)


class Field(ExitStack):
    """A stand-in that holds position, and a `flightrt run` for it."""

    def __init__(self, kind, medium, folder, key=None):
        super().__init__()
        text = f"udpin:127.0.0.1:{free_port()}" if medium == "udp" else medium
        self.wire = self.enter_context(closing(TcpWire() if medium == "tcp" else open_wire(text)))
        self.autopilot = autopilot = STAND_INS[kind](StandInVehicle(X500, Scenario()), self.wire, key)
        autopilot.meet_requirements()
        autopilot.parameters[autopilot.profile.timeout_parameter] = 0.3  # this machine may be busy
        autopilot.put_in_the_air()
        self.folder, self.ordered = folder, autopilot.orders
        rehearsal = Rehearsal(autopilot)
        thread = threading.Thread(target=rehearsal.run, args=(300, lambda _: None))
        thread.start()
        self.callback(thread.join)
        self.callback(rehearsal.stop)

    def start(self, *options):
        command = [sys.executable, "-m", "flightrt", *options, "--link", self.wire.link, "--airframe", "x500"]
        self.flight = subprocess.Popen(command, cwd=self.folder, stdout=subprocess.PIPE, stderr=subprocess.PIPE)
        self.enter_context(self.flight)
        self.callback(self.flight.kill)

    def switch_on_when_asked(self, channel):
        """A busy machine may refuse a take-over, and then it asks again."""
        told, asked = bytearray(), 0
        os.set_blocking(self.flight.stdout.fileno(), False)
        self.autopilot.radio_us = radio_us = [1500] * (channel - 1) + [1000]

        def is_asked_or_flying():
            told.extend(self.flight.stdout.read() or b"")
            assert self.flight.poll() is None, told
            return told.count(f"Waiting for channel {channel}".encode()) > asked or self.is_ours()

        while asked < 5:
            until(is_asked_or_flying)
            if self.is_ours():
                return
            asked, radio_us[-1] = asked + 1, 1000
            time.sleep(1.5)
            radio_us[-1] = 2000
        pytest.fail(told.decode())

    def await_setpoints(self):
        before = self.autopilot.setpoints
        until(lambda: self.flight.poll() is not None or (self.is_ours() and self.autopilot.setpoints > before + 400))
        assert self.flight.poll() is None, self.flight.communicate()
        self.children = psutil.Process(self.flight.pid).children()
        (self.standby,) = (child for child in self.children if is_running(child) and "--outlives" in child.cmdline())

    def is_ours(self):
        return self.autopilot.mode == self.autopilot.profile.ours

    def assert_handed_over(self, processes):
        until(lambda: not any(map(is_running, processes)))
        assert self.autopilot.mode == self.autopilot.profile.hold and self.autopilot.body.height_m > 2.5
        assert self.ordered.count(176) >= 2, "it was left to the failsafe"


def is_running(process):
    with suppress(psutil.NoSuchProcess):
        return process.status() != psutil.STATUS_ZOMBIE
    return False


@pytest.mark.parametrize(
    ("kind", "medium", "key", "number"),
    [
        ("px4", "udp", KEY, signal.SIGKILL),
        ("ardupilot", "tcp", None, signal.SIGKILL),
        ("ardupilot", "pty,921600", KEY, signal.SIGSTOP),
    ],
    ids=["signed udp", "tcp", "signed serial"],
)
@pytest.mark.heavy
def test_a_dead_or_frozen_flight_is_handed_over_and_no_process_stays(tmp_path, kind, medium, key, number):
    (tmp_path / "key").write_text(KEY.hex())
    with Field(kind, medium, tmp_path, key) as field:
        field.start("run", "--engage", "--duration", "inf", "--json", *["--signing-key", "key"] * bool(key))
        field.await_setpoints()
        field.flight.send_signal(number)
        field.assert_handed_over([field.standby])
        field.flight.send_signal(signal.SIGCONT)
        output, errors = field.flight.communicate()
        field.assert_handed_over(field.children)
    assert b"standby took over" in errors and (number == signal.SIGKILL or "froze" in json.loads(output)["failure"])


def test_losing_the_recorder_and_the_output_changes_nothing_and_losing_the_standby_hands_over(tmp_path):
    with Field("px4", "udp", tmp_path) as field:
        field.start("run", "--engage", "--duration", "inf", "--json")
        field.await_setpoints()
        field.flight.stdout.close()
        for child in set(field.children) - {field.standby}:
            child.kill()
        until(lambda: sum(map(is_running, field.children)) == 1)
        field.await_setpoints()
        field.standby.kill()
        assert field.flight.wait(60) == 1
        field.assert_handed_over(field.children)


def unit():
    parser = configparser.ConfigParser(strict=False, interpolation=None)
    parser.read_string(UNIT.read_text().replace("\\\n", " "))
    return parser["Service"]


@pytest.mark.heavy
def test_the_service_flies_at_the_switch_and_its_standby_survives_what_systemd_does_on_a_crash(tmp_path):
    assert (unit()["KillMode"], unit()["TimeoutStopSec"]) == ("control-group", "infinity")
    with Field("px4", "udp", tmp_path) as field:
        field.start(*shlex.split(unit()["ExecStart"])[1:])
        field.switch_on_when_asked(7)
        field.await_setpoints()
        field.flight.kill()
        for child in field.children:
            with suppress(psutil.NoSuchProcess):
                child.terminate()
        field.assert_handed_over(field.children)
