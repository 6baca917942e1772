"""From a state packet that has arrived to the setpoint that has left, over loopback UDP at 500 Hz.

Each tick finds one new attitude and one new position, which is twice what an autopilot sends. Both loops keep time
with the same clock, and the time of the system calls is included.
"""

import socket
import time
from contextlib import closing

import numpy as np
from pymavlink import mavutil
from pymavlink.dialects.v20 import all as mavlink

from benchmarks.timing import Latency
from flightrt.compiler.reference import open_session
from flightrt.control.timing import MILLISECOND
from flightrt.firmware_interface.mavlink.authority import ModeAuthority
from flightrt.firmware_interface.mavlink.link import MavlinkLink
from flightrt.firmware_interface.mavlink.profile import Failsafes, MotorMap, ThrustMap
from flightrt.firmware_interface.mavlink.px4 import profile
from flightrt.firmware_interface.mavlink.releases import Autopilot, find_release
from flightrt.firmware_interface.mavlink.session import Session
from flightrt.firmware_interface.transport import open_transport
from flightrt.flight.config import FlightConfig
from flightrt.flight.flight import Flight
from flightrt.policies.policy import load_policy
from flightrt.runtime.actor import Actor
from flightrt.runtime.clock import MonotonicClock, RateKeeper
from flightrt.runtime.realtime import realtime
from tests.rehearsing import X500, free_port

TICKS, ROUNDS = 1000, 4
PX4 = profile(find_release(Autopilot.PX4))


class Sender(MonotonicClock):
    """A clock that is also the autopilot: it sends the state at the last moment, so no work on it is done early."""

    def __init__(self, port):
        super().__init__()
        self._socket, self._mav = socket.socket(type=socket.SOCK_DGRAM), mavlink.MAVLink(self, 1, 1)
        self._socket.connect(("127.0.0.1", port))
        self._random, self.times_ns = np.random.default_rng(0), []

    def write(self, frame):
        self._socket.send(frame)

    def greet(self):
        self._mav.heartbeat_send(mavlink.MAV_TYPE_QUADROTOR, mavlink.MAV_AUTOPILOT_PX4, 129, PX4.ours, 4)

    def spin_until(self, when_ns):
        stamp_ms, noise = self.now() // MILLISECOND % 2**32, self._random.normal(0, 0.002, 12)
        self._mav.attitude_quaternion_send(stamp_ms, 1, *noise[:6])
        self._mav.local_position_ned_send(stamp_ms, *noise[6:])
        self._woke_ns = super().spin_until(when_ns)
        return self._woke_ns

    def departed(self):
        self.times_ns.append(time.monotonic_ns() - self._woke_ns)

    def close(self):
        self._socket.close()


def ours(actor):
    port = free_port()
    with closing(open_transport(f"udpin:127.0.0.1:{port}")) as transport, closing(Sender(port)) as clock:
        session = Session(transport, clock)
        link = MavlinkLink(session, 4)
        flight = Flight(FlightConfig(actor, X500, duration_s=TICKS / 500), clock, link=link)
        clock.greet()
        session.pause(0.05)
        link.setpoints.aim(ThrustMap.of(X500, MotorMap(0.0)))
        link.authority = ModeAuthority(session, PX4, Failsafes(1e9, 0.0, None), link.setpoints, PX4.ours)
        session.vehicle.answered_ns = 2**62  # this sender echoes nothing
        send = link.send
        link.send = lambda now_ns: (send(now_ns), clock.departed())
        outcome = flight.fly()
        assert outcome.completed and outcome.statistics.fallback_ticks < TICKS / 4
        return clock.times_ns


def plain(actor):
    """It has no frame conversion, observer, PID or guard, which is in its favour."""
    port, run = free_port(), open_session(actor.model).run
    observation, latest = np.zeros((1, actor.backend.observation_size), np.float32), {}
    with closing(mavutil.mavlink_connection(f"udpin:127.0.0.1:{port}")) as link, closing(Sender(port)) as clock:
        rate_keeper = RateKeeper(clock, 2 * MILLISECOND, clock.now() + 2 * MILLISECOND)
        for _ in range(TICKS):
            clock.doze_until(rate_keeper.next_ns)
            rate_keeper.wait()
            while message := link.recv_msg():
                latest[message.get_type()] = message
            a, p = latest["ATTITUDE_QUATERNION"], latest["LOCAL_POSITION_NED"]
            observation[0, :12] = (
                p.x,
                p.y,
                p.z,
                p.vx,
                p.vy,
                p.vz,
                a.q2,
                a.q3,
                a.q4,
                a.rollspeed,
                a.pitchspeed,
                a.yawspeed,
            )
            thrust, roll, pitch = run(None, {"observation": observation})[0][0].tolist()
            link.mav.set_attitude_target_send(a.time_boot_ms, 1, 1, 128, (1, 0, 0, 0), roll, pitch, 0, (thrust + 1) / 2)
            clock.departed()
        return clock.times_ns


def test_state_to_setpoint(record, goal):
    actor, samples = Actor.load(load_policy("sac.onnx"), "native"), {ours: [], plain: []}
    with realtime():
        for _ in range(ROUNDS):
            for loop, times_ns in samples.items():
                times_ns += loop(actor)[20:]
    mine, theirs = map(Latency.of, samples.values())
    lead = theirs.p50_us / mine.p50_us
    record("State to setpoint (us, p50 / p99)", {"flightrt": mine, "pymavlink and ONNX Runtime": theirs, "lead": lead})
    assert mine.p50_us <= 100
    goal.at_least(lead, 5)
