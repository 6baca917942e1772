"""MAVLink 2 frames from bytes, and back. pymavlink's own parser would take longer than all the rest of a tick."""

import ctypes
import struct

from fastcrc.crc16 import mcrf4xx

from flightrt.firmware_interface.mavlink.messages import CRC_EXTRAS
from flightrt.firmware_interface.mavlink.signing import SIGNATURE_BYTES, Signer

type Frame = tuple[int, int, int, int, bytes]
"""Message id, system, component, sequence number and payload."""

MAGIC = 0xFD
_HEADER = struct.Struct("<BBBBBBBHB")
_SIGNED = 1
_OLD_MAGIC, _OLD_HEADER = 0xFE, struct.Struct("<6B")
OVERHEAD_BYTES = _HEADER.size + 2


class Reader:
    """Whatever is not a whole, known and intact frame is passed over. With a signer, so is anything unsigned."""

    def __init__(self, signer: Signer | None = None) -> None:
        self._signer = signer
        self._rest = b""
        self.rejected = 0
        """Intact frames whose signature was missing, wrong or old."""
        self.saw_signature = False

    @property
    def is_between_frames(self) -> bool:
        return not self._rest

    def frames(self, data: bytes) -> list[Frame]:
        data, frames = self._rest + data, []
        size = keep_from = len(data)
        start = data.find(MAGIC)
        while start >= 0:
            resume = start + 1
            if size - start < OVERHEAD_BYTES:
                keep_from = min(keep_from, start)
                break
            _, length, flags, _, sequence, system, component, low, high = _HEADER.unpack_from(data, start)
            number = low | high << 16
            if flags <= _SIGNED and number in CRC_EXTRAS:
                checksum_at = start + _HEADER.size + length
                end = checksum_at + 2 + flags * SIGNATURE_BYTES
                if end > size:
                    # The scan goes on, or noise that looks like a header would hold up the frames behind it.
                    keep_from = min(keep_from, start)
                elif (
                    mcrf4xx(data[resume:checksum_at] + CRC_EXTRAS[number])
                    == data[checksum_at] | data[checksum_at + 1] << 8
                ):
                    resume, keep_from = end, size
                    if flags:
                        self.saw_signature = True
                    if self._signer is None or (flags and self._signer.accepts(data[start:end], system, component)):
                        frames.append((number, system, component, sequence, data[start + _HEADER.size : checksum_at]))
                    else:
                        self.rejected += 1
            start = data.find(MAGIC, resume)
        self._rest = data[keep_from:]
        return frames


def version_1_frames(datagram: bytes) -> list[Frame]:
    """The intact MAVLink 1 frames that it starts with. pymavlink sends those unless it is told otherwise."""
    frames = []
    while len(datagram) >= _OLD_HEADER.size + 2:
        magic, length, sequence, system, component, number = _OLD_HEADER.unpack_from(datagram)
        end = _OLD_HEADER.size + length
        checksum = mcrf4xx(datagram[1:end] + CRC_EXTRAS.get(number, b"")).to_bytes(2, "little")
        if magic != _OLD_MAGIC or datagram[end : end + 2] != checksum:
            break
        frames.append((number, system, component, sequence, datagram[_OLD_HEADER.size : end]))
        datagram = datagram[end + 2 :]
    return frames


class Writer(ctypes.Structure):
    sequence: int
    _fields_ = (("system", ctypes.c_uint8), ("component", ctypes.c_uint8), ("sequence", ctypes.c_uint8))

    def __init__(self, system: int, component: int, signer: Signer | None = None) -> None:
        super().__init__(system, component)
        self._signer = signer

    @property
    def signs(self) -> bool:
        return self._signer is not None

    def frame(self, number: int, payload: bytes) -> bytes:
        payload = payload.rstrip(b"\0") or b"\0"
        flags = _SIGNED if self._signer else 0
        source = self.sequence, self.system, self.component
        frame = _HEADER.pack(MAGIC, len(payload), flags, 0, *source, number & 0xFFFF, number >> 16) + payload
        frame += mcrf4xx(frame[1:] + CRC_EXTRAS[number]).to_bytes(2, "little")
        self.sequence = (self.sequence + 1) & 0xFF
        return self._signer.sign(frame) if self._signer else frame
