"""The stand-in as ArduCopter 4.6, with its stock parameters."""

import math
from typing import Any, ClassVar

from pymavlink.dialects.v20 import all as mavlink

from flightrt.control.timing import MILLISECOND, SECOND
from flightrt.firmware_interface.mavlink.ardupilot import (
    ARDUPILOT,
    BRAKE,
    GUIDED,
    LAND,
    RTL,
    STABILIZE,
    THRUST_IS_THRUST,
)
from flightrt.firmware_interface.mavlink.profile import MotorMap
from flightrt.sim_bridge.standin.autopilot import Autopilot
from flightrt.sim_bridge.standin.vehicle import StandInVehicle
from flightrt.sim_bridge.standin.wires import Wire
from flightrt.vehicle.thrust_curve import signal_for

_FAILSAFES = {5: LAND, 7: BRAKE}
_CONTINUE_LANDING, _CONTINUE_PILOTED = 1 << 3, 1 << 4


class ArduCopter(Autopilot):
    KIND: ClassVar[int] = mavlink.MAV_AUTOPILOT_ARDUPILOTMEGA
    REFUSED: ClassVar[int] = mavlink.MAV_RESULT_FAILED

    def __init__(self, body: StandInVehicle, wire: Wire, key: bytes | None = None) -> None:
        stock = {
            "GUID_OPTIONS": 0,
            "GUID_TIMEOUT": 3.0,
            "ATC_ANGLE_BOOST": 1,
            "ATC_RATE_FF_ENAB": 1,
            "ATC_ACCEL_R_MAX": 110_000.0,
            "ATC_ACCEL_P_MAX": 110_000.0,
            "ATC_ACCEL_Y_MAX": 27_000.0,
            "FS_GCS_ENABLE": 0,
            "FS_GCS_TIMEOUT": 5.0,
            "FS_OPTIONS": 16,
            "SYSID_MYGCS": 255,
            "MOT_THST_EXPO": 0.65,
            "MOT_SPIN_MIN": 0.15,
            "MOT_SPIN_MAX": 0.95,
        }
        super().__init__(body, wire, stock, key)
        hover = signal_for(1 / body.airframe.thrust_to_weight, body.airframe.rotors.curve)
        self.parameters["MOT_THST_HOVER"] = self.motor_map().field(hover)
        self.mode, self._taking_off = STABILIZE, False
        self._station_ns: int | None = None
        self.write(b"\n\nInit ArduCopter (stand-in)\n\n")

    def hear(self, message: Any) -> None:
        if message.get_type() == "HEARTBEAT" and message.get_srcSystem() == self.parameters["SYSID_MYGCS"]:
            self._station_ns, self.in_failsafe = self.now_ns, False
        super().hear(message)

    def step(self) -> None:
        self._watch_station()
        super().step()

    def fly(self) -> None:
        body, parameters = self.body, self.parameters
        limit_cdeg_s2 = parameters["ATC_ACCEL_R_MAX"]
        body.limit_turning(math.radians(limit_cdeg_s2 / 100) if limit_cdeg_s2 and self.setpoint else math.inf)
        if self.mode == GUIDED and self.setpoint:
            self._obey()
        elif self.mode == GUIDED and self._taking_off:
            body.go(self.takeoff_height_m)
        elif self.mode in (LAND, RTL):
            self.land()
        elif not self.is_flying:
            body.stop()
        elif self.mode in (GUIDED, BRAKE):
            body.go(None)
        else:
            body.level(-2.5)  # a pilot's mode, with the throttle stick low

    def _obey(self) -> None:
        body, field = self.body, min(max(self.setpoint.thrust, 0.0), 1.0)
        if self.now_ns - self.setpoint_ns > max(self.parameters["GUID_TIMEOUT"], 0.1) * SECOND:
            body.level(0.0)  # and it stays in Guided, and tells nobody
        elif not int(self.parameters["GUID_OPTIONS"]) & THRUST_IS_THRUST:
            body.climb((field - 0.5) * (5.0 if field > 0.5 else 3.0), self.wanted_rates_b())
        else:
            if self.parameters["ATC_ANGLE_BOOST"]:
                field *= min(max(10 * body.uprightness, 0.0), 1.0) / max(body.uprightness, 0.1)
            body.obey(self.motor_map().signal(min(field, 1.0)), self.wanted_rates_b())

    def _watch_station(self) -> None:
        action, orders = int(self.parameters["FS_GCS_ENABLE"]), int(self.parameters["FS_OPTIONS"])
        if action and self._station_ns and self.now_ns - self._station_ns > self.parameters["FS_GCS_TIMEOUT"] * SECOND:
            self._station_ns, self.in_failsafe = None, True
            exemption = {LAND: _CONTINUE_LANDING, GUIDED: 0, BRAKE: 0, RTL: 0}.get(self.mode, _CONTINUE_PILOTED)
            if self.armed and not orders & exemption:
                self.set_mode(_FAILSAFES.get(action, RTL), 0)

    def explain(self, text: str) -> None:
        self.mav.statustext_send(mavlink.MAV_SEVERITY_CRITICAL, text.encode())

    def motor_map(self) -> MotorMap:
        return ARDUPILOT.motor_map(self.parameters)

    def set_mode(self, first: int, second: int) -> int:
        if first not in ARDUPILOT.mode_names:
            self.explain(f"No such mode {first}")
            return self.REFUSED
        if first != self.mode:
            self.mode, self.setpoint, self._taking_off = first, None, False
            self.send_heartbeat()
        return int(mavlink.MAV_RESULT_ACCEPTED)

    def take_off(self, altitude_m: float) -> int:
        if not self.armed or self.mode != GUIDED or self.is_flying:
            return self.REFUSED
        self.takeoff_height_m, self._taking_off = altitude_m, True
        return int(mavlink.MAV_RESULT_ACCEPTED)

    def may_arm(self) -> bool:
        return self.has_position and not self.in_failsafe and self.mode not in (LAND, BRAKE, RTL)

    def set_interval(self, number: int, interval_us: float) -> int:
        if number not in self.senders or interval_us < 3000:
            return int(mavlink.MAV_RESULT_DENIED)
        self.periods_ns[number] = int(interval_us // 1000) * MILLISECOND
        return int(mavlink.MAV_RESULT_ACCEPTED)

    def takes(self, setpoint: Any) -> bool:
        if self.mode == GUIDED and 0 < setpoint.type_mask & 7 < 7:  # some rates but not all: back to position hold
            self.setpoint, self._taking_off = None, False
        return bool(self.mode == GUIDED and setpoint.type_mask == 128)
