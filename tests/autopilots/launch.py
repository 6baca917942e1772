"""A real autopilot's SITL program on `flightrt sim`, in a network namespace that has only loopback."""

import ctypes
import json
import os
import shlex
import signal
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, suppress

import numpy as np
import pytest
from pymavlink import mavutil
from pymavlink.dialects.v20 import ardupilotmega as mavlink

from flightrt.firmware_interface.mavlink.connection import profile_of
from flightrt.firmware_interface.mavlink.releases import Autopilot, find_release
from flightrt.sim_bridge.sitl.parameters import LINKS, parameter_file, parameters_for, shell_line
from flightrt.sim_bridge.sitl.sensors import IDEAL, REALISTIC
from flightrt.vehicle.airframe import find_airframe
from tests.frames import FRAMES, saved

FLIGHTRT = (sys.executable, "-m", "flightrt")
PROGRAMS = {Autopilot.PX4: "FLIGHTRT_PX4", Autopilot.ARDUPILOT: "FLIGHTRT_ARDUCOPTER"}
PILOT_LINKS = {Autopilot.PX4: "udpin:127.0.0.1:14550", Autopilot.ARDUPILOT: "tcp:127.0.0.1:5762"}
_CLONE_NEWNET = 0x4000_0000


def _leave_the_network():
    if ctypes.CDLL(None).unshare(_CLONE_NEWNET):
        pytest.skip("a network namespace needs root; without it, run `unshare --map-root-user pytest`")
    subprocess.run(["ip", "link", "set", "lo", "up"], check=True)


class Namespace(ExitStack):
    """A namespace belongs to a thread, so one thread stays in it, and opens sockets and starts processes there."""

    def __init__(self, folder):
        super().__init__()
        if sys.platform != "linux":
            pytest.skip("the autopilots listen on every interface, and only Linux has network namespaces")
        self.folder = folder
        self._thread = self.enter_context(ThreadPoolExecutor(1))
        self.call(_leave_the_network)

    def call(self, function, *arguments, **options):
        """A socket that `function` opens stays in the namespace, whichever thread uses it afterwards."""
        return self._thread.submit(function, *arguments, **options).result()

    def start(self, *command, **options):
        """A Popen with text pipes by default. It dies with the namespace, even if pytest is killed."""
        pipes = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
        command = ["setpriv", "--pdeathsig", "KILL", *map(str, command)]
        process = self.call(subprocess.Popen, command, start_new_session=True, **pipes | {"cwd": self.folder} | options)
        self.enter_context(process)
        self.callback(_kill, process)
        return process

    def run(self, *command, timeout=300, **options):
        process = self.start(*command, **options)
        output, errors = process.communicate(timeout=timeout)
        return subprocess.CompletedProcess(command, process.returncode, output, errors)


def _kill(process):
    if process.poll() is None:
        with suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)
        process.wait()


class Sitl:
    """`link` is left free for flightrt, and `pilot_link` for `pilot()` or a script. Its output is in `log`."""

    def __init__(
        self,
        namespace,
        autopilot,
        program,
        wind="none",
        seed=0,
        parameters=None,
        airframe="x500",
        realistic=False,
        indoors=False,
        prepared=False,
        plant=True,
        tuned=False,
    ):
        self.autopilot, self._namespace, self._program = autopilot, namespace, program
        self.link, self.pilot_link = LINKS[autopilot], PILOT_LINKS[autopilot]
        self.call, self.start, self.run = namespace.call, namespace.start, namespace.run
        self.folder, self.log = namespace.folder, namespace.folder / "autopilot.log"
        self.airframe = airframe = str(saved(airframe, self.folder)) if airframe in FRAMES else airframe
        self.release = find_release(autopilot, os.environ.get(f"{PROGRAMS[autopilot]}_RELEASE"))
        errors = REALISTIC if realistic else IDEAL
        values = parameters_for(self.release, find_airframe(airframe), errors, tuned=tuned, indoors=indoors)
        profile = profile_of(self.release, indoors)
        self.ours, self.hold = profile.ours, profile.hold
        values |= {
            each.name: each.better(-1 if autopilot is Autopilot.PX4 else 0) for each in profile.requirements if prepared
        }
        (self.folder / "parameters").write_text(parameter_file(self.release, values | (parameters or {})))
        options = ["--autopilot", autopilot, "--airframe", airframe, "--wind", wind, "--seed", seed, "--json"]
        options += ["--realistic"] * realistic + ["--indoors"] * indoors
        self.truth = self.folder / "truth.csv"
        self.plant = self.start(*FLIGHTRT, "sim", *options, "--truth", self.truth) if plant else None
        self.process = self._boot()

    def _boot(self):
        # PX4 keeps a lock and a socket in /tmp, so each run has its own folder there instead.
        line = f"mount --bind . /tmp && cd /tmp && {shell_line(self.release, './parameters', self._quoted())}"
        # The shell is process 1 of its own namespace, so nothing that it started outlives it.
        alone = "unshare", "--mount", "--pid", "--kill-child"
        with self.log.open("a") as log:
            # Ahead of other work, since the plant and the flight are too, and both wait for the autopilot.
            return self.start("nice", "-n", "-25", *alone, "sh", "-c", line, stdout=log, stderr=subprocess.STDOUT)

    def _quoted(self):
        return shlex.quote(str(self._program))

    def reboot(self):
        _kill(self.process)
        time.sleep(0.5)  # for its ports to close
        self.process = self._boot()

    def flightrt(self, *arguments, **options):
        return self.run(*FLIGHTRT, *arguments, **options)

    def pilot(self):
        """Connected, once the autopilot is ready to arm."""
        pilot = Pilot(self)
        self._namespace.callback(pilot.connection.close)
        pilot.wait_until_armable()
        return pilot

    def mark(self):
        """A place in the plant's record of the truth, for `truth_since`."""
        return self.truth.stat().st_size

    def truth_since(self, mark):
        with self.truth.open() as stream:
            names = stream.readline().strip().split(",")
            stream.seek(mark)
            return np.loadtxt(
                stream.read().splitlines()[1:-1], [(name, float) for name in names], delimiter=",", ndmin=1
            )

    def finish(self):
        """Stop the plant, and give its summary, which holds the vehicle's true height and tilt."""
        self.plant.send_signal(signal.SIGINT)
        return json.loads(self.plant.communicate(timeout=10)[0])


class Pilot:
    """A ground station on the second link, on plain pymavlink. It sends no heartbeat, so it masks no failsafe."""

    _MODES = {  # noqa: RUF012
        Autopilot.PX4: {"hold": (4, 3), "land": (4, 6), "take_off": (4, 2)},
        Autopilot.ARDUPILOT: {"hold": (17, 0), "land": (9, 0), "take_off": (4, 0)},
    }

    def __init__(self, sitl):
        self._sitl, self.texts = sitl, []
        self.connection = self._until(self._connect, "a connection", 60)
        self.wait("HEARTBEAT")
        for message, period_us in (("SYS_STATUS", 200_000), ("LOCAL_POSITION_NED", 20_000), ("ATTITUDE", 20_000)):
            self.insist(mavlink.MAV_CMD_SET_MESSAGE_INTERVAL, getattr(mavlink, f"MAVLINK_MSG_ID_{message}"), period_us)

    def _connect(self):
        with suppress(ConnectionError):
            return self._sitl.call(mavutil.mavlink_connection, self._sitl.pilot_link, source_system=254, retries=0)
        time.sleep(0.2)
        return None

    def _until(self, attempt, what, timeout_s):
        deadline_s = time.monotonic() + timeout_s
        while not (result := attempt()):
            if time.monotonic() > deadline_s or self._sitl.process.poll() is not None:
                pytest.fail(f"Waited in vain for {what}\n{self.texts[-10:]}\n{self._sitl.log.read_text()[-2000:]}")
        return result

    def _next(self, kind, timeout_s=1.0):
        message = self.connection.recv_match(type=[kind, "STATUSTEXT"], blocking=True, timeout=timeout_s)
        if message and message.get_srcComponent() != 1:  # ours, which the autopilot forwards
            return self._next(kind, timeout_s)
        if message and message.get_type() == "STATUSTEXT":
            self.texts.append(message.text)
            return self._next(kind, timeout_s)
        return message

    def wait(self, kind, condition=lambda message: True, timeout_s=60):
        """The next message of that kind which meets the condition, among those that arrive from now on."""
        while self._next(kind, 0.001):
            pass
        return self._until(lambda: (m := self._next(kind)) and condition(m) and m, kind, timeout_s)

    def command(self, command, *values):
        """Whether it was accepted."""
        self.connection.mav.command_long_send(1, 1, command, 0, *values, *[0] * (7 - len(values)))
        while (answer := self._next("COMMAND_ACK")) and answer.command != command:
            pass
        return bool(answer) and answer.result == mavlink.MAV_RESULT_ACCEPTED

    def insist(self, command, *values):
        self._until(lambda: self.command(command, *values) or time.sleep(0.3), f"command {command}", 40)

    def wait_until_armable(self):
        self.wait("LOCAL_POSITION_NED", timeout_s=90)
        self.wait("SYS_STATUS", lambda m: m.onboard_control_sensors_health & mavlink.MAV_SYS_STATUS_PREARM_CHECK)

    def set_mode(self, name):
        """hold is PX4's Hold or ArduPilot's Brake."""
        self.insist(mavlink.MAV_CMD_DO_SET_MODE, 1, *self._MODES[self._sitl.autopilot][name])

    def take_off(self):
        """To 2.5 m, PX4's default, and then hold."""
        ground_m = self.wait("LOCAL_POSITION_NED").z
        self.set_mode("take_off")
        self.insist(mavlink.MAV_CMD_COMPONENT_ARM_DISARM, 1)
        if self._sitl.autopilot is Autopilot.ARDUPILOT:
            self.insist(mavlink.MAV_CMD_NAV_TAKEOFF, 0, 0, 0, 0, 0, 0, 2.5)
        self.wait("LOCAL_POSITION_NED", lambda m: ground_m - m.z > 2.2)
        self.set_mode("hold")

    def land(self):
        self.set_mode("land")
        self.wait("HEARTBEAT", lambda m: not m.base_mode & mavlink.MAV_MODE_FLAG_SAFETY_ARMED)
