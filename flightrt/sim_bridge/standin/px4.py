"""The stand-in as PX4, with its stock parameters."""

import math
import struct
from typing import Any, ClassVar

from pymavlink.dialects.v20 import all as mavlink

from flightrt.control.timing import MICROSECOND, MILLISECOND, SECOND
from flightrt.firmware_interface.mavlink.px4 import HOLD, LAND, OFFBOARD, POSITION, RETURN, TAKEOFF, mode, profile
from flightrt.firmware_interface.mavlink.releases import Autopilot as Kind
from flightrt.firmware_interface.mavlink.releases import Version, find_release, nearest_release
from flightrt.sim_bridge.body import RESTING_HEIGHT_M
from flightrt.sim_bridge.standin.autopilot import GROUND_ALTITUDE_M, Autopilot
from flightrt.sim_bridge.standin.vehicle import StandInVehicle
from flightrt.sim_bridge.standin.wires import Wire
from flightrt.vehicle.thrust_curve import signal_for

_FAILSAFES = {4: LAND, 5: HOLD}  # the rest come down to Return, but with a radio 0 is Position
_UNKNOWN_ID = 290
_FLOAT, _INTEGER = struct.Struct("<f"), struct.Struct("<i")


class Px4(Autopilot):
    KIND: ClassVar[int] = mavlink.MAV_AUTOPILOT_PX4
    REFUSED: ClassVar[int] = mavlink.MAV_RESULT_TEMPORARILY_REJECTED

    def __init__(
        self,
        body: StandInVehicle,
        wire: Wire,
        key: bytes | None = None,
        version: Version | None = None,
        indoors: bool = False,
    ) -> None:
        """`indoors`, it has a local position only."""
        version = version or find_release(Kind.PX4).first
        hover = signal_for(1 / body.airframe.thrust_to_weight, body.airframe.rotors.curve)
        stock = {
            "MAV_FWDEXTSP": 1,
            "COM_OF_LOSS_T": 1.0,
            "COM_OBL_RC_ACT": 0,
            "THR_MDL_FAC": 0.0,
            "MPC_THR_HOVER": hover,
        }
        super().__init__(body, wire, profile(nearest_release(Kind.PX4, version), indoors), version, stock, key)
        self.mode = self._intended = self._before_landing = self.profile.hold
        self.position_period_ns = 10 * MILLISECOND  # as on a board
        self._reported = -1, False, 0
        self.senders |= {
            mavlink.MAVLINK_MSG_ID_ALTITUDE: self._send_altitude,
            mavlink.MAVLINK_MSG_ID_ESTIMATOR_STATUS: self._send_estimator,
            _UNKNOWN_ID: self._send_unknown,
        }
        self.periods_ns |= {
            mavlink.MAVLINK_MSG_ID_ATTITUDE_QUATERNION: SECOND // 50,
            mavlink.MAVLINK_MSG_ID_LOCAL_POSITION_NED: SECOND // 30,
            _UNKNOWN_ID: SECOND // 10,
        }
        if self.profile.release.sends_current_mode:
            self.senders[mavlink.MAVLINK_MSG_ID_CURRENT_MODE] = self._send_mode
            self.periods_ns[mavlink.MAVLINK_MSG_ID_CURRENT_MODE] = 2 * SECOND

    @property
    def _is_streaming(self) -> bool:
        return self.now_ns - self.setpoint_ns <= self.parameters["COM_OF_LOSS_T"] * SECOND

    def step(self) -> None:
        if self.now_ns % (100 * MILLISECOND) == 0:  # and it goes back to Offboard by itself
            self.in_failsafe = self._intended == OFFBOARD and self.armed and not self._is_streaming
            action = int(self.parameters["COM_OBL_RC_ACT"])
            failsafe = POSITION if action == 0 and self.radio_us else _FAILSAFES.get(action, RETURN)
            failsafe = failsafe if self._can_run(failsafe) else LAND
            self.mode = failsafe if self.in_failsafe else self._intended
        super().step()

    def _can_run(self, wanted: int) -> bool:
        if wanted == OFFBOARD:
            return self._is_streaming or not self.armed
        if self.profile.is_local:
            return wanted not in (HOLD, RETURN, TAKEOFF) and (wanted != POSITION or bool(self.radio_us))
        return True

    def hear(self, message: Any) -> None:
        if message.get_type() == "SET_POSITION_TARGET_LOCAL_NED" and self.parameters["MAV_FWDEXTSP"]:
            self.setpoint, self.setpoint_ns = message, self.now_ns
        super().hear(message)

    def fly(self) -> None:
        body = self.body
        if self.mode == OFFBOARD and self.setpoint.get_type() == "SET_POSITION_TARGET_LOCAL_NED":
            height_m = self.origin_ned.z - self.setpoint.z - RESTING_HEIGHT_M
            if self.setpoint.type_mask & mavlink.POSITION_TARGET_TYPEMASK_Z_IGNORE:  # only a velocity of 0 is imitated
                body.stop() if body.is_on_ground else body.go(None)
            else:
                body.go(height_m) if height_m > 0.05 else body.stop()
        elif self.mode == OFFBOARD and math.isnan(self.setpoint.thrust):
            body.stop()
        elif self.mode == OFFBOARD:
            body.obey(self.motor_map().signal(min(max(self.setpoint.thrust, 0.0), 1.0)), self.wanted_rates_b())
        elif self.mode == TAKEOFF or (self.mode == HOLD and self._before_landing == TAKEOFF):
            body.go(self.takeoff_height_m)
            if body.height_m > self.takeoff_height_m - 0.3:
                self.mode = self._intended = HOLD
        elif self.mode in (LAND, RETURN):
            self.land()
            if not self.armed and self._intended == LAND:
                self.mode = self._intended = self._before_landing
        elif self.is_flying:
            body.go(None) if self.mode in (HOLD, POSITION) else body.level(0.0)
        else:
            body.stop()

    def set_mode(self, first: int, second: int) -> int:
        wanted = mode(first, second)
        if wanted not in self.profile.mode_names or not self._can_run(wanted):
            return self.REFUSED
        self.mode = self._intended = wanted
        if wanted != LAND:
            self._before_landing = wanted
        return int(mavlink.MAV_RESULT_ACCEPTED)

    def take_off(self, altitude_m: float) -> int:
        self.takeoff_height_m = altitude_m - GROUND_ALTITUDE_M if math.isfinite(altitude_m) else 2.5
        return self.set_mode(4, 2)

    def may_arm(self) -> bool:
        return self.has_position and (self._intended != OFFBOARD or self._is_streaming)

    def set_interval(self, number: int, interval_us: float) -> int:
        """It accepts any rate, and sends what it can."""
        if number not in self.senders or number == mavlink.MAVLINK_MSG_ID_HEARTBEAT:
            return int(mavlink.MAV_RESULT_FAILED)
        is_position = number == mavlink.MAVLINK_MSG_ID_LOCAL_POSITION_NED
        fastest_ns = self.position_period_ns if is_position else 4 * MILLISECOND
        self.periods_ns[number] = max(int(interval_us * MICROSECOND), fastest_ns)
        return int(mavlink.MAV_RESULT_ACCEPTED)

    def takes(self, setpoint: Any) -> bool:
        ignored = mavlink.ATTITUDE_TARGET_TYPEMASK_BODY_YAW_RATE_IGNORE
        return bool(self.parameters["MAV_FWDEXTSP"] and setpoint.type_mask & ~ignored == 128)

    def to_wire(self, name: str) -> tuple[float, int]:
        value, kind = super().to_wire(name)
        return _FLOAT.unpack(_INTEGER.pack(value))[0] if isinstance(value, int) else value, kind

    def from_wire(self, name: str, field: float) -> float:
        return _INTEGER.unpack(_FLOAT.pack(field))[0] if isinstance(self.parameters[name], int) else field

    def _send_mode(self) -> None:
        """Only when its status has been published anew: on a change, and twice a second."""
        if self._reported != (status := (self.mode, self.armed, 2 * self.now_ns // SECOND)):
            self._reported = status
            self.mav.current_mode_send(0, self.mode, self._intended)

    def _send_altitude(self) -> None:
        height_m = self.body.height_m
        self.mav.altitude_send(self.now_ns // MICROSECOND, height_m, math.nan, height_m, height_m, math.nan, math.nan)

    def _send_estimator(self) -> None:
        flags = mavlink.ESTIMATOR_POS_HORIZ_REL * self.has_position
        self.mav.estimator_status_send(self.now_ns // MICROSECOND, flags, *[0.0] * 8)

    def _send_unknown(self) -> None:
        self.write(bytes([0xFD, 8, 0, 0, self.mav.seq, 1, 1, *_UNKNOWN_ID.to_bytes(3, "little"), 0xFD, *bytes(9)]))
