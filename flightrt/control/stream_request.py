"""One set-point as any source gives it, and the reasons why a stream of them may not be followed."""

import ctypes
import struct
from collections.abc import Sequence
from dataclasses import dataclass, field
from enum import IntEnum

from flightrt.tracing.records import struct_type
from flightrt.tracing.scalar import Scalar


class StreamFault(IntEnum):
    """From the least grave. From `SILENT` on, the vehicle is brought to rest."""

    NONE = 0
    LAGGING = 1
    ECHOED = 2
    FENCED = 3
    SILENT = 4
    JUMPED = 5
    INVALID = 6
    UNSUPPORTED = 7
    OFF_CENTRE = 8
    NO_RADIO = 9

    def __str__(self) -> str:
        return _WORDS[self]

    @property
    def sentence(self) -> str:
        """With what the vehicle does about it."""
        words = str(self) + ", so the vehicle is brought to rest" * (self >= StreamFault.SILENT)
        return words[0].upper() + words[1:]


_WORDS = {
    StreamFault.NONE: "the set-points are followed",
    StreamFault.LAGGING: "the set-points move too fast to be followed",
    StreamFault.ECHOED: "the set-points' velocity is the vehicle's own, and is ignored",
    StreamFault.FENCED: "the set-points lead past the radius or the floor",
    StreamFault.SILENT: "the set-points stopped",
    StreamFault.JUMPED: "the set-points jumped",
    StreamFault.INVALID: "a set-point was not finite, or was garbage",
    StreamFault.UNSUPPORTED: "a set-point's frame or type_mask is not supported",
    StreamFault.OFF_CENTRE: "the sticks, throttle included, are not centred",
    StreamFault.NO_RADIO: "the radio is lost",
}

AXES = 4
"""X, y, z and heading."""
type Parts = Sequence[float | None]
NOTHING: Parts = (None,) * AXES


@dataclass
class Part:
    """`is_given` is 1 or 0, since a request is nothing but doubles."""

    is_given: Scalar = 0.0
    value: Scalar = 0.0


def _parts() -> list[Part]:
    return [Part() for _ in range(AXES)]


@dataclass
class Request:
    REAL = ctypes.c_double
    is_new: Scalar = 0.0
    """The tick that takes it clears this."""
    fault: Scalar = 0.0
    """What the source found in place of a set-point, if anything."""
    is_offset: Scalar = 0.0
    """The position counts from the vehicle's."""
    is_turned: Scalar = 0.0
    """X is the way that the vehicle faces, and the heading counts from there."""
    position: list[Part] = field(default_factory=_parts)
    velocity: list[Part] = field(default_factory=_parts)
    acceleration: list[Part] = field(default_factory=_parts)


REQUEST_BYTES = ctypes.sizeof(struct_type(Request()))
_LAYOUT = struct.Struct(f"{REQUEST_BYTES // 8}d")


def pack_request(
    position: Parts = NOTHING,
    velocity: Parts = NOTHING,
    acceleration: Parts = NOTHING,
    *,
    is_offset: bool = False,
    is_turned: bool = False,
    fault: StreamFault = StreamFault.NONE,
) -> bytes:
    """The bytes of a new `Request`. Each part has a number or None for each of `AXES`."""
    numbers = [1.0, fault, is_offset, is_turned]
    for value in (*position, *velocity, *acceleration):
        numbers += (0.0, 0.0) if value is None else (1.0, value)
    return _LAYOUT.pack(*numbers)
