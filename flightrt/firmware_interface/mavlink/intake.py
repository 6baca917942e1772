"""Native code that takes in attitude and position samples. With cold caches, Python would spend half of a tick on it.

`take` and `age` serve every link. `drain` reads a UDP socket for as long as each datagram is one unsigned sample from
the vehicle, at its known address. The first that is anything else is left, untouched, to `Reader` and `Telemetry`.
"""

import ctypes
from functools import cache
from typing import Any, NamedTuple

from llvmlite import ir

from flightrt.compiler.array_call import call_python, require
from flightrt.compiler.calls import Function
from flightrt.compiler.jit import Library
from flightrt.compiler.kernels.vectors import BYTE, DOUBLE, FLOAT, INT, POINTER, SHORT, WORD, VectorBuilder
from flightrt.control.timing import MILLISECOND, SECOND
from flightrt.firmware_interface.mavlink.framing import MAGIC, OVERHEAD_BYTES
from flightrt.firmware_interface.mavlink.messages import ATTITUDE_QUATERNION, CRC_EXTRAS, LOCAL_POSITION_NED
from flightrt.firmware_interface.mavlink.native_framing import (
    FLAGS_AT,
    LENGTH_AT,
    NUMBER_AT,
    PAYLOAD_AT,
    SOURCE_AT,
    emit_checksum,
)
from flightrt.firmware_interface.transport import Datagram

SAMPLE_BYTES = 32
"""The stamp and up to seven floats, which is as much as is read of either payload."""

_STAMP_BYTES = 4
_DRIFT = 100  # the two clocks may part by one part in this many


class Stream(ctypes.Structure):
    """One of the two messages. Only a sample with a later stamp than any before is taken."""

    _fields_ = (
        ("sampled_ns", ctypes.c_int64),  # when the newest sample would have got here, had it met the least delay seen
        ("not_before_ns", ctypes.c_int64),  # a time at which the link is known to have had no backlog
        ("count", ctypes.c_int64),
        ("stamp_ms", ctypes.c_int64),
        ("arrived_ns", ctypes.c_int64),
        ("heard", ctypes.c_int64),  # these two count the samples that were not taken too
        ("heard_ns", ctypes.c_int64),
        ("floats", ctypes.c_int64),
        ("wire", ctypes.c_void_p),  # where those floats go
        ("gap_s", ctypes.c_void_p),
        ("age_s", ctypes.c_void_p),
    )


class Gate(ctypes.Structure):
    """What `drain` may read."""

    _fields_ = (
        ("source", ctypes.c_int64),  # the system plus 256 times the component, or -1 to leave every datagram
        ("turn", ctypes.c_int64),  # it stops once the count of turns is another
        ("most_reads", ctypes.c_int64),
        ("reads", ctypes.c_int64),
    )


class Intake(NamedTuple):
    take: Function
    """(stream, payload, now_ns). The payload is padded to `SAMPLE_BYTES`."""
    age: Function
    """(stream, now_ns)"""
    drain: Function
    """(attitude, position, now_ns, datagram, gate, count of turns)"""


@cache
def compiled_intake() -> Intake:
    module = ir.Module()
    take = _emit_take(VectorBuilder.define(module, "take", 3))
    _emit_age(VectorBuilder.define(module, "age", 2))
    _emit_drain(VectorBuilder.define(module, "drain", 6), take)
    library = Library(module, optimize=False)
    return Intake(*(Function(library.address(name), library) for name in Intake._fields))


class _Fields:
    """A ctypes structure behind a pointer."""

    def __init__(self, b: VectorBuilder, pointer: ir.Value, layout: type[ctypes.Structure]) -> None:
        self._b, self._pointer, self._layout = b, pointer, layout

    def place(self, name: str) -> ir.Value:
        return self._b.at(self._pointer, getattr(self._layout, name).offset)

    def read(self, name: str, kind: ir.Type = WORD) -> ir.Value:
        return self._b.read(self.place(name), kind)

    def write(self, **values: Any) -> None:
        for name, value in values.items():
            self._b.write(self.place(name), value)

    def count(self, name: str) -> None:
        self.write(**{name: self._b.add(self.read(name), WORD(1))})


def _emit_take(b: VectorBuilder) -> ir.Function:
    record, payload, now = b.function.args
    stream, now_ns, stamp_ms = _Fields(b, record, Stream), b.read(now, WORD), b.read(payload, INT)
    stream.count("heard")
    stream.write(heard_ns=now_ns)
    is_first = b.icmp_signed("==", stream.read("count"), WORD(0))
    gap_ms = b.select(is_first, INT(1000), b.sub(stamp_ms, b.trunc(stream.read("stamp_ms"), INT)))
    # Any other is a duplicate, one that was overtaken, or one from after a reboot.
    with b.if_then(b.icmp_signed(">", gap_ms, INT(0))):
        # Time in a queue counts as age: a link that falls behind shows it, although samples keep coming.
        drift_ns = b.sdiv(b.sub(now_ns, stream.read("arrived_ns")), WORD(_DRIFT))
        sampled_ns = b.add(b.add(stream.read("sampled_ns"), b.mul(b.zext(gap_ms, WORD), WORD(MILLISECOND))), drift_ns)
        for beyond, bound_ns in (("<", stream.read("not_before_ns")), (">", now_ns)):
            sampled_ns = b.select(b.icmp_signed(beyond, sampled_ns, bound_ns), bound_ns, sampled_ns)
        sampled_ns = b.select(is_first, now_ns, sampled_ns)
        stream.write(sampled_ns=sampled_ns, stamp_ms=b.zext(stamp_ms, WORD), arrived_ns=now_ns)
        stream.count("count")
        wire, values, gap = stream.read("wire", POINTER), b.at(payload, _STAMP_BYTES), stream.read("gap_s", POINTER)
        b.repeat(stream.read("floats"), lambda index: b.write(wire, b.read(values, INT, index), index))
        gap_s = b.fdiv(b.sitofp(gap_ms, DOUBLE), DOUBLE(1000))
        b.write(gap, b.fptrunc(b.fadd(b.fpext(b.read(gap, FLOAT), DOUBLE), gap_s), FLOAT))
    b.ret_void()
    return b.function


def _emit_age(b: VectorBuilder) -> None:
    record, now = b.function.args
    stream = _Fields(b, record, Stream)
    age_ns = b.sitofp(b.sub(b.read(now, WORD), stream.read("sampled_ns")), DOUBLE)
    b.write(stream.read("age_s", POINTER), b.fptrunc(b.fdiv(age_ns, DOUBLE(SECOND)), FLOAT))
    b.ret_void()


def _emit_drain(b: VectorBuilder, take: ir.Function) -> None:
    attitude, position, now, record, limits, turns = b.function.args
    datagram, gate = _Fields(b, record, Datagram), _Fields(b, limits, Gate)
    frame, again, done = datagram.place("data"), b.append_basic_block(), b.append_basic_block()

    def demand(value: ir.Value, relation: str, other: ir.Value) -> None:
        require(b, done, b.icmp_signed(relation, value, other))

    def header(offset: int, kind: ir.Type = BYTE) -> ir.Value:
        return b.zext(b.read(b.at(frame, offset), kind), WORD)

    gate.write(reads=WORD(0))
    b.branch(again)
    b.position_at_end(again)
    datagram.write(size=WORD(0), sender_size=INT(Datagram.sender.size))
    demand(gate.read("reads"), "<", gate.read("most_reads"))
    demand(b.load_atomic(turns, "monotonic", 8, typ=WORD), "==", gate.read("turn"))
    room, sender = WORD(Datagram.data.size), (datagram.place("sender"), datagram.place("sender_size"))
    size = call_python(b, "recvfrom", WORD, datagram.read("descriptor", INT), frame, room, INT(0), *sender)
    demand(size, ">", WORD(0))
    datagram.write(size=size)

    for word in range(Datagram.sender.size // 8):
        demand(b.read(datagram.place("sender"), WORD, word), "==", b.read(datagram.place("peer"), WORD, word))
    length, number = header(LENGTH_AT), b.and_(header(NUMBER_AT, INT), WORD(0xFFFFFF))
    demand(header(0), "==", WORD(MAGIC))
    demand(size, "==", b.add(length, WORD(OVERHEAD_BYTES)))
    demand(header(FLAGS_AT), "==", WORD(0))
    demand(header(SOURCE_AT, SHORT), "==", gate.read("source"))
    kinds = ATTITUDE_QUATERNION.id, LOCAL_POSITION_NED.id
    is_attitude, is_position = (b.icmp_signed("==", number, WORD(kind)) for kind in kinds)
    require(b, done, b.or_(is_attitude, is_position))

    payload, extra = b.at(frame, PAYLOAD_AT), b.select(is_attitude, *(BYTE(CRC_EXTRAS[kind][0]) for kind in kinds))
    demand(emit_checksum(b, frame, length, extra), "==", b.read(b.at(payload, length), SHORT))

    b.fill(b.at(payload, length), 0.0, SAMPLE_BYTES // 4, 4)  # MAVLink 2 trims trailing zeros
    b.call(take, [b.select(is_attitude, attitude, position), payload, now])
    gate.count("reads")
    b.branch(again)
    b.position_at_end(done)
    b.ret_void()
