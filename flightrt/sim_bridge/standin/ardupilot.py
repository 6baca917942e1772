"""The stand-in as ArduCopter, with its stock parameters."""

from collections.abc import Iterable
from math import inf, radians
from typing import Any, ClassVar, cast

from pymavlink.dialects.v20 import all as mavlink

from flightrt.control.timing import MILLISECOND, SECOND
from flightrt.firmware_interface.mavlink.ardupilot import (
    ACRO,
    BRAKE,
    GUIDED,
    LAND,
    LOITER,
    POSHOLD,
    RTL,
    STABILIZE,
    THRUST_IS_THRUST,
    profile,
)
from flightrt.firmware_interface.mavlink.releases import Autopilot as Kind
from flightrt.firmware_interface.mavlink.releases import Version, find_release, nearest_release
from flightrt.sim_bridge.standin.autopilot import Autopilot
from flightrt.sim_bridge.standin.shaping import AngleHold, RateShaper, StockYaw
from flightrt.sim_bridge.standin.vehicle import StandInVehicle
from flightrt.sim_bridge.standin.wires import Wire
from flightrt.vehicle.geometry import Vec3
from flightrt.vehicle.thrust_curve import signal_for

_FAILSAFES = {5: LAND, 7: BRAKE}
_CONTINUE_LANDING, _CONTINUE_PILOTED = 1 << 3, 1 << 4


class ArduCopter(Autopilot):
    KIND: ClassVar[int] = mavlink.MAV_AUTOPILOT_ARDUPILOTMEGA
    REFUSED: ClassVar[int] = mavlink.MAV_RESULT_FAILED

    def __init__(
        self, body: StandInVehicle, wire: Wire, key: bytes | None = None, version: Version | None = None
    ) -> None:
        version = version or find_release(Kind.ARDUPILOT).first
        release = nearest_release(Kind.ARDUPILOT, version)
        self._per_degree = 1 if release.always_limits_turning else 100
        stock = {
            "GUID_OPTIONS": 0,
            "GUID_TIMEOUT": 3.0,
            "ATC_ANGLE_BOOST": 1,
            "ATC_RATE_FF_ENAB": 1,
            "ATC_ACCEL_R_MAX": 1100.0 * self._per_degree,
            "ATC_ACCEL_P_MAX": 1100.0 * self._per_degree,
            "ATC_ACCEL_Y_MAX": 270.0 * self._per_degree,
            "ACRO_RP_RATE_TC": 0.0,
            "PILOT_Y_RATE_TC": 0.0,
            "PILOT_THR_FILT": 0.0,
            "FS_GCS_ENABLE": 0,
            "FS_GCS_TIMEOUT": 5.0,
            "FS_OPTIONS": 16,
            "SYSID_MYGCS": 255,
            "MOT_THST_EXPO": 0.65,
            "MOT_SPIN_MIN": 0.15,
            "MOT_SPIN_MAX": 0.95,
        } | ({"MAV_GCS_SYSID_HI": 0} if release.has_station_range else {})
        super().__init__(body, wire, profile(release), version, stock, key)
        self.is_throttle_zero = False
        """The pilot's stick, in Stabilize and Acro."""
        self._shapers, self.yaw = [RateShaper() for _ in range(3)], StockYaw(body)
        self._roll, self._pitch = AngleHold(), AngleHold()
        body.shape = self._shape
        hover = signal_for(1 / body.airframe.thrust_to_weight, body.airframe.rotors.curve)
        self.parameters["MOT_THST_HOVER"] = self.motor_map().field(hover)
        self.mode, self._taking_off = STABILIZE, False
        self._station_ns: int | None = None
        self.write(b"\n\nInit ArduCopter (stand-in)\n\n")

    def hear(self, message: Any) -> None:
        first = self.parameter("SYSID_MYGCS")
        if first <= message.get_srcSystem() <= max(first, self.parameters.get("MAV_GCS_SYSID_HI", 0)):
            if message.get_type() == "RC_CHANNELS_OVERRIDE":
                self.radio_us = [getattr(message, f"chan{number}_raw") for number in range(1, 19)]
            if message.get_type() in ("HEARTBEAT", "RC_CHANNELS_OVERRIDE"):
                self._station_ns, self.in_failsafe = self.now_ns, False
        super().hear(message)

    def step(self) -> None:
        self._watch_station()
        super().step()

    def _shape(self, rates_b: Vec3) -> Vec3:
        """Only our rates are shaped, since the stand-in's own modes are flightrt's PID."""
        limits_jerk, shaped = self.profile.release.always_limits_turning, []
        is_ours, gyro_b = self.mode == GUIDED and bool(self.setpoint), self.body.state.rotation.rates_b
        lags = "ACRO_RP_RATE_TC", "ACRO_RP_RATE_TC", "PILOT_Y_RATE_TC"
        for shaper, rate, axis, lag in zip(self._shapers, cast(Iterable[float], rates_b), "RPY", lags, strict=True):
            limit_deg_s2 = self.parameter(f"ATC_ACCEL_{axis}_MAX") / self._per_degree or (1800 if limits_jerk else inf)
            if is_ours:
                shaped.append(shaper.follow(rate, radians(limit_deg_s2), self.parameters.get(lag, 0), limits_jerk))
            else:
                shaped.append(shaper.follow(rate, inf, 0.0, False))
        roll, pitch = self._roll.follow(shaped[0], gyro_b.x, is_ours), self._pitch.follow(shaped[1], gyro_b.y, is_ours)
        return Vec3(roll, pitch, self.yaw.follow(shaped[2]))

    def fly(self) -> None:
        body = self.body
        if self.mode == GUIDED and self.setpoint:
            self._obey()
        elif self.mode == GUIDED and self._taking_off:
            body.go(self.takeoff_height_m)
        elif self.mode in (LAND, RTL):
            self.land()
        elif not self.is_flying:
            body.stop()
        elif self.mode in (GUIDED, BRAKE) or (self.mode in (LOITER, POSHOLD) and self.radio_us):
            body.go(None)
        else:
            body.level(0.0 if self.radio_us else -2.5)  # a pilot's mode; with no radio, the throttle stick is low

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
            knows_brake = (self.version.major, self.version.minor) >= (4, 5)
            if not self.is_flying or (self.mode in (STABILIZE, ACRO) and self.is_throttle_zero):
                self.armed = False
            elif self.armed and not orders & exemption:
                self.set_mode(_FAILSAFES.get(action, RTL) if knows_brake or action != 7 else RTL, 0)

    def explain(self, text: str) -> None:
        self.mav.statustext_send(mavlink.MAV_SEVERITY_CRITICAL, text.encode())

    def set_mode(self, first: int, second: int) -> int:
        if first not in self.profile.mode_names:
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
