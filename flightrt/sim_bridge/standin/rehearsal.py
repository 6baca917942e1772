"""The stand-in, run in real time."""

import time
from collections.abc import Callable
from dataclasses import dataclass

from flightrt.control.timing import MILLISECOND, SECOND
from flightrt.sim_bridge.standin.ardupilot import ArduCopter
from flightrt.sim_bridge.standin.autopilot import Autopilot
from flightrt.sim_bridge.standin.px4 import Px4
from flightrt.sim_bridge.standin.vehicle import STEP_NS

STAND_INS: dict[str, type[Px4] | type[ArduCopter]] = {"px4": Px4, "ardupilot": ArduCopter}
_MAX_BEHIND_NS, _SWITCH_NS = 50 * MILLISECOND, 8 * SECOND


@dataclass(frozen=True)
class Rehearsed:
    simulated_s: float
    mode: str
    armed: bool
    height_m: float
    max_tilt_deg: float
    hardest_landing_m_s: float
    setpoints: int
    bad_setpoints: int


class Rehearsal:
    def __init__(self, autopilot: Autopilot, switch: int | None = None) -> None:
        """With a `switch`, a pilot takes off and holds position, and then moves that channel off and on in turn."""
        self._autopilot, self._profile, self._switch, self._stopping = autopilot, autopilot.profile, switch, False

    def stop(self) -> None:
        self._stopping = True

    def _pilot(self, channel: int) -> None:
        autopilot = self._autopilot
        is_on = autopilot.now_ns // _SWITCH_NS % 2
        autopilot.radio_us = [1000 + 1000 * is_on if number == channel else 1500 for number in range(1, 19)]
        if autopilot.now_ns == STEP_NS:
            autopilot.put_in_the_air()

    def run(self, duration_s: float, tell: Callable[[str], None]) -> Rehearsed:
        autopilot, body, told = self._autopilot, self._autopilot.body, None
        start_ns = time.monotonic_ns()
        while not self._stopping and autopilot.now_ns < duration_s * SECOND:
            behind_ns = time.monotonic_ns() - start_ns - autopilot.now_ns - STEP_NS
            start_ns += max(behind_ns - _MAX_BEHIND_NS, 0)  # after a long stall, its clock carries on from there
            time.sleep(max(-behind_ns, 0) / SECOND)
            if self._switch:
                self._pilot(self._switch)
            autopilot.step()
            if told != (told := (autopilot.mode, autopilot.armed)):
                mode = self._profile.mode_name(autopilot.mode)
                tell(f"{autopilot.now_ns / SECOND:.1f} s  {mode}, {'armed' if autopilot.armed else 'disarmed'}")
        return Rehearsed(
            autopilot.now_ns / SECOND,
            self._profile.mode_name(autopilot.mode),
            autopilot.armed,
            body.height_m,
            body.vehicle.max_tilt_deg,
            body.hardest_landing_m_s,
            autopilot.setpoints,
            autopilot.bad_setpoints,
        )
