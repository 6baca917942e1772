"""What the two dialects of the stand-in share: MAVLink's services, and the streams.

It speaks through pymavlink's own parser and packer, so it shares no framing code with the link that it tests.
"""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable
from contextlib import suppress
from typing import Any, ClassVar

from pymavlink.dialects.v20 import all as mavlink

from flightrt.control.timing import MILLISECOND, SECOND
from flightrt.errors import InputError
from flightrt.firmware_interface.mavlink.connection import frame_type
from flightrt.firmware_interface.mavlink.profile import AutopilotProfile, MotorMap
from flightrt.firmware_interface.mavlink.releases import Version
from flightrt.sim_bridge.sitl.motors import motors_of
from flightrt.sim_bridge.sitl.parameters import parameters_for
from flightrt.sim_bridge.standin.vehicle import STEP_NS, StandInVehicle
from flightrt.sim_bridge.standin.wires import Wire
from flightrt.vehicle.frames import swap_attitude, swap_body, swap_world
from flightrt.vehicle.geometry import GRAVITY, Quat, Vec3
from flightrt.vehicle.thrust_curve import signal_for

POSITION_AFTER_NS = 2 * SECOND  # a real one takes 4 to 40 s
GROUND_ALTITUDE_M = 488.0
_UNSTREAMED = mavlink.MAVLINK_MSG_ID_SCALED_IMU, mavlink.MAVLINK_MSG_ID_SERVO_OUTPUT_RAW  # by default
_IDLE_DISARM_NS = 10 * SECOND
_LANDED_NS = SECOND // 2


class Autopilot(ABC):
    KIND: ClassVar[int]
    REFUSED: ClassVar[int]
    """The result with which it turns down arming, a disarm in flight, or a mode."""

    def __init__(
        self,
        body: StandInVehicle,
        wire: Wire,
        profile: AutopilotProfile,
        version: Version,
        parameters: dict[str, float],
        key: bytes | None,
    ) -> None:
        self.body, self.wire, self.profile, self.version = body, wire, profile, version
        self.parameters = {profile.release.parameter(name): value for name, value in parameters.items()}
        self._rotors = list(range(body.airframe.rotor_count))
        with suppress(InputError):  # for a frame that the real one does not have
            self._rotors = motors_of(profile.release.autopilot, body.airframe).rotors
            given, names = parameters_for(profile.release, body.airframe), profile.frame_parameters(len(self._rotors))
            self.parameters |= {name: given[name] for name in names if name in given}
        self.radio_us: list[int] = []
        """Each channel's pulse, or nothing with no radio."""
        self.outbox: list[bytes] = []
        self.mav = mavlink.MAVLink(self, srcSystem=1, srcComponent=1)
        self.mav.robust_parsing = True
        if key:
            self.mav.signing.secret_key, self.mav.signing.sign_outgoing = key, True
        self.mode, self.armed, self.takeoff_height_m = 0, False, 2.5
        self.in_failsafe = False
        self.origin_ned = Vec3(-3.0, 7.0, 0.4)
        """Where its estimator thinks the take-off point is."""
        self.setpoint: Any = None
        self.setpoint_ns = self._armed_ns = self._airborne_ns = -(2**62)
        self.setpoints = self.bad_setpoints = 0
        self.orders: list[int] = []
        """All commands but requests for a message."""
        self.periods_ns = {mavlink.MAVLINK_MSG_ID_HEARTBEAT: SECOND}
        self._due_ns: dict[int, int] = {}
        self.senders: dict[int, Callable[[], None]] = {
            mavlink.MAVLINK_MSG_ID_HEARTBEAT: self.send_heartbeat,
            mavlink.MAVLINK_MSG_ID_SYS_STATUS: self._send_status,
            mavlink.MAVLINK_MSG_ID_ATTITUDE_QUATERNION: self._send_attitude,
            mavlink.MAVLINK_MSG_ID_LOCAL_POSITION_NED: self._send_position,
            mavlink.MAVLINK_MSG_ID_GLOBAL_POSITION_INT: self._send_height,
            mavlink.MAVLINK_MSG_ID_ATTITUDE_TARGET: self._send_target,
            mavlink.MAVLINK_MSG_ID_EXTENDED_SYS_STATE: self._send_landed_state,
            mavlink.MAVLINK_MSG_ID_AUTOPILOT_VERSION: self._send_version,
            mavlink.MAVLINK_MSG_ID_RC_CHANNELS: self._send_radio,
            mavlink.MAVLINK_MSG_ID_SCALED_IMU: self._send_imu,
            mavlink.MAVLINK_MSG_ID_SERVO_OUTPUT_RAW: self._send_motors,
        }

    @abstractmethod
    def fly(self) -> None:
        """Tell the craft what to do for one step."""

    def motor_map(self) -> MotorMap:
        return self.profile.motor_map(self.parameters)

    def parameter(self, name: str) -> float:
        """By the name that it has in the usual release."""
        return self.parameters[self.profile.release.parameter(name)]

    @abstractmethod
    def set_mode(self, first: int, second: int) -> int: ...

    @abstractmethod
    def take_off(self, altitude_m: float) -> int: ...

    @abstractmethod
    def set_interval(self, number: int, interval_us: float) -> int: ...

    @abstractmethod
    def takes(self, setpoint: Any) -> bool: ...

    @abstractmethod
    def may_arm(self) -> bool: ...

    def explain(self, text: str) -> None:  # noqa: B027
        """PX4 sends text only to a ground station."""

    def to_wire(self, name: str) -> tuple[float, int]:
        value = self.parameters[name]
        return value, mavlink.MAV_PARAM_TYPE_INT32 if isinstance(value, int) else mavlink.MAV_PARAM_TYPE_REAL32

    def from_wire(self, name: str, field: float) -> float:
        return type(self.parameters[name])(field)

    @property
    def now_ns(self) -> int:
        return self.body.vehicle.time_ns

    @property
    def has_position(self) -> bool:
        return self.now_ns >= POSITION_AFTER_NS

    @property
    def is_flying(self) -> bool:
        return self.now_ns - self._airborne_ns < _LANDED_NS

    def write(self, frame: bytes) -> None:
        self.outbox.append(bytes(frame))

    def step(self) -> None:
        if not self.body.is_on_ground:
            self._airborne_ns = self.now_ns
        if self.now_ns - max(self._armed_ns, self._airborne_ns) > _IDLE_DISARM_NS:
            self.armed = False
        self.fly() if self.armed else self.body.stop()
        self.body.advance()
        for number, period_ns in self.periods_ns.items():
            if self.now_ns >= (due_ns := self._due_ns.get(number, 0)):
                self._due_ns[number] = max(due_ns + period_ns, self.now_ns - STEP_NS)
                self.senders[number]()
        leaving, self.outbox = self.outbox, []
        for data in self.wire.exchange(self.now_ns, leaving):
            for message in self.mav.parse_buffer(data) or ():
                if getattr(message, "target_system", 0) in (0, 1):
                    self.hear(message)

    def hear(self, message: Any) -> None:
        match message.get_type():
            case "SET_ATTITUDE_TARGET":
                rates = message.body_roll_rate, message.body_pitch_rate, message.body_yaw_rate
                self.setpoints += 1
                self.bad_setpoints += not (0 <= message.thrust <= 1 and all(abs(rate) <= 35 for rate in rates))
                if self.takes(message):
                    self.setpoint, self.setpoint_ns = message, self.now_ns
            case "COMMAND_LONG":
                self.orders += [message.command] * (message.command != mavlink.MAV_CMD_REQUEST_MESSAGE)
                sender = message.get_srcSystem(), message.get_srcComponent()
                self.mav.command_ack_send(message.command, self._carry_out(message), 0, 0, *sender)
            case "PARAM_SET" | "PARAM_REQUEST_READ" as kind if (name := message.param_id) in self.parameters:
                if kind == "PARAM_SET":
                    self.parameters[name] = self.from_wire(name, message.param_value)
                self.mav.param_value_send(name.encode(), *self.to_wire(name), len(self.parameters), 65535)
            case "TIMESYNC" if not message.tc1:
                self.mav.timesync_send(self.now_ns, message.ts1)

    def _carry_out(self, order: Any) -> int:
        match order.command:
            case mavlink.MAV_CMD_SET_MESSAGE_INTERVAL if not order.param2 and order.param1 in _UNSTREAMED:
                self.periods_ns.pop(int(order.param1), None)
                return int(mavlink.MAV_RESULT_ACCEPTED)
            case mavlink.MAV_CMD_SET_MESSAGE_INTERVAL:
                return self.set_interval(int(order.param1), order.param2)
            case mavlink.MAV_CMD_REQUEST_MESSAGE if order.param1 in self.senders:
                self.senders[int(order.param1)]()
                return int(mavlink.MAV_RESULT_ACCEPTED)
            case mavlink.MAV_CMD_DO_SET_MODE:
                return self.set_mode(int(order.param2), int(order.param3))
            case mavlink.MAV_CMD_NAV_TAKEOFF:
                return self.take_off(order.param7)
            case mavlink.MAV_CMD_COMPONENT_ARM_DISARM:
                if not (self.armed or self.may_arm() if order.param1 else not self.is_flying):
                    self.explain("Arm: pre-arm checks fail" if order.param1 else "Disarm: not landed")
                    return self.REFUSED
                if order.param1 and not self.armed:
                    self._armed_ns = self.now_ns
                self.armed = bool(order.param1)
                return int(mavlink.MAV_RESULT_ACCEPTED)
        return int(mavlink.MAV_RESULT_UNSUPPORTED)

    def wanted_rates_b(self) -> Vec3:
        """An axis that is NaN follows the rate that it has."""
        wanted = swap_body(
            Vec3(self.setpoint.body_roll_rate, self.setpoint.body_pitch_rate, self.setpoint.body_yaw_rate)
        )
        has = Vec3.of(self.body.state.rotation.rates_b)
        return Vec3(*(a if math.isfinite(a) else b for a, b in zip(wanted, has, strict=True)))  # type: ignore[arg-type]

    def meet_requirements(self) -> None:
        """As `--set-parameters` would have left it."""
        for requirement in self.profile.requirements:
            value = self.parameters[requirement.name]
            self.parameters[requirement.name] = type(value)(requirement.better(value))

    def put_in_the_air(self, height_m: float = 3.0) -> None:
        """Holding position, as a pilot would have left it."""
        self.body.vehicle.place(height_m)
        self.body.advance()
        self.armed, self._armed_ns, self._airborne_ns = True, self.now_ns, self.now_ns
        self.set_mode(*[*map(int, self.profile.set_mode(self.profile.hold).parameters), 0][1:3])

    def land(self) -> None:
        self.body.stop() if self.body.is_on_ground else self.body.go(-1.0)
        self.armed = self.is_flying

    def send_heartbeat(self) -> None:
        flags = mavlink.MAV_MODE_FLAG_CUSTOM_MODE_ENABLED | mavlink.MAV_MODE_FLAG_SAFETY_ARMED * self.armed
        state = mavlink.MAV_STATE_CRITICAL if self.in_failsafe else mavlink.MAV_STATE_ACTIVE
        self.mav.heartbeat_send(frame_type(self.body.airframe.rotor_count), self.KIND, flags, self.mode, state)

    @property
    def _boot_ms(self) -> int:
        return self.now_ns // MILLISECOND

    def _send_status(self) -> None:
        checks = mavlink.MAV_SYS_STATUS_PREARM_CHECK
        self.mav.sys_status_send(checks, checks, checks * self.may_arm(), 0, 16_000, -1, -1, 0, 0, 0, 0, 0, 0)

    def _send_attitude(self) -> None:
        rotation = self.body.state.rotation
        self.mav.attitude_quaternion_send(
            self._boot_ms, *swap_attitude(rotation.attitude), *swap_body(rotation.rates_b)
        )

    def _send_position(self) -> None:
        if self.has_position:
            translation = self.body.state.translation
            position_ned = swap_world(translation.position_w) + self.origin_ned
            self.mav.local_position_ned_send(self._boot_ms, *position_ned, *swap_world(translation.velocity_w))

    def _send_height(self) -> None:
        if self.has_position and not self.profile.is_local:
            heights_mm = round(1000 * (GROUND_ALTITUDE_M + self.body.height_m)), round(1000 * self.body.height_m)
            self.mav.global_position_int_send(self._boot_ms, 0, 0, *heights_mm, 0, 0, 0, 0)

    def _send_target(self) -> None:
        field = self.motor_map().field(signal_for(self.body.share_asked, self.body.airframe.rotors.curve))
        self.mav.attitude_target_send(self._boot_ms, 0, list(Quat()), *swap_body(self.body.asked_b), field)

    def _send_landed_state(self) -> None:
        self.mav.extended_sys_state_send(
            0, mavlink.MAV_LANDED_STATE_IN_AIR if self.is_flying else mavlink.MAV_LANDED_STATE_ON_GROUND
        )

    def _send_version(self) -> None:
        self.mav.autopilot_version_send(0, self.version.pack(), 0, 0, 0, *[[0] * 8] * 3, 0, 0, 0)

    def _send_radio(self) -> None:
        self.mav.rc_channels_send(self._boot_ms, len(self.radio_us), *[*self.radio_us, *[0] * 18][:18], 255)

    def _send_imu(self) -> None:
        rotation = self.body.state.rotation
        values: Any = *(swap_body(rotation.specific_force_b) / GRAVITY), *swap_body(rotation.rates_b)
        self.mav.scaled_imu_send(self._boot_ms, *(round(min(max(v, -32), 32) * 1000) for v in values), 0, 0, 0)

    def _send_motors(self) -> None:
        curve, shares = self.body.airframe.rotors.curve, self.body.vehicle.plant.body.throttles.shares
        widths_us = [round(1000 + 1000 * signal_for(shares[rotor], curve)) for rotor in self._rotors]
        self.mav.servo_output_raw_send(self.now_ns // 1000 % 2**32, 0, *[*widths_us, *[0] * 8][:8])
