"""Thrust and body rates to the autopilot: the one place that they leave by."""

import ctypes
from dataclasses import dataclass, field
from functools import cache

from flightrt.compiler.calls import Function
from flightrt.compiler.routines import compile_routines
from flightrt.control.timing import MILLISECOND
from flightrt.firmware_interface.mavlink import messages
from flightrt.firmware_interface.mavlink.messages import mavlink
from flightrt.firmware_interface.mavlink.profile import MotorMap, ThrustMap
from flightrt.firmware_interface.mavlink.session import Session
from flightrt.tracing.records import Struct, allocate, choose, load, store
from flightrt.tracing.routine import trace
from flightrt.tracing.scalar import Flag, Scalar, absolute, all_of, is_finite, negate, where
from flightrt.vehicle.frames import swap_body
from flightrt.vehicle.geometry import Quat, Vec3
from flightrt.vehicle.state import Command

MAX_RATE_RAD_S = 35.0
_MESSAGE = messages.SET_ATTITUDE_TARGET
_UNKNOWN = ThrustMap(MotorMap(0.0), 0.0, 0.0)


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


def _pack(thrust: ThrustMap, command: Command, packed: _Packed) -> None:
    # PX4 stops all four motors on a NaN thrust, and ArduPilot records an internal error on a NaN rate.
    is_real = all_of(absolute(rate) <= MAX_RATE_RAD_S for rate in command.rates_b) & is_finite(command.thrust_m_s2)
    rates_share, thrust_share = (
        where(packed.is_first, 1.0, share) for share in (packed.rates_share, packed.thrust_share)
    )
    thrust_m_s2 = packed.thrust_m_s2 + (command.thrust_m_s2 - packed.thrust_m_s2) * thrust_share
    rates_b = packed.rates_b + (command.rates_b - packed.rates_b) * rates_share
    packed.wire = wire = _Wire(Quat(), swap_body(rates_b), thrust.field(thrust_m_s2))
    packed.is_safe = is_safe = is_real & is_finite(thrust_m_s2) & (wire.thrust >= 0) & (wire.thrust <= 1)
    packed.thrust_m_s2, packed.rates_b = where(is_safe, thrust_m_s2, 0.0), choose(is_safe, rates_b, Vec3())
    packed.is_first = negate(is_safe)


@cache
def _compiled(rotors: int) -> Function:
    return compile_routines(trace("pack", _pack, thrust=_UNKNOWN, command=Command.blank(rotors), packed=_Packed()))[0]


class Setpoints:
    """`send` takes what is in the struct `command`. Nothing can be sent before `aim`."""

    def __init__(self, session: Session, command: Struct) -> None:
        self._session, self._command, self._neutral = session, command, Command.blank(len(command.rotors))
        self._thrust, self._packed = allocate(_UNKNOWN), allocate(_Packed())
        self._wire = (ctypes.c_char * ctypes.sizeof(self._packed.wire)).from_buffer(self._packed)
        self._pack = _compiled(len(command.rotors)).bind(self._thrust, command, self._packed).run
        self._address = b""
        self.sent_ns: int | None = None
        """When the last one left."""
        self.thrust = _UNKNOWN

    def aim(self, thrust: ThrustMap) -> None:
        vehicle = self._session.vehicle
        self._address = bytes([vehicle.system, vehicle.component, mavlink.ATTITUDE_TARGET_TYPEMASK_ATTITUDE_IGNORE])
        self.thrust = thrust
        store(self._thrust, thrust)

    def smooth(self, lag_s: float, period_s: float) -> None:
        """An autopilot's rate loop differentiates what it is sent, and so passes our noise to the motors enlarged.

        Thrust is smoothed for twice as long as the rates, since nothing quick depends on it.
        """
        self._packed.rates_share, self._packed.thrust_share = (period_s / (period_s + s) for s in (lag_s, 2 * lag_s))

    def payload(self, now_ns: int) -> bytes | None:
        """None if any value is not finite, or is out of range."""
        self._pack()
        stamp = (now_ns // MILLISECOND & 0xFFFFFFFF).to_bytes(4, "little")
        return stamp + self._wire.raw + self._address if self._packed.is_safe else None

    def send(self, now_ns: int) -> None:
        if (payload := self.payload(now_ns)) is None:
            raise ValueError(f"a command was out of range: {load(self._command, self._neutral)}")
        if self._session.send(_MESSAGE, payload):
            self.sent_ns = now_ns

    def send_neutral(self, now_ns: int) -> None:
        """Keep the attitude and hover: the least harmful thing to ask without a state to fly on."""
        store(self._command, self._neutral)
        self._packed.is_first = True
        self.send(now_ns)
