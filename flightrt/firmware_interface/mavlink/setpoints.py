"""Setpoints to the autopilot: the one place that they leave by."""

import ctypes
from dataclasses import dataclass, field, replace
from functools import cache

from flightrt.compiler.calls import Function, chain, copy_struct
from flightrt.compiler.routines import compile_routines
from flightrt.control.timing import MILLISECOND
from flightrt.firmware_interface.mavlink import messages
from flightrt.firmware_interface.mavlink.framing import OVERHEAD_BYTES, Writer
from flightrt.firmware_interface.mavlink.messages import mavlink
from flightrt.firmware_interface.mavlink.native_framing import PAYLOAD_AT, compiled_framer
from flightrt.firmware_interface.mavlink.profile import AutopilotProfile, MotorMap, ThrustMap
from flightrt.firmware_interface.mavlink.session import Session
from flightrt.tracing.records import Struct, allocate, choose, load, store
from flightrt.tracing.routine import trace
from flightrt.tracing.scalar import Flag, Scalar, absolute, all_of, is_finite, negate, where
from flightrt.vehicle.frames import swap_body, swap_world
from flightrt.vehicle.geometry import GRAVITY, Quat, Vec3
from flightrt.vehicle.state import Command

MAX_RATE_RAD_S = 35.0
_MESSAGE = messages.SET_ATTITUDE_TARGET
_STAMP_BYTES, _PAYLOAD_BYTES = 4, 39  # up to its mask; the extension after that is zero, and so is trimmed
_END = PAYLOAD_AT + _PAYLOAD_BYTES
_UNKNOWN = ThrustMap(MotorMap(0.0), 0.0, 0.0)
_POSITION_ONLY, _VELOCITY_ONLY = 0b1101_1111_1000, 0b1101_1100_0111  # masks of what is ignored
_GIVING_S = 1 / 4.5  # the time constant of ArduCopter's stock hold on attitude
_MOST_GIVE_RAD_S = 3.0


@dataclass
class _Wire:
    """Laid out as SET_ATTITUDE_TARGET is, between its stamp and its address."""

    attitude: Quat = field(default_factory=Quat)
    rates_frd: Vec3 = field(default_factory=Vec3)
    thrust: Scalar = 0.0


@dataclass
class _Packed:
    wire: _Wire = field(default_factory=_Wire)
    is_safe: Flag = False
    thrust_m_s2: Scalar = 0.0
    rates_b: Vec3 = field(default_factory=Vec3)
    """These two are the smoothed command."""
    is_first: Flag = True
    rates_share: Scalar = 1.0
    thrust_share: Scalar = 1.0
    slip_b: Vec3 = field(default_factory=Vec3)
    """How much faster the vehicle has lately turned than it was asked to."""
    slip_share: Scalar = 0.0
    give: Scalar = 0.0


def _pack(thrust: ThrustMap, command: Command, gyro_b: Vec3, packed: _Packed) -> None:
    # PX4 stops all four motors on a NaN thrust, and ArduPilot records an internal error on a NaN rate.
    is_real = all_of(absolute(rate) <= MAX_RATE_RAD_S for rate in command.rates_b) & is_finite(command.thrust_m_s2)
    rates_share, thrust_share = (
        where(packed.is_first, 1.0, share) for share in (packed.rates_share, packed.thrust_share)
    )
    thrust_m_s2 = packed.thrust_m_s2 + (command.thrust_m_s2 - packed.thrust_m_s2) * thrust_share
    rates_b = packed.rates_b + (command.rates_b - packed.rates_b) * rates_share
    slip_b = packed.slip_b + (gyro_b - rates_b - packed.slip_b) * packed.slip_share
    packed.slip_b = slip_b = choose(is_real & negate(packed.is_first), slip_b, Vec3())
    give_b = (slip_b * packed.give).limited(_MOST_GIVE_RAD_S)
    packed.wire = wire = _Wire(Quat(), swap_body(rates_b + give_b), thrust.field(thrust_m_s2))
    packed.is_safe = is_safe = is_real & is_finite(thrust_m_s2) & (wire.thrust >= 0) & (wire.thrust <= 1)
    packed.thrust_m_s2, packed.rates_b = where(is_safe, thrust_m_s2, 0.0), choose(is_safe, rates_b, Vec3())
    packed.is_first = negate(is_safe)


@cache
def _compiled(rotors: int) -> Function:
    routine = trace("pack", _pack, thrust=_UNKNOWN, command=Command.blank(rotors), gyro_b=Vec3(), packed=_Packed())
    return compile_routines(routine)[0]


class Setpoints:
    """`send` takes what is in the struct `command`. Nothing can be sent before `aim`."""

    def __init__(self, session: Session, command: Struct, writer: Writer | None = None) -> None:
        self._session, self._command, self._neutral = session, command, Command.blank(len(command.rotors))
        self._thrust, self._packed = allocate(_UNKNOWN), allocate(_Packed())
        self._writer = writer or session.writer
        self._frame = frame = (ctypes.c_char * (OVERHEAD_BYTES + _PAYLOAD_BYTES))()
        self._stamp_ms = ctypes.c_uint32.from_buffer(frame, PAYLOAD_AT)
        gyro_b = session.vehicle.receiver.alignment.rates_b  # the last usable sample
        packing = _compiled(len(command.rotors)).bind(self._thrust, command, gyro_b, self._packed)
        wire = self._packed.wire
        calls = [packing, copy_struct(type(wire).from_buffer(frame, PAYLOAD_AT + _STAMP_BYTES), wire)]
        self._signs = self._writer.signs
        calls += [] if self._signs else [compiled_framer(_MESSAGE.id, _PAYLOAD_BYTES).bind(self._writer, frame)]
        self._pack = chain(calls).run
        self.sent_ns: int | None = None
        """When the last one left."""
        self.is_pointing = False
        """It was a target for the autopilot's own position controller."""
        self.thrust = _UNKNOWN

    def aim(self, thrust: ThrustMap) -> None:
        vehicle = self._session.vehicle
        address = bytes([vehicle.system, vehicle.component, mavlink.ATTITUDE_TARGET_TYPEMASK_ATTITUDE_IGNORE])
        memoryview(self._frame).cast("B")[_END - len(address) : _END] = address
        self.thrust = thrust
        store(self._thrust, thrust)

    def shape_for(self, profile: AutopilotProfile, period_s: float) -> None:
        """An autopilot's rate loop differentiates what it is sent, and so passes our noise to the motors enlarged.

        So the rates are smoothed, and thrust for twice as long, since nothing quick depends on it.
        """
        packed, lags_s = self._packed, (profile.smoothing_s, 2 * profile.smoothing_s, _GIVING_S)
        packed.rates_share, packed.thrust_share, packed.slip_share = (period_s / (period_s + s) for s in lags_s)
        packed.give = profile.give

    def frame(self, now_ns: int) -> bytes | None:
        """None if any value is not finite, or is out of range."""
        self._stamp_ms.value = now_ns // MILLISECOND  # it wraps
        self._pack()
        if not self._packed.is_safe:
            return None
        return self._writer.frame(_MESSAGE.id, self._frame.raw[PAYLOAD_AT:_END]) if self._signs else self._frame.raw

    def send(self, now_ns: int) -> None:
        if (frame := self.frame(now_ns)) is None:
            raise ValueError(f"a command was out of range: {load(self._command, self._neutral)}")
        if self._session.send_frame(frame):
            self.sent_ns, self.is_pointing = now_ns, False

    def point(self, now_ns: int, place_w: Vec3 | None) -> None:
        """Have its own controller fly to a place in its estimator's frame, or with None come to rest."""
        north_m, east_m, down_m = swap_world(place_w or Vec3())
        mask = _VELOCITY_ONLY if place_w is None else _POSITION_ONLY
        target = {"coordinate_frame": mavlink.MAV_FRAME_LOCAL_NED, "x": north_m, "y": east_m, "z": down_m}
        if self._session.tell(messages.SET_POSITION_TARGET_LOCAL_NED, type_mask=mask, **target):
            self.sent_ns, self.is_pointing = now_ns, True

    def send_neutral(self, now_ns: int) -> None:
        """Keep the attitude and hover: the least harmful thing to ask without a state to fly on."""
        if self.is_pointing:
            self.point(now_ns, None)
        else:
            self.send_directly(now_ns, GRAVITY, Vec3())

    def send_directly(self, now_ns: int, thrust_m_s2: Scalar, rates_b: Vec3) -> None:
        """A command that is not the law's, and is not shaped."""
        store(self._command, replace(self._neutral, thrust_m_s2=thrust_m_s2, rates_b=rates_b))
        self._packed.is_first = True
        self.send(now_ns)
