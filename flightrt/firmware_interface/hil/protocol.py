"""What passes over the serial line.

The host asks and the board answers, with the same header. A frame is a header, a record and a CRC-32, all
little-endian, escaped and delimited as in SLIP. A request that gets no answer is sent again under the same number.
"""

import zlib
from dataclasses import dataclass, field
from enum import IntEnum

from flightrt.control.faults import Fault
from flightrt.control.law import LawShape, Settings
from flightrt.tracing.scalar import Flag, Scalar
from flightrt.vehicle.state import Command, State

BAUD = 921_600
FINGERPRINT_WORDS = 8
SEQUENCES = 2**24  # a float32 holds each of them exactly
_END, _ESCAPE, _ESCAPED_END, _ESCAPED_ESCAPE = b"\xc0", b"\xdb", b"\xdb\xdc", b"\xdb\xdd"
_SHORTEST_BYTES, _LONGEST_BYTES = 12, 2048  # from a header and its CRC
_DEAD_LINE = b"\xff" * 4  # as a frame's start, this clears the CRC, which then misses any run of zeros
_CRC_RESIDUE = 0x2144DF1C


class Kind(IntEnum):
    HELLO = 1
    START = 2
    TICK = 3
    NOT_STARTED = 4
    """The answer to a tick from a board that has been reset."""


@dataclass
class Header:
    kind: Kind = Kind.HELLO
    sequence: Scalar = 0.0


@dataclass
class Identity:
    fingerprint: list[Scalar] = field(default_factory=lambda: [0.0] * FINGERPRINT_WORDS)
    """Of the network, the law and this protocol: 128 bits of a hash, 16 to a word."""
    clock_hz: Scalar = 0.0
    chip: Scalar = 0.0
    self_test_passed: Flag = False


@dataclass
class Start:
    settings: Settings
    command: Command
    cutoff_s: Scalar = 0.0


@dataclass
class Tick:
    state: State = field(default_factory=State)
    dt_s: Scalar = 0.0
    delay_s: Scalar = 0.0
    """Time to waste after the network, to make it late."""


@dataclass
class Answer:
    command: Command
    action: list[Scalar]
    verdict: Fault = Fault.NONE
    cause: Fault = Fault.NONE
    network_cycles: Scalar = 0.0
    tick_cycles: Scalar = 0.0

    @staticmethod
    def blank(shape: LawShape) -> Answer:
        return Answer(shape.command(), shape.exchange().action)


def encode(message: bytes) -> bytes:
    checked = message + zlib.crc32(message).to_bytes(4, "little")
    return _END + checked.replace(_ESCAPE, _ESCAPED_ESCAPE).replace(_END, _ESCAPED_END) + _END


class Decoder:
    def __init__(self) -> None:
        self._rest = b""
        self.damaged = 0

    def messages(self, data: bytes) -> list[bytes]:
        *whole, rest = (self._rest + data).split(_END)
        self._rest = rest[-_LONGEST_BYTES:]
        frames = [frame.replace(_ESCAPED_END, _END).replace(_ESCAPED_ESCAPE, _ESCAPE) for frame in whole if frame]
        intact = [frame[:-4] for frame in frames if _is_intact(frame)]
        self.damaged += len(frames) - len(intact)
        return intact


def _is_intact(frame: bytes) -> bool:
    return len(frame) >= _SHORTEST_BYTES and zlib.crc32(frame) == _CRC_RESIDUE and not frame.startswith(_DEAD_LINE)
