"""The records of an MCAP file, front to back, from as much of it as is whole.

The stock reader needs the index that a killed flight never wrote, or else stops at the first damaged chunk. It also
makes an object of every message, and trusts the sizes that a file states.
"""

import struct
import zlib
from collections.abc import Iterator
from compression import zstd
from typing import BinaryIO

import lz4.frame  # type: ignore[import-untyped]
import numpy as np
from mcap.opcode import Opcode
from mcap.writer import MCAP0_MAGIC

MAX_RECORD_BYTES = 64 * 2**20
_MAX_EXPANSION = 1000  # of the whole file, so that the work is bounded by the file's size
_LOOK_AHEAD = 1024

_RECORD, _CHUNK, _SIZE = struct.Struct("<BQ"), struct.Struct("<QQQII"), struct.Struct("<Q")
_MESSAGE = struct.Struct("<HIQQ")
_LIKENESS = f"S{_RECORD.size + 2}"  # opcode, length and channel
_WANTED = frozenset({Opcode.SCHEMA, Opcode.CHANNEL, Opcode.MESSAGE, Opcode.METADATA, Opcode.CHUNK})


class Scan:
    """Gives `(opcode, body)`. For messages, the body is `(channel, payloads)`: a row of bytes for each of a run."""

    def __init__(self, stream: BinaryIO, size: int) -> None:
        self._stream, self._size = stream, size
        self._spare_bytes, self._spare_runs = _MAX_EXPANSION * size, size // 4
        self.is_mcap = stream.read(len(MCAP0_MAGIC)) == MCAP0_MAGIC
        self.closed = False
        """Whether the writer got to the end."""
        self.damaged_chunks = 0

    def __iter__(self) -> Iterator[tuple[int, bytes | tuple[int, np.ndarray]]]:
        stream, at = self._stream, len(MCAP0_MAGIC)
        while len(head := stream.read(_RECORD.size)) == _RECORD.size:
            opcode, length = _RECORD.unpack(head)
            at += _RECORD.size + length
            self.closed = opcode == Opcode.DATA_END and length == 4
            if self.closed or not opcode or at > self._size:
                return
            if opcode not in _WANTED or length > MAX_RECORD_BYTES:
                self.damaged_chunks += opcode == Opcode.CHUNK
                stream.seek(at)
                continue
            body = stream.read(length)
            try:
                yield from self._records(self._expand(body) if opcode == Opcode.CHUNK else head + body)
            except ValueError, struct.error, RuntimeError, zstd.ZstdError:
                self.damaged_chunks += 1

    def _expand(self, chunk: bytes) -> bytes:
        _, _, size, crc, name_length = _CHUNK.unpack_from(chunk)
        name_end = _CHUNK.size + name_length
        compression, content = chunk[_CHUNK.size : name_end], chunk[name_end + _SIZE.size :]
        content = content[: _SIZE.unpack_from(chunk, name_end)[0]]
        if size > min(MAX_RECORD_BYTES, self._spare_bytes):
            raise ValueError
        self._spare_bytes -= size
        if compression == b"zstd":
            content = zstd.ZstdDecompressor().decompress(content, size)
        elif compression == b"lz4":
            content = lz4.frame.LZ4FrameDecompressor().decompress(content, size)
        elif compression:
            raise ValueError
        if len(content) != size or crc not in (0, zlib.crc32(content)):
            raise ValueError
        return content

    def _records(self, content: bytes) -> Iterator[tuple[int, bytes | tuple[int, np.ndarray]]]:
        at = 0
        while at < len(content):
            opcode, length = _RECORD.unpack_from(content, at)
            stride, body = _RECORD.size + length, at + _RECORD.size
            self._spare_runs -= 1
            if at + stride > len(content) or self._spare_runs < 0:
                raise ValueError
            if opcode != Opcode.MESSAGE:
                yield opcode, content[body : at + stride]
                at += stride
                continue
            if length < _MESSAGE.size:
                raise ValueError
            most = min((len(content) - at) // stride, _LOOK_AHEAD)
            heads = np.ndarray(most, _LIKENESS, content, at, stride)
            count = int((heads != heads[0]).argmax()) or most
            payloads = np.ndarray((count, length - _MESSAGE.size), np.uint8, content, body + _MESSAGE.size, (stride, 1))
            yield opcode, (_MESSAGE.unpack_from(content, body)[0], payloads)
            at += count * stride


class Fields:
    """Reads a record's body from the front. Raises `ValueError` past its end."""

    def __init__(self, body: bytes) -> None:
        self._body, self._at = body, 0

    def _take(self, count: int) -> bytes:
        self._at += count
        if self._at > len(self._body):
            raise ValueError("a record is cut short")
        return self._body[self._at - count : self._at]

    def number(self, size: int) -> int:
        return int.from_bytes(self._take(size), "little")

    def text(self) -> str:
        return self._take(self.number(4)).decode(errors="replace")

    def mapping(self) -> dict[str, str]:
        end, found = self.number(4) + self._at, {}
        while self._at < end:
            key = self.text()
            found[key] = self.text()
        return found
