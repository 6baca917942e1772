"""An offboard flight against the stand-in, over a real UDP socket or pty, with both on one virtual clock."""

import math
import socket
from contextlib import ExitStack, closing

import pytest
from pymavlink.dialects.v20 import all as mavlink

from flightrt.control.timing import SECOND
from flightrt.firmware_interface.mavlink.releases import Version
from flightrt.firmware_interface.transport import Address, open_transport
from flightrt.flight import run as flying
from flightrt.flight.autopilot import ConnectedAutopilot
from flightrt.flight.config import FlightConfig
from flightrt.flight.offboard import OffboardFlight
from flightrt.flight.offboard_options import Announcer, OffboardOptions, Role
from flightrt.flight.standby.handle import Standby
from flightrt.flight.standby.watch import LOOK_NS, Watch
from flightrt.runtime.clock import VirtualClock
from flightrt.sim_bridge.scenario import Scenario, Wind
from flightrt.sim_bridge.standin.rehearsal import STAND_INS
from flightrt.sim_bridge.standin.vehicle import STEP_NS, StandInVehicle
from flightrt.sim_bridge.standin.wires import Troubled, Troubles, open_wire
from flightrt.vehicle.airframe import find_airframe

X500 = find_airframe("x500")


class Killed(BaseException):
    """Stands for kill -9: from here on nothing of flightrt's reaches the wire."""


def free_port():
    with socket.socket(socket.AF_INET, socket.SOCK_DGRAM) as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


class StandbyOnTheBench(Standby):
    """The standby's own code in this process. It gets to look only while `Bench.freeze` or `Bench.kill` runs it."""

    watch, is_orphan, is_alive = None, False, True

    def start(self):
        if not self.watch:
            session = self._session
            self._openings = session.transport.openings
            self.watch = Watch(self.shared, session.transport, session.clock, self._key, lambda: self.is_orphan)


class Bench(ExitStack, VirtualClock):
    def __init__(
        self,
        kind,
        medium="udp",
        wind=Wind.COMPOSITE,
        troubles=None,
        key=None,
        seed=0,
        airframe=X500,
        release=None,
        samples=False,
        **options,
    ):
        ExitStack.__init__(self)
        VirtualClock.__init__(self)
        text = f"udpin:127.0.0.1:{free_port()}" if medium == "udp" else medium
        self.wire = self.enter_context(closing(Troubled(open_wire(text), troubles or Troubles(), seed)))
        self.body = StandInVehicle(airframe, Scenario(wind, seed))
        self.autopilot = STAND_INS[kind](self.body, self.wire, key, release and Version.parse(release), **options)
        self.profile, self.standby = self.autopilot.profile, None
        for number in () if samples else (mavlink.MAVLINK_MSG_ID_SCALED_IMU, mavlink.MAVLINK_MSG_ID_SERVO_OUTPUT_RAW):
            self.autopilot.senders[number] = lambda: None  # they are a fifth of the work
        self.transport = self.enter_context(closing(open_transport(self.wire.link)))
        self.modes, self._events, self.offboard, self.said = [], [], None, []

    def spin_until(self, when_ns):
        if when_ns > 300 * SECOND:
            pytest.fail("it would wait for ever")
        while self.autopilot.now_ns + STEP_NS <= when_ns:
            self.autopilot.step()
            if self.standby and self.standby.is_alive:
                self.standby.shared.looks += 1
            if self.autopilot.armed and self.modes[-1:] != [self.autopilot.mode]:
                self.modes.append(self.autopilot.mode)
            if self._events and self._events[0][0]():
                self.now_ns = max(self.now_ns, self.autopilot.now_ns)
                self._events.pop(0)[1]()
        return super().spin_until(when_ns)

    def run(self, seconds):
        self.spin_until(self.now_ns + round(seconds * SECOND))

    def when(self, condition, action):
        """Events come in the order that they are given."""
        self._events.append((condition, action))
        return self

    def in_flight(self, action, seconds=2.0):
        return self.when(lambda: self.offboard and self.offboard.flight.statistics.flown_ns >= seconds * SECOND, action)

    def then(self, seconds, action):
        due = []
        self.when(lambda: True, lambda: due.append(self.autopilot.now_ns + seconds * SECOND))
        return self.when(lambda: self.autopilot.now_ns >= due[0], action)

    def cut(self, down=True, up=True):
        self.wire.is_down[:] = down, up

    def lose_power(self):
        self.cut()
        raise Killed

    def freeze(self, seconds):
        """The control process alone, so the standby goes on looking."""
        end_ns, turns, watch = self.now_ns + seconds * SECOND, self.standby.shared.turns, self.standby.watch
        step = self.autopilot.step

        def wake():
            step()
            if self.autopilot.now_ns >= end_ns:
                turns.alive_ns = self.autopilot.now_ns

        self.autopilot.step = wake
        while self.now_ns < end_ns and watch.look():
            self.spin_until(self.now_ns + LOOK_NS)
        self.autopilot.step = step

    def kill(self):
        """The control process alone. This returns once the standby has ended too."""
        self.standby.is_orphan = True
        self.freeze(math.inf)
        self.lose_power()

    def order(self, order):
        """As the pilot or another ground station would."""
        values = [*order.parameters, *[0] * 7][:7]
        return self.autopilot._carry_out(mavlink.MAVLink_command_long_message(1, 1, order.number, 0, *values))

    def switch_to(self, mode):
        assert self.order(self.profile.set_mode(mode)) == mavlink.MAV_RESULT_ACCEPTED

    def prepare(self):
        self.autopilot.meet_requirements()
        return self

    def take_off(self, height_m=3.0):
        self.run(2.1)
        if self.profile.is_local:
            self.autopilot.radio_us = [1500] * 8
            self.autopilot.put_in_the_air(height_m)
            return self.hold()
        self.order(self.profile.before_arming(height_m, 488))
        self.autopilot.armed, self.autopilot._armed_ns = True, self.now_ns
        if order := self.profile.after_arming(height_m):
            self.order(order)
        self.run(7)
        return self.hold()

    def hold(self):
        self.switch_to(self.profile.hold)
        self.run(0.1)
        while self.transport.receive():
            pass
        self.modes[:] = [self.profile.hold]
        return self

    def fly(
        self, actor, role=Role.ARM, duration_s=6.0, airframe=X500, injections=(), route=None, setpoints=None, **options
    ):
        config = FlightConfig(
            actor, airframe, duration_s=duration_s, injections=injections, route=route, setpoints=setpoints
        )
        options = OffboardOptions(Address.parse(self.wire.link), role, **options)
        self.outcomes = []
        announcer = Announcer()
        announcer.say = self.said.append
        with closing(ConnectedAutopilot(config, options, self.transport, self, StandbyOnTheBench)) as autopilot:
            self.standby, self.offboard = autopilot.standby, None
            while not (self.offboard and self.offboard.is_last):
                self.offboard = OffboardFlight(config, options, autopilot, None, announcer)
                self.report = self.offboard.report
                with closing(self.offboard.flight):
                    self.outcome = self.offboard.fly()
                self.outcomes.append(self.outcome)
        assert self.autopilot.bad_setpoints == 0
        return self.outcome

    def run_flight(self, monkeypatch, config, log, role=Role.ARM, announcer=None, stop=None, **options):
        """With all that surrounds a flight, and so with a real recorder."""

        def connect(*arguments):
            autopilot = ConnectedAutopilot(*arguments, StandbyOnTheBench)
            self.standby = autopilot.standby
            return autopilot

        monkeypatch.setattr("flightrt.flight.autopilot.ConnectedAutopilot", connect)
        monkeypatch.setattr(flying, "MonotonicClock", lambda: self)
        self.transport.close()
        options = OffboardOptions(Address.parse(self.wire.link), role, **options)
        return flying.run_flight(config, options, log=log, announcer=announcer, stop=stop, prioritize=False)

    def assert_landed(self):
        assert not self.autopilot.armed and self.body.is_on_ground
        assert self.body.hardest_landing_m_s < 1.2 and self.body.vehicle.max_tilt_deg < 85

    def assert_holding(self, seconds=5):
        self.run(seconds)
        velocity = self.body.state.translation.velocity_w
        assert self.autopilot.armed and self.autopilot.mode == self.profile.hold
        assert (
            self.body.height_m > 1.5 and abs(velocity.x) + abs(velocity.y) < 2 and self.body.vehicle.max_tilt_deg < 85
        )

    def failed_checks(self):
        return {check.name: check for check in self.report.checks if not check.passed}
