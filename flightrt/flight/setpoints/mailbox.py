"""`flightrt.SetpointStream`: the newest set-point on its way into a flight, and the vehicle's state on its way out.

Both lie in shared memory, so neither side ever waits for the other, or makes a system call.
"""

import ctypes
import mmap
import os
import time
import weakref
import zlib
from dataclasses import dataclass, field
from typing import Any

from flightrt.control.interface import Setpoint, State, check_setpoint
from flightrt.control.stream_request import REQUEST_BYTES, StreamFault
from flightrt.runtime.child import shared_memory
from flightrt.tracing.records import struct_type
from flightrt.tracing.scalar import Flag, Scalar
from flightrt.vehicle.geometry import Quat, Vec3

_STAMP_BYTES, _CHECK_BYTES = 8, 4
_LETTER_BYTES = REQUEST_BYTES + _STAMP_BYTES + _CHECK_BYTES


@dataclass
class Feedback:
    """What each tick tells the sender, in the set-points' frame."""

    is_flying: Flag = False
    fault: Scalar = 0.0
    position_w: Vec3 = field(default_factory=Vec3)
    velocity_w: Vec3 = field(default_factory=Vec3)
    attitude: Quat = field(default_factory=Quat)
    rates_b: Vec3 = field(default_factory=Vec3)


class _Layout(ctypes.Structure):
    _fields_ = (
        ("letter", ctypes.c_ubyte * _LETTER_BYTES),
        ("rejected", ctypes.c_int64),  # frames that a relay passed over for their signature
        ("is_relayed", ctypes.c_bool),
        ("feedback", struct_type(Feedback())),
    )


class SetpointStream:
    """Give it to `fly(setpoints=...)`, and call `send` from any thread, or from a process that has been passed it."""

    def __init__(self) -> None:
        self._open(shared_memory(ctypes.sizeof(_Layout)))

    def _open(self, descriptor: int) -> None:
        self.descriptor, self._memory = descriptor, mmap.mmap(descriptor, 0)
        self.shared: Any = _Layout.from_buffer(self._memory)
        self._seen = bytes(_LETTER_BYTES)
        weakref.finalize(self, os.close, descriptor)

    @staticmethod
    def attach(descriptor: Any) -> SetpointStream:
        """The stream that another process has made, by its descriptor or by multiprocessing's handle on that."""
        stream = SetpointStream.__new__(SetpointStream)
        stream._open(descriptor if isinstance(descriptor, int) else descriptor.detach())
        return stream

    def __reduce__(self) -> tuple[Any, ...]:
        from multiprocessing.reduction import DupFd

        return SetpointStream.attach, (DupFd(self.descriptor),)

    def send(self, setpoint: Setpoint) -> None:
        """It takes the place of any that the flight has not yet read."""
        check_setpoint(setpoint)
        self.post(setpoint.request)

    def post(self, request: bytes) -> None:
        stamped = request + time.monotonic_ns().to_bytes(_STAMP_BYTES)  # so that a repeat is seen to be new
        self._memory[:_LETTER_BYTES] = stamped + zlib.crc32(stamped).to_bytes(_CHECK_BYTES)

    def take(self, now_ns: int) -> bytes | None:
        """For the flight: the request that has come since the last call. One that is half written waits."""
        letter = self._memory[:_LETTER_BYTES]
        if letter == self._seen or zlib.crc32(letter[:-_CHECK_BYTES]) != int.from_bytes(letter[-_CHECK_BYTES:]):
            return None
        self._seen = letter
        return letter[:REQUEST_BYTES]

    @property
    def state(self) -> State | None:
        """The vehicle's at the latest tick, or None while no flight follows this stream."""
        seen = type(self.shared.feedback).from_buffer_copy(self.shared.feedback)
        if not seen.is_flying:
            return None
        position_w, velocity_w, rates_b = (
            [*Vec3.of(part)] for part in (seen.position_w, seen.velocity_w, seen.rates_b)
        )
        return State(position_w, velocity_w, [*Quat.of(seen.attitude)], rates_b)

    @property
    def fault(self) -> str | None:
        """Why the set-points are not being followed as they were given, if they are not."""
        return str(StreamFault(int(fault))) if (fault := self.shared.feedback.fault) else None
