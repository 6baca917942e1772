"""Native framing for the messages of every tick. `framing.py` serves all others, and signed links."""

from functools import cache

from llvmlite import ir

from flightrt.compiler.calls import Function
from flightrt.compiler.jit import Library
from flightrt.compiler.kernels.vectors import BYTE, SHORT, WORD, VectorBuilder
from flightrt.firmware_interface.mavlink.framing import MAGIC, Writer
from flightrt.firmware_interface.mavlink.messages import CRC_EXTRAS

LENGTH_AT, FLAGS_AT, SOURCE_AT, NUMBER_AT, PAYLOAD_AT = 1, 2, 5, 7, 10


def emit_checksum(b: VectorBuilder, frame: ir.Value, length: ir.Value, extra: ir.Value) -> ir.Value:
    """CRC-16/MCRF4XX of a frame whose payload has `length` bytes, and of its message's `extra` byte."""

    def extend(checksum: ir.Value, byte: ir.Value) -> ir.Value:
        low = b.xor(byte, b.trunc(checksum, BYTE))
        mixed = b.zext(b.xor(low, b.shl(low, BYTE(4))), SHORT)
        upper = b.xor(b.lshr(checksum, SHORT(8)), b.shl(mixed, SHORT(8)))
        return b.xor(upper, b.xor(b.shl(mixed, SHORT(3)), b.lshr(mixed, SHORT(4))))

    first, count = b.at(frame, LENGTH_AT), b.add(length, WORD(PAYLOAD_AT - LENGTH_AT))
    (checksum,) = b.repeat(count, lambda index, so_far: [extend(so_far, b.read(first, BYTE, index))], SHORT(-1))
    return extend(checksum, extra)


@cache
def compiled_framer(number: int, length: int) -> Function:
    """(writer, frame): puts header and checksum around a payload that is in place, and whose last byte is not zero."""
    module = ir.Module()
    b = VectorBuilder.define(module, "frame", 2)
    writer, frame = b.function.args
    offsets = [getattr(Writer, name).offset for name in ("sequence", "system", "component")]
    sequence, system, component = (b.read(writer, BYTE, offset) for offset in offsets)
    b.write(writer, b.add(sequence, BYTE(1)), offsets[0])
    header = *map(BYTE, (MAGIC, length, 0, 0)), sequence, system, component, *map(BYTE, number.to_bytes(3, "little"))
    for index, byte in enumerate(header):
        b.write(frame, byte, index)
    b.write(b.at(frame, PAYLOAD_AT + length), emit_checksum(b, frame, WORD(length), BYTE(CRC_EXTRAS[number][0])))
    b.ret_void()
    library = Library(module, optimize=False)
    return Function(library.address("frame"), library)
