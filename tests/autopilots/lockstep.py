"""A real autopilot's SITL program, the plant and a flight, all on the plant's clock.

It is several times as quick as real time, and no stall of the host reaches the flight.
"""

import os
import time
from contextlib import closing, contextmanager

import numpy as np

from flightrt.control.timing import SECOND
from flightrt.firmware_interface.mavlink.session import Order
from flightrt.firmware_interface.transport import Address, open_transport
from flightrt.flight.autopilot import ConnectedAutopilot
from flightrt.flight.config import FlightConfig
from flightrt.flight.offboard import OffboardFlight
from flightrt.flight.offboard_options import Announcer, OffboardOptions, Role
from flightrt.flight.run import Stop, _Surroundings
from flightrt.runtime.clock import VirtualClock
from flightrt.sim_bridge.scenario import Scenario, Wind
from flightrt.sim_bridge.sitl.motors import motors_of
from flightrt.sim_bridge.sitl.sensors import REALISTIC
from flightrt.sim_bridge.sitl.session import open_peer
from flightrt.sim_bridge.sitl.vehicle import SitlVehicle
from tests.rehearsing import StandbyOnTheBench


class Lockstep(VirtualClock):
    """For a `Sitl` that was launched with no plant of its own."""

    def __init__(self, sitl, airframe, seed, wind=Wind.COMPOSITE):
        super().__init__()
        self._airframe, self._link, self._autopilot, self._rows = airframe, sitl.link, None, []
        self._peer = sitl.call(open_peer, sitl.autopilot, None, seed)
        rotors = motors_of(sitl.autopilot, airframe).rotors
        self._vehicle = SitlVehicle(airframe, Scenario(wind, seed), self._peer.step_ns, rotors, REALISTIC)
        for _ in range(300):  # PX4's start-up scripts run by the wall clock
            self.spin_until(self.now_ns + SECOND // 50)
            time.sleep(0.01)
        self._transport = sitl.call(open_transport, sitl.link)

    def spin_until(self, when_ns):
        peer, vehicle = self._peer, self._vehicle
        while vehicle.time_ns + peer.step_ns <= when_ns:
            if (signals := peer.motors()) is not None:
                vehicle.step(signals)
                peer.report(vehicle.sensors, vehicle.time_ns)
                self._rows.append((vehicle.time_ns, *vehicle.sensors.position_w, *vehicle.plant.command.rotors))
                os.sched_yield()
        if self._autopilot:
            self._autopilot.standby.shared.looks += 1
            self._disarm_if_stuck()
        return super().spin_until(when_ns)

    def _disarm_if_stuck(self):
        """With a drifting GPS, ArduCopter sometimes never finds that it has landed. Its pilot would disarm it."""
        session = self._autopilot.session
        if self._vehicle.sensors.position_w.z > 0.2 or not session.vehicle.armed:
            self._aloft_ns = self.now_ns
        elif self.now_ns - self._aloft_ns > 20 * SECOND:
            self._aloft_ns = self.now_ns
            session.post(Order(400, (0, 21196)))

    def fly(self, actor, duration_s, route=None, adapt=lambda flight: None):
        """From the ground and back. Gives the outcome, and the true positions and rotors while flightrt flew.

        `adapt` is given the `OffboardFlight` before it starts.
        """
        config = FlightConfig(actor, self._airframe, duration_s=duration_s, route=route)
        with self._connected(config) as (options, autopilot):
            adapt(flight := OffboardFlight(config, options, autopilot, None, Announcer()))
            outcome = flight.fly()
        rows, statistics = np.array(self._rows), outcome.statistics
        flown = rows[
            (rows[:, 0] > statistics.last_sent_ns - statistics.flown_ns) & (rows[:, 0] < statistics.last_sent_ns)
        ]
        return outcome, flown[:, 1:4], flown[:, 4:]

    def fly_logged(self, config, log):
        """From the ground and back, as `flightrt run` does. `config` need not have the true airframe."""
        with self._connected(config) as (options, autopilot):
            return _Surroundings(config, options, True, self, Announcer(), Stop(), False).fly(log, None, autopilot)[0]

    @contextmanager
    def _connected(self, config):
        options = OffboardOptions(Address.parse(self._link), Role.ARM, set_parameters=True, wait=True)
        with closing(ConnectedAutopilot(config, options, self._transport, self, StandbyOnTheBench)) as autopilot:
            self._autopilot, self._rows, self._aloft_ns = autopilot, [], self.now_ns
            yield options, autopilot

    def close(self):
        self._transport.close()
        self._peer.close()
