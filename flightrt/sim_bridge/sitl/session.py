"""The plant's loop: wait for the step's time, take the motors, step, report the sensors."""

import math
import time
from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import dataclass
from typing import TextIO

from flightrt.control.timing import MILLISECOND, SECOND
from flightrt.errors import InputError
from flightrt.firmware_interface.mavlink.releases import Autopilot
from flightrt.runtime.realtime import PLANT_PRIORITY, raise_priority
from flightrt.sim_bridge.scenario import Scenario
from flightrt.sim_bridge.sitl import ardupilot, px4
from flightrt.sim_bridge.sitl.motors import motors_of
from flightrt.sim_bridge.sitl.peer import Peer
from flightrt.sim_bridge.sitl.sensors import IDEAL, SensorErrors
from flightrt.sim_bridge.sitl.truth import TruthWriter
from flightrt.sim_bridge.sitl.vehicle import SitlVehicle
from flightrt.vehicle.airframe import Airframe

MAX_ARREARS_NS = 100 * MILLISECOND


class Pacer:
    """No step can be skipped, since the autopilot integrates them all. Time lost to a stall is made up by
    steps that come a little sooner, and what is lost beyond `MAX_ARREARS_NS` is written off."""

    def __init__(self, step_ns: int) -> None:
        self._step_ns, self._least_gap_ns = step_ns, step_ns * 3 // 4
        self._ideal_ns = self.due_ns = 0
        self.lost_ns = self.longest_gap_ns = 0
        self._last_ns = 0

    def restart(self, now_ns: int) -> None:
        self._ideal_ns = self._last_ns = now_ns

    def stepped(self, now_ns: int) -> None:
        """Note a step at `now_ns`, and set `due_ns` for the next."""
        written_off_ns = max(now_ns - self._ideal_ns - MAX_ARREARS_NS, 0)
        self.lost_ns += written_off_ns
        self.longest_gap_ns = max(self.longest_gap_ns, now_ns - self._last_ns)
        self._last_ns = now_ns
        self._ideal_ns += written_off_ns + self._step_ns
        self.due_ns = max(self._ideal_ns, now_ns + self._least_gap_ns)


@dataclass(frozen=True)
class SitlSummary:
    boots: int
    simulated_s: float
    lost_s: float
    """How far simulated time fell behind the wall clock for good."""
    longest_gap_ms: float
    cpu_share: float
    """Of one core, by this process."""
    highest_m: float
    max_tilt_deg: float


def open_peer(autopilot: Autopilot, port: str | None, seed: int, indoors: bool = False) -> Peer:
    if autopilot is Autopilot.PX4:
        return px4.Px4Sitl(seed, px4.PORT, indoors) if port is None else px4.Px4Board(seed, port, indoors)
    if indoors:
        raise InputError("Only PX4 can be given motion capture here", "Leave out --indoors, or give --autopilot px4")
    if port is not None:
        raise InputError(
            "An ArduPilot board takes no simulated sensors over a serial port, so MuJoCo cannot be its plant",
            "Leave out --port, and run ArduPilot's SITL program",
        )
    return ardupilot.ArduPilotSitl(ardupilot.PORT)


class Session:
    """It only ever sleeps between steps, as spinning would take a core from the autopilot or from the flight."""

    def __init__(
        self,
        autopilot: Autopilot,
        peer: Peer,
        airframe: Airframe,
        scenario: Scenario,
        duration_s: float | None = None,
        errors: SensorErrors = IDEAL,
    ) -> None:
        if duration_s is not None and not 0 < duration_s < math.inf:
            raise InputError(
                f"A simulation cannot last {duration_s:g} s", "Give --duration above 0, or leave it out to run on"
            )
        self._peer, self._duration_s = peer, duration_s or math.inf
        self._vehicle = SitlVehicle(airframe, scenario, peer.step_ns, motors_of(autopilot, airframe).rotors, errors)
        self._stopped = False

    def stop(self) -> None:
        self._stopped = True

    def run(self, on_boot: Callable[[int], None] = lambda boots: None, truth: TextIO | None = None) -> SitlSummary:
        peer, vehicle, pacer = self._peer, self._vehicle, Pacer(self._peer.step_ns)
        start_ns, start_cpu_ns = time.monotonic_ns(), time.process_time_ns()
        end_ns = start_ns + self._duration_s * SECOND
        pacer.restart(start_ns)
        boots = steps = 0
        writer = TruthWriter(truth, vehicle) if truth else None
        with ExitStack() as undo:
            raise_priority(undo, PLANT_PRIORITY)
            while not self._stopped and (now_ns := time.monotonic_ns()) < end_ns:
                if now_ns < pacer.due_ns:
                    time.sleep((pacer.due_ns - now_ns) / SECOND)
                signals = peer.motors()
                if signals is None:
                    continue
                if peer.boots != boots:
                    boots = peer.boots
                    vehicle.reset()
                    on_boot(boots)
                    pacer.restart(time.monotonic_ns())
                pacer.stepped(time.monotonic_ns())
                vehicle.step(signals)
                peer.report(vehicle.sensors, vehicle.time_ns)
                if writer:
                    writer.write()
                steps += 1
        return SitlSummary(
            boots=boots,
            simulated_s=steps * peer.step_ns / SECOND,
            lost_s=pacer.lost_ns / SECOND,
            longest_gap_ms=pacer.longest_gap_ns / MILLISECOND,
            cpu_share=(time.process_time_ns() - start_cpu_ns) / (time.monotonic_ns() - start_ns),
            highest_m=vehicle.highest_m,
            max_tilt_deg=vehicle.max_tilt_deg,
        )
